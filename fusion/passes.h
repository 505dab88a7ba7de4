/* The passes that rewrite a sealed graph before it is cut into kernels. Each gives a new sealed
 * graph, as graph_rewrite does, and may use `scratch`, which has an escape, before it starts. */
#ifndef FUSION_PASSES_H
#define FUSION_PASSES_H

#include "fusion/kernel.h"
#include "graph/graph.h"

typedef plait_graph *graph_pass(arena *scratch, const plait_graph *g, const kernel_target *target);

/* Rounds values as the graph's precision says, which must not be f32. Products then have narrow
 * operands, unless there is no target, as for the reference. */
graph_pass apply_precision;
/* Adds a state for each rounded weight that the step also assigns. */
graph_pass keep_shadows;
/* Leaves scores only beneath attentions. A product with scores in it becomes one, and any other
 * user gets them stored. */
graph_pass tile_scores;
/* Moves scales that do not change, such as BatchNorm's at inference, into weights that do not. */
graph_pass fold_scales;
/* Leaves no convolution: each is a matrix product of views, with channels last. */
graph_pass lower_convolutions;
/* Moves permutations past maps and reductions, so that those work in their operands' order. */
graph_pass choose_layouts;
/* Lets a tensor that is stored with padding be read from there. */
graph_pass share_padding;
/* Stores narrow operands with a pitch that tensor cores can be fed from, and rounds results as
 * early as can be. */
graph_pass align_operands;
/* Leaves only sums and maxima over the middle axis of [outer, rows, columns], and splits long
 * reductions and contractions in stages. */
graph_pass split_reductions;

/* The graph's precision, unless that leaves the choice to the target. */
plait_precision precision_for(const plait_graph *g, const kernel_target *target);

static inline bool takes_narrow(const kernel_target *target, plait_dtype dtype)
{
    return target->narrow_work && is_narrow(dtype);
}

/* The elements in the 16 bytes that a GPU copies at once. */
static inline int64_t operand_run(plait_dtype dtype)
{
    return 16 / (int64_t)plait_dtype_size(dtype);
}

/* Into how many parts a product's k should be cut, if it has few results and k is long. `dtype` is
 * its operands'. */
int64_t depth_parts(const kernel_target *target, plait_dtype dtype, int64_t results, int64_t k);
/* The largest divisor of `count` in [most / 4, most], or 0. */
int64_t even_share(int64_t count, int64_t most);

/* `x`, computed into memory of its own, in row-major order. */
static inline plait_tensor in_memory(plait_tensor x)
{
    return build_identity(NODE_COPY, x, 0);
}

static inline node_id node_number(const plait_graph *g, const node *n)
{
    return (node_id)(n - g->nodes.at);
}

#endif
