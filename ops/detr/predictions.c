/* From predictions to scored boxes in pixels. */
#include "ops/detr/predictions.h"

#include "ops/augment/images.h"
#include "ops/boxes/parts.h"
#include "ops/layers/transformer.h"

bool accept_predictions(plait_scope scope, const plait_detr_predictions *p)
{
    return accept_floats(scope, "logits", p->logits, 4, 4) &&
           accept_at_least(scope, PLAIT_E_CLASSES, "the number of logits for a query",
                           (double)plait_dim(p->logits, VALUE_AXIS), 2) &&
           accept_boxes(scope, "centres", p->centres, 4, 4) &&
           accept_same_shape(
               scope, "centres", p->centres, "a box for each query",
               plait_broadcast(plait_like(p->logits, 0), with_last_dim(p->logits, CORNERS))) &&
           accept_table(scope, "sizes", p->sizes, plait_dim(p->logits, IMAGE_AXIS), 2);
}

plait_tensor pixel_scales(const plait_detr_predictions *p)
{
    const plait_tensor sides = new_axis(plait_flip(cast_like(p->sizes, p->centres), 1), 1);
    return plait_concat(sides, sides, -1);
}

/* [N, Q, any] */
static plait_tensor last_layer(plait_tensor x)
{
    const int64_t layers = plait_dim(x, LAYER_AXIS);
    return plait_reshape(plait_slice(plait_stop_gradient(x), LAYER_AXIS, layers - 1, layers, 1),
                         PLAIT_SHAPE(plait_dim(x, IMAGE_AXIS), plait_dim(x, QUERY_AXIS), -1));
}

plait_detections plait_detr_detections(plait_detr_predictions predictions)
{
    const plait_detr_predictions *p = &predictions;
    const plait_scope scope = plait_scope_new(p->logits.graph, "detections");
    if (!accept_predictions(scope, p))
        return (plait_detections){poisoned(scope), poisoned(scope), poisoned(scope),
                                  poisoned(scope)};

    const plait_tensor chances =
        plait_slice(plait_softmax(last_layer(p->logits)), -1, 0, class_count(p), 1);
    const plait_tensor scores = plait_flatten(plait_reduce_max(chances, PLAIT_AXES(-1)));
    const plait_tensor boxes =
        plait_mul(plait_box_corners(last_layer(p->centres)), pixel_scales(p));
    const plait_tensor order = plait_argsort(plait_neg(scores), 1);
    return (plait_detections){
        .boxes = pick_tokens(boxes, order),
        .scores = plait_gather(scores, 1, order),
        .classes = plait_gather(plait_flatten(plait_argmax(chances, -1)), 1, order),
        .indices = order,
    };
}
