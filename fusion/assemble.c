/* Turns each group into a call: its nodes become buffers and its numbers parameters, which leaves a
 * kernel that says nothing of where it came from, and may be one that the plan already has. */
#include "fusion/planner.h"

typedef struct {
    planner *p;
    uint32_t *buffers; /* for each node, its buffer + 1 */
    table kernel_ids;
} assembler;

/* A kernel, and what one call binds to it. */
typedef struct {
    arena *memory;
    kernel kernel;
    ARRAY(node_id) arguments;
    ARRAY(double) parameters;
} binding;

/* ---- From a draft to a kernel ---- */

/* An assignment's memory is its state's. */
static node_id holder(const planner *p, node_id id)
{
    const node *n = graph_node(p->graph, id);
    return n->kind == NODE_ASSIGN && p->state_nodes[n->entry] ? p->state_nodes[n->entry] : id;
}

static uint32_t bind_node(const planner *p, binding *b, node_id id, bool stored)
{
    const node *n = graph_node(p->graph, id);
    uint32_t slot = 0;
    while (slot < b->arguments.count && b->arguments.at[slot] != holder(p, id))
        slot++;
    if (slot == b->arguments.count) {
        ARRAY_PUSH(b->memory, b->arguments, holder(p, id));
        ARRAY_PUSH(b->memory, b->kernel.arguments,
                   (kernel_argument){.dtype = n->dtype, .elements = node_elements(n)});
    }
    b->kernel.arguments.at[slot].stored |= stored;
    b->kernel.arguments.at[slot].loaded |= !stored;
    return slot;
}

static value bind_value(const planner *p, binding *b, value v)
{
    if (v.kind == VALUE_LOAD)
        v.slot = bind_node(p, b, v.slot, false);
    if (v.kind == VALUE_PARAMETER) {
        ARRAY_PUSH(b->memory, b->parameters, v.constant.real);
        ARRAY_PUSH(b->memory, b->kernel.parameters, v.dtype);
        v.slot = b->parameters.count - 1;
        v.constant = (scalar){0};
    }
    return v;
}

static binding bind(const planner *p, arena *memory, const group *g, const kernel *draft)
{
    binding b = {memory,
                 .kernel = {draft->skeleton, draft->outer, draft->rows, .columns = draft->columns}};
    kernel *k = &b.kernel;
    body to = body_start(memory, k);
    body_copy copy = body_copy_start(p->spare, &to, draft);
    bool *live = ARENA_NEW(p->spare, bool, draft->values.count);
    kernel_mark_live(draft, live);

    const piece *first = g->members.at[0];
    if (k->skeleton == SKELETON_SCATTER || !kernel_has_code(k))
        bind_node(p, &b, first->root, true);
    for (uint32_t i = 0; !kernel_has_code(k) && i < first->reads.count; i++)
        bind_node(p, &b, first->reads.at[i].source, false);
    for (value_id id = 1; id < draft->values.count; id++)
        if (live[id])
            copy.images[id] = body_add(&to, bind_value(p, &b, body_copy_value(&copy, id)));
    for (const kernel_store *s = draft->stores.at; s < draft->stores.at + draft->stores.count; s++)
        ARRAY_PUSH(memory, k->stores,
                   (kernel_store){bind_node(p, &b, s->slot, true), body_copy_index(&copy, s->index),
                                  copy.images[s->value], s->reduced});
    body_copy_skeleton(&copy);
    if (k->attention.lse)
        k->attention.lse_slot = bind_node(p, &b, draft->attention.lse_slot, true);
    return b;
}

/* ---- Sharing kernels ---- */

static uint32_t kernel_for(assembler *a, const group *g, const kernel *draft, const kernel *bound)
{
    plan *result = a->p->plan;
    const text key = kernel_identity(a->p->spare, bound);
    const uint32_t known = table_get(&a->kernel_ids, key.data, key.length);
    if (known)
        return known - 1;
    ARRAY_PUSH(&result->memory, result->kernels, bind(a->p, &result->memory, g, draft).kernel);
    table_put(a->p->memory, &a->kernel_ids, arena_copy(a->p->memory, key.data, key.length),
              key.length, result->kernels.count);
    return result->kernels.count - 1;
}

/* ---- Buffers ---- */

static buffer_kind kind_of_buffer(const node *n)
{
    switch (n->kind) {
    case NODE_INPUT:
        return BUFFER_INPUT;
    case NODE_STATE:
    case NODE_ASSIGN:
        return BUFFER_STATE;
    case NODE_TABLE:
        return BUFFER_TABLE;
    case NODE_OUTPUT:
        return BUFFER_OUTPUT;
    default:
        return BUFFER_TEMPORARY;
    }
}

/* The node's buffer, which now lives at least until `launch`. */
static uint32_t use_buffer(assembler *a, node_id id, uint32_t launch)
{
    plan *result = a->p->plan;
    const node *n = graph_node(a->p->graph, id);
    const bool in_setup = launch < result->setup_launches;
    if (!a->buffers[id]) {
        const buffer_kind kind = kind_of_buffer(n);
        ARRAY_PUSH(&result->memory, result->buffers,
                   (plan_buffer){kind, kind == BUFFER_TEMPORARY ? 0 : n->entry, id, node_bytes(n),
                                 .first = launch});
        a->buffers[id] = result->buffers.count;
        if (in_setup && kind == BUFFER_STATE)
            ARRAY_PUSH(&result->memory, result->setup_states, n->entry);
    }
    plan_buffer *b = &result->buffers.at[a->buffers[id] - 1];
    if (b->kind == BUFFER_TEMPORARY && b->first < result->setup_launches && !in_setup)
        b->kind = BUFFER_DERIVED;
    b->last = outlasts_step(b->kind) ? result->launches.count - 1 : launch;
    return a->buffers[id] - 1;
}

static plan_call call_for(assembler *a, const group *g)
{
    arena *kept = &a->p->plan->memory;
    const kernel draft = weave_group(a->p, g);
    const binding b = bind(a->p, a->p->spare, g, &draft);
    plan_call call = {
        .kernel = kernel_for(a, g, &draft, &b.kernel),
        .buffers = ARENA_NEW(kept, uint32_t, b.arguments.count),
        .parameters = ARENA_NEW(kept, double, b.parameters.count),
    };
    for (uint32_t slot = 0; slot < b.arguments.count; slot++)
        call.buffers[slot] = use_buffer(a, b.arguments.at[slot], g->launch);
    for (uint32_t slot = 0; slot < b.parameters.count; slot++)
        call.parameters[slot] = b.parameters.at[slot];
    arena_free(a->p->spare);
    return call;
}

void assemble_calls(planner *p)
{
    assembler a = {p, .buffers = ARENA_NEW(p->memory, uint32_t, p->graph->nodes.count)};
    for (uint32_t i = 0; i < p->groups.count; i++)
        ARRAY_PUSH(&p->plan->memory, p->plan->calls, call_for(&a, p->groups.at[i]));
}
