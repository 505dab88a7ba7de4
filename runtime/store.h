/* The store from inside: its entries, and the copies that devices keep of them. */
#ifndef RUNTIME_STORE_H
#define RUNTIME_STORE_H

#include "graph/graph.h"
#include "plait/store.h"
#include "runtime/heap.h"

/* Safetensors keeps this name for itself. */
#define STORE_METADATA_NAME "__metadata__"

typedef struct store_mirror store_mirror;

/* An entry, its host memory and its mirrors never move. At least one of the copies is fresh. */
typedef struct {
    const char *name;
    plait_dtype dtype;
    plait_shape shape;
    size_t bytes;
    bool parameter;
    void *host; /* aligned to HEAP_ALIGNMENT */
    bool host_fresh;
    uint64_t version; /* counts its changes */
    store_mirror *mirrors;
} store_entry;

/* An entry's copy on one device. The back end allocates it, perhaps as the first member of a larger
 * struct, and links it in front of the entry's `mirrors`. The store then owns it, so it outlives
 * the plan that made it, and must keep alive whatever its callbacks need. */
struct store_mirror {
    store_mirror *next;
    int device; /* the GPU's ordinal */
    uint64_t address;
    bool fresh;
    /* Waits for the device's work on it, and copies it to `host`. */
    plait_status (*download)(store_mirror *mirror, void *host, size_t bytes);
    /* Frees the device's memory, and the mirror itself. */
    void (*release)(store_mirror *mirror);
};

struct plait_store {
    arena memory; /* has no escape */
    heap tensors;
    ARRAY(store_entry *) entries;
    table positions; /* from a name to its position + 1, which a rollback may have made stale */
    struct json_t *metadata; /* an object of strings */
    size_t references;
    bool freed; /* by its owner, so that only plans keep it alive */
};

/* ---- Keeping copies in step ----
 *
 * Before a step, a back end whose copy is not fresh calls store_fetch, and if it has a mirror,
 * uploads `host` and sets the mirror's `fresh`. It calls store_changed for each state it assigns.
 */

/* Makes `host` fresh. */
plait_status store_fetch(store_entry *entry);
/* Says that only this copy is fresh: a mirror, or with NULL the host's. */
void store_changed(store_entry *entry, store_mirror *writer);

/* ---- Entries ---- */

/* Whether a file could hold a tensor of this name. */
bool is_entry_name(const char *name);
/* NULL if there is none. */
store_entry *store_find(const plait_store *store, const char *name);
/* Finds the entry, which must have this type and shape, or adds one of zeros. */
plait_status store_ensure(plait_store *store, const char *name, plait_dtype dtype,
                          plait_shape shape, store_entry **entry);
/* Replaces all of an entry's value; `data` may be its own host memory. */
void store_overwrite(store_entry *entry, const void *data);

/* Sets states[i] to the entry for the graph's states[i], adding those that the store lacks, with
 * their initial values. Shadows are left out. After a failure the caller rolls back. */
plait_status store_declare(plait_store *store, const plait_graph *graph, store_entry **states);

typedef struct {
    uint32_t entries;
    heap tensors;
} store_mark;

/* Rolling back removes the entries added since the mark was taken. */
store_mark store_mark_now(const plait_store *store);
void store_roll_back(plait_store *store, store_mark mark);

/* Whether a caller's buffer can hold exactly the tensor `name`. */
plait_status check_buffer(const char *name, plait_dtype dtype, plait_shape shape, const void *data,
                          size_t bytes);

/* Refuses a caller's store that is null, or that the caller has freed. */
plait_status store_usable(const plait_store *store);

/* A plan's reference. Both pass NULL through. */
plait_store *store_retain(plait_store *store);
void store_release(plait_store *store);

#endif
