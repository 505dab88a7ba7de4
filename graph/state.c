/* Declaring, assigning and listing state. */
#include <math.h>
#include <string.h>

#include "graph/graph.h"

/* The nearest scope at or above `id` that is a copy, or 0. */
static uint32_t enclosing_copy(const plait_graph *graph, uint32_t id)
{
    while (id && !graph->scopes.at[id].source)
        id = graph->scopes.at[id].parent;
    return id;
}

/* The namesake of `name` under the source of the scope `copy`. */
static const char *source_name(plait_graph *graph, uint32_t copy, const char *name)
{
    const graph_scope *scope = &graph->scopes.at[copy];
    return graph_full_name((plait_scope){graph, scope->source}, "state",
                           name + strlen(scope->path) + 1);
}

static graph_state *find(const plait_graph *graph, const table *ids, const char *name)
{
    const uint32_t found = name ? table_get(ids, name, strlen(name)) : 0;
    return found ? &graph->states.at[found - 1] : NULL;
}

/* Files the newest state under `name`, if there is one. */
static bool remember(plait_graph *graph, table *ids, const char *name)
{
    return !name || table_put(&graph->memory, ids, name, strlen(name), graph->states.count);
}

static bool read_options(plait_scope scope, graph_state *state, const plait_state_options *given)
{
    plait_state_options *options = &state->options;
    *options = *PLAIT_STATE(.init = PLAIT_INIT_CONSTANT);
    if (plait_read_options(options, given))
        plait_refuse(scope, PLAIT_E_ARGUMENT, "state: %s", plait_last_error());
    const bool random = options->init != PLAIT_INIT_CONSTANT;
    if ((unsigned)options->init > PLAIT_INIT_NORMAL)
        plait_refuse(scope, PLAIT_E_ARGUMENT, "state: there is no init %d", (int)options->init);
    else if ((random || options->parameter) && !is_float(state->dtype))
        plait_refuse(scope, PLAIT_E_PRECISION, "state: one that is %s must be f32 or f64, not %s",
                     random ? "drawn at random" : "a parameter", plait_dtype_name(state->dtype));
    else if (random && !(options->value > 0 && isfinite(options->value)))
        plait_refuse(scope, PLAIT_E_ARGUMENT,
                     "state: the initial spread is %g, but must be positive and finite",
                     options->value);
    return !scope.graph->status;
}

static void check_agreement(plait_scope scope, const graph_state *state, const graph_state *known)
{
    if (known && (known->dtype != state->dtype || !shapes_equal(known->shape, state->shape)))
        plait_refuse(scope, PLAIT_E_WEIGHT_SHAPE, "%s is declared as %s %s, but %s is %s %s",
                     state->name, plait_dtype_name(state->dtype), shape_format(state->shape).text,
                     known->name, plait_dtype_name(known->dtype), shape_format(known->shape).text);
}

static node_id declare(plait_scope scope, graph_state state)
{
    plait_graph *graph = scope.graph;
    const uint32_t copy = enclosing_copy(graph, scope.id);
    state.source = copy ? source_name(graph, copy, state.name) : NULL;
    check_agreement(scope, &state, find(graph, &graph->state_ids, state.source));
    check_agreement(scope, &state, find(graph, &graph->copy_ids, state.name));
    node n = node_blank(NODE_STATE, state.dtype, state.shape);
    n.entry = graph->states.count;
    state.shape = node_shape(&n);
    state.start = state.next = graph_add(graph, &n).id;
    graph_allocated(graph, ARRAY_PUSH(&graph->memory, graph->states, state) &&
                               remember(graph, &graph->state_ids, state.name) &&
                               remember(graph, &graph->copy_ids, state.source));
    return state.start;
}

plait_tensor plait_state(plait_scope scope, const char *name, plait_dtype dtype, plait_shape shape,
                         const plait_state_options *options)
{
    graph_state state = {.name = graph_full_name(scope, "state", name),
                         .scope = scope.id,
                         .dtype = dtype,
                         .shape = shape};
    if (state.name && is_narrow(dtype))
        return plait_refuse(scope, PLAIT_E_PRECISION,
                            "%s: a state cannot be %s, which would round small updates away", name,
                            plait_dtype_name(dtype));
    if (!state.name || !graph_leaf_fits(scope, name, dtype, shape) ||
        !read_options(scope, &state, options))
        return (plait_tensor){scope.graph, 0};
    const graph_state *known = find(scope.graph, &scope.graph->state_ids, state.name);
    check_agreement(scope, &state, known);
    const plait_tensor x = {scope.graph, known ? known->start : declare(scope, state)};
    return plait_label(x, scope);
}

static graph_state *state_behind(const char *what, plait_tensor x)
{
    if (!graph_accepts(what, &x, 1))
        return NULL;
    if (node_of(x)->kind == NODE_STATE)
        return &x.graph->states.at[node_of(x)->entry];
    graph_refuse(&x, 1, PLAIT_E_ARGUMENT, "%s: the tensor is a %s, not a state", what,
                 node_name(node_of(x)));
    return NULL;
}

void plait_assign(plait_tensor state, plait_tensor value)
{
    const plait_tensor operands[] = {state, value};
    graph_state *entry =
        graph_accepts("assign", operands, 2) ? state_behind("assign", state) : NULL;
    if (!entry)
        return;
    plait_shape shape;
    if (plait_dtype_of(value) != entry->dtype)
        graph_refuse(&state, 1, PLAIT_E_PRECISION, "assign of %s to %s, which is %s",
                     plait_dtype_name(plait_dtype_of(value)), entry->name,
                     plait_dtype_name(entry->dtype));
    else if (!broadcast_shapes(plait_shape_of(value), entry->shape, &shape) ||
             !shapes_equal(shape, entry->shape))
        graph_refuse(&state, 1, PLAIT_E_SHAPE, "assign of %s to %s, which is %s",
                     shape_format(plait_shape_of(value)).text, entry->name,
                     shape_format(entry->shape).text);
    else if (node_of(value)->local)
        graph_refuse(&state, 1, PLAIT_E_GROUP,
                     "%s would differ from rank to rank; take its value from the whole batch, as "
                     "plait_batch_mean and plait_batch_gather do",
                     entry->name);
    else
        entry->next = plait_broadcast(value, shape).id;
}

void plait_assign_if(plait_tensor state, plait_tensor value, plait_tensor condition)
{
    if (graph_accepts("assign_if", (const plait_tensor[]){state, value, condition}, 3))
        plait_assign(state, plait_where(condition, value, plait_next(state)));
}

plait_tensor plait_next(plait_tensor state)
{
    const graph_state *entry = state_behind("next", state);
    return (plait_tensor){state.graph, entry ? entry->next : 0};
}

void plait_commit_if(plait_tensor condition)
{
    plait_graph *graph = condition.graph;
    if (!graph_accepts("commit_if", &condition, 1))
        return;
    const node *n = node_of(condition);
    if (n->dtype != PLAIT_BOOL || node_elements(n) != 1) {
        graph_refuse(&condition, 1, n->dtype == PLAIT_BOOL ? PLAIT_E_SHAPE : PLAIT_E_PRECISION,
                     "commit_if: the condition is %s %s, not one bool", plait_dtype_name(n->dtype),
                     shape_format(node_shape(n)).text);
        return;
    }
    condition = plait_reshape(condition, PLAIT_SCALAR);
    if (graph->commit)
        condition = plait_and((plait_tensor){graph, graph->commit}, condition);
    graph->commit = condition.id;
}

plait_tensor plait_step_count(plait_graph *graph)
{
    return plait_state(plait_scope_root(graph), STATE_STEP, PLAIT_I64, PLAIT_SCALAR,
                       PLAIT_STATE(.unguarded = true));
}

static bool lies_under(const char *name, const char *path)
{
    const size_t length = strlen(path);
    return !length || (!strncmp(name, path, length) && name[length] == '.');
}

bool plait_scope_next_state(plait_scope scope, size_t *cursor, plait_state_info *info)
{
    plait_graph *graph = scope.graph;
    if (!graph_scope_usable(scope) || !cursor || !info)
        return false;
    if (info->size < sizeof info->size || info->size > sizeof *info) {
        plait_refuse(scope, PLAIT_E_ARGUMENT,
                     "info: size is %zu, but this library's struct has %zu bytes", info->size,
                     sizeof *info);
        return false;
    }
    while (*cursor < graph->states.count) {
        const graph_state *state = &graph->states.at[(*cursor)++];
        if (!lies_under(state->name, plait_scope_path(scope)))
            continue;
        const graph_state *source = find(graph, &graph->state_ids, state->source);
        const plait_state_info found = {
            .size = info->size,
            .tensor = {graph, state->start},
            .scope = {graph, state->scope},
            .name = state->name,
            .source = source ? (plait_tensor){graph, source->start} : (plait_tensor){0},
            .parameter = state->options.parameter,
            .trainable = state->options.parameter && !state->source,
        };
        memcpy(info, &found, found.size);
        return true;
    }
    return false;
}
