/* Augmentation and masks give the same on the simulated GPU as elsewhere. */
#include "cpu/cpu.h"
#include "tests/ptx/simulator.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"

static trial *pipeline(const plait_augment_options *options)
{
    trial *t = trial_new("augment", PLAIT_F32, 3);
    const plait_tensor images = trial_integers(t, PLAIT_U8, PLAIT_SHAPE(4, 3, 19, 29), 0, 255);
    trial_keep(t, plait_augment(images, 2, options));
    return t;
}

static plait_augment_options every_colour_step(void)
{
    return *PLAIT_AUGMENT(.crop = PLAIT_CROP_RESIZED, .height = 12, .width = 16, .jitter = 0.8,
                          .saturation = 0.4, .hue = 0.2, .random_order = true, .grey = 0.2,
                          .blur = 0.5, .taps = 9, .solarize = 0.3);
}

static void assert_same_on_both(trial *t)
{
    simulate(90);
    const outcome gpu = outcome_of(t, PLAIT_COMPILE(.device = "cuda", .separate_buffers = true));
    const outcome cpu = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .threads = 1));
    assert_true(outcomes_close(t, &gpu, &cpu));
    trial_free(t);
}

TEST(colour_blur_and_solarising)
{
    const plait_augment_options options = every_colour_step();
    assert_same_on_both(pipeline(&options));
}

TEST(the_operations_of_randaugment)
{
    static const int32_t operations[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
    static const double magnitudes[] = {0, .27, .13, 3, -2, 21, .53, .71, .63, .81, 5, .6, 0, 0, 0};
    const plait_shape each = PLAIT_SHAPE(COUNT_OF(operations));
    trial *t = trial_new("operations", PLAIT_F32, 1);
    const plait_tensor images =
        trial_integers(t, PLAIT_U8, PLAIT_SHAPE(COUNT_OF(operations), 3, 16, 20), 30, 200);
    trial_keep(t, plait_apply_operations(images, trial_data(t, PLAIT_I32, each, operations),
                                         trial_reals(t, each, magnitudes)));
    assert_same_on_both(t);
}

TEST(masks)
{
    trial *t = trial_new("masks", PLAIT_F32, 1);
    const plait_patch_grid grid = {1, 3, 6, 6};
    trial_keep_exact(t, plait_mask_exact(t->scope, grid, 0.75).kept);
    trial_keep_exact(t, plait_mask_blocks(t->scope, grid, NULL));
    simulate(90);
    assert_true(trial_agrees(t, PLAIT_COMPILE(.device = "cuda")));
    trial_free(t);
}

TEST(the_number_of_threads_changes_no_bit)
{
    const plait_augment_options options = every_colour_step();
    trial *t = pipeline(&options);
    const outcome one = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .threads = 1));
    for (int threads = 2; threads <= 8; threads *= 4) {
        const outcome more = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .threads = threads));
        assert_true(outcomes_identical(t, &more, &one));
    }
    trial_free(t);
}

/* Two to resize, of which the second starts the jitter; one to end it; and three to blur. */
TEST(the_whole_pipeline_makes_six_passes_over_the_pixels)
{
    enum { SAMPLES = 8, SIDE = 224 };
    trial *t = trial_new("passes", PLAIT_F32, 1);
    plait_augment_options options = *PLAIT_AUGMENT();
    assert_ok(plait_augment_policy("byol", SIDE, SIDE, &options));
    const plait_tensor images =
        trial_integers(t, PLAIT_U8, PLAIT_SHAPE(SAMPLES, 3, 256, 256), 0, 255);
    trial_keep(t, plait_augment(images, 2, &options));
    const kernel_target target = cpu_target();
    plan *p = trial_plan(t, &target, true);
    int passes = 0;
    for (uint32_t i = 0; i < p->calls.count; i++) {
        const kernel *k = &p->kernels.at[p->calls.at[i].kernel];
        passes += k->outer * k->rows * k->columns >= (int64_t)SAMPLES * SIDE * SIDE;
    }
    assert_int_equal(passes, 6);
    plan_free(p);
    trial_free(t);
}

int main(void)
{
    compile_quickly();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(colour_blur_and_solarising),
        cmocka_unit_test(the_operations_of_randaugment),
        cmocka_unit_test(masks),
        cmocka_unit_test(the_whole_pipeline_makes_six_passes_over_the_pixels),
        cmocka_unit_test(the_number_of_threads_changes_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
