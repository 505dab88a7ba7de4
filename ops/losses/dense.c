/* The parts of methods that compare the cells of two views' feature maps. */
#include "ops/losses/parts.h"

static const double PAIR_COUNT_EPSILON = 1e-6;

enum { MAX_GRID_SIDE = 65536 };

static bool accept_size(plait_scope scope, const char *name, plait_tensor x, int axis, int64_t size)
{
    return plait_dim(x, axis) == size ||
           REFUSE(scope, PLAIT_E_SHAPE, "axis %d of %s has size %lld, but must have %lld", axis,
                  name, (long long)plait_dim(x, axis), (long long)size);
}

/* `values` has a row for each of `cells`. */
static bool accept_values(plait_scope scope, plait_tensor values, plait_tensor cells)
{
    return accept_floats(scope, "values", values, 3, 3) &&
           accept_size(scope, "values", values, 0, plait_dim(cells, 0)) &&
           accept_size(scope, "values", values, 1, plait_dim(cells, 1));
}

plait_tensor plait_most_similar(plait_tensor cells, plait_tensor others, plait_tensor values)
{
    const plait_scope scope = loss_scope(cells);
    if (!accept_floats(scope, "cells", cells, 3, 3) ||
        !accept_floats(scope, "others", others, 3, 3) ||
        !accept_size(scope, "others", others, 0, plait_dim(cells, 0)) ||
        !accept_size(scope, "others", others, 2, plait_dim(cells, 2)) ||
        !accept_values(scope, values, others))
        return poisoned(scope);
    /* A cell's own length does not change which is nearest to it. */
    const plait_tensor scores = plait_matmul(cells, plait_transpose(plait_l2_normalize(others)));
    return plait_gather(values, 1, plait_argmax(plait_label(scores, scope), 2));
}

plait_tensor plait_propagate(plait_tensor cells, plait_tensor values)
{
    const plait_scope scope = loss_scope(cells);
    if (!accept_floats(scope, "cells", cells, 3, 3) || !accept_values(scope, values, cells))
        return poisoned(scope);
    const plait_tensor likeness = plait_relu(plait_label(all_cosines(cells, cells), scope));
    return plait_matmul(plait_mul(likeness, likeness), plait_l2_normalize(values));
}

/* Along one side of the stored image, for each view and sample. */
typedef struct {
    plait_tensor centres; /* [2, N, P] */
    plait_tensor length;  /* of a cell, [2, N, 1] */
} cell_side;

/* `side` is 0 for x and 1 for y. `places` numbers each cell among the `count` along it. */
static cell_side measure(plait_tensor boxes, int side, plait_tensor places, int64_t count)
{
    const plait_tensor start = plait_slice(boxes, 2, side, side + 1, 1);
    const plait_tensor end = plait_slice(boxes, 2, side + 2, side + 3, 1);
    const plait_tensor length = plait_scale(plait_sub(end, start), 1 / (double)count);
    return (cell_side){plait_fma(plait_shift(cast_like(places, boxes), 0.5), length, start),
                       length};
}

/* [2, N, P] as view one's [N, P, 1], and as view two's [N, 1, P]. */
static plait_tensor first_view(plait_tensor x)
{
    return plait_reshape(plait_slice(x, 0, 0, 1, 1), PLAIT_SHAPE(plait_dim(x, 1), -1, 1));
}

static plait_tensor second_view(plait_tensor x)
{
    return plait_reshape(plait_slice(x, 0, 1, 2, 1), PLAIT_SHAPE(plait_dim(x, 1), 1, -1));
}

static plait_tensor squared_length(plait_tensor x, plait_tensor y)
{
    return plait_fma(x, x, plait_mul(y, y));
}

static bool accept_boxes(plait_scope scope, plait_tensor boxes, plait_tensor flipped)
{
    return accept_floats(scope, "boxes", boxes, 2, 2) && accept_size(scope, "boxes", boxes, 1, 4) &&
           accept_paired(scope, "boxes", boxes) && accept_rank(scope, "flipped", flipped, 1, 1) &&
           accept_size(scope, "flipped", flipped, 0, plait_dim(boxes, 0));
}

plait_tensor plait_cell_pairs(plait_tensor boxes, plait_tensor flipped, int64_t rows,
                              int64_t columns, double reach)
{
    const plait_scope scope = loss_scope(boxes);
    if (!accept_boxes(scope, boxes, flipped) ||
        !accept_range(scope, PLAIT_E_IMAGE_SIZE, "rows", (double)rows, 1, MAX_GRID_SIDE) ||
        !accept_range(scope, PLAIT_E_IMAGE_SIZE, "columns", (double)columns, 1, MAX_GRID_SIDE) ||
        !accept_positive(scope, PLAIT_E_ARGUMENT, "reach", reach))
        return poisoned(scope);
    const plait_tensor cell = plait_iota(scope.graph, PLAIT_I64, rows * columns);
    const plait_tensor row = plait_div(cell, plait_like(cell, (double)columns));
    const plait_tensor seen = plait_mod(cell, plait_like(cell, (double)columns));
    const plait_tensor column =
        plait_where(plait_reshape(flipped, PLAIT_SHAPE(2, -1, 1)),
                    plait_shift(plait_neg(seen), (double)columns - 1), seen);
    const cell_side x = measure(by_view(boxes), 0, column, columns);
    const cell_side y = measure(by_view(boxes), 1, row, rows);

    const plait_tensor diagonal = squared_length(x.length, y.length);
    const plait_tensor distance =
        squared_length(plait_sub(first_view(x.centres), second_view(x.centres)),
                       plait_sub(first_view(y.centres), second_view(y.centres)));
    return plait_less(distance, plait_scale(plait_max(first_view(diagonal), second_view(diagonal)),
                                            reach * reach));
}

static bool accept_pairs(plait_scope scope, plait_tensor pairs, plait_tensor predictions)
{
    return accept_rank(scope, "pairs", pairs, 3, 3) &&
           accept_size(scope, "pairs", pairs, 0, plait_dim(predictions, 0) / 2) &&
           accept_size(scope, "pairs", pairs, 1, plait_dim(predictions, 1)) &&
           accept_size(scope, "pairs", pairs, 2, plait_dim(predictions, 1));
}

plait_tensor plait_pixpro_loss(plait_tensor predictions, plait_tensor targets, plait_tensor pairs)
{
    const plait_scope scope = loss_scope(predictions);
    if (!accept_twins(scope, "predictions", predictions, "targets", targets, 3) ||
        !accept_paired(scope, "predictions", predictions) ||
        !accept_pairs(scope, pairs, predictions))
        return poisoned(scope);
    const plait_tensor cosines = all_cosines(by_view(predictions), other_view(targets));
    const plait_tensor counted = by_view(plait_concat(pairs, plait_transpose(pairs), 0));
    const plait_axes cells = PLAIT_AXES(2, 3);
    const plait_tensor sum =
        plait_sum(plait_where(counted, cosines, plait_like(cosines, 0)), cells);
    const plait_tensor count = plait_sum(cast_like(counted, cosines), cells);
    const plait_tensor means = plait_div(sum, plait_shift(count, PAIR_COUNT_EPSILON));
    return plait_scale(plait_batch_mean(means, PLAIT_ALL_AXES), -4);
}
