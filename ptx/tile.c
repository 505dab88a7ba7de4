/* Which tile of a contraction's result a block has, and its epilogue. The finished tile goes to
 * shared memory, and the body sweeps over it as a column kernel would, in whichever direction suits
 * its own accesses. */
#include "ptx/product.h"

/* A tile holds whole reductions, and so may leave some of its rows unused. */
int64_t tile_used_rows(const kernel *k, const tiling *t)
{
    return k->passes ? t->size[0] / k->rows * k->rows : t->size[0];
}

/* An attention may store nothing but its log-sum-exp, which has no columns. */
static int64_t column_tiles(const kernel *k, const tiling *t)
{
    return k->stores.count ? ceil_div(k->columns, t->size[1]) : 1;
}

int64_t tile_count(const kernel *k, const tiling *t)
{
    return k->contract.batch * ceil_div(k->contract.m, tile_used_rows(k, t)) * column_tiles(k, t);
}

static int tile_pitch(const tiling *t, plait_dtype dtype)
{
    return t->size[1] + vector_length(dtype);
}

int tile_bytes(const tiling *t, plait_dtype dtype)
{
    return t->size[0] * tile_pitch(t, dtype) * (int)plait_dtype_size(dtype);
}

result_tile tile_of_block(emitter *e, tiling t)
{
    const kernel *k = e->k;
    result_tile r = {t, .product = {e, .dtype = k->values.at[k->contract.a].dtype}};
    product *p = &r.product;
    p->batch = ptx_bind(e, e->b->block, tile_count(k, &t));
    r.column_tile = ptx_take_digit(e, &p->batch, column_tiles(k, &t));
    r.row_tile = ptx_take_digit(e, &p->batch, ceil_div(k->contract.m, tile_used_rows(k, &t)));

    const index_id row = ptx_join(e, r.row_tile, tile_used_rows(k, &t), 0);
    const index_id column = ptx_join(e, r.column_tile, t.size[1], 0);
    p->inner = (stretch){VAR_K, k->contract.k, .size = k->contract.k};
    p->operands[0] = (operand){k->contract.a, .positions = {VAR_M, k->contract.m, .first = row}};
    p->operands[1] =
        (operand){k->contract.b, .positions = {VAR_COLUMN, k->columns, .first = column}};
    return r;
}

/* ---- The epilogue ---- */

static void post_sums(const result_tile *r)
{
    const product *p = &r->product;
    const operand *a = &p->operands[0], *b = &p->operands[1];
    for (int i = 0; i < a->part; i++) {
        const index_id row = product_position(p, a, i);
        ptx_element elements[MOST_PART];
        for (int j = 0; j < b->part; j++)
            elements[j] = (ptx_element){
                ptx_join(p->e, row, tile_pitch(&r->tiling, p->dtype), product_position(p, b, j)),
                ptx_truth(true), p->sums[i][j]};
        ptx_write(p->e, &p->shared, b->part, elements);
    }
    ptx_barrier(p->e->b);
}

/* Teams are only as large as it takes to occupy every thread. So those that span warps all run at
 * once, and no exchange between warps is inside a loop. */
static sweep_shape shape_sweep(const result_tile *r, int64_t groups, int64_t rows, int64_t columns)
{
    emitter *e = r->product.e;
    const kernel *k = e->k;
    sweep_shape s = sweep_fit(e, k->passes ? k->rows : k->contract.m, k->columns);
    s.lanes = (int)min64(s.lanes, ceil_div(r->tiling.size[1], s.column_width));
    const int64_t teams = power_of_two_above(groups * ceil_div(columns, s.lanes * s.column_width));
    const int64_t wanted = max64(TILE_THREADS / (s.lanes * teams), PTX_WARP / s.lanes);
    s.team = (int)min64(wanted, power_of_two_above(rows / s.row_width));
    s.slots = TILE_THREADS / (s.lanes * s.team);
    return s;
}

/* The tile's rows are `groups` reductions of `rows` rows, or one group if nothing is reduced. */
static void place_group(const result_tile *r, sweep *s, index_id group, int64_t groups)
{
    const product *p = &r->product;
    emitter *e = p->e;
    const kernel *k = e->k;
    s->outer.live = ptx_inside(e, group, groups);
    if (k->passes) {
        const int64_t in_batch = k->contract.m / k->rows;
        const int64_t in_tile = tile_used_rows(k, &r->tiling) / k->rows;
        const index_id outer = ptx_join(e, r->row_tile, in_tile, group);
        s->outer.index = ptx_join(e, p->batch, in_batch, outer);
        s->outer.live = ptx_and(e->b, s->outer.live, ptx_inside(e, outer, in_batch));
    } else {
        s->origin = ptx_join(e, p->batch, k->contract.m, 0);
        s->first_row = p->operands[0].positions.first;
        s->limit = k->contract.m;
    }
}

static void sweep_tile(const result_tile *r)
{
    const product *p = &r->product;
    emitter *e = p->e;
    const kernel *k = e->k;
    const int64_t used = min64(tile_used_rows(k, &r->tiling), k->contract.m);
    const int64_t rows = k->passes ? k->rows : used, groups = used / rows;
    const int64_t columns = min64(r->tiling.size[1], k->columns);
    const sweep_shape shape = shape_sweep(r, groups, rows, columns);
    const int64_t strips = ceil_div(columns, shape.lanes * shape.column_width);
    const int64_t trips = ceil_div(groups * strips, shape.slots);

    sweep s = sweep_start(e, shape);
    index_id group = ptx_join(e, ptx_repeat(e, trips), shape.slots, s.slot);
    const index_id strip = ptx_take_digit(e, &group, strips);
    const index_id column =
        ptx_join(e, ptx_join(e, strip, shape.lanes, s.lane), shape.column_width, 0);
    place_group(r, &s, group, groups);
    s.rows = rows;
    s.column = ptx_join(e, column, 1, p->operands[1].positions.first);
    s.products = &p->shared;
    s.pitch = tile_pitch(&r->tiling, p->dtype);
    s.product = ptx_join(e, group, rows * s.pitch, column);
    sweep_run(e, &s);
    ptx_end(e->b);
}

void tile_epilogue(const result_tile *r)
{
    ptx_note(r->product.e->b, "epilogue");
    post_sums(r);
    sweep_tile(r);
}
