/* Moving a backbone's weights between Plait and other libraries, as safetensors files.
 *
 * `backbone` is the scope that a backbone has been built under: its states say which tensors are
 * wanted, and in which shapes. An error of its graph is passed on, and a scope with no states is
 * ARGUMENT. Memory comes from the store's allocator.
 */
#ifndef PLAIT_WEIGHTS_H
#define PLAIT_WEIGHTS_H

#include "plait/backbones.h"
#include "plait/store.h"

/* ---- Importing ---- */

typedef enum {
    PLAIT_WEIGHT_LOADED,     /* the detail is its name in the file */
    PLAIT_WEIGHT_ADAPTED,    /* loaded, but changed to fit; the detail says how */
    PLAIT_WEIGHT_MISSING,    /* the backbone has it, and the file does not */
    PLAIT_WEIGHT_UNEXPECTED, /* the file has it under the backbone's prefix, but it has no use */
    PLAIT_WEIGHT_OUTSIDE,    /* the file has it under another prefix */
} plait_weight_fate;

typedef struct {
    size_t size;
    const char *prefix; /* how the names start, for a file that holds several backbones */
    bool partial;       /* a missing tensor keeps its value, instead of being an error */
    void *context;
    /* Optional. It hears of each tensor in turn, also in an import that then fails, and must not
     * use the graph or the store. Its strings are never NULL, and last until it returns. */
    void (*report)(void *context, plait_weight_fate fate, const char *name, const char *detail);
} plait_import_options;

#define PLAIT_IMPORT(...) PLAIT_OPTIONS(plait_import_options, __VA_ARGS__)

/* Writes the file's weights to the backbone's states, and to their copies in the graph, so that a
 * teacher starts equal to its student. Call it before or after compiling. The file may have the
 * names of timm, torchvision or Hugging Face under any prefix, in f16, bf16, f32 or f64. Filters
 * for colour are summed for grey images, and tables of positions are fitted to the backbone's grid.
 *
 * On failure the store is unchanged: the errors of plait_store_load; FORMAT if a tensor other than
 * "mask_token" is missing; WEIGHT_SHAPE, PRECISION or NON_FINITE, naming the tensor; and ARGUMENT
 * if two prefixes fit equally well. */
PLAIT_API plait_status plait_import_weights(plait_scope backbone, plait_store *store,
                                            const char *path, const plait_import_options *options);

#endif
