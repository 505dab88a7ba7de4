#include "tests/sim/cuda/twins.h"

#define KERNEL(name, argument, result, ulps, expression, ...)                                      \
    extern "C" __global__ void name(result *out, const argument *in, int n)                        \
    {                                                                                              \
        const int i = blockIdx.x * blockDim.x + threadIdx.x;                                       \
        if (i < n) {                                                                               \
            [[maybe_unused]] const argument a = in[i], b = in[n + i], c = in[2 * n + i];           \
            out[i] = expression;                                                                   \
        }                                                                                          \
    }

TWINS(KERNEL, KERNEL)
