/* The store: one named copy of every weight, statistic and counter, shared by any number of plans.
 *
 * A store and its plans are used by one thread at a time. A plan keeps its store alive, so they
 * may be freed in any order. While a plan keeps a freed store alive, any use of the store's handle
 * is an ARGUMENT error; after that the handle dangles.
 *
 * A name that the store lacks is ARGUMENT, a buffer of another size LENGTH, and a type or shape
 * that differs from the stored one WEIGHT_SHAPE. Data is copied in and out.
 */
#ifndef PLAIT_STORE_H
#define PLAIT_STORE_H

#include "plait/base.h"

typedef struct plait_store plait_store;

/* `seed` keys initial values and every random draw. It is kept as the i64 scalar "seed". */
PLAIT_API plait_status plait_store_new(uint64_t seed, plait_store **store);
/* The same, with the allocator for the store, its tensors, and saving and loading it. */
PLAIT_API plait_status plait_store_new_with(uint64_t seed, const plait_allocator *allocator,
                                            plait_store **store);
PLAIT_API void plait_store_free(plait_store *store);
/* For plait_allocate. It lives as long as the store. */
PLAIT_API const plait_allocator *plait_store_allocator(const plait_store *store);

/* Tensors are listed in the order they were added. A name lives as long as the store; past the
 * end it is NULL. */
PLAIT_API size_t plait_store_count(const plait_store *store);
PLAIT_API const char *plait_store_name(const plait_store *store, size_t position);
/* Either result may be NULL. Fails with ARGUMENT if there is no such tensor. */
PLAIT_API plait_status plait_store_describe(const plait_store *store, const char *name,
                                            plait_dtype *dtype, plait_shape *shape);

/* `bytes` must be the tensor's exact size. */
PLAIT_API plait_status plait_store_read(plait_store *store, const char *name, void *data,
                                        size_t bytes);
/* Adds the tensor, or overwrites one of the same type and shape. */
PLAIT_API plait_status plait_store_write(plait_store *store, const char *name, plait_dtype dtype,
                                         plait_shape shape, const void *data, size_t bytes);

/* Writes every tensor of `other` but its seed. On failure the store is unchanged. */
PLAIT_API plait_status plait_store_update(plait_store *store, plait_store *other);

/* Text that is saved with the tensors. plait_store_metadata gives NULL for an unknown key, or a
 * string that lives until the key is set again. */
PLAIT_API plait_status plait_store_set_metadata(plait_store *store, const char *key,
                                                const char *value);
PLAIT_API const char *plait_store_metadata(const plait_store *store, const char *key);

/* Fails with NON_FINITE, naming it, if a parameter holds NaN or infinity: the store is spoiled. */
PLAIT_API plait_status plait_store_check(plait_store *store);

/* Writes a safetensors file atomically, with a format version and a checksum, and syncs it to the
 * disk. A spoiled store is refused (NON_FINITE). After that or IO, `path` is as it was. */
PLAIT_API plait_status plait_store_save(plait_store *store, const char *path);
/* The same for the tensors whose names start with `prefix`, which the file's names then lack. */
PLAIT_API plait_status plait_store_save_part(plait_store *store, const char *prefix,
                                             const char *path);
/* Adds or overwrites every tensor of a safetensors file; f16 and bf16 become f32. On failure the
 * store is unchanged: IO, FORMAT for a damaged file or a wrong checksum, VERSION for a later
 * release's format, PRECISION for another type that Plait lacks, or WEIGHT_SHAPE. */
PLAIT_API plait_status plait_store_load(plait_store *store, const char *path);

#endif
