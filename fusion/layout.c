/* Every stored node is row-major, so choosing a layout is placing permutations. They sink towards
 * the results, and cancel on the way: one convolution's channels-first view meets the next one's
 * channels-last view, and all that lies between them works with its channels last. */
#include "fusion/passes.h"

typedef struct {
    const plait_graph *from;
    bool *pinned; /* it flows elementwise into a state, whose layout is fixed */
} layouts;

static plait_axes inverse(plait_axes order)
{
    plait_axes result = {.rank = order.rank};
    for (int axis = 0; axis < order.rank; axis++)
        result.dims[order.dims[axis]] = axis;
    return result;
}

static plait_tensor beneath(plait_tensor x)
{
    return operand_of(x, 0);
}

/* A permutation that moves only axes of size 1 is a reshape, and has no layout to pass on. */
static plait_tensor permuted(plait_tensor x, plait_axes order)
{
    x = plait_permute(x, order);
    const node *n = node_of(x);
    if (n->kind != NODE_PERMUTE)
        return x;
    for (int axis = 0, previous = -1; axis < n->rank; axis++) {
        if (n->dims[axis] > 1 && n->order[axis] < previous)
            return x;
        previous = n->dims[axis] > 1 ? n->order[axis] : previous;
    }
    return plait_reshape(beneath(x), node_shape(n));
}

/* Whether x is a permutation of something that lies whole in memory. */
static bool sinks(plait_tensor x)
{
    if (node_of(x)->kind != NODE_PERMUTE)
        return false;
    do
        x = beneath(x);
    while (node_of(x)->kind == NODE_SLICE || node_of(x)->kind == NODE_RESHAPE);
    return node_of(x)->kind != NODE_EXPAND && node_of(x)->kind != NODE_WINDOW;
}

static plait_tensor past_map(const node *old, const plait_tensor *x, plait_axes order)
{
    plait_tensor inner[NODE_OPERANDS] = {{0}};
    for (int i = 0; i < op_table[old->op].arity; i++)
        inner[i] = plait_permute(x[i], inverse(order));
    return permuted(build_map(old->op, old->dtype, inner), order);
}

static plait_tensor past_reduction(const node *old, plait_tensor x)
{
    const plait_axes order = node_order(node_of(x));
    uint32_t axes = 0;
    for (int axis = 0; axis < old->rank; axis++)
        axes |= (old->axes >> axis & 1) << order.dims[axis];
    return permuted(build_reduce(old->op, beneath(x), axes), order);
}

/* A slice, a padding or a concatenation. */
static plait_tensor past_axis(const node *old, const plait_tensor *x, plait_axes order)
{
    node inner = *old;
    inner.axis = order.dims[old->axis];
    for (int axis = 0; axis < old->rank; axis++)
        inner.dims[order.dims[axis]] = old->dims[axis];
    plait_tensor operands[NODE_OPERANDS] = {{0}};
    for (int i = 0; old->in[i]; i++)
        operands[i] = plait_permute(x[i], inverse(order));
    return permuted(graph_keep(x[0].graph, &inner, operands), order);
}

/* Gives each axis of a reshaped permutation the stride that it has beneath. False if one merges
 * axes that are not adjacent there. */
static bool strides_beneath(const node *reshape, const node *permutation, const node *source,
                            int64_t *strides)
{
    int from = permutation->rank;
    int64_t left = 1, stride = 1; /* of the run of adjacent axes that is being dealt out */
    for (int axis = reshape->rank - 1; axis >= 0; axis--) {
        while (left % reshape->dims[axis]) {
            const int64_t size = permutation->dims[--from];
            const int64_t next = node_span(source, permutation->order[from] + 1, source->rank);
            if (left == 1)
                stride = next;
            else if (size > 1 && next != stride * left)
                return false;
            left *= size;
        }
        strides[axis] = stride;
        stride *= reshape->dims[axis];
        left /= reshape->dims[axis];
    }
    return true;
}

static plait_tensor past_reshape(const node *old, plait_tensor x)
{
    int64_t strides[PLAIT_MAX_AXES];
    if (!strides_beneath(old, node_of(x), node_of(beneath(x)), strides))
        return build_view(old, x);
    plait_axes order = {.rank = old->rank};
    plait_shape shape = {.rank = old->rank};
    for (int axis = 0; axis < old->rank; axis++) {
        for (int other = 0; other < old->rank; other++)
            order.dims[axis] +=
                strides[other] > strides[axis] || (strides[other] == strides[axis] && other < axis);
        shape.dims[order.dims[axis]] = old->dims[axis];
    }
    return permuted(plait_reshape(beneath(x), shape), order);
}

static plait_tensor sink(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    const layouts *l = context;
    if (old->kind == NODE_PERMUTE)
        return permuted(x[0], node_order(old));
    if (old->kind == NODE_RESHAPE && sinks(x[0]))
        return past_reshape(old, x[0]);
    if (old->kind == NODE_REDUCE && sinks(x[0]))
        return past_reduction(old, x[0]);
    if (old->kind == NODE_SLICE || old->kind == NODE_PAD || old->kind == NODE_CONCAT)
        for (int i = 0; old->in[i]; i++)
            if (sinks(x[i]))
                return past_axis(old, x, node_order(node_of(x[i])));
    if (old->kind == NODE_MAP && !l->pinned[node_number(l->from, old)])
        for (int i = 0; i < op_table[old->op].arity; i++)
            if (sinks(x[i]))
                return past_map(old, x, node_order(node_of(x[i])));
    return graph_keep(to, old, x);
}

plait_graph *choose_layouts(arena *scratch, const plait_graph *g, const kernel_target *target)
{
    (void)target;
    layouts l = {g, ARENA_NEW(scratch, bool, g->nodes.count)};
    for (node_id id = g->nodes.count - 1; id; id--) {
        const node *n = graph_node(g, id);
        if (node_is_result(n) || (l.pinned[id] && n->kind == NODE_MAP))
            for (int i = 0; i < NODE_OPERANDS; i++)
                l.pinned[n->in[i]] = true;
    }
    return graph_rewrite(g, sink, &l);
}
