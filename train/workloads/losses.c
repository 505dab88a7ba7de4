/* Workloads without weights: losses on given inputs, each written as its formula reads. */
#include <stdio.h>

#include "plait/plait.h"
#include "train/workloads/workload.h"

/* An input of one row for each sample. */
static plait_tensor rows(workload *w, const char *name, int64_t width, input_draw draw)
{
    return workload_input(w, name, PLAIT_SHAPE(w->recipe->batch, width), draw);
}

static void finish(workload *w, plait_tensor loss, const plait_tensor *inputs, size_t count)
{
    enum { MOST_GRADIENTS = 2 };
    workload_report(w, loss, "loss");
    if (!w->backward)
        return;
    plait_tensor gradients[MOST_GRADIENTS];
    plait_grad(loss, inputs, count, gradients);
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "gradient%zu", i);
        plait_output(gradients[i], name);
    }
}

static plait_tensor square(plait_tensor x)
{
    return plait_mul(x, x);
}

static plait_tensor total(plait_tensor x)
{
    return plait_sum(x, PLAIT_ALL_AXES);
}

/* The sum of products of each column of `a` with each of `b`, divided by `count`. */
static plait_tensor moments(plait_tensor a, plait_tensor b, int64_t count)
{
    return plait_scale(plait_matmul(plait_transpose(a), b), 1 / (double)count);
}

static plait_tensor on_diagonal(plait_tensor matrix)
{
    const plait_tensor columns = plait_iota(matrix.graph, PLAIT_I32, plait_dim(matrix, 0));
    return plait_equal(columns, plait_reshape(columns, PLAIT_SHAPE(-1, 1)));
}

static plait_tensor centred(plait_tensor z)
{
    return plait_sub(z, plait_batch_mean(z, PLAIT_AXES(0)));
}

void build_ntxent(workload *w)
{
    const plait_tensor z =
        workload_input(w, "projections", PLAIT_SHAPE(2 * w->recipe->batch, 128), DRAW_NORMAL);
    finish(w, plait_ntxent_loss(z, w->recipe->temperature), &z, 1);
}

void build_moco(workload *w)
{
    const plait_tensor queries = rows(w, "queries", 128, DRAW_NORMAL);
    const plait_tensor keys = rows(w, "keys", 128, DRAW_UNIT_ROWS);
    const plait_tensor queue = workload_input(w, "queue", PLAIT_SHAPE(65536, 128), DRAW_UNIT_ROWS);
    const plait_tensor q = plait_scale(plait_l2_normalize(queries), 1 / 0.2);
    const plait_tensor positive = plait_sum(plait_mul(q, keys), PLAIT_AXES(1));
    const plait_tensor negatives = plait_matmul(q, plait_transpose(queue));
    const plait_tensor labels =
        plait_broadcast(plait_scalar(w->graph, PLAIT_I32, 0), PLAIT_SHAPE(w->recipe->batch));
    finish(w, plait_cross_entropy(plait_concat(positive, negatives, 1), labels), &queries, 1);
}

static plait_tensor standardised(plait_tensor z)
{
    const plait_tensor variance = plait_batch_variance(z, PLAIT_AXES(0));
    return plait_div(centred(z), plait_sqrt(plait_shift(variance, 1e-5)));
}

void build_barlow(workload *w)
{
    plait_tensor z[2];
    z[0] = rows(w, "first", 256, DRAW_NORMAL);
    z[1] = rows(w, "second", 256, DRAW_NORMAL);
    const plait_tensor c = moments(standardised(z[0]), standardised(z[1]), w->recipe->batch);
    const plait_tensor terms =
        plait_where(on_diagonal(c), square(plait_shift(c, -1)), plait_scale(square(c), 0.005));
    finish(w, total(terms), z, 2);
}

/* One view's half of the variance term, and its covariance term. */
static plait_tensor vicreg_spread(plait_tensor z)
{
    const plait_tensor c = moments(centred(z), centred(z), plait_dim(z, 0) - 1);
    const plait_tensor zero = plait_like(c, 0);
    const plait_tensor variance = plait_sum(plait_where(on_diagonal(c), c, zero), PLAIT_AXES(1));
    const plait_tensor hinge =
        plait_relu(plait_sub(plait_like(c, 1), plait_sqrt(plait_shift(variance, 1e-4))));
    const plait_tensor covariance =
        plait_sum(plait_where(on_diagonal(c), zero, square(c)), PLAIT_AXES(1));
    return plait_mean(plait_add(plait_scale(hinge, 25.0 / 2), covariance), PLAIT_ALL_AXES);
}

void build_vicreg(workload *w)
{
    plait_tensor z[2];
    z[0] = rows(w, "first", 256, DRAW_NORMAL);
    z[1] = rows(w, "second", 256, DRAW_NORMAL);
    const plait_tensor invariance = plait_batch_mean(square(plait_sub(z[0], z[1])), PLAIT_ALL_AXES);
    const plait_tensor spread = plait_add(vicreg_spread(z[0]), vicreg_spread(z[1]));
    finish(w, plait_add(plait_scale(invariance, 25), spread), z, 2);
}

void build_mae(workload *w)
{
    const plait_shape patches = PLAIT_SHAPE(w->recipe->batch, 196, 768);
    const plait_tensor prediction = workload_input(w, "prediction", patches, DRAW_NORMAL);
    const plait_tensor target = workload_input(w, "target", patches, DRAW_NORMAL);
    const plait_tensor mask = rows(w, "mask", 196, DRAW_MASK);
    const plait_tensor errors = plait_mean(square(plait_sub(prediction, target)), PLAIT_AXES(2));
    const plait_tensor masked = plait_mul(plait_flatten(errors), mask);
    finish(w, plait_div(total(masked), total(mask)), &prediction, 1);
}

void build_dino(workload *w)
{
    enum { PROTOTYPES = 65536 };
    const plait_tensor student = rows(w, "student", PROTOTYPES, DRAW_COSINES);
    const plait_tensor teacher = rows(w, "teacher", PROTOTYPES, DRAW_COSINES);
    const plait_tensor centre = workload_input(w, "centre", PLAIT_SHAPE(PROTOTYPES), DRAW_COSINES);
    const plait_tensor targets =
        plait_exp(plait_log_softmax(plait_scale(plait_sub(teacher, centre), 1 / 0.04)));
    finish(w, plait_cross_entropy(plait_scale(student, 1 / 0.1), targets), &student, 1);
}

/* The rounds refine two vectors of factors, and the matrix is scaled once, at the end. */
void build_sinkhorn(workload *w)
{
    enum { ROUNDS = 3 };
    const plait_tensor scores = rows(w, "scores", 4096, DRAW_COSINES);
    const plait_tensor kernel = plait_exp(plait_scale(scores, 1 / 0.05));
    const plait_tensor one = plait_like(kernel, 1);
    plait_tensor by_row = one, by_column = one;
    for (int round = 0; round < ROUNDS; round++) {
        by_column = plait_div(one, plait_batch_sum(plait_mul(kernel, by_row), PLAIT_AXES(0)));
        by_row = plait_div(one, plait_sum(plait_mul(kernel, by_column), PLAIT_AXES(1)));
    }
    const plait_tensor codes = plait_mul(plait_mul(kernel, by_row), by_column);
    plait_output(codes, "codes");
    workload_report(w, plait_slice(plait_slice(codes, 0, 0, 1, 1), 1, 0, 1, 1), "first_code");
}
