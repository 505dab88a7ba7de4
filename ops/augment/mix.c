/* Mixup and CutMix. */
#include "ops/augment/crops.h"

static plait_tensor along_samples(plait_tensor each, plait_tensor like)
{
    plait_shape shape = {.rank = rank_of(like)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis ? 1 : -1;
    return plait_reshape(each, shape);
}

/* The samples of `x` that precede those at `places`, the last preceding the first. */
static plait_tensor preceding(plait_tensor x, plait_tensor places)
{
    const plait_tensor before =
        plait_mod(plait_shift(places, -1), plait_like(places, (double)plait_dim(x, SAMPLE_AXIS)));
    return plait_gather(x, SAMPLE_AXIS, along_samples(before, x));
}

/* Each sample's predecessor in the whole batch. Only a rank's last sample is needed elsewhere. */
static plait_tensor partners(plait_tensor x)
{
    const int64_t count = plait_dim(x, SAMPLE_AXIS);
    const plait_tensor places = plait_iota(x.graph, PLAIT_I64, count);
    if (plait_graph_ranks(x.graph) == 1)
        return preceding(x, places);
    const plait_tensor lasts = plait_batch_gather(pick(x, SAMPLE_AXIS, count - 1), SAMPLE_AXIS);
    const plait_tensor is_first = plait_equal(places, plait_like(places, 0));
    return plait_where(along_samples(is_first, x), preceding(lasts, plait_batch_index(x.graph, 1)),
                       preceding(x, places));
}

plait_tensor plait_mixup(plait_tensor x, plait_tensor shares)
{
    const plait_scope scope = plait_scope_of(x);
    if (!accept_floats(scope, "x", x, 1, PLAIT_MAX_AXES) ||
        !accept_each(scope, "shares", shares, PLAIT_F32, plait_dim(x, SAMPLE_AXIS)))
        return poisoned(scope);
    return lerp(partners(x), x, along_samples(cast_like(shares, x), x));
}

static plait_tensor covered(plait_tensor images, int axis, plait_tensor boxes)
{
    const plait_tensor place = positions(images.graph, PLAIT_F32, axis, plait_dim(images, axis));
    return plait_and(plait_less_equal(column_of(boxes, axis == ROW_AXIS), place),
                     plait_less(place, column_of(boxes, 2 + (axis == ROW_AXIS))));
}

plait_tensor plait_cutmix(plait_tensor images, plait_tensor boxes)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_images(scope, images) ||
        !accept_table(scope, "boxes", boxes, plait_dim(images, SAMPLE_AXIS), 4))
        return poisoned(scope);
    boxes = plait_cast(boxes, PLAIT_F32);
    const plait_tensor inside =
        plait_and(covered(images, ROW_AXIS, boxes), covered(images, COLUMN_AXIS, boxes));
    return to_unit(plait_where(inside, partners(images), images));
}

/* ---- Drawn ---- */

static bool accept_mix(plait_scope scope, plait_tensor images, plait_tensor labels, double alpha)
{
    return accept_images(scope, images) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "alpha", alpha, 1e-3, 1e6) &&
           (!is_given(labels) ||
            (accept_floats(scope, "labels", labels, 1, PLAIT_MAX_AXES) &&
             accept_range(scope, PLAIT_E_SHAPE, "the number of labels",
                          (double)plait_dim(labels, 0), (double)plait_dim(images, 0),
                          (double)plait_dim(images, 0))));
}

static plait_tensor draw_shares(plait_scope scope, plait_tensor images, double alpha)
{
    const plait_tensor index = plait_batch_index(scope.graph, plait_dim(images, SAMPLE_AXIS));
    return plait_random_beta(scope, working_type(images), index, alpha, alpha);
}

static plait_mixed with_labels(plait_tensor images, plait_tensor labels, plait_tensor shares)
{
    return (plait_mixed){images, is_given(labels) ? plait_mixup(labels, shares) : labels, shares};
}

plait_mixed plait_random_mixup(plait_scope scope, plait_tensor images, plait_tensor labels,
                               double alpha)
{
    if (!accept_mix(scope, images, labels, alpha))
        return (plait_mixed){poisoned(scope), poisoned(scope), poisoned(scope)};
    const plait_tensor shares = draw_shares(scope, images, alpha);
    return with_labels(plait_mixup(to_unit(images), shares), labels, shares);
}

/* `portion` of the side, around the pixel that `u` picks, and clipped. */
static span around(plait_tensor u, plait_tensor portion, double side)
{
    const plait_tensor centre = whole_below(u, plait_like(u, side));
    const plait_tensor half = plait_floor(plait_scale(portion, side / 2));
    const plait_tensor start = plait_clamp(plait_sub(centre, half), 0, side);
    return (span){start, plait_sub(plait_clamp(plait_add(centre, half), 0, side), start)};
}

plait_mixed plait_random_cutmix(plait_scope scope, plait_tensor images, plait_tensor labels,
                                double alpha)
{
    if (!accept_mix(scope, images, labels, alpha))
        return (plait_mixed){poisoned(scope), poisoned(scope), poisoned(scope)};
    const lottery l = {scope, working_type(images), 1, plait_dim(images, SAMPLE_AXIS)};
    const double height = (double)plait_dim(images, ROW_AXIS);
    const double width = (double)plait_dim(images, COLUMN_AXIS);
    const plait_tensor portion =
        per_sample(plait_sqrt(affine(draw_shares(scope, images, alpha), -1, 1)));
    const plait_tensor u = draw_for(l, "centre", 2);
    const box b = {around(column_of(u, 0), portion, height),
                   around(column_of(u, 1), portion, width)};
    const plait_tensor shares =
        affine(plait_mul(b.rows.extent, b.columns.extent), -1 / (height * width), 1);
    return with_labels(plait_cutmix(images, box_corners(b, l.samples)), labels,
                       plait_reshape(shares, PLAIT_SHAPE(l.samples)));
}
