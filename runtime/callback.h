/* A host node's function with its arguments laid out, so that a step only has to call it. */
#ifndef RUNTIME_CALLBACK_H
#define RUNTIME_CALLBACK_H

#include "fusion/plan.h"

/* The back end points each array at host memory. */
typedef struct {
    const graph_host *host;
    const char *scope;
    void *scratch;
    int count;                           /* of arrays: the operands, and then the result */
    node_id nodes[HOST_OPERANDS + 1];    /* for each array */
    uint32_t buffers[HOST_OPERANDS + 1]; /* the same, if it is a plan's */
    plait_array arrays[HOST_OPERANDS + 1];
} callback;

callback callback_of_node(arena *memory, const plait_graph *graph, node_id host);
callback callback_of_call(arena *memory, const plan *p, const plan_call *call);

plait_status callback_run(const callback *c);

#endif
