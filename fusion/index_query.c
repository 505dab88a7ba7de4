/* Questions about index expressions. */
#include "fusion/index.h"

static index_id atom_of(const index_expr *sum, uint32_t term)
{
    return (index_id)sum->terms[term].atom;
}

int64_t index_evaluate(const index_pool *pool, index_id id, const int64_t *values)
{
    const index_expr *expr = index_at(pool, id);
    if (expr->kind == INDEX_VARIABLE)
        return values[expr->variable];
    if (expr->kind == INDEX_QUOTIENT)
        return floor_div(index_evaluate(pool, expr->numerator, values), expr->divisor);
    int64_t total = expr->constant;
    for (uint32_t i = 0; i < expr->term_count; i++)
        total += expr->terms[i].weight * index_evaluate(pool, atom_of(expr, i), values);
    return total;
}

bool index_is_constant(const index_pool *pool, index_id id)
{
    return index_at(pool, id)->kind == INDEX_SUM && !index_at(pool, id)->term_count;
}

bool index_within(const index_pool *pool, index_id id, int64_t extent)
{
    return index_at(pool, id)->low >= 0 && index_at(pool, id)->high < extent;
}

void index_visit(const index_pool *pool, index_id id, void visit(uint32_t variable, void *context),
                 void *context)
{
    const index_expr *expr = index_at(pool, id);
    if (expr->kind == INDEX_VARIABLE)
        visit(expr->variable, context);
    else if (expr->kind == INDEX_QUOTIENT)
        index_visit(pool, expr->numerator, visit, context);
    for (uint32_t i = 0; i < expr->term_count; i++)
        index_visit(pool, atom_of(expr, i), visit, context);
}

bool index_uses(const index_pool *pool, index_id id, uint32_t variable)
{
    const index_expr *expr = index_at(pool, id);
    if (expr->kind == INDEX_QUOTIENT)
        return index_uses(pool, expr->numerator, variable);
    for (uint32_t i = 0; i < expr->term_count; i++)
        if (index_uses(pool, atom_of(expr, i), variable))
            return true;
    return expr->kind == INDEX_VARIABLE && expr->variable == variable;
}

bool index_stride(const index_pool *pool, index_id id, uint32_t variable, int64_t *stride)
{
    const index_expr *expr = index_at(pool, id);
    *stride = expr->kind == INDEX_VARIABLE && expr->variable == variable;
    for (uint32_t i = 0; i < expr->term_count; i++) {
        int64_t part;
        if (!index_stride(pool, atom_of(expr, i), variable, &part))
            return false;
        *stride += part * expr->terms[i].weight;
    }
    return expr->kind != INDEX_QUOTIENT || !index_uses(pool, id, variable);
}

/* ---- Runs ---- */

/* Within a run, an expression is start + stride * position. Of the start, only its residue is
 * known; a modulus of 0 means that the residue is the start itself. */
typedef struct {
    bool steady;
    int64_t stride, modulus, residue;
} progression;

static progression divided(progression p, int64_t divisor, int64_t run)
{
    if (!p.steady || p.stride % divisor == 0)
        return (progression){p.steady, p.stride / divisor, 1, 0};
    /* It stands still if the numerator cannot reach a multiple of the divisor. */
    const int64_t grain = gcd64(p.modulus, divisor);
    const int64_t last = p.residue - floor_div(p.residue, grain) * grain + p.stride * (run - 1);
    return (progression){last >= 0 && last < grain, 0, 1, 0};
}

static progression progress(const index_pool *pool, index_id id, uint32_t variable, int64_t run)
{
    const index_expr *expr = index_at(pool, id);
    if (expr->kind == INDEX_VARIABLE)
        return expr->variable == variable ? (progression){true, 1, expr->high < run ? 0 : run, 0}
                                          : (progression){true, 0, 1, 0};
    if (expr->kind == INDEX_QUOTIENT)
        return divided(progress(pool, expr->numerator, variable, run), expr->divisor, run);
    progression sum = {.steady = true, .residue = expr->constant};
    for (uint32_t i = 0; sum.steady && i < expr->term_count; i++) {
        const progression part = progress(pool, atom_of(expr, i), variable, run);
        sum.steady = part.steady;
        sum.stride += part.stride * expr->terms[i].weight;
        sum.modulus = gcd64(sum.modulus, part.modulus * expr->terms[i].weight);
    }
    return sum;
}

bool index_run_stride(const index_pool *pool, index_id id, uint32_t variable, int64_t run,
                      int64_t *stride)
{
    const progression p = progress(pool, id, variable, run);
    *stride = p.stride;
    return p.steady;
}

int64_t index_run(const index_pool *pool, index_id id, uint32_t variable, int64_t run)
{
    int64_t best = 1;
    for (int64_t small = 1; small <= run / small; small++) {
        if (run % small)
            continue;
        if (progress(pool, id, variable, run / small).steady)
            return run / small;
        if (progress(pool, id, variable, small).steady)
            best = small;
    }
    return best;
}

int64_t index_magnitude(const index_pool *pool, index_id id)
{
    const index_expr *expr = index_at(pool, id);
    if (expr->kind == INDEX_VARIABLE)
        return expr->high;
    if (expr->kind == INDEX_QUOTIENT)
        return max64(expr->divisor, index_magnitude(pool, expr->numerator));
    int64_t total = max64(expr->constant, -expr->constant), parts = 0;
    for (uint32_t i = 0; i < expr->term_count; i++) {
        const int64_t weight = max64(expr->terms[i].weight, -expr->terms[i].weight);
        total += weight * max64(1, index_at(pool, atom_of(expr, i))->high);
        parts = max64(parts, index_magnitude(pool, atom_of(expr, i)));
    }
    return max64(total, parts);
}
