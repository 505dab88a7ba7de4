/* DETR and dropout. python/parity/detr.py holds their values against transformers'. */
#include <math.h>
#include <string.h>

#include "graph/graph.h"
#include "tests/ops/agreement.h"
#include "tests/ops/refusal.h"

enum { IMAGES = 2, SLOTS = 2, QUERIES = 3, CLASSES = 2, WIDTH = 4, SIDE = 16 };

#define TINY(...)                                                                                  \
    PLAIT_DETR(.width = WIDTH, .heads = 2, .hidden = WIDTH, .encoder_depth = 1,                    \
               .decoder_depth = 2, .queries = QUERIES, __VA_ARGS__)
#define CANVAS ZEROS(PLAIT_U8, IMAGES, 1, SIDE, SIDE)
#define MAP_SHAPE PLAIT_SHAPE(IMAGES, 3, 2, 2)

typedef struct {
    double boxes[IMAGES][SLOTS][4];
    int64_t classes[IMAGES][SLOTS];
    bool present[IMAGES][SLOTS];
} truth;

static const truth SOME = {
    .boxes = {{{1, 2, 7, 9}, {3, 3, 8, 15}}, {{NAN, 0, -INFINITY, 0}, {2, 1, 12, 6}}},
    .classes = {{1, 0}, {-7, 1}},
    .present = {{true, true}, {false, true}},
};

static plait_tensor mixed_sizes(example *e)
{
    return plait_constant(e->graph, PLAIT_I32, PLAIT_SHAPE(IMAGES, 2), (int32_t[]){16, 8, 7, 13});
}

static plait_tensor loss_for(example *e, plait_detr_predictions p, const truth *t,
                             const plait_detr_loss_options *options)
{
    return plait_detr_loss(
        p, reals(e, PLAIT_SHAPE(IMAGES, SLOTS, 4), (const double *)t->boxes),
        plait_constant(e->graph, PLAIT_I64, PLAIT_SHAPE(IMAGES, SLOTS), t->classes),
        plait_constant(e->graph, PLAIT_BOOL, PLAIT_SHAPE(IMAGES, SLOTS), t->present), options);
}

/* One layer's, from the parameter "x", which starts at zero. */
static plait_detr_predictions free_predictions(example *e)
{
    const plait_tensor x = given(e, PLAIT_SHAPE(1, IMAGES, QUERIES, CLASSES + 5));
    return (plait_detr_predictions){plait_slice(x, -1, 4, CLASSES + 5, 1),
                                    plait_sigmoid(plait_slice(x, -1, 0, 4, 1)), mixed_sizes(e)};
}

/* ---- Dropout ---- */

TEST(dropout_keeps_the_mean_and_draws_anew)
{
    enum { COUNT = 4000 };
    example *e = example_new(PLAIT_F64);
    const plait_tensor ones = plait_shift(ZEROS(PLAIT_F64, 4, COUNT / 4), 1);
    plait_output(plait_dropout(e->net, ones, 0.25), "y");
    example_step(e, 1);
    const double *first = example_read(e, "y");
    example_step(e, 1);
    const double *second = example_read(e, "y");
    int dropped = 0, twice = 0, in_two_rows = 0;
    for (int i = 0; i < COUNT; i++) {
        assert_true(first[i] == 0 || first[i] == 1 / 0.75);
        dropped += first[i] == 0;
        twice += first[i] == 0 && second[i] == 0;
        in_two_rows += first[i] == 0 && first[(i + COUNT / 4) % COUNT] == 0;
    }
    assert_in_range(dropped, 900, 1100);
    assert_in_range(twice, 190, 310);
    assert_in_range(in_two_rows, 190, 310);
    example_free(e);
}

TEST(dropout_is_off_outside_training)
{
    example *e = example_new(PLAIT_F32);
    plait_scope_set(e->net, PLAIT_SCOPE_TRAINING, 0);
    assert_int_equal(plait_dropout(e->net, X(2, 3), 0.5).id, X(2, 3).id);
    example_free(e);
}

/* ---- The network ---- */

/* The first image covers the map's left column, and the rest of its map is NaN. */
TEST(a_padded_image_gives_what_it_gives_alone)
{
    example *e = example_new(PLAIT_F64);
    double *cells = pattern(e, "map", plait_shape_count(MAP_SHAPE));
    for (int i = 1; i < 12; i += 2)
        cells[i] = NAN;
    const plait_tensor map = reals(e, MAP_SHAPE, cells);
    const plait_detr_predictions padded =
        plait_detr(e->net, CANVAS, map, CLASSES, TINY(.dropout = 0, .sizes = mixed_sizes(e)));
    const plait_detr_predictions alone =
        plait_detr(e->net, ZEROS(PLAIT_U8, 1, 1, SIDE, SIDE / 2),
                   plait_slice(plait_slice(map, 0, 0, 1, 1), 3, 0, 1, 1), CLASSES,
                   TINY(.dropout = 0, .auxiliary = false));
    plait_output(plait_detr_detections(padded).boxes, "padded");
    plait_output(plait_detr_detections(alone).boxes, "alone");
    keep_gradients(e, padded.logits);
    example_fill(e);
    example_step(e, 1);
    assert_same_values(e, "padded", "alone", (size_t)QUERIES * 4);
    assert_true(isfinite(example_read(e, "grad.net.input_projection.weight")[0]));
    example_free(e);
}

static void training_step(example *e, const void *options)
{
    plait_detr_options o = *(const plait_detr_options *)options;
    o.sizes = mixed_sizes(e);
    const plait_detr_predictions p = plait_detr(e->net, CANVAS, given(e, MAP_SHAPE), CLASSES, &o);
    plait_output(plait_detr_detections(p).boxes, "boxes");
    keep_gradients(e, loss_for(e, p, &SOME, NULL));
}

static void loss_alone(example *e, const void *unused)
{
    (void)unused;
    keep_gradients(e, loss_for(e, free_predictions(e), &SOME, NULL));
}

/* Compiling the whole network takes seconds. */
TEST(the_cpu_agrees)
{
    assert_agrees("cpu", PLAIT_F32, loss_alone, NULL);
    for (int pre_norm = 0; pre_norm < sample_or_soak(0, 2); pre_norm++)
        assert_agrees("cpu", pre_norm ? PLAIT_F32 : PLAIT_F64, training_step,
                      TINY(.pre_norm = pre_norm));
}

TEST(the_simulated_gpu_agrees)
{
    assert_agrees("cuda", PLAIT_F32, training_step, TINY());
    if (sample_or_soak(0, 1))
        assert_agrees("cuda", PLAIT_F64, training_step, TINY(.pre_norm = true));
}

static double loss_under(plait_precision precision)
{
    example *e = example_new(PLAIT_F32);
    plait_graph_set_precision(e->graph, precision);
    training_step(e, TINY());
    example_fill(e);
    example_compile(e, sample_or_soak(0, 1) ? "cpu" : "reference");
    example_step(e, 1);
    const double loss = *example_read(e, "y");
    example_free(e);
    return loss;
}

TEST(bf16_is_close)
{
    assert_near(loss_under(PLAIT_PRECISION_BF16) / loss_under(PLAIT_PRECISION_F32), 1, 0.02);
}

/* ---- The loss ---- */

/* The padding's NaN would stop every step, if it reached the loss or a gradient. */
TEST(training_finds_each_box_once)
{
    for (int greedy = 0; greedy < 2; greedy++) {
        example *e = example_new(PLAIT_F64);
        const plait_detr_predictions p = free_predictions(e);
        const plait_detections found = plait_detr_detections(p);
        plait_output(found.boxes, "boxes");
        plait_output(found.scores, "scores");
        plait_output(found.classes, "classes");
        plait_minimize(
            loss_for(e, p, &SOME, PLAIT_DETR_LOSS(.match = PLAIT_MATCH(.greedy = greedy))),
            PLAIT_ADAM(.lr = 0.2,
                       .schedule = plait_schedule(e->graph, PLAIT_SCHEDULE(.steps = 99))));
        example_step(e, 100);
        const double *scores = example_read(e, "scores");
        for (int i = 0; i < IMAGES * QUERIES; i++)
            assert_near(scores[i], i % QUERIES < 2 - i / QUERIES, 0.1);
        for (int i = 0; i < 4; i++)
            assert_near(example_read(e, "boxes")[4 * QUERIES + i], SOME.boxes[1][1][i], 0.1);
        assert_near(example_read(e, "classes")[QUERIES], 1, 0);
        example_free(e);
    }
}

TEST(a_batch_without_boxes_has_only_the_class_term)
{
    truth none = SOME;
    memset(none.present, 0, sizeof none.present);
    example *e = example_new(PLAIT_F64);
    plait_output(loss_for(e, free_predictions(e), &none, NULL), "loss");
    keep_gradients(e,
                   loss_for(e, free_predictions(e), &none, PLAIT_DETR_LOSS(.no_object_weight = 0)));
    example_step(e, 1);
    assert_values(e, "loss", 1e-12, log(CLASSES + 1));
    assert_values(e, "y", 0, 0);
    assert_values(e, "grad.x", 0, 0, 0, 0, 0, 0, 0, 0);
    example_free(e);
}

TEST(all_layers_share_one_host_node)
{
    example *e = example_new(PLAIT_F32);
    training_step(e, TINY());
    int hosts = 0;
    for (uint32_t id = 0; id < e->graph->nodes.count; id++)
        hosts += e->graph->nodes.at[id].kind == NODE_HOST;
    assert_int_equal(hosts, 1);
    example_free(e);
}

static void assert_step_fails(const truth *t, double logit, plait_status status, const char *words)
{
    example *e = example_new(PLAIT_F32);
    plait_detr_predictions p = free_predictions(e);
    p.logits = plait_shift(p.logits, logit);
    plait_output(loss_for(e, p, t, NULL), "loss");
    example_compile(e, "reference");
    assert_status(plait_plan_step(e->plan), status, words);
    example_free(e);
}

TEST(bad_data_is_a_named_error)
{
    assert_step_fails(&SOME, NAN, PLAIT_E_NON_FINITE, "cost");
    const int64_t classes[] = {-1, CLASSES, INT64_C(1) << 32};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        truth t = SOME;
        t.classes[1][1] = classes[i];
        assert_step_fails(&t, 0, PLAIT_E_CLASSES, "box 1 of image 1");
    }
    truth t = SOME;
    t.boxes[0][1][3] = 2;
    assert_step_fails(&t, 0, PLAIT_E_BOX, "box 1 of image 0");
    t.boxes[0][1][3] = INFINITY;
    assert_step_fails(&t, 0, PLAIT_E_NON_FINITE, "box 1 of image 0");
}

/* ---- Refusals ---- */

#define DETR(classes, ...)                                                                         \
    plait_detr(e->net, CANVAS, given(e, MAP_SHAPE), classes, TINY(__VA_ARGS__))
#define LOSS(...) loss_for(e, free_predictions(e), &SOME, PLAIT_DETR_LOSS(__VA_ARGS__))
#define LOSS_OF(...) plait_detr_loss(free_predictions(e), __VA_ARGS__, NULL)
#define PREDICTIONS(...) ((plait_detr_predictions){__VA_ARGS__})

TEST(the_network_refuses_bad_settings)
{
    REFUSED(ARGUMENT, "rate is 1", plait_dropout(e->net, X(2, 3), 1));
    REFUSED(ARGUMENT, "memory_positions",
            plait_multi_head(e->net, X(2, 4), 1, PLAIT_MULTI_HEAD(.memory_positions = X(2, 4))));
    REFUSED(SHAPE, NULL,
            plait_multi_head(e->net, X(2, 4), 1,
                             PLAIT_MULTI_HEAD(.positions = ZEROS(PLAIT_F32, 3, 2, 4))));
    REFUSED(CLASSES, "classes is 0", DETR(0));
    REFUSED(EMBED_DIM, "width is 6", DETR(1, .width = 6));
    REFUSED(HEAD_COUNT, "heads is 0", DETR(1, .heads = 0));
    REFUSED(HEAD_SPLIT, "heads is 3", DETR(1, .heads = 3));
    REFUSED(FEATURE_DIM, "hidden is 0", DETR(1, .hidden = 0));
    REFUSED(ARGUMENT, "encoder_depth is -1", DETR(1, .encoder_depth = -1));
    REFUSED(ARGUMENT, "decoder_depth is 0", DETR(1, .decoder_depth = 0));
    REFUSED(ARGUMENT, "queries is 0", DETR(1, .queries = 0));
    REFUSED(ARGUMENT, "dropout is nan", DETR(1, .dropout = NAN));
    REFUSED(SHAPE, "sizes is [1,2]", DETR(1, .sizes = ZEROS(PLAIT_I32, 1, 2)));
    REFUSED(SHAPE, "the map has 3 samples", plait_detr(e->net, CANVAS, X(3, 1, 1, 1), 1, NULL));
}

TEST(the_loss_refuses_bad_settings)
{
    const plait_tensor all = {0};
    REFUSED(LOSS_WEIGHT, "l1_weight is -1", LOSS(.l1_weight = -1));
    REFUSED(LOSS_WEIGHT, "no_object_weight is inf", LOSS(.no_object_weight = INFINITY));
    REFUSED(LOSS_WEIGHT, "giou_weight is nan", LOSS(.cost = PLAIT_DETR_COST(.giou_weight = NAN)));
    REFUSED(SHAPE, "boxes", LOSS_OF(ZEROS(PLAIT_F32, 3, 1, 4), ZEROS(PLAIT_I32, 3, 1), all));
    REFUSED(SHAPE, "classes", LOSS_OF(ZEROS(PLAIT_F32, 2, 1, 4), ZEROS(PLAIT_I32, 2, 2), all));
    REFUSED(PRECISION, "classes", LOSS_OF(ZEROS(PLAIT_F32, 2, 1, 4), ZEROS(PLAIT_F32, 2, 1), all));
    REFUSED(CLASSES, "logits",
            plait_detr_detections(
                PREDICTIONS(X(1, 2, 3, 1), ZEROS(PLAIT_F32, 1, 2, 3, 4), mixed_sizes(e))));
    REFUSED(SHAPE, "centres",
            plait_detr_detections(
                PREDICTIONS(X(1, 2, 3, 2), ZEROS(PLAIT_F32, 1, 2, 1, 4), mixed_sizes(e))));
    REFUSED(ARGUMENT, "sizes",
            plait_detr_detections(PREDICTIONS(X(1, 2, 3, 4), X(1, 2, 3, 4), all)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dropout_keeps_the_mean_and_draws_anew),
        cmocka_unit_test(dropout_is_off_outside_training),
        cmocka_unit_test(a_padded_image_gives_what_it_gives_alone),
        cmocka_unit_test(the_cpu_agrees),
        cmocka_unit_test(the_simulated_gpu_agrees),
        cmocka_unit_test(bf16_is_close),
        cmocka_unit_test(training_finds_each_box_once),
        cmocka_unit_test(a_batch_without_boxes_has_only_the_class_term),
        cmocka_unit_test(all_layers_share_one_host_node),
        cmocka_unit_test(bad_data_is_a_named_error),
        cmocka_unit_test(the_network_refuses_bad_settings),
        cmocka_unit_test(the_loss_refuses_bad_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
