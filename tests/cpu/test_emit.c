/* Generated C gives the reference's results, for each instruction set that this machine has.
 *
 * The kernels of many plans are compiled together, and then run here and not by the runtime: each
 * argument and the scratch end at a fence, and the tasks go in reverse.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "runtime/library.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"
#include "tests/support/random_graph.h"

enum { THREADS = 3, BATCH_PLANS = 100, SCRATCH_ALIGNMENT = 64 };

typedef struct {
    const char *name;
    cpu_code code;
} compiled_kernel;

typedef struct {
    trial *trial;
    plan *plan;
    bool fused;
    compiled_kernel *kernels;
    void *library;
} entry;

typedef struct {
    arena memory;
    const cpu_isa *isa;
    ARRAY(entry) entries;
    ARRAY(const char *) sources;
    table names; /* from a kernel's source under a fixed name to its position + 1 */
    int failures;
} batch;

/* ---- Running ---- */

static void run_call(const void *context, const plan *p, const plan_call *call,
                     void *const *addresses)
{
    const entry *e = context;
    const kernel *k = &p->kernels.at[call->kernel];
    const compiled_kernel *compiled = &e->kernels[call->kernel];
    cpu_function *function = (cpu_function *)dlsym(e->library, compiled->name);
    if (!function)
        fail_with("%s: the code lacks %s", e->trial->name, compiled->name);
    const size_t scratch_bytes =
        (size_t)round_up((int64_t)compiled->code.scratch_bytes, SCRATCH_ALIGNMENT);
    void *arguments[KERNEL_MAX_SLOTS], *scratch = fenced_alloc(scratch_bytes);
    size_t bytes[KERNEL_MAX_SLOTS];
    const uint32_t count = k->arguments.count;
    for (uint32_t i = 0; i < count; i++) {
        bytes[i] = (size_t)p->buffers.at[call->buffers[i]].bytes;
        arguments[i] = memcpy(fenced_alloc(bytes[i]), addresses[call->buffers[i]], bytes[i]);
    }
    for (int64_t task = compiled->code.tasks - 1; task >= 0; task--)
        function(arguments, call->parameters, task, memset(scratch, 0xff, scratch_bytes));
    for (uint32_t i = 0; i < count; i++) {
        if (k->arguments.at[i].stored)
            memcpy(addresses[call->buffers[i]], arguments[i], bytes[i]);
        assert_memory_equal(addresses[call->buffers[i]], arguments[i], bytes[i]);
        fenced_free(arguments[i], bytes[i]);
    }
    fenced_free(scratch, scratch_bytes);
}

static bool agrees(const entry *e)
{
    const outcome expected = outcome_of_reference(e->trial);
    const outcome actual = outcome_of_calls(e->trial, e->plan, run_call, e);
    if (outcomes_close(e->trial, &actual, &expected))
        return true;
    print_error("%s: that was %s\n", e->trial->name, e->fused ? "fused" : "unfused");
    if (trials_chosen_by_hand())
        print_plan(e->plan);
    return false;
}

/* Compiles and runs what the batch holds, and empties it. */
static void flush(batch *b)
{
    const library_source source = {b->isa->flags, cpu_prelude(&b->memory, b->isa), b->sources.at,
                                   b->sources.count};
    library loaded;
    assert_ok(library_load(&b->memory, &source, &loaded));
    for (entry *e = b->entries.at; e < b->entries.at + b->entries.count; e++) {
        e->library = loaded.handle;
        b->failures += !agrees(e);
        plan_free(e->plan);
        trial_free(e->trial);
    }
    dlclose(loaded.handle);
    arena_free(&b->memory);
    *b = (batch){.isa = b->isa, .failures = b->failures};
}

/* ---- Collecting ---- */

static compiled_kernel emit_once(batch *b, const kernel *k)
{
    const cpu_code code = cpu_emit(&b->memory, b->isa, THREADS, k, "k");
    const uint32_t known = table_get(&b->names, code.source, strlen(code.source));
    const char *name = arena_printf(&b->memory, "k%u", known ? known - 1 : b->sources.count);
    if (!known) {
        ARRAY_PUSH(&b->memory, b->sources, cpu_emit(&b->memory, b->isa, THREADS, k, name).source);
        table_put(&b->memory, &b->names, code.source, strlen(code.source), b->sources.count);
    }
    return (compiled_kernel){name, code};
}

static void add(batch *b, trial *t, bool fuse)
{
    if (b->entries.count == BATCH_PLANS)
        flush(b);
    const kernel_target target = cpu_target(THREADS);
    entry e = {t, trial_plan(t, &target, fuse), .fused = fuse};
    e.kernels = ARENA_NEW(&b->memory, compiled_kernel, e.plan->kernels.count);
    for (uint32_t i = 0; i < e.plan->kernels.count; i++)
        e.kernels[i] = emit_once(b, &e.plan->kernels.at[i]);
    ARRAY_PUSH(&b->memory, b->entries, e);
}

static void add_cases(batch *b, plait_dtype dtype, bool fuse, int first, int stride)
{
    for (int i = 0; i < test_case_count; i++)
        if (case_chosen(i, first, stride))
            add(b, case_trial(&test_cases[i], dtype), fuse);
}

static void add_random_graphs(batch *b, bool fuse, int first, int count)
{
    for (int i = 0; i < seeds_chosen(count); i++)
        add(b, random_graph(seed_chosen(first + i)), fuse);
}

/* ---- Instruction sets ---- */

static const char *const isa_names[] = {"avx512", "avx2", "sse2", "neon", "generic"};

/* The best gets every case. The others share them out, unless this is a soak. */
static void check_isa(void **state)
{
    const char *const *name = *state;
    const int turn = (int)(name - isa_names);
    unsetenv("PLAIT_CPU_ISA");
    const bool best = strcmp(cpu_host_isa()->name, *name) == 0;
    setenv("PLAIT_CPU_ISA", *name, true);
    batch b = {.isa = cpu_host_isa()};
    if (strcmp(b.isa->name, *name) != 0)
        skip();

    add_cases(&b, PLAIT_F32, true, turn, sample_or_soak(best ? 1 : 4, 1));
    add_cases(&b, PLAIT_F64, true, turn + 1, sample_or_soak(best ? 4 : 12, 1));
    add_cases(&b, PLAIT_F32, false, turn + 2, sample_or_soak(best ? 4 : 12, 1));
    const int graphs = sample_or_soak(best ? 60 : 12, best ? 2000 : 300);
    add_random_graphs(&b, true, 10000 * turn, graphs);
    add_random_graphs(&b, false, 10000 * turn, graphs / 4);
    flush(&b);
    if (b.failures)
        fail_with("%d plans failed; PLAIT_CASE=name or PLAIT_SEED=number runs one", b.failures);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(isa_names)];
    for (size_t i = 0; i < COUNT_OF(isa_names); i++)
        tests[i] =
            (struct CMUnitTest){isa_names[i], check_isa, .initial_state = (void *)&isa_names[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
