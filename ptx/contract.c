/* The contract skeleton. A block computes one tile of the result, and each thread a part of that
 * in registers. Panels of the operands pass through two buffers in shared memory, so the next is
 * loaded while this one is multiplied. The finished tile then takes their place, and the body
 * sweeps over it as a column kernel would, in whichever direction suits its own accesses. */
#include "ptx/emitter.h"

enum {
    THREADS = 128,
    WARP_COLUMNS = 8,        /* threads of a warp that are side by side in the tile */
    SHARED_BYTES = 36 << 10, /* which leaves room for the epilogue's reductions */
    LEAST_DEPTH = 8,         /* a sector of f32 */
    MOST_DEPTH = 32,
    PREFETCH_BYTES = 64, /* that a thread holds while it multiplies */
    MOST_PART = 8,
};

/* Rows, then columns. */
typedef struct {
    int size[2]; /* of the tile */
    int part[2]; /* of a thread's part of it */
} tiling;

static const tiling tilings[] = {
    {{128, 64}, {8, 8}}, {{64, 128}, {8, 8}}, {{64, 64}, {8, 4}}, {{128, 32}, {8, 4}},
    {{32, 128}, {4, 8}}, {{64, 32}, {4, 4}},  {{32, 64}, {4, 4}}, {{128, 16}, {4, 4}},
    {{16, 128}, {4, 4}}, {{32, 32}, {2, 4}},  {{64, 16}, {4, 2}}, {{32, 16}, {2, 2}},
    {{16, 32}, {2, 2}},
};

/* One operand. Its panel is stored as [k][position], where a position is a row or a column. */
typedef struct {
    value_id value;
    uint32_t variable;
    int64_t extent;
    index_id first; /* the tile's first position */
    int size, part;
    int pitch, offset; /* of its panel within a buffer */
    index_id thread;   /* the thread's place among those that share out the positions */

    /* The block loads a panel in patches, of which each thread has `width` adjacent elements. */
    bool along_k;
    int width, patch_size, patch_depth;
    index_id load_position, load_k;
} operand;

typedef struct {
    emitter *e;
    plait_dtype dtype;
    int bytes, vector; /* of an element, and the elements in a vector */
    tiling tiling;
    int depth;  /* of a panel */
    int buffer; /* the elements of two panels */
    operand operands[2];
    index_id batch, row_tile;
    ptx_array shared;
    reg sums[MOST_PART][MOST_PART];
} contraction;

/* ---- Choosing the tile ---- */

/* A tile holds whole reductions, and so may leave some of its rows unused. */
static int64_t used_rows(const kernel *k, const tiling *t)
{
    return k->passes ? t->size[0] / k->rows * k->rows : t->size[0];
}

static int64_t count_blocks(const kernel *k, const tiling *t)
{
    return k->contract.batch * ceil_div(k->contract.m, used_rows(k, t)) *
           ceil_div(k->columns, t->size[1]);
}

static int tile_pitch(const contraction *c, const tiling *t)
{
    return t->size[1] + c->vector;
}

/* Roughly the time for one k: a thread's multiplications, shared loads and global loads, for each
 * block of the busiest multiprocessor, and half a block more for the latency that none hides. */
static int64_t estimate(const emitter *e, const tiling *t)
{
    const int work =
        t->part[0] * t->part[1] + t->part[0] + t->part[1] + (t->size[0] + t->size[1]) / 16;
    return work * (2 * ceil_div(count_blocks(e->k, t), e->multiprocessors) + 1);
}

static tiling choose_tiling(const contraction *c)
{
    tiling best = tilings[0];
    int64_t least = INT64_MAX;
    for (const tiling *t = tilings; t < tilings + COUNT_OF(tilings); t++) {
        if (!used_rows(c->e->k, t) || t->size[0] * tile_pitch(c, t) * c->bytes > SHARED_BYTES ||
            estimate(c->e, t) >= least)
            continue;
        best = *t;
        least = estimate(c->e, t);
    }
    return best;
}

static int choose_depth(const contraction *c)
{
    const int positions = c->tiling.size[0] + c->tiling.size[1];
    int depth = LEAST_DEPTH;
    while (depth < min64(c->e->k->contract.k, MOST_DEPTH) &&
           2 * depth * positions * c->bytes <= PREFETCH_BYTES * THREADS)
        depth *= 2;
    return depth;
}

/* ---- Placing the threads ---- */

static void place_in_tile(contraction *c)
{
    emitter *e = c->e;
    const int across = c->tiling.size[1] / c->tiling.part[1];
    const int lanes = (int)min64(across, WARP_COLUMNS);
    index_id thread = ptx_bind(e, e->b->thread, THREADS);
    const index_id lane_x = ptx_take_digit(e, &thread, lanes);
    const index_id lane_y = ptx_take_digit(e, &thread, PTX_WARP / lanes);
    const index_id warp_x = ptx_take_digit(e, &thread, across / lanes);
    c->operands[0].thread = ptx_join(e, thread, PTX_WARP / lanes, lane_y);
    c->operands[1].thread = ptx_join(e, warp_x, lanes, lane_x);
}

/* A thread's positions come in vectors, and the threads' vectors alternate, so that a warp reads
 * adjacent banks. */
static index_id position_in_tile(const contraction *c, const operand *o, int i)
{
    const int run = (int)min64(o->part, c->vector), threads = o->size / o->part;
    return index_offset(c->e->indices, ptx_join(c->e, o->thread, run, 0),
                        i / run * run * threads + i % run);
}

/* Lanes follow the operand through memory. If that is along k, a warp takes eight values of k for
 * several positions, and a vector of padding sends these to different banks. */
static void place_loads(const contraction *c, operand *o)
{
    emitter *e = c->e;
    const ptx_flow deep = ptx_flow_along(e, o->value, (ptx_axis){VAR_K, 1, e->k->contract.k});
    const ptx_flow wide = ptx_flow_along(e, o->value, (ptx_axis){o->variable, 1, o->extent});
    o->along_k = deep.bytes != wide.bytes ? deep.bytes > wide.bytes : deep.width > wide.width;
    o->width = (int)min64(min64(o->along_k ? deep.width : wide.width, c->vector),
                          o->size * c->depth / THREADS);
    o->pitch = o->size + (o->along_k ? c->vector : 0);

    const int run_depth = o->along_k ? o->width : 1, run_size = o->along_k ? 1 : o->width;
    const int near = o->along_k ? LEAST_DEPTH / run_depth : 1;
    const int across = (int)min64(o->size / run_size, THREADS / near);
    index_id thread = ptx_bind(e, e->b->thread, THREADS);
    const index_id low_k = ptx_take_digit(e, &thread, near);
    o->load_position = ptx_join(e, ptx_take_digit(e, &thread, across), run_size, 0);
    o->load_k = ptx_join(e, ptx_join(e, thread, near, low_k), run_depth, 0);
    o->patch_size = across * run_size;
    o->patch_depth = THREADS / across * run_depth;
}

static void place_block(contraction *c)
{
    emitter *e = c->e;
    const kernel *k = e->k;
    const tiling *t = &c->tiling;
    c->batch = ptx_bind(e, e->b->block, count_blocks(k, t));
    const index_id column_tile = ptx_take_digit(e, &c->batch, ceil_div(k->columns, t->size[1]));
    c->row_tile = ptx_take_digit(e, &c->batch, ceil_div(k->contract.m, used_rows(k, t)));
    c->operands[0] = (operand){k->contract.a, VAR_M, k->contract.m,
                               .first = ptx_join(e, c->row_tile, used_rows(k, t), 0)};
    c->operands[1] = (operand){k->contract.b, VAR_COLUMN, k->columns,
                               .first = ptx_join(e, column_tile, t->size[1], 0)};
    for (int side = 0; side < 2; side++) {
        operand *o = &c->operands[side];
        o->size = t->size[side];
        o->part = t->part[side];
        place_loads(c, o);
        o->offset = c->buffer;
        c->buffer += c->depth * o->pitch;
    }
    place_in_tile(c);
}

/* ---- The main loop ---- */

typedef struct {
    index_id position, k;
} panel_place;

/* Where the thread's ith element of a panel lies. */
static panel_place loaded_element(const contraction *c, const operand *o, int i)
{
    const int lane = i % o->width, patch = i / o->width, patches = o->size / o->patch_size;
    const int position = patch % patches * o->patch_size + (o->along_k ? 0 : lane);
    const int k = patch / patches * o->patch_depth + (o->along_k ? lane : 0);
    return (panel_place){index_offset(c->e->indices, o->load_position, position),
                         index_offset(c->e->indices, o->load_k, k)};
}

static index_id in_panel(const contraction *c, const operand *o, index_id buffer, panel_place p)
{
    const index_id within = ptx_join(c->e, p.k, o->pitch, p.position);
    return index_offset(c->e->indices, ptx_join(c->e, buffer, c->buffer, within), o->offset);
}

static bundle *load_panel(const contraction *c, const operand *o, index_id panel)
{
    emitter *e = c->e;
    bundle *u = bundle_new(e, o->size * c->depth / THREADS);
    for (int i = 0; i < u->count; i++) {
        const panel_place p = loaded_element(c, o, i);
        coordinate *at = u->points[i].at;
        at[VAR_BATCH].index = c->batch;
        at[o->variable] = coordinate_within(e, ptx_join(e, p.position, 1, o->first), o->extent);
        at[VAR_K] = coordinate_within(e, ptx_join(e, panel, c->depth, p.k), e->k->contract.k);
    }
    bundle_prefetch(u, o->value);
    return u;
}

/* Past the end of k both operands must be zero. A load that depends on k already is. */
static void store_panel(const contraction *c, const operand *o, bundle *u, index_id buffer)
{
    emitter *e = c->e;
    const bool padded =
        e->k->contract.k % c->depth == 0 ||
        (e->k->values.at[o->value].kind == VALUE_LOAD && e->dependences[o->value] >> VAR_K & 1);
    const reg *x = bundle_value(u, o->value), zero = ptx_integer(c->dtype, 0);
    ptx_element elements[PTX_MAX_POINTS];
    for (int i = 0; i < u->count; i++)
        elements[i] = (ptx_element){
            in_panel(c, o, buffer, loaded_element(c, o, i)), ptx_truth(true),
            padded ? x[i] : ptx_select(e->b, u->points[i].at[VAR_K].live, x[i], zero)};
    ptx_write(e, &c->shared, u->count, elements);
}

static void multiply_panels(const contraction *c, index_id buffer)
{
    emitter *e = c->e;
    for (int k = 0; k < min64(c->depth, e->k->contract.k); k++) {
        ptx_element factors[2][MOST_PART];
        for (int side = 0; side < 2; side++) {
            const operand *o = &c->operands[side];
            for (int i = 0; i < o->part; i++) {
                const panel_place p = {position_in_tile(c, o, i), index_constant(e->indices, k)};
                factors[side][i] =
                    (ptx_element){in_panel(c, o, buffer, p), .guard = ptx_truth(true)};
            }
            ptx_read(e, &c->shared, o->part, factors[side]);
        }
        for (int i = 0; i < c->operands[0].part; i++)
            for (int j = 0; j < c->operands[1].part; j++)
                ptx_accumulate(e->b, c->sums[i][j], factors[0][i].value, factors[1][j].value);
    }
}

static void load_panels(const contraction *c, index_id panel, bundle **loaded)
{
    for (int side = 0; side < 2; side++)
        loaded[side] = load_panel(c, &c->operands[side], panel);
}

static void store_panels(const contraction *c, bundle **loaded, index_id buffer)
{
    for (int side = 0; side < 2; side++)
        store_panel(c, &c->operands[side], loaded[side], buffer);
}

static void order_operand_loads(emitter *e)
{
    const kernel *k = e->k;
    bool *needed = ARENA_NEW(e->memory, bool, k->values.count);
    kernel_mark(k, k->contract.a, needed);
    kernel_mark(k, k->contract.b, needed);
    for (value_id id = 1; id < k->values.count; id++)
        if (needed[id] && k->values.at[id].kind == VALUE_LOAD)
            e->arguments[k->values.at[id].slot].space = PTX_ORDERED;
}

/* The assembler moves loads down towards their use. So the one barrier of a trip stands between
 * them and the multiplication that hides them, and they are of the kind that cannot cross it. */
static void multiply(contraction *c)
{
    emitter *e = c->e;
    const int64_t panels = ceil_div(e->k->contract.k, c->depth);
    bundle *loaded[2];
    order_operand_loads(e);
    load_panels(c, 0, loaded);
    store_panels(c, loaded, 0);
    for (int i = 0; i < c->operands[0].part; i++)
        for (int j = 0; j < c->operands[1].part; j++)
            c->sums[i][j] = ptx_variable(e->b, ptx_integer(c->dtype, 0));

    const index_id panel = ptx_repeat(e, panels);
    const index_id buffer = ptx_narrow(e, index_modulo(e->indices, panel, 2), 2);
    if (panels > 1)
        load_panels(c, index_offset(e->indices, panel, 1), loaded);
    ptx_barrier(e->b);
    multiply_panels(c, buffer);
    if (panels > 1)
        store_panels(c, loaded, ptx_join(e, buffer, -1, index_constant(e->indices, 1)));
    ptx_end(e->b);
    ptx_barrier(e->b);
}

/* ---- The epilogue ---- */

static void post_tile(const contraction *c)
{
    const operand *a = &c->operands[0], *b = &c->operands[1];
    for (int i = 0; i < a->part; i++) {
        const index_id row = position_in_tile(c, a, i);
        ptx_element elements[MOST_PART];
        for (int j = 0; j < b->part; j++)
            elements[j] = (ptx_element){
                ptx_join(c->e, row, tile_pitch(c, &c->tiling), position_in_tile(c, b, j)),
                ptx_truth(true), c->sums[i][j]};
        ptx_write(c->e, &c->shared, b->part, elements);
    }
    ptx_barrier(c->e->b);
}

/* Teams are only as large as it takes to occupy every thread. So those that span warps all run at
 * once, and no exchange between warps is inside a loop. */
static sweep_shape shape_epilogue(const contraction *c, int64_t groups, int64_t rows,
                                  int64_t columns)
{
    const kernel *k = c->e->k;
    sweep_shape s = sweep_fit(c->e, k->passes ? k->rows : k->contract.m, k->columns);
    s.lanes = (int)min64(s.lanes, ceil_div(c->tiling.size[1], s.column_width));
    const int64_t teams = power_of_two_above(groups * ceil_div(columns, s.lanes * s.column_width));
    const int64_t wanted = max64(THREADS / (s.lanes * teams), PTX_WARP / s.lanes);
    s.team = (int)min64(wanted, power_of_two_above(rows / s.row_width));
    s.slots = THREADS / (s.lanes * s.team);
    return s;
}

/* The tile's rows are `groups` reductions of `rows` rows, or one group if nothing is reduced. */
static void place_group(const contraction *c, sweep *s, index_id group, int64_t groups)
{
    emitter *e = c->e;
    const kernel *k = e->k;
    s->outer.live = ptx_inside(e, group, groups);
    if (k->passes) {
        const int64_t in_batch = k->contract.m / k->rows;
        const index_id outer = ptx_join(e, c->row_tile, used_rows(k, &c->tiling) / k->rows, group);
        s->outer.index = ptx_join(e, c->batch, in_batch, outer);
        s->outer.live = ptx_and(e->b, s->outer.live, ptx_inside(e, outer, in_batch));
    } else {
        s->origin = ptx_join(e, c->batch, k->contract.m, 0);
        s->first_row = c->operands[0].first;
        s->limit = k->contract.m;
    }
}

static void finish(const contraction *c)
{
    emitter *e = c->e;
    const kernel *k = e->k;
    const int64_t used = min64(used_rows(k, &c->tiling), k->contract.m);
    const int64_t rows = k->passes ? k->rows : used, groups = used / rows;
    const int64_t columns = min64(c->tiling.size[1], k->columns);
    const sweep_shape shape = shape_epilogue(c, groups, rows, columns);
    const int64_t strips = ceil_div(columns, shape.lanes * shape.column_width);
    const int64_t trips = ceil_div(groups * strips, shape.slots);

    sweep s = sweep_start(e, shape);
    index_id group = ptx_join(e, ptx_repeat(e, trips), shape.slots, s.slot);
    const index_id strip = ptx_take_digit(e, &group, strips);
    const index_id column =
        ptx_join(e, ptx_join(e, strip, shape.lanes, s.lane), shape.column_width, 0);
    place_group(c, &s, group, groups);
    s.rows = rows;
    s.column = ptx_join(e, column, 1, c->operands[1].first);
    s.products = &c->shared;
    s.pitch = tile_pitch(c, &c->tiling);
    s.product = ptx_join(e, group, rows * s.pitch, column);
    sweep_run(e, &s);
    ptx_end(e->b);
}

ptx_grid ptx_contract(emitter *e)
{
    contraction c = {.e = e, .dtype = e->k->values.at[e->k->contract.a].dtype};
    c.bytes = (int)plait_dtype_size(c.dtype);
    c.vector = PTX_VECTOR_BYTES / c.bytes;
    c.tiling = choose_tiling(&c);
    c.depth = choose_depth(&c);
    ptx_note(e->b, "tiles of %d x %d, in panels of %d", c.tiling.size[0], c.tiling.size[1],
             c.depth);
    place_block(&c);
    const int tile = c.tiling.size[0] * tile_pitch(&c, &c.tiling);
    c.shared = ptx_shared_array(e, c.dtype, max64(2 * c.buffer, tile));

    multiply(&c);
    ptx_note(e->b, "epilogue");
    post_tile(&c);
    finish(&c);
    return (ptx_grid){count_blocks(e->k, &c.tiling), THREADS};
}
