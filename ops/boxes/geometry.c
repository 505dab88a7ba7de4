/* Boxes as centres and sizes, their overlaps, and their offsets from anchors. */
#include "ops/boxes/parts.h"

/* Small enough to leave any real box alone, and its square is still an f32. */
static const double LEAST_SIDE = 1e-12;

/* Each [..., 2]: corners, or else centres and sizes. */
typedef struct {
    plait_tensor first, second;
} halves;

static halves halve(plait_tensor boxes)
{
    return (halves){plait_slice(boxes, -1, 0, 2, 1), plait_slice(boxes, -1, 2, 4, 1)};
}

static plait_tensor join(halves x)
{
    return plait_concat(x.first, x.second, -1);
}

static halves to_centres(halves corners)
{
    const plait_tensor centres = plait_scale(plait_add(corners.first, corners.second), 0.5);
    return (halves){centres, plait_sub(corners.second, corners.first)};
}

static halves to_corners(halves centres)
{
    const plait_tensor reach = plait_scale(centres.second, 0.5);
    const plait_tensor start = plait_sub(centres.first, reach);
    return (halves){start, plait_add(centres.first, reach)};
}

static bool accept_any_boxes(const char *name, plait_tensor x)
{
    return accept_boxes(boxes_scope(x), name, x, 1, PLAIT_MAX_AXES);
}

plait_tensor plait_box_centres(plait_tensor boxes)
{
    return accept_any_boxes("boxes", boxes) ? join(to_centres(halve(boxes)))
                                            : poisoned(boxes_scope(boxes));
}

plait_tensor plait_box_corners(plait_tensor centres)
{
    return accept_any_boxes("centres", centres) ? join(to_corners(halve(centres)))
                                                : poisoned(boxes_scope(centres));
}

/* ---- Overlaps ---- */

typedef struct {
    plait_tensor at[CORNERS];
} rectangle;

typedef plait_tensor chooser(plait_tensor, plait_tensor);

static rectangle rectangle_of(plait_tensor boxes)
{
    rectangle r;
    for (int i = 0; i < CORNERS; i++)
        r.at[i] = box_coordinate(boxes, i);
    return r;
}

static rectangle combine(rectangle a, rectangle b, chooser *start, chooser *end)
{
    for (int i = 0; i < CORNERS; i++)
        a.at[i] = (i < X2 ? start : end)(a.at[i], b.at[i]);
    return a;
}

/* 0 for an inverted one. */
static plait_tensor area(rectangle r)
{
    const plait_tensor width = plait_relu(plait_sub(r.at[X2], r.at[X1]));
    return plait_mul(width, plait_relu(plait_sub(r.at[Y2], r.at[Y1])));
}

/* Nothing of nothing is 0. */
static plait_tensor share(plait_tensor part, plait_tensor whole)
{
    const plait_tensor empty = plait_equal(whole, plait_like(whole, 0));
    return plait_div(part, plait_where(empty, plait_like(whole, 1), whole));
}

static plait_tensor overlap(plait_tensor first, plait_tensor second, bool generalised)
{
    const plait_scope scope = boxes_scope(first);
    if (!accept_any_boxes("a", first) || !accept_boxes(scope, "b", second, 1, PLAIT_MAX_AXES))
        return poisoned(scope);
    const rectangle a = rectangle_of(first), b = rectangle_of(second);
    const plait_tensor shared = area(combine(a, b, plait_max, plait_min)), own = area(a);
    const plait_tensor covered = plait_sub(plait_add(own, area(b)), shared);
    const plait_tensor iou = share(shared, covered);
    if (!generalised)
        return iou;
    const plait_tensor hull = area(combine(a, b, plait_min, plait_max));
    return plait_sub(iou, share(plait_sub(hull, covered), hull));
}

static plait_tensor pairwise_overlap(plait_tensor a, plait_tensor b, bool generalised)
{
    const plait_scope scope = boxes_scope(a);
    if (!accept_boxes(scope, "a", a, 2, PLAIT_MAX_AXES - 1) ||
        !accept_boxes(scope, "b", b, 2, PLAIT_MAX_AXES - 1))
        return poisoned(scope);
    const plait_tensor rows = new_axis(a, -2);
    return overlap(rows, new_axis(b, -3), generalised);
}

plait_tensor plait_iou(plait_tensor a, plait_tensor b)
{
    return overlap(a, b, false);
}

plait_tensor plait_giou(plait_tensor a, plait_tensor b)
{
    return overlap(a, b, true);
}

plait_tensor plait_pairwise_iou(plait_tensor a, plait_tensor b)
{
    return pairwise_overlap(a, b, false);
}

plait_tensor plait_pairwise_giou(plait_tensor a, plait_tensor b)
{
    return pairwise_overlap(a, b, true);
}

/* ---- Offsets ---- */

static bool accept_offsets(const char *name, plait_tensor x, plait_tensor anchors,
                           plait_offsets_options *o, const plait_offsets_options *given)
{
    const plait_scope scope = boxes_scope(x);
    return accept_any_boxes(name, x) &&
           accept_boxes(scope, "anchors", anchors, 1, PLAIT_MAX_AXES) &&
           accept_options(scope, o, given) &&
           accept_positive(scope, PLAIT_E_ARGUMENT, "centre_weight", o->centre_weight) &&
           accept_positive(scope, PLAIT_E_ARGUMENT, "size_weight", o->size_weight) &&
           accept_at_least(scope, PLAIT_E_ARGUMENT, "growth", o->growth, 1);
}

static halves never_empty(plait_tensor boxes)
{
    const halves x = to_centres(halve(boxes));
    return (halves){x.first, plait_max(x.second, plait_like(boxes, LEAST_SIDE))};
}

plait_tensor plait_encode_boxes(plait_tensor boxes, plait_tensor anchors,
                                const plait_offsets_options *options)
{
    plait_offsets_options o = *PLAIT_OFFSETS();
    if (!accept_offsets("boxes", boxes, anchors, &o, options))
        return poisoned(boxes_scope(boxes));
    const halves box = never_empty(boxes), anchor = never_empty(anchors);
    const plait_tensor shift = plait_div(plait_sub(box.first, anchor.first), anchor.second);
    const plait_tensor growth = plait_log(plait_div(box.second, anchor.second));
    const plait_tensor weighted_shift = plait_scale(shift, o.centre_weight);
    return join((halves){weighted_shift, plait_scale(growth, o.size_weight)});
}

plait_tensor plait_decode_boxes(plait_tensor offsets, plait_tensor anchors,
                                const plait_offsets_options *options)
{
    plait_offsets_options o = *PLAIT_OFFSETS();
    if (!accept_offsets("offsets", offsets, anchors, &o, options))
        return poisoned(boxes_scope(offsets));
    const halves offset = halve(offsets), anchor = to_centres(halve(anchors));
    const plait_tensor shift = plait_scale(offset.first, 1 / o.centre_weight);
    const plait_tensor most = plait_like(offsets, log(o.growth));
    const plait_tensor growth = plait_min(plait_scale(offset.second, 1 / o.size_weight), most);
    const plait_tensor centres = plait_fma(shift, anchor.second, anchor.first);
    return join(to_corners((halves){centres, plait_mul(plait_exp(growth), anchor.second)}));
}
