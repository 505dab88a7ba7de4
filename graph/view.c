/* Views and concatenation. A view that changes nothing is not built, and a view of its own kind is
 * merged with it, so that passes can move permutations about freely. */
#include <inttypes.h>

#include "graph/graph.h"

static node view_of(node_kind kind, plait_tensor x, plait_shape shape)
{
    node n = node_blank(kind, plait_dtype_of(x), shape);
    n.in[0] = x.id;
    return n;
}

static plait_tensor add_view(plait_tensor x, const node *view)
{
    const node *source = node_of(x);
    if (source->kind == NODE_CONSTANT && view->kind != NODE_PAD)
        return build_constant(x.graph, source->dtype, node_shape(view), source->value);
    return graph_add(x.graph, view);
}

/* Fills in a size of -1, if there is one and the rest divide `count`. */
static plait_shape infer_size(plait_shape shape, int64_t count)
{
    for (int axis = 0; axis < shape.rank && axis < PLAIT_MAX_AXES; axis++) {
        if (shape.dims[axis] != -1)
            continue;
        shape.dims[axis] = 1;
        const int64_t rest = plait_shape_count(shape);
        shape.dims[axis] = rest > 0 && count % rest == 0 ? count / rest : -1;
        break;
    }
    return shape;
}

plait_tensor plait_reshape(plait_tensor x, plait_shape shape)
{
    if (!graph_accepts("reshape", &x, 1))
        return graph_poison(&x, 1);
    const int64_t count = node_elements(node_of(x));
    shape = infer_size(shape, count);
    if (shape.rank <= PLAIT_MAX_AXES && plait_shape_count(shape) != count)
        return graph_refuse(&x, 1, PLAIT_E_SHAPE, "reshape of %s to %s: the sizes differ",
                            shape_format(plait_shape_of(x)).text, shape_format(shape).text);
    if (node_of(x)->kind == NODE_RESHAPE)
        x = operand_of(x, 0);
    if (shapes_equal(shape, plait_shape_of(x)))
        return x;
    const node n = view_of(NODE_RESHAPE, x, shape);
    return add_view(x, &n);
}

static bool read_order(plait_tensor x, plait_axes order, uint8_t *axes)
{
    const int rank = node_of(x)->rank;
    unsigned seen = 0;
    for (int i = 0; order.rank == rank && i < rank; i++) {
        if (order.dims[i] < -rank || order.dims[i] >= rank)
            break;
        axes[i] = (uint8_t)((order.dims[i] + rank) % rank);
        seen |= 1U << axes[i];
    }
    if (order.rank != rank || seen != (1U << rank) - 1)
        graph_refuse(&x, 1, PLAIT_E_SHAPE, "permute of %s by %s: each axis must appear once",
                     shape_format(plait_shape_of(x)).text, shape_format(order).text);
    return plait_valid(x);
}

plait_tensor plait_permute(plait_tensor x, plait_axes order)
{
    uint8_t axes[PLAIT_MAX_AXES] = {0};
    if (!graph_accepts("permute", &x, 1) || !read_order(x, order, axes))
        return graph_poison(&x, 1);
    const node *given = node_of(x);
    const bool merges = given->kind == NODE_PERMUTE;
    if (merges)
        x = operand_of(x, 0);
    node n = view_of(NODE_PERMUTE, x, node_shape(given));
    bool moves = false;
    for (int i = 0; i < n.rank; i++) {
        n.dims[i] = given->dims[axes[i]];
        n.order[i] = merges ? given->order[axes[i]] : axes[i];
        moves |= n.order[i] != i;
    }
    return moves ? add_view(x, &n) : x;
}

plait_tensor plait_transpose(plait_tensor x)
{
    int rows = -2;
    if (!graph_axis("transpose", x, &rows))
        return graph_poison(&x, 1);
    plait_axes order = {.rank = rows + 2};
    for (int i = 0; i < order.rank; i++)
        order.dims[i] = i < rows ? i : 2 * rows + 1 - i;
    return plait_permute(x, order);
}

static plait_shape with_rank(plait_shape shape, int rank)
{
    plait_shape padded = {.rank = rank};
    for (int axis = 0, added = rank - shape.rank; axis < rank; axis++)
        padded.dims[axis] = axis < added ? 1 : shape.dims[axis - added];
    return padded;
}

bool broadcast_shapes(plait_shape a, plait_shape b, plait_shape *result)
{
    const int rank = (int)max64(a.rank, b.rank);
    a = with_rank(a, rank);
    b = with_rank(b, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (a.dims[axis] == 1)
            a.dims[axis] = b.dims[axis];
        else if (b.dims[axis] != 1 && b.dims[axis] != a.dims[axis])
            return false;
    }
    *result = a;
    return true;
}

plait_tensor plait_broadcast(plait_tensor x, plait_shape shape)
{
    if (!graph_accepts("broadcast", &x, 1) ||
        !graph_shape_fits(plait_scope_of(x), "broadcast", shape))
        return graph_poison(&x, 1);
    plait_shape joint;
    if (!broadcast_shapes(plait_shape_of(x), shape, &joint) || !shapes_equal(joint, shape))
        return graph_refuse(&x, 1, PLAIT_E_SHAPE, "%s does not broadcast to %s",
                            shape_format(plait_shape_of(x)).text, shape_format(shape).text);
    if (node_of(x)->kind == NODE_EXPAND)
        x = operand_of(x, 0);
    x = plait_reshape(x, with_rank(plait_shape_of(x), shape.rank));
    if (shapes_equal(shape, plait_shape_of(x)))
        return x;
    const node n = view_of(NODE_EXPAND, x, shape);
    return add_view(x, &n);
}

plait_tensor build_slice(plait_tensor x, int axis, int64_t start, int64_t count, int64_t step)
{
    node n = view_of(NODE_SLICE, x, plait_shape_of(x));
    n.axis = axis;
    n.start = start;
    n.step = count == 1 ? 1 : step;
    if (count == n.dims[axis] && n.step == 1)
        return x;
    n.dims[axis] = count;
    return add_view(x, &n);
}

plait_tensor plait_slice(plait_tensor x, int axis, int64_t start, int64_t stop, int64_t step)
{
    if (!graph_axis("slice", x, &axis))
        return graph_poison(&x, 1);
    const bool inside = start >= 0 && start <= stop && stop <= plait_dim(x, axis);
    if (step < 1 || !inside || start == stop)
        return graph_refuse(&x, 1,
                            step < 1 ? PLAIT_E_ARGUMENT
                            : inside ? PLAIT_E_EMPTY
                                     : PLAIT_E_SHAPE,
                            "slice %" PRId64 ":%" PRId64 ":%" PRId64 " of axis %d of %s: it must "
                            "run forwards, within the axis, over at least one element",
                            start, stop, step, axis, shape_format(plait_shape_of(x)).text);
    return build_slice(x, axis, start, (stop - start - 1) / step + 1, step);
}

plait_tensor plait_flip(plait_tensor x, int axis)
{
    if (!graph_axis("flip", x, &axis))
        return graph_poison(&x, 1);
    return build_slice(x, axis, plait_dim(x, axis) - 1, plait_dim(x, axis), -1);
}

plait_tensor plait_pad(plait_tensor x, int axis, int64_t before, int64_t after)
{
    if (!graph_axis("pad", x, &axis))
        return graph_poison(&x, 1);
    if (min64(before, after) < 0 || max64(before, after) > PLAIT_MAX_ELEMENTS)
        return graph_refuse(&x, 1, min64(before, after) < 0 ? PLAIT_E_ARGUMENT : PLAIT_E_LIMIT,
                            "pad by %" PRId64 " and %" PRId64 ": each must be from 0 to %" PRId64,
                            before, after, PLAIT_MAX_ELEMENTS);
    node n = view_of(NODE_PAD, x, plait_shape_of(x));
    n.axis = axis;
    n.start = before;
    n.dims[axis] += before + after;
    return before || after ? add_view(x, &n) : x;
}

plait_tensor build_range(plait_tensor x, int axis, int64_t first, int64_t last)
{
    const int64_t low = max64(first, 0), high = min64(last, plait_dim(x, axis));
    if (low < high)
        return plait_pad(build_slice(x, axis, low, high - low, 1), axis, low - first, last - high);
    plait_shape shape = plait_shape_of(x);
    shape.dims[axis] = last - first;
    return plait_broadcast(plait_like(x, 0), shape);
}

plait_tensor build_spread(plait_tensor x, int axis, int64_t step)
{
    if (step == 1)
        return x;
    const node *n = node_of(x);
    plait_shape shape = node_shape(n), apart = shape;
    shape.dims[axis] *= step;
    /* The other axes stay as they are if there is room, so that a layout can pass through. */
    if (apart.rank < PLAIT_MAX_AXES) {
        for (int i = apart.rank++; i > axis; i--)
            apart.dims[i] = i == axis + 1 ? 1 : apart.dims[i - 1];
    } else {
        apart = PLAIT_SHAPE(node_span(n, 0, axis + 1), 1, node_span(n, axis + 1, n->rank));
        axis = 0;
    }
    return plait_reshape(plait_pad(plait_reshape(x, apart), axis + 1, 0, step - 1), shape);
}

plait_tensor plait_window(plait_tensor x, int axis, int64_t size, int64_t stride)
{
    if (!graph_axis("window", x, &axis))
        return graph_poison(&x, 1);
    const node *source = node_of(x);
    if (size < 1 || stride < 1 || size > source->dims[axis])
        return graph_refuse(&x, 1, size < 1 || stride < 1 ? PLAIT_E_ARGUMENT : PLAIT_E_SHAPE,
                            "window of size %" PRId64 " and stride %" PRId64 " on axis %d of %s: "
                            "both must be positive, and the window must fit",
                            size, stride, axis, shape_format(node_shape(source)).text);
    plait_shape shape = {.rank = source->rank + 1};
    if (shape.rank > PLAIT_MAX_AXES)
        return graph_refuse(&x, 1, PLAIT_E_LIMIT, "window: the rank would pass %d", PLAIT_MAX_AXES);
    for (int i = 0; i < source->rank; i++)
        shape.dims[i + (i > axis)] = source->dims[i];
    shape.dims[axis] = (source->dims[axis] - size) / stride + 1;
    shape.dims[axis + 1] = size;
    node n = view_of(NODE_WINDOW, x, shape);
    n.axis = axis;
    n.step = min64(stride, source->dims[axis]);
    return add_view(x, &n);
}

plait_tensor build_view(const node *view, plait_tensor x)
{
    node n = *view;
    switch (view->kind) {
    case NODE_RESHAPE:
        return plait_reshape(x, node_shape(view));
    case NODE_EXPAND:
        return plait_broadcast(x, node_shape(view));
    case NODE_PERMUTE:
        return plait_permute(x, node_order(view));
    default:
        n.in[0] = x.id;
        n.dtype = node_of(x)->dtype;
        return add_view(x, &n);
    }
}

plait_tensor plait_concat(plait_tensor a, plait_tensor b, int axis)
{
    const plait_tensor operands[] = {a, b};
    if (!graph_accepts("concat", operands, 2) || !graph_axis("concat", a, &axis))
        return graph_poison(operands, 2);
    if (plait_dtype_of(a) != plait_dtype_of(b))
        return graph_refuse(operands, 2, PLAIT_E_PRECISION, "concat of %s and %s",
                            plait_dtype_name(plait_dtype_of(a)),
                            plait_dtype_name(plait_dtype_of(b)));
    plait_shape shape = plait_shape_of(b);
    shape.dims[axis] = plait_dim(a, axis);
    if (!shapes_equal(shape, plait_shape_of(a)))
        return graph_refuse(
            operands, 2, PLAIT_E_SHAPE, "concat of %s and %s: they may differ only on axis %d",
            shape_format(plait_shape_of(a)).text, shape_format(plait_shape_of(b)).text, axis);
    shape.dims[axis] += plait_dim(b, axis);
    node n = view_of(NODE_CONCAT, a, shape);
    n.in[1] = b.id;
    n.axis = axis;
    return graph_add(a.graph, &n);
}

plait_tensor plait_roll(plait_tensor x, int axis, int64_t shift)
{
    if (!graph_axis("roll", x, &axis))
        return graph_poison(&x, 1);
    const int64_t size = plait_dim(x, axis), moved = (shift % size + size) % size;
    if (!moved)
        return x;
    const plait_tensor tail = build_slice(x, axis, size - moved, moved, 1);
    return plait_concat(tail, build_slice(x, axis, 0, size - moved, 1), axis);
}

plait_tensor build_identity(node_kind kind, plait_tensor x, uint32_t entry)
{
    node n = view_of(kind, x, plait_shape_of(x));
    n.entry = entry;
    return graph_accepts(node_name(&n), &x, 1) ? graph_add(x.graph, &n) : graph_poison(&x, 1);
}
