#include "train/check/values.h"

#include <math.h>
#include <stdlib.h>

#include "train/support.h"

static plait_status allocate(values *v, const char *name)
{
    v->count = plait_shape_count(v->shape);
    v->bytes = (size_t)v->count * plait_dtype_size(v->dtype);
    v->data = malloc(v->bytes);
    return v->data ? PLAIT_OK : plait_fail(PLAIT_E_MEMORY, "no memory for a copy of %s", name);
}

plait_status values_of_state(values *v, plait_store *store, const char *name)
{
    *v = (values){0};
    TRY(plait_store_describe(store, name, &v->dtype, &v->shape));
    TRY(allocate(v, name));
    return plait_store_read(store, name, v->data, v->bytes);
}

plait_status values_of_output(values *v, plait_plan *plan, const char *name, plait_dtype dtype,
                              plait_shape shape)
{
    *v = (values){.dtype = dtype, .shape = shape};
    TRY(allocate(v, name));
    return plait_plan_read(plan, name, v->data, v->bytes);
}

bool values_are_real(const values *v)
{
    return v->dtype == PLAIT_F32 || v->dtype == PLAIT_F64;
}

double values_get(const values *v, int64_t position)
{
    switch (v->dtype) {
    case PLAIT_F32:
        return ((const float *)v->data)[position];
    case PLAIT_F64:
        return ((const double *)v->data)[position];
    case PLAIT_I32:
        return ((const int32_t *)v->data)[position];
    case PLAIT_I64:
        return (double)((const int64_t *)v->data)[position];
    default:
        return ((const uint8_t *)v->data)[position];
    }
}

void values_put(const values *v, int64_t position, double x)
{
    switch (v->dtype) {
    case PLAIT_F32:
        ((float *)v->data)[position] = (float)x;
        break;
    case PLAIT_F64:
        ((double *)v->data)[position] = x;
        break;
    case PLAIT_I32:
        ((int32_t *)v->data)[position] = (int32_t)floor(x);
        break;
    case PLAIT_I64:
        ((int64_t *)v->data)[position] = (int64_t)floor(x);
        break;
    default:
        ((uint8_t *)v->data)[position] = (uint8_t)x;
    }
}
