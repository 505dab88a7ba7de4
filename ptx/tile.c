/* Which tile of a contraction's result a block has, and its epilogue. The finished tile goes to
 * shared memory, and the body sweeps over it as a column kernel would, in whichever direction suits
 * its own accesses. */
#include "ptx/tile.h"

plait_dtype sum_type(const kernel *k)
{
    return widened(k->values.at[k->contract.a].dtype);
}

void part_clear(emitter *e, part *p, plait_dtype dtype)
{
    for (int i = 0; i < p->rows; i++)
        for (int j = 0; j < p->columns; j++)
            p->sums[i][j] = ptx_variable(e->b, ptx_integer(dtype, 0));
}

/* ---- Tiles ---- */

/* A tile holds whole reductions, and so may leave some of its rows unused. */
int64_t tile_used_rows(const kernel *k, int rows)
{
    return k->passes ? rows / k->rows * k->rows : rows;
}

/* An attention may store nothing but its log-sum-exp, which has no columns. */
static int64_t column_tiles(const kernel *k, int columns)
{
    return k->stores.count ? ceil_div(k->columns, columns) : 1;
}

static int64_t row_tiles(const kernel *k, int rows)
{
    return ceil_div(k->contract.m, tile_used_rows(k, rows));
}

int64_t tile_count(const kernel *k, int rows, int columns)
{
    return k->contract.batch * row_tiles(k, rows) * column_tiles(k, columns);
}

/* The blocks of the busiest multiprocessor, and half a block for the latency that none hides. */
int64_t grid_time(const emitter *e, int64_t blocks)
{
    return 2 * ceil_div(blocks, e->multiprocessors) + 1;
}

/* Tiles that run at one time share more of their operands as a square than as a few long rows. So a
 * wide result is taken in bands, each a column at a time. */
static int64_t band_height(int64_t down, int64_t across)
{
    enum { NARROW = 16, TALLEST = 8 };
    int64_t height = across > NARROW ? TALLEST : 1;
    while (down % height)
        height--;
    return height;
}

result_tile tile_of_block(emitter *e, int rows, int columns, int threads)
{
    const kernel *k = e->k;
    result_tile r = {e, threads, .batch = ptx_bind(e, e->b->block, tile_count(k, rows, columns))};
    const int64_t down = row_tiles(k, rows), across = column_tiles(k, columns);
    const int64_t band = band_height(down, across);
    const index_id in_band = ptx_take_digit(e, &r.batch, band);
    r.column_tile = ptx_take_digit(e, &r.batch, across);
    r.row_tile = ptx_join(e, ptx_take_digit(e, &r.batch, down / band), band, in_band);
    r.rows =
        (stretch){VAR_M, k->contract.m, rows, ptx_join(e, r.row_tile, tile_used_rows(k, rows), 0)};
    r.columns = (stretch){VAR_COLUMN, k->columns, columns, ptx_join(e, r.column_tile, columns, 0)};
    return r;
}

/* ---- A slab in shared memory ---- */

/* The padding sends the rows that a warp writes together to different banks. Fragments give a row
 * two vectors at a time. */
static int slab_pitch(const kernel *k, int columns)
{
    const int vectors = is_narrow(k->values.at[k->contract.a].dtype) ? 2 : 1;
    return columns + vectors * vector_length(sum_type(k));
}

static int slab_bytes(const kernel *k, int rows, int columns)
{
    return rows * slab_pitch(k, columns) * (int)plait_dtype_size(sum_type(k));
}

int tile_bytes(const kernel *k, int rows, int slab, int threads)
{
    return slab_bytes(k, rows, slab) + 2 * sweep_exchange_bytes(k, threads, slab);
}

typedef struct {
    const result_tile *r;
    int first, columns;   /* within the tile */
    int64_t rows, groups; /* its rows are so many reductions, or one group if nothing is reduced */
    sweep_shape shape;
    ptx_array sums;
    int pitch;
    /* A thread that reads two vectors of a row finds the second this far after the first, so that
     * adjacent threads read adjacent banks. */
    int second_vector;
} slab;

static index_id place_in_row(const slab *s, index_id column)
{
    emitter *e = s->r->e;
    if (!s->second_vector)
        return column;
    const int length = vector_length(s->sums.dtype);
    const index_id vector = index_divide(e->indices, column, length);
    const index_id pair = index_divide(e->indices, vector, 2);
    return ptx_join(e, index_modulo(e->indices, vector, 2), s->second_vector,
                    ptx_join(e, pair, length, index_modulo(e->indices, column, length)));
}

static void post_sums(const slab *s, const part *p)
{
    emitter *e = s->r->e;
    for (int i = 0; i < p->rows; i++) {
        ptx_element elements[PART_COLUMNS];
        int count = 0;
        for (int j = 0; j < p->columns; j++) {
            const index_id column = index_offset(e->indices, p->column[j], -s->first);
            if (index_within(e->indices, column, s->columns))
                elements[count++] =
                    (ptx_element){ptx_join(e, p->row[i], s->pitch, place_in_row(s, column)),
                                  ptx_truth(true), p->sums[i][j]};
        }
        ptx_write(e, &s->sums, count, elements);
    }
    ptx_barrier(e->b);
}

/* ---- The epilogue ---- */

static int64_t count_strips(const slab *s)
{
    return ceil_div(min64(s->columns, s->r->columns.extent),
                    s->shape.lanes * s->shape.column_width);
}

/* Teams are only as large as it takes to occupy every thread. So those that span warps all run at
 * once, and no exchange between warps is inside a loop. */
static void shape_sweep(slab *s)
{
    emitter *e = s->r->e;
    const kernel *k = e->k;
    const int threads = s->r->threads;
    const int64_t used = min64(tile_used_rows(k, (int)s->r->rows.size), k->contract.m);
    s->rows = k->passes ? k->rows : used;
    s->groups = used / s->rows;

    sweep_shape *shape = &s->shape;
    *shape = sweep_fit(e, k->passes ? k->rows : k->contract.m, k->columns);
    shape->lanes = (int)min64(shape->lanes, ceil_div(s->columns, shape->column_width));
    const int64_t teams = power_of_two_above(s->groups * count_strips(s));
    const int64_t wanted = max64(threads / (shape->lanes * teams), PTX_WARP / shape->lanes);
    shape->team = (int)min64(wanted, power_of_two_above(s->rows / shape->row_width));
    shape->slots = threads / (shape->lanes * shape->team);
}

static void place_group(const slab *from, sweep *s, index_id group)
{
    const result_tile *r = from->r;
    emitter *e = r->e;
    const kernel *k = e->k;
    s->rows = from->rows;
    s->outer.live = ptx_inside(e, group, from->groups);
    if (k->passes) {
        const int64_t in_batch = k->contract.m / k->rows;
        const index_id outer = ptx_join(e, r->row_tile, r->rows.size / k->rows, group);
        s->outer.index = ptx_join(e, r->batch, in_batch, outer);
        s->outer.live = ptx_and(e->b, s->outer.live, ptx_inside(e, outer, in_batch));
    } else {
        s->origin = ptx_join(e, r->batch, k->contract.m, 0);
        s->first_row = r->rows.first;
        s->limit = k->contract.m;
    }
}

static void sweep_slab(const slab *from)
{
    emitter *e = from->r->e;
    const sweep_shape shape = from->shape;
    const int64_t strips = count_strips(from), trips = ceil_div(from->groups * strips, shape.slots);

    sweep s = sweep_start(e, shape);
    index_id group = ptx_join(e, ptx_repeat(e, trips), shape.slots, s.slot);
    const index_id strip = ptx_take_digit(e, &group, strips);
    const index_id column =
        ptx_join(e, ptx_join(e, strip, shape.lanes, s.lane), shape.column_width, 0);
    place_group(from, &s, group);
    s.column =
        index_offset(e->indices, ptx_join(e, column, 1, from->r->columns.first), from->first);
    s.products = &from->sums;
    s.pitch = from->pitch;
    for (int j = 0; j < shape.column_width; j++)
        s.product[j] = ptx_join(e, group, s.rows * s.pitch,
                                place_in_row(from, index_offset(e->indices, column, j)));
    sweep_run(e, &s);
    ptx_end(e->b);
}

void tile_epilogue(const result_tile *r, const part *p, reg shared, int columns)
{
    emitter *e = r->e;
    const kernel *k = e->k;
    ptx_note(e->b, "epilogue");
    slab s = {r, .columns = columns, .sums = {PTX_SHARED, sum_type(k), .base = shared},
              .pitch = slab_pitch(k, columns)};
    shape_sweep(&s);
    if (s.shape.column_width == PTX_MAX_VECTOR && s.pitch == columns + PTX_MAX_VECTOR)
        s.second_vector = s.pitch / 2;
    for (int i = 0; i < 2; i++) {
        const int start = slab_bytes(k, (int)r->rows.size, columns) +
                          i * sweep_exchange_bytes(k, r->threads, columns);
        e->exchange[i] = ptx_offset(e->b, shared, start);
    }
    for (; s.first < min64(r->columns.size, k->columns); s.first += columns) {
        if (s.first)
            ptx_barrier(e->b);
        post_sums(&s, p);
        sweep_slab(&s);
    }
}
