/* From a graph to a plan on a device. */
#include <inttypes.h>
#include <string.h>

#include "cpu/cpu.h"
#include "fusion/passes.h"
#include "ptx/ptx.h"
#include "runtime/accord.h"
#include "runtime/cuda/driver.h"
#include "runtime/device.h"
#include "runtime/group.h"
#include "runtime/guard.h"
#include "runtime/hooks.h"
#include "runtime/host.h"
#include "runtime/plan.h"

/* ---- Planning ---- */

plait_status plan_with_options(const plait_plan *p, kernel_target target, plan **result)
{
    if (target.sm && p->options.streams)
        target.streams = p->options.streams;
    if (!p->options.winograd)
        target.winograd = 0;
    target.memory = p->options.memory;
    return plan_new(p->sealed, &target, p->options.fuse, result);
}

static plait_status plan_for(plait_plan *p, kernel_target target)
{
    p->precision = precision_for(p->sealed, &target);
    const plait_status status = plan_with_options(p, target, &p->plan);
    if (status || !target.sm)
        return status;
    const char *card = NULL;
    if (p->instance)
        p->backend->accelerator->identify(p->instance, &card);
    return cuda_select(&p->selection, &p->memory, p->plan, &p->options, card, &p->warning);
}

/* The reference has no planner, but rounds where that would. */
static plait_status round_for_reference(arena *memory, plait_plan *p)
{
    p->precision = precision_for(p->sealed, NULL);
    if (p->precision == PLAIT_PRECISION_F32)
        return PLAIT_OK;
    p->rounded = apply_precision(memory, p->sealed, NULL);
    return plait_graph_status(p->rounded);
}

plait_status plan_of(plait_plan *compiled, const plan **result)
{
    const plait_status status = compiled->plan ? PLAIT_OK : plan_for(compiled, cpu_target());
    *result = compiled->plan;
    return status;
}

static plait_status draw_up(plait_plan *p, device d)
{
    if (d.backend == &cuda_backend)
        return plait_fail(
            PLAIT_E_ARGUMENT,
            "%s needs a store; to plan without one, name an architecture such as sm_90", d.name);
    p->device = p->detail = d.name;
    return plan_for(p, d.backend ? cpu_target() : ptx_target(d.number));
}

/* ---- Loading ---- */

/* Memory is promised freely, and the process killed if too much of it is then touched. So a plan
 * that cannot fit is refused before it asks. */
static int64_t host_bytes_needed(const backend_job *job)
{
    int64_t bytes = job->plan && !job->plan->target.sm ? job->plan->arena_bytes : 0;
    for (uint32_t i = 0; i < job->graph->states.count && bytes < INT64_MAX / 2; i++) {
        const graph_state *state = &job->graph->states.at[i];
        bytes += array_bytes(state->dtype, state->shape);
    }
    return bytes;
}

static void name_device(arena *memory, plait_plan *p, device d)
{
    p->device = p->detail = d.name;
    if (d.backend->accelerator) {
        const char *card;
        const int ordinal = d.backend->accelerator->identify(p->instance, &card);
        p->device = arena_printf(memory, "cuda:%d", ordinal);
        p->detail = arena_printf(memory, "%s (%s)", p->device, card);
        if (p->options.tuning)
            p->detail = arena_printf(memory, "%s, tuned for %u of %u products", p->detail,
                                     p->selection.tuned, p->selection.products);
    } else if (d.backend->planned) {
        p->detail =
            arena_printf(memory, "%s (%d thread%s)", d.name, d.number, d.number > 1 ? "s" : "");
    }
}

static plait_status load(arena *memory, plait_plan *p, device d)
{
    if (!d.backend)
        return plait_fail(PLAIT_E_ARGUMENT, "%s is only for planning, without a store; run on cuda",
                          d.name);
    if (p->options.trace_steps && !d.backend->planned)
        return plait_fail(PLAIT_E_ARGUMENT, "the reference evaluator has no kernels to trace");
    p->backend = d.backend;
    kernel_target target = {0};
    const backend_allocators allocators = {p->memory.allocator, p->store->memory.allocator};
    plait_status status = d.backend->open(d.number, &allocators, &p->instance, &target);
    if (status ||
        (status = d.backend->planned ? plan_for(p, target) : round_for_reference(memory, p)) ||
        (status = hooks_reach(p->options.hooks, STAGE_PLANNED)))
        return status;
    name_device(memory, p, d);

    const plan *kernels = d.backend->planned ? p->plan : NULL;
    const plait_graph *graph = kernels ? kernels->graph : p->rounded ? p->rounded : p->sealed;
    store_entry **states = ARENA_NEW(memory, store_entry *, graph->states.count);
    p->trace = trace_start(memory, kernels, p->options.trace_steps);
    p->job = (backend_job){graph,     kernels,     states,        &p->warning, &p->options,
                           &p->trace, &p->profile, &p->selection, &p->parted};
    const int64_t bytes = host_bytes_needed(&p->job);
    if (bytes > host_memory() ||
        (status = store_declare(p->store, graph, states)) == PLAIT_E_MEMORY)
        return host_lacks(bytes);
    if (!status)
        status = shadows_declare(&p->shadows, memory, graph, states);
    if (!status && p->options.group)
        status = check_accord(&p->job);
    return status ? status : d.backend->load(p->instance, &p->job);
}

/* Gives up the device that was tried last, and says why. */
static const char *abandon(arena *memory, plait_plan *p)
{
    const char *cause = arena_string(memory, plait_last_error());
    p->backend->free(p->instance);
    p->instance = NULL;
    p->profile = (profile){0};
    return cause;
}

/* A device is passed over only if it is absent. One that is there and fails is an error. */
static plait_status load_best(arena *memory, plait_plan *p, const plait_group *group, device cpu)
{
    device card = {"cuda", .backend = &cuda_backend};
    names_gpu("auto", group, &card.number);
    const char *reason = card.number == ANY_GPU ? "the first usable GPU" : "this rank's GPU";
    plait_status status = load(memory, p, card);
    if (status == PLAIT_E_NO_DEVICE && !p->job.graph) { /* later, the other ranks count on it */
        reason = arena_printf(memory, "as %s", abandon(memory, p));
        status = load(memory, p, cpu);
    }
    if (status == PLAIT_E_NO_COMPILER && !p->options.trace_steps && !p->options.group) {
        const char *cause = abandon(memory, p);
        reason = arena_printf(memory, "%s, and %s", reason, cause);
        p->warning = arena_printf(
            memory, "%s; falling back to the reference evaluator, which is slow", cause);
        status = load(memory, p, (device){"reference", &reference_backend, 0});
    }
    if (!status)
        p->detail = arena_printf(memory, "%s, %s", p->detail, reason);
    return status;
}

static void prepare_ports(arena *memory, plait_plan *p)
{
    const plait_graph *graph = p->sealed;
    p->inputs = ARENA_NEW(memory, const void *, graph->inputs.count);
    p->used = ARENA_NEW(memory, bool, graph->inputs.count);
    p->mailboxes = ARENA_NEW(memory, mailbox, graph->outputs.count);
    for (node_id id = 1; id < graph->nodes.count; id++)
        if (graph_node(graph, id)->kind == NODE_INPUT)
            p->used[graph_node(graph, id)->entry] = true;
}

/* ---- Compiling ---- */

typedef struct {
    plait_plan *plan;
    const char *device;
    const plait_group *group; /* which picks the GPU even for a graph of one rank */
} request;

static plait_status announce(const plait_plan *p)
{
    const plait_hooks *hooks = p->options.hooks;
    hooks_log(hooks, PLAIT_LOG_INFO, "%s %s", p->store ? "running on" : "planned for", p->detail);
    if (p->warning)
        hooks_log(hooks, PLAIT_LOG_WARNING, "%s", p->warning);
    return hooks_reach(hooks, STAGE_LOADED);
}

static plait_status compile(arena *memory, void *context)
{
    const request *r = context;
    plait_plan *p = r->plan;
    device d = {0};
    plait_status status = parse_device(memory, r->device, p->options.threads, r->group, &d);
    if (status || (status = hooks_reach(p->options.hooks, STAGE_BEGUN)))
        return status;
    prepare_ports(memory, p);
    if (!p->store)
        status = draw_up(p, d);
    else
        status =
            strcmp(r->device, "auto") == 0 ? load_best(memory, p, r->group, d) : load(memory, p, d);
    if (status || (status = announce(p)) || !p->store)
        return status;
    for (uint32_t i = 0; i < p->sealed->states.count; i++)
        p->job.states[i]->parameter |= p->sealed->states.at[i].options.parameter;
    return PLAIT_OK;
}

_Static_assert(PLAIT_MAX_STREAMS == PLAN_MAX_STREAMS, "a plan has room for the most streams");

static plait_status check_count(const char *name, int count, int most, const char *zero)
{
    if (count >= 0 && count <= most)
        return PLAIT_OK;
    return plait_fail(count < 0 ? PLAIT_E_ARGUMENT : PLAIT_E_LIMIT,
                      "%s is %d; it must be from 1 to %d, or 0 for %s", name, count, most, zero);
}

static plait_status read_options(plait_compile_options *options, const plait_compile_options *given)
{
    plait_status status = plait_read_options(options, given);
    if (status ||
        (status = check_count("threads", options->threads, PLAIT_MAX_THREADS, "every core")) ||
        (status = check_count("streams", options->streams, PLAIT_MAX_STREAMS, "the default")) ||
        (status = check_count("trace_steps", options->trace_steps, PLAIT_MAX_TRACE_STEPS, "none")))
        return status;
    if (options->memory < 0)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "memory is %" PRId64 "; it must be a number of bytes, or 0 for no limit",
                          options->memory);
    if ((unsigned)options->launch > PLAIT_LAUNCH_STREAMS)
        return plait_fail(PLAIT_E_ARGUMENT, "%d is not a way to launch", (int)options->launch);
    if (!plait_form_name(options->form))
        return plait_fail(PLAIT_E_ARGUMENT, "%d is not a form", (int)options->form);
    if (options->tuning && !*options->tuning)
        options->tuning = NULL;
    if (!options->threads)
        options->threads = group_cores(options->group);
    if (!options->device)
        options->device = "auto";
    return PLAIT_OK;
}

static plait_status take_rank(plait_plan *p)
{
    const plait_graph *g = p->sealed;
    const int ranks = plait_group_ranks(p->options.group);
    if (p->store && ranks != g->ranks)
        return plait_fail(PLAIT_E_GROUP, "the graph is for %d ranks, but the group has %d",
                          g->ranks, ranks);
    if (g->rank_table)
        *(int64_t *)g->tables.at[g->rank_table - 1].data = plait_group_rank(p->options.group);
    return PLAIT_OK;
}

/* Leaves the plan for the caller to free, even after a failure. */
static plait_status make_plan(const plait_graph *graph, plait_store *store,
                              const plait_compile_options *options, const plait_group *group,
                              plait_plan **result)
{
    plait_plan *p = *result = plait_allocate(&graph->memory.allocator, sizeof *p, 0);
    if (!p)
        return plait_fail(PLAIT_E_MEMORY, "no memory for a plan");
    *p = (plait_plan){.options = *options, .sealed = graph_seal(graph)};
    p->memory.allocator = p->dump.allocator = graph->memory.allocator;
    p->options.device = NULL;
    p->store = store_retain(store);
    group_retain(options->group);
    if (!p->sealed)
        return plait_fail(PLAIT_E_MEMORY, "no memory to seal the graph");
    if (options->find_nan)
        graph_watch_for_nan(p->sealed);
    plait_status status = plait_graph_status(p->sealed);
    if (!status && !(status = take_rank(p)))
        status = guard(&p->memory, compile, &(request){p, options->device, group});
    p->options.hooks = NULL;
    p->options.tuning = NULL;
    return status;
}

plait_status plait_compile(const plait_graph *graph, plait_store *store,
                           const plait_compile_options *options, plait_plan **result)
{
    if (!result)
        return plait_fail(PLAIT_E_ARGUMENT, "plait_compile: the result pointer is null");
    *result = NULL;
    plait_compile_options chosen = *PLAIT_COMPILE();
    plait_hooks hooks = {.size = sizeof hooks};
    plait_status status = read_options(&chosen, options);
    const plait_group *group = chosen.group;
    if (!store || plait_graph_ranks(graph) == 1)
        chosen.group = NULL;
    if (status || (status = plait_graph_status(graph)) ||
        (store && (status = store_usable(store))) ||
        (status = plait_read_options(&hooks, chosen.hooks)))
        return plait_group_agree(chosen.group, status);
    chosen.hooks = &hooks;
    const store_mark mark = store ? store_mark_now(store) : (store_mark){0};
    plait_plan *p = NULL;
    status = make_plan(graph, store, &chosen, group, &p);
    if (!p || !p->parted)
        status = plait_group_agree(chosen.group, status);
    if (!status) {
        *result = p;
        return PLAIT_OK;
    }
    plait_plan_free(p);
    if (store)
        store_roll_back(store, mark);
    return status;
}

void plait_plan_free(plait_plan *p)
{
    if (!p)
        return;
    if (p->instance)
        p->backend->free(p->instance);
    if (p->plan)
        plan_free(p->plan);
    shadows_free(&p->shadows);
    plait_graph_free(p->rounded);
    plait_graph_free(p->sealed);
    store_release(p->store);
    plait_group_free(p->options.group);
    arena_free(&p->dump);
    arena_free_owner(&p->memory, p, sizeof *p);
}
