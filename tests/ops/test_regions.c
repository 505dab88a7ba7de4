/* RoI Align. make parity compares it with torchvision's. */
#include <math.h>

#include "tests/ops/agreement.h"
#include "tests/ops/refusal.h"

/* A map of 4 rows by 6 columns whose cells hold 10 y + x, so a bin's mean is its centre's value. */
static plait_tensor ramp(example *e)
{
    double cells[4][6];
    for (int y = 0; y < 4; y++)
        for (int x = 0; x < 6; x++)
            cells[y][x] = 10 * y + x;
    return reals(e, PLAIT_SHAPE(1, 1, 4, 6), cells[0]);
}

#define BOXES(...)                                                                                 \
    reals(e, PLAIT_SHAPE(1, COUNT_OF(((double[]){__VA_ARGS__})) / 4, 4), (double[]){__VA_ARGS__})

static plait_tensor first_of(example *e, int64_t present, int64_t count)
{
    const plait_tensor number = plait_iota(e->graph, PLAIT_I32, count);
    return plait_reshape(plait_less(number, plait_like(number, (double)present)),
                         PLAIT_SHAPE(1, count));
}

TEST(bins_are_means_of_bilinear_samples)
{
    for (int samples = 0; samples <= 2; samples++) {
        example *e = example_new(PLAIT_F64);
        plait_roi_align_options o = *PLAIT_ROI_ALIGN(.height = 1, .width = 2, .samples = samples);
        plait_output(plait_roi_align(ramp(e), BOXES(1, 0, 5, 3, 2, 1, 2.5, 1.25), &o), "plain");
        /* Up to a cell outside, a sample takes the border's value, and further out it is 0. */
        plait_output(plait_roi_align(ramp(e), BOXES(-2, 3, 0, 4, 5, 1, 7, 2), &o), "outside");
        o.aligned = true;
        o.scale = 0.5;
        plait_output(plait_roi_align(ramp(e), BOXES(4, 2, 5, 2.5), &o), "aligned");
        example_step(e, 1);
        assert_values(e, "plain", 1e-12, 17, 19, 17.25, 17.75);
        assert_values(e, "outside", 1e-12, 0, 30, 20, 0);
        assert_values(e, "aligned", 1e-12, 7.875, 8.125);
        example_free(e);
    }
}

TEST(a_box_is_read_from_the_level_that_suits_its_size)
{
    example *e = example_new(PLAIT_F64);
    plait_tensor levels[3];
    for (int i = 0; i < 3; i++)
        levels[i] = plait_broadcast(plait_scalar(e->graph, PLAIT_F64, i + 1),
                                    PLAIT_SHAPE(1, 1, 128 >> i, 128 >> i));
    const plait_tensor boxes =
        BOXES(0, 0, 1, 1, 0, 0, 223, 224, 0, 0, 112, 448, 0, 0, 448, 448, 0, 0, 1000, 1000);
    plait_output(plait_pyramid_roi_align(levels, 3, boxes,
                                         PLAIT_ROI_ALIGN(.height = 1, .width = 1, .scale = 0.125)),
                 "y");
    example_step(e, 1);
    assert_values(e, "y", 1e-12, 1, 1, 2, 3, 3);
    example_free(e);
}

TEST(padding_gives_zeros_and_no_gradient)
{
    for (int samples = 0; samples <= 1; samples++) {
        example *e = example_new(PLAIT_F64);
        const plait_tensor maps = given(e, PLAIT_SHAPE(1, 1, 1, 2));
        const plait_tensor y =
            plait_roi_align(maps, BOXES(0, 0, 1, 1, NAN, 0, 1, INFINITY, 0, 0, 1, 1),
                            PLAIT_ROI_ALIGN(.height = 1, .width = 1, .samples = samples,
                                            .present = first_of(e, 1, 3)));
        plait_tensor gradient;
        const plait_tensor weights =
            reals(e, PLAIT_SHAPE(3, 1, 1, 1), (double[]){1, NAN, INFINITY});
        plait_grad(plait_mul(y, weights), &maps, 1, &gradient);
        plait_output(y, "y");
        plait_output(gradient, "gradient");
        example_set(e, "x", (double[]){2, 4});
        example_step(e, 1);
        assert_values(e, "y", 1e-12, 3, 0, 0);
        assert_values(e, "gradient", 1e-12, 0.5, 0.5);
        example_free(e);
    }
}

TEST(a_bad_box_fails_the_step_unless_it_is_unchecked)
{
    static const double bad[][4] = {
        {2, 0, 2, 1}, {0, 3, 1, 1}, {NAN, 0, 1, 1}, {0, 0, 1, INFINITY}, {-INFINITY, 0, 1, 1}};
    for (size_t i = 0; i < 4 * COUNT_OF(bad); i++) {
        const double *b = bad[i / 4];
        const bool unchecked = i & 1;
        example *e = example_new(PLAIT_F64);
        const plait_tensor y = plait_roi_align(
            ramp(e), BOXES(0, 0, 1, 1, b[0], b[1], b[2], b[3]),
            PLAIT_ROI_ALIGN(.samples = (int)(i & 2), .aligned = true, .unchecked = unchecked));
        plait_output(plait_sum(y, PLAIT_ALL_AXES), "sum");
        example_compile(e, "reference");
        assert_status(plait_plan_step(e->plan), unchecked ? PLAIT_OK : PLAIT_E_BOX,
                      unchecked ? "" : "y1 < y2, at [0, 1]");
        assert_true(!unchecked || isfinite(*example_read(e, "sum")));
        example_free(e);
    }
}

/* Boxes of many sizes, some over the edge, on two levels of 36 channels. */
static void build_regions(example *e, const void *samples)
{
    const plait_tensor fine = given(e, PLAIT_SHAPE(2, 36, 6, 8));
    const plait_tensor levels[] = {fine, plait_average_pool(fine, NULL)};
    const plait_shape pairs = PLAIT_SHAPE(2, 5, 2);
    const plait_tensor corners = plait_shift(plait_scale(patterned(e, "corners", pairs), 9), 4);
    const plait_tensor sides = plait_shift(plait_scale(patterned(e, "sides", pairs), 6), 6.5);
    const plait_tensor boxes = plait_concat(corners, plait_add(corners, sides), 2);
    keep_gradients(e, plait_pyramid_roi_align(levels, 2, boxes,
                                              PLAIT_ROI_ALIGN(.height = 2, .width = 3, .scale = 0.5,
                                                              .samples = *(const int *)samples,
                                                              .canonical_side = 24)));
}

static void assert_device_agrees(const char *device)
{
    assert_agrees(device, PLAIT_F32, build_regions, &(int){2});
    assert_agrees(device, PLAIT_F64, build_regions, &(int){0});
}

TEST(the_cpu_agrees_with_the_reference)
{
    assert_device_agrees("cpu");
}

TEST(the_simulated_gpu_agrees_with_the_reference)
{
    assert_device_agrees("cuda");
}

#define ALIGNED(...) plait_roi_align(ramp(e), X(1, 3, 4), PLAIT_ROI_ALIGN(__VA_ARGS__))

TEST(bad_settings_are_refused)
{
    REFUSED(IMAGE_SIZE, "height", ALIGNED(.height = 0));
    REFUSED(ARGUMENT, "scale", ALIGNED(.scale = NAN));
    REFUSED(ARGUMENT, "samples", ALIGNED(.samples = -1));
    REFUSED(SHAPE, "present", ALIGNED(.present = ZEROS(PLAIT_BOOL, 1, 2)));
    REFUSED(PRECISION, "present", ALIGNED(.present = ZEROS(PLAIT_I32, 1, 3)));
    REFUSED(SHAPE, "a box has 4", plait_roi_align(ramp(e), X(1, 3, 5), NULL));
    REFUSED(SHAPE, "is for 2 images", plait_roi_align(ramp(e), X(2, 3, 4), NULL));
    REFUSED(ARGUMENT, "no maps", plait_pyramid_roi_align(NULL, 1, X(1, 3, 4), NULL));
    REFUSED(SHAPE, "levels differ",
            plait_pyramid_roi_align((plait_tensor[]){ramp(e), ZEROS(PLAIT_F32, 1, 2, 2, 3)}, 2,
                                    X(1, 3, 4), NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bins_are_means_of_bilinear_samples),
        cmocka_unit_test(a_box_is_read_from_the_level_that_suits_its_size),
        cmocka_unit_test(padding_gives_zeros_and_no_gradient),
        cmocka_unit_test(a_bad_box_fails_the_step_unless_it_is_unchecked),
        cmocka_unit_test(the_cpu_agrees_with_the_reference),
        cmocka_unit_test(the_simulated_gpu_agrees_with_the_reference),
        cmocka_unit_test(bad_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
