/* Losses. Each gives a scalar of its input's type, which is f32 or f64 (PRECISION).
 *
 * Paired views are [2N, D]: all of view one, then all of view two. An odd number of rows is
 * CROP_COUNT, and any other misfit is SHAPE. A temperature is positive and finite (TEMPERATURE),
 * and a weight finite and not negative (LOSS_WEIGHT). Negatives from the batch, and its statistics,
 * need N >= 2 (BATCH). Errors stick to the graph, as plait/graph.h describes.
 */
#ifndef PLAIT_LOSSES_H
#define PLAIT_LOSSES_H

#include "plait/graph.h"

/* ---- Classes ---- */

/* The mean over the rows of `logits` [N, K]. `targets` is [N] integer labels, or [N, K]
 * probabilities. A label outside [0, K) makes the loss NaN, so that the step is rejected. */
PLAIT_API plait_tensor plait_cross_entropy(plait_tensor logits, plait_tensor targets);
/* The same, with the share `smoothing` of each target, from 0 to 1, spread evenly over all K. */
PLAIT_API plait_tensor plait_smoothed_cross_entropy(plait_tensor logits, plait_tensor targets,
                                                    double smoothing);

typedef struct {
    size_t size;
    double alpha; /* weighs the positives, and 1 - alpha the negatives; -1 for no weights */
    double gamma; /* at least 0 */
    /* Optional; broadcasts to the rows [...], and gets no gradient. The loss is then the weighted
     * sum over the whole batch, divided by nothing. Where it is 0, a row may hold anything. */
    plait_tensor weights;
} plait_focal_loss_options;

#define PLAIT_FOCAL_LOSS(...)                                                                      \
    PLAIT_OPTIONS(plait_focal_loss_options, .alpha = 0.25, .gamma = 2, __VA_ARGS__)

/* The focal loss of `logits` [..., K], each class with a sigmoid of its own: the sum of
 * -alpha (1 - p)^gamma log p, where p is the probability of the right answer, over the number of
 * positives, or over 1 if that is more. `targets` gets no gradient. It is either bool or
 * probabilities [..., K], whose sum is that number, or integer labels [...]. A label is a class,
 * PLAIT_BACKGROUND, or PLAIT_IGNORED for a row that may hold anything; others make the loss NaN. */
PLAIT_API plait_tensor plait_focal_loss(plait_tensor logits, plait_tensor targets,
                                        const plait_focal_loss_options *options);

/* ---- Contrastive ----
 *
 * Each row must pick out its positive among negatives, by cosine / temperature. The logits of a
 * large batch are computed in tiles, as in plait_attention_lse, so memory is linear in its size.
 */

/* NT-Xent: the positive of a row of the paired views is its other view, among all other rows. */
PLAIT_API plait_tensor plait_ntxent_loss(plait_tensor projections, double temperature);

/* InfoNCE: row i of `a` [N, D] picks row i of `b` among b's rows, and the other way round. The
 * result is the mean of the two directions. */
PLAIT_API plait_tensor plait_infonce_loss(plait_tensor a, plait_tensor b, double temperature);
/* The share of a's rows that are nearer to their own row of `b` than to any other, by more than
 * rounding. */
PLAIT_API plait_tensor plait_infonce_top1(plait_tensor a, plait_tensor b);

/* CLIP: InfoNCE, with the cosines multiplied by `scale`, a scalar that gets a gradient. */
PLAIT_API plait_tensor plait_clip_loss(plait_tensor images, plait_tensor texts, plait_tensor scale);
/* CLIP's learned scale: exp of the scalar parameter "logit_scale", but at most 100. It starts as
 * 1 / temperature, so that must be 0.01 or more. At the cap it still gets its gradient, and each
 * update in training starts from the capped value. */
PLAIT_API plait_tensor plait_logit_scale(plait_scope scope, plait_dtype dtype, double temperature);

typedef struct {
    size_t size;
    double temperature;
    plait_tensor filled; /* optional bool [Q]: the rows that count. With none, the loss is 0 */
} plait_moco_loss_options;

#define PLAIT_MOCO_LOSS(...) PLAIT_OPTIONS(plait_moco_loss_options, .temperature = 0.2, __VA_ARGS__)

/* MoCo: each of `queries` [N, D] picks its own row of `keys` against all of `queue` [Q, D], whose
 * rows must have length 1. Only the queries get a gradient. QUEUE_EMPTY if `queue` is "none". */
PLAIT_API plait_tensor plait_moco_loss(plait_tensor queries, plait_tensor keys, plait_tensor queue,
                                       const plait_moco_loss_options *options);

/* MoCo v3: each view's queries pick among the other view's keys, which get no gradient. Both are
 * paired views. The two directions are summed, and multiplied by 2 temperature. */
PLAIT_API plait_tensor plait_mocov3_loss(plait_tensor queries, plait_tensor keys,
                                         double temperature);

/* ---- Cosines. The targets have the predictions' shape, and get no gradient. ---- */

/* Minus the mean cosine of each row of [N, D] with its target. */
PLAIT_API plait_tensor plait_negative_cosine(plait_tensor predictions, plait_tensor targets);
/* SimSiam: the same for paired views, where a view's target is the other view's. */
PLAIT_API plait_tensor plait_simsiam_loss(plait_tensor predictions, plait_tensor targets);
/* BYOL: 2 - 2 cos in place of -cos, summed over both directions. */
PLAIT_API plait_tensor plait_byol_loss(plait_tensor predictions, plait_tensor targets);

/* ---- Redundancy between the features of two views, each [N, D] ----
 *
 * Where D is well above N, they work on N x N matrices in place of the D x D ones.
 */

/* Barlow Twins: sum (1 - C_ii)^2 + redundancy * sum C_ij^2 over i != j, where C correlates the
 * columns of `a` with those of `b`. The paper's redundancy is 0.005. */
PLAIT_API plait_tensor plait_barlow_loss(plait_tensor a, plait_tensor b, double redundancy);

typedef struct {
    size_t size;
    double invariance; /* weighs the mean of (a - b)^2 */
    double variance;   /* the mean of max(0, 1 - a column's deviation), over both views */
    double covariance; /* the squared covariances of different columns / D, summed over both */
} plait_vicreg_loss_options;

#define PLAIT_VICREG_LOSS(...)                                                                     \
    PLAIT_OPTIONS(plait_vicreg_loss_options, .invariance = 25, .variance = 25, .covariance = 1,    \
                  __VA_ARGS__)

PLAIT_API plait_tensor plait_vicreg_loss(plait_tensor a, plait_tensor b,
                                         const plait_vicreg_loss_options *options);

/* ---- Dense: over the P cells of a feature map, row by row ---- */

/* [N, P, E]: for each of `cells` [N, P, D], the row of `values` [N, R, E] that belongs to the one
 * of `others` [N, R, D] with the highest cosine. Only `values` gets a gradient. */
PLAIT_API plait_tensor plait_most_similar(plait_tensor cells, plait_tensor others,
                                          plait_tensor values);

/* PixPro's propagation, [N, P, E]: y_i = sum over j of max(cos(cell i, cell j), 0)^2 * value j,
 * with `cells` [N, P, D], and the rows of `values` [N, P, E] scaled to length 1. */
PLAIT_API plait_tensor plait_propagate(plait_tensor cells, plait_tensor values);

/* A bool [N, P, P]: whether the centres of view one's cell i and view two's cell j lie nearer in
 * the stored image than `reach` times the longer of their diagonals. `boxes` [2N, 4] and `flipped`
 * [2N] are from plait_augment_views, and each view has `rows` x `columns` cells. */
PLAIT_API plait_tensor plait_cell_pairs(plait_tensor boxes, plait_tensor flipped, int64_t rows,
                                        int64_t columns, double reach);

/* PixPro: -2 times the mean cosine of a view's predictions and the other view's targets over an
 * image's `pairs`, averaged over the images and summed over both directions. An image with no pair
 * counts as 0. Both are [2N, P, D], and `targets` gets no gradient. */
PLAIT_API plait_tensor plait_pixpro_loss(plait_tensor predictions, plait_tensor targets,
                                         plait_tensor pairs);

#endif
