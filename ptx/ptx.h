/* Kernels as PTX text. Every arena here must have an escape. */
#ifndef PTX_PTX_H
#define PTX_PTX_H

#include "fusion/kernel.h"

typedef struct {
    int sm;              /* 90 for sm_90 */
    int version;         /* the lowest version of PTX that knows it: 78 for 7.8 */
    int multiprocessors; /* of the largest chip */
    int shared_bytes;    /* the most that a block can ask for */
    int mma_products;    /* of 16-bit numbers, that mma.sync gives a multiprocessor in a cycle */
} ptx_architecture;

enum { PTX_ARCHITECTURES = 7 };

/* What they all have in common. */
enum {
    PTX_REGISTER_FILE = 64 << 10,      /* the registers of a multiprocessor */
    PTX_USUAL_SHARED_BYTES = 48 << 10, /* that a block has without asking for more */
    PTX_RESERVED_BYTES = 1 << 10,      /* of shared memory, that the system takes for each block */
};

/* Oldest first. */
extern const ptx_architecture ptx_architectures[PTX_ARCHITECTURES];

/* The newest whose code a card of this `sm` runs, or NULL if the card is too old. */
const ptx_architecture *ptx_architecture_for(int sm);
/* Whether `sm` is itself in the list. What follows needs one that is. */
bool ptx_supports(int sm);

kernel_target ptx_target(int sm);

/* ---- Choices ---- */

/* The ways to multiply. Only products of narrow types have any but the first. */
typedef enum { PTX_PORTABLE, PTX_MMA, PTX_WGMMA, PTX_FORMS } ptx_form;

/* In a set of forms, bit f stands for form f. */
enum { PTX_ALL_FORMS = (1 << PTX_FORMS) - 1 };

/* "portable", "mma" or "wgmma". */
const char *ptx_form_name(ptx_form form);

/* How a contraction or an attention is written. It has no padding, and is all zeros for any other
 * kernel. */
typedef struct {
    ptx_form form;
    int rows, columns; /* of a block's tile */
    int depth;         /* the values of k in a stage, which in an attention are keys */
    int stages, warps;
} ptx_choice;

typedef ARRAY(ptx_choice) ptx_choices;

/* The kernel's choices, best first: later forms before earlier ones, and each form's by its cost
 * model. The portable ones are there whatever `forms` says. Other skeletons have none. */
ptx_choices ptx_list_choices(arena *memory, int sm, unsigned forms, const kernel *k);

/* ---- Modules ---- */

enum { PTX_TENSOR_RANK = 5, PTX_TENSOR_MAP_BYTES = 128 };

/* What cuTensorMapEncodeTiled needs, for a view of an argument of the entry's one kernel. Axis 0 is
 * contiguous. There is no interleaving, element strides are 1, and what is outside reads as 0. */
typedef struct {
    uint32_t slot;
    plait_dtype dtype;
    int64_t offset; /* in bytes, from the argument's address */
    int rank;
    int swizzle; /* 32, 64 or 128 bytes */
    uint64_t sizes[PTX_TENSOR_RANK];
    uint64_t strides[PTX_TENSOR_RANK]; /* in bytes; the driver takes all but the first */
    uint32_t box[PTX_TENSOR_RANK];
} ptx_tensor_map;

/* An entry's parameters are, for each of its kernels in turn, the addresses of the arguments and
 * then the float parameters, each of its own type. Its tensor maps follow, encoded, by value. Every
 * address must be a multiple of 16. Its grid and its blocks have one dimension. */
typedef struct {
    const char *name;
    int64_t blocks;
    int threads;
    int shared_bytes; /* dynamic; beyond 48 KiB the function must be allowed them */
    ptx_choice choice;
    const ptx_tensor_map *tensor_maps;
    uint32_t tensor_map_count;
} ptx_entry;

typedef struct {
    int sm;
    unsigned forms; /* that ptx_module_add may choose; all of them at first */
    text source;    /* a whole module after every call */
    int version;    /* the lowest that its entries need */
    bool specific;  /* its target has the suffix "a" */
    ARRAY(ptx_entry) entries;
    table entry_ids;
} ptx_module;

ptx_module ptx_module_start(arena *memory, int sm);
/* The position in `entries` of the entry for one launch: one kernel, or several independent maps,
 * with at most KERNEL_MAX_SLOTS slots in all. Lists of the same pointers share an entry. */
uint32_t ptx_module_add(ptx_module *module, const kernel *const *kernels, uint32_t count);
/* The same for one kernel, written as one of ptx_list_choices says. Each choice has an entry. */
uint32_t ptx_module_add_chosen(ptx_module *module, const kernel *k, ptx_choice choice);

#endif
