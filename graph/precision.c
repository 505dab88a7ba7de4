/* Choosing a graph's precision. It is the planner that applies it. */
#include "graph/graph.h"

const char *plait_precision_name(plait_precision precision)
{
    static const char *const names[] = {"f32", "f64", "tf32", "bf16", "f16", "auto"};
    return (size_t)precision < COUNT_OF(names) ? names[precision] : NULL;
}

static bool has_gradients(const plait_graph *graph)
{
    for (node_id id = 1; id < graph->nodes.count; id++)
        if (graph_node(graph, id)->backward)
            return true;
    return false;
}

void plait_graph_set_precision(plait_graph *graph, plait_precision precision)
{
    if (!graph || precision == graph->precision)
        return;
    if (!plait_precision_name(precision))
        plait_refuse(plait_scope_root(graph), PLAIT_E_PRECISION, "there is no precision %d",
                     (int)precision);
    else if (has_gradients(graph))
        plait_refuse(plait_scope_root(graph), PLAIT_E_ARGUMENT,
                     "the precision must be set before any gradient is taken");
    else
        graph->precision = precision;
}

plait_precision plait_graph_precision(const plait_graph *graph)
{
    return graph ? graph->precision : PLAIT_PRECISION_F32;
}
