/* plait_tune: times the choices of a graph's products on a card, and keeps the fastest in a file.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cuda/audition.h"
#include "runtime/cuda/tuning.h"
#include "runtime/cuda/vetting.h"
#include "runtime/device.h"
#include "runtime/guard.h"
#include "runtime/hooks.h"
#include "runtime/plan.h"

enum { CANDIDATES = 6 }; /* of each form: the cost model's best */

/* A smaller gain over the cost model's choice may be noise. */
#define LEAST_GAIN 1.02

typedef struct {
    const plait_graph *graph;
    plait_compile_options options;
    gpu *gpu;
    plait_plan *drawn;
    tuning file;
} tuner;

/* ---- One product ---- */

typedef struct {
    const tuner *tuner;
    const kernel *k;
    const char *name;
    ptx_choice best; /* the cost model's, at first */
} contest;

static void report(const contest *c, arena *scratch, int timed, double best, double modelled)
{
    const bool real = !strstr(c->tuner->gpu->name, "simulated");
    hooks_log(c->tuner->options.hooks, PLAIT_LOG_INFO, "%s: %s; the best of %d%s", c->name,
              tuning_describe(scratch, c->best), timed,
              real ? arena_printf(scratch, ", at %.1f us against the cost model's %.1f us",
                                  1e3 * best, 1e3 * modelled)
                   : "");
}

static plait_status try_and_time(audition *a, ptx_choice choice, double *time)
{
    const plait_status status = audition_try(a, choice, AUDITION_ROUNDING);
    return status ? status : audition_time(a, time);
}

/* The portable form is timed only where there is no other. */
static ptx_choices list_rivals(const contest *c, arena *scratch)
{
    const tuner *t = c->tuner;
    const ptx_choices all = ptx_list_choices(scratch, t->gpu->sm, t->drawn->selection.forms, c->k);
    ptx_choices rivals = {0};
    int counts[PTX_FORMS] = {0};
    for (const ptx_choice *x = all.at; x < all.at + all.count; x++)
        if (counts[x->form]++ < CANDIDATES && x != all.at &&
            (x->form != PTX_PORTABLE || all.at->form == PTX_PORTABLE))
            ARRAY_PUSH(scratch, rivals, *x);
    return rivals;
}

static plait_status compete(audition *a, arena *scratch, void *context)
{
    contest *c = context;
    double modelled = 0, time = 0;
    plait_status status = try_and_time(a, c->best, &modelled);
    if (status)
        return status;
    if (modelled <= 0)
        return plait_fail(PLAIT_E_NO_DEVICE, "the clock of cuda:%d (%s) does not advance",
                          c->tuner->gpu->ordinal, c->tuner->gpu->name);
    const ptx_choices rivals = list_rivals(c, scratch);
    double least = modelled;
    int timed = 1;
    for (uint32_t i = 0; i < rivals.count; i++) {
        if ((status = try_and_time(a, rivals.at[i], &time)) == PLAIT_E_COMPILE) {
            hooks_log(c->tuner->options.hooks, PLAIT_LOG_WARNING,
                      "%s: %s FAILED and is passed over; please report this: %s", c->name,
                      tuning_describe(scratch, rivals.at[i]), plait_last_error());
            continue;
        }
        if (status)
            return status;
        timed++;
        if (time < least && LEAST_GAIN * time < modelled) {
            least = time;
            c->best = rivals.at[i];
        }
    }
    report(c, scratch, timed, least, modelled);
    return PLAIT_OK;
}

static plait_status tune_product(tuner *t, arena *memory, const plan_call *call)
{
    const cuda_selection *s = &t->drawn->selection;
    const kernel *k = &s->plan->kernels.at[call->kernel];
    contest c = {t, k, tuning_name(memory, k), s->choices[call->kernel]};
    const ptx_choice *known = tuning_find(&t->file, c.name);
    if (known && choice_is_listed(ptx_list_choices(memory, t->gpu->sm, s->forms, k), *known))
        return PLAIT_OK;
    const plait_status status =
        audition_hold(t->gpu, &memory->allocator, s->plan, call, compete, &c);
    if (status)
        return status;
    tuning_put(memory, &t->file, c.name, c.best);
    return tuning_write(&t->file, t->options.tuning);
}

/* ---- All of them ---- */

static plait_status reach(const tuner *t, uint32_t done)
{
    const plait_hooks *hooks = t->options.hooks;
    if (hooks->progress &&
        !hooks->progress(hooks->context, "tune", done, t->drawn->selection.products))
        return plait_fail(PLAIT_E_CANCELLED, "tune was cancelled");
    return PLAIT_OK;
}

static plait_status tune_products(tuner *t, arena *memory)
{
    const plan *p = t->drawn->plan;
    bool *seen = ARENA_NEW(memory, bool, p->kernels.count);
    uint32_t done = 0;
    plait_status status = reach(t, done);
    for (const plan_call *call = p->calls.at; call < p->calls.at + p->calls.count && !status;
         call++) {
        if (seen[call->kernel] || !kernel_contracts(&p->kernels.at[call->kernel]))
            continue;
        seen[call->kernel] = true;
        if (!(status = tune_product(t, memory, call)))
            status = reach(t, ++done);
    }
    return status;
}

/* A file that is there is added to, so it must be this card's. It is written at once, so that a
 * path that cannot be is refused before the work. */
static plait_status open_file(tuner *t, arena *memory)
{
    const char *path = t->options.tuning;
    t->file = (tuning){t->gpu->name, .sm = t->gpu->sm};
    const bool absent = access(path, F_OK) != 0 && errno == ENOENT;
    const plait_status status = absent ? PLAIT_OK : tuning_read(memory, path, &t->file);
    if (status)
        return status;
    if (t->file.sm != t->gpu->sm || strcmp(t->file.card, t->gpu->name) != 0)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "%s was tuned on another card (%s), not on %s; tune into a new file",
                          path, t->file.card, t->gpu->name);
    t->file.release = PLAIT_VERSION;
    return tuning_write(&t->file, path);
}

/* The plan that the card would get, with the cost model's choices among the forms that pass. */
static plait_status draw_up(tuner *t, arena *memory)
{
    plait_compile_options options = t->options;
    options.device = arena_printf(memory, "sm_%d", t->gpu->sm);
    options.tuning = NULL;
    options.hooks = NULL;
    plait_status status = plait_compile(t->graph, NULL, &options, &t->drawn);
    if (status)
        return status;
    const char *warning = NULL;
    cuda_keep_forms(&t->drawn->selection, memory, gpu_forms(t->gpu));
    if (!options.trust_forms)
        status = cuda_vet_forms(&(vetting){t->gpu, &t->drawn->selection, &warning, memory}, memory);
    if (warning)
        hooks_log(t->options.hooks, PLAIT_LOG_WARNING, "%s", warning);
    return status;
}

static plait_status tune(arena *memory, void *context)
{
    tuner *t = context;
    plait_status status = draw_up(t, memory);
    if (status || (status = open_file(t, memory)))
        return status;
    const uint32_t count = t->drawn->selection.products;
    hooks_log(t->options.hooks, PLAIT_LOG_INFO, "tuning %u product%s in %s on cuda:%d (%s)", count,
              count == 1 ? "" : "s", plait_precision_name(t->drawn->precision), t->gpu->ordinal,
              t->gpu->name);
    return tune_products(t, memory);
}

static plait_status tune_alone(const plait_graph *graph, const plait_compile_options *options)
{
    tuner t = {graph, .options = *options};
    plait_hooks hooks = {.size = sizeof hooks};
    int ordinal;
    plait_status status = plait_graph_status(graph);
    if (status || (status = plait_read_options(&hooks, t.options.hooks)))
        return status;
    t.options.hooks = &hooks;
    if (!t.options.tuning || !*t.options.tuning)
        return plait_fail(PLAIT_E_ARGUMENT, "plait_tune: `tuning` must name the file to write");
    if (!names_gpu(t.options.device, t.options.group, &ordinal))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "only a GPU is tuned, not \"%.80s\": choose auto, cuda or cuda:N",
                          t.options.device);
    if ((status = gpu_open(ordinal, &graph->memory.allocator, &t.gpu)))
        return status;
    if (!(status = gpu_enter(t.gpu)))
        status = gpu_leave(t.gpu, guard_scratch(&graph->memory.allocator, tune, &t));
    plait_plan_free(t.drawn);
    gpu_release(t.gpu, NULL, NULL);
    return status;
}

/* Ranks that each went by their own timings would choose differently. */
plait_status plait_tune(const plait_graph *graph, const plait_compile_options *options)
{
    plait_compile_options chosen = *PLAIT_COMPILE();
    plait_status status = plait_read_options(&chosen, options);
    if (!status && plait_group_rank(chosen.group) == 0)
        status = tune_alone(graph, &chosen);
    return plait_group_agree(chosen.group, status);
}
