/* Index expressions as instructions, each in 32 bits unless its bounds need 64. */
#include "ptx/emitter.h"

static plait_dtype type_for(int64_t low, int64_t high)
{
    return low < INT32_MIN || high > INT32_MAX ? PLAIT_I64 : PLAIT_I32;
}

static plait_dtype natural_type(const emitter *e, index_id index)
{
    const index_expr *x = index_at(e->indices, index);
    return type_for(x->low, x->high);
}

/* ---- Variables ---- */

index_id ptx_bind(emitter *e, reg x, int64_t extent)
{
    if (x.constant)
        return index_constant(e->indices, x.bits);
    uint32_t id = table_get(&e->variable_ids, &x, sizeof x);
    if (!id) {
        ARRAY_PUSH(e->memory, e->variables, x);
        id = e->variables.count;
        table_put(e->memory, &e->variable_ids, &e->variables.at[id - 1], sizeof x, id);
    }
    return index_variable(e->indices, id - 1, extent);
}

index_id ptx_bind_index(emitter *e, index_id index, int64_t extent)
{
    extent = min64(extent, index_at(e->indices, index)->high + 1);
    return extent > 1 ? ptx_bind(e, ptx_index(e, index, type_for(0, extent - 1)), extent) : 0;
}

index_id ptx_take_digit(emitter *e, index_id *number, int64_t radix)
{
    const index_id digit = index_modulo(e->indices, *number, radix);
    *number = ptx_bind_index(e, index_divide(e->indices, *number, radix), INT64_MAX);
    return ptx_bind_index(e, digit, radix);
}

index_id ptx_repeat(emitter *e, int64_t trips)
{
    return ptx_bind(e, ptx_loop(e->b, trips), trips);
}

static index_id keep_outer(index_pool *to, const index_expr *variable, void *outer)
{
    (void)to;
    return variable->variable == VAR_OUTER ? *(const index_id *)outer : 0;
}

index_id ptx_at_first_row(emitter *e, const index_pool *from, index_id index, index_id outer)
{
    return index_substitute(e->indices, from, index, keep_outer, &outer);
}

/* ---- Values ---- */

/* Terms from outer scopes come first, so that their sum moves out of loops. */
static reg compute_sum(emitter *e, const index_expr *sum, plait_dtype type)
{
    reg total = ptx_integer(type, 0);
    for (int depth = 0, left = (int)sum->term_count; left; depth++) {
        for (const index_term *t = sum->terms; t < sum->terms + sum->term_count; t++) {
            const reg atom = ptx_index(e, (index_id)t->atom, type);
            if (atom.depth != depth)
                continue;
            total = ptx_fma(e->b, atom, ptx_integer(type, t->weight), total);
            left--;
        }
    }
    const reg constant = ptx_integer(type, sum->constant);
    return sum->term_count ? ptx_fma(e->b, total, ptx_integer(type, 1), constant) : constant;
}

static reg compute(emitter *e, const index_expr *x, plait_dtype type)
{
    if (x->kind == INDEX_SUM)
        return compute_sum(e, x, type);
    if (x->kind == INDEX_VARIABLE)
        return ptx_cast(e->b, type, e->variables.at[x->variable]);
    const reg numerator = ptx_exact_index(e, x->numerator);
    return ptx_cast(e->b, type, ptx_quotient(e->b, numerator, x->divisor));
}

reg ptx_index(emitter *e, index_id index, plait_dtype type)
{
    while (e->known.count <= index)
        ARRAY_PUSH(e->memory, e->known, (reg){0});
    reg result = e->known.at[index];
    if (result.type != type || !ptx_reaches(e->b, result))
        result = compute(e, index_at(e->indices, index), type);
    return e->known.at[index] = result;
}

reg ptx_exact_index(emitter *e, index_id index)
{
    return ptx_index(e, index, natural_type(e, index));
}

static bool moves(emitter *e, index_id index)
{
    return e->b->depth && ptx_exact_index(e, index).depth >= e->b->depth;
}

index_id ptx_moving_terms(emitter *e, index_id index)
{
    const index_expr *x = index_at(e->indices, index);
    index_id moving = x->kind != INDEX_SUM && moves(e, index) ? index : 0;
    for (const index_term *t = x->terms; t < x->terms + x->term_count; t++)
        if (moves(e, (index_id)t->atom))
            moving = ptx_join(e, (index_id)t->atom, t->weight, moving);
    return moving;
}

index_parts ptx_index_parts(emitter *e, index_id index)
{
    const index_expr *x = index_at(e->indices, index);
    if (x->kind != INDEX_SUM)
        return (index_parts){index, 0, 1};
    index_parts parts = {x->constant ? index_offset(e->indices, index, -x->constant) : index,
                         x->constant, 0};
    for (uint32_t i = 0; i < x->term_count; i++)
        parts.step = gcd64(parts.step, x->terms[i].weight);
    return parts;
}

index_range ptx_range_of_terms(index_parts parts, int64_t extent)
{
    return (index_range){-floor_div(parts.constant, parts.step) * parts.step,
                         -floor_div(parts.constant - extent, parts.step) * parts.step};
}

reg ptx_inside(emitter *e, index_id index, int64_t extent)
{
    if (index_within(e->indices, index, extent))
        return ptx_truth(true);
    const index_parts parts = ptx_index_parts(e, index);
    if (!parts.step)
        return ptx_truth(false);

    const index_range range = ptx_range_of_terms(parts, extent);
    const int64_t low = range.low, high = range.high;
    const index_expr *terms = index_at(e->indices, parts.terms);
    if (terms->high < low || terms->low >= high)
        return ptx_truth(false);
    const plait_dtype type = type_for(min64(terms->low, low), max64(terms->high, high));
    const reg x = ptx_index(e, parts.terms, type);
    if (terms->low >= low)
        return ptx_binary(e->b, OP_LESS, x, ptx_integer(type, high));
    const reg distance = ptx_fma(e->b, x, ptx_integer(type, 1), ptx_integer(type, -low));
    return ptx_below(e->b, distance, ptx_integer(type, high - low));
}
