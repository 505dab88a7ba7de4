/* A kernel's body at several points at once. Each value is computed when it is first asked for. */
#include "ptx/emitter.h"

bundle *bundle_new(emitter *e, int count)
{
    bundle *u = ARENA_NEW(e->memory, bundle, 1);
    *u = (bundle){e, count, ARENA_NEW(e->memory, point, count),
                  ARENA_NEW(e->memory, reg *, e->k->values.count),
                  ARENA_NEW(e->memory, index_id *, e->k->indices->exprs.count)};
    for (int i = 0; i < count; i++)
        for (int variable = 0; variable < VAR_SPARE; variable++)
            u->points[i].at[variable].live = ptx_truth(true);
    return u;
}

coordinate coordinate_within(emitter *e, index_id index, int64_t extent)
{
    return (coordinate){index, ptx_inside(e, index, extent)};
}

/* ---- Indices ---- */

typedef struct {
    bundle *u;
    int point;
} place;

static index_id locate(index_pool *to, const index_expr *variable, void *context)
{
    (void)to;
    const place *p = context;
    if (variable->variable < VAR_VALUE)
        return p->u->points[p->point].at[variable->variable].index;
    const reg x = bundle_value(p->u, variable->variable - VAR_VALUE)[p->point];
    return ptx_bind(p->u->e, x, variable->high + 1);
}

/* What one of the kernel's indices is at each point. */
static const index_id *indices_of(bundle *u, index_id index)
{
    if (u->indices[index])
        return u->indices[index];
    emitter *e = u->e;
    index_id *found = ARENA_NEW(e->memory, index_id, u->count);
    for (int i = 0; i < u->count; i++)
        found[i] = index_substitute(e->indices, e->k->indices, index, locate, &(place){u, i});
    return u->indices[index] = found;
}

/* Whether the point is in range as far as the variables in `mask` go. */
static reg live_in(const bundle *u, int i, uint32_t mask)
{
    reg live = ptx_truth(true);
    for (int variable = 0; variable < VAR_SPARE; variable++)
        if (mask >> variable & 1)
            live = ptx_and(u->e->b, live, u->points[i].at[variable].live);
    return live;
}

/* ---- Values ---- */

/* A load is guarded only by the coordinates that it depends on, so that points can share it. But
 * a point that is out of range must not read what another is writing, or what nobody copied. */
static void load(bundle *u, value_id id, reg *results)
{
    emitter *e = u->e;
    const value *v = &e->k->values.at[id];
    const bool copied = ptx_window_serves(e, id);
    const uint32_t mask =
        copied || e->k->arguments.at[v->slot].stored ? UINT32_MAX : e->dependences[id];
    const reg *guards = v->in[0] ? bundle_value(u, v->in[0]) : NULL;
    const index_id *indices = indices_of(u, v->index);
    ptx_element *elements = ARENA_NEW(e->memory, ptx_element, u->count);
    for (int i = 0; i < u->count; i++) {
        const reg live = live_in(u, i, mask);
        elements[i].index = copied ? ptx_join(e, indices[i], 1, e->window.shift) : indices[i];
        elements[i].guard = guards ? ptx_and(e->b, live, guards[i]) : live;
    }
    ptx_read(e, copied ? &e->window.copy : &e->arguments[v->slot], u->count, elements);
    for (int i = 0; i < u->count; i++)
        results[i] = elements[i].value;
}

static reg operate(ptx_builder *b, const value *v, const reg *in)
{
    switch (v->op) {
    case OP_CAST:
        return ptx_cast(b, v->dtype, in[0]);
    case OP_BITCAST:
        return ptx_bitcast(b, v->dtype, in[0]);
    case OP_FMA:
        return ptx_fma(b, in[0], in[1], in[2]);
    case OP_WHERE:
        return ptx_select(b, in[0], in[1], in[2]);
    default:
        return v->in[1] ? ptx_binary(b, v->op, in[0], in[1]) : ptx_unary(b, v->op, in[0]);
    }
}

static reg compute(bundle *u, const value *v, int i)
{
    emitter *e = u->e;
    reg in[3] = {0};
    switch (v->kind) {
    case VALUE_CONSTANT:
        return ptx_constant(v->dtype, v->constant);
    case VALUE_PARAMETER:
        return e->parameters[v->slot];
    case VALUE_INDEX:
        return ptx_index(e, indices_of(u, v->index)[i], v->dtype);
    case VALUE_INSIDE:
        return ptx_inside(e, indices_of(u, v->index)[i], v->constant.integer);
    default:
        for (int j = 0; j < op_table[v->op].arity; j++)
            in[j] = bundle_value(u, v->in[j])[i];
        return operate(e->b, v, in);
    }
}

const reg *bundle_value(bundle *u, value_id id)
{
    if (u->values[id])
        return u->values[id];
    const value *v = &u->e->k->values.at[id];
    reg *results = ARENA_NEW(u->e->memory, reg, u->count);
    if (v->kind == VALUE_LOAD)
        load(u, id, results);
    else
        for (int i = 0; i < u->count; i++)
            results[i] = i && !u->e->dependences[id] ? results[0] : compute(u, v, i);
    return u->values[id] = results;
}

void bundle_prefetch(bundle *u, value_id id)
{
    const kernel *k = u->e->k;
    bool *needed = ARENA_NEW(u->e->memory, bool, k->values.count);
    kernel_mark(k, id, needed);
    for (value_id load = 1; load <= id; load++)
        if (needed[load] && k->values.at[load].kind == VALUE_LOAD)
            bundle_value(u, load);
}

/* ---- Stores ---- */

static void store(bundle *u, const kernel_store *s)
{
    const index_id *indices = indices_of(u, s->index);
    ptx_element elements[PTX_MAX_POINTS];
    for (int i = 0; i < u->count; i++)
        elements[i] = (ptx_element){indices[i], live_in(u, i, UINT32_MAX), u->values[s->value][i]};
    ptx_write(u->e, &u->e->arguments[s->slot], u->count, elements);
}

/* Every load must see the old value, so all values come before any store. */
void bundle_store(bundle *u, bool reduced)
{
    const kernel_store *stores = u->e->k->stores.at;
    const uint32_t count = u->e->k->stores.count;
    for (uint32_t i = 0; i < count; i++)
        if (stores[i].reduced == reduced)
            bundle_value(u, stores[i].value);
    for (uint32_t i = 0; i < count; i++)
        if (stores[i].reduced == reduced)
            store(u, &stores[i]);
}
