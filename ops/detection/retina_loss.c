/* RetinaNet's loss. */
#include "ops/detection/parts.h"
#include "ops/losses/parts.h"

typedef struct {
    plait_tensor boxes, classes, present;
} truth;

/* What each anchor should predict. */
typedef struct {
    plait_tensor labels;   /* [N, A], for plait_focal_loss */
    plait_tensor positive; /* bool [N, A] */
    plait_tensor boxes;    /* [N, A, 4]; 0 unless it is positive */
    plait_tensor shares;   /* [N, 1]: the weight of an image's terms in the loss */
} assignment;

static assignment assign(plait_tensor anchors, truth t, const plait_match_anchors_options *options)
{
    const plait_tensor matches = plait_match_anchors(anchors, t.boxes, t.present, options);
    assignment a = {.positive = plait_less_equal(plait_like(matches, 0), matches),
                    .boxes = plait_gather(t.boxes, 1, new_axis(matches, -1))};
    a.labels =
        plait_where(a.positive, plait_gather(t.classes, 1, matches), cast_like(matches, t.classes));
    const plait_tensor count = plait_sum(cast_like(a.positive, anchors), PLAIT_AXES(1));
    a.shares = reciprocal(
        plait_scale(plait_max(count, plait_like(count, 1)), (double)whole_dim(count, 0)));
    return a;
}

/* Of errors [N, A]. */
static plait_tensor positives_share(plait_tensor errors, const assignment *a)
{
    return plait_batch_sum(plait_mul(only_where(a->positive, errors), a->shares), PLAIT_ALL_AXES);
}

static plait_tensor l1_term(const plait_retina_predictions *p, const assignment *a)
{
    const plait_tensor wanted = plait_encode_boxes(a->boxes, p->anchors, NULL);
    const plait_tensor distances =
        plait_sum(plait_abs(plait_sub(p->offsets, wanted)), PLAIT_AXES(2));
    return positives_share(plait_flatten(distances), a);
}

static plait_tensor giou_term(const plait_retina_predictions *p, const assignment *a)
{
    const plait_tensor boxes = plait_decode_boxes(p->offsets, p->anchors, NULL);
    return positives_share(affine(plait_giou(boxes, a->boxes), -1, 1), a);
}

static bool accept_truth(plait_scope scope, truth t, plait_tensor logits)
{
    return accept_boxes(scope, "boxes", t.boxes, 3, 3) &&
           accept_padded(scope, "boxes", t.boxes, plait_dim(logits, 0), plait_dim(t.boxes, 1)) &&
           accept_numbers(scope, "classes", t.classes, t.boxes) &&
           accept_present(scope, t.present, plait_dim(t.boxes, 0), plait_dim(t.boxes, 1));
}

static bool accept_weights(plait_scope scope, const plait_retina_loss_options *o)
{
    return accept_at_least(scope, PLAIT_E_LOSS_WEIGHT, "class_weight", o->class_weight, 0) &&
           accept_at_least(scope, PLAIT_E_LOSS_WEIGHT, "l1_weight", o->l1_weight, 0) &&
           accept_at_least(scope, PLAIT_E_LOSS_WEIGHT, "giou_weight", o->giou_weight, 0);
}

plait_tensor plait_retina_loss(plait_retina_predictions predictions, plait_tensor boxes,
                               plait_tensor classes, plait_tensor present,
                               const plait_retina_loss_options *options)
{
    plait_retina_predictions p = predictions;
    const plait_scope scope = loss_scope(p.logits);
    plait_retina_loss_options o = *PLAIT_RETINA_LOSS();
    plait_focal_loss_options focal = *PLAIT_FOCAL_LOSS();
    plait_match_anchors_options match = *PLAIT_MATCH_ANCHORS();
    truth t = {boxes, classes, present};
    if (!accept_options(scope, &o, options) || !accept_options(scope, &focal, o.focal) ||
        !accept_options(scope, &match, o.match) || !accept_weights(scope, &o) ||
        !accept_retina_predictions(scope, &p) || !accept_truth(scope, t, p.logits))
        return poisoned(scope);

    p.anchors = plait_stop_gradient(p.anchors);
    t.boxes = plait_stop_gradient(cast_like(boxes, p.anchors));
    if (!o.unchecked)
        t.classes = plait_require(scope, classes,
                                  unless_absent(is_below(classes, plait_dim(p.logits, 2)), present),
                                  PLAIT_E_CLASSES, "a true class must be one that the logits have");
    match.unchecked = o.unchecked;
    const assignment a = assign(p.anchors, t, &match);
    focal.weights = a.shares;
    plait_tensor loss = plait_scale(plait_focal_loss(p.logits, a.labels, &focal), o.class_weight);
    if (o.l1_weight > 0)
        loss = plait_add(loss, plait_scale(l1_term(&p, &a), o.l1_weight));
    if (o.giou_weight > 0)
        loss = plait_add(loss, plait_scale(giou_term(&p, &a), o.giou_weight));
    return loss;
}
