/* Convolution, BatchNorm and activation: the unit that convolutional networks are made of. */
#ifndef OPS_LAYERS_UNIT_H
#define OPS_LAYERS_UNIT_H

#include "ops/support.h"

/* A size that is left at 0 is 1. */
typedef struct {
    const char *conv, *norm; /* the scopes of the two layers */
    int64_t channels, groups;
    int kernel, stride, dilation, padding;
    plait_activation activation;
    bool silent; /* its result starts as zero */
} unit;

/* What a network's units have in common. */
typedef struct {
    const plait_batch_norm_options *batch_norm;
    bool no_norm;
} unit_style;

plait_tensor apply_unit(plait_scope scope, plait_tensor x, unit_style style, unit u);

#endif
