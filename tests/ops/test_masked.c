/* Masked modelling. python/parity/masked.py holds each method's step against PyTorch. */
#include <math.h>
#include <string.h>

#include "tests/ops/refusal.h"

#define REALS(shape, ...) reals(e, shape, (const double[]){__VA_ARGS__})
#define FLAGS(shape, ...) plait_cast(REALS(shape, __VA_ARGS__), PLAIT_BOOL)
#define CODES(shape, ...) plait_cast(REALS(shape, __VA_ARGS__), PLAIT_I32)

/* ---- Losses and targets ---- */

static void run_loss(example *e, plait_tensor loss, plait_tensor x)
{
    plait_tensor gradient;
    plait_grad(loss, &x, 1, &gradient);
    plait_output(loss, "loss");
    plait_output(gradient, "gradient");
    example_step(e, 1);
}

TEST(each_masked_row_weighs_the_same_and_others_nothing)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = X(2, 2, 1), targets = REALS(PLAIT_SHAPE(2, 2, 1), 1, 2, NAN, 4);
    run_loss(e, plait_masked_loss(x, targets, FLAGS(PLAIT_SHAPE(2, 2), 1, 1, 0, 1), NULL), x);
    assert_values(e, "loss", 1e-15, 7);
    assert_values(e, "gradient", 1e-15, -2.0 / 3, -4.0 / 3, 0, -8.0 / 3);
    example_free(e);
}

TEST(no_masked_row_gives_zero)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor x = X(1, 2), none = ZEROS(PLAIT_BOOL, 1);
    run_loss(e,
             plait_add(plait_masked_loss(x, plait_shift(x, 1), none, NULL),
                       plait_masked_cross_entropy(x, CODES(PLAIT_SHAPE(1), -5), none)),
             x);
    assert_values(e, "loss", 0, 0);
    assert_values(e, "gradient", 0, 0, 0);
    example_free(e);
}

TEST(patches_are_standardised_by_the_unbiased_variance_even_if_flat)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = X(2, 2), targets = REALS(PLAIT_SHAPE(2, 2), 5, 7, 3, 3);
    run_loss(
        e, plait_masked_loss(x, targets, (plait_tensor){0}, PLAIT_MASKED_LOSS(.standardize = true)),
        x);
    const double size = 1 / sqrt(2 + 1e-6);
    assert_values(e, "gradient", 1e-15, size / 2, -size / 2, 0, 0);
    example_free(e);
}

TEST(smooth_l1_is_huber_over_beta)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = REALS(PLAIT_SHAPE(4), -5, 0, 1, 2);
    plait_output(plait_smooth_l1(x, 2), "smooth");
    plait_output(plait_smooth_l1(x, 0), "sharp");
    example_step(e, 1);
    assert_values(e, "smooth", 0, 4, 0, 0.25, 1);
    assert_values(e, "sharp", 0, 5, 0, 1, 2);
    example_free(e);
}

TEST(a_masked_code_out_of_range_gives_nan)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor logits = X(3, 4), codes = CODES(PLAIT_SHAPE(3), 3, 4, -1);
    plait_output(plait_masked_cross_entropy(logits, codes, FLAGS(PLAIT_SHAPE(3), 1, 0, 0)), "good");
    plait_output(plait_masked_cross_entropy(logits, codes, FLAGS(PLAIT_SHAPE(3), 1, 1, 0)), "high");
    plait_output(plait_masked_cross_entropy(logits, codes, FLAGS(PLAIT_SHAPE(3), 1, 0, 1)), "low");
    example_step(e, 1);
    assert_values(e, "good", 1e-15, log(4));
    assert_true(isnan(*example_read(e, "high")) && isnan(*example_read(e, "low")));
    example_free(e);
}

TEST(the_nearest_code_is_not_the_longest)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor codebook = REALS(PLAIT_SHAPE(3, 2), 9, 9, 1, 1, -1, 0);
    plait_output(plait_nearest_code(REALS(PLAIT_SHAPE(1, 3, 2), 2, 2, 0, 0, 6, 6), codebook), "y");
    example_step(e, 1);
    assert_values(e, "y", 0, 1, 2, 0);
    example_free(e);
}

/* A teacher cannot make its targets easy by shrinking, nor one block outweigh another. */
TEST(data2vec_targets_ignore_each_blocks_scale)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor blocks[] = {REALS(PLAIT_SHAPE(4), 1, 1, 3, 3),
                                   REALS(PLAIT_SHAPE(4), -500, 500, -500, 500)};
    plait_output(plait_data2vec_targets(e->net, blocks, COUNT_OF(blocks)), "y");
    example_step(e, 1);
    assert_values(e, "y", 1e-4, -sqrt(2), 0, 0, sqrt(2));
    example_free(e);
}

TEST(data2vec_learns_on_frames)
{
    enum { COUNT = 4, LENGTH = 10, WIDTH = 8 };
    example *e = example_new(PLAIT_F32);
    const plait_scope teacher = plait_scope_copy(e->net, "teacher");
    const plait_tensor frames = patterned(e, "frames", PLAIT_SHAPE(COUNT, LENGTH, 3));
    const plait_tensor tokens =
        plait_linear(plait_scope_child(e->net, "embed"), frames, WIDTH, NULL);
    const plait_tensor spans = plait_mask_blocks(e->net, (plait_patch_grid){1, COUNT, 1, LENGTH},
                                                 PLAIT_MASK_BLOCKS(.ratio = 0.5));
    const plait_tensor positions = patterned(e, "positions", PLAIT_SHAPE(LENGTH, WIDTH));
    const plait_tensor loss =
        plait_data2vec_loss(e->net, teacher, tokens, spans,
                            PLAIT_DATA2VEC_LOSS(.depth = 2, .heads = 2, .positions = positions));
    plait_minimize(loss, PLAIT_ADAMW(.lr = 0.02));
    plait_ema(teacher, PLAIT_EMA(.momentum = 0.999));
    plait_output(loss, "loss");
    example_step(e, 1);
    const double first = *example_read(e, "loss");
    example_step(e, 40);
    assert_true(*example_read(e, "loss") < 0.5 * first);
    example_free(e);
}

static plait_tensor on_sequences(example *e, plait_tensor masked,
                                 const plait_data2vec_loss_options *o)
{
    return plait_data2vec_loss(e->net, plait_scope_copy(e->net, "teacher"), X(2, 5, 12), masked, o);
}

TEST(bad_losses_are_refused)
{
    const plait_tensor all = {0};
    REFUSED(ARGUMENT, "beta is -1", plait_smooth_l1(X(2), -1));
    REFUSED(SHAPE, "targets is [2,4], but must match predictions, [2,3]",
            plait_masked_loss(X(2, 3), ZEROS(PLAIT_F32, 2, 4), all, NULL));
    REFUSED(SHAPE, "masked is [3]",
            plait_masked_loss(X(2, 3), X(2, 3), ZEROS(PLAIT_BOOL, 3), NULL));
    REFUSED(PRECISION, "masked is f32",
            plait_masked_loss(X(2, 3), X(2, 3), ZEROS(PLAIT_F32, 2), NULL));
    REFUSED(FEATURE_DIM, "standardise is 1",
            plait_masked_loss(X(2, 1), X(2, 1), all, PLAIT_MASKED_LOSS(.standardize = true)));
    REFUSED(ARGUMENT, "distance is 2",
            plait_masked_loss(X(2, 3), X(2, 3), all, PLAIT_MASKED_LOSS(.distance = 2)));
    REFUSED(PRECISION, "codes is f32",
            plait_masked_cross_entropy(X(2, 3), ZEROS(PLAIT_F32, 2), all));
    REFUSED(SHAPE, "matmul", plait_nearest_code(X(2, 3), ZEROS(PLAIT_F32, 5, 4)));
    REFUSED(EMPTY, "blocks is 0", plait_data2vec_targets(e->net, NULL, 0));
    REFUSED(ARGUMENT, "top is 0",
            on_sequences(e, ZEROS(PLAIT_BOOL, 2, 5), PLAIT_DATA2VEC_LOSS(.top = 0)));
    REFUSED(ARGUMENT, "depth is 257",
            on_sequences(e, ZEROS(PLAIT_BOOL, 2, 5), PLAIT_DATA2VEC_LOSS(.depth = 257)));
    REFUSED(ARGUMENT, "masked is not a valid tensor", on_sequences(e, all, NULL));
}

/* ---- Methods ---- */

enum { IMAGES = 8, SIDE = 16, PATCH = 4, PATCHES = 16 };

static plait_recipe tiny(const char *method, const char *backbone, plait_setting setting)
{
    plait_recipe r = {.size = sizeof r};
    const plait_task *task =
        PLAIT_TASK(.height = SIDE, .width = SIDE, .image_count = IMAGES, .batch = IMAGES);
    assert_ok(plait_recipe_defaults(method, backbone, task, &r));
    r.precision = PLAIT_PRECISION_F64;
    r.embed_dim = 8;
    r.depth = r.heads = 1;
    r.patch = PATCH;
    r.expose = true;
    size_t i = 0;
    while (setting.name && strcmp(r.settings[i].name, setting.name) != 0)
        i++;
    if (setting.name)
        r.settings[i] = setting;
    return r;
}

static void build_step(example *e, plait_recipe recipe)
{
    plait_recipe_step(e->graph, &recipe);
}

#define STEP(method, backbone, ...)                                                                \
    build_step(e, tiny(method, backbone, (plait_setting){__VA_ARGS__}))

TEST(bad_methods_are_refused)
{
    REFUSED(MASK_RATIO, "mask_ratio is 1", STEP("mae", NULL, "mask_ratio", .value = 1));
    REFUSED(MASK_RATIO, "mask_ratio is nan", STEP("simmim", NULL, "mask_ratio", .value = NAN));
    REFUSED(MASK_RATIO, "some visible", STEP("mae", NULL, "mask_ratio", .value = 0.95));
    REFUSED(MASK_RATIO, "mask_ratio is 0.01, but must hide some of the 16 patches",
            STEP("beit", NULL, "mask_ratio", .value = 0.01));
    REFUSED(MASK_RATIO, "mask_ratio is -0.5", STEP("data2vec", NULL, "mask_ratio", .value = -0.5));
    REFUSED(MASK_RATIO, "max_target is 0.1", STEP("ijepa", NULL, "max_target", .value = 0.1));
    REFUSED(PATCH_SIZE, "mask_cell is 6, but must be a multiple of the patch, 4",
            STEP("simmim", NULL, "mask_cell", .value = 6));
    REFUSED(PATCH_SIZE, "must divide", STEP("simmim", NULL, "mask_cell", .value = 12));
    REFUSED(PROTOTYPES, "codes is 1", STEP("beit", NULL, "codes", .value = 1));
    REFUSED(EMBED_DIM, "width is 30", STEP("mae", NULL, "decoder_width", .value = 30));
    REFUSED(HEAD_COUNT, "decoder_heads is 0", STEP("ijepa", NULL, "decoder_heads", .value = 0));
    REFUSED(HEAD_SPLIT, "heads is 5", STEP("mae", NULL, "decoder_heads", .value = 5));
    REFUSED(ARGUMENT, "simmim needs one with patches", STEP("simmim", "resnet18", .name = NULL));
    REFUSED(ARGUMENT, "data2vec needs a ViT", STEP("data2vec", "swin-tiny", .name = NULL));
}

TEST(ijepa_never_sees_a_target_and_can_aim_at_every_patch)
{
    example *e = example_new(PLAIT_F64);
    STEP("ijepa", NULL, "decoder_width", .value = 4);
    example_compile(e, "reference");
    plait_shape context, targets;
    assert_ok(plait_plan_describe_output(e->plan, "context", NULL, &context));
    assert_ok(plait_plan_describe_output(e->plan, "targets", NULL, &targets));
    const int64_t seen = context.dims[1], aimed = targets.dims[1] * targets.dims[2];
    unsigned ever = 0;
    for (int step = 0; step < 4; step++) {
        example_step(e, 1);
        const double *kept = example_read(e, "context"), *wanted = example_read(e, "targets");
        for (int64_t i = 0; i < IMAGES * aimed; i++)
            for (int64_t k = 0; k < seen && wanted[i] >= 0; k++) {
                assert_true(kept[i / aimed * seen + k] != wanted[i]);
                ever |= 1U << (int)wanted[i];
            }
    }
    assert_int_equal(ever, (1U << PATCHES) - 1);
    example_free(e);
}

/* The images are black or white, so the two codes are a black and a white patch. */
TEST(beits_codebook_is_found_first_and_then_frozen)
{
    example *e = example_new(PLAIT_F64);
    plait_recipe r = tiny("beit", NULL, (plait_setting){"codes", .value = 2});
    *r.mean = 0;
    *r.std = 1;
    build_step(e, r);
    example_compile(e, "reference");
    uint8_t images[IMAGES][SIDE * SIDE] = {{0}};
    memset(images[5], 255, sizeof *images);
    int64_t order[IMAGES] = {0, 1, 2, 3, 4, 5, 6, 7};
    const plait_compile_options *options = PLAIT_COMPILE(.device = "reference");
    for (int start = 0; start < 3; start++) {
        const int epoch = start / 2; /* the second is a run that resumes within its first epoch */
        assert_ok(plait_recipe_start_epoch(
            &r, e->store, PLAIT_IMAGE_SOURCE(.count = IMAGES, .pixels = (uint8_t *)images), epoch,
            options, order));
        example_step(e, 1);
        const double *codebook = example_read(e, "codebook");
        const int white = codebook[0] < 0.5;
        for (int i = 0; i < 2 * PATCH * PATCH; i++)
            assert_near(codebook[i], i / (PATCH * PATCH) == white, 1e-6);
        memset(images, 99, sizeof images);
    }
    example_free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_masked_row_weighs_the_same_and_others_nothing),
        cmocka_unit_test(no_masked_row_gives_zero),
        cmocka_unit_test(patches_are_standardised_by_the_unbiased_variance_even_if_flat),
        cmocka_unit_test(smooth_l1_is_huber_over_beta),
        cmocka_unit_test(a_masked_code_out_of_range_gives_nan),
        cmocka_unit_test(the_nearest_code_is_not_the_longest),
        cmocka_unit_test(data2vec_targets_ignore_each_blocks_scale),
        cmocka_unit_test(data2vec_learns_on_frames),
        cmocka_unit_test(bad_losses_are_refused),
        cmocka_unit_test(bad_methods_are_refused),
        cmocka_unit_test(ijepa_never_sees_a_target_and_can_aim_at_every_patch),
        cmocka_unit_test(beits_codebook_is_found_first_and_then_frozen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
