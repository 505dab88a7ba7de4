#include "ops/augment/crops.h"

enum { TRIES = 10 };

box whole_images(lottery l, plait_tensor images, plait_tensor sizes)
{
    const plait_tensor like = plait_scalar(l.scope.graph, l.dtype, 0);
    const double height = (double)plait_dim(images, ROW_AXIS);
    const double width = (double)plait_dim(images, COLUMN_AXIS);
    box whole = {whole_side(like, height), whole_side(like, width)};
    if (!is_given(sizes))
        return whole;
    sizes = plait_broadcast(plait_cast(sizes, l.dtype), PLAIT_SHAPE(l.views, l.samples, 2));
    sizes = plait_reshape(sizes, PLAIT_SHAPE(-1, 2));
    whole.rows.extent = plait_clamp(column_of(sizes, 0), 1, height);
    whole.columns.extent = plait_clamp(column_of(sizes, 1), 1, width);
    return whole;
}

static plait_tensor log_uniform_ratio(plait_tensor u, const plait_augment_options *o)
{
    return plait_exp(between(u, -log(o->max_ratio), log(o->max_ratio)));
}

/* ---- Light ---- */

/* A share of sqrt(squared), cut to the side and placed uniformly by `u`. */
static span fractional_span(plait_tensor squared, plait_tensor u, plait_tensor side)
{
    const plait_tensor extent = plait_mul(plait_min(plait_sqrt(squared), plait_like(u, 1)), side);
    return (span){plait_mul(u, plait_sub(side, extent)), extent};
}

static box light_crop(crop_draws u, box whole, const plait_augment_options *o)
{
    const plait_tensor area = between(u.area, o->min_area, o->max_area);
    const plait_tensor ratio = log_uniform_ratio(u.ratio, o);
    return (box){fractional_span(plait_div(area, ratio), u.top, whole.rows.extent),
                 fractional_span(plait_mul(area, ratio), u.left, whole.columns.extent)};
}

/* ---- Resized ---- */

static plait_tensor fits(plait_tensor extent, plait_tensor side)
{
    return plait_and(plait_less(plait_like(side, 0), extent), plait_less_equal(extent, side));
}

/* The first try that fits, anywhere. Failing that, the middle of the largest box whose shape is
 * allowed. */
static span settle(plait_tensor tries, plait_tensor first, plait_tensor u, plait_tensor side,
                   plait_tensor longest)
{
    const plait_tensor found = plait_less(first, plait_like(first, TRIES));
    const plait_tensor extent = plait_where(found, plait_gather(tries, CHANNEL_AXIS, first),
                                            plait_min(side, round_even(longest)));
    const plait_tensor spare = plait_sub(side, extent);
    return (span){plait_where(found, whole_below(u, plait_shift(spare, 1)),
                              plait_floor(plait_scale(spare, 0.5))),
                  extent};
}

static box resized_crop(lottery l, crop_draws u, box whole, const plait_augment_options *o)
{
    const plait_shape each_try = PLAIT_SHAPE(-1, TRIES, 1, 1);
    const plait_tensor height = whole.rows.extent, width = whole.columns.extent;
    const plait_tensor share = between(draw_for(l, "areas", TRIES), o->min_area, o->max_area);
    const plait_tensor area = plait_mul(plait_reshape(share, each_try), plait_mul(height, width));
    const plait_tensor ratio =
        plait_reshape(log_uniform_ratio(draw_for(l, "ratios", TRIES), o), each_try);
    const plait_tensor heights = round_even(plait_sqrt(plait_div(area, ratio)));
    const plait_tensor widths = round_even(plait_sqrt(plait_mul(area, ratio)));

    const plait_tensor number = positions(l.scope.graph, PLAIT_I32, CHANNEL_AXIS, TRIES);
    const plait_tensor good = plait_where(plait_and(fits(heights, height), fits(widths, width)),
                                          number, plait_like(number, TRIES));
    const plait_tensor first =
        plait_neg(plait_reduce_max(plait_neg(good), PLAIT_AXES(CHANNEL_AXIS)));
    return (box){settle(heights, first, u.top, height, plait_scale(width, o->max_ratio)),
                 settle(widths, first, u.left, width, plait_scale(height, o->max_ratio))};
}

/* ---- Not resized ---- */

static span random_window(plait_tensor u, plait_tensor side, int64_t size, int64_t padding)
{
    const plait_tensor places =
        plait_max(plait_shift(side, (double)(2 * padding - size + 1)), plait_like(u, 1));
    return (span){plait_shift(whole_below(u, places), -(double)padding),
                  per_sample(plait_like(u, (double)size))};
}

static span central_span(plait_tensor side, int64_t size)
{
    return (span){round_even(affine(side, 0.5, -0.5 * (double)size)),
                  per_sample(plait_like(side, (double)size))};
}

box central_box(box whole, const plait_augment_options *o)
{
    return (box){central_span(whole.rows.extent, o->height),
                 central_span(whole.columns.extent, o->width)};
}

/* The rows' filter is what makes several views of one image, so it is never shared. */
static box for_each_view(box b, plait_tensor like)
{
    b.rows.start = plait_broadcast(b.rows.start, plait_shape_of(like));
    return b;
}

box draw_crop(lottery l, crop_draws u, box whole, const plait_augment_options *o)
{
    switch (o->crop) {
    case PLAIT_CROP_LIGHT:
        return light_crop(u, whole, o);
    case PLAIT_CROP_RESIZED:
        return resized_crop(l, u, whole, o);
    case PLAIT_CROP_RANDOM:
        return (box){random_window(u.top, whole.rows.extent, o->height, o->padding),
                     random_window(u.left, whole.columns.extent, o->width, o->padding)};
    default:
        return for_each_view(central_box(whole, o), u.top);
    }
}

static plait_tensor pair(plait_tensor x, plait_tensor y, int64_t count)
{
    const plait_shape column = PLAIT_SHAPE(count, 1, 1, 1);
    return plait_concat(plait_broadcast(x, column), plait_broadcast(y, column), 1);
}

plait_tensor box_corners(box b, int64_t count)
{
    const plait_tensor first = pair(b.columns.start, b.rows.start, count);
    const plait_tensor last = plait_add(first, pair(b.columns.extent, b.rows.extent, count));
    return plait_reshape(plait_concat(first, last, 1), PLAIT_SHAPE(count, 4));
}
