/* The reference back end: evaluates a sealed graph node by node. It shares nothing with the
 * planner, which makes it the oracle for the others. Values are rounded only as they leave it. */
#include "runtime/backend.h"
#include "runtime/callback.h"
#include "runtime/evaluate.h"
#include "runtime/group.h"
#include "runtime/guard.h"
#include "runtime/host.h"

typedef struct {
    arena memory;
    heap tensors;
    backend_job job;
    evaluated *values;   /* one for each node */
    evaluated *outputs;  /* one for each of the graph's */
    callback *callbacks; /* one for each of its hosts */
} reference;

/* ---- Memory ---- */

/* Each node's last user. What a result or a list uses has none, as it must last beyond that. */
static node_id *last_users(arena *memory, const plait_graph *graph)
{
    node_id *last = ARENA_NEW(memory, node_id, graph->nodes.count);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const node *n = graph_node(graph, id);
        for (int i = 0; i < NODE_OPERANDS; i++)
            if (n->in[i] && last[n->in[i]] < id)
                last[n->in[i]] = node_is_result(n) || n->kind == NODE_LIST ? UINT32_MAX : id;
    }
    return last;
}

/* Gives each node an offset, in elements, and returns how many there are in all. A node takes the
 * place of a dead one of its size, if there is one. */
static int64_t lay_out(arena *memory, const plait_graph *graph, int64_t *offsets)
{
    node_id *last = last_users(memory, graph);
    int64_t *sizes = ARENA_NEW(memory, int64_t, graph->nodes.count), total = 0;
    /* The dead of one size form a list, whose head is kept at the first node of that size. */
    node_id *kin = ARENA_NEW(memory, node_id, graph->nodes.count);
    node_id *head = ARENA_NEW(memory, node_id, graph->nodes.count);
    node_id *next = ARENA_NEW(memory, node_id, graph->nodes.count);
    table firsts = {0};

    for (node_id id = 1; id < graph->nodes.count; id++) {
        const node *n = graph_node(graph, id);
        sizes[id] = node_is_result(n) ? 0 : node_elements(n);
        if (!(kin[id] = table_get(&firsts, &sizes[id], sizeof *sizes)))
            table_put(memory, &firsts, &sizes[id], sizeof *sizes, kin[id] = id);

        const node_id dead = head[kin[id]];
        offsets[id] = dead ? offsets[dead] : total;
        total += dead ? 0 : sizes[id];
        head[kin[id]] = next[dead];

        for (const node_id *in = n->in; in < n->in + NODE_OPERANDS; in++) {
            if (last[*in] == id) {
                last[*in] = 0; /* it may be an operand twice */
                next[*in] = head[kin[*in]];
                head[kin[*in]] = *in;
            }
        }
    }
    return total;
}

static callback prepare_host(arena *memory, const plait_graph *graph, node_id id)
{
    callback c = callback_of_node(memory, graph, id);
    for (int i = 0; i < c.count; i++)
        c.arrays[i].data =
            arena_alloc(memory, (size_t)node_bytes(graph_node(graph, c.nodes[i])), 1);
    return c;
}

static plait_status allocate(arena *memory, void *context)
{
    reference *r = context;
    const plait_graph *graph = r->job.graph;
    int64_t *offsets = ARENA_NEW(memory, int64_t, graph->nodes.count);
    const int64_t most = INT64_MAX / (int64_t)sizeof(scalar);
    const int64_t bytes = min64(lay_out(memory, graph, offsets), most) * (int64_t)sizeof(scalar);
    scalar *elements = bytes <= host_memory() ? heap_alloc(&r->tensors, (size_t)bytes) : NULL;
    if (!elements)
        return host_lacks(bytes);

    r->values = ARENA_NEW(memory, evaluated, graph->nodes.count);
    r->outputs = ARENA_NEW(memory, evaluated, graph->outputs.count);
    r->callbacks = ARENA_NEW(memory, callback, graph->hosts.count);
    for (node_id id = 0; id < graph->nodes.count; id++) {
        const node *n = graph_node(graph, id);
        r->values[id] = (evaluated){n, elements + offsets[id]};
        if (n->kind == NODE_HOST)
            r->callbacks[n->entry] = prepare_host(memory, graph, id);
        if (n->kind == NODE_OUTPUT)
            r->outputs[n->entry] = r->values[n->in[0]];
    }
    return PLAIT_OK;
}

/* ---- Stepping ---- */

static void widen(evaluated x, const void *data)
{
    for (int64_t i = 0, count = node_elements(x.node); i < count; i++)
        x.at[i] = scalar_load(x.node->dtype, data, i);
}

static void narrow(evaluated x, void *data)
{
    for (int64_t i = 0, count = node_elements(x.node); i < count; i++)
        scalar_store(x.node->dtype, data, i, x.at[i]);
}

static plait_status call_host(const reference *r, evaluated x)
{
    const callback *c = &r->callbacks[x.node->entry];
    for (int i = 0; i < c->count - 1; i++)
        narrow(r->values[c->nodes[i]], c->arrays[i].data);
    const plait_status status = callback_run(c);
    widen(x, c->arrays[c->count - 1].data);
    return status;
}

static plait_status call_ranks(const reference *r, evaluated x)
{
    exchange whole = exchange_of(r->job.graph, x.node);
    whole.dtype = is_float(whole.dtype) ? PLAIT_F64 : PLAIT_I64;
    whole.from = r->values[x.node->in[0]].at;
    whole.to = x.at;
    return exchange_now(r->job.options->group, whole);
}

static plait_status compute(const reference *r, evaluated x, const void *const *inputs)
{
    const node *n = x.node;
    plait_status status = PLAIT_OK;
    if (n->kind == NODE_INPUT)
        widen(x, inputs[n->entry]);
    else if (n->kind == NODE_TABLE)
        widen(x, r->job.graph->tables.at[n->entry].data);
    else if (n->kind == NODE_HOST)
        status = call_host(r, x);
    else if (n->kind == NODE_COLLECTIVE)
        status = call_ranks(r, x);
    else if (n->kind != NODE_STATE)
        evaluate(x, (evaluated[]){r->values[n->in[0]], r->values[n->in[1]], r->values[n->in[2]]});
    else if (!(status = store_fetch(r->job.states[n->entry])))
        widen(x, r->job.states[n->entry]->host);
    return status;
}

static plait_status reference_step(void *self, const void *const *inputs)
{
    const reference *r = self;
    const plait_graph *graph = r->job.graph;
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const plait_status status = compute(r, r->values[id], inputs);
        if (status)
            return status;
    }
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const node *n = graph_node(graph, id);
        if (n->kind == NODE_ASSIGN) {
            narrow(r->values[n->in[0]], r->job.states[n->entry]->host);
            store_changed(r->job.states[n->entry], NULL);
        }
    }
    return PLAIT_OK;
}

/* ---- The back end ---- */

static plait_status reference_open(int number, const backend_allocators *allocators, void **self,
                                   kernel_target *target)
{
    (void)number;
    (void)target;
    reference *r = *self = plait_allocate(&allocators->plan, sizeof *r, 0);
    if (!r)
        return plait_fail(PLAIT_E_MEMORY, "no memory for the reference evaluator");
    r->memory.allocator = r->tensors.allocator = allocators->plan;
    return PLAIT_OK;
}

static plait_status reference_load(void *self, const backend_job *job)
{
    reference *r = self;
    r->job = *job;
    return guard(&r->memory, allocate, r);
}

static plait_status reference_read(void *self, uint32_t output, void *data, size_t bytes)
{
    (void)bytes;
    narrow(((const reference *)self)->outputs[output], data);
    return PLAIT_OK;
}

static void reference_free(void *self)
{
    reference *r = self;
    heap_free(&r->tensors);
    arena_free_owner(&r->memory, r, sizeof *r);
}

const backend reference_backend = {
    .open = reference_open,
    .load = reference_load,
    .step = reference_step,
    .read = reference_read,
    .free = reference_free,
};
