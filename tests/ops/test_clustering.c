/* Prototypes, Sinkhorn, KoLeo, k-means and whitening at their corners. `make parity` holds their
 * usual values against lightly and scikit-learn. */
#include <math.h>
#include <string.h>

#include "tests/ops/refusal.h"

static void assert_finite(example *e, const char *name, int count)
{
    const double *values = example_read(e, name);
    for (int i = 0; i < count; i++)
        assert_true(isfinite(values[i]));
}

/* ---- Distillation ---- */

enum { ROWS = 4, WIDTH = 3, PROTOTYPES = 9 };

/* Scores reach about 100, and so logits 2500. Both forms of the loss are built on them. */
static example *cold_distillation(plait_dtype dtype, const char *device)
{
    example *e = example_new(dtype);
    const plait_tensor x = given(e, PLAIT_SHAPE(ROWS, WIDTH));
    const plait_tensor teacher = patterned(e, "teacher", PLAIT_SHAPE(ROWS, WIDTH));
    const plait_tensor c = plait_scale(patterned(e, "c", PLAIT_SHAPE(PROTOTYPES, WIDTH)), 100);
    const plait_dino_loss_options *o =
        PLAIT_DINO_LOSS(.centre = plait_scale(patterned(e, "centre", PLAIT_SHAPE(PROTOTYPES)), 30));
    const plait_tensor losses[] = {
        plait_dino_loss(plait_matmul(x, plait_transpose(c)),
                        plait_matmul(teacher, plait_transpose(c)), o),
        plait_mean(plait_prototype_losses(x, c, plait_prototype_targets(teacher, c, c, o), 0.1),
                   PLAIT_ALL_AXES)};
    for (int i = 0; i < 2; i++) {
        plait_tensor gradient;
        plait_grad(losses[i], &x, 1, &gradient);
        plait_output(losses[i], i ? "tiled" : "whole");
        plait_output(gradient, i ? "tiled gradient" : "whole gradient");
    }
    example_fill(e);
    example_compile(e, device);
    example_step(e, 1);
    return e;
}

TEST(a_low_temperature_does_not_overflow)
{
    example *exact = cold_distillation(PLAIT_F64, "reference");
    example *e = cold_distillation(PLAIT_F32, "cpu");
    const double *loss = example_read(exact, "whole");
    const double *gradient = example_read(exact, "whole gradient");
    assert_true(*loss > 100);
    assert_true(relative_l2(PLAIT_F64, example_read(e, "whole"), loss, 1) < 1e-4);
    assert_true(relative_l2(PLAIT_F64, example_read(e, "tiled"), loss, 1) < 1e-4);
    assert_true(relative_l2(PLAIT_F64, example_read(e, "whole gradient"), gradient, ROWS * WIDTH) <
                1e-3);
    assert_true(relative_l2(PLAIT_F64, example_read(e, "tiled gradient"), gradient, ROWS * WIDTH) <
                1e-3);
    example_free(e);
    example_free(exact);
}

/* The scores alone would take 4 GiB. */
TEST(distilling_from_features_never_holds_the_scores)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor z = given(e, PLAIT_SHAPE(2, 8192, 16));
    const plait_tensor c = plait_prototypes(e->net, z, 65536);
    const plait_dino_loss_options *o = PLAIT_DINO_LOSS(.centre = plait_sinkhorn_centre(z, c, NULL));
    keep_gradients(e, plait_multi_crop_loss(z, c, plait_prototype_targets(z, c, c, o), 0.1));
    plait_plan *plan;
    assert_ok(
        plait_compile(e->graph, NULL, PLAIT_COMPILE(.device = "cpu", .memory = 64 << 20), &plan));
    plait_plan_free(plan);
    example_free(e);
}

TEST(the_centre_moves_after_it_is_used_and_only_by_counted_rows)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor z = reals(e, PLAIT_SHAPE(2, 2), (double[]){1, 2, 30, 40});
    const plait_tensor c = reals(e, PLAIT_SHAPE(2, 2), (double[]){1, 0, 1, 1});
    const plait_tensor step = plait_step_count(e->graph);
    const plait_tensor counted = plait_and(/* the first row, in the first step */
                                           plait_equal(plait_iota(e->graph, PLAIT_I64, 2), step),
                                           plait_less(step, plait_like(step, 1)));
    plait_output(plait_centre(e->net, z, c, PLAIT_CENTRE(.counted = counted)), "used");
    example_step(e, 1);
    assert_values(e, "used", 0, 0, 0);
    assert_values(e, "net.centre", 1e-12, 0.1, 0.3);
    example_step(e, 1);
    assert_values(e, "net.centre", 1e-12, 0.1, 0.3);
    example_free(e);
}

TEST(koleo_survives_equal_and_zero_rows)
{
    example *e = example_new(PLAIT_F32);
    keep_gradients(e, plait_koleo_loss(given(e, PLAIT_SHAPE(4, 2))));
    example_set(e, "x", (double[]){3, 4, 3, 4, 0, 0, 0, 0});
    example_compile(e, "cpu");
    example_step(e, 1);
    assert_finite(e, "y", 1);
    assert_true(*example_read(e, "y") > 8);
    assert_finite(e, "grad.x", 8);
    example_free(e);
}

/* ---- Sinkhorn ---- */

/* Less the global maximum, a whole row and a whole column of these would vanish in f32. */
static const double EXTREMES[] = {10, -10, 3, -4, -10, -10, -10, -10, 9, 10, -7, -4.1};

static example *balancing(plait_dtype dtype, const double *scores, const plait_sinkhorn_options *o)
{
    example *e = example_new(dtype);
    plait_output(plait_sinkhorn(given(e, PLAIT_SHAPE(3, 4)), o), "codes");
    example_set(e, "x", scores);
    example_compile(e, dtype == PLAIT_F32 ? "cpu" : "reference");
    return e;
}

TEST(sinkhorn_takes_scores_of_any_size)
{
    double plain[12];
    for (int i = 0; i < 12; i++)
        plain[i] = exp(EXTREMES[i] / 0.05);
    for (int round = 0; round < 3; round++) {
        for (int k = 0; k < 4; k++) {
            const double sum = plain[k] + plain[4 + k] + plain[8 + k];
            for (int i = k; i < 12; i += 4)
                plain[i] /= sum;
        }
        for (double *row = plain; row < plain + 12; row += 4) {
            const double sum = row[0] + row[1] + row[2] + row[3];
            for (int k = 0; k < 4; k++)
                row[k] /= sum;
        }
    }
    example *e = balancing(PLAIT_F32, EXTREMES, NULL);
    example_step(e, 1);
    check_values(example_read(e, "codes"), plain, 12, 1e-5, __FILE__, __LINE__);
    example_free(e);
}

TEST(a_tolerance_is_met_or_the_step_fails)
{
    const double scores[] = {0.9, 0.8, 0.1, 0, 0.9, 0.2, 0.3, 0.1, 0.7, 0.9, 0, 0.2};
    example *e = balancing(PLAIT_F64, scores, PLAIT_SINKHORN(.tolerance = 1e-9, .rounds = 9999));
    example_step(e, 1);
    const double *codes = example_read(e, "codes");
    for (int k = 0; k < 4; k++)
        assert_near(codes[k] + codes[4 + k] + codes[8 + k], 0.75, 1e-9);
    example_free(e);

    e = balancing(PLAIT_F64, scores, PLAIT_SINKHORN(.tolerance = 1e-9, .rounds = 4));
    assert_status(plait_plan_step(e->plan), PLAIT_E_SINKHORN, "after 4 rounds");
    example_free(e);
}

TEST(a_bad_sum_gives_nan_or_fails_a_checked_step)
{
    const double bad[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        const double scores[12] = {[1] = bad[i], [5] = bad[i], [9] = bad[i]};
        example *e = balancing(PLAIT_F64, scores, NULL);
        example_step(e, 1);
        assert_true(isnan(*example_read(e, "codes")));
        example_free(e);
        e = balancing(PLAIT_F64, scores, PLAIT_SINKHORN(.checked = true));
        assert_status(plait_plan_step(e->plan), PLAIT_E_SINKHORN, "zero or not finite");
        example_free(e);
    }
}

/* A batch may well have no masked patch. */
TEST(if_no_row_is_counted_all_are)
{
    for (int checked = 0; checked < 2; checked++) {
        example *e = example_new(PLAIT_F64);
        const plait_tensor z = patterned(e, "z", PLAIT_SHAPE(3, 2));
        const plait_tensor none =
            plait_broadcast(plait_scalar(e->graph, PLAIT_BOOL, 0), PLAIT_SHAPE(3));
        const plait_sinkhorn_options *o = PLAIT_SINKHORN(.counted = none, .checked = checked);
        const plait_sinkhorn_options *all = PLAIT_SINKHORN(.checked = checked);
        plait_output(plait_sub(plait_sinkhorn_centre(z, z, o), plait_sinkhorn_centre(z, z, all)),
                     "centre");
        plait_output(plait_sub(plait_sinkhorn(z, o), plait_sinkhorn(z, all)), "change");
        example_step(e, 1);
        assert_values(e, "centre", 1e-12, 0, 0, 0);
        assert_values(e, "change", 1e-12, 0, 0, 0, 0, 0, 0);
        example_free(e);
    }
}

/* ---- Refusals ---- */

#define Y(...) plait_broadcast(plait_scalar(e->graph, PLAIT_F32, 1), PLAIT_SHAPE(__VA_ARGS__))

TEST(bad_settings_are_refused)
{
    REFUSED(PROTOTYPES, "prototypes is 1, but must be at least 2",
            plait_prototypes(e->net, X(2, 3), 1));
    REFUSED(PROTOTYPES, "prototypes is 1", plait_sinkhorn(X(2, 1), NULL));
    REFUSED(PROTOTYPES, "prototypes is 1", plait_dino_loss(X(2, 1), Y(2, 1), NULL));
    REFUSED(PROJECTION_DIM, "width is 0", plait_dino_head(e->net, X(2, 3), 4, 0, NULL));
    REFUSED(TEMPERATURE, "epsilon is 0", plait_sinkhorn(X(2, 3), PLAIT_SINKHORN(.epsilon = 0)));
    REFUSED(TEMPERATURE, "epsilon is inf",
            plait_sinkhorn_centre(X(2, 3), Y(2, 3), PLAIT_SINKHORN(.epsilon = INFINITY)));
    REFUSED(ARGUMENT, "rounds is 0", plait_sinkhorn(X(2, 3), PLAIT_SINKHORN(.rounds = 0)));
    REFUSED(ARGUMENT, "rounds is 101", plait_sinkhorn(X(2, 3), PLAIT_SINKHORN(.rounds = 101)));
    REFUSED(ARGUMENT, "tolerance is nan",
            plait_sinkhorn(X(2, 3), PLAIT_SINKHORN(.tolerance = NAN)));
    REFUSED(PRECISION, "counted is f32", plait_sinkhorn(X(2, 3), PLAIT_SINKHORN(.counted = Y(2))));
    REFUSED(SHAPE, "counted is [3]", plait_sinkhorn(X(2, 3), PLAIT_SINKHORN(.counted = Y(3))));
    REFUSED(TEMPERATURE, "teacher_temperature is -1",
            plait_dino_loss(X(2, 3), Y(2, 3), PLAIT_DINO_LOSS(.teacher_temperature = -1)));
    REFUSED(TEMPERATURE, "temperature is nan",
            plait_prototype_losses(X(2, 3), Y(4, 3), Y(2, 3), NAN));
    REFUSED(SHAPE, "centre is [2]",
            plait_dino_loss(X(2, 3), Y(2, 3), PLAIT_DINO_LOSS(.centre = Y(2))));
    REFUSED(SHAPE, "prototypes are 2 wide",
            plait_prototype_targets(X(2, 3), Y(4, 2), Y(4, 2), NULL));
    REFUSED(CROP_COUNT, "views is 1", plait_multi_crop_loss(X(1, 2, 3), Y(4, 3), Y(1, 2, 3), 0.1));
    REFUSED(CROP_COUNT, "at least 3", plait_multi_crop_loss(X(2, 2, 3), Y(4, 3), Y(3, 2, 3), 0.1));
    REFUSED(MOMENTUM, "momentum is 1.5",
            plait_centre(e->net, X(2, 3), Y(4, 3), PLAIT_CENTRE(.momentum = 1.5)));
    REFUSED(BATCH, "neighbours is 1", plait_koleo_loss(X(1, 3)));
}

/* ---- On the host ---- */

#define REFERENCE .compile = PLAIT_COMPILE(.device = "reference")

enum { POINTS = 12 };
/* Groups of eight, two and two, so far from 0 that f32 could not tell their squares apart. */
static const float LINE[POINTS] = {1e5F,     1e5F + 1, 1e5F + 2,  1e5F + 3,  1e5F + 4,  1e5F + 5,
                                   1e5F + 6, 1e5F + 7, 1e5F + 20, 1e5F + 21, 1e5F + 40, 1e5F + 41};

static void assert_sizes(const int32_t *labels, int least, int most)
{
    int sizes[3] = {0};
    for (int i = 0; i < POINTS; i++)
        sizes[labels[i]]++;
    for (int k = 0; k < 3; k++)
        assert_in_range(sizes[k], least, most);
}

TEST(kmeans_finds_groups_far_from_the_origin)
{
    float centres[] = {LINE[0], LINE[7] + 9, LINE[11]};
    int32_t labels[POINTS];
    assert_ok(plait_kmeans(LINE, POINTS, 1, 3,
                           PLAIT_KMEANS(.resume = true, .compile = PLAIT_COMPILE(.device = "cpu")),
                           centres, labels));
    assert_memory_equal(centres, ((float[]){1e5F + 3.5F, 1e5F + 20.5F, 1e5F + 40.5F}),
                        sizeof centres);
    assert_memory_equal(labels, ((int32_t[]){0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 2}), sizeof labels);
}

TEST(an_empty_cluster_splits_another)
{
    for (uint64_t seed = 0; seed < 8; seed++) {
        float centres[] = {LINE[0], 0, 0};
        int32_t labels[POINTS];
        assert_ok(plait_kmeans(LINE, POINTS, 1, 3,
                               PLAIT_KMEANS(.resume = true, .seed = seed, REFERENCE), centres,
                               labels));
        assert_sizes(labels, 1, POINTS);
    }
    const float same[POINTS] = {0};
    assert_ok(plait_kmeans(same, POINTS, 1, 3, PLAIT_KMEANS(REFERENCE), NULL, NULL));
}

TEST(the_seed_picks_the_first_centres)
{
    float centres[3][3];
    for (uint64_t run = 0; run < 3; run++)
        assert_ok(plait_kmeans(LINE, POINTS, 1, 3,
                               PLAIT_KMEANS(.rounds = 0, .seed = run / 2, REFERENCE), centres[run],
                               NULL));
    assert_memory_equal(centres[0], centres[1], sizeof *centres);
    assert_memory_not_equal(centres[0], centres[2], sizeof *centres);
}

TEST(balanced_clusters_have_equal_sizes)
{
    float centres[] = {LINE[0], LINE[8], LINE[11]};
    int32_t labels[POINTS];
    const plait_sinkhorn_options *balance =
        PLAIT_SINKHORN(.epsilon = 5, .tolerance = 1e-3, .rounds = 9999);
    assert_ok(plait_kmeans(LINE, POINTS, 1, 3,
                           PLAIT_KMEANS(.resume = true, .balance = balance, REFERENCE), centres,
                           labels));
    assert_sizes(labels, 4, 4);
}

TEST(whitening_leaves_an_axis_without_variance_at_zero)
{
    const float points[] = {1, 2, 2, 4, 3, 6};
    float y[6];
    assert_ok(plait_whiten(points, 3, 2, 2, PLAIT_WHITEN(REFERENCE), y));
    for (int i = 0; i < 6; i++)
        assert_near(y[i], ((double[]){-1, 0, 0, 0, 1, 0})[i], 1e-6);
}

static bool cancel(void *task, const char *name, int64_t done, int64_t total)
{
    (void)total;
    return strcmp(name, task) != 0 || done == 0;
}

TEST(bad_points_are_refused)
{
    float y[POINTS] = {0};
    assert_status(plait_kmeans(LINE, POINTS, 1, 13, NULL, y, NULL), PLAIT_E_PROTOTYPES,
                  "clusters is 13, but must be within [2, 12]");
    assert_status(plait_kmeans(LINE, POINTS, 1, 1, NULL, y, NULL), PLAIT_E_PROTOTYPES, "is 1");
    assert_status(plait_kmeans(LINE, 0, 1, 2, NULL, y, NULL), PLAIT_E_EMPTY, "count is 0");
    assert_status(plait_kmeans(LINE, 2, 0, 2, NULL, y, NULL), PLAIT_E_FEATURE_DIM, "width is 0");
    assert_status(plait_kmeans(LINE, INT64_MAX, 4, 2, NULL, y, NULL), PLAIT_E_LIMIT,
                  "count * width");
    assert_status(plait_kmeans(NULL, 2, 1, 2, NULL, y, NULL), PLAIT_E_ARGUMENT, "points is NULL");
    assert_status(plait_kmeans(LINE, 2, 1, 2, PLAIT_KMEANS(.resume = true), NULL, NULL),
                  PLAIT_E_ARGUMENT, "centres is NULL");
    assert_status(plait_whiten((float[]){0, 1, NAN, 3}, 2, 2, 1, NULL, y), PLAIT_E_NON_FINITE,
                  "element 0 of row 1");
    assert_status(plait_whiten(LINE, 6, 2, 3, NULL, y), PLAIT_E_FEATURE_DIM, "components is 3");
    assert_status(plait_whiten(LINE, 1, 2, 1, NULL, y), PLAIT_E_BATCH, "count is 1");
    const plait_compile_options *stopping =
        PLAIT_COMPILE(.device = "reference",
                      .hooks = PLAIT_HOOKS(.context = "kmeans", .progress = cancel));
    assert_status(plait_kmeans(LINE, POINTS, 1, 3, PLAIT_KMEANS(.compile = stopping), y, NULL),
                  PLAIT_E_CANCELLED, "kmeans");
    assert_true(y[0] == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_low_temperature_does_not_overflow),
        cmocka_unit_test(distilling_from_features_never_holds_the_scores),
        cmocka_unit_test(the_centre_moves_after_it_is_used_and_only_by_counted_rows),
        cmocka_unit_test(koleo_survives_equal_and_zero_rows),
        cmocka_unit_test(sinkhorn_takes_scores_of_any_size),
        cmocka_unit_test(a_tolerance_is_met_or_the_step_fails),
        cmocka_unit_test(a_bad_sum_gives_nan_or_fails_a_checked_step),
        cmocka_unit_test(if_no_row_is_counted_all_are),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(kmeans_finds_groups_far_from_the_origin),
        cmocka_unit_test(an_empty_cluster_splits_another),
        cmocka_unit_test(the_seed_picks_the_first_centres),
        cmocka_unit_test(balanced_clusters_have_equal_sizes),
        cmocka_unit_test(whitening_leaves_an_axis_without_variance_at_zero),
        cmocka_unit_test(bad_points_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
