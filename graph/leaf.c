/* Inputs, outputs and constants. */
#include <string.h>

#include "graph/graph.h"

bool graph_leaf_fits(plait_scope scope, const char *what, plait_dtype dtype, plait_shape shape)
{
    if (!dtype_in(dtype, TYPES_ANY))
        plait_refuse(scope, PLAIT_E_PRECISION, "%s: there is no element type %d", what, (int)dtype);
    return graph_shape_fits(scope, what, shape);
}

/* The name in the graph's memory, if `taken` does not have it yet. */
static const char *port_name(plait_graph *graph, const char *what, const table *taken,
                             const char *name)
{
    const char *copy = graph_full_name(plait_scope_root(graph), what, name);
    if (!copy || !table_get(taken, copy, strlen(copy)))
        return copy;
    plait_refuse(plait_scope_root(graph), PLAIT_E_ARGUMENT, "%s \"%s\" is declared twice", what,
                 name);
    return NULL;
}

plait_tensor plait_input(plait_graph *graph, const char *name, plait_dtype dtype, plait_shape shape)
{
    name = graph ? port_name(graph, "input", &graph->input_ids, name) : NULL;
    if (!name)
        return (plait_tensor){graph, 0};
    const plait_scope scope = plait_scope_new(graph, name);
    if (!graph_leaf_fits(scope, "input", dtype, shape))
        return (plait_tensor){graph, 0};
    node n = node_blank(NODE_INPUT, dtype, shape);
    n.entry = graph->inputs.count;
    const plait_tensor x = graph_add(graph, &n);
    const graph_port port = {name, dtype, node_shape(&n), x.id};
    graph_allocated(graph, ARRAY_PUSH(&graph->memory, graph->inputs, port) &&
                               table_put(&graph->memory, &graph->input_ids, name, strlen(name),
                                         graph->inputs.count));
    return plait_label(x, scope);
}

void plait_output(plait_tensor x, const char *name)
{
    plait_graph *graph = x.graph;
    if (!graph_accepts("output", &x, 1))
        return;
    name = port_name(graph, "output", &graph->output_ids, name);
    if (!name)
        return;
    const graph_port port = {name, plait_dtype_of(x), plait_shape_of(x), x.id};
    graph_allocated(graph, ARRAY_PUSH(&graph->memory, graph->outputs, port) &&
                               table_put(&graph->memory, &graph->output_ids, name, strlen(name),
                                         graph->outputs.count));
}

plait_tensor build_constant(plait_graph *graph, plait_dtype dtype, plait_shape shape, scalar value)
{
    node n = node_blank(NODE_CONSTANT, dtype, shape);
    n.value = value;
    return graph_add(graph, &n);
}

plait_tensor plait_scalar(plait_graph *graph, plait_dtype dtype, double value)
{
    if (!graph_leaf_fits(plait_scope_root(graph), "scalar", dtype, PLAIT_SCALAR))
        return (plait_tensor){graph, 0};
    return build_constant(graph, dtype, PLAIT_SCALAR, scalar_of(dtype, value));
}

plait_tensor plait_like(plait_tensor x, double value)
{
    return plait_scalar(x.graph, plait_dtype_of(x), value);
}

plait_tensor plait_constant(plait_graph *graph, plait_dtype dtype, plait_shape shape,
                            const void *data)
{
    const plait_scope root = plait_scope_root(graph);
    if (!graph_leaf_fits(root, "constant", dtype, shape))
        return (plait_tensor){graph, 0};
    if (!data)
        return plait_refuse(root, PLAIT_E_ARGUMENT, "constant: the data is NULL");
    if (plait_shape_count(shape) == 1)
        return build_constant(graph, dtype, shape, scalar_load(dtype, data, 0));
    node n = node_blank(NODE_TABLE, dtype, shape);
    n.entry = graph->tables.count;
    const size_t bytes = (size_t)node_bytes(&n);
    const graph_table contents = {arena_copy(&graph->memory, data, bytes), bytes};
    graph_allocated(graph, contents.data && ARRAY_PUSH(&graph->memory, graph->tables, contents));
    return graph_add(graph, &n);
}

plait_tensor plait_iota(plait_graph *graph, plait_dtype dtype, int64_t count)
{
    const plait_dtype integer = count > INT32_MAX || dtype == PLAIT_I64 ? PLAIT_I64 : PLAIT_I32;
    const node n = node_blank(NODE_IOTA, integer, PLAIT_SHAPE(count));
    return plait_cast(graph_add(graph, &n), dtype);
}
