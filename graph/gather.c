/* Indexing by data: gather and scatter-add. */
#include "graph/graph.h"

static plait_shape resized(plait_shape shape, int axis, int64_t size)
{
    shape.dims[axis] = size;
    return shape;
}

/* The shape that both operands broadcast to, with 1 on `axis`. */
static bool frame(const char *what, const plait_tensor operands[2], int *axis, plait_shape *shape)
{
    if (!graph_accepts(what, operands, 2) || !graph_axis(what, operands[0], axis))
        return false;
    const plait_shape data = plait_shape_of(operands[0]), indices = plait_shape_of(operands[1]);
    if (!dtype_in(plait_dtype_of(operands[1]), TYPES_INTEGER))
        graph_refuse(operands, 2, PLAIT_E_PRECISION, "%s: the indices are %s, not i32 or i64", what,
                     plait_dtype_name(plait_dtype_of(operands[1])));
    else if (data.rank != indices.rank ||
             !broadcast_shapes(resized(data, *axis, 1), resized(indices, *axis, 1), shape))
        graph_refuse(operands, 2, PLAIT_E_SHAPE,
                     "%s of %s at indices %s: they need one rank, and must broadcast on every "
                     "axis but %d",
                     what, shape_format(data).text, shape_format(indices).text, *axis);
    else
        return true;
    return false;
}

static plait_tensor add_indexing(node_kind kind, plait_shape result, int axis, plait_tensor data,
                                 plait_tensor indices)
{
    node n = node_blank(kind, plait_dtype_of(data), result);
    n.axis = axis;
    n.in[0] = data.id;
    n.in[1] = indices.id;
    return graph_add(data.graph, &n);
}

plait_tensor plait_gather(plait_tensor x, int axis, plait_tensor indices)
{
    const plait_tensor operands[] = {x, indices};
    plait_shape shape;
    if (!frame("gather", operands, &axis, &shape))
        return graph_poison(operands, 2);
    const plait_shape result = resized(shape, axis, plait_dim(indices, axis));
    x = plait_broadcast(x, resized(shape, axis, plait_dim(x, axis)));
    return add_indexing(NODE_GATHER, result, axis, x, plait_broadcast(indices, result));
}

plait_tensor plait_scatter_add(plait_tensor updates, int axis, plait_tensor indices, int64_t size)
{
    const plait_tensor operands[] = {updates, indices};
    plait_shape shape;
    if (!frame("scatter_add", operands, &axis, &shape))
        return graph_poison(operands, 2);
    if (!dtype_in(plait_dtype_of(updates), TYPES_NUMBER))
        return graph_refuse(operands, 2, PLAIT_E_PRECISION, "scatter_add is not defined for %s",
                            plait_dtype_name(plait_dtype_of(updates)));
    shape.dims[axis] = max64(plait_dim(updates, axis), plait_dim(indices, axis));
    updates = plait_broadcast(updates, shape);
    return add_indexing(NODE_SCATTER, resized(shape, axis, size), axis, updates,
                        plait_broadcast(indices, shape));
}
