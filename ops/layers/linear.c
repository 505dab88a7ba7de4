/* Linear and convolutional layers, and heads. */
#include "ops/support.h"

enum { MAX_HEAD_LAYERS = 64 };

/* PyTorch's default for weights and biases alike: uniform within 1 / sqrt(fan in). */
static plait_tensor parameter(plait_scope scope, const char *name, plait_tensor like,
                              plait_shape shape, double fan_in)
{
    return plait_state(
        scope, name, plait_dtype_of(like), shape,
        PLAIT_STATE(.init = PLAIT_INIT_UNIFORM, .value = 1 / sqrt(fan_in), .parameter = true));
}

plait_tensor plait_linear(plait_scope scope, plait_tensor x, int64_t width,
                          const plait_linear_options *options)
{
    plait_linear_options o = *PLAIT_LINEAR();
    if (!accept_options(scope, &o, options) ||
        !accept_floats(scope, "the input", x, 1, PLAIT_MAX_RANK) ||
        !accept_at_least(scope, PLAIT_E_FEATURE_DIM, "width", (double)width, 1))
        return poisoned(scope);

    plait_shape shape = plait_shape_of(x);
    const int64_t inputs = plait_dim(x, -1);
    const double fan_in = (double)inputs;
    const plait_tensor weight = parameter(scope, "weight", x, PLAIT_SHAPE(width, inputs), fan_in);
    const plait_tensor rows = plait_reshape(x, PLAIT_SHAPE(-1, inputs));
    plait_tensor y = plait_label(plait_matmul(rows, plait_transpose(weight)), scope);
    if (o.bias)
        y = plait_add(y, parameter(scope, "bias", x, PLAIT_SHAPE(width), fan_in));
    shape.dims[shape.rank - 1] = width;
    return plait_reshape(y, shape);
}

plait_tensor plait_convolution(plait_scope scope, plait_tensor images, int64_t channels,
                               const plait_convolution_options *options)
{
    plait_convolution_options o = *PLAIT_CONVOLUTION();
    if (!accept_options(scope, &o, options) || !accept_floats(scope, "the input", images, 4, 4) ||
        !accept_at_least(scope, PLAIT_E_FEATURE_DIM, "channels", (double)channels, 1) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "kernel", o.kernel, 1))
        return poisoned(scope);

    const int64_t inputs = plait_dim(images, 1);
    const double fan_in = (double)inputs * o.kernel * o.kernel;
    const plait_tensor weight = parameter(
        scope, "weight", images, PLAIT_SHAPE(channels, inputs, o.kernel, o.kernel), fan_in);
    const plait_tensor y = plait_label(
        plait_conv2d(images, weight, PLAIT_CONV(.stride = o.stride, .padding = o.padding)), scope);
    if (!o.bias)
        return y;
    const plait_tensor bias = parameter(scope, "bias", images, PLAIT_SHAPE(channels), fan_in);
    return plait_add(y, plait_reshape(bias, PLAIT_SHAPE(channels, 1, 1)));
}

plait_tensor plait_head(plait_scope scope, plait_tensor x, int64_t hidden, int64_t width,
                        const plait_head_options *options)
{
    plait_head_options o = *PLAIT_HEAD();
    if (!accept_options(scope, &o, options) || !accept_floats(scope, "the input", x, 2, 2) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "layers", o.layers, 1, MAX_HEAD_LAYERS) ||
        !accept_at_least(scope, PLAIT_E_PROJECTION_DIM, "the output width", (double)width, 1))
        return poisoned(scope);
    if (o.layers > 1 &&
        !accept_at_least(scope, PLAIT_E_PROJECTION_DIM, "the hidden width", (double)hidden, 1))
        return poisoned(scope);

    for (int layer = 1; layer < o.layers; layer++) {
        x = plait_linear(numbered_scope(scope, "fc", layer), x, hidden,
                         PLAIT_LINEAR(.bias = !o.batch_norm));
        if (o.batch_norm)
            x = plait_batch_norm(numbered_scope(scope, "bn", layer), x, NULL);
        x = plait_relu(x);
    }
    return plait_linear(numbered_scope(scope, "fc", o.layers), x, width, NULL);
}
