/* Prefetching during a contraction. Its multiply-adds leave memory idle, and its packing and its
 * epilogue would wait for memory. So before each register tile, a few of the cache lines that those
 * will touch next are asked for. */
#include <inttypes.h>

#include "cpu/emitter.h"

static void find_data(uint32_t variable, void *found)
{
    *(bool *)found |= variable >= VAR_VALUE;
}

static bool walks_region(const emitter *e, const region *r, index_id index)
{
    bool by_data = false;
    index_visit(e->k->indices, index, find_data, &by_data);
    return !by_data && index_uses(e->k->indices, index, r->down.variable) &&
           runs_along_memory(e, index, r->along.variable, r->extent);
}

void region_add(emitter *e, region *r, uint32_t slot, index_id index)
{
    for (uint32_t i = 0; i < r->streams.count; i++)
        if (r->streams.at[i].slot == slot)
            return;
    if (walks_region(e, r, index))
        ARRAY_PUSH(e->memory, r->streams, (stream){slot, index});
}

void region_add_loads(emitter *e, region *r, const bool *needed)
{
    for (value_id id = 1; id < e->k->values.count; id++)
        if (needed[id] && e->k->values.at[id].kind == VALUE_LOAD)
            region_add(e, r, e->k->values.at[id].slot, e->k->values.at[id].index);
}

void emit_prefetch(emitter *e, const region *r, const char *step, int64_t steps)
{
    if (!r->streams.count)
        return;
    const int64_t size = (int64_t)plait_dtype_size(e->k->arguments.at[r->streams.at[0].slot].dtype);
    const int64_t unit = CACHE_LINE / size, lines = ceil_div(r->along.count, unit);
    const int64_t each = ceil_div(r->down.count * lines, steps);
    open_block(e, "for (u32 u = (%s) * %" PRId64 ", end = least(u + %" PRId64 ", %" PRId64
                  "); u < end; u++)", step, each, each, r->down.count * lines);
    line(e, "const i64 %s = %s + u / %" PRId64 ", %s = %s + u %% %" PRId64 " * %" PRId64 ";",
         variable_name(r->down.variable), r->down.first, lines, variable_name(r->along.variable),
         r->along.first, lines, unit);
    for (const stream *s = r->streams.at; s < r->streams.at + r->streams.count; s++)
        line(e, "PREFETCH(a%u + %s);", s->slot, scalar_index(e, s->index));
    close_block(e);
}
