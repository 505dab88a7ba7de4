/* Geometry, anchors and average precision. make parity holds them to torchvision and COCO. */
#include "tests/ops/boxes.h"

static const plait_tensor NONE;

TEST(corners_become_centres_and_back)
{
    example *e = example_new(PLAIT_F64);
    plait_output(plait_box_centres(BOXES(1, 2, 5, 10)), "centres");
    plait_output(plait_box_corners(BOXES(3, 6, 4, 8)), "corners");
    example_step(e, 1);
    assert_values(e, "centres", 0, 3, 6, 4, 8);
    assert_values(e, "corners", 0, 1, 2, 5, 10);
    example_free(e);
}

TEST(overlaps_add_nothing_to_a_side)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor a = BOXES(0, 0, 2, 2), b = BOXES(0, 0, 2, 2, 1, 1, 3, 3, 3, 3, 4, 4);
    plait_output(plait_iou(a, b), "iou");
    plait_output(plait_pairwise_giou(b, a), "giou");
    assert_int_equal(plait_dim(plait_pairwise_iou(b, a), 1), 3);
    example_step(e, 1);
    assert_values(e, "iou", 1e-15, 1, 1.0 / 7, 0);
    assert_values(e, "giou", 1e-15, 1, 1.0 / 7 - 2.0 / 9, -11.0 / 16);
    example_free(e);
}

TEST(empty_boxes_leave_everything_finite)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor x = given(e, PLAIT_SHAPE(4, 4));
    const plait_tensor offsets =
        plait_encode_boxes(plait_reshape(x, PLAIT_SHAPE(4, 1, 4)), x, NULL);
    const plait_tensor giou = plait_reshape(plait_pairwise_giou(x, x), PLAIT_SHAPE(4, 4, 1));
    keep_gradients(e, plait_sum(plait_add(offsets, giou), PLAIT_ALL_AXES));
    plait_output(giou, "giou");
    example_set(e, "x", LIST(double, 0, 0, 0, 0, 1, 0, 1, 5, 9, 9, 9, 9, 0, 0, 900, 900));
    example_compile(e, "cpu");
    example_step(e, 1);
    assert_values(e, "giou", 0, 0, -1, -1, 0);
    assert_true(isfinite(*example_read(e, "y")));
    for (int i = 0; i < 16; i++)
        assert_true(isfinite(example_read(e, "grad.x")[i]));
    example_free(e);
}

TEST(decoding_undoes_encoding_up_to_a_limit)
{
    example *e = example_new(PLAIT_F64);
    const plait_offsets_options *o = PLAIT_OFFSETS(.centre_weight = 10, .size_weight = 5);
    const plait_tensor anchor = BOXES(0, 0, 2, 4);
    const plait_tensor offsets = plait_encode_boxes(BOXES(0, 1, 4, 5, 0, 0, 2000, 4), anchor, o);
    plait_output(offsets, "offsets");
    plait_output(plait_decode_boxes(offsets, anchor, o), "boxes");
    example_step(e, 1);
    assert_values(e, "offsets", 1e-12, 5, 2.5, 5 * log(2), 0);
    assert_values(e, "boxes", 1e-12, 0, 1, 4, 5, 937.5, 0, 1062.5, 4);
    example_free(e);
}

/* ---- Anchors ---- */

TEST(anchors_go_by_row_column_ratio_and_size)
{
    example *e = example_new(PLAIT_F64);
    const plait_anchors_options *o =
        PLAIT_ANCHORS(.sizes = LIST(double, 5, 8), .size_count = 2, .ratios = LIST(double, 1, 4),
                      .ratio_count = 2, .vertical_stride = 100);
    const plait_tensor all = plait_anchors(ZEROS(PLAIT_F64, 1, 1, 2, 3), 10, o);
    plait_output(all, "cell");
    plait_output(plait_slice(all, 0, 8, 24, 4), "firsts");
    plait_output(plait_anchors(ZEROS(PLAIT_F64, 1, 1, 1, 1), 8, NULL), "usual");
    example_step(e, 1);
    assert_values(e, "cell", 0, -2, -2, 2, 2, -4, -4, 4, 4, -1, -5, 1, 5, -2, -8, 2, 8);
    assert_values(e, "firsts", 0, 18, -2, 22, 2, -2, 98, 2, 102, 8, 98, 12, 102);
    assert_values(e, "usual", 0, -23, -11, 23, 11, -16, -16, 16, 16, -11, -23, 11, 23);
    example_free(e);
}

TEST(each_anchor_gets_a_box_or_is_background_or_ignored)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor anchors =
        BOXES(0, 0, 5, 1, 0, 0, 4, 1, 0, 0, 3, 1, 20, 0, 21, 1, 7, 7, 8, 8);
    const plait_tensor boxes = BOXES(NAN, 0, 5, 1, 0, 0, 10, 1, 20, 0, 30, 1, 90, 90, 99, 99);
    const plait_tensor present = FLAGS(0, 1, 1, 1);
    plait_output(plait_match_anchors(anchors, boxes, present, NULL), "usual");
    plait_output(
        plait_match_anchors(anchors, boxes, present, PLAIT_MATCH_ANCHORS(.low_quality = false)),
        "strict");
    plait_output(plait_match_anchors(anchors, boxes, FLAGS(0, 0, 0, 0),
                                     PLAIT_MATCH_ANCHORS(.low = 0, .high = 0)),
                 "no_box");
    example_step(e, 1);
    assert_values(e, "usual", 0, 1, PLAIT_IGNORED, PLAIT_BACKGROUND, 2, PLAIT_BACKGROUND);
    assert_values(e, "strict", 0, 1, -2, -1, -1, -1);
    assert_values(e, "no_box", 0, -1, -1, -1, -1, -1);
    example_free(e);
}

#define MATCHED_TO(...) plait_match_anchors(BOXES(0, 0, 4, 4), BOXES(__VA_ARGS__), NONE, NULL)

TEST(a_bad_box_fails_the_matching)
{
    FAILS(BOX, "at [0, 1]", MATCHED_TO(2, 2, 2, 2, NAN, 0, 4, 4));
    FAILS(BOX, "at [0, 0]", MATCHED_TO(0, 4, 4, 0));
}

static void build_detector(example *e, const void *context)
{
    (void)context;
    const plait_tensor anchors = plait_anchors(ZEROS(e->dtype, 1, 1, 3, 5), 0.6, NULL);
    const plait_tensor truth = boxes_from(e, patterned(e, "truth", PLAIT_SHAPE(2, 3, 4)));
    const plait_tensor boxes = plait_decode_boxes(given(e, PLAIT_SHAPE(2, 45, 4)), anchors, NULL);
    plait_output(plait_match_anchors(boxes, truth, NONE, NULL), "matches");
    keep_gradients(e, plait_pairwise_giou(boxes, truth));
}

TEST(the_back_ends_agree_with_the_reference)
{
    assert_agrees("cpu", PLAIT_F32, build_detector, NULL);
    assert_agrees("cuda", PLAIT_F32, build_detector, NULL);
    assert_agrees("cuda", PLAIT_F64, build_detector, NULL);
}

#define ANCHORS(...) plait_anchors(X(1, 1, 2, 2), 8, PLAIT_ANCHORS(__VA_ARGS__))
#define MATCHED(present, ...)                                                                      \
    plait_match_anchors(ZEROS(PLAIT_F32, 5, 4), X(2, 3, 4), present,                               \
                        PLAIT_MATCH_ANCHORS(__VA_ARGS__))

TEST(bad_shapes_and_settings_are_refused)
{
    REFUSED(SHAPE, "a box has 4", plait_box_centres(X(2, 5)));
    REFUSED(PRECISION, "centres", plait_box_corners(ZEROS(PLAIT_I32, 4)));
    REFUSED(ARGUMENT, "b is not", plait_iou(X(4), NONE));
    REFUSED(SHAPE, "", plait_giou(X(2, 4), ZEROS(PLAIT_F32, 3, 4)));
    REFUSED(SHAPE, "rank", plait_pairwise_iou(X(4), X(4)));
    REFUSED(ARGUMENT, "size_weight",
            plait_encode_boxes(X(4), X(4), PLAIT_OFFSETS(.size_weight = 0)));
    REFUSED(ARGUMENT, "growth", plait_decode_boxes(X(4), X(4), PLAIT_OFFSETS(.growth = NAN)));
    REFUSED(ARGUMENT, "stride", plait_anchors(X(1, 1, 2, 2), 0, NULL));
    REFUSED(ARGUMENT, "a ratio", ANCHORS(.ratios = LIST(double, 1, -1), .ratio_count = 2));
    REFUSED(ARGUMENT, "NULL", ANCHORS(.size_count = 1));
    REFUSED(LIMIT, "anchors", ANCHORS(.sizes = LIST(double, 1), .size_count = SIZE_MAX));
    REFUSED(ARGUMENT, "low", MATCHED(NONE, .low = 0.6));
    REFUSED(SHAPE, "present", MATCHED(ZEROS(PLAIT_BOOL, 2, 4), .low = 0));
    REFUSED(PRECISION, "present", MATCHED(ZEROS(PLAIT_U8, 2, 3), .low = 0));
}

/* ---- Average precision ---- */

/* Two images. Class 0 has three objects, found as right, repeated, right; class 7's is missed. */
static float true_boxes[2][3][4] = {{{0, 0, 4, 4}, {NAN}, {5, 5, 9, 9}},
                                    {{0, 0, 4, 4}, {0, 0, 4, 4}, {NAN}}};
static float found_boxes[2][2][4] = {{{0, 0, 4, 3}, {0, 0, 4, 4}}, {{0, 0, 4, 2}, {0, 0, 1, 1}}};
static const plait_objects truth = {true_boxes[0][0], LIST(int32_t, 0, -1, 0, 0, 7, -1),
                                    .images = 2, .slots = 3};
static const plait_objects found = {found_boxes[0][0], LIST(int32_t, 0, 0, 0, 3),
                                    LIST(float, 0.9f, 0.8f, 0.7f, 1), .images = 2, .slots = 2};

static double scored(plait_objects a, plait_objects b,
                     const plait_average_precision_options *options)
{
    double precision = NAN;
    assert_ok(plait_average_precision(a, b, options, &precision));
    return precision;
}

TEST(precision_is_averaged_over_recalls_and_classes)
{
    const double first = (34 + 33 * 2.0 / 3) / 101;
    assert_near(scored(found, truth, PLAIT_AVERAGE_PRECISION(.only_class = 0)), first, 1e-12);
    assert_near(scored(found, truth, NULL), first / 2, 1e-12);
    assert_near(scored(found, truth, PLAIT_AVERAGE_PRECISION(.iou = 0.8)), 34 * 0.5 / 101 / 2,
                1e-12);
    assert_near(scored((plait_objects){.images = 2}, truth, NULL), 0, 0);

    plait_objects crowded = truth; /* both of the first image's detections now count for nothing */
    crowded.crowds = LIST(uint8_t, 1, 0, 0, 0, 0, 0);
    assert_near(scored(found, crowded, PLAIT_AVERAGE_PRECISION(.only_class = 0)), 51.0 / 101,
                1e-12);

    const float overlaps[] = {1, NAN, 0, 0, NAN, 0.7f, 1, NAN, NAN, NAN, NAN, NAN};
    plait_objects masks = found;
    masks.boxes = NULL;
    assert_near(scored(masks, truth, PLAIT_AVERAGE_PRECISION(.overlaps = overlaps, .iou = 0.7)),
                0.5, 1e-12);
}

#define UNSCORED(status, words, change, ...)                                                       \
    do {                                                                                           \
        plait_objects a = found, b = truth;                                                        \
        change;                                                                                    \
        assert_status(                                                                             \
            plait_average_precision(a, b, PLAIT_AVERAGE_PRECISION(__VA_ARGS__), &(double){0}),     \
            PLAIT_E_##status, words);                                                              \
    } while (0)

static void *no_memory(void *context, size_t bytes, size_t alignment)
{
    (void)context, (void)bytes, (void)alignment;
    return NULL;
}

TEST(sets_that_cannot_be_scored_are_refused)
{
    UNSCORED(EMPTY, "no true object", (void)0, .only_class = 3);
    UNSCORED(ARGUMENT, "iou", (void)0, .iou = NAN);
    UNSCORED(SHAPE, "images", a.images = 1, .iou = 0.5);
    UNSCORED(LIMIT, "slots", b.slots = INT64_MAX, .iou = 0.5);
    UNSCORED(ARGUMENT, "found has no scores", a.scores = NULL, .iou = 0.5);
    UNSCORED(NON_FINITE, "detection 0 of image 1", a.scores = LIST(float, 1, 1, NAN, 1), .iou = 1);
    UNSCORED(NON_FINITE, "an overlap", (void)0, .overlaps = (float[12]){NAN});
    UNSCORED(NON_FINITE, "true box 1 of image 0", b.classes = (int32_t[6]){0}, .iou = 0.5);
    UNSCORED(BOX, "detection 1 of image 0", a.boxes = (float[16]){[4] = 1}, .iou = 0.5);
    UNSCORED(MEMORY, "", (void)0, .allocator = &(plait_allocator){.allocate = no_memory});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(corners_become_centres_and_back),
        cmocka_unit_test(overlaps_add_nothing_to_a_side),
        cmocka_unit_test(empty_boxes_leave_everything_finite),
        cmocka_unit_test(decoding_undoes_encoding_up_to_a_limit),
        cmocka_unit_test(anchors_go_by_row_column_ratio_and_size),
        cmocka_unit_test(each_anchor_gets_a_box_or_is_background_or_ignored),
        cmocka_unit_test(a_bad_box_fails_the_matching),
        cmocka_unit_test(the_back_ends_agree_with_the_reference),
        cmocka_unit_test(bad_shapes_and_settings_are_refused),
        cmocka_unit_test(precision_is_averaged_over_recalls_and_classes),
        cmocka_unit_test(sets_that_cannot_be_scored_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
