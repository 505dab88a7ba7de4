/* A compiled plan from inside. */
#ifndef RUNTIME_PLAN_H
#define RUNTIME_PLAN_H

#include "plait/plan.h"
#include "runtime/backend.h"

struct plait_plan {
    arena memory;
    const char *device, *warning;
    int threads;
    bool fuse;

    plait_graph *sealed;
    plan *plan; /* on the reference device, NULL until plan_of is called */

    plait_store *store; /* these three are NULL if the plan is only drawn up */
    const backend *backend;
    void *instance;

    backend_job job;
    const void **inputs;
    bool *used; /* for each input: whether a result depends on it */
    bool stepped;

    arena dump;
};

/* The kernels and buffers. The reference device has none, so it shows the CPU's. */
plait_status plan_of(plait_plan *compiled, const plan **result);

#endif
