/* One training step, written by Plait. See $.h. */
#include "$.h"

#include <math.h>
#include <string.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) ||            \
    defined(__RECIPROCAL_MATH__)
#error "-ffast-math, or a part of it, would change the step's results"
#endif

/* Every rounding is written out, so the compiler must not fuse any. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Weverything"
#else
#pragma GCC optimize("fp-contract=off", "no-math-errno", "no-schedule-insns")
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wparentheses"
#pragma GCC diagnostic ignored "-Wpsabi"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#endif

/* ---- Initial values, and the tensors ---- */

static uint64_t hash_bytes(uint64_t seed, const void *data, size_t bytes);
static void philox(uint64_t key, uint32_t counter[4]);
static void draw_values(void *data, size_t bytes, size_t size, bool normal, double spread,
                        uint64_t key);

static inline void fill(char *data, size_t bytes, const char *element, size_t size)
{
    for (size_t done = 0; done < bytes; done += size)
        memcpy(data + done, element, size);
}

@
bool $_init(void *arena, uint64_t seed)
{
    if (!arena || (uintptr_t)arena % $_ALIGNMENT || !has_instructions())
        return false;
    memset(arena, 0, $_ARENA_BYTES);
    start_states(arena, seed);
    return true;
}

void *$_find(void *arena, const char *name)
{
    for (const $_tensor *tensor = $_tensors; tensor->name; tensor++)
        if (!strcmp(tensor->name, name))
            return (char *)arena + tensor->offset;
    return NULL;
}

static void run_kernels(char *arena);

/* Denormals are flushed to zero during a step, and the caller's mode is then restored. */
void $_run(void *arena)
{
    void (*volatile run)(char *) = run_kernels; /* so that no arithmetic moves out of the call */
#if defined(__SSE2__)
    const unsigned callers = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(0x9fc0);
    run(arena);
    __builtin_ia32_ldmxcsr(callers);
#elif defined(__aarch64__)
    uint64_t callers;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(callers) : "r"(UINT64_C(1) << 24) : "memory");
    run(arena);
    __asm__ volatile("msr fpcr, %0" : : "r"(callers) : "memory");
#else
    run(arena);
#endif
}

/* ---- The kernels ---- */

