#include "ops/optim/loss_scale.h"

#include "ops/optim/update.h"

/* Between these it neither vanishes in a run of bad batches, nor overflows under zero gradients. */
static const double LEAST_SCALE = PLAIT_MIN_LOSS_SCALE, MOST_SCALE = 0x1p40;

/* Several optimizers may share the scale. Each compares with the state at the start of the step,
 * so that they count it once, and an overflow in any of them prevails. */
static void adjust(plait_scope optimizer, const plait_optimizer *o, plait_tensor scale,
                   plait_tensor overflowed)
{
    const plait_tensor calm = plait_state(optimizer, "calm_steps", PLAIT_I64, PLAIT_SCALAR,
                                          PLAIT_STATE(.unguarded = true));
    const plait_tensor longer = plait_shift(calm, 1);
    const plait_tensor grows = plait_less_equal(plait_like(calm, (double)o->scale_steps), longer);
    overflowed = plait_or(overflowed, plait_less(plait_next(scale), scale));
    const plait_tensor next = plait_where(overflowed, plait_scale(scale, 0.5),
                                          plait_where(grows, plait_scale(scale, 2), scale));
    plait_assign(scale, plait_clamp(next, LEAST_SCALE, MOST_SCALE));
    plait_assign(calm, plait_where(plait_or(overflowed, grows), plait_like(calm, 0), longer));
}

void scaled_gradients(plait_scope optimizer, const plait_optimizer *o, plait_tensor loss,
                      const plait_tensor *parameters, size_t count, plait_tensor *gradients)
{
    if (!accept_range(optimizer, PLAIT_E_ARGUMENT, "loss_scale", o->loss_scale, LEAST_SCALE,
                      MOST_SCALE) ||
        !accept_at_least(optimizer, PLAIT_E_ARGUMENT, "scale_steps", (double)o->scale_steps, 1))
        return;
    const plait_tensor scale = plait_state(
        optimizer, "loss_scale", PLAIT_F64, PLAIT_SCALAR,
        PLAIT_STATE(.init = PLAIT_INIT_CONSTANT, .value = o->loss_scale, .unguarded = true));
    const plait_tensor inverse = reciprocal(scale);
    plait_tensor finite = plait_scalar(loss.graph, PLAIT_BOOL, true);
    plait_grad(plait_mul(loss, cast_like(scale, loss)), parameters, count, gradients);
    for (plait_tensor *g = gradients; g < gradients + count; g++) {
        if (!plait_valid(*g))
            continue;
        *g = plait_mul(plait_rank_mean(*g), cast_like(inverse, *g));
        finite = plait_and(finite, is_all_finite(*g));
    }
    plait_commit_if(finite);
    /* The scale is not to blame for a loss that is not finite itself. */
    const plait_tensor sound = plait_reshape(plait_is_finite(plait_rank_mean(loss)), PLAIT_SCALAR);
    adjust(optimizer, o, scale, plait_and(sound, plait_not(finite)));
}
