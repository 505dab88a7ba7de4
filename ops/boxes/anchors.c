/* Anchors, and the box that each is to predict. */
#include "ops/boxes/parts.h"

enum { STRIDES_IN_A_SIZE = 4 };

static const double USUAL_RATIOS[] = {0.5, 1, 2};

static bool accept_all_positive(plait_scope scope, const char *name, const double *numbers,
                                size_t count)
{
    if (!numbers)
        return REFUSE(scope, PLAIT_E_ARGUMENT, "%s is counted, but the list is NULL", name);
    for (size_t i = 0; i < count; i++)
        if (!accept_positive(scope, PLAIT_E_ARGUMENT, name, numbers[i]))
            return false;
    return true;
}

/* [ratios * sizes, 4], about the origin. */
static plait_tensor cell_anchors(plait_graph *graph, const plait_anchors_options *o)
{
    double anchors[PLAIT_MAX_CELL_ANCHORS][CORNERS];
    const size_t count = o->ratio_count * o->size_count;
    for (size_t i = 0; i < count; i++) {
        const double half = o->sizes[i % o->size_count] / 2;
        const double stretch = sqrt(o->ratios[i / o->size_count]);
        anchors[i][X2] = rint(half / stretch);
        anchors[i][Y2] = rint(half * stretch);
        anchors[i][X1] = -anchors[i][X2];
        anchors[i][Y1] = -anchors[i][Y2];
    }
    return plait_constant(graph, PLAIT_F64, PLAIT_SHAPE((int64_t)count, CORNERS), anchors);
}

/* [count, 1, 4]: what moves a box by 0, 1, 2 ... times (x, y). */
static plait_tensor shifts(plait_graph *graph, int64_t count, double x, double y)
{
    const plait_tensor step =
        plait_constant(graph, PLAIT_F64, PLAIT_SHAPE(CORNERS), (double[]){x, y, x, y});
    return plait_mul(plait_reshape(plait_iota(graph, PLAIT_F64, count), PLAIT_SHAPE(-1, 1, 1)),
                     step);
}

plait_tensor plait_anchors(plait_tensor map, double stride, const plait_anchors_options *options)
{
    const plait_scope scope = boxes_scope(map);
    plait_anchors_options o = *PLAIT_ANCHORS();
    if (!accept_floats(scope, "map", map, 4, 4) || !accept_options(scope, &o, options))
        return poisoned(scope);
    const double usual_size = STRIDES_IN_A_SIZE * stride;
    if (!o.size_count)
        o.sizes = &usual_size, o.size_count = 1;
    if (!o.ratio_count)
        o.ratios = USUAL_RATIOS, o.ratio_count = LENGTH_OF(USUAL_RATIOS);
    if (o.vertical_stride == 0)
        o.vertical_stride = stride;
    if (!accept_positive(scope, PLAIT_E_ARGUMENT, "stride", stride) ||
        !accept_positive(scope, PLAIT_E_ARGUMENT, "vertical_stride", o.vertical_stride) ||
        !accept_range(scope, PLAIT_E_LIMIT, "the number of a cell's anchors",
                      (double)o.size_count * (double)o.ratio_count, 1, PLAIT_MAX_CELL_ANCHORS) ||
        !accept_all_positive(scope, "a size", o.sizes, o.size_count) ||
        !accept_all_positive(scope, "a ratio", o.ratios, o.ratio_count))
        return poisoned(scope);

    const plait_tensor cell = cell_anchors(map.graph, &o);
    const plait_tensor row = plait_add(cell, shifts(map.graph, plait_dim(map, 3), stride, 0));
    const plait_tensor down = shifts(map.graph, plait_dim(map, 2), 0, o.vertical_stride);
    const plait_tensor all = cast_like(plait_add(row, new_axis(down, 1)), map);
    return plait_label(plait_reshape(all, PLAIT_SHAPE(-1, CORNERS)), scope);
}

/* ---- Matching ---- */

/* [N, 1, A]: whether some box overlaps this anchor, and no other more. `iou` is [N, G, A]. */
static plait_tensor is_a_favourite(plait_tensor iou)
{
    const plait_tensor best = plait_equal(iou, plait_reduce_max(iou, PLAIT_AXES(2)));
    const plait_tensor zero = plait_like(iou, 0);
    return plait_less(zero, plait_reduce_max(plait_where(best, iou, zero), PLAIT_AXES(1)));
}

plait_tensor plait_match_anchors(plait_tensor anchors, plait_tensor boxes, plait_tensor present,
                                 const plait_match_anchors_options *options)
{
    const plait_scope scope = boxes_scope(anchors);
    plait_match_anchors_options o = *PLAIT_MATCH_ANCHORS();
    if (!accept_boxes(scope, "anchors", anchors, 2, 3) ||
        !accept_boxes(scope, "boxes", boxes, 3, 3) ||
        !accept_present(scope, present, plait_dim(boxes, 0), plait_dim(boxes, 1)) ||
        !accept_options(scope, &o, options) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "high", o.high, 0, 1) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "low", o.low, 0, o.high))
        return poisoned(scope);

    if (!o.unchecked)
        boxes = plait_require(scope, boxes, unless_absent(are_boxes(boxes, true), present),
                              PLAIT_E_BOX, "a true box must be finite, with x1 <= x2 and y1 <= y2");
    plait_tensor iou = plait_label(plait_pairwise_iou(boxes, anchors), scope);
    if (is_given(present))
        iou = plait_where(new_axis(present, -1), iou, plait_like(iou, -1));
    const plait_tensor best = plait_reduce_max(iou, PLAIT_AXES(1)), box = plait_argmax(iou, 1);
    const plait_tensor background = plait_like(box, PLAIT_BACKGROUND);
    const plait_tensor ignored = plait_like(box, PLAIT_IGNORED);
    const plait_tensor unmatched =
        plait_where(plait_less(best, plait_like(best, o.low)), background, ignored);
    plait_tensor match = plait_where(plait_less(best, plait_like(best, o.high)), unmatched, box);
    if (o.low_quality)
        match = plait_where(is_a_favourite(iou), box, match);
    return plait_flatten(match);
}
