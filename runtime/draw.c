/* A standalone step includes this file, so it may use nothing but libc and libm. */
#include "runtime/draw.h"

#include <math.h>

enum { PHILOX_WORDS = 4 };

static double horner(const double *coefficients, size_t count, double x)
{
    double sum = coefficients[0];
#pragma GCC unroll 8
    for (size_t i = 1; i < count; i++)
        sum = sum * x + coefficients[i];
    return sum;
}

#define POLYNOMIAL(coefficients, x) horner(coefficients, sizeof(coefficients) / sizeof(double), x)

/* The normal distribution's quantile, to 1.2e-9, by Acklam's rational approximations. It takes one
 * word a value, and 95% of values need no call to libm. */
static double normal_quantile(double p)
{
    static const double centre_top[] = {-3.969683028665376e+01, 2.209460984245205e+02,
                                        -2.759285104469687e+02, 1.383577518672690e+02,
                                        -3.066479806614716e+01, 2.506628277459239e+00};
    static const double centre_bottom[] = {-5.447609879822406e+01, 1.615858368580409e+02,
                                           -1.556989798598866e+02, 6.680131188771972e+01,
                                           -1.328068155288572e+01, 1};
    static const double tail_top[] = {-7.784894002430293e-03, -3.223964580411365e-01,
                                      -2.400758277161838e+00, -2.549732539343734e+00,
                                      4.374664141464968e+00,  2.938163982698783e+00};
    static const double tail_bottom[] = {7.784695709041462e-03, 3.224671290700398e-01,
                                         2.445134137142996e+00, 3.754408661907416e+00, 1};
    const double offset = p - 0.5, tail = 0.5 - fabs(offset), square = offset * offset;
    if (tail >= 0.02425)
        return offset * POLYNOMIAL(centre_top, square) / POLYNOMIAL(centre_bottom, square);
    const double root = sqrt(-2 * log(tail));
    return copysign(POLYNOMIAL(tail_top, root) / POLYNOMIAL(tail_bottom, root), offset);
}

void draw_values(void *data, size_t bytes, size_t size, bool normal, double spread, uint64_t key)
{
    for (size_t first = 0, count = bytes / size; first < count; first += PHILOX_WORDS) {
        const uint64_t counter = first / PHILOX_WORDS;
        uint32_t words[PHILOX_WORDS] = {(uint32_t)counter, (uint32_t)(counter >> 32)};
        philox(key, words);
        for (size_t i = first; i < first + PHILOX_WORDS && i < count; i++) {
            const double p = (words[i - first] + 0.5) * 0x1p-32;
            const double drawn = spread * (normal ? normal_quantile(p) : 2 * p - 1);
            if (size == sizeof(float))
                ((float *)data)[i] = (float)drawn;
            else
                ((double *)data)[i] = drawn;
        }
    }
}
