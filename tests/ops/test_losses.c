#include <math.h>

#include "tests/ops/example.h"

static plait_tensor labels(example *e, plait_shape shape, const int64_t *values)
{
    return plait_constant(e->graph, PLAIT_I64, shape, values);
}

/* ---- Against PyTorch ---- */

EXAMPLE(cross_entropy)
{
    const plait_tensor logits = plait_scale(given(e, PLAIT_SHAPE(5, 9)), 9);
    keep_gradients(
        e, plait_cross_entropy(logits, labels(e, PLAIT_SHAPE(5), (int64_t[]){3, 0, 8, 3, 1})));
}

EXAMPLE(soft_cross_entropy)
{
    const plait_tensor logits = plait_scale(given(e, PLAIT_SHAPE(5, 9)), 9);
    const plait_tensor targets =
        plait_exp(plait_log_softmax(patterned(e, "targets", PLAIT_SHAPE(5, 9))));
    keep_gradients(e, plait_cross_entropy(logits, targets));
}

EXAMPLE(byol_loss)
{
    const plait_shape shape = PLAIT_SHAPE(10, 9);
    keep_gradients(e, plait_byol_loss(given(e, shape), patterned(e, "z", shape)));
}

EXAMPLE(ntxent_loss)
{
    keep_gradients(e, plait_ntxent_loss(given(e, PLAIT_SHAPE(10, 9)), 0.1));
}

/* Logits reach 200, whose exponential f32 cannot hold. */
EXAMPLE(cold_ntxent_loss)
{
    keep_gradients(e, plait_ntxent_loss(given(e, PLAIT_SHAPE(10, 3)), 0.005));
}

/* ---- Corners ---- */

TEST(byols_targets_get_no_gradient)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor z = given(e, PLAIT_SHAPE(4, 3));
    plait_tensor gradient;
    plait_grad(plait_byol_loss(patterned(e, "p", PLAIT_SHAPE(4, 3)), z), &z, 1, &gradient);
    assert_ok(plait_graph_status(e->graph));
    assert_false(plait_valid(gradient));
    example_free(e);
}

TEST(zero_and_equal_rows_leave_everything_finite)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor x = given(e, PLAIT_SHAPE(4, 2));
    keep_gradients(e, plait_add(plait_byol_loss(x, x), plait_ntxent_loss(x, 0.1)));
    example_set(e, "x", (double[]){0, 0, 1, 2, 1e-30, 0, 1, 2});
    example_compile(e, "cpu");
    example_step(e, 1);
    assert_values(e, "y", 1e-5, 2 + (log(3) + log(2 + exp(10)) - 10) / 2);
    const double *gradient = example_read(e, "grad.x");
    for (int i = 0; i < 8; i++)
        assert_true(isfinite(gradient[i]));
    example_free(e);
}

TEST(a_masked_logit_does_no_harm)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = given(e, PLAIT_SHAPE(1, 3));
    const plait_tensor by_label = plait_cross_entropy(x, labels(e, PLAIT_SHAPE(1), (int64_t[]){2}));
    const plait_tensor by_odds =
        plait_cross_entropy(x, reals(e, PLAIT_SHAPE(1, 3), (double[]){0, 0, 1}));
    const plait_tensor both = plait_add(by_label, by_odds);
    plait_tensor gradient;
    plait_grad(both, &x, 1, &gradient);
    plait_output(both, "y");
    plait_output(gradient, "gradient");
    example_set(e, "x", (double[]){5, -INFINITY, 5});
    example_step(e, 1);
    assert_values(e, "y", 1e-12, 2 * log(2));
    assert_values(e, "gradient", 1e-12, 1, 0, -1);
    example_free(e);
}

TEST(a_label_out_of_range_gives_nan)
{
    const int64_t wrong[] = {-1, 3, INT64_C(1) << 32};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        example *e = example_new(PLAIT_F64);
        const plait_tensor targets = labels(e, PLAIT_SHAPE(2), (int64_t[]){0, wrong[i]});
        plait_output(plait_cross_entropy(given(e, PLAIT_SHAPE(2, 3)), targets), "y");
        example_step(e, 1);
        assert_true(isnan(*example_read(e, "y")));
        example_free(e);
    }
}

TEST(the_negative_cosine_trains_only_the_predictions)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor p = reals(e, PLAIT_SHAPE(2, 2), (double[]){3, 4, 2, 0});
    const plait_tensor z = given(e, PLAIT_SHAPE(2, 2));
    const plait_tensor loss = plait_negative_cosine(p, z);
    plait_tensor gradient;
    plait_grad(loss, &z, 1, &gradient);
    assert_false(plait_valid(gradient));
    example_set(e, "x", (double[]){0, 7, -1, 0});
    assert_near(*computed(e, loss), -(0.8 - 1) / 2, 1e-12);
    example_free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cross_entropy),
        cmocka_unit_test(soft_cross_entropy),
        cmocka_unit_test(byol_loss),
        cmocka_unit_test(ntxent_loss),
        cmocka_unit_test(cold_ntxent_loss),
        cmocka_unit_test(byols_targets_get_no_gradient),
        cmocka_unit_test(zero_and_equal_rows_leave_everything_finite),
        cmocka_unit_test(a_masked_logit_does_no_harm),
        cmocka_unit_test(a_label_out_of_range_gives_nan),
        cmocka_unit_test(the_negative_cosine_trains_only_the_predictions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
