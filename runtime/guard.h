/* Runs code that allocates from an arena without checking. */
#ifndef RUNTIME_GUARD_H
#define RUNTIME_GUARD_H

#include "graph/arena.h"

typedef plait_status guarded_work(arena *memory, void *context);

/* Gives `memory` an escape while `work` runs. If it is taken, the result is a MEMORY error. */
plait_status guard(arena *memory, guarded_work *work, void *context);
/* The same with a new arena, which is then freed. */
plait_status guard_scratch(const plait_allocator *allocator, guarded_work *work, void *context);

#endif
