/* Which patches a masked method hides.
 *
 * With M = views * samples and P = rows * columns, a mask is bool [M, P], row by row, and true
 * where a patch is hidden. Draws are independent for each sample, view, step and call, and do not
 * depend on the size of the batch. A ratio outside [0, 1) is MASK_RATIO, a grid without patches or
 * samples EMPTY, and one past PLAIT_MAX_SORTED patches LIMIT. Errors stick to the graph.
 */
#ifndef PLAIT_MASKS_H
#define PLAIT_MASKS_H

#include "plait/graph.h"

/* What is masked. A sequence is one row. */
typedef struct {
    int views; /* from 1 to PLAIT_MAX_VIEWS, or else CROP_COUNT */
    int64_t samples, rows, columns;
} plait_patch_grid;

/* Hides each patch with probability `ratio`. */
PLAIT_API plait_tensor plait_mask_bernoulli(plait_scope scope, plait_patch_grid grid, double ratio);

typedef struct {
    plait_tensor mask;
    plait_tensor kept;    /* i32 [M, K]: the visible patches, shuffled */
    plait_tensor restore; /* i32 [M, P]: each patch's place in the shuffle; below K if visible */
} plait_shuffled_mask;

/* Keeps exactly K = floor(P (1 - ratio)) patches, as MAE does. MASK_RATIO if K is 0 or P. */
PLAIT_API plait_shuffled_mask plait_mask_exact(plait_scope scope, plait_patch_grid grid,
                                               double ratio);

/* Hides `ratio` of the cells of `cell` x `cell` patches, rounded up, as SimMIM does. PATCH_SIZE
 * unless `cell` divides both sides. */
PLAIT_API plait_tensor plait_mask_cells(plait_scope scope, plait_patch_grid grid, int64_t cell,
                                        double ratio);

typedef struct {
    size_t size;
    double ratio;
    double max_ratio;   /* if not 0, each image's ratio is uniform in [ratio, max_ratio] */
    double probability; /* that an image is masked at all */
    double min_block;   /* the least area of a block, as a share of the image */
    double max_aspect;  /* a block's shape is log-uniform in [1 / max_aspect, max_aspect] */
} plait_mask_blocks_options;

/* The defaults are BEiT's: 75 of 196 patches, in blocks of 16 or more. */
#define PLAIT_MASK_BLOCKS(...)                                                                     \
    PLAIT_OPTIONS(plait_mask_blocks_options, .ratio = 75.0 / 196, .probability = 1,                \
                  .min_block = 16.0 / 196, .max_aspect = 1 / 0.3, __VA_ARGS__)

/* Hides round(ratio P) patches in rectangles, which may overlap. The last one is cut short to meet
 * that count. In a sequence the blocks are spans. */
PLAIT_API plait_tensor plait_mask_blocks(plait_scope scope, plait_patch_grid grid,
                                         const plait_mask_blocks_options *options);

typedef struct {
    size_t size;
    int targets;                     /* from 1 to 64 */
    double min_target, max_target;   /* a target's share of the image is uniform between these, */
    double min_aspect, max_aspect;   /* and so is its height over its width */
    double min_context, max_context; /* the share of the context's block, shaped like the image */
} plait_mask_jepa_options;

#define PLAIT_MASK_JEPA(...)                                                                       \
    PLAIT_OPTIONS(plait_mask_jepa_options, .targets = 4, .min_target = 0.15, .max_target = 0.2,    \
                  .min_aspect = 0.75, .max_aspect = 1.5, .min_context = 0.85, .max_context = 1,    \
                  __VA_ARGS__)

/* Lists of patches, as from plait_mask_list, long enough for any draw. */
typedef struct {
    plait_tensor context; /* i32 [M, length] */
    plait_tensor targets; /* i32 [M, targets, length] */
} plait_jepa_masks;

/* I-JEPA's target blocks, and a context block less the targets. On a grid of a few patches the
 * targets may leave an image no context. MASK_RATIO if they always would. */
PLAIT_API plait_jepa_masks plait_mask_jepa(plait_scope scope, plait_patch_grid grid,
                                           const plait_mask_jepa_options *options);

/* From bool [..., P] to i32 [..., length]: the first positions where `mask` holds, in order, and
 * then -1, for which plait_gather gives 0. */
PLAIT_API plait_tensor plait_mask_list(plait_tensor mask, int64_t length);

#endif
