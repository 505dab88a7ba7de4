#include "ops/boxes/host.h"

#include <inttypes.h>

plait_status check_box(const box *b, const char *kind, int64_t image, int64_t index)
{
    const double *at = b->at;
    const bool finite =
        isfinite(at[X1]) && isfinite(at[Y1]) && isfinite(at[X2]) && isfinite(at[Y2]);
    if (finite && at[X1] <= at[X2] && at[Y1] <= at[Y2])
        return PLAIT_OK;
    return plait_fail(
        finite ? PLAIT_E_BOX : PLAIT_E_NON_FINITE,
        "%s %" PRId64 " of image %" PRId64 " is (%.9g, %.9g, %.9g, %.9g), but must %s", kind, index,
        image, at[X1], at[Y1], at[X2], at[Y2], finite ? "have x1 <= x2 and y1 <= y2" : "be finite");
}

double box_area(const box *b, plait_dtype dtype)
{
    const double width = rounded(b->at[X2] - b->at[X1], dtype);
    const double height = rounded(b->at[Y2] - b->at[Y1], dtype);
    return rounded(greater(width, 0) * greater(height, 0), dtype);
}

double shared_area(const box *a, const box *b, plait_dtype dtype)
{
    const box shared = {{greater(a->at[X1], b->at[X1]), greater(a->at[Y1], b->at[Y1]),
                         lesser(a->at[X2], b->at[X2]), lesser(a->at[Y2], b->at[Y2])}};
    return box_area(&shared, dtype);
}

double box_iou(const box *a, const box *b, plait_dtype dtype)
{
    const double shared = shared_area(a, b, dtype);
    if (shared == 0)
        return 0;
    const double both = rounded(box_area(a, dtype) + box_area(b, dtype), dtype);
    return rounded(shared / rounded(both - shared, dtype), dtype);
}

void *carve(carver *c, int64_t count, size_t size)
{
    const size_t start = c->used, alignment = sizeof(double);
    c->used += ((size_t)count * size + alignment - 1) / alignment * alignment;
    return c->memory ? c->memory + start : NULL;
}
