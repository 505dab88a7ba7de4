/* The losses that compare two views, where they tend to go wrong. `make parity` has their values.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/ops/example.h"
#include "tests/support/rng.h"

/* ---- Hard inputs ---- */

enum { ROWS = 8, WIDTH = 3, ELEMENTS = ROWS * WIDTH };

static plait_tensor half(plait_tensor x, int which)
{
    return plait_slice(x, 0, which * ROWS / 2, (which + 1) * ROWS / 2, 1);
}

static plait_tensor contrastive_losses(plait_tensor x, double temperature)
{
    const plait_tensor a = half(x, 0), b = half(x, 1);
    const plait_tensor moco =
        plait_moco_loss(a, b, plait_l2_normalize(x), PLAIT_MOCO_LOSS(.temperature = temperature));
    return plait_add(
        plait_add(plait_ntxent_loss(x, temperature), moco),
        plait_add(plait_infonce_loss(a, b, temperature), plait_mocov3_loss(x, x, temperature)));
}

/* Logits reach 50, the most that NT-Xent takes without a running maximum, and then 200. */
TEST(low_temperatures_overflow_nothing)
{
    const double temperatures[] = {0.02, 0.005};
    for (size_t t = 0; t < COUNT_OF(temperatures); t++) {
        example *both[] = {example_new(PLAIT_F32), example_new(PLAIT_F64)};
        for (int i = 0; i < 2; i++) {
            example *e = both[i];
            keep_gradients(e,
                           contrastive_losses(given(e, PLAIT_SHAPE(ROWS, WIDTH)), temperatures[t]));
            example_fill(e);
            example_compile(e, e->dtype == PLAIT_F32 ? "cpu" : "reference");
            example_step(e, 1);
        }
        assert_near(*example_read(both[0], "y") / *example_read(both[1], "y"), 1, 1e-5);
        assert_near(relative_l2(PLAIT_F64, example_read(both[0], "grad.x"),
                                example_read(both[1], "grad.x"), ELEMENTS),
                    0, 1e-4);
        example_free(both[0]);
        example_free(both[1]);
    }
}

TEST(zero_and_equal_rows_leave_everything_finite)
{
    static const double inputs[][ELEMENTS] = {{0}, {0, 0, 0, 1, 2, 0, 1, 2, 0, 1e-30}};
    example *e = example_new(PLAIT_F32);
    const plait_tensor x = given(e, PLAIT_SHAPE(ROWS, WIDTH)), a = half(x, 0), b = half(x, 1);
    const plait_tensor cells = plait_reshape(x, PLAIT_SHAPE(2, -1, WIDTH));
    const plait_tensor no_pairs =
        plait_broadcast(plait_scalar(e->graph, PLAIT_BOOL, 0), PLAIT_SHAPE(1, ROWS / 2, ROWS / 2));
    const plait_tensor losses[] = {
        plait_simsiam_loss(x, x),
        plait_barlow_loss(a, b, 0.005),
        plait_vicreg_loss(a, b, NULL),
        plait_pixpro_loss(plait_propagate(cells, cells), cells, no_pairs),
        plait_pixpro_loss(cells, cells, plait_not(no_pairs)),
    };
    plait_tensor sum = contrastive_losses(x, 0.1);
    for (size_t i = 0; i < COUNT_OF(losses); i++)
        sum = plait_add(sum, losses[i]);
    keep_gradients(e, sum);
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        example_set(e, "x", inputs[i]);
        example_step(e, 1);
        assert_true(isfinite(*example_read(e, "y")));
        const double *gradient = example_read(e, "grad.x");
        for (int j = 0; j < ELEMENTS; j++)
            assert_true(isfinite(gradient[j]));
    }
    example_free(e);
}

TEST(moco_is_zero_until_its_queue_has_a_key)
{
    example *e = example_new(PLAIT_F32);
    const plait_tensor keys = reals(e, PLAIT_SHAPE(1, 2), (double[]){0, 1});
    const plait_tensor queue = plait_queue(e->net, keys, 5, PLAIT_QUEUE(.empty = true));
    keep_gradients(e, plait_moco_loss(given(e, PLAIT_SHAPE(1, 2)), keys, queue,
                                      PLAIT_MOCO_LOSS(.filled = plait_queue_filled(e->net, 5))));
    example_set(e, "x", (double[]){3, 4});
    example_compile(e, "cpu");
    for (int held = 0; held < 3; held++) {
        example_step(e, 1);
        assert_values(e, "y", 1e-6, log(1 + held));
        assert_values(e, "grad.x", 1e-6, 0, 0);
    }
    example_free(e);
}

/* Were ties to count, a collapsed network would score 1. */
TEST(top1_counts_only_outright_wins)
{
    example *e = example_new(PLAIT_F32);
    const plait_shape shape = PLAIT_SHAPE(4, 2);
    plait_output(plait_infonce_top1(reals(e, shape, (double[]){1, 0, 0, 1, 0, 1, 9, 1}),
                                    reals(e, shape, (double[]){5, 1, 0, 2, 0, 2, -1, 0})),
                 "y");
    example_compile(e, "cpu");
    example_step(e, 1);
    assert_values(e, "y", 0, 0.25);
    example_free(e);
}

/* ---- Large batches ---- */

enum { LARGE_WIDTH = 128, KINDS = 97 };

static const double LARGE_TEMPERATURE = 0.2;

static double arena_mib(const example *e)
{
    plait_plan *plan;
    const char *text;
    char *unit;
    assert_ok(plait_compile(e->graph, NULL, PLAIT_COMPILE(.device = "cpu"), &plan));
    assert_ok(plait_plan_dump(plan, PLAIT_FORMAT_TEXT, &text));
    assert_contains(text, "an arena of ");
    const double size = strtod(strstr(text, "an arena of ") + strlen("an arena of "), &unit);
    assert_memory_equal(unit, " MiB", 4);
    plait_plan_free(plan);
    return size;
}

static void keep_loss(plait_tensor loss, plait_tensor x)
{
    plait_tensor gradient;
    plait_grad(loss, &x, 1, &gradient);
    plait_output(loss, "y");
    plait_output(gradient, "gradient");
}

/* The logits of each would take 1 to 4 GiB. */
TEST(logits_never_exist_whole)
{
    for (int kind = 0; kind < 4; kind++) {
        example *e = example_new(PLAIT_F32);
        const plait_tensor x = given(e, PLAIT_SHAPE(2 * 16384, LARGE_WIDTH));
        const plait_tensor a = plait_slice(x, 0, 0, 16384, 1), b = plait_flip(a, 1);
        const plait_tensor losses[] = {
            plait_ntxent_loss(x, 0.1),
            plait_add(plait_infonce_loss(a, b, 0.1), plait_infonce_top1(a, b)),
            plait_moco_loss(a, b, x, NULL),
            plait_mocov3_loss(x, x, 0.2),
        };
        keep_loss(losses[kind], x);
        assert_near(arena_mib(e), 0, 150);
        example_free(e);
    }
}

/* Each row is one of a few unit vectors, so sums over the rows are short sums over the kinds. */
typedef struct {
    double vectors[KINDS][LARGE_WIDTH], logits[KINDS][KINDS];
    double counts[KINDS], totals[KINDS]; /* of rows; of exp(logit) over a row's others */
    double pulls[KINDS][LARGE_WIDTH];    /* the gradient of the sum of all log(total) */
} population;

static double dot(const double *a, const double *b)
{
    double sum = 0;
    for (int d = 0; d < LARGE_WIDTH; d++)
        sum += a[d] * b[d];
    return sum;
}

static void draw_vectors(population *p, rng *r)
{
    for (int k = 0; k < KINDS; k++) {
        for (int d = 0; d < LARGE_WIDTH; d++)
            p->vectors[k][d] = rng_uniform(r, -1, 1);
        const double length = sqrt(dot(p->vectors[k], p->vectors[k]));
        for (int d = 0; d < LARGE_WIDTH; d++)
            p->vectors[k][d] /= length;
    }
}

static void sum_over_kinds(population *p)
{
    for (int k = 0; k < KINDS; k++)
        for (int m = 0; m < KINDS; m++) {
            p->logits[k][m] = dot(p->vectors[k], p->vectors[m]) / LARGE_TEMPERATURE;
            p->totals[k] += (p->counts[m] - (m == k)) * exp(p->logits[k][m]);
        }
    for (int k = 0; k < KINDS; k++)
        for (int m = 0; m < KINDS; m++) {
            const double weight = (p->counts[m] - (m == k)) * exp(p->logits[k][m]) *
                                  (1 / p->totals[k] + 1 / p->totals[m]);
            for (int d = 0; d < LARGE_WIDTH; d++)
                p->pulls[k][d] += weight * p->vectors[m][d] / LARGE_TEMPERATURE;
        }
}

/* Of the sum of the rows' losses, for a row of kind k whose other view is of kind m. */
static void row_gradient(const population *p, int k, int m, double *gradient)
{
    for (int d = 0; d < LARGE_WIDTH; d++)
        gradient[d] = p->pulls[k][d] - 2 * p->vectors[m][d] / LARGE_TEMPERATURE;
    const double along = dot(gradient, p->vectors[k]);
    for (int d = 0; d < LARGE_WIDTH; d++)
        gradient[d] -= along * p->vectors[k][d];
}

TEST(ntxent_is_right_in_every_row_of_a_large_batch)
{
    const int pairs = sample_or_soak(601, 16384), rows = 2 * pairs;
    population *p = checked_calloc(1, sizeof *p);
    int *kinds = checked_calloc(rows, sizeof *kinds);
    double(*x)[LARGE_WIDTH] = checked_calloc(rows, sizeof *x);
    rng r = {1};
    draw_vectors(p, &r);
    for (int i = 0; i < rows; i++) {
        do
            kinds[i] = (int)rng_uniform(&r, 0, KINDS);
        while (i >= pairs && kinds[i] == kinds[i - pairs]); /* or the gradient nearly cancels */
        p->counts[kinds[i]]++;
        memcpy(x[i], p->vectors[kinds[i]], sizeof *x);
    }
    sum_over_kinds(p);

    example *e = example_new(PLAIT_F32);
    const plait_tensor z = given(e, PLAIT_SHAPE(rows, LARGE_WIDTH));
    keep_loss(plait_scale(plait_ntxent_loss(z, LARGE_TEMPERATURE), rows), z);
    example_set(e, "x", (const double *)x);
    example_compile(e, "cpu");
    example_step(e, 1);

    const double *gradient = example_read(e, "gradient");
    double loss = 0, expected[LARGE_WIDTH];
    for (int i = 0; i < rows; i++, gradient += LARGE_WIDTH) {
        const int k = kinds[i], m = kinds[(i + pairs) % rows];
        loss += log(p->totals[k]) - p->logits[k][m];
        row_gradient(p, k, m, expected);
        assert_near(relative_l2(PLAIT_F64, gradient, expected, LARGE_WIDTH), 0, 1e-4);
    }
    assert_near(*example_read(e, "y") / loss, 1, 1e-5);
    example_free(e);
    free(x);
    free(kinds);
    free(p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(low_temperatures_overflow_nothing),
        cmocka_unit_test(zero_and_equal_rows_leave_everything_finite),
        cmocka_unit_test(moco_is_zero_until_its_queue_has_a_key),
        cmocka_unit_test(top1_counts_only_outright_wins),
        cmocka_unit_test(logits_never_exist_whole),
        cmocka_unit_test(ntxent_is_right_in_every_row_of_a_large_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
