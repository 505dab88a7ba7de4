#include <inttypes.h>

#include "ops/support.h"

static plait_scope loss_scope(plait_tensor x)
{
    return plait_scope_new(x.graph, "loss");
}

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

plait_tensor plait_cross_entropy(plait_tensor logits, plait_tensor targets)
{
    const plait_scope scope = loss_scope(logits);
    if (!accept_floats(scope, "logits", logits, 2, 2) || !accept_targets(scope, targets, logits))
        return poisoned(scope);
    const plait_tensor log_p = plait_label(plait_log_softmax(logits), scope);
    const plait_tensor rows =
        is_float(plait_dtype_of(targets)) ? weigh(log_p, targets) : pick_labels(log_p, targets);
    return plait_neg(plait_batch_mean(rows, PLAIT_ALL_AXES));
}

/* [2N, D] as [2, N, D]. */
static plait_tensor split_pairs(plait_scope scope, const char *name, plait_tensor x)
{
    if (!accept_floats(scope, name, x, 2, 2))
        return poisoned(scope);
    if (plait_dim(x, 0) % 2 != 0)
        return plait_refuse(scope, PLAIT_E_CROP_COUNT,
                            "%s has %" PRId64 " rows, but must hold two views of each sample", name,
                            plait_dim(x, 0));
    return plait_label(plait_reshape(x, PLAIT_SHAPE(2, -1, plait_dim(x, 1))), scope);
}

plait_tensor plait_byol_loss(plait_tensor predictions, plait_tensor targets)
{
    const plait_scope scope = loss_scope(predictions);
    const plait_tensor p = split_pairs(scope, "predictions", predictions);
    const plait_tensor z = split_pairs(scope, "targets", targets);
    if (!plait_valid(z) ||
        !accept_same_shape(scope, "targets", targets, "predictions", predictions))
        return poisoned(scope);
    const plait_tensor other = plait_l2_normalize(plait_flip(plait_stop_gradient(z), 0));
    const plait_tensor cosines = plait_sum(plait_mul(plait_l2_normalize(p), other), PLAIT_AXES(-1));
    return affine(plait_batch_mean(cosines, PLAIT_ALL_AXES), -4, 4);
}

plait_tensor plait_ntxent_loss(plait_tensor projections, double temperature)
{
    const plait_scope scope = loss_scope(projections);
    const plait_tensor local = plait_l2_normalize(split_pairs(scope, "projections", projections));
    const plait_tensor whole = plait_batch_gather(local, 1);
    const int64_t batch = plait_dim(whole, 1);
    if (!accept_positive(scope, PLAIT_E_TEMPERATURE, "temperature", temperature) ||
        !accept_at_least(scope, PLAIT_E_BATCH, "the batch for negatives", (double)batch, 2))
        return poisoned(scope);

    const plait_shape as_rows = PLAIT_SHAPE(-1, plait_dim(local, 2));
    const plait_tensor cosines =
        plait_matmul(plait_reshape(local, as_rows), plait_transpose(plait_reshape(whole, as_rows)));

    /* Each row's own column, by view and sample; flipping the views gives its partner's. */
    const plait_tensor view = plait_iota(scope.graph, PLAIT_I64, 2);
    const plait_tensor own =
        plait_add(plait_reshape(plait_scale(view, (double)batch), PLAIT_SHAPE(2, 1)),
                  plait_batch_index(scope.graph, plait_dim(local, 1)));
    const plait_tensor logits =
        plait_where(is_column(own, 2 * batch), plait_like(cosines, -INFINITY),
                    plait_scale(cosines, 1 / temperature));
    return plait_cross_entropy(logits, plait_reshape(plait_flip(own, 0), PLAIT_SHAPE(-1)));
}
