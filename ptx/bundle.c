/* A kernel's body at several points at once. Each value is computed when it is first asked for. */
#include "ptx/emitter.h"

#include <string.h>

bundle *bundle_new(emitter *e, int count)
{
    bundle *u = ARENA_NEW(e->memory, bundle, 1);
    *u = (bundle){e, count, ARENA_NEW(e->memory, point, count),
                  ARENA_NEW(e->memory, reg *, e->k->values.count),
                  .indices = ARENA_NEW(e->memory, index_id *, e->k->indices->exprs.count)};
    for (int i = 0; i < count; i++)
        for (int variable = 0; variable < VAR_SPARE; variable++)
            u->points[i].at[variable].live = ptx_truth(true);
    return u;
}

coordinate coordinate_within(emitter *e, index_id index, int64_t extent)
{
    return (coordinate){index, ptx_inside(e, index, extent)};
}

static const reg *evaluate(bundle *u, value_id id);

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
    const reg x = evaluate(p->u, variable->variable - VAR_VALUE)[p->point];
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
    const reg *guards = v->in[0] ? evaluate(u, v->in[0]) : NULL;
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
            in[j] = evaluate(u, v->in[j])[i];
        return operate(e->b, v, in);
    }
}

/* ---- Branches ---- */

/* Whether the index stands still while a warp takes its first points. */
static bool is_shared_by_warp(const kernel *k, index_id index, int64_t *origin)
{
    int64_t *along = &origin[k->skeleton == SKELETON_ROW ? VAR_ROW : VAR_COLUMN];
    const int64_t first = index_evaluate(k->indices, index, origin);
    bool still = true;
    for (*along = PTX_WARP - 1; still && *along; *along /= 2)
        still = index_evaluate(k->indices, index, origin) == first;
    *along = 0;
    return still;
}

typedef struct {
    const bool *flags;
    bool all;
} survey;

static void ask(value_id operand, void *context)
{
    survey *s = context;
    s->all &= s->flags[operand];
}

/* The conditions that seldom divide a warp. One that holds for the whole kernel or not at all
 * guards against something rare, and would only keep loads from starting early. */
static const bool *find_steady(const emitter *e)
{
    const kernel *k = e->k;
    bool *steady = ARENA_NEW(e->memory, bool, k->values.count);
    int64_t *origin = ARENA_NEW(e->memory, int64_t, VAR_VALUE + k->values.count);
    for (value_id id = 1; id < k->values.count; id++) {
        const value *v = &k->values.at[id];
        survey operands = {steady, !value_has_index(v) || is_shared_by_warp(k, v->index, origin)};
        value_visit(k, v, ask, &operands);
        steady[id] = operands.all || (v->kind == VALUE_REDUCE && k->skeleton == SKELETON_ROW);
    }
    for (value_id id = 1; id < k->values.count; id++)
        steady[id] &= e->dependences[id] != 0;
    return steady;
}

static bool has_choices(const emitter *e)
{
    for (const value *v = e->k->values.at; v < e->k->values.at + e->k->values.count; v++)
        if (v->kind == VALUE_OP && v->op == OP_WHERE && e->dependences[v->in[0]])
            return true;
    return false;
}

/* A product's tiles are timed around their loads, so it gets no branches. */
static branch **plan_branches(const bundle *u, const bool *wanted)
{
    const emitter *e = u->e;
    const uint32_t count = e->k->values.count;
    if (kernel_contracts(e->k) || !has_choices(e))
        return NULL;
    bool *computed = arena_copy(e->memory, wanted, count * sizeof *wanted);
    for (value_id id = count - 1; id; id--) {
        computed[id] &= !u->values[id];
        if (computed[id])
            kernel_mark_operands(e->k, id, computed);
    }
    return find_branches(e->memory, e->k, (branch_request){wanted, computed, find_steady(e)});
}

/* Whether any of the points takes the branch. Mostly they all have one condition. */
static reg is_taken(bundle *u, const branch *taken)
{
    ptx_builder *b = u->e->b;
    const reg *conditions = evaluate(u, taken->condition);
    reg joined = conditions[0];
    for (int i = 1; i < u->count; i++)
        if (!ptx_same(conditions[i], conditions[i - 1]))
            joined = ptx_binary(b, taken->holds ? OP_OR : OP_AND, joined, conditions[i]);
    return taken->holds ? joined : ptx_not(b, joined);
}

/* Computes all the results of a branch, and forgets the rest of what was made in it. */
static void take_branch(bundle *u, branch *taken)
{
    emitter *e = u->e;
    const value_id *results = taken->results.at;
    const int count = (int)taken->results.count * u->count;
    for (uint32_t i = 0; i < taken->needs.count; i++)
        evaluate(u, taken->needs.at[i]);
    const reg condition = is_taken(u, taken);
    reg *outside = ARENA_NEW(e->memory, reg, count);
    for (int i = 0; i < count; i++)
        outside[i] = ptx_outcome(e->b, e->k->values.at[results[i / u->count]].dtype);

    ptx_if(e->b, condition);
    taken->open = true;
    for (int i = 0; i < count; i++)
        ptx_assign(e->b, outside[i], evaluate(u, results[i / u->count])[i % u->count]);
    taken->open = false;
    ptx_end(e->b);

    memset((void *)u->indices, 0, e->k->indices->exprs.count * sizeof *u->indices);
    for (value_id id = 1; id < e->k->values.count; id++)
        u->values[id] = u->branches[id] == taken ? NULL : u->values[id];
    for (uint32_t i = 0; i < taken->results.count; i++)
        u->values[results[i]] = outside + (size_t)i * u->count;
}

/* ---- Asking for values ---- */

static const reg *evaluate(bundle *u, value_id id)
{
    branch *home = u->branches ? u->branches[id] : NULL;
    if (home && !home->open && !u->values[id])
        take_branch(u, home);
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

/* A branch's results are right only where it was taken, so they are not kept. */
static void evaluate_wanted(bundle *u, const bool *wanted)
{
    const uint32_t count = u->e->k->values.count;
    u->branches = plan_branches(u, wanted);
    for (value_id id = 1; id < count; id++)
        if (wanted[id])
            evaluate(u, id);
    for (value_id id = 1; u->branches && id < count; id++)
        u->values[id] = u->branches[id] ? NULL : u->values[id];
    u->branches = NULL;
}

const reg *bundle_value(bundle *u, value_id id)
{
    if (u->values[id])
        return u->values[id];
    bool *wanted = ARENA_NEW(u->e->memory, bool, u->e->k->values.count);
    wanted[id] = true;
    evaluate_wanted(u, wanted);
    return u->values[id];
}

void bundle_prefetch(bundle *u, value_id id)
{
    const kernel *k = u->e->k;
    bool *needed = ARENA_NEW(u->e->memory, bool, k->values.count);
    kernel_mark(k, id, needed);
    for (value_id load = 1; load <= id; load++)
        if (needed[load] && k->values.at[load].kind == VALUE_LOAD)
            evaluate(u, load);
}

ptx_element bundle_first_element(bundle *u, value_id load)
{
    const value *v = &u->e->k->values.at[load];
    bundle *first = bundle_new(u->e, 1);
    *first->points = *u->points;
    return (ptx_element){*indices_of(first, v->index),
                         .guard = v->in[0] ? *evaluate(first, v->in[0]) : ptx_truth(true)};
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
    bool *wanted = ARENA_NEW(u->e->memory, bool, u->e->k->values.count);
    for (uint32_t i = 0; i < count; i++)
        wanted[stores[i].value] |= stores[i].reduced == reduced;
    evaluate_wanted(u, wanted);
    for (uint32_t i = 0; i < count; i++)
        if (stores[i].reduced == reduced)
            store(u, &stores[i]);
}
