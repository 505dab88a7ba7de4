/* Integer index expressions, simplified as they are built.
 *
 * An expression is a constant plus a weighted sum of atoms, and an atom is a variable or the floor
 * of an expression over a constant. There is no remainder: x % c is x - c * (x / c). That makes the
 * pieces of a split index cancel when a reshape joins them again, with no rule to recognise them.
 * Expressions are hash-consed, so ids can be compared.
 */
#ifndef FUSION_INDEX_H
#define FUSION_INDEX_H

#include "graph/table.h"

/* Id 0 is the constant 0. An expression's parts have lower ids than it has. */
typedef uint32_t index_id;

typedef enum { INDEX_SUM, INDEX_VARIABLE, INDEX_QUOTIENT } index_kind;

typedef struct {
    int64_t atom; /* an index_id */
    int64_t weight;
} index_term;

typedef struct {
    index_kind kind;
    int64_t low, high; /* inclusive bounds; not always tight */

    int64_t constant; /* a sum: constant + terms, ordered by atom */
    const index_term *terms;
    uint32_t term_count;

    uint32_t variable; /* a variable: the caller's number for it */

    index_id numerator; /* a quotient; the numerator is never negative */
    int64_t divisor;
} index_expr;

typedef struct {
    arena *memory; /* must have an escape */
    ARRAY(index_expr) exprs;
    table ids;
} index_pool;

index_pool *index_pool_new(arena *memory);
/* The pointer stays readable as the pool grows. */
const index_expr *index_at(const index_pool *pool, index_id id);

index_id index_constant(index_pool *pool, int64_t value);
/* Takes the values [0, extent); with an extent of 1 it is the constant 0. */
index_id index_variable(index_pool *pool, uint32_t variable, int64_t extent);
/* a + b * weight */
index_id index_add_scaled(index_pool *pool, index_id a, index_id b, int64_t weight);
index_id index_offset(index_pool *pool, index_id a, int64_t constant);
/* Floor division and its remainder, for divisor > 0. */
index_id index_divide(index_pool *pool, index_id a, int64_t divisor);
index_id index_modulo(index_pool *pool, index_id a, int64_t divisor);

/* Says what a variable of `from` becomes in `to`. */
typedef index_id index_mapping(index_pool *to, const index_expr *variable, void *context);

/* Builds `id` of `from` again in `to`, which may be the same pool, with its variables replaced. */
index_id index_substitute(index_pool *to, const index_pool *from, index_id id,
                          index_mapping *mapping, void *context);

/* `values` is indexed by variable number. */
int64_t index_evaluate(const index_pool *pool, index_id id, const int64_t *values);
bool index_is_constant(const index_pool *pool, index_id id);
bool index_uses(const index_pool *pool, index_id id, uint32_t variable);
/* Whether `id` is stride * variable plus something that does not use the variable. */
bool index_stride(const index_pool *pool, index_id id, uint32_t variable, int64_t *stride);
/* Whether, within each aligned run of `run` values of the variable, `id` advances by one stride. */
bool index_run_stride(const index_pool *pool, index_id id, uint32_t variable, int64_t run,
                      int64_t *stride);
/* The largest divisor of `run` for which it does. */
int64_t index_run(const index_pool *pool, index_id id, uint32_t variable, int64_t run);
/* Whether all its values are in [0, extent), as far as its bounds tell. */
bool index_within(const index_pool *pool, index_id id, int64_t extent);
/* Calls `visit` for each variable in `id`, perhaps more than once. */
void index_visit(const index_pool *pool, index_id id, void visit(uint32_t variable, void *context),
                 void *context);
/* A bound on the magnitude of everything that is met while evaluating `id`. */
int64_t index_magnitude(const index_pool *pool, index_id id);

#endif
