/* From RetinaNet's predictions to detections: each level's best, and then suppression. */
#include <inttypes.h>

#include "ops/detection/parts.h"

static plait_tensor clipped(plait_tensor boxes, plait_tensor sizes)
{
    const plait_tensor corner = plait_flip(cast_like(sizes, boxes), 1);
    const plait_tensor limits = new_axis(plait_concat(corner, corner, 1), 1);
    return plait_min(plait_max(boxes, plait_like(boxes, 0)), limits);
}

/* The indices count from the level's first anchor, `first`. */
static plait_detections level_best(plait_tensor boxes, plait_tensor scores, int64_t first,
                                   int64_t count, const plait_retina_detections_options *o)
{
    const int64_t entries = count * plait_dim(scores, 2);
    const int64_t most = entries < o->candidates ? entries : o->candidates;
    return plait_nms(plait_slice(boxes, 1, first, first + count, 1),
                     plait_slice(scores, 1, first, first + count, 1), most,
                     PLAIT_NMS(.iou = 1, .floor = o->floor, .candidates = most));
}

/* All levels' best in a row. Only their classes show where the padding is. */
static plait_detections candidates_of(const plait_retina_predictions *p,
                                      const plait_retina_detections_options *o)
{
    const plait_tensor boxes = clipped(plait_decode_boxes(p->offsets, p->anchors, NULL), p->sizes);
    const plait_tensor scores = plait_sigmoid(p->logits);
    plait_detections all = {0};
    int64_t first = 0;
    for (int i = 0; i < PLAIT_MAX_ROI_LEVELS && p->level_anchors[i]; i++) {
        const plait_detections best = level_best(boxes, scores, first, p->level_anchors[i], o);
        all.boxes = appended(all.boxes, best.boxes, 1);
        all.scores = appended(all.scores, best.scores, 1);
        all.classes = appended(all.classes, best.classes, 1);
        all.indices = appended(all.indices, plait_shift(best.indices, (double)first), 1);
        first += p->level_anchors[i];
    }
    return all;
}

static bool accept_layout(plait_scope scope, const plait_retina_predictions *p)
{
    const int64_t images = plait_dim(p->logits, 0), anchors = plait_dim(p->logits, 1);
    if (!accept_rank(scope, "sizes", p->sizes, 2, 2))
        return false;
    if (plait_dim(p->sizes, 0) != images || plait_dim(p->sizes, 1) != 2)
        return REFUSE(scope, PLAIT_E_SHAPE, "sizes must be [%" PRId64 ",2]", images);
    int64_t left = anchors;
    for (int i = 0; i < PLAIT_MAX_ROI_LEVELS && p->level_anchors[i] && left >= 0; i++)
        left = p->level_anchors[i] < 0 ? -1 : left - p->level_anchors[i];
    return left == 0 || REFUSE(scope, PLAIT_E_SHAPE,
                               "level_anchors must add up to the %" PRId64 " anchors", anchors);
}

plait_detections plait_retina_detections(plait_retina_predictions predictions, int64_t most,
                                         const plait_retina_detections_options *options)
{
    const plait_scope scope = boxes_scope(predictions.logits);
    plait_retina_detections_options o = *PLAIT_RETINA_DETECTIONS();
    plait_nms_options nms = *PLAIT_NMS();
    if (!accept_options(scope, &o, options) || !accept_options(scope, &nms, o.nms) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "floor", o.floor, 0, 1) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "candidates", (double)o.candidates, 1) ||
        !accept_retina_predictions(scope, &predictions) || !accept_layout(scope, &predictions))
        return (plait_detections){poisoned(scope), poisoned(scope), poisoned(scope),
                                  poisoned(scope)};

    const plait_detections all = candidates_of(&predictions, &o);
    nms.classes = all.classes;
    nms.present = plait_less_equal(plait_like(all.classes, 0), all.classes);
    plait_detections kept = plait_nms(all.boxes, all.scores, most, &nms);
    kept.indices = look_up(all.indices, kept.indices);
    return kept;
}
