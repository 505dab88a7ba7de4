/* Blocks of several layers. They follow the rules in plait/layers.h, and the states of the
 * convolutional ones have timm's names, layouts and initialisers. */
#ifndef PLAIT_BLOCKS_H
#define PLAIT_BLOCKS_H

#include "plait/layers.h"

/* ---- Convolutional blocks, from [N, C, H, W] to [N, channels, H', W'] ---- */

typedef struct {
    size_t size;
    int kernel, stride, padding, dilation; /* of the depthwise stage */
    int multiplier;                        /* its filters for each input channel */
    bool depthwise_norm, pointwise_norm;   /* a stage without BatchNorm has a bias */
    plait_activation depthwise_activation, pointwise_activation;
    const plait_batch_norm_options *batch_norm;
} plait_separable_options;

#define PLAIT_SEPARABLE(...)                                                                       \
    PLAIT_OPTIONS(plait_separable_options, .kernel = 3, .stride = 1, .padding = 1, .dilation = 1,  \
                  .multiplier = 1, .depthwise_norm = true, .pointwise_norm = true,                 \
                  .depthwise_activation = PLAIT_ACTIVATION_RELU6,                                  \
                  .pointwise_activation = PLAIT_ACTIVATION_RELU6, __VA_ARGS__)

/* A depthwise convolution, then a 1x1 one. State: "conv_dw", "bn1", "conv_pw" and "bn2". */
PLAIT_API plait_tensor plait_separable(plait_scope scope, plait_tensor images, int64_t channels,
                                       const plait_separable_options *options);

/* Scales each channel by a gate, sigmoid(conv_expand(activation(conv_reduce(the channels'
 * means)))), where "conv_reduce" gives `hidden` channels. */
PLAIT_API plait_tensor plait_squeeze_excite(plait_scope scope, plait_tensor images, int64_t hidden,
                                            plait_activation activation);

typedef struct {
    size_t size;
    int kernel; /* odd; the padding is kernel / 2 */
    int stride;
    int expansion;  /* the block is this many times C wide inside */
    double squeeze; /* "se" squeezes to this share of C, within [0, 1]; 0 for no "se" */
    double drop_path;
    plait_activation activation;
    const plait_batch_norm_options *batch_norm; /* if NULL, epsilon is 1e-3 */
    bool no_norm;                               /* gives the convolutions a bias instead */
} plait_mbconv_options;

#define PLAIT_MBCONV(...)                                                                          \
    PLAIT_OPTIONS(plait_mbconv_options, .kernel = 3, .stride = 1, .expansion = 4,                  \
                  .activation = PLAIT_ACTIVATION_SILU, __VA_ARGS__)

/* Both add their input to the result where the stride is 1 and channels is C.
 *
 * MBConv: 1x1 "conv_pw", "bn1", activation, depthwise "conv_dw", "bn2", activation, "se", 1x1
 * "conv_pwl" and "bn3". */
PLAIT_API plait_tensor plait_mbconv(plait_scope scope, plait_tensor images, int64_t channels,
                                    const plait_mbconv_options *options);
/* "conv_exp", "bn1", activation, "se", 1x1 "conv_pwl" and "bn2". With an expansion of 1 it is only
 * "conv", "bn1" and the activation. */
PLAIT_API plait_tensor plait_fused_mbconv(plait_scope scope, plait_tensor images, int64_t channels,
                                          const plait_mbconv_options *options);

/* ---- Variable selection ---- */

typedef struct {
    size_t size;
    int64_t hidden; /* 0 for the plain form; else the width of the gated residual networks */
} plait_variable_selection_options;

#define PLAIT_VARIABLE_SELECTION(...) PLAIT_OPTIONS(plait_variable_selection_options, __VA_ARGS__)

typedef struct {
    plait_tensor selected; /* [..., width], or [..., hidden] */
    plait_tensor weights;  /* [..., width]: how much each variable counts; a row sums to 1 */
} plait_selected;

/* Weighs the variables x, the first `width` elements of each row of [..., stride]. The rest of a
 * row is never read, and has a gradient of 0. ROW_STRIDE if the stride is below the width.
 *
 * In the plain form, the weights are softmax(W x + b) and the result is x * weights.
 * State: "weight" [width, width] and "bias".
 *
 * With `hidden`, as in the temporal fusion transformer (Lim et al. 2021), the weights are
 * softmax(GRN(x)), and the result is the sum of weights[j] * GRNj(x[j]). A gated residual network
 * GRN(a) is norm(skip(a) + GLU(fc2(ELU(fc1(a))))), where "skip" is linear if the width changes.
 * Those are under "selector" and "variables", as 1x1 convolutions with a group for each network. */
PLAIT_API plait_selected plait_variable_selection(plait_scope scope, plait_tensor rows,
                                                  int64_t width,
                                                  const plait_variable_selection_options *options);

#endif
