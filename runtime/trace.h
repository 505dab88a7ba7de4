/* When each launch of a few steps began and ended. */
#ifndef RUNTIME_TRACE_H
#define RUNTIME_TRACE_H

#include "fusion/plan.h"

/* By host_nanoseconds. */
typedef struct {
    int64_t start, end;
} trace_span;

typedef struct {
    const plan *plan;
    int64_t capacity; /* in steps; 0 if nothing is traced */
    int64_t steps;    /* that the plan has taken, traced or not */
    int64_t origin;
    trace_span *spans;
} trace;

/* The arena must have an escape. */
trace trace_start(arena *memory, const plan *p, int steps);

/* Where to put the coming step's spans, one for each launch; NULL if it is not traced. The first
 * step is not, as it pays for page faults and uploads. */
static inline trace_span *trace_next_step(const trace *t)
{
    const bool traced = t->steps >= 1 && t->steps <= t->capacity;
    return traced ? t->spans + (t->steps - 1) * t->plan->launches.count : NULL;
}

/* In Chrome's trace format, which Perfetto reads. */
plait_status trace_write(const trace *t, const char *device, const char *path);

#endif
