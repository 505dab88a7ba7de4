#include "ops/clustering/converge.h"

#include <string.h>

enum { KERNEL, WEIGHTS, FACTORS, ROUNDS, TOLERANCE, INPUTS };

typedef struct {
    int64_t rows, columns;
    const double *kernel, *weights;
    double *factors, *sums; /* of the columns */
} matrix;

/* Scales the rows, and gives each column's sum as a multiple of the mean. */
static void sum_columns(const matrix *m)
{
    double counted = 0;
    memset(m->sums, 0, (size_t)m->columns * sizeof *m->sums);
    for (int64_t n = 0; n < m->rows; n++) {
        const double *row = m->kernel + n * m->columns;
        double total = 0;
        for (int64_t k = 0; k < m->columns; k++)
            total += row[k] * m->factors[k];
        const double share = m->weights[n] / total;
        for (int64_t k = 0; k < m->columns; k++)
            m->sums[k] += row[k] * share;
        counted += m->weights[n];
    }
    for (int64_t k = 0; k < m->columns; k++)
        m->sums[k] *= m->factors[k] * (double)m->columns / counted;
}

/* Infinity if a sum is not positive and finite. */
static double imbalance(const matrix *m)
{
    double worst = 0;
    for (int64_t k = 0; k < m->columns; k++)
        worst = fmax(worst, m->sums[k] > 0 ? fabs(m->sums[k] - 1) : INFINITY);
    return worst;
}

static plait_status balance(const matrix *m, int rounds, double tolerance)
{
    for (int round = 1;; round++) {
        sum_columns(m);
        const double error = imbalance(m);
        if (isinf(error))
            return plait_fail(PLAIT_E_SINKHORN,
                              "a sum is zero or not finite in Sinkhorn's round %d", round);
        if (error <= tolerance || (round == rounds && tolerance == 0))
            return PLAIT_OK;
        if (round == rounds)
            return plait_fail(PLAIT_E_SINKHORN,
                              "Sinkhorn's error is %.3g after %d rounds, but the tolerance is %g; "
                              "allow more rounds, or raise epsilon",
                              error, rounds, tolerance);
        for (int64_t k = 0; k < m->columns; k++)
            m->factors[k] /= m->sums[k];
    }
}

static plait_status balance_all(const plait_host_call *call)
{
    const plait_shape shape = call->inputs[KERNEL].shape;
    const int64_t rows = shape.dims[shape.rank - 2], columns = shape.dims[shape.rank - 1];
    const double *in[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        in[i] = call->inputs[i].data;
    plait_status status = PLAIT_OK;
    for (int64_t i = 0; i < plait_shape_count(shape) / (rows * columns) && !status; i++) {
        const matrix m = {.rows = rows,
                          .columns = columns,
                          .kernel = in[KERNEL] + i * rows * columns,
                          .weights = in[WEIGHTS] + i * rows,
                          .factors = (double *)call->result.data + i * columns,
                          .sums = call->scratch};
        memcpy(m.factors, in[FACTORS] + i * columns, (size_t)columns * sizeof *m.factors);
        status = balance(&m, (int)*in[ROUNDS], *in[TOLERANCE]);
    }
    return status;
}

plait_tensor converge(plait_scope scope, plait_tensor kernel, plait_tensor weights,
                      plait_tensor factors, const plait_sinkhorn_options *options)
{
    const plait_tensor inputs[INPUTS] = {
        [KERNEL] = plait_batch_gather(kernel, -2),
        [WEIGHTS] = plait_batch_gather(weights, -2),
        [FACTORS] = factors,
        [ROUNDS] = plait_like(kernel, options->rounds),
        [TOLERANCE] = plait_like(kernel, options->tolerance),
    };
    const size_t sums = (size_t)plait_dim(factors, -1) * sizeof(double);
    return plait_host(scope, inputs, INPUTS, PLAIT_F64, plait_shape_of(factors),
                      PLAIT_HOST(.function = balance_all, .scratch = sums));
}
