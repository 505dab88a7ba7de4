#include "ops/losses/parts.h"

/* Whether each of `count` columns is the one that a row's entry in `chosen` names. */
static plait_tensor is_column(plait_tensor chosen, int64_t count)
{
    const plait_tensor column = plait_reshape(plait_cast(chosen, PLAIT_I32), PLAIT_SHAPE(-1, 1));
    return plait_equal(plait_iota(chosen.graph, PLAIT_I32, count), column);
}

/* Selecting, unlike multiplying by a one-hot row, lets a masked logit be minus infinity. */
static plait_tensor pick_labels(plait_tensor log_p, plait_tensor labels)
{
    const int64_t classes = plait_dim(log_p, 1);
    const plait_tensor label = plait_reshape(plait_cast(labels, PLAIT_I64), PLAIT_SHAPE(-1, 1));
    const plait_tensor known = plait_and(plait_less_equal(plait_like(label, 0), label),
                                         plait_less(label, plait_like(label, (double)classes)));
    const plait_tensor picked = plait_where(is_column(label, classes), log_p, plait_like(log_p, 0));
    return plait_where(known, plait_sum(picked, PLAIT_AXES(1)), plait_like(log_p, NAN));
}

/* A masked logit adds nothing, as long as its probability is 0. */
static plait_tensor weigh(plait_tensor log_p, plait_tensor probabilities)
{
    const plait_tensor zero = plait_like(log_p, 0);
    const plait_tensor masked = plait_and(plait_equal(log_p, plait_like(log_p, -INFINITY)),
                                          plait_equal(probabilities, zero));
    return plait_sum(plait_mul(probabilities, plait_where(masked, zero, log_p)), PLAIT_AXES(1));
}

static bool accept_targets(plait_scope scope, plait_tensor targets, plait_tensor logits)
{
    if (!accept_rank(scope, "targets", targets, 1, 2))
        return false;
    if (is_float(plait_dtype_of(targets)))
        return accept_same_shape(scope, "targets", targets, "logits", logits);
    const plait_tensor rows = plait_iota(logits.graph, PLAIT_I32, plait_dim(logits, 0));
    return accept_same_shape(scope, "targets", targets, "the rows of logits", rows);
}

plait_tensor plait_smoothed_cross_entropy(plait_tensor logits, plait_tensor targets,
                                          double smoothing)
{
    const plait_scope scope = loss_scope(logits);
    if (!accept_floats(scope, "logits", logits, 2, 2) || !accept_targets(scope, targets, logits) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "smoothing", smoothing, 0, 1))
        return poisoned(scope);
    const plait_tensor log_p = plait_label(plait_log_softmax(logits), scope);
    plait_tensor rows =
        is_float(plait_dtype_of(targets)) ? weigh(log_p, targets) : pick_labels(log_p, targets);
    if (smoothing > 0)
        rows = lerp(rows, plait_mean(log_p, PLAIT_AXES(1)), plait_like(rows, smoothing));
    return plait_neg(plait_batch_mean(rows, PLAIT_ALL_AXES));
}

plait_tensor plait_cross_entropy(plait_tensor logits, plait_tensor targets)
{
    return plait_smoothed_cross_entropy(logits, targets, 0);
}
