/* Correctly rounded f32 and f64 arithmetic. The executor sets the host's rounding mode. */
#include "tests/sim/number.h"

typedef uint32_t single_formula(const instruction *in, float a, float b, float c);
typedef uint64_t double_formula(const instruction *in, double a, double b, double c);

INLINE void apply_single(warp *w, const instruction *in, lanes active, single_formula *f)
{
    const uint32_t *a = source(w, in, 0)->low, *b = source(w, in, 1)->low;
    const uint32_t *c = source(w, in, 2)->low;
    values out;
    if (in->is.flags & FTZ)
        EVERY_LANE (i)
            out.low[i] =
                flush(f(in, as_f32(flush(a[i])), as_f32(flush(b[i])), as_f32(flush(c[i]))));
    else
        EVERY_LANE (i)
            out.low[i] = f(in, as_f32(a[i]), as_f32(b[i]), as_f32(c[i]));
    if (in->is.flags & SAT)
        EVERY_LANE (i)
            out.low[i] = f32_bits((float)saturate(as_f32(out.low[i])));
    commit(result(w, in, 0), &out, 32, active);
}

INLINE void apply_double(warp *w, const instruction *in, lanes active, double_formula *f)
{
    const values *a = source(w, in, 0), *b = source(w, in, 1), *c = source(w, in, 2);
    values out;
    EVERY_LANE (i)
        put(&out, i, f(in, as_f64(get(a, i)), as_f64(get(b, i)), as_f64(get(c, i))));
    commit(result(w, in, 0), &out, 64, active);
}

#define FORMULA(name, real, bits, expression)                                                      \
    INLINE bits name(UNUSED const instruction *in, real a, UNUSED real b, UNUSED real c)           \
    {                                                                                              \
        return expression;                                                                         \
    }

#define ARITHMETIC(name, expression)                                                               \
    FORMULA(name##_single, float, uint32_t, f32_bits(expression))                                  \
    FORMULA(name##_double, double, uint64_t, f64_bits(expression))                                 \
    static void name(warp *w, const instruction *in, lanes active)                                 \
    {                                                                                              \
        if (in->type.bits == 32)                                                                   \
            apply_single(w, in, active, name##_single);                                            \
        else                                                                                       \
            apply_double(w, in, active, name##_double);                                            \
    }

#define MATH(function, ...) _Generic(a, float : function##f, double : function)(__VA_ARGS__)

/* -0 is less than +0, and a NaN is dropped unless the instruction says .NaN. */
#define EXTREME(first_wins)                                                                        \
    (in->is.flags & KEEP_NAN && isunordered(a, b) ? a + b : isnan(b) || (first_wins) ? a : b)

// clang-format off
ARITHMETIC(add, a + b)
ARITHMETIC(subtract, a - b)
ARITHMETIC(multiply, a * b)
ARITHMETIC(multiply_add, MATH(fma, a, b, c))
ARITHMETIC(divide, a / b)
ARITHMETIC(reciprocal, 1 / a)
ARITHMETIC(square_root, MATH(sqrt, a))
ARITHMETIC(negate, -a)
ARITHMETIC(absolute, MATH(fabs, a))
ARITHMETIC(copy_sign, MATH(copysign, b, a))
ARITHMETIC(minimum, EXTREME(a < b || (a == b && signbit(a))))
ARITHMETIC(maximum, EXTREME(a > b || (a == b && signbit(b))))
// clang-format on

#define OUTCOME(a, b) ((a) < (b) ? LESS : (a) == (b) ? EQUAL : (a) > (b) ? GREATER : UNORDERED)

static void compare(warp *w, const instruction *in, lanes active)
{
    const values *a = source(w, in, 0), *b = source(w, in, 1);
    const int relation = in->is.relation;
    const bool ftz = in->is.flags & FTZ;
    lanes holds = 0;
    if (in->type.bits == 32)
        EVERY_LANE (i) {
            const float x = as_f32(ftz ? flush(a->low[i]) : a->low[i]);
            const float y = as_f32(ftz ? flush(b->low[i]) : b->low[i]);
            holds |= (lanes)((OUTCOME(x, y) & relation) != 0) << i;
        }
    else
        EVERY_LANE (i)
            holds |= (lanes)((OUTCOME(as_f64(get(a, i)), as_f64(get(b, i))) & relation) != 0) << i;
    commit_comparison(w, in, holds, active);
}

#define PROPERTY(name, expression)                                                                 \
    static void name(warp *w, const instruction *in, lanes active)                                 \
    {                                                                                              \
        lanes holds = 0;                                                                           \
        EACH_BIT (lane, active) {                                                                  \
            const uint64_t bits = get(source(w, in, 0), lane);                                     \
            const double a = in->type.bits == 32 ? as_f32(bits) : as_f64(bits);                    \
            holds |= (lanes)((expression) != 0) << lane;                                           \
        }                                                                                          \
        commit_truth(result(w, in, 0), holds, active);                                             \
    }

PROPERTY(is_finite, isfinite(a))
PROPERTY(is_infinite, isinf(a))
PROPERTY(is_number, !isnan(a))
PROPERTY(is_not_a_number, isnan(a))

#define ROUNDED " rn|rz|rm|rp"
#define RELATIONS "eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan"

const form float_forms[] = {
    {"add" ROUNDED "? ftz? sat? f32", "Ttt", .run = add},
    {"add" ROUNDED "? f64", "Ttt", .run = add},
    {"sub" ROUNDED "? ftz? sat? f32", "Ttt", .run = subtract},
    {"sub" ROUNDED "? f64", "Ttt", .run = subtract},
    {"mul" ROUNDED "? ftz? sat? f32", "Ttt", .run = multiply},
    {"mul" ROUNDED "? f64", "Ttt", .run = multiply},
    {"fma" ROUNDED " ftz? sat? f32", "Tttt", .run = multiply_add},
    {"fma" ROUNDED " f64", "Tttt", .run = multiply_add},
    {"mad" ROUNDED " ftz? sat? f32", "Tttt", .run = multiply_add},
    {"mad" ROUNDED " f64", "Tttt", .run = multiply_add},
    {"div" ROUNDED " ftz? f32", "Ttt", .run = divide},
    {"div" ROUNDED " f64", "Ttt", .run = divide},
    {"rcp" ROUNDED " ftz? f32", "Tt", .run = reciprocal},
    {"rcp" ROUNDED " f64", "Tt", .run = reciprocal},
    {"sqrt" ROUNDED " ftz? f32", "Tt", .run = square_root},
    {"sqrt" ROUNDED " f64", "Tt", .run = square_root},
    {"neg ftz? f32", "Tt", .run = negate},
    {"neg f64", "Tt", .run = negate},
    {"abs ftz? f32", "Tt", .run = absolute},
    {"abs f64", "Tt", .run = absolute},
    {"copysign f32|f64", "Ttt", .run = copy_sign},
    {"min ftz? f32", "Ttt", .run = minimum},
    {"min ftz? NaN f32", "Ttt", minimum, .arch = 80, .version = 70},
    {"min f64", "Ttt", .run = minimum},
    {"max ftz? f32", "Ttt", .run = maximum},
    {"max ftz? NaN f32", "Ttt", maximum, .arch = 80, .version = 70},
    {"max f64", "Ttt", .run = maximum},
    COMPARISON(RELATIONS " ftz? f32", compare),
    COMPARISON(RELATIONS " f64", compare),
    {"testp finite f32|f64", "Pt", .run = is_finite},
    {"testp infinite f32|f64", "Pt", .run = is_infinite},
    {"testp number f32|f64", "Pt", .run = is_number},
    {"testp notanumber f32|f64", "Pt", .run = is_not_a_number},
    {0},
};
