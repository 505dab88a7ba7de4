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

static void add_row(emitter *e, const slice *s, bundle *u, reg position)
{
    const reg update = *bundle_value(u, e->k->scatter.update);
    ptx_element sum = {element_at(e, s, ptx_bind(e, position, e->k->scatter.size)),
                       .guard = ptx_truth(true)};
    ptx_read(e, &e->arguments[0], 1, &sum);
    sum.value = ptx_binary(e->b, OP_ADD, sum.value, update);
    ptx_write(e, &e->arguments[0], 1, &sum);
}

static void add_rows(emitter *e, const slice *s)
{
    bundle *u = point_of_row(e, s, ptx_repeat(e, e->k->rows));
    const reg position = *bundle_value(u, e->k->scatter.position);
    ptx_if(e->b, holds(e, s, position));
    add_row(e, s, u, position);
    ptx_end(e->b);
    ptx_end(e->b);
}

/* Whether the row that a lane looks at in this trip lands in the slice. */
static reg lands(emitter *e, const slice *s, bundle *u)
{
    return ptx_and(e->b, u->points->at[VAR_ROW].live,
                   holds(e, s, *bundle_value(u, e->k->scatter.position)));
}

static reg on_bits(ptx_builder *b, const char *opcode, reg x)
{
    return ptx_instruction(b, opcode, ".b32", PLAIT_I32, x, (reg){0}, (reg){0});
}

/* A warp's lanes own neighbouring columns of one slice, and the positions are the same for all. So
 * each lane looks at another row, and then all add those that land, in order. `s->column` may be
 * past the last. */
static void add_sifted_rows(emitter *e, const slice *s, index_id lane)
{
    ptx_builder *b = e->b;
    const reg zero = ptx_integer(PLAIT_I32, 0), owns = ptx_inside(e, s->column, e->k->columns);
    const index_id trip = ptx_repeat(e, ceil_div(e->k->rows, PTX_WARP));
    const reg lands_here = lands(e, s, point_of_row(e, s, ptx_join(e, trip, PTX_WARP, lane)));
    const reg landing = ptx_fresh(b, PLAIT_I32);
    ptx_emit(b, ptx_truth(true), "vote.sync.ballot.b32 %r, %r, -1", landing,
             ptx_in_register(b, lands_here));

    ptx_if(b, ptx_and(b, owns, ptx_below(b, zero, landing)));
    const reg left = ptx_variable(b, landing), done = ptx_poll(b);
    const reg first = on_bits(b, "clz", on_bits(b, "brev", left));
    const index_id row = ptx_join(e, trip, PTX_WARP, ptx_bind(e, first, PTX_WARP));
    bundle *u = point_of_row(e, s, ptx_bind_index(e, row, e->k->rows));
    add_row(e, s, u, *bundle_value(u, e->k->scatter.position));
    const reg rest =
        ptx_binary(b, OP_AND, left, ptx_binary(b, OP_SUB, left, ptx_integer(PLAIT_I32, 1)));
    ptx_assign(b, done, ptx_binary(b, OP_EQUAL, rest, zero));
    ptx_assign(b, left, rest);
    ptx_end(b);
    ptx_end(b);
    ptx_end(b);
}

/* The slice is one element, and the lanes take the rows in turn. */
static void add_rows_as_warp(emitter *e, const slice *s, index_id lane)
{
    ptx_builder *b = e->b;
    reg sum = ptx_variable(b, ptx_integer(e->arguments[0].dtype, 0));
    const index_id trip = ptx_repeat(e, ceil_div(e->k->rows, PTX_WARP));
    bundle *u = point_of_row(e, s, ptx_join(e, trip, PTX_WARP, lane));
    ptx_if(b, lands(e, s, u));
    ptx_assign(b, sum, ptx_binary(b, OP_ADD, sum, *bundle_value(u, e->k->scatter.update)));
    ptx_end(b);
    ptx_end(b);

    for (int mask = 1; mask < PTX_WARP; mask *= 2)
        sum = ptx_binary(b, OP_ADD, sum, ptx_shuffle(b, sum, mask));
    const ptx_element total = {element_at(e, s, s->first), ptx_inside(e, lane, 1), sum};
    ptx_write(e, &e->arguments[0], 1, &total);
}

typedef enum { BY_THREAD, BY_WARP, SIFTED } method;

static method choose_method(const emitter *e, int64_t slices_wanted)
{
    const kernel *k = e->k;
    if (k->rows < MANY_ROWS)
        return BY_THREAD;
    if (k->columns >= PTX_WARP && !(e->dependences[k->scatter.position] >> VAR_COLUMN & 1))
        return SIFTED;
    return 2 * k->scatter.size <= slices_wanted ? BY_WARP : BY_THREAD;
}

static void fill_slice(emitter *e, method how, const slice *s, index_id lane)
{
    if (how == BY_WARP) {
        ptx_note(e->b, "a warp for each element");
        add_rows_as_warp(e, s, lane);
        return;
    }
    ptx_if(e->b, ptx_inside(e, s->column, e->k->columns));
    clear(e, s);
    ptx_end(e->b);
    if (how == SIFTED) {
        ptx_note(e->b, "a warp sifts the rows");
        add_sifted_rows(e, s, lane);
    } else {
        add_rows(e, s);
    }
}

ptx_grid ptx_scatter(emitter *e)
{
    const kernel *k = e->k;
    const int64_t wanted = ceil_div(e->multiprocessors * BUSY_THREADS, k->outer * k->columns);
    const method how = choose_method(e, wanted);
    slice s = {.length = ceil_div(k->scatter.size, wanted)};
    const int64_t slices = ceil_div(k->scatter.size, s.length);
    const int64_t across = how == SIFTED ? ceil_div(k->columns, PTX_WARP) : k->columns;
    const int64_t teams = k->outer * slices * across;
    const int lanes = how == BY_THREAD ? 1 : PTX_WARP;
    const int64_t blocks = ceil_div(teams * lanes, THREADS);
    e->arguments[0].space = PTX_GLOBAL;

    const index_id block = ptx_bind(e, e->b->block, blocks);
    index_id team = ptx_bind(e, e->b->thread, THREADS);
    const index_id lane = ptx_take_digit(e, &team, lanes);
    team = ptx_join(e, block, THREADS / lanes, team);
    ptx_if(e->b, ptx_inside(e, team, teams));
    s.outer = ptx_bind_index(e, team, teams);
    s.column = ptx_take_digit(e, &s.outer, across);
    s.column = how == SIFTED ? ptx_join(e, s.column, PTX_WARP, lane) : s.column;
    s.first = ptx_join(e, ptx_take_digit(e, &s.outer, slices), s.length, 0);
    fill_slice(e, how, &s, lane);
    ptx_end(e->b);
    return (ptx_grid){blocks, THREADS};
}
