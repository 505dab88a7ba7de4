/* Finds what the schedule will go by: which pieces belong to the setup, and which lead straight to
 * the results or to the other ranks. */
#include "fusion/planner.h"

static void find_states(planner *p)
{
    p->state_nodes = ARENA_NEW(p->memory, node_id, p->graph->states.count);
    p->assignments = ARENA_NEW(p->memory, node_id, p->graph->states.count);
    for (node_id id = 1; id < p->graph->nodes.count; id++) {
        const node *n = graph_node(p->graph, id);
        if (n->kind == NODE_STATE || n->kind == NODE_ASSIGN)
            (n->kind == NODE_STATE ? p->state_nodes : p->assignments)[n->entry] = id;
    }
}

piece_list old_state_readers(const planner *p, const piece *x)
{
    const node *n = root_of(p, x);
    return n->kind == NODE_ASSIGN ? p->readers[p->state_nodes[n->entry]] : (piece_list){0};
}

/* What goes straight into a result is left to the step, which has to write it anyway. */
static bool is_settled(const planner *p, const piece *x)
{
    const piece_list readers = p->readers[x->root];
    if (node_is_result(root_of(p, x)) || node_is_external(root_of(p, x)))
        return false;
    for (const piece_read *read = x->reads.at; read < x->reads.at + x->reads.count; read++) {
        const node *source = graph_node(p->graph, read->source);
        const piece *maker = p->pieces[read->source];
        if (maker ? !maker->settled
                  : source->kind == NODE_INPUT ||
                        (source->kind == NODE_STATE && p->assignments[source->entry]))
            return false;
    }
    for (uint32_t i = 0; i < readers.count && root_of(p, x)->kind == NODE_COPY; i++)
        if (root_of(p, readers.at[i])->kind == NODE_ASSIGN ||
            root_of(p, readers.at[i])->kind == NODE_HOST)
            return false;
    return true;
}

static void find_urgency(const planner *p, piece *x)
{
    const node *n = root_of(p, x);
    const piece_list readers = p->readers[x->root];
    x->final = !node_is_product(n) && n->kind != NODE_SCATTER && n->kind != NODE_HOST && !n->again;
    x->outbound = x->final && readers.count && n->kind != NODE_COLLECTIVE;
    for (uint32_t i = 0; i < readers.count; i++) {
        x->final &= readers.at[i]->final;
        x->outbound &=
            readers.at[i]->outbound || root_of(p, readers.at[i])->kind == NODE_COLLECTIVE;
    }
    for (const piece_read *read = x->reads.at; read < x->reads.at + x->reads.count; read++) {
        const piece *source = p->pieces[read->source];
        const int64_t size = source ? node_elements(root_of(p, source)) : 0;
        x->urgent |= x->final && size > MOVABLE_POINTS && size >= node_elements(n);
    }
}

/* A piece is settled by what it reads, and urgent by what reads it. */
void classify_pieces(planner *p)
{
    find_states(p);
    for (node_id id = 1; id < p->graph->nodes.count; id++)
        if (p->pieces[id])
            p->pieces[id]->settled = is_settled(p, p->pieces[id]);
    for (node_id id = p->graph->nodes.count - 1; id; id--)
        if (p->pieces[id])
            find_urgency(p, p->pieces[id]);
}
