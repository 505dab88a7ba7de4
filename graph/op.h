/* Scalar operations: what a map node applies, and what a kernel's body is made of. */
#ifndef GRAPH_OP_H
#define GRAPH_OP_H

#include "graph/hash.h"
#include "plait/base.h"

/* Each has the meaning that plait/tensor.h gives its public twin. */
typedef enum {
    OP_NEG,
    OP_ABS,
    OP_FLOOR,
    OP_SQRT,
    OP_CAST,
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_MAX, /* a > b || a != a ? a : b */
    OP_MIN, /* a < b || a != a ? a : b */
    OP_LESS,
    OP_LESS_EQUAL,
    OP_EQUAL,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    OP_FMA,
    OP_WHERE,

    /* Only in graphs: kernels spell these out with the others. */
    OP_EXP,
    OP_LOG,
    OP_SIN,
    OP_COS,
    OP_TANH,
    OP_ERF,
    OP_PHILOX, /* i64 (key, step, index): words 0 and 1 for the counter (index, step), low first */

    /* Only in kernels. */
    OP_BITCAST,  /* between f32 and i32, or f64 and i64 */
    OP_MUL_HIGH, /* i32: the upper half of the unsigned product */

    OP_COUNT,
} scalar_op;

/* `real` for f32 and f64, already rounded to the type; `integer` for the rest. A narrow float is
 * its bits, which for tf32 are signed. */
typedef union {
    double real;
    int64_t integer;
} scalar;

/* Sets of element types. */
enum {
    TYPES_FLOAT = 1 << PLAIT_F32 | 1 << PLAIT_F64,
    TYPES_INTEGER = 1 << PLAIT_I32 | 1 << PLAIT_I64,
    TYPES_NUMBER = TYPES_FLOAT | TYPES_INTEGER,
    TYPES_BITS = TYPES_INTEGER | 1 << PLAIT_BOOL,
    TYPES_COMPARED = TYPES_NUMBER | 1 << PLAIT_U8 | 1 << PLAIT_BOOL,
    TYPES_NARROW = 1 << PLAIT_F16 | 1 << PLAIT_BF16 | 1 << PLAIT_TF32,
    TYPES_ANY = TYPES_COMPARED | TYPES_NARROW,
};

typedef struct {
    const char *name;
    int arity;
    unsigned types; /* of its last operand */
    int cost;       /* roughly, in additions */
    bool compares;  /* its result is bool */
} op_info;

extern const op_info op_table[OP_COUNT];

static inline bool dtype_in(plait_dtype dtype, unsigned types)
{
    return (unsigned)dtype <= PLAIT_TF32 && (types >> dtype & 1);
}

static inline bool is_float(plait_dtype dtype)
{
    return dtype_in(dtype, TYPES_FLOAT);
}

static inline bool is_narrow(plait_dtype dtype)
{
    return dtype_in(dtype, TYPES_NARROW);
}

/* The type that arithmetic on it, such as a product's sums, is done in. */
static inline plait_dtype widened(plait_dtype dtype)
{
    return is_narrow(dtype) ? PLAIT_F32 : dtype;
}

/* `value` cast to `dtype`. */
scalar scalar_of(plait_dtype dtype, double value);

/* The definition of every operation. `from` is the type of the last operand and `to` that of the
 * result. Floats are computed in f64 and are not rounded to `to`. */
scalar op_evaluate(scalar_op op, plait_dtype from, plait_dtype to, const scalar *operands);

/* Of a dense array, whose shape is valid. */
static inline int64_t array_bytes(plait_dtype dtype, plait_shape shape)
{
    return plait_shape_count(shape) * (int64_t)plait_dtype_size(dtype);
}

/* Element `position` of a dense array. */
scalar scalar_load(plait_dtype dtype, const void *data, int64_t position);
void scalar_store(plait_dtype dtype, void *data, int64_t position, scalar value);

#endif
