/* The layers that have no weights. */
#include "ops/support.h"

static const double SQRT_HALF = 0.70710678118654752440, LEAST_SQUARED_NORM = 1e-24;

plait_tensor plait_relu(plait_tensor x)
{
    return plait_max(x, plait_like(x, 0));
}

plait_tensor plait_gelu(plait_tensor x)
{
    return plait_mul(x, affine(plait_erf(plait_scale(x, SQRT_HALF)), 0.5, 0.5));
}

/* From the result, since exp(-x) may have overflowed. */
static void sigmoid_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                             plait_tensor *dxs)
{
    (void)inputs;
    const plait_tensor y = saved[0];
    dxs[0] = plait_mul(dy, plait_fma(plait_neg(y), y, y));
}

plait_tensor plait_sigmoid(plait_tensor x)
{
    const plait_tensor y = reciprocal(plait_shift(plait_exp(plait_neg(x)), 1));
    return plait_custom_gradient(y, &(plait_gradient_rule){sigmoid_backward, {x}, {y}});
}

plait_tensor plait_silu(plait_tensor x)
{
    return plait_mul(x, plait_sigmoid(x));
}

/* Takes away dy's part along y. The chain rule would cube 1 / norm, which overflows near zero. */
static void l2_normalize_backward(plait_tensor dy, const plait_tensor *inputs,
                                  const plait_tensor *saved, plait_tensor *dxs)
{
    (void)inputs;
    const plait_tensor y = saved[0], inverse_norm = saved[1], clamped = saved[2];
    const plait_tensor along = plait_sum(plait_mul(dy, y), PLAIT_AXES(-1));
    const plait_tensor removed = plait_where(clamped, plait_like(y, 0), plait_neg(along));
    dxs[0] = plait_mul(plait_fma(y, removed, dy), inverse_norm);
}

plait_tensor plait_l2_normalize(plait_tensor x)
{
    const plait_scope scope = plait_scope_of(x);
    if (!accept_floats(scope, "l2_normalize's input", x, 1, PLAIT_MAX_RANK))
        return poisoned(scope);
    const plait_tensor squares = plait_sum(plait_mul(x, x), PLAIT_AXES(-1));
    const plait_tensor least = plait_like(x, LEAST_SQUARED_NORM);
    const plait_tensor inverse_norm = reciprocal(plait_sqrt(plait_max(squares, least)));
    const plait_tensor y = plait_mul(x, inverse_norm);
    const plait_gradient_rule rule = {
        l2_normalize_backward, {x}, {y, inverse_norm, plait_less(squares, least)}};
    return plait_custom_gradient(y, &rule);
}

/* Softmax ignores a shift, and this one keeps exp from overflowing. */
static plait_tensor below_peak(plait_tensor x)
{
    return plait_sub(x, plait_stop_gradient(plait_reduce_max(x, PLAIT_AXES(-1))));
}

static void softmax_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                             plait_tensor *dxs)
{
    (void)inputs;
    const plait_tensor y = saved[0];
    dxs[0] = plait_mul(y, plait_sub(dy, plait_sum(plait_mul(dy, y), PLAIT_AXES(-1))));
}

plait_tensor plait_softmax(plait_tensor x)
{
    const plait_scope scope = plait_scope_of(x);
    if (!accept_floats(scope, "softmax's input", x, 1, PLAIT_MAX_RANK))
        return poisoned(scope);
    const plait_tensor powers = plait_exp(below_peak(x));
    const plait_tensor y = plait_div(powers, plait_sum(powers, PLAIT_AXES(-1)));
    return plait_custom_gradient(y, &(plait_gradient_rule){softmax_backward, {x}, {y}});
}

plait_tensor plait_log_softmax(plait_tensor x)
{
    const plait_scope scope = plait_scope_of(x);
    if (!accept_floats(scope, "log_softmax's input", x, 1, PLAIT_MAX_RANK))
        return poisoned(scope);
    const plait_tensor shifted = below_peak(x);
    return plait_sub(shifted, plait_log(plait_sum(plait_exp(shifted), PLAIT_AXES(-1))));
}

plait_tensor plait_flatten(plait_tensor x)
{
    return plait_reshape(x, PLAIT_SHAPE(plait_dim(x, 0), -1));
}
