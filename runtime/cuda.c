/* The CUDA back end. Loading fixes every address, so each launch is ready as the driver takes it,
 * for a stream or for a graph's node. A step queues them in order on the default stream, which also
 * orders it with other plans and with copies, and returns without waiting. */
#include "runtime/cuda.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/backend.h"
#include "runtime/cuda_state.h"
#include "runtime/guard.h"

typedef union {
    cuda_address address;
    float f32;
    double f64;
} slot;

typedef struct {
    cuda_function function;
    unsigned blocks, threads;
    void **parameters; /* each points at a slot */
} launch;

typedef struct {
    cuda_state *state; /* NULL if the plan does not use it */
    bool stored;
} state_use;

typedef struct {
    arena memory;
    backend_job job;
    gpu *gpu;
    cuda_module module;
    ARRAY(cuda_address) allocations;
    cuda_address *buffers;  /* for each of the plan's */
    cuda_address *outputs;  /* for each of the graph's */
    state_use *states;      /* likewise */
    ARRAY(uint32_t) inputs; /* the buffers that each step uploads */
    launch *launches;
} cuda_plan;

/* ---- Memory ---- */

/* A debugging aid: a checker then sees where each buffer ends. */
static bool buffers_apart(void)
{
    const char *setting = getenv("PLAIT_CUDA_APART");
    return setting && strcmp(setting, "1") == 0;
}

static bool in_arena(const plan_buffer *buffer)
{
    return buffer->kind == BUFFER_OUTPUT || buffer->kind == BUFFER_TEMPORARY;
}

static int64_t bytes_needed(const cuda_plan *c, bool apart)
{
    const plan *p = c->job.plan;
    int64_t bytes = apart ? 0 : p->arena_bytes;
    for (const plan_buffer *b = p->buffers.at; b < p->buffers.at + p->buffers.count; b++) {
        const bool present =
            b->kind == BUFFER_STATE && cuda_state_find(c->gpu, c->job.states[b->entry]);
        if (!present && (apart || !in_arena(b)))
            bytes += round_up(b->bytes, PLAN_ALIGNMENT);
    }
    return bytes;
}

static plait_status allocate(cuda_plan *c, int64_t bytes, cuda_address *address)
{
    (void)ARRAY_RESERVE(&c->memory, c->allocations); /* so that the address cannot be lost */
    const plait_status status =
        gpu_check(c->gpu, c->gpu->cuMemAlloc(address, (size_t)bytes), "allocating a buffer");
    if (!status)
        ARRAY_PUSH(&c->memory, c->allocations, *address);
    return status;
}

static plait_status place_state(cuda_plan *c, uint32_t entry, cuda_address *address)
{
    cuda_state **state = &c->states[entry].state;
    *state = cuda_state_find(c->gpu, c->job.states[entry]);
    const plait_status status =
        *state ? PLAIT_OK : cuda_state_add(c->gpu, c->job.states[entry], state);
    if (!status)
        *address = (*state)->mirror.address;
    return status;
}

/* Without `temporaries`, the arena's buffers are allocated one by one. */
static plait_status place_buffer(cuda_plan *c, uint32_t index, cuda_address temporaries)
{
    const plan_buffer *b = &c->job.plan->buffers.at[index];
    cuda_address *address = &c->buffers[index];
    plait_status status = PLAIT_OK;
    if (b->kind == BUFFER_STATE)
        return place_state(c, b->entry, address);
    if (in_arena(b) && temporaries)
        *address = temporaries + (cuda_address)b->offset;
    else if ((status = allocate(c, b->bytes, address)))
        return status;

    if (b->kind == BUFFER_INPUT)
        ARRAY_PUSH(&c->memory, c->inputs, index);
    if (b->kind == BUFFER_OUTPUT)
        c->outputs[b->entry] = *address;
    if (b->kind != BUFFER_TABLE)
        return PLAIT_OK;
    const void *data = c->job.graph->tables.at[b->entry].data;
    return gpu_check(c->gpu, c->gpu->cuMemcpyHtoD(*address, data, (size_t)b->bytes),
                     "uploading a table");
}

static plait_status take_memory(cuda_plan *c)
{
    const plan *p = c->job.plan;
    const gpu *g = c->gpu;
    const bool apart = buffers_apart();
    const int64_t needed = bytes_needed(c, apart);
    size_t available = 0, total = 0;
    plait_status status = gpu_check(g, g->cuMemGetInfo(&available, &total), "measuring its memory");
    if (status)
        return status;

    cuda_address temporaries = 0;
    if ((size_t)needed > available)
        status = PLAIT_E_MEMORY;
    else if (p->arena_bytes && !apart)
        status = allocate(c, p->arena_bytes, &temporaries);
    for (uint32_t i = 0; i < p->buffers.count && !status; i++)
        status = place_buffer(c, i, temporaries);
    if (status != PLAIT_E_MEMORY)
        return status;
    const double mib = 1 << 20;
    return plait_fail(status,
                      "too little memory on cuda:%d (%s): the plan needs %.1f MiB, and %.1f of its "
                      "%.1f MiB are free",
                      g->ordinal, g->name, (double)needed / mib, (double)available / mib,
                      (double)total / mib);
}

/* ---- Code ---- */

cuda_code cuda_generate(arena *memory, const plan *p)
{
    cuda_code code = {ptx_module_start(memory, p->target.sm),
                      ARENA_NEW(memory, uint32_t, p->launches.count)};
    const kernel **kernels = ARENA_NEW(memory, const kernel *, p->calls.count);
    for (uint32_t i = 0; i < p->calls.count; i++)
        kernels[i] = &p->kernels.at[p->calls.at[i].kernel];
    for (uint32_t i = 0; i < p->launches.count; i++)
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
                                   launch *l)
{
    if (entry->blocks > INT32_MAX)
        return plait_fail(PLAIT_E_LIMIT, "the kernel %s needs 2^31 blocks or more", entry->name);
    *l = (launch){NULL, (unsigned)entry->blocks, (unsigned)entry->threads,
                  bind_parameters(c, planned)};
    return gpu_check(c->gpu, c->gpu->cuModuleGetFunction(&l->function, c->module, entry->name),
                     "looking up a kernel");
}

static plait_status load_code(arena *scratch, cuda_plan *c)
{
    const plan *p = c->job.plan;
    const cuda_code code = cuda_generate(scratch, p);
    plait_status status = gpu_load_module(c->gpu, text_string(&code.module.source), &c->module);
    for (uint32_t i = 0; i < p->launches.count && !status; i++)
        status = prepare_launch(c, p->launches.at[i], &code.module.entries.at[code.entries[i]],
                                &c->launches[i]);
    return status;
}

/* ---- Loading ---- */

static plait_status prepare(arena *scratch, void *context)
{
    cuda_plan *c = context;
    const plan *p = c->job.plan;
    c->memory.escape = scratch->escape;
    c->buffers = ARENA_NEW(&c->memory, cuda_address, p->buffers.count);
    c->outputs = ARENA_NEW(&c->memory, cuda_address, p->graph->outputs.count);
    c->states = ARENA_NEW(&c->memory, state_use, p->graph->states.count);
    c->launches = ARENA_NEW(&c->memory, launch, p->launches.count);
    const plait_status status = take_memory(c);
    return status || !p->launches.count ? status : load_code(scratch, c);
}

static plait_status cuda_open(int ordinal, void **self, kernel_target *target)
{
    cuda_plan *c = *self = calloc(1, sizeof *c);
    if (!c)
        return plait_fail(PLAIT_E_MEMORY, "no memory for the CUDA back end");
    const plait_status status = gpu_open(ordinal, &c->gpu);
    if (!status)
        *target = ptx_target(c->gpu->sm);
    return status;
}

static plait_status cuda_load(void *self, const backend_job *job)
{
    cuda_plan *c = self;
    c->job = *job;
    plait_status status = gpu_enter(c->gpu);
    if (status)
        return status;
    status = guard_scratch(prepare, c);
    c->memory.escape = NULL;
    return gpu_leave(c->gpu, status);
}

/* ---- Stepping ---- */

static plait_status upload(cuda_plan *c, const void *const *inputs)
{
    const gpu *g = c->gpu;
    plait_status status = PLAIT_OK;
    for (uint32_t i = 0; i < c->job.graph->states.count && !status; i++)
        if (c->states[i].state)
            status = cuda_state_refresh(c->states[i].state);
    for (uint32_t i = 0; i < c->inputs.count && !status; i++) {
        const plan_buffer *b = &c->job.plan->buffers.at[c->inputs.at[i]];
        const cuda_address to = c->buffers[c->inputs.at[i]];
        status = gpu_check(g, g->cuMemcpyHtoD(to, inputs[b->entry], (size_t)b->bytes),
                           "finishing a step and uploading an input");
    }
    return status;
}

static plait_status launch_in_order(const cuda_plan *c)
{
    cuda_result result = 0;
    for (const launch *l = c->launches; l < c->launches + c->job.plan->launches.count && !result;
         l++)
        result = c->gpu->cuLaunchKernel(l->function, l->blocks, 1, 1, l->threads, 1, 1, 0, NULL,
                                        l->parameters, NULL);
    return gpu_check(c->gpu, result, "running a step");
}

static void mark_assigned(const cuda_plan *c, bool torn)
{
    for (const state_use *use = c->states; use < c->states + c->job.graph->states.count; use++) {
        if (!use->stored)
            continue;
        store_changed(use->state->entry, &use->state->mirror);
        use->state->torn = torn;
    }
}

static plait_status cuda_step(void *self, const void *const *inputs)
{
    cuda_plan *c = self;
    plait_status status = gpu_enter(c->gpu);
    if (status)
        return status;
    if (!(status = upload(c, inputs))) {
        status = launch_in_order(c);
        mark_assigned(c, status != PLAIT_OK);
    }
    return gpu_leave(c->gpu, status);
}

static plait_status cuda_read(void *self, uint32_t output, void *data, size_t bytes)
{
    const cuda_plan *c = self;
    const gpu *g = c->gpu;
    const plait_status status = gpu_enter(g);
    if (status)
        return status;
    return gpu_leave(g, gpu_check(g, g->cuMemcpyDtoH(data, c->outputs[output], bytes),
                                  "finishing a step and reading an output"));
}

static void free_on_device(const gpu *g, void *self)
{
    const cuda_plan *c = self;
    for (uint32_t i = 0; i < c->allocations.count; i++)
        g->cuMemFree(c->allocations.at[i]);
    if (c->module)
        g->cuModuleUnload(c->module);
}

static void cuda_free(void *self)
{
    cuda_plan *c = self;
    if (c->gpu)
        gpu_release(c->gpu, free_on_device, c);
    arena_free(&c->memory);
    free(c);
}

const backend cuda_backend = {
    .planned = true,
    .open = cuda_open,
    .load = cuda_load,
    .step = cuda_step,
    .read = cuda_read,
    .free = cuda_free,
};
