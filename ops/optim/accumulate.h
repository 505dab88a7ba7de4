/* Gradient accumulation. The count of steps in hand and each gradient's sum are states like any
 * other, so a rejected step leaves them alone and a checkpoint holds them. */
#ifndef OPS_OPTIM_ACCUMULATE_H
#define OPS_OPTIM_ACCUMULATE_H

#include "ops/support.h"

/* Both are "none" if every step updates. */
typedef struct {
    plait_tensor due;   /* a bool: this step completes a mean */
    plait_tensor steps; /* in the sums, with this one */
} accumulation;

accumulation accumulation_start(plait_scope optimizer, int steps);
/* Adds the gradient to its sum under `own`, and gives the mean so far. */
plait_tensor accumulation_mean(accumulation a, plait_scope own, plait_tensor gradient);
/* The `due` of the graph's optimizer. */
plait_tensor accumulation_due(plait_graph *graph);

void assign_when_due(plait_tensor state, plait_tensor value, plait_tensor due);
/* Assigns a counter that all of a graph's optimizers share, and so must agree on. */
void assign_counter(plait_scope optimizer, plait_tensor counter, plait_tensor value);

#endif
