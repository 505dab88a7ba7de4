/* Every struct that starts with its size may come from a program of another release. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "tests/ops/refusal.h"

enum { PRESENT, EARLIER, LATER, RELEASES };

static int structs_tried;

/* The earliest struct is its size alone. Whatever touches a field past the end faults. */
static void *of_release(int release, const void *present)
{
    const size_t known = *(const size_t *)present;
    const size_t size = release == EARLIER ? sizeof size : known + (release == LATER) * sizeof size;
    size_t *copy = fenced_alloc(size);
    memcpy(copy, present, size < known ? size : known);
    *copy = size;
    return copy;
}

static void judge(int release, plait_status status, plait_status expected, int line)
{
    if (release == PRESENT)
        check_status(status, expected, NULL, __FILE__, line);
    if (release == LATER)
        check_status(status, PLAIT_E_ARGUMENT, "size is", __FILE__, line);
    structs_tried += release == PRESENT;
}

/* `call` takes the struct as `o`, and gives `expected` for this release's. */
#define CALLS(present, expected, call)                                                             \
    for (int release = 0; release < RELEASES; release++) {                                         \
        example *e = example_new(PLAIT_F32);                                                       \
        void *o = of_release(release, present);                                                    \
        judge(release, call, expected, __LINE__);                                                  \
        fenced_free(o, *(size_t *)o);                                                              \
        example_free(e);                                                                           \
    }
#define BUILDS(present, call) CALLS(present, PLAIT_OK, ((void)(call), plait_graph_status(e->graph)))

#define BLANK(type) PLAIT_OPTIONS(type, )
#define F(...) ZEROS(PLAIT_F32, __VA_ARGS__)
#define INDICES(...) ZEROS(PLAIT_I32, __VA_ARGS__)
#define NONE ((plait_tensor){0})
#define IMAGES F(2, 4, 8, 8)
#define TOKENS F(2, 4, 8)
#define ROWS F(4, 8)
#define BOXES F(2, 3, 4)
#define GRID ((plait_patch_grid){1, 2, 8, 8})
#define REFERENCE(...) PLAIT_COMPILE(.device = "reference", __VA_ARGS__)

static plait_status copy_inputs(const plait_host_call *call)
{
    *(float *)call->result.data = *(const float *)call->inputs[0].data;
    return PLAIT_OK;
}

static plait_scope with_state(example *e)
{
    plait_output(X(2), "x");
    return e->root;
}

static plait_scope copy_of_layer(example *e)
{
    const plait_scope copy = plait_scope_copy(e->net, "copy");
    plait_linear(e->net, ROWS, 2, NULL);
    plait_linear(copy, ROWS, 2, NULL);
    return copy;
}

static plait_status compile(example *e, const plait_compile_options *options)
{
    return plait_compile(with_state(e).graph, e->store, options, &e->plan);
}

TEST(graphs_and_plans)
{
    BUILDS(PLAIT_STATE(), plait_state(e->net, "s", PLAIT_F32, PLAIT_SCALAR, o));
    BUILDS(BLANK(plait_state_info), plait_scope_next_state(with_state(e), &(size_t){0}, o));
    BUILDS(PLAIT_CONV(), plait_conv2d(IMAGES, F(1, 4, 1, 1), o));
    BUILDS(PLAIT_ATTENTION(), plait_attention(TOKENS, TOKENS, TOKENS, o));
    BUILDS(PLAIT_HOST(.function = copy_inputs),
           plait_host(e->net, (plait_tensor[]){F(1)}, 1, PLAIT_F32, PLAIT_SCALAR, o));
    CALLS(REFERENCE(), PLAIT_OK, compile(e, o));
    CALLS(PLAIT_HOOKS(), PLAIT_OK, compile(e, REFERENCE(.hooks = o)));
    BUILDS(PLAIT_SCHEDULE(), plait_schedule(e->graph, o));
    BUILDS(PLAIT_ADAMW(), plait_minimize(X(1), o));
    BUILDS(&PLAIT_PARAMETER_GROUP(e->root),
           plait_minimize(X(1), PLAIT_SGD(.groups = o, .group_count = 1)));
    BUILDS(PLAIT_EMA(), plait_ema(copy_of_layer(e), o));
}

TEST(layers)
{
    BUILDS(PLAIT_GEMM(), plait_gemm(F(2, 2), F(2, 2), F(2, 2), o));
    BUILDS(PLAIT_POOL(), plait_max_pool(IMAGES, o));
    BUILDS(PLAIT_RESIZE(), plait_resize(IMAGES, 2, 2, o));
    BUILDS(PLAIT_LINEAR(), plait_linear(e->net, ROWS, 2, o));
    BUILDS(PLAIT_CONVOLUTION(), plait_convolution(e->net, IMAGES, 2, o));
    BUILDS(PLAIT_BATCH_NORM(),
           plait_separable(e->net, IMAGES, 2, PLAIT_SEPARABLE(.batch_norm = o)));
    BUILDS(PLAIT_SEPARABLE(), plait_separable(e->net, IMAGES, 2, o));
    BUILDS(PLAIT_MBCONV(), plait_mbconv(e->net, IMAGES, 2, o));
    BUILDS(PLAIT_VARIABLE_SELECTION(), plait_variable_selection(e->net, ROWS, 2, o));
    BUILDS(PLAIT_HEAD(), plait_head(e->net, ROWS, 2, 2, o));
    BUILDS(PLAIT_DINO_HEAD(), plait_dino_head(e->net, ROWS, 2, 2, o));
    BUILDS(PLAIT_QUEUE(), plait_queue(e->net, ROWS, 8, o));
    BUILDS(PLAIT_BACKBONE(), plait_backbone(e->net, "mlp", IMAGES, o));
    BUILDS(BLANK(plait_features), plait_backbone_features(e->net, "mlp", IMAGES, NULL, o));
}

TEST(transformers)
{
    BUILDS(PLAIT_LAYER_NORM(), plait_layer_norm(e->net, TOKENS, o));
    BUILDS(PLAIT_MULTI_HEAD(), plait_multi_head(e->net, TOKENS, 2, o));
    BUILDS(PLAIT_MLP(), plait_mlp(e->net, TOKENS, 2, o));
    BUILDS(PLAIT_TRANSFORMER_BLOCK(), plait_transformer(e->net, TOKENS, 1, 2, o));
    BUILDS(PLAIT_PATCH_EMBED(), plait_patch_embed(e->net, IMAGES, 2, 4, o));
    BUILDS(PLAIT_SINCOS(), plait_sincos(e->net, 2, 2, 4, o));
    BUILDS(PLAIT_TEXT_ENCODER(), plait_text_encoder(e->net, INDICES(2, 4), PLAIT_F32, o));
}

TEST(augmentation_and_losses)
{
    BUILDS(PLAIT_AUGMENT(), plait_augment(IMAGES, 2, o));
    BUILDS(PLAIT_RESIZED_CROP(), plait_resized_crop(IMAGES, F(2, 4), 2, 2, o));
    BUILDS(PLAIT_MASK_BLOCKS(), plait_mask_blocks(e->net, GRID, o));
    BUILDS(PLAIT_MASK_JEPA(), plait_mask_jepa(e->net, GRID, o));
    BUILDS(PLAIT_FOCAL_LOSS(), plait_focal_loss(ROWS, ROWS, o));
    BUILDS(PLAIT_MOCO_LOSS(), plait_moco_loss(ROWS, ROWS, ROWS, o));
    BUILDS(PLAIT_VICREG_LOSS(), plait_vicreg_loss(ROWS, ROWS, o));
    BUILDS(PLAIT_DINO_LOSS(), plait_dino_loss(ROWS, ROWS, o));
    BUILDS(PLAIT_MASKED_LOSS(), plait_masked_loss(ROWS, ROWS, NONE, o));
    BUILDS(PLAIT_DATA2VEC_LOSS(.depth = 1, .heads = 2),
           plait_data2vec_loss(e->net, plait_scope_copy(e->net, "teacher"), TOKENS,
                               ZEROS(PLAIT_BOOL, 2, 4), o));
    BUILDS(PLAIT_SINKHORN(), plait_sinkhorn(ROWS, o));
    BUILDS(PLAIT_CENTRE(), plait_centre(e->net, ROWS, ROWS, o));
}

#define LEVELS (plait_tensor[]){IMAGES}, 1
#define TRUTH BOXES, INDICES(2, 3), NONE
#define RETINA plait_retina(e->net, IMAGES, LEVELS, 2, PLAIT_RETINA(.depth = 1))
#define DETR ((plait_detr_predictions){F(1, 2, 3, 3), F(1, 2, 3, 4), INDICES(2, 2)})

TEST(detection)
{
    BUILDS(PLAIT_ANCHORS(), plait_anchors(IMAGES, 2, o));
    BUILDS(PLAIT_OFFSETS(), plait_encode_boxes(BOXES, BOXES, o));
    BUILDS(PLAIT_MATCH_ANCHORS(), plait_match_anchors(BOXES, BOXES, NONE, o));
    BUILDS(PLAIT_MATCH(), plait_detr_loss(DETR, TRUTH, PLAIT_DETR_LOSS(.match = o)));
    BUILDS(PLAIT_NMS(), plait_nms(BOXES, F(2, 3), 2, o));
    BUILDS(PLAIT_ROI_ALIGN(), plait_roi_align(IMAGES, BOXES, o));
    BUILDS(PLAIT_FPN(), plait_fpn(e->net, LEVELS, o));
    BUILDS(PLAIT_RETINA(), plait_retina(e->net, IMAGES, LEVELS, 2, o));
    BUILDS(PLAIT_RETINA_LOSS(), plait_retina_loss(RETINA, TRUTH, o));
    BUILDS(PLAIT_RETINA_DETECTIONS(), plait_retina_detections(RETINA, 2, o));
    BUILDS(PLAIT_ROI_MASK(), plait_roi_mask(e->net, F(2, 3, 4, 2, 2), 2, o));
    BUILDS(PLAIT_ROI_MASK_TARGETS(),
           plait_roi_mask_targets(BOXES, INDICES(2, 3), F(2, 3, 8, 8), INDICES(2, 3), o));
    BUILDS(PLAIT_DETR(), plait_detr(e->net, IMAGES, IMAGES, 2, o));
    BUILDS(PLAIT_DETR_COST(), plait_detr_cost(DETR, TRUTH, o));
    BUILDS(PLAIT_DETR_LOSS(), plait_detr_loss(DETR, TRUTH, o));
}

/* With no rows they stop once they have their options, and compile nothing. */
TEST(scores)
{
    const float point[2] = {0};
    const int32_t label = 0;
    const plait_labelled set = {point, &label, 0, 2};
    const plait_objects objects = {0};
    double score;
    CALLS(PLAIT_KNN(), PLAIT_E_EMPTY, plait_knn(set, set, o, &score));
    CALLS(PLAIT_PROBE(), PLAIT_E_EMPTY, plait_linear_probe(set, set, o, &score));
    CALLS(PLAIT_SCORE(), PLAIT_E_EMPTY, plait_uniformity(set, o, &score));
    CALLS(PLAIT_KMEANS(), PLAIT_E_EMPTY, plait_kmeans(point, 0, 2, 2, o, NULL, NULL));
    CALLS(PLAIT_WHITEN(), PLAIT_E_EMPTY, plait_whiten(point, 0, 2, 2, o, (float[2]){0}));
    CALLS(PLAIT_AVERAGE_PRECISION(), PLAIT_E_EMPTY,
          plait_average_precision(objects, objects, o, &score));
}

TEST(recipes)
{
    plait_recipe r = {.size = sizeof r};
    float rows[1];
    CALLS(BLANK(plait_method_info), PLAIT_OK, plait_method_describe("byol", o));
    CALLS(BLANK(plait_setting_info), PLAIT_OK, plait_setting_describe("moco", "queue", o));
    CALLS(BLANK(plait_recipe), PLAIT_OK, plait_recipe_defaults("byol", NULL, NULL, o));
    CALLS(PLAIT_TASK(), PLAIT_OK, plait_recipe_defaults("clip", "mlp", o, &r));
    CALLS(PLAIT_IMAGE_SOURCE(.pixels = (uint8_t[1]){0}), PLAIT_E_EMPTY,
          plait_recipe_embed(&r, e->store, o, REFERENCE(), rows));
    CALLS(PLAIT_TEXTS(.tokens = (int32_t[1]){0}), PLAIT_E_EMPTY,
          plait_recipe_project_texts(&r, e->store, o, REFERENCE(), rows));
}

static plait_status make_group(const plait_group_options *options)
{
    plait_group *group = NULL;
    const plait_status status = plait_group_new(options, &group);
    plait_group_free(group);
    return status;
}

static plait_status make_tokenizer(const plait_tokenizer_options *options)
{
    plait_tokenizer *tokenizer = NULL;
    const plait_status status = plait_tokenizer_new(options, &tokenizer);
    plait_tokenizer_free(tokenizer);
    return status;
}

static plait_scope saved_layer(example *e, const char *path)
{
    plait_output(
        plait_linear(e->net, plait_input(e->graph, "x", PLAIT_F32, PLAIT_SHAPE(2, 2)), 2, NULL),
        "y");
    example_compile(e, "reference");
    assert_ok(plait_store_save(e->store, path));
    return e->net;
}

static void objects_and_files(void **state)
{
    const file_path weights = path_in(*state, "weights"), model = path_in(*state, "model");
    CALLS(PLAIT_GROUP(), PLAIT_OK, make_group(o));
    CALLS(PLAIT_TOKENIZER(), PLAIT_OK, make_tokenizer(o));
    CALLS(PLAIT_IMPORT_WEIGHTS(), PLAIT_OK,
          plait_import_weights(saved_layer(e, weights.text), e->store, weights.text, o));
    CALLS(BLANK(plait_weights_info), PLAIT_OK, plait_weights_describe(weights.text, o));
    CALLS(PLAIT_EXPORT_ONNX(), PLAIT_OK,
          plait_export_onnx(saved_layer(e, weights.text).graph, e->store, model.text, o));
}

TEST(no_struct_is_left_out)
{
    static const char field[] = "    size_t size;";
    glob_t headers;
    int declared = 0;
    assert_int_equal(glob("include/plait/*.h", 0, NULL, &headers), 0);
    for (size_t i = 0; i < headers.gl_pathc; i++) {
        FILE *file = fopen(headers.gl_pathv[i], "r");
        for (char line[256]; file && fgets(line, sizeof line, file);)
            declared += strncmp(line, field, strlen(field)) == 0;
        assert_true(file && fclose(file) == 0);
    }
    globfree(&headers);
    assert_int_equal(structs_tried, declared);
}

TEST(the_first_groups_size_is_the_stride)
{
    example *e = example_new(PLAIT_F64);
    const plait_scope other = plait_scope_new(e->graph, "other");
    const plait_state_options *zero = PLAIT_STATE(.parameter = true);
    const struct early_group {
        size_t size;
        plait_scope scope;
        double lr_scale;
    } groups[] = {{sizeof *groups, e->net, 2}, {sizeof *groups, other, 3}};
    plait_minimize(plait_add(plait_state(e->net, "w", PLAIT_F64, PLAIT_SCALAR, zero),
                             plait_state(other, "w", PLAIT_F64, PLAIT_SCALAR, zero)),
                   PLAIT_SGD(.lr = 1, .groups = (const void *)groups, .group_count = 2));
    example_step(e, 1);
    assert_values(e, "net.w", 0, -2);
    assert_values(e, "other.w", 0, -3);
    example_free(e);
}

TEST(groups_of_two_sizes_are_refused)
{
    example *e = example_new(PLAIT_F32);
    plait_parameter_group groups[] = {PLAIT_PARAMETER_GROUP(e->root),
                                      PLAIT_PARAMETER_GROUP(e->net)};
    groups[1].size -= sizeof(size_t);
    plait_minimize(X(1), PLAIT_SGD(.groups = groups, .group_count = 2));
    assert_status(plait_graph_status(e->graph), PLAIT_E_ARGUMENT, "group 1: size is");
    example_free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(graphs_and_plans),
        cmocka_unit_test(layers),
        cmocka_unit_test(transformers),
        cmocka_unit_test(augmentation_and_losses),
        cmocka_unit_test(detection),
        cmocka_unit_test(scores),
        cmocka_unit_test(recipes),
        folder_test(objects_and_files),
        cmocka_unit_test(no_struct_is_left_out),
        cmocka_unit_test(the_first_groups_size_is_the_stride),
        cmocka_unit_test(groups_of_two_sizes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
