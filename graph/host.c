/* Host nodes. Their operands hang from a chain of NODE_LIST, so there can be any number. */
#include "graph/graph.h"

int host_operands(const plait_graph *graph, const node *host, node_id *operands)
{
    int count = 0;
    for (node_id link = host->in[0]; link; link = graph_node(graph, link)->in[1])
        operands[count++] = graph_node(graph, link)->in[0];
    return count;
}

static plait_tensor add_host(graph_host host, const plait_tensor *operands, int count,
                             plait_dtype dtype, plait_shape shape)
{
    plait_graph *graph = operands[0].graph;
    node n = node_blank(NODE_HOST, dtype, shape);
    while (count--) {
        node link = node_blank(NODE_LIST, PLAIT_BOOL, PLAIT_SCALAR);
        link.in[0] = operands[count].id;
        link.in[1] = n.in[0];
        n.in[0] = graph_add(graph, &link).id;
    }
    n.entry = graph->hosts.count;
    graph_allocated(graph, ARRAY_PUSH(&graph->memory, graph->hosts, host));
    return graph_add(graph, &n);
}

static void refuse_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                            plait_tensor *dxs)
{
    (void)inputs, (void)saved, (void)dxs;
    graph_refuse(&dy, 1, PLAIT_E_ARGUMENT, "a host node's gradient cannot be differentiated");
}

/* A host node for each input, of which those that nothing uses are dropped like any other node. */
static void host_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                          plait_tensor *dxs)
{
    graph_host host = dy.graph->hosts.at[node_of(saved[0])->entry];
    plait_tensor operands[HOST_OPERANDS] = {{0}};
    for (int i = 0; i < host.inputs; i++)
        operands[i] = inputs[i];
    operands[host.inputs] = saved[0];
    operands[host.inputs + 1] = dy;
    host.function = host.gradient;
    /* The result varies with every input, so these two stand for all the operands. */
    const plait_gradient_rule refusal = {refuse_backward, .inputs = {saved[1], dy}};
    for (host.input = 0; host.input < host.inputs; host.input++) {
        const plait_tensor x = inputs[host.input];
        if (is_float(plait_dtype_of(x)))
            dxs[host.input] = plait_custom_gradient(
                add_host(host, operands, host.inputs + 2, plait_dtype_of(x), plait_shape_of(x)),
                &refusal);
    }
}

static bool accept_host(plait_scope scope, const plait_tensor *inputs, size_t count,
                        plait_host_options *options, const plait_host_options *given)
{
    if (plait_read_options(options, given))
        plait_refuse(scope, PLAIT_E_ARGUMENT, "host: %s", plait_last_error());
    else if (!options->function)
        plait_refuse(scope, PLAIT_E_ARGUMENT, "host: there is no function");
    else if (!inputs || count < 1 || count > PLAIT_MAX_HOST_INPUTS)
        plait_refuse(scope, inputs && count ? PLAIT_E_LIMIT : PLAIT_E_ARGUMENT,
                     "host: it takes from 1 to %d inputs", PLAIT_MAX_HOST_INPUTS);
    else if (options->scratch > (size_t)PLAIT_MAX_ELEMENTS)
        plait_refuse(scope, PLAIT_E_LIMIT, "host: %zu bytes of scratch are too many",
                     options->scratch);
    else if (inputs[0].graph != scope.graph)
        plait_refuse(scope, PLAIT_E_ARGUMENT, "host: input 1 is not a tensor of the scope's graph");
    else
        return graph_accepts("host", inputs, (int)count);
    return false;
}

_Static_assert(PLAIT_MAX_HOST_INPUTS <= PLAIT_MAX_RULE_TENSORS, "a rule has room for the inputs");

plait_tensor plait_host(plait_scope scope, const plait_tensor *inputs, size_t count,
                        plait_dtype dtype, plait_shape shape, const plait_host_options *options)
{
    plait_host_options o = *PLAIT_HOST(.function = NULL);
    if (!accept_host(scope, inputs, count, &o, options) ||
        !graph_leaf_fits(scope, "host", dtype, shape))
        return (plait_tensor){scope.graph, 0};
    const graph_host host = {o.function, o.gradient, o.context, o.scratch, .inputs = (int)count};
    const plait_tensor y = plait_label(add_host(host, inputs, (int)count, dtype, shape), scope);
    if (!o.gradient)
        return y;
    plait_gradient_rule rule = {host_backward, .saved = {y}};
    for (size_t i = 0; i < count; i++)
        rule.inputs[i] = inputs[i];
    const plait_tensor result = plait_custom_gradient(y, &rule);
    if (plait_valid(result)) /* the rule needs the tensor that it makes */
        scope.graph->rules.at[node_of(result)->entry].saved[1] = result;
    return result;
}
