/* Values as C. One that is the same in all lanes is a scalar, and any other a vector. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cpu/emitter.h"

const char *memory_type(plait_dtype dtype)
{
    if (is_narrow(dtype))
        return dtype == PLAIT_TF32 ? "i32" : "u16";
    return plait_dtype_name(dtype == PLAIT_BOOL ? PLAIT_U8 : dtype);
}

const char *register_type(plait_dtype dtype)
{
    return plait_dtype_name(dtype_in(dtype, TYPES_NUMBER) ? dtype : PLAIT_I32);
}

static const value *value_at(const emitter *e, value_id id)
{
    return &e->k->values.at[id];
}

static bool varies(const emitter *e, value_id id)
{
    return e->lanes && e->lanes->varies[id];
}

const char *cpu_real(arena *memory, double x)
{
    const char *sign = signbit(x) ? "-" : "";
    if (!isfinite(x))
        return arena_printf(memory, "%s__builtin_%s", sign, isnan(x) ? "nan(\"\")" : "inf()");
    /* An integer times a power of two has no decimal point for a locale to change. */
    int exponent;
    const uint64_t digits = (uint64_t)ldexp(frexp(fabs(x), &exponent), DBL_MANT_DIG);
    const int zeros = digits ? __builtin_ctzll(digits) : DBL_MANT_DIG;
    return arena_printf(memory, "%s0x%" PRIx64 "p%d", sign, digits >> zeros,
                        exponent - DBL_MANT_DIG + zeros);
}

static const char *literal(emitter *e, plait_dtype dtype, scalar x)
{
    if (is_float(dtype))
        return FORMAT(e, "(%s)%s", register_type(dtype), cpu_real(e->memory, x.real));
    return x.integer == INT64_MIN ? "(i64)(1ULL << 63)"
                                  : FORMAT(e, "(%s)%" PRId64, register_type(dtype), x.integer);
}

const char *identity_of(emitter *e, const value *reduction)
{
    return literal(e, reduction->dtype,
                   scalar_of(reduction->dtype, reduction->op == OP_ADD ? 0 : -INFINITY));
}

/* ---- Operations ---- */

static const char *cast(emitter *e, const value *v, const char *x, const char *suffix)
{
    const plait_dtype from = value_at(e, v->in[0])->dtype;
    if (is_narrow(from))
        return FORMAT(e, "widen_%s%s(%s)", plait_dtype_name(from), suffix, x);
    if (is_narrow(v->dtype))
        return FORMAT(e, "round_%s%s(%s)", plait_dtype_name(v->dtype), suffix, x);
    if (from == PLAIT_BOOL)
        return FORMAT(e, "%s & 1", x);
    if (v->dtype == PLAIT_U8)
        return FORMAT(e, "%s & 255", x);
    if (*suffix)
        return FORMAT(e, "CONVERT(%s, %s%s)", x, register_type(v->dtype), suffix);
    return FORMAT(e, "(%s)%s", register_type(v->dtype), x);
}

static bool is_bound(const value *v)
{
    return v->kind == VALUE_CONSTANT && !isnan(v->constant.real);
}

static bool has_bound(const emitter *e, const value *v)
{
    return is_bound(value_at(e, v->in[0])) || is_bound(value_at(e, v->in[1]));
}

/* A maximum or minimum in which only one operand can be NaN needs just one comparison. That is
 * cheapest with the bound first, where it can go unless a tie of zeros would show it. */
static const char *clamp(emitter *e, const value *v, const char *const *x, const char *suffix)
{
    const char *type = FORMAT(e, "%s%s", register_type(v->dtype), suffix);
    const bool second = !is_bound(value_at(e, v->in[0]));
    if (second && value_at(e, v->in[1])->constant.real == 0)
        return FORMAT(e, "where_%s(less_equal_%s(%s, %s), %s, %s)", type, type, x[v->op == OP_MIN],
                      x[v->op == OP_MAX], x[1], x[0]);
    return FORMAT(e, "%s_%s(%s, %s)", v->op == OP_MAX ? "larger" : "smaller", type, x[second],
                  x[!second]);
}

/* Signed overflow is undefined, so integers are added and multiplied as unsigned ones. */
static const char *wrapping(emitter *e, const value *v, const char *const *x, const char *symbol,
                            const char *suffix)
{
    const char *bits = FORMAT(e, "%s%s", register_type(v->dtype) + 1, suffix);
    if (!*x[1])
        return FORMAT(e, "(i%s)%s(u%s)%s", bits, symbol, bits, x[0]);
    return FORMAT(e, "(i%s)((u%s)%s %s (u%s)%s)", bits, bits, x[0], symbol, bits, x[1]);
}

/* `suffix` is empty for a scalar. */
static const char *operation(emitter *e, const value *v, const char *suffix)
{
    static const char *const symbols[OP_COUNT] = {
        [OP_ADD] = "+", [OP_SUB] = "-", [OP_MUL] = "*", [OP_DIV] = "/",
        [OP_AND] = "&", [OP_OR] = "|",  [OP_XOR] = "^",
    };
    const int arity = op_table[v->op].arity;
    const char *x[COUNT_OF(v->in)] = {"", "", ""};
    for (int i = 0; i < arity; i++)
        x[i] = (*suffix ? vector_value : scalar_value)(e, v->in[i]);
    if (v->op == OP_CAST)
        return cast(e, v, x[0], suffix);
    if (v->op == OP_WHERE && !varies(e, v->in[0]))
        return FORMAT(e, "%s ? %s : %s", scalar_value(e, v->in[0]), x[1], x[2]);
    if ((v->op == OP_MAX || v->op == OP_MIN) && is_float(v->dtype) && has_bound(e, v))
        return clamp(e, v, x, suffix);
    if (!is_float(v->dtype) && (v->op == OP_NEG || (v->op >= OP_ADD && v->op <= OP_MUL)))
        return wrapping(e, v, x, arity > 1 ? symbols[v->op] : "-", suffix);
    if (v->op == OP_NEG)
        return FORMAT(e, "-%s", x[0]);
    if (symbols[v->op])
        return FORMAT(e, "%s %s %s", x[0], symbols[v->op], x[1]);
    return FORMAT(e, "%s_%s%s(%s%s%s%s%s)", op_table[v->op].name,
                  register_type(value_at(e, v->in[arity - 1])->dtype), suffix, x[0],
                  arity > 1 ? ", " : "", x[1], arity > 2 ? ", " : "", x[2]);
}

/* ---- Scalars ---- */

static const char *scalar_load_of(emitter *e, const value *v)
{
    const char *element = FORMAT(e, "a%u[%s]%s", v->slot, scalar_index(e, v->index),
                                 v->dtype == PLAIT_BOOL ? " != 0" : "");
    return v->in[0] ? FORMAT(e, "%s ? %s : 0", scalar_value(e, v->in[0]), element) : element;
}

static const char *scalar_definition(emitter *e, const value *v)
{
    switch (v->kind) {
    case VALUE_PARAMETER:
        return FORMAT(e, "parameters[%u]", v->slot);
    case VALUE_INDEX:
        return scalar_index(e, v->index);
    case VALUE_INSIDE:
        return FORMAT(e, "(u64)%s < %" PRId64, scalar_index(e, v->index), v->constant.integer);
    case VALUE_LOAD:
        return scalar_load_of(e, v);
    default:
        return operation(e, v, "");
    }
}

const char *scalar_value(emitter *e, value_id id)
{
    const value *v = value_at(e, id);
    if (v->kind == VALUE_CONSTANT)
        return literal(e, v->dtype, v->constant);
    if (!e->value_depths[id]) {
        line(e, "const %s v%u = %s;", register_type(v->dtype), id, scalar_definition(e, v));
        e->value_depths[id] = e->depth;
    }
    return FORMAT(e, "v%u", id);
}

/* ---- Vectors ---- */

const char *array_address(emitter *e, const char *array)
{
    return FORMAT(e, "%s + (%s - %s + %s)", array, variable_name(e->lanes->variable),
                  e->lanes->first, lane_offset(e));
}

/* Arrays have room for a whole vector beyond their ends. */
const char *array_vector(emitter *e, plait_dtype dtype, const char *array)
{
    return FORMAT(e, "load_%s%s(%s)", register_type(dtype), e->lanes->suffix,
                  array_address(e, array));
}

/* The lanes that may be read, or NULL for all. */
static const char *load_mask(emitter *e, const value *v)
{
    const char *guard = varies(e, v->in[0]) ? vector_value(e, v->in[0]) : NULL;
    if (!e->lanes->partial)
        return guard;
    return guard ? FORMAT(e, "%s & live", guard) : "live";
}

/* What the lanes share goes into the address, so that gathers which differ only in that share the
 * rest of the work. */
static const char *gather_near(emitter *e, const value *v)
{
    const parted_index at = part_index(e, v->index);
    return FORMAT(e, "gather_near_f32v(a%u, %" PRId64 ", %s, %s)", v->slot,
                  e->k->arguments.at[v->slot].elements, at.shared, at.own);
}

static const char *fetch(emitter *e, const value *v)
{
    const char *suffix = e->lanes->suffix, *mask = load_mask(e, v);
    const char *type = FORMAT(e, "%s%s", memory_type(v->dtype), suffix);
    int64_t stride;
    const bool steady = is_steady(e, e->lanes, v->index, &stride);
    if (!steady && !mask && !strcmp(type, "f32v") && is_gathered(e, e->lanes, v->index))
        return gather_near(e, v);
    if (!steady || (mask && stride != 1))
        return FORMAT(e, "gather_%s%s(a%u, %s, %s)", e->wide ? "far_" : "", type, v->slot,
                      vector_index(e, v->index),
                      mask ? mask : FORMAT(e, "splat_i32%s(-1)", suffix));
    const char *address = FORMAT(e, "a%u + %s", v->slot, lane_index(e, v->index, stride));
    if (mask)
        return FORMAT(e, "load_where_%s(%s, %s)", type, address, mask);
    return stride == 1 ? FORMAT(e, "load_%s(%s)", type, address)
                       : FORMAT(e, "load_every_%s(%s, %" PRId64 ")", type, address, stride);
}

static const char *vector_load_of(emitter *e, const value *v)
{
    const char *loaded = fetch(e, v);
    if (v->dtype == PLAIT_BOOL)
        loaded = FORMAT(e, "%s != 0", loaded);
    if (!v->in[0] || varies(e, v->in[0]))
        return loaded;
    return FORMAT(e, "%s ? %s : (%s%s){0}", scalar_value(e, v->in[0]), loaded,
                  register_type(v->dtype), e->lanes->suffix);
}

static const char *vector_definition(emitter *e, const value *v)
{
    const char *suffix = e->lanes->suffix;
    switch (v->kind) {
    case VALUE_INDEX:
        return FORMAT(e, "CONVERT(%s, %s%s)", vector_index(e, v->index), register_type(v->dtype),
                      suffix);
    case VALUE_INSIDE:
        return FORMAT(e, "CONVERT((u%s)%s < %" PRId64 ", i32%s)", index_type(e) + 1,
                      vector_index(e, v->index), v->constant.integer, suffix);
    case VALUE_LOAD:
        return vector_load_of(e, v);
    default:
        return operation(e, v, suffix);
    }
}

static const char *vector_type(emitter *e, value_id id)
{
    return FORMAT(e, "%s%s", register_type(value_at(e, id)->dtype), e->lanes->suffix);
}

/* A value's name in the current way. */
static const char *name_of(emitter *e, char letter, value_id id)
{
    return FORMAT(e, e->lanes->way ? "%c%u_%d" : "%c%u", letter, id, e->lanes->way);
}

static void declare_vector(emitter *e, value_id id)
{
    const value *v = value_at(e, id);
    line(e, "const %s %s = %s;", vector_type(e, id), name_of(e, 'v', id),
         e->arrays[id] ? array_vector(e, v->dtype, e->arrays[id]) : vector_definition(e, v));
}

static void declare_result(emitter *e, value_id id)
{
    line(e, "%s %s = {0};", vector_type(e, id), name_of(e, 'b', id));
}

static void set_result(emitter *e, value_id id)
{
    line(e, "%s = %s;", name_of(e, 'b', id), vector_value(e, id));
}

static void take_result(emitter *e, value_id id)
{
    line(e, "const %s %s = %s;", vector_type(e, id), name_of(e, 'v', id), name_of(e, 'b', id));
    e->value_depths[id] = e->depth;
}

static void in_each_way(emitter *e, void write(emitter *, value_id), const value_id *ids,
                        uint32_t count)
{
    const int current = e->lanes->way;
    for (uint32_t i = 0; i < count; i++)
        for (e->lanes->way = 0; e->lanes->way < e->lanes->ways; e->lanes->way++)
            write(e, ids[i]);
    e->lanes->way = current;
}

/* Declares all the results of a branch. */
static void emit_branch(emitter *e, branch *b)
{
    for (uint32_t i = 0; i < b->needs.count; i++)
        vector_value(e, b->needs.at[i]);
    in_each_way(e, declare_result, b->results.at, b->results.count);
    open_block(e, "if (%s%s)", b->holds ? "" : "!", scalar_value(e, b->condition));
    b->open = true;
    in_each_way(e, set_result, b->results.at, b->results.count);
    b->open = false;
    close_block(e);
    in_each_way(e, take_result, b->results.at, b->results.count);
}

const char *vector_value(emitter *e, value_id id)
{
    branch *home = e->lanes->branches[id];
    if (home && !home->open && !e->value_depths[id])
        emit_branch(e, home);
    if (!varies(e, id))
        return FORMAT(e, "splat_%s(%s%s)", vector_type(e, id),
                      value_at(e, id)->dtype == PLAIT_BOOL ? "-" : "", scalar_value(e, id));
    if (!e->value_depths[id]) {
        in_each_way(e, declare_vector, &id, 1);
        e->value_depths[id] = e->depth;
    }
    return name_of(e, 'v', id);
}
