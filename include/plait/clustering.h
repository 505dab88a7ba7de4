/* Prototypes, the losses that teach with them, Sinkhorn's balancing, and k-means.
 *
 * A feature's scores are its dot products with K prototypes [K, D]. Tensors are f32 or f64
 * (PRECISION) and have the shapes shown (SHAPE). Fewer than 2 prototypes is PROTOTYPES, and a
 * temperature or an epsilon that is not positive and finite TEMPERATURE. Errors stick to the graph,
 * as plait/graph.h describes.
 */
#ifndef PLAIT_CLUSTERING_H
#define PLAIT_CLUSTERING_H

#include "plait/plan.h"

/* ---- Layers ---- */

typedef struct {
    size_t size;
    int layers;      /* linear layers, the last included; at most 64 */
    bool batch_norm; /* before each GELU */
} plait_dino_head_options;

#define PLAIT_DINO_HEAD(...) PLAIT_OPTIONS(plait_dino_head_options, .layers = 3, __VA_ARGS__)

/* plait_head with GELU and PLAIT_FILL_NORMAL, whose results are scaled to length 1. */
PLAIT_API plait_tensor plait_dino_head(plait_scope scope, plait_tensor x, int64_t hidden,
                                       int64_t width, const plait_dino_head_options *options);

/* [count, D]: learned unit prototypes for `features` [..., D]. State: "weight" [count, D], whose
 * rows they are the directions of. */
PLAIT_API plait_tensor plait_prototypes(plait_scope scope, plait_tensor features, int64_t count);

/* ---- Sinkhorn ---- */

#define PLAIT_MAX_SINKHORN_ROUNDS 100 /* without a tolerance */

typedef struct {
    size_t size;
    double epsilon;
    plait_tensor schedule; /* optional: a scalar that multiplies epsilon */
    int rounds;
    /* If not 0, `rounds` is a limit. They end when each prototype's sum is within this share of
     * N / K, and the step fails with SINKHORN if that does not happen. It implies `checked`. */
    double tolerance;
    /* A sum that is zero or not finite fails the step with SINKHORN, instead of giving NaN. The
     * rounds then run in a host node, in f64, on the whole matrix. */
    bool checked;
    plait_tensor counted; /* optional bool [..., N]: the rows to balance; all if none holds */
} plait_sinkhorn_options;

#define PLAIT_SINKHORN(...)                                                                        \
    PLAIT_OPTIONS(plait_sinkhorn_options, .epsilon = 0.05, .rounds = 3, __VA_ARGS__)

/* Scores [..., N, K] to codes of that shape, with no gradient. From exp(scores / epsilon), each
 * round scales the columns to equal sums, and then each row to a sum of 1. Finite scores of any
 * size give finite codes. */
PLAIT_API plait_tensor plait_sinkhorn(plait_tensor scores, const plait_sinkhorn_options *options);

/* The centre [K] for which softmax((scores - centre) / epsilon) is the codes of all the rows of
 * `features` [..., D]. Unless it is checked, the scores are computed in tiles. */
PLAIT_API plait_tensor plait_sinkhorn_centre(plait_tensor features, plait_tensor prototypes,
                                             const plait_sinkhorn_options *options);

/* ---- Distillation ----
 *
 * The loss of a row is the cross-entropy from the teacher's softmax((scores - centre) / its
 * temperature) to the student's softmax(scores / its own). The teacher gets no gradient.
 */

typedef struct {
    size_t size;
    double student_temperature, teacher_temperature;
    plait_tensor schedule; /* optional: a scalar that multiplies the teacher's temperature */
    plait_tensor centre;   /* optional, [K] */
} plait_dino_loss_options;

#define PLAIT_DINO_LOSS(...)                                                                       \
    PLAIT_OPTIONS(plait_dino_loss_options, .student_temperature = 0.1,                             \
                  .teacher_temperature = 0.04, __VA_ARGS__)

/* The mean loss of the rows of two given matrices of finite scores, [N, K]. */
PLAIT_API plait_tensor plait_dino_loss(plait_tensor student, plait_tensor teacher,
                                       const plait_dino_loss_options *options);

/* The calls below give the same from features, and compute the scores in tiles. They rest on
 *
 *     loss = log sum exp(the student's logits) - its feature . target / its temperature
 *
 * where a row's target is the mean of the student's prototypes under the teacher's probabilities.
 * For probabilities [N, K] of your own, the targets are plait_matmul(those, prototypes).
 */

/* The targets [..., D] of the teacher's features [..., D]. The student's prototypes get a gradient
 * through them. */
PLAIT_API plait_tensor plait_prototype_targets(plait_tensor teacher,
                                               plait_tensor teacher_prototypes,
                                               plait_tensor student_prototypes,
                                               const plait_dino_loss_options *options);

/* [..., 1]: the loss of each of the student's features [..., D], for targets of the same shape. */
PLAIT_API plait_tensor plait_prototype_losses(plait_tensor student, plait_tensor prototypes,
                                              plait_tensor targets, double temperature);

/* The mean loss over all pairs of a global view's target and another view's feature. `student` is
 * [V, N, D], with the global views first, and `targets` [G, N, D]. CROP_COUNT unless V is at least
 * 2 and at least G. */
PLAIT_API plait_tensor plait_multi_crop_loss(plait_tensor student, plait_tensor prototypes,
                                             plait_tensor targets, double temperature);

typedef struct {
    size_t size;
    double momentum;
    plait_tensor counted; /* optional bool [...]: only these rows move it; if none, it stays */
} plait_centre_options;

#define PLAIT_CENTRE(...) PLAIT_OPTIONS(plait_centre_options, .momentum = 0.9, __VA_ARGS__)

/* [K]: the moving average of the mean scores of `features` [..., D], as it was before this step.
 * State: "centre", from 0. MOMENTUM outside [0, 1]. */
PLAIT_API plait_tensor plait_centre(plait_scope scope, plait_tensor features,
                                    plait_tensor prototypes, const plait_centre_options *options);

/* KoLeo: minus the mean log distance from each normalised row of [..., N, D] to the nearest other
 * of its N. 1e-8 is added to the differences and to the distance, so equal rows do no harm.
 * BATCH if N is below 2. */
PLAIT_API plait_tensor plait_koleo_loss(plait_tensor features);

/* ---- Clustering on the host ----
 *
 * `points` is [count, width], and is only read. It is refused if it has no rows (EMPTY), no width
 * (FEATURE_DIM) or a value that is not finite (NON_FINITE). Each call compiles and runs plans of
 * its own, and passes on the errors of plait_compile and plait_plan_step.
 */

typedef struct {
    size_t size;
    int rounds; /* at most; they end when no label changes */
    uint64_t seed;
    bool resume; /* start from what `centres` holds, not from points that the seed draws */
    /* Optional: label each point by its largest Sinkhorn code for the final centres, so that the
     * clusters have about equal sizes. Its tensors must be "none". */
    const plait_sinkhorn_options *balance;
    const plait_compile_options *compile;
    const plait_allocator *allocator;
} plait_kmeans_options;

#define PLAIT_KMEANS(...) PLAIT_OPTIONS(plait_kmeans_options, .rounds = 20, __VA_ARGS__)

/* Lloyd's algorithm. A cluster that a round leaves empty splits another. It writes `centres`
 * [clusters, width], and in `labels` [count] each point's nearest; either may be NULL.
 * PROTOTYPES unless `clusters` is from 2 to `count`. */
PLAIT_API plait_status plait_kmeans(const float *points, int64_t count, int64_t width,
                                    int64_t clusters, const plait_kmeans_options *options,
                                    float *centres, int32_t *labels);

typedef struct {
    size_t size;
    bool unit; /* also scale each result to length 1 */
    const plait_compile_options *compile;
    const plait_allocator *allocator;
} plait_whiten_options;

#define PLAIT_WHITEN(...) PLAIT_OPTIONS(plait_whiten_options, __VA_ARGS__)

/* Writes `whitened` [count, components]: the coordinates along the principal axes, largest first,
 * each scaled to an unbiased variance of 1. An axis along which nothing varies gives 0.
 * FEATURE_DIM unless `components` is from 1 to `width`, and BATCH if `count` is 1. */
PLAIT_API plait_status plait_whiten(const float *points, int64_t count, int64_t width,
                                    int64_t components, const plait_whiten_options *options,
                                    float *whitened);

#endif
