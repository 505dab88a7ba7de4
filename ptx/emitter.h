/* What the skeletons share. A skeleton says which points of the kernel's range a thread owns, as
 * index expressions of its thread, block and loop counters. Substituted into the body's indices,
 * those show which accesses are adjacent and aligned, and which bounds need no check. */
#ifndef PTX_EMITTER_H
#define PTX_EMITTER_H

#include "fusion/branches.h"
#include "ptx/builder.h"
#include "ptx/ptx.h"

/* Elements of one type, from an address that is aligned for any vector. */
typedef struct {
    ptx_space space;
    plait_dtype dtype;
    int64_t elements;
    reg base;
} ptx_array;

/* The stretch of an argument that a row gathers from, and its copy in shared memory. */
typedef struct {
    uint32_t slot;
    int64_t length; /* 0 if there is none */
    index_pool *pool;
    index_id start; /* in `pool`, whose variables are the kernel's */
    bool *serves;   /* for each value: whether it is a load from the window */
    ptx_array copy;
    index_id shift; /* from an index of the argument to one of the copy */
} ptx_window;

/* One kernel on its way into an entry. */
typedef struct {
    arena *memory;
    ptx_builder *b;
    const kernel *k;
    int multiprocessors;
    const uint32_t *dependences;
    ptx_array *arguments;
    reg *parameters;

    index_pool *indices;
    ARRAY(reg) variables; /* the register behind each variable of `indices` */
    table variable_ids;
    ARRAY(reg) known; /* for each index, where it was last computed */

    reg exchange[2]; /* shared memory through which warps add up, used in turn */
    unsigned exchanges;
    ptx_window window;
} emitter;

/* Declares the kernel's share of the entry's parameters. */
emitter ptx_start_kernel(ptx_builder *b, const kernel *k);

typedef struct {
    int64_t blocks;
    int threads;
} ptx_grid;

static inline int64_t power_of_two_above(int64_t x)
{
    return x <= 1 ? 1 : INT64_C(2) << (63 - __builtin_clzll((uint64_t)x - 1));
}

/* ---- Indices (index.c) ---- */

/* An index that stands for `x`, which must be in [0, extent) wherever that matters. */
index_id ptx_bind(emitter *e, reg x, int64_t extent);
/* The same for the value of an index. */
index_id ptx_bind_index(emitter *e, index_id index, int64_t extent);
/* Splits off the lowest digit of a number in mixed radix. */
index_id ptx_take_digit(emitter *e, index_id *number, int64_t radix);
/* Opens a loop, for ptx_end, and gives its counter. */
index_id ptx_repeat(emitter *e, int64_t trips);
/* An index of `from`, which has the kernel's variables, where all but `outer` are 0. */
index_id ptx_at_first_row(emitter *e, const index_pool *from, index_id index, index_id outer);

/* whole * radix + digit */
static inline index_id ptx_join(emitter *e, index_id whole, int64_t radix, index_id digit)
{
    return index_add_scaled(e->indices, digit, whole, radix);
}

/* An index as terms + constant, where the terms are a multiple of `step`, or 0 if that is. */
typedef struct {
    index_id terms;
    int64_t constant, step;
} index_parts;

index_parts ptx_index_parts(emitter *e, index_id index);
/* As an i32 it is right if it fits, whatever the size of its terms. */
reg ptx_index(emitter *e, index_id index, plait_dtype type);
/* In the smallest type that holds it. */
reg ptx_exact_index(emitter *e, index_id index);
/* Those that change in the innermost open scope. */
index_id ptx_moving_terms(emitter *e, index_id index);

typedef struct {
    int64_t low, high;
} index_range;

/* An index is in [0, extent) if its terms are in [low, high), which are multiples of its step. */
index_range ptx_range_of_terms(index_parts parts, int64_t extent);
/* 0 <= index < extent. Neighbours that cannot differ in this get the same register. */
reg ptx_inside(emitter *e, index_id index, int64_t extent);

/* ---- Memory (access.c) ---- */

typedef struct {
    index_id index;
    reg guard, value;
} ptx_element;

enum { PTX_MAX_POINTS = 64 };

/* Adjacent, aligned elements with one guard move as vectors. At most PTX_MAX_POINTS of them. */
void ptx_read(emitter *e, const ptx_array *from, int count, ptx_element *elements);
void ptx_write(emitter *e, const ptx_array *to, int count, const ptx_element *elements);
/* For an element that each trip of a loop finds again. What stands still is added outside it, and
 * so is `origin` of the constant. */
ptx_address ptx_stepping_address(emitter *e, const ptx_array *array, index_id index,
                                 int64_t origin);
ptx_array ptx_shared_array(emitter *e, plait_dtype dtype, int64_t elements);

/* ---- Which way accesses run (flow.c) ---- */

/* One of the kernel's variables, taken in steps. */
typedef struct {
    uint32_t variable;
    int64_t step, count;
} ptx_axis;

typedef struct {
    int64_t bytes; /* of the arguments that are accessed element by element along the axis */
    int width;     /* how many adjacent points a thread should own; it divides the axis's count */
} ptx_flow;

/* Of the loads that `operand` needs, or if that is 0, of those that the stores need, and theirs. */
ptx_flow ptx_flow_along(emitter *e, value_id operand, ptx_axis axis);

/* The longest runs along the axis, up to a vector, in which the value is sure to be a load of
 * aligned, adjacent elements under one guard; or 0. The last run may be cut short. */
int ptx_copy_width(emitter *e, value_id id, ptx_axis axis);

typedef struct {
    index_id index;
    int sector; /* how many elements fill one; 0 if there is no such access */
} ptx_stream;

/* The largest access that takes one element for each row, in order. Of those that `operand` needs,
 * as above. */
ptx_stream ptx_main_stream(emitter *e, value_id operand);

/* Whether some access runs through one step of the axis, and starts again at the next. */
bool ptx_repeats_along(emitter *e, ptx_axis axis);

/* Whether one of the kernel's indices comes from data that changes with the variable. */
bool ptx_gathers_along(const emitter *e, index_id index, uint32_t variable);

/* Whether `flow` is too large to be neglected beside `other`. */
static inline bool ptx_matters(ptx_flow flow, ptx_flow other)
{
    return flow.bytes > other.bytes / 8;
}

/* ---- The body (bundle.c) ---- */

/* Where `live` is false the coordinate is out of range: memory is left alone, and values are
 * garbage. */
typedef struct {
    index_id index;
    reg live;
} coordinate;

typedef struct {
    coordinate at[VAR_SPARE];
} point;

/* Points that a thread evaluates side by side. */
typedef struct {
    emitter *e;
    int count;
    point *points;
    reg **values; /* for each value, a register a point. Reductions and products are given. */
    index_id **indices;
    branch **branches; /* for each value, while some are being computed; or NULL */
} bundle;

/* Its points start at the origin. */
bundle *bundle_new(emitter *e, int count);
/* A coordinate that is live in [0, extent). */
coordinate coordinate_within(emitter *e, index_id index, int64_t extent);
const reg *bundle_value(bundle *u, value_id id);
/* Issues the loads that `id` needs, so that other work can hide their latency. */
void bundle_prefetch(bundle *u, value_id id);
/* Where a load finds its first point, and its own guard there. */
ptx_element bundle_first_element(bundle *u, value_id load);
/* Does either kind of the kernel's stores. */
void bundle_store(bundle *u, bool reduced);

/* ---- Sweeps over rows (sweep.c) ---- */

/* A thread's number is (slot, member, lane). Lanes have adjacent columns, and the members of a
 * team share the rows of one slot. All are powers of two. */
typedef struct {
    int row_width, column_width; /* adjacent points that a thread owns */
    int lanes, team, slots;
} sweep_shape;

/* The part of the range that a thread's slot covers. */
typedef struct {
    sweep_shape shape;
    index_id lane, member, slot;
    coordinate outer;
    index_id column; /* the thread's first */

    /* The kernel's row is origin + first_row + i for i in [0, rows), if first_row + i < limit. */
    index_id origin, first_row;
    int64_t rows, limit;

    /* A contraction's result for row i and the thread's column j is at product[j] + i * pitch. */
    const ptx_array *products;
    index_id product[PTX_MAX_VECTOR];
    int pitch;
} sweep;

/* Chooses the widths, and the most lanes that suit the accesses, for `rows` x `columns`. */
sweep_shape sweep_fit(emitter *e, int64_t rows, int64_t columns);
sweep sweep_start(emitter *e, sweep_shape shape);
/* Of each of the emitter's exchanges, for teams that have at most so many columns. */
int sweep_exchange_bytes(const kernel *k, int threads, int columns);
/* Every pass and every store. All the threads of the block take part. If a team spans warps, this
 * may not be inside a loop. */
void sweep_run(emitter *e, const sweep *s);

/* ---- Gathers from shared memory (window.c) ---- */

/* Comes before the choice of a shape, which need not suit the loads that the window serves. */
void ptx_find_window(emitter *e);
/* All the threads of the block take part. */
void ptx_fill_window(emitter *e, const sweep *s);

static inline bool ptx_window_serves(const emitter *e, value_id load)
{
    return e->window.length && e->window.serves[load];
}

/* ---- Skeletons ---- */

enum { PTX_MAP_THREADS = 256 };

/* The columns as a matrix, of which each thread owns a patch. */
typedef struct {
    int64_t rows, columns;
    int height, width;
    int lanes;            /* of a warp that are side by side */
    int64_t warps_across; /* one row of patches */
    int64_t blocks;
} map_shape;

/* It may replace e->k by a kernel that does the same in a better order. */
map_shape ptx_map_shape(emitter *e);
void ptx_map(emitter *e, const map_shape *shape, int64_t first_block);

ptx_grid ptx_reduce(emitter *e); /* rows and columns */
ptx_grid ptx_scatter(emitter *e);

/* ---- The forms of contractions and attentions (choice.c) ---- */

/* Choices with their estimated times, in any unit that one form keeps to. */
typedef struct {
    ptx_choice choice;
    double time;
} ptx_offer;

typedef ARRAY(ptx_offer) ptx_offers;

/* A form offers nothing if the kernel or the architecture does not suit it. */
typedef void ptx_offerer(emitter *e, ptx_offers *offers);
typedef ptx_grid ptx_writer(emitter *e, const ptx_choice *choice);

ptx_offerer ptx_offer_contract, ptx_offer_mma_contract, ptx_offer_wgmma_contract;
ptx_offerer ptx_offer_attention, ptx_offer_mma_attention, ptx_offer_wgmma_attention;
ptx_writer ptx_contract, ptx_mma_contract, ptx_wgmma_contract;
ptx_writer ptx_attention, ptx_mma_attention, ptx_wgmma_attention;
/* Whichever of these the choice calls for. */
ptx_writer ptx_write_chosen;

#endif
