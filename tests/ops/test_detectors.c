/* The feature pyramid, RetinaNet and the mask head. make parity compares them with torchvision's.
 */
#include <math.h>

#include "graph/text.h"
#include "tests/ops/agreement.h"
#include "tests/ops/refusal.h"
#include "tests/ptx/simulator.h"

#define REALS(shape, ...) reals(e, shape, (double[]){__VA_ARGS__})
#define AS(dtype, shape, ...) plait_cast(REALS(shape, __VA_ARGS__), dtype)
#define ROW(count) PLAIT_SHAPE(1, count)
#define BOX_ROW(count) PLAIT_SHAPE(1, count, 4)
#define MAP(...) ZEROS(e->dtype, __VA_ARGS__)

static void assert_shape(plait_tensor x, plait_shape expected)
{
    const plait_shape shape = plait_shape_of(x);
    assert_int_equal(shape.rank, expected.rank);
    assert_memory_equal(shape.dims, expected.dims, (size_t)shape.rank * sizeof *shape.dims);
}

/* ---- The pyramid ---- */

TEST(the_pyramid_passes_down_the_sum_before_its_convolution)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor stages[] = {REALS(PLAIT_SHAPE(1, 1, 1, 5), 1, 2, 3, 4, 5),
                                   REALS(PLAIT_SHAPE(1, 1, 1, 3), 10, 20, 30),
                                   REALS(PLAIT_SHAPE(1, 1, 1, 2), 100, 200)};
    const plait_pyramid p =
        plait_fpn(e->net, stages, 3, PLAIT_FPN(.channels = 1, .extra_levels = 2));
    assert_int_equal(p.level_count, 5);
    assert_shape(p.levels[4], PLAIT_SHAPE(1, 1, 1, 1));
    plait_output(p.levels[0], "finest");
    for (int i = 0; i < 3; i++) {
        example_set(e, arena_printf(&e->memory, "net.inner_blocks.%d.0.weight", i), (double[]){1});
        example_set(e, arena_printf(&e->memory, "net.layer_blocks.%d.0.weight", i),
                    (double[9]){[4] = -1});
    }
    example_step(e, 1);
    assert_values(e, "finest", 0, -111, -112, -123, -124, -235);
    example_free(e);
}

/* ---- RetinaNet ---- */

TEST(every_class_starts_at_the_prior_and_levels_share_the_head)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor levels[] = {MAP(1, 2, 1, 2), MAP(1, 2, 1, 1)};
    const plait_retina_predictions p =
        plait_retina(e->net, MAP(1, 1, 9, 16), levels, 2, 2,
                     PLAIT_RETINA(.scales = 1, .ratios = (double[]){1}, .ratio_count = 1));
    plait_output(plait_sigmoid(p.logits), "probabilities");
    plait_output(p.anchors, "anchors");
    plait_output(p.sizes, "sizes");
    assert_memory_equal(p.level_anchors, ((int64_t[]){2, 1, 0}), 3 * sizeof(int64_t));
    example_step(e, 1);
    assert_values(e, "probabilities", 1e-12, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01);
    assert_values(e, "anchors", 0, -16, -16, 16, 16, -8, -16, 24, 16, -32, -32, 32, 32);
    assert_values(e, "sizes", 0, 9, 16);
    assert_int_equal(plait_store_count(e->store), 1 + 2 * 2 * (4 + 1)); /* and the seed */
    example_free(e);
}

/* Two classes. The second anchor overlaps the first by 0.45, and the third lies apart. */
static plait_retina_predictions three_anchors(example *e, plait_tensor logits)
{
    return (plait_retina_predictions){
        logits,
        MAP(1, 3, 4),
        REALS(PLAIT_SHAPE(3, 4), 0, 0, 10, 10, 0, 0, 10, 4.5, 20, -5, 40, 10),
        REALS(ROW(2), 12, 30),
        {2, 1}};
}

static example *loss_for(const double *box, double class, bool present, bool unchecked)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor boxes =
        REALS(BOX_ROW(2), NAN, 3, -INFINITY, 1, box[0], box[1], box[2], box[3]);
    keep_gradients(
        e, plait_retina_loss(three_anchors(e, X(1, 3, 2)), boxes, AS(PLAIT_I64, ROW(2), 99, class),
                             AS(PLAIT_BOOL, ROW(2), 0, present),
                             PLAIT_RETINA_LOSS(.class_weight = 2, .l1_weight = 3, .giou_weight = 5,
                                               .unchecked = unchecked)));
    example_compile(e, "reference");
    return e;
}

TEST(the_loss_leaves_out_padding_and_anchors_in_between)
{
    const double positive = 0.25 * 0.25 * log(2), negative = 3 * positive;
    for (int present = 0; present < 2; present++) {
        example *e = loss_for((double[]){0, 0, 11, 10}, 1, present, false);
        example_step(e, 1);
        const double found = 2 * (positive + 3 * negative) + 3 * (0.05 + log(1.1)) + 5 / 11.0;
        assert_values(e, "y", 1e-12, present ? found : 2 * 6 * negative);
        const double *gradient = example_read(e, "grad.x");
        for (int i = 0; i < 6; i++)
            assert_true(isfinite(gradient[i]) && (gradient[i] == 0) == (present && i / 2 == 1));
        example_free(e);
    }
}

TEST(a_bad_truth_fails_the_step_unless_it_is_unchecked)
{
    static const struct {
        double box[4], class;
        plait_status status;
    } cases[] = {
        {{5, 0, 4, 9}, 0, PLAIT_E_BOX},        {{0, NAN, 4, 9}, 0, PLAIT_E_BOX},
        {{0, 0, 4, INFINITY}, 0, PLAIT_E_BOX}, {{0, 0, 9, 9}, 2, PLAIT_E_CLASSES},
        {{0, 0, 9, 9}, -1, PLAIT_E_CLASSES},   {{4, 4, 4, 4}, 1, PLAIT_OK},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const plait_status status = i & 1 ? PLAIT_OK : cases[i / 2].status;
        example *e = loss_for(cases[i / 2].box, cases[i / 2].class, true, i & 1);
        assert_status(plait_plan_step(e->plan), status, status ? "at [0, 1]" : NULL);
        example_free(e);
    }
}

TEST(detections_are_each_levels_best_and_are_clipped)
{
    example *e = example_new(PLAIT_F64);
    const plait_retina_predictions p =
        three_anchors(e, REALS(PLAIT_SHAPE(1, 3, 2), 3, 1, 4, 2, -9, 0));
    const plait_detections found = plait_retina_detections(
        p, 4, PLAIT_RETINA_DETECTIONS(.candidates = 3, .nms = PLAIT_NMS(.iou = 0.4)));
    plait_output(found.indices, "indices");
    plait_output(found.classes, "classes");
    plait_output(plait_slice(found.boxes, 1, 2, 4, 1), "boxes");
    example_step(e, 1);
    assert_values(e, "indices", 0, 1, 1, 2, -1);
    assert_values(e, "classes", 0, 0, 1, 1, -1);
    assert_values(e, "boxes", 1e-12, 20, 0, 30, 10, 0, 0, 0, 0);
    example_free(e);
}

/* ---- Masks ---- */

static example *mask_loss_for(double match, double class)
{
    example *e = example_new(PLAIT_F64);
    const plait_roi_targets targets = plait_roi_mask_targets(
        REALS(BOX_ROW(2), 1, 0, 3, 1, NAN, 0, -1, 0), AS(PLAIT_I32, ROW(2), match, PLAIT_IGNORED),
        AS(PLAIT_BOOL, PLAIT_SHAPE(1, 2, 1, 3), 1, 0, 1, 0, 1, 0), AS(PLAIT_I64, ROW(2), 0, class),
        PLAIT_ROI_MASK_TARGETS(.height = 1, .width = 2, .aligned = true));
    plait_output(targets.masks, "masks");
    plait_output(targets.classes, "classes");
    const plait_tensor logits = X(1, 2, 2, 1, 2), loss = plait_roi_mask_loss(logits, targets);
    plait_tensor gradient;
    plait_grad(loss, &logits, 1, &gradient);
    plait_output(loss, "loss");
    plait_output(gradient, "gradient");
    example_set(e, "x", (double[]){NAN, NAN, 0, log(3), NAN, NAN, NAN, INFINITY});
    example_step(e, 1);
    return e;
}

TEST(only_positive_regions_and_their_true_class_have_a_loss)
{
    example *e = mask_loss_for(1, 1);
    assert_values(e, "masks", 0, 1, 0, 0, 0);
    assert_values(e, "classes", 0, 1, -1);
    assert_values(e, "loss", 1e-12, (log(2) + log(4)) / 2);
    assert_values(e, "gradient", 1e-12, 0, 0, -0.25, 0.375, 0, 0, 0, 0);
    example_free(e);
    for (int match = -1; match <= 2; match += 3) {
        e = mask_loss_for(match, 1);
        assert_values(e, "loss", 0, 0);
        assert_values(e, "gradient", 0, 0, 0, 0, 0, 0, 0, 0, 0);
        example_free(e);
    }
    e = mask_loss_for(1, 2);
    assert_true(isnan(*example_read(e, "loss")));
    example_free(e);
}

TEST(a_mask_is_pasted_into_its_region_and_padding_nowhere)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor regions =
        REALS(BOX_ROW(4), 1, 0, 3, 1, 1, 0, 3, 1, 0.5, 0, 0.5, 1, NAN, 0, 3, 1);
    const plait_tensor logits = REALS(PLAIT_SHAPE(1, 4, 1, 1, 2), 0, log(3), NAN, 1, 1, 1, 1, 1);
    plait_output(plait_roi_mask_paste(logits, regions, AS(PLAIT_I32, ROW(4), 0, -1, 0, 0), 1, 4),
                 "y");
    example_step(e, 1);
    assert_values(e, "y", 1e-12, 0, 0.5, 0.75, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    example_free(e);
}

/* ---- A whole detector, on every device ---- */

static void build_detector(example *e, const void *unused)
{
    (void)unused;
    const plait_tensor images = MAP(2, 1, 20, 28), fine = X(2, 3, 5, 7);
    const plait_tensor stages[] = {fine, plait_average_pool(fine, NULL)};
    const plait_pyramid pyramid = plait_fpn(e->net, stages, 2, PLAIT_FPN(.channels = 4));
    const plait_retina_predictions p =
        plait_retina(e->net, images, pyramid.levels, 2, 3,
                     PLAIT_RETINA(.depth = 0, .anchor_size = 8, .scales = 1));

    const plait_shape each = PLAIT_SHAPE(2, 2);
    const plait_tensor boxes = REALS(PLAIT_SHAPE(2, 2, 4), 1.25, 2.5, 9.75, 11, 8.5, 3.25, 25, 18.5,
                                     NAN, NAN, NAN, NAN, 12.25, 6.5, 20, 17.25);
    const plait_tensor classes = AS(PLAIT_I32, each, 2, 0, -5, 1);
    const plait_tensor present = AS(PLAIT_BOOL, each, 1, 1, 0, 1);
    const plait_tensor masks = plait_abs(patterned(e, "masks", PLAIT_SHAPE(2, 2, 20, 28)));

    const plait_tensor features = plait_roi_align(
        pyramid.levels[0], boxes,
        PLAIT_ROI_ALIGN(.height = 2, .width = 2, .scale = 0.25, .present = present));
    const plait_tensor logits =
        plait_roi_mask(e->net, features, 3, PLAIT_ROI_MASK(.channels = 4, .depth = 0));
    const plait_roi_targets targets =
        plait_roi_mask_targets(boxes, AS(PLAIT_I32, each, 0, 1, -1, 1), masks, classes,
                               PLAIT_ROI_MASK_TARGETS(.height = 4, .width = 4));
    const plait_tensor box_loss =
        plait_retina_loss(p, boxes, classes, present, PLAIT_RETINA_LOSS(.giou_weight = 1));
    keep_gradients(e, plait_add(box_loss, plait_roi_mask_loss(logits, targets)));
    plait_output(plait_roi_mask_paste(logits, boxes, classes, 20, 28), "pasted");
    const plait_detections found = plait_retina_detections(p, 5, NULL);
    plait_output(found.boxes, "boxes");
    plait_output(found.indices, "indices");
}

TEST(the_cpu_agrees_with_the_reference)
{
    assert_agrees("cpu", PLAIT_F32, build_detector, NULL);
    if (sample_or_soak(false, true))
        assert_agrees("cpu", PLAIT_F64, build_detector, NULL);
}

TEST(the_simulated_gpu_agrees_with_the_reference)
{
    assert_agrees("cuda", PLAIT_F32, build_detector, NULL);
    assert_agrees("cuda", PLAIT_F64, build_detector, NULL);
}

static example *detector_under(plait_precision precision, const char *device)
{
    example *e = example_new(PLAIT_F32);
    plait_graph_set_precision(e->graph, precision);
    build_detector(e, NULL);
    example_fill(e);
    example_compile(e, device);
    example_step(e, 1);
    return e;
}

TEST(bf16_is_close)
{
    simulate(90);
    example *exact = detector_under(PLAIT_PRECISION_F32, "reference");
    example *rounded = detector_under(PLAIT_PRECISION_BF16, "cuda");
    assert_near(*example_read(rounded, "y") / *example_read(exact, "y"), 1, 0.01);
    const char *name = "grad.net.classification_head.cls_logits.weight";
    assert_near(relative_l2(PLAIT_F64, example_read(rounded, name), example_read(exact, name),
                            9 * 4 * 3 * 3),
                0, 0.02);
    example_free(exact);
    example_free(rounded);
}

/* ---- Refusals ---- */

#define LIST(...) (plait_tensor[]){__VA_ARGS__}, COUNT_OF(((plait_tensor[]){__VA_ARGS__}))
#define FPN(...) plait_fpn(e->net, LIST(X(1, 2, 4, 4)), PLAIT_FPN(__VA_ARGS__))

TEST(a_bad_pyramid_is_refused)
{
    REFUSED(FEATURE_DIM, "channels", FPN(.channels = 0));
    REFUSED(ARGUMENT, "extra_levels", FPN(.extra_levels = -1));
    REFUSED(LIMIT, "extra_levels", FPN(.extra_levels = PLAIT_MAX_ROI_LEVELS));
    REFUSED(ARGUMENT, "at least one stage", plait_fpn(e->net, NULL, 1, NULL));
    REFUSED(LIMIT, "9 stages", plait_fpn(e->net, (plait_tensor[9]){0}, 9, NULL));
    REFUSED(SHAPE, "finest", plait_fpn(e->net, LIST(MAP(1, 2, 4, 4), MAP(1, 2, 2, 5)), NULL));
    REFUSED(SHAPE, "2 images", plait_fpn(e->net, LIST(MAP(1, 2, 4, 4), MAP(2, 2, 2, 2)), NULL));
    REFUSED(SHAPE, "rank 4", plait_fpn(e->net, LIST(MAP(1, 16, 2)), NULL));
}

#define HEAD(levels, ...) plait_retina(e->net, MAP(1, 1, 8, 8), levels, __VA_ARGS__)
#define RETINA(...) HEAD(LIST(X(1, 2, 4, 4)), 3, PLAIT_RETINA(__VA_ARGS__))
#define LOSS(boxes, classes, ...)                                                                  \
    plait_retina_loss(three_anchors(e, X(1, 3, 2)), boxes, classes, (plait_tensor){0},             \
                      PLAIT_RETINA_LOSS(__VA_ARGS__))
#define INTEGERS(...) ZEROS(PLAIT_I32, __VA_ARGS__)

static void detect_with(example *e, int64_t first_level, int64_t sizes, int64_t candidates)
{
    plait_retina_predictions p = three_anchors(e, X(1, 3, 2));
    p.level_anchors[0] = first_level;
    p.sizes = MAP(1, sizes);
    plait_retina_detections(p, 1, PLAIT_RETINA_DETECTIONS(.candidates = candidates));
}

TEST(a_bad_retinanet_is_refused)
{
    REFUSED(CLASSES, "classes", HEAD(LIST(X(1, 2, 4, 4)), 0, NULL));
    REFUSED(SHAPE, "3 channels", HEAD(LIST(X(1, 2, 4, 4), MAP(1, 3, 2, 2)), 3, NULL));
    REFUSED(SHAPE, "at most their H and W", HEAD(LIST(X(1, 2, 4, 9)), 3, NULL));
    REFUSED(ARGUMENT, "depth", RETINA(.depth = -1));
    REFUSED(ARGUMENT, "prior", RETINA(.prior = 1));
    REFUSED(ARGUMENT, "anchor_size", RETINA(.anchor_size = NAN));
    REFUSED(ARGUMENT, "scales", RETINA(.scales = 0));
    REFUSED(ARGUMENT, "ratio", RETINA(.ratios = (double[]){0}, .ratio_count = 1));

    REFUSED(LOSS_WEIGHT, "l1_weight", LOSS(MAP(1, 2, 4), INTEGERS(1, 2), .l1_weight = -1));
    REFUSED(SHAPE, "boxes", LOSS(MAP(2, 2, 4), INTEGERS(2, 2), .unchecked = false));
    REFUSED(SHAPE, "classes", LOSS(MAP(1, 2, 4), INTEGERS(1, 3), .unchecked = false));
    REFUSED(PRECISION, "classes", LOSS(MAP(1, 2, 4), MAP(1, 2), .unchecked = false));
    REFUSED(SHAPE, "offsets", plait_retina_detections(three_anchors(e, X(1, 4, 2)), 1, NULL));

    REFUSED(SHAPE, "level_anchors", detect_with(e, 3, 2, 1));
    REFUSED(SHAPE, "level_anchors", detect_with(e, INT64_MIN, 2, 1));
    REFUSED(SHAPE, "sizes", detect_with(e, 2, 3, 1));
    REFUSED(ARGUMENT, "candidates", detect_with(e, 2, 2, 0));
}

#define MASK(...) plait_roi_mask(e->net, X(1, 2, 3, 4, 4), 3, PLAIT_ROI_MASK(__VA_ARGS__))
#define TARGETS(matches, masks, ...)                                                               \
    plait_roi_mask_targets(MAP(1, 2, 4), matches, masks, INTEGERS(1, 3),                           \
                           PLAIT_ROI_MASK_TARGETS(__VA_ARGS__))

TEST(bad_masks_are_refused)
{
    REFUSED(FEATURE_DIM, "channels", MASK(.channels = 0));
    REFUSED(ARGUMENT, "depth", MASK(.depth = 65));
    REFUSED(CLASSES, "classes", plait_roi_mask(e->net, X(1, 2, 3, 4, 4), 0, NULL));
    REFUSED(SHAPE, "rank 5", plait_roi_mask(e->net, X(2, 3, 4, 4), 3, NULL));
    REFUSED(SHAPE, "matches", TARGETS(INTEGERS(1, 3), MAP(1, 3, 8, 8), .samples = 0));
    REFUSED(SHAPE, "classes", TARGETS(INTEGERS(1, 2), MAP(1, 4, 8, 8), .samples = 0));
    REFUSED(IMAGE_SIZE, "height", TARGETS(INTEGERS(1, 2), MAP(1, 3, 8, 8), .height = 0));
    REFUSED(SHAPE, "[1,2,28,28]",
            plait_roi_mask_loss(X(1, 2, 3, 4, 4),
                                TARGETS(INTEGERS(1, 2), MAP(1, 3, 8, 8), .samples = 0)));
    REFUSED(IMAGE_SIZE, "width",
            plait_roi_mask_paste(X(1, 2, 3, 4, 4), MAP(1, 2, 4), INTEGERS(1, 2), 8, 0));
    REFUSED(SHAPE, "regions",
            plait_roi_mask_paste(X(1, 2, 3, 4, 4), MAP(1, 3, 4), INTEGERS(1, 2), 8, 8));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pyramid_passes_down_the_sum_before_its_convolution),
        cmocka_unit_test(every_class_starts_at_the_prior_and_levels_share_the_head),
        cmocka_unit_test(the_loss_leaves_out_padding_and_anchors_in_between),
        cmocka_unit_test(a_bad_truth_fails_the_step_unless_it_is_unchecked),
        cmocka_unit_test(detections_are_each_levels_best_and_are_clipped),
        cmocka_unit_test(only_positive_regions_and_their_true_class_have_a_loss),
        cmocka_unit_test(a_mask_is_pasted_into_its_region_and_padding_nowhere),
        cmocka_unit_test(the_cpu_agrees_with_the_reference),
        cmocka_unit_test(the_simulated_gpu_agrees_with_the_reference),
        cmocka_unit_test(bf16_is_close),
        cmocka_unit_test(a_bad_pyramid_is_refused),
        cmocka_unit_test(a_bad_retinanet_is_refused),
        cmocka_unit_test(bad_masks_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
