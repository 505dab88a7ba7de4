/* Gives the late nodes of a graph second computations of what was not kept. Each comes just before
 * its first user, which is where the scheduler leaves it. */
#include "fusion/budget.h"
#include "fusion/passes.h"

typedef struct {
    const savings *s;
    bool *kept;
    node_id *images, *seconds; /* for each node, its first and its second computation */
    node_id *stack;
} repeater;

/* What a late node reads in place of `id`; 0 if that is not yet built. */
static node_id late_form(const repeater *r, node_id id)
{
    return r->kept[id] || r->s->late[id] ? r->images[id] : r->seconds[id];
}

static plait_tensor on_late_forms(const repeater *r, plait_graph *to, const node *n)
{
    plait_tensor x[NODE_OPERANDS];
    for (int i = 0; i < NODE_OPERANDS; i++)
        x[i] = (plait_tensor){to, late_form(r, n->in[i])};
    return graph_keep(to, n, x);
}

static node_id missing_operand(const repeater *r, const node *n)
{
    for (int i = 0; i < NODE_OPERANDS && n->in[i]; i++)
        if (!late_form(r, n->in[i]))
            return n->in[i];
    return 0;
}

static void repeat_operands(const repeater *r, plait_graph *to, node_id user)
{
    const struct node_naming naming = to->naming;
    uint32_t count = 0;
    for (r->stack[count++] = user; count && !to->status;) {
        node second = *graph_node(r->s->graph, r->stack[count - 1]);
        const node_id missing = missing_operand(r, &second);
        if (missing) {
            r->stack[count++] = missing;
        } else if (--count) {
            second.again = true;
            to->naming = (struct node_naming){true, true, second.scope};
            r->seconds[r->stack[count]] = on_late_forms(r, to, &second).id;
        }
    }
    to->naming = naming;
}

static plait_tensor repeat(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    const repeater *r = context;
    const node_id id = node_number(r->s->graph, old);
    if (r->s->late[id])
        repeat_operands(r, to, id);
    const plait_tensor result = r->s->late[id] ? on_late_forms(r, to, old) : graph_keep(to, old, x);
    r->images[id] = result.id;
    return result;
}

static plait_tensor keep(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    (void)context;
    return graph_keep(to, old, x);
}

plait_graph *make_savings(arena *scratch, const savings *s, uint32_t count)
{
    const uint32_t nodes = s->graph->nodes.count;
    repeater r = {s, arena_copy(scratch, s->kept, nodes * sizeof *s->kept),
                  ARENA_NEW(scratch, node_id, nodes), ARENA_NEW(scratch, node_id, nodes),
                  ARENA_NEW(scratch, node_id, nodes)};
    for (const saving *change = s->savings.at; change < s->savings.at + count; change++)
        r.kept[change->node] = !r.kept[change->node];
    plait_graph *rough = graph_rewrite(s->graph, repeat, &r);
    if (plait_graph_status(rough))
        return rough;
    /* First computations that only late nodes used are now dead, and would count as users. */
    plait_graph *result = graph_rewrite(rough, keep, NULL);
    plait_graph_free(rough);
    return result;
}
