/* Kernels as C with GCC vector extensions. Every arena here must have an escape. */
#ifndef CPU_CPU_H
#define CPU_CPU_H

#include "fusion/kernel.h"

typedef struct {
    const char *name;         /* "avx512", "avx2", "sse2", "neon" or "generic" */
    const char *const *flags; /* all that the compiler needs but its files; ends with NULL */
    int vector_bytes, registers;
    /* Only larger arguments are prefetched. The rest are likely to be in a cache, and asking for
     * them costs more than it saves. */
    int64_t cached_bytes;
    int64_t small_points; /* only a kernel with more repays code that is slower to compile */
} cpu_isa;

/* The best that this machine has, unless PLAIT_CPU_ISA names a lesser one. */
const cpu_isa *cpu_host_isa(void);

kernel_target cpu_target(void);

/* Runs one of a kernel's independent tasks. `scratch` is the thread's own, aligned to 64 bytes. */
typedef void cpu_function(void *const *arguments, const double *parameters, int64_t task,
                          void *scratch);

typedef struct {
    const char *source; /* defines a cpu_function, and needs cpu_prelude before it */
    int64_t tasks;
    size_t scratch_bytes;
} cpu_code;

/* The number, exactly, as a C expression. */
const char *cpu_real(arena *memory, double x);
/* What each translation unit starts with. */
const char *cpu_prelude(arena *memory, const cpu_isa *isa);
/* Every name that the source defines starts with `name`, which is the function's. `threads`
 * steers only choices that change no bit of any result. */
cpu_code cpu_emit(arena *memory, const cpu_isa *isa, int threads, const kernel *k,
                  const char *name);

#endif
