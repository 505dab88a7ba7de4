/* Random draws for the samples of a batch, and putting things in order.
 *
 * Draws follow the rules of plait_random_uniform in plait/tensor.h. Errors stick to the graph.
 */
#ifndef PLAIT_RANDOM_H
#define PLAIT_RANDOM_H

#include "plait/graph.h"

#define PLAIT_MAX_VIEWS 256

/* An i64 index for draws of `shape`, whose axis 0 holds `views` views of the samples in turn. It
 * numbers each element by its view and by its sample's place in the whole batch, so a sample's
 * draws do not depend on the size of the batch. CROP_COUNT unless `views` is from 1 to
 * PLAIT_MAX_VIEWS, and SHAPE unless it divides axis 0. */
PLAIT_API plait_tensor plait_draw_index(plait_graph *graph, int views, plait_shape shape);

/* Mean 0 and variance 1, by Box and Muller's method. */
PLAIT_API plait_tensor plait_random_normal(plait_scope scope, plait_dtype dtype,
                                           plait_tensor index);
/* Beta(a, b), with both from 0.001 to 1e6. */
PLAIT_API plait_tensor plait_random_beta(plait_scope scope, plait_dtype dtype, plait_tensor index,
                                         double a, double b);

/* Uniform in [0, 1), for matching other code: the high bits of the next values of the stream
 * x = 6364136223846793005 x + 1442695040888963407 modulo 2^64. Unlike the other draws it has a
 * state, "lcg", which starts at `seed`, and so it depends on how much was drawn before. */
PLAIT_API plait_tensor plait_lcg_uniform(plait_scope scope, plait_dtype dtype, plait_shape shape,
                                         uint32_t seed);

/* i32: a new order of the whole batch each step, for gathering from plait_batch_gather's result.
 * It has one element for each sample of the whole batch, of which `count` are local.
 * Its plait_argsort undoes it. */
PLAIT_API plait_tensor plait_batch_shuffle(plait_scope scope, int64_t count);

/* ---- Order ----
 *
 * These compare or add all pairs along `axis`. They need no memory for that, but their time is
 * quadratic, so a longer axis than PLAIT_MAX_SORTED is LIMIT.
 */

#define PLAIT_MAX_SORTED 65536

/* i32: the positions that sort `x`, smallest first. Ties keep their order, and NaN comes last. */
PLAIT_API plait_tensor plait_argsort(plait_tensor x, int axis);
/* i32: where each element lands in that order. */
PLAIT_API plait_tensor plait_sorted_places(plait_tensor x, int axis);
/* Element i is the sum of elements 0 to i. */
PLAIT_API plait_tensor plait_cumsum(plait_tensor x, int axis);

#endif
