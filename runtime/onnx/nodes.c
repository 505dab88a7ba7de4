/* Each kind of node, in ONNX's operators. */
#include <math.h>

#include "runtime/onnx/translation.h"

static const node *operand(const translation *t, const node *n, int position)
{
    return graph_node(t->graph, n->in[position]);
}

static onnx_value one_item(onnx_model *m, int64_t item)
{
    return onnx_list(m, PLAIT_SHAPE(item));
}

/* ---- Views ---- */

static onnx_value iota(translation *t, node_id id)
{
    onnx_model *m = t->model;
    const onnx_value count = ONNX(m, "Squeeze", shape_value(t, free_shape(t, id)));
    const onnx_value first = onnx_scalar(m, PLAIT_I64, 0), step = onnx_scalar(m, PLAIT_I64, 1);
    return cast_to(m, ONNX(m, "Range", first, count, step),
                   onnx_type(graph_node(t->graph, id)->dtype));
}

/* Reshape finds one size by itself, and a constant shape is easier on a runtime's optimizer. */
static onnx_value reshape(translation *t, node_id id, onnx_value x)
{
    plait_shape shape = free_shape(t, id);
    if (__builtin_popcount(t->nodes[id].free_axes) > 1)
        return ONNX(t->model, "Reshape", x, shape_value(t, shape));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = max64(shape.dims[axis], -1);
    return ONNX(t->model, "Reshape", x, onnx_list(t->model, shape));
}

static onnx_value permute(onnx_model *m, const node *n, onnx_value x)
{
    const onnx_value y = ONNX(m, "Transpose", x);
    onnx_set_ints(m, "perm", node_order(n));
    return y;
}

static onnx_value slice(onnx_model *m, const node *n, onnx_value x)
{
    const int64_t stop = n->start + n->dims[n->axis] * n->step;
    const onnx_value start = one_item(m, n->start), end = one_item(m, stop < 0 ? INT64_MIN : stop);
    const onnx_value axis = one_item(m, n->axis);
    return ONNX(m, "Slice", x, start, end, axis, one_item(m, n->step));
}

static onnx_value pad(onnx_model *m, const node *n, const node *source, onnx_value x)
{
    const int64_t after = n->dims[n->axis] - source->dims[n->axis] - n->start;
    const onnx_value margins = onnx_list(m, PLAIT_SHAPE(n->start, after));
    return ONNX(m, "Pad", x, margins, "", one_item(m, n->axis));
}

static onnx_value window(onnx_model *m, const node *n, onnx_value x)
{
    const int64_t count = n->dims[n->axis], size = n->dims[n->axis + 1];
    scalar *positions = ARENA_NEW(m->memory, scalar, count * size);
    for (int64_t i = 0; i < count * size; i++)
        positions[i].integer = i / size * n->step + i % size;
    const onnx_value y =
        ONNX(m, "Gather", x, onnx_constant(m, PLAIT_I64, PLAIT_SHAPE(count, size), positions));
    onnx_set_int(m, "axis", n->axis);
    return y;
}

static onnx_value concat(translation *t, const node *n, onnx_value x)
{
    const onnx_value y = ONNX(t->model, "Concat", x, value_of(t, n->in[1]));
    onnx_set_int(t->model, "axis", n->axis);
    return y;
}

/* ---- Reductions and products ---- */

static onnx_value reduce(onnx_model *m, const node *n, onnx_value x)
{
    plait_axes listed = {0};
    for (int axis = 0; axis < n->rank; axis++)
        if (n->axes >> axis & 1)
            listed.dims[listed.rank++] = axis;
    const onnx_value axes = onnx_list(m, listed);
    if (n->op == REDUCE_DEVIATION)
        return ONNX(m, "ReduceSumSquare", ONNX(m, "Sub", x, ONNX(m, "ReduceMean", x, axes)), axes);
    return ONNX(m, n->op == REDUCE_SUM ? "ReduceSum" : "ReduceMax", x, axes);
}

/* Only a mask or a bias can hide all the keys, and Softmax then gives NaN. */
static onnx_value attend(translation *t, const node *n, onnx_value scores)
{
    onnx_model *m = t->model;
    const onnx_value values = value_of(t, n->in[1]);
    const onnx_value y = ONNX(m, "MatMul", ONNX(m, "Softmax", scores), values);
    const node *last = operand(t, n, 0);
    if (last->kind == NODE_SCORES || (last->kind == NODE_MAP && last->op == OP_MUL))
        return y;
    const onnx_value peak = ONNX(m, "ReduceMax", scores, one_item(m, -1));
    const onnx_value blind = ONNX(m, "Equal", peak, onnx_scalar(m, n->dtype, -INFINITY));
    return ONNX(m, "Where", blind, onnx_scalar(m, n->dtype, 0), y);
}

onnx_value translate_convolution(translation *t, const node *n, onnx_value bias)
{
    onnx_model *m = t->model;
    const conv_form f = n->conv;
    const bool transposed = n->kind == NODE_CONV_GRAD_IMAGES;
    const int64_t *pixels = operand(t, n, 0)->dims + 2, *taps = operand(t, n, 1)->dims + 2;
    const onnx_value images = value_of(t, n->in[0]), filters = value_of(t, n->in[1]);
    const onnx_value y = ONNX(m, transposed ? "ConvTranspose" : "Conv", images, filters, bias);
    onnx_set_ints(m, "kernel_shape", PLAIT_SHAPE(taps[0], taps[1]));
    onnx_set_ints(m, "strides", PLAIT_SHAPE(f.stride, f.stride));
    onnx_set_ints(m, "pads", PLAIT_SHAPE(f.padding, f.padding, f.padding, f.padding));
    onnx_set_ints(m, "dilations", PLAIT_SHAPE(f.dilation, f.dilation));
    onnx_set_int(m, "group", f.groups);
    if (!transposed)
        return y;
    plait_shape beyond = {.rank = 2};
    for (int side = 0; side < 2; side++)
        beyond.dims[side] = n->dims[2 + side] + 2 * f.padding - 1 - (pixels[side] - 1) * f.stride -
                            (taps[side] - 1) * f.dilation;
    onnx_set_ints(m, "output_padding", beyond);
    return y;
}

/* ---- Indexing ---- */

/* An index outside the axis means "none" in Plait, but is an error or counts back in ONNX. */
typedef struct {
    onnx_value inside; /* bool, to be broadcast */
    onnx_value clamped;
} safe_indices;

static safe_indices make_safe(translation *t, const node *n, int64_t size)
{
    onnx_model *m = t->model;
    const onnx_value given = cast_to(m, unexpanded_value_of(t, n->in[1]), onnx_type(PLAIT_I64));
    const onnx_value first = onnx_scalar(m, PLAIT_I64, 0);
    const onnx_value last = ONNX(m, "Sub", shape_value(t, PLAIT_SHAPE(size)), one_item(m, 1));
    const onnx_value clamped = ONNX(m, "Min", ONNX(m, "Max", given, first), last);
    const onnx_value inside = ONNX(m, "Equal", clamped, given);
    return (safe_indices){inside,
                          ONNX(m, "Expand", clamped, shape_value(t, free_shape(t, n->in[1])))};
}

static onnx_value gather(translation *t, const node *n, onnx_value source)
{
    onnx_model *m = t->model;
    const safe_indices at = make_safe(t, n, free_shape(t, n->in[0]).dims[n->axis]);
    const onnx_value y = ONNX(m, "GatherElements", source, at.clamped);
    onnx_set_int(m, "axis", n->axis);
    return select_where(m, n->dtype, at.inside, y, onnx_scalar(m, n->dtype, 0));
}

static onnx_value scatter(translation *t, node_id id, onnx_value updates)
{
    onnx_model *m = t->model;
    const node *n = graph_node(t->graph, id);
    const plait_shape shape = free_shape(t, id);
    const safe_indices at = make_safe(t, n, shape.dims[n->axis]);
    const onnx_value zero = onnx_scalar(m, n->dtype, 0);
    const onnx_value kept = ONNX(m, "Where", at.inside, updates, zero);
    const onnx_value zeros = ONNX(m, "Expand", zero, shape_value(t, shape));
    const onnx_value y = ONNX(m, "ScatterElements", zeros, at.clamped, kept);
    onnx_set_int(m, "axis", n->axis);
    onnx_set_string(m, "reduction", "add");
    return y;
}

onnx_value translate_node(translation *t, node_id id)
{
    onnx_model *m = t->model;
    const node *n = graph_node(t->graph, id);
    if (n->kind == NODE_IOTA)
        return iota(t, id);
    if (n->kind == NODE_MAP)
        return translate_map(t, n);
    const onnx_value x = value_of(t, n->in[0]);
    switch (n->kind) {
    case NODE_RESHAPE:
        return reshape(t, id, x);
    case NODE_PERMUTE:
        return permute(m, n, x);
    case NODE_SLICE:
        return slice(m, n, x);
    case NODE_PAD:
        return pad(m, n, operand(t, n, 0), x);
    case NODE_WINDOW:
        return window(m, n, x);
    case NODE_CONCAT:
        return concat(t, n, x);
    case NODE_REDUCE:
        return reduce(m, n, x);
    case NODE_MATMUL:
    case NODE_SCORES:
        return ONNX(m, "MatMul", x, value_of(t, n->in[1]));
    case NODE_ATTENTION:
        return attend(t, n, x);
    case NODE_LSE:
        return ONNX(m, "ReduceLogSumExp", x, one_item(m, -1));
    case NODE_CONV:
    case NODE_CONV_GRAD_IMAGES:
        return translate_convolution(t, n, NULL);
    case NODE_GATHER:
        return gather(t, n, x);
    case NODE_SCATTER:
        return scatter(t, id, x);
    default:
        return NULL;
    }
}
