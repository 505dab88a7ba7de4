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

enum { BATCH_PLANS = 100, SCRATCH_ALIGNMENT = 64 };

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
    if (!b->entries.count)
        return;
    const library_source source = {b->isa->flags, cpu_prelude(&b->memory, b->isa), b->sources.at,
                                   b->sources.count, NULL};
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

static compiled_kernel emit_once(batch *b, const kernel *k, int threads)
{
    const cpu_code code = cpu_emit(&b->memory, b->isa, threads, k, "k");
    const uint32_t known = table_get(&b->names, code.source, strlen(code.source));
    const char *name = arena_printf(&b->memory, "k%u", known ? known - 1 : b->sources.count);
    if (!known) {
        ARRAY_PUSH(&b->memory, b->sources, cpu_emit(&b->memory, b->isa, threads, k, name).source);
        table_put(&b->memory, &b->names, code.source, strlen(code.source), b->sources.count);
    }
    return (compiled_kernel){name, code};
}

static void add(batch *b, trial *t, bool fuse)
{
    if (b->entries.count == BATCH_PLANS)
        flush(b);
    /* The count steers how the work is tiled. It follows the seed, so that a failure repeats. */
    static const int thread_counts[] = {1, 2, 3, 8, 64};
    const int threads = thread_counts[t->seed % COUNT_OF(thread_counts)];
    const kernel_target target = cpu_target();
    entry e = {t, trial_plan(t, &target, fuse), .fused = fuse};
    e.kernels = ARENA_NEW(&b->memory, compiled_kernel, e.plan->kernels.count);
    for (uint32_t i = 0; i < e.plan->kernels.count; i++)
        e.kernels[i] = emit_once(b, &e.plan->kernels.at[i], threads);
    ARRAY_PUSH(&b->memory, b->entries, e);
}

static void add_cases(batch *b, plait_dtype dtype, bool fuse, int first, int stride)
{
    for (int i = 0; i < test_case_count; i++)
        if (case_chosen(i, first, stride))
            add(b, case_trial(&test_cases[i], dtype), fuse);
}

static void add_random(batch *b, trial *(*make)(uint64_t), bool fuse, int first, int count)
{
    for (int i = 0; i < seeds_chosen(count); i++)
        add(b, make(seed_chosen(first + i)), fuse);
}

/* Takes one in `thinning` of the trials, and `turn` says which. A soak takes every case. */
static void check_isa(const cpu_isa *isa, int turn, int thinning)
{
    batch b = {.isa = isa};
    add_cases(&b, PLAIT_F32, true, turn, sample_or_soak(thinning, 1));
    add_cases(&b, PLAIT_F64, true, turn + 1, sample_or_soak(9 * thinning, 1));
    add_cases(&b, PLAIT_F32, false, turn + 2, sample_or_soak(9 * thinning, 1));
    const int first = 10000 * turn, graphs = sample_or_soak(turn ? 48 : 24, 2000) / thinning;
    add_random(&b, random_graph, true, first, graphs);
    add_random(&b, random_graph, false, first, graphs / 4);
    add_random(&b, random_product, true, first, graphs / 2);
    add_random(&b, random_attention, true, first, graphs / 6);
    flush(&b);
    if (b.failures)
        fail_with("%d plans failed; PLAIT_CASE=name or PLAIT_SEED=number runs one", b.failures);
}

/* ---- Instruction sets ---- */

enum { LESSER_THINNING = 8 };

static const cpu_isa *isa_named(const char *name)
{
    setenv("PLAIT_CPU_ISA", name, true);
    const cpu_isa *isa = cpu_host_isa();
    unsetenv("PLAIT_CPU_ISA");
    return isa;
}

TEST(the_best_instruction_set_is_right)
{
    check_isa(isa_named(""), 0, 1);
}

/* The code for "sse2" is that for "generic", so only a soak takes both. */
TEST(each_lesser_instruction_set_is_right)
{
    const char *const names[] = {"avx2", "sse2", "generic"};
    for (int i = 0; i < (int)COUNT_OF(names); i++)
        if (isa_named(names[i]) != isa_named("") && sample_or_soak(i != 1, true)) {
            print_message("%s\n", names[i]);
            check_isa(isa_named(names[i]), 1 + i, LESSER_THINNING);
        }
}

/* The loops and tiles of AVX-512 and of NEON, in portable code. Their instructions run only in the
 * first test, on a machine that has them. These have no cache, so everything is prefetched. */
TEST(other_machines_vectors_and_tiles_are_right)
{
    const char *const *flags = isa_named("generic")->flags;
    check_isa(&(cpu_isa){"as_avx512", flags, .vector_bytes = 64, .registers = 32}, 4,
              LESSER_THINNING);
    check_isa(&(cpu_isa){"as_neon", flags, .vector_bytes = 16, .registers = 32}, 5,
              2 * LESSER_THINNING);
}

TEST(clang_compiles_it_too)
{
    require_tool("clang");
    setenv("PLAIT_CC", "clang", true);
    check_isa(isa_named(""), 6, LESSER_THINNING);
}

/* Each has a reduction or few rows, so that only one of its sides can be cut. */
TEST(products_are_cut_finely_enough_for_many_threads)
{
    enum { THREADS = 64 };
    for (int reduces = 0; reduces < 2; reduces++) {
        trial *t = trial_new("a wide layer", PLAIT_F32, 1);
        const plait_tensor x = trial_input(t, PLAIT_SHAPE(reduces ? 256 : 16, 256));
        const plait_tensor y =
            plait_matmul(x, plait_transpose(trial_input(t, PLAIT_SHAPE(4096, 256))));
        trial_keep(t, reduces ? plait_sum(y, PLAIT_AXES(0)) : y);
        const kernel_target target = cpu_target();
        plan *p = trial_plan(t, &target, true);
        arena memory = {0};
        const int64_t tasks = cpu_emit(&memory, cpu_host_isa(), THREADS, p->kernels.at, "k").tasks;
        assert_true(10 * tasks >= 9 * round_up(tasks, THREADS));
        arena_free(&memory);
        plan_free(p);
        trial_free(t);
    }
}

/* ---- Forms that random graphs seldom reach ---- */

static bool has_source_with(const batch *b, uint32_t first, const char *part)
{
    for (uint32_t i = first; i < b->sources.count; i++)
        if (strstr(b->sources.at[i], part))
            return true;
    return false;
}

/* Its epilogue is not symmetric, and has work for each column alone. */
static trial *symmetric_product(uint64_t seed, plait_dtype dtype, plait_shape shape, bool turned)
{
    trial *t = trial_new("a symmetric product", dtype, seed);
    const plait_tensor given = trial_input(t, shape), x = turned ? plait_transpose(given) : given;
    const plait_tensor column = plait_iota(t->graph, PLAIT_I32, plait_dim(x, 1));
    trial_keep(t, plait_mul(plait_matmul(x, plait_transpose(x)), plait_cast(column, dtype)));
    return t;
}

TEST(a_symmetric_product_is_computed_by_halves)
{
    trial *const trials[] = {
        symmetric_product(0, PLAIT_F32, PLAIT_SHAPE(1, 203, 300), false),
        symmetric_product(1, PLAIT_F32, PLAIT_SHAPE(2, 530, 150), true),
        symmetric_product(2, PLAIT_F64, PLAIT_SHAPE(1, 90, 192), true),
        NULL,
    };
    batch b = {.isa = isa_named("")};
    for (trial *const *t = trials; *t; t++) {
        const uint32_t first = b.sources.count;
        add(&b, *t, true);
        assert_true(has_source_with(&b, first, "if (top != left)"));
    }
    flush(&b);
    assert_int_equal(b.failures, 0);
}

/* Rows end with a lone vector and a part of one, and only some of them take the branch. */
TEST(large_kernels_take_several_vectors_and_send_for_the_next_row)
{
    cpu_isa eager = *isa_named("");
    eager.cached_bytes = eager.small_points = 0;
    batch b = {.isa = &eager};
    trial *t = trial_new("long rows", PLAIT_F32, 1);
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(6, 16 * 37 + 11));
    const plait_tensor chosen = trial_integers(t, PLAIT_BOOL, PLAIT_SHAPE(6, 1), 0, 1);
    trial_keep(t, plait_softmax(plait_where(chosen, plait_gelu(x), x)));
    add(&b, t, true);
    assert_true(has_source_with(&b, 0, "_3 = fma_f32v("));
    assert_true(has_source_with(&b, 0, "__builtin_prefetch"));
    add_random(&b, random_attention, true, 70000, sample_or_soak(1, 60));
    add_random(&b, random_graph, true, 70000, sample_or_soak(1, 200));
    flush(&b);
    assert_int_equal(b.failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_instruction_set_is_right),
        cmocka_unit_test(each_lesser_instruction_set_is_right),
        cmocka_unit_test(other_machines_vectors_and_tiles_are_right),
        cmocka_unit_test(products_are_cut_finely_enough_for_many_threads),
        cmocka_unit_test(a_symmetric_product_is_computed_by_halves),
        cmocka_unit_test(large_kernels_take_several_vectors_and_send_for_the_next_row),
        cmocka_unit_test(clang_compiles_it_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
