/* Masked modelling: the losses and targets of methods that predict what a mask hides.
 *
 * The masks themselves are in plait/masks.h. Tensors are f32 or f64 (PRECISION) and have the shapes
 * shown (SHAPE). Targets get no gradient. Errors stick to the graph, as plait/graph.h describes.
 */
#ifndef PLAIT_MASKED_H
#define PLAIT_MASKED_H

#include "plait/transformer.h"

/* ---- Losses ----
 *
 * `masked` is bool, with one element for each row, and only rows for which it holds count; "none"
 * counts them all. A loss is their mean over the whole batch, or 0 if there are none.
 */

/* Elementwise: x^2 / (2 beta) within beta of 0, and |x| - beta / 2 elsewhere. Huber's loss is beta
 * times this. ARGUMENT if beta is negative; 0 gives |x|. */
PLAIT_API plait_tensor plait_smooth_l1(plait_tensor x, double beta);

typedef enum { PLAIT_DISTANCE_SQUARED, PLAIT_DISTANCE_SMOOTH_L1 } plait_distance;

typedef struct {
    size_t size;
    plait_distance distance;
    double beta; /* of the smooth L1 */
    /* Each row of the targets first gets a mean of 0, and is divided by the root of its unbiased
     * variance plus 1e-6, as in MAE. FEATURE_DIM if D is 1. */
    bool standardize;
} plait_masked_loss_options;

#define PLAIT_MASKED_LOSS(...) PLAIT_OPTIONS(plait_masked_loss_options, __VA_ARGS__)

/* The mean distance between the elements of predictions and targets, both [..., D]. */
PLAIT_API plait_tensor plait_masked_loss(plait_tensor predictions, plait_tensor targets,
                                         plait_tensor masked,
                                         const plait_masked_loss_options *options);

/* BEiT's loss: the cross-entropy of logits [..., K] for integer `codes` [...], which may come from
 * any tokenizer. A code that counts and is not from 0 to K - 1 makes it NaN. */
PLAIT_API plait_tensor plait_masked_cross_entropy(plait_tensor logits, plait_tensor codes,
                                                  plait_tensor masked);

/* ---- Targets ---- */

/* i32 [...]: for each row of [..., D], the nearest row of `codebook` [K, D]. */
PLAIT_API plait_tensor plait_nearest_code(plait_tensor x, plait_tensor codebook);

/* data2vec's targets: the mean of the standardised blocks[0..count), each [..., D], standardised
 * again. EMPTY if count is 0. */
PLAIT_API plait_tensor plait_data2vec_targets(plait_scope scope, const plait_tensor *blocks,
                                              size_t count);

/* ---- data2vec on sequences ---- */

typedef struct {
    size_t size;
    int depth, heads;
    const plait_transformer_block_options *block; /* padding, if any, is never a target */
    plait_tensor positions; /* optional; broadcasts to the tokens, and is added after masking */
    int top;     /* the teacher's last blocks that make the targets; all, if there are fewer */
    double beta; /* of the smooth L1 */
} plait_data2vec_loss_options;

#define PLAIT_DATA2VEC_LOSS(...)                                                                   \
    PLAIT_OPTIONS(plait_data2vec_loss_options, .depth = 12, .heads = 12, .top = 6, .beta = 2,      \
                  __VA_ARGS__)

/* The loss for embedded words or frames, [N, T, D], of which `masked` [N, T] are hidden from the
 * student. Its state is "mask_token", the plait_transformer "encoder" and the linear "head".
 * `teacher` is its plait_scope_copy, for the caller to pass to plait_ema, and is put in evaluation
 * mode. Both get the same tokens, so the caller's embedder needs no copy. */
PLAIT_API plait_tensor plait_data2vec_loss(plait_scope student, plait_scope teacher,
                                           plait_tensor tokens, plait_tensor masked,
                                           const plait_data2vec_loss_options *options);

#endif
