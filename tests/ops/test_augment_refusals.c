/* Bad settings of augmentation, masks and draws. */
#include <math.h>

#include "tests/ops/refusal.h"

#define AUGMENT(...) plait_augment(X(2, 2, 4, 4), 2, PLAIT_AUGMENT(__VA_ARGS__))

TEST(augmentation)
{
    REFUSED(CROP_COUNT, "views is 0", plait_augment(X(2, 1, 4, 4), 0, NULL));
    REFUSED(SHAPE, "rank 4", plait_augment(X(2, 4, 4), 1, NULL));
    REFUSED(PRECISION, "i32", plait_clean_view(ZEROS(PLAIT_I32, 2, 1, 4, 4), NULL));
    REFUSED(LIMIT, "longer side is 65537", plait_augment(X(1, 1, 1, 65537), 1, NULL));
    REFUSED(PRECISION, "dtype is u8", AUGMENT(.dtype = PLAIT_U8));
    REFUSED(IMAGE_SIZE, "height is -1", AUGMENT(.height = -1));
    REFUSED(IMAGE_SIZE, "max_area is 1.1", AUGMENT(.max_area = 1.1));
    REFUSED(IMAGE_SIZE, "min_area is 0", AUGMENT(.min_area = 0));
    REFUSED(IMAGE_SIZE, "min_area is 0.4, but must be within [0, 0.3]", AUGMENT(.max_area = 0.3));
    REFUSED(ARGUMENT, "max_ratio is 0.75", AUGMENT(.max_ratio = 0.75));
    REFUSED(ARGUMENT, "flip is 1.5", AUGMENT(.flip = 1.5));
    REFUSED(ARGUMENT, "brightness is -1", AUGMENT(.brightness = -1));
    REFUSED(ARGUMENT, "contrast is nan", AUGMENT(.contrast = NAN));
    REFUSED(ARGUMENT, "mean is inf", AUGMENT(.mean = INFINITY));
    REFUSED(ARGUMENT, "std is 0", AUGMENT(.stds = (double[]){1, 0}));
}

TEST(the_published_steps)
{
    REFUSED(ARGUMENT, "crop is 4", AUGMENT(.crop = PLAIT_CROP_CENTRE + 1));
    REFUSED(IMAGE_SIZE, "height is 7, but must be within [1, 6]",
            AUGMENT(.crop = PLAIT_CROP_RANDOM, .padding = 1, .height = 7));
    REFUSED(IMAGE_SIZE, "width is 5", AUGMENT(.crop = PLAIT_CROP_CENTRE, .width = 5));
    REFUSED(ARGUMENT, "padding is -1", AUGMENT(.crop = PLAIT_CROP_RANDOM, .padding = -1));
    REFUSED(SHAPE, "sizes is [3,2], but must be [2,2]", AUGMENT(.sizes = ZEROS(PLAIT_I32, 3, 2)));
    REFUSED(ARGUMENT, "jitter is nan", AUGMENT(.jitter = NAN));
    REFUSED(ARGUMENT, "grey is -0.1", AUGMENT(.grey = -0.1));
    REFUSED(ARGUMENT, "blur is 2", AUGMENT(.blur = 2));
    REFUSED(ARGUMENT, "solarize is 2", AUGMENT(.solarize = 2));
    REFUSED(ARGUMENT, "second_blur is 2", AUGMENT(.second_blur = 2));
    REFUSED(ARGUMENT, "second_solarize is 2", AUGMENT(.second_solarize = 2));
    REFUSED(ARGUMENT, "saturation is -1", AUGMENT(.saturation = -1));
    REFUSED(ARGUMENT, "hue is 0.6", AUGMENT(.hue = 0.6));
    REFUSED(ARGUMENT, "min_sigma is 0", AUGMENT(.min_sigma = 0));
    REFUSED(ARGUMENT, "max_sigma is 0.05", AUGMENT(.max_sigma = 0.05));
    REFUSED(ARGUMENT, "taps is 4", AUGMENT(.taps = 4));
    REFUSED(IMAGE_SIZE, "taps is 9, but must be within [1, 7]", AUGMENT(.taps = 9));
    REFUSED(ARGUMENT, "automatic is 5", AUGMENT(.automatic = PLAIT_AUTO_SVHN + 1));
    REFUSED(ARGUMENT, "operations is 9", AUGMENT(.operations = 9));
    REFUSED(ARGUMENT, "level is 31", AUGMENT(.level = 31));
}

#define IMAGES ZEROS(PLAIT_F32, 2, 3, 4, 4)
#define REALS(...) ZEROS(PLAIT_F32, __VA_ARGS__)

TEST(single_steps)
{
    REFUSED(SHAPE, "boxes is [3,4], but must be [2,4]",
            plait_resized_crop(IMAGES, REALS(3, 4), 2, 2, NULL));
    REFUSED(IMAGE_SIZE, "height is 0", plait_resized_crop(IMAGES, REALS(2, 4), 0, 2, NULL));
    REFUSED(SHAPE, "corners is [2,4]", plait_crop(IMAGES, REALS(2, 4), 2, 2));
    REFUSED(IMAGE_SIZE, "width is 5", plait_centre_crop(IMAGES, 4, 5));
    REFUSED(PRECISION, "flipped is f32, but must be bool", plait_mirror(IMAGES, REALS(2)));
    REFUSED(SHAPE, "factors is [3], but must be [2]", plait_adjust_contrast(IMAGES, REALS(3)));
    REFUSED(SHAPE, "factors is [2,2]", plait_adjust_brightness(IMAGES, REALS(2, 2)));
    REFUSED(PRECISION, "turns is u8", plait_adjust_hue(IMAGES, ZEROS(PLAIT_U8, 2)));
    REFUSED(SHAPE, "places is [2,3]", plait_colour_jitter(IMAGES, REALS(2, 4), REALS(2, 3)));
    REFUSED(SHAPE, "rank 4", plait_greyscale(REALS(3, 4, 4)));
    REFUSED(ARGUMENT, "thresholds is not a valid", plait_solarize(IMAGES, (plait_tensor){0}));
    REFUSED(ARGUMENT, "taps is 0", plait_gaussian_blur(IMAGES, REALS(2), 0));
    REFUSED(LIMIT, "taps is 257", plait_gaussian_blur(IMAGES, REALS(2), 257));
    REFUSED(PRECISION, "operations is f32", plait_apply_operations(IMAGES, REALS(2), REALS(2)));
    REFUSED(ARGUMENT, "alpha is 0", plait_random_mixup(e->net, IMAGES, REALS(2, 5), 0));
    REFUSED(SHAPE, "labels is 3", plait_random_cutmix(e->net, IMAGES, REALS(3, 5), 1));
}

#define GRID(...) e->net, ((plait_patch_grid){__VA_ARGS__})
#define SQUARE GRID(1, 2, 4, 4)

TEST(masks)
{
    REFUSED(MASK_RATIO, "ratio is 1, but must be within [0, 1)", plait_mask_bernoulli(SQUARE, 1));
    REFUSED(MASK_RATIO, "ratio is nan", plait_mask_exact(SQUARE, NAN));
    REFUSED(MASK_RATIO, "ratio is 0, but must leave", plait_mask_exact(SQUARE, 0));
    REFUSED(MASK_RATIO, "ratio is 0.95, but must leave", plait_mask_exact(SQUARE, 0.95));
    REFUSED(MASK_RATIO, "ratio is -0.1", plait_mask_cells(SQUARE, 2, -0.1));
    REFUSED(PATCH_SIZE, "cell is 3", plait_mask_cells(SQUARE, 3, 0.5));
    REFUSED(PATCH_SIZE, "cell is 0", plait_mask_cells(SQUARE, 0, 0.5));
    REFUSED(MASK_RATIO, "max_ratio is 0.2",
            plait_mask_blocks(SQUARE, PLAIT_MASK_BLOCKS(.max_ratio = 0.2)));
    REFUSED(ARGUMENT, "probability is 2",
            plait_mask_blocks(SQUARE, PLAIT_MASK_BLOCKS(.probability = 2)));
    REFUSED(ARGUMENT, "targets is 0", plait_mask_jepa(SQUARE, PLAIT_MASK_JEPA(.targets = 0)));
    REFUSED(MASK_RATIO, "must leave a context", plait_mask_jepa(GRID(1, 2, 1, 1), NULL));
    REFUSED(CROP_COUNT, "views is 0", plait_mask_bernoulli(GRID(0, 2, 4, 4), 0.5));
    REFUSED(EMPTY, "rows is 0", plait_mask_bernoulli(GRID(1, 2, 0, 4), 0.5));
    REFUSED(LIMIT, "patches", plait_mask_bernoulli(GRID(1, 2, INT64_MAX, INT64_MAX), 0.5));
    REFUSED(PRECISION, "mask is f32", plait_mask_list(REALS(2, 4), 2));
}

TEST(draws_and_order)
{
    REFUSED(SHAPE, "multiple of the 2 views", plait_draw_index(e->graph, 2, PLAIT_SHAPE(3, 4)));
    REFUSED(EMPTY, NULL, plait_draw_index(e->graph, 1, PLAIT_SHAPE(0, 4)));
    REFUSED(ARGUMENT, "b is 0", plait_random_beta(e->net, PLAIT_F32, ZEROS(PLAIT_I64, 2), 1, 0));
    REFUSED(LIMIT, "length is 65537", plait_argsort(REALS(65537), 0));
    REFUSED(SHAPE, "axis is 2", plait_cumsum(REALS(2, 2), 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(augmentation),    cmocka_unit_test(the_published_steps),
        cmocka_unit_test(single_steps),    cmocka_unit_test(masks),
        cmocka_unit_test(draws_and_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
