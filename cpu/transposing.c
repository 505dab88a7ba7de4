/* A map that reads a large tensor across its rows, such as the update of a weight whose gradient
 * lies in another order. Lane by lane, each element would cost a cache line. So the map goes tile
 * by tile, and first transposes that tensor's share into scratch memory. */
#include <inttypes.h>

#include "cpu/emitter.h"

enum { FEWEST_ELEMENTS = 1 << 14, SHORTEST_SIDE = 16, TILE_HEIGHT = 32, TILE_WIDTH = 512 };
enum { VAR_MATRIX = VAR_SPARE, VAR_DOWN, VAR_ACROSS };

/* The map's points as matrices of height x width, down whose columns `load` runs along memory. */
typedef struct {
    value_id load;
    int64_t height, width;
} crossing;

typedef struct {
    int64_t points;
    crossing shape;
} splitting;

static index_id split_point(index_pool *to, const index_expr *variable, void *context)
{
    const splitting *s = context;
    const int64_t height = s->shape.height, width = s->shape.width;
    (void)variable;
    const index_id matrix = index_variable(to, VAR_MATRIX, s->points / (height * width));
    const index_id row = index_add_scaled(to, index_variable(to, VAR_DOWN, height), matrix, height);
    return index_add_scaled(to, index_variable(to, VAR_ACROSS, width), row, width);
}

static bool runs_down(const emitter *e, crossing c)
{
    const kernel *k = e->k;
    if (c.width < SHORTEST_SIDE || c.height < SHORTEST_SIDE || k->columns % (c.height * c.width))
        return false;
    index_pool *pool = index_pool_new(e->memory);
    const index_id index = index_substitute(pool, k->indices, k->values.at[c.load].index,
                                            split_point, &(splitting){k->columns, c});
    int64_t stride;
    return index_stride(pool, index, VAR_DOWN, &stride) && stride == 1 &&
           index_uses(pool, index, VAR_ACROSS);
}

static void find_data(uint32_t variable, void *found)
{
    *(bool *)found |= variable != VAR_COLUMN;
}

static bool may_cross(const kernel *k, const value *v)
{
    bool by_data = false;
    if (v->kind != VALUE_LOAD || v->in[0] || !is_float(v->dtype))
        return false;
    index_visit(k->indices, v->index, find_data, &by_data);
    return !by_data && k->arguments.at[v->slot].elements >= FEWEST_ELEMENTS;
}

/* The sides of the matrices show in the divisors of the index. */
static int64_t divisor_of(const kernel *k, const index_expr *sum, uint32_t term)
{
    if (term == sum->term_count)
        return k->columns;
    const index_expr *atom = index_at(k->indices, (index_id)sum->terms[term].atom);
    return atom->kind == INDEX_QUOTIENT ? atom->divisor : 1;
}

static crossing find_crossing(const emitter *e, value_id id)
{
    const index_expr *sum = index_at(e->k->indices, e->k->values.at[id].index);
    for (uint32_t i = 0; i < sum->term_count; i++)
        for (uint32_t j = 0; j <= sum->term_count; j++) {
            const int64_t width = divisor_of(e->k, sum, i);
            const crossing c = {id, divisor_of(e->k, sum, j) / width, width};
            if (runs_down(e, c))
                return c;
        }
    return (crossing){0};
}

static void transpose_tile(emitter *e, crossing c, int64_t pitch)
{
    const value *v = &e->k->values.at[c.load];
    const char *type = memory_type(v->dtype);
    declare_scratch(e, type, "turned",
                    TILE_HEIGHT * pitch * (int64_t)plait_dtype_size(v->dtype) + CACHE_LINE);
    line(e, "const %s *lines[%d];", type, TILE_WIDTH);
    open_loop(e, "column", "corner", "width");
    line(e, "lines[column - corner] = a%u + %s;", v->slot, scalar_index(e, v->index));
    close_block(e);
    line(e, "transpose_lines_%s(turned, %" PRId64 ", lines, width, height);", type, pitch);
    e->arrays[c.load] = FORMAT(e, "turned + i * %" PRId64, pitch);
}

static int64_t emit_tiles(emitter *e, crossing c, sink_list stores)
{
    const int64_t block =
        min64(round_up(ceil_div(c.width, ceil_div(c.width, TILE_WIDTH)), 16), c.width);
    const int64_t down = ceil_div(c.height, TILE_HEIGHT), across = ceil_div(c.width, block);
    declare_block(e, "top", "height", FORMAT(e, "task / %" PRId64 " %% %" PRId64, across, down),
                  c.height, TILE_HEIGHT);
    declare_block(e, "left", "width", FORMAT(e, "task %% %" PRId64, across), c.width, block);
    line(e, "const i64 corner = (task / %" PRId64 " * %" PRId64 " + top) * %" PRId64 " + left;",
         down * across, c.height, c.width);
    transpose_tile(e, c, round_up(block, 32) + 16);
    lanes loop = plan_lanes(e, VAR_COLUMN, e->k->columns, stores);
    open_loop(e, "i", "0", "height");
    line(e, "const i64 first = corner + i * %" PRId64 ";", c.width);
    emit_lanes(e, &loop, "first", "width", gcd64(block, c.width));
    close_block(e);
    return e->k->columns / (c.height * c.width) * down * across;
}

int64_t emit_transposing_map(emitter *e, sink_list stores)
{
    for (value_id id = 1; id < e->k->values.count; id++) {
        const crossing c =
            may_cross(e->k, &e->k->values.at[id]) ? find_crossing(e, id) : (crossing){0};
        if (c.load)
            return emit_tiles(e, c, stores);
    }
    return 0;
}
