/* The transformer's layers, ViT and Swin. python/parity/transformer.py holds their values against
 * PyTorch's. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/ops/agreement.h"
#include "tests/ops/refusal.h"

#define TINY_VIT(...) PLAIT_BACKBONE(.width = 8, .depth = 2, .heads = 2, __VA_ARGS__)

/* ---- Plans ---- */

typedef struct {
    int codes;
    double gflop;
} plan_size;

typedef enum { POOLED = 1, TOKENS = 2 } features_used;

static plan_size training_size(int depth, double drop_path, int used)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor images = plait_input(e->graph, "x", PLAIT_F32, PLAIT_SHAPE(64, 3, 32, 32));
    plait_features f = {.size = sizeof f};
    plait_backbone_features(e->net, "vit-tiny", images,
                            PLAIT_BACKBONE(.depth = depth, .drop_path = drop_path), &f);
    const plait_tensor pooled = plait_mean(plait_sin(f.pooled), PLAIT_ALL_AXES);
    const plait_tensor tokens = plait_mean(plait_sin(f.tokens), PLAIT_ALL_AXES);
    plait_minimize(used == POOLED   ? pooled
                   : used == TOKENS ? tokens
                                    : plait_add(pooled, tokens),
                   PLAIT_ADAMW(.weight_decay = 0.05));
    assert_ok(plait_compile(e->graph, NULL, PLAIT_COMPILE(.device = "cpu"), &e->plan));

    const char *text;
    assert_ok(plait_plan_dump(e->plan, PLAIT_FORMAT_TEXT, &text));
    const char *codes = strstr(text, "kernels that call "), *work = strstr(text, "after fusion");
    assert_true(codes && work && (work = strstr(work, "iB")));
    const plan_size size = {(int)strtol(codes + strlen("kernels that call "), NULL, 10),
                            strtod(work + strlen("iB"), NULL)};
    assert_true(size.codes > 0 && size.gflop > 0);
    example_free(e);
    return size;
}

TEST(a_deeper_vit_needs_no_more_code)
{
    assert_true(training_size(12, 0, POOLED).codes <= training_size(3, 0, POOLED).codes);
    assert_true(training_size(12, 0.1, POOLED).codes <= training_size(3, 0.1, POOLED).codes);
    assert_true(training_size(12, 0.1, TOKENS).codes <= training_size(3, 0.1, TOKENS).codes);
}

/* Keys and values are a sixth of a block's work, and the class token one of 65. */
TEST(the_last_block_computes_only_what_is_used)
{
    const double tokens = training_size(1, 0, TOKENS).gflop;
    assert_true(training_size(1, 0, POOLED).gflop < 0.25 * tokens);
    assert_true(training_size(1, 0, POOLED | TOKENS).gflop < 1.05 * tokens);
}

/* ---- Values ---- */

/* With both branches dropped a block changes nothing, for the class token and the patches alike. */
TEST(the_class_token_and_the_patches_drop_the_same_branches)
{
    enum { COUNT = 64, WIDTH = 8 };
    example *e = example_new(PLAIT_F64);
    const plait_tensor image = patterned(e, "image", PLAIT_SHAPE(1, 1, 4, 4));
    plait_features f = {.size = sizeof f};
    plait_backbone_features(e->net, "vit-tiny", plait_broadcast(image, PLAIT_SHAPE(COUNT, 1, 4, 4)),
                            TINY_VIT(.drop_path = 0.5), &f);
    plait_output(f.pooled, "pooled");
    plait_output(f.tokens, "tokens");
    example_fill(e);
    example_step(e, 1);
    const double *pooled = example_read(e, "pooled"), *tokens = example_read(e, "tokens");
    int alike = 0;
    for (int i = 0; i < COUNT * WIDTH; i += WIDTH) {
        assert_int_equal(pooled[i] == pooled[0], tokens[i] == tokens[0]);
        alike += pooled[i] == pooled[0];
    }
    assert_in_range(alike, 4, COUNT / 2);
    example_free(e);
}

TEST(zero_weights_make_a_block_the_identity)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = patterned(e, "x", PLAIT_SHAPE(2, 5, 8));
    plait_output(x, "x");
    plait_output(
        plait_transformer_block(e->net, x, 2, PLAIT_TRANSFORMER_BLOCK(.fill = PLAIT_FILL_ZEROS)),
        "y");
    example_step(e, 1);
    assert_same_values(e, "y", "x", 2 * 5 * 8);
    example_free(e);
}

TEST(leading_results_are_those_of_the_whole)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = patterned(e, "x", PLAIT_SHAPE(2, 5, 8));
    const plait_tensor bias = patterned(e, "bias", PLAIT_SHAPE(2, 5, 5));
    plait_transformer_block_options o = *PLAIT_TRANSFORMER_BLOCK();
    o.scores = PLAIT_ATTENTION(.bias = bias,
                               .mask = plait_less(plait_transpose(bias), plait_like(bias, 0.5)));
    plait_output(plait_slice(plait_transformer(e->net, x, 2, 2, &o), 1, 0, 3, 1), "whole");
    o.results = 3;
    plait_output(plait_transformer(e->net, x, 2, 2, &o), "leading");
    example_fill(e);
    example_step(e, 1);
    assert_same_values(e, "leading", "whole", 2 * 3 * 8);
    example_free(e);
}

TEST(patches_go_by_row_column_and_channel)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor image =
        plait_reshape(plait_iota(e->graph, PLAIT_F64, 16), PLAIT_SHAPE(1, 2, 2, 4));
    plait_output(plait_patchify(image, 2), "y");
    example_step(e, 1);
    assert_values(e, "y", 0, 0, 8, 1, 9, 4, 12, 5, 13, 2, 10, 3, 11, 6, 14, 7, 15);
    example_free(e);
}

static example *with_sincos_positions(void)
{
    example *e = example_new(PLAIT_F64);
    const plait_backbone_options *options =
        PLAIT_BACKBONE(.width = 4, .depth = 1, .heads = 1, .positions = PLAIT_POSITIONS_SINCOS);
    plait_output(
        plait_backbone(e->net, "vit-tiny", patterned(e, "x", PLAIT_SHAPE(1, 1, 4, 8)), options),
        "y");
    return e;
}

TEST(sincos_positions_are_stored_unless_a_table_was_loaded)
{
    example *e = with_sincos_positions();
    example_step(e, 2);
    assert_values(e, "net.pos_embed", 1e-15, 0, 0, 0, 0, 0, 1, 0, 1, sin(1), cos(1), 0, 1);
    example_free(e);

    e = with_sincos_positions();
    example_set(e, "net.pos_embed", (double[12]){[5] = 3});
    example_step(e, 2);
    assert_values(e, "net.pos_embed", 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0);
    example_free(e);
}

static void padded_block(example *e, const void *unused)
{
    (void)unused;
    const plait_tensor present = plait_less(patterned(e, "present", PLAIT_SHAPE(2, 19)),
                                            plait_scalar(e->graph, e->dtype, 0.5));
    keep_gradients(
        e, plait_transformer_block(e->net, given(e, PLAIT_SHAPE(2, 19, 24)), 2,
                                   PLAIT_TRANSFORMER_BLOCK(.layer_scale = 1, .present = present)));
}

TEST(a_block_agrees_on_the_cpu)
{
    assert_agrees("cpu", PLAIT_F32, padded_block, NULL);
}

/* ---- Refusals ---- */

#define VIT(side, ...)                                                                             \
    plait_backbone(e->net, "vit-tiny", X(2, 1, side, side), PLAIT_BACKBONE(__VA_ARGS__))
#define SWIN(side, ...)                                                                            \
    plait_backbone(e->net, "swin-tiny", X(2, 1, side, side), PLAIT_BACKBONE(__VA_ARGS__))
#define ATTEND(heads, ...)                                                                         \
    plait_multi_head(e->net, X(2, 5, 12), heads, PLAIT_MULTI_HEAD(__VA_ARGS__))
#define BLOCK(...)                                                                                 \
    plait_transformer_block(e->net, X(2, 5, 12), 3, PLAIT_TRANSFORMER_BLOCK(__VA_ARGS__))

TEST(bad_patches_and_positions_are_refused)
{
    REFUSED(PATCH_SIZE, "patch is 0, but must be at least 1", plait_patchify(X(1, 1, 4, 4), 0));
    REFUSED(PATCH_SIZE, "patch is 3, but must divide the image's side, 4",
            plait_patch_embed(e->net, X(1, 1, 6, 4), 3, 8, NULL));
    REFUSED(IMAGE_SIZE, "side is 4, but must be at least the patch, 8",
            plait_patchify(X(1, 1, 4, 8), 8));
    REFUSED(EMBED_DIM, "width is 0", plait_patch_embed(e->net, X(1, 1, 4, 4), 2, 0, NULL));
    REFUSED(EMBED_DIM, "width is 6, but sincos", plait_sincos(e->net, 2, 2, 6, NULL));
    REFUSED(IMAGE_SIZE, "rows is 0", plait_sincos(e->net, 0, 2, 8, NULL));
    REFUSED(LIMIT, "elements", plait_sincos(e->net, 1 << 30, 1 << 30, 8, NULL));
}

TEST(bad_layers_are_refused)
{
    REFUSED(ARGUMENT, "epsilon is nan",
            plait_layer_norm(e->net, X(2, 3), PLAIT_LAYER_NORM(.epsilon = NAN)));
    REFUSED(HEAD_COUNT, "heads is 0, but must be at least 1", ATTEND(0));
    REFUSED(HEAD_SPLIT, "heads is 5, but must divide the width, 12", ATTEND(5));
    REFUSED(SHAPE, "memory has the width 6", ATTEND(3, .memory = ZEROS(PLAIT_F32, 2, 4, 6)));
    REFUSED(SHAPE, "present is [2,4], but must match the tokens, [2,5]",
            ATTEND(3, .present = ZEROS(PLAIT_BOOL, 2, 4)));
    REFUSED(PRECISION, "present is i32", ATTEND(3, .present = ZEROS(PLAIT_I32, 2, 5)));
    REFUSED(FEATURE_DIM, "the hidden width is 0", BLOCK(.mlp_ratio = 0));
    REFUSED(ARGUMENT, "mlp_ratio is nan", BLOCK(.mlp_ratio = NAN));
    REFUSED(ARGUMENT, "drop_path is 1", BLOCK(.drop_path = 1));
    REFUSED(ARGUMENT, "results is 6", BLOCK(.results = 6));
    REFUSED(ARGUMENT, "depth is 0", plait_transformer(e->net, X(2, 5, 12), 0, 3, NULL));
}

TEST(bad_backbones_are_refused)
{
    REFUSED(PATCH_SIZE, "patch is 4, but must divide the image's side, 30", VIT(30));
    REFUSED(PATCH_SIZE, "patch is 16, but must divide the image's side, 100",
            VIT(32, .image_size = 100));
    REFUSED(IMAGE_SIZE, "at least the patch, 16", VIT(8, .patch = 16));
    REFUSED(EMBED_DIM, "width is 6", VIT(8, .width = 6, .positions = PLAIT_POSITIONS_SINCOS));
    REFUSED(HEAD_COUNT, "heads is -1", VIT(8, .heads = -1));
    REFUSED(HEAD_SPLIT, "heads is 3, but must divide the width, 64", VIT(8, .width = 64));
    REFUSED(ARGUMENT, "registers is -1", VIT(8, .registers = -1));
    REFUSED(ARGUMENT, "epsilon is -1", VIT(8, .epsilon = -1));
    REFUSED(SHAPE, "masked is [2,5]", VIT(8, .masked = ZEROS(PLAIT_BOOL, 2, 5)));
    REFUSED(SHAPE, "kept has 3 rows", VIT(8, .kept = ZEROS(PLAIT_I32, 3, 2)));
    REFUSED(PRECISION, "kept is f32", VIT(8, .kept = ZEROS(PLAIT_F32, 2, 2)));
    REFUSED(PATCH_SIZE, "patch is 2, but must divide the image's side, 9", SWIN(9));
    REFUSED(HEAD_SPLIT, "heads is 5", SWIN(8, .heads = 5));
    REFUSED(ARGUMENT, "window is -1", SWIN(8, .window = -1));
    REFUSED(ARGUMENT, "Swin needs every patch", SWIN(8, .kept = ZEROS(PLAIT_I32, 2, 2)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deeper_vit_needs_no_more_code),
        cmocka_unit_test(the_last_block_computes_only_what_is_used),
        cmocka_unit_test(the_class_token_and_the_patches_drop_the_same_branches),
        cmocka_unit_test(zero_weights_make_a_block_the_identity),
        cmocka_unit_test(leading_results_are_those_of_the_whole),
        cmocka_unit_test(patches_go_by_row_column_and_channel),
        cmocka_unit_test(sincos_positions_are_stored_unless_a_table_was_loaded),
        cmocka_unit_test(a_block_agrees_on_the_cpu),
        cmocka_unit_test(bad_patches_and_positions_are_refused),
        cmocka_unit_test(bad_layers_are_refused),
        cmocka_unit_test(bad_backbones_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
