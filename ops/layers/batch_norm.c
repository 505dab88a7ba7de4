/* BatchNorm. It works on the input split by view, [views, N, C, ...], so that every view passes
 * through one kernel and still has statistics of its own. */
#include "ops/layers/checks.h"

enum { VIEW_AXIS, SAMPLE_AXIS, CHANNEL_AXIS };

typedef struct {
    plait_tensor weight, bias; /* none unless affine */
    plait_tensor running_mean, running_variance;
} channel_state;

/* The axes that a statistic spans: samples and pixels. */
static plait_axes spanned_axes(plait_tensor x)
{
    plait_axes axes = PLAIT_AXES(SAMPLE_AXIS);
    for (int axis = CHANNEL_AXIS + 1; axis < rank_of(x); axis++)
        axes.dims[axes.rank++] = axis;
    return axes;
}

static double spanned_count(plait_tensor x)
{
    const int64_t statistics = plait_dim(x, VIEW_AXIS) * plait_dim(x, CHANNEL_AXIS);
    return (double)plait_shape_count(plait_shape_of(x)) / (double)statistics;
}

static plait_tensor split_views(plait_tensor x, int views)
{
    const plait_shape shape = plait_shape_of(x);
    plait_shape split = PLAIT_SHAPE(views, shape.dims[0] / views);
    for (int axis = 1; axis < shape.rank; axis++)
        split.dims[split.rank++] = shape.dims[axis];
    return plait_reshape(x, split);
}

/* Lines a [C] vector up with the channels of x. */
static plait_tensor per_channel(plait_tensor vector, plait_tensor x)
{
    plait_shape shape = plait_shape_of(x);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != CHANNEL_AXIS)
            shape.dims[axis] = 1;
    return plait_reshape(vector, shape);
}

static channel_state declare_state(plait_scope scope, plait_tensor x,
                                   const plait_batch_norm_options *o)
{
    const plait_dtype dtype = plait_dtype_of(x);
    const plait_shape shape = PLAIT_SHAPE(plait_dim(x, 1));
    channel_state s = {0};
    if (o->affine) {
        s.weight = plait_state(scope, "weight", dtype, shape,
                               PLAIT_STATE(.value = o->gain, .parameter = true));
        s.bias = plait_state(scope, "bias", dtype, shape, PLAIT_STATE(.parameter = true));
    }
    s.running_mean = plait_state(scope, "running_mean", dtype, shape, NULL);
    s.running_variance = plait_state(scope, "running_var", dtype, shape, PLAIT_STATE(.value = 1));
    return s;
}

/* Two reductions serve all three gradients. Every rank gives the gain and the bias the mean of the
 * ranks' gradients, which then need no exchange of their own. */
static void backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                     plait_tensor *dxs)
{
    const plait_tensor centred = saved[0], inverse_std = saved[1], scale = saved[2];
    const plait_axes axes = spanned_axes(dy);
    const plait_tensor mean_dy = plait_batch_mean(dy, axes);
    const plait_tensor mean_dy_xhat =
        plait_mul(plait_batch_mean(plait_mul(dy, centred), axes), inverse_std);
    const plait_tensor slope = plait_neg(plait_mul(mean_dy_xhat, inverse_std));
    dxs[0] = plait_mul(plait_fma(centred, slope, plait_sub(dy, mean_dy)), scale);
    if (plait_valid(inputs[1])) {
        const double count = spanned_count(dy);
        dxs[1] = plait_scale(plait_sum(mean_dy_xhat, PLAIT_AXES(VIEW_AXIS)), count);
        dxs[2] = plait_scale(plait_sum(mean_dy, PLAIT_AXES(VIEW_AXIS)), count);
    }
}

/* Also fills in the rule that differentiates it when the statistics are x's own. */
static plait_tensor standardise(plait_tensor x, plait_tensor mean, plait_tensor variance,
                                double epsilon, const channel_state *s, plait_gradient_rule *rule)
{
    const plait_tensor centred = plait_sub(x, mean);
    const plait_tensor inverse_std = reciprocal(plait_sqrt(plait_shift(variance, epsilon)));
    if (!is_given(s->weight)) {
        *rule = (plait_gradient_rule){backward, {x}, {centred, inverse_std, inverse_std}};
        return plait_mul(centred, inverse_std);
    }
    const plait_tensor weight = per_channel(s->weight, x), bias = per_channel(s->bias, x);
    const plait_tensor scale = plait_mul(inverse_std, weight);
    *rule = (plait_gradient_rule){backward, {x, weight, bias}, {centred, inverse_std, scale}};
    return plait_fma(centred, scale, bias);
}

/* Moves `running` towards each view's `statistic` * `correction` in turn. */
static void track(plait_tensor running, plait_tensor statistic, double correction, double momentum)
{
    plait_tensor value = plait_next(running);
    const plait_tensor share = plait_like(value, momentum * correction);
    for (int64_t view = 0; view < plait_dim(statistic, VIEW_AXIS); view++) {
        const plait_tensor seen = plait_slice(statistic, VIEW_AXIS, view, view + 1, 1);
        value = plait_fma(plait_reshape(seen, PLAIT_SHAPE(-1)), share,
                          plait_scale(value, 1 - momentum));
    }
    plait_assign(running, value);
}

static plait_tensor by_batch_statistics(plait_scope scope, plait_tensor x, const channel_state *s,
                                        const plait_batch_norm_options *o)
{
    const double count = spanned_count(x) * plait_graph_ranks(x.graph);
    if (!accept_at_least(scope, PLAIT_E_BATCH, "the batch for each view's statistics", count, 2))
        return poisoned(scope);
    const plait_tensor mean = plait_batch_mean(x, spanned_axes(x));
    const plait_tensor variance = plait_batch_variance(x, spanned_axes(x));
    track(s->running_mean, mean, 1, o->momentum);
    track(s->running_variance, variance, count / (count - 1), o->momentum);
    plait_gradient_rule rule;
    const plait_tensor y = standardise(x, mean, variance, o->epsilon, s, &rule);
    return plait_custom_gradient(y, &rule);
}

static plait_tensor by_running_statistics(plait_tensor x, const channel_state *s, double epsilon)
{
    const plait_tensor mean = plait_stop_gradient(plait_next(s->running_mean));
    const plait_tensor variance = plait_stop_gradient(plait_next(s->running_variance));
    plait_gradient_rule unused;
    return standardise(x, per_channel(mean, x), per_channel(variance, x), epsilon, s, &unused);
}

plait_tensor plait_batch_norm(plait_scope scope, plait_tensor x,
                              const plait_batch_norm_options *options)
{
    const bool training = plait_scope_get(scope, PLAIT_SCOPE_TRAINING);
    const bool apart = training && plait_scope_get(scope, PLAIT_SCOPE_APART);
    const int views = apart ? plait_scope_get(scope, PLAIT_SCOPE_VIEWS) : 1;
    plait_batch_norm_options o = *PLAIT_BATCH_NORM();
    if (!accept_options(scope, &o, options) ||
        !accept_floats(scope, "the input", x, 2, PLAIT_MAX_AXES - 1) ||
        !accept_positive(scope, PLAIT_E_ARGUMENT, "epsilon", o.epsilon) ||
        !accept_range(scope, PLAIT_E_MOMENTUM, "momentum", o.momentum, 0, 1) ||
        !accept_finite(scope, "gain", o.gain) || !accept_views(scope, x, views))
        return poisoned(scope);

    const channel_state s = declare_state(scope, x, &o);
    const plait_tensor split = plait_label(split_views(x, views), scope);
    const plait_tensor y = training ? by_batch_statistics(scope, split, &s, &o)
                                    : by_running_statistics(split, &s, o.epsilon);
    return plait_reshape(y, plait_shape_of(x));
}
