/* Spells out the operations of map nodes in the narrower ones that kernels have. */
#include "fusion/term.h"

static const value *value_of(term x)
{
    return &x.b->kernel->values.at[x.id];
}

/* ---- Casts ---- */

/* u8 and bool as i32; anything else as it is. */
static term widen(term x)
{
    return dtype_in(type_of(x), TYPES_NUMBER) ? x : convert(OP_CAST, PLAIT_I32, x);
}

static term is_nonzero(term x)
{
    const term zero = is_float(type_of(x)) ? real(x, 0) : integer(x, 0);
    return with_integer(OP_XOR, binary(OP_EQUAL, x, zero), true);
}

static term saturate_to_byte(term x)
{
    const term zero = real(x, 0), positive = binary(OP_LESS, zero, x);
    const term held = where(positive, at_most(x, UINT8_MAX), zero);
    return convert(OP_CAST, PLAIT_U8, convert(OP_CAST, PLAIT_I32, held));
}

static term saturate(plait_dtype to, term x)
{
    const int64_t most = to == PLAIT_I32 ? INT32_MAX : INT64_MAX;
    const term limit = real(x, to == PLAIT_I32 ? 0x1p31 : 0x1p63);
    const term fits = binary(OP_LESS, unary(OP_ABS, x), limit);
    term whole = convert(OP_CAST, to, where(fits, x, real(x, 0)));
    const term above = binary(OP_LESS_EQUAL, limit, x);
    whole = where(above, integer(whole, most), whole);
    const term below = binary(OP_LESS_EQUAL, x, unary(OP_NEG, limit));
    return where(below, integer(whole, -most - 1), whole);
}

static term cast(plait_dtype to, term x)
{
    if (type_of(x) == to)
        return x;
    if (is_narrow(to) || is_narrow(type_of(x))) /* the other is f32 */
        return convert(OP_CAST, to, x);
    x = widen(x);
    if (to == PLAIT_BOOL)
        return is_nonzero(x);
    if (is_float(type_of(x)) && !is_float(to))
        return to == PLAIT_U8 ? saturate_to_byte(x) : saturate(to, x);
    return convert(OP_CAST, to, to == PLAIT_U8 ? convert(OP_CAST, PLAIT_I32, x) : x);
}

/* ---- Integer division ---- */

/* For a divisor that is neither 0 nor -1. */
static term divide_flooring(term x, term divisor)
{
    const term quotient = binary(OP_DIV, x, divisor);
    const term rest = binary(OP_SUB, x, binary(OP_MUL, quotient, divisor));
    /* Truncation rounded up if what is left has the opposite sign to the divisor. */
    const term negated = unary(OP_NEG, rest);
    const term excess = where(with_integer(OP_LESS, divisor, 0), negated, rest);
    return binary(OP_SUB, quotient, with_integer(OP_SHIFT_RIGHT, excess, width_of(x) - 1));
}

/* Dividing by 0 or by -1 gives what multiplying does. */
static term divide(term x, term divisor)
{
    if (value_of(divisor)->kind == VALUE_CONSTANT) {
        const int64_t known = value_of(divisor)->constant.integer;
        return known >= -1 && known <= 1 ? binary(OP_MUL, x, divisor) : divide_flooring(x, divisor);
    }
    const term halved = with_integer(OP_SHIFT_RIGHT, with_integer(OP_ADD, divisor, 1), 1);
    const term unsafe = with_integer(OP_EQUAL, halved, 0);
    const term quotient = divide_flooring(x, where(unsafe, integer(x, 1), divisor));
    return where(unsafe, binary(OP_MUL, x, divisor), quotient);
}

/* ---- Philox4x32-10 ---- */

enum { PHILOX_ROUNDS = 10 };

typedef struct {
    term low, high;
} halves;

static halves split(term x)
{
    const term low = convert(OP_CAST, PLAIT_I32, x);
    return (halves){low, convert(OP_CAST, PLAIT_I32, with_integer(OP_SHIFT_RIGHT, x, 32))};
}

static term join(halves x)
{
    const term low = with_integer(OP_AND, convert(OP_CAST, PLAIT_I64, x.low), UINT32_MAX);
    return binary(OP_OR, low, with_integer(OP_SHIFT_LEFT, convert(OP_CAST, PLAIT_I64, x.high), 32));
}

/* One half of a round: the new value of a pair of words. */
static halves mix(term factor, uint32_t multiplier, term word, term key)
{
    const term upper = with_integer(OP_MUL_HIGH, factor, (int32_t)multiplier);
    const term mixed = binary(OP_XOR, upper, binary(OP_XOR, word, key));
    return (halves){mixed, with_integer(OP_MUL, factor, (int32_t)multiplier)};
}

static term random_bits(term whole_key, term step, term index)
{
    halves key = split(whole_key), first = split(index), second = split(step);
    for (int round = 1;; round++) {
        const halves next = mix(second.low, 0xcd9e8d57, first.high, key.low);
        if (round == PHILOX_ROUNDS)
            return join(next);
        second = mix(first.low, 0xd2511f53, second.high, key.high);
        first = next;
        key.low = with_integer(OP_ADD, key.low, (int32_t)0x9e3779b9);
        key.high = with_integer(OP_ADD, key.high, (int32_t)0xbb67ae85);
    }
}

/* ---- Every operation ---- */

static term spell_out(scalar_op op, plait_dtype result, const term *in)
{
    switch (op) {
    case OP_CAST:
        return cast(result, in[0]);
    case OP_DIV:
        return is_float(result) ? binary(op, in[0], in[1]) : divide(in[0], in[1]);
    case OP_LESS:
    case OP_LESS_EQUAL:
    case OP_EQUAL: {
        const term left = widen(in[0]);
        return binary(op, left, widen(in[1]));
    }
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT:
        return binary(op, in[0], with_integer(OP_AND, in[1], width_of(in[0]) - 1));
    case OP_FMA:
        return multiply_add(in[0], in[1], in[2]);
    case OP_WHERE:
        return where(in[0], in[1], in[2]);
    case OP_EXP:
    case OP_LOG:
    case OP_SIN:
    case OP_COS:
    case OP_TANH:
    case OP_ERF:
        return elementary(op, in[0]);
    case OP_PHILOX:
        return random_bits(in[0], in[1], in[2]);
    default:
        return op_table[op].arity == 1 ? unary(op, in[0]) : binary(op, in[0], in[1]);
    }
}

value_id body_map(body *b, scalar_op op, plait_dtype result, const value_id *operands)
{
    term in[3] = {{b, 0}, {b, 0}, {b, 0}};
    for (int i = 0; i < op_table[op].arity; i++)
        in[i].id = operands[i];
    return spell_out(op, result, in).id;
}
