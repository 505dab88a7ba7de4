/* NMS and Soft-NMS. make parity holds NMS to torchvision's. */
#include "tests/ops/boxes.h"
#include "tests/support/rng.h"

static void keep(plait_detections found)
{
    plait_output(found.boxes, "boxes");
    plait_output(found.scores, "scores");
    plait_output(found.classes, "classes");
    plait_output(found.indices, "indices");
}

/* The first has an IoU of 1/2 with the second and 3/4 with the third, and those have 2/3. */
#define NESTED BOXES(0, 0, 4, 1, 0, 0, 2, 1, 0, 0, 3, 1)

TEST(only_an_iou_above_the_threshold_drops_a_box_and_only_in_its_class)
{
    example *e = example_new(PLAIT_F32);
    keep(plait_nms(NESTED, ROW(3, -1, 2), 4, NULL));
    plait_output(plait_nms(NESTED, ROW(-0.0, 0, 0), 3, NULL).indices, "ties");
    plait_output(
        plait_nms(NESTED, ROW(3, 1, 2), 3, PLAIT_NMS(.classes = INTEGERS(0, 9, 256))).classes,
        "apart");
    plait_output(plait_nms(NESTED, ROW(0.05, 1, -INFINITY), 2, PLAIT_NMS(.floor = 0.05)).indices,
                 "floor");
    example_step(e, 1);
    assert_values(e, "indices", 0, 0, 1, -1, -1);
    assert_values(e, "classes", 0, 0, 0, -1, -1);
    assert_values(e, "scores", 0, 3, -1, 0, 0);
    assert_values(e, "boxes", 0, 0, 0, 4, 1, 0, 0, 2, 1, 0, 0, 0, 0);
    assert_values(e, "ties", 0, 0, 1, -1);
    assert_values(e, "apart", 0, 0, 256, 9);
    assert_values(e, "floor", 0, 1, -1);
    example_free(e);
}

TEST(padding_may_hold_anything_and_an_image_may_be_all_padding)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor boxes = BOXES(NAN, 0, 0, 0, 1, 1, 2, 2), scores = ROW(NAN, 1);
    keep(plait_nms(plait_concat(boxes, boxes, 0), plait_concat(scores, scores, 0), 1,
                   PLAIT_NMS(.present = plait_concat(FLAGS(0, 0), FLAGS(0, 1), 0))));
    example_step(e, 1);
    assert_values(e, "indices", 0, -1, 1);
    assert_values(e, "boxes", 0, 0, 0, 0, 0, 1, 1, 2, 2);
    example_free(e);
}

TEST(soft_suppression_lowers_scores_and_picks_again)
{
    example *e = example_new(PLAIT_F64);
    keep(plait_nms(NESTED, ROW(1, 0.6, 0.9), 3, PLAIT_SOFT_NMS()));
    plait_output(
        plait_nms(NESTED, ROW(1, 0.6, 0.9), 3,
                  PLAIT_SOFT_NMS(.suppression = PLAIT_SUPPRESS_LINEAR, .iou = 0.5, .floor = 0.1))
            .scores,
        "linear");
    plait_output(
        plait_nms(NESTED, ROW(1, 0.6, 0.9), 3, PLAIT_SOFT_NMS(.classes = INTEGERS(0, 0, 1))).scores,
        "apart");
    example_step(e, 1);
    assert_values(e, "indices", 0, 0, 1, 2);
    assert_values(e, "scores", 1e-15, 1, 0.6 * exp(-0.5), 0.9 * exp(-9.0 / 8 - 8.0 / 9));
    assert_values(e, "linear", 0, 1, 0.6, 0);
    assert_values(e, "apart", 1e-15, 1, 0.9, 0.6 * exp(-0.5));
    example_free(e);
}

/* ---- Against the plain way ---- */

enum { COUNT = 400, CLASSES = 3, ALL = COUNT * CLASSES };

static double plain_iou(const double *a, const double *b)
{
    const double shared =
        fmax(0, fmin(a[2], b[2]) - fmax(a[0], b[0])) * fmax(0, fmin(a[3], b[3]) - fmax(a[1], b[1]));
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
}

/* Writes the places in `scores` that are kept, and gives their count. It uses the scores up. */
static int plain_nms(double boxes[][4], double *scores, const plait_nms_options *o, int *kept)
{
    int count = 0;
    for (int round = 0; round < o->candidates; round++) {
        int best = 0;
        for (int i = 0; i < ALL; i++)
            best = scores[i] > scores[best] ? i : best;
        bool stays = scores[best] > o->floor;
        for (int i = 0; i < count && stays; i++)
            stays = kept[i] % CLASSES != best % CLASSES ||
                    !(plain_iou(boxes[kept[i] / CLASSES], boxes[best / CLASSES]) > o->iou);
        if (stays)
            kept[count++] = best;
        scores[best] = -INFINITY;
    }
    return count;
}

/* Small whole numbers give ties, empty boxes, and IoUs that equal the threshold. */
static void draw_scene(rng *r, double boxes[][4], double *scores)
{
    const double unit = RNG_PICK(r, LIST(double, 1, 0x1p-30, 0x1p60));
    const int64_t room = RNG_PICK(r, LIST(int64_t, 0, 9, 60)), side = rng_between(r, 3, 40);
    for (int i = 0; i < 2 * COUNT; i++) {
        double *start = &boxes[i / 2][i % 2];
        start[0] = unit * (double)rng_between(r, -room, room);
        start[2] = start[0] + unit * (double)rng_between(r, 0, side);
    }
    if (rng_chance(r, 0.2))
        boxes[0][2] = 1e6 * unit;
    const double slope = RNG_PICK(r, LIST(double, 0, 0, 0.37, -1e-9));
    for (int i = 0; i < ALL; i++)
        scores[i] = (double)rng_between(r, -30, 30) + slope * i;
}

TEST(it_keeps_what_the_plain_way_keeps)
{
    rng r = {1};
    for (int scene = 0; scene < sample_or_soak(100, 5000); scene++) {
        double boxes[COUNT][4], scores[ALL];
        draw_scene(&r, boxes, scores);
        plait_nms_options o = *PLAIT_NMS(.floor = -INFINITY);
        o.iou = RNG_PICK(&r, LIST(double, 0, 0.1, 0.25, 0.5, 0.5, 0.75, 0.99, 1));
        o.floor = RNG_PICK(&r, LIST(double, -INFINITY, -3, 25));
        o.candidates = RNG_PICK(&r, LIST(int64_t, 1, 40, 300, ALL, ALL));
        const int most = RNG_PICK(&r, LIST(int, 30, ALL + 1));
        example *e = example_new(PLAIT_F64);
        keep(plait_nms(reals(e, PLAIT_SHAPE(1, COUNT, 4), boxes[0]),
                       reals(e, PLAIT_SHAPE(1, COUNT, CLASSES), scores), most, &o));
        example_step(e, 1);
        const double *indices = example_read(e, "indices"), *classes = example_read(e, "classes");
        int kept[ALL];
        const int count = plain_nms(boxes, scores, &o, kept);
        for (int i = 0; i < most; i++)
            if (i < count ? indices[i] * CLASSES + classes[i] != kept[i] : indices[i] != -1)
                fail_with("in scene %d, detection %d is box %g", scene, i, indices[i]);
        example_free(e);
    }
}

static void build_detections(example *e, const void *context)
{
    (void)context;
    const plait_tensor boxes = boxes_from(e, given(e, PLAIT_SHAPE(2, 30, 4)));
    keep(plait_nms(boxes, patterned(e, "scores", PLAIT_SHAPE(2, 30, 2)), 9, PLAIT_NMS(.iou = 0.7)));
}

TEST(the_back_ends_agree_with_the_reference)
{
    assert_agrees("cpu", PLAIT_F32, build_detections, NULL);
    assert_agrees("cuda", PLAIT_F32, build_detections, NULL);
}

#define SUPPRESSED(...) plait_nms(NESTED, ROW(1, 2, 3), 2, PLAIT_NMS(__VA_ARGS__))

TEST(bad_boxes_scores_and_settings_are_named)
{
    FAILS(BOX, "box 1 of image 0 is (0, 2, 1, 1)",
          plait_nms(BOXES(0, 0, 0, 0, 0, 2, 1, 1), ROW(1, 0), 1, PLAIT_NMS(.floor = 0)).indices);
    FAILS(NON_FINITE, "box 0 of", plait_nms(BOXES(0, 0, INFINITY, 1), ROW(1), 1, NULL).indices);
    FAILS(NON_FINITE, "score of box 2 of image 0",
          plait_nms(NESTED, ROW(1, 1, NAN), 1, NULL).boxes);
    FAILS(NON_FINITE, "is inf", plait_nms(NESTED, ROW(1, INFINITY, 1), 1, NULL).boxes);
    FAILS(CLASSES, "box 1 of", SUPPRESSED(.classes = INTEGERS(0, -1, 0)).boxes);
    FAILS(CLASSES, "4294967296", SUPPRESSED(.classes = INTEGERS(0, 0x1p32, 0)).boxes);
    REFUSED(SHAPE, "scores", plait_nms(NESTED, ROW(1, 2), 1, NULL));
    REFUSED(ARGUMENT, "most", plait_nms(NESTED, ROW(1, 2, 3), 0, NULL));
    REFUSED(LIMIT, "scores", plait_nms(NESTED, ZEROS(PLAIT_F32, 1, 3, INT32_MAX), 1, NULL));
    REFUSED(SHAPE, "classes",
            plait_nms(NESTED, X(1, 3, 2), 1, PLAIT_NMS(.classes = INTEGERS(0, 0, 0))));
    REFUSED(PRECISION, "classes", SUPPRESSED(.classes = ROW(0, 0, 0)));
    REFUSED(ARGUMENT, "iou", SUPPRESSED(.iou = 50));
    REFUSED(ARGUMENT, "sigma", SUPPRESSED(.sigma = 0));
    REFUSED(ARGUMENT, "floor", SUPPRESSED(.floor = NAN));
    REFUSED(ARGUMENT, "Soft-NMS needs", SUPPRESSED(.suppression = PLAIT_SUPPRESS_LINEAR));
    REFUSED(ARGUMENT, "suppression", SUPPRESSED(.suppression = 3));
    REFUSED(ARGUMENT, "candidates", SUPPRESSED(.candidates = -1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_iou_above_the_threshold_drops_a_box_and_only_in_its_class),
        cmocka_unit_test(padding_may_hold_anything_and_an_image_may_be_all_padding),
        cmocka_unit_test(soft_suppression_lowers_scores_and_picks_again),
        cmocka_unit_test(it_keeps_what_the_plain_way_keeps),
        cmocka_unit_test(the_back_ends_agree_with_the_reference),
        cmocka_unit_test(bad_boxes_scores_and_settings_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
