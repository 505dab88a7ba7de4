/* Losses that pull a prediction towards the direction of its target. */
#include "ops/losses/parts.h"

static plait_tensor mean_cosine(plait_tensor a, plait_tensor b)
{
    return plait_batch_mean(row_dots(plait_l2_normalize(a), plait_l2_normalize(b)), PLAIT_ALL_AXES);
}

static plait_tensor mean_cosine_across_views(plait_tensor predictions, plait_tensor targets)
{
    const plait_scope scope = loss_scope(predictions);
    if (!accept_twins(scope, "predictions", predictions, "targets", targets, 2) ||
        !accept_paired(scope, "predictions", predictions))
        return poisoned(scope);
    return mean_cosine(by_view(predictions), other_view(targets));
}

plait_tensor plait_negative_cosine(plait_tensor predictions, plait_tensor targets)
{
    const plait_scope scope = loss_scope(predictions);
    if (!accept_twins(scope, "predictions", predictions, "targets", targets, 2))
        return poisoned(scope);
    return plait_neg(mean_cosine(predictions, plait_stop_gradient(targets)));
}

plait_tensor plait_simsiam_loss(plait_tensor predictions, plait_tensor targets)
{
    return plait_neg(mean_cosine_across_views(predictions, targets));
}

plait_tensor plait_byol_loss(plait_tensor predictions, plait_tensor targets)
{
    return affine(mean_cosine_across_views(predictions, targets), -4, 4);
}
