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
PLAIT_API plait_tensor plait_relu6(plait_tensor x);
PLAIT_API plait_tensor plait_elu(plait_tensor x);
PLAIT_API plait_tensor plait_gelu(plait_tensor x);       /* the exact form, with erf */
PLAIT_API plait_tensor plait_gelu_tanh(plait_tensor x);  /* within 5e-4 of it */
PLAIT_API plait_tensor plait_quick_gelu(plait_tensor x); /* x * sigmoid(1.702 x) */
PLAIT_API plait_tensor plait_silu(plait_tensor x);
PLAIT_API plait_tensor plait_hardswish(plait_tensor x);
PLAIT_API plait_tensor plait_sigmoid(plait_tensor x);

typedef enum {
    PLAIT_ACTIVATION_NONE,
    PLAIT_ACTIVATION_RELU,
    PLAIT_ACTIVATION_RELU6,
    PLAIT_ACTIVATION_ELU,
    PLAIT_ACTIVATION_GELU,
    PLAIT_ACTIVATION_GELU_TANH,
    PLAIT_ACTIVATION_QUICK_GELU,
    PLAIT_ACTIVATION_SILU,
    PLAIT_ACTIVATION_HARDSWISH,
} plait_activation;

/* One of the above, chosen by a setting. */
PLAIT_API plait_tensor plait_activate(plait_tensor x, plait_activation activation);

/* These work along the last axis and keep the shape. plait_l2_normalize is x / max(|x|, 1e-12). */
PLAIT_API plait_tensor plait_l2_normalize(plait_tensor x);
PLAIT_API plait_tensor plait_softmax(plait_tensor x);
PLAIT_API plait_tensor plait_log_softmax(plait_tensor x);

/* [N, ...] to [N, the rest]. */
PLAIT_API plait_tensor plait_flatten(plait_tensor x);

/* In training, each element of [views * N, ...] becomes zero with probability `rate`, and is
 * otherwise divided by 1 - rate. The draw is the scope's, and a sample's is the same in a batch of
 * any size and on any number of ranks. The errors are plait_drop_path's. */
PLAIT_API plait_tensor plait_dropout(plait_scope scope, plait_tensor x, double rate);

/* Stochastic depth, for a residual branch [views * N, ...]. In training, each sample of each view
 * becomes zero with probability `rate`, and is otherwise divided by 1 - rate. The draw is the
 * scope's. ARGUMENT if the rate is outside [0, 1); SHAPE unless the views divide the rows. */
PLAIT_API plait_tensor plait_drop_path(plait_scope scope, plait_tensor x, double rate);

typedef struct {
    size_t size;
    double alpha, beta; /* finite */
    bool transpose_a, transpose_b;
} plait_gemm_options;

#define PLAIT_GEMM(...) PLAIT_OPTIONS(plait_gemm_options, .alpha = 1, .beta = 1, __VA_ARGS__)

/* alpha * a b + beta * c, where c broadcasts to the product. If beta is 0, c is never read and may
 * be "none". A matrix with a leading dimension is a plait_slice of a wider one. */
PLAIT_API plait_tensor plait_gemm(plait_tensor a, plait_tensor b, plait_tensor c,
                                  const plait_gemm_options *options);

/* ---- Pooling and resizing, of images [N, C, H, W] ---- */

typedef struct {
    size_t size;
    int kernel;
    int stride;  /* 0 for the kernel's side */
    int padding; /* at most half of that */
} plait_pool_options;

#define PLAIT_POOL(...) PLAIT_OPTIONS(plait_pool_options, .kernel = 2, __VA_ARGS__)

/* H' = (H + 2 padding - kernel) / stride + 1, rounded down; IMAGE_SIZE if that is 0. The maximum
 * ignores the padding, and its gradient goes to the first of equals. The average counts the
 * padding as zeros. */
PLAIT_API plait_tensor plait_max_pool(plait_tensor images, const plait_pool_options *options);
PLAIT_API plait_tensor plait_average_pool(plait_tensor images, const plait_pool_options *options);

#define PLAIT_MAX_RESIZED_SIDE 65536

/* To [N, C, height, width]. Row i is the mean of rows floor(i H / height) up to
 * ceil((i + 1) H / height). Here and in plait_resize, IMAGE_SIZE for a side, old or new, outside
 * [1, PLAIT_MAX_RESIZED_SIDE]. */
PLAIT_API plait_tensor plait_adaptive_pool(plait_tensor images, int64_t height, int64_t width);

typedef enum {
    PLAIT_RESIZE_BILINEAR,
    PLAIT_RESIZE_BICUBIC,
    PLAIT_RESIZE_NEAREST,
} plait_resize_mode;

typedef struct {
    size_t size;
    plait_resize_mode mode;
    bool antialias; /* Pillow's filters, which widen as the image shrinks; not with NEAREST */
} plait_resize_options;

#define PLAIT_RESIZE(...) PLAIT_OPTIONS(plait_resize_options, __VA_ARGS__)

/* To [N, C, height, width], as torch.nn.functional.interpolate with align_corners off. */
PLAIT_API plait_tensor plait_resize(plait_tensor images, int64_t height, int64_t width,
                                    const plait_resize_options *options);

/* ---- With weights ---- */

/* How a layer's weight starts. The bias starts at zero, except with the default. A convolution's
 * fans count the kernel's area and the channels of one group. */
typedef enum {
    PLAIT_FILL_DEFAULT,     /* PyTorch's: weight and bias are uniform within 1 / sqrt(fan in) */
    PLAIT_FILL_KAIMING,     /* normal, with deviation sqrt(2 / fan in) */
    PLAIT_FILL_KAIMING_OUT, /* normal, with deviation sqrt(2 / fan out) */
    PLAIT_FILL_XAVIER,      /* uniform within sqrt(6 / (fan in + fan out)) */
    PLAIT_FILL_NORMAL,      /* with deviation `std`, which must be positive (ARGUMENT) */
    PLAIT_FILL_ZEROS,
} plait_fill;

typedef struct {
    size_t size;
    bool bias;
    plait_fill fill;
    double std;
} plait_linear_options;

#define PLAIT_LINEAR(...)                                                                          \
    PLAIT_OPTIONS(plait_linear_options, .bias = true, .std = 0.02, __VA_ARGS__)

/* [..., D] to [..., width]. State: "weight" [width, D] and "bias" [width].
 * FEATURE_DIM if width is below 1. */
PLAIT_API plait_tensor plait_linear(plait_scope scope, plait_tensor x, int64_t width,
                                    const plait_linear_options *options);

typedef struct {
    size_t size;
    int kernel;                                            /* the side of the square filter */
    int stride, padding, dilation, groups, output_padding; /* as in plait_conv_options */
    bool bias;
    plait_fill fill;
    double std;
} plait_convolution_options;

#define PLAIT_CONVOLUTION(...)                                                                     \
    PLAIT_OPTIONS(plait_convolution_options, .kernel = 3, .stride = 1, .dilation = 1, .groups = 1, \
                  .bias = true, .std = 0.02, __VA_ARGS__)

/* [N, C, H, W] to [N, channels, H', W']. State: "weight" [channels, C / groups, kernel, kernel] and
 * "bias". H', W' and the errors are plait_conv2d's; FEATURE_DIM if channels is below 1, and SHAPE
 * if the groups do not divide both C and channels. */
PLAIT_API plait_tensor plait_convolution(plait_scope scope, plait_tensor images, int64_t channels,
                                         const plait_convolution_options *options);
/* The same for plait_conv_transpose2d, with "weight" [C, channels / groups, kernel, kernel]. */
PLAIT_API plait_tensor plait_transposed_convolution(plait_scope scope, plait_tensor images,
                                                    int64_t channels,
                                                    const plait_convolution_options *options);

typedef struct {
    size_t size;
    double epsilon;
    double momentum; /* a batch's share in the running statistics */
    bool affine;
    double gain; /* what "weight" starts as */
} plait_batch_norm_options;

#define PLAIT_BATCH_NORM(...)                                                                      \
    PLAIT_OPTIONS(plait_batch_norm_options, .epsilon = 1e-5, .momentum = 0.1, .affine = true,      \
                  .gain = 1, __VA_ARGS__)

/* Standardises each channel of [views * N, C, ...]. In training, each of the scope's views has its
 * own statistics and moves the running ones in turn; otherwise the running ones are used.
 * State: "weight", "bias", "running_mean" and "running_var" (unbiased), each [C].
 * MOMENTUM outside [0, 1]. In training, SHAPE if the rows do not divide into the views, and BATCH
 * if a view has fewer than two values of a channel. */
PLAIT_API plait_tensor plait_batch_norm(plait_scope scope, plait_tensor x,
                                        const plait_batch_norm_options *options);

#endif
