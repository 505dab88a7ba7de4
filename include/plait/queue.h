/* A queue of the latest keys. Errors stick to the graph, as plait/graph.h describes. */
#ifndef PLAIT_QUEUE_H
#define PLAIT_QUEUE_H

#include "plait/graph.h"

typedef struct {
    size_t size;
    bool empty;     /* it starts with no keys, not with random unit vectors */
    bool read_only; /* for a plan that shares its store with the one that fills the queue */
} plait_queue_options;

#define PLAIT_QUEUE(...) PLAIT_OPTIONS(plait_queue_options, __VA_ARGS__)

/* Gives the keys that the queue held before this step, [capacity, D] with no gradient, and then
 * writes the whole batch's `keys` [N, D] over the oldest. Rows that have had no key yet are zero if
 * the queue starts empty. A step that only reads a queue with no keys fails with QUEUE_EMPTY.
 * State: "keys" [capacity, D], and "count", the keys written so far.
 * QUEUE_CAPACITY if the capacity is below N. */
PLAIT_API plait_tensor plait_queue(plait_scope scope, plait_tensor keys, int64_t capacity,
                                   const plait_queue_options *options);

/* A bool [capacity]: the rows of the queue under `scope` that had been written before this step.
 * It masks a queue that starts empty. */
PLAIT_API plait_tensor plait_queue_filled(plait_scope scope, int64_t capacity);

#endif
