/* A team of threads sweeps rows: once for each pass of reductions, and if need be once more to
 * store. This is the whole of a row or column kernel, and a contraction's epilogue. A thread's
 * share of the rows stays in registers if it is small, and is otherwise loaded again in each sweep.
 * The order of additions depends on shapes and positions alone. */
#include "ptx/emitter.h"

#include <math.h>

/* Limits on the points that a thread evaluates at once, against spills and long code. */
enum { RESIDENT_POINTS = 32, STREAMED_POINTS = 16, STREAMED_RUNS = 4 };
enum { MOST_LOADED_BYTES = 256, MOST_INSTRUCTIONS = 2048 };

typedef struct {
    emitter *e;
    const sweep *s;
    int width;     /* in columns */
    int runs;      /* of adjacent rows, in each trip */
    int64_t trips; /* of a sweep */
    bundle *resident;
    reg (*totals)[PTX_MAX_VECTOR]; /* for each finished reduction, by column */
} sweeper;

/* ---- Shapes ---- */

sweep_shape sweep_fit(emitter *e, int64_t rows, int64_t columns)
{
    const ptx_flow down = ptx_flow_along(e, 0, (ptx_axis){VAR_ROW, 1, rows});
    const ptx_flow across = ptx_flow_along(e, 0, (ptx_axis){VAR_COLUMN, 1, columns});
    sweep_shape shape = {.row_width = 1, .column_width = across.width, .lanes = PTX_WARP};
    if (ptx_matters(down, across)) { /* leave lanes of each warp for the rows */
        shape.row_width = (int)min64(down.width, RESIDENT_POINTS / across.width);
        shape.lanes = ptx_matters(across, down) ? 8 : 4;
    }
    shape.lanes = (int)min64(shape.lanes, power_of_two_above(columns / shape.column_width));
    return shape;
}

sweep sweep_start(emitter *e, sweep_shape shape)
{
    sweep s = {.shape = shape, .rows = e->k->rows, .limit = e->k->rows};
    s.slot = ptx_bind(e, e->b->thread, shape.lanes * shape.team * shape.slots);
    s.lane = ptx_take_digit(e, &s.slot, shape.lanes);
    s.member = ptx_take_digit(e, &s.slot, shape.team);
    return s;
}

static int64_t affordable_points(const emitter *e)
{
    const kernel *k = e->k;
    int64_t bytes = 4; /* that each point keeps in registers */
    for (value_id id = 1; id < k->values.count; id++) {
        const value *v = &k->values.at[id];
        if (v->kind == VALUE_LOAD && e->dependences[id] >> VAR_ROW & 1)
            bytes += is_half(v->dtype) ? 2 : round_up((int64_t)plait_dtype_size(v->dtype), 4);
    }
    return min64(MOST_LOADED_BYTES / bytes, MOST_INSTRUCTIONS / k->values.count);
}

/* ---- Rows that start inside a sector ---- */

/* How far into a sector the main access of `operand` starts. If a sweep starts that much earlier,
 * each warp asks for whole sectors. A team that spans warps has a barrier between its sweeps, so
 * they need not agree on who has which row. */
static index_id early_start(const sweeper *w, value_id operand)
{
    emitter *e = w->e;
    const sweep_shape shape = w->s->shape;
    if (e->k->skeleton != SKELETON_ROW || shape.row_width > 1 || shape.team <= PTX_WARP)
        return 0;
    const ptx_stream stream = ptx_main_stream(e, operand);
    if (!stream.sector)
        return 0;
    const index_id start = ptx_at_first_row(e, e->k->indices, stream.index, w->s->outer.index);
    const index_id places = index_modulo(e->indices, start, stream.sector);
    return index_is_constant(e->indices, places) ? places
                                                 : ptx_bind_index(e, places, stream.sector);
}

/* ---- Trips ---- */

static void choose_trips(sweeper *w, index_id early)
{
    const sweep_shape shape = w->s->shape;
    const int64_t places = w->s->rows + index_at(w->e->indices, early)->high;
    const int64_t runs = ceil_div(places, shape.team * shape.row_width);
    const int64_t points = shape.row_width * shape.column_width, most = affordable_points(w->e);
    const int64_t longest = max64(shape.row_width, shape.column_width);
    const int64_t streamed = max64(STREAMED_POINTS, STREAMED_RUNS * longest);
    const int64_t limit = runs * points <= min64(most, RESIDENT_POINTS)
                              ? runs
                              : max64(min64(most, streamed) / points, 1);
    w->trips = ceil_div(runs, limit);
    w->runs = (int)ceil_div(runs, w->trips);
}

/* ---- Points ---- */

/* `rows` rows, each of the thread's columns. */
static bundle *new_points(const sweeper *w, int rows)
{
    emitter *e = w->e;
    bundle *u = bundle_new(e, rows * w->width);
    for (int i = 0; i < u->count; i++) {
        const index_id column = index_offset(e->indices, w->s->column, i % w->width);
        u->points[i].at[VAR_OUTER] = w->s->outer;
        u->points[i].at[VAR_COLUMN] = coordinate_within(e, column, e->k->columns);
    }
    return u;
}

static void give_totals(const sweeper *w, bundle *u)
{
    for (value_id id = 1; id < w->e->k->values.count; id++) {
        if (!w->totals[id][0].scope || u->values[id])
            continue;
        u->values[id] = ARENA_NEW(w->e->memory, reg, u->count);
        for (int i = 0; i < u->count; i++)
            u->values[id][i] = w->totals[id][i % w->width];
    }
}

/* `rows` has each point's row, counted from the start of the sweep. */
static void give_products(const sweeper *w, bundle *u, const index_id *rows)
{
    emitter *e = w->e;
    ptx_element elements[PTX_MAX_POINTS];
    for (int i = 0; i < u->count; i++) {
        const reg live = ptx_and(e->b, w->s->outer.live, u->points[i].at[VAR_COLUMN].live);
        elements[i].index = ptx_join(e, rows[i], w->s->pitch, w->s->product[i % w->width]);
        elements[i].guard = ptx_and(e->b, live, ptx_inside(e, rows[i], w->s->rows));
    }
    ptx_read(e, w->s->products, u->count, elements);
    reg *products = ARENA_NEW(e->memory, reg, u->count);
    for (int i = 0; i < u->count; i++)
        products[i] = elements[i].value;
    for (value_id id = 1; id < e->k->values.count; id++)
        if (e->k->values.at[id].kind == VALUE_PRODUCT)
            u->values[id] = products;
}

static coordinate row_coordinate(const sweeper *w, index_id row)
{
    emitter *e = w->e;
    const index_id position = ptx_join(e, row, 1, w->s->first_row);
    const reg swept = ptx_inside(e, row, w->s->rows);
    return (coordinate){ptx_join(e, position, 1, w->s->origin),
                        ptx_and(e->b, swept, ptx_inside(e, position, w->s->limit))};
}

/* Members take runs of rows in turn. */
static bundle *points_of_trip(const sweeper *w, index_id trip, index_id early)
{
    emitter *e = w->e;
    const int height = w->s->shape.row_width, stride = w->s->shape.team * height;
    const index_id own = ptx_join(e, w->s->member, height, ptx_join(e, early, -1, 0));
    const index_id first = ptx_join(e, trip, w->runs * stride, own);
    bundle *u = new_points(w, w->runs * height);
    index_id rows[PTX_MAX_POINTS] = {0};
    for (int i = 0; i < u->count; i++) {
        const int row = i / w->width;
        rows[i] = index_offset(e->indices, first, row / height * stride + row % height);
        u->points[i].at[VAR_ROW] =
            i % w->width ? u->points[i - 1].at[VAR_ROW] : row_coordinate(w, rows[i]);
    }
    if (w->s->products)
        give_products(w, u, rows);
    return u;
}

/* The sweep is chiefly for `operand`, or if that is 0 for the stores. */
static bundle *begin_sweep(const sweeper *w, value_id operand)
{
    bundle *u = w->resident;
    if (!u) {
        const index_id early = early_start(w, operand);
        sweeper own = *w;
        choose_trips(&own, early);
        u = points_of_trip(&own, ptx_repeat(w->e, own.trips), early);
    }
    give_totals(w, u);
    return u;
}

static void end_sweep(const sweeper *w)
{
    if (!w->resident)
        ptx_end(w->e->b);
}

/* ---- Reductions ---- */

static reg identity(const value *v)
{
    return ptx_constant(v->dtype, scalar_of(v->dtype, v->op == OP_MAX ? -INFINITY : 0));
}

static void accumulate(const sweeper *w, bundle *u, const value *v, reg *sums)
{
    ptx_builder *b = w->e->b;
    const reg *x = bundle_value(u, v->in[0]);
    for (int column = 0; column < w->width; column++) {
        reg sum = sums[column];
        for (int i = column; i < u->count; i += w->width) {
            const reg term = ptx_select(b, u->points[i].at[VAR_ROW].live, x[i], identity(v));
            sum = ptx_binary(b, v->op, sum, term);
        }
        if (w->resident)
            sums[column] = sum;
        else
            ptx_assign(b, sums[column], sum);
    }
}

int sweep_exchange_bytes(const kernel *k, int threads, int columns)
{
    int64_t size = 0;
    for (const value *v = k->values.at; v < k->values.at + k->values.count; v++)
        if (v->kind == VALUE_REDUCE)
            size = max64(size, (int64_t)plait_dtype_size(v->dtype));
    return (int)round_up(threads / PTX_WARP * columns * size, PTX_VECTOR_BYTES);
}

/* With two buffers in turn, one barrier is enough for each exchange. */
static ptx_array next_exchange(const sweeper *w, plait_dtype dtype)
{
    emitter *e = w->e;
    const sweep_shape shape = w->s->shape;
    reg *base = &e->exchange[e->exchanges++ % 2];
    if (!base->scope)
        *base = ptx_shared(e->b, sweep_exchange_bytes(e->k, shape.lanes * shape.team * shape.slots,
                                                      shape.lanes * w->width));
    return (ptx_array){PTX_SHARED, dtype, .base = *base};
}

/* Each warp posts its sums, and then every thread adds up those of its team's warps. */
static void combine_warps(const sweeper *w, const value *v, reg *sums)
{
    emitter *e = w->e;
    const sweep *s = w->s;
    const int members = PTX_WARP / s->shape.lanes, warps = s->shape.team / members;
    const int span = s->shape.lanes * w->width;
    const ptx_array board = next_exchange(w, v->dtype);
    const index_id first = ptx_join(e, s->slot, warps * span, ptx_join(e, s->lane, w->width, 0));

    index_id warp = s->member;
    const reg posts = ptx_inside(e, ptx_take_digit(e, &warp, members), 1);
    ptx_element elements[PTX_MAX_POINTS];
    for (int i = 0; i < w->width; i++)
        elements[i] = (ptx_element){index_offset(e->indices, ptx_join(e, warp, span, first), i),
                                    posts, sums[i]};
    ptx_write(e, &board, w->width, elements);
    ptx_barrier(e->b);

    for (int i = 0; i < warps * w->width; i++)
        elements[i] =
            (ptx_element){index_offset(e->indices, first, i / w->width * span + i % w->width),
                          .guard = ptx_truth(true)};
    ptx_read(e, &board, warps * w->width, elements);
    for (int i = 0; i < warps * w->width; i++) {
        reg *sum = &sums[i % w->width];
        *sum = i < w->width ? elements[i].value : ptx_binary(e->b, v->op, *sum, elements[i].value);
    }
}

/* Leaves the team's total with every member. */
static void combine(const sweeper *w, const value *v, reg *sums)
{
    ptx_builder *b = w->e->b;
    const int lanes = w->s->shape.lanes, threads = lanes * w->s->shape.team;
    for (int mask = lanes; mask < min64(threads, PTX_WARP); mask *= 2)
        for (int i = 0; i < w->width; i++)
            sums[i] = ptx_binary(b, v->op, sums[i], ptx_shuffle(b, sums[i], mask));
    if (threads > PTX_WARP)
        combine_warps(w, v, sums);
}

static void reduce(const sweeper *w, int pass, bool stores)
{
    emitter *e = w->e;
    typedef struct {
        value_id id;
        reg sums[PTX_MAX_VECTOR];
    } reduction;
    ARRAY(reduction) all = {0};
    value_id operand = 0;
    for (value_id id = 1; id < e->k->values.count; id++) {
        const value *v = &e->k->values.at[id];
        if (v->kind != VALUE_REDUCE || v->pass != pass)
            continue;
        operand = operand ? operand : v->in[0];
        reduction r = {.id = id};
        for (int i = 0; i < w->width; i++)
            r.sums[i] = w->resident ? identity(v) : ptx_variable(e->b, identity(v));
        ARRAY_PUSH(e->memory, all, r);
    }
    bundle *u = begin_sweep(w, operand);
    for (uint32_t i = 0; i < all.count; i++)
        accumulate(w, u, &e->k->values.at[all.at[i].id], all.at[i].sums);
    if (stores)
        bundle_store(u, false);
    end_sweep(w);
    for (uint32_t i = 0; i < all.count; i++) {
        combine(w, &e->k->values.at[all.at[i].id], all.at[i].sums);
        for (int j = 0; j < w->width; j++)
            w->totals[all.at[i].id][j] = all.at[i].sums[j];
    }
}

/* ---- Stores ---- */

/* Whoever has row 0 stores, once no other member can still want the old value. */
static void store_reduced(const sweeper *w)
{
    emitter *e = w->e;
    const sweep *s = w->s;
    bool any = false, in_place = false;
    for (const kernel_store *x = e->k->stores.at; x < e->k->stores.at + e->k->stores.count; x++) {
        any |= x->reduced;
        in_place |= x->reduced && e->k->arguments.at[x->slot].loaded;
    }
    if (!any)
        return;
    if (in_place && s->shape.team > 1)
        ptx_barrier(e->b);
    const index_id start = ptx_join(e, s->first_row, 1, s->origin);
    ptx_if(e->b, ptx_inside(e, ptx_join(e, s->member, 1, start), 1));
    bundle *u = new_points(w, 1);
    give_totals(w, u);
    if (s->products)
        give_products(w, u, (index_id[PTX_MAX_VECTOR]){0});
    bundle_store(u, true);
    ptx_end(e->b);
}

/* The passes that the rows' stores must wait for, or -1 if there are none. */
static int passes_before_stores(const kernel *k)
{
    int passes = -1;
    for (const kernel_store *s = k->stores.at; s < k->stores.at + k->stores.count; s++) {
        if (!s->reduced)
            passes = (int)max64(
                passes, index_is_from_data(k, s->index) ? k->passes : k->values.at[s->value].pass);
    }
    return passes;
}

void sweep_run(emitter *e, const sweep *s)
{
    sweeper w = {.e = e, .s = s, .width = s->shape.column_width};
    w.totals = arena_alloc(e->memory, e->k->values.count, sizeof *w.totals);
    const index_id early = early_start(&w, 0);
    choose_trips(&w, early);
    ptx_note(e->b, "teams of %d, %d side by side; a thread has %d x %d points, %s", s->shape.team,
             s->shape.lanes, w.runs * s->shape.row_width, w.width,
             w.trips == 1 ? "resident" : "streamed");
    if (w.trips == 1)
        w.resident = points_of_trip(&w, 0, early);

    /* Stores that need none of the last reductions share their sweep. */
    const int passes = e->k->passes, awaited = passes_before_stores(e->k);
    for (int pass = 1; pass <= passes; pass++)
        reduce(&w, pass, pass == passes && awaited >= 0 && awaited < passes);
    if (awaited == passes) {
        bundle_store(begin_sweep(&w, 0), false);
        end_sweep(&w);
    }
    store_reduced(&w);
}
