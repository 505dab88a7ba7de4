/* The feature pyramid network (Lin et al. 2017). */
#include "ops/detection/parts.h"

enum { FIRST_EXTRA_LEVEL = 6 }; /* what torchvision calls it, however many stages there are */

static bool accept_order(plait_scope scope, const plait_tensor *stages, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (plait_dim(stages[i], 2) > plait_dim(stages[i - 1], 2) ||
            plait_dim(stages[i], 3) > plait_dim(stages[i - 1], 3))
            return REFUSE(scope, PLAIT_E_SHAPE,
                          "stage %zu is larger than the one before, but the finest comes first", i);
    return true;
}

static bool accept_settings(plait_scope scope, const plait_fpn_options *o, size_t count)
{
    return accept_at_least(scope, PLAIT_E_FEATURE_DIM, "channels", (double)o->channels, 1) &&
           accept_at_least(scope, PLAIT_E_ARGUMENT, "extra_levels", o->extra_levels, 0) &&
           accept_range(scope, PLAIT_E_LIMIT, "extra_levels", o->extra_levels, 0,
                        (double)(PLAIT_MAX_ROI_LEVELS - count));
}

/* What passes down is the sum, before its 3x3 convolution. */
static plait_pyramid top_down(plait_scope scope, const plait_tensor *stages, int count,
                              int64_t channels)
{
    const plait_scope laterals = plait_scope_child(scope, "inner_blocks");
    const plait_scope outputs = plait_scope_child(scope, "layer_blocks");
    plait_pyramid pyramid = {.level_count = (size_t)count};
    plait_tensor coarser = {0};
    for (int i = count - 1; i >= 0; i--) {
        plait_tensor x = listed_convolution(laterals, i, stages[i], channels, 1, PLAIT_FILL_XAVIER);
        if (is_given(coarser))
            x = plait_add(x, plait_resize(coarser, plait_dim(x, 2), plait_dim(x, 3),
                                          PLAIT_RESIZE(.mode = PLAIT_RESIZE_NEAREST)));
        pyramid.levels[i] = listed_convolution(outputs, i, x, channels, 3, PLAIT_FILL_XAVIER);
        coarser = x;
    }
    return pyramid;
}

static void extend(plait_scope scope, plait_pyramid *pyramid, plait_tensor x,
                   const plait_fpn_options *o)
{
    const plait_scope extras = plait_scope_child(scope, "extra_blocks");
    for (int i = 0; i < o->extra_levels; i++) {
        x = plait_convolution(
            numbered_scope(extras, "p", FIRST_EXTRA_LEVEL + i), i ? plait_relu(x) : x, o->channels,
            PLAIT_CONVOLUTION(.stride = 2, .padding = 1, .fill = PLAIT_FILL_XAVIER));
        pyramid->levels[pyramid->level_count++] = x;
    }
}

plait_pyramid plait_fpn(plait_scope scope, const plait_tensor *stages, size_t count,
                        const plait_fpn_options *options)
{
    const plait_pyramid refused = {{poisoned(scope)}, 1};
    plait_fpn_options o = *PLAIT_FPN();
    if (!accept_options(scope, &o, options) || !accept_maps(scope, "stage", stages, count) ||
        !accept_order(scope, stages, count) || !accept_settings(scope, &o, count))
        return refused;
    plait_pyramid pyramid = top_down(scope, stages, (int)count, o.channels);
    extend(scope, &pyramid, o.extra_from_stage ? stages[count - 1] : pyramid.levels[count - 1], &o);
    return plait_valid(pyramid.levels[0]) ? pyramid : refused;
}
