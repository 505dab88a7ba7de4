/* The CPU back end. Loading resolves every function and address, so a step only walks a list. */
#include "runtime/cpu.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>

#include "runtime/backend.h"
#include "runtime/callback.h"
#include "runtime/group.h"
#include "runtime/guard.h"
#include "runtime/host.h"
#include "runtime/library.h"
#include "runtime/pool.h"

/* A launch below both is over before a second thread would have paid for itself. */
enum { SHARED_BYTES = 48 << 10, SHARED_OPERATIONS = 128 << 10 };

typedef struct {
    cpu_function *function;
    void **arguments;
    const double *parameters;
    uint32_t first_task; /* among its launch's */
} call;

typedef struct {
    const call *calls;
    uint32_t call_count, tasks;
    bool shared;
    void *const *scratch; /* for each thread */
    callback *host;       /* if it is a host node, which has no tasks */
    exchange *exchanges;  /* or if its calls are collectives */
    bool waits; /* for the latest collectives; earlier ones were over before those began */
} launch;

/* An argument that points at one of the caller's inputs. */
typedef struct {
    void **argument;
    uint32_t entry;
} input_use;

typedef struct {
    store_entry *entry;
    bool stored;
} state_use;

typedef struct {
    arena memory;
    heap tensors;
    backend_job job;
    int threads;
    pool *pool;
    void *library;

    char *temporaries; /* the plan's arena */
    void **scratch, **outputs;
    call *calls;
    launch *launches;
    ARRAY(input_use) inputs;
    state_use *states; /* for each of the graph's; an unused one has no entry */
    uint64_t set_up;   /* for this setup_version */
    exchanges open;
} cpu_plan;

/* ---- Code ---- */

cpu_kernel *cpu_generate(arena *memory, const plan *p, int threads)
{
    const cpu_isa *isa = cpu_host_isa();
    cpu_kernel *kernels = ARENA_NEW(memory, cpu_kernel, p->kernels.count);
    for (uint32_t i = 0; i < p->kernels.count; i++) {
        kernels[i].name = arena_printf(memory, "code%u", i);
        kernels[i].code = cpu_emit(memory, isa, threads, &p->kernels.at[i], kernels[i].name);
    }
    return kernels;
}

static plait_status load_library(arena *scratch, cpu_plan *c, const cpu_kernel *kernels)
{
    const cpu_isa *isa = cpu_host_isa();
    const uint32_t count = c->job.plan->kernels.count;
    if (!count)
        return PLAIT_OK;
    const library_source source = {isa->flags, cpu_prelude(scratch, isa),
                                   ARENA_NEW(scratch, const char *, count), count,
                                   c->job.options->hooks};
    for (uint32_t i = 0; i < count; i++)
        source.parts[i] = kernels[i].code.source;
    library loaded;
    const plait_status status = library_load(scratch, &source, &loaded);
    c->library = loaded.handle;
    if (!status && loaded.warning)
        *c->job.warning = arena_string(&c->memory, loaded.warning);
    return status;
}

/* ---- Memory ---- */

static plait_status take_memory(cpu_plan *c, const cpu_kernel *kernels)
{
    const plan *p = c->job.plan;
    int64_t scratch_bytes = 0;
    for (uint32_t i = 0; i < p->kernels.count; i++)
        scratch_bytes = max64(scratch_bytes, (int64_t)kernels[i].code.scratch_bytes);
    /* A page each, so that one thread's prefetches stay out of the next one's lines. */
    scratch_bytes = round_up(scratch_bytes, HEAP_PAGE_BYTES);

    const int64_t arena_bytes = round_up(p->arena_bytes, HEAP_PAGE_BYTES);
    const int64_t bytes = arena_bytes + c->threads * scratch_bytes;
    if (!(c->temporaries = heap_alloc(&c->tensors, (size_t)bytes)))
        return host_lacks(bytes);
    c->scratch = ARENA_NEW(&c->memory, void *, (size_t)c->threads);
    for (int i = 0; i < c->threads; i++)
        c->scratch[i] = c->temporaries + arena_bytes + i * scratch_bytes;
    return PLAIT_OK;
}

static void bind_argument(cpu_plan *c, void **argument, const plan_buffer *buffer, bool stored)
{
    switch (buffer->kind) {
    case BUFFER_INPUT:
        ARRAY_PUSH(&c->memory, c->inputs, (input_use){argument, buffer->entry});
        break;
    case BUFFER_STATE:
        c->states[buffer->entry].entry = c->job.states[buffer->entry];
        c->states[buffer->entry].stored |= stored;
        *argument = c->job.states[buffer->entry]->host;
        break;
    case BUFFER_TABLE:
        *argument = (void *)c->job.graph->tables.at[buffer->entry].data;
        break;
    case BUFFER_OUTPUT:
        *argument = c->outputs[buffer->entry] = c->temporaries + buffer->offset;
        break;
    case BUFFER_DERIVED:
    case BUFFER_TEMPORARY:
        *argument = c->temporaries + buffer->offset;
        break;
    }
}

/* ---- Loading ---- */

static plait_status prepare_call(cpu_plan *c, uint32_t index, const cpu_kernel *kernels, launch *l)
{
    const plan *p = c->job.plan;
    const plan_call *planned = &p->calls.at[index];
    const kernel *k = &p->kernels.at[planned->kernel];
    const cpu_kernel *generated = &kernels[planned->kernel];
    call *made = &c->calls[index];
    *made =
        (call){(cpu_function *)dlsym(c->library, generated->name),
               ARENA_NEW(&c->memory, void *, k->arguments.count), planned->parameters, l->tasks};
    if (!made->function)
        return plait_fail(PLAIT_E_COMPILE, "the compiled code lacks %s", generated->name);
    if (__builtin_add_overflow(l->tasks, generated->code.tasks, &l->tasks))
        return plait_fail(PLAIT_E_LIMIT, "a launch has more than 2^32 tasks");
    for (uint32_t i = 0; i < k->arguments.count; i++)
        bind_argument(c, &made->arguments[i], &p->buffers.at[planned->buffers[i]],
                      k->arguments.at[i].stored);
    return PLAIT_OK;
}

/* A call's flops leave out integer work, and count a whole polynomial as one. */
static double operations(const plan *p, const plan_call *planned)
{
    const kernel *k = &p->kernels.at[planned->kernel];
    return fmax((double)planned->flops,
                (double)(k->outer * k->rows * k->columns) * k->values.count);
}

static plait_status prepare_launch(cpu_plan *c, plan_launch planned, const cpu_kernel *kernels,
                                   launch *l)
{
    *l = (launch){c->calls + planned.first_call, planned.call_count, .scratch = c->scratch};
    const plan *p = c->job.plan;
    double bytes = 0, work = 0;
    for (uint32_t i = planned.first_call; i < planned.first_call + planned.call_count; i++) {
        const plait_status status = prepare_call(c, i, kernels, l);
        if (status)
            return status;
        bytes += (double)p->calls.at[i].bytes;
        work += operations(p, &p->calls.at[i]);
    }
    l->shared =
        c->threads > 1 && l->tasks > 1 && (bytes >= SHARED_BYTES || work >= SHARED_OPERATIONS);
    return PLAIT_OK;
}

static callback *prepare_host(cpu_plan *c, const plan_call *planned)
{
    const plan *p = c->job.plan;
    callback *host = ARENA_NEW(&c->memory, callback, 1);
    *host = callback_of_call(&c->memory, p, planned);
    for (int i = 0; i < host->count; i++)
        host->arrays[i].data = c->temporaries + p->buffers.at[host->buffers[i]].offset;
    return host;
}

static exchange *prepare_exchanges(cpu_plan *c, plan_launch planned)
{
    const plan *p = c->job.plan;
    exchange *all = ARENA_NEW(&c->memory, exchange, planned.call_count);
    for (uint32_t i = 0, id = planned.first_call; i < planned.call_count; i++, id++) {
        const node_id result = p->buffers.at[p->calls.at[id].buffers[0]].node;
        all[i] = exchange_of(p->graph, graph_node(p->graph, result));
        all[i].to = c->calls[id].arguments[0];
        all[i].from = c->calls[id].arguments[1];
    }
    if (!c->open.requests)
        c->open.requests = ARENA_NEW(&c->memory, mpi_request, KERNEL_MAX_SLOTS);
    return all;
}

static plait_status prepare(arena *scratch, void *context)
{
    cpu_plan *c = context;
    const plan *p = c->job.plan;
    c->memory.escape = scratch->escape;
    c->outputs = ARENA_NEW(&c->memory, void *, p->graph->outputs.count);
    c->states = ARENA_NEW(&c->memory, state_use, p->graph->states.count);
    c->calls = ARENA_NEW(&c->memory, call, p->calls.count);
    c->launches = ARENA_NEW(&c->memory, launch, p->launches.count);
    *c->job.profile = profile_start(&c->memory, p);

    const cpu_kernel *kernels = cpu_generate(scratch, p, c->threads);
    plait_status status = take_memory(c, kernels);
    if (!status)
        status = load_library(scratch, c, kernels);
    for (uint32_t i = 0, latest_exchange = 0; i < p->launches.count && !status; i++) {
        const plan_launch planned = p->launches.at[i];
        launch *l = &c->launches[i];
        status = prepare_launch(c, planned, kernels, l);
        l->waits = planned.waits.count && planned.waits.at[0] == latest_exchange;
        if (launch_is_host(p, i))
            l->host = prepare_host(c, &p->calls.at[planned.first_call]);
        if (!status && launch_skeleton(p, i) == SKELETON_COLLECTIVE) {
            l->exchanges = prepare_exchanges(c, planned);
            latest_exchange = i;
        }
    }
    return status;
}

static plait_status cpu_open(int threads, const backend_allocators *allocators, void **self,
                             kernel_target *target)
{
    cpu_plan *c = *self = plait_allocate(&allocators->plan, sizeof *c, 0);
    if (!c)
        return plait_fail(PLAIT_E_MEMORY, "no memory for the CPU back end");
    c->memory.allocator = c->tensors.allocator = allocators->plan;
    c->threads = threads;
    *target = cpu_target();
    return PLAIT_OK;
}

static plait_status cpu_load(void *self, const backend_job *job)
{
    cpu_plan *c = self;
    c->job = *job;
    const plait_status status = guard_scratch(&c->memory.allocator, prepare, c);
    c->memory.escape = NULL;
    return status ? status : pool_new(c->threads, &c->memory.allocator, &c->pool);
}

/* ---- Stepping ---- */

static void run_task(const void *context, uint32_t task, int thread)
{
    const launch *l = context;
    const call *owner = l->calls; /* the last that starts at or before the task */
    for (uint32_t rest = l->call_count; rest > 1; rest -= rest / 2)
        if (owner[rest / 2].first_task <= task)
            owner += rest / 2;
    owner->function(owner->arguments, owner->parameters, task - owner->first_task,
                    l->scratch[thread]);
}

static plait_status call_host(const callback *host, float_mode callers)
{
    float_mode_restore(callers);
    const plait_status status = callback_run(host);
    float_mode_enter();
    return status;
}

static plait_status run_launch(cpu_plan *c, const launch *l, float_mode callers)
{
    const plait_group *group = c->job.options->group;
    if (l->exchanges)
        return exchanges_start(group, &c->open, l->exchanges, l->call_count);
    const plait_status status =
        c->open.count ? (l->waits ? exchanges_finish : exchanges_advance)(group, &c->open)
                      : PLAIT_OK;
    if (status || l->host)
        return status ? status : call_host(l->host, callers);
    if (l->shared)
        pool_run(c->pool, run_task, l, l->tasks);
    else
        for (uint32_t task = 0; task < l->tasks; task++)
            run_task(l, task, 0);
    return PLAIT_OK;
}

static plait_status run_launches(cpu_plan *c, float_mode callers)
{
    plait_status status = PLAIT_OK;
    const uint32_t count = c->job.plan->launches.count;
    trace_span *spans = trace_next_step(c->job.trace);
    const uint64_t version = setup_version(&c->job);
    const uint32_t first = spans || version != c->set_up ? 0 : c->job.plan->setup_launches;
    c->set_up = version;
    profile_step(c->job.profile);
    for (uint32_t i = first; i < count && !status; i++) {
        const launch *l = &c->launches[i];
        const int64_t start = spans ? host_nanoseconds() : 0;
        status = run_launch(c, l, callers);
        if (spans)
            spans[i] = (trace_span){start, host_nanoseconds()};
        profile_launch(c->job.profile, i, l->tasks, l->shared);
    }
    const plait_status finished = exchanges_finish(c->job.options->group, &c->open);
    return status ? status : finished;
}

static plait_status cpu_step(void *self, const void *const *inputs)
{
    cpu_plan *c = self;
    for (const state_use *use = c->states; use < c->states + c->job.graph->states.count; use++) {
        const plait_status status = use->entry ? store_fetch(use->entry) : PLAIT_OK;
        if (status)
            return status;
        if (use->stored)
            store_changed(use->entry, NULL);
    }
    /* Written only if it differs, so that the other threads keep their copies of the line. */
    for (uint32_t i = 0; i < c->inputs.count; i++) {
        const input_use use = c->inputs.at[i];
        if (*use.argument != inputs[use.entry])
            *use.argument = (void *)inputs[use.entry];
    }
    const float_mode callers = float_mode_enter();
    const plait_status status = run_launches(c, callers);
    float_mode_restore(callers);
    return status;
}

static plait_status cpu_read(void *self, uint32_t output, void *data, size_t bytes)
{
    memcpy(data, ((const cpu_plan *)self)->outputs[output], bytes);
    return PLAIT_OK;
}

static void cpu_free(void *self)
{
    cpu_plan *c = self;
    pool_free(c->pool);
    if (c->job.profile)
        profile_finish(c->job.profile);
    if (c->library)
        dlclose(c->library);
    heap_free(&c->tensors);
    arena_free_owner(&c->memory, c, sizeof *c);
}

const backend cpu_backend = {
    .planned = true,
    .open = cpu_open,
    .load = cpu_load,
    .step = cpu_step,
    .read = cpu_read,
    .free = cpu_free,
};
