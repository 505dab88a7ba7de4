#include "ops/augment/resample.h"

/* More taps than these are summed by a reduction, which needs a pass of its own. */
enum { MOST_UNROLLED_TAPS = 8, TAP_AXIS = 1, BILINEAR_TAPS = 2 };

span whole_side(plait_tensor like, double extent)
{
    return (span){per_sample(plait_like(like, 0)), per_sample(plait_like(like, extent))};
}

/* ---- Plans ---- */

/* [M, 1, size, 1]: each position of the result, counted from its far end if it is flipped. */
static plait_tensor steps_of(cut c)
{
    const plait_tensor like = c.part.start;
    const plait_tensor steps = positions(like.graph, plait_dtype_of(like), ROW_AXIS, c.size);
    if (!is_given(c.flipped))
        return steps;
    return plait_where(c.flipped, affine(steps, -1, (double)c.size - 1), steps);
}

static plait_tensor nearest_within(plait_tensor place, span bounds)
{
    const plait_tensor last = plait_shift(plait_add(bounds.start, bounds.extent), -1);
    return plait_max(plait_min(place, last), bounds.start);
}

static plait_tensor lies_within(plait_tensor place, span bounds)
{
    return plait_equal(place, nearest_within(place, bounds));
}

filter plan_copy(cut c)
{
    const plait_tensor place = plait_add(c.part.start, steps_of(c));
    const plait_tensor source =
        plait_where(lies_within(place, c.bounds), place, plait_like(place, -1));
    return (filter){c.axis, .sources = plait_cast(source, PLAIT_I32)};
}

filter plan_resize(cut c, int64_t longest)
{
    const bool widens = longest > c.size;
    const int64_t taps = widens ? (2 * longest + c.size - 1) / c.size : BILINEAR_TAPS;
    const plait_tensor scale = plait_div(c.part.extent, plait_like(c.part.extent, (double)c.size));
    const plait_tensor one = plait_like(scale, 1), reach = widens ? plait_max(one, scale) : one;
    const plait_tensor centre =
        plait_fma(plait_shift(steps_of(c), 0.5), scale, plait_shift(c.part.start, -0.5));
    const plait_tensor tap = positions(scale.graph, plait_dtype_of(scale), TAP_AXIS, taps);
    const plait_tensor place =
        plait_add(plait_floor(plait_sub(centre, reach)), plait_shift(tap, 1));
    const plait_tensor height = plait_sub(reach, plait_abs(plait_sub(place, centre)));

    /* Of two taps, one that is out of bounds lands on the other, and their weights still sum to 1.
     */
    filter f = {c.axis, plait_cast(nearest_within(place, c.bounds), PLAIT_I32), .weights = height};
    if (!widens)
        return f;
    const plait_tensor zero = plait_like(scale, 0);
    f.weights = plait_where(lies_within(place, c.bounds), plait_max(zero, height), zero);
    f.weights = plait_div(f.weights, plait_sum(f.weights, PLAIT_AXES(TAP_AXIS)));
    f.wanted = plait_less(tap, plait_scale(reach, 2));
    return f;
}

/* ---- Pixels, as [views, N, C, H, taps, W] ---- */

enum { SPREAD_ROWS = 3, SPREAD_TAPS, SPREAD_COLUMNS };

/* Lays taps [first, last) of one of the filter's tensors along those axes. */
static plait_tensor spread(plait_tensor t, filter f, int64_t samples, int64_t first, int64_t last)
{
    const int64_t size = plait_dim(t, ROW_AXIS), taps = last - first;
    samples = plait_dim(t, SAMPLE_AXIS) > 1 ? samples : 1;
    t = plait_slice(t, TAP_AXIS, first, last, 1);
    if (f.axis == COLUMN_AXIS)
        return plait_reshape(t, PLAIT_SHAPE(-1, samples, 1, 1, taps, size));
    return plait_reshape(plait_permute(t, PLAIT_AXES(0, 2, 1, 3)),
                         PLAIT_SHAPE(-1, samples, 1, size, taps, 1));
}

/* `sum`, if given, plus the share of each of the taps [first, last). */
static plait_tensor add_taps(plait_tensor sum, plait_tensor x, filter f, int64_t first,
                             int64_t last)
{
    const int64_t samples = plait_dim(x, 1);
    const plait_tensor pixels = plait_gather(x, f.axis == ROW_AXIS ? SPREAD_ROWS : SPREAD_COLUMNS,
                                             spread(f.sources, f, samples, first, last));
    if (!is_given(f.weights))
        return pixels;
    const plait_tensor weights = spread(f.weights, f, samples, first, last);
    const plait_tensor more =
        is_given(sum) ? plait_fma(pixels, weights, sum) : plait_mul(pixels, weights);
    if (last <= BILINEAR_TAPS)
        return more;
    return plait_where(spread(f.wanted, f, samples, first, last), more,
                       is_given(sum) ? sum : plait_like(x, 0));
}

plait_tensor apply_filter(plait_tensor x, filter f)
{
    const plait_shape s = plait_shape_of(x);
    const int64_t taps = plait_dim(f.sources, TAP_AXIS);
    x = plait_reshape(x, PLAIT_SHAPE(1, s.dims[0], s.dims[1], s.dims[2], 1, s.dims[3]));
    plait_tensor y = {0};
    if (taps > MOST_UNROLLED_TAPS)
        y = plait_sum(add_taps(y, x, f, 0, taps), PLAIT_AXES(SPREAD_TAPS));
    for (int64_t tap = 0; tap < taps && taps <= MOST_UNROLLED_TAPS; tap++)
        y = add_taps(y, x, f, tap, tap + 1);
    return plait_reshape(y, PLAIT_SHAPE(-1, s.dims[CHANNEL_AXIS], plait_dim(y, SPREAD_ROWS),
                                        plait_dim(y, SPREAD_COLUMNS)));
}

/* ---- The public steps ---- */

/* A row for each view of each image. */
static bool accept_places(plait_scope scope, plait_tensor images, const char *name,
                          plait_tensor table, int64_t columns)
{
    if (!accept_images(scope, images) || !accept_rank(scope, name, table, 2, 2))
        return false;
    const int64_t samples = plait_dim(images, SAMPLE_AXIS), rows = plait_dim(table, 0);
    return accept_table(scope, name, table, rows % samples ? samples : rows, columns);
}

/* Rows go first, since they are read along memory. */
static plait_tensor apply_both(plait_tensor images, filter rows, filter columns)
{
    const plait_tensor x = apply_filter(plait_cast(images, working_type(images)), rows);
    return apply_filter(plait_scale(x, unit_scale(images)), columns);
}

static cut box_cut(plait_tensor boxes, int axis, int64_t size)
{
    const plait_tensor low = column_of(boxes, axis == ROW_AXIS);
    const plait_tensor high = column_of(boxes, 2 + (axis == ROW_AXIS));
    const plait_tensor first = plait_floor(low), end = plait_neg(plait_floor(plait_neg(high)));
    return (cut){axis, size, {low, plait_sub(high, low)}, .bounds = {first, plait_sub(end, first)}};
}

plait_tensor plait_resized_crop(plait_tensor images, plait_tensor boxes, int64_t height,
                                int64_t width, const plait_resized_crop_options *options)
{
    const plait_scope scope = plait_scope_of(images);
    plait_resized_crop_options o = *PLAIT_RESIZED_CROP();
    if (!accept_options(scope, &o, options) || !accept_places(scope, images, "boxes", boxes, 4) ||
        !accept_sides(scope, height, width) ||
        (is_given(o.flipped) &&
         !accept_each(scope, "flipped", o.flipped, PLAIT_BOOL, plait_dim(boxes, 0))))
        return poisoned(scope);
    boxes = plait_cast(boxes, working_type(images));
    const cut down = box_cut(boxes, ROW_AXIS, height);
    cut across = box_cut(boxes, COLUMN_AXIS, width);
    across.flipped = is_given(o.flipped) ? per_sample(o.flipped) : o.flipped;
    return apply_both(images, plan_resize(down, o.antialias * plait_dim(images, ROW_AXIS)),
                      plan_resize(across, o.antialias * plait_dim(images, COLUMN_AXIS)));
}

static filter plan_window(plait_tensor images, int axis, plait_tensor start, int64_t size)
{
    return plan_copy((cut){axis,
                           size,
                           {.start = start},
                           .bounds = whole_side(start, (double)plait_dim(images, axis))});
}

plait_tensor plait_crop(plait_tensor images, plait_tensor corners, int64_t height, int64_t width)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_places(scope, images, "corners", corners, 2) || !accept_sides(scope, height, width))
        return poisoned(scope);
    corners = plait_floor(plait_cast(corners, PLAIT_F32));
    return apply_both(images, plan_window(images, ROW_AXIS, column_of(corners, 1), height),
                      plan_window(images, COLUMN_AXIS, column_of(corners, 0), width));
}

static plait_tensor middle(plait_tensor x, int axis, int64_t size)
{
    const int64_t spare = plait_dim(x, axis) - size, start = (spare + spare / 2 % 2) / 2;
    return plait_slice(x, axis, start, start + size, 1);
}

plait_tensor plait_centre_crop(plait_tensor images, int64_t height, int64_t width)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_images(scope, images) ||
        !accept_range(scope, PLAIT_E_IMAGE_SIZE, "height", (double)height, 1,
                      (double)plait_dim(images, ROW_AXIS)) ||
        !accept_range(scope, PLAIT_E_IMAGE_SIZE, "width", (double)width, 1,
                      (double)plait_dim(images, COLUMN_AXIS)))
        return poisoned(scope);
    return to_unit(middle(middle(images, ROW_AXIS, height), COLUMN_AXIS, width));
}

plait_tensor plait_mirror(plait_tensor images, plait_tensor flipped)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_images(scope, images) ||
        !accept_each(scope, "flipped", flipped, PLAIT_BOOL, plait_dim(images, SAMPLE_AXIS)))
        return poisoned(scope);
    const plait_tensor x = to_unit(images);
    return plait_where(per_sample(flipped), plait_flip(x, COLUMN_AXIS), x);
}
