/* exp, log, sin, cos, tanh and erf without branches, each within 3 ulp. f32 and f64 share the
 * formulas and differ in a table, whose polynomials come from tools/fit_polynomials.py. */
#include <math.h>

#include "fusion/term.h"

typedef struct {
    const double *coefficients; /* the constant first */
    size_t count;
} polynomial;

#define POLYNOMIAL(...)                                                                            \
    {                                                                                              \
        (const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__}))                   \
    }

typedef struct {
    plait_dtype real, integer;
    int fraction_bits, bias;
    double ln2[2], half_pi[3];    /* sums of parts, each the rounding error of those before */
    double exp_low, exp_high;     /* where exp has become 0 and infinity */
    double tanh_limit, erf_limit; /* where these have become 1 */
    polynomial exp;               /* (e^r - 1 - r) / r^2 */
    polynomial log;               /* (2 atanh(s) / s - 2) / z, with z = s^2 */
    polynomial sin, cos;          /* (sin(r) / r - 1) / z and (cos(r) - 1) / z, with z = r^2 */
    polynomial erf;               /* log(1 - erf(a)) / a */
} format;

static const format binary32 = {
    .real = PLAIT_F32,
    .integer = PLAIT_I32,
    .fraction_bits = 23,
    .bias = 127,
    .ln2 = {0x1.62e43p-1, -0x1.05c61p-29},
    .half_pi = {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50},
    .exp_low = -104,
    .exp_high = 89,
    .tanh_limit = 10,
    .erf_limit = 4,
    .exp = POLYNOMIAL(0.49999997, 0.166665435, 0.0416675061, 0.00836655591, 0.00138642872),
    .log = POLYNOMIAL(0.666667759, 0.399775565, 0.29872027),
    .sin = POLYNOMIAL(-0.166666538, 0.00833210908, -0.000195083703),
    .cos = POLYNOMIAL(-0.5, 0.0416666456, -0.00138873013, 2.44306648e-05),
    .erf = POLYNOMIAL(-1.12837923, -0.636616051, -0.102817327, 0.0193297453, -0.000216592525,
                      -0.00124415802, 0.000378399796, -4.03631566e-05),
};

static const format binary64 = {
    .real = PLAIT_F64,
    .integer = PLAIT_I64,
    .fraction_bits = 52,
    .bias = 1023,
    .ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56},
    .half_pi = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
    .exp_low = -746,
    .exp_high = 710,
    .tanh_limit = 20,
    .erf_limit = 6,
    .exp = POLYNOMIAL(0.50000000000000056, 0.16666666666666602, 0.041666666666573503,
                      0.008333333333380856, 0.0013888888932454134, 0.0001984126973897294,
                      2.4801504317363561e-05, 2.7557388804173058e-06, 2.7626391037215849e-07,
                      2.5059969063158744e-08),
    .log = POLYNOMIAL(0.66666666666667351, 0.39999999999408675, 0.28571428743942445,
                      0.22222198394196543, 0.18183574535018227, 0.15313768038062001,
                      0.14798975591700655),
    .sin = POLYNOMIAL(-0.16666666666666627, 0.0083333333333211173, -0.00019841269828749439,
                      2.7557313317195265e-06, -2.5050698292275697e-08, 1.5893264947186881e-10),
    .cos = POLYNOMIAL(-0.5, 0.041666666666666588, -0.0013888888888872141, 2.4801587288235321e-05,
                      -2.7557313988682812e-07, 2.0875673314380295e-09, -1.1357032832033595e-11),
    .erf = POLYNOMIAL(-1.1283791670955126, -0.63661977236758982, -0.10277260330135739,
                      0.019128446993807471, 0.0002091948470055621, -0.0016962076270015049,
                      0.00059013224821192123, -2.5903944910472925e-05, -6.4421729777210625e-05,
                      2.9577839807428129e-05, -3.1725819581552466e-06, -3.1298976393925294e-06,
                      2.0346283729498547e-06, -5.6892587814562066e-07, 1.0798045355046578e-08,
                      6.6121639071216163e-08, -3.4716583351153677e-08, 1.080863797299049e-08,
                      -2.367867853065103e-09, 3.7723638516549305e-10, -4.3153343640445622e-11,
                      3.3752345470397142e-12, -1.6202636922643421e-13, 3.6045977965652095e-15),
};

/* ---- Pieces ---- */

static term evaluate(polynomial p, term x)
{
    term sum = real(x, p.coefficients[p.count - 1]);
    for (size_t i = p.count - 1; i-- > 0;)
        sum = multiply_add(sum, x, real(x, p.coefficients[i]));
    return sum;
}

static term bits_of(const format *f, term x)
{
    return convert(OP_BITCAST, f->integer, x);
}

static term from_bits(const format *f, term bits)
{
    return convert(OP_BITCAST, f->real, bits);
}

/* -x if the top bit of `sign` is set, else x. */
static term flip_sign(const format *f, term x, term sign)
{
    const term top = with_integer(OP_AND, sign, width_of(x) == 32 ? INT32_MIN : INT64_MIN);
    return from_bits(f, binary(OP_XOR, bits_of(f, x), top));
}

/* The power of two whose biased exponent is in the low bits of `exponent`. */
static term power_of_two(const format *f, term exponent)
{
    return from_bits(f, with_integer(OP_SHIFT_LEFT, exponent, f->fraction_bits));
}

/* x = n * period + rest, for the nearest whole n. The low bits of `count` hold n + offset. */
typedef struct {
    term count, rest;
} reduction;

static reduction reduce(const format *f, term x, const double *period, size_t parts, int offset)
{
    /* Numbers this large have no fraction, so the addition rounds and leaves n in the low bits. */
    const term rounder = real(x, ldexp(1.5, f->fraction_bits) + offset);
    const term rounded = multiply_add(x, real(x, 1 / (period[0] + period[1])), rounder);
    const term n = binary(OP_SUB, rounded, rounder);
    for (size_t i = 0; i < parts; i++)
        x = multiply_add(n, real(x, -period[i]), x);
    return (reduction){bits_of(f, rounded), x};
}

/* e^x - 1, where e^x is a normal number. */
static term exp_minus_one(const format *f, term x)
{
    const reduction r = reduce(f, x, f->ln2, COUNT_OF(f->ln2), f->bias);
    const term square = binary(OP_MUL, r.rest, r.rest);
    const term small = multiply_add(square, evaluate(f->exp, r.rest), r.rest);
    const term scale = power_of_two(f, r.count);
    return multiply_add(scale, small, with_real(OP_SUB, scale, 1));
}

/* ---- Functions ---- */

static term exponential(const format *f, term x)
{
    const term one = real(x, 1), held = at_most(at_least(x, f->exp_low), f->exp_high);
    const reduction r = reduce(f, held, f->ln2, COUNT_OF(f->ln2), 2 * f->bias);
    const term slope = multiply_add(evaluate(f->exp, r.rest), r.rest, one);
    const term small = multiply_add(slope, r.rest, one);
    /* 2^n comes in two halves that are both normal, so only the last product leaves the range. */
    const term half = with_integer(OP_SHIFT_RIGHT, r.count, 1);
    const term halfway = binary(OP_MUL, small, power_of_two(f, half));
    return binary(OP_MUL, halfway, power_of_two(f, binary(OP_SUB, r.count, half)));
}

/* log(1 + u) = 2 atanh(s) with s = u / (2 + u). As 2s = u - su, the leading term is exact. */
static term log_one_plus(const format *f, term u)
{
    const term s = binary(OP_DIV, u, with_real(OP_ADD, u, 2)), z = binary(OP_MUL, s, s);
    const term negated = unary(OP_NEG, u);
    return multiply_add(s, multiply_add(z, evaluate(f->log, z), negated), u);
}

static term log_of_positive(const format *f, term x)
{
    const double whole = ldexp(1, f->fraction_bits);
    const term denormal = with_real(OP_LESS, x, ldexp(1, 1 - f->bias));
    const term normal = where(denormal, with_real(OP_MUL, x, whole), x);

    /* normal = 2^n * m, with m between sqrt(1/2) and sqrt(2). */
    const term root = bits_of(f, real(x, M_SQRT1_2));
    const term to_one = binary(OP_SUB, bits_of(f, real(x, 1)), root);
    const term bits = binary(OP_ADD, bits_of(f, normal), to_one);
    const term m =
        from_bits(f, binary(OP_ADD, with_integer(OP_AND, bits, (int64_t)whole - 1), root));

    /* Laid into the fraction of `whole`, the exponent is a float without a conversion. */
    const term exponent = with_integer(OP_SHIFT_RIGHT, bits, f->fraction_bits);
    const term laid = from_bits(f, binary(OP_OR, exponent, bits_of(f, real(x, whole))));
    const term usual = real(x, whole + f->bias);
    const term excess = where(denormal, with_real(OP_ADD, usual, f->fraction_bits), usual);
    const term n = binary(OP_SUB, laid, excess);
    return multiply_add(n, real(x, f->ln2[0]), log_one_plus(f, with_real(OP_SUB, m, 1)));
}

static term logarithm(const format *f, term x)
{
    const term finite = log_of_positive(f, x);
    const term positive = where(with_real(OP_LESS, x, INFINITY), finite, x);
    const term other = where(with_real(OP_EQUAL, x, 0), real(x, -INFINITY), real(x, NAN));
    return where(with_real(OP_LESS_EQUAL, x, 0), other, positive);
}

/* sin(|x| + quarters * pi / 2) */
static term turned_sine(const format *f, term x, int quarters)
{
    const reduction turn = reduce(f, unary(OP_ABS, x), f->half_pi, COUNT_OF(f->half_pi), quarters);
    /* For a huge x the rest means nothing, but the result must still be within [-1, 1]. */
    const term r = at_most(at_least(turn.rest, -1), 1), z = binary(OP_MUL, r, r);
    const term cube = binary(OP_MUL, r, z);
    const term sine = multiply_add(cube, evaluate(f->sin, z), r);
    const term cosine = multiply_add(z, evaluate(f->cos, z), real(x, 1));
    const term even = with_integer(OP_EQUAL, with_integer(OP_AND, turn.count, 1), 0);
    const term second_half = with_integer(OP_SHIFT_LEFT, turn.count, width_of(x) - 2);
    return flip_sign(f, where(even, sine, cosine), second_half);
}

static term hyperbolic_tangent(const format *f, term x)
{
    const term a = at_most(unary(OP_ABS, x), f->tanh_limit);
    const term e = exp_minus_one(f, binary(OP_ADD, a, a));
    const term magnitude = binary(OP_DIV, e, with_real(OP_ADD, e, 2));
    return flip_sign(f, magnitude, bits_of(f, x));
}

/* erf(a) = 1 - e^(a * P(a)), which is accurate near 0 and in the tail alike. */
static term error_function(const format *f, term x)
{
    const term a = at_most(unary(OP_ABS, x), f->erf_limit);
    const term e = exp_minus_one(f, binary(OP_MUL, a, evaluate(f->erf, a)));
    const term magnitude = unary(OP_ABS, e);
    return flip_sign(f, magnitude, bits_of(f, x));
}

term elementary(scalar_op op, term x)
{
    const format *f = type_of(x) == PLAIT_F32 ? &binary32 : &binary64;
    switch (op) {
    case OP_EXP:
        return exponential(f, x);
    case OP_LOG:
        return logarithm(f, x);
    case OP_SIN: {
        const term of_magnitude = turned_sine(f, x, 0);
        return flip_sign(f, of_magnitude, bits_of(f, x));
    }
    case OP_COS:
        return turned_sine(f, x, 1);
    case OP_TANH:
        return hyperbolic_tangent(f, x);
    default:
        return error_function(f, x);
    }
}
