/* The linear assignment problem: a column of its own for each row, at the least total cost. */
#ifndef OPS_BOXES_ASSIGNMENT_H
#define OPS_BOXES_ASSIGNMENT_H

#include "ops/boxes/host.h"

typedef struct {
    int32_t rows, columns;       /* rows <= columns */
    double *costs;               /* [rows, columns], finite */
    int32_t *column_of, *row_of; /* the answer; -1 for a column that is left over */

    double *row_prices, *column_prices, *distances;
    int32_t *reached_from, *unreached;
} assignment;

/* Room for a problem of at most this size. */
assignment carve_assignment(carver *memory, int64_t rows, int64_t columns);

/* Both may scale the costs. */
void assign_exactly(const assignment *a);
void assign_greedily(const assignment *a);

#endif
