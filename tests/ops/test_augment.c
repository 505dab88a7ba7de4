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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
