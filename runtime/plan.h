/* A compiled plan from inside. */
#ifndef RUNTIME_PLAN_H
#define RUNTIME_PLAN_H

#include "plait/plan.h"
#include "runtime/backend.h"
#include "runtime/shadows.h"

/* An output's values that are posted and not yet collected, in a ring of slots. */
typedef struct {
    int oldest, count;
    char *slots; /* unless an accelerator keeps them */
} mailbox;

struct plait_plan {
    arena memory;
    const char *device, *detail, *warning;
    plait_compile_options options; /* with the defaults filled in, no `device`, and `tuning` and
                                      `hooks` only at first */

    plait_graph *sealed;
    plait_graph *rounded; /* what the reference device runs instead, if there is a precision */
    plan *plan;           /* on the reference device, NULL until plan_of is called */

    plait_store *store; /* these three are NULL if the plan is only drawn up */
    const backend *backend;
    void *instance;

    backend_job job;
    shadows shadows;
    plait_precision precision; /* never PLAIT_PRECISION_AUTO */
    cuda_selection selection;  /* zeroed unless the plan is for a GPU */
    const void **inputs;
    bool *used; /* for each input: whether a result depends on it */
    bool stepped;
    bool parted;        /* its ranks have all learnt that compiling failed */
    mailbox *mailboxes; /* for each output */
    trace trace;
    profile profile;

    arena dump;
};

/* Plans the graph afresh, as its options say. */
plait_status plan_with_options(const plait_plan *p, kernel_target target, plan **result);
/* The kernels and buffers. The reference device has none, so it shows the CPU's. */
plait_status plan_of(plait_plan *compiled, const plan **result);

#endif
