#include "tests/support/plans.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/callback.h"
#include "tests/support/check.h"

const kernel_target cramped_target = {.workers = 4,
                                      .tile_rows = 16,
                                      .resident_rows = 24,
                                      .chunk_rows = 8,
                                      .resident_row = 40,
                                      .parallel_work = 512,
                                      .prologue_cost = 8,
                                      .winograd = INFINITY,
                                      .overwrites = true};

typedef struct {
    const plan *p;
    char *arena;
    void **addresses;
} plan_memory;

plan *trial_plan(const trial *t, const kernel_target *target, bool fuse)
{
    plait_graph *sealed = graph_seal(t->graph);
    plan *p;
    if (plait_graph_status(sealed) != PLAIT_OK || plan_new(sealed, target, fuse, &p) != PLAIT_OK)
        fail_with("%s: %s", t->name, plait_last_error());
    plait_graph_free(sealed);
    return p;
}

void print_plan(const plan *p)
{
    arena memory = {0};
    text out = {.memory = &memory};
    print_graph(p->graph);
    plan_dump_text(p, &out);
    (void)fputs(text_string(&out), stdout);
    arena_free(&memory);
}

static void *place_buffer(trial *t, const plan_memory *memory, const plan_buffer *b)
{
    switch (b->kind) {
    case BUFFER_INPUT:
        return t->inputs.at[b->entry].data;
    case BUFFER_TABLE:
        return (void *)memory->p->graph->tables.at[b->entry].data;
    case BUFFER_STATE:
        return arena_alloc(&t->memory, (size_t)b->bytes, 1);
    default:
        assert_in_range(b->offset, 0, memory->p->arena_bytes - b->bytes);
        return memory->arena + b->offset;
    }
}

static void copy_states(const plan_memory *memory, plait_store *store, bool to_store)
{
    const plan *p = memory->p;
    for (uint32_t i = 0; i < p->buffers.count; i++) {
        if (p->buffers.at[i].kind != BUFFER_STATE)
            continue;
        const graph_state *s = &p->graph->states.at[p->buffers.at[i].entry];
        const size_t bytes = (size_t)p->buffers.at[i].bytes;
        void *data = memory->addresses[i];
        assert_ok(to_store ? plait_store_write(store, s->name, s->dtype, s->shape, data, bytes)
                           : plait_store_read(store, s->name, data, bytes));
    }
}

static void read_from_arena(void *context, const char *name, void *data, size_t bytes)
{
    const plan_memory *memory = context;
    for (uint32_t i = 0; i < memory->p->buffers.count; i++) {
        const plan_buffer *b = &memory->p->buffers.at[i];
        if (b->kind == BUFFER_OUTPUT &&
            !strcmp(memory->p->graph->outputs.at[b->entry].name, name)) {
            assert_int_equal(b->bytes, bytes);
            memcpy(data, memory->addresses[i], bytes);
            return;
        }
    }
    fail_with("the output %s has no buffer", name);
}

/* The stream's next launch, if all that it waits for is done; else the count of launches. */
static uint32_t next_on(const plan *p, uint32_t stream, const bool *done)
{
    uint32_t id = 0;
    while (id < p->launches.count && (done[id] || p->launches.at[id].stream != stream))
        id++;
    for (uint32_t i = 0; id < p->launches.count && i < p->launches.at[id].waits.count; i++)
        if (!done[p->launches.at[id].waits.at[i]])
            return p->launches.count;
    return id;
}

static void run_host(const void *context, const plan *p, const plan_call *call,
                     void *const *addresses)
{
    (void)context;
    arena memory = {0};
    callback c = callback_of_call(&memory, p, call);
    for (int i = 0; i < c.count; i++)
        c.arrays[i].data = addresses[c.buffers[i]];
    assert_ok(callback_run(&c));
    arena_free(&memory);
}

/* A stream is followed until it must wait, or nearly, so that it gets far ahead of the others. */
static void run_step(const plan_memory *memory, rng *order, call_runner *run, const void *context)
{
    const plan *p = memory->p;
    bool *done = checked_calloc(p->launches.count, sizeof *done);
    for (uint32_t left = p->launches.count; left;) {
        const uint32_t stream = (uint32_t)rng_below(order, p->streams);
        for (uint32_t id; (id = next_on(p, stream, done)) < p->launches.count;) {
            const plan_launch *l = &p->launches.at[id];
            for (uint32_t i = l->call_count; i--;)
                (launch_is_host(p, id) ? run_host : run)(
                    context, p, &p->calls.at[l->first_call + i], memory->addresses);
            done[id] = true;
            left--;
            if (rng_chance(order, 0.1))
                break;
        }
    }
    free(done);
}

outcome outcome_of_calls(trial *t, const plan *p, call_runner *run, const void *context)
{
    plan_memory memory = {p, checked_calloc((size_t)p->arena_bytes, 1),
                          checked_calloc(p->buffers.count, sizeof(void *))};
    for (uint32_t i = 0; i < p->buffers.count; i++)
        memory.addresses[i] = place_buffer(t, &memory, &p->buffers.at[i]);
    /* Compiling adds the states that the trial gives no value. */
    plait_store *store = trial_store(t);
    plait_plan_free(trial_compile(t, store, PLAIT_COMPILE(.device = "reference")));
    copy_states(&memory, store, false);

    outcome o = {0};
    for (int step = 0; step < OUTCOME_STEPS; step++) {
        memset(memory.arena, 0xff, (size_t)p->arena_bytes); /* NaN, until it is written */
        run_step(&memory, &t->rng, run, context);
        copy_states(&memory, store, true);
        outcome_record(&o, step, t, store, read_from_arena, &memory);
    }
    plait_store_free(store);
    free(memory.addresses);
    free(memory.arena);
    return o;
}
