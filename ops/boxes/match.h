/* Pairing queries with boxes, for host functions. */
#ifndef OPS_BOXES_MATCH_H
#define OPS_BOXES_MATCH_H

#include "ops/boxes/assignment.h"

typedef struct {
    bool greedy;
    int64_t queries, slots;
    assignment problem; /* its rows are the boxes, or the queries if those are fewer */
    int32_t *boxes;     /* the slots that are present */
} matcher;

/* For costs [..., Q, G]. */
matcher carve_matcher(carver *memory, plait_shape costs);

/* Fills `query_of` [G] and `box_of` [Q] for one image of `costs` [N, Q, G] and `present` [N, G]. */
plait_status match_image(matcher *m, const plait_array *costs, const plait_array *present,
                         int64_t image, int32_t *query_of, int32_t *box_of);

#endif
