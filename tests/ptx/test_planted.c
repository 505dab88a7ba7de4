/* Faults planted between the product and the simulated driver are caught. That is what gives the
 * other tests' silence its meaning. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph/text.h"
#include "runtime/cuda/driver.h"
#include "tests/ptx/simulator.h"
#include "tests/support/check.h"
#include "tests/support/trial.h"

enum { SM = 90, ROWS = 3, LENGTH = 1001, STEPS = 4 };

/* ---- Standing in between ---- */

static struct {
    const char *symbol;
    void *stand_in, *real;
    const char *other_symbol;        /* to find instead */
    const char *words, *replacement; /* in the PTX */
    int countdown;                   /* to the wait or edge that is dropped */
} plant;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void *__real_dlsym(void *library, const char *symbol);
void *__wrap_dlsym(void *library, const char *symbol);

void *__wrap_dlsym(void *library, const char *symbol)
{
    if (!plant.symbol || strcmp(symbol, plant.symbol) != 0)
        return __real_dlsym(library, symbol);
    plant.real = __real_dlsym(library, plant.other_symbol ? plant.other_symbol : symbol);
    return plant.stand_in ? plant.stand_in : plant.real;
}
/* NOLINTEND(bugprone-reserved-identifier) */

#define REAL(name) ((__typeof__(((gpu *)0)->name))plant.real)

static cuda_result load_edited(cuda_module *module, const void *ptx, unsigned count,
                               cuda_option *options, void **values)
{
    arena memory = {0};
    text edited = {.memory = &memory};
    const char *rest = ptx;
    assert_contains(rest, plant.words);
    for (const char *at; (at = strstr(rest, plant.words)); rest = at + strlen(plant.words))
        text_printf(&edited, "%.*s%s", (int)(at - rest), rest, plant.replacement);
    text_put(&edited, rest);
    const cuda_result result =
        REAL(cuModuleLoadDataEx)(module, edited.data, count, options, values);
    arena_free(&memory);
    return result;
}

static cuda_result wait_but_once(cuda_stream stream, cuda_event event, unsigned flags)
{
    return --plant.countdown ? REAL(cuStreamWaitEvent)(stream, event, flags) : 0;
}

static cuda_result add_but_one_edge(cuda_node *node, cuda_graph graph, const cuda_node *needs,
                                    size_t count, const cuda_launch *launch)
{
    cuda_node kept[PLAIT_MAX_STREAMS];
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (--plant.countdown)
            kept[left++] = needs[i];
    return REAL(cuGraphAddKernelNode)(node, graph, kept, left, launch);
}

static cuda_result never_wait(cuda_event event)
{
    (void)event;
    return 0;
}

static int unplant(void **state)
{
    (void)state;
    memset(&plant, 0, sizeof plant);
    return setenv("PLAIT_SIM_LOG", "0", true);
}

/* ---- The victim ---- */

/* A ragged map feeds a row and a column kernel, which can run side by side, and a last kernel joins
 * them. As x is the same everywhere, y is (ROWS + LENGTH) * exp(x). */
static plait_graph *diamond(void)
{
    plait_graph *graph = plait_graph_new();
    const plait_tensor x = plait_input(graph, "x", PLAIT_F32, PLAIT_SHAPE(ROWS, LENGTH));
    const plait_tensor e = plait_exp(x);
    const plait_tensor rows = plait_reshape(plait_sum(e, PLAIT_AXES(1)), PLAIT_SHAPE(ROWS, 1));
    plait_output(
        plait_add(rows, plait_reshape(plait_sum(e, PLAIT_AXES(0)), PLAIT_SHAPE(1, LENGTH))), "y");
    return graph;
}

typedef struct {
    plait_status status;
    const char *fault; /* in the simulator's words */
    double error;
} verdict;

static verdict run(plait_launch launch, bool apart)
{
    static float x[ROWS * LENGTH], y[ROWS * LENGTH];
    const sim_controls *sim = simulate(SM);
    plait_graph *graph = diamond();
    plait_store *store;
    plait_plan *plan;
    assert_ok(plait_store_new(0, &store));
    const plait_compile_options *options =
        PLAIT_COMPILE(.device = "cuda", .fuse = false, .launch = launch, .separate_buffers = apart);
    plait_status status = plait_compile(graph, store, options, &plan);
    if (!status)
        status = plait_plan_bind(plan, "x", x, sizeof x);
    for (int step = 1; step <= STEPS && !status; step++) {
        for (size_t i = 0; i < COUNT_OF(x); i++)
            x[i] = (float)step;
        status = plait_plan_step(plan);
    }
    if (!status)
        status = plait_plan_read(plan, "y", y, sizeof y);
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(graph);
    return (verdict){status, sim->last_fault(), fabs(y[0] / ((ROWS + LENGTH) * exp(STEPS)) - 1)};
}

static void assert_faults(verdict v, const char *words)
{
    assert_int_equal(v.status, PLAIT_E_DEVICE);
    assert_contains(v.fault, words);
}

static void plant_edit(const char *words, const char *replacement)
{
    plant.symbol = "cuModuleLoadDataEx";
    plant.stand_in = load_edited;
    plant.words = words;
    plant.replacement = replacement;
}

static verdict run_edited(const char *words, const char *replacement)
{
    plant_edit(words, replacement);
    return run(PLAIT_LAUNCH_GRAPH, true);
}

/* One kernel, whose keys end inside their last tile. Gives its fault, which may be a wrong result.
 */
static const char *attend_edited(const char *words, const char *replacement)
{
    plant_edit(words, replacement);
    const sim_controls *sim = simulate(SM);
    trial *t = trial_new("a planted attention", PLAIT_F32, 1);
    const plait_tensor queries = trial_input(t, PLAIT_SHAPE(20, 40));
    const plait_tensor keys = trial_input(t, PLAIT_SHAPE(150, 40));
    plait_output(plait_attention(queries, keys, plait_shift(plait_scale(keys, 0), 1), NULL), "y");
    plait_store *store = trial_store(t);
    plait_plan *plan =
        trial_compile(t, store, PLAIT_COMPILE(.device = "cuda", .separate_buffers = true));
    float y[20 * 40];
    bool right = !plait_plan_step(plan) && !plait_plan_read(plan, "y", y, sizeof y);
    for (size_t i = 0; right && i < COUNT_OF(y); i++)
        right = fabsf(y[i] - 1) < 1e-5f; /* as every value is 1 */
    plait_plan_free(plan);
    plait_store_free(store);
    trial_free(t);
    return right || *sim->last_fault() ? sim->last_fault() : "wrong";
}

/* Drops each in turn, and gives how many of those runs faulted. */
static int count_needed(const char *symbol, void *stand_in, plait_launch launch, int *tried)
{
    int needed = 0;
    plant.symbol = symbol;
    plant.stand_in = stand_in;
    for (*tried = 0;; ++*tried) {
        plant.countdown = *tried + 1;
        const verdict v = run(launch, false);
        if (plant.countdown > 0)
            return needed;
        needed += v.status == PLAIT_E_DEVICE;
    }
}

/* ---- Faults ---- */

TEST(nothing_planted_is_nothing_caught)
{
    const verdict v = run_edited("ret;", "ret;");
    assert_ok(v.status);
    assert_near(v.error, 0, 1e-5);
}

TEST(a_dropped_barrier)
{
    assert_faults(run_edited("bar.sync 0;", ""), "shared");
}

TEST(a_missing_bounds_check)
{
    assert_faults(run_edited(", 3003;", ", 3072;"), "out of range");
}

TEST(exp_without_log2_e)
{
    assert_true(run_edited("0f3FB8AA3B", "0f3F800000").error > 1e-4);
}

TEST(faults_in_an_attention)
{
    assert_string_equal(attend_edited("ret;", "ret;"), "");
    assert_contains(attend_edited("bar.sync 0;", ""), "shared");
    assert_contains(attend_edited(", 150;", ", 151;"), "out of range");
    assert_string_equal(attend_edited(", 4, 31, -1;", ", 0, 31, -1;"), "wrong"); /* a shuffle */
}

TEST(a_dropped_graph_edge)
{
    int edges;
    const int needed =
        count_needed("cuGraphAddKernelNode_v2", add_but_one_edge, PLAIT_LAUNCH_GRAPH, &edges);
    assert_true(edges >= 4);
    assert_int_equal(needed, edges);
}

/* Each step needs its upload, the branch's start and its end; some, a free landing too. */
TEST(a_dropped_event)
{
    int waits;
    const int needed =
        count_needed("cuStreamWaitEvent", wait_but_once, PLAIT_LAUNCH_STREAMS, &waits);
    assert_in_range(needed, 3 * STEPS + 1, waits);
}

TEST(a_pinned_buffer_reused_too_early)
{
    plant.symbol = "cuEventSynchronize";
    plant.stand_in = never_wait;
    assert_faults(run(PLAIT_LAUNCH_GRAPH, false), "reused the pinned source");
}

TEST(an_unversioned_symbol)
{
    plant.symbol = "cuMemAlloc_v2";
    plant.other_symbol = "cuMemAlloc";
    assert_faults(run(PLAIT_LAUNCH_GRAPH, false), "cuMemAlloc");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(nothing_planted_is_nothing_caught, unplant),
        cmocka_unit_test_setup(a_dropped_barrier, unplant),
        cmocka_unit_test_setup(a_missing_bounds_check, unplant),
        cmocka_unit_test_setup(exp_without_log2_e, unplant),
        cmocka_unit_test_setup(faults_in_an_attention, unplant),
        cmocka_unit_test_setup(a_dropped_graph_edge, unplant),
        cmocka_unit_test_setup(a_dropped_event, unplant),
        cmocka_unit_test_setup(a_pinned_buffer_reused_too_early, unplant),
        cmocka_unit_test_setup(an_unversioned_symbol, unplant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
