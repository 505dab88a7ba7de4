/* Linear and convolutional layers. */
#include "ops/layers/checks.h"

plait_tensor plait_gemm(plait_tensor a, plait_tensor b, plait_tensor c,
                        const plait_gemm_options *options)
{
    const plait_scope scope = plait_scope_of(a);
    plait_gemm_options o = *PLAIT_GEMM();
    if (!accept_options(scope, &o, options) || !accept_finite(scope, "alpha", o.alpha) ||
        !accept_finite(scope, "beta", o.beta))
        return poisoned(scope);
    const plait_tensor product = plait_matmul(o.transpose_a ? plait_transpose(a) : a,
                                              o.transpose_b ? plait_transpose(b) : b);
    const plait_tensor scaled = plait_scale(product, o.alpha);
    if (o.beta == 0)
        return scaled;
    if (!accept_floats(scope, "c", c, 0, rank_of(product)))
        return poisoned(scope);
    return plait_fma(plait_broadcast(c, plait_shape_of(product)), plait_like(c, o.beta), scaled);
}

/* How a layer's parameters start. */
typedef struct {
    plait_fill fill;
    double std, fan_in, fan_out;
} start;

static bool accept_fill(plait_scope scope, plait_fill fill, double std)
{
    return accept_range(scope, PLAIT_E_ARGUMENT, "fill", fill, 0, PLAIT_FILL_ZEROS) &&
           (fill != PLAIT_FILL_NORMAL || accept_positive(scope, PLAIT_E_ARGUMENT, "std", std));
}

static plait_state_options drawn(plait_init init, double value)
{
    return *PLAIT_STATE(.init = init, .value = value, .parameter = true);
}

static plait_state_options distribution(start s)
{
    switch (s.fill) {
    case PLAIT_FILL_DEFAULT:
        return drawn(PLAIT_INIT_UNIFORM, 1 / sqrt(s.fan_in));
    case PLAIT_FILL_KAIMING:
        return drawn(PLAIT_INIT_NORMAL, sqrt(2 / s.fan_in));
    case PLAIT_FILL_KAIMING_OUT:
        return drawn(PLAIT_INIT_NORMAL, sqrt(2 / s.fan_out));
    case PLAIT_FILL_XAVIER:
        return drawn(PLAIT_INIT_UNIFORM, sqrt(6 / (s.fan_in + s.fan_out)));
    case PLAIT_FILL_NORMAL:
        return drawn(PLAIT_INIT_NORMAL, s.std);
    default:
        return drawn(PLAIT_INIT_CONSTANT, 0);
    }
}

static plait_tensor weight_for(plait_scope scope, plait_tensor x, plait_shape shape, start s)
{
    const plait_state_options options = distribution(s);
    return plait_state(scope, "weight", plait_dtype_of(x), shape, &options);
}

static plait_tensor bias_for(plait_scope scope, plait_tensor x, int64_t width, start s)
{
    if (s.fill != PLAIT_FILL_DEFAULT)
        s.fill = PLAIT_FILL_ZEROS;
    const plait_state_options options = distribution(s);
    return plait_state(scope, "bias", plait_dtype_of(x), PLAIT_SHAPE(width), &options);
}

plait_tensor plait_linear(plait_scope scope, plait_tensor x, int64_t width,
                          const plait_linear_options *options)
{
    plait_linear_options o = *PLAIT_LINEAR();
    if (!accept_options(scope, &o, options) ||
        !accept_floats(scope, "the input", x, 1, PLAIT_MAX_AXES) ||
        !accept_at_least(scope, PLAIT_E_FEATURE_DIM, "width", (double)width, 1) ||
        !accept_fill(scope, o.fill, o.std))
        return poisoned(scope);

    plait_shape shape = plait_shape_of(x);
    const int64_t inputs = plait_dim(x, -1);
    const start s = {o.fill, o.std, (double)inputs, (double)width};
    const plait_tensor weight = weight_for(scope, x, PLAIT_SHAPE(width, inputs), s);
    const plait_tensor rows = plait_reshape(x, PLAIT_SHAPE(-1, inputs));
    plait_tensor y = plait_label(plait_matmul(rows, plait_transpose(weight)), scope);
    if (o.bias)
        y = plait_add(y, bias_for(scope, x, width, s));
    shape.dims[shape.rank - 1] = width;
    return plait_reshape(y, shape);
}

static bool accept_convolution(plait_scope scope, plait_tensor images, int64_t channels,
                               const plait_convolution_options *o)
{
    if (!accept_floats(scope, "the input", images, 4, 4) ||
        !accept_at_least(scope, PLAIT_E_FEATURE_DIM, "channels", (double)channels, 1) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "kernel", o->kernel, 1) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "groups", o->groups, 1) ||
        !accept_fill(scope, o->fill, o->std))
        return false;
    const int64_t inputs = plait_dim(images, 1);
    return (inputs % o->groups == 0 && channels % o->groups == 0) ||
           REFUSE(scope, PLAIT_E_SHAPE,
                  "groups is %d, but must divide the %" PRId64 " channels in and the %" PRId64
                  " out",
                  o->groups, inputs, channels);
}

/* Both kinds of convolution keep their weight as [first, second / groups, kernel, kernel], and
 * PyTorch takes the fan in from the second axis, even where that is the output's. */
static plait_tensor convolution(plait_scope scope, plait_tensor images, int64_t channels,
                                const plait_convolution_options *options, bool transposed)
{
    plait_convolution_options o = *PLAIT_CONVOLUTION();
    if (!accept_options(scope, &o, options) || !accept_convolution(scope, images, channels, &o))
        return poisoned(scope);

    const int64_t first = transposed ? plait_dim(images, 1) : channels;
    const int64_t second = transposed ? channels : plait_dim(images, 1);
    const double taps = (double)o.kernel * o.kernel / o.groups;
    const start s = {o.fill, o.std, (double)second * taps, (double)first * taps};
    const plait_tensor weight =
        weight_for(scope, images, PLAIT_SHAPE(first, second / o.groups, o.kernel, o.kernel), s);
    const plait_conv_options *geometry =
        PLAIT_CONV(.stride = o.stride, .padding = o.padding, .dilation = o.dilation,
                   .groups = o.groups, .output_padding = o.output_padding);
    const plait_tensor y = plait_label(
        (transposed ? plait_conv_transpose2d : plait_conv2d)(images, weight, geometry), scope);
    if (!o.bias)
        return y;
    const plait_tensor bias = bias_for(scope, images, channels, s);
    return plait_add(y, plait_reshape(bias, PLAIT_SHAPE(channels, 1, 1)));
}

plait_tensor plait_convolution(plait_scope scope, plait_tensor images, int64_t channels,
                               const plait_convolution_options *options)
{
    return convolution(scope, images, channels, options, false);
}

plait_tensor plait_transposed_convolution(plait_scope scope, plait_tensor images, int64_t channels,
                                          const plait_convolution_options *options)
{
    return convolution(scope, images, channels, options, true);
}
