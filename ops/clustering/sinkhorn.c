/* Sinkhorn and Knopp's balancing. The rounds refine a factor for each row and for each column, and
 * the matrix is scaled once, at the end. */
#include "ops/clustering/converge.h"
#include "ops/clustering/prototypes.h"

/* exp(scores / epsilon) = kernel * row_factors * exp(column_peaks / epsilon). Every row and every
 * column of the kernel holds a 1 and nothing larger, so no sum overflows or vanishes. The first
 * round sets the columns' scale anyway, so their peaks do not change the result. */
typedef struct {
    plait_tensor kernel;       /* [..., N, K] */
    plait_tensor row_factors;  /* [..., N, 1] */
    plait_tensor weights;      /* [..., N, 1]: 1 if the row is counted, else 0 */
    plait_tensor column_peaks; /* [..., 1, K] */
} problem;

typedef plait_tensor reduction(plait_tensor x, plait_axes axes);

static bool is_checked(const plait_sinkhorn_options *o)
{
    return o->checked || o->tolerance > 0;
}

static bool accept_sinkhorn(plait_scope scope, plait_sinkhorn_options *o,
                            const plait_sinkhorn_options *given, plait_tensor rows)
{
    *o = *PLAIT_SINKHORN();
    return accept_options(scope, o, given) && accept_counted(scope, o->counted, rows) &&
           accept_positive(scope, PLAIT_E_TEMPERATURE, "Sinkhorn's epsilon", o->epsilon) &&
           accept_at_least(scope, PLAIT_E_ARGUMENT, "Sinkhorn's tolerance", o->tolerance, 0) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "Sinkhorn's rounds", o->rounds, 1,
                        o->tolerance > 0 ? INT32_MAX : PLAIT_MAX_SINKHORN_ROUNDS);
}

/* [..., N, K] with every `count` rows combined, if they divide. */
static plait_tensor by_bands(reduction *reduce, plait_tensor x, int64_t count)
{
    plait_shape shape = plait_shape_of(x);
    if (plait_dim(x, -2) % count != 0)
        return x;
    shape.dims[shape.rank - 2] /= count;
    const plait_tensor bands = plait_reshape(x, PLAIT_SHAPE(-1, count, plait_dim(x, -1)));
    return plait_reshape(reduce(bands, PLAIT_AXES(1)), shape);
}

/* Most of a reduction down the columns. It reads four rows at a time, which memory serves faster
 * than one, and in bands, so that each core keeps to the rows that it has in the other passes. */
static plait_tensor shortened(reduction *reduce, plait_tensor x)
{
    return by_bands(reduce, by_bands(reduce, x, 4), 16);
}

/* A bool [..., N, 1] for the rows of `x`. If none is counted, all are. */
static plait_tensor counted_rows(plait_tensor x, plait_tensor counted)
{
    const plait_shape rows = one_per_row(x);
    if (!is_given(counted))
        return plait_broadcast(plait_scalar(x.graph, PLAIT_BOOL, 1), rows);
    const plait_tensor given = plait_reshape(counted, rows);
    const plait_tensor count = plait_batch_sum(plait_cast(given, PLAIT_I32), PLAIT_AXES(-2));
    return plait_or(given, plait_equal(count, plait_like(count, 0)));
}

static problem pose(plait_scope scope, plait_tensor scores, const plait_sinkhorn_options *o)
{
    const plait_tensor counted = counted_rows(scores, o->counted);
    const plait_tensor nothing = plait_like(scores, -INFINITY);
    const plait_tensor local_peaks = plait_reduce_max(
        shortened(plait_reduce_max, plait_where(counted, scores, nothing)), PLAIT_AXES(-2));
    const plait_tensor column_peaks =
        plait_reduce_max(plait_batch_gather(local_peaks, -2), PLAIT_AXES(-2));

    const plait_tensor factor = sharpness(scope, o->epsilon, o->schedule, scores);
    const plait_tensor lowered = plait_sub(scores, column_peaks);
    const plait_tensor row_peaks = plait_reduce_max(lowered, PLAIT_AXES(-1));
    return (problem){
        .kernel = plait_exp(plait_mul(plait_sub(lowered, row_peaks), factor)),
        .row_factors = plait_exp(plait_where(counted, plait_mul(row_peaks, factor), nothing)),
        .weights = cast_like(counted, scores),
        .column_peaks = column_peaks,
    };
}

static plait_tensor row_sums(plait_tensor kernel, plait_tensor column_factors)
{
    return plait_sum(plait_mul(kernel, column_factors), PLAIT_AXES(-1));
}

/* Row number `first` of each `count`. */
static plait_tensor every(plait_tensor x, int64_t first, int64_t count)
{
    return plait_slice(x, -2, first, plait_dim(x, -2), count);
}

/* Scales each row to its weight, and adds a few up while they are in cache. That does most of the
 * next round's sums down the columns, which saves a pass. */
static plait_tensor scaled_rows(problem p, plait_tensor column_factors)
{
    enum { TOGETHER = 8 };
    const int64_t count = plait_dim(p.kernel, -2) % TOGETHER ? 1 : TOGETHER;
    plait_tensor sum = {0};
    for (int64_t i = 0; i < count; i++) {
        const plait_tensor row = every(p.kernel, i, count);
        const plait_tensor factor =
            plait_div(every(p.weights, i, count), row_sums(row, column_factors));
        sum = i ? plait_fma(row, factor, sum) : plait_mul(row, factor);
    }
    return sum;
}

/* The columns' factors [..., 1, K]. They aim at sums of N / K, or they would drift. */
static plait_tensor balance(plait_scope scope, problem p, const plait_sinkhorn_options *o)
{
    const plait_tensor share = plait_scale(plait_batch_sum(p.weights, PLAIT_AXES(-2)),
                                           1 / (double)plait_dim(p.kernel, -1));
    plait_tensor rows = plait_mul(p.kernel, p.row_factors);
    for (int round = 1;; round++) {
        const plait_tensor columns =
            plait_div(share, plait_batch_sum(shortened(plait_sum, rows), PLAIT_AXES(-2)));
        if (is_checked(o))
            return converge(scope, p.kernel, p.weights, columns, o);
        if (round == o->rounds)
            return columns;
        rows = scaled_rows(p, columns);
    }
}

plait_tensor plait_sinkhorn(plait_tensor scores, const plait_sinkhorn_options *options)
{
    const plait_scope scope = plait_scope_new(scores.graph, "sinkhorn");
    plait_sinkhorn_options o;
    if (!accept_floats(scope, "scores", scores, 2, PLAIT_MAX_AXES) ||
        !accept_prototype_count(scope, plait_dim(scores, -1)) ||
        !accept_sinkhorn(scope, &o, options, scores))
        return poisoned(scope);

    const plait_tensor fixed = plait_label(plait_stop_gradient(scores), scope);
    const problem p = pose(scope, is_checked(&o) ? plait_cast(fixed, PLAIT_F64) : fixed, &o);
    const plait_tensor columns = balance(scope, p, &o);
    const plait_tensor rows = reciprocal(row_sums(p.kernel, columns));
    return cast_like(plait_mul(plait_mul(p.kernel, columns), rows), scores);
}

/* The log of the ranks' sum of exp(logs), [K, 1]. `near` is close enough to it that no exponential
 * overflows, nor all vanish; it is found if it is "none". */
static plait_tensor rank_log_sum(plait_tensor logs, plait_tensor near)
{
    if (plait_graph_ranks(logs.graph) == 1)
        return logs;
    if (!is_given(near))
        near = plait_reduce_max(plait_batch_gather(logs, 1), PLAIT_AXES(1));
    return plait_add(near, plait_log(plait_rank_sum(plait_exp(plait_sub(logs, near)))));
}

/* The log of each column's sum, [K, 1], before its last scaling. The rounds work on logarithms, so
 * that each is one pass of attention. No round moves a sum by more than a factor of K or of N. */
static plait_tensor log_column_sums(plait_tensor queries, plait_tensor prototypes,
                                    const plait_sinkhorn_options *o)
{
    plait_attention_options by_column = *PLAIT_ATTENTION(.scale = 1), by_row = by_column;
    if (is_given(o->counted))
        by_column.mask = plait_transpose(counted_rows(queries, o->counted));
    plait_tensor columns = {0};
    for (int round = 1;; round++) {
        columns = rank_log_sum(plait_attention_lse(prototypes, queries, &by_column), columns);
        if (round == o->rounds)
            return columns;
        by_row.bias = plait_transpose(plait_neg(columns));
        const plait_tensor rows = plait_attention_lse(queries, prototypes, &by_row);
        by_column.bias = plait_transpose(plait_neg(rows));
    }
}

plait_tensor plait_sinkhorn_centre(plait_tensor features, plait_tensor prototypes,
                                   const plait_sinkhorn_options *options)
{
    const plait_scope scope = plait_scope_new(features.graph, "sinkhorn");
    plait_sinkhorn_options o;
    if (!accept_floats(scope, "features", features, 2, PLAIT_MAX_AXES) ||
        !accept_prototypes(scope, features, prototypes) ||
        !accept_sinkhorn(scope, &o, options, features))
        return poisoned(scope);

    const plait_tensor factor = sharpness(scope, o.epsilon, o.schedule, features);
    const plait_tensor queries = plait_label(plait_mul(as_matrix(features), factor), scope);
    plait_tensor logs;
    if (is_checked(&o)) {
        const plait_tensor logits = plait_matmul(queries, plait_transpose(prototypes));
        const problem p = pose(scope, plait_cast(logits, PLAIT_F64),
                               PLAIT_SINKHORN(.epsilon = 1, .counted = o.counted));
        logs = plait_sub(p.column_peaks, plait_log(balance(scope, p, &o)));
    } else {
        logs = log_column_sums(queries, prototypes, &o);
    }
    const plait_tensor centre = plait_div(cast_like(logs, factor), factor);
    return plait_stop_gradient(plait_reshape(centre, PLAIT_SHAPE(-1)));
}
