/* The IR: a flat, hash-consed array of nodes, in which operands come before their users. */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include "graph/op.h"
#include "graph/table.h"
#include "graph/text.h"
#include "plait/host.h"
#include "plait/tensor.h"

/* Node 0 is the poison: an f32 scalar that stands for "none" and for every failed result. */
typedef uint32_t node_id;

enum { NODE_OPERANDS = 3 };

/* Shapes are explicit: nothing broadcasts but NODE_EXPAND. */
typedef enum {
    NODE_NONE,

    /* Leaves. */
    NODE_INPUT,    /* inputs[entry] */
    NODE_STATE,    /* states[entry], at the start of the step */
    NODE_TABLE,    /* tables[entry] */
    NODE_CONSTANT, /* `value` at every position */
    NODE_IOTA,     /* rank 1: its own position */

    NODE_MAP, /* `op` on operands of the node's shape */

    /* Views of operand 0. The node's shape gives whatever the attributes do not. */
    NODE_RESHAPE,
    NODE_PERMUTE, /* axis i is the operand's axis order[i] */
    NODE_EXPAND,  /* repeats axes of size 1; the rank stays */
    NODE_SLICE,   /* along `axis`, element i is the operand's start + i * step; flips if step < 0 */
    NODE_PAD,     /* along `axis`, element i is the operand's i - start, or zero */
    NODE_WINDOW,  /* (w, i) on axes `axis` and `axis` + 1 is the operand's w * step + i */

    NODE_CONCAT, /* operand 0, then operand 1, along `axis` */
    NODE_REDUCE, /* `op` is a reduce_op; the axes in the mask `axes` become 1 */

    NODE_MATMUL,           /* [..., M, K] by [..., K, N], with equal leading axes */
    NODE_CONV,             /* (images, filters) */
    NODE_CONV_GRAD_IMAGES, /* (output gradient, filters) */
    NODE_CONV_GRAD_FILTER, /* (images, output gradient) */

    /* A matmul that is computed again wherever it is used, a tile at a time, and so are the maps of
     * it. The planner stores it only if it is small, or is used by other than products. */
    NODE_SCORES,
    NODE_ATTENTION, /* (scores, values), like a matmul; `op` is an attention_op */
    NODE_LSE,       /* (scores, their attention): each row's log-sum-exp, which that node finds */

    NODE_GATHER,  /* (source, indices) along `axis`; the indices have the node's shape */
    NODE_SCATTER, /* (updates, indices) along `axis`; the two have one shape */

    NODE_COLLECTIVE, /* `op` is a collective_op */

    NODE_HOST, /* hosts[entry], called on the items of the list that is operand 0 */

    /* Operand 0's value. */
    NODE_STOP_GRADIENT,
    NODE_CUSTOM_GRADIENT, /* differentiated by rules[entry] */
    NODE_COPY,            /* the planner's: computed into memory of its own, in row-major order */

    NODE_LIST, /* an item, and the rest of the list if there is more; it has no value */

    /* The results of a sealed graph. Nothing uses them. */
    NODE_ASSIGN, /* operand 0 becomes states[entry] */
    NODE_OUTPUT, /* operand 0 becomes outputs[entry] */

    NODE_KIND_COUNT,
} node_kind;

typedef enum {
    REDUCE_SUM,
    REDUCE_MAX,
    REDUCE_DEVIATION, /* the sum of squared deviations from the mean */
} reduce_op;

typedef enum {
    ATTEND_SOFTMAX, /* each row of scores goes through a softmax; a row of minus infinity gives 0 */
    ATTEND_PLAIN,   /* the planner's: the scores are the weights as they stand */
} attention_op;

/* Each is the gradient of its opposite in this list. */
typedef enum {
    COLLECTIVE_GATHER,      /* [1, n] from each rank gives [ranks, n] */
    COLLECTIVE_SUM,         /* over the ranks, of any shape */
    COLLECTIVE_SCATTER_SUM, /* [ranks, n] gives [1, n]: the rank's own row of the sum */
} collective_op;

typedef struct {
    int32_t stride, padding, dilation, groups;
} conv_form;

/* Everything before `scope` is the node's identity, so unused fields must be zero. */
typedef struct {
    uint8_t kind;  /* node_kind */
    uint8_t op;    /* scalar_op, reduce_op, attention_op or collective_op */
    uint8_t dtype; /* plait_dtype */
    uint8_t rank;
    node_id in[NODE_OPERANDS];
    int64_t dims[PLAIT_MAX_AXES];
    union {
        struct {
            int64_t axis, start, step;
        };
        conv_form conv;
        uint8_t order[PLAIT_MAX_AXES];
        uint32_t axes;
        uint32_t entry;
        scalar value;
    };
    uint32_t again; /* 1 for the planner's second computation of a node, which was not kept */
    uint32_t scope; /* names it in errors and dumps */
    bool backward;  /* built as part of a gradient */
    bool local;     /* its value may differ from rank to rank */
} node;

enum { SCOPE_SETTINGS = PLAIT_SCOPE_APART + 1 };

/* Scope 0 is the root. */
typedef struct {
    const char *path;
    uint32_t parent;
    uint32_t source; /* the scope that it is a copy of, or 0 */
    uint32_t draws;  /* random draws declared so far */
    uint32_t named;  /* when it last named a node, on the graph's clock */
    int settings[SCOPE_SETTINGS];
    bool has_setting[SCOPE_SETTINGS];
} graph_scope;

/* An input or an output. */
typedef struct {
    const char *name;
    plait_dtype dtype;
    plait_shape shape;
    node_id value;
} graph_port;

typedef struct {
    const char *name;
    const char *source; /* the name whose initial value it shares, or NULL */
    uint32_t scope;
    plait_dtype dtype;
    plait_shape shape;
    plait_state_options options;
    node_id start, next; /* equal until it is assigned */
    uint32_t shadows;    /* if it is the planner's rounded copy of a state, that one's entry + 1 */
} graph_state;

typedef struct {
    const void *data;
    size_t bytes;
} graph_table;

/* A gradient's operands are the function's, then its result, then the gradient for that. */
enum { HOST_OPERANDS = PLAIT_MAX_HOST_INPUTS + 2 };

typedef struct {
    plait_host_function *function, *gradient;
    void *context;
    size_t scratch;
    int inputs;
    int input; /* if it is a gradient, for which */
} graph_host;

struct plait_graph {
    arena memory; /* has no escape: running out sticks to the graph like any other error */
    ARRAY(node) nodes;
    ARRAY(graph_scope) scopes;
    ARRAY(graph_port) inputs, outputs;
    ARRAY(graph_state) states;
    ARRAY(graph_table) tables;
    ARRAY(graph_host) hosts;
    ARRAY(plait_gradient_rule) rules;
    table node_ids, scope_ids, input_ids, output_ids, state_ids; /* names give their entry + 1 */
    table copy_ids; /* the same, from a source's name to a state that copies it */
    node_id commit; /* see plait_commit_if */
    uint32_t clock;
    plait_precision precision;
    int ranks;
    uint32_t rank_table; /* the entry + 1 of a table that compiling fills with the rank, or 0 */

    /* While `forced` is set, new nodes take this name instead of an operand's. */
    struct node_naming {
        bool forced, backward;
        uint32_t scope;
    } naming;

    plait_status status;
    char message[2 * PLAIT_MAX_NAME];
};

/* ---- Reading ---- */

/* The pointer stays readable as the graph grows. */
static inline const node *graph_node(const plait_graph *graph, node_id id)
{
    return &graph->nodes.at[id];
}

/* The poison's node if `x` is not valid. */
const node *node_of(plait_tensor x);
plait_shape node_shape(const node *n);
plait_axes node_order(const node *permutation);
/* The product of dims[first..last). */
int64_t node_span(const node *n, int first, int last);
int64_t node_elements(const node *n);
int64_t node_bytes(const node *n);
/* "matmul", "exp", "sum" and so on. */
const char *node_name(const node *n);
bool node_is_view(const node *n);
/* A leaf that lies in memory. */
bool node_is_stored_leaf(const node *n);
bool node_is_cast(const node *n);
/* A cast to a narrow type, and one from it. */
bool node_narrows(const node *n);
bool node_widens(const plait_graph *graph, const node *n);
/* A matmul, a convolution or its gradient, scores or an attention. */
bool node_contracts(const node *n);
/* One that a kernel is built around: a matmul or an attention. */
bool node_is_product(const node *n);
/* A host node or a collective, which works on whole arrays outside any kernel. */
bool node_is_external(const node *n);
/* An assignment or an output. */
bool node_is_result(const node *n);
/* Lists a host node's operands, at most HOST_OPERANDS, and gives their count. */
int host_operands(const plait_graph *graph, const node *host, node_id *operands);
bool shapes_equal(plait_shape a, plait_shape b);

static inline plait_tensor operand_of(plait_tensor x, int operand)
{
    return (plait_tensor){x.graph, node_of(x)->in[operand]};
}

/* ---- Building ---- */

#define STATE_SEED "seed"
#define STATE_STEP "step"

/* A node with everything else zero. */
node node_blank(node_kind kind, plait_dtype dtype, plait_shape shape);
/* Adds a node, or finds its twin. Only the shape's limits are checked. */
plait_tensor graph_add(plait_graph *graph, const node *n);
/* Whether all are valid and of one graph. If not, the first graph among them gets an error. */
bool graph_accepts(const char *what, const plait_tensor *operands, int count);
/* Sticks an error, named after the operands. */
plait_tensor graph_refuse(const plait_tensor *operands, int count, plait_status status,
                          const char *format, ...) PLAIT_PRINTF(4, 5);
/* What a call returns once its operands have been refused. */
plait_tensor graph_poison(const plait_tensor *operands, int count);
/* Whether its graph has no error, and has this scope. Sticks an error if it lacks it. */
bool graph_scope_usable(plait_scope scope);
/* Whether a tensor can have this shape. Sticks an error if not. */
bool graph_shape_fits(plait_scope scope, const char *what, plait_shape shape);
/* The same for a leaf, whose type is checked too. */
bool graph_leaf_fits(plait_scope scope, const char *what, plait_dtype dtype, plait_shape shape);
/* "<scope's path>.<name>", in the graph's memory; NULL after an error. */
const char *graph_full_name(plait_scope scope, const char *what, const char *name);
/* Passes on whether an allocation succeeded, and sticks an error if not. */
bool graph_allocated(plait_graph *graph, bool succeeded);
/* Counts a negative axis from the end. Sticks an error if there is no such axis. */
bool graph_axis(const char *what, plait_tensor x, int *axis);

/* Builders behind the public ones, which passes use too. */
plait_tensor build_constant(plait_graph *graph, plait_dtype dtype, plait_shape shape, scalar value);
plait_tensor build_map(scalar_op op, plait_dtype cast_to, const plait_tensor *operands);
plait_tensor build_slice(plait_tensor x, int axis, int64_t start, int64_t count, int64_t step);
plait_tensor build_reduce(reduce_op op, plait_tensor x, uint32_t axes);
plait_tensor build_conv(node_kind kind, plait_tensor a, plait_tensor b, plait_shape result,
                        conv_form form);
/* plait_matmul for operands of one type, which may be narrow. */
plait_tensor build_matmul(plait_tensor a, plait_tensor b);
/* A matmul, scores or an attention, of operands whose leading axes are equal. */
plait_tensor build_product(node_kind kind, attention_op op, plait_tensor a, plait_tensor b);
plait_tensor build_lse(plait_tensor attention);
/* For a graph of several ranks. */
plait_tensor build_collective(collective_op op, plait_tensor x);
/* Whether it holds on every rank. */
plait_tensor build_unanimous(plait_tensor condition);
/* The softmax of scores, from their log-sum-exp. */
plait_tensor build_softmax(plait_tensor scores, plait_tensor lse);
/* Puts step - 1 zeros after each element along `axis`. */
plait_tensor build_spread(plait_tensor x, int axis, int64_t step);
plait_tensor build_identity(node_kind kind, plait_tensor x, uint32_t entry);
/* A view like `view`, of `x` instead. */
plait_tensor build_view(const node *view, plait_tensor x);
/* Elements [first, last) along an axis, with zeros wherever x has none. */
plait_tensor build_range(plait_tensor x, int axis, int64_t first, int64_t last);
/* The shape that both broadcast to; false if there is none. */
bool broadcast_shapes(plait_shape a, plait_shape b, plait_shape *result);

/* ---- Sealing ----
 *
 * A sealed graph is a finished step: its NODE_ASSIGN and NODE_OUTPUT nodes are its results, with
 * the commit condition and the step counter's increment written out. It holds only what they need,
 * and no gradient markers. Its inputs, outputs and states keep their entries, used or not; their
 * `value`, `start` and `next` fields mean nothing.
 */

/* On failure the result has the error, or is NULL. It does not refer to `graph`. */
plait_graph *graph_seal(const plait_graph *graph);

/* Returns the replacement for `old`, built in `to` from operands that are already rewritten. */
typedef plait_tensor graph_rule(plait_graph *to, const node *old, const plait_tensor *operands,
                                void *context);

/* A new sealed graph, made by applying `rule` to each node that the results need, in order. */
plait_graph *graph_rewrite(const plait_graph *sealed, graph_rule *rule, void *context);
/* What a rule returns for a node that it leaves as it is. */
plait_tensor graph_keep(plait_graph *to, const node *old, const plait_tensor *operands);

/* Makes the step fail with NON_FINITE, before any state changes, if a node holds NaN. The error
 * names the first. The graph must outlive whatever is made from it. */
void graph_watch_for_nan(plait_graph *sealed);

/* Folds constants, drops identities and merges views. No result changes by a bit. */
plait_graph *graph_simplify(const plait_graph *sealed);

#endif
