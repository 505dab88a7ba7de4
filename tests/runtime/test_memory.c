/* Running out of memory, and needing none while stepping. The linker sends the library's calls for
 * memory through the wrappers here, which shows whether any passes an allocation hook by. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/ptx/simulator.h"
#include "tests/runtime/fixture.h"

/* ---- The allocator ---- */

static struct {
    int64_t requests, held;
    int64_t failing;  /* the request to refuse, counting from 1 */
    int64_t direct;   /* requests that came neither through a hook nor from jansson */
    bool spares_json; /* its many small requests are granted, and not counted */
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

static bool grants_directly(void)
{
    allocator.direct++;
    return grants();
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
    return grants_directly() ? __real_malloc(bytes) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return grants_directly() ? __real_calloc(count, size) : NULL;
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes)
{
    return grants_directly() ? __real_aligned_alloc(alignment, bytes) : NULL;
}

void __wrap_free(void *block)
{
    allocator.held -= block != NULL;
    __real_free(block);
}

void *__wrap_mmap(void *start, size_t bytes, int access, int flags, int file, off_t offset)
{
    return grants_directly() ? __real_mmap(start, bytes, access, flags, file, offset) : MAP_FAILED;
}

int __wrap_munmap(void *start, size_t bytes)
{
    allocator.held--;
    return __real_munmap(start, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void *json_memory(size_t bytes)
{
    allocator.held += allocator.spares_json;
    return allocator.spares_json || grants() ? __real_malloc(bytes) : NULL;
}

/* ---- Hooks ---- */

/* It stands just before each block. */
typedef struct {
    void *start;
    const void *owner;
    size_t bytes;
} receipt;

/* Gives dirty memory, no better aligned than asked. The context counts the bytes held. */
static void *hook_allocate(void *context, size_t bytes, size_t alignment)
{
    assert_true(bytes && alignment <= 4096);
    const size_t margin = 3 * alignment;
    char *start = grants() ? __real_malloc(bytes + margin + 2 * alignment) : NULL;
    if (!start)
        return NULL;
    char *memory = start + -(uintptr_t)start % (2 * alignment) + margin;
    memcpy(memory - sizeof(receipt), &(receipt){start, context, bytes}, sizeof(receipt));
    *(size_t *)context += bytes;
    return memset(memory, 0xa5, bytes);
}

static void hook_release(void *context, void *memory, size_t bytes)
{
    receipt r;
    memcpy(&r, (char *)memory - sizeof r, sizeof r);
    assert_true(r.owner == context && r.bytes == bytes);
    *(size_t *)context -= bytes;
    free(r.start);
}

static size_t graph_bytes, store_bytes;
static const plait_allocator graph_hook = {&graph_bytes, hook_allocate, hook_release};
static const plait_allocator store_hook = {&store_bytes, hook_allocate, hook_release};
/* What the errands use: NULL, or the above. */
static const plait_allocator *for_graphs, *for_stores;

/* ---- Refusing each request in turn ---- */

/* It frees all that it makes, and writes a result only if it succeeds. */
typedef plait_status errand(const char *context, double *result);

static void refuse_in_turn(errand *run, const char *context, double expected)
{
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

static void assert_survives(errand *run, const char *context)
{
    double expected = 0;
    for_graphs = for_stores = NULL;
    assert_ok(run(context, &expected));
    refuse_in_turn(run, context, expected);

    for_graphs = &graph_hook;
    for_stores = &store_hook;
    allocator.direct = 0;
    refuse_in_turn(run, context, expected);
    assert_int_equal(allocator.direct, 0);
    assert_int_equal(graph_bytes + store_bytes, 0);
}

static plait_graph *small_step(void)
{
    plait_graph *g = plait_graph_new_with(for_graphs);
    const plait_scope net = plait_scope_new(g, "net");
    const plait_tensor x = plait_random_uniform(
        net, PLAIT_F32, plait_reshape(plait_iota(g, PLAIT_I64, 12), PLAIT_SHAPE(4, 3)));
    const plait_tensor loss = plait_ntxent_loss(plait_head(net, x, 5, 2, NULL), 0.5);
    plait_minimize(loss, PLAIT_ADAMW());
    plait_output(plait_cast(loss, PLAIT_F64), "loss");
    return g;
}

static file_path checkpoint;
static bool find_nan;

static plait_status train(const char *device, double *loss)
{
    plait_graph *g = small_step();
    plait_store *store = NULL;
    plait_plan *plan = NULL;
    plait_status status = plait_store_new_with(0, for_stores, &store);
    if (!status)
        status = plait_compile(
            g, store, PLAIT_COMPILE(.device = device, .threads = 2, .find_nan = find_nan), &plan);
    if (!status)
        status = plait_plan_step(plan);
    if (!status && !(status = plait_store_save(store, checkpoint.text)) &&
        !(status = plait_plan_post(plan, "loss")))
        status = plait_plan_collect(plan, "loss", loss, sizeof *loss);
    plait_plan_free(plan);
    plait_graph_free(g);
    assert_int_equal(graph_bytes, 0); /* the store keeps nothing of theirs */
    plait_store_free(store);
    return status;
}

SANDBOXED(training_survives_any_failed_allocation)
{
    checkpoint = path_in(*state, "checkpoint");
    allocator.spares_json = sample_or_soak(true, false); /* the test of checkpoints refuses them */
    assert_survives(train, "reference");
    assert_survives(train, "cpu");
    simulate(90);
    assert_survives(train, "cuda");
    find_nan = true;
    assert_survives(train, "reference");
    allocator.spares_json = false;
}

static plait_status inspect(const char *folder, double *result)
{
    plait_graph *g = small_step();
    plait_plan *plan = NULL;
    const char *dump = "";
    plait_status status = plait_compile(g, NULL, PLAIT_COMPILE(.device = "sm_80"), &plan);
    for (plait_format format = PLAIT_FORMAT_TEXT; format < PLAIT_FORMAT_SVG && !status; format++)
        status = plait_plan_dump(plan, format, &dump);
    if (!status && !(status = plait_plan_emit(plan, folder)) &&
        !(status = plait_plan_standalone(plan, folder, "step")))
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
    if (!(status = plait_store_new_with(0, for_stores, &from)) &&
        !(status = plait_store_new_with(1, for_stores, &to)) &&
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
    const plait_status status =
        plait_knn(set, set, PLAIT_KNN(.k = 1, .compile = compile, .allocator = for_graphs), result);
    return status ? status
                  : plait_linear_probe(
                        set, set, PLAIT_PROBE(.compile = compile, .allocator = for_graphs), result);
}

TEST(scoring_survives_any_failed_allocation)
{
    assert_survives(score, "reference");
}

static plait_status encode(const char *device, double *result)
{
    static const uint8_t images[] = {1, 200, 30, 4};
    static float features[4096];
    plait_recipe r = {.size = sizeof r};
    assert_ok(plait_recipe_defaults("byol", "tiny-conv", NULL, &r));
    r.height = r.width = 1;
    const plait_compile_options *compile = PLAIT_COMPILE(.device = device);
    plait_store *store = NULL;
    plait_status status = plait_store_new_with(0, for_stores, &store);
    if (!status &&
        !(status = plait_recipe_calibrate(
              &r, store, PLAIT_IMAGE_SOURCE(.count = sizeof images, .pixels = images), compile)) &&
        !(status = plait_recipe_embed(&r, store, PLAIT_IMAGE_SOURCE(.count = 1, .pixels = images),
                                      compile, features)))
        *result = features[0];
    plait_store_free(store);
    return status;
}

TEST(encoding_survives_any_failed_allocation)
{
    assert_survives(encode, "reference");
}

TEST(half_an_allocator_is_refused)
{
    const plait_allocator half = {.allocate = hook_allocate};
    plait_store *store;
    assert_status(plait_store_new_with(0, &half, &store), PLAIT_E_ARGUMENT, "release");
    plait_graph *g = plait_graph_new_with(&half);
    assert_status(plait_graph_status(g), PLAIT_E_ARGUMENT, "release");
    plait_graph_free(g);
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
    compile_quickly();
    json_set_alloc_funcs(json_memory, free);
    const struct CMUnitTest tests[] = {
        sandboxed_test(training_survives_any_failed_allocation),
        sandboxed_test(inspecting_survives_any_failed_allocation),
        sandboxed_test(checkpoints_survive_any_failed_allocation),
        cmocka_unit_test(scoring_survives_any_failed_allocation),
        cmocka_unit_test(encoding_survives_any_failed_allocation),
        cmocka_unit_test(half_an_allocator_is_refused),
        cmocka_unit_test(a_plan_larger_than_the_machine_is_refused),
        cmocka_unit_test(stepping_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
