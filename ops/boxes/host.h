/* Boxes and numbers in host memory. */
#ifndef OPS_BOXES_HOST_H
#define OPS_BOXES_HOST_H

#include "ops/boxes/parts.h"

/* Of floats, i32 or i64. */
static inline double element(const plait_array *x, int64_t i)
{
    switch (x->dtype) {
    case PLAIT_F32:
        return ((const float *)x->data)[i];
    case PLAIT_F64:
        return ((const double *)x->data)[i];
    case PLAIT_I32:
        return ((const int32_t *)x->data)[i];
    default:
        return (double)((const int64_t *)x->data)[i];
    }
}

/* A host node's input for an optional tensor. A scalar stands for "none". */
static inline plait_tensor optional_input(plait_scope scope, plait_tensor x)
{
    return is_given(x) ? x : plait_scalar(scope.graph, PLAIT_BOOL, true);
}

static inline bool is_absent(const plait_array *present, int64_t i)
{
    return present->shape.rank > 0 && !((const uint8_t *)present->data)[i];
}

/* Unlike fmin and fmax, these are one instruction. */
static inline double lesser(double a, double b)
{
    return a < b ? a : b;
}

static inline double greater(double a, double b)
{
    return a > b ? a : b;
}

typedef struct {
    double at[CORNERS];
} box;

static inline box box_at(const plait_array *boxes, int64_t i)
{
    if (boxes->dtype == PLAIT_F64)
        return ((const box *)boxes->data)[i];
    const float *at = (const float *)boxes->data + CORNERS * i;
    return (box){{at[X1], at[Y1], at[X2], at[Y2]}};
}

/* BOX or NON_FINITE, for "<kind> <index> of image <image>". */
plait_status check_box(const box *b, const char *kind, int64_t image, int64_t index);

/* These round each operation to `dtype`, so an IoU at a threshold falls on the same side of it as
 * in code that works in that type. The IoU of boxes that do not overlap is 0. */
double box_area(const box *b, plait_dtype dtype);
double shared_area(const box *a, const box *b, plait_dtype dtype);
double box_iou(const box *a, const box *b, plait_dtype dtype);

static inline double rounded(double x, plait_dtype dtype)
{
    return dtype == PLAIT_F32 ? (float)x : x;
}

/* Hands out aligned parts of some memory. With none, it only counts their bytes. */
typedef struct {
    char *memory;
    size_t used;
} carver;

void *carve(carver *c, int64_t count, size_t size);

#endif
