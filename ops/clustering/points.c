#include "ops/clustering/points.h"

#include <inttypes.h>

bool accept_points(job *j, const char *name, point_set set)
{
    if (!accept_at_least(j->root, PLAIT_E_EMPTY, "count", (double)set.count, 1) ||
        !accept_at_least(j->root, PLAIT_E_FEATURE_DIM, "width", (double)set.width, 1) ||
        !accept_range(j->root, PLAIT_E_LIMIT, "count * width",
                      (double)set.count * (double)set.width, 1, (double)PLAIT_MAX_ELEMENTS) ||
        !job_needs(j, name, set.values))
        return false;
    for (int64_t i = 0; i < set.count * set.width; i++)
        if (!isfinite(set.values[i]))
            return REFUSE(j->root, PLAIT_E_NON_FINITE,
                          "%s: element %" PRId64 " of row %" PRId64 " is %g, but must be finite",
                          name, i % set.width, i / set.width, (double)set.values[i]);
    return true;
}

plait_tensor points_input(job *j, point_set set, int64_t rows)
{
    return plait_input(j->graph, "points", PLAIT_F32, PLAIT_SHAPE(rows, set.width));
}

bool bind_points(job *j, point_set set, int64_t start, int64_t rows)
{
    return job_bind(j, "points", point_at(set, start), point_bytes(set, rows));
}

bool map_points(job *j, point_set set, int64_t rows, void *results, size_t row_bytes)
{
    for (int64_t first = 0; first < set.count && job_ok(j); first += rows) {
        const int64_t start = tile_start(first, rows, set.count);
        bind_points(j, set, start, rows);
        job_step(j);
        job_read(j, "result", (char *)results + (size_t)start * row_bytes,
                 (size_t)rows * row_bytes);
    }
    return job_ok(j);
}
