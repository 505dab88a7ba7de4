/* A value together with its body, so that formulas can be written as nested calls. */
#ifndef FUSION_TERM_H
#define FUSION_TERM_H

#include "fusion/body.h"

typedef struct {
    body *b;
    value_id id;
} term;

static inline plait_dtype type_of(term x)
{
    return body_dtype(x.b, x.id);
}

static inline int width_of(term x)
{
    return 8 * (int)plait_dtype_size(type_of(x));
}

/* Constants of the type of `like`. */
static inline term real(term like, double constant)
{
    return (term){like.b, body_real(like.b, type_of(like), constant)};
}

static inline term integer(term like, int64_t constant)
{
    return (term){like.b, body_integer(like.b, type_of(like), constant)};
}

static inline term unary(scalar_op op, term x)
{
    return (term){x.b, body_unary(x.b, op, x.id)};
}

static inline term binary(scalar_op op, term x, term y)
{
    return (term){x.b, body_binary(x.b, op, x.id, y.id)};
}

/* x `op` constant */
static inline term with_real(scalar_op op, term x, double constant)
{
    return binary(op, x, real(x, constant));
}

static inline term with_integer(scalar_op op, term x, int64_t constant)
{
    return binary(op, x, integer(x, constant));
}

static inline term multiply_add(term x, term y, term z)
{
    return (term){x.b, body_fma(x.b, x.id, y.id, z.id)};
}

static inline term where(term condition, term x, term y)
{
    return (term){x.b, body_where(x.b, condition.id, x.id, y.id)};
}

static inline term convert(scalar_op op, plait_dtype to, term x)
{
    return (term){x.b, body_convert(x.b, op, to, x.id)};
}

/* Both pass NaN on. With the bound first, only x can be NaN, which needs no test of its own. */
static inline term at_most(term x, double bound)
{
    return binary(OP_MIN, real(x, bound), x);
}

static inline term at_least(term x, double bound)
{
    return binary(OP_MAX, real(x, bound), x);
}

/* OP_EXP, OP_LOG, OP_SIN, OP_COS, OP_TANH or OP_ERF. */
term elementary(scalar_op op, term x);

#endif
