/* Threads that stay ready to share out independent tasks. */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include "plait/base.h"

typedef struct pool pool;

/* `thread` is below the pool's size, and no two tasks run with the same one at once. */
typedef void pool_task(const void *context, uint32_t task, int thread);

/* `threads` counts the caller, which is thread 0. `allocator` must outlive the pool. */
plait_status pool_new(int threads, const plait_allocator *allocator, pool **result);
void pool_free(pool *p);

/* Runs tasks [0, count) and waits for them. Each thread starts on its own contiguous share, so
 * that it meets the same data from run to run, and then helps the others. Allocates nothing. */
void pool_run(pool *p, pool_task *task, const void *context, uint32_t count);

/* The floating-point mode of tasks: round to nearest, trap nothing, and flush denormals to zero.
 * The pool's own threads are always in it; the caller enters it for as long as it needs to. */
typedef uint64_t float_mode;
float_mode float_mode_enter(void);
void float_mode_restore(float_mode previous);

#endif
