/* Activations, and the other simple layers that have no weights. */
#include "ops/support.h"

static const double SQRT_HALF = 0.70710678118654752440, LEAST_SQUARED_NORM = 1e-24;

plait_tensor plait_relu(plait_tensor x)
{
    return plait_max(x, plait_like(x, 0));
}

plait_tensor plait_relu6(plait_tensor x)
{
    return plait_min(plait_relu(x), plait_like(x, 6));
}

/* exp(x) - 1 is 2t / (1 - t) with t = tanh(x / 2), which does not cancel near zero. */
plait_tensor plait_elu(plait_tensor x)
{
    const plait_tensor zero = plait_like(x, 0);
    const plait_tensor t = plait_tanh(plait_scale(plait_min(x, zero), 0.5));
    return plait_where(plait_less(x, zero), plait_div(t, affine(t, -0.5, 0.5)), x);
}

/* The slope is all that the backward pass needs, so it is kept instead of x and its erf. */
plait_tensor plait_gelu(plait_tensor x)
{
    const plait_tensor share = affine(plait_erf(plait_scale(x, SQRT_HALF)), 0.5, 0.5);
    const plait_tensor bell = plait_exp(plait_scale(plait_mul(x, x), -0.5));
    const plait_tensor slope = plait_fma(plait_scale(x, SQRT_HALF * M_2_SQRTPI / 2), bell, share);
    return with_slope(plait_mul(x, share), x, slope);
}

plait_tensor plait_gelu_tanh(plait_tensor x)
{
    static const double SQRT_2_OVER_PI = 0.79788456080286535588, CUBIC = 0.044715;
    const plait_tensor slope = affine(plait_mul(x, x), SQRT_2_OVER_PI * CUBIC, SQRT_2_OVER_PI);
    return plait_mul(x, affine(plait_tanh(plait_mul(x, slope)), 0.5, 0.5));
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

plait_tensor plait_quick_gelu(plait_tensor x)
{
    return plait_mul(x, plait_sigmoid(plait_scale(x, 1.702)));
}

plait_tensor plait_hardswish(plait_tensor x)
{
    return plait_mul(x, plait_scale(plait_relu6(plait_shift(x, 3)), 1.0 / 6));
}

plait_tensor plait_activate(plait_tensor x, plait_activation activation)
{
    static plait_tensor (*const functions[])(plait_tensor) = {
        [PLAIT_ACTIVATION_RELU] = plait_relu,
        [PLAIT_ACTIVATION_RELU6] = plait_relu6,
        [PLAIT_ACTIVATION_ELU] = plait_elu,
        [PLAIT_ACTIVATION_GELU] = plait_gelu,
        [PLAIT_ACTIVATION_GELU_TANH] = plait_gelu_tanh,
        [PLAIT_ACTIVATION_QUICK_GELU] = plait_quick_gelu,
        [PLAIT_ACTIVATION_SILU] = plait_silu,
        [PLAIT_ACTIVATION_HARDSWISH] = plait_hardswish,
    };
    const plait_scope scope = plait_scope_of(x);
    if (!accept_range(scope, PLAIT_E_ARGUMENT, "activation", activation, 0,
                      PLAIT_ACTIVATION_HARDSWISH))
        return poisoned(scope);
    return activation == PLAIT_ACTIVATION_NONE ? x : functions[activation](x);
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
    if (!accept_floats(scope, "l2_normalize's input", x, 1, PLAIT_MAX_AXES))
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
    if (!accept_floats(scope, "softmax's input", x, 1, PLAIT_MAX_AXES))
        return poisoned(scope);
    const plait_tensor powers = plait_exp(below_peak(x));
    const plait_tensor y = plait_div(powers, plait_sum(powers, PLAIT_AXES(-1)));
    return plait_custom_gradient(y, &(plait_gradient_rule){softmax_backward, {x}, {y}});
}

plait_tensor plait_log_softmax(plait_tensor x)
{
    const plait_scope scope = plait_scope_of(x);
    if (!accept_floats(scope, "log_softmax's input", x, 1, PLAIT_MAX_AXES))
        return poisoned(scope);
    const plait_tensor shifted = below_peak(x);
    return plait_sub(shifted, plait_log(plait_sum(plait_exp(shifted), PLAIT_AXES(-1))));
}

plait_tensor plait_flatten(plait_tensor x)
{
    return plait_reshape(x, PLAIT_SHAPE(plait_dim(x, 0), -1));
}
