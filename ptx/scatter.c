/* The scatter skeleton. Each element of the result has one owner, which looks at every row and adds
 * those that land in its slice. So there are no atomics, and the sums repeat. An owner is a thread,
 * or a warp if the rows are many and the elements too few to fill the chip. */
#include "ptx/emitter.h"

enum { THREADS = 256, BUSY_THREADS = 1024, MANY_ROWS = 256 };

/* The positions [first, first + length) of one outer and one column. */
typedef struct {
    index_id outer, column, first;
    int64_t length;
} slice;

static index_id element_at(emitter *e, const slice *s, index_id position)
{
    const index_id row = ptx_join(e, s->outer, e->k->scatter.size, position);
    return ptx_join(e, row, e->k->columns, s->column);
}

static void clear(emitter *e, const slice *s)
{
    const index_id position = ptx_join(e, ptx_repeat(e, s->length), 1, s->first);
    const ptx_element zero = {element_at(e, s, position),
                              ptx_inside(e, position, e->k->scatter.size),
                              ptx_integer(e->arguments[0].dtype, 0)};
    ptx_write(e, &e->arguments[0], 1, &zero);
    ptx_end(e->b);
}

static reg holds(emitter *e, const slice *s, reg position)
{
    ptx_builder *b = e->b;
    const reg valid = ptx_below(b, position, ptx_integer(PLAIT_I64, e->k->scatter.size));
    const reg distance = ptx_binary(b, OP_SUB, position, ptx_index(e, s->first, PLAIT_I64));
    return ptx_and(b, valid, ptx_below(b, distance, ptx_integer(PLAIT_I64, s->length)));
}

static bundle *point_of_row(emitter *e, const slice *s, index_id row)
{
    bundle *u = bundle_new(e, 1);
    u->points->at[VAR_OUTER].index = s->outer;
    u->points->at[VAR_COLUMN].index = s->column;
    u->points->at[VAR_ROW] = coordinate_within(e, row, e->k->rows);
    return u;
}

static void add_rows(emitter *e, const slice *s)
{
    bundle *u = point_of_row(e, s, ptx_repeat(e, e->k->rows));
    const reg position = *bundle_value(u, e->k->scatter.position);

    ptx_if(e->b, holds(e, s, position));
    const reg update = *bundle_value(u, e->k->scatter.update);
    ptx_element sum = {element_at(e, s, ptx_bind(e, position, e->k->scatter.size)),
                       .guard = ptx_truth(true)};
    ptx_read(e, &e->arguments[0], 1, &sum);
    sum.value = ptx_binary(e->b, OP_ADD, sum.value, update);
    ptx_write(e, &e->arguments[0], 1, &sum);
    ptx_end(e->b);
    ptx_end(e->b);
}

/* The slice is one element, and the lanes take the rows in turn. */
static void add_rows_as_warp(emitter *e, const slice *s, index_id lane)
{
    ptx_builder *b = e->b;
    reg sum = ptx_variable(b, ptx_integer(e->arguments[0].dtype, 0));
    const index_id trip = ptx_repeat(e, ceil_div(e->k->rows, PTX_WARP));
    bundle *u = point_of_row(e, s, ptx_join(e, trip, PTX_WARP, lane));
    const reg lands = holds(e, s, *bundle_value(u, e->k->scatter.position));
    ptx_if(b, ptx_and(b, u->points->at[VAR_ROW].live, lands));
    ptx_assign(b, sum, ptx_binary(b, OP_ADD, sum, *bundle_value(u, e->k->scatter.update)));
    ptx_end(b);
    ptx_end(b);

    for (int mask = 1; mask < PTX_WARP; mask *= 2)
        sum = ptx_binary(b, OP_ADD, sum, ptx_shuffle(b, sum, mask));
    const ptx_element total = {element_at(e, s, s->first), ptx_inside(e, lane, 1), sum};
    ptx_write(e, &e->arguments[0], 1, &total);
}

ptx_grid ptx_scatter(emitter *e)
{
    const kernel *k = e->k;
    const int64_t wanted = ceil_div(e->multiprocessors * BUSY_THREADS, k->outer * k->columns);
    slice s = {.length = ceil_div(k->scatter.size, wanted)};
    const int64_t slices = ceil_div(k->scatter.size, s.length);
    const int64_t owners = k->outer * slices * k->columns;
    const int lanes = k->rows >= MANY_ROWS && 2 * k->scatter.size <= wanted ? PTX_WARP : 1;
    const int64_t blocks = ceil_div(owners * lanes, THREADS);
    e->arguments[0].space = PTX_GLOBAL;

    const index_id block = ptx_bind(e, e->b->block, blocks);
    index_id owner = ptx_bind(e, e->b->thread, THREADS);
    const index_id lane = ptx_take_digit(e, &owner, lanes);
    owner = ptx_join(e, block, THREADS / lanes, owner);
    ptx_if(e->b, ptx_inside(e, owner, owners));
    s.outer = ptx_narrow(e, owner, owners);
    s.column = ptx_take_digit(e, &s.outer, k->columns);
    s.first = ptx_join(e, ptx_take_digit(e, &s.outer, slices), s.length, 0);
    if (lanes > 1) {
        ptx_note(e->b, "a warp for each element");
        add_rows_as_warp(e, &s, lane);
    } else {
        clear(e, &s);
        add_rows(e, &s);
    }
    ptx_end(e->b);
    return (ptx_grid){blocks, THREADS};
}
