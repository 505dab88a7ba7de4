/* The cost of pairing a query with a box, and the set loss of the best pairs. */
#include "ops/boxes/parts.h"
#include "ops/detr/matching.h"
#include "ops/detr/predictions.h"
#include "ops/layers/transformer.h"
#include "ops/losses/parts.h"

/* ---- The truth ---- */

/* Also makes a `present` of "none" all true. */
static bool accept_truth(plait_scope scope, const plait_detr_predictions *p, true_objects *truth)
{
    if (!accept_predictions(scope, p) || !accept_boxes(scope, "boxes", truth->boxes, 3, 3))
        return false;
    const int64_t images = plait_dim(p->logits, IMAGE_AXIS), slots = plait_dim(truth->boxes, 1);
    if (!is_given(truth->present))
        truth->present =
            plait_broadcast(plait_scalar(scope.graph, PLAIT_BOOL, 1), PLAIT_SHAPE(images, slots));
    return accept_padded(scope, "boxes", truth->boxes, images, slots) &&
           accept_rank(scope, "classes", truth->classes, 2, 2) &&
           accept_padded(scope, "classes", truth->classes, images, slots) &&
           accept_indices(scope, "classes", truth->classes) &&
           accept_present(scope, truth->present, images, slots);
}

static bool accept_weight(plait_scope scope, const char *name, double weight)
{
    return accept_at_least(scope, PLAIT_E_LOSS_WEIGHT, name, weight, 0);
}

static bool accept_weights(plait_scope scope, double class, double l1, double giou)
{
    return accept_weight(scope, "class_weight", class) && accept_weight(scope, "l1_weight", l1) &&
           accept_weight(scope, "giou_weight", giou);
}

static plait_tensor only_where(plait_tensor condition, plait_tensor x)
{
    return plait_where(condition, x, plait_like(x, 0));
}

/* [1, N, G, 4]: the boxes as they should be predicted, and zeros in the padding. */
static plait_tensor true_centres(const plait_detr_predictions *p, const true_objects *truth)
{
    const plait_tensor boxes = cast_like(plait_stop_gradient(truth->boxes), p->centres);
    const plait_tensor shares =
        plait_div(only_where(new_axis(truth->present, -1), boxes), pixel_scales(p));
    return new_axis(plait_box_centres(shares), LAYER_AXIS);
}

/* The weighted sum of L1 and -GIoU, for boxes as centres and sizes that broadcast. */
static plait_tensor box_distance(plait_tensor a, plait_tensor b, double l1_weight,
                                 double giou_weight)
{
    const plait_tensor giou = plait_giou(plait_box_corners(a), plait_box_corners(b));
    const plait_tensor l1 = plait_sum(plait_abs(plait_sub(a, b)), PLAIT_AXES(-1));
    return plait_sub(plait_scale(plait_reshape(l1, plait_shape_of(giou)), l1_weight),
                     plait_scale(giou, giou_weight));
}

/* ---- The cost ---- */

/* [N, G] as [1, N, 1, G]. */
static plait_tensor as_columns(plait_tensor x)
{
    return new_axis(new_axis(x, LAYER_AXIS), QUERY_AXIS);
}

plait_tensor plait_detr_cost(plait_detr_predictions predictions, plait_tensor boxes,
                             plait_tensor classes, plait_tensor present,
                             const plait_detr_cost_options *options)
{
    const plait_detr_predictions *p = &predictions;
    const plait_scope scope = plait_scope_new(p->logits.graph, "cost");
    true_objects truth = {boxes, classes, present};
    plait_detr_cost_options o = *PLAIT_DETR_COST();
    if (!accept_options(scope, &o, options) || !accept_truth(scope, p, &truth) ||
        !accept_weights(scope, o.class_weight, o.l1_weight, o.giou_weight))
        return poisoned(scope);

    const plait_tensor chances = (o.log_probability ? plait_log_softmax : plait_softmax)(p->logits);
    const plait_tensor chance = plait_gather(chances, VALUE_AXIS, as_columns(classes));
    const plait_tensor distance =
        box_distance(new_axis(p->centres, VALUE_AXIS),
                     new_axis(true_centres(p, &truth), QUERY_AXIS), o.l1_weight, o.giou_weight);
    const plait_tensor cost = plait_sub(distance, plait_scale(chance, o.class_weight));
    return plait_stop_gradient(plait_label(only_where(as_columns(truth.present), cost), scope));
}

/* ---- The loss ---- */

/* The whole batch's sum of `terms` over its sum of `weights`. Nothing over nothing is 0. */
static plait_tensor batch_ratio(plait_tensor terms, plait_tensor weights)
{
    const plait_tensor total = plait_batch_sum(weights, PLAIT_ALL_AXES);
    const plait_tensor empty = plait_equal(total, plait_like(total, 0));
    return plait_div(plait_batch_sum(terms, PLAIT_ALL_AXES),
                     plait_where(empty, plait_like(total, 1), total));
}

/* Every layer has equally many pairs, so the first one's weights stand for each one's. */
static plait_tensor class_term(const plait_detr_predictions *p, const true_objects *truth,
                               plait_tensor matches, double no_object_weight)
{
    const plait_tensor paired = is_token(matches);
    const plait_tensor class =
        plait_gather(new_axis(truth->classes, LAYER_AXIS), QUERY_AXIS, matches);
    const plait_tensor wanted =
        plait_where(paired, class, plait_like(class, (double)class_count(p)));
    const plait_tensor is_wanted = plait_equal(
        plait_iota(class.graph, plait_dtype_of(class), class_count(p) + 1), new_axis(wanted, -1));
    const plait_tensor weights = plait_where(new_axis(paired, -1), plait_like(p->logits, 1),
                                             plait_like(p->logits, no_object_weight));
    const plait_tensor log_p = only_where(is_wanted, plait_log_softmax(p->logits));
    return batch_ratio(plait_neg(plait_mul(log_p, weights)),
                       plait_slice(weights, LAYER_AXIS, 0, 1, 1));
}

static plait_tensor box_term(const plait_detr_predictions *p, const true_objects *truth,
                             plait_tensor matches, const plait_detr_loss_options *o)
{
    const plait_tensor wanted =
        plait_gather(true_centres(p, truth), QUERY_AXIS, new_axis(matches, -1));
    const plait_tensor distance = box_distance(p->centres, wanted, o->l1_weight, o->giou_weight);
    return batch_ratio(only_where(is_token(matches), plait_shift(distance, o->giou_weight)),
                       cast_like(truth->present, distance));
}

plait_tensor plait_detr_loss(plait_detr_predictions predictions, plait_tensor boxes,
                             plait_tensor classes, plait_tensor present,
                             const plait_detr_loss_options *options)
{
    const plait_detr_predictions *p = &predictions;
    const plait_scope scope = loss_scope(p->logits);
    true_objects truth = {boxes, classes, present};
    plait_detr_loss_options o = *PLAIT_DETR_LOSS();
    if (!accept_options(scope, &o, options) || !accept_truth(scope, p, &truth) ||
        !accept_weights(scope, o.class_weight, o.l1_weight, o.giou_weight) ||
        !accept_weight(scope, "no_object_weight", o.no_object_weight))
        return poisoned(scope);

    const plait_tensor costs = plait_detr_cost(*p, boxes, classes, truth.present, o.cost);
    const plait_tensor matches =
        match_layers(plait_scope_child(scope, "match"), costs, &truth, class_count(p), o.match);
    const plait_tensor entropy = class_term(p, &truth, matches, o.no_object_weight);
    return plait_add(plait_scale(entropy, o.class_weight), box_term(p, &truth, matches, &o));
}
