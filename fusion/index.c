/* Building and simplifying index expressions. */
#include "fusion/index.h"

/* An expression's identity is a row of words: its kind, and then
 *   a sum       constant, atom, weight, atom, weight, ...
 *   a variable  number, extent
 *   a quotient  numerator, divisor */
enum { KEY_HEAD = 2, TERM_WORDS = 2, LOCAL_TERMS = 32 };

const index_expr *index_at(const index_pool *pool, index_id id)
{
    return &pool->exprs.at[id];
}

static index_id intern(index_pool *pool, const int64_t *key, size_t words, index_expr expr)
{
    const size_t bytes = words * sizeof *key;
    const uint32_t found = table_get(&pool->ids, key, bytes);
    if (found)
        return found - 1;
    const int64_t *kept = arena_copy(pool->memory, key, bytes);
    if (expr.kind == INDEX_SUM)
        expr.terms = (const index_term *)(kept + KEY_HEAD);
    ARRAY_PUSH(pool->memory, pool->exprs, expr);
    table_put(pool->memory, &pool->ids, kept, bytes, pool->exprs.count);
    return pool->exprs.count - 1;
}

/* Each way of building an expression may prove other bounds, and all of them hold. This is how
 * x - c * (x / c) comes to be known as a remainder. */
static index_id bounded(index_pool *pool, index_id id, int64_t low, int64_t high)
{
    index_expr *expr = &pool->exprs.at[id];
    expr->low = max64(expr->low, low);
    expr->high = min64(expr->high, high);
    return id;
}

/* ---- Sums ---- */

static void widen(int64_t *low, int64_t *high, const index_expr *by, int64_t weight)
{
    *low += weight * (weight < 0 ? by->high : by->low);
    *high += weight * (weight < 0 ? by->low : by->high);
}

static index_id intern_sum(index_pool *pool, const int64_t *key, uint32_t term_count)
{
    const index_term *terms = (const index_term *)(key + KEY_HEAD);
    index_expr sum = {INDEX_SUM, key[1], key[1], .constant = key[1], .term_count = term_count};
    if (term_count == 1 && terms[0].weight == 1 && !sum.constant)
        return (index_id)terms[0].atom;
    for (uint32_t i = 0; i < term_count; i++)
        widen(&sum.low, &sum.high, index_at(pool, (index_id)terms[i].atom), terms[i].weight);
    return intern(pool, key, KEY_HEAD + TERM_WORDS * (size_t)term_count, sum);
}

/* Any expression as a sum. `single` holds the term of one that is an atom. */
static index_expr as_sum(const index_pool *pool, index_id id, index_term *single)
{
    const index_expr *expr = index_at(pool, id);
    *single = (index_term){id, 1};
    if (expr->kind == INDEX_SUM)
        return *expr;
    return (index_expr){INDEX_SUM, expr->low, expr->high, .terms = single, .term_count = 1};
}

index_pool *index_pool_new(arena *memory)
{
    index_pool *pool = ARENA_NEW(memory, index_pool, 1);
    pool->memory = memory;
    index_constant(pool, 0);
    return pool;
}

index_id index_constant(index_pool *pool, int64_t value)
{
    return intern_sum(pool, (const int64_t[]){INDEX_SUM, value}, 0);
}

index_id index_variable(index_pool *pool, uint32_t variable, int64_t extent)
{
    const int64_t key[] = {INDEX_VARIABLE, variable, extent};
    const index_expr expr = {INDEX_VARIABLE, 0, extent - 1, .variable = variable};
    return extent > 1 ? intern(pool, key, COUNT_OF(key), expr) : 0;
}

static uint32_t merge_terms(index_term *out, const index_expr *a, const index_expr *b,
                            int64_t weight)
{
    uint32_t count = 0;
    for (uint32_t i = 0, j = 0; i < a->term_count || j < b->term_count;) {
        const int64_t left = i < a->term_count ? a->terms[i].atom : INT64_MAX;
        const int64_t right = j < b->term_count ? b->terms[j].atom : INT64_MAX;
        index_term term = {min64(left, right), 0};
        if (left == term.atom)
            term.weight += a->terms[i++].weight;
        if (right == term.atom)
            term.weight += b->terms[j++].weight * weight;
        if (term.weight)
            out[count++] = term;
    }
    return count;
}

index_id index_add_scaled(index_pool *pool, index_id a, index_id b, int64_t weight)
{
    index_term singles[2];
    index_expr left = as_sum(pool, a, &singles[0]);
    const index_expr right = as_sum(pool, b, &singles[1]);
    const size_t most = (size_t)left.term_count + right.term_count;
    int64_t local[KEY_HEAD + TERM_WORDS * LOCAL_TERMS], *key = local;
    if (most > LOCAL_TERMS)
        key = ARENA_NEW(pool->memory, int64_t, KEY_HEAD + TERM_WORDS * most);
    key[0] = INDEX_SUM;
    key[1] = left.constant + right.constant * weight;
    const uint32_t count = merge_terms((index_term *)(key + KEY_HEAD), &left, &right, weight);
    widen(&left.low, &left.high, &right, weight);
    return bounded(pool, intern_sum(pool, key, count), left.low, left.high);
}

index_id index_offset(index_pool *pool, index_id a, int64_t constant)
{
    return index_add_scaled(pool, a, index_constant(pool, constant), 1);
}

/* ---- Quotients ---- */

/* a = factor * whole + rest */
typedef struct {
    index_id whole, rest;
} division;

/* Takes out the terms that are multiples of `factor`, and enough to leave the rest's lower bound
 * in [0, factor). */
static division take_multiples(index_pool *pool, index_id a, int64_t factor)
{
    index_term single;
    const index_expr sum = as_sum(pool, a, &single);
    index_id whole = 0;
    for (uint32_t i = 0; i < sum.term_count; i++)
        if (sum.terms[i].weight % factor == 0)
            whole = index_add_scaled(pool, whole, (index_id)sum.terms[i].atom,
                                     sum.terms[i].weight / factor);
    const index_id rest = index_add_scaled(pool, a, whole, -factor);
    const int64_t carry = floor_div(index_at(pool, rest)->low, factor);
    return (division){index_offset(pool, whole, carry), index_offset(pool, rest, -carry * factor)};
}

/* For a numerator that is not negative and has no multiple of the divisor in it. */
static index_id quotient(index_pool *pool, index_id a, int64_t divisor)
{
    index_term single;
    const index_expr sum = as_sum(pool, a, &single);
    if (sum.high < divisor)
        return 0;

    /* (g * x + y) / (g * c) is x / c when y is in [0, g). */
    for (uint32_t i = 0; i < sum.term_count; i++) {
        const int64_t factor = gcd64(sum.terms[i].weight, divisor);
        if (factor == 1)
            continue;
        const division parts = take_multiples(pool, a, factor);
        if (index_within(pool, parts.rest, factor))
            return index_divide(pool, parts.whole, divisor / factor);
    }

    /* (x / c) / d is x / (c * d). */
    const index_expr *inner = index_at(pool, a);
    if (inner->kind == INDEX_QUOTIENT)
        return index_divide(pool, inner->numerator, inner->divisor * divisor);

    const int64_t key[] = {INDEX_QUOTIENT, a, divisor};
    return intern(pool, key, COUNT_OF(key),
                  (index_expr){INDEX_QUOTIENT, sum.low / divisor, sum.high / divisor,
                               .numerator = a, .divisor = divisor});
}

index_id index_divide(index_pool *pool, index_id a, int64_t divisor)
{
    const int64_t low = floor_div(index_at(pool, a)->low, divisor);
    const int64_t high = floor_div(index_at(pool, a)->high, divisor);
    if (divisor == 1)
        return a;
    if (low == high)
        return index_constant(pool, low);
    const division parts = take_multiples(pool, a, divisor);
    const index_id rest = quotient(pool, parts.rest, divisor);
    return bounded(pool, index_add_scaled(pool, parts.whole, rest, 1), low, high);
}

index_id index_modulo(index_pool *pool, index_id a, int64_t divisor)
{
    const index_id whole = index_divide(pool, a, divisor);
    return bounded(pool, index_add_scaled(pool, a, whole, -divisor), 0, divisor - 1);
}

/* ---- Substitution ---- */

typedef struct {
    index_pool *to;
    const index_pool *from;
    index_mapping *mapping;
    void *context;
    bool in_range; /* no variable so far may leave its extent, so the old bounds still hold */
} substitution;

static index_id substitute(substitution *s, index_id id)
{
    const index_expr old = *index_at(s->from, id);
    index_id result = 0;
    if (old.kind == INDEX_VARIABLE) {
        result = s->mapping(s->to, &old, s->context);
        s->in_range &= index_within(s->to, result, old.high + 1);
    } else if (old.kind == INDEX_QUOTIENT) {
        result = index_divide(s->to, substitute(s, old.numerator), old.divisor);
    } else {
        result = index_constant(s->to, old.constant);
        for (const index_term *t = old.terms; t < old.terms + old.term_count; t++)
            result = index_add_scaled(s->to, result, substitute(s, (index_id)t->atom), t->weight);
    }
    return s->in_range ? bounded(s->to, result, old.low, old.high) : result;
}

index_id index_substitute(index_pool *to, const index_pool *from, index_id id,
                          index_mapping *mapping, void *context)
{
    return substitute(&(substitution){to, from, mapping, context, true}, id);
}
