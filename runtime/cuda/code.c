/* From a plan's kernels to launches that are ready as the driver takes them. */
#include "runtime/cuda/code.h"

#include "runtime/cuda/plan.h"

typedef union {
    cuda_address address;
    float f32;
    double f64;
} slot;

cuda_code cuda_generate(arena *memory, const plan *p)
{
    cuda_code code = {ptx_module_start(memory, p->target.sm),
                      ARENA_NEW(memory, uint32_t, p->launches.count)};
    const kernel **kernels = ARENA_NEW(memory, const kernel *, p->calls.count);
    for (uint32_t i = 0; i < p->calls.count; i++)
        kernels[i] = &p->kernels.at[p->calls.at[i].kernel];
    for (uint32_t i = 0; i < p->launches.count; i++)
        if (!launch_is_host(p, i))
            code.entries[i] = ptx_module_add(&code.module, kernels + p->launches.at[i].first_call,
                                             p->launches.at[i].call_count);
    return code;
}

static void **bind_parameters(cuda_plan *c, plan_launch planned)
{
    const plan *p = c->job.plan;
    ARRAY(slot) slots = {0};
    for (uint32_t n = planned.first_call; n < planned.first_call + planned.call_count; n++) {
        const plan_call *call = &p->calls.at[n];
        const kernel *k = &p->kernels.at[call->kernel];
        for (uint32_t i = 0; i < k->arguments.count; i++) {
            const plan_buffer *buffer = &p->buffers.at[call->buffers[i]];
            if (buffer->kind == BUFFER_STATE)
                c->states[buffer->entry].stored |= k->arguments.at[i].stored;
            ARRAY_PUSH(&c->memory, slots, (slot){.address = c->buffers[call->buffers[i]]});
        }
        for (uint32_t i = 0; i < k->parameters.count; i++)
            ARRAY_PUSH(&c->memory, slots,
                       k->parameters.at[i] == PLAIT_F32 ? (slot){.f32 = (float)call->parameters[i]}
                                                        : (slot){.f64 = call->parameters[i]});
    }
    void **pointers = ARENA_NEW(&c->memory, void *, slots.count);
    for (uint32_t i = 0; i < slots.count; i++)
        pointers[i] = &slots.at[i];
    return pointers;
}

static plait_status prepare_launch(cuda_plan *c, plan_launch planned, const ptx_entry *entry,
                                   cuda_launch *l)
{
    if (entry->blocks > INT32_MAX)
        return plait_fail(PLAIT_E_LIMIT, "the kernel %s needs 2^31 blocks or more", entry->name);
    *l = (cuda_launch){.blocks = {(unsigned)entry->blocks, 1, 1},
                       .threads = {(unsigned)entry->threads, 1, 1},
                       .parameters = bind_parameters(c, planned)};
    return gpu_check(c->gpu, c->gpu->cuModuleGetFunction(&l->function, c->module, entry->name),
                     "looking up a kernel");
}

plait_status cuda_load_code(cuda_plan *c, arena *scratch)
{
    const plan *p = c->job.plan;
    const cuda_code code = cuda_generate(scratch, p);
    c->launches = ARENA_NEW(&c->memory, cuda_launch, p->launches.count);
    plait_status status = gpu_load_module(c->gpu, text_string(&code.module.source), &c->module);
    for (uint32_t i = 0; i < p->launches.count && !status; i++)
        if (!launch_is_host(p, i))
            status = prepare_launch(c, p->launches.at[i], &code.module.entries.at[code.entries[i]],
                                    &c->launches[i]);
    return status;
}
