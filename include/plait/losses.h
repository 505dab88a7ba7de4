/* Losses. Each gives a scalar of its input's type, which is f32 or f64 (PRECISION).
 *
 * Paired views are [2N, D]: all of view one, then all of view two. An odd number of rows is
 * CROP_COUNT, and any other misfit is SHAPE. Errors stick to the graph, as plait/graph.h describes.
 */
#ifndef PLAIT_LOSSES_H
#define PLAIT_LOSSES_H

#include "plait/graph.h"

/* The mean over the rows of `logits` [N, K]. `targets` is [N] integer labels, or [N, K]
 * probabilities. A label outside [0, K) makes the loss NaN, so that the step is rejected. */
PLAIT_API plait_tensor plait_cross_entropy(plait_tensor logits, plait_tensor targets);

/* BYOL: 2 - 2 cos(a view's prediction, the other view's target), averaged over the samples and
 * summed over both directions. Both are paired views of one shape; `targets` gets no gradient. */
PLAIT_API plait_tensor plait_byol_loss(plait_tensor predictions, plait_tensor targets);

/* NT-Xent: by cosine / temperature, each row picks out its other view from all the other rows.
 * `projections` is paired views, with N at least 2 (BATCH). TEMPERATURE unless it is positive and
 * finite. */
PLAIT_API plait_tensor plait_ntxent_loss(plait_tensor projections, double temperature);

#endif
