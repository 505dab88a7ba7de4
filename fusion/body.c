#include "fusion/body.h"

body body_start(arena *memory, kernel *k)
{
    k->indices = index_pool_new(memory);
    ARRAY_PUSH(memory, k->values, (value){.kind = VALUE_NONE});
    return (body){.memory = memory, .kernel = k};
}

static const value *value_at(const body *b, value_id v)
{
    return &b->kernel->values.at[v];
}

plait_dtype body_dtype(const body *b, value_id v)
{
    return value_at(b, v)->dtype;
}

typedef struct {
    const body *b;
    uint8_t pass;
} latest_pass;

static void wait_for(value_id operand, void *context)
{
    latest_pass *latest = context;
    if (value_at(latest->b, operand)->pass > latest->pass)
        latest->pass = value_at(latest->b, operand)->pass;
}

value_id body_add(body *b, value v)
{
    kernel *k = b->kernel;
    latest_pass latest = {b, 0};
    value_visit(k, &v, wait_for, &latest);
    v.pass = latest.pass + (v.kind == VALUE_REDUCE);
    const value_id twin = table_get(&b->ids, &v, sizeof v);
    if (twin)
        return twin;
    ARRAY_PUSH(b->memory, k->values, v);
    table_put(b->memory, &b->ids, arena_copy(b->memory, &v, sizeof v), sizeof v,
              k->values.count - 1);
    k->passes = (int)max64(k->passes, v.pass);
    return k->values.count - 1;
}

static value_id add_constant(body *b, plait_dtype dtype, scalar constant)
{
    return body_add(b, (value){VALUE_CONSTANT, .dtype = (uint8_t)dtype, .constant = constant});
}

value_id body_real(body *b, plait_dtype dtype, double constant)
{
    return add_constant(b, dtype, scalar_of(dtype, constant));
}

value_id body_integer(body *b, plait_dtype dtype, int64_t constant)
{
    const scalar wide = {.integer = constant};
    const scalar narrow = op_evaluate(OP_CAST, PLAIT_I64, dtype, &wide);
    return is_float(dtype) ? body_real(b, dtype, narrow.real) : add_constant(b, dtype, narrow);
}

/* Whether op_evaluate, rounded to the type, gives the bits that a kernel would. */
static bool folds_exactly(scalar_op op, plait_dtype from)
{
    return op < OP_FMA && !(op == OP_CAST && from == PLAIT_I64) && (op != OP_DIV || is_float(from));
}

static value_id add_operation(body *b, scalar_op op, plait_dtype to, value_id x, value_id y,
                              value_id z)
{
    const value v = {VALUE_OP, (uint8_t)op, (uint8_t)to, .in = {x, y, z}};
    const plait_dtype from = body_dtype(b, x);
    bool folds = folds_exactly(op, from);
    scalar operands[COUNT_OF(v.in)] = {{0}};
    for (int i = 0; folds && i < op_table[op].arity; i++) {
        folds = value_at(b, v.in[i])->kind == VALUE_CONSTANT;
        operands[i] = value_at(b, v.in[i])->constant;
    }
    if (!folds)
        return body_add(b, v);
    const scalar result = op_evaluate(op, from, to, operands);
    return is_float(to) ? body_real(b, to, result.real) : add_constant(b, to, result);
}

value_id body_unary(body *b, scalar_op op, value_id x)
{
    return add_operation(b, op, body_dtype(b, x), x, 0, 0);
}

value_id body_binary(body *b, scalar_op op, value_id x, value_id y)
{
    return add_operation(b, op, op_table[op].compares ? PLAIT_BOOL : body_dtype(b, x), x, y, 0);
}

value_id body_fma(body *b, value_id x, value_id y, value_id z)
{
    return add_operation(b, OP_FMA, body_dtype(b, x), x, y, z);
}

value_id body_where(body *b, value_id condition, value_id x, value_id y)
{
    if (value_at(b, condition)->kind == VALUE_CONSTANT)
        return value_at(b, condition)->constant.integer ? x : y;
    return x == y ? x : add_operation(b, OP_WHERE, body_dtype(b, x), condition, x, y);
}

value_id body_convert(body *b, scalar_op op, plait_dtype to, value_id x)
{
    return body_dtype(b, x) == to ? x : add_operation(b, op, to, x, 0, 0);
}

/* ---- Copying ---- */

body_copy body_copy_start(arena *scratch, body *to, const kernel *from)
{
    return (body_copy){to, from, .images = ARENA_NEW(scratch, value_id, from->values.count)};
}

static index_id copy_variable(index_pool *to, const index_expr *variable, void *context)
{
    const body_copy *copy = context;
    uint32_t number = variable->variable;
    if (number == VAR_COLUMN && copy->moves_column)
        return copy->column;
    if (number >= VAR_VALUE)
        number = VAR_VALUE + copy->images[number - VAR_VALUE];
    return index_variable(to, number, variable->high + 1);
}

index_id body_copy_index(body_copy *copy, index_id index)
{
    return index_substitute(copy->to->kernel->indices, copy->from->indices, index, copy_variable,
                            copy);
}

value body_copy_value(body_copy *copy, value_id id)
{
    value v = copy->from->values.at[id];
    for (size_t i = 0; i < COUNT_OF(v.in); i++)
        v.in[i] = copy->images[v.in[i]];
    if (value_has_index(&v))
        v.index = body_copy_index(copy, v.index);
    return v;
}

void body_copy_skeleton(const body_copy *copy)
{
    kernel *k = copy->to->kernel;
    k->contract = copy->from->contract;
    k->scatter = copy->from->scatter;
    k->attention = copy->from->attention;
    const skeleton_values named = kernel_skeleton_values(k);
    for (size_t i = 0; i < COUNT_OF(named.at); i++)
        *named.at[i] = copy->images[*named.at[i]];
}
