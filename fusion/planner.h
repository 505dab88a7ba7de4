/* The planner's insides. Some nodes are chosen as roots; each root, with all that is inlined into
 * it, is a piece; pieces are fused into groups; and each group becomes a call. */
#ifndef FUSION_PLANNER_H
#define FUSION_PLANNER_H

#include "fusion/body.h"
#include "fusion/plan.h"

/* A larger map is not moved for the sake of sharing a launch, since tensors would live longer. */
enum { MOVABLE_POINTS = 1 << 17 };

typedef struct piece piece;
typedef struct group group;

/* One way in which a piece reads a leaf or another root. */
typedef struct {
    node_id source;
    index_id index; /* in the piece's pool */
} piece_read;

/* The pieces that read a node. */
typedef ARRAY(piece *) piece_list;

/* Its body is a draft: a load's slot is the node that it reads, a parameter holds its value, and
 * VAR_COLUMN counts all of its points. A contraction's operands have their usual variables. */
struct piece {
    node_id root;
    kernel draft;
    value_id value; /* what is stored, reduced or scattered */
    int64_t points; /* its root's elements; for a reduction or a scatter, its operand's */
    ARRAY(piece_read) reads;
    ARRAY(node_id) nodes; /* all that it computes but views */
    uint32_t slots;       /* a bound on the arguments and parameters that it reads */

    bool settled;     /* it belongs to the setup */
    bool final;       /* only maps and reductions lie between it and the results */
    bool urgent;      /* it is final, and lets go of a large temporary */
    bool outbound;    /* only maps and reductions lie between it and collectives */
    uint32_t waiting; /* how many pieces must still be placed before it */
    group *group;     /* once it is placed */
    bool reduced;     /* it has one result for each (outer, column) of its group */
    value_id woven;   /* its root's value in its group's kernel */
};

struct group {
    piece_list members; /* operands first */
    int64_t outer, rows, columns;
    uint32_t values, slots, reductions; /* bounds on the size of its kernel */
    uint32_t launch;
    bool follows; /* a collective that starts together with the one before it */
};

/* A point in a step's partial order: for each stream, one more than the latest launch on it that is
 * known to be over, or 0. */
typedef struct {
    uint32_t on[PLAN_MAX_STREAMS];
} stream_clock;

typedef struct {
    arena *memory; /* for all that the plan does not keep; it has an escape */
    arena *spare;  /* the same, but emptied after each piece or group */
    plan *plan;
    const plait_graph *graph;
    bool fuse;

    /* For each node. */
    bool *is_root, *is_shared;
    piece **pieces; /* NULL but for roots */
    piece_list *readers;
    const group **loaded_by; /* the last group to read it */

    node_id *state_nodes, *assignments; /* for each state; 0 if it has none */
    ARRAY(group *) groups;              /* in running order */
    stream_clock *clocks;               /* at which each launch starts */
} planner;

/* ---- The steps, in order ---- */

void choose_roots(planner *p);
void draft_pieces(planner *p);
void classify_pieces(planner *p);
void fuse_pieces(planner *p);
void batch_launches(planner *p);
void assemble_calls(planner *p);
void account_plan(planner *p);
void assign_streams(planner *p);
void assign_addresses(planner *p);

/* ---- What they share ---- */

static inline const node *root_of(const planner *p, const piece *x)
{
    return graph_node(p->graph, x->root);
}

/* The pieces that read the old value of the state that x assigns; none if it is no assignment. */
piece_list old_state_readers(const planner *p, const piece *x);

/* ---- Groups ---- */

static inline int64_t group_points(const group *g)
{
    return g->outer * g->rows * g->columns;
}

static inline node_kind group_kind(const planner *p, const group *g)
{
    return root_of(p, g->members.at[0])->kind;
}

static inline bool group_contracts(const planner *p, const group *g)
{
    return node_is_product(root_of(p, g->members.at[0]));
}

static inline bool group_is_map(const planner *p, const group *g)
{
    const node *first = root_of(p, g->members.at[0]);
    return !g->reductions && !node_is_product(first) && first->kind != NODE_SCATTER &&
           !node_is_external(first);
}

/* The next group to run. It has the domain of `seed`, and no members yet. */
group *group_start(planner *p, const piece *seed);
/* What keeps x out of `g`, supposing that it is ready. */
apart_reason group_obstacle(const planner *p, const group *g, const piece *x);
/* Adds the seed, or a piece that has no obstacle. */
void group_add(planner *p, group *g, piece *x);
/* Why x is not in `g`, which computes something that it reads. */
apart_reason reason_apart(const planner *p, const group *g, const piece *x);
/* The row-major position of a kernel's point: among all, or among the (outer, column) pairs. */
index_id point_index(index_pool *pool, const group *g, bool reduced);
/* A group's kernel, as a draft like a piece's. A store's slot is the root that it holds. */
kernel weave_group(const planner *p, const group *g);

#endif
