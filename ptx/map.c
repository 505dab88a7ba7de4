/* The map skeleton. A thread owns a run of adjacent elements. If some accesses are transposed it
 * owns a small tile instead, which it reads as vectors one way and writes as vectors the other,
 * and the tiles of a warp lie so that both ways fill whole sectors. */
#include "ptx/emitter.h"

enum {
    WARPS = PTX_MAP_THREADS / PTX_WARP,
    TRANSPOSING_LANES = 8,
    SHARING_ROWS = 4,
    SHARING_LANES = 4,            /* the fewest */
    SHORTEST_TRANSPOSED_ROW = 16, /* below this, a warp spans several rows as it is */
    MOST_INSTRUCTIONS = 4096,     /* a longer body is not repeated for several points */
};

/* A transposed access divides the column by the length of a row. Gives that length, or 0. */
static int64_t find_transposition(emitter *e, ptx_flow straight, ptx_flow *down)
{
    const kernel *k = e->k;
    int64_t length = 0;
    *down = (ptx_flow){0, 1};
    for (index_id id = 0; id < k->indices->exprs.count; id++) {
        const index_expr *x = index_at(k->indices, id);
        if (x->kind != INDEX_QUOTIENT || x->divisor < SHORTEST_TRANSPOSED_ROW ||
            k->columns % x->divisor)
            continue;
        const ptx_axis axis = {VAR_COLUMN, x->divisor, k->columns / x->divisor};
        const ptx_flow flow = ptx_flow_along(e, 0, axis);
        if (flow.bytes > down->bytes && ptx_matters(flow, straight)) {
            *down = flow;
            length = x->divisor;
        }
    }
    return length;
}

/* Beside a run of 16-bit numbers, each channel's f32 parameters are most of what a thread loads. So
 * it takes the same channels of several rows. */
static void share_channels(emitter *e, map_shape *s)
{
    const kernel *k = e->k;
    const int64_t points = SHARING_ROWS * s->width;
    if (k->values.count * points > MOST_INSTRUCTIONS ||
        k->columns < points * PTX_MAP_THREADS * e->multiprocessors)
        return;
    for (index_id id = 0; s->rows == 1 && id < k->indices->exprs.count; id++) {
        const index_expr *x = index_at(k->indices, id);
        if (x->kind != INDEX_QUOTIENT || k->columns % (SHARING_ROWS * x->divisor) ||
            x->divisor % (SHARING_LANES * s->width))
            continue;
        const ptx_axis rows = {VAR_COLUMN, x->divisor, k->columns / x->divisor};
        if (ptx_repeats_along(e, rows))
            *s = (map_shape){rows.count, x->divisor, SHARING_ROWS, s->width,
                             .lanes = (int)gcd64(x->divisor / s->width, PTX_WARP)};
    }
}

static map_shape fit(emitter *e)
{
    const int64_t count = e->k->columns;
    map_shape s = {.rows = 1, .columns = count, .height = 1, .width = 1, .lanes = PTX_WARP};
    if (count > PTX_WARP) {
        ptx_flow across = ptx_flow_along(e, 0, (ptx_axis){VAR_COLUMN, 1, count}), down;
        const int64_t length = find_transposition(e, across, &down);
        if (length) {
            across = ptx_flow_along(e, 0, (ptx_axis){VAR_COLUMN, 1, length});
            s = (map_shape){count / length, length, .lanes = TRANSPOSING_LANES};
        }
        const bool brief = e->k->values.count * down.width * across.width <= MOST_INSTRUCTIONS;
        s.height = brief ? down.width : 1;
        s.width = brief ? across.width : 1;
        if (!length && s.width == PTX_MAX_VECTOR)
            share_channels(e, &s);
    }
    s.warps_across = ceil_div(s.columns / s.width, s.lanes);
    if (s.rows == 1) /* so that the row of every warp is seen to be 0 */
        s.warps_across = round_up(s.warps_across, WARPS);
    s.blocks = ceil_div(s.warps_across * ceil_div(s.rows / s.height, PTX_WARP / s.lanes), WARPS);
    return s;
}

/* ---- Short transposed sides ---- */

/* Columns in the order [n, m, length], to be visited in the order [m, n, length]. */
typedef struct {
    int64_t n, m, length;
} exchange;

enum { VAR_N = VAR_SPARE, VAR_MIDDLE, VAR_ALONG };

static index_id split_column(index_pool *to, const index_expr *variable, void *context)
{
    const exchange *x = context;
    if (variable->variable != VAR_COLUMN)
        return index_variable(to, variable->variable, variable->high + 1);
    const index_id middle = index_variable(to, VAR_MIDDLE, x->m);
    const index_id row = index_add_scaled(to, middle, index_variable(to, VAR_N, x->n), x->m);
    return index_add_scaled(to, index_variable(to, VAR_ALONG, x->length), row, x->length);
}

static index_id join_column(index_pool *to, const index_expr *variable, void *context)
{
    const exchange *x = context;
    const index_id column = index_variable(to, VAR_COLUMN, x->n * x->m * x->length);
    switch (variable->variable) {
    case VAR_MIDDLE:
        return index_divide(to, column, x->n * x->length);
    case VAR_N:
        return index_modulo(to, index_divide(to, column, x->length), x->n);
    case VAR_ALONG:
        return index_modulo(to, column, x->length);
    default:
        return index_variable(to, variable->variable, variable->high + 1);
    }
}

/* By way of a variable for each digit, so that the old quotients cancel. */
static index_id reorder(index_pool *to, index_pool *between, const kernel *from, index_id index,
                        exchange x)
{
    const index_id digits = index_substitute(between, from->indices, index, split_column, &x);
    return index_substitute(to, between, digits, join_column, &x);
}

/* The same map, with its points numbered in another order. */
static const kernel *renumbered(arena *memory, const kernel *from, exchange x)
{
    kernel *k = arena_copy(memory, from, sizeof *k);
    index_pool *between = index_pool_new(memory);
    k->indices = index_pool_new(memory);
    k->values.at = arena_copy(memory, k->values.at, k->values.count * sizeof(value));
    k->stores.at = arena_copy(memory, k->stores.at, k->stores.count * sizeof(kernel_store));
    for (value *v = k->values.at; v < k->values.at + k->values.count; v++)
        if (value_has_index(v))
            v->index = reorder(k->indices, between, from, v->index, x);
    for (kernel_store *s = k->stores.at; s < k->stores.at + k->stores.count; s++)
        s->index = reorder(k->indices, between, from, s->index, x);
    return k;
}

/* A transposed access may run down a side that is too short for vectors, such as a filter's taps,
 * and go on along the next axis. With those two exchanged, the side is as long as both. */
map_shape ptx_map_shape(emitter *e)
{
    const kernel *const given = e->k;
    const map_shape plain = fit(e);
    if (plain.rows == 1 || plain.height >= vector_length(PLAIT_F32))
        return plain;
    for (index_id id = 0; id < given->indices->exprs.count; id++) {
        const index_expr *x = index_at(given->indices, id);
        if (x->kind != INDEX_QUOTIENT || x->divisor < SHORTEST_TRANSPOSED_ROW ||
            x->divisor == plain.columns || plain.columns % x->divisor)
            continue;
        e->k = renumbered(e->memory, given,
                          (exchange){plain.rows, plain.columns / x->divisor, x->divisor});
        const map_shape other = fit(e);
        if (other.height > plain.height)
            return other;
    }
    e->k = given;
    return plain;
}

/* ---- Threads ---- */

/* The patch at (x, y), which is in range. */
static void map_patch(emitter *e, const map_shape *s, index_id x, index_id y)
{
    const index_id corner = ptx_join(e, y, s->height * s->columns, ptx_join(e, x, s->width, 0));
    bundle *u = bundle_new(e, s->height * s->width);
    for (int i = 0; i < u->count; i++)
        u->points[i].at[VAR_COLUMN].index =
            index_offset(e->indices, corner, i / s->width * s->columns + i % s->width);
    bundle_store(u, false);
}

void ptx_map(emitter *e, const map_shape *s, int64_t first_block)
{
    ptx_builder *b = e->b;
    index_pool *pool = e->indices;
    const reg one = ptx_integer(PLAIT_I32, 1), before = ptx_integer(PLAIT_I32, -first_block);
    const index_id block = ptx_bind(e, ptx_fma(b, b->block, one, before), s->blocks);
    const index_id thread = ptx_bind(e, b->thread, PTX_MAP_THREADS);
    const index_id warp = ptx_join(e, block, WARPS, index_divide(pool, thread, PTX_WARP));
    const index_id lane = index_modulo(pool, thread, PTX_WARP);
    const index_id x = ptx_join(e, index_modulo(pool, warp, s->warps_across), s->lanes,
                                index_modulo(pool, lane, s->lanes));
    const index_id y = ptx_join(e, index_divide(pool, warp, s->warps_across), PTX_WARP / s->lanes,
                                index_divide(pool, lane, s->lanes));

    const int64_t across = s->columns / s->width, down = s->rows / s->height;
    const reg within_row = ptx_inside(e, x, across);
    ptx_if(b, ptx_and(b, within_row, ptx_inside(e, y, down)));
    const index_id live_x = ptx_bind_index(e, x, across);
    map_patch(e, s, live_x, ptx_bind_index(e, y, down));
    ptx_end(b);
}
