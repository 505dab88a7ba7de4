#include "ops/augment/order.h"

/* `x` as [outer, length, inner] around `axis`. */
static bool accept_axis(plait_tensor x, int axis, plait_shape *folded)
{
    const plait_scope scope = plait_scope_of(x);
    if (!accept_rank(scope, "x", x, 1, PLAIT_MAX_AXES) ||
        !accept_range(scope, PLAIT_E_SHAPE, "axis", axis, -rank_of(x), rank_of(x) - 1))
        return false;
    const plait_shape shape = plait_shape_of(x);
    axis += axis < 0 ? shape.rank : 0;
    *folded = PLAIT_SHAPE(1, 1, 1);
    for (int i = 0; i < shape.rank; i++)
        folded->dims[i < axis ? 0 : i == axis ? 1 : 2] *= shape.dims[i];
    return accept_range(scope, PLAIT_E_LIMIT, "the axis' length", (double)folded->dims[1], 1,
                        PLAIT_MAX_SORTED);
}

/* Over [outer, other, own, inner]: each element meets every other along its axis. */
typedef struct {
    plait_tensor own, other, own_place, other_place;
} pairs;

static pairs all_pairs(plait_tensor x, plait_shape folded)
{
    const int64_t outer = folded.dims[0], length = folded.dims[1], inner = folded.dims[2];
    const plait_tensor places = plait_iota(x.graph, PLAIT_I32, length);
    return (pairs){plait_reshape(x, PLAIT_SHAPE(outer, 1, length, inner)),
                   plait_reshape(x, PLAIT_SHAPE(outer, length, 1, inner)),
                   plait_reshape(places, PLAIT_SHAPE(length, 1)),
                   plait_reshape(places, PLAIT_SHAPE(length, 1, 1))};
}

static plait_tensor sum_over_others(plait_tensor terms, plait_tensor x)
{
    return plait_reshape(plait_sum(terms, PLAIT_AXES(1)), plait_shape_of(x));
}

/* a < b, where NaN is above every number. */
static plait_tensor precedes(plait_tensor a, plait_tensor b)
{
    if (!is_float(plait_dtype_of(a)))
        return plait_less(a, b);
    return plait_and(plait_equal(a, a), plait_not(plait_less_equal(b, a)));
}

plait_tensor plait_sorted_places(plait_tensor x, int axis)
{
    plait_shape folded;
    if (!accept_axis(x, axis, &folded))
        return poisoned(plait_scope_of(x));
    const bool narrow = plait_dtype_size(plait_dtype_of(x)) == 1;
    const pairs p = all_pairs(narrow ? plait_cast(x, PLAIT_I32) : x, folded);
    const plait_tensor ahead =
        plait_where(plait_less(p.other_place, p.own_place), plait_not(precedes(p.own, p.other)),
                    precedes(p.other, p.own));
    return sum_over_others(plait_cast(ahead, PLAIT_I32), x);
}

plait_tensor invert_ranks(plait_tensor ranks, int axis, int64_t length)
{
    plait_shape line = {.rank = rank_of(ranks)};
    for (int i = 0; i < line.rank; i++)
        line.dims[i] = i == axis || i == axis + line.rank ? plait_dim(ranks, i) : 1;
    const plait_tensor places =
        plait_reshape(plait_iota(ranks.graph, PLAIT_I32, plait_dim(ranks, axis)), line);
    /* Counting from 1 tells an empty place from the first. */
    const plait_tensor counted = plait_broadcast(plait_shift(places, 1), plait_shape_of(ranks));
    return plait_shift(plait_scatter_add(counted, axis, ranks, length), -1);
}

plait_tensor plait_argsort(plait_tensor x, int axis)
{
    return invert_ranks(plait_sorted_places(x, axis), axis, plait_dim(x, axis));
}

plait_tensor plait_cumsum(plait_tensor x, int axis)
{
    plait_shape folded;
    if (!accept_axis(x, axis, &folded))
        return poisoned(plait_scope_of(x));
    const pairs p = all_pairs(x, folded);
    const plait_tensor counts = plait_less_equal(p.other_place, p.own_place);
    return sum_over_others(plait_where(counts, p.other, plait_like(x, 0)), x);
}
