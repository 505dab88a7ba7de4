/* Weak stand-ins that make "auto" fall back while there is no emitter. */
#include <stdlib.h>

#include "cpu/cpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN */
__attribute__((weak)) const char *cpu_prelude(arena *memory, const cpu_isa *isa)
{
    setenv("PLAIT_CC", "this build has no CPU emitter", true);
    return "";
}
__attribute__((weak)) cpu_code cpu_emit(arena *m, const cpu_isa *i, int t, const kernel *k, const char *name)
{
    return (cpu_code){.source = ""};
}
/* NOLINTEND */
