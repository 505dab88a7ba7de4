/* The .approx instructions, which are as wrong as the PTX manual allows. The error depends only on
 * the operands, so that a program repeats its results, as it does on a card. */
#include "tests/sim/number.h"

#include <float.h>

/* The spacing of f32 numbers at y. */
static double ulp(double y)
{
    return ldexp(1, (fabs(y) < FLT_MIN ? FLT_MIN_EXP - 1 : ilogb(y)) - (FLT_MANT_DIG - 1));
}

/* The f32 farthest from `exact` but within `bound`, on the side that `noise` picks. */
static float stray(double exact, double bound, uint64_t noise)
{
    const float nearest = (float)exact;
    float far = (float)(noise & 1 ? exact + bound : exact - bound);
    if (fabs(far - exact) > bound)
        far = nextafterf(far, nearest);
    return far;
}

/* The manual gives exact results for zeros, infinities and NaNs. */
static bool is_special(float x)
{
    return x == 0 || !isfinite(x);
}

#define APPROXIMATION(name, exact, bound)                                                          \
    static void name(warp *w, const instruction *in, lanes active)                                 \
    {                                                                                              \
        const bool ftz = in->is.flags & FTZ;                                                       \
        EACH_BIT (lane, active) {                                                                  \
            const uint32_t first = source(w, in, 0)->low[lane];                                    \
            const uint32_t second = in->source_count > 1 ? source(w, in, 1)->low[lane] : 0;        \
            UNUSED const double a = as_f32(ftz ? flush(first) : first),                            \
                                b = as_f32(ftz ? flush(second) : second), y = (exact);             \
            const uint32_t bits =                                                                  \
                f32_bits(is_special((float)a) || is_special((float)y)                              \
                             ? (float)y                                                            \
                             : stray(y, bound, scramble(first | (uint64_t)second << 32)));         \
            result(w, in, 0)->low[lane] = ftz ? flush(bits) : bits;                                \
        }                                                                                          \
    }

/* Past 100 pi the manual promises nothing. */
static double wave_error(double angle)
{
    return fabs(angle) <= 2 * M_PI ? exp2(-20.5) : fabs(angle) <= 100 * M_PI ? exp2(-14.7) : 0.5;
}

// clang-format off
/* NVIDIA's own erf() relies on ex2 of a whole number being exact. */
APPROXIMATION(power_of_two, (float)exp2(a), a == floor(a) ? 0 : fmin(2 * ulp(y), y))
APPROXIMATION(logarithm, log2(a), 0x1p-22 * fmax(1, fabs(y)))
APPROXIMATION(reciprocal, 1 / a, ulp(y))
APPROXIMATION(square_root, sqrt(a), 0x1p-23 * y)
APPROXIMATION(reciprocal_root, 1 / sqrt(a), exp2(-22.9) * y)
APPROXIMATION(sine, sin(a), wave_error(a))
APPROXIMATION(cosine, cos(a), wave_error(a))
APPROXIMATION(hyperbolic_tangent, tanh(a), 0x1p-11 * fabs(y))
APPROXIMATION(divide_quickly, fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b, 2 * ulp(y))
APPROXIMATION(divide_fully, a / b, 2 * ulp(y))
// clang-format on

/* Seeds for Newton's method, which read and write only the upper word. */
#define SEED(name, expression)                                                                     \
    static void name(warp *w, const instruction *in, lanes active)                                 \
    {                                                                                              \
        EACH_BIT (lane, active) {                                                                  \
            const double x = as_f64((uint64_t)source(w, in, 0)->high[lane] << 32);                 \
            const double a = fabs(x) < DBL_MIN ? copysign(0, x) : x, y = (expression);             \
            put(result(w, in, 0), lane,                                                            \
                f64_bits(fabs(y) < DBL_MIN ? copysign(0, y) : y) & ~low_bits(32));                 \
        }                                                                                          \
    }

SEED(reciprocal_seed, 1 / a)
SEED(reciprocal_root_seed, 1 / sqrt(a))

/* The manual states no bound; CUDA's rsqrt(), which is this instruction, is within one ulp. */
static void reciprocal_root_double(warp *w, const instruction *in, lanes active)
{
    EACH_BIT (lane, active) {
        const long double a = as_f64(get(source(w, in, 0), lane));
        put(result(w, in, 0), lane, f64_bits((double)(1 / sqrtl(a))));
    }
}

const form approximate_forms[] = {
    {"ex2 approx ftz? f32", "Tt", .run = power_of_two},
    {"lg2 approx ftz? f32", "Tt", .run = logarithm},
    {"rcp approx ftz? f32", "Tt", .run = reciprocal},
    {"sqrt approx ftz? f32", "Tt", .run = square_root},
    {"rsqrt approx ftz? f32", "Tt", .run = reciprocal_root},
    {"sin approx ftz? f32", "Tt", .run = sine},
    {"cos approx ftz? f32", "Tt", .run = cosine},
    {"tanh approx f32", "Tt", hyperbolic_tangent, .arch = 75, .version = 70},
    {"div approx ftz? f32", "Ttt", .run = divide_quickly},
    {"div full ftz? f32", "Ttt", .run = divide_fully},
    {"rcp approx ftz f64", "Tt", .run = reciprocal_seed},
    {"rsqrt approx ftz f64", "Tt", .run = reciprocal_root_seed},
    {"rsqrt approx f64", "Tt", .run = reciprocal_root_double},
    {0},
};
