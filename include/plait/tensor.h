/* The operations that everything else is composed from.
 *
 * Each adds to its operands' graph, under the rules in plait/graph.h. It sticks SHAPE to the graph
 * if shapes do not fit or an axis does not exist, PRECISION for a type that it lacks or types that
 * differ, EMPTY if the result would have no elements, and ARGUMENT for an operand that is "none" or
 * of another graph. The result has its operands' type unless a comment says otherwise.
 */
#ifndef PLAIT_TENSOR_H
#define PLAIT_TENSOR_H

#include "plait/graph.h"

/* ---- Elementwise ----
 *
 * Shapes broadcast as in NumPy. Types must agree: nothing is promoted. Arithmetic takes f32, f64,
 * i32 and i64, and integers wrap around; u8 and bool are cast first.
 */

PLAIT_API plait_tensor plait_neg(plait_tensor x);
PLAIT_API plait_tensor plait_abs(plait_tensor x);
PLAIT_API plait_tensor plait_add(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_sub(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_mul(plait_tensor a, plait_tensor b);
/* Integers round towards minus infinity, and a divisor of 0 gives 0. */
PLAIT_API plait_tensor plait_div(plait_tensor a, plait_tensor b);
/* a - b * floor(a / b) */
PLAIT_API plait_tensor plait_mod(plait_tensor a, plait_tensor b);
/* Both pass NaN on. At a tie the result and the gradient are b's, so max(x, 0) is ReLU. */
PLAIT_API plait_tensor plait_max(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_min(plait_tensor a, plait_tensor b);

/* x * factor, x + offset, and x held within [low, high]; ARGUMENT if low > high. */
PLAIT_API plait_tensor plait_scale(plait_tensor x, double factor);
PLAIT_API plait_tensor plait_shift(plait_tensor x, double offset);
PLAIT_API plait_tensor plait_clamp(plait_tensor x, double low, double high);

/* Floating point only. plait_fma is a * b + c with one rounding; nothing else is ever contracted.
 * plait_sin and plait_cos are accurate for |x| up to 1e5. */
PLAIT_API plait_tensor plait_fma(plait_tensor a, plait_tensor b, plait_tensor c);
PLAIT_API plait_tensor plait_floor(plait_tensor x);
PLAIT_API plait_tensor plait_sqrt(plait_tensor x);
PLAIT_API plait_tensor plait_exp(plait_tensor x);
PLAIT_API plait_tensor plait_log(plait_tensor x);
PLAIT_API plait_tensor plait_sin(plait_tensor x);
PLAIT_API plait_tensor plait_cos(plait_tensor x);
PLAIT_API plait_tensor plait_tanh(plait_tensor x);
PLAIT_API plait_tensor plait_erf(plait_tensor x);

/* These give bool. Every comparison with NaN is false. */
PLAIT_API plait_tensor plait_less(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_less_equal(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_equal(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_is_finite(plait_tensor x);

/* Logical on bool, bitwise on i32 and i64. */
PLAIT_API plait_tensor plait_and(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_or(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_xor(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_not(plait_tensor x);
/* i32 and i64. The count is taken modulo the width, and zeros are shifted in from either side. */
PLAIT_API plait_tensor plait_shift_left(plait_tensor x, plait_tensor count);
PLAIT_API plait_tensor plait_shift_right(plait_tensor x, plait_tensor count);

/* `a` where `condition`, a bool tensor, holds, else `b`. All three broadcast. */
PLAIT_API plait_tensor plait_where(plait_tensor condition, plait_tensor a, plait_tensor b);
/* Floats become integers by truncation, saturating, with NaN as 0. Integers narrow by wrapping.
 * Casts to and from a narrow type go through f32, and round to the nearest. */
PLAIT_API plait_tensor plait_cast(plait_tensor x, plait_dtype dtype);

/* ---- Randomness ----
 *
 * A draw is a pure function of the store's seed, the step, the scope's path, how many draws that
 * scope has declared before, and `index` (i64), whose shape the result takes. It is the same on
 * every back end.
 */

/* 64 bits of Philox4x32-10, as i64. */
PLAIT_API plait_tensor plait_random_bits(plait_scope scope, plait_tensor index);
/* Uniform in [0, 1). The f32 value is the f64 value rounded down to 24 bits after the point. */
PLAIT_API plait_tensor plait_random_uniform(plait_scope scope, plait_dtype dtype,
                                            plait_tensor index);

/* ---- Views: index arithmetic, never a copy ---- */

/* One size may be -1, for "the rest". */
PLAIT_API plait_tensor plait_reshape(plait_tensor x, plait_shape shape);
/* Axis i of the result is axis order.dims[i] of x. */
PLAIT_API plait_tensor plait_permute(plait_tensor x, plait_axes order);
/* Swaps the last two axes. */
PLAIT_API plait_tensor plait_transpose(plait_tensor x);
/* Repeats `x` to fill `shape`, as in NumPy. */
PLAIT_API plait_tensor plait_broadcast(plait_tensor x, plait_shape shape);
/* Elements start, start + step, ... below stop, with 0 <= start < stop <= size and step >= 1. */
PLAIT_API plait_tensor plait_slice(plait_tensor x, int axis, int64_t start, int64_t stop,
                                   int64_t step);
/* Pads with zeros; neither count may be negative. */
PLAIT_API plait_tensor plait_pad(plait_tensor x, int axis, int64_t before, int64_t after);
/* Reverses `axis`. */
PLAIT_API plait_tensor plait_flip(plait_tensor x, int axis);
/* Replaces `axis` by two, [windows, size]: element (w, i) is x's element w * stride + i. */
PLAIT_API plait_tensor plait_window(plait_tensor x, int axis, int64_t size, int64_t stride);

/* `a`, then `b`. Their shapes may differ only on `axis`. */
PLAIT_API plait_tensor plait_concat(plait_tensor a, plait_tensor b, int axis);
/* Element i moves to (i + shift) modulo the size. */
PLAIT_API plait_tensor plait_roll(plait_tensor x, int axis, int64_t shift);

/* ---- Reductions ----
 *
 * The reduced axes stay, with size 1; PLAIT_ALL_AXES gives a scalar. No axis may be listed twice.
 * Means and variances need floating point. The order of the additions depends on the graph and the
 * plan's options, never on threads or timing.
 */

PLAIT_API plait_tensor plait_sum(plait_tensor x, plait_axes axes);
PLAIT_API plait_tensor plait_mean(plait_tensor x, plait_axes axes);
/* The biased variance, computed from deviations so that a large mean does no harm. */
PLAIT_API plait_tensor plait_variance(plait_tensor x, plait_axes axes);
/* Passes NaN on. Ties share the gradient equally. */
PLAIT_API plait_tensor plait_reduce_max(plait_tensor x, plait_axes axes);
/* The i32 position of the first maximum, or of the first NaN. */
PLAIT_API plait_tensor plait_argmax(plait_tensor x, int axis);

/* ---- Work across samples ----
 *
 * Whatever mixes the samples of a batch goes through these, so that the graph says which results
 * concern the whole batch. On one rank that is the local one; on several they become collectives.
 * Shapes and types are those of the plain reductions.
 *
 * On several ranks, plait_grad differentiates the sum of all ranks' y by this rank's x. So a
 * parameter's gradient is the plait_rank_mean of those, which plait_apply_gradients takes. A custom
 * gradient keeps to the same rule.
 */

PLAIT_API plait_tensor plait_batch_sum(plait_tensor x, plait_axes axes);
PLAIT_API plait_tensor plait_batch_mean(plait_tensor x, plait_axes axes);
PLAIT_API plait_tensor plait_batch_variance(plait_tensor x, plait_axes axes);
/* `x` for every sample of the whole batch; samples lie along `axis`. */
PLAIT_API plait_tensor plait_batch_gather(plait_tensor x, int axis);
/* The i64 positions of the `count` local samples in the whole batch. */
PLAIT_API plait_tensor plait_batch_index(plait_graph *graph, int64_t count);
/* Elementwise, over the ranks. */
PLAIT_API plait_tensor plait_rank_sum(plait_tensor x);
PLAIT_API plait_tensor plait_rank_mean(plait_tensor x);

/* ---- Contractions (floating point) ---- */

/* [..., M, K] by [..., K, N] gives [..., M, N]; the leading axes broadcast. */
PLAIT_API plait_tensor plait_matmul(plait_tensor a, plait_tensor b);

typedef struct {
    size_t size;
    int stride;
    int padding;        /* zeros on every side */
    int dilation;       /* the distance between a filter's taps */
    int groups;         /* the channels in and out form this many groups, which do not mix */
    int output_padding; /* transposed only: more rows and columns at the end, below the stride */
} plait_conv_options;

#define PLAIT_CONV(...)                                                                            \
    PLAIT_OPTIONS(plait_conv_options, .stride = 1, .dilation = 1, .groups = 1, __VA_ARGS__)

/* Images [N, C, H, W] by filters [O, C / groups, KH, KW] give [N, O, H', W'], as in
 * torch.nn.functional.conv2d: H' = (H + 2 padding - dilation (KH - 1) - 1) / stride + 1, rounded
 * down. With groups = C it is depthwise. IMAGE_SIZE if a filter is larger than the padded image. */
PLAIT_API plait_tensor plait_conv2d(plait_tensor images, plait_tensor filters,
                                    const plait_conv_options *options);
/* Its transpose, as in conv_transpose2d. Filters are [C, O / groups, KH, KW], and
 * H' = (H - 1) stride - 2 padding + dilation (KH - 1) + output_padding + 1. */
PLAIT_API plait_tensor plait_conv_transpose2d(plait_tensor images, plait_tensor filters,
                                              const plait_conv_options *options);

/* ---- Attention (floating point) ----
 *
 * Queries [..., I, D] and keys [..., J, D] give the scores [..., I, J], scale * q . k + bias. The
 * leading axes broadcast. The scores are computed in tiles, and again for the gradients, so memory
 * is linear in I and J. It is not if D or the values' width is above PLAIT_MAX_TILED_WIDTH, or for
 * the gradient of a bias that varies along both I and J. A bias or a mask that is a short formula
 * of plait_iota and vectors is not stored either.
 *
 * Hide keys with `mask`, or with a bias of minus infinity. The gradients come from each row's
 * log-sum-exp, so they are wrong for a row whose scores are all as far from 0 as -1e9 in f32.
 */

#define PLAIT_MAX_TILED_WIDTH 512

typedef struct {
    size_t size;
    double scale;      /* finite; 0 for 1 / sqrt(D) */
    plait_tensor bias; /* optional; broadcasts to the scores, and has a gradient */
    plait_tensor mask; /* optional bool; broadcasts likewise, and is true for pairs that count */
    bool causal;       /* query i sees keys 0 to i only */
} plait_attention_options;

#define PLAIT_ATTENTION(...) PLAIT_OPTIONS(plait_attention_options, __VA_ARGS__)

/* softmax(scores) by values [..., J, E] gives [..., I, E]. A query that sees no key gives zeros. */
PLAIT_API plait_tensor plait_attention(plait_tensor queries, plait_tensor keys, plait_tensor values,
                                       const plait_attention_options *options);
/* [..., I, 1]: log(sum(exp(scores))) over the keys, or minus infinity if a query sees none. */
PLAIT_API plait_tensor plait_attention_lse(plait_tensor queries, plait_tensor keys,
                                           const plait_attention_options *options);

/* ---- Indexing by data ----
 *
 * `indices` is i32 or i64, has the other operand's rank, and broadcasts against it on every axis
 * but `axis`. The result has the broadcast sizes on those axes.
 */

/* result[.., j, ..] = x[.., indices[.., j, ..], ..], or 0 if the index is out of range. */
PLAIT_API plait_tensor plait_gather(plait_tensor x, int axis, plait_tensor indices);
/* Zeros with `size` along `axis`, to which each updates[.., j, ..] is added at indices[.., j, ..],
 * in a fixed order. An index out of range is dropped. */
PLAIT_API plait_tensor plait_scatter_add(plait_tensor updates, int axis, plait_tensor indices,
                                         int64_t size);

#endif
