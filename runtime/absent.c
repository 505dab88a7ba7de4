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
WEAK const ptx_architecture ptx_architectures[PTX_ARCHITECTURES] = {{0}};
WEAK bool ptx_supports(int sm) { return false; }
WEAK kernel_target ptx_target(int sm) { return (kernel_target){0}; }
WEAK ptx_module ptx_module_start(arena *memory, int sm) { return (ptx_module){0}; }
WEAK uint32_t ptx_module_add(ptx_module *m, const kernel *const *k, uint32_t count) { return 0; }
static plait_status no_cuda(int number, void **self, kernel_target *target)
{
    return plait_fail(PLAIT_E_NO_DEVICE, "this build has no CUDA back end");
}
WEAK const backend cuda_backend = {.open = no_cuda};
/* NOLINTEND */
