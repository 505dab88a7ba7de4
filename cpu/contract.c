/* The loops of a contraction. */
#include "cpu/contract.h"

#include <inttypes.h>

/* Whether the epilogue waits for a task's whole tile, instead of following each band. */
static bool finishes_late(const tiling *t)
{
    return t->e->k->passes || t->swapped;
}

static bool keeps_whole_tile(const tiling *t)
{
    return finishes_late(t) || t->depth < t->e->k->contract.k;
}

/* ---- Multiplying ---- */

static void call_tile(const tiling *t, const char *prefix, int64_t rows)
{
    line(t->e,
         "%stile_%s_%" PRId64 "x%" PRId64 "(starts + i, offsets, depth, panel, tile, %" PRId64
         ", slab > 0);",
         prefix, t->type, rows, t->vectors, t->pitch);
}

static void multiply(const tiling *t)
{
    emitter *e = t->e;
    const int64_t odd = t->strips.block % t->strip, last = odd == 1 ? 1 : round_up(odd, 2);
    const bool ragged = last && last < t->strip;
    open_panels(t);
    open_block(e, "for (i64 i = 0; i < lines; i += %" PRId64 ")", t->strip);
    line(e, "%s *const tile = sums + i * %" PRId64 " + p * %" PRId64 ";", t->type, t->pitch,
         t->panel);
    if (ragged)
        call_tile(t, FORMAT(e, "if (lines - i <= %" PRId64 ") ", last), last);
    call_tile(t, ragged ? "else " : "", t->strip);
    close_block(e);
    close_block(e);
}

static void emit_bands(const tiling *t)
{
    emitter *e = t->e;
    const char *first = t->strips.first, *count = t->strips.count;
    open_block(e, "for (i64 band = %s; band < %s + %s; band += %d)", first, first, count, BAND);
    line(e, "const i64 lines = least(%d, %s + %s - band);", BAND, first, count);
    line(e, "%s *const sums = product + (band - %s) * %" PRId64 ";", t->type, first,
         keeps_whole_tile(t) ? t->pitch : 0);
    find_starts(t);
    multiply(t);
    if (!finishes_late(t)) {
        open_block(e, "if (slab + depth == %" PRId64 ")", e->k->contract.k);
        line(e, "const i64 first = batch * %" PRId64 " + band;", e->k->contract.m);
        emit_stores(e, t->panels.block, FORMAT(e, "sums + (row - first) * %" PRId64, t->pitch),
                    "first", "lines");
        close_block(e);
    }
    close_block(e);
}

static void emit_slabs(const tiling *t)
{
    emitter *e = t->e;
    const int64_t k = e->k->contract.k, rows = keeps_whole_tile(t) ? t->strips.block : BAND;
    declare_scratch(e, t->type, "panels",
                    ceil_div(t->panels.block, t->panel) * t->panel_pitch * t->size);
    declare_scratch(e, t->type, "product", (rows + t->strip) * t->pitch * t->size);
    line(e, "const %s *starts[%d];", t->type, BAND);
    line(e, "i64 offsets[%" PRId64 "];", t->depth);
    open_loop(e, "s", "0", FORMAT(e, "%" PRId64, ceil_div(k, t->depth)));
    declare_block(e, "slab", "depth", "s", k, t->depth);
    pack_panels(t);
    find_offsets(t);
    emit_bands(t);
    close_block(e);
}

/* ---- The epilogue on a whole tile ---- */

static void finish_tile(const tiling *t, const operand *down, const operand *across)
{
    emitter *e = t->e;
    const kernel *k = e->k;
    const int64_t pitch = t->swapped ? pitch_for(t, across->block) : t->pitch;
    if (t->swapped) {
        declare_scratch(e, t->type, "result", down->block * pitch * t->size + CACHE_LINE);
        line(e, "transpose_%s(result, %" PRId64 ", product, %" PRId64 ", width, height);", t->type,
             pitch, t->pitch);
    }
    line(e, "const i64 first = batch * %" PRId64 " + top;", k->contract.m);
    const char *row =
        FORMAT(e, "%s + (%srow - first) * %" PRId64, t->swapped ? "result" : "product",
               k->passes ? FORMAT(e, "outer * %" PRId64 " + ", k->rows) : "", pitch);
    if (!k->passes) {
        emit_stores(e, across->block, row, "first", "height");
        return;
    }
    open_loop(e, "outer", FORMAT(e, "first / %" PRId64, k->rows),
              FORMAT(e, "height / %" PRId64, k->rows));
    emit_sweeps(e, across->block, row);
    close_block(e);
}

int64_t emit_contract(emitter *e)
{
    const tiling t = choose_tiling(e);
    const operand *down = t.swapped ? &t.panels : &t.strips;
    const operand *across = t.swapped ? &t.strips : &t.panels;
    const int64_t rows = ceil_div(down->extent, down->block);
    const int64_t columns = ceil_div(across->extent, across->block);
    line(e, "const i64 batch = task / %" PRId64 ";", rows * columns);
    declare_block(e, "top", "height", FORMAT(e, "task / %" PRId64 " %% %" PRId64, columns, rows),
                  down->extent, down->block);
    declare_block(e, "left", "width", FORMAT(e, "task %% %" PRId64, columns), across->extent,
                  across->block);
    emit_slabs(&t);
    if (finishes_late(&t))
        finish_tile(&t, down, across);
    return e->k->contract.batch * rows * columns;
}
