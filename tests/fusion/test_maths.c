/* What body_map spells out means what op_evaluate says: exactly, or within a few ulp of libm. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "fusion/body.h"
#include "tests/support/check.h"
#include "tests/support/rng.h"

#define MOST_ULPS 3.0

/* ---- Running a body ---- */

/* One operation, whose operands are parameters. */
typedef struct {
    arena memory;
    kernel kernel;
    value_id result;
    scalar *values;
} formula;

/* A `divisor` makes the second operand a constant. */
static void formula_start(formula *f, scalar_op op, plait_dtype from, plait_dtype to,
                          const int64_t *divisor)
{
    *f = (formula){0};
    body b = body_start(&f->memory, &f->kernel);
    value_id operands[3] = {0};
    for (int i = 0; i < op_table[op].arity; i++)
        operands[i] = i == 1 && divisor
                          ? body_integer(&b, from, *divisor)
                          : body_add(&b, (value){VALUE_PARAMETER, .dtype = from, .slot = i});
    f->result = body_map(&b, op, to, operands);
    f->values = ARENA_NEW(&f->memory, scalar, f->kernel.values.count);
}

/* Holds the operation to the restrictions of fusion/kernel.h, and rounds as a kernel does. */
static scalar operate(const formula *f, const value *v)
{
    const scalar in[] = {f->values[v->in[0]], f->values[v->in[1]], f->values[v->in[2]]};
    const plait_dtype from = f->kernel.values.at[v->in[op_table[v->op].arity - 1]].dtype;
    const int bits = 8 * (int)plait_dtype_size(v->dtype);
    const double limit = ldexp(1, bits - 1);
    assert_true(v->op < OP_EXP || v->op > OP_PHILOX);
    if (v->op == OP_SHIFT_LEFT || v->op == OP_SHIFT_RIGHT)
        assert_in_range(in[1].integer, 0, bits - 1);
    if (v->op == OP_CAST && is_float(from) && !is_float(v->dtype))
        assert_true(-limit <= trunc(in[0].real) && in[0].real < limit);
    if (v->op == OP_DIV && !is_float(from)) {
        if (in[1].integer == 0 || (in[1].integer == -1 && in[0].integer == (int64_t)-limit))
            fail_with("a kernel may not divide %" PRId64 " by %" PRId64, in[0].integer,
                      in[1].integer);
        return (scalar){.integer = in[0].integer / in[1].integer};
    }
    if (v->op == OP_FMA && from == PLAIT_F32)
        return (scalar){.real = fmaf((float)in[0].real, (float)in[1].real, (float)in[2].real)};
    const scalar result = op_evaluate(v->op, from, v->dtype, in);
    return v->dtype == PLAIT_F32 ? scalar_of(PLAIT_F32, result.real) : result;
}

static scalar formula_at(formula *f, const scalar *operands)
{
    for (value_id id = 1; id <= f->result; id++) {
        const value *v = &f->kernel.values.at[id];
        f->values[id] = v->kind == VALUE_CONSTANT    ? v->constant
                        : v->kind == VALUE_PARAMETER ? operands[v->slot]
                                                     : operate(f, v);
    }
    return f->values[f->result];
}

/* ---- Elementary functions ---- */

typedef struct {
    const char *name;
    scalar_op op;
    long double (*exact)(long double);
    double reach;    /* of the arguments where the result is neither constant nor trivial */
    double accurate; /* up to this magnitude */
} function;

static const function functions[] = {
    {"exp", OP_EXP, expl, 750, INFINITY},   {"log", OP_LOG, logl, 2, INFINITY},
    {"sin", OP_SIN, sinl, 1e5, 1e5},        {"cos", OP_COS, cosl, 1e5, 1e5},
    {"tanh", OP_TANH, tanhl, 20, INFINITY}, {"erf", OP_ERF, erfl, 6, INFINITY},
};

static double ulps_off(plait_dtype dtype, double actual, long double exact)
{
    const double rounded = scalar_of(dtype, (double)exact).real;
    if (!isfinite(rounded) || exact == 0) /* these must be met, sign and all */
        return isnan(rounded)
                   ? (isnan(actual) ? 0 : INFINITY)
                   : (actual == rounded && !signbit(actual) == !signbit(rounded) ? 0 : INFINITY);
    const int digits = dtype == PLAIT_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    const int lowest = dtype == PLAIT_F32 ? FLT_MIN_EXP : DBL_MIN_EXP;
    const long double ulp = ldexpl(1, (int)max64(ilogbl(exact) + 1, lowest) - digits);
    return isnan(actual) ? INFINITY : (double)(fabsl(actual - exact) / ulp);
}

/* In turn: any bits at all, anywhere in reach, near 1, and where a sine or cosine is nearly 0. */
static double draw_argument(rng *r, const function *fn, plait_dtype dtype, int turn)
{
    const scalar bits = {.integer = (int64_t)rng_bits(r)};
    switch (turn % 5) {
    case 0:
        return op_evaluate(OP_BITCAST, dtype == PLAIT_F32 ? PLAIT_I32 : PLAIT_I64, dtype, &bits)
            .real;
    case 1:
        return rng_uniform(r, -fn->reach, fn->reach);
    case 2:
        return ldexp(rng_uniform(r, -1, 1), (int)rng_between(r, -4, 7));
    case 3:
        return 1 + ldexp(rng_uniform(r, -1, 1), (int)rng_between(r, -50, 0));
    default:
        return M_PI_2 * (double)rng_between(r, -63000, 63000);
    }
}

static double check_at(formula *f, const function *fn, plait_dtype dtype, double argument)
{
    const scalar x = scalar_of(dtype, argument);
    const double y = formula_at(f, &x).real;
    const bool promised = !isfinite(x.real) || fabs(x.real) <= fn->accurate;
    const double off = promised ? ulps_off(dtype, y, fn->exact(x.real)) : 0;
    if (off > MOST_ULPS || (!promised && !(fabs(y) <= 1)))
        fail_with("%s(%a) in %s is %a, not %La", fn->name, x.real, plait_dtype_name(dtype), y,
                  fn->exact(x.real));
    return off;
}

static void check_function(void **state)
{
    static const double corners[] = {0,       INFINITY,     NAN,     1,       FLT_TRUE_MIN, FLT_MIN,
                                     FLT_MAX, DBL_TRUE_MIN, DBL_MIN, DBL_MAX, 88.7228,      88.7229,
                                     103.97,  709.782,      709.783, 745.13};
    const function *fn = *state;
    for (plait_dtype dtype = PLAIT_F32; dtype <= PLAIT_F64; dtype++) {
        if (dtype == PLAIT_F64 && LDBL_MANT_DIG == DBL_MANT_DIG)
            skip();
        formula f;
        formula_start(&f, fn->op, dtype, dtype, NULL);
        for (size_t i = 0; i < 2 * COUNT_OF(corners); i++)
            check_at(&f, fn, dtype, i % 2 ? -corners[i / 2] : corners[i / 2]);
        rng r = {fn->op};
        double worst = 0;
        for (int i = 0, count = sample_or_soak(20000, 5000000); i < count; i++)
            worst = fmax(worst, check_at(&f, fn, dtype, draw_argument(&r, fn, dtype, i)));
        print_message("%s in %s: at worst %.2f ulp\n", fn->name, plait_dtype_name(dtype), worst);
        arena_free(&f.memory);
    }
}

/* ---- Exact operations ---- */

/* clang-format off */
static const int64_t integer_corners[] = {
    0, 1, -1, 2, -2, 3, -3, 7, -7, 31, 32, 33, 63, 64, 65, 255, 256, -256, 1000003,
    INT32_MAX, INT32_MIN, INT32_MIN + 1, UINT32_MAX, INT64_MAX, INT64_MIN, INT64_MIN + 1,
};
static const double real_corners[] = {
    0, -0.0, 0.5, -0.5, 1, -1, 1.5, -1.5, 254.9, 255, 255.5, 256, 1e-40, 1e30, -1e30,
    0x1p31, -0x1p31, 0x1p31 - 0.5, -0x1p31 - 0.5, -0x1p31 + 0.5, 0x1p31 - 128, -0x1p31 - 1,
    0x1p63, -0x1p63, 0x1p63 - 1024, INFINITY, -INFINITY, NAN,
};
/* clang-format on */

static size_t corner_count(plait_dtype dtype)
{
    return is_float(dtype) ? COUNT_OF(real_corners) : COUNT_OF(integer_corners);
}

static scalar corner(plait_dtype dtype, size_t i)
{
    return is_float(dtype)
               ? scalar_of(dtype, real_corners[i])
               : op_evaluate(OP_CAST, PLAIT_I64, dtype, &(scalar){.integer = integer_corners[i]});
}

static void assert_exact(formula *f, scalar_op op, plait_dtype from, plait_dtype to,
                         const scalar *in)
{
    scalar expected = op_evaluate(op, from, to, in);
    if (to == PLAIT_F32)
        expected = scalar_of(to, expected.real);
    const scalar actual = formula_at(f, in);
    if (actual.integer != expected.integer)
        fail_with("%s from %s to %s of %#" PRIx64 ", %#" PRIx64 " is %#" PRIx64 ", not %#" PRIx64,
                  op_table[op].name, plait_dtype_name(from), plait_dtype_name(to), in[0].integer,
                  in[1].integer, actual.integer, expected.integer);
}

static void check_corners(scalar_op op, plait_dtype from, plait_dtype to)
{
    formula f;
    formula_start(&f, op, from, to, NULL);
    const size_t count = corner_count(from);
    for (size_t i = 0; i < count * count; i++)
        assert_exact(&f, op, from, to,
                     (scalar[]){corner(from, i / count), corner(from, i % count)});
    arena_free(&f.memory);
}

TEST(casts_saturate_and_wrap)
{
    for (plait_dtype from = PLAIT_F32; from <= PLAIT_BOOL; from++)
        for (plait_dtype to = PLAIT_F32; to <= PLAIT_BOOL; to++)
            check_corners(OP_CAST, from, to);
}

TEST(integer_operations_have_no_undefined_corner)
{
    for (scalar_op op = OP_ADD; op <= OP_SHIFT_RIGHT; op++)
        for (plait_dtype dtype = PLAIT_I32; dtype <= PLAIT_BOOL; dtype++)
            if (dtype_in(dtype, op_table[op].types))
                check_corners(op, dtype, op_table[op].compares ? PLAIT_BOOL : dtype);
}

TEST(division_by_a_constant_floors)
{
    for (plait_dtype dtype = PLAIT_I32; dtype <= PLAIT_I64; dtype++) {
        for (size_t i = 0; i < corner_count(dtype); i++) {
            const scalar divisor = corner(dtype, i);
            formula f;
            formula_start(&f, OP_DIV, dtype, dtype, &divisor.integer);
            for (size_t j = 0; j < corner_count(dtype); j++)
                assert_exact(&f, OP_DIV, dtype, dtype, (scalar[]){corner(dtype, j), divisor});
            arena_free(&f.memory);
        }
    }
}

TEST(philox_gives_the_defined_bits)
{
    formula f;
    formula_start(&f, OP_PHILOX, PLAIT_I64, PLAIT_I64, NULL);
    rng r = {1};
    for (size_t i = 0; i < 2000; i++) {
        scalar in[3];
        for (size_t j = 0; j < COUNT_OF(in); j++) {
            const uint64_t bits = rng_bits(&r);
            in[j].integer =
                i % 2 ? (int64_t)bits : integer_corners[bits % COUNT_OF(integer_corners)];
        }
        assert_exact(&f, OP_PHILOX, PLAIT_I64, PLAIT_I64, in);
    }
    arena_free(&f.memory);
}

int main(void)
{
    enum { EXACT = 4 };
    struct CMUnitTest tests[EXACT + COUNT_OF(functions)] = {
        cmocka_unit_test(casts_saturate_and_wrap),
        cmocka_unit_test(integer_operations_have_no_undefined_corner),
        cmocka_unit_test(division_by_a_constant_floors),
        cmocka_unit_test(philox_gives_the_defined_bits),
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        tests[EXACT + i] = (struct CMUnitTest){functions[i].name, check_function,
                                               .initial_state = (void *)&functions[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
