/* Matrix products and convolution. */
#include "graph/graph.h"

static bool floats_agree(const char *what, const plait_tensor operands[2])
{
    if (!graph_accepts(what, operands, 2))
        return false;
    const plait_dtype a = plait_dtype_of(operands[0]), b = plait_dtype_of(operands[1]);
    if (a != b || !is_float(a))
        graph_refuse(operands, 2, PLAIT_E_PRECISION,
                     "%s of %s by %s: both must be f32, or both f64", what, plait_dtype_name(a),
                     plait_dtype_name(b));
    return plait_valid(operands[0]);
}

static plait_tensor misfit(const char *what, const plait_tensor operands[2], plait_status status,
                           const char *cause)
{
    return graph_refuse(operands, 2, status, "%s of %s by %s: %s", what,
                        shape_format(plait_shape_of(operands[0])).text,
                        shape_format(plait_shape_of(operands[1])).text, cause);
}

static plait_shape with_matrix(plait_shape batch, int64_t rows, int64_t columns)
{
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

plait_tensor plait_matmul(plait_tensor a, plait_tensor b)
{
    const plait_tensor operands[] = {a, b};
    if (!floats_agree("matmul", operands))
        return graph_poison(operands, 2);
    plait_shape a_batch = plait_shape_of(a), b_batch = plait_shape_of(b), batch;
    const int64_t m = plait_dim(a, -2), k = plait_dim(a, -1), columns = plait_dim(b, -1);
    a_batch.rank -= 2;
    b_batch.rank -= 2;
    if (a_batch.rank < 0 || b_batch.rank < 0)
        return misfit("matmul", operands, PLAIT_E_SHAPE, "each needs at least two axes");
    if (plait_dim(b, -2) != k)
        return misfit("matmul", operands, PLAIT_E_SHAPE, "the inner sizes differ");
    if (!broadcast_shapes(a_batch, b_batch, &batch))
        return misfit("matmul", operands, PLAIT_E_SHAPE, "the leading axes do not broadcast");

    const plait_shape result = with_matrix(batch, m, columns);
    /* One matrix for the whole batch is one tall product, and so is its gradient. */
    if (batch.rank && plait_shape_count(b_batch) == 1) {
        const plait_tensor rows = plait_reshape(a, PLAIT_SHAPE(-1, k));
        return plait_reshape(plait_matmul(rows, plait_reshape(b, PLAIT_SHAPE(k, columns))), result);
    }
    node n = node_blank(NODE_MATMUL, plait_dtype_of(a), result);
    n.in[0] = plait_broadcast(a, with_matrix(batch, m, k)).id;
    n.in[1] = plait_broadcast(b, with_matrix(batch, k, columns)).id;
    return graph_add(a.graph, &n);
}

plait_tensor build_conv(node_kind kind, plait_tensor a, plait_tensor b, plait_shape result,
                        int64_t stride, int64_t padding)
{
    node n = node_blank(kind, plait_dtype_of(a), result);
    n.in[0] = a.id;
    n.in[1] = b.id;
    n.stride = stride;
    n.padding = padding;
    return graph_add(a.graph, &n);
}

plait_tensor plait_conv2d(plait_tensor images, plait_tensor filters,
                          const plait_conv_options *options)
{
    const plait_tensor operands[] = {images, filters};
    plait_conv_options conv = *PLAIT_CONV(.padding = 0);
    if (!floats_agree("conv2d", operands))
        return graph_poison(operands, 2);
    if (plait_read_options(&conv, options))
        return graph_refuse(operands, 2, PLAIT_E_ARGUMENT, "conv2d: %s", plait_last_error());
    if (conv.stride < 1 || conv.padding < 0)
        return graph_refuse(operands, 2, PLAIT_E_ARGUMENT,
                            "conv2d: stride is %d and padding %d, but must be at least 1 and 0",
                            conv.stride, conv.padding);
    if (node_of(images)->rank != 4 || node_of(filters)->rank != 4)
        return misfit("conv2d", operands, PLAIT_E_SHAPE, "each needs four axes");
    if (plait_dim(images, 1) != plait_dim(filters, 1))
        return misfit("conv2d", operands, PLAIT_E_SHAPE, "the channels differ");

    plait_shape result = PLAIT_SHAPE(plait_dim(images, 0), plait_dim(filters, 0), 0, 0);
    for (int axis = 2; axis < 4; axis++) {
        const int64_t slack =
            plait_dim(images, axis) + 2 * (int64_t)conv.padding - plait_dim(filters, axis);
        if (slack < 0)
            return misfit("conv2d", operands, PLAIT_E_IMAGE_SIZE,
                          "the filter is larger than the padded image");
        result.dims[axis] = slack / conv.stride + 1;
    }
    return build_conv(NODE_CONV, images, filters, result, conv.stride, conv.padding);
}
