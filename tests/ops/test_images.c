/* The steps of augmentation one by one, on images small enough to work out by hand. */
#include <math.h>

#include "tests/ops/refusal.h"

#define REALS(shape, ...) reals(e, shape, (const double[]){__VA_ARGS__})
#define NUMBER(value) plait_scalar(e->graph, e->dtype, value)

/* `call` builds on a new example `e`, and has these elements. */
#define GIVES(call, ...)                                                                           \
    do {                                                                                           \
        example *e = example_new(PLAIT_F64);                                                       \
        const plait_tensor y = call;                                                               \
        computed(e, y);                                                                            \
        assert_int_equal(plait_shape_count(plait_shape_of(y)),                                     \
                         COUNT_OF(((const double[]){__VA_ARGS__})));                               \
        assert_values(e, "y", 1e-12, __VA_ARGS__);                                                 \
        example_free(e);                                                                           \
    } while (0)

#define WIDE REALS(PLAIT_SHAPE(1, 1, 2, 4), .1, .2, .3, .4, .5, .6, .7, .8)
#define PAIR REALS(PLAIT_SHAPE(2, 1, 1, 2), .1, .2, .5, .9)
#define ORANGE REALS(PLAIT_SHAPE(1, 3, 1, 1), .8, .4, .2)
#define ORANGE_GREY (.299 * .8 + .587 * .4 + .114 * .2)

TEST(crops_are_zero_outside_the_image)
{
    GIVES(plait_crop(WIDE, REALS(PLAIT_SHAPE(3, 2), 1, 0, 3, 1, -1, 1), 1, 2), .2, .3, .8, 0, 0,
          .5);
}

TEST(the_centre_rounds_halves_to_even)
{
    GIVES(plait_centre_crop(WIDE, 2, 2), .2, .3, .6, .7);
    GIVES(plait_centre_crop(WIDE, 1, 3), .1, .2, .3);
    GIVES(plait_centre_crop(WIDE, 1, 1), .3);
}

TEST(each_sample_has_its_own_amount)
{
    GIVES(plait_mirror(PAIR, plait_cast(REALS(PLAIT_SHAPE(2), 0, 1), PLAIT_BOOL)), .1, .2, .9, .5);
    GIVES(plait_solarize(PAIR, REALS(PLAIT_SHAPE(2), .2, .6)), .1, .8, .5, .1);
    GIVES(plait_adjust_brightness(PAIR, REALS(PLAIT_SHAPE(2), 3, 1.5)), .3, .6, .75, 1);
}

TEST(colours)
{
    GIVES(plait_adjust_brightness(ORANGE, REALS(PLAIT_SHAPE(1, 3), 2, .5, 3)), 1, .2, .6);
    GIVES(plait_adjust_saturation(ORANGE, NUMBER(.5)), (.8 + ORANGE_GREY) / 2,
          (.4 + ORANGE_GREY) / 2, (.2 + ORANGE_GREY) / 2);
    GIVES(plait_adjust_saturation(PAIR, NUMBER(0)), .1, .2, .5, .9);
}

/* Twice the brightness clips the second pixel, unless the contrast has been taken away before. */
TEST(jitter_goes_in_the_order_of_its_places)
{
    GIVES(plait_colour_jitter(REALS(PLAIT_SHAPE(2, 1, 1, 2), .1, .7, .1, .7),
                              REALS(PLAIT_SHAPE(2, 4), 2, 0, 1, 0, 2, 0, 1, 0),
                              REALS(PLAIT_SHAPE(2, 4), 0, 1, 2, 3, 7, 5, 1, 0)),
          .6, .6, .8, .8);
}

TEST(a_sample_is_mixed_with_the_one_before)
{
    GIVES(plait_mixup(REALS(PLAIT_SHAPE(3, 1), 1, 2, 4), REALS(PLAIT_SHAPE(3), .75, 1, .5)), 1.75,
          2, 3);
    GIVES(plait_cutmix(PAIR, REALS(PLAIT_SHAPE(2, 4), 1, 0, 2, 1, 0, 0, 1, 1)), .1, .9, .1, .9);
    REFUSED(SHAPE, "shares", plait_mixup(X(3, 1), ZEROS(PLAIT_F32, 2)));
    REFUSED(SHAPE, "boxes", plait_cutmix(X(2, 1, 1, 2), ZEROS(PLAIT_F32, 2, 3)));
}

TEST(the_congruential_stream_goes_on_across_draws_and_steps)
{
    static const char *const names[] = {"first", "second"};
    static const int counts[] = {8, 13};
    example *e = example_new(PLAIT_F64);
    for (int i = 0; i < 2; i++)
        plait_output(
            plait_lcg_uniform(e->net, i ? PLAIT_F32 : PLAIT_F64, PLAIT_SHAPE(counts[i]), 7),
            names[i]);
    uint64_t x = 7;
    for (int draw = 0; draw < 4; draw++) {
        const int i = draw % 2, bits = i ? 24 : 53;
        example_step(e, !i);
        for (int at = 0; at < counts[i]; at++) {
            x = x * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
            assert_near(example_read(e, names[i])[at], ldexp((double)(x >> (64 - bits)), -bits), 0);
        }
    }
    example_free(e);
}

TEST(every_policy_builds)
{
    bool has_tables = false;
    for (size_t i = 0; plait_policy_name(i); i++) {
        plait_augment_options options = {.size = sizeof options};
        assert_ok(plait_augment_policy(plait_policy_name(i), 40, 48, &options));
        has_tables |= options.automatic == PLAIT_AUTO_IMAGENET;
        example *e = example_new(PLAIT_F32);
        const plait_tensor y =
            plait_augment(given_images(e, PLAIT_SHAPE(2, 3, 64, 64)), 2, &options);
        assert_ok(plait_graph_status(e->graph));
        assert_true(plait_dim(y, 0) == 4 && plait_dim(y, 2) == 40 && plait_dim(y, 3) == 48);
        example_free(e);
    }
    assert_true(has_tables);
}

enum { COPIES = 24 };

/* Only an inversion makes a black image bright. */
static int brightened_by(plait_auto_kind table)
{
    example *e = example_new(PLAIT_F32);
    const plait_augment_options *options =
        PLAIT_AUGMENT(.min_area = 1, .max_ratio = 1, .brightness = 0, .contrast = 0,
                      .automatic = table);
    const double *y = computed(e, plait_augment(ZEROS(PLAIT_U8, COPIES, 1, 1, 1), 1, options));
    int count = 0;
    for (int i = 0; i < COPIES; i++)
        count += y[i] > 0.5;
    example_free(e);
    return count;
}

TEST(autoaugment_inverts_digits_often_and_photographs_seldom)
{
    assert_in_range(brightened_by(PLAIT_AUTO_SVHN), COPIES / 3, COPIES - 1);
    assert_in_range(brightened_by(PLAIT_AUTO_CIFAR10), 0, COPIES / 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crops_are_zero_outside_the_image),
        cmocka_unit_test(the_centre_rounds_halves_to_even),
        cmocka_unit_test(each_sample_has_its_own_amount),
        cmocka_unit_test(colours),
        cmocka_unit_test(jitter_goes_in_the_order_of_its_places),
        cmocka_unit_test(a_sample_is_mixed_with_the_one_before),
        cmocka_unit_test(the_congruential_stream_goes_on_across_draws_and_steps),
        cmocka_unit_test(every_policy_builds),
        cmocka_unit_test(autoaugment_inverts_digits_often_and_photographs_seldom),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
