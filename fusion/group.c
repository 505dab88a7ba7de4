/* What may join a group, and what that makes of its domain and its size. */
#include "fusion/planner.h"

enum { MOST_VALUES = 1024, MOST_SLOTS = 128, MOST_REDUCTIONS = 16 };

typedef struct {
    int64_t outer, rows, columns;
} domain;

static domain own_domain(const planner *p, const piece *x)
{
    const node *n = root_of(p, x), *operand = graph_node(p->graph, n->in[0]);
    const int axis = n->kind == NODE_SCATTER ? (int)n->axis : 1;
    if (node_is_product(n))
        return (domain){1, node_span(n, 0, n->rank - 1), n->dims[n->rank - 1]};
    if (n->kind != NODE_REDUCE && n->kind != NODE_SCATTER)
        return (domain){1, 1, x->points};
    return (domain){node_span(operand, 0, axis), operand->dims[axis],
                    node_span(operand, axis + 1, operand->rank)};
}

index_id point_index(index_pool *pool, const group *g, bool reduced)
{
    index_id line = index_variable(pool, VAR_OUTER, g->outer);
    if (!reduced)
        line = index_add_scaled(pool, index_variable(pool, VAR_ROW, g->rows), line, g->rows);
    return index_add_scaled(pool, index_variable(pool, VAR_COLUMN, g->columns), line, g->columns);
}

/* ---- Reading in step ---- */

static index_id to_point(index_pool *pool, const index_expr *variable, void *point)
{
    return variable->variable == VAR_COLUMN
               ? *(const index_id *)point
               : index_variable(pool, variable->variable, variable->high + 1);
}

/* Whether x works once for each (outer, column) of the group. A reduction works at every point. */
static bool works_reduced(const group *g, const piece *x)
{
    return x->points != group_points(g);
}

/* Whether x reads only the element of `source` that belongs to the point where x is. */
static bool reads_in_step(const planner *p, const group *g, const piece *x, node_id source,
                          bool reduced)
{
    index_pool *pool = x->draft.indices;
    if (node_is_product(root_of(p, x)) || (works_reduced(g, x) && !reduced))
        return false;
    index_id point = point_index(pool, g, works_reduced(g, x));
    for (const piece_read *read = x->reads.at; read < x->reads.at + x->reads.count; read++)
        if (read->source == source && index_substitute(pool, pool, read->index, to_point, &point) !=
                                          point_index(pool, g, reduced))
            return false;
    return true;
}

/* ---- Obstacles ---- */

/* Gives `g` the domain that it would have with x in it. */
static apart_reason widen_domain(const planner *p, group *g, const piece *x)
{
    const domain d = own_domain(p, x);
    if (root_of(p, x)->kind != NODE_REDUCE) {
        const bool fits =
            !works_reduced(g, x) || (g->reductions && x->points == g->outer * g->columns);
        return fits ? APART_NONE : APART_DOMAIN;
    }
    const bool contracts = group_contracts(p, g);
    if (x->points != group_points(g) || (g->reductions && d.rows != g->rows) ||
        ((g->reductions || contracts) && d.columns != g->columns))
        return APART_DOMAIN;
    if (contracts && (group_kind(p, g) == NODE_ATTENTION || d.rows > p->plan->target.tile_rows ||
                      g->members.at[0]->draft.contract.m % d.rows))
        return APART_TILE;
    g->outer = d.outer;
    g->rows = d.rows;
    g->columns = d.columns;
    return APART_NONE;
}

static apart_reason access_obstacle(const planner *p, const group *g, const group *widened,
                                    const piece *x)
{
    for (const piece_read *read = x->reads.at; read < x->reads.at + x->reads.count; read++) {
        const piece *source = p->pieces[read->source];
        if (source && source->group == g &&
            (root_of(p, source)->kind == NODE_LSE ||
             !reads_in_step(p, widened, x, read->source, source->reduced)))
            return APART_ACCESS;
    }
    const piece_list readers = old_state_readers(p, x);
    for (uint32_t i = 0; i < readers.count; i++)
        if (readers.at[i]->group == g &&
            !reads_in_step(p, g, readers.at[i], p->state_nodes[root_of(p, x)->entry],
                           works_reduced(g, x)))
            return APART_OLD_STATE;
    return APART_NONE;
}

/* The most that x adds to the arguments and parameters of `g`. What a member has computed, or has
 * loaded already, needs none. */
static uint32_t new_slots(const planner *p, const group *g, const piece *x)
{
    uint32_t slots = x->slots;
    for (const piece_read *read = x->reads.at; read < x->reads.at + x->reads.count; read++) {
        const piece *source = p->pieces[read->source];
        slots -= (source && source->group == g) || p->loaded_by[read->source] == g;
    }
    return slots;
}

apart_reason group_obstacle(const planner *p, const group *g, const piece *x)
{
    const node_kind kind = root_of(p, x)->kind;
    if (kind == NODE_LSE) /* it is offered to its attention first, and must stay there */
        return APART_NONE;
    if (kind == NODE_COLLECTIVE || group_kind(p, g) == NODE_COLLECTIVE)
        return APART_RANKS;
    if (!p->fuse)
        return APART_UNFUSED;
    if (x->settled != g->members.at[0]->settled)
        return APART_SETUP;
    if (root_of(p, x)->again && !root_of(p, g->members.at[0])->again) /* that is too early */
        return APART_LATER;
    if (kind == NODE_HOST || group_kind(p, g) == NODE_HOST)
        return APART_HOST;
    if (node_is_product(root_of(p, x)))
        return APART_OPERAND;
    if (kind == NODE_SCATTER || group_kind(p, g) == NODE_SCATTER)
        return APART_SCATTER;
    group widened = *g;
    apart_reason reason = widen_domain(p, &widened, x);
    if (reason || (reason = access_obstacle(p, g, &widened, x)))
        return reason;
    const bool full = g->values + x->draft.values.count > MOST_VALUES ||
                      g->slots + new_slots(p, g, x) > MOST_SLOTS ||
                      (kind == NODE_REDUCE && g->reductions == MOST_REDUCTIONS);
    return full ? APART_SIZE : APART_NONE;
}

apart_reason reason_apart(const planner *p, const group *g, const piece *x)
{
    const apart_reason reason = group_obstacle(p, g, x);
    if (reason)
        return reason;
    return root_of(p, x)->kind == NODE_ASSIGN ? APART_OLD_STATE : APART_LATER;
}

/* ---- Growing ---- */

group *group_start(planner *p, const piece *seed)
{
    const domain d = own_domain(p, seed);
    group *g = ARENA_NEW(p->memory, group, 1);
    *g = (group){.outer = d.outer, .rows = d.rows, .columns = d.columns};
    ARRAY_PUSH(p->memory, p->groups, g);
    return g;
}

void group_add(planner *p, group *g, piece *x)
{
    const bool reduces = root_of(p, x)->kind == NODE_REDUCE;
    if (g->members.count)
        widen_domain(p, g, x);
    ARRAY_PUSH(p->memory, g->members, x);
    x->group = g;
    x->reduced = reduces || works_reduced(g, x);
    g->values += x->draft.values.count;
    g->slots += new_slots(p, g, x) + 1;
    for (const piece_read *read = x->reads.at; read < x->reads.at + x->reads.count; read++)
        p->loaded_by[read->source] = g;
    g->reductions += reduces;
}
