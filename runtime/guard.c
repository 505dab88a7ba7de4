#include "runtime/guard.h"

plait_status guard(arena *memory, guarded_work *work, void *context)
{
    jmp_buf escape, *const outer = memory->escape;
    if (setjmp(escape)) {
        memory->escape = outer;
        return plait_fail(PLAIT_E_MEMORY, "out of host memory");
    }
    memory->escape = &escape;
    const plait_status status = work(memory, context);
    memory->escape = outer;
    return status;
}

plait_status guard_scratch(const plait_allocator *allocator, guarded_work *work, void *context)
{
    arena scratch = {.allocator = allocator_copy(allocator)};
    const plait_status status = guard(&scratch, work, context);
    arena_free(&scratch);
    return status;
}
