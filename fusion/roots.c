/* Chooses the roots: the nodes that are computed once, each at its own elements. All others are
 * inlined wherever they are used. A root reaches memory only if a user lands in another kernel. */
#include "fusion/planner.h"

enum {
    RECOMPUTE_COST = 12, /* a shared node is repeated if it costs no more, and reads one tensor */
    PIECE_COST = 48,
    PIECE_DEPTH = 64,
    PIECE_TWISTS = 4, /* each can multiply the size of an index by the rank */
    MANY_LOOKUPS = 4, /* for each element; they pay for a copy in the gather's own order */
    THIN_SIDE = 32,   /* a product this thin loads the other operand's elements about once */
};

/* How a node is used, directly or through views. */
typedef struct {
    uint8_t users;  /* no more than 2 are counted */
    bool repeated;  /* its elements are read several times, or by data */
    bool operand;   /* of a contraction, which reads its elements several times */
    bool looked_up; /* by a gather with many more results */
    bool forward;   /* by a node that is no part of a gradient */
} usage;

/* What inlining a node would bring along. */
typedef struct {
    int cost, depth;
    int twists;  /* reshapes of reordered elements, one upon another */
    int streams; /* tensors that are read whole, not repeated */
    bool loads, reordered;
    bool turned; /* its last axis is not that of what it loads */
    bool tiled;  /* it has scores in it, which only an attention can compute */
} burden;

static bool repeats(const node *n, int operand)
{
    return n->kind == NODE_EXPAND || (n->kind == NODE_GATHER && operand == 0) ||
           (n->kind == NODE_WINDOW && n->step < n->dims[n->axis + 1]);
}

/* A narrow float is widened by each of its readers, as a view is applied by each. */
static bool is_transparent(const planner *p, const node *n)
{
    return node_is_view(n) || node_widens(p->graph, n);
}

static usage use_by(const planner *p, const node *n, int operand, usage own)
{
    usage use = is_transparent(p, n) ? own : (usage){.users = 1, .forward = !n->backward};
    use.repeated |= repeats(n, operand);
    use.looked_up =
        n->kind == NODE_GATHER && operand == 0 && n->axis < n->rank - 1 &&
        node_elements(n) / MANY_LOOKUPS >= node_elements(graph_node(p->graph, n->in[0]));
    if (node_is_product(n) || n->kind == NODE_SCORES)
        use.operand = n->dims[n->rank - 1 - operand] > THIN_SIDE ||
                      is_narrow(graph_node(p->graph, n->in[operand])->dtype);
    return use;
}

static usage *find_usages(const planner *p)
{
    usage *usages = ARENA_NEW(p->memory, usage, p->graph->nodes.count);
    for (node_id id = p->graph->nodes.count - 1; id; id--) {
        const node *n = graph_node(p->graph, id);
        for (int i = 0; i < NODE_OPERANDS && n->in[i]; i++) {
            const usage use = use_by(p, n, i, usages[id]);
            const bool again =
                n->kind == NODE_MAP && i > 0 && (n->in[i] == n->in[0] || n->in[i] == n->in[i - 1]);
            usage *all = &usages[n->in[i]];
            all->users = (uint8_t)min64(2, all->users + (again ? 0 : use.users));
            all->repeated |= use.repeated;
            all->operand |= use.operand;
            all->looked_up |= use.looked_up;
            all->forward |= use.forward;
        }
    }
    return usages;
}

static burden burden_of(const node *n, const burden *burdens)
{
    burden sum = {.cost = n->kind == NODE_MAP      ? op_table[n->op].cost
                          : n->kind == NODE_GATHER ? 4
                          : n->kind == NODE_CONCAT ? 1
                                                   : 0};
    for (int i = 0; i < NODE_OPERANDS && n->in[i]; i++) {
        const burden *part = &burdens[n->in[i]];
        if (i > 0 && n->kind == NODE_MAP && n->in[i] == n->in[0])
            continue;
        sum.cost += part->cost;
        sum.streams += n->kind == NODE_EXPAND ? 0 : part->streams;
        sum.depth = (int)max64(sum.depth, part->depth + 1);
        sum.twists = (int)max64(sum.twists, part->twists);
        sum.loads |= part->loads;
        sum.tiled |= part->tiled;
        sum.reordered |= part->reordered;
        sum.turned |= part->turned;
    }
    sum.turned |= n->kind == NODE_PERMUTE && n->order[n->rank - 1] != n->rank - 1;
    sum.tiled |= n->kind == NODE_SCORES;
    sum.twists += n->kind == NODE_RESHAPE && sum.reordered;
    if (n->kind != NODE_MAP && n->in[0])
        sum.reordered = n->kind != NODE_RESHAPE;
    return sum;
}

static bool is_always_root(const node *n)
{
    return n->kind == NODE_REDUCE || node_is_product(n) || n->kind == NODE_LSE ||
           n->kind == NODE_SCATTER || node_is_external(n) || n->kind == NODE_COPY ||
           node_is_result(n);
}

/* Loading the narrow type again beats storing the wide one. */
static bool only_widens(const planner *p, const node *n, burden b)
{
    return node_is_cast(n) && b.cost == op_table[OP_CAST].cost &&
           plait_dtype_size(graph_node(p->graph, n->in[0])->dtype) < plait_dtype_size(n->dtype);
}

static bool deserves_root(const planner *p, const node *n, usage use, burden b)
{
    if (n->kind == NODE_LIST || b.tiled)
        return false;
    /* Cutting early what is repeated keeps the cut from falling on the larger, repeated form. */
    const int twists = use.repeated ? PIECE_TWISTS / 2 : PIECE_TWISTS;
    if (b.cost > PIECE_COST || b.depth > PIECE_DEPTH || b.twists > twists)
        return true;
    if (use.looked_up && b.turned && b.loads && n->kind != NODE_EXPAND)
        return true;
    if (is_transparent(p, n) || !n->in[0])
        return false;
    /* It is the cheapest thing to store. */
    if (is_narrow(n->dtype) &&
        (use.operand || use.users > 1 || node_is_product(graph_node(p->graph, n->in[0]))))
        return true;
    if (!p->fuse || (use.operand && b.cost > p->plan->target.prologue_cost))
        return true;
    if (use.repeated && b.loads && !only_widens(p, n, b))
        return true;
    /* What is saved for a gradient takes less room than the several tensors that it comes from. */
    if (!n->backward && !use.forward && b.streams > 1)
        return true;
    return (use.repeated || use.users > 1) && (b.cost > RECOMPUTE_COST || b.streams > 1);
}

void choose_roots(planner *p)
{
    const uint32_t count = p->graph->nodes.count;
    const usage *usages = find_usages(p);
    burden *burdens = ARENA_NEW(p->memory, burden, count);
    p->is_root = ARENA_NEW(p->memory, bool, count);
    p->is_shared = ARENA_NEW(p->memory, bool, count);
    for (node_id id = 1; id < count; id++) {
        const node *n = graph_node(p->graph, id);
        burdens[id] = burden_of(n, burdens);
        p->is_root[id] = is_always_root(n) || deserves_root(p, n, usages[id], burdens[id]);
        p->is_shared[id] = usages[id].users > 1;
        if (p->is_root[id] || node_is_stored_leaf(n))
            burdens[id] = (burden){.streams = 1, .loads = true};
    }
}
