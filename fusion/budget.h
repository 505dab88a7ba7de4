/* Fitting a plan into less memory. The step turns where its memory is fullest, which is about where
 * the backward pass starts. What is computed before the turn and used after it may be dropped, and
 * computed again from what was kept. */
#ifndef FUSION_BUDGET_H
#define FUSION_BUDGET_H

#include "fusion/plan.h"

/* One change of mind about one node. */
typedef struct {
    node_id node;
    int64_t bytes; /* the arena that is expected after it */
} saving;

/* Ways to save memory, each on top of those before it, with the best bargains first. They do not
 * depend on the budget. */
typedef struct {
    const plait_graph *graph; /* the plan's */
    bool *late, *kept;        /* for each node; `kept` is as before any saving */
    ARRAY(saving) savings;    /* the last leaves the least */
} savings;

/* Both arenas must have an escape. */
savings find_savings(arena *memory, const plan *p);
/* The graph with the first `count` savings made. */
plait_graph *make_savings(arena *scratch, const savings *s, uint32_t count);

#endif
