/* A kernel's function, and the lines and blocks that it is written in. */
#include <inttypes.h>
#include <string.h>

#include "cpu/emitter.h"

PLAIT_PRINTF(2, 0) static void start_line(emitter *e, const char *format, va_list arguments)
{
    text_printf(&e->out, "%*s", 4 * e->depth, "");
    text_vprintf(&e->out, format, arguments);
}

void line(emitter *e, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    start_line(e, format, arguments);
    va_end(arguments);
    text_put(&e->out, "\n");
}

void open_block(emitter *e, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    start_line(e, format, arguments);
    va_end(arguments);
    text_put(&e->out, " {\n");
    e->depth++;
}

static void forget(int *depths, uint32_t count, int depth)
{
    for (uint32_t i = 0; i < count; i++)
        if (depths[i] == depth)
            depths[i] = 0;
}

void close_block(emitter *e)
{
    forget(e->value_depths, e->k->values.count, e->depth);
    forget(e->index_depths, e->k->indices->exprs.count, e->depth);
    e->depth--;
    line(e, "}");
}

void open_loop(emitter *e, const char *name, const char *first, const char *count)
{
    const char *end = strcmp(first, "0") ? FORMAT(e, "%s + %s", first, count) : count;
    open_block(e, "for (i64 %s = %s; %s < %s; %s++)", name, first, name, end, name);
}

void declare_block(emitter *e, const char *first, const char *count, const char *number,
                   int64_t extent, int64_t block)
{
    if (block >= extent)
        line(e, "const i64 %s = 0, %s = %" PRId64 ";", first, count, extent);
    else if (extent % block == 0)
        line(e, "const i64 %s = %s * %" PRId64 ", %s = %" PRId64 ";", first, number, block, count,
             block);
    else
        line(e, "const i64 %s = %s * %" PRId64 ", %s = least(%" PRId64 ", %" PRId64 " - %s);",
             first, number, block, count, block, extent, first);
}

void declare_scratch(emitter *e, const char *type, const char *name, int64_t bytes)
{
    line(e, "%s *const %s = (void *)(scratch + %zu);", type, name, e->scratch_bytes);
    e->scratch_bytes += (size_t)round_up(bytes, CACHE_LINE);
}

/* A reduction is held for each column, even if all columns' are equal. */
static uint32_t *find_dependences(arena *memory, const kernel *k)
{
    uint32_t *depends = kernel_dependences(k, memory);
    for (value_id id = 1; id < k->values.count; id++)
        if (k->values.at[id].pass)
            depends[id] |= 1U << VAR_OUTER | 1U << VAR_COLUMN;
    return depends;
}

const char *cpu_prelude(arena *memory, const cpu_isa *isa)
{
    static const char helpers[] = {
#include "cpu/prelude.bytes"
        0};
    return arena_printf(memory,
                        "#define ISA_%s\n#define VECTOR_BYTES %d\n#define ERRAND_BYTES %d\n"
                        "#define MOST_ERRANDS %d\n%s",
                        isa->name, isa->vector_bytes, ERRAND_BYTES, MOST_ERRANDS, helpers);
}

cpu_code cpu_emit(arena *memory, const cpu_isa *isa, int threads, const kernel *k, const char *name)
{
    static int64_t (*const skeletons[SKELETON_COUNT])(emitter *) = {
        [SKELETON_MAP] = emit_map,         [SKELETON_ROW] = emit_row,
        [SKELETON_COLUMN] = emit_column,   [SKELETON_CONTRACT] = emit_contract,
        [SKELETON_SCATTER] = emit_scatter, [SKELETON_ATTENTION] = emit_attention,
    };
    emitter e = {
        .memory = memory,
        .isa = isa,
        .k = k,
        .threads = threads,
        .wide = kernel_is_wide(k),
        .depends = find_dependences(memory, k),
        .out = {.memory = memory},
        .value_depths = ARENA_NEW(memory, int, k->values.count),
        .index_depths = ARENA_NEW(memory, int, k->indices->exprs.count),
        .arrays = ARENA_NEW(memory, const char *, k->values.count),
    };
    open_block(&e,
               "\nvoid %s(void *const *arguments, const f64 *parameters, i64 task, char *scratch)",
               name);
    for (uint32_t slot = 0; slot < k->arguments.count; slot++)
        line(&e, "%s%s *const a%u = arguments[%u];", k->arguments.at[slot].stored ? "" : "const ",
             memory_type(k->arguments.at[slot].dtype), slot, slot);
    const int64_t tasks = kernel_has_code(k) ? skeletons[k->skeleton](&e) : 0;
    close_block(&e);
    return (cpu_code){text_string(&e.out), tasks, e.scratch_bytes};
}
