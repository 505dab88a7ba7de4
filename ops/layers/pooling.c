/* Max and average pooling, as reductions over a view of the windows. */
#include <inttypes.h>

#include "ops/layers/images.h"

enum { TAP_AXIS = 3, MAX_KERNEL = 1 << 15 };

static bool accept_pool(plait_scope scope, plait_tensor images, plait_pool_options *o,
                        const plait_pool_options *given)
{
    *o = *PLAIT_POOL();
    if (!accept_options(scope, o, given) || !accept_floats(scope, "the input", images, 4, 4) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "kernel", o->kernel, 1, MAX_KERNEL) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "stride", o->stride, 0) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "padding", o->padding, 0, floor(o->kernel / 2.0)))
        return false;
    o->stride = o->stride ? o->stride : o->kernel;
    const int64_t height = plait_dim(images, 2), width = plait_dim(images, 3);
    const int least = o->kernel - 2 * o->padding;
    return (height >= least && width >= least) ||
           REFUSE(scope, PLAIT_E_IMAGE_SIZE,
                  "the images are %" PRId64 " by %" PRId64 ", but pooling needs at least %d by %d",
                  height, width, least, least);
}

/* [N, H, W, C] to [N, H', W', taps, C], with zeros in the padding. */
static plait_tensor windows_of(plait_tensor x, const plait_pool_options *o)
{
    for (int axis = 2; axis >= 1; axis--)
        x = plait_window(plait_pad(x, axis, o->padding, o->padding), axis, o->kernel, o->stride);
    x = plait_permute(x, PLAIT_AXES(0, 1, 3, 2, 4, 5));
    return plait_reshape(
        x, PLAIT_SHAPE(plait_dim(x, 0), plait_dim(x, 1), plait_dim(x, 2), -1, plait_dim(x, -1)));
}

/* One value for each window, as images. */
static plait_tensor as_images(plait_tensor y)
{
    return channels_first(plait_reshape(
        y, PLAIT_SHAPE(plait_dim(y, 0), plait_dim(y, 1), plait_dim(y, 2), plait_dim(y, -1))));
}

/* Reads only which tap won, so the input need not be kept. */
static void max_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                         plait_tensor *dxs)
{
    const plait_tensor winner = saved[0];
    const plait_tensor taps = plait_iota(dy.graph, PLAIT_I32, plait_dim(inputs[0], TAP_AXIS));
    const plait_tensor tap = plait_reshape(cast_like(taps, winner), PLAIT_SHAPE(-1, 1));
    dxs[0] = plait_where(plait_equal(winner, tap), dy, plait_like(dy, 0));
}

plait_tensor plait_max_pool(plait_tensor images, const plait_pool_options *options)
{
    const plait_scope scope = plait_scope_of(images);
    plait_pool_options o;
    if (!accept_pool(scope, images, &o, options))
        return poisoned(scope);

    const plait_tensor windows = windows_of(channels_last(images), &o);
    const plait_tensor inside =
        plait_broadcast(plait_scalar(scope.graph, PLAIT_BOOL, 1),
                        PLAIT_SHAPE(1, plait_dim(images, 2), plait_dim(images, 3), 1));
    const plait_tensor taps =
        plait_where(windows_of(inside, &o), windows, plait_like(images, -INFINITY));
    const plait_dtype narrow = plait_dim(taps, TAP_AXIS) <= UINT8_MAX + 1 ? PLAIT_U8 : PLAIT_I32;
    const plait_tensor winner = plait_cast(plait_argmax(taps, TAP_AXIS), narrow);
    const plait_tensor y = plait_reduce_max(taps, PLAIT_AXES(TAP_AXIS));
    return as_images(
        plait_custom_gradient(y, &(plait_gradient_rule){max_backward, {windows}, {winner}}));
}

plait_tensor plait_average_pool(plait_tensor images, const plait_pool_options *options)
{
    const plait_scope scope = plait_scope_of(images);
    plait_pool_options o;
    if (!accept_pool(scope, images, &o, options))
        return poisoned(scope);
    return as_images(plait_mean(windows_of(channels_last(images), &o), PLAIT_AXES(TAP_AXIS)));
}
