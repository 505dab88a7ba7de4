/* From a plan's kernels to launches that are ready as the driver takes them. */
#include "runtime/cuda/code.h"

#include <string.h>

#include "runtime/accord.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/plan.h"
#include "runtime/cuda/vetting.h"

cuda_code cuda_generate(arena *memory, const plan *p, const ptx_choice *choices)
{
    cuda_code code = {ptx_module_start(memory, p->target.sm),
                      ARENA_NEW(memory, uint32_t, p->launches.count)};
    const kernel **kernels = ARENA_NEW(memory, const kernel *, p->calls.count);
    for (uint32_t i = 0; i < p->calls.count; i++)
        kernels[i] = &p->kernels.at[p->calls.at[i].kernel];
    for (uint32_t i = 0; i < p->launches.count; i++) {
        const plan_launch *l = &p->launches.at[i];
        const kernel *const *own = kernels + l->first_call;
        if (choices && kernel_contracts(*own))
            code.entries[i] = ptx_module_add_chosen(&code.module, *own,
                                                    choices[p->calls.at[l->first_call].kernel]);
        else if (kernel_has_code(*own))
            code.entries[i] = ptx_module_add(&code.module, own, l->call_count);
    }
    return code;
}

static cuda_slots bind_slots(cuda_plan *c, plan_launch planned)
{
    const plan *p = c->job.plan;
    cuda_slots slots = {0};
    for (uint32_t n = planned.first_call; n < planned.first_call + planned.call_count; n++) {
        const plan_call *call = &p->calls.at[n];
        const kernel *k = &p->kernels.at[call->kernel];
        for (uint32_t i = 0; i < k->arguments.count; i++) {
            const plan_buffer *buffer = &p->buffers.at[call->buffers[i]];
            if (buffer->kind == BUFFER_STATE)
                c->states[buffer->entry].stored |= k->arguments.at[i].stored;
            ARRAY_PUSH(&c->memory, slots, (cuda_slot){.address = c->buffers[call->buffers[i]]});
        }
        cuda_add_parameters(&c->memory, &slots, k, call->parameters);
    }
    return slots;
}

/* A driver may also refuse a form in the plan's own text. */
static plait_status load_module(cuda_plan *c, arena *scratch, cuda_code *code)
{
    cuda_selection *s = c->job.selection;
    const vetting v = {c->gpu, s, c->job.warning, &c->memory};
    cuda_keep_forms(s, scratch, gpu_forms(c->gpu));
    for (;;) {
        plait_status status = c->job.options->trust_forms ? PLAIT_OK : cuda_vet_forms(&v, scratch);
        if (status)
            return status;
        *code = cuda_generate(scratch, c->job.plan, s->choices);
        status = gpu_load_module(c->gpu, text_string(&code->module.source), &c->module);
        if (status != PLAIT_E_COMPILE || c->job.options->trust_forms ||
            cuda_latest_form(s) == PTX_PORTABLE)
            return status;
        cuda_give_up_form(&v, scratch, cuda_latest_form(s));
    }
}

/* ---- Among several ranks ---- */

/* The forms that no rank has given up. */
static plait_status find_common_forms(const cuda_plan *c, unsigned *forms)
{
    int32_t lacks[PTX_FORMS], lacking[PTX_FORMS] = {0};
    for (int form = 0; form < PTX_FORMS; form++)
        lacks[form] = !(*forms >> form & 1);
    plait_status status = accord_meet(&c->job);
    if (!status)
        status = exchange_now(c->job.options->group,
                              (exchange){COLLECTIVE_SUM, PLAIT_I32, PTX_FORMS, lacks, lacking});
    for (int form = 0; form < PTX_FORMS; form++)
        *forms &= ~((unsigned)(lacking[form] > 0) << form);
    return status;
}

static plait_status follow_others(cuda_plan *c, arena *scratch, cuda_code *code)
{
    cuda_selection *s = c->job.selection;
    unsigned forms = s->forms;
    const plait_status status = find_common_forms(c, &forms);
    if (status || forms == s->forms)
        return status;
    cuda_keep_forms(s, scratch, forms);
    warning_add(&c->memory, c->job.warning,
                "another rank does without a form of product, so this one does too, and uses %s",
                ptx_form_name(cuda_latest_form(s)));
    c->gpu->cuModuleUnload(c->module);
    c->module = NULL;
    return load_module(c, scratch, code);
}

/* Every rank computes its own copy of the weights, so all must round alike. */
static plait_status match_others(cuda_plan *c, arena *scratch, cuda_code *code)
{
    plait_status status = follow_others(c, scratch, code);
    if (status ||
        (status = accord_compare(&c->job, (uint64_t)c->gpu->capability, "its kind of GPU")))
        return status;
    const char *ptx = text_string(&code->module.source);
    return accord_compare(&c->job, hash_bytes(0, ptx, strlen(ptx)),
                          "its kernels: the tuning files must be the same");
}

/* ---- All of it ---- */

plait_status cuda_load_code(cuda_plan *c, arena *scratch)
{
    const plan *p = c->job.plan;
    cuda_code code;
    c->launches = ARENA_NEW(&c->memory, cuda_launch, p->launches.count);
    plait_status status = load_module(c, scratch, &code);
    if (!status && c->job.options->group)
        status = match_others(c, scratch, &code);
    for (uint32_t i = 0; i < p->launches.count && !status; i++)
        if (kernel_has_code(launch_kernel(p, i)))
            status = cuda_prepare_launch(c->gpu, &c->memory, c->module,
                                         &code.module.entries.at[code.entries[i]],
                                         bind_slots(c, p->launches.at[i]), &c->launches[i]);
    return status;
}
