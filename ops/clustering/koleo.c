/* The Kozachenko-Leonenko estimate of entropy, as a loss that spreads features out. */
#include "ops/support.h"

static const double LEAST_DISTANCE = 1e-8;

plait_tensor plait_koleo_loss(plait_tensor features)
{
    const plait_scope scope = plait_scope_new(features.graph, "loss");
    if (!accept_floats(scope, "features", features, 2, PLAIT_MAX_AXES))
        return poisoned(scope);
    const plait_tensor local = plait_label(plait_l2_normalize(features), scope);
    const plait_tensor whole = plait_batch_gather(local, -2);
    const int64_t batch = plait_dim(whole, -2);
    if (!accept_at_least(scope, PLAIT_E_BATCH, "the batch for neighbours", (double)batch, 2))
        return poisoned(scope);

    const plait_tensor own = plait_batch_index(scope.graph, plait_dim(local, -2));
    const plait_tensor itself =
        plait_equal(plait_iota(scope.graph, PLAIT_I32, batch),
                    plait_reshape(plait_cast(own, PLAIT_I32), PLAIT_SHAPE(-1, 1)));
    const plait_tensor cosines = plait_matmul(local, plait_transpose(whole));
    const plait_tensor nearest =
        plait_argmax(plait_where(itself, plait_like(cosines, -INFINITY), cosines), -1);

    const plait_tensor gap =
        plait_shift(plait_sub(local, plait_gather(whole, -2, nearest)), LEAST_DISTANCE);
    const plait_tensor distance = plait_sqrt(plait_sum(plait_mul(gap, gap), PLAIT_AXES(-1)));
    return plait_neg(
        plait_batch_mean(plait_log(plait_shift(distance, LEAST_DISTANCE)), PLAIT_ALL_AXES));
}
