/* A whole step as one C file and its header, which need nothing of Plait. The kernels are the CPU
 * back end's own, for one thread, so the results have the library's bits. */
#include <inttypes.h>
#include <string.h>

#include "runtime/cpu.h"
#include "runtime/file.h"
#include "runtime/guard.h"
#include "runtime/plan.h"

enum { MAX_NAME = 64, ALIGNMENT = 64, PAGE = 4096, STAGGER = 23 * ALIGNMENT };

/* In a template, $ stands for the name, and the part that is generated goes at the @. */
static const char header_template[] = {
#include "runtime/standalone_h.bytes"
    0};
static const char source_template[] = {
#include "runtime/standalone_c.bytes"
    0};
static const char drawing_source[] = {
#include "runtime/draw.bytes"
    0};

typedef struct {
    arena *memory;
    const char *folder, *name;
    const plan *plan;
    const plait_graph *graph;
    const cpu_isa *isa;
    const cpu_kernel *kernels;

    /* The plan's own arena comes first, then these. */
    int64_t scratch, *inputs, *states, *tables;
    int64_t bytes, placed;
} exporter;

/* ---- The arena ---- */

/* Tensors that are walked side by side start at different places in their pages, as in a store. */
static int64_t place(exporter *x, int64_t bytes)
{
    const int64_t offset = bytes < 4 * PAGE
                               ? round_up(x->bytes, ALIGNMENT)
                               : round_up(x->bytes, PAGE) + x->placed++ * STAGGER % PAGE;
    x->bytes = offset + bytes;
    return offset;
}

static void lay_out(exporter *x)
{
    const plait_graph *g = x->graph;
    int64_t scratch_bytes = 0;
    for (uint32_t i = 0; i < x->plan->kernels.count; i++)
        scratch_bytes = max64(scratch_bytes, (int64_t)x->kernels[i].code.scratch_bytes);
    x->bytes = x->plan->arena_bytes;
    x->scratch = place(x, scratch_bytes);
    x->inputs = ARENA_NEW(x->memory, int64_t, g->inputs.count);
    x->states = ARENA_NEW(x->memory, int64_t, g->states.count);
    x->tables = ARENA_NEW(x->memory, int64_t, g->tables.count);
    for (uint32_t i = 0; i < g->inputs.count; i++)
        x->inputs[i] = place(x, array_bytes(g->inputs.at[i].dtype, g->inputs.at[i].shape));
    for (uint32_t i = 0; i < g->states.count; i++)
        x->states[i] = place(x, array_bytes(g->states.at[i].dtype, g->states.at[i].shape));
    for (uint32_t i = 0; i < g->tables.count; i++)
        x->tables[i] = place(x, (int64_t)g->tables.at[i].bytes);
    x->bytes = round_up(max64(x->bytes, 1), ALIGNMENT);
}

static int64_t offset_of(const exporter *x, const plan_buffer *b)
{
    return b->kind == BUFFER_INPUT   ? x->inputs[b->entry]
           : b->kind == BUFFER_STATE ? x->states[b->entry]
           : b->kind == BUFFER_TABLE ? x->tables[b->entry]
                                     : b->offset;
}

/* ---- Text ---- */

/* Any bytes as a string literal. Escapes have all three digits, so a digit may follow one. */
static const char *quoted(const exporter *x, const void *data, size_t bytes)
{
    enum { LINE_BYTES = 80 };
    text out = {.memory = x->memory};
    text_put(&out, "\"");
    for (size_t i = 0; i < bytes; i++) {
        const unsigned char byte = ((const unsigned char *)data)[i];
        const bool plain = byte >= ' ' && byte <= '~' && !strchr("\"\\?", byte);
        text_put(&out, i && i % LINE_BYTES == 0 ? "\"\n        \"" : "");
        text_printf(&out, plain ? "%c" : "\\%03o", byte);
    }
    text_put(&out, "\"");
    return text_string(&out);
}

static const char *quoted_name(const exporter *x, const char *name)
{
    return quoted(x, name, strlen(name));
}

static void put_template(const exporter *x, text *out, const char *template, const text *middle)
{
    for (; *template; template ++)
        if (*template == '$' || *template == '@')
            text_put(out, *template == '$' ? x->name : text_string(middle));
        else
            text_append(out, template, 1);
}

/* ---- Tensors ---- */

static void put_tensor(const exporter *x, text *out, const char *role, graph_port port,
                       int64_t offset)
{
    text_printf(out, "    {%s, %s_%s, \"%s\", %d, {", quoted_name(x, port.name), x->name, role,
                plait_dtype_name(port.dtype), port.shape.rank);
    for (int axis = 0; axis < max64(port.shape.rank, 1); axis++)
        text_printf(out, "%s%" PRId64, axis ? ", " : "", port.shape.dims[axis]);
    text_printf(out, "}, %" PRId64 ", %" PRId64 "},\n", offset,
                array_bytes(port.dtype, port.shape));
}

static void put_tensors(const exporter *x, text *out)
{
    const plait_graph *g = x->graph;
    text_printf(out, "\nconst %s_tensor %s_tensors[] = {\n", x->name, x->name);
    for (uint32_t i = 0; i < g->inputs.count; i++)
        put_tensor(x, out, "INPUT", g->inputs.at[i], x->inputs[i]);
    for (uint32_t i = 0; i < x->plan->buffers.count; i++) {
        const plan_buffer *b = &x->plan->buffers.at[i];
        if (b->kind == BUFFER_OUTPUT)
            put_tensor(x, out, "OUTPUT", g->outputs.at[b->entry], b->offset);
    }
    for (uint32_t i = 0; i < g->states.count; i++) {
        const graph_state *s = &g->states.at[i];
        put_tensor(x, out, "STATE", (graph_port){s->name, s->dtype, s->shape, 0}, x->states[i]);
    }
    text_put(out, "    {0},\n};\n");
}

/* A copy starts as its source does. */
static const graph_state *origin_of(const plait_graph *g, const graph_state *state)
{
    while (state->source) {
        const uint32_t found = table_get(&g->state_ids, state->source, strlen(state->source));
        if (!found || &g->states.at[found - 1] > state)
            break;
        state = &g->states.at[found - 1];
    }
    return state;
}

static void put_start(const exporter *x, text *out, uint32_t entry)
{
    const graph_state *state = origin_of(x->graph, &x->graph->states.at[entry]);
    const char *key = state->source ? state->source : state->name;
    const char *memory = arena_printf(x->memory, "arena + %" PRId64 ", %" PRId64, x->states[entry],
                                      array_bytes(state->dtype, state->shape));
    const size_t size = plait_dtype_size(state->dtype);
    int64_t element = 0;
    scalar_store(state->dtype, &element, 0, scalar_of(state->dtype, state->options.value));
    if (!strcmp(state->name, STATE_SEED))
        text_printf(out, "    fill(%s, (const char *)&seed, %zu);\n", memory, size);
    else if (state->options.init != PLAIT_INIT_CONSTANT)
        text_printf(out, "    draw_values(%s, %zu, %d, %s, hash_bytes(seed, %s, %zu));\n", memory,
                    size, state->options.init == PLAIT_INIT_NORMAL,
                    cpu_real(x->memory, state->options.value), quoted_name(x, key), strlen(key));
    else if (element)
        text_printf(out, "    fill(%s, %s, %zu);\n", memory, quoted(x, &element, size), size);
}

static void put_starts(const exporter *x, text *out)
{
    const plait_graph *g = x->graph;
    text_put(out, "\nstatic void start_states(char *arena, uint64_t seed)\n{\n"
                  "    (void)draw_values;\n    (void)hash_bytes;\n");
    for (uint32_t i = 0; i < g->states.count; i++)
        put_start(x, out, i);
    for (uint32_t i = 0; i < g->tables.count; i++)
        text_printf(out, "    memcpy(arena + %" PRId64 ", %s, %zu);\n", x->tables[i],
                    quoted(x, g->tables.at[i].data, g->tables.at[i].bytes), g->tables.at[i].bytes);
    text_put(out, "}\n");
}

/* ---- Instructions. The file asks for them itself, so that it needs no flags. ---- */

static const char *const if_native = "#if defined(__x86_64__) && !defined(PORTABLE)\n";

static void put_instruction_test(const exporter *x, text *out)
{
    text_printf(out, "\nstatic bool has_instructions(void)\n{\n%s", if_native);
    for (const char *const *flag = x->isa->flags; *flag; flag++)
        if (!strncmp(*flag, "-m", 2))
            text_printf(out, "    if (!__builtin_cpu_supports(\"%s\"))\n        return false;\n",
                        *flag + 2);
    text_put(out, "#endif\n    return true;\n}\n");
}

static void put_prelude(const exporter *x, text *out)
{
    text features = {.memory = x->memory};
    text_put(&features, "sse2");
    for (const char *const *flag = x->isa->flags; *flag; flag++)
        if (!strncmp(*flag, "-m", 2))
            text_printf(&features, ",%s", *flag + 2);
    text_printf(
        out,
        "%s#define ISA_%s\n#ifdef __clang__\n#define POP_TARGET\n"
        "#pragma clang attribute push(__attribute__((target(\"%s\"))), apply_to = function)\n"
        "#else\n#pragma GCC target(\"%s\")\n#endif\n#endif\n",
        if_native, x->isa->name, features.data, features.data);
    cpu_isa unnamed = *x->isa;
    unnamed.name = "any";
    text_put(out, cpu_prelude(x->memory, &unnamed));
}

/* ---- Kernels ---- */

static void put_call(const exporter *x, text *out, const plan_call *call)
{
    const kernel *k = &x->plan->kernels.at[call->kernel];
    const cpu_kernel *code = &x->kernels[call->kernel];
    text_printf(out, "    call(arena, %s, %" PRId64 ", (const size_t[]){", code->name,
                code->code.tasks);
    for (uint32_t slot = 0; slot < k->arguments.count; slot++)
        text_printf(out, "%" PRId64 ", ", offset_of(x, &x->plan->buffers.at[call->buffers[slot]]));
    text_put(out, "SIZE_MAX}, (const double[]){");
    for (uint32_t slot = 0; slot < k->parameters.count; slot++)
        text_printf(out, "%s, ", cpu_real(x->memory, call->parameters[slot]));
    text_put(out, "0});\n");
}

static void put_kernels(const exporter *x, text *out)
{
    put_prelude(x, out);
    text_put(out, "\ntypedef void kernel(void *const *, const f64 *, i64, char *);\n");
    for (uint32_t i = 0; i < x->plan->kernels.count; i++)
        text_printf(out, "\nstatic kernel %s;%s", x->kernels[i].name, x->kernels[i].code.source);
    text_printf(out,
                "\n#ifdef POP_TARGET\n#pragma clang attribute pop\n#endif\n\n"
                "APART void call(char *arena, kernel *code, i64 tasks, const size_t *offsets,\n"
                "                const double *parameters)\n{\n"
                "    void *arguments[%d];\n"
                "    for (int i = 0; offsets[i] != SIZE_MAX; i++)\n"
                "        arguments[i] = arena + offsets[i];\n"
                "    for (i64 task = 0; task < tasks; task++)\n"
                "        code(arguments, parameters, task, arena + %" PRId64 ");\n}\n\n"
                "static void run_kernels(char *arena)\n{\n",
                KERNEL_MAX_SLOTS, x->scratch);
    for (uint32_t i = 0; i < x->plan->calls.count; i++)
        put_call(x, out, &x->plan->calls.at[i]);
    text_put(out, "}\n");
}

/* ---- The files ---- */

static plait_status write_files(arena *memory, void *context)
{
    exporter *x = context;
    x->memory = memory;
    x->kernels = cpu_generate(memory, x->plan, 1);
    lay_out(x);

    text sizes = {.memory = memory}, header = sizes, tensors = sizes, source = sizes;
    text_printf(&sizes, "#define %s_ARENA_BYTES ((size_t)%" PRId64 ")\n#define %s_ALIGNMENT %d\n",
                x->name, x->bytes, x->name, ALIGNMENT);
    put_template(x, &header, header_template, &sizes);
    text_put(&tensors, drawing_source);
    put_tensors(x, &tensors);
    put_starts(x, &tensors);
    put_instruction_test(x, &tensors);
    put_template(x, &source, source_template, &tensors);
    put_kernels(x, &source);

    const char *stem = arena_printf(memory, "%s/%s", x->folder, x->name);
    plait_status status = folder_create(memory, x->folder, 0777);
    if (status || (status = file_write_text(arena_printf(memory, "%s.c", stem), source.data)))
        return status;
    return file_write_text(arena_printf(memory, "%s.h", stem), header.data);
}

static plait_status check_exportable(const plait_plan *p, const char *name)
{
    const char *const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    const size_t length = strspn(name, letters);
    if (!length || name[length] || length > MAX_NAME || strchr("_0123456789", *name))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "\"%.80s\" cannot name a standalone step: it must be a letter, and then "
                          "up to %d letters, digits and underscores",
                          name, MAX_NAME - 1);
    if (p->sealed->ranks > 1)
        return plait_fail(PLAIT_E_ARGUMENT, "a standalone step runs alone, not on several ranks");
    for (node_id id = 1; id < p->sealed->nodes.count; id++)
        if (graph_node(p->sealed, id)->kind == NODE_HOST)
            return plait_fail(PLAIT_E_ARGUMENT, "a standalone step cannot call a host function, so "
                                                "it can have no host node and no find_nan");
    return PLAIT_OK;
}

plait_status plait_plan_standalone(plait_plan *p, const char *directory, const char *name)
{
    if (!p || !directory || !name)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "plait_plan_standalone: the plan, the directory or the name is null");
    plan *planned = NULL;
    plait_status status = check_exportable(p, name);
    if (status || (status = plan_with_options(p, cpu_target(), &planned)))
        return status;
    status = guard_scratch(&p->memory.allocator, write_files,
                           &(exporter){.folder = directory,
                                       .name = name,
                                       .plan = planned,
                                       .graph = planned->graph,
                                       .isa = cpu_host_isa()});
    plan_free(planned);
    return status;
}
