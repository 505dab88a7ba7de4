/* Several engines in one process, and several plans on one store. */
#include <pthread.h>
#include <string.h>

#include "tests/runtime/fixture.h"
#include "tests/support/rng.h"

enum { BATCH = 16, SIDE = 8, STEPS = 20 };

/* ThreadSanitizer cannot see the lock that the dynamic loader keeps its own memory under. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "race:ld-linux";
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* cmocka's assertions belong to the main thread, so an engine only records how it went. */
typedef struct {
    const char *method;
    uint64_t seed;
    plait_store *store;
    plait_status status;
    bool keeps_its_error;
    double losses[STEPS];
} engine;

static plait_status compile_step(const char *method, int64_t batch, plait_store *store,
                                 plait_plan **plan)
{
    plait_recipe r = {.size = sizeof r};
    const plait_status defaults = plait_recipe_defaults(method, "mlp", NULL, &r);
    r.batch = batch;
    r.height = r.width = SIDE;
    r.hidden = r.projection = 16;
    plait_graph *g = plait_graph_new();
    plait_recipe_step(g, &r);
    const plait_status status =
        plait_compile(g, store, PLAIT_COMPILE(.device = "cpu", .threads = 2), plan);
    plait_graph_free(g);
    return defaults ? defaults : status;
}

static plait_status step_on_noise(plait_plan *plan, int64_t batch, rng *r, double *loss)
{
    uint8_t images[BATCH * SIDE * SIDE];
    for (size_t i = 0; i < sizeof images; i++)
        images[i] = (uint8_t)rng_bits(r);
    plait_status status = plait_plan_bind(plan, "images", images, (size_t)batch * SIDE * SIDE);
    if (status || (status = plait_plan_step(plan)))
        return status;
    return plait_plan_read(plan, "loss", loss, sizeof *loss);
}

static void *train(void *context)
{
    engine *e = context;
    plait_plan *plan = NULL;
    rng r = {e->seed};
    if (!(e->status = plait_store_new(e->seed, &e->store)))
        e->status = compile_step(e->method, BATCH, e->store, &plan);
    (void)plait_plan_post(plan, e->method);
    for (int step = 0; step < STEPS && !e->status; step++)
        e->status = step_on_noise(plan, BATCH, &r, &e->losses[step]);
    e->keeps_its_error = strstr(plait_last_error(), e->method);
    plait_plan_free(plan);
    return NULL;
}

/* They start together, so with an empty cache they also run the compiler together. */
TEST(engines_in_threads_get_the_bits_of_each_alone)
{
    enum { ENGINES = 3 };
    engine together[ENGINES] = {{.method = "byol", .seed = 1},
                                {.method = "simclr", .seed = 2},
                                {.method = "byol", .seed = 3}};
    pthread_t threads[ENGINES];
    for (int i = 0; i < ENGINES; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, train, &together[i]), 0);
    for (int i = 0; i < ENGINES; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);

    for (int i = 0; i < ENGINES; i++) {
        engine alone = {.method = together[i].method, .seed = together[i].seed};
        train(&alone);
        assert_ok(alone.status);
        assert_ok(together[i].status);
        assert_true(together[i].keeps_its_error && alone.losses[STEPS - 1] > 0);
        assert_memory_equal(together[i].losses, alone.losses, sizeof alone.losses);
        assert_stores_equal(together[i].store, alone.store);
        plait_store_free(alone.store);
        plait_store_free(together[i].store);
    }
}

/* Two live plans that take turns must act as plans do that each start from a checkpoint. */
SANDBOXED(plans_take_turns_on_one_store)
{
    const file_path path = path_in(*state, "checkpoint");
    const int64_t batches[] = {BATCH, 5};
    plait_store *shared = new_store(1), *own[2];
    plait_plan *sharing[2], *apart[2];
    for (int i = 0; i < 2; i++) {
        assert_ok(compile_step("byol", batches[i], shared, &sharing[i]));
        assert_ok(compile_step("byol", batches[i], own[i] = new_store(1), &apart[i]));
    }
    for (int step = 0; step < 4; step++) {
        const int i = step % 2;
        double loss = 0, expected = 1;
        assert_ok(step_on_noise(sharing[i], batches[i], &(rng){step}, &loss));
        assert_ok(step_on_noise(apart[i], batches[i], &(rng){step}, &expected));
        assert_near(loss, expected, 0);
        assert_stores_equal(shared, own[i]);
        assert_ok(plait_store_save(own[i], path.text));
        assert_ok(plait_store_load(own[!i], path.text));
    }
    plait_store_free(shared);
    for (int i = 0; i < 2; i++) {
        plait_plan_free(sharing[i]);
        plait_plan_free(apart[i]);
        plait_store_free(own[i]);
    }
}

int main(void)
{
    compile_quickly();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(engines_in_threads_get_the_bits_of_each_alone),
        sandboxed_test(plans_take_turns_on_one_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
