/* Projectors and predictors. They are layers, under the rules in plait/layers.h. */
#ifndef PLAIT_HEADS_H
#define PLAIT_HEADS_H

#include "plait/layers.h"

typedef enum {
    PLAIT_ENDING_BIAS,        /* the last linear layer has a bias */
    PLAIT_ENDING_BARE,        /* it has none */
    PLAIT_ENDING_NORM,        /* a BatchNorm without weights follows it */
    PLAIT_ENDING_AFFINE_NORM, /* a BatchNorm with weights does */
} plait_head_ending;

typedef struct {
    size_t size;
    int layers;      /* linear layers, the last included; at most 64 */
    bool batch_norm; /* without it the hidden layers have a bias */
    bool gelu;       /* in place of ReLU */
    plait_fill fill; /* how the linear layers start */
    plait_head_ending ending;
} plait_head_options;

#define PLAIT_HEAD(...)                                                                            \
    PLAIT_OPTIONS(plait_head_options, .layers = 2, .batch_norm = true, __VA_ARGS__)

/* [N, D] to [N, width]: "fc1", "bn1", ReLU, ..., "fc<layers>". Cells [N, P, D] give [N, P, width],
 * as 1 x 1 convolutions would: BatchNorm's statistics span the cells.
 * PROJECTION_DIM if a width that it uses is below 1. */
PLAIT_API plait_tensor plait_head(plait_scope scope, plait_tensor x, int64_t hidden, int64_t width,
                                  const plait_head_options *options);

#endif
