/* Chooses how a contraction is cut up. No choice here changes a bit of its result. */
#include <math.h>

#include "cpu/contract.h"

enum {
    /* A slab of panels, and a tile of results, should each stay in a core's own cache. */
    SLAB_DEPTH = 256,
    TILE_ROW_BYTES = 1024,
    TILE_ROWS = 512,
    /* With one slab and no reduction only a band of results is kept, so tiles can be wider. */
    SINGLE_SLAB_DEPTH = 512,
    BAND_ROW_BYTES = 8192,
    /* Against so short a side, packing the other operand costs a fair part of the product. */
    SHORT_SIDE = 64,
    SWAPPED_SLAB_DEPTH = 1024,
    FINER_CUTS = 16,
};

/* ---- The operands ---- */

bool *needs_of(const emitter *e, value_id root)
{
    bool *needed = ARENA_NEW(e->memory, bool, e->k->values.count);
    kernel_mark(e->k, root, needed);
    return needed;
}

bool is_plain_load(const emitter *e, value_id id)
{
    const bool *needed = needs_of(e, id);
    for (value_id other = 1; other < id; other++)
        if (needed[other])
            return false;
    return e->k->values.at[id].kind == VALUE_LOAD;
}

/* How many of an operand's loads run along memory as the variable advances. */
static int contiguous_loads(const emitter *e, value_id root, uint32_t variable, int64_t extent)
{
    const bool *needed = needs_of(e, root);
    int count = 0;
    for (value_id id = 1; id <= root; id++)
        count += needed[id] && e->k->values.at[id].kind == VALUE_LOAD &&
                 runs_along_memory(e, e->k->values.at[id].index, variable, extent);
    return count;
}

static operand describe(const emitter *e, operand x)
{
    x.along_k = contiguous_loads(e, x.value, VAR_K, e->k->contract.k) >
                contiguous_loads(e, x.value, x.variable, x.extent);
    return x;
}

/* Whether it is in memory, at a part that depends on its side plus a part that depends on k. */
static bool is_separable(const emitter *e, const operand *x)
{
    const index_pool *pool = e->k->indices;
    const index_id index = e->k->values.at[x->value].index;
    const index_expr *sum = index_at(pool, index);
    for (uint32_t i = 0; i < max64(sum->term_count, 1); i++) {
        const index_id atom = sum->term_count ? (index_id)sum->terms[i].atom : index;
        if (index_uses(pool, atom, x->variable) && index_uses(pool, atom, VAR_K))
            return false;
    }
    return is_plain_load(e, x->value);
}

/* A few rows by a large matrix that would have to be transposed: better to pack the rows. */
static void choose_roles(tiling *t)
{
    const kernel *k = t->e->k;
    const operand a =
        describe(t->e, (operand){k->contract.a, VAR_M, k->contract.m, 0, "top", "height", false});
    const operand b =
        describe(t->e, (operand){k->contract.b, VAR_COLUMN, k->columns, 0, "left", "width", false});
    t->swapped =
        a.extent <= SHORT_SIDE && a.extent < b.extent && b.along_k && is_separable(t->e, &b);
    t->strips = t->swapped ? b : a;
    t->panels = t->swapped ? a : b;
    /* Packing turns strips that lie across k into a stream, which pays if many panels use them. */
    const operand *x = &t->strips;
    const bool across = !x->along_k && contiguous_loads(t->e, x->value, x->variable, x->extent);
    t->in_place = is_separable(t->e, x) && (!across || t->panels.extent <= SHORT_SIDE);
}

/* ---- Tiles ---- */

/* Three quarters of the registers hold sums, unless the panels are too narrow for that. */
static void choose_register_tile(tiling *t)
{
    const int64_t width = t->e->isa->vector_bytes / t->size, widest = t->e->isa->registers / 8;
    t->vectors = widest;
    while (t->vectors > 1 && t->panels.extent <= t->vectors / 2 * width)
        t->vectors /= 2;
    t->strip = t->vectors == widest ? 6 : 8;
    t->panel = t->vectors * width;
}

/* The size of the blocks when `extent` is cut evenly into `parts`. */
static int64_t cut(int64_t extent, int64_t parts, int64_t unit)
{
    return min64(round_up(ceil_div(extent, parts), unit), extent);
}

/* Roughly the cycles that the busiest thread takes. */
static double cost_of(const tiling *t, int64_t down, int64_t across)
{
    enum { TASK_CYCLES = 1000, CUT_CYCLES = 100 };
    const kernel *k = t->e->k;
    const int64_t tasks =
        k->contract.batch * ceil_div(t->strips.extent, down) * ceil_div(t->panels.extent, across);
    const double area = (double)round_up(down, 2) * (double)round_up(across, t->panel);
    const double multiplying = area * (double)t->size / (2.0 * t->e->isa->vector_bytes);
    const double packing = (t->in_place ? 0.25 : 1) * (double)down + 0.5 * (double)across;
    /* Wherever a row of the result is cut, the hardware prefetches past the cut, in vain. */
    const int64_t cuts = !t->swapped && across < k->columns ? down * k->stores.count : 0;
    /* Threads never run evenly, so part of a task is spent waiting for the last. */
    const double turns = (double)ceil_div(tasks, t->e->threads) + (t->e->threads > 1 ? 0.1 : 0);
    return turns * ((multiplying + packing) * (double)k->contract.k + CUT_CYCLES * (double)cuts +
                    TASK_CYCLES);
}

/* Blocks are multiples of this, since a reduction's rows must stay together. */
static int64_t unit_of(const tiling *t, const operand *x, int64_t usual)
{
    return x->variable == VAR_M && t->e->k->passes ? t->e->k->rows : usual;
}

static void choose_task(tiling *t, int64_t most_across)
{
    const int64_t row = unit_of(t, &t->strips, t->strip), column = unit_of(t, &t->panels, t->panel);
    const int64_t fewest_down = ceil_div(t->strips.extent, round_up(TILE_ROWS, row));
    const int64_t fewest_across = ceil_div(t->panels.extent, most_across);
    double best = INFINITY;
    for (int64_t i = 0; i < FINER_CUTS; i++)
        for (int64_t j = 0; j < (t->swapped ? 1 : FINER_CUTS); j++) {
            const int64_t down = cut(t->strips.extent, fewest_down + i, row);
            const int64_t across = cut(t->panels.extent, fewest_across + j, column);
            const double cost = cost_of(t, down, across);
            if (cost < best) {
                best = cost;
                t->strips.block = down;
                t->panels.block = across;
            }
        }
}

int64_t pitch_for(const tiling *t, int64_t length)
{
    const int64_t line = CACHE_LINE / t->size;
    return length % (8 * line) ? length : length + line;
}

tiling choose_tiling(emitter *e)
{
    const kernel *k = e->k;
    const plait_dtype dtype = k->values.at[k->contract.a].dtype;
    tiling t = {e, register_type(dtype), .size = (int64_t)plait_dtype_size(dtype)};
    choose_roles(&t);
    choose_register_tile(&t);
    const bool banded = k->contract.k <= SINGLE_SLAB_DEPTH && !k->passes;
    const int64_t deepest = t.swapped ? SWAPPED_SLAB_DEPTH
                            : banded  ? SINGLE_SLAB_DEPTH
                                      : SLAB_DEPTH;
    t.depth = cut(k->contract.k, ceil_div(k->contract.k, deepest), CACHE_LINE / t.size);
    choose_task(&t, (banded ? BAND_ROW_BYTES : TILE_ROW_BYTES) / t.size);
    t.pitch = pitch_for(&t, round_up(t.panels.block, t.panel));
    t.panel_pitch = pitch_for(&t, t.depth * t.panel);
    return t;
}
