/* LayerNorm. It works on the input as [rows, D]. */
#include "ops/support.h"

static plait_tensor row_mean(plait_tensor x)
{
    return plait_mean(x, PLAIT_AXES(1));
}

/* The two means are independent, so one sweep of a row gives both. */
static void backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                     plait_tensor *dxs)
{
    (void)inputs;
    const plait_tensor standard = saved[0], inverse_std = saved[1];
    const plait_tensor slope = plait_neg(row_mean(plait_mul(dy, standard)));
    dxs[0] = plait_mul(plait_fma(standard, slope, plait_sub(dy, row_mean(dy))), inverse_std);
}

static plait_tensor standardise(plait_tensor x, double epsilon)
{
    const plait_tensor variance = plait_variance(x, PLAIT_AXES(1));
    const plait_tensor inverse_std = reciprocal(plait_sqrt(plait_shift(variance, epsilon)));
    const plait_tensor y = plait_mul(plait_sub(x, row_mean(x)), inverse_std);
    return plait_custom_gradient(y, &(plait_gradient_rule){backward, {x}, {y, inverse_std}});
}

plait_tensor plait_layer_norm(plait_scope scope, plait_tensor x,
                              const plait_layer_norm_options *options)
{
    plait_layer_norm_options o = *PLAIT_LAYER_NORM();
    if (!accept_options(scope, &o, options) ||
        !accept_floats(scope, "the input", x, 1, PLAIT_MAX_AXES) ||
        !accept_positive(scope, PLAIT_E_ARGUMENT, "epsilon", o.epsilon))
        return poisoned(scope);

    const int64_t width = plait_dim(x, -1);
    const plait_tensor rows = plait_label(plait_reshape(x, PLAIT_SHAPE(-1, width)), scope);
    plait_tensor y = standardise(rows, o.epsilon);
    if (o.affine) {
        const plait_dtype dtype = plait_dtype_of(x);
        const plait_tensor weight = plait_state(scope, "weight", dtype, PLAIT_SHAPE(width),
                                                PLAIT_STATE(.value = 1, .parameter = true));
        const plait_tensor bias =
            plait_state(scope, "bias", dtype, PLAIT_SHAPE(width), PLAIT_STATE(.parameter = true));
        y = plait_fma(y, weight, bias);
    }
    return plait_reshape(y, plait_shape_of(x));
}
