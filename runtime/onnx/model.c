#include "runtime/onnx/model.h"

#include <inttypes.h>
#include <string.h>

/* ONNX Runtime reads these from its release 1.14 on. */
enum { IR_VERSION = 8, OPSET = 18 };

/* The numbers of the fields in onnx.proto. */
enum { MODEL_IR = 1, MODEL_PRODUCER, MODEL_RELEASE, MODEL_GRAPH = 7, MODEL_OPSET, MODEL_NOTE = 14 };
enum { OPSET_VERSION = 2, NOTE_KEY = 1, NOTE_VALUE };
enum { GRAPH_NODE = 1, GRAPH_NAME, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT };
enum { NODE_READS = 1, NODE_WRITES, NODE_NAME, NODE_TYPE, NODE_ATTRIBUTE };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_KIND = 20 };
enum { TENSOR_DIM = 1, TENSOR_TYPE, TENSOR_NAME = 8, TENSOR_DATA };
enum { PORT_NAME = 1, PORT_TYPE, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE, SHAPE_DIM = 1 };
enum { DIM_SIZE = 1, DIM_SYMBOL };
/* An attribute's value is in the field after its kind's number. */
enum { KIND_FLOAT = 1, KIND_INT, KIND_STRING, KIND_INTS = 7 };

/* ---- Protocol Buffers ---- */

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

static void put_varint(text *out, uint64_t value)
{
    do {
        const char byte = (char)(value > 127 ? value | 128 : value);
        text_append(out, &byte, 1);
    } while (value >>= 7);
}

static void put_key(text *out, int field, int wire)
{
    put_varint(out, field << 3 | wire);
}

static void put_integer(text *out, int field, int64_t value)
{
    put_key(out, field, WIRE_VARINT);
    put_varint(out, value);
}

/* Starts a field whose contents are to follow. */
static void put_length(text *out, int field, size_t bytes)
{
    put_key(out, field, WIRE_BYTES);
    put_varint(out, bytes);
}

static void put_string(text *out, int field, const char *string)
{
    put_length(out, field, strlen(string));
    text_put(out, string);
}

static void put_message(text *out, int field, const text *message)
{
    put_length(out, field, message->length);
    text_append(out, text_string(message), message->length);
}

static text new_message(const onnx_model *m)
{
    return (text){.memory = m->memory};
}

/* ---- Names and ports ---- */

static bool claim(onnx_model *m, const char *name)
{
    return !table_get(&m->names, name, strlen(name)) &&
           table_put(m->memory, &m->names, name, strlen(name), 1);
}

static onnx_value new_name(onnx_model *m, const char *stem)
{
    for (;;) {
        const char *name = arena_printf(m->memory, "%s/%s_%" PRIu32, m->scope, stem, m->serial++);
        if (claim(m, name))
            return name;
    }
}

int onnx_type(plait_dtype dtype)
{
    static const int types[] = {[PLAIT_F32] = 1, [PLAIT_U8] = 2,   [PLAIT_I32] = 6,
                                [PLAIT_I64] = 7, [PLAIT_BOOL] = 9, [PLAIT_F64] = 11};
    return dtype < COUNT_OF(types) ? types[dtype] : 0;
}

static bool add_port(onnx_model *m, int field, const char *name, plait_dtype dtype,
                     plait_shape shape)
{
    text dims = new_message(m), tensor = dims, type = dims, port = dims;
    for (int axis = 0; axis < shape.rank; axis++) {
        const int64_t size = shape.dims[axis];
        text dim = new_message(m);
        if (size > 0)
            put_integer(&dim, DIM_SIZE, size);
        else
            put_string(&dim, DIM_SYMBOL,
                       size == -1 ? "batch" : arena_printf(m->memory, "batch_x%" PRId64, -size));
        put_message(&dims, SHAPE_DIM, &dim);
    }
    put_integer(&tensor, TYPE_ELEMENT, onnx_type(dtype));
    put_message(&tensor, TYPE_SHAPE, &dims);
    put_message(&type, TYPE_TENSOR, &tensor);
    put_string(&port, PORT_NAME, name);
    put_message(&port, PORT_TYPE, &type);
    put_message(&m->graph, field, &port);
    return claim(m, name);
}

bool onnx_input(onnx_model *m, const char *name, plait_dtype dtype, plait_shape shape)
{
    return add_port(m, GRAPH_INPUT, name, dtype, shape);
}

bool onnx_output(onnx_model *m, const char *name, plait_dtype dtype, plait_shape shape)
{
    return add_port(m, GRAPH_OUTPUT, name, dtype, shape);
}

/* ---- Constants ---- */

onnx_value onnx_weights(onnx_model *m, const char *name, plait_dtype dtype, plait_shape shape,
                        const void *data)
{
    const size_t bytes = (size_t)array_bytes(dtype, shape);
    name = name && claim(m, name) ? name : new_name(m, "constant");
    text tensor = new_message(m), head = tensor;
    for (int axis = 0; axis < shape.rank; axis++)
        put_integer(&tensor, TENSOR_DIM, shape.dims[axis]);
    put_integer(&tensor, TENSOR_TYPE, onnx_type(dtype));
    put_string(&tensor, TENSOR_NAME, name);
    put_length(&tensor, TENSOR_DATA, bytes);
    put_length(&head, GRAPH_INITIALIZER, tensor.length + bytes);
    text_append(&head, tensor.data, tensor.length);
    ARRAY_PUSH(m->memory, m->pieces, (file_piece){head.data, head.length});
    ARRAY_PUSH(m->memory, m->pieces, (file_piece){data, bytes});
    return name;
}

onnx_value onnx_constant(onnx_model *m, plait_dtype dtype, plait_shape shape, const scalar *at)
{
    /* The key is the type, the shape and then the elements. */
    const size_t words = 2 + shape.rank,
                 bytes = words * sizeof(int64_t) + (size_t)array_bytes(dtype, shape);
    int64_t *key = arena_alloc(m->memory, bytes, 1);
    key[0] = dtype;
    key[1] = shape.rank;
    memcpy(key + 2, shape.dims, shape.rank * sizeof *key);
    for (int64_t i = 0, count = plait_shape_count(shape); i < count; i++)
        scalar_store(dtype, key + words, i, at[i]);
    const uint32_t known = table_get(&m->constant_ids, key, bytes);
    if (known)
        return m->constants.at[known - 1];
    const onnx_value name = onnx_weights(m, NULL, dtype, shape, key + words);
    ARRAY_PUSH(m->memory, m->constants, name);
    table_put(m->memory, &m->constant_ids, key, bytes, m->constants.count);
    return name;
}

onnx_value onnx_scalar(onnx_model *m, plait_dtype dtype, double value)
{
    const scalar element = scalar_of(dtype, value);
    return onnx_constant(m, dtype, PLAIT_SCALAR, &element);
}

onnx_value onnx_list(onnx_model *m, plait_shape items)
{
    scalar at[PLAIT_MAX_AXES] = {0};
    for (int i = 0; i < items.rank; i++)
        at[i].integer = items.dims[i];
    return onnx_constant(m, PLAIT_I64, PLAIT_SHAPE(items.rank), at);
}

/* ---- Nodes ---- */

static void close_node(onnx_model *m)
{
    if (m->latest.length)
        put_message(&m->graph, GRAPH_NODE, &m->latest);
    m->latest.length = 0;
}

static onnx_value add_node(onnx_model *m, const char *type, const onnx_value *inputs,
                           onnx_value result)
{
    close_node(m);
    for (; *inputs; inputs++)
        put_string(&m->latest, NODE_READS, *inputs);
    put_string(&m->latest, NODE_WRITES, result);
    put_string(&m->latest, NODE_NAME, result);
    put_string(&m->latest, NODE_TYPE, type);
    return result;
}

onnx_value onnx_node(onnx_model *m, const char *type, const onnx_value *inputs)
{
    return add_node(m, type, inputs, new_name(m, type));
}

void onnx_give(onnx_model *m, const char *output, onnx_value x)
{
    add_node(m, "Identity", (const onnx_value[]){x, NULL}, output);
}

static void add_attribute(onnx_model *m, const char *name, int kind, text *value)
{
    put_string(value, ATTRIBUTE_NAME, name);
    put_integer(value, ATTRIBUTE_KIND, kind);
    put_message(&m->latest, NODE_ATTRIBUTE, value);
}

void onnx_set_int(onnx_model *m, const char *name, int64_t value)
{
    text attribute = new_message(m);
    put_integer(&attribute, KIND_INT + 1, value);
    add_attribute(m, name, KIND_INT, &attribute);
}

void onnx_set_ints(onnx_model *m, const char *name, plait_shape values)
{
    text attribute = new_message(m);
    for (int i = 0; i < values.rank; i++)
        put_integer(&attribute, KIND_INTS + 1, values.dims[i]);
    add_attribute(m, name, KIND_INTS, &attribute);
}

void onnx_set_float(onnx_model *m, const char *name, float value)
{
    text attribute = new_message(m);
    put_key(&attribute, KIND_FLOAT + 1, WIRE_FIXED32);
    text_append(&attribute, (const char *)&value, sizeof value);
    add_attribute(m, name, KIND_FLOAT, &attribute);
}

void onnx_set_string(onnx_model *m, const char *name, const char *value)
{
    text attribute = new_message(m);
    put_string(&attribute, KIND_STRING + 1, value);
    add_attribute(m, name, KIND_STRING, &attribute);
}

/* ---- The file ---- */

onnx_model onnx_start(arena *memory)
{
    onnx_model m = {.memory = memory, .scope = ""};
    m.latest = m.graph = m.metadata = new_message(&m);
    put_string(&m.graph, GRAPH_NAME, "plait");
    ARRAY_PUSH(memory, m.pieces, (file_piece){0}); /* for all that comes before the weights */
    return m;
}

void onnx_note(onnx_model *m, const char *key, const char *value)
{
    text note = new_message(m);
    put_string(&note, NOTE_KEY, key);
    put_string(&note, NOTE_VALUE, value);
    put_message(&m->metadata, MODEL_NOTE, &note);
}

plait_status onnx_write(onnx_model *m, const char *path)
{
    close_node(m);
    size_t weights = 0;
    for (uint32_t i = 1; i < m->pieces.count; i++)
        weights += m->pieces.at[i].bytes;
    text head = new_message(m), opset = head;
    put_integer(&head, MODEL_IR, IR_VERSION);
    put_string(&head, MODEL_PRODUCER, "plait");
    put_string(&head, MODEL_RELEASE, plait_version());
    put_integer(&opset, OPSET_VERSION, OPSET);
    put_message(&head, MODEL_OPSET, &opset);
    text_append(&head, text_string(&m->metadata), m->metadata.length);
    put_length(&head, MODEL_GRAPH, m->graph.length + weights);
    text_append(&head, m->graph.data, m->graph.length);
    if (head.length + weights >= INT32_MAX)
        return plait_fail(PLAIT_E_LIMIT,
                          "%s would have %zu bytes, but an ONNX file must stay under 2 GiB; "
                          "safetensors has no such limit",
                          path, head.length + weights);
    m->pieces.at[0] = (file_piece){head.data, head.length};
    return file_write(path, FILE_DURABLE, m->pieces.at, m->pieces.count);
}
