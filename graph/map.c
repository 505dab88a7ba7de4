/* Elementwise operations. */
#include <math.h>

#include "graph/graph.h"

/* NOLINTBEGIN(clang-analyzer-core.CallAndMessage): it cannot see the arities in op_table */
static bool types_fit(scalar_op op, const plait_tensor *operands)
{
    const op_info *info = &op_table[op];
    const plait_dtype dtype = plait_dtype_of(operands[info->arity - 1]);
    for (int i = 0; i < info->arity; i++) {
        const plait_dtype given = plait_dtype_of(operands[i]);
        const bool condition = op == OP_WHERE && i == 0;
        if (condition && given != PLAIT_BOOL)
            graph_refuse(operands, info->arity, PLAIT_E_PRECISION,
                         "where: the condition is %s, not bool", plait_dtype_name(given));
        else if (!condition && given != dtype)
            graph_refuse(operands, info->arity, PLAIT_E_PRECISION,
                         "%s of %s and %s: the types must agree; cast one", info->name,
                         plait_dtype_name(given), plait_dtype_name(dtype));
    }
    if (!dtype_in(dtype, info->types))
        graph_refuse(operands, info->arity, PLAIT_E_PRECISION, "%s is not defined for %s",
                     info->name, plait_dtype_name(dtype));
    return plait_valid(operands[0]);
}

plait_tensor build_map(scalar_op op, plait_dtype cast_to, const plait_tensor *operands)
{
    const op_info *info = &op_table[op];
    if (!graph_accepts(info->name, operands, info->arity) || !types_fit(op, operands))
        return graph_poison(operands, info->arity);
    plait_shape shape = plait_shape_of(operands[0]);
    for (int i = 1; i < info->arity; i++)
        if (!broadcast_shapes(shape, plait_shape_of(operands[i]), &shape))
            return graph_refuse(operands, info->arity, PLAIT_E_SHAPE,
                                "%s of %s and %s: the shapes do not broadcast", info->name,
                                shape_format(shape).text,
                                shape_format(plait_shape_of(operands[i])).text);
    const plait_dtype dtype = op == OP_CAST    ? cast_to
                              : info->compares ? PLAIT_BOOL
                                               : plait_dtype_of(operands[info->arity - 1]);
    node n = node_blank(NODE_MAP, dtype, shape);
    n.op = (uint8_t)op;
    for (int i = 0; i < info->arity; i++)
        n.in[i] = plait_broadcast(operands[i], shape).id;
    return graph_add(operands[0].graph, &n);
}
/* NOLINTEND(clang-analyzer-core.CallAndMessage) */

#define MAP(op, ...) build_map(op, PLAIT_F32, (const plait_tensor[NODE_OPERANDS]){__VA_ARGS__})
#define UNARY(name, op)                                                                            \
    plait_tensor name(plait_tensor x)                                                              \
    {                                                                                              \
        return MAP(op, x);                                                                         \
    }
#define BINARY(name, op, first, second)                                                            \
    plait_tensor name(plait_tensor first, plait_tensor second)                                     \
    {                                                                                              \
        return MAP(op, first, second);                                                             \
    }

UNARY(plait_neg, OP_NEG)
UNARY(plait_abs, OP_ABS)
UNARY(plait_floor, OP_FLOOR)
UNARY(plait_sqrt, OP_SQRT)
UNARY(plait_exp, OP_EXP)
UNARY(plait_log, OP_LOG)
UNARY(plait_sin, OP_SIN)
UNARY(plait_cos, OP_COS)
UNARY(plait_tanh, OP_TANH)
UNARY(plait_erf, OP_ERF)
BINARY(plait_add, OP_ADD, a, b)
BINARY(plait_sub, OP_SUB, a, b)
BINARY(plait_mul, OP_MUL, a, b)
BINARY(plait_div, OP_DIV, a, b)
BINARY(plait_max, OP_MAX, a, b)
BINARY(plait_min, OP_MIN, a, b)
BINARY(plait_less, OP_LESS, a, b)
BINARY(plait_less_equal, OP_LESS_EQUAL, a, b)
BINARY(plait_equal, OP_EQUAL, a, b)
BINARY(plait_and, OP_AND, a, b)
BINARY(plait_or, OP_OR, a, b)
BINARY(plait_xor, OP_XOR, a, b)
BINARY(plait_shift_left, OP_SHIFT_LEFT, x, count)
BINARY(plait_shift_right, OP_SHIFT_RIGHT, x, count)

plait_tensor plait_fma(plait_tensor a, plait_tensor b, plait_tensor c)
{
    return MAP(OP_FMA, a, b, c);
}

plait_tensor plait_where(plait_tensor condition, plait_tensor a, plait_tensor b)
{
    return MAP(OP_WHERE, condition, a, b);
}

plait_tensor plait_cast(plait_tensor x, plait_dtype dtype)
{
    if (!dtype_in(dtype, TYPES_ANY))
        return graph_refuse(&x, 1, PLAIT_E_PRECISION, "cast: there is no element type %d",
                            (int)dtype);
    if (plait_valid(x) && plait_dtype_of(x) == dtype)
        return x;
    if (dtype != PLAIT_F32 && (is_narrow(dtype) || is_narrow(plait_dtype_of(x))))
        x = plait_cast(x, PLAIT_F32);
    return build_map(OP_CAST, dtype, &x);
}

plait_tensor plait_mod(plait_tensor a, plait_tensor b)
{
    const plait_tensor quotient = plait_div(a, b);
    if (!plait_valid(quotient))
        return quotient;
    return plait_sub(a,
                     plait_mul(b, is_float(plait_dtype_of(a)) ? plait_floor(quotient) : quotient));
}

plait_tensor plait_scale(plait_tensor x, double factor)
{
    return plait_mul(x, plait_like(x, factor));
}

plait_tensor plait_shift(plait_tensor x, double offset)
{
    return plait_add(x, plait_like(x, offset));
}

plait_tensor plait_clamp(plait_tensor x, double low, double high)
{
    if (!(low <= high))
        return graph_refuse(&x, 1, PLAIT_E_ARGUMENT, "clamp: low is %g, but high is %g", low, high);
    return plait_min(plait_max(x, plait_like(x, low)), plait_like(x, high));
}

plait_tensor plait_not(plait_tensor x)
{
    return plait_xor(x, plait_like(x, -1));
}

plait_tensor plait_is_finite(plait_tensor x)
{
    x = plait_cast(x, widened(plait_dtype_of(x)));
    if (!is_float(plait_dtype_of(x)))
        return plait_equal(x, x);
    return plait_less(plait_abs(x), plait_like(x, INFINITY));
}
