/* Kernels as PTX text. Every arena here must have an escape. */
#ifndef PTX_PTX_H
#define PTX_PTX_H

#include "fusion/kernel.h"

typedef struct {
    int sm;              /* 90 for sm_90 */
    const char *version; /* the lowest version of PTX that knows it */
    int multiprocessors; /* of the largest chip */
} ptx_architecture;

enum { PTX_ARCHITECTURES = 7 };

/* Oldest first. */
extern const ptx_architecture ptx_architectures[PTX_ARCHITECTURES];

/* The newest whose code a card of this `sm` runs, or NULL if the card is too old. */
const ptx_architecture *ptx_architecture_for(int sm);
/* Whether `sm` is itself in the list. What follows needs one that is. */
bool ptx_supports(int sm);

kernel_target ptx_target(int sm);

/* An entry's parameters are, for each of its kernels in turn, the addresses of the arguments and
 * then the float parameters, each of its own type. Every address must be a multiple of 16. Its grid
 * and its blocks have one dimension. */
typedef struct {
    const char *name;
    int64_t blocks;
    int threads;
} ptx_entry;

typedef struct {
    int sm;
    text source; /* a whole module after every call */
    ARRAY(ptx_entry) entries;
    table entry_ids;
} ptx_module;

ptx_module ptx_module_start(arena *memory, int sm);
/* The position in `entries` of the entry for one launch: one kernel, or several independent maps,
 * with at most KERNEL_MAX_SLOTS slots in all. Lists of the same pointers share an entry. */
uint32_t ptx_module_add(ptx_module *module, const kernel *const *kernels, uint32_t count);

#endif
