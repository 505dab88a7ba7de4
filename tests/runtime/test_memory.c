/* Running out of memory, and needing none while stepping. The linker sends the library's calls for
 * memory through the wrappers here. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/runtime/fixture.h"

/* ---- The allocator ---- */

static struct {
    int64_t requests, held;
    int64_t failing; /* the request to refuse, counting from 1 */
} allocator;

static bool grants(void)
{
    if (++allocator.requests != allocator.failing) {
        allocator.held++;
        return true;
    }
    errno = ENOMEM;
    return false;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name
WRAP(malloc);
WRAP(calloc);
WRAP(aligned_alloc);
WRAP(free);
WRAP(mmap);
WRAP(munmap);

void *__wrap_malloc(size_t bytes)
{
    return grants() ? __real_malloc(bytes) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return grants() ? __real_calloc(count, size) : NULL;
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes)
{
    return grants() ? __real_aligned_alloc(alignment, bytes) : NULL;
}

void __wrap_free(void *block)
{
    allocator.held -= block != NULL;
    __real_free(block);
}

void *__wrap_mmap(void *start, size_t bytes, int access, int flags, int file, off_t offset)
{
    return grants() ? __real_mmap(start, bytes, access, flags, file, offset) : MAP_FAILED;
}

int __wrap_munmap(void *start, size_t bytes)
{
    allocator.held--;
    return __real_munmap(start, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* ---- Refusing each request in turn ---- */

/* It frees all that it makes, and writes a result only if it succeeds. */
typedef plait_status errand(const char *context, double *result);

static void assert_survives(errand *run, const char *context)
{
    double expected = 0;
    assert_ok(run(context, &expected));
    int failures = 0;
    for (int64_t failing = 1;; failing++) {
        double result = 0;
        allocator.requests = allocator.held = 0;
        allocator.failing = failing;
        const plait_status status = run(context, &result);
        allocator.failing = 0;
        if (status != PLAIT_OK)
            assert_status(status, PLAIT_E_MEMORY, "memory");
        else
            assert_near(result, expected, 0);
        if (allocator.held)
            fail_with("%d blocks leak if request %d fails", (int)allocator.held, (int)failing);
        failures += status != PLAIT_OK;
        if (allocator.requests < failing)
            break;
    }
    assert_true(failures > 0);
}

static plait_graph *small_step(void)
{
    plait_graph *g = plait_graph_new();
    const plait_scope net = plait_scope_new(g, "net");
    const plait_tensor x = plait_random_uniform(
        net, PLAIT_F32, plait_reshape(plait_iota(g, PLAIT_I64, 12), PLAIT_SHAPE(4, 3)));
    const plait_tensor loss = plait_ntxent_loss(plait_head(net, x, 5, 2, NULL), 0.5);
    plait_minimize(loss, PLAIT_ADAMW());
    plait_output(plait_cast(loss, PLAIT_F64), "loss");
    return g;
}

static plait_status train(const char *device, double *loss)
{
    plait_graph *g = small_step();
    plait_store *store = NULL;
    plait_plan *plan = NULL;
    plait_status status = plait_store_new(0, &store);
    if (!status)
        status = plait_compile(g, store, PLAIT_COMPILE(.device = device, .threads = 2), &plan);
    if (!status)
        status = plait_plan_step(plan);
    if (!status)
        status = plait_plan_read(plan, "loss", loss, sizeof *loss);
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(g);
    return status;
}

TEST(training_survives_any_failed_allocation)
{
    assert_survives(train, "reference");
    assert_survives(train, "cpu");
}

static plait_status inspect(const char *folder, double *result)
{
    plait_graph *g = small_step();
    plait_plan *plan = NULL;
    const char *dump = "";
    plait_status status = plait_compile(g, NULL, PLAIT_COMPILE(.device = "sm_80"), &plan);
    for (plait_format format = PLAIT_FORMAT_TEXT; format < PLAIT_FORMAT_SVG && !status; format++)
        status = plait_plan_dump(plan, format, &dump);
    if (!status && !(status = plait_plan_emit(plan, folder)))
        *result = (double)strlen(dump);
    plait_plan_free(plan);
    plait_graph_free(g);
    return status;
}

SANDBOXED(inspecting_survives_any_failed_allocation)
{
    assert_survives(inspect, *state);
}

static plait_status save_and_load(const char *path, double *result)
{
    const double value = 2.5;
    plait_store *from = NULL, *to = NULL;
    plait_status status;
    if (!(status = plait_store_new(0, &from)) && !(status = plait_store_new(1, &to)) &&
        !(status = plait_store_write(from, "x", PLAIT_F64, PLAIT_SHAPE(1), &value, sizeof value)) &&
        !(status = plait_store_set_metadata(from, "key", "value")) &&
        !(status = plait_store_save(from, path)) && !(status = plait_store_load(to, path)))
        status = plait_store_read(to, "x", result, sizeof *result);
    plait_store_free(to);
    plait_store_free(from);
    return status;
}

SANDBOXED(checkpoints_survive_any_failed_allocation)
{
    assert_survives(save_and_load, path_in(*state, "file").text);
}

static plait_status score(const char *device, double *result)
{
    const plait_labelled set = {(const float[]){1, 0, 2, 0, 0, 1, 0, 3},
                                (const int32_t[]){0, 0, 1, 1}, 4, 2};
    const plait_compile_options *compile = PLAIT_COMPILE(.device = device);
    const plait_status status = plait_knn(set, set, PLAIT_KNN(.k = 1, .compile = compile), result);
    return status ? status : plait_linear_probe(set, set, PLAIT_PROBE(.compile = compile), result);
}

TEST(scoring_survives_any_failed_allocation)
{
    assert_survives(score, "reference");
}

/* ---- Sizes ---- */

TEST(a_plan_larger_than_the_machine_is_refused)
{
    const int64_t side = INT64_C(1) << 20;
    for (int i = 0; i < 4; i++) {
        plait_graph *g = plait_graph_new();
        const plait_tensor x = plait_input(g, "x", PLAIT_F64, PLAIT_SHAPE(side, 1));
        if (i / 2)
            plait_output(plait_add(x, plait_transpose(x)), "sums");
        else
            plait_state(plait_scope_root(g), "w", PLAIT_F64, PLAIT_SHAPE(side, side), NULL);
        plait_store *store = new_store(0);
        plait_plan *plan;
        assert_status(
            plait_compile(g, store, PLAIT_COMPILE(.device = i % 2 ? "cpu" : "reference"), &plan),
            PLAIT_E_MEMORY, "MiB of host memory");
        assert_int_equal(plait_store_count(store), 1);
        plait_store_free(store);
        plait_graph_free(g);
    }
}

TEST(stepping_allocates_nothing)
{
    plait_store *store = new_store(0);
    plait_plan *plan =
        compile_method("byol", "mlp", 32, store, PLAIT_COMPILE(.device = "cpu", .threads = 2));
    allocator.requests = 0;
    for (int step = 0; step < 3; step++) {
        double loss;
        assert_ok(plait_plan_step(plan));
        assert_ok(plait_plan_read(plan, "loss", &loss, sizeof loss));
    }
    assert_int_equal(allocator.requests, 0);
    plait_plan_free(plan);
    plait_store_free(store);
}

int main(void)
{
    json_set_alloc_funcs(malloc, free);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_survives_any_failed_allocation),
        sandboxed_test(inspecting_survives_any_failed_allocation),
        sandboxed_test(checkpoints_survive_any_failed_allocation),
        cmocka_unit_test(scoring_survives_any_failed_allocation),
        cmocka_unit_test(a_plan_larger_than_the_machine_is_refused),
        cmocka_unit_test(stepping_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
