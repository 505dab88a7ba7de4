/* Weak stand-ins that keep programs linkable while the planner and the back ends are being written.
 * The archive lists this file before its users, so a real definition is always found first. */
#include "cpu/cpu.h"
#include "ptx/ptx.h"
#include "runtime/backend.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define WEAK __attribute__((weak))
/* NOLINTBEGIN */
WEAK plait_status plan_new(const plait_graph *g, const kernel_target *t, bool fuse, plan **result)
{
    return plait_fail(PLAIT_E_NO_COMPILER, "this build has no planner");
}
WEAK void plan_free(plan *p) {}
WEAK void plan_dump_text(const plan *p, text *out) {}
WEAK void plan_dump_json(const plan *p, text *out) {}
WEAK void plan_dump_dot(const plan *p, text *out) {}
WEAK const char *skeleton_name(skeleton kind) { return "?"; }
WEAK kernel_target cpu_target(int threads) { return (kernel_target){0}; }
WEAK const cpu_isa *cpu_host_isa(void) { return NULL; }
WEAK const char *cpu_prelude(arena *memory, const cpu_isa *isa) { return ""; }
WEAK cpu_code cpu_emit(arena *m, const cpu_isa *i, int t, const kernel *k, const char *name) { return (cpu_code){0}; }
/* NOLINTEND */
