/* Writes the code of one PTX entry. Operations take typed registers and give one back.
 *
 * An operation without side effects is written once, and outside every loop that it does not
 * depend on. So a skeleton asks for what it needs where it needs it, and keeps no books.
 */
#ifndef PTX_BUILDER_H
#define PTX_BUILDER_H

#include "ptx/ptx.h"

enum { PTX_WARP = 32, PTX_SECTOR_BYTES = 32, PTX_VECTOR_BYTES = 16, PTX_MAX_VECTOR = 8 };
enum { PTX_MAX_DEPTH = 16, PTX_HASH_BITS = 9, PTX_TYPES = PLAIT_TF32 + 1 };
enum { PTX_PAGE_BYTES = 1024 }; /* after which every swizzle repeats */

/* How a register holds a 16-bit number. See narrow.c. */
typedef enum { PTX_WHOLE, PTX_LOW, PTX_HIGH, PTX_UNROUNDED } ptx_holding;

/* A register or a constant. A bool is a predicate, and a u8 is held in 32 bits. */
typedef struct {
    uint8_t type; /* plait_dtype */
    bool constant;
    uint8_t half;   /* ptx_holding */
    uint8_t depth;  /* of the scope that defines it */
    uint32_t scope; /* that scope's serial number; 0 in a zeroed reg, which means "none" */
    int64_t bits;   /* the register's number, or the constant */
} reg;

/* The entry's body, a loop or a branch. */
typedef struct {
    struct ptx_piece *first, *last; /* of its text */
    uint32_t serial;
    int floor;     /* the depth of the nearest branch, out of which nothing moves */
    reg control;   /* a loop's counter, or the condition of a branch or a poll */
    int64_t trips; /* 0 for a branch, and negative for a poll */
} ptx_scope;

typedef struct {
    arena *memory;
    int sm;
    int version;   /* the lowest version of PTX that has the instructions so far */
    bool specific; /* one of them exists only on this architecture */
    ptx_scope scopes[PTX_MAX_DEPTH];
    int depth;
    uint32_t scope_count, register_counts[PTX_TYPES];
    ARRAY(plait_dtype) parameters;
    ARRAY(int64_t) shared_bytes;
    int dynamic_bytes;
    ARRAY(ptx_tensor_map) tensor_maps;
    int resident_blocks; /* that a multiprocessor's registers must hold */
    struct ptx_result *results[1 << PTX_HASH_BITS]; /* chains of the operations written so far */
    reg thread, block;
    /* While only some warps of the block are at work: the barrier that they meet at, and how many
     * threads they have. `thread` then counts from the first of them. */
    int barrier, barrier_threads;
} ptx_builder;

ptx_builder *ptx_builder_new(arena *memory, int sm);
void ptx_write_entry(const ptx_builder *b, const char *name, int threads, text *out);
/* A comment, for whoever reads the text. */
void ptx_note(ptx_builder *b, const char *format, ...) PLAIT_PRINTF(2, 3);

/* An instruction that stays where it is, and is never shared. In `format`, %r takes a reg, %v a
 * count and an array of them, which go in braces, %a a ptx_address, %d an int and %s a string. */
void ptx_emit(ptx_builder *b, reg guard, const char *format, ...);

static inline void ptx_require(ptx_builder *b, int version)
{
    b->version = (int)max64(b->version, version);
}

/* ---- Operands ---- */

/* A register of the present scope, for ptx_emit to write. */
reg ptx_fresh(ptx_builder *b, plait_dtype type);
reg ptx_constant(plait_dtype type, scalar x);
reg ptx_integer(plait_dtype type, int64_t number);
reg ptx_truth(bool holds);
/* Declares the entry's next parameter, and reads it. */
reg ptx_parameter(ptx_builder *b, plait_dtype type);
reg ptx_pointer_parameter(ptx_builder *b);
/* The address of a parameter that will hold this map. */
reg ptx_tensor_map_parameter(ptx_builder *b, const ptx_tensor_map *map);
/* Declares shared memory, and gives its address. */
reg ptx_shared(ptx_builder *b, int64_t bytes);
/* The same for dynamic shared memory, which may exceed 48 KiB and is aligned to PTX_PAGE_BYTES. */
reg ptx_dynamic_shared(ptx_builder *b, int bytes);

/* Whether `x` is defined in a scope that is still open. */
bool ptx_reaches(const ptx_builder *b, reg x);

static inline bool ptx_same(reg x, reg y)
{
    return x.bits == y.bits && x.type == y.type && x.constant == y.constant && x.half == y.half;
}

/* The value of a constant of f32 or f64. */
double ptx_real(reg x);
reg ptx_in_register(ptx_builder *b, reg x);

static inline bool is_half(plait_dtype type)
{
    return type == PLAIT_F16 || type == PLAIT_BF16;
}

/* The most elements that one instruction loads or stores. */
static inline int vector_length(plait_dtype type)
{
    return plait_dtype_size(type) == 1 ? 4 : PTX_VECTOR_BYTES / (int)plait_dtype_size(type);
}

/* ---- Control (control.c) ---- */

/* Each opens a scope, which ptx_end closes. A loop gives its counter, and has at least one trip. */
reg ptx_loop(ptx_builder *b, int64_t trips);
void ptx_if(ptx_builder *b, reg condition);
/* It gives a predicate for the scope to set, and repeats until that is true. */
reg ptx_poll(ptx_builder *b);
void ptx_end(ptx_builder *b);
void ptx_barrier(ptx_builder *b);

/* A register that the next loop carries. That loop assigns it after its last use of it. */
reg ptx_variable(ptx_builder *b, reg initial);
/* A register that is 0 unless the next branch assigns it, and is read only after that. */
reg ptx_outcome(ptx_builder *b, plait_dtype type);
void ptx_assign(ptx_builder *b, reg variable, reg x);
/* sum += x * y, for a variable that is used in no other way until the sum is complete. */
void ptx_accumulate(ptx_builder *b, reg sum, reg x, reg y);

/* ---- Memory ---- */

typedef enum {
    PTX_READ_ONLY, /* global, and not written by this launch */
    PTX_ORDERED,   /* global, with loads that keep their place, and see only old values */
    PTX_GLOBAL,
    PTX_SHARED,
} ptx_space;

typedef struct {
    ptx_space space;
    reg base;
    int32_t offset;
} ptx_address;

/* `count` adjacent numbers or bytes, aligned to their whole size. Where `guard` is false, memory
 * is not touched and a load gives zeros. */
void ptx_load(ptx_builder *b, ptx_address from, plait_dtype type, reg guard, int count, reg *x);
void ptx_store(ptx_builder *b, ptx_address to, reg guard, int count, const reg *x);
/* The `x` of the lane whose number differs by `mask`. The whole warp takes part. */
reg ptx_shuffle(ptx_builder *b, reg x, int mask);

/* ---- Arithmetic ---- */

/* `opcode` and `suffix` are literals, and operands that it lacks are zeroed. */
reg ptx_instruction(ptx_builder *b, const char *opcode, const char *suffix, plait_dtype result,
                    reg x, reg y, reg z);
/* Between a register and its two halves, the low one first. */
void ptx_split(ptx_builder *b, reg x, plait_dtype type, reg *halves);
reg ptx_merge(ptx_builder *b, plait_dtype type, const reg *halves);
/* ".f32", ".s64", ".pred" and so on. */
const char *ptx_suffix(plait_dtype type);

/* These have the meanings of a VALUE_OP. */
reg ptx_unary(ptx_builder *b, scalar_op op, reg x);
reg ptx_binary(ptx_builder *b, scalar_op op, reg x, reg y);
reg ptx_fma(ptx_builder *b, reg x, reg y, reg z); /* of integers too */
reg ptx_select(ptx_builder *b, reg condition, reg x, reg y);
reg ptx_cast(ptx_builder *b, plait_dtype to, reg x); /* to bool too, from i32 or u8 */
reg ptx_bitcast(ptx_builder *b, plait_dtype to, reg x);

reg ptx_and(ptx_builder *b, reg x, reg y);
reg ptx_not(ptx_builder *b, reg x);
/* x < y, as unsigned numbers. */
reg ptx_below(ptx_builder *b, reg x, reg y);
/* For x >= 0 and a positive divisor that fits in its type. */
reg ptx_quotient(ptx_builder *b, reg x, int64_t divisor);
/* base + position * size, in the type of `base`. */
reg ptx_advance(ptx_builder *b, reg base, reg position, int size);
reg ptx_offset(ptx_builder *b, reg base, int bytes);
/* The thread's place in its warp. */
reg ptx_lane(ptx_builder *b);

/* ---- Narrow types (narrow.c) ---- */

/* From and to f32. ptx_cast and ptx_select call these. */
reg ptx_round(ptx_builder *b, plait_dtype to, reg x);
reg ptx_widen(ptx_builder *b, reg x);
reg ptx_select_half(ptx_builder *b, reg condition, reg x, reg y);

/* The 16-bit number that `held` holds. The only constant that it takes is 0. */
reg ptx_half(plait_dtype type, reg held, ptx_holding how);
/* An f32 that rounds to a 16-bit number. */
reg ptx_unrounded(ptx_builder *b, reg x);
/* A word of two 16-bit numbers, or with one in its low half. */
reg ptx_pack(ptx_builder *b, reg low, reg high);
reg ptx_pack_alone(ptx_builder *b, reg x);

#endif
