/* DETR (Carion et al. 2020): a transformer that turns a backbone's feature map into a set of boxes,
 * and its loss. The rules of plait/layers.h and plait/boxes.h hold. There are Q queries, C classes,
 * and L layers that predict. */
#ifndef PLAIT_DETR_H
#define PLAIT_DETR_H

#include "plait/boxes.h"

/* ---- The network ---- */

typedef struct {
    size_t size;
    int64_t width, hidden; /* `hidden` is the MLPs' width */
    int heads;
    int encoder_depth; /* may be 0 */
    int decoder_depth;
    int64_t queries;
    double dropout; /* of each residual branch, in training */
    bool pre_norm;  /* LayerNorm comes before each branch, instead of after each sum */
    bool auxiliary; /* every layer of the decoder predicts; otherwise L is 1 */
    /* Optional i32 [N, 2]: the height and width of each image, which lies at the top left of
     * its canvas. They are held within 1 and the canvas's. Cells outside an image are not used. */
    plait_tensor sizes;
} plait_detr_options;

#define PLAIT_DETR(...)                                                                            \
    PLAIT_OPTIONS(plait_detr_options, .width = 256, .heads = 8, .hidden = 2048,                    \
                  .encoder_depth = 6, .decoder_depth = 6, .queries = 100, .dropout = 0.1,          \
                  .auxiliary = true, __VA_ARGS__)

/* The last of the L layers gives the result. */
typedef struct {
    plait_tensor logits;  /* [L, N, Q, C + 1]; the last class is "no object" */
    plait_tensor centres; /* [L, N, Q, 4]: as from plait_box_centres, in shares of the sides */
    plait_tensor sizes;   /* [N, 2], of any type: each image's height and width in pixels */
} plait_detr_predictions;

/* Predicts from `map` [N, D, rows, columns], which a backbone has made of `images` [N, any, H, W].
 * Of those, only the shape is used. Build the backbone under the child "backbone" of `scope`, and
 * plait_import_weights can fill both from one file.
 * CLASSES if classes is below 1, EMBED_DIM unless width is a positive multiple of 4, ARGUMENT for a
 * depth, a number of queries or a rate out of range, and the errors of plait/transformer.h. */
PLAIT_API plait_detr_predictions plait_detr(plait_scope scope, plait_tensor images,
                                            plait_tensor map, int64_t classes,
                                            const plait_detr_options *options);

/* One for each query of the last layer: its likeliest class other than "no object", the probability
 * of that, and its box in pixels, which may reach over the image's edge. There is no padding, and
 * the indices are the queries'. */
PLAIT_API plait_detections plait_detr_detections(plait_detr_predictions predictions);

/* ---- The loss ----
 *
 * The truth is `boxes` [N, G, 4] in pixels, their `classes`, i32 or i64 [N, G], and `present`.
 * L1 is the distance between two boxes as `centres` has them. A weight must be finite and not
 * negative (LOSS_WEIGHT).
 */

typedef struct {
    size_t size;
    double class_weight, l1_weight, giou_weight;
    bool log_probability; /* log p takes the place of p */
} plait_detr_cost_options;

#define PLAIT_DETR_COST(...)                                                                       \
    PLAIT_OPTIONS(plait_detr_cost_options, .class_weight = 1, .l1_weight = 5, .giou_weight = 2,    \
                  __VA_ARGS__)

/* [L, N, Q, G]: the weighted sum of -p(the box's class), L1 and -GIoU, or 0 for a box that is not
 * present. No gradient passes. */
PLAIT_API plait_tensor plait_detr_cost(plait_detr_predictions predictions, plait_tensor boxes,
                                       plait_tensor classes, plait_tensor present,
                                       const plait_detr_cost_options *options);

typedef struct {
    size_t size;
    double class_weight, l1_weight, giou_weight;
    double no_object_weight; /* of an unmatched query in the mean cross-entropy */
    const plait_detr_cost_options *cost;
    const plait_match_options *match;
} plait_detr_loss_options;

#define PLAIT_DETR_LOSS(...)                                                                       \
    PLAIT_OPTIONS(plait_detr_loss_options, .class_weight = 1, .l1_weight = 5, .giou_weight = 2,    \
                  .no_object_weight = 0.1, __VA_ARGS__)

/* The set loss, a scalar. One host node matches each layer's queries to the boxes at the least
 * cost. The loss is the sum over the layers of three weighted terms: the mean cross-entropy, and
 * the sums of L1 and of 1 - GIoU over the pairs, divided by the number of boxes in the whole batch.
 * The step fails, if a present box is at fault, with BOX for x2 < x1 or y2 < y1, CLASSES for a
 * class outside [0, C), and NON_FINITE for a corner or a cost that is NaN or infinite. */
PLAIT_API plait_tensor plait_detr_loss(plait_detr_predictions predictions, plait_tensor boxes,
                                       plait_tensor classes, plait_tensor present,
                                       const plait_detr_loss_options *options);

#endif
