/* Mask R-CNN's mask head (He et al. 2017), with its targets and its loss. */
#include "ops/detection/parts.h"
#include "ops/losses/parts.h"

/* [N, R, ...] as [N * R, ...]. */
static plait_tensor in_one_batch(plait_tensor x)
{
    return plait_reshape(x, PLAIT_SHAPE(-1, plait_dim(x, 2), plait_dim(x, 3), plait_dim(x, 4)));
}

plait_tensor plait_roi_mask(plait_scope scope, plait_tensor features, int64_t classes,
                            const plait_roi_mask_options *options)
{
    plait_roi_mask_options o = *PLAIT_ROI_MASK();
    if (!accept_options(scope, &o, options) || !accept_floats(scope, "features", features, 5, 5) ||
        !accept_range(scope, PLAIT_E_CLASSES, "classes", (double)classes, 1, PLAIT_MAX_CLASSES) ||
        !accept_at_least(scope, PLAIT_E_FEATURE_DIM, "channels", (double)o.channels, 1) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "depth", o.depth, 0, MOST_TOWER_DEPTH))
        return poisoned(scope);

    const plait_fill fill = PLAIT_FILL_KAIMING_OUT;
    const plait_scope predictor = plait_scope_child(scope, "mask_predictor");
    plait_tensor x = tower(plait_scope_child(scope, "mask_head"), in_one_batch(features), o.depth,
                           o.channels, fill);
    x = plait_transposed_convolution(plait_scope_child(predictor, "conv5_mask"), x, o.channels,
                                     PLAIT_CONVOLUTION(.kernel = 2, .stride = 2, .fill = fill));
    x = plait_convolution(plait_scope_child(predictor, "mask_fcn_logits"), plait_relu(x), classes,
                          PLAIT_CONVOLUTION(.kernel = 1, .fill = fill));
    return plait_reshape(x, PLAIT_SHAPE(plait_dim(features, 0), plait_dim(features, 1), classes,
                                        plait_dim(x, 2), plait_dim(x, 3)));
}

/* ---- Targets ---- */

/* Each region becomes an image of its own, whose one channel is its object's mask. */
static plait_tensor cut_out(plait_tensor regions, plait_tensor matches, plait_tensor masks,
                            const plait_roi_mask_targets_options *o)
{
    const int64_t height = plait_dim(masks, 2), width = plait_dim(masks, 3);
    const plait_tensor own = plait_gather(masks, 1, new_axis(new_axis(matches, -1), -1));
    const plait_tensor positive = is_below(matches, plait_dim(masks, 1));
    const plait_tensor bins = plait_roi_align(
        plait_reshape(cast_like(own, regions), PLAIT_SHAPE(-1, 1, height, width)),
        plait_reshape(regions, PLAIT_SHAPE(-1, 1, CORNERS)),
        PLAIT_ROI_ALIGN(.height = o->height, .width = o->width, .samples = o->samples,
                        .aligned = o->aligned, .unchecked = o->unchecked,
                        .present = plait_reshape(positive, PLAIT_SHAPE(-1, 1))));
    return plait_reshape(
        bins, PLAIT_SHAPE(plait_dim(regions, 0), plait_dim(regions, 1), o->height, o->width));
}

plait_roi_targets plait_roi_mask_targets(plait_tensor regions, plait_tensor matches,
                                         plait_tensor masks, plait_tensor classes,
                                         const plait_roi_mask_targets_options *options)
{
    const plait_scope scope = loss_scope(regions);
    plait_roi_mask_targets_options o = *PLAIT_ROI_MASK_TARGETS();
    if (!accept_options(scope, &o, options) || !accept_boxes(scope, "regions", regions, 3, 3) ||
        !accept_numbers(scope, "matches", matches, regions) ||
        !accept_rank(scope, "masks", masks, 4, 4) ||
        !accept_padded(scope, "masks", masks, plait_dim(regions, 0), plait_dim(masks, 1)) ||
        !accept_numbers(scope, "classes", classes, masks))
        return (plait_roi_targets){poisoned(scope), poisoned(scope)};
    return (plait_roi_targets){plait_stop_gradient(cut_out(regions, matches, masks, &o)),
                               plait_cast(look_up(classes, matches), PLAIT_I32)};
}

/* ---- The loss, and pasting ---- */

/* [N, R, height, width], and 0 where there is no such class. Selecting, unlike gathering, has a
 * gradient that is elementwise. */
static plait_tensor own_logits(plait_tensor logits, plait_tensor classes)
{
    const plait_tensor each =
        plait_iota(logits.graph, plait_dtype_of(classes), plait_dim(logits, 2));
    const plait_tensor own = only_where(plait_equal(new_axis(classes, -1), each), logits);
    return plait_reshape(plait_sum(own, PLAIT_AXES(2)),
                         PLAIT_SHAPE(plait_dim(logits, 0), plait_dim(logits, 1),
                                     plait_dim(logits, 3), plait_dim(logits, 4)));
}

plait_tensor plait_roi_mask_loss(plait_tensor logits, plait_roi_targets targets)
{
    const plait_scope scope = loss_scope(logits);
    const plait_tensor classes = targets.classes;
    if (!accept_floats(scope, "logits", logits, 5, 5) ||
        !accept_numbers(scope, "classes", classes, logits) ||
        !accept_floats(scope, "masks", targets.masks, 4, 4))
        return poisoned(scope);
    const plait_tensor own = own_logits(logits, classes);
    if (!accept_same_shape(scope, "masks", targets.masks, "one class's logits", own))
        return poisoned(scope);

    const plait_tensor positive = plait_less_equal(plait_like(classes, 0), classes);
    const plait_tensor known = is_below(classes, plait_dim(logits, 2));
    const plait_tensor counted =
        only_where(positive, plait_where(known, plait_like(own, 1), plait_like(own, NAN)));
    const plait_tensor count = plait_batch_sum(counted, PLAIT_ALL_AXES);
    const plait_tensor total = plait_focal_loss(
        own, only_where(positive, targets.masks),
        PLAIT_FOCAL_LOSS(.alpha = -1, .gamma = 0, .weights = new_axis(counted, -1)));
    const double cells = (double)(plait_dim(own, 2) * plait_dim(own, 3));
    return plait_div(total, plait_scale(plait_max(count, plait_like(count, 1)), cells));
}

/* [N, R, pixels, cells]: the share of each cell of a region's mask in each pixel, along the axis
 * that has the corners `from` and `to`. */
static plait_tensor stretching(plait_tensor regions, int from, int to, int64_t pixels,
                               int64_t cells)
{
    const plait_dtype dtype = plait_dtype_of(regions);
    const plait_tensor start = new_axis(plait_slice(regions, 2, from, from + 1, 1), -1);
    const plait_tensor length =
        plait_sub(new_axis(plait_slice(regions, 2, to, to + 1, 1), -1), start);
    const plait_tensor pixel = new_axis(plait_iota(regions.graph, dtype, pixels), -1);
    const plait_tensor share = plait_div(plait_sub(plait_shift(pixel, 0.5), start), length);
    const plait_tensor distance =
        plait_sub(affine(share, (double)cells, -0.5), plait_iota(regions.graph, dtype, cells));
    const plait_tensor tent = affine(plait_abs(distance), -1, 1), zero = plait_like(tent, 0);
    return only_where(plait_and(plait_less(zero, length), plait_less(zero, tent)), tent);
}

plait_tensor plait_roi_mask_paste(plait_tensor logits, plait_tensor regions, plait_tensor classes,
                                  int64_t height, int64_t width)
{
    const plait_scope scope = boxes_scope(logits);
    if (!accept_floats(scope, "logits", logits, 5, 5) ||
        !accept_boxes(scope, "regions", regions, 3, 3) ||
        !accept_padded(scope, "regions", regions, plait_dim(logits, 0), plait_dim(logits, 1)) ||
        !accept_numbers(scope, "classes", classes, logits) ||
        !accept_range(scope, PLAIT_E_IMAGE_SIZE, "height", (double)height, 1,
                      PLAIT_MAX_RESIZED_SIDE) ||
        !accept_range(scope, PLAIT_E_IMAGE_SIZE, "width", (double)width, 1, PLAIT_MAX_RESIZED_SIDE))
        return poisoned(scope);

    regions = plait_stop_gradient(cast_like(regions, logits));
    const plait_tensor masks = only_where(is_below(classes, plait_dim(logits, 2)),
                                          plait_sigmoid(own_logits(logits, classes)));
    const plait_tensor down = stretching(regions, Y1, Y2, height, plait_dim(masks, 2));
    const plait_tensor across = stretching(regions, X1, X2, width, plait_dim(masks, 3));
    return plait_matmul(plait_matmul(down, masks), plait_transpose(across));
}
