/* Algebraic simplification, limited to what changes no bit of any result. */
#include <math.h>

#include "graph/graph.h"

static bool is_constant(plait_tensor x, double value)
{
    const node *n = node_of(x);
    return n->kind == NODE_CONSTANT && n->value.integer == scalar_of(n->dtype, value).integer;
}

/* Only operations that round once, and so give the same bits here as in a kernel. */
static plait_tensor folded(plait_graph *to, const node *n, const plait_tensor *x)
{
    const int arity = op_table[n->op].arity;
    const plait_dtype from = plait_dtype_of(x[arity - 1]);
    bool exact = n->op < OP_FMA && !(n->op == OP_CAST && from == PLAIT_I64);
    scalar values[NODE_OPERANDS];
    for (int i = 0; i < arity; i++) {
        exact = exact && node_of(x[i])->kind == NODE_CONSTANT;
        values[i] = node_of(x[i])->value;
    }
    if (!exact)
        return (plait_tensor){0};
    const scalar result = op_evaluate(n->op, from, n->dtype, values);
    return build_constant(to, n->dtype, node_shape(n),
                          is_float(n->dtype) ? scalar_of(n->dtype, result.real) : result);
}

/* The operand that the operation leaves as it is, if any. Adding 0 is not such: -0 + 0 is 0. */
static plait_tensor unchanged(const node *n, const plait_tensor *x)
{
    const node *first = node_of(x[0]);
    if (n->op == OP_MUL && is_constant(x[0], 1))
        return x[1];
    if ((n->op == OP_MUL || n->op == OP_DIV) && is_constant(x[1], 1))
        return x[0];
    if ((n->op == OP_SUB && is_constant(x[1], 0)) ||
        (n->op == OP_ADD && is_constant(x[1], copysign(0, -1))))
        return x[0];
    if (n->op == OP_NEG && first->kind == NODE_MAP && first->op == OP_NEG)
        return (plait_tensor){x[0].graph, first->in[0]};
    if (n->op == OP_WHERE && (first->kind == NODE_CONSTANT || x[1].id == x[2].id))
        return is_constant(x[0], 1) ? x[1] : x[2];
    return (plait_tensor){0};
}

static plait_tensor without_repeats(plait_tensor x)
{
    const node *n = node_of(x);
    if (n->kind == NODE_CONSTANT)
        return build_constant(x.graph, n->dtype, PLAIT_SCALAR, n->value);
    return n->kind == NODE_EXPAND ? (plait_tensor){x.graph, n->in[0]} : x;
}

static plait_tensor simplify_map(plait_graph *to, const node *n, const plait_tensor *x)
{
    plait_tensor result = folded(to, n, x);
    if (!result.id)
        result = unchanged(n, x);
    if (result.id)
        return result;
    /* Whatever all operands repeat is computed once, and repeated afterwards. */
    const plait_tensor small[] = {without_repeats(x[0]), without_repeats(x[1]),
                                  without_repeats(x[2])};
    return plait_broadcast(build_map(n->op, n->dtype, small), node_shape(n));
}

static plait_tensor simplify(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    (void)context;
    if (old->kind == NODE_MAP)
        return simplify_map(to, old, x);
    if (old->kind == NODE_PAD && is_constant(x[0], 0))
        return plait_broadcast(plait_like(x[0], 0), node_shape(old));
    return graph_keep(to, old, x);
}

plait_graph *graph_simplify(const plait_graph *sealed)
{
    return graph_rewrite(sealed, simplify, NULL);
}
