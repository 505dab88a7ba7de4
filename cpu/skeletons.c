/* The map, row, column and scatter skeletons. Tasks never share a reduction, so the way that the
 * work is dealt out changes no result. */
#include <inttypes.h>

#include "cpu/emitter.h"

enum {
    TASKS_PER_THREAD = 4,
    FEWEST_POINTS = 1 << 10,
    MOST_POINTS = 1 << 15,
    MOST_COLUMNS = 256,   /* so that a task's sums stay in the first cache */
    MOST_STREAMED = 2048, /* columns, if each is read once: long runs suit the prefetcher */
    KEPT_COST = 16,       /* a value on a row that costs this much is not computed twice */
    LOCAL_COLUMNS = 64,
    MOST_KEPT_ROWS = 1 << 16,
    LINE_COLUMNS = CACHE_LINE / sizeof(float),
};

/* How many of `count` items, each of `points` points, a task should take. */
static int64_t share_of(const emitter *e, int64_t count, int64_t points)
{
    const int64_t fair = count * points / (TASKS_PER_THREAD * (int64_t)e->threads);
    return min64(count, ceil_div(min64(max64(fair, FEWEST_POINTS), MOST_POINTS), points));
}

static sink_list stores_of(emitter *e, bool reduced)
{
    sink_list sinks = {0};
    for (const kernel_store *s = e->k->stores.at; s < e->k->stores.at + e->k->stores.count; s++)
        if (s->reduced == reduced)
            ARRAY_PUSH(e->memory, sinks, (sink){SINK_STORE, s->value, .store = s});
    return sinks;
}

/* The reductions that sweep number `sweep` makes. */
static sink_list reductions_of(emitter *e, int sweep, sink_kind kind)
{
    sink_list sinks = {0};
    for (value_id id = 1; id < e->k->values.count; id++)
        if (e->k->values.at[id].kind == VALUE_REDUCE && e->k->values.at[id].pass == sweep + 1)
            ARRAY_PUSH(e->memory, sinks, (sink){kind, id, .target = FORMAT(e, "kept%u", id)});
    return sinks;
}

/* The sweep that makes the stores for each row: the last that reduces, if they can. */
static int storing_sweep(const kernel *k)
{
    int64_t sweep = max64(k->passes - 1, 0);
    for (const kernel_store *s = k->stores.at; s < k->stores.at + k->stores.count; s++)
        if (!s->reduced)
            sweep = max64(sweep, k->values.at[s->value].pass);
    return (int)sweep;
}

static sink_list sinks_of_sweep(emitter *e, int sweep, sink_kind reducing)
{
    sink_list sinks = reductions_of(e, sweep, reducing);
    const sink_list stores = sweep == storing_sweep(e->k) ? stores_of(e, false) : (sink_list){0};
    for (uint32_t i = 0; i < stores.count; i++)
        ARRAY_PUSH(e->memory, sinks, stores.at[i]);
    return sinks;
}

int64_t emit_map(emitter *e)
{
    const int64_t tiles = emit_transposing_map(e, stores_of(e, false));
    if (tiles)
        return tiles;
    const int64_t points = e->k->columns, share = share_of(e, points, 1);
    lanes loop = plan_lanes(e, VAR_COLUMN, points, stores_of(e, false));
    const int64_t block = round_up(share, loop.run < share ? loop.run : LINE_COLUMNS);
    declare_block(e, "left", "width", "task", points, block);
    emit_lanes(e, &loop, "left", "width", block < points ? gcd64(block, points) : points);
    return ceil_div(points, block);
}

/* ---- Rows ---- */

/* For each value, what it costs to compute it on a row, counting shared parts each time. */
static int64_t *row_costs(const emitter *e, const lanes *loop)
{
    int64_t *costs = ARENA_NEW(e->memory, int64_t, e->k->values.count);
    for (value_id id = 1; id < e->k->values.count; id++) {
        const value *v = &e->k->values.at[id];
        int64_t stride = 0;
        if (!loop->varies[id] || e->arrays[id])
            continue;
        const bool gathers = v->kind == VALUE_LOAD && !is_steady(e, loop, v->index, &stride);
        const int64_t own = gathers ? KEPT_COST : v->kind == VALUE_OP ? op_table[v->op].cost : 0;
        costs[id] = min64(own + costs[v->in[0]] + costs[v->in[1]] + costs[v->in[2]], KEPT_COST);
    }
    return costs;
}

/* Makes a sweep also keep the costly values that the next one would compute again. */
static void keep_for_next(emitter *e, sink_list *sweep, sink_list next)
{
    const kernel *k = e->k;
    const lanes now = plan_lanes(e, VAR_ROW, k->rows, *sweep);
    const int64_t *costs = row_costs(e, &now);
    bool *wanted = ARENA_NEW(e->memory, bool, k->values.count);
    for (const sink *s = next.at; s < next.at + next.count; s++)
        wanted[s->store ? s->value : k->values.at[s->value].in[0]] = true;
    for (value_id id = k->values.count - 1; id; id--) {
        const value *v = &k->values.at[id];
        if (wanted[id] && costs[id] >= KEPT_COST) {
            const char *name = FORMAT(e, "kept%u", id);
            declare_scratch(e, register_type(v->dtype), name,
                            k->rows * (int64_t)sizeof(double) + CACHE_LINE);
            ARRAY_PUSH(e->memory, *sweep, (sink){SINK_PUT, id, .target = name});
        } else if (wanted[id] && v->kind != VALUE_REDUCE && !e->arrays[id]) {
            kernel_mark_operands(k, id, wanted);
        }
    }
}

static void send_for(emitter *e, lanes *loop, uint32_t slot, index_id index, int rows_ahead)
{
    int64_t stride, pitch;
    if (is_uncached(e, slot) && !index_is_from_data(e->k, index) &&
        is_steady(e, loop, index, &stride) && stride == 1 &&
        index_stride(e->k->indices, index, VAR_OUTER, &pitch) && pitch)
        ARRAY_PUSH(e->memory, loop->prefetches, (prefetch){slot, index, rows_ahead * pitch});
}

/* A sweep with much arithmetic leaves the memory idle, and the others then wait for it. So it sends
 * for the next row, and for the places that a later sweep stores to. */
static void send_ahead(emitter *e, lanes *loop, int sweep)
{
    const kernel *k = e->k;
    for (const value *v = k->values.at; v < k->values.at + k->values.count; v++)
        if (v->kind == VALUE_LOAD && !v->in[0])
            send_for(e, loop, v->slot, v->index, 1);
    for (const kernel_store *s = k->stores.at; s < k->stores.at + k->stores.count; s++)
        if (!s->reduced && sweep < storing_sweep(k))
            send_for(e, loop, s->slot, s->index, 0);
}

static void sweep_row(emitter *e, int sweep)
{
    const kernel *k = e->k;
    sink_list sinks = sinks_of_sweep(e, sweep, SINK_FOLD);
    if (sweep < storing_sweep(k) && k->rows <= MOST_KEPT_ROWS)
        keep_for_next(e, &sinks, sinks_of_sweep(e, sweep + 1, SINK_FOLD));
    lanes loop = plan_lanes(e, VAR_ROW, k->rows, sinks);
    if (storing_sweep(k) && has_polynomial(e, &loop))
        send_ahead(e, &loop, sweep);
    emit_lanes(e, &loop, "0", FORMAT(e, "%" PRId64, k->rows), k->rows);
    for (const sink *s = sinks.at; s < sinks.at + sinks.count; s++)
        if (s->kind == SINK_PUT)
            e->arrays[s->value] = s->target;
}

int64_t emit_row(emitter *e)
{
    const kernel *k = e->k;
    const int64_t block = share_of(e, k->outer, k->rows);
    declare_block(e, "first", "count", "task", k->outer, block);
    open_loop(e, "outer", "first", "count");
    for (int sweep = 0; sweep <= storing_sweep(k); sweep++)
        sweep_row(e, sweep);
    const sink_list stores = stores_of(e, true);
    for (uint32_t i = 0; i < stores.count; i++)
        scalar_value(e, stores.at[i].value);
    for (const sink *s = stores.at; s < stores.at + stores.count; s++)
        line(e, "a%u[%s] = %s;", s->store->slot, scalar_index(e, s->store->index),
             scalar_value(e, s->value));
    close_block(e);
    return ceil_div(k->outer, block);
}

/* ---- Columns ----
 *
 * Rows are read along memory, so sums are kept in arrays, not in registers. So is whatever is
 * worked out for each column and then used on every row.
 */

static int64_t column_grain(const emitter *e, int64_t block)
{
    return block < e->k->columns ? gcd64(block, e->k->columns) : e->k->columns;
}

static void over_columns(emitter *e, sink_list sinks, int64_t block)
{
    lanes loop = plan_lanes(e, VAR_COLUMN, e->k->columns, sinks);
    if (sinks.count)
        emit_lanes(e, &loop, "left", "width", column_grain(e, block));
}

/* The compiler can hold a short local array in registers. Long ones stay off the stack. */
static const char *declare_kept(emitter *e, value_id id, int64_t block)
{
    const char *type = register_type(e->k->values.at[id].dtype), *name = FORMAT(e, "kept%u", id);
    if (block <= LOCAL_COLUMNS)
        line(e, "%s %s[%" PRId64 " + LANES_v] __attribute__((aligned(VECTOR_BYTES)));", type, name,
             block);
    else
        declare_scratch(e, type, name, block * (int64_t)sizeof(double) + CACHE_LINE);
    return name;
}

/* Computes once what the sweep would otherwise compute again on every row. */
static void keep_invariants(emitter *e, sink_list sweep, int64_t block)
{
    const kernel *k = e->k;
    const lanes loop = plan_lanes(e, VAR_COLUMN, k->columns, sweep);
    bool *on_rows = ARENA_NEW(e->memory, bool, k->values.count);
    for (value_id id = 1; id < k->values.count; id++)
        if (loop.needed[id] && e->depends[id] >> VAR_ROW & 1)
            kernel_mark_operands(k, id, on_rows);
    sink_list kept = {0};
    for (value_id id = 1; id < k->values.count; id++)
        if (on_rows[id] && loop.varies[id] && !(e->depends[id] >> VAR_ROW & 1) && !e->arrays[id] &&
            k->values.at[id].kind == VALUE_OP)
            ARRAY_PUSH(e->memory, kept, (sink){SINK_PUT, id, .target = declare_kept(e, id, block)});
    over_columns(e, kept, block);
    for (uint32_t i = 0; i < kept.count; i++)
        e->arrays[kept.at[i].value] = kept.at[i].target;
}

static void sweep_rows(emitter *e, sink_list sinks, int64_t block, const char *first_row,
                       const char *rows)
{
    keep_invariants(e, sinks, block);
    lanes loop = plan_lanes(e, VAR_COLUMN, e->k->columns, sinks);
    hoist(e, &loop, 1U << VAR_ROW | 1U << VAR_COLUMN);
    open_loop(e, "row", first_row, rows);
    emit_lanes(e, &loop, "left", "width", column_grain(e, block));
    close_block(e);
}

static void find_product(emitter *e, const char *product)
{
    for (value_id id = 1; id < e->k->values.count; id++)
        if (e->k->values.at[id].kind == VALUE_PRODUCT)
            e->arrays[id] = product;
}

static void start_reduction(emitter *e, value_id id, int64_t block)
{
    const value *v = &e->k->values.at[id];
    const char *suffix = plait_dtype_size(v->dtype) == sizeof(float) ? "v" : "h";
    const char *type = FORMAT(e, "%s%s", register_type(v->dtype), suffix);
    e->arrays[id] = declare_kept(e, id, block);
    open_block(e, "for (i64 j = 0; j < %" PRId64 "; j += LANES_%s)", block, suffix);
    line(e, "store_%s(%s + j, splat_%s(%s));", type, e->arrays[id], type, identity_of(e, v));
    close_block(e);
}

void emit_sweeps(emitter *e, int64_t block, const char *product)
{
    const kernel *k = e->k;
    find_product(e, product);
    for (int sweep = 0; sweep <= storing_sweep(k); sweep++) {
        const sink_list sinks = sinks_of_sweep(e, sweep, SINK_ACCUMULATE);
        for (const sink *s = sinks.at; s < sinks.at + sinks.count && !s->store; s++)
            start_reduction(e, s->value, block);
        sweep_rows(e, sinks, block, "0", FORMAT(e, "%" PRId64, k->rows));
    }
    over_columns(e, stores_of(e, true), block);
}

void emit_stores(emitter *e, int64_t block, const char *product, const char *first_row,
                 const char *rows)
{
    find_product(e, product);
    sweep_rows(e, stores_of(e, false), block, first_row, rows);
}

typedef struct {
    int64_t block, tasks;
} column_tasks;

/* Deals out blocks of columns, and opens the loop over a task's values of `outer`. */
static column_tasks open_columns(emitter *e)
{
    const kernel *k = e->k;
    const int64_t cuts = ceil_div(2 * (int64_t)e->threads, k->outer);
    const int64_t even = round_up(ceil_div(k->columns, cuts), LINE_COLUMNS);
    const int64_t most = storing_sweep(k) ? MOST_COLUMNS : MOST_STREAMED;
    const int64_t block = min64(k->columns, min64(even, most));
    const int64_t blocks = ceil_div(k->columns, block);
    const int64_t outers = share_of(e, k->outer, k->rows * block);
    declare_block(e, "left", "width", FORMAT(e, "task %% %" PRId64, blocks), k->columns, block);
    declare_block(e, "first", "count", FORMAT(e, "task / %" PRId64, blocks), k->outer, outers);
    open_loop(e, "outer", "first", "count");
    return (column_tasks){block, blocks * ceil_div(k->outer, outers)};
}

int64_t emit_column(emitter *e)
{
    const column_tasks dealt = open_columns(e);
    emit_sweeps(e, dealt.block, NULL);
    close_block(e);
    return dealt.tasks;
}

int64_t emit_scatter(emitter *e)
{
    const kernel *k = e->k;
    const column_tasks dealt = open_columns(e);
    open_loop(e, "row", "0", FORMAT(e, "%" PRId64, k->scatter.size));
    line(e,
         "__builtin_memset(a0 + (outer * %" PRId64 " + row) * %" PRId64 " + left, 0, "
         "width * sizeof *a0);",
         k->scatter.size, k->columns);
    close_block(e);
    sink_list update = {0};
    ARRAY_PUSH(e->memory, update, (sink){SINK_SCATTER, .value = k->scatter.update});
    sweep_rows(e, update, dealt.block, "0", FORMAT(e, "%" PRId64, k->rows));
    close_block(e);
    return dealt.tasks;
}
