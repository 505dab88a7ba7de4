/* CLIP's text encoder, scale, method and files. That they agree with transformers and open_clip is
 * checked by make parity. */
#include <math.h>
#include <string.h>

#include "tests/ops/agreement.h"
#include "tests/ops/refusal.h"

#define TEXT(...) PLAIT_TEXT_ENCODER(.vocabulary = 10, .width = 8, .depth = 1, __VA_ARGS__)
#define REFERENCE PLAIT_COMPILE(.device = "reference")

enum { COUNT = 8, CONTEXT = 4, SIDE = 4, WIDTH = 8, CLASSES = 4 };

/* ---- The text encoder ---- */

/* [COUNT, WIDTH] */
static const double *encode(example *e, const int32_t ids[COUNT][CONTEXT], int64_t end_token)
{
    const plait_tensor x = plait_constant(e->graph, PLAIT_I32, PLAIT_SHAPE(COUNT, CONTEXT), ids);
    plait_output(plait_text_encoder(e->net, x, e->dtype, TEXT(.end_token = end_token)), "y");
    example_fill(e);
    example_step(e, 1);
    return example_read(e, "y");
}

static bool same_row(const double *y, int a, int b)
{
    return relative_l2(PLAIT_F64, y + a * WIDTH, y + b * WIDTH, WIDTH) < 1e-12;
}

TEST(padding_is_unseen_and_a_bad_text_is_nan)
{
    static const int32_t ids[COUNT][CONTEXT] = {{4, 3, 0, 0}, {4, 3, -1, 99}, {4, 3, 5, 3},
                                                {5, 3, 0, 0}, {4, 5, 6, 3},   {4, 5, 6, 7},
                                                {10, 3},      {-1, 3}};
    example *e = example_new(PLAIT_F64);
    const double *y = encode(e, ids, 3);
    assert_true(same_row(y, 0, 1) && same_row(y, 0, 2) && !same_row(y, 0, 3));
    for (int i = 0; i < COUNT * WIDTH; i++)
        assert_int_equal(isnan(y[i]) != 0, i / WIDTH >= 5);
    example_free(e);
}

TEST(by_default_the_highest_id_ends_a_text)
{
    static const int32_t ids[COUNT][CONTEXT] = {{4, 9, 0, 0}, {4, 9, 5, 9}, {4, 5, 9}, {4, 9, 10}};
    example *e = example_new(PLAIT_F64);
    const double *y = encode(e, ids, 0);
    assert_true(same_row(y, 0, 1) && !same_row(y, 0, 2) && isnan(y[3 * WIDTH]));
    example_free(e);
}

TEST(bad_settings_are_refused)
{
#define ENCODE(...) plait_text_encoder(e->net, ZEROS(PLAIT_I32, 2, 3), PLAIT_F32, TEXT(__VA_ARGS__))
    REFUSED(ARGUMENT, "vocabulary is 0", ENCODE(.vocabulary = 0));
    REFUSED(ARGUMENT, "end_token is 10", ENCODE(.end_token = 10));
    REFUSED(EMBED_DIM, "width is 0", ENCODE(.width = 0));
    REFUSED(HEAD_SPLIT, "heads is 3", ENCODE(.heads = 3));
    REFUSED(ARGUMENT, "depth is 0", ENCODE(.depth = 0));
    REFUSED(PRECISION, "ids is f32", plait_text_encoder(e->net, X(2, 3), PLAIT_F32, NULL));
    REFUSED(TEMPERATURE, "temperature is 0.009", plait_logit_scale(e->net, PLAIT_F32, 0.009));
    REFUSED(SHAPE, "scale", plait_clip_loss(X(2, 3), X(2, 3), X(2, 3)));
    REFUSED(BATCH, "negatives", plait_clip_loss(X(1, 3), X(1, 3), plait_like(X(1, 3), 1)));
}

/* ---- The scale ---- */

TEST(the_scale_leaves_its_cap_at_once)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor scale = plait_logit_scale(e->net, PLAIT_F64, 0.07);
    const plait_tensor push = plait_state(e->root, "push", PLAIT_F64, PLAIT_SCALAR, NULL);
    plait_output(scale, "scale");
    plait_minimize(plait_mul(plait_log(scale), push), PLAIT_SGD(.lr = 1, .momentum = 0));
    example_step(e, 1);
    assert_values(e, "scale", 1e-12, 1 / 0.07);
    example_set(e, "push", (double[]){-1});
    example_step(e, 20);
    assert_values(e, "scale", 1e-12, 100);
    example_set(e, "push", (double[]){1});
    example_step(e, 2);
    assert_values(e, "scale", 1e-12, 100 / M_E);
    example_free(e);
}

/* ---- The method ---- */

static plait_recipe tiny(const char *backbone, plait_precision precision)
{
    plait_recipe r = {.size = sizeof r};
    assert_ok(plait_recipe_defaults("clip", backbone,
                                    PLAIT_TASK(.height = SIDE, .width = SIDE, .batch = COUNT), &r));
    static const plait_setting sizes[] = {{"vocabulary", .value = 10},
                                          {"context", .value = CONTEXT},
                                          {"text_width", .value = WIDTH},
                                          {"text_depth", .value = 1}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_ok(plait_recipe_set(&r, sizes[i]));
    r.embed_dim = r.projection = WIDTH;
    r.depth = r.heads = 1;
    r.patch = 2;
    r.precision = precision;
    r.augmentation = "none";
    r.flip = r.jitter = 0;
    return r;
}

/* Each class comes twice, and has one bright row. */
static const int32_t captions[COUNT][CONTEXT] = {{8, 1, 9}, {8, 2, 9}, {8, 1, 3, 9}, {8, 3, 1, 9},
                                                 {8, 1, 9}, {8, 2, 9}, {8, 1, 3, 9}, {8, 3, 1, 9}};

static const uint8_t *stripes(example *e)
{
    uint8_t *pixels = ARENA_NEW(&e->memory, uint8_t, COUNT * SIDE * SIDE);
    for (int i = 0; i < COUNT; i++)
        memset(pixels + (i * SIDE + i % CLASSES) * SIDE, 255 - i, SIDE);
    return pixels;
}

static example *started(const plait_recipe *r, const char *device)
{
    example *e = example_new(plait_recipe_dtype(r));
    plait_recipe_step(e->graph, r);
    example_compile(e, device);
    assert_ok(plait_plan_bind(e->plan, "images", stripes(e), COUNT * SIDE * SIDE));
    assert_ok(plait_plan_bind(e->plan, "tokens", captions, sizeof captions));
    return e;
}

/* MoCo v3's logits are always tiled, as CLIP's are for many pairs. */
static plait_tensor agreeing_loss(plait_tensor x, bool tiled)
{
    const plait_tensor views = plait_concat(x, x, 0);
    return tiled ? plait_mocov3_loss(views, views, 0.01)
                 : plait_clip_loss(x, x, plait_like(x, 100));
}

/* The pairs agree, so the loss is tiny, and any rounding of a logit near 100 would swamp it. */
static void assert_small_in_bf16(bool tiled)
{
    example *e = example_new(PLAIT_F32);
    plait_graph_set_precision(e->graph, PLAIT_PRECISION_BF16);
    const plait_tensor x = given(e, PLAIT_SHAPE(COUNT, 64)), loss = agreeing_loss(x, tiled);
    plait_tensor gradient;
    plait_grad(loss, &x, 1, &gradient);
    plait_output(loss, "loss");
    plait_output(plait_reduce_max(plait_abs(gradient), PLAIT_ALL_AXES), "gradient");
    example_fill(e);
    example_step(e, 1);
    assert_values(e, "loss", 1e-5, 0);
    assert_values(e, "gradient", 1e-5, 0);
    example_free(e);
}

TEST(a_small_loss_survives_bf16)
{
    assert_small_in_bf16(false);
    assert_small_in_bf16(true);
}

TEST(it_learns_to_classify_by_prompts_in_every_precision)
{
    static const plait_precision precisions[] = {PLAIT_PRECISION_F32, PLAIT_PRECISION_BF16,
                                                 PLAIT_PRECISION_F16};
    for (size_t p = 0; p < COUNT_OF(precisions); p++) {
        plait_recipe r = tiny("mlp", precisions[p]);
        r.lr = 0.01;
        example *e = started(&r, sample_or_soak(false, true) ? "cpu" : "reference");
        example_step(e, 80);
        assert_values(e, "top1", 0, 1);
        assert_values(e, "loss", 0.1, log(2)); /* no image can tell its caption from the twin's */

        static const int32_t labels[] = {3, 2, 1, 0, 3};
        int32_t classes[COUNT];
        assert_ok(plait_recipe_zero_shot(
            &r, e->store, PLAIT_IMAGE_SOURCE(.count = COUNT, .pixels = stripes(e)),
            PLAIT_TEXTS(.count = COUNT_OF(labels), .tokens = *captions, .labels = labels),
            REFERENCE, classes));
        for (int i = 0; i < COUNT; i++)
            assert_int_equal(classes[i], labels[i % CLASSES]);
        example_free(e);
    }
}

static void both_encoders(example *e, const void *context)
{
    (void)context;
    const plait_tensor ids =
        plait_constant(e->graph, PLAIT_I32, PLAIT_SHAPE(COUNT, CONTEXT), captions);
    const plait_tensor seen =
        plait_backbone(plait_scope_child(e->net, "encoder"), "clip-vit-tiny",
                       given(e, PLAIT_SHAPE(COUNT, 1, SIDE, SIDE)),
                       PLAIT_BACKBONE(.width = WIDTH, .depth = 1, .heads = 1, .patch = 2));
    const plait_tensor read =
        plait_text_encoder(plait_scope_child(e->net, "text"), ids, e->dtype, TEXT(.heads = 2));
    keep_gradients(e, plait_clip_loss(seen, read, plait_logit_scale(e->net, e->dtype, 0.07)));
}

/* make parity runs the CPU's code for the loss. */
TEST(back_ends_agree)
{
    assert_agrees("cuda", PLAIT_F32, both_encoders, NULL);
    if (!sample_or_soak(false, true))
        return;
    assert_agrees("cuda", PLAIT_F64, both_encoders, NULL);
    assert_agrees("cpu", PLAIT_F32, both_encoders, NULL);
    assert_agrees("cpu", PLAIT_F64, both_encoders, NULL);
}

TEST(the_default_crops_are_whole_patches)
{
    plait_recipe r = {.size = sizeof r};
    assert_ok(plait_recipe_defaults("dino", "clip-vit-l14",
                                    PLAIT_TASK(.channels = 3, .height = 100, .width = 100), &r));
    assert_true(r.crop == 84 && r.local_crop == 70 && r.mean[0] == 0.48145466);
}

/* No batch divides the count. */
TEST(many_texts_come_in_order)
{
    enum { MANY = 503 };
    static int32_t ids[MANY][CONTEXT];
    static float rows[MANY][WIDTH];
    for (int i = 0; i < MANY; i++)
        memcpy(ids[i], captions[i % 3], sizeof *ids);
    const plait_recipe r = tiny("mlp", PLAIT_PRECISION_F32);
    example *e = example_new(PLAIT_F32);
    assert_ok(plait_recipe_project_texts(&r, e->store, PLAIT_TEXTS(.count = MANY, .tokens = *ids),
                                         REFERENCE, *rows));
    assert_memory_not_equal(rows[0], rows[1], sizeof *rows);
    for (int i = 0; i < MANY; i++)
        assert_memory_equal(rows[i], rows[i % 3], sizeof *rows);
    example_free(e);
}

static plait_status classify(plait_recipe r, const int32_t *tokens, const int32_t *labels)
{
    example *e = example_new(PLAIT_F32);
    int32_t classes[COUNT];
    const plait_status status = plait_recipe_zero_shot(
        &r, e->store, PLAIT_IMAGE_SOURCE(.count = COUNT, .pixels = stripes(e)),
        PLAIT_TEXTS(.count = 2, .tokens = tokens, .labels = labels), REFERENCE, classes);
    example_free(e);
    return status;
}

TEST(bad_prompts_are_refused)
{
    plait_recipe r = tiny("mlp", PLAIT_PRECISION_F32);
    assert_status(classify(r, *captions, (int32_t[]){0, -1}), PLAIT_E_CLASSES, "label is -1");
    assert_status(classify(r, *captions, (int32_t[]){0, INT32_MAX}), PLAIT_E_CLASSES,
                  "class 1 has no prompt");
    assert_status(classify(r, (int32_t[2 * CONTEXT]){9, 0, 0, 0, 8, 49407}, NULL), PLAIT_E_ARGUMENT,
                  "text 1 has the id 49407");
    assert_status(classify(r, NULL, NULL), PLAIT_E_ARGUMENT, "tokens is NULL");
    assert_ok(plait_recipe_set(&r, (plait_setting){"end_token", .value = 1}));
    assert_status(classify(r, *captions, NULL), PLAIT_E_ARGUMENT, "text 1 lacks the end token");
    assert_ok(plait_recipe_defaults("byol", NULL, NULL, &r));
    assert_status(classify(r, *captions, NULL), PLAIT_E_ARGUMENT, "byol trains no text encoder");
}

/* ---- Files ---- */

static void assert_same_weights(example *imported, plait_scope scope, example *source)
{
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(scope, &cursor, &state);)
        assert_memory_equal(example_read(imported, state.name), example_read(source, state.name),
                            (size_t)plait_shape_count(plait_shape_of(state.tensor)) *
                                sizeof(double));
}

static void check_import(example *source, const plait_recipe *r, const char *part, const char *path)
{
    example *e = started(r, "reference");
    const plait_scope online = plait_scope_new(e->graph, "online");
    const plait_scope scope = part ? plait_scope_child(online, part) : online;
    assert_ok(plait_import_weights(scope, e->store, path, NULL));
    assert_same_weights(e, scope, source);
    example_free(e);
}

static void a_model_returns_whole_or_in_parts(void **folder)
{
    static const char *const backbones[] = {"clip-vit-tiny", "tiny-conv"};
    const file_path path = path_in(*folder, "model.safetensors");
    for (size_t i = 0; i < 2 * COUNT_OF(backbones); i++) {
        const plait_recipe r = tiny(backbones[i / 2], PLAIT_PRECISION_F32);
        example *e = started(&r, "reference");
        example_step(e, 2);
        assert_ok(i % 2 ? plait_store_save(e->store, path.text)
                        : plait_recipe_export_clip(&r, e->store, path.text));
        plait_weights_info info = {.size = sizeof info};
        assert_ok(plait_weights_describe(path.text, &info));
        assert_true(info.vocabulary == 10 && info.context == CONTEXT && info.text_depth == 1 &&
                    info.text_width == WIDTH && info.projection == WIDTH);
        if (i / 2)
            assert_true(!info.backbone && !info.width && !info.patch);
        else
            assert_true(info.width == WIDTH && info.depth == 1 && info.image_size == SIDE &&
                        strcmp(info.backbone, r.backbone) == 0);
        check_import(e, &r, NULL, path.text);
        check_import(e, &r, "encoder", path.text);
        check_import(e, &r, "text", path.text);
        example_free(e);
    }
}

static plait_status import_with_context(plait_recipe r, int context, const char *path, float *row)
{
    example *e = example_new(PLAIT_F32);
    assert_ok(plait_recipe_set(&r, (plait_setting){"context", .value = context}));
    plait_recipe_step(e->graph, &r);
    const plait_status status =
        plait_import_weights(plait_scope_new(e->graph, "online"), e->store, path, NULL);
    if (!status)
        assert_ok(plait_recipe_project_texts(
            &r, e->store, PLAIT_TEXTS(.count = 1, .tokens = *captions), REFERENCE, row));
    example_free(e);
    return status;
}

static void a_model_is_fitted_to_other_images_and_a_shorter_context(void **folder)
{
    const file_path path = path_in(*folder, "model.safetensors");
    plait_recipe r = tiny("clip-vit-tiny", PLAIT_PRECISION_F32);
    example *e = started(&r, "reference");
    example_step(e, 2);
    assert_ok(plait_recipe_export_clip(&r, e->store, path.text));
    float whole[WIDTH], cut[WIDTH];
    assert_ok(import_with_context(r, CONTEXT, path.text, whole));
    r.channels = 3;
    r.height = r.width = 2 * SIDE;
    assert_ok(import_with_context(r, CONTEXT - 1, path.text, cut));
    assert_near(relative_l2(PLAIT_F32, cut, whole, WIDTH), 0, 1e-6);
    assert_status(import_with_context(r, CONTEXT + 1, path.text, cut), PLAIT_E_WEIGHT_SHAPE,
                  "text.pos_embed is [5,8]");
    assert_status(plait_recipe_export_clip(&r, e->store, path.text), PLAIT_E_WEIGHT_SHAPE,
                  "online.encoder.patch_embed.proj.weight");
    example_free(e);
}

TEST(the_projections_cosines_are_what_zero_shot_goes_by)
{
    plait_recipe r = tiny("mlp", PLAIT_PRECISION_F32);
    example *e = started(&r, "reference");
    example_step(e, 10);
    const plait_image_source *images = PLAIT_IMAGE_SOURCE(.count = COUNT, .pixels = stripes(e));
    const plait_texts *prompts = PLAIT_TEXTS(.count = 2, .tokens = *captions);
    float seen[COUNT][WIDTH], read[2][WIDTH];
    int32_t classes[COUNT];
    assert_ok(plait_recipe_project_images(&r, e->store, images, REFERENCE, *seen));
    assert_ok(plait_recipe_project_texts(&r, e->store, prompts, REFERENCE, *read));
    assert_ok(plait_recipe_zero_shot(&r, e->store, images, prompts, REFERENCE, classes));
    for (int i = 0; i < COUNT; i++) {
        double square = 0, lead = 0;
        for (int j = 0; j < WIDTH; j++) {
            square += seen[i][j] * seen[i][j];
            lead += seen[i][j] * (read[1][j] - read[0][j]);
        }
        assert_near(square, 1, 1e-5);
        assert_int_equal(classes[i], lead > 0);
    }
    assert_int_not_equal(classes[0], classes[1]);
    example_free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(padding_is_unseen_and_a_bad_text_is_nan),
        cmocka_unit_test(by_default_the_highest_id_ends_a_text),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(the_scale_leaves_its_cap_at_once),
        cmocka_unit_test(a_small_loss_survives_bf16),
        cmocka_unit_test(it_learns_to_classify_by_prompts_in_every_precision),
        cmocka_unit_test(back_ends_agree),
        cmocka_unit_test(the_default_crops_are_whole_patches),
        cmocka_unit_test(many_texts_come_in_order),
        cmocka_unit_test(bad_prompts_are_refused),
        folder_test(a_model_returns_whole_or_in_parts),
        folder_test(a_model_is_fitted_to_other_images_and_a_shorter_context),
        cmocka_unit_test(the_projections_cosines_are_what_zero_shot_goes_by),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
