/* Facts about one node. */
#include <string.h>

#include "graph/graph.h"

node node_blank(node_kind kind, plait_dtype dtype, plait_shape shape)
{
    node n;
    memset(&n, 0, sizeof n);
    n.kind = (uint8_t)kind;
    n.dtype = (uint8_t)dtype;
    /* A bad rank stays bad, for graph_add to refuse. */
    n.rank = shape.rank < 0 || shape.rank > PLAIT_MAX_AXES ? UINT8_MAX : (uint8_t)shape.rank;
    for (int axis = 0; axis < shape.rank && axis < PLAIT_MAX_AXES; axis++)
        n.dims[axis] = shape.dims[axis];
    return n;
}

const node *node_of(plait_tensor x)
{
    static const node poison = {.kind = NODE_NONE, .dtype = PLAIT_F32};
    return plait_valid(x) ? graph_node(x.graph, x.id) : &poison;
}

plait_shape node_shape(const node *n)
{
    plait_shape shape = {.rank = n->rank};
    memcpy(shape.dims, n->dims, sizeof shape.dims);
    return shape;
}

plait_axes node_order(const node *permutation)
{
    plait_axes order = {.rank = permutation->rank};
    for (int axis = 0; axis < order.rank; axis++)
        order.dims[axis] = permutation->order[axis];
    return order;
}

int64_t node_span(const node *n, int first, int last)
{
    int64_t count = 1;
    for (int axis = first; axis < last; axis++)
        count *= n->dims[axis];
    return count;
}

int64_t node_elements(const node *n)
{
    return node_span(n, 0, n->rank);
}

int64_t node_bytes(const node *n)
{
    return node_elements(n) * (int64_t)plait_dtype_size(n->dtype);
}

const char *node_name(const node *n)
{
    static const char *const reductions[] = {
        [REDUCE_SUM] = "sum", [REDUCE_MAX] = "reduce_max", [REDUCE_DEVIATION] = "deviation"};
    static const char *const kinds[NODE_KIND_COUNT] = {
        [NODE_NONE] = "none",
        [NODE_INPUT] = "input",
        [NODE_STATE] = "state",
        [NODE_TABLE] = "table",
        [NODE_CONSTANT] = "constant",
        [NODE_IOTA] = "iota",
        [NODE_RESHAPE] = "reshape",
        [NODE_PERMUTE] = "permute",
        [NODE_EXPAND] = "expand",
        [NODE_SLICE] = "slice",
        [NODE_PAD] = "pad",
        [NODE_WINDOW] = "window",
        [NODE_CONCAT] = "concat",
        [NODE_MATMUL] = "matmul",
        [NODE_CONV] = "conv",
        [NODE_CONV_GRAD_IMAGES] = "conv_grad_images",
        [NODE_CONV_GRAD_FILTER] = "conv_grad_filter",
        [NODE_SCORES] = "scores",
        [NODE_ATTENTION] = "attention",
        [NODE_LSE] = "lse",
        [NODE_GATHER] = "gather",
        [NODE_SCATTER] = "scatter_add",
        [NODE_STOP_GRADIENT] = "stop_gradient",
        [NODE_CUSTOM_GRADIENT] = "custom_gradient",
        [NODE_HOST] = "host",
        [NODE_LIST] = "list",
        [NODE_COPY] = "copy",
        [NODE_ASSIGN] = "assign",
        [NODE_OUTPUT] = "output",
    };
    static const char *const collectives[] = {"all_gather", "all_reduce", "reduce_scatter"};
    if (n->kind == NODE_COLLECTIVE)
        return collectives[n->op];
    if (n->kind == NODE_MAP)
        return op_table[n->op].name;
    return n->kind == NODE_REDUCE ? reductions[n->op] : kinds[n->kind];
}

bool node_is_view(const node *n)
{
    return n->kind >= NODE_RESHAPE && n->kind <= NODE_WINDOW;
}

bool node_is_stored_leaf(const node *n)
{
    return n->kind == NODE_INPUT || n->kind == NODE_STATE || n->kind == NODE_TABLE;
}

bool node_is_cast(const node *n)
{
    return n->kind == NODE_MAP && n->op == OP_CAST;
}

bool node_narrows(const node *n)
{
    return node_is_cast(n) && is_narrow(n->dtype);
}

bool node_widens(const plait_graph *graph, const node *n)
{
    return node_is_cast(n) && is_narrow(graph_node(graph, n->in[0])->dtype);
}

bool node_is_external(const node *n)
{
    return n->kind == NODE_HOST || n->kind == NODE_COLLECTIVE;
}

bool node_contracts(const node *n)
{
    return n->kind >= NODE_MATMUL && n->kind <= NODE_ATTENTION;
}

bool node_is_product(const node *n)
{
    return n->kind == NODE_MATMUL || n->kind == NODE_ATTENTION;
}

bool node_is_result(const node *n)
{
    return n->kind == NODE_ASSIGN || n->kind == NODE_OUTPUT;
}

bool shapes_equal(plait_shape a, plait_shape b)
{
    return a.rank == b.rank && a.rank >= 0 && a.rank <= PLAIT_MAX_AXES &&
           !memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims);
}

bool plait_valid(plait_tensor x)
{
    return x.graph && !x.graph->status && x.id && x.id < x.graph->nodes.count;
}

plait_dtype plait_dtype_of(plait_tensor x)
{
    return node_of(x)->dtype;
}

plait_shape plait_shape_of(plait_tensor x)
{
    return node_shape(node_of(x));
}

int64_t plait_dim(plait_tensor x, int axis)
{
    const node *n = node_of(x);
    if (axis < -n->rank || axis >= n->rank)
        return 1;
    return n->dims[axis < 0 ? axis + n->rank : axis];
}
