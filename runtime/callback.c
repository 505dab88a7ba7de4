#include "runtime/callback.h"

callback callback_of_node(arena *memory, const plait_graph *graph, node_id host)
{
    const node *n = graph_node(graph, host);
    callback c = {&graph->hosts.at[n->entry], .scope = graph->scopes.at[n->scope].path};
    c.scratch = c.host->scratch ? arena_alloc(memory, c.host->scratch, 1) : NULL;
    c.count = host_operands(graph, n, c.nodes);
    c.nodes[c.count++] = host;
    for (int i = 0; i < c.count; i++) {
        const node *array = graph_node(graph, c.nodes[i]);
        c.arrays[i] = (plait_array){NULL, array->dtype, node_shape(array)};
    }
    return c;
}

callback callback_of_call(arena *memory, const plan *p, const plan_call *call)
{
    callback c = callback_of_node(memory, p->graph, p->buffers.at[call->buffers[0]].node);
    for (int i = 0; i < c.count; i++)
        for (uint32_t slot = 0; slot < p->kernels.at[call->kernel].arguments.count; slot++)
            if (p->buffers.at[call->buffers[slot]].node == c.nodes[i])
                c.buffers[i] = call->buffers[slot];
    return c;
}

plait_status callback_run(const callback *c)
{
    const graph_host *host = c->host;
    plait_host_call call = {host->context,
                            c->arrays,
                            (size_t)host->inputs,
                            .result = c->arrays[c->count - 1],
                            .input = (size_t)host->input,
                            .scratch = c->scratch};
    if (c->count > host->inputs + 1) {
        call.output = c->arrays[host->inputs];
        call.output_gradient = c->arrays[host->inputs + 1];
    }
    const plait_status status = host->function(&call);
    return status && *c->scope ? plait_fail(status, "%s: %s", c->scope, plait_last_error())
                               : status;
}
