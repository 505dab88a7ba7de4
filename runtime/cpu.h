/* The C text of a plan's kernels, as the CPU back end compiles it. */
#ifndef RUNTIME_CPU_H
#define RUNTIME_CPU_H

#include "cpu/cpu.h"
#include "fusion/plan.h"

typedef struct {
    const char *name;
    cpu_code code;
} cpu_kernel;

/* One for each of the plan's kernels. The arena must have an escape. */
cpu_kernel *cpu_generate(arena *memory, const plan *p, int threads);

#endif
