/* The instruction sets that code is generated for, and what the planner must know of a CPU. */
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"

/* No two operations are contracted into one. */
#define FLAGS(...)                                                                                 \
    (const char *const[])                                                                          \
    {                                                                                              \
        "-std=gnu11", "-O2", "-ffp-contract=off", "-fno-math-errno", "-w", __VA_ARGS__             \
    }

enum { CACHED_BYTES = 2 << 20, SMALL_POINTS = 1 << 17 };

/* Best first. Each one's machines have all that follow it. */
static const cpu_isa isas[] = {
#if defined(__x86_64__)
    {"avx512",
     FLAGS("-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mfma", "-fno-tree-vectorize",
           NULL),
     64, 32, CACHED_BYTES, SMALL_POINTS},
    {"avx2", FLAGS("-mavx2", "-mfma", "-fno-tree-vectorize", NULL), 32, 16, CACHED_BYTES,
     SMALL_POINTS},
    {"sse2", FLAGS(NULL), 16, 16, CACHED_BYTES, SMALL_POINTS},
#elif defined(__aarch64__)
    /* gcc's first scheduling would load a tile's whole left operand early, and spill its sums. */
    {"neon", FLAGS("-fno-schedule-insns", NULL), 16, 32, CACHED_BYTES, SMALL_POINTS},
#endif
    {"generic", FLAGS(NULL), 16, 16, CACHED_BYTES, SMALL_POINTS},
};

static size_t best_isa(void)
{
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 2;
    return !(__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
             __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"));
#else
    return 0;
#endif
}

const cpu_isa *cpu_host_isa(void)
{
    const char *wanted = getenv("PLAIT_CPU_ISA");
    for (size_t i = best_isa(); wanted && i < COUNT_OF(isas); i++)
        if (!strcmp(wanted, isas[i].name))
            return &isas[i];
    return &isas[best_isa()];
}

/* Splitting changes the order of additions, so it aims at a large machine whatever this one is. */
kernel_target cpu_target(void)
{
    return (kernel_target){.workers = 64,
                           .tile_rows = 512,
                           .resident_rows = 512,
                           .chunk_rows = 512,
                           .resident_row = 1 << 14,
                           .parallel_work = 1 << 17,
                           .launch_flops = 1 << 22,
                           .bucket_bytes = 4 << 20,
                           .prologue_cost = 0,
                           .stored_scores = 2,
                           .winograd = 0.75,
                           .overwrites = true};
}
