/* Integer and bitwise arithmetic. */
#include "tests/sim/warp.h"

/* One lane's sources. */
typedef struct {
    type type;
    uint64_t a, b;    /* widened by the type's sign */
    uint64_t c;       /* as it lies in its register */
    uint32_t u, v, w; /* the second, third and fourth, where they are u32 whatever the type */
} operands;

typedef uint64_t formula(operands x);

INLINE operands fetch(const warp *w, const instruction *in, uint32_t lane, type t, int widening)
{
    const values *a = source(w, in, 0), *b = source(w, in, 1), *c = source(w, in, 2);
    return (operands){t,
                      extend(get_bits(a, lane, t.bits), t),
                      extend(get_bits(b, lane, t.bits), t),
                      get_bits(c, lane, t.bits * widening),
                      b->low[lane],
                      c->low[lane],
                      source(w, in, 3)->low[lane]};
}

INLINE void apply(warp *w, const instruction *in, lanes active, formula *f, int widening, type t)
{
    values out;
    EVERY_LANE (lane) {
        const uint64_t y = f(fetch(w, in, lane, t, widening));
        out.low[lane] = (uint32_t)y;
        if (t.bits * widening > 32)
            out.high[lane] = (uint32_t)(y >> 32);
    }
    commit(result(w, in, 0), &out, t.bits * widening, active);
}

/* Calls `function` with a constant type, so that each gets a loop of its own. */
#define FOR_TYPE(t, function, ...)                                                                 \
    ((t).class == SIGNED ? FOR_WIDTH(SIGNED, (t).bits, function, __VA_ARGS__)                      \
                         : FOR_WIDTH(UNSIGNED, (t).bits, function, __VA_ARGS__))
#define FOR_WIDTH(class, bits, function, ...)                                                      \
    ((bits) == 32   ? function(__VA_ARGS__, (type){class, 32})                                     \
     : (bits) == 64 ? function(__VA_ARGS__, (type){class, 64})                                     \
                    : function(__VA_ARGS__, (type){class, 16}))

#define WIDENING(name, widening, expression)                                                       \
    INLINE uint64_t name##_formula(operands x)                                                     \
    {                                                                                              \
        return expression;                                                                         \
    }                                                                                              \
    static void name(warp *w, const instruction *in, lanes active)                                 \
    {                                                                                              \
        FOR_TYPE(in->type, apply, w, in, active, name##_formula, widening);                        \
    }
#define COMMON(name, expression) WIDENING(name, 1, expression)

/* For instructions that are not worth six loops. */
#define RARE(name, expression)                                                                     \
    static void name(warp *w, const instruction *in, lanes active)                                 \
    {                                                                                              \
        EACH_BIT (lane, active) {                                                                  \
            const operands x = fetch(w, in, lane, in->type, 1);                                    \
            UNUSED const bool clamp = in->is.flags & CLAMP;                                        \
            put(result(w, in, 0), lane, expression);                                               \
        }                                                                                          \
    }

INLINE bool less(operands x)
{
    if (x.type.bits == 32)
        return x.type.class == SIGNED ? (int32_t)x.a < (int32_t)x.b : (uint32_t)x.a < (uint32_t)x.b;
    return x.type.class == SIGNED ? (int64_t)x.a < (int64_t)x.b : x.a < x.b;
}

INLINE uint64_t high_product(operands x)
{
    if (x.type.bits < 64)
        return x.a * x.b >> x.type.bits;
    return x.type.class == SIGNED ? (uint64_t)((__int128)(int64_t)x.a * (int64_t)x.b >> 64)
                                  : (uint64_t)((unsigned __int128)x.a * x.b >> 64);
}

/* Division by zero gives all ones, as cards do; the manual leaves it open. */
static uint64_t quotient(operands x)
{
    if (!x.b)
        return UINT64_MAX;
    if (x.type.class != SIGNED)
        return x.a / x.b;
    return x.b == UINT64_MAX ? -x.a : (uint64_t)((int64_t)x.a / (int64_t)x.b);
}

INLINE uint64_t shifted_right(operands x)
{
    if (x.type.class == SIGNED)
        return (uint64_t)((int64_t)x.a >> (x.u < 63 ? x.u : 63));
    return x.u < x.type.bits ? x.a >> x.u : 0;
}

static uint64_t highest_bit(uint64_t a)
{
    return a ? 63U - (unsigned)__builtin_clzll(a) : UINT64_MAX;
}

static uint64_t reversed(operands x)
{
    uint64_t y = 0;
    for (int i = 0; i < x.type.bits; i++)
        y = y << 1 | (x.a >> i & 1);
    return y;
}

static uint64_t extracted(operands x)
{
    const uint32_t length = x.v & 0xff;
    x.u &= 0xff;
    const type field = {x.type.class, (uint8_t)(length < 64 ? length : 64)};
    return length ? extend(shifted_right(x), field) : 0;
}

static uint64_t inserted(operands x)
{
    const uint32_t position = x.v & 0xff;
    if (position >= x.type.bits)
        return x.b;
    const uint64_t field = low_bits(x.w & 0xff) << position;
    return (x.b & ~field) | (x.a << position & field);
}

static uint64_t permuted(operands x)
{
    uint32_t y = 0;
    for (int i = 0; i < 4; i++) {
        const uint32_t selector = x.v >> 4 * i & 15;
        const uint32_t byte = (x.a | x.b << 32) >> 8 * (selector & 7) & 0xff;
        y |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return y;
}

static uint64_t looked_up(operands x)
{
    uint64_t y = 0;
    for (int i = 0; i < 8; i++)
        if (x.w >> i & 1)
            y |= (i & 4 ? x.a : ~x.a) & (i & 2 ? x.b : ~x.b) & (i & 1 ? x.c : ~x.c);
    return y;
}

static uint32_t funnel_count(operands x, bool clamp)
{
    return clamp ? x.v < 32 ? x.v : 32 : x.v & 31;
}

// clang-format off
COMMON(add, x.a + x.b)
COMMON(subtract, x.a - x.b)
COMMON(multiply_add, x.a * x.b + x.c)
COMMON(multiply, x.a * x.b)
COMMON(multiply_high, high_product(x))
WIDENING(multiply_wide, 2, x.a * x.b)
WIDENING(multiply_add_wide, 2, x.a * x.b + x.c)
COMMON(minimum, less(x) ? x.a : x.b)
COMMON(maximum, less(x) ? x.b : x.a)
COMMON(bitwise_and, x.a & x.b)
COMMON(bitwise_or, x.a | x.b)
COMMON(bitwise_xor, x.a ^ x.b)
COMMON(shift_left, x.u < x.type.bits ? x.a << x.u : 0)
COMMON(shift_right, shifted_right(x))
RARE(multiply_add_high, high_product(x) + x.c)
RARE(divide, quotient(x))
RARE(modulo, x.b ? x.a - quotient(x) * x.b : UINT64_MAX)
RARE(negate, -x.a)
RARE(absolute, (int64_t)x.a < 0 ? -x.a : x.a)
RARE(bitwise_not, ~x.a)
RARE(logical_not, !x.a)
RARE(count_ones, (uint64_t)__builtin_popcountll(x.a))
RARE(count_leading_zeros, x.type.bits - 1 - highest_bit(x.a))
RARE(find_bit, highest_bit(x.type.class == SIGNED && (int64_t)x.a < 0 ? ~x.a : x.a))
RARE(find_shift, x.a ? x.type.bits - 1 - highest_bit(x.a) : UINT64_MAX)
RARE(reverse_bits, reversed(x))
RARE(extract_field, extracted(x))
RARE(insert_field, inserted(x))
RARE(permute_bytes, permuted(x))
RARE(look_up_bits, looked_up(x))
RARE(funnel_left, (x.a | x.b << 32) << funnel_count(x, clamp) >> 32)
RARE(funnel_right, (x.a | x.b << 32) >> funnel_count(x, clamp))
// clang-format on

INLINE lanes compare_as(const warp *w, const instruction *in, type t)
{
    lanes below = 0, equal = 0;
    EVERY_LANE (lane) {
        const operands x = fetch(w, in, lane, t, 1);
        below |= (lanes)less(x) << lane;
        equal |= (lanes)(x.a == x.b) << lane;
    }
    const int relation = in->is.relation;
    return (relation & LESS ? below : 0) | (relation & EQUAL ? equal : 0) |
           (relation & GREATER ? ~(below | equal) : 0);
}

static void compare(warp *w, const instruction *in, lanes active)
{
    commit_comparison(w, in, FOR_TYPE(in->type, compare_as, w, in), active);
}

#define INTEGERS " s32|u32|s64|u64|s16|u16"
#define WORDS " b32|b64|b16"

const form integer_forms[] = {
    {"add" INTEGERS, "Ttt", .run = add},
    {"sub" INTEGERS, "Ttt", .run = subtract},
    {"mul lo" INTEGERS, "Ttt", .run = multiply},
    {"mul hi" INTEGERS, "Ttt", .run = multiply_high},
    {"mul wide s32|u32|s16|u16", "Wtt", .run = multiply_wide},
    {"mad lo" INTEGERS, "Tttt", .run = multiply_add},
    {"mad hi" INTEGERS, "Tttt", .run = multiply_add_high},
    {"mad wide s32|u32|s16|u16", "Wttw", .run = multiply_add_wide},
    {"div" INTEGERS, "Ttt", .run = divide},
    {"rem" INTEGERS, "Ttt", .run = modulo},
    {"min" INTEGERS, "Ttt", .run = minimum},
    {"max" INTEGERS, "Ttt", .run = maximum},
    {"neg s32|s64|s16", "Tt", .run = negate},
    {"abs s32|s64|s16", "Tt", .run = absolute},
    {"and" WORDS, "Ttt", .run = bitwise_and},
    {"or" WORDS, "Ttt", .run = bitwise_or},
    {"xor" WORDS, "Ttt", .run = bitwise_xor},
    {"not" WORDS, "Tt", .run = bitwise_not},
    {"cnot" WORDS, "Tt", .run = logical_not},
    {"shl" WORDS, "Ttu", .run = shift_left},
    {"shr" WORDS, "Ttu", .run = shift_right},
    {"shr" INTEGERS, "Ttu", .run = shift_right},
    {"shf l wrap|clamp b32", "Tttu", .run = funnel_left},
    {"shf r wrap|clamp b32", "Tttu", .run = funnel_right},
    {"popc b32|b64", "Ut", .run = count_ones},
    {"clz b32|b64", "Ut", .run = count_leading_zeros},
    {"bfind u32|u64|s32|s64", "Ut", .run = find_bit},
    {"bfind shiftamt u32|u64", "Ut", .run = find_shift},
    {"brev b32|b64", "Tt", .run = reverse_bits},
    {"bfe u32|u64|s32|s64", "Ttuu", .run = extract_field},
    {"bfi b32|b64", "Tttuu", .run = insert_field},
    {"prmt b32", "Tttt", .run = permute_bytes},
    {"lop3 b32", "Ttttu", .run = look_up_bits},
    COMPARISON("eq|ne|lt|le|gt|ge" INTEGERS, compare),
    COMPARISON("lo|ls|hi|hs u32|u64|u16", compare),
    COMPARISON("eq|ne" WORDS, compare),
    {0},
};
