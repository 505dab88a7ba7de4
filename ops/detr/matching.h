/* The set loss's host node. It sees the truth anyway, so it also checks it. */
#ifndef OPS_DETR_MATCHING_H
#define OPS_DETR_MATCHING_H

#include "ops/support.h"

typedef struct {
    plait_tensor boxes;   /* [N, G, 4], in pixels */
    plait_tensor classes; /* [N, G] */
    plait_tensor present; /* [N, G] */
} true_objects;

/* i32 [L, N, Q]: each query's box, or -1, for `costs` [L, N, Q, G]. */
plait_tensor match_layers(plait_scope scope, plait_tensor costs, const true_objects *truth,
                          int64_t classes, const plait_match_options *options);

#endif
