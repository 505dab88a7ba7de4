/* Prefetching for contractions. A tile keeps the arithmetic busy and the memory idle, while packing
 * and the epilogue do the opposite. So each band lists what will soon be needed from the large
 * arguments, and its tiles send for that between them. No result depends on it. */
#include <inttypes.h>

#include "cpu/contract.h"

/* How many elements one errand covers as `x` advances; 0 if errands are of no use. */
static int64_t errand_length(const emitter *e, uint32_t slot, index_id index, const operand *x)
{
    const int64_t size = (int64_t)plait_dtype_size(e->k->arguments.at[slot].dtype);
    const int64_t run = index_run(e->k->indices, index, x->variable, x->extent);
    if (index_is_from_data(e->k, index) || !is_uncached(e, slot) || run * size < CACHE_LINE ||
        !runs_along_memory(e, index, x->variable, x->extent))
        return 0;
    return min64(run, ERRAND_BYTES / size);
}

/* Short rows that follow one another share an errand. */
static int64_t rows_in_errand(const emitter *e, uint32_t slot, index_id index, const operand *x)
{
    const int64_t size = (int64_t)plait_dtype_size(e->k->arguments.at[slot].dtype);
    int64_t pitch = 0;
    const bool even = index_stride(e->k->indices, index, x->variable, &pitch) && pitch > 0;
    return even ? max64(ERRAND_BYTES / size / pitch, 1) : 1;
}

static void open_steps(emitter *e, const operand *x, int64_t step)
{
    const char *name = variable_name(x->variable);
    open_block(e, "for (i64 %s = %s; %s < %s + %s; %s += %" PRId64 ")", name, x->first, name,
               x->first, x->count, name, step);
}

/* An argument's elements over two ranges, if they lie along the second. */
static bool add_access(emitter *e, uint32_t slot, index_id index, const operand *down,
                       const operand *along)
{
    const int64_t length = errand_length(e, slot, index, along);
    if (!length || !index_uses(e->k->indices, index, down->variable))
        return false;
    open_steps(e, down, rows_in_errand(e, slot, index, down));
    open_steps(e, along, length);
    line(e, "add_errand(errands, a%u + %s);", slot, scalar_index(e, index));
    close_block(e);
    close_block(e);
    return true;
}

/* The loads of an operand, over part of its side and of the sum. */
static bool add_operand(emitter *e, const operand *x, const operand *sum)
{
    const bool *needed = needs_of(e, x->value);
    bool any = false;
    for (value_id id = 1; id <= x->value; id++) {
        const value *v = &e->k->values.at[id];
        if (needed[id] && v->kind == VALUE_LOAD)
            any |= add_access(e, v->slot, v->index, x->along_k ? x : sum, x->along_k ? sum : x);
    }
    return any;
}

/* The same for the part that falls to this band, which is number `turn` of `turns`. */
static bool add_share(emitter *e, operand x, operand sum)
{
    operand *cut = x.along_k ? &x : &sum;
    cut->first = FORMAT(e, "%s + %s * turn / turns", cut->first, cut->count);
    cut->count = FORMAT(e, "(%s + turns - 1) / turns", cut->count);
    return add_operand(e, &x, &sum);
}

static bool add_band(const tiling *t, const char *condition, const char *first)
{
    operand band = t->strips;
    band.first = first;
    band.count =
        FORMAT(t->e, "least(%d, %s + %s - (%s))", BAND, t->strips.first, t->strips.count, first);
    open_block(t->e, "if (%s)", condition);
    const bool any = add_operand(t->e, &band, &t->sum);
    close_block(t->e);
    return any;
}

/* A thread most often goes on to the next task, so that has the slab after the last. */
static bool add_next_slab(const tiling *t, const tiling *scores, int score_count)
{
    emitter *e = t->e;
    const int64_t slabs = ceil_div(t->sum.extent, t->sum.block);
    line(e, "const i64 next = task * %" PRId64 " + s + 1;", slabs);
    open_block(e, "if (next < %" PRId64 ")", count_tasks(t) * slabs);
    line(e, "const i64 task = next / %" PRId64 ";", slabs);
    deal_tiles(t);
    declare_block(e, "slab", "depth", FORMAT(e, "next %% %" PRId64, slabs), t->sum.extent,
                  t->sum.block);
    bool any = t->panels.value && add_share(e, t->panels, t->sum);
    for (int i = 0; i < score_count; i++)
        any |= add_share(e, scores[i].panels, scores[i].sum);
    if (!score_count && t->strips.along_k)
        any |= add_band(t, "turn == turns - 1", t->strips.first);
    else if (!score_count)
        any |= add_share(e, t->strips, t->sum);
    close_block(e);
    return any;
}

static bool add_epilogue(const tiling *t)
{
    emitter *e = t->e;
    const kernel *k = e->k;
    const operand rows = {0, VAR_ROW, k->rows, 0, "first", "lines", false};
    bool any = false;
    open_block(e, "if (slab + depth == %" PRId64 ")", t->sum.extent);
    line(e, "const i64 first = batch * %" PRId64 " + band, outer = 0;", k->contract.m);
    for (const value *v = k->values.at; v < k->values.at + k->values.count; v++)
        if (v->kind == VALUE_LOAD && !k->arguments.at[v->slot].stored)
            any |= add_access(e, v->slot, v->index, &rows, &t->panels);
    for (const kernel_store *s = k->stores.at; s < k->stores.at + k->stores.count; s++)
        any |= add_access(e, s->slot, s->index, &rows, &t->panels);
    close_block(e);
    return any;
}

bool list_errands(const tiling *t, const tiling *scores, int score_count)
{
    emitter *e = t->e;
    const size_t written = e->out.length, scratch = e->scratch_bytes;
    const tiling *runner = score_count ? scores : t;
    declare_scratch(e, "errand_list", "errands", (MOST_ERRANDS + 3) * sizeof(int64_t));
    line(e, "const i64 turn = (band - %s) / %d, turns = (%s + %d) / %d;", t->strips.first, BAND,
         t->strips.count, BAND - 1, BAND);
    line(e, "errands->count = errands->done = 0;");
    bool any = !t->swapped && !e->k->passes && add_epilogue(t);
    if (!score_count && t->strips.along_k)
        any |= add_band(t, "turn < turns - 1", "band + lines");
    any |= add_next_slab(t, scores, score_count);
    line(e, "errands->share = errands->count * %" PRId64 " / (lines * %s) + 1;",
         runner->strip * runner->panel, runner->panels.count);
    if (!any) {
        e->out.length = written;
        e->scratch_bytes = scratch;
    }
    return any;
}
