/* Index expressions as C. Inside a lane loop, its variable holds the first position of the run, and
 * `j` counts on from there. */
#include <inttypes.h>

#include "cpu/emitter.h"

const char *variable_name(uint32_t variable)
{
    static const char *const names[] = {
        [VAR_OUTER] = "outer", [VAR_ROW] = "row", [VAR_COLUMN] = "column", [VAR_BATCH] = "batch",
        [VAR_M] = "m",         [VAR_K] = "k",     [VAR_DEPTH] = "d0",      [VAR_DEPTH + 1] = "d1",
    };
    return names[variable];
}

static const char *scalar_quotient(emitter *e, index_id id)
{
    const index_expr *quotient = index_at(e->k->indices, id);
    if (!e->index_depths[id]) {
        line(e, "const i64 q%u = (%s)%s / %" PRId64 ";", id, e->wide ? "u64" : "u32",
             scalar_index(e, quotient->numerator), quotient->divisor);
        e->index_depths[id] = e->depth;
    }
    return FORMAT(e, "q%u", id);
}

static void put_term(text *sum, const char *atom, int64_t weight)
{
    text_printf(sum, "%s%s", weight < 0 ? " - " : sum->length ? " + " : "", atom);
    if (weight != 1 && weight != -1)
        text_printf(sum, " * %" PRId64, max64(weight, -weight));
}

static const char *sum_of(emitter *e, const index_expr *expr, const char *atom(emitter *, index_id))
{
    text sum = {.memory = e->memory};
    for (const index_term *t = expr->terms; t < expr->terms + expr->term_count; t++)
        put_term(&sum, atom(e, (index_id)t->atom), t->weight);
    if (expr->constant || !expr->term_count)
        put_term(&sum, FORMAT(e, "%" PRId64, max64(expr->constant, -expr->constant)),
                 expr->constant < 0 ? -1 : 1);
    return FORMAT(e, "(%s)", text_string(&sum));
}

const char *scalar_index(emitter *e, index_id id)
{
    const index_expr *expr = index_at(e->k->indices, id);
    if (expr->kind == INDEX_SUM)
        return sum_of(e, expr, scalar_index);
    if (expr->kind == INDEX_QUOTIENT)
        return scalar_quotient(e, id);
    return expr->variable < VAR_VALUE
               ? variable_name(expr->variable)
               : FORMAT(e, "(i64)%s", scalar_value(e, expr->variable - VAR_VALUE));
}

typedef struct {
    const lanes *loop;
    bool found;
} search;

static void find_varying(uint32_t variable, void *context)
{
    search *s = context;
    s->found |= variable >= VAR_VALUE && s->loop->varies[variable - VAR_VALUE];
}

bool is_gathered(const emitter *e, const lanes *loop, index_id id)
{
    search varying = {loop, false};
    index_visit(e->k->indices, id, find_varying, &varying);
    return varying.found;
}

bool is_steady(const emitter *e, const lanes *loop, index_id id, int64_t *stride)
{
    return !is_gathered(e, loop, id) &&
           index_run_stride(e->k->indices, id, loop->variable, loop->run, stride);
}

bool runs_along_memory(const emitter *e, index_id id, uint32_t variable, int64_t extent)
{
    const int64_t run = index_run(e->k->indices, id, variable, extent);
    int64_t stride = 0;
    return run > 1 && index_run_stride(e->k->indices, id, variable, run, &stride) && stride == 1;
}

const char *lane_offset(emitter *e)
{
    return e->lanes->way ? FORMAT(e, "(j + %d)", e->lanes->way * e->lanes->width) : "j";
}

const char *lane_index(emitter *e, index_id id, int64_t stride)
{
    text sum = {.memory = e->memory};
    put_term(&sum, scalar_index(e, id), 1);
    if (stride)
        put_term(&sum, lane_offset(e), stride);
    return text_string(&sum);
}

const char *index_type(const emitter *e)
{
    return FORMAT(e, "%s%s", e->wide ? "i64" : "i32", e->lanes->suffix);
}

const char *vector_index(emitter *e, index_id id)
{
    const index_expr *expr = index_at(e->k->indices, id);
    const char *type = index_type(e);
    int64_t stride;
    if (is_steady(e, e->lanes, id, &stride))
        return FORMAT(e, "(splat_%s(%s) + LANE_%s * %" PRId64 ")", type, lane_index(e, id, stride),
                      type, stride);
    if (expr->kind == INDEX_SUM)
        return sum_of(e, expr, vector_index);
    if (expr->kind == INDEX_QUOTIENT)
        return FORMAT(e, "(%s)((u%s)%s / %" PRId64 ")", type, type + 1,
                      vector_index(e, expr->numerator), expr->divisor);
    return FORMAT(e, "CONVERT(%s, %s)", vector_value(e, expr->variable - VAR_VALUE), type);
}

parted_index part_index(emitter *e, index_id id)
{
    const index_expr *expr = index_at(e->k->indices, id);
    if (expr->kind != INDEX_SUM)
        return (parted_index){"0", vector_index(e, id)};
    index_term *shared = ARENA_NEW(e->memory, index_term, expr->term_count);
    index_term *own = ARENA_NEW(e->memory, index_term, expr->term_count);
    index_expr base = {.constant = expr->constant, .terms = shared}, rest = {.terms = own};
    for (const index_term *t = expr->terms; t < expr->terms + expr->term_count; t++) {
        int64_t stride = 0;
        if (is_steady(e, e->lanes, (index_id)t->atom, &stride) && !stride)
            shared[base.term_count++] = *t;
        else
            own[rest.term_count++] = *t;
    }
    return (parted_index){sum_of(e, &base, scalar_index), sum_of(e, &rest, vector_index)};
}
