/* The best of a stream of scored boxes, in order, in time linear in the stream. */
#ifndef OPS_BOXES_SHORTLIST_H
#define OPS_BOXES_SHORTLIST_H

#include "ops/boxes/host.h"

typedef struct {
    double score;
    int32_t index, label; /* which box, and as what */
} candidate;

typedef struct {
    candidate *at, *spare;
    int64_t count, capacity, wanted;
    double floor; /* no use adding a score that is not above this; it rises as the list fills */
} shortlist;

/* For the `wanted` best of at most `total`. */
shortlist carve_shortlist(carver *memory, int64_t total, int64_t wanted);
void shortlist_add(shortlist *list, candidate c);
/* Leaves only the wanted ones, by falling score. Of equal scores, the first to come is first. */
void shortlist_sort(shortlist *list);

#endif
