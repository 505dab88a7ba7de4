/* The attention skeleton: a contraction whose strips are made, not found.
 *
 *     for each slab of keys:      pack the right operands of the scores, and the values
 *         for each band of queries:
 *             multiply to get its scores, which stay in the first cache
 *             make the weights, and move each row's softmax on
 *             multiply the weights by the values
 *             the epilogue, after the last slab
 */
#include <inttypes.h>

#include "cpu/contract.h"

typedef struct {
    emitter *e;
    const attention_form *form;
    tiling whole, scores[KERNEL_MAX_SCORES];
    int64_t pitch;   /* between the rows of a band's weights */
    bool multiplies; /* false if only the log-sum-exp is wanted */
} attender;

static value_id find_value(const emitter *e, value_kind kind, uint32_t slot)
{
    for (value_id id = 1; id < e->k->values.count; id++)
        if (e->k->values.at[id].kind == kind && e->k->values.at[id].slot == slot)
            return id;
    return 0;
}

static void declare_running(const attender *a, running_slot slot, const char *expression)
{
    const value_id id = find_value(a->e, VALUE_RUNNING, slot);
    line(a->e, "const %s v%u = %s;", a->whole.type, id, expression);
    a->e->value_depths[id] = a->e->depth;
}

static void scale_sums(const attender *a, const char *condition, value_id factor)
{
    if (a->multiplies)
        line(a->e, "if (%s) scale_%s(sums + (m - band) * %" PRId64 ", width, %s);", condition,
             a->whole.type, a->whole.pitch, scalar_value(a->e, factor));
}

/* ---- A band's weights ---- */

static void score_band(const attender *a)
{
    const bool has_errands = list_errands(&a->whole, a->scores, a->form->count);
    for (int i = 0; i < a->form->count; i++) {
        const tiling *t = &a->scores[i];
        const char *name = FORMAT(a->e, "scores%d", i);
        declare_scratch(a->e, t->type, name, BAND * t->pitch * t->size + CACHE_LINE);
        find_starts(t);
        multiply_band(t, name, "0", has_errands && !i);
        a->e->arrays[find_value(a->e, VALUE_SCORE, (uint32_t)i)] =
            FORMAT(a->e, "%s + (m - band) * %" PRId64, name, t->pitch);
    }
    a->e->arrays[0] = NULL; /* a score that nothing uses has no value */
}

static void round_row(const attender *a)
{
    emitter *e = a->e;
    if (!a->multiplies || e->k->contract.a == a->form->weight)
        return;
    e->arrays[a->form->weight] = "weights";
    put_slab(&a->whole, e->k->contract.a, "weights");
    e->arrays[a->form->weight] = NULL;
}

/* A row's steps wait for one another, so each goes through the whole band before the next. */
static void open_rows(const attender *a)
{
    open_loop(a->e, "m", "band", "lines");
    line(a->e, "%s *const weights = packed + (m - band) * %" PRId64 ";", a->whole.type, a->pitch);
}

/* Gives where a row's logits are. */
static const char *find_peaks(const attender *a)
{
    emitter *e = a->e;
    const char *type = a->whole.type, *logits = e->arrays[a->form->logit];
    if (!logits) {
        open_rows(a);
        put_slab(&a->whole, a->form->logit, logits = "weights");
        close_block(e);
    }
    line(e, "%s old_peaks[%d];", type, BAND);
    open_rows(a);
    line(e, "old_peaks[m - band] = slab ? peaks[m - top] : LOWEST_%s;", type);
    line(e, "peaks[m - top] = peak_%s(%s, depth, old_peaks[m - band]);", type, logits);
    close_block(e);
    return logits;
}

static void find_weights(const attender *a, const char *logits)
{
    emitter *e = a->e;
    const char *const before = e->arrays[a->form->logit];
    open_rows(a);
    declare_running(a, RUNNING_PEAK, "peaks[m - top]");
    e->arrays[a->form->logit] = logits;
    put_slab(&a->whole, a->form->weight, "weights");
    e->arrays[a->form->logit] = before;
    close_block(e);
}

static void find_totals(const attender *a)
{
    emitter *e = a->e;
    open_rows(a);
    line(e, "%s total = total_%s(weights, depth);", a->whole.type, a->whole.type);
    round_row(a);
    open_block(e, "if (slab)");
    declare_running(a, RUNNING_OLD_PEAK, "old_peaks[m - band]");
    declare_running(a, RUNNING_PEAK, "peaks[m - top]");
    const char *decay = scalar_value(e, a->form->decay);
    line(e, "total += totals[m - top] * %s;", decay);
    scale_sums(a, FORMAT(e, "%s != 1", decay), a->form->decay);
    close_block(e);
    line(e, "totals[m - top] = total;");
    close_block(e);
}

static void weigh_band(const attender *a)
{
    emitter *e = a->e;
    const tiling *t = &a->whole;
    declare_scratch(e, t->type, "packed", BAND * a->pitch * t->size + CACHE_LINE);
    if (a->form->logit) {
        find_weights(a, find_peaks(a));
        find_totals(a);
    }
    open_rows(a);
    line(e, "starts[m - band] = weights;");
    if (!a->form->logit)
        put_slab(t, e->k->contract.a, "weights");
    close_block(e);
}

/* ---- The loops ---- */

static void finish_softmax(const attender *a)
{
    emitter *e = a->e;
    open_loop(e, "m", "band", "lines");
    declare_running(a, RUNNING_PEAK, "peaks[m - top]");
    declare_running(a, RUNNING_TOTAL, "totals[m - top]");
    scale_sums(a, "1", a->form->share);
    if (a->form->lse)
        line(e, "if (!left) a%u[batch * %" PRId64 " + m] = %s;", a->form->lse_slot,
             e->k->contract.m, scalar_value(e, a->form->lse));
    close_block(e);
}

static void emit_band(const attender *a)
{
    score_band(a);
    weigh_band(a);
    if (a->multiplies)
        multiply_band(&a->whole, "sums", "slab > 0", false);
    open_block(a->e, "if (slab + depth == %" PRId64 ")", a->whole.sum.extent);
    if (a->form->logit)
        finish_softmax(a);
    if (a->multiplies)
        finish_band(&a->whole);
    close_block(a->e);
}

int64_t emit_attention(emitter *e)
{
    attender a = {e, &e->k->attention, choose_tiling(e), .multiplies = e->k->stores.count > 0};
    const tiling *t = &a.whole;
    a.pitch = pitch_for(t, round_up(t->sum.block, CACHE_LINE / t->size));
    deal_tiles(t);
    declare_scratch(e, t->type, "peaks", t->strips.block * t->size);
    declare_scratch(e, t->type, "totals", t->strips.block * t->size);
    open_slabs(t);
    for (int i = 0; i < a.form->count && i < KERNEL_MAX_SCORES; i++) {
        a.scores[i] = score_tiling(t, i);
        declare_operands(&a.scores[i]);
        pack_panels(&a.scores[i]);
        find_offsets(&a.scores[i]);
    }
    if (a.multiplies)
        pack_panels(t);
    find_offsets(t);
    open_bands(t);
    emit_band(&a);
    close_block(e);
    close_block(e);
    return count_tasks(t);
}
