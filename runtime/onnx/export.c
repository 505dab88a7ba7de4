/* The passes of an export, and all that it refuses. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "plait/onnx.h"
#include "runtime/guard.h"
#include "runtime/onnx/translation.h"
#include "runtime/store.h"

/* The evaluator is slow. What is larger is left for the runtime to fold when it loads the model. */
enum { MOST_KNOWN_ELEMENTS = 1 << 18 };

typedef struct {
    const plait_graph *graph, *other; /* simplified; they are the same if the batch is fixed */
    plait_store *store;
    const char *path;
} onnx_export;

static const char *path_of(const plait_graph *graph, const node *n)
{
    return graph->scopes.at[n->scope].path;
}

static plait_status refuse(const translation *t, node_id id, plait_status status, const char *cause)
{
    const node *n = graph_node(t->graph, id);
    const char *path = path_of(t->graph, n);
    return plait_fail(status, "%s%s%s of %s: %s", path, *path ? ": " : "", node_name(n),
                      shape_format(node_shape(n)).text, cause);
}

/* ---- The batch ---- */

static int64_t batch_of(const plait_graph *graph)
{
    const graph_port *first = graph->inputs.at;
    return graph->inputs.count && first->shape.rank ? first->shape.dims[0] : 1;
}

/* Gives the shape as free_shape does; false unless each size is equal or in proportion. */
static bool compare_shapes(const onnx_export *e, plait_shape *shape, plait_shape other)
{
    const int64_t batch = batch_of(e->graph), other_batch = batch_of(e->other);
    bool good = shape->rank == other.rank;
    for (int axis = 0; good && axis < other.rank; axis++) {
        const int64_t size = shape->dims[axis], other_size = other.dims[axis];
        if (size == other_size)
            continue;
        shape->dims[axis] = -size / batch;
        good = !(size % batch) && !(other_size % other_batch) &&
               size / batch == other_size / other_batch;
    }
    return good;
}

static bool alike_but_for_sizes(const node *n, const node *other)
{
    node resized;
    memcpy(&resized, other, sizeof resized);
    memcpy(resized.dims, n->dims, sizeof n->dims);
    return !memcmp(n, &resized, offsetof(node, scope));
}

/* Two sizes cannot show how such a node's bounds move with the batch. */
static bool cuts_batch(const translation *t, node_id id)
{
    const node *n = graph_node(t->graph, id);
    return (n->kind == NODE_SLICE || n->kind == NODE_PAD || n->kind == NODE_WINDOW) &&
           (t->nodes[id].free_axes | t->nodes[n->in[0]].free_axes) >> n->axis & 1;
}

static bool holds_same_data(const onnx_export *e, node_id id, const translated *own)
{
    const node *n = graph_node(e->graph, id);
    if (n->kind == NODE_STATE)
        return !own->free_axes &&
               !strcmp(e->graph->states.at[n->entry].name, e->other->states.at[n->entry].name);
    return n->kind != NODE_TABLE ||
           (!own->free_axes && !memcmp(e->graph->tables.at[n->entry].data,
                                       e->other->tables.at[n->entry].data, node_bytes(n)));
}

static plait_status find_free_axes(translation *t, const onnx_export *e)
{
    if (e->other != e->graph &&
        (t->batch == batch_of(e->other) || min64(t->batch, batch_of(e->other)) == 1))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "the graphs have batches of %" PRId64 " and %" PRId64
                          ", but these must differ and be above 1",
                          t->batch, batch_of(e->other));
    for (node_id id = 1; id < e->graph->nodes.count; id++) {
        const node *n = graph_node(e->graph, id);
        const node *other = graph_node(e->other, id < e->other->nodes.count ? id : 0);
        plait_shape shape = node_shape(n);
        const bool alike =
            alike_but_for_sizes(n, other) && compare_shapes(e, &shape, node_shape(other));
        for (int axis = 0; axis < n->rank; axis++)
            t->nodes[id].free_axes |= (uint32_t)(shape.dims[axis] < 0) << axis;
        if (!alike || cuts_batch(t, id) || !holds_same_data(e, id, &t->nodes[id]))
            return refuse(t, id, PLAIT_E_SHAPE,
                          "it changes with the batch size by more than a proportion, so that size "
                          "cannot be free");
    }
    return PLAIT_OK;
}

static plait_status declare_ports(translation *t, const onnx_export *e)
{
    const plait_graph *graph = e->graph, *other = e->other;
    if (!graph->outputs.count)
        return plait_fail(PLAIT_E_ARGUMENT, "the graph has no output");
    if (graph->inputs.count != other->inputs.count || graph->outputs.count != other->outputs.count)
        return plait_fail(PLAIT_E_SHAPE, "the graphs differ in their inputs or outputs");
    for (uint32_t i = 0, inputs = graph->inputs.count; i < inputs + graph->outputs.count; i++) {
        graph_port port = i < inputs ? graph->inputs.at[i] : graph->outputs.at[i - inputs];
        const graph_port twin = i < inputs ? other->inputs.at[i] : other->outputs.at[i - inputs];
        if (!compare_shapes(e, &port.shape, twin.shape))
            return plait_fail(PLAIT_E_SHAPE, "%s is not in proportion to the batch", port.name);
        if (!onnx_type(port.dtype))
            return plait_fail(PLAIT_E_PRECISION, "%s has a narrow type", port.name);
        if (!(i < inputs ? onnx_input : onnx_output)(t->model, port.name, port.dtype, port.shape))
            return plait_fail(PLAIT_E_ARGUMENT, "%s is both an input and an output", port.name);
    }
    return PLAIT_OK;
}

/* ---- The nodes ---- */

static bool is_draw(const node *n)
{
    return n->kind == NODE_MAP && n->op == OP_PHILOX;
}

static void find_known(translation *t)
{
    for (node_id id = 1; id < t->graph->nodes.count; id++) {
        const node *n = graph_node(t->graph, id);
        bool known = n->kind != NODE_INPUT && n->kind != NODE_HOST && !is_draw(n) &&
                     !t->nodes[id].free_axes && node_elements(n) <= MOST_KNOWN_ELEMENTS;
        for (int i = 0; i < NODE_OPERANDS && n->in[i]; i++)
            known = known && t->nodes[n->in[i]].known;
        t->nodes[id].known = known && !node_is_result(n);
    }
}

static plait_status find_state(plait_store *store, const graph_state *state, const void **data)
{
    plait_dtype dtype;
    plait_shape shape;
    store_entry *entry;
    plait_status status = plait_store_describe(store, state->name, &dtype, &shape);
    if (status || (status = store_ensure(store, state->name, state->dtype, state->shape, &entry)))
        return status;
    entry->parameter |= state->options.parameter;
    *data = entry->host;
    return store_fetch(entry);
}

static plait_status accept_node(translation *t, plait_store *store, node_id id)
{
    const node *n = graph_node(t->graph, id);
    if (n->kind == NODE_HOST || n->kind == NODE_CONV_GRAD_FILTER)
        return refuse(t, id, PLAIT_E_ARGUMENT, "ONNX cannot express it");
    if (is_draw(n))
        return refuse(t, id, PLAIT_E_ARGUMENT,
                      "ONNX cannot express random draws; build the graph with training off");
    if (!onnx_type(n->dtype))
        return refuse(t, id, PLAIT_E_PRECISION, "narrow types are not exported");
    if (n->kind == NODE_TABLE)
        t->nodes[id].stored = t->graph->tables.at[n->entry].data;
    if (n->kind == NODE_STATE)
        return find_state(store, &t->graph->states.at[n->entry], &t->nodes[id].stored);
    return PLAIT_OK;
}

/* From the outputs back, so that an idiom takes in its inner nodes before they count as needed. */
static plait_status find_needed(translation *t, plait_store *store)
{
    for (node_id id = t->graph->nodes.count - 1; id; id--) {
        const node *n = graph_node(t->graph, id);
        if (!(t->nodes[id].needed |= n->kind == NODE_OUTPUT))
            continue;
        const plait_status status = accept_node(t, store, id);
        if (status)
            return status;
        if (t->nodes[id].known || !claim_idiom(t, id))
            for (int i = 0; i < NODE_OPERANDS; i++)
                t->nodes[n->in[i]].needed = true;
    }
    return PLAIT_OK;
}

static plait_status translate_needed(translation *t)
{
    for (node_id id = 1; id < t->graph->nodes.count; id++) {
        const node *n = graph_node(t->graph, id);
        translated *own = &t->nodes[id];
        t->model->scope = path_of(t->graph, n);
        if (!own->needed || made_on_demand(n))
            continue;
        if (n->kind == NODE_OUTPUT)
            onnx_give(t->model, t->graph->outputs.at[n->entry].name, value_of(t, n->in[0]));
        else if (own->known)
            known_elements(t, id);
        else if (!(own->value =
                       own->idiom ? translate_idiom(t, own->idiom) : translate_node(t, id)))
            return refuse(t, id, PLAIT_E_INTERNAL, "it has no translation");
    }
    return PLAIT_OK;
}

static plait_status write_model(arena *memory, void *context)
{
    const onnx_export *e = context;
    onnx_model model = onnx_start(memory);
    translation t = {e->graph, &model, ARENA_NEW(memory, translated, e->graph->nodes.count),
                     .batch = batch_of(e->graph)};
    plait_status status = find_free_axes(&t, e);
    if (status || (status = declare_ports(&t, e)))
        return status;
    find_known(&t);
    if ((status = find_needed(&t, e->store)) || (status = plait_store_check(e->store)) ||
        (status = translate_needed(&t)))
        return status;
    const char *key;
    json_t *value;
    json_object_foreach (e->store->metadata, key, value)
        onnx_note(&model, key, json_string_value(value));
    return onnx_write(&model, e->path);
}

static plait_graph *simplified(const plait_graph *graph)
{
    plait_graph *sealed = graph_seal(graph);
    if (plait_graph_status(sealed))
        return sealed;
    plait_graph *result = graph_simplify(sealed);
    plait_graph_free(sealed);
    return result;
}

plait_status plait_export_onnx(const plait_graph *graph, plait_store *store, const char *path,
                               const plait_export_onnx_options *options)
{
    plait_export_onnx_options o = {.size = sizeof o};
    plait_status status = plait_graph_status(graph);
    if (status || (status = plait_read_options(&o, options)) || (status = store_usable(store)))
        return status;
    if (!path)
        return plait_fail(PLAIT_E_ARGUMENT, "the path is NULL");
    plait_graph *own = simplified(graph), *other = o.other_batch ? simplified(o.other_batch) : own;
    if (!(status = plait_graph_status(own)) && !(status = plait_graph_status(other)))
        status = guard_scratch(plait_store_allocator(store), write_model,
                               &(onnx_export){own, other, store, path});
    if (other != own)
        plait_graph_free(other);
    plait_graph_free(own);
    return status;
}
