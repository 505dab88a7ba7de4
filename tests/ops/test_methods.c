/* Whole training steps, and using the encoders that they train. */
#include <stdlib.h>

#include "tests/ops/example.h"

static plait_recipe recipe_for(const example *e, const char *method, const char *backbone)
{
    plait_recipe recipe = {.size = sizeof recipe};
    assert_ok(plait_recipe_defaults(method, backbone, NULL, &recipe));
    recipe.precision = e->dtype == PLAIT_F64 ? PLAIT_PRECISION_F64 : PLAIT_PRECISION_F32;
    recipe.batch = 4;
    recipe.steps = EXAMPLE_STEPS + 1;
    return recipe;
}

/* ---- Against PyTorch ---- */

/* AdamW makes a full step of a gradient that is only rounding, so f64 gives the proof. */
static void train(example *e, plait_recipe recipe)
{
    plait_recipe_step(e->graph, &recipe);
    e->f32_tolerance = 0.05;
}

EXAMPLE(byol_tiny_conv)
{
    train(e, recipe_for(e, "byol", NULL));
}

EXAMPLE(byol_mlp_joint)
{
    plait_recipe recipe = recipe_for(e, "byol", "mlp");
    recipe.joint_statistics = true;
    train(e, recipe);
}

EXAMPLE(simclr_tiny_conv)
{
    train(e, recipe_for(e, "simclr", "tiny-conv"));
}

/* No batch divides the count. */
TEST(calibrating_and_embedding_match_pytorch)
{
    enum { COUNT = 1003, SIDE = 4, WIDTH = 128 };
    example *e = example_new(PLAIT_F32);
    plait_recipe recipe = recipe_for(e, "byol", "tiny-conv");
    recipe.height = recipe.width = SIDE;
    int64_t width;
    assert_ok(plait_recipe_width(&recipe, &width));
    assert_int_equal(width, WIDTH);
    plait_output(plait_recipe_encoder(given_images(e, PLAIT_SHAPE(COUNT, 1, SIDE, SIDE)), &recipe),
                 "y");
    example_fill(e);

    const uint8_t *images = pattern_images(e, COUNT * SIDE * SIDE);
    for (int again = 0; again < 2; again++) /* the statistics that it finds must not matter */
        assert_ok(plait_recipe_calibrate(
            &recipe, e->store, PLAIT_IMAGE_SOURCE(.count = COUNT, .pixels = images), NULL));
    example_compile(e, "cpu");
    example_step(e, 1);
    assert_results(e, "encoding");

    float *features = checked_calloc(COUNT, sizeof(float[WIDTH]));
    assert_ok(plait_recipe_embed(
        &recipe, e->store, PLAIT_IMAGE_SOURCE(.count = COUNT, .pixels = images), NULL, features));
    const double *expected = example_read(e, "y");
    for (int i = 0; i < COUNT * WIDTH; i++)
        assert_near(features[i], expected[i], 1e-4);
    free(features);
    example_free(e);
}

/* ---- Learning ---- */

TEST(byol_and_simclr_learn_with_every_optimizer)
{
    static const double rates[] = {
        [PLAIT_OPTIMIZER_ADAMW] = 3e-3, [PLAIT_OPTIMIZER_SGD] = 0.05, [PLAIT_OPTIMIZER_LARS] = 0.5};
    static const char *const methods[] = {"byol", "simclr"};
    int turn = 0;
    for (size_t m = 0; m < COUNT_OF(methods); m++) {
        for (plait_optimizer_kind kind = 0; kind < COUNT_OF(rates); kind++) {
            if (turn++ % sample_or_soak(2, 1))
                continue;
            example *e = example_new(PLAIT_F32);
            plait_recipe recipe = recipe_for(e, methods[m], "mlp");
            recipe.batch = 16;
            recipe.height = recipe.width = 4;
            recipe.hidden = 64;
            recipe.min_area = 0.8;
            recipe.steps = 60;
            recipe.warmup_steps = 3;
            recipe.optimizer = kind;
            recipe.lr = rates[kind];
            plait_recipe_step(e->graph, &recipe);
            example_compile(e, "cpu");
            example_step(e, 1);
            const double first = *example_read(e, "loss");
            example_step(e, (int)recipe.steps - 1);
            assert_near(*example_read(e, "loss") / first, 0, 0.6);
            example_free(e);
        }
    }
}

int main(void)
{
    const struct CMUnitTest optimised[] = {cmocka_unit_test(byol_tiny_conv)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(byol_mlp_joint),
        cmocka_unit_test(simclr_tiny_conv),
        cmocka_unit_test(calibrating_and_embedding_match_pytorch),
        cmocka_unit_test(byol_and_simclr_learn_with_every_optimizer),
    };
    const int failures = cmocka_run_group_tests(optimised, NULL, NULL);
    compile_quickly();
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
