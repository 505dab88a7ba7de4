/* Convolutional detectors: a feature pyramid, RetinaNet's head and Mask R-CNN's. The rules of
 * plait/layers.h and plait/boxes.h hold, and states have torchvision's names and layouts. There are
 * C classes, none of which is the background, A anchors, G true boxes and R regions. */
#ifndef PLAIT_DETECTION_H
#define PLAIT_DETECTION_H

#include "plait/boxes.h"
#include "plait/layers.h"
#include "plait/losses.h"
#include "plait/regions.h"

/* ---- The feature pyramid (Lin et al. 2017) ---- */

typedef struct {
    size_t size;
    int64_t channels;
    int extra_levels;      /* coarser ones, each a 3x3 convolution of stride 2; RetinaNet has 2 */
    bool extra_from_stage; /* the first of them reads the last stage, not its level */
} plait_fpn_options;

#define PLAIT_FPN(...) PLAIT_OPTIONS(plait_fpn_options, .channels = 256, __VA_ARGS__)

typedef struct {
    plait_tensor levels[PLAIT_MAX_ROI_LEVELS]; /* [N, channels, H, W], finest first */
    size_t level_count;
} plait_pyramid;

/* A level for each of a backbone's stages[0..count), finest first, with the stage's H and W.
 * State: "inner_blocks.I.0" and "layer_blocks.I.0" for stage I, and "extra_blocks.p6" and on.
 * After an error there is one level, which is poisoned. FEATURE_DIM if channels is below 1, SHAPE
 * if a stage is larger than the one before, and LIMIT for more levels than a pyramid holds. */
PLAIT_API plait_pyramid plait_fpn(plait_scope scope, const plait_tensor *stages, size_t count,
                                  const plait_fpn_options *options);

/* ---- RetinaNet (Lin et al. 2017) ---- */

typedef struct {
    size_t size;
    int depth;       /* of the two towers of 3x3 convolutions with ReLU */
    plait_fill fill; /* of the towers; the normal one has a deviation of 0.01 */
    double prior;    /* within (0, 1): the probability that every class starts with */
    /* Level I has anchors of the sizes anchor_size * 2^(I + S / scales), rounded down, for each S
     * below `scales`. anchor_size is at least 1. */
    double anchor_size;
    int scales;
    const double *ratios; /* as in plait_anchors_options */
    size_t ratio_count;
} plait_retina_options;

#define PLAIT_RETINA(...)                                                                          \
    PLAIT_OPTIONS(plait_retina_options, .depth = 4, .fill = PLAIT_FILL_NORMAL, .prior = 0.01,      \
                  .anchor_size = 32, .scales = 3, __VA_ARGS__)

typedef struct {
    plait_tensor logits;  /* [N, A, C] */
    plait_tensor offsets; /* [N, A, 4], as from plait_encode_boxes */
    plait_tensor anchors; /* [A, 4] */
    plait_tensor sizes;   /* [N, 2], of any type: the height and width that boxes are clipped to */
    /* How many of the anchors each level has, in turn, and then zeros. */
    int64_t level_anchors[PLAIT_MAX_ROI_LEVELS];
} plait_retina_predictions;

/* Predicts with one head for all of levels[0..count), which come from `images` [N, any, H, W]. Of
 * those, only the shape is used: a level's strides are H and W over its own sides, rounded down.
 * State: "classification_head" with "conv.I.0" and "cls_logits", and "regression_head" with
 * "conv.I.0" and "bbox_reg". CLASSES if classes is below 1. */
PLAIT_API plait_retina_predictions plait_retina(plait_scope scope, plait_tensor images,
                                                const plait_tensor *levels, size_t count,
                                                int64_t classes,
                                                const plait_retina_options *options);

typedef struct {
    size_t size;
    double class_weight, l1_weight, giou_weight; /* finite and not negative (LOSS_WEIGHT) */
    const plait_match_anchors_options *match;    /* its `unchecked` is not used */
    const plait_focal_loss_options *focal;       /* its `weights` are not used */
    bool unchecked; /* leaves out the truth's checks, which are host nodes */
} plait_retina_loss_options;

#define PLAIT_RETINA_LOSS(...)                                                                     \
    PLAIT_OPTIONS(plait_retina_loss_options, .class_weight = 1, .l1_weight = 1, __VA_ARGS__)

/* A scalar. The truth is `boxes` [N, G, 4], their `classes`, i32 or i64 [N, G], and `present`.
 * Anchors are matched to the boxes. An image's loss is the weighted sum of the focal loss and, for
 * the matched anchors, of the offsets' L1 distance and 1 - GIoU, over the number of those or 1. The
 * result is the images' mean. The step fails, if a present box is at fault, with BOX unless it is
 * finite with x1 <= x2 and y1 <= y2, and CLASSES for a class outside [0, C). */
PLAIT_API plait_tensor plait_retina_loss(plait_retina_predictions predictions, plait_tensor boxes,
                                         plait_tensor classes, plait_tensor present,
                                         const plait_retina_loss_options *options);

typedef struct {
    size_t size;
    double floor;                 /* a probability must be above it */
    int64_t candidates;           /* only so many of each level's best take part; at least 1 */
    const plait_nms_options *nms; /* its `classes` and `present` are not used */
} plait_retina_detections_options;

#define PLAIT_RETINA_DETECTIONS(...)                                                               \
    PLAIT_OPTIONS(plait_retina_detections_options, .floor = 0.05, .candidates = 1000, __VA_ARGS__)

/* Decodes and clips the boxes, and keeps up to `most` for each image by plait_nms, whose errors it
 * has. The indices are the anchors'. */
PLAIT_API plait_detections plait_retina_detections(plait_retina_predictions predictions,
                                                   int64_t most,
                                                   const plait_retina_detections_options *options);

/* ---- Masks for regions (He et al. 2017) ---- */

typedef struct {
    size_t size;
    int64_t channels;
    int depth; /* the 3x3 convolutions with ReLU, before a transposed one doubles the sides */
} plait_roi_mask_options;

#define PLAIT_ROI_MASK(...)                                                                        \
    PLAIT_OPTIONS(plait_roi_mask_options, .channels = 256, .depth = 4, __VA_ARGS__)

/* From `features` [N, R, any, H, W], as RoI Align gives them, to logits [N, R, C, 2 H, 2 W].
 * State: "mask_head.I.0", and "mask_predictor" with "conv5_mask" and "mask_fcn_logits".
 * CLASSES if classes is below 1, and FEATURE_DIM if channels is. */
PLAIT_API plait_tensor plait_roi_mask(plait_scope scope, plait_tensor features, int64_t classes,
                                      const plait_roi_mask_options *options);

typedef struct {
    size_t size;
    int64_t height, width; /* all five as in plait_roi_align_options */
    int samples;
    bool aligned, unchecked;
} plait_roi_mask_targets_options;

#define PLAIT_ROI_MASK_TARGETS(...)                                                                \
    PLAIT_OPTIONS(plait_roi_mask_targets_options, .height = 28, .width = 28, __VA_ARGS__)

typedef struct {
    plait_tensor masks;   /* [N, R, height, width], in the regions' type; 0 if it is not positive */
    plait_tensor classes; /* i32 [N, R]; -1 if it is not positive */
} plait_roi_targets;

/* Cuts each of `regions` [N, R, 4] out of its object's mask by RoI Align, whose errors it has.
 * `matches`, i32 or i64 [N, R], names the objects, as plait_match_anchors does. A region is
 * positive if that is within [0, G), and may otherwise hold anything. The objects have `masks`
 * [N, G, H, W], of any type and from 0 to 1, and `classes`, i32 or i64 [N, G]. No gradient
 * passes. */
PLAIT_API plait_roi_targets plait_roi_mask_targets(plait_tensor regions, plait_tensor matches,
                                                   plait_tensor masks, plait_tensor classes,
                                                   const plait_roi_mask_targets_options *options);

/* A scalar: the mean binary cross-entropy of the true class's `logits` [N, R, C, height, width],
 * over the whole batch's positive regions, or 0 if there are none. It is NaN if a class is C or
 * more. */
PLAIT_API plait_tensor plait_roi_mask_loss(plait_tensor logits, plait_roi_targets targets);

/* [N, R, height, width]: the probabilities of each region's class, stretched bilinearly from
 * `logits` [N, R, C, any, any] to its place in an image of that size. They fade to 0 across the
 * region's edge, and are 0 for an empty region or a class outside [0, C). `classes` is i32 or i64
 * [N, R]. The masks are taken to be `aligned`. Only the logits get a gradient. */
PLAIT_API plait_tensor plait_roi_mask_paste(plait_tensor logits, plait_tensor regions,
                                            plait_tensor classes, int64_t height, int64_t width);

#endif
