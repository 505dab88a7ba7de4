/* Sorting and running sums, as reductions over all pairs. The pairs are never stored. */
#ifndef OPS_AUGMENT_ORDER_H
#define OPS_AUGMENT_ORDER_H

#include "ops/support.h"

/* Along `axis`, the position of the element with rank 0, 1, ..., length - 1; -1 where none has. */
plait_tensor invert_ranks(plait_tensor ranks, int axis, int64_t length);

#endif
