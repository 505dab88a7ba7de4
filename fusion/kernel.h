/* A kernel: a skeleton, and a scalar SSA body over index expressions. This is all that a back end
 * sees. It holds no name, address or tunable number, so repeated layers share one kernel. */
#ifndef FUSION_KERNEL_H
#define FUSION_KERNEL_H

#include "fusion/index.h"
#include "graph/op.h"
#include "graph/text.h"
#include "plait/tensor.h"

/* Every kernel ranges over outer x rows x columns, and reduces, if at all, over the rows. */
typedef enum {
    SKELETON_MAP,    /* outer = rows = 1 */
    SKELETON_ROW,    /* columns = 1: each reduction runs along memory */
    SKELETON_COLUMN, /* columns > 1: reductions run side by side */
    /* A batched matrix product of [m, k] by [k, columns], whose results, batch * m = outer * rows
     * rows of them, go on through the body as in a column kernel. If the body reduces, `rows`
     * divides m and is at most the target's tile_rows; if not, outer = 1. */
    SKELETON_CONTRACT,
    /* A contraction whose body does not reduce, and whose left operand is computed, a tile at a
     * time, from further products. See attention_form. */
    SKELETON_ATTENTION,
    /* Argument 0 is [outer, size, columns]. It is zeroed, and then for each row, in a fixed order,
     * `update` is added at `position` (i64), unless that is outside [0, size). It has no other
     * stores. */
    SKELETON_SCATTER,
    /* A host node, which has no body and no code. Argument 0 is its result, and the rest are its
     * operands. All earlier launches are over before it, and no later one has started. */
    SKELETON_HOST,
    /* An exchange with the other ranks, which has no body and no code. Argument 0 is its result,
     * whose node says what it is, and argument 1 its operand. */
    SKELETON_COLLECTIVE,
    SKELETON_COUNT,
} skeleton;

enum { KERNEL_MAX_SCORES = 2 };

/* The variables of a kernel's index expressions. */
enum {
    VAR_OUTER,
    VAR_ROW,
    VAR_COLUMN,
    VAR_BATCH, /* these three only in a contraction's operands, which use no outer or row */
    VAR_M,
    VAR_K,
    VAR_DEPTH, /* VAR_DEPTH + i is only in the operands of an attention's scores[i] */
    VAR_SPARE =
        VAR_DEPTH +
        KERNEL_MAX_SCORES, /* this and the next few are a back end's own, for splitting loops */
    /* VAR_VALUE + v is the integer value v of the body, which is known to be within its extent. */
    VAR_VALUE = 16,
};

/* Value 0 means "none". A value's operands have lower ids, those inside its index too. */
typedef uint32_t value_id;

typedef enum {
    VALUE_NONE,
    VALUE_CONSTANT,  /* `constant` */
    VALUE_PARAMETER, /* the call's float parameter number `slot` */
    VALUE_INDEX,     /* `index`, as an i32 or i64 */
    VALUE_INSIDE,    /* bool: 0 <= index < constant.integer */
    /* Element `index` of argument `slot`. If in[0] is given and false, it is zero instead, and the
     * index may be out of range. */
    VALUE_LOAD,
    /* `op` on in[]; never one of those that are only in graphs. To spare back ends the corner
     * cases, shift counts are in range, integer OP_DIV truncates and never overflows or divides by
     * zero, and a float that is cast to an integer is in range (and truncated). u8 and bool are not
     * compared or computed with, but for OP_AND, OP_OR, OP_XOR on bool, OP_WHERE and OP_CAST, which
     * joins them to i32 alone and is never to bool. Narrow floats have only OP_WHERE, and OP_CAST
     * to and from f32, which rounds as graph/narrow.h does. Their constants are bits. */
    VALUE_OP,
    VALUE_REDUCE,  /* in[0] over all rows; `op` is OP_ADD or OP_MAX */
    VALUE_PRODUCT, /* the contraction's result at this row and column */
    VALUE_SCORE,   /* an attention's scores[slot] at this m and k */
    VALUE_RUNNING, /* what an attention's softmax keeps for this m; `slot` is a running_slot */
} value_kind;

typedef struct {
    uint8_t kind;  /* value_kind */
    uint8_t op;    /* scalar_op */
    uint8_t dtype; /* plait_dtype */
    /* The sweeps over the rows that must finish before it is known. A reduction with pass p is
     * accumulated during sweep p - 1. */
    uint8_t pass;
    value_id in[3];
    index_id index;
    uint32_t slot;
    scalar constant;
} value;

/* No two points of a kernel store to one element. An argument that is both loaded and stored is
 * loaded only at the stored index, and every load must see the old value. So the stores for each
 * row belong in the last sweep, after its loads, and the `reduced` ones after all sweeps. */
typedef struct {
    uint32_t slot;
    index_id index;
    value_id value;
    bool reduced; /* once for each (outer, column), not for each row */
} kernel_store;

typedef struct {
    plait_dtype dtype;
    int64_t elements;
    bool loaded, stored;
} kernel_argument;

/* The sum over its own VAR_DEPTH of left * right. */
typedef struct {
    int64_t depth;
    value_id left;  /* of VAR_BATCH, VAR_M and VAR_DEPTH */
    value_id right; /* of VAR_BATCH, VAR_K and VAR_DEPTH */
} score_product;

typedef enum { RUNNING_PEAK, RUNNING_OLD_PEAK, RUNNING_TOTAL } running_slot;

/* Each product's two operands have one type, which may be narrow; its sums are then f32.
 * The weights of narrow values, and their decay, may use OP_EXP, which need only be approximate.
 *
 * Without a `logit` the product is that of the contraction's operands. With one it is an online
 * softmax. For each m, the peak starts as the lowest finite number, and the total and the sums as
 * 0. Then, for each tile of k, of any size:
 *
 *     old peak = peak;  peak = max(peak, the tile's logits), in which NaN may be passed over
 *     total = total * decay + the sum of the tile's weights
 *     sums = sums * decay + the tile's contract.a by contract.b
 *
 * In the end the product is sums * share. If there are no stores, the sums are not needed. */
typedef struct {
    int count;
    score_product scores[KERNEL_MAX_SCORES]; /* each no deeper than PLAIT_MAX_TILED_WIDTH */
    value_id logit;                          /* like contract.a, but it uses no running value */
    value_id weight;   /* of the logit and the peak, and 0 for a logit of -inf; contract.a is this,
                          rounded */
    value_id decay;    /* of the old peak and the peak */
    value_id share;    /* of the total */
    value_id lse;      /* of the peak and the total; optional. It is stored in the end ... */
    uint32_t lse_slot; /* ... in this argument, which is [batch, m] and is used for nothing else */
} attention_form;

/* Distinct arguments never overlap, but see `overwrites` below. They are aligned to their element
 * type, and no more. */
typedef struct {
    skeleton skeleton;
    int64_t outer, rows, columns;
    int passes; /* the highest pass of any reduction */

    struct {
        int64_t batch, m, k;
        value_id a; /* of VAR_BATCH, VAR_M and VAR_K */
        value_id b; /* of VAR_BATCH, VAR_K and VAR_COLUMN */
    } contract;

    attention_form attention;

    struct {
        int64_t size;
        value_id position, update;
    } scatter;

    index_pool *indices;
    ARRAY(value) values; /* none is dead */
    ARRAY(kernel_store) stores;
    ARRAY(kernel_argument) arguments;
    ARRAY(plait_dtype) parameters;
} kernel;

/* What the planner must know of a back end. */
typedef struct {
    int sm;                /* a GPU's architecture, such as 90; 0 for the CPU */
    int64_t workers;       /* threads or multiprocessors to keep busy */
    int64_t tile_rows;     /* the most rows that a contraction can reduce over in its epilogue */
    int64_t resident_rows; /* longer column reductions are split in two stages */
    int64_t chunk_rows;    /* the rows that the first of those stages aims for */
    int64_t resident_row;  /* longer row reductions are split, unless there are many of them */
    int64_t parallel_work; /* a contraction with fewer results is split along k, if that is long */
    int64_t launch_flops;  /* the work that one more launch must save to be worth it */
    int64_t memory;        /* the most bytes for a plan; 0 for no limit */
    int64_t bucket_bytes;  /* gradients are sent to the other ranks once there are this many */
    int streams;           /* the most launches to run side by side; 0 counts as 1 */
    int prologue_cost;     /* the most arithmetic to repeat while loading a contraction's operand */
    /* Scores that are no more than this many times their operands are stored for their gradients,
     * which saves three products of eight. */
    int stored_scores;
    double winograd; /* it is used if it costs no more than this share of the direct convolution */
    /* A result may be given the memory of a temporary that is loaded for the last time, and only at
     * the stored index. The back end must then treat all arguments as if they were both. */
    bool overwrites;
    /* A product's operands may be narrow. If not, the body widens them. Such a product is split
     * along k if it has fewer results than this. */
    int64_t narrow_work;
} kernel_target;

/* The most arguments and parameters of one launch, together. */
enum { KERNEL_MAX_SLOTS = 400 };

static inline bool value_has_index(const value *v)
{
    return v->kind == VALUE_INDEX || v->kind == VALUE_INSIDE || v->kind == VALUE_LOAD;
}

static inline bool kernel_has_code(const kernel *k)
{
    return k->skeleton != SKELETON_HOST && k->skeleton != SKELETON_COLLECTIVE;
}

static inline bool kernel_contracts(const kernel *k)
{
    return k->skeleton == SKELETON_CONTRACT || k->skeleton == SKELETON_ATTENTION;
}

/* The fields that name the values which the skeleton itself uses. Those that it lacks hold 0. */
typedef struct {
    value_id *at[9 + 2 * KERNEL_MAX_SCORES];
} skeleton_values;

skeleton_values kernel_skeleton_values(kernel *k);
/* Calls `visit` for each value that `v` is computed from, those inside its index too. */
void value_visit(const kernel *k, const value *v, void visit(value_id operand, void *context),
                 void *context);
/* Whether one of the kernel's indices has a value of the body in it, as a gather's does. */
bool index_is_from_data(const kernel *k, index_id index);
/* Sets the flag of each value that value_visit would give for `id`. */
void kernel_mark_operands(const kernel *k, value_id id, bool *flags);
/* Sets needed[v] for `root` and all that it is computed from, stopping at (and including)
 * reductions. `needed` has a flag for each value. */
void kernel_mark(const kernel *k, value_id root, bool *needed);
/* Marks all that the stores, the skeleton and the values already marked are computed from. */
void kernel_mark_live(const kernel *k, bool *live);
/* For each value, the mask of the variables below VAR_VALUE that it depends on. A reduction does
 * not depend on VAR_ROW. */
uint32_t *kernel_dependences(const kernel *k, arena *memory);
/* Bytes that are equal only for kernels that are. */
text kernel_identity(arena *memory, const kernel *k);
/* Whether some index needs more than 31 bits. */
bool kernel_is_wide(const kernel *k);
const char *skeleton_name(skeleton kind);

#endif
