/* One seed gives one result, to the bit: for any number of threads, and across a checkpoint. */
#include <math.h>

#include "tests/runtime/fixture.h"

enum { STEPS = 5 };

typedef struct {
    const char *method, *backbone;
    int64_t batch;
} setting;

static void train(setting s, plait_store *store, int threads, int steps)
{
    plait_plan *plan = compile_method(s.method, s.backbone, s.batch, store,
                                      PLAIT_COMPILE(.device = "cpu", .threads = threads));
    for (int step = 0; step < steps; step++) {
        double loss;
        assert_ok(plait_plan_step(plan));
        assert_ok(plait_plan_read(plan, "loss", &loss, sizeof loss));
        assert_true(isfinite(loss)); /* or the step would have changed nothing */
    }
    plait_plan_free(plan);
}

static void assert_threads_agree(setting s, int sampled_threads)
{
    plait_store *alone = new_store(3);
    train(s, alone, 1, STEPS);
    for (int threads = 2; threads <= 5; threads++) {
        if (sample_or_soak(threads != sampled_threads, false))
            continue;
        plait_store *store = new_store(3);
        train(s, store, threads, STEPS);
        assert_stores_equal(store, alone);
        plait_store_free(store);
    }
    plait_store_free(alone);
}

TEST(threads_change_no_bit)
{
    static const setting settings[] = {
        {"byol", "mlp", 256},      {"byol", "tiny-conv", 256}, {"byol", "mlp", 32},
        {"byol", "tiny-conv", 37}, {"simclr", "mlp", 101},     {"simclr", "tiny-conv", 256},
    };
    for (int i = 0; i < sample_or_soak(2, sizeof settings / sizeof *settings); i++)
        assert_threads_agree(settings[i], i ? 2 : 5);
}

SANDBOXED(resuming_changes_no_bit)
{
    const setting s = {"byol", "tiny-conv", 256};
    const file_path path = path_in(*state, "checkpoint");
    plait_store *whole = new_store(3), *first = new_store(3), *second = new_store(4);
    train(s, whole, 2, STEPS);
    train(s, first, 1, 2);
    assert_ok(plait_store_save(first, path.text));
    assert_ok(plait_store_load(second, path.text));
    train(s, second, 2, STEPS - 2);
    assert_stores_equal(second, whole);
    plait_store_free(second);
    plait_store_free(first);
    plait_store_free(whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_change_no_bit),
        sandboxed_test(resuming_changes_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
