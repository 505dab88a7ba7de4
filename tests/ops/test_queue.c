/* The queue of keys. */
#include <math.h>

#include "tests/ops/example.h"

enum { CAPACITY = 10, BATCH = 4 };

/* Its keys are 1, 2, 3, ..., one number each. */
static example *counting(const plait_queue_options *options)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor first = plait_scale(plait_cast(plait_step_count(e->graph), e->dtype), BATCH);
    const plait_tensor keys =
        plait_add(reals(e, PLAIT_SHAPE(BATCH, 1), (double[]){1, 2, 3, 4}), first);
    plait_output(plait_queue(e->net, keys, CAPACITY, options), "held");
    plait_output(plait_queue_filled(e->net, CAPACITY), "filled");
    return e;
}

TEST(a_batch_wraps_around_after_the_old_keys_are_read)
{
    example *e = counting(PLAIT_QUEUE(.empty = true));
    example_compile(e, "cpu");
    example_step(e, 3);
    assert_values(e, "held", 0, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0);
    assert_values(e, "filled", 0, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0);
    assert_values(e, "net.keys", 0, 11, 12, 3, 4, 5, 6, 7, 8, 9, 10);
    example_step(e, 1);
    assert_values(e, "filled", 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1);
    assert_values(e, "net.keys", 0, 11, 12, 13, 14, 15, 16, 7, 8, 9, 10);
    example_free(e);
}

TEST(it_starts_with_random_unit_keys)
{
    enum { COUNT = 500 };
    example *e = example_new(PLAIT_F64);
    const plait_tensor held =
        plait_queue(e->net, patterned(e, "k", PLAIT_SHAPE(1, 3)), COUNT, NULL);
    plait_output(plait_sum(plait_mul(held, held), PLAIT_AXES(1)), "squares");
    plait_output(plait_variance(held, PLAIT_AXES(0)), "variances");
    for (int step = 0; step < 2; step++) {
        example_step(e, 1);
        const double *squares = example_read(e, "squares");
        for (int row = step; row < COUNT; row++)
            assert_near(squares[row], 1, 1e-12);
        assert_values(e, "variances", 0.05, 1.0 / 3, 1.0 / 3, 1.0 / 3);
    }
    example_free(e);
}

TEST(a_rejected_step_enqueues_nothing)
{
    example *e = counting(PLAIT_QUEUE(.empty = true));
    const plait_tensor step = plait_step_count(e->graph);
    plait_commit_if(plait_not(plait_equal(step, plait_like(step, 1))));
    example_step(e, 3);
    assert_values(e, "net.keys", 0, 1, 2, 3, 4, 9, 10, 11, 12, 0, 0);
    example_free(e);
}

TEST(a_reader_fails_until_a_writer_has_run)
{
    example *writer = counting(PLAIT_QUEUE(.empty = true));
    example *reader = counting(PLAIT_QUEUE(.empty = true, .read_only = true));
    assert_ok(plait_compile(reader->graph, writer->store, PLAIT_COMPILE(.device = "reference"),
                            &reader->plan));
    assert_status(plait_plan_step(reader->plan), PLAIT_E_QUEUE_EMPTY, "0 keys");
    example_step(writer, 1);
    example_step(reader, 2);
    assert_values(reader, "held", 0, 1, 2, 3, 4, 0, 0, 0, 0, 0, 0);
    example_free(reader);
    example_free(writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_wraps_around_after_the_old_keys_are_read),
        cmocka_unit_test(it_starts_with_random_unit_keys),
        cmocka_unit_test(a_rejected_step_enqueues_nothing),
        cmocka_unit_test(a_reader_fails_until_a_writer_has_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
