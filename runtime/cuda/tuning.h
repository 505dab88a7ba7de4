/* A tuning file: the choices that were fastest on one card. docs/tensor-cores.md gives its format.
 * Every arena here must have an escape. */
#ifndef RUNTIME_CUDA_TUNING_H
#define RUNTIME_CUDA_TUNING_H

#include "ptx/ptx.h"

typedef struct {
    const char *kernel; /* its tuning_name */
    ptx_choice choice;
} tuning_entry;

typedef struct {
    const char *card, *release;
    int sm;
    ARRAY(tuning_entry) entries;
    table positions; /* from 1 */
} tuning;

/* A product's sizes, and a hash of all that it computes. */
const char *tuning_name(arena *memory, const kernel *k);
const char *tuning_describe(arena *memory, ptx_choice choice);

/* NULL if it has none for that name. */
const ptx_choice *tuning_find(const tuning *t, const char *name);
/* Adds or replaces. The name is not copied. */
void tuning_put(arena *memory, tuning *t, const char *name, ptx_choice choice);

/* Fails with IO, FORMAT, VERSION or LIMIT. */
plait_status tuning_read(arena *memory, const char *path, tuning *result);
/* Replaces the file in one step. */
plait_status tuning_write(const tuning *t, const char *path);

#endif
