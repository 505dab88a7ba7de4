/* Layers.
 *
 * A layer keeps its state under the scope it is given, with PyTorch's names, layouts and
 * initialisers, in the type of its input. Using a scope again shares its weights, and is
 * WEIGHT_SHAPE if they would differ. Inputs are f32 or f64 (PRECISION) and have the rank shown
 * (SHAPE). Errors stick to the graph, as plait/graph.h describes.
 */
#ifndef PLAIT_LAYERS_H
#define PLAIT_LAYERS_H

#include "plait/graph.h"

/* ---- Without weights ---- */

/* Elementwise. */
PLAIT_API plait_tensor plait_relu(plait_tensor x);
PLAIT_API plait_tensor plait_gelu(plait_tensor x); /* the exact form, with erf */
PLAIT_API plait_tensor plait_silu(plait_tensor x);
PLAIT_API plait_tensor plait_sigmoid(plait_tensor x);

/* These work along the last axis and keep the shape. plait_l2_normalize is x / max(|x|, 1e-12). */
PLAIT_API plait_tensor plait_l2_normalize(plait_tensor x);
PLAIT_API plait_tensor plait_log_softmax(plait_tensor x);

/* [N, ...] to [N, the rest]. */
PLAIT_API plait_tensor plait_flatten(plait_tensor x);

/* ---- With weights ---- */

typedef struct {
    size_t size;
    bool bias;
} plait_linear_options;

#define PLAIT_LINEAR(...) PLAIT_OPTIONS(plait_linear_options, .bias = true, __VA_ARGS__)

/* [..., D] to [..., width]. State: "weight" [width, D] and "bias" [width].
 * FEATURE_DIM if width is below 1. */
PLAIT_API plait_tensor plait_linear(plait_scope scope, plait_tensor x, int64_t width,
                                    const plait_linear_options *options);

typedef struct {
    size_t size;
    int kernel; /* the side of the square filter */
    int stride;
    int padding;
    bool bias;
} plait_convolution_options;

#define PLAIT_CONVOLUTION(...)                                                                     \
    PLAIT_OPTIONS(plait_convolution_options, .kernel = 3, .stride = 1, .bias = true, __VA_ARGS__)

/* [N, C, H, W] to [N, channels, H', W']. State: "weight" [channels, C, kernel, kernel], "bias".
 * H', W' and the errors are plait_conv2d's, and FEATURE_DIM if channels is below 1. */
PLAIT_API plait_tensor plait_convolution(plait_scope scope, plait_tensor images, int64_t channels,
                                         const plait_convolution_options *options);

typedef struct {
    size_t size;
    double epsilon;
    double momentum; /* a batch's share in the running statistics */
    bool affine;
} plait_batch_norm_options;

#define PLAIT_BATCH_NORM(...)                                                                      \
    PLAIT_OPTIONS(plait_batch_norm_options, .epsilon = 1e-5, .momentum = 0.1, .affine = true,      \
                  __VA_ARGS__)

/* Standardises each channel of [views * N, C, ...]. In training, each of the scope's views has its
 * own statistics and moves the running ones in turn; otherwise the running ones are used.
 * State: "weight", "bias", "running_mean" and "running_var" (unbiased), each [C].
 * MOMENTUM outside [0, 1]. In training, SHAPE if the rows do not divide into the views, and BATCH
 * if a view has fewer than two values of a channel. */
PLAIT_API plait_tensor plait_batch_norm(plait_scope scope, plait_tensor x,
                                        const plait_batch_norm_options *options);

typedef struct {
    size_t size;
    int layers;      /* linear layers, the last included; at most 64 */
    bool batch_norm; /* without it the hidden layers have a bias */
} plait_head_options;

#define PLAIT_HEAD(...)                                                                            \
    PLAIT_OPTIONS(plait_head_options, .layers = 2, .batch_norm = true, __VA_ARGS__)

/* A projector or predictor, [N, D] to [N, width]: "fc1", "bn1", ReLU, ..., "fc<layers>".
 * PROJECTION_DIM if a width that it uses is below 1. */
PLAIT_API plait_tensor plait_head(plait_scope scope, plait_tensor x, int64_t hidden, int64_t width,
                                  const plait_head_options *options);

#endif
