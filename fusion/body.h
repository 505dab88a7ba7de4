/* Builds a kernel's body. Equal values are shared, and constants are folded. */
#ifndef FUSION_BODY_H
#define FUSION_BODY_H

#include "fusion/kernel.h"

typedef struct {
    arena *memory; /* must have an escape */
    kernel *kernel;
    table ids;
} body;

/* Gives a zeroed kernel its index pool and its value 0. */
body body_start(arena *memory, kernel *k);

/* Adds any value; its `pass` is worked out. */
value_id body_add(body *b, value v);
plait_dtype body_dtype(const body *b, value_id v);

value_id body_real(body *b, plait_dtype dtype, double constant);
value_id body_integer(body *b, plait_dtype dtype, int64_t constant);

/* One VALUE_OP, under the restrictions that fusion/kernel.h lists. */
value_id body_unary(body *b, scalar_op op, value_id x);
value_id body_binary(body *b, scalar_op op, value_id x, value_id y);
value_id body_fma(body *b, value_id x, value_id y, value_id z);
value_id body_where(body *b, value_id condition, value_id x, value_id y);
/* OP_CAST or OP_BITCAST. */
value_id body_convert(body *b, scalar_op op, plait_dtype to, value_id x);

/* Copies values from another kernel, in order. */
typedef struct {
    body *to;
    const kernel *from;
    value_id *images; /* what each value of `from` has become */
    bool moves_column;
    index_id column; /* what VAR_COLUMN becomes, if it moves */
} body_copy;

body_copy body_copy_start(arena *scratch, body *to, const kernel *from);
index_id body_copy_index(body_copy *copy, index_id index);
/* The value with its operands and its index translated, for the caller to add and to record. */
value body_copy_value(body_copy *copy, value_id id);
/* Takes over the skeleton's own fields, once the values that they name are copied. */
void body_copy_skeleton(const body_copy *copy);

/* Any operation of a map node, with its full meaning, spelled out in those that kernels have.
 * Every back end therefore computes the same bits for exp, erf, Philox and the rest. */
value_id body_map(body *b, scalar_op op, plait_dtype result, const value_id *operands);

#endif
