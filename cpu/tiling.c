/* Chooses how a contraction is cut up. No choice that depends on the threads changes a bit. */
#include <inttypes.h>

#include "cpu/contract.h"

enum {
    /* A slab of panels, and a tile of results, should each stay in a core's own cache. */
    SLAB_DEPTH = 256,
    TILE_ROW_BYTES = 1024,
    TILE_ROWS = 512,
    /* With one slab and no reduction only a band of results is kept, so tiles can be wider. */
    SINGLE_SLAB_DEPTH = 512,
    BAND_ROW_BYTES = 8192,
    /* With few rows the panels are used too briefly to come from any but the nearest caches. */
    SHORT_BAND_ROW_BYTES = 2048,
    /* Against so short a side, packing the other operand costs a fair part of the product. */
    SHORT_SIDE = 64,
    SWAPPED_SLAB_DEPTH = 1024,
    /* An attention's slab holds this much of each of its packed operands. */
    ATTENTION_SLAB_BYTES = 96 << 10,
    FINER_CUTS = 16, /* so many more than the fewest are tried, and one more for each thread */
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

static operand describe(const tiling *t, operand x)
{
    x.along_k = contiguous_loads(t->e, x.value, t->sum.variable, t->sum.extent) >
                contiguous_loads(t->e, x.value, x.variable, x.extent);
    return x;
}

/* Whether it is in memory, at a part that depends on its side plus a part that depends on k. */
static bool is_separable(const tiling *t, const operand *x)
{
    const emitter *e = t->e;
    const index_pool *pool = e->k->indices;
    const index_id index = e->k->values.at[x->value].index;
    const index_expr *sum = index_at(pool, index);
    for (uint32_t i = 0; i < max64(sum->term_count, 1); i++) {
        const index_id atom = sum->term_count ? (index_id)sum->terms[i].atom : index;
        if (index_uses(pool, atom, x->variable) && index_uses(pool, atom, t->sum.variable))
            return false;
    }
    return is_plain_load(e, x->value);
}

static index_id column_for_m(index_pool *to, const index_expr *variable, void *context)
{
    (void)context;
    const uint32_t name = variable->variable == VAR_M ? VAR_COLUMN : variable->variable;
    return index_variable(to, name, variable->high + 1);
}

/* Whether both operands are the same loads, cast alike, but that one has m for the other's column.
 */
static bool are_twins(const emitter *e, value_id left, value_id right)
{
    const value *a = &e->k->values.at[left], *b = &e->k->values.at[right];
    if (a->kind != b->kind || a->dtype != b->dtype)
        return false;
    if (a->kind == VALUE_OP)
        return a->op == OP_CAST && b->op == OP_CAST && are_twins(e, a->in[0], b->in[0]);
    index_pool *pool = index_pool_new(e->memory);
    return is_plain_load(e, left) && is_plain_load(e, right) && a->slot == b->slot &&
           index_substitute(pool, e->k->indices, a->index, column_for_m, NULL) ==
               index_substitute(pool, e->k->indices, b->index, column_for_m, NULL);
}

/* A few rows by a large matrix that would have to be transposed: better to pack the rows. */
static void choose_roles(tiling *t)
{
    const kernel *k = t->e->k;
    const operand a =
        describe(t, (operand){k->contract.a, VAR_M, k->contract.m, 0, "top", "height", false});
    const operand b =
        describe(t, (operand){k->contract.b, VAR_COLUMN, k->columns, 0, "left", "width", false});
    if (k->skeleton == SKELETON_ATTENTION) { /* its weights are made a row at a time */
        t->strips = a;
        t->strips.along_k = true;
        t->panels = b;
        return;
    }
    t->swapped = a.extent <= SHORT_SIDE && a.extent < b.extent && b.along_k && is_separable(t, &b);
    t->strips = t->swapped ? b : a;
    t->panels = t->swapped ? a : b;
    /* Packing turns strips that lie across k into a stream, which pays if many panels use them. */
    const operand *x = &t->strips;
    const bool across = !x->along_k && contiguous_loads(t->e, x->value, x->variable, x->extent);
    t->in_place = is_separable(t, x) && (!across || t->panels.extent <= SHORT_SIDE);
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

int64_t count_blocks(const tiling *t)
{
    const int64_t down = ceil_div(t->strips.extent, t->strips.block);
    return t->mirrored ? down * (down + 1) / 2 : down * ceil_div(t->panels.extent, t->panels.block);
}

/* Roughly the cycles that the busiest thread takes. */
static double cost_of(const tiling *t)
{
    enum { TASK_CYCLES = 1000, CUT_CYCLES = 100 };
    const kernel *k = t->e->k;
    const int64_t down = t->strips.block, across = t->panels.block;
    const int64_t tasks = k->contract.batch * count_blocks(t);
    const double area = (double)round_up(down, 2) * (double)round_up(across, t->panel);
    const double multiplying = area * (double)t->size / (2.0 * t->e->isa->vector_bytes);
    const double packing = (t->in_place ? 0.25 : 1) * (double)down + 0.5 * (double)across;
    /* Wherever a row of the result is cut, the hardware prefetches past the cut, in vain. */
    const int64_t cuts = !t->swapped && across < k->columns ? down * k->stores.count : 0;
    /* Threads never run evenly, so part of a task is spent waiting for the last. */
    const double turns = (double)ceil_div(tasks, t->e->threads) + (t->e->threads > 1 ? 0.1 : 0);
    const double mirroring = t->mirrored ? area / 2 : 0;
    return turns * ((multiplying + packing) * (double)k->contract.k + mirroring +
                    CUT_CYCLES * (double)cuts + TASK_CYCLES);
}

static void consider(tiling *best, tiling rival, int64_t down, int64_t across)
{
    rival.strips.block = down;
    rival.panels.block = across;
    if (!best->strips.block || cost_of(&rival) < cost_of(best))
        *best = rival;
}

/* Blocks are multiples of this, since a reduction's rows must stay together. */
static int64_t unit_of(const tiling *t, const operand *x, int64_t usual)
{
    return x->variable == VAR_M && t->e->k->passes ? t->e->k->rows : usual;
}

/* The next number of parts that makes the blocks smaller, or else one past `most`. */
static int64_t finer(int64_t extent, int64_t parts, int64_t unit, int64_t most)
{
    const int64_t units = ceil_div(cut(extent, parts, unit), unit);
    return units > 1 ? ceil_div(ceil_div(extent, unit), units - 1) : most + 1;
}

static void choose_task(tiling *t, int64_t most_across)
{
    const int64_t row = unit_of(t, &t->strips, t->strip), column = unit_of(t, &t->panels, t->panel);
    const int64_t fewest_down = ceil_div(t->strips.extent, round_up(TILE_ROWS, row));
    const int64_t fewest_across = ceil_div(t->panels.extent, most_across);
    /* Each block of an attention's columns would compute the scores again. */
    const bool whole_rows = t->swapped || t->e->k->skeleton == SKELETON_ATTENTION;
    const int64_t most_down = fewest_down + FINER_CUTS + t->e->threads;
    const int64_t most_parts = fewest_across + (whole_rows ? 0 : FINER_CUTS + t->e->threads);
    for (int64_t i = fewest_down; i <= most_down; i = finer(t->strips.extent, i, row, most_down))
        for (int64_t j = fewest_across; j <= most_parts;
             j = finer(t->panels.extent, j, column, most_parts))
            consider(t, *t, cut(t->strips.extent, i, row), cut(t->panels.extent, j, column));
}

/* An epilogue that reduces needs whole columns, which no mirrored task has. */
static void consider_mirroring(tiling *t)
{
    const kernel *k = t->e->k;
    if (k->passes || k->contract.m != k->columns || !are_twins(t->e, k->contract.a, k->contract.b))
        return;
    tiling rival = *t;
    rival.mirrored = true;
    for (int64_t side = t->panel; side < k->columns && side * t->size <= TILE_ROW_BYTES;
         side += t->panel)
        consider(t, rival, side, side);
}

int64_t pitch_for(const tiling *t, int64_t length)
{
    const int64_t line = CACHE_LINE / t->size;
    return length % (8 * line) ? length : length + line;
}

static void choose_pitches(tiling *t)
{
    t->pitch = pitch_for(t, round_up(t->panels.block, t->panel));
    t->panel_pitch = pitch_for(t, t->sum.block * t->panel);
}

static int64_t deepest_slab(const tiling *t, bool banded)
{
    if (t->swapped)
        return SWAPPED_SLAB_DEPTH;
    if (banded)
        return SINGLE_SLAB_DEPTH;
    /* Strips that lie across k are packed a whole slab at a time, and share the cache with it. */
    return t->strips.along_k ? SLAB_DEPTH : SLAB_DEPTH / 2;
}

static void cut_contraction(tiling *t)
{
    const int64_t k = t->sum.extent;
    const bool banded = k <= SINGLE_SLAB_DEPTH && !t->e->k->passes;
    const int64_t row_bytes = !banded                          ? TILE_ROW_BYTES
                              : t->strips.extent <= SHORT_SIDE ? SHORT_BAND_ROW_BYTES
                                                               : BAND_ROW_BYTES;
    t->sum.block = cut(k, ceil_div(k, deepest_slab(t, banded)), CACHE_LINE / t->size);
    choose_task(t, row_bytes / t->size);
    consider_mirroring(t);
}

/* A softmax rounds at the end of each slab, so the slabs depend on the shapes alone. */
static void cut_attention(tiling *t)
{
    const attention_form *a = &t->e->k->attention;
    int64_t widest = min64(t->panels.extent, PLAIT_MAX_TILED_WIDTH);
    for (int i = 0; i < a->count; i++)
        widest = max64(widest, a->scores[i].depth);
    const int64_t unit = 4 * CACHE_LINE / t->size; /* a multiple of every panel */
    const int64_t deepest = min64(max64(ATTENTION_SLAB_BYTES / t->size / widest, unit), SLAB_DEPTH);
    t->sum.block = cut(t->sum.extent, ceil_div(t->sum.extent, deepest), unit);
    choose_task(t, PLAIT_MAX_TILED_WIDTH);
}

static tiling start_tiling(emitter *e, value_id typical, operand sum, const char *prefix)
{
    const plait_dtype dtype = e->k->values.at[typical].dtype;
    return (tiling){e, register_type(dtype), (int64_t)plait_dtype_size(dtype), .sum = sum,
                    .prefix = prefix};
}

tiling choose_tiling(emitter *e)
{
    const kernel *k = e->k;
    tiling t = start_tiling(e, k->contract.a,
                            (operand){0, VAR_K, k->contract.k, 0, "slab", "depth", false}, "");
    choose_roles(&t);
    choose_register_tile(&t);
    (k->skeleton == SKELETON_ATTENTION ? cut_attention : cut_contraction)(&t);
    choose_pitches(&t);
    return t;
}

tiling score_tiling(const tiling *whole, int i)
{
    emitter *e = whole->e;
    const score_product *x = &e->k->attention.scores[i];
    const char *depth = FORMAT(e, "%" PRId64, x->depth);
    tiling t =
        start_tiling(e, x->left, (operand){0, VAR_DEPTH + i, x->depth, x->depth, "0", depth, false},
                     FORMAT(e, "s%d_", i));
    t.strips = whole->strips;
    t.panels = whole->sum;
    t.strips.value = x->left;
    t.panels.value = x->right;
    t.strips = describe(&t, t.strips);
    t.panels = describe(&t, t.panels);
    t.in_place = is_separable(&t, &t.strips);
    choose_register_tile(&t);
    choose_pitches(&t);
    return t;
}
