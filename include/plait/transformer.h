/* The layers of a transformer. They follow the rules in plait/layers.h, and their states have
 * timm's names and layouts. T counts tokens. */
#ifndef PLAIT_TRANSFORMER_H
#define PLAIT_TRANSFORMER_H

#include "plait/layers.h"

typedef struct {
    size_t size;
    double epsilon;
    bool affine;
} plait_layer_norm_options;

#define PLAIT_LAYER_NORM(...)                                                                      \
    PLAIT_OPTIONS(plait_layer_norm_options, .epsilon = 1e-5, .affine = true, __VA_ARGS__)

/* Standardises [..., D] along its last axis. State, if affine: "weight" and "bias", each [D]. */
PLAIT_API plait_tensor plait_layer_norm(plait_scope scope, plait_tensor x,
                                        const plait_layer_norm_options *options);

#endif
