/* A matrix on the host, which plans read tile by tile. */
#ifndef OPS_CLUSTERING_POINTS_H
#define OPS_CLUSTERING_POINTS_H

#include "ops/job.h"

typedef struct {
    const float *values; /* [count, width] */
    int64_t count, width;
} point_set;

bool accept_points(job *j, const char *name, point_set set);

static inline const float *point_at(point_set set, int64_t row)
{
    return set.values + row * set.width;
}

static inline size_t point_bytes(point_set set, int64_t rows)
{
    return (size_t)(rows * set.width) * sizeof *set.values;
}

/* The f32 input "points", [rows, width]. */
plait_tensor points_input(job *j, point_set set, int64_t rows);
bool bind_points(job *j, point_set set, int64_t start, int64_t rows);
/* Runs the job's plan on every tile. Its output "result" has `row_bytes` for each point. */
bool map_points(job *j, point_set set, int64_t rows, void *results, size_t row_bytes);

#endif
