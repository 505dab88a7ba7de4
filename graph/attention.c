/* Attention. Its scores are ordinary maps of a NODE_SCORES, so scales, biases and masks need
 * nothing of their own, here or in a back end, and their gradients follow from the usual rules. */
#include <math.h>

#include "graph/graph.h"

plait_tensor build_lse(plait_tensor attention)
{
    if (!plait_valid(attention))
        return attention;
    node n = node_blank(NODE_LSE, plait_dtype_of(attention), plait_shape_of(attention));
    n.dims[n.rank - 1] = 1;
    n.in[0] = node_of(attention)->in[0];
    n.in[1] = attention.id;
    return graph_add(attention.graph, &n);
}

plait_tensor build_softmax(plait_tensor scores, plait_tensor lse)
{
    const plait_tensor sees_none = plait_equal(lse, plait_like(lse, -INFINITY));
    return plait_exp(plait_sub(scores, plait_where(sees_none, plait_like(lse, 0), lse)));
}

/* The operands, all with the same leading axes, and the bias with the scores' shape. */
typedef struct {
    plait_tensor queries, keys, values;
    plait_attention_options o;
} attention;

enum { OPERANDS = 3 };

static plait_shape leading_axes(plait_tensor x)
{
    plait_shape shape = plait_shape_of(x);
    shape.rank -= 2;
    return shape;
}

static plait_tensor with_leading_axes(plait_tensor x, plait_shape shape)
{
    shape.dims[shape.rank++] = plait_dim(x, -2);
    shape.dims[shape.rank++] = plait_dim(x, -1);
    return plait_broadcast(x, shape);
}

/* NULL if they fit, and then `batch` has their joint leading axes. */
static const char *misfit(const plait_tensor *x, plait_shape *batch)
{
    *batch = PLAIT_SCALAR;
    for (int i = 0; i < OPERANDS; i++) {
        if (node_of(x[i])->rank < 2)
            return "each needs at least two axes";
        if (!broadcast_shapes(*batch, leading_axes(x[i]), batch))
            return "the leading axes do not broadcast";
    }
    if (plait_dim(x[0], -1) != plait_dim(x[1], -1))
        return "the queries and the keys differ in width";
    return plait_dim(x[1], -2) == plait_dim(x[2], -2) ? NULL : "each key needs one value";
}

static bool read_operands(attention *a, const plait_attention_options *options)
{
    const plait_tensor x[OPERANDS] = {a->queries, a->keys, a->values};
    const plait_dtype dtype = plait_dtype_of(x[0]);
    plait_shape batch;
    if (!graph_accepts("attention", x, OPERANDS))
        return false;
    a->o = *PLAIT_ATTENTION(.scale = 0);
    if (plait_read_options(&a->o, options))
        graph_refuse(x, OPERANDS, PLAIT_E_ARGUMENT, "attention: %s", plait_last_error());
    if (!isfinite(a->o.scale))
        graph_refuse(x, OPERANDS, PLAIT_E_ARGUMENT, "attention: scale is %g, but must be finite",
                     a->o.scale);
    if (!is_float(dtype) || plait_dtype_of(x[1]) != dtype || plait_dtype_of(x[2]) != dtype)
        graph_refuse(x, OPERANDS, PLAIT_E_PRECISION,
                     "attention of %s, %s and %s: all must be f32, or all f64",
                     plait_dtype_name(dtype), plait_dtype_name(plait_dtype_of(x[1])),
                     plait_dtype_name(plait_dtype_of(x[2])));
    const char *cause = misfit(x, &batch);
    if (cause) {
        graph_refuse(x, OPERANDS, PLAIT_E_SHAPE, "attention of %s, %s and %s: %s",
                     shape_format(plait_shape_of(x[0])).text,
                     shape_format(plait_shape_of(x[1])).text,
                     shape_format(plait_shape_of(x[2])).text, cause);
        return false;
    }
    a->queries = with_leading_axes(a->queries, batch);
    a->keys = with_leading_axes(a->keys, batch);
    a->values = with_leading_axes(a->values, batch);
    if (a->o.scale == 0)
        a->o.scale = 1 / sqrt((double)plait_dim(a->keys, -1));
    return plait_valid(a->queries);
}

/* An optional operand in the shape of the scores. */
static plait_tensor over_scores(plait_tensor x, plait_tensor scores)
{
    const plait_tensor both[] = {scores, x};
    return graph_accepts("attention", both, 2) ? plait_broadcast(x, plait_shape_of(scores))
                                               : graph_poison(both, 2);
}

static plait_tensor masked(plait_tensor scores, plait_tensor mask)
{
    return plait_where(over_scores(mask, scores), scores, plait_like(scores, -INFINITY));
}

static plait_tensor is_not_later(plait_tensor scores)
{
    const plait_dtype dtype =
        max64(plait_dim(scores, -2), plait_dim(scores, -1)) > INT32_MAX ? PLAIT_I64 : PLAIT_I32;
    const plait_tensor query = plait_iota(scores.graph, dtype, plait_dim(scores, -2));
    const plait_tensor key = plait_iota(scores.graph, dtype, plait_dim(scores, -1));
    return plait_less_equal(key, plait_reshape(query, PLAIT_SHAPE(-1, 1)));
}

static plait_tensor attend(attention *a)
{
    plait_tensor scores = build_product(NODE_SCORES, 0, a->queries, plait_transpose(a->keys));
    scores = plait_scale(scores, a->o.scale);
    if (a->o.bias.graph) {
        a->o.bias = over_scores(a->o.bias, scores);
        scores = plait_add(scores, a->o.bias);
    }
    if (a->o.mask.graph)
        scores = masked(scores, a->o.mask);
    if (a->o.causal)
        scores = masked(scores, is_not_later(scores));
    return build_product(NODE_ATTENTION, ATTEND_SOFTMAX, scores, a->values);
}

plait_tensor plait_attention(plait_tensor queries, plait_tensor keys, plait_tensor values,
                             const plait_attention_options *options)
{
    attention a = {queries, keys, .values = values};
    if (!read_operands(&a, options))
        return graph_poison((const plait_tensor[]){queries, keys, values}, OPERANDS);
    return attend(&a);
}

/* The queries' gradient is the keys' weighted mean, which the forward pass can give on its way. */
static void lse_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                         plait_tensor *dxs)
{
    const plait_tensor lse = saved[0], scaled = plait_mul(dy, saved[1]);
    const plait_tensor weights = build_softmax(operand_of(lse, 0), lse);
    dxs[0] = plait_mul(operand_of(lse, 1), scaled);
    dxs[1] = plait_matmul(plait_transpose(weights), plait_mul(inputs[0], scaled));
    if (inputs[2].graph)
        dxs[2] = plait_mul(weights, dy);
}

plait_tensor plait_attention_lse(plait_tensor queries, plait_tensor keys,
                                 const plait_attention_options *options)
{
    attention a = {queries, keys, .values = keys};
    if (!read_operands(&a, options))
        return graph_poison((const plait_tensor[]){queries, keys}, 2);
    const plait_tensor lse = build_lse(attend(&a));
    const plait_gradient_rule rule = {
        lse_backward, {a.queries, a.keys, a.o.bias}, {lse, plait_like(lse, a.o.scale)}};
    return plait_custom_gradient(lse, &rule);
}
