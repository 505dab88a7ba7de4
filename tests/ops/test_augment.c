#include <math.h>

#include "tests/ops/example.h"

#define COLOUR                                                                                     \
    .means = (double[]){0.5, 0.4, 0.3}, .stds = (double[])                                         \
    {                                                                                              \
        0.2, 0.3, 0.4                                                                              \
    }
#define WHOLE .min_area = 1, .max_ratio = 1
#define NO_JITTER .brightness = 0, .contrast = 0

/* ---- Against PyTorch, on the same draws ---- */

EXAMPLE(augment)
{
    const plait_tensor images = given_images(e, PLAIT_SHAPE(5, 1, 28, 28));
    plait_output(plait_augment(images, 2, PLAIT_AUGMENT(.dtype = e->dtype)), "y");
}

EXAMPLE(augment_colour)
{
    const plait_augment_options *options =
        PLAIT_AUGMENT(.dtype = e->dtype, .height = 11, .width = 6, .min_area = 0.1, .max_area = 0.9,
                      .brightness = 1.5, .contrast = 1.5, COLOUR);
    plait_output(plait_augment(given_images(e, PLAIT_SHAPE(3, 3, 9, 13)), 3, options), "y");
}

EXAMPLE(clean_view)
{
    const plait_augment_options *options =
        PLAIT_AUGMENT(.dtype = e->dtype, .height = 14, .width = 5, COLOUR);
    plait_output(plait_clean_view(given_images(e, PLAIT_SHAPE(3, 3, 9, 13)), options), "y");
}

/* ---- Properties ---- */

enum { COPIES = 1000 };

/* Views of many copies of an image with one row of two pixels. */
static example *views_of(double left, double right, int views, const plait_augment_options *options)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor image = reals(e, PLAIT_SHAPE(2), (double[]){left, right});
    plait_output(
        plait_augment(plait_broadcast(image, PLAIT_SHAPE(COPIES, 1, 1, 2)), views, options), "y");
    example_step(e, 1);
    return e;
}

static int differing(const double *a, const double *b)
{
    int count = 0;
    for (int i = 0; i < COPIES; i++)
        count += a[2 * i] != b[2 * i];
    return count;
}

TEST(each_sample_view_and_step_has_its_own_draw)
{
    static const double unflipped[2 * COPIES];
    example *e = views_of(0, 1, 2, PLAIT_AUGMENT(WHOLE, NO_JITTER));
    const double *first = example_read(e, "y");
    example_step(e, 1);
    assert_in_range(differing(first, unflipped), 450, 550);
    assert_in_range(differing(first, first + 2 * COPIES), 450, 550);
    assert_in_range(differing(first, example_read(e, "y")), 450, 550);
    example_free(e);
}

TEST(a_certain_flip_only_mirrors)
{
    for (int flip = 0; flip <= 1; flip++) {
        example *e = views_of(0.25, 0.75, 1, PLAIT_AUGMENT(WHOLE, NO_JITTER, .flip = flip));
        const double *y = example_read(e, "y");
        for (int i = 0; i < 2 * COPIES; i++)
            assert_near(y[i], i % 2 == flip ? 0.25 : 0.75, 0);
        example_free(e);
    }
}

TEST(brightness_multiplies_and_saturates)
{
    example *e =
        views_of(0, 0.8, 1, PLAIT_AUGMENT(WHOLE, .flip = 0, .brightness = 0.5, .contrast = 0));
    const double *y = example_read(e, "y");
    double darkest = 1;
    int saturated = 0;
    for (int i = 0; i < COPIES; i++) {
        assert_true(y[2 * i] == 0 && y[2 * i + 1] <= 1);
        darkest = fmin(darkest, y[2 * i + 1]);
        saturated += y[2 * i + 1] == 1;
    }
    assert_near(darkest, 0.4, 0.01);
    assert_in_range(saturated, 200, 300);
    example_free(e);
}

TEST(a_samples_views_do_not_depend_on_the_batch)
{
    enum { PIXELS = 6 * 6, VIEWS = 2 };
    example *batches[2];
    for (int i = 0; i < 2; i++) {
        example *e = batches[i] = example_new(PLAIT_F32);
        plait_output(plait_augment(given_images(e, PLAIT_SHAPE(3 + i, 1, 6, 6)), VIEWS, NULL), "y");
        example_step(e, 1);
    }
    for (int view = 0; view < VIEWS; view++)
        assert_memory_equal(example_read(batches[0], "y") + view * 3 * PIXELS,
                            example_read(batches[1], "y") + view * 4 * PIXELS,
                            sizeof(double[3][PIXELS]));
    example_free(batches[0]);
    example_free(batches[1]);
}

TEST(a_fine_checkerboard_shrinks_to_grey)
{
    enum { LARGE = 256, SMALL = 37 };
    static uint8_t board[LARGE * LARGE];
    for (int i = 0; i < LARGE * LARGE; i++)
        board[i] = (i + i / LARGE) % 2 ? UINT8_MAX : 0;
    example *e = example_new(PLAIT_F32);
    const plait_tensor image =
        plait_constant(e->graph, PLAIT_U8, PLAIT_SHAPE(1, 1, LARGE, LARGE), board);
    const plait_augment_options *options = PLAIT_AUGMENT(
        WHOLE, NO_JITTER, .crop = PLAIT_CROP_RESIZED, .height = SMALL, .width = SMALL);
    const double *y = computed(e, plait_augment(image, 1, options));
    for (int i = 0; i < SMALL * SMALL; i++)
        assert_near(y[i] * UINT8_MAX, 127.5, 2);
    example_free(e);
}

TEST(an_impulse_is_blurred_to_the_variance_of_sigma_squared)
{
    enum { SIDE = 33, MIDDLE = SIDE / 2 };
    static const double impulse[SIDE * SIDE] = {[MIDDLE * SIDE + MIDDLE] = 1};
    example *e = example_new(PLAIT_F64);
    const plait_tensor image = reals(e, PLAIT_SHAPE(1, 1, SIDE, SIDE), impulse);
    const double *y = computed(e, plait_gaussian_blur(image, plait_like(image, 2), 23));
    double sum = 0, across = 0, down = 0;
    for (int row = -MIDDLE; row <= MIDDLE; row++)
        for (int column = -MIDDLE; column <= MIDDLE; column++, y++) {
            sum += *y;
            across += *y * column * column;
            down += *y * row * row;
        }
    assert_near(sum, 1, 1e-12);
    assert_near(across, 4, 1e-4);
    assert_near(down, 4, 1e-4);
    example_free(e);
}

TEST(brightness_is_a_factor)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor image =
        plait_constant(e->graph, PLAIT_U8, PLAIT_SHAPE(1, 1, 1, 3), (uint8_t[]){0, 100, 200});
    computed(e, plait_adjust_brightness(image, plait_scalar(e->graph, PLAIT_F32, 1.5)));
    assert_values(e, "y", 1e-6, 0, 150.0 / 255, 1);
    example_free(e);
}

static plait_augment_options policy(const char *name, int64_t side)
{
    plait_augment_options options = {.size = sizeof options};
    assert_ok(plait_augment_policy(name, side, side, &options));
    return options;
}

TEST(policies_blur_only_large_views)
{
    assert_true(policy("byol", 33).blur == 1 && policy("simclr", 224).blur == 0.5);
    assert_true(policy("byol", 32).blur == 0 && policy("byol", 32).second_blur == 0);
    assert_true(policy("dino", 224).min_area == policy("dino-local", 96).max_area);
    plait_augment_options options = *PLAIT_AUGMENT();
    assert_status(plait_augment_policy("boyl", 8, 8, &options), PLAIT_E_ARGUMENT, "simclr, swav");
    assert_status(plait_augment_policy("byol", 0, 8, &options), PLAIT_E_IMAGE_SIZE, "0 x 8");
}

/* How many of the copies in one view differ from the image. */
static int changed(const double *y, int view, double left)
{
    int count = 0;
    for (int i = view * COPIES; i < (view + 1) * COPIES; i++)
        count += y[2 * i] != left;
    return count;
}

TEST(steps_are_drawn_with_their_probabilities)
{
    example *e = views_of(0.75, 0.25, 3,
                          PLAIT_AUGMENT(WHOLE, NO_JITTER, .flip = 0, .solarize = 0.7,
                                        .asymmetric = true, .second_solarize = 0.2));
    assert_in_range(changed(example_read(e, "y"), 0, 0.75), 655, 745);
    assert_in_range(changed(example_read(e, "y"), 1, 0.75), 160, 240);
    assert_in_range(changed(example_read(e, "y"), 2, 0.75), 655, 745);
    example_free(e);

    e = views_of(0.75, 0.25, 1,
                 PLAIT_AUGMENT(WHOLE, .flip = 0, .jitter = 0.8, .random_order = true));
    assert_in_range(changed(example_read(e, "y"), 0, 0.75), 760, 840);
    example_free(e);
}

TEST(each_channel_may_have_its_own_gain)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor grey =
        plait_broadcast(plait_scalar(e->graph, PLAIT_F64, 0.5), PLAIT_SHAPE(COPIES, 3, 1, 1));
    const plait_augment_options *options =
        PLAIT_AUGMENT(.dtype = PLAIT_F64, .contrast = 0, .channel_gains = true, .grey = 0.2);
    const double *y = computed(e, plait_augment(grey, 1, options));
    int coloured = 0;
    for (int i = 0; i < COPIES; i++, y += 3) {
        assert_near(y[2], 0.5, 0.2);
        coloured += y[0] != y[1] && y[1] != y[2];
    }
    assert_in_range(coloured, 760, 840);
    example_free(e);
}

TEST(a_random_crop_reaches_every_offset_and_the_padding)
{
    const plait_augment_options *options =
        PLAIT_AUGMENT(NO_JITTER, .crop = PLAIT_CROP_RANDOM, .padding = 1, .height = 3, .flip = 0);
    example *e = views_of(0.25, 0.75, 1, options);
    const double *y = example_read(e, "y");
    static const double rights[] = {0.25, 0.75, 0};
    int seen[3] = {0};
    for (int i = 0; i < COPIES; i++, y += 6) {
        const int offset = y[2] == 0 ? 0 : y[2] == 0.25 ? 1 : 2;
        assert_true(y[3] == rights[offset] && y[0] + y[1] + y[4] + y[5] == 0);
        seen[offset]++;
    }
    for (int offset = 0; offset < 3; offset++)
        assert_in_range(seen[offset], 285, 380);
    example_free(e);
}

/* A pixel holds its own column, so a view shows where it came from. */
TEST(boxes_and_flips_say_where_each_view_came_from)
{
    enum { SIDE = 64, SMALL = 8, VIEWS = 40 };
    for (plait_crop_kind kind = PLAIT_CROP_LIGHT; kind <= PLAIT_CROP_CENTRE; kind++) {
        example *e = example_new(PLAIT_F64);
        const plait_tensor ramp = plait_broadcast(
            plait_scale(plait_shift(plait_iota(e->graph, PLAIT_F64, SIDE), 0.5), 1.0 / SIDE),
            PLAIT_SHAPE(2, 1, SIDE, SIDE));
        const plait_views v = plait_augment_views(
            ramp, VIEWS / 2, PLAIT_AUGMENT(NO_JITTER, .crop = kind, .height = 1, .width = SMALL));
        plait_output(v.boxes, "boxes");
        plait_output(v.flipped, "flipped");
        assert_int_equal(plait_dim(v.images, 0), VIEWS);
        const double *y = computed(e, v.images), *box = example_read(e, "boxes");
        for (int i = 0; i < VIEWS; i++, y += SMALL, box += 4) {
            const double share = (example_read(e, "flipped")[i] ? SMALL - 1.5 : 1.5) / SMALL;
            assert_near(y[1] * SIDE, box[0] + share * (box[2] - box[0]), 0.1);
        }
        example_free(e);
    }
}

TEST(nothing_outside_an_images_own_size_is_used)
{
    enum { HEIGHT = 9, WIDTH = 11, AREA = HEIGHT * WIDTH, VIEWS = 8, SMALL = 3 };
    static const int32_t sizes[][2] = {{4, 11}, {9, 3}, {5, 6}};
    double canvas[COUNT_OF(sizes)][AREA];
    for (size_t n = 0; n < COUNT_OF(sizes); n++)
        for (int i = 0; i < AREA; i++)
            canvas[n][i] = i / WIDTH < sizes[n][0] && i % WIDTH < sizes[n][1] ? 0.5 : NAN;
    for (plait_crop_kind kind = PLAIT_CROP_LIGHT; kind <= PLAIT_CROP_CENTRE; kind++) {
        example *e = example_new(PLAIT_F64);
        const plait_tensor images = reals(e, PLAIT_SHAPE(3, 1, HEIGHT, WIDTH), *canvas);
        const plait_augment_options *options =
            PLAIT_AUGMENT(NO_JITTER, .crop = kind, .height = SMALL, .width = SMALL,
                          .sizes = plait_constant(e->graph, PLAIT_I32, PLAIT_SHAPE(3, 2), sizes));
        const double *y = computed(e, plait_concat(plait_augment(images, VIEWS, options),
                                                   plait_clean_view(images, options), 0));
        for (int i = 0; i < (VIEWS + 1) * 3 * SMALL * SMALL; i++)
            assert_near(y[i], 0.5, 1e-6);
        example_free(e);
    }
}

TEST(each_call_of_multi_crop_has_its_own_draws)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor images = given_images(e, PLAIT_SHAPE(2, 1, 30, 30));
    const plait_augment_options options = policy("dino", 8);
    plait_output(plait_augment_views(images, 2, &options).boxes, "first");
    const double *second = computed(e, plait_augment_views(images, 2, &options).boxes);
    for (int view = 0; view < 4; view++)
        assert_memory_not_equal(example_read(e, "first") + 4 * view, second + 4 * view,
                                sizeof(double[4]));
    example_free(e);
}

/* With a flat image and a label that are both the sample's number, the two must mix alike. */
TEST(labels_are_mixed_as_much_as_the_pixels)
{
    enum { SAMPLES = 20 };
    for (int cut = 0; cut <= 1; cut++) {
        example *e = example_new(PLAIT_F64);
        const plait_tensor labels = plait_iota(e->graph, PLAIT_F64, SAMPLES);
        const plait_tensor images = plait_broadcast(
            plait_reshape(labels, PLAIT_SHAPE(SAMPLES, 1, 1, 1)), PLAIT_SHAPE(SAMPLES, 1, 6, 9));
        const plait_mixed m =
            (cut ? plait_random_cutmix : plait_random_mixup)(e->net, images, labels, 1);
        plait_output(m.labels, "labels");
        plait_output(m.shares, "shares");
        const double *means = computed(e, plait_mean(m.images, PLAIT_AXES(2, 3)));
        const double *shares = example_read(e, "shares");
        for (int i = 0; i < SAMPLES; i++) {
            assert_near(means[i], example_read(e, "labels")[i], 1e-12);
            assert_near(means[i], shares[i] * i + (1 - shares[i]) * (i ? i - 1 : SAMPLES - 1),
                        1e-12);
        }
        assert_memory_not_equal(shares, shares + 1, sizeof(double[SAMPLES - 1]));
        example_free(e);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(augment),
        cmocka_unit_test(augment_colour),
        cmocka_unit_test(clean_view),
        cmocka_unit_test(each_sample_view_and_step_has_its_own_draw),
        cmocka_unit_test(a_certain_flip_only_mirrors),
        cmocka_unit_test(brightness_multiplies_and_saturates),
        cmocka_unit_test(a_samples_views_do_not_depend_on_the_batch),
        cmocka_unit_test(a_fine_checkerboard_shrinks_to_grey),
        cmocka_unit_test(an_impulse_is_blurred_to_the_variance_of_sigma_squared),
        cmocka_unit_test(brightness_is_a_factor),
        cmocka_unit_test(policies_blur_only_large_views),
        cmocka_unit_test(steps_are_drawn_with_their_probabilities),
        cmocka_unit_test(each_channel_may_have_its_own_gain),
        cmocka_unit_test(a_random_crop_reaches_every_offset_and_the_padding),
        cmocka_unit_test(boxes_and_flips_say_where_each_view_came_from),
        cmocka_unit_test(nothing_outside_an_images_own_size_is_used),
        cmocka_unit_test(each_call_of_multi_crop_has_its_own_draws),
        cmocka_unit_test(labels_are_mixed_as_much_as_the_pixels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
