/* Arrays of bytes in IDX and .npy files, plain or gzipped. A file is known by its content. */
#ifndef TRAIN_DATA_ARRAY_H
#define TRAIN_DATA_ARRAY_H

#include "plait/base.h"

typedef struct {
    plait_shape shape;
    uint8_t *bytes; /* row-major, from malloc */
} byte_array;

/* The array is not empty. On failure there is nothing to free. */
plait_status array_read(const char *path, byte_array *array);

/* Moves the bytes so that axis i is what was axis order.dims[i]. */
plait_status array_permute(byte_array *array, plait_axes order);

#endif
