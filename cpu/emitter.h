/* The C emitter's insides. A skeleton writes loops over the kernel's variables. The innermost is a
 * lane loop, which computes values a vector at a time and hands them to sinks. */
#ifndef CPU_EMITTER_H
#define CPU_EMITTER_H

#include "cpu/cpu.h"
#include "fusion/branches.h"

enum { CACHE_LINE = 64, ERRAND_BYTES = 4 * CACHE_LINE, MOST_ERRANDS = 2048 };

typedef enum {
    SINK_STORE,      /* `store` */
    SINK_PUT,        /* into the array `target` */
    SINK_ACCUMULATE, /* the operand of the reduction `value`, into the array `target` */
    SINK_FOLD,       /* the same over all lanes, after which the reduction is a scalar */
    SINK_SCATTER,    /* the scatter's update */
} sink_kind;

/* An array's element 0 stands for the first position of the lane loop. */
typedef struct {
    sink_kind kind;
    value_id value;
    const kernel_store *store;
    const char *target;
} sink;

typedef ARRAY(sink) sink_list;

/* A loop sends for the elements of an argument that lie `ahead` of this index. */
typedef struct {
    uint32_t slot;
    index_id index;
    int64_t ahead;
} prefetch;

/* A lane loop. It goes run by run, and within a run most indices advance by constant strides. So
 * the divisions are made once for each run, and vectors are loaded whole. */
typedef struct {
    uint32_t variable;
    int64_t extent, run;
    sink_list sinks;
    bool *needed, *varies; /* for each value */
    int width;             /* lanes */
    const char *suffix;    /* of its vector types */
    ARRAY(prefetch) prefetches;

    /* While it is written: */
    const char *first; /* the first position, as C */
    bool partial;      /* only the first `rest` lanes, in the mask `live`, count */
    int ways, way;     /* the vectors that one turn takes, and the current one */
    branch **branches; /* for each value */
} lanes;

typedef struct {
    arena *memory;
    const cpu_isa *isa;
    const kernel *k;
    int threads;
    bool wide;
    uint32_t *depends;

    text out;
    int depth;
    /* The depth of the block that declares each value, and each quotient; 0 if none does. */
    int *value_depths, *index_depths;
    /* For each value, the array that holds it from the lane loop's first position on, or NULL. */
    const char **arrays;
    lanes *lanes; /* NULL outside a lane loop */
    size_t scratch_bytes;
} emitter;

/* Whether an argument is so large that it is worth prefetching. */
static inline bool is_uncached(const emitter *e, uint32_t slot)
{
    const kernel_argument *a = &e->k->arguments.at[slot];
    return a->elements * (int64_t)plait_dtype_size(a->dtype) > e->isa->cached_bytes;
}

/* ---- Text (emit.c) ---- */

#define FORMAT(e, ...) arena_printf((e)->memory, __VA_ARGS__)

void line(emitter *e, const char *format, ...) PLAIT_PRINTF(2, 3);
/* A line that opens a block. */
void open_block(emitter *e, const char *format, ...) PLAIT_PRINTF(2, 3);
void close_block(emitter *e);
/* for (i64 name = first; name < first + count; name++) */
void open_loop(emitter *e, const char *name, const char *first, const char *count);
/* Declares `first` and `count` for block number `number` of `extent` positions. */
void declare_block(emitter *e, const char *first, const char *count, const char *number,
                   int64_t extent, int64_t block);
/* Declares a pointer to memory that is the thread's own. */
void declare_scratch(emitter *e, const char *type, const char *name, int64_t bytes);

/* ---- Values and indices (values.c, indices.c) ---- */

const char *variable_name(uint32_t variable);
/* "f32", "u8" and so on. */
const char *memory_type(plait_dtype dtype);
const char *register_type(plait_dtype dtype);
/* Where a reduction starts from. */
const char *identity_of(emitter *e, const value *reduction);

/* These declare whatever is not yet declared, and give an expression. */
const char *scalar_value(emitter *e, value_id id);
const char *vector_value(emitter *e, value_id id);
const char *scalar_index(emitter *e, index_id id);
/* As i32 or, in a wide kernel, as i64. */
const char *vector_index(emitter *e, index_id id);
const char *index_type(const emitter *e);

/* An index that is not steady, as the sum of a scalar and a vector. */
typedef struct {
    const char *shared, *own;
} parted_index;

parted_index part_index(emitter *e, index_id id);

/* Whether the index has a value in it that differs between the lanes. */
bool is_gathered(const emitter *e, const lanes *loop, index_id id);
/* Whether the index advances by one stride through each of the loop's runs. */
bool is_steady(const emitter *e, const lanes *loop, index_id id, int64_t *stride);
/* Whether, run by run, the index goes up by one with the variable. */
bool runs_along_memory(const emitter *e, index_id id, uint32_t variable, int64_t extent);
/* Where in its run the current vector starts. */
const char *lane_offset(emitter *e);
/* A steady index at the first lane of the current vector. */
const char *lane_index(emitter *e, index_id id, int64_t stride);
/* The address, and the contents, of the current lanes in a sink's or a value's array. */
const char *array_address(emitter *e, const char *array);
const char *array_vector(emitter *e, plait_dtype dtype, const char *array);

/* ---- Lane loops (lanes.c) ---- */

lanes plan_lanes(emitter *e, uint32_t variable, int64_t extent, sink_list sinks);
/* Whether it computes an exponential or the like, and so leaves the memory idle. */
bool has_polynomial(const emitter *e, const lanes *loop);
/* Declares what the loop needs that depends on none of `variables`, a mask. */
void hoist(emitter *e, const lanes *loop, uint32_t variables);
/* Over `count` positions from `first`. Both are multiples of `grain`. */
void emit_lanes(emitter *e, lanes *loop, const char *first, const char *count, int64_t grain);

/* ---- Skeletons. Each writes a function's body and gives its number of tasks. ---- */

int64_t emit_map(emitter *e);
/* Writes nothing, and gives 0, unless the map reads a large tensor across its rows. */
int64_t emit_transposing_map(emitter *e, sink_list stores);
int64_t emit_row(emitter *e);
int64_t emit_column(emitter *e);
int64_t emit_scatter(emitter *e);
int64_t emit_contract(emitter *e);
int64_t emit_attention(emitter *e);

/* A column kernel's work for one `outer`, on `width` columns from `left`, at most `block` of them.
 * `product`, if given, is where the current row of a contraction's result is. */
void emit_sweeps(emitter *e, int64_t block, const char *product);
/* The last of those sweeps alone, on some of the rows; it is all there is if nothing is reduced. */
void emit_stores(emitter *e, int64_t block, const char *product, const char *first_row,
                 const char *rows);

#endif
