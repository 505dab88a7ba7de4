/* RoI Align. With a fixed number of samples, a bin is a weighted sum of a few cells, gathered with
 * their channels side by side. With a number that depends on the box, it is two products. */
#include "ops/detection/parts.h"

enum { X, Y };
enum { MOST_BINS = 4096, MOST_SIDE = 1 << 20 };
/* Samples are more than half a cell apart, so at most so many are within a cell of one's centre. */
enum { NEAR_SAMPLES = 6 };

/* How each box lies along one axis of its level. All are [N, R, 1, 1, 1]. */
typedef struct {
    plait_tensor start, bin; /* in cells */
    plait_tensor cells;      /* the level's side */
    int bins;
} span;

typedef struct {
    const plait_tensor *levels;
    int count;
    const plait_roi_align_options *o;
    int64_t images, boxes, channels;
    plait_tensor level; /* i32 [N, R, 1, 1, 1]; `count` for padding */
    span along[2];
} regions;

/* ---- Where the boxes lie ---- */

static plait_tensor for_each_box(plait_tensor x)
{
    return plait_reshape(x, PLAIT_SHAPE(plait_dim(x, 0), plait_dim(x, 1), 1, 1, 1));
}

static plait_tensor corner(plait_tensor boxes, int which)
{
    return for_each_box(plait_slice(boxes, 2, which, which + 1, 1));
}

static plait_tensor side(plait_tensor boxes, int axis)
{
    return plait_sub(corner(boxes, axis + 2), corner(boxes, axis));
}

static plait_tensor checked(plait_tensor boxes, plait_tensor present)
{
    return plait_require(plait_scope_of(boxes), boxes,
                         unless_absent(are_boxes(boxes, false), present), PLAIT_E_BOX,
                         "RoI Align: a box must be finite, with x1 < x2 and y1 < y2");
}

static plait_tensor choose_levels(const regions *r, plait_tensor boxes)
{
    const plait_tensor area = plait_mul(side(boxes, X), side(boxes, Y));
    plait_tensor level = plait_scalar(boxes.graph, PLAIT_I32, 0);
    for (int i = 1; i < r->count; i++) {
        /* The margin lets a side that is exactly on the border go up, however it was rounded. */
        const double least = r->o->canonical_side / (16 * r->o->scale) * exp2(i - 1e-6);
        const plait_tensor reaches = plait_less_equal(plait_like(area, least * least), area);
        level = plait_add(level, plait_cast(reaches, PLAIT_I32));
    }
    if (is_given(r->o->present))
        level = plait_where(for_each_box(r->o->present), level, plait_like(level, r->count));
    return plait_broadcast(level, plait_shape_of(area));
}

/* values[level] for each box, and 0 for padding. */
static plait_tensor by_level(const regions *r, plait_dtype dtype, const double *values)
{
    plait_tensor result = plait_scalar(r->level.graph, dtype, 0);
    for (int i = 0; i < r->count; i++)
        result = plait_where(plait_equal(r->level, plait_like(r->level, i)),
                             plait_like(result, values[i]), result);
    return result;
}

static span span_along(const regions *r, plait_tensor boxes, int axis)
{
    double scales[PLAIT_MAX_ROI_LEVELS], sides[PLAIT_MAX_ROI_LEVELS];
    for (int i = 0; i < r->count; i++) {
        scales[i] = ldexp(r->o->scale, -i);
        sides[i] = (double)plait_dim(r->levels[i], axis == X ? 3 : 2);
    }
    const plait_tensor scale = by_level(r, plait_dtype_of(boxes), scales);
    const double shift = r->o->aligned ? -0.5 : 0;
    span s = {.start = plait_shift(plait_mul(corner(boxes, axis), scale), shift),
              .cells = by_level(r, plait_dtype_of(boxes), sides),
              .bins = (int)(axis == X ? r->o->width : r->o->height)};
    plait_tensor length =
        plait_sub(plait_shift(plait_mul(corner(boxes, axis + 2), scale), shift), s.start);
    if (!r->o->aligned)
        length = plait_max(length, plait_like(length, 1));
    s.bin = plait_div(length, plait_like(length, s.bins));
    return s;
}

/* ---- Samples along one axis, over [N, R, bins, ., .] ---- */

/* 0, 1, ... along the axis that is `from_last` before the last. */
static plait_tensor counting(plait_tensor like, int64_t count, int from_last)
{
    plait_shape shape = {from_last + 1, {count, 1, 1}};
    return plait_reshape(plait_iota(like.graph, plait_dtype_of(like), count), shape);
}

static plait_tensor bin_starts(const span *s)
{
    return plait_add(s->start, plait_mul(counting(s->bin, s->bins, 2), s->bin));
}

typedef struct {
    plait_tensor place;  /* held within the first and the last cell */
    plait_tensor inside; /* false if it counts as 0, as all do for padding */
} sample;

/* Sample `number` of the `count` in each bin. */
static sample sample_at(const span *s, plait_tensor number, plait_tensor count)
{
    const plait_tensor at =
        plait_add(bin_starts(s), plait_div(plait_mul(plait_shift(number, 0.5), s->bin), count));
    const plait_tensor zero = plait_like(at, 0);
    const plait_tensor near =
        plait_and(plait_less_equal(plait_like(at, -1), at), plait_less_equal(at, s->cells));
    return (sample){plait_min(plait_max(at, zero), plait_shift(s->cells, -1)),
                    plait_and(near, plait_less(zero, s->cells))};
}

/* The share of `cell` in a bin's mean that comes from one of its `count` samples. */
static plait_tensor share_of(sample s, plait_tensor cell, plait_tensor count)
{
    const plait_tensor zero = plait_like(cell, 0);
    const plait_tensor tent = plait_sub(plait_like(cell, 1), plait_abs(plait_sub(s.place, cell)));
    return plait_where(s.inside, plait_div(plait_max(tent, zero), count), zero);
}

/* ---- A fixed number of samples ---- */

/* The two cells around each sample, with those of y and of x on axes of their own:
 * [N, R, height, width, y's taps, x's taps]. */
typedef struct {
    plait_tensor cell, weight, counts;
} taps;

static taps taps_along(const regions *r, int axis)
{
    const span *s = &r->along[axis];
    const plait_tensor count = plait_like(s->bin, r->o->samples);
    const sample taken = sample_at(s, counting(count, r->o->samples, 1), count);
    const plait_tensor cell = plait_add(plait_floor(taken.place), counting(count, 2, 0));
    const int64_t each = 2 * (int64_t)r->o->samples;
    const plait_shape shape = axis == Y ? PLAIT_SHAPE(r->images, r->boxes, s->bins, 1, each, 1)
                                        : PLAIT_SHAPE(r->images, r->boxes, 1, s->bins, 1, each);
    return (taps){plait_reshape(plait_cast(cell, PLAIT_I64), shape),
                  plait_reshape(share_of(taken, cell, count), shape),
                  plait_reshape(plait_and(taken.inside, plait_less(cell, s->cells)), shape)};
}

static plait_tensor channels_last(const regions *r, plait_tensor maps)
{
    return plait_reshape(plait_permute(maps, PLAIT_AXES(0, 2, 3, 1)),
                         PLAIT_SHAPE(r->images, -1, r->channels));
}

/* All levels' cells in a row, [N, cells, C], and where each level's begin. */
static plait_tensor join_levels(const regions *r, double *firsts)
{
    plait_tensor all = channels_last(r, r->levels[0]);
    firsts[0] = 0;
    for (int i = 1; i < r->count; i++) {
        firsts[i] = (double)plait_dim(all, 1);
        all = plait_concat(all, channels_last(r, r->levels[i]), 1);
    }
    return all;
}

static plait_tensor gather_bins(const regions *r)
{
    double firsts[PLAIT_MAX_ROI_LEVELS];
    const plait_tensor all = join_levels(r, firsts);
    const taps y = taps_along(r, Y), x = taps_along(r, X);
    const plait_shape each_box = PLAIT_SHAPE(r->images, r->boxes, 1, 1, 1, 1);
    const plait_tensor first = plait_reshape(by_level(r, PLAIT_I64, firsts), each_box);
    const plait_tensor width = plait_reshape(plait_cast(r->along[X].cells, PLAIT_I64), each_box);
    const plait_tensor cell = plait_where(
        plait_and(y.counts, x.counts),
        plait_add(plait_add(first, plait_mul(y.cell, width)), x.cell), plait_like(first, -1));

    const int64_t each = plait_dim(cell, -1) * plait_dim(cell, -2);
    const plait_tensor read = plait_gather(
        all, 1, plait_reshape(plait_cast(cell, PLAIT_I32), PLAIT_SHAPE(r->images, -1, 1)));
    const plait_tensor weight = plait_mul(y.weight, x.weight);
    return plait_sum(plait_mul(plait_reshape(read, PLAIT_SHAPE(-1, each, r->channels)),
                               plait_reshape(weight, PLAIT_SHAPE(-1, each, 1))),
                     PLAIT_AXES(1));
}

/* ---- As many samples as the box needs ---- */

/* [N, R, bins, cells]: each cell's share in each bin, for the boxes of one level. */
static plait_tensor shares_along(const regions *r, int level, int axis)
{
    const span *s = &r->along[axis];
    const int64_t cells = plait_dim(r->levels[level], axis == X ? 3 : 2);
    const plait_tensor cell = counting(s->bin, cells, 0), zero = plait_like(cell, 0);
    const plait_tensor count = plait_neg(plait_floor(plait_neg(s->bin)));
    const plait_tensor reach = plait_sub(plait_shift(cell, -1), bin_starts(s));
    const plait_tensor first =
        plait_floor(plait_shift(plait_div(plait_mul(reach, count), s->bin), -0.5));
    const plait_tensor number = plait_add(plait_max(first, zero), counting(cell, NEAR_SAMPLES, 1));

    sample taken = sample_at(s, number, count);
    taken.inside = plait_and(plait_and(taken.inside, plait_less(number, count)),
                             plait_equal(r->level, plait_like(r->level, level)));
    return plait_reshape(plait_sum(share_of(taken, cell, count), PLAIT_AXES(3)),
                         PLAIT_SHAPE(r->images, r->boxes, s->bins, cells));
}

static plait_tensor multiply_bins(const regions *r, int level)
{
    const int64_t height = plait_dim(r->levels[level], 2), width = plait_dim(r->levels[level], 3);
    const plait_tensor rows = plait_matmul(
        plait_reshape(shares_along(r, level, Y), PLAIT_SHAPE(r->images, -1, height)),
        plait_reshape(channels_last(r, r->levels[level]), PLAIT_SHAPE(r->images, height, -1)));
    return plait_matmul(
        plait_reshape(shares_along(r, level, X), PLAIT_SHAPE(r->images, r->boxes, 1, -1, width)),
        plait_reshape(rows, PLAIT_SHAPE(r->images, r->boxes, -1, width, r->channels)));
}

static plait_tensor multiply_levels(const regions *r)
{
    plait_tensor bins = multiply_bins(r, 0);
    for (int level = 1; level < r->count; level++)
        bins = plait_add(bins, multiply_bins(r, level));
    /* The padding's shares of 0 would not stop a NaN in its gradient. */
    return is_given(r->o->present) ? only_where(r->o->present, bins) : bins;
}

/* ---- The operation ---- */

static bool accept_settings(plait_scope scope, const plait_roi_align_options *o)
{
    return accept_range(scope, PLAIT_E_IMAGE_SIZE, "height", (double)o->height, 1, MOST_BINS) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "width", (double)o->width, 1, MOST_BINS) &&
           accept_positive(scope, PLAIT_E_ARGUMENT, "scale", o->scale) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "samples", o->samples, 0, PLAIT_MAX_ROI_SAMPLES) &&
           accept_positive(scope, PLAIT_E_ARGUMENT, "canonical_side", o->canonical_side);
}

static bool accept_levels(plait_scope scope, const plait_tensor *levels, size_t count)
{
    double cells = 0;
    if (!levels)
        return REFUSE(scope, PLAIT_E_ARGUMENT, "RoI Align: there are no maps");
    if (!accept_range(scope, PLAIT_E_ARGUMENT, "the count of levels", (double)count, 1,
                      PLAIT_MAX_ROI_LEVELS))
        return false;
    for (const plait_tensor *level = levels; level < levels + count; level++) {
        if (!accept_floats(scope, "the maps", *level, 4, 4))
            return false;
        if (plait_dim(*level, 0) != plait_dim(*levels, 0) ||
            plait_dim(*level, 1) != plait_dim(*levels, 1))
            return REFUSE(scope, PLAIT_E_SHAPE, "the levels differ in their images or channels");
        const double height = (double)plait_dim(*level, 2), width = (double)plait_dim(*level, 3);
        if (!accept_range(scope, PLAIT_E_LIMIT, "a map's side", fmax(height, width), 1, MOST_SIDE))
            return false;
        cells += height * width;
    }
    return accept_range(scope, PLAIT_E_LIMIT, "an image's cells", cells, 1, INT32_MAX);
}

static bool accept_regions(plait_scope scope, plait_tensor maps, plait_tensor boxes,
                           plait_tensor present)
{
    const int64_t images = plait_dim(maps, 0), count = plait_dim(boxes, 1);
    return accept_boxes(scope, "boxes", boxes, 3, 3) &&
           accept_padded(scope, "boxes", boxes, images, count) &&
           accept_present(scope, present, images, count);
}

plait_tensor plait_pyramid_roi_align(const plait_tensor *levels, size_t count, plait_tensor boxes,
                                     const plait_roi_align_options *options)
{
    const plait_scope scope =
        plait_scope_of(is_given(boxes) || !levels || !count ? boxes : *levels);
    plait_roi_align_options o = *PLAIT_ROI_ALIGN();
    if (!accept_options(scope, &o, options) || !accept_settings(scope, &o) ||
        !accept_levels(scope, levels, count) || !accept_regions(scope, *levels, boxes, o.present))
        return poisoned(scope);
    boxes = plait_stop_gradient(cast_like(boxes, *levels));
    boxes = o.unchecked ? boxes : checked(boxes, o.present);

    regions r = {levels,
                 (int)count,
                 &o,
                 .images = plait_dim(boxes, 0),
                 .boxes = plait_dim(boxes, 1),
                 .channels = plait_dim(*levels, 1)};
    r.level = choose_levels(&r, boxes);
    r.along[X] = span_along(&r, boxes, X);
    r.along[Y] = span_along(&r, boxes, Y);
    const plait_tensor bins =
        plait_reshape(o.samples ? gather_bins(&r) : multiply_levels(&r),
                      PLAIT_SHAPE(r.images, r.boxes, o.height, o.width, r.channels));
    return plait_permute(bins, PLAIT_AXES(0, 1, 4, 2, 3));
}

plait_tensor plait_roi_align(plait_tensor maps, plait_tensor boxes,
                             const plait_roi_align_options *options)
{
    return plait_pyramid_roi_align(&maps, 1, boxes, options);
}
