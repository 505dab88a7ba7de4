/* The main loop of a product. Panels of the operands pass through two buffers in shared memory, so
 * the next is loaded while this one is multiplied. */
#include "ptx/product.h"

enum {
    LEAST_DEPTH = 8, /* a sector of f32 */
    MOST_DEPTH = 32,
    PREFETCH_BYTES = 64, /* that a thread holds while it multiplies */
};

int tiling_work(const tiling *t)
{
    return t->part[0] * t->part[1] + t->part[0] + t->part[1] + (t->size[0] + t->size[1]) / 16;
}

product product_of_tile(const result_tile *r)
{
    const kernel *k = r->e->k;
    return (product){r->e,
                     sum_type(k),
                     r->batch,
                     {VAR_K, k->contract.k, .size = k->contract.k},
                     .operands = {{k->contract.a, .positions = r->rows},
                                  {k->contract.b, .positions = r->columns}}};
}

/* ---- Placing the threads ---- */

static int choose_depth(const product *p)
{
    int64_t bytes = 0; /* for one k */
    for (const operand *o = p->operands; o < p->operands + 2; o++)
        bytes += o->resident ? 0 : o->positions.size * (int64_t)plait_dtype_size(p->dtype);
    int depth = LEAST_DEPTH;
    while (depth < min64(p->inner.size, MOST_DEPTH) &&
           2 * depth * bytes <= PREFETCH_BYTES * TILE_THREADS)
        depth *= 2;
    return depth;
}

static int elements_a_thread(const product *p, const operand *o)
{
    return (int)o->positions.size * p->depth / TILE_THREADS;
}

/* Lanes follow the operand through memory. If that is along k, a warp takes eight values of k for
 * several positions, and the padding sends these to different banks. */
static void place_loads(const product *p, operand *o)
{
    emitter *e = p->e;
    const stretch *k = &p->inner, *positions = &o->positions;
    const ptx_flow deep = ptx_flow_along(e, o->value, (ptx_axis){k->variable, 1, k->extent});
    const ptx_flow wide =
        ptx_flow_along(e, o->value, (ptx_axis){positions->variable, 1, positions->extent});
    o->along_k = deep.bytes != wide.bytes ? deep.bytes > wide.bytes : deep.width > wide.width;
    o->width = (int)min64(min64(o->along_k ? deep.width : wide.width, vector_length(p->dtype)),
                          elements_a_thread(p, o));
    o->pad_every = o->along_k;

    const int run_depth = o->along_k ? o->width : 1, run_size = o->along_k ? 1 : o->width;
    const int near = o->along_k ? LEAST_DEPTH / run_depth : 1;
    const int across = (int)min64(positions->size / run_size, TILE_THREADS / near);
    index_id thread = ptx_bind(e, e->b->thread, TILE_THREADS);
    const index_id low_k = ptx_take_digit(e, &thread, near);
    o->load_position = ptx_join(e, ptx_take_digit(e, &thread, across), run_size, 0);
    o->load_k = ptx_join(e, ptx_join(e, thread, near, low_k), run_depth, 0);
    o->patch_size = across * run_size;
    o->patch_depth = TILE_THREADS / across * run_depth;
}

void product_place(product *p, const tiling *t, int lanes)
{
    emitter *e = p->e;
    for (int side = 0; side < 2; side++) {
        p->operands[side].positions.size = t->size[side];
        p->operands[side].part = t->part[side];
        p->operands[side].run = (int)min64(t->part[side], vector_length(p->dtype));
    }
    p->depth = choose_depth(p);
    for (operand *o = p->operands; o < p->operands + 2; o++)
        if (!o->resident)
            place_loads(p, o);

    index_id thread = ptx_bind(e, e->b->thread, TILE_THREADS);
    const index_id lane_x = ptx_take_digit(e, &thread, lanes);
    const index_id lane_y = ptx_take_digit(e, &thread, PTX_WARP / lanes);
    const index_id warp_x = ptx_take_digit(e, &thread, t->size[1] / t->part[1] / lanes);
    p->operands[0].thread = ptx_join(e, thread, PTX_WARP / lanes, lane_y);
    p->operands[1].thread = ptx_join(e, warp_x, lanes, lane_x);
}

/* A thread's positions come in vectors, and the threads' vectors alternate, so that a warp reads
 * adjacent banks. */
static index_id product_position(const product *p, const operand *o, int i)
{
    const int64_t run = o->run, threads = o->positions.size / o->part;
    return index_offset(p->e->indices, ptx_join(p->e, o->thread, run, 0),
                        i / run * run * threads + i % run);
}

part *product_part(const product *p)
{
    part *own = ARENA_NEW(p->e->memory, part, 1);
    own->rows = p->operands[0].part;
    own->columns = p->operands[1].part;
    for (int i = 0; i < own->rows; i++)
        own->row[i] = product_position(p, &p->operands[0], i);
    for (int j = 0; j < own->columns; j++)
        own->column[j] = product_position(p, &p->operands[1], j);
    return own;
}

/* ---- Shared memory ---- */

static int64_t count_panels(const product *p)
{
    return ceil_div(p->inner.size, p->depth);
}

static int panel_size(const product *p, const operand *o)
{
    const int padding = o->pad_every ? p->depth / o->pad_every * vector_length(p->dtype) : 0;
    return p->depth * (int)o->positions.size + padding;
}

int product_place_resident(const product *p, operand *o, int64_t values_of_k, int start)
{
    const int bytes = (int)plait_dtype_size(p->dtype);
    o->offset = start / bytes;
    return start + (int)ceil_div(values_of_k, p->depth) * panel_size(p, o) * bytes;
}

int product_place_buffers(product *p, int start)
{
    const int bytes = (int)plait_dtype_size(p->dtype);
    p->buffer = 0;
    for (operand *o = p->operands; o < p->operands + 2; o++) {
        if (o->resident)
            continue;
        o->offset = start / bytes + p->buffer;
        p->buffer += panel_size(p, o);
    }
    return start + 2 * p->buffer * bytes;
}

index_id product_element(const product *p, const operand *o, index_id k, index_id position)
{
    emitter *e = p->e;
    const index_id pads = o->pad_every ? index_divide(e->indices, k, o->pad_every) : 0;
    const index_id within = ptx_join(e, k, o->positions.size, position);
    return index_offset(e->indices, ptx_join(e, pads, vector_length(p->dtype), within), o->offset);
}

/* A panel, and the buffer that it passes through. */
typedef struct {
    index_id number, buffer;
} panel;

typedef struct {
    index_id position, k;
} panel_place;

static index_id in_panel(const product *p, const operand *o, panel which, panel_place place)
{
    const index_id within = product_element(p, o, place.k, place.position);
    return o->resident ? ptx_join(p->e, which.number, panel_size(p, o), within)
                       : ptx_join(p->e, which.buffer, p->buffer, within);
}

/* ---- Loading a panel ---- */

/* Where the thread's ith element of a panel lies. */
static panel_place loaded_element(const product *p, const operand *o, int i)
{
    const int lane = i % o->width, patch = i / o->width;
    const int patches = (int)o->positions.size / o->patch_size;
    const int position = patch % patches * o->patch_size + (o->along_k ? 0 : lane);
    const int k = patch / patches * o->patch_depth + (o->along_k ? lane : 0);
    return (panel_place){index_offset(p->e->indices, o->load_position, position),
                         index_offset(p->e->indices, o->load_k, k)};
}

static bundle *load_panel(const product *p, const operand *o, panel which)
{
    emitter *e = p->e;
    bundle *u = bundle_new(e, elements_a_thread(p, o));
    for (int i = 0; i < u->count; i++) {
        const panel_place place = loaded_element(p, o, i);
        const index_id k = ptx_join(e, which.number, p->depth, place.k);
        coordinate *at = u->points[i].at, *inner = &at[p->inner.variable];
        at[VAR_BATCH].index = p->batch;
        at[o->positions.variable] = coordinate_along(e, &o->positions, place.position);
        *inner = coordinate_along(e, &p->inner, k);
        if (p->inner.size < p->inner.extent)
            inner->live = ptx_and(e->b, inner->live, ptx_inside(e, which.number, count_panels(p)));
    }
    bundle_prefetch(u, o->value);
    return u;
}

/* Past the end of k both operands must be zero. A load that depends on k already is. */
static void store_panel(const product *p, const operand *o, bundle *u, panel which)
{
    emitter *e = p->e;
    const uint32_t k = p->inner.variable;
    const bool padded =
        p->inner.extent % (count_panels(p) * p->depth) == 0 ||
        (e->k->values.at[o->value].kind == VALUE_LOAD && e->dependences[o->value] >> k & 1);
    const reg *x = bundle_value(u, o->value), zero = ptx_integer(p->dtype, 0);
    ptx_element elements[PTX_MAX_POINTS];
    for (int i = 0; i < u->count; i++) {
        const reg live = padded ? ptx_truth(true) : u->points[i].at[k].live;
        elements[i] = (ptx_element){in_panel(p, o, which, loaded_element(p, o, i)), ptx_truth(true),
                                    ptx_select(e->b, live, ptx_cast(e->b, p->dtype, x[i]), zero)};
    }
    ptx_write(e, &p->shared, u->count, elements);
}

static void load_panels(const product *p, panel which, bundle **loaded)
{
    for (int side = 0; side < 2; side++)
        loaded[side] = p->operands[side].resident ? NULL : load_panel(p, &p->operands[side], which);
}

static void store_panels(const product *p, bundle **loaded, panel which)
{
    for (int side = 0; side < 2; side++)
        if (loaded[side])
            store_panel(p, &p->operands[side], loaded[side], which);
}

void product_load_resident(const product *p, const operand *o)
{
    const panel each = {.number = ptx_repeat(p->e, count_panels(p))};
    store_panel(p, o, load_panel(p, o, each), each);
    ptx_end(p->e->b);
}

/* ---- Multiplying ---- */

static void multiply_panels(const product *p, panel which, const part *sums)
{
    emitter *e = p->e;
    for (int k = 0; k < min64(p->depth, p->inner.size); k++) {
        ptx_element factors[2][MOST_PART];
        for (int side = 0; side < 2; side++) {
            const operand *o = &p->operands[side];
            for (int i = 0; i < o->part; i++) {
                const panel_place at = {product_position(p, o, i), index_constant(e->indices, k)};
                factors[side][i] =
                    (ptx_element){in_panel(p, o, which, at), .guard = ptx_truth(true)};
            }
            ptx_read(e, &p->shared, o->part, factors[side]);
        }
        for (int i = 0; i < p->operands[0].part; i++)
            for (int j = 0; j < p->operands[1].part; j++)
                ptx_accumulate(e->b, sums->sums[i][j], factors[0][i].value, factors[1][j].value);
    }
}

static void order_panel_loads(const product *p)
{
    const kernel *k = p->e->k;
    bool *needed = ARENA_NEW(p->e->memory, bool, k->values.count);
    for (const operand *o = p->operands; o < p->operands + 2; o++)
        if (!o->resident)
            kernel_mark(k, o->value, needed);
    for (value_id id = 1; id < k->values.count; id++)
        if (needed[id] && k->values.at[id].kind == VALUE_LOAD)
            p->e->arguments[k->values.at[id].slot].space = PTX_ORDERED;
}

/* The assembler moves loads down towards their use. So the one barrier of a trip stands between
 * them and the multiplication that hides them, and they are of the kind that cannot cross it. */
void product_multiply(const product *p, const part *sums)
{
    emitter *e = p->e;
    const int64_t panels = count_panels(p);
    bundle *loaded[2];
    order_panel_loads(p);
    load_panels(p, (panel){0}, loaded);
    store_panels(p, loaded, (panel){0});

    const index_id trip = ptx_repeat(e, panels);
    const panel now = {trip, ptx_bind_index(e, index_modulo(e->indices, trip, 2), 2)};
    const panel next = {index_offset(e->indices, trip, 1),
                        ptx_join(e, now.buffer, -1, index_constant(e->indices, 1))};
    if (panels > 1)
        load_panels(p, next, loaded);
    ptx_barrier(e->b);
    multiply_panels(p, now, sums);
    if (panels > 1)
        store_panels(p, loaded, next);
    ptx_end(e->b);
    ptx_barrier(e->b);
}
