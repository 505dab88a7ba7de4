/* Expressions in a, b and c that nvcc compiles for the card, and the C compiler for the host.
 *
 *   SAME(name, argument type, result type, ulps, expression)
 *   PAIR(name, argument type, result type, ulps, the card's expression, the host's)
 *
 * The ulps are CUDA's documented bounds, and what the simulator's worst-case .approx adds. */
#ifndef SIM_TWINS_H
#define SIM_TWINS_H

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define BOTH static __device__
#else
#define BOTH static inline
#endif

BOTH uint32_t collatz_steps(uint64_t n)
{
    uint32_t steps = 0;
    for (; n > 1; steps++)
        n = n & 1 ? 3 * n + 1 : n / 2;
    return steps;
}

BOTH uint32_t common_divisor(uint32_t a, uint32_t b)
{
    while (b) {
        const uint32_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

BOTH uint32_t philox(uint32_t left, uint32_t right, uint32_t key)
{
    for (int round = 0; round < 10; round++, key += 0x9e3779b9) {
        const uint64_t product = (uint64_t)left * 0xd256d193;
        left = (uint32_t)(product >> 32) ^ key ^ right;
        right = (uint32_t)product;
    }
    return left ^ right;
}

/* Indexed at run time, so the array lies in local memory. */
BOTH uint32_t sorted_digits(uint32_t n)
{
    uint8_t digits[8];
    for (int i = 0; i < 8; i++) {
        int at = i;
        for (; at && digits[at - 1] > (n >> 4 * i & 15); at--)
            digits[at] = digits[at - 1];
        digits[at] = n >> 4 * i & 15;
    }
    for (int i = 0; i < 8; i++)
        n = n << 4 | digits[i];
    return n;
}

BOTH uint32_t cases(uint32_t a, uint32_t b, uint32_t c)
{
    for (uint32_t i = 0; i < (c & 7); i++) {
        if (a % 3 == 0) {
            a += b;
            continue;
        }
        if (a % 11 == 5)
            break;
        if (a % 13 == 1)
            return ~b;
        a = a * 5 + i;
    }
    return a;
}

/* Takes x into [-limit, limit], and a NaN to the limit. */
BOTH float within(float x, float limit)
{
    return fmaxf(fminf(x, limit), -limit);
}

// clang-format off
#define TWINS(SAME, PAIR)                                                                          \
    SAME(arithmetic_32, uint32_t, uint32_t, 0, (a + b) * c - (a ^ ~b) + (b | c) * (a & c))         \
    SAME(arithmetic_64, uint64_t, uint64_t, 0, (a + b) * c - (a ^ ~b) + (b | c) * (a & c))         \
    SAME(arithmetic_16, int16_t, int16_t, 0, (int16_t)(a * b + (c >> 3) + a / 7 + (a < c ? b : c))) \
    SAME(arithmetic_8, int8_t, int32_t, 0, a * b + (uint8_t)c % 5 - (a >> 1))                      \
    SAME(divide_u32, uint32_t, uint32_t, 0, a / (b | 1) + c % (a | 1))                             \
    SAME(divide_s32, int32_t, int32_t, 0, a / 2 / (b | 1) ^ c / 2 % (a | 1))                       \
    SAME(divide_u64, uint64_t, uint64_t, 0, a / (b | 1) + c % (a | 1))                             \
    SAME(divide_s64, int64_t, int64_t, 0, a / 2 / (b | 1) ^ c / 2 % (a | 1))                       \
    SAME(divide_by_constants, int32_t, int64_t, 0, a / 7 + (int64_t)(b % 10) + (uint32_t)c / 1000) \
    SAME(divide_64_by_constants, int64_t, uint64_t, 0, (uint64_t)(a / 7) + (uint64_t)b / 12345)    \
    SAME(widen_products, int32_t, int64_t, 0, (int64_t)a * b ^ (int64_t)((uint64_t)(uint32_t)a * (uint32_t)c)) \
    SAME(shifts_32, int32_t, uint32_t, 0, (uint32_t)(a >> (b & 31)) ^ (uint32_t)a << (c & 31) ^ (uint32_t)b >> (c & 31)) \
    SAME(shifts_64, int64_t, uint64_t, 0, (uint64_t)(a >> (b & 63)) ^ (uint64_t)a << (c & 63) ^ (uint64_t)b >> (c & 63)) \
    SAME(rotate, uint32_t, uint32_t, 0, (a << (b & 31) | a >> (-b & 31)) + (c >> 7 | c << 25))     \
    SAME(fields, int32_t, int32_t, 0, (a >> 5 & 0x3ff) + (int8_t)(b >> 8) + (int16_t)c)            \
    SAME(compare_s32, int32_t, int32_t, 0, (a < b) + 2 * (a <= c) + 4 * (b == c) + 8 * (a > c && b >= c)) \
    SAME(compare_u64, uint64_t, int32_t, 0, (a < b) + 2 * (a <= c) + 4 * (b != c) + 8 * (a > c || b >= c)) \
    SAME(compare_f32, float, int32_t, 0, (a < b) + 2 * !(a <= c) + 4 * (b != c) + 8 * (a >= c) + 16 * (a == b)) \
    SAME(compare_f64, double, int32_t, 0, (a < b) + 2 * !(a <= c) + 4 * (b != c) + 8 * !(a > b) + 16 * !!isnan(c)) \
    SAME(clamp_s32, int32_t, int32_t, 0, (a < b ? a : b) > c ? (a < b ? a : b) : c)                \
    SAME(clamp_u64, uint64_t, uint64_t, 0, (a < b ? a : b) > c ? (a < b ? a : b) : c)              \
    SAME(magnitude, int32_t, int32_t, 0, a / 2 < 0 ? -(a / 2) : a / 2)                             \
    SAME(collatz, uint32_t, uint32_t, 0, collatz_steps(a & 0xffff))                                \
    SAME(euclid, uint32_t, uint32_t, 0, common_divisor(a, b))                                      \
    SAME(random_bits, uint32_t, uint32_t, 0, philox(a, b, c))                                      \
    SAME(local_array, uint32_t, uint32_t, 0, sorted_digits(a))                                     \
    SAME(early_exits, uint32_t, uint32_t, 0, cases(a, b, c))                                       \
    SAME(arithmetic_f32, float, float, 0, (a + b) * c - a / b)                                     \
    SAME(arithmetic_f64, double, double, 0, (a + b) * c - a / b)                                   \
    SAME(fused_f32, float, float, 0, fmaf(a, -b, c))                                               \
    SAME(fused_f64, double, double, 0, fma(a, -b, c))                                              \
    SAME(roots, float, double, 0, sqrtf(fabsf(a)) + sqrt((double)b) + 1 / c)                       \
    SAME(extremes, float, float, 0, fminf(a, b) + copysignf(fmaxf(b, c), a) + 1)                   \
    SAME(rounding_f32, float, float, 0, floorf(a) + ceilf(b) + truncf(c) + rintf(a) + roundf(b))   \
    SAME(rounding_f64, double, double, 0, floor(a) + ceil(b) + trunc(c) + rint(a))                 \
    SAME(narrow_float, double, float, 0, (float)a)                                                 \
    SAME(from_s32, int32_t, double, 0, (double)(float)a + (float)(uint32_t)b + (double)c)          \
    SAME(from_u64, uint64_t, double, 0, (double)(float)a + (float)(int64_t)b + (double)c)          \
    SAME(to_integer, float, int64_t, 0, (int32_t)within(a, 1e9f) + (int64_t)within(b, 1e18f) + (uint8_t)fabsf(within(c, 255))) \
    PAIR(exponential, float, float, 4, expf(a), (float)exp(a))                                     \
    PAIR(logarithm, float, float, 1, logf(a), (float)log(a))                                       \
    PAIR(hyperbolic, float, float, 3, tanhf(a), (float)tanh(a))                                    \
    PAIR(error_function, float, float, 3, erff(a), (float)erf(a))                                  \
    PAIR(sine, float, float, 2, sinf(a), (float)sin(a))                                            \
    PAIR(arc_tangent, float, float, 3, atan2f(a, b), (float)atan2(a, b))                           \
    PAIR(power, float, float, 4, powf(a, b), (float)pow(a, b))                                     \
    PAIR(reciprocal_root, float, float, 2, rsqrtf(a), (float)(1 / sqrt(a)))                        \
    SAME(exponential_f64, double, double, 2, exp(a))                                               \
    SAME(logarithm_f64, double, double, 2, log(a))                                                 \
    SAME(error_function_f64, double, double, 3, erf(a))                                            \
    PAIR(count_bits, uint64_t, int32_t, 0, __popcll(a) + 64 * __clz(b | 1) + 4096 * __ffs(c),      \
         __builtin_popcountll(a) + 64 * __builtin_clz((uint32_t)b | 1) + 4096 * __builtin_ffs((int)c)) \
    PAIR(swap_bytes, uint32_t, uint32_t, 0, __byte_perm(a, b, 0x4123), (__builtin_bswap32(a) & 0xffffff) | b << 24) \
    PAIR(high_products, uint64_t, uint64_t, 0, __umul64hi(a, b) ^ __mul64hi(b, c),                 \
         (uint64_t)((unsigned __int128)a * b >> 64) ^ (uint64_t)((__int128)(int64_t)b * (int64_t)c >> 64)) \
    PAIR(saturated, float, float, 0, __saturatef(a), a > 0 ? fminf(a, 1) : 0)
// clang-format on

#endif
