/* The blocks of MobileNets and EfficientNets. */
#include "ops/layers/checks.h"
#include "ops/layers/unit.h"

enum { MAX_EXPANSION = 1 << 16 };

plait_tensor plait_separable(plait_scope scope, plait_tensor images, int64_t channels,
                             const plait_separable_options *options)
{
    plait_separable_options o = *PLAIT_SEPARABLE();
    if (!accept_options(scope, &o, options) || !accept_floats(scope, "the input", images, 4, 4) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "kernel", o.kernel, 1) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "stride", o.stride, 1) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "dilation", o.dilation, 1) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "multiplier", o.multiplier, 1, MAX_EXPANSION))
        return poisoned(scope);

    const int64_t inputs = plait_dim(images, 1);
    const unit depthwise = {"conv_dw",
                            "bn1",
                            inputs * o.multiplier,
                            .groups = inputs,
                            .kernel = o.kernel,
                            .stride = o.stride,
                            .dilation = o.dilation,
                            .padding = o.padding,
                            .activation = o.depthwise_activation};
    const unit pointwise = {"conv_pw", "bn2", channels, .activation = o.pointwise_activation};
    const plait_tensor x =
        apply_unit(scope, images, (unit_style){o.batch_norm, !o.depthwise_norm}, depthwise);
    return apply_unit(scope, x, (unit_style){o.batch_norm, !o.pointwise_norm}, pointwise);
}

plait_tensor plait_squeeze_excite(plait_scope scope, plait_tensor images, int64_t hidden,
                                  plait_activation activation)
{
    if (!accept_floats(scope, "the input", images, 4, 4))
        return poisoned(scope);
    const unit_style biased = {.no_norm = true};
    plait_tensor x = plait_mean(images, PLAIT_AXES(2, 3));
    x = apply_unit(scope, x, biased,
                   (unit){"conv_reduce", .channels = hidden, .activation = activation});
    x = apply_unit(scope, x, biased, (unit){"conv_expand", .channels = plait_dim(images, 1)});
    return plait_mul(images, plait_sigmoid(x));
}

/* ---- MBConv ---- */

/* One block, while it is built. */
typedef struct {
    plait_scope scope;
    plait_mbconv_options o;
    unit_style style;
    int64_t inputs, inner, channels;
} block;

typedef plait_tensor branch_builder(const block *b, plait_tensor x);

/* The unit that looks at neighbouring pixels. */
static plait_tensor spatial(const block *b, plait_tensor x, unit u)
{
    u.kernel = b->o.kernel;
    u.stride = b->o.stride;
    u.padding = b->o.kernel / 2;
    u.activation = b->o.activation;
    return apply_unit(b->scope, x, b->style, u);
}

static plait_tensor excite_and_project(const block *b, plait_tensor x, const char *norm)
{
    if (b->o.squeeze > 0) {
        const double hidden = fmax(rint((double)b->inputs * b->o.squeeze), 1);
        x = plait_squeeze_excite(plait_scope_child(b->scope, "se"), x, (int64_t)hidden,
                                 b->o.activation);
    }
    return apply_unit(b->scope, x, b->style, (unit){"conv_pwl", norm, .channels = b->channels});
}

static plait_tensor depthwise_branch(const block *b, plait_tensor x)
{
    x = apply_unit(b->scope, x, b->style,
                   (unit){"conv_pw", "bn1", b->inner, .activation = b->o.activation});
    x = spatial(b, x, (unit){"conv_dw", "bn2", b->inner, .groups = b->inner});
    return excite_and_project(b, x, "bn3");
}

static plait_tensor fused_branch(const block *b, plait_tensor x)
{
    if (b->o.expansion == 1)
        return spatial(b, x, (unit){"conv", "bn1", .channels = b->channels});
    x = spatial(b, x, (unit){"conv_exp", "bn1", .channels = b->inner});
    return excite_and_project(b, x, "bn2");
}

static bool accept_mbconv(plait_scope scope, const plait_mbconv_options *o)
{
    if (o->kernel < 1 || o->kernel % 2 == 0)
        return REFUSE(scope, PLAIT_E_ARGUMENT, "kernel is %d, but must be positive and odd",
                      o->kernel);
    return accept_at_least(scope, PLAIT_E_ARGUMENT, "stride", o->stride, 1) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "expansion", o->expansion, 1, MAX_EXPANSION) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "squeeze", o->squeeze, 0, 1) &&
           accept_drop_rate(scope, "drop_path", o->drop_path);
}

static plait_tensor mbconv(plait_scope scope, plait_tensor images, int64_t channels,
                           const plait_mbconv_options *options, branch_builder *branch)
{
    plait_mbconv_options o = *PLAIT_MBCONV();
    if (!accept_options(scope, &o, options) || !accept_floats(scope, "the input", images, 4, 4) ||
        !accept_mbconv(scope, &o))
        return poisoned(scope);

    const int64_t inputs = plait_dim(images, 1);
    const unit_style style = {o.batch_norm ? o.batch_norm : PLAIT_BATCH_NORM(.epsilon = 1e-3),
                              o.no_norm};
    const plait_tensor y =
        branch(&(block){scope, o, style, inputs, inputs * o.expansion, channels}, images);
    if (o.stride != 1 || channels != inputs)
        return y;
    return plait_add(plait_drop_path(scope, y, o.drop_path), images);
}

plait_tensor plait_mbconv(plait_scope scope, plait_tensor images, int64_t channels,
                          const plait_mbconv_options *options)
{
    return mbconv(scope, images, channels, options, depthwise_branch);
}

plait_tensor plait_fused_mbconv(plait_scope scope, plait_tensor images, int64_t channels,
                                const plait_mbconv_options *options)
{
    return mbconv(scope, images, channels, options, fused_branch);
}
