/* A graph's life, its sticky error, and the one place where nodes are added. */
#include "graph/graph.h"

#include <inttypes.h>
#include <stdio.h>

static plait_graph *graph_new(const plait_allocator *allocator)
{
    plait_graph *graph = plait_allocate(allocator, sizeof *graph, 0);
    if (!graph)
        return NULL;
    graph->memory.allocator = allocator_copy(allocator);
    graph->ranks = 1;
    if (ARRAY_PUSH(&graph->memory, graph->nodes, node_blank(NODE_NONE, PLAIT_F32, PLAIT_SCALAR)) &&
        ARRAY_PUSH(&graph->memory, graph->scopes, (graph_scope){.path = ""}))
        return graph;
    plait_graph_free(graph);
    return NULL;
}

plait_graph *plait_graph_new(void)
{
    return graph_new(NULL);
}

plait_graph *plait_graph_new_with(const plait_allocator *allocator)
{
    const plait_status status = allocator_check(allocator);
    plait_graph *graph = graph_new(status ? NULL : allocator);
    if (status)
        plait_refuse(plait_scope_root(graph), status, "%s", plait_last_error());
    return graph;
}

const plait_allocator *plait_graph_allocator(const plait_graph *graph)
{
    return graph ? &graph->memory.allocator : NULL;
}

void plait_graph_free(plait_graph *graph)
{
    if (graph)
        arena_free_owner(&graph->memory, graph, sizeof *graph);
}

plait_status plait_graph_status(const plait_graph *graph)
{
    if (!graph)
        return plait_fail(PLAIT_E_MEMORY, "the graph is NULL: there was no memory to make it");
    return graph->status ? plait_fail(graph->status, "%s", graph->message) : PLAIT_OK;
}

PLAIT_PRINTF(3, 0)
static plait_tensor stick(plait_scope scope, plait_status status, const char *format,
                          va_list arguments)
{
    plait_graph *graph = scope.graph;
    if (graph && !graph->status) {
        const char *path = plait_scope_path(scope);
        const int prefix =
            *path ? snprintf(graph->message, sizeof graph->message, "%s: ", path) : 0;
        (void)vsnprintf(graph->message + prefix, sizeof graph->message - (size_t)prefix, format,
                        arguments);
        graph->status = status ? status : PLAIT_E_ARGUMENT;
    }
    return (plait_tensor){graph, 0};
}

plait_tensor plait_refuse(plait_scope scope, plait_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const plait_tensor poison = stick(scope, status, format, arguments);
    va_end(arguments);
    return poison;
}

static uint32_t later_named(const plait_graph *graph, uint32_t scope, node_id operand)
{
    const uint32_t other = graph_node(graph, operand)->scope;
    return graph->scopes.at[other].named > graph->scopes.at[scope].named ? other : scope;
}

plait_tensor graph_refuse(const plait_tensor *operands, int count, plait_status status,
                          const char *format, ...)
{
    plait_scope scope = {0};
    for (int i = 0; i < count; i++) {
        if (!scope.graph)
            scope.graph = operands[i].graph;
        if (operands[i].graph == scope.graph && plait_valid(operands[i]))
            scope.id = later_named(scope.graph, scope.id, operands[i].id);
    }
    va_list arguments;
    va_start(arguments, format);
    const plait_tensor poison = stick(scope, status, format, arguments);
    va_end(arguments);
    return poison;
}

/* Another graph may have been freed, so it is only ever compared. */
bool graph_accepts(const char *what, const plait_tensor *operands, int count)
{
    for (int i = 0; i < count; i++) {
        if (operands[i].graph == operands[0].graph && plait_valid(operands[i]))
            continue;
        const bool foreign = operands[i].graph && operands[i].graph != operands[0].graph;
        graph_refuse(operands, count, PLAIT_E_ARGUMENT, "%s: operand %d %s", what, i + 1,
                     foreign ? "belongs to another graph" : "is not a tensor");
        return false;
    }
    return true;
}

plait_tensor graph_poison(const plait_tensor *operands, int count)
{
    for (int i = 0; i < count; i++)
        if (operands[i].graph)
            return (plait_tensor){operands[i].graph, 0};
    return (plait_tensor){0};
}

bool graph_allocated(plait_graph *graph, bool succeeded)
{
    if (!succeeded)
        plait_refuse(plait_scope_root(graph), PLAIT_E_MEMORY, "out of memory building the graph");
    return succeeded;
}

bool graph_axis(const char *what, plait_tensor x, int *axis)
{
    if (!graph_accepts(what, &x, 1))
        return false;
    const node *n = node_of(x);
    if (*axis < -n->rank || *axis >= n->rank) {
        graph_refuse(&x, 1, PLAIT_E_SHAPE, "%s: %s has no axis %d", what,
                     shape_format(node_shape(n)).text, *axis);
        return false;
    }
    if (*axis < 0)
        *axis += n->rank;
    return true;
}

static void name_node(const plait_graph *graph, node *n)
{
    n->scope = 0;
    n->backward = false;
    if (n->kind == NODE_CONSTANT || n->kind == NODE_IOTA)
        return; /* shared by unrelated parts of the graph */
    if (graph->naming.forced) {
        n->scope = graph->naming.scope;
        n->backward = graph->naming.backward;
        return;
    }
    for (int i = 0; i < NODE_OPERANDS; i++)
        n->scope = later_named(graph, n->scope, n->in[i]);
}

static bool is_local(const plait_graph *graph, const node *n)
{
    if (n->kind == NODE_COLLECTIVE)
        return n->op == COLLECTIVE_SCATTER_SUM;
    bool local =
        n->kind == NODE_INPUT || (n->kind == NODE_TABLE && n->entry + 1 == graph->rank_table);
    for (int i = 0; i < NODE_OPERANDS; i++)
        local |= graph_node(graph, n->in[i])->local;
    return local;
}

bool graph_shape_fits(plait_scope scope, const char *what, plait_shape shape)
{
    const bool ranked = shape.rank >= 0 && shape.rank <= PLAIT_MAX_AXES;
    int64_t least = 1;
    for (int axis = 0; ranked && axis < shape.rank; axis++)
        least = min64(least, shape.dims[axis]);
    if (!ranked)
        plait_refuse(scope, PLAIT_E_LIMIT, "%s: the rank must be from 0 to %d", what,
                     PLAIT_MAX_AXES);
    else if (least < 0)
        plait_refuse(scope, PLAIT_E_SHAPE, "%s: %s has a negative size", what,
                     shape_format(shape).text);
    else if (least == 0)
        plait_refuse(scope, PLAIT_E_EMPTY, "%s: %s has no elements", what,
                     shape_format(shape).text);
    else if (plait_shape_count(shape) < 0)
        plait_refuse(scope, PLAIT_E_LIMIT, "%s: %s has more than %" PRId64 " elements", what,
                     shape_format(shape).text, PLAIT_MAX_ELEMENTS);
    return scope.graph && !scope.graph->status;
}

plait_tensor graph_add(plait_graph *graph, const node *n)
{
    const size_t identity = offsetof(node, scope);
    plait_tensor result = {graph, 0};
    if (!graph || graph->status)
        return result;
    result.id = table_get(&graph->node_ids, n, identity);
    if (result.id)
        return result;

    node named = *n;
    name_node(graph, &named);
    named.local = graph->ranks > 1 && is_local(graph, n);
    const plait_scope scope = {graph, named.scope};
    if (!graph_shape_fits(scope, node_name(n), node_shape(n)))
        return result;
    if (graph->nodes.count >= PLAIT_MAX_NODES)
        return plait_refuse(scope, PLAIT_E_LIMIT, "a graph has at most %d nodes", PLAIT_MAX_NODES);
    const node_id id = graph->nodes.count;
    if (graph_allocated(graph, ARRAY_PUSH(&graph->memory, graph->nodes, named) &&
                                   table_put(&graph->memory, &graph->node_ids,
                                             graph_node(graph, id), identity, id)))
        result.id = id;
    return result;
}
