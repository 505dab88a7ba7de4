/* Gradient clipping, as in torch.nn.utils.clip_grad_norm_. */
#include "ops/optim/update.h"

static const double NORM_EPSILON = 1e-6;

static plait_tensor shrinkage(plait_tensor norm, double limit)
{
    return plait_min(plait_div(plait_like(norm, limit), plait_shift(norm, NORM_EPSILON)),
                     plait_like(norm, 1));
}

/* The norm that clip_each leaves, in f64, or 0 while the parameter is frozen. */
static plait_tensor counted_norm(const update *u)
{
    plait_tensor norm = norm_of(u, u->gradient);
    if (u->o->clip_each > 0)
        norm = plait_mul(norm, shrinkage(norm, u->o->clip_each));
    if (is_given(u->due))
        norm = plait_where(u->due, norm, plait_like(norm, 0));
    return plait_cast(norm, PLAIT_F64);
}

static plait_tensor norm_of_all(const update *updates, size_t count)
{
    plait_tensor squares = plait_scalar(updates->own.graph, PLAIT_F64, 0);
    for (size_t i = 0; i < count; i++) {
        const plait_tensor norm = counted_norm(&updates[i]);
        squares = plait_fma(norm, norm, squares);
    }
    return plait_sqrt(squares);
}

void clip_gradients(update *updates, size_t count)
{
    if (!count)
        return;
    const plait_optimizer *o = updates->o;
    plait_tensor by_all = {0};
    if (o->clip_all > 0)
        by_all = shrinkage(norm_of_all(updates, count), o->clip_all);
    for (update *u = updates; u < updates + count; u++) {
        if (o->clip_each > 0)
            u->gradient = plait_mul(u->gradient, shrinkage(norm_of(u, u->gradient), o->clip_each));
        if (o->clip_all > 0)
            u->gradient = plait_mul(u->gradient, cast_like(by_all, u->gradient));
    }
}
