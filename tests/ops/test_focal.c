/* The focal loss. make parity holds it to torchvision's. */
#include "tests/ops/boxes.h"

/* The loss and its gradient for two classes of `rows` rows. */
static example *stepped(example *e, int64_t rows, const double *logits, plait_tensor targets,
                        const plait_focal_loss_options *options)
{
    const plait_tensor x = given(e, PLAIT_SHAPE(1, rows, 2));
    const plait_tensor loss = plait_focal_loss(x, targets, options);
    plait_tensor gradient;
    plait_grad(loss, &x, 1, &gradient);
    plait_output(loss, "loss");
    plait_output(gradient, "gradient");
    example_set(e, "x", logits);
    example_compile(e, e->dtype == PLAIT_F32 ? "cpu" : "reference");
    example_step(e, 1);
    return e;
}

TEST(labels_flags_and_probabilities_mean_the_same)
{
    const double term = log(2) / 4, slope = (1 + 2 * log(2)) / 8; /* at a logit of 0 */
    for (int kind = 0; kind < 3; kind++) {
        example *e = example_new(PLAIT_F64);
        const plait_tensor hot = plait_reshape(ROW(0, 1, 0, 0, 1, 0), PLAIT_SHAPE(1, 3, 2));
        const plait_tensor targets[] = {INTEGERS(1, PLAIT_BACKGROUND, 0), hot,
                                        plait_cast(hot, PLAIT_BOOL)};
        stepped(e, 3, (double[6]){0}, targets[kind], NULL);
        assert_values(e, "loss", 1e-15, (2 * 0.25 + 4 * 0.75) * term / 2);
        assert_values(e, "gradient", 1e-15, 0.75 * slope / 2, -0.25 * slope / 2, 0.75 * slope / 2);
        example_free(e);
    }
}

TEST(ignored_rows_may_hold_anything_and_no_row_need_be_positive)
{
    example *e = example_new(PLAIT_F64);
    stepped(e, 2, LIST(double, NAN, INFINITY, 0, 0), INTEGERS(PLAIT_IGNORED, PLAIT_BACKGROUND),
            PLAIT_FOCAL_LOSS(.alpha = -1, .gamma = 0));
    assert_values(e, "loss", 1e-15, 2 * log(2));
    assert_values(e, "gradient", 0, 0, 0, 0.5, 0.5);
    example_free(e);
}

TEST(weights_take_the_place_of_the_count)
{
    example *e = example_new(PLAIT_F64);
    stepped(e, 3, LIST(double, NAN, 0, 0, 0, 0, 0), INTEGERS(99, 0, 1),
            PLAIT_FOCAL_LOSS(.alpha = -1, .gamma = 0, .weights = ROW(0, 1, 3)));
    assert_values(e, "loss", 1e-15, 8 * log(2));
    assert_values(e, "gradient", 0, 0, 0, -0.5, 0.5, 1.5, -1.5);
    example_free(e);
}

TEST(extreme_logits_stay_finite)
{
    for (int halves = 1; halves <= 4; halves += 3) {
        example *e = example_new(PLAIT_F32);
        stepped(e, 3, LIST(double, -1e4, 1e4, 200, -200, INFINITY, -INFINITY), INTEGERS(0, 0, 0),
                PLAIT_FOCAL_LOSS(.gamma = halves / 2.0));
        assert_values(e, "loss", 1e-3, 1e4 / 3);
        assert_values(e, "gradient", 1e-7, -0.25 / 3, 0.75 / 3, 0, 0, 0, 0);
        example_free(e);
    }
}

TEST(a_label_out_of_range_gives_nan)
{
    const double wrong[] = {-3, 2, 0x1p32};
    for (size_t i = 0; i < 2 * COUNT_OF(wrong); i++) {
        example *e = example_new(PLAIT_F64);
        stepped(e, 1, (double[2]){0}, INTEGERS(wrong[i / 2]),
                i % 2 ? PLAIT_FOCAL_LOSS(.weights = ROW(1)) : NULL);
        assert_true(isnan(*example_read(e, "loss")));
        example_free(e);
    }
}

static void build_focal(example *e, const void *gamma)
{
    const plait_tensor logits = plait_scale(given(e, PLAIT_SHAPE(300, 37)), 40);
    const plait_tensor row = plait_iota(e->graph, PLAIT_I32, 300);
    const plait_tensor labels = plait_shift(plait_mod(row, plait_like(row, 39)), PLAIT_IGNORED);
    keep_gradients(
        e, plait_focal_loss(logits, labels, PLAIT_FOCAL_LOSS(.gamma = *(const double *)gamma)));
}

TEST(the_back_ends_agree_with_the_reference)
{
    assert_agrees("cpu", PLAIT_F32, build_focal, &(double){2});
    assert_agrees("cuda", PLAIT_F32, build_focal, &(double){2});
    assert_agrees("cuda", PLAIT_F64, build_focal, &(double){1.5});
}

#define FOCAL(...) plait_focal_loss(X(1, 2, 3), INTEGERS(0, 1), PLAIT_FOCAL_LOSS(__VA_ARGS__))

TEST(bad_shapes_and_settings_are_refused)
{
    REFUSED(SHAPE, "the rows of logits", plait_focal_loss(X(1, 2, 3), INTEGERS(0, 1, 2), NULL));
    REFUSED(SHAPE, "logits", plait_focal_loss(X(1, 2, 3), ROW(0, 1), NULL));
    REFUSED(LOSS_WEIGHT, "alpha", FOCAL(.alpha = 1.5));
    REFUSED(ARGUMENT, "gamma", FOCAL(.gamma = -1));
    REFUSED(SHAPE, "weights", FOCAL(.weights = ZEROS(PLAIT_F32, 1, 2, 3)));
    REFUSED(SHAPE, "", FOCAL(.weights = ROW(1, 2, 3)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_flags_and_probabilities_mean_the_same),
        cmocka_unit_test(ignored_rows_may_hold_anything_and_no_row_need_be_positive),
        cmocka_unit_test(weights_take_the_place_of_the_count),
        cmocka_unit_test(extreme_logits_stay_finite),
        cmocka_unit_test(a_label_out_of_range_gives_nan),
        cmocka_unit_test(the_back_ends_agree_with_the_reference),
        cmocka_unit_test(bad_shapes_and_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
