/* Hard suppression: the boxes kept so far, held so that it is quick to see whether one of them
 * overlaps a newcomer. */
#ifndef OPS_BOXES_SIEVE_H
#define OPS_BOXES_SIEVE_H

#include "ops/boxes/shortlist.h"

typedef struct {
    uint8_t *cells[CORNERS]; /* the corners on a coarse grid, an array for each */
    candidate *kept;
} sieve;

/* For so many candidates. */
sieve carve_sieve(carver *memory, int64_t count);

/* Leaves in `list`, which is sorted, the first `most` that no kept one of their class overlaps by
 * an IoU above `threshold`. Their indices are into `boxes`. */
void sift(const sieve *s, shortlist *list, const plait_array *boxes, double threshold,
          int64_t most);

#endif
