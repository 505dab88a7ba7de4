#include "ops/weights/values.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Reads into the start of `to`, and widens in place. */
static plait_status read_part(plait_store *store, const char *name, plait_dtype stored, double *to,
                              int64_t count, plait_dtype dtype)
{
    const plait_status status =
        plait_store_read(store, name, to, (size_t)count * plait_dtype_size(stored));
    for (int64_t i = count; !status && stored == PLAIT_F32 && i--;) {
        float narrow;
        memcpy(&narrow, (char *)to + (size_t)i * sizeof narrow, sizeof narrow);
        to[i] = narrow;
    }
    const double largest = dtype == PLAIT_F32 ? FLT_MAX : DBL_MAX;
    for (int64_t i = 0; !status && i < count; i++)
        if (!(fabs(to[i]) <= largest))
            return plait_fail(PLAIT_E_NON_FINITE,
                              "element %" PRId64 " of %s is %g, but must be finite in %s", i, name,
                              to[i], plait_dtype_name(dtype));
    return status;
}

plait_status values_read(values *v, plait_store *store, const char *const *names, int count,
                         plait_dtype dtype)
{
    *v = (values){.allocator = plait_store_allocator(store)};
    plait_status status = plait_store_describe(store, names[0], NULL, &v->shape);
    if (status)
        return status;
    const int64_t each = plait_shape_count(v->shape);
    v->bytes = (size_t)(each * count + 1) * sizeof *v->at; /* never 0 */
    if (!(v->at = plait_allocate(v->allocator, v->bytes, 0)))
        return plait_fail(PLAIT_E_MEMORY, "no memory to convert %s", names[0]);
    for (int part = 0; part < count; part++) {
        plait_dtype stored;
        plait_shape shape;
        if ((status = plait_store_describe(store, names[part], &stored, &shape)))
            return status;
        if (!is_float(stored) || !is_float(dtype))
            return plait_fail(PLAIT_E_PRECISION, "%s is %s, but weights must be floating point",
                              names[part], plait_dtype_name(is_float(stored) ? dtype : stored));
        if (!same_shape(shape, v->shape))
            return plait_fail(PLAIT_E_WEIGHT_SHAPE, "%s is %s, but %s is %s", names[part],
                              format_shape(shape).text, names[0], format_shape(v->shape).text);
        if ((status = read_part(store, names[part], stored, v->at + part * each, each, dtype)))
            return status;
    }
    if (count > 1 && !v->shape.rank)
        v->shape = PLAIT_SHAPE(1);
    v->shape.dims[0] *= count;
    return PLAIT_OK;
}

plait_status values_write(values *v, plait_store *store, const char *name, plait_dtype dtype)
{
    const int64_t count = plait_shape_count(v->shape);
    for (int64_t i = 0; dtype == PLAIT_F32 && i < count; i++) {
        const float narrow = (float)v->at[i];
        memcpy((char *)v->at + (size_t)i * sizeof narrow, &narrow, sizeof narrow);
    }
    return plait_store_write(store, name, dtype, v->shape, v->at,
                             (size_t)count * plait_dtype_size(dtype));
}

void values_free(values *v)
{
    plait_release(v->allocator, v->at, v->bytes);
}

plait_status copy_tensor(plait_store *from, const char *name, plait_store *to, const char *new_name,
                         plait_dtype dtype)
{
    values v;
    plait_status status = values_read(&v, from, &name, 1, dtype);
    if (!status)
        status = values_write(&v, to, new_name, dtype);
    values_free(&v);
    return status;
}

bool same_shape(plait_shape a, plait_shape b)
{
    return a.rank == b.rank && memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims) == 0;
}

shape_text format_shape(plait_shape shape)
{
    shape_text s = {"[]"};
    for (int axis = 0; axis < shape.rank; axis++) {
        const size_t used = strlen(s.text) - 1;
        (void)snprintf(s.text + used, sizeof s.text - used, "%s%" PRId64 "]", axis ? "," : "",
                       shape.dims[axis]);
    }
    return s;
}
