/* The passes that rewrite a sealed graph before it is cut into kernels. Each gives a new sealed
 * graph, as graph_rewrite does, and may use `scratch`, which has an escape, before it starts. */
#ifndef FUSION_PASSES_H
#define FUSION_PASSES_H

#include "fusion/kernel.h"
#include "graph/graph.h"

typedef plait_graph *graph_pass(arena *scratch, const plait_graph *g, const kernel_target *target);

/* Leaves no convolution: each is a matrix product of views, with channels last. */
graph_pass lower_convolutions;
/* Moves permutations past maps and reductions, so that those work in their operands' order. */
graph_pass choose_layouts;
/* Leaves only sums and maxima over the middle axis of [outer, rows, columns], and splits long
 * reductions and contractions in stages. */
graph_pass split_reductions;

static inline node_id node_number(const plait_graph *g, const node *n)
{
    return (node_id)(n - g->nodes.at);
}

#endif
