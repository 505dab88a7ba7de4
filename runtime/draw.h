/* Random initial values. */
#ifndef RUNTIME_DRAW_H
#define RUNTIME_DRAW_H

#include <stdbool.h>

#include "graph/hash.h"

/* Fills `data` with floats of `size` bytes each: normal, or uniform in (-1, 1), times `spread`.
 *
 * Element i is made from word i % 4 of Philox at the counter i / 4. It is worked out in f64
 * whatever the type, so f32 and f64 models start alike. */
void draw_values(void *data, size_t bytes, size_t size, bool normal, double spread, uint64_t key);

#endif
