/* The optimizers' rules. Whatever is the same for every element is worked out first, as f64
 * scalars; the graph keeps one copy of each, however many parameters ask for it. */
#include "ops/optim/update.h"

#include "ops/optim/accumulate.h"

/* A state of the parameter's shape that starts at zero. */
static plait_tensor slot(const update *u, const char *name)
{
    return plait_state(u->own, name, plait_dtype_of(u->weight), plait_shape_of(u->weight), NULL);
}

static plait_tensor assigned(const update *u, plait_tensor state, plait_tensor value)
{
    assign_when_due(state, value, u->due);
    return value;
}

static plait_tensor decayed_gradient(const update *u)
{
    if (!is_given(u->weight_decay))
        return u->gradient;
    return plait_fma(u->weight, cast_like(u->weight_decay, u->weight), u->gradient);
}

/* ---- Adam and AdamW ---- */

/* 1 - beta^t, where t counts the steps that were applied, this one included. */
static plait_tensor bias_correction(const update *u, double beta)
{
    const plait_tensor applied =
        plait_state(u->counter, "applied_steps", PLAIT_I64, PLAIT_SCALAR, NULL);
    const plait_tensor t = plait_shift(applied, 1);
    assign_counter(u->counter, applied, is_given(u->due) ? plait_where(u->due, t, applied) : t);
    return affine(plait_exp(plait_scale(plait_cast(t, PLAIT_F64), log(beta))), -1, 1);
}

/* `w`, moved by the moments of `g`. */
static plait_tensor adapt(const update *u, plait_tensor w, plait_tensor g)
{
    const plait_optimizer *o = u->o;
    const plait_tensor root = plait_sqrt(bias_correction(u, o->beta2));
    const plait_tensor rate = plait_div(plait_mul(u->lr, root), bias_correction(u, o->momentum));
    const plait_tensor epsilon = cast_like(plait_scale(root, o->epsilon), g);

    plait_tensor m = slot(u, "exp_avg"), v = slot(u, "exp_avg_sq");
    m = assigned(u, m, lerp(plait_next(m), g, plait_like(g, 1 - o->momentum)));
    v = assigned(u, v,
                 plait_fma(plait_scale(g, 1 - o->beta2), g, plait_scale(plait_next(v), o->beta2)));
    const plait_tensor direction = plait_div(m, plait_add(plait_sqrt(v), epsilon));
    return plait_fma(direction, cast_like(plait_neg(rate), w), w);
}

static plait_tensor adam(const update *u)
{
    return adapt(u, u->weight, decayed_gradient(u));
}

static plait_tensor adamw(const update *u)
{
    if (!is_given(u->weight_decay))
        return adam(u);
    const plait_tensor kept = plait_fma(u->lr, plait_neg(u->weight_decay), plait_like(u->lr, 1));
    return adapt(u, plait_mul(u->weight, cast_like(kept, u->weight)), u->gradient);
}

/* ---- SGD and LARS ---- */

static plait_tensor descend(const update *u, plait_tensor direction)
{
    if (u->o->momentum > 0) {
        const plait_tensor momentum = plait_like(direction, u->o->momentum);
        plait_tensor v = slot(u, "momentum_buffer");
        v = assigned(u, v, plait_fma(plait_next(v), momentum, direction));
        direction = u->o->nesterov ? plait_fma(v, momentum, direction) : v;
    }
    return plait_fma(direction, cast_like(plait_neg(u->lr), direction), u->weight);
}

static plait_tensor sgd(const update *u)
{
    return descend(u, decayed_gradient(u));
}

static plait_tensor lars(const update *u)
{
    if (!u->regularised)
        return sgd(u);
    const plait_tensor direction = decayed_gradient(u);
    const plait_tensor w = norm_of(u, u->weight);
    const plait_tensor g = norm_of(u, u->o->decayed_norm ? direction : u->gradient);
    const plait_tensor divisor = u->o->decayed_norm || !is_given(u->weight_decay)
                                     ? g
                                     : plait_fma(w, cast_like(u->weight_decay, w), g);
    const plait_tensor ratio =
        plait_where(plait_less(plait_like(w, 0), plait_min(w, g)),
                    plait_div(plait_scale(w, u->o->trust), divisor), plait_like(w, 1));
    return descend(u, plait_mul(direction, ratio));
}

static const struct {
    const char *name;
    plait_tensor (*new_weight)(const update *u);
} optimizers[] = {
    [PLAIT_OPTIMIZER_ADAMW] = {"adamw", adamw},
    [PLAIT_OPTIMIZER_SGD] = {"sgd", sgd},
    [PLAIT_OPTIMIZER_LARS] = {"lars", lars},
    [PLAIT_OPTIMIZER_ADAM] = {"adam", adam},
};

const char *plait_optimizer_name(plait_optimizer_kind kind)
{
    return (size_t)kind < LENGTH_OF(optimizers) ? optimizers[kind].name : NULL;
}

void apply_update(const update *u)
{
    assigned(u, u->state, optimizers[u->o->kind].new_weight(u));
}
