/* Graphs, their leaves, state and gradients.
 *
 * Building needs no check per call. The first error sticks to the graph, later calls pass a
 * poisoned tensor along, and plait_compile reports it. A graph is used by one thread at a time.
 * Tensors and scopes are plain values that stay valid until their graph is freed. Names are UTF-8
 * and are copied.
 *
 * A tensor or a scope of another graph is ARGUMENT, and so is an empty name. A declared shape with
 * a size of 0 is EMPTY, and with a negative one SHAPE.
 */
#ifndef PLAIT_GRAPH_H
#define PLAIT_GRAPH_H

#include "plait/base.h"

#define PLAIT_MAX_NODES (1 << 22)
#define PLAIT_MAX_NAME 1024 /* bytes in a name, with the path of its scope */

typedef struct plait_graph plait_graph;

/* A node's value. A zeroed tensor means "none" wherever a tensor is optional. */
typedef struct {
    plait_graph *graph;
    uint32_t id;
} plait_tensor;

/* A place in the tree of names, such as "online.projector.fc1". */
typedef struct {
    plait_graph *graph;
    uint32_t id;
} plait_scope;

/* ---- Graphs ---- */

/* NULL if memory runs out; building on NULL is harmless, and compiling it fails. */
PLAIT_API plait_graph *plait_graph_new(void);
/* The same, with the allocator for the graph and for every plan that is compiled from it. */
PLAIT_API plait_graph *plait_graph_new_with(const plait_allocator *allocator);
PLAIT_API void plait_graph_free(plait_graph *graph);
/* For plait_allocate. It lives as long as the graph. */
PLAIT_API const plait_allocator *plait_graph_allocator(const plait_graph *graph);

/* The error that stuck, if any. Its message becomes plait_last_error(). */
PLAIT_API plait_status plait_graph_status(const plait_graph *graph);

/* Sticks an error to the graph, unless it has one, and returns a poisoned tensor. The message is
 * prefixed with the path of `scope`. This is how a layer or a loss refuses a setting. */
PLAIT_API plait_tensor plait_refuse(plait_scope scope, plait_status status, const char *format, ...)
    PLAIT_PRINTF(3, 4);

/* False for "none", and for every tensor of a graph that has an error. */
PLAIT_API bool plait_valid(plait_tensor x);

/* An invalid tensor reads as an f32 scalar, and an axis that does not exist has size 1. */
PLAIT_API plait_dtype plait_dtype_of(plait_tensor x);
PLAIT_API plait_shape plait_shape_of(plait_tensor x);
PLAIT_API int64_t plait_dim(plait_tensor x, int axis);

/* ---- Precision ---- */

/* How a graph's f32 is computed. Its inputs, outputs and states keep their declared types. */
typedef enum {
    PLAIT_PRECISION_F32, /* as declared; the default */
    PLAIT_PRECISION_F64, /* all arithmetic is f64 */
    /* In these three the operands of products, and the results that lead to further products, are
     * rounded to the type. Sums and all else stay f32. A GPU then uses its tensor cores. */
    PLAIT_PRECISION_TF32,
    PLAIT_PRECISION_BF16,
    PLAIT_PRECISION_F16,  /* plait_minimize scales the loss, so that small gradients survive */
    PLAIT_PRECISION_AUTO, /* bf16 on a GPU from sm_80 on, and otherwise f32 */
} plait_precision;

/* "f32", "f64", "tf32", "bf16", "f16" or "auto"; NULL past the last. */
PLAIT_API const char *plait_precision_name(plait_precision precision);
/* ARGUMENT if the graph has another precision and has gradients already. */
PLAIT_API void plait_graph_set_precision(plait_graph *graph, plait_precision precision);
PLAIT_API plait_precision plait_graph_precision(const plait_graph *graph);

/* ---- Ranks ---- */

#define PLAIT_MAX_RANKS 65536

/* Declares that so many processes will run the graph together; see plait/group.h. It comes before
 * any tensor (ARGUMENT). Each rank has inputs of its own, with its share of the batch. States are
 * the same on all: assigning one a value that may differ is GROUP. */
PLAIT_API void plait_graph_set_ranks(plait_graph *graph, int ranks);
PLAIT_API int plait_graph_ranks(const plait_graph *graph);

/* ---- Scopes ---- */

/* The scope with the empty path. */
PLAIT_API plait_scope plait_scope_root(plait_graph *graph);
/* A top-level scope. The same name gives the same scope, here and in plait_scope_child. */
PLAIT_API plait_scope plait_scope_new(plait_graph *graph, const char *name);
PLAIT_API plait_scope plait_scope_child(plait_scope parent, const char *name);

/* A sibling of `source` with its settings. A state declared under the copy starts equal to its
 * namesake under `source`, and gets no gradient. */
PLAIT_API plait_scope plait_scope_copy(plait_scope source, const char *name);

/* The dotted path. It lives as long as the graph. */
PLAIT_API const char *plait_scope_path(plait_scope scope);

/* Settings that layers read. A scope without its own value takes its parent's. */
typedef enum {
    PLAIT_SCOPE_TRAINING, /* 1 (the default) or 0: batch or running statistics */
    PLAIT_SCOPE_VIEWS,    /* axis 0 holds this many views in turn; 1 by default */
    PLAIT_SCOPE_APART,    /* 1 (the default) or 0: each view has its own statistics, or all share */
} plait_scope_setting;

PLAIT_API void plait_scope_set(plait_scope scope, plait_scope_setting setting, int value);
PLAIT_API int plait_scope_get(plait_scope scope, plait_scope_setting setting);

/* Errors and dumps name a node by a scope: that of the operand named most recently. plait_label
 * names `x`, and so what is built from it, explicitly. It returns `x`. */
PLAIT_API plait_tensor plait_label(plait_tensor x, plait_scope scope);
PLAIT_API plait_scope plait_scope_of(plait_tensor x);

/* A tensor from inside a layer, to pass to plait_output or plait_grad. It is number `position`,
 * from 0 or back from -1, among those that are named by `scope` and made by `operation`, such as
 * "matmul" or "max", or by any operation if that is NULL. Views and gradients are not counted.
 * Fails with ARGUMENT if there is no such tensor. */
PLAIT_API plait_tensor plait_tap(plait_scope scope, const char *operation, int position);

/* ---- Leaves and results ---- */

/* Data that the caller binds with plait_plan_bind. ARGUMENT if the name is declared twice. */
PLAIT_API plait_tensor plait_input(plait_graph *graph, const char *name, plait_dtype dtype,
                                   plait_shape shape);
/* Keeps `x` for plait_plan_read. ARGUMENT if the name is declared twice. */
PLAIT_API void plait_output(plait_tensor x, const char *name);
/* The tensor that was kept under `name`, or "none". */
PLAIT_API plait_tensor plait_find_output(plait_graph *graph, const char *name);
/* Forgets every output, assignment and plait_commit_if so far. Tensors stay valid, so a part of a
 * step can be compiled alone. */
PLAIT_API void plait_forget_results(plait_graph *graph);

PLAIT_API plait_tensor plait_scalar(plait_graph *graph, plait_dtype dtype, double value);
/* A scalar of x's graph and type. */
PLAIT_API plait_tensor plait_like(plait_tensor x, double value);
/* A fixed table; `data`, which holds every element of `shape`, is copied. */
PLAIT_API plait_tensor plait_constant(plait_graph *graph, plait_dtype dtype, plait_shape shape,
                                      const void *data);
/* [count]: 0, 1, ..., count - 1. */
PLAIT_API plait_tensor plait_iota(plait_graph *graph, plait_dtype dtype, int64_t count);

/* ---- State ---- */

typedef enum {
    PLAIT_INIT_CONSTANT, /* `value` everywhere */
    PLAIT_INIT_UNIFORM,  /* U(-value, value) */
    PLAIT_INIT_NORMAL,   /* mean 0, standard deviation `value` */
} plait_init;

typedef struct {
    size_t size;
    plait_init init; /* used only if the store lacks the state; keyed by the seed and the name */
    double value;
    bool parameter; /* learned: optimizers and EMA see it, and it must stay finite */
    bool unguarded; /* assigned even in a step that plait_commit_if rejects */
} plait_state_options;

#define PLAIT_STATE(...) PLAIT_OPTIONS(plait_state_options, __VA_ARGS__)

/* The value, at the start of the step, of the state "<scope's path>.<name>" in the store.
 * Declaring it again gives the same tensor, which is how weights are shared; with another type or
 * shape it is WEIGHT_SHAPE. A parameter, or a state drawn at random, is f32 or f64 (PRECISION). */
PLAIT_API plait_tensor plait_state(plait_scope scope, const char *name, plait_dtype dtype,
                                   plait_shape shape, const plait_state_options *options);

/* Sets a state's value for the next step; `value` is broadcast. Assignments chain in order.
 * ARGUMENT if `state` is not from plait_state; PRECISION or SHAPE if `value` does not fit it. */
PLAIT_API void plait_assign(plait_tensor state, plait_tensor value);
/* The same where `condition` holds; elsewhere the state keeps its latest value. */
PLAIT_API void plait_assign_if(plait_tensor state, plait_tensor value, plait_tensor condition);
/* The state's latest assigned value. */
PLAIT_API plait_tensor plait_next(plait_tensor state);

/* Every assignment in the graph, earlier or later, takes effect only if `condition`, a bool of one
 * element, holds. Several conditions must all hold. */
PLAIT_API void plait_commit_if(plait_tensor condition);

/* The steps attempted before this one: the i64 scalar state "step". A graph that uses it, if only
 * through a random draw, adds 1 to it each step, unless it assigns the state itself. */
PLAIT_API plait_tensor plait_step_count(plait_graph *graph);

typedef struct {
    size_t size;
    plait_tensor tensor;
    plait_scope scope;   /* where it was declared */
    const char *name;    /* in full; lives as long as the graph */
    plait_tensor source; /* under a copied scope, its namesake if that is declared; else none */
    bool parameter;
    bool trainable; /* a parameter that is not under a copied scope */
} plait_state_info;

/* The states at or under `scope`, in order of declaration. Start with *cursor = 0 and info->size
 * set; returns false after the last. States declared meanwhile are visited too. */
PLAIT_API bool plait_scope_next_state(plait_scope scope, size_t *cursor, plait_state_info *info);

/* ---- Gradients ---- */

/* Builds the gradient of the sum of `y` for each of xs[0..count). Where y does not depend on an x,
 * its gradient is "none". Gradients are ordinary nodes, and can be differentiated again.
 * gradients[i] has the type and shape of xs[i]. PRECISION unless all are floating point. */
PLAIT_API void plait_grad(plait_tensor y, const plait_tensor *xs, size_t count,
                          plait_tensor *gradients);

/* `x`, with no gradient flowing back through it. */
PLAIT_API plait_tensor plait_stop_gradient(plait_tensor x);

/* Given dy, sets dxs[i] for each input of the rule; one left as "none" gets no gradient. Each has
 * its input's type and shape. It is called while gradients are built, never during a step. */
typedef void plait_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                            plait_tensor *dxs);

#define PLAIT_MAX_RULE_TENSORS 8

/* Both lists end at their first "none". */
typedef struct {
    plait_backward *backward;
    plait_tensor inputs[PLAIT_MAX_RULE_TENSORS]; /* what y is a function of */
    plait_tensor saved[PLAIT_MAX_RULE_TENSORS];  /* anything else that `backward` needs */
} plait_gradient_rule;

/* `y`, differentiated by `rule` instead of through the nodes that computed it. The rule is
 * copied. */
PLAIT_API plait_tensor plait_custom_gradient(plait_tensor y, const plait_gradient_rule *rule);

#endif
