/* A tensor of a store, on the host and in f64. */
#ifndef OPS_WEIGHTS_VALUES_H
#define OPS_WEIGHTS_VALUES_H

#include "ops/support.h"

typedef struct {
    const plait_allocator *allocator;
    plait_shape shape;
    double *at;
    size_t bytes;
} values;

/* Joins `count` tensors of one shape along axis 0. Fails, naming the tensor, unless they are
 * floating point and finite in `dtype`. Free `v` whether or not it succeeds. */
plait_status values_read(values *v, plait_store *store, const char *const *names, int count,
                         plait_dtype dtype);
/* `dtype` is floating point, and the values are spent. */
plait_status values_write(values *v, plait_store *store, const char *name, plait_dtype dtype);
void values_free(values *v);

plait_status copy_tensor(plait_store *from, const char *name, plait_store *to, const char *new_name,
                         plait_dtype dtype);

bool same_shape(plait_shape a, plait_shape b);

typedef struct {
    char text[PLAIT_MAX_AXES * 16];
} shape_text;

/* Such as "[64,3,7,7]". */
shape_text format_shape(plait_shape shape);

#endif
