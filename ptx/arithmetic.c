/* Scalar operations as instructions. Every float operation names its rounding, which keeps the
 * assembler from fusing it with another. Only OP_EXP is approximate or flushes denormals. */
#include "ptx/builder.h"

#include <math.h>

static const reg none;

static const char *const real_opcodes[OP_COUNT] = {
    [OP_NEG] = "neg",    [OP_ABS] = "abs",       [OP_SQRT] = "sqrt.rn",
    [OP_ADD] = "add.rn", [OP_SUB] = "sub.rn",    [OP_MUL] = "mul.rn",
    [OP_DIV] = "div.rn", [OP_LESS] = "setp.lt",  [OP_LESS_EQUAL] = "setp.le",
    [OP_FMA] = "fma.rn", [OP_EQUAL] = "setp.eq",
};

static const char *const integer_opcodes[OP_COUNT] = {
    [OP_NEG] = "neg",
    [OP_ABS] = "abs",
    [OP_ADD] = "add",
    [OP_SUB] = "sub",
    [OP_MUL] = "mul.lo",
    [OP_DIV] = "div",
    [OP_MAX] = "max",
    [OP_MIN] = "min",
    [OP_FMA] = "mad.lo",
    [OP_LESS] = "setp.lt",
    [OP_LESS_EQUAL] = "setp.le",
    [OP_EQUAL] = "setp.eq",
    [OP_AND] = "and",
    [OP_OR] = "or",
    [OP_XOR] = "xor",
    [OP_SHIFT_LEFT] = "shl",
    [OP_SHIFT_RIGHT] = "shr",
    [OP_MUL_HIGH] = "mul.hi",
};

static bool is_wide(reg x)
{
    return x.type == PLAIT_I64 || x.type == PLAIT_F64;
}

static const char *unsigned_suffix(reg x)
{
    return is_wide(x) ? ".u64" : ".u32";
}

static const char *bits_suffix(reg x)
{
    return x.type == PLAIT_BOOL ? ".pred" : is_wide(x) ? ".b64" : ".b32";
}

static const char *suffix_for(scalar_op op, reg x)
{
    if (op == OP_AND || op == OP_OR || op == OP_XOR || op == OP_SHIFT_LEFT)
        return bits_suffix(x);
    return op == OP_SHIFT_RIGHT || op == OP_MUL_HIGH ? unsigned_suffix(x) : ptx_suffix(x.type);
}

static reg operate(ptx_builder *b, scalar_op op, reg x, reg y, reg z)
{
    const char *opcode = (is_float(x.type) ? real_opcodes : integer_opcodes)[op];
    const plait_dtype result = op_table[op].compares ? PLAIT_BOOL : x.type;
    return ptx_instruction(b, opcode, suffix_for(op, x), result, x, y, z);
}

static reg compare(ptx_builder *b, const char *opcode, reg x, reg y)
{
    return ptx_instruction(b, opcode, ptx_suffix(x.type), PLAIT_BOOL, x, y, none);
}

/* ---- Predicates ---- */

reg ptx_not(ptx_builder *b, reg x)
{
    return x.constant ? ptx_truth(!x.bits)
                      : ptx_instruction(b, "not", ".pred", PLAIT_BOOL, x, none, none);
}

/* Constants fold away, so that a bounds check that is proved costs nothing. */
static reg logic(ptx_builder *b, scalar_op op, reg x, reg y)
{
    if (!x.constant && !y.constant)
        return op != OP_XOR && ptx_same(x, y) ? x : operate(b, op, x, y, none);
    const reg known = x.constant ? x : y, other = x.constant ? y : x;
    if (op == OP_XOR)
        return known.bits ? ptx_not(b, other) : other;
    return known.bits == (op == OP_AND) ? other : known;
}

reg ptx_and(ptx_builder *b, reg x, reg y)
{
    return logic(b, OP_AND, x, y);
}

reg ptx_below(ptx_builder *b, reg x, reg y)
{
    return ptx_instruction(b, "setp.lt", unsigned_suffix(x), PLAIT_BOOL, x, y, none);
}

reg ptx_select(ptx_builder *b, reg condition, reg x, reg y)
{
    if (condition.constant)
        return condition.bits ? x : y;
    if (is_half(x.type))
        return ptx_select_half(b, condition, x, y);
    if (x.type != PLAIT_BOOL)
        return ptx_instruction(b, "selp", ptx_suffix(x.type), x.type, x, y, condition);
    const reg first = ptx_and(b, condition, x);
    return logic(b, OP_OR, first, ptx_and(b, ptx_not(b, condition), y));
}

/* ---- Numbers ---- */

static bool may_be_nan(reg x)
{
    return !x.constant || isnan(ptx_real(x));
}

/* PTX's own max and min drop a NaN, and with .NaN they order the zeros in another way. */
static reg extreme(ptx_builder *b, bool largest, reg x, reg y)
{
    if (!may_be_nan(y))
        return ptx_select(b, compare(b, largest ? "setp.gtu" : "setp.ltu", x, y), x, y);
    reg wins = compare(b, largest ? "setp.gt" : "setp.lt", x, y);
    if (may_be_nan(x))
        wins = logic(b, OP_OR, wins, compare(b, "setp.nan", x, x));
    return ptx_select(b, wins, x, y);
}

/* The planner leaves it only where a narrow type's rounding hides its error. */
static reg rough_exponential(ptx_builder *b, reg x)
{
    const reg log2_e = ptx_constant(PLAIT_F32, scalar_of(PLAIT_F32, M_LOG2E));
    return ptx_instruction(b, "ex2.approx.ftz", ".f32", PLAIT_F32,
                           operate(b, OP_MUL, x, log2_e, none), none, none);
}

reg ptx_unary(ptx_builder *b, scalar_op op, reg x)
{
    if (op == OP_EXP)
        return rough_exponential(b, x);
    if (op == OP_FLOOR)
        return ptx_instruction(b, is_wide(x) ? "cvt.rmi.f64" : "cvt.rmi.f32", ptx_suffix(x.type),
                               x.type, x, none, none);
    return operate(b, op, x, none, none);
}

reg ptx_binary(ptx_builder *b, scalar_op op, reg x, reg y)
{
    if (x.type == PLAIT_BOOL)
        return logic(b, op, x, y);
    if (is_float(x.type) && (op == OP_MAX || op == OP_MIN))
        return extreme(b, op == OP_MAX, x, y);
    if (op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT)
        y = ptx_cast(b, PLAIT_I32, y);
    return operate(b, op, x, y, none);
}

reg ptx_fma(ptx_builder *b, reg x, reg y, reg z)
{
    if (is_float(x.type))
        return operate(b, OP_FMA, x, y, z);
    const bool scales = !ptx_same(y, ptx_integer(x.type, 1));
    if (ptx_same(z, ptx_integer(x.type, 0)))
        return scales ? operate(b, OP_MUL, x, y, none) : x;
    return scales ? operate(b, OP_FMA, x, y, z) : operate(b, OP_ADD, x, z, none);
}

/* With a multiplier of 2^(bits + shift) / divisor, rounded up, the error stays below 1 / divisor
 * for every x whose top bit is clear. */
reg ptx_quotient(ptx_builder *b, reg x, int64_t divisor)
{
    const int shift = 63 - __builtin_clzll((uint64_t)divisor);
    if (divisor & (divisor - 1)) {
        const unsigned __int128 scale = (unsigned __int128)1 << ((is_wide(x) ? 64 : 32) + shift);
        const reg multiplier = ptx_integer(x.type, (int64_t)(scale / (uint64_t)divisor + 1));
        x = operate(b, OP_MUL_HIGH, x, multiplier, none);
    }
    return operate(b, OP_SHIFT_RIGHT, x, ptx_integer(PLAIT_I32, shift), none);
}

reg ptx_advance(ptx_builder *b, reg base, reg position, int size)
{
    const reg stride = ptx_integer(position.type, size);
    if (position.constant && !position.bits)
        return base;
    if (base.type == position.type)
        return ptx_fma(b, position, stride, base);
    return ptx_instruction(b, "mad.wide", ".s32", PLAIT_I64, position, stride, base);
}

reg ptx_offset(ptx_builder *b, reg base, int bytes)
{
    return ptx_advance(b, base, ptx_integer(PLAIT_I32, bytes), 1);
}

reg ptx_lane(ptx_builder *b)
{
    return ptx_binary(b, OP_AND, b->thread, ptx_integer(PLAIT_I32, PTX_WARP - 1));
}

/* ---- Conversions ---- */

static const char *conversion(plait_dtype to, plait_dtype from)
{
    switch (to) {
    case PLAIT_F32:
        return "cvt.rn.f32";
    case PLAIT_F64:
        return from == PLAIT_F32 ? "cvt.f64" : "cvt.rn.f64";
    case PLAIT_I32:
        return is_float(from) ? "cvt.rzi.s32" : "cvt.s32";
    default:
        return is_float(from) ? "cvt.rzi.s64" : "cvt.s64";
    }
}

reg ptx_cast(ptx_builder *b, plait_dtype to, reg x)
{
    if (x.type == to)
        return x;
    if (is_narrow(x.type) || is_narrow(to))
        return is_narrow(to) ? ptx_round(b, to, x) : ptx_widen(b, x);
    if (x.constant && !is_float(x.type))
        return ptx_constant(to, op_evaluate(OP_CAST, x.type, to, &(scalar){.integer = x.bits}));
    if (x.type == PLAIT_BOOL)
        return ptx_select(b, x, ptx_integer(to, 1), ptx_integer(to, 0));
    if (to == PLAIT_BOOL)
        return compare(b, "setp.ne", x, ptx_integer(x.type, 0));
    if (to == PLAIT_U8)
        return ptx_instruction(b, "and", ".b32", to, x, ptx_integer(x.type, UINT8_MAX), none);
    if (x.type == PLAIT_U8)
        return ptx_bitcast(b, to, x);
    return ptx_instruction(b, conversion(to, x.type), ptx_suffix(x.type), to, x, none, none);
}

reg ptx_bitcast(ptx_builder *b, plait_dtype to, reg x)
{
    return x.constant ? ptx_integer(to, x.bits)
                      : ptx_instruction(b, "mov", bits_suffix(x), to, x, none, none);
}
