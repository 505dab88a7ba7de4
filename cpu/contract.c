/* The loops of a contraction. */
#include "cpu/contract.h"

#include <inttypes.h>
#include <string.h>

/* Whether the epilogue waits for a task's whole tile, instead of following each band. */
static bool finishes_late(const tiling *t)
{
    return t->e->k->passes || t->swapped || t->mirrored;
}

static bool keeps_whole_tile(const tiling *t)
{
    return finishes_late(t) || t->sum.block < t->sum.extent;
}

/* ---- Multiplying ---- */

static const char *call_tile(const tiling *t, int64_t rows, int64_t vectors, const char *resume)
{
    const char *p = t->prefix;
    return FORMAT(t->e,
                  "tile_%s_%" PRId64 "x%" PRId64 "(%sstarts + i, %soffsets, %s, panel, %" PRId64
                  ", tile, %" PRId64 ", %s);",
                  t->type, rows, vectors, p, p, t->sum.count, t->panel, t->pitch, resume);
}

/* Only a block's last strip can be short, and only the last block differs from the others. */
static void call_tiles(const tiling *t, int64_t vectors, const char *resume)
{
    const int64_t odd[] = {t->strips.block % t->strip,
                           t->strips.extent % t->strips.block % t->strip};
    const char *otherwise = "";
    for (size_t i = 0; i < COUNT_OF(odd); i++)
        if (odd[i] && !(i && odd[i] == odd[0])) {
            line(t->e, "%sif (lines - i == %" PRId64 ") %s", otherwise, odd[i],
                 call_tile(t, odd[i], vectors, resume));
            otherwise = "else ";
        }
    if (t->strips.block >= t->strip)
        line(t->e, "%s%s", otherwise, call_tile(t, t->strip, vectors, resume));
}

/* The last panel's tiles leave out the vectors that it does not reach. */
static void call_narrower_tiles(const tiling *t, const char *resume)
{
    const int64_t width = t->panel / t->vectors;
    const int64_t vectors = ceil_div(t->panels.extent % t->panel, width);
    if (vectors == 0 || vectors == t->vectors)
        return;
    open_block(t->e, "if (span <= %" PRId64 ")", vectors * width);
    call_tiles(t, vectors, resume);
    line(t->e, "continue;");
    close_block(t->e);
}

void multiply_band(const tiling *t, const char *sums, const char *resume, bool has_errands)
{
    emitter *e = t->e;
    open_panels(t);
    open_block(e, "for (i64 i = 0; i < lines; i += %" PRId64 ")", t->strip);
    line(e, "%s *const tile = %s + i * %" PRId64 " + p * %" PRId64 ";", t->type, sums, t->pitch,
         t->panel);
    if (has_errands)
        line(e, "run_errands(errands);");
    call_narrower_tiles(t, resume);
    call_tiles(t, t->vectors, resume);
    close_block(e);
    close_block(e);
}

/* Whether the result is the product itself, so that the tiles can write it where it belongs. */
static bool stores_directly(const tiling *t)
{
    const kernel *k = t->e->k;
    const kernel_store *s = k->stores.at;
    int64_t pitch, step;
    return k->skeleton == SKELETON_CONTRACT && !keeps_whole_tile(t) && k->stores.count == 1 &&
           k->values.at[s->value].kind == VALUE_PRODUCT && k->columns % t->panel == 0 &&
           index_stride(k->indices, s->index, VAR_ROW, &pitch) &&
           index_stride(k->indices, s->index, VAR_COLUMN, &step) && step == 1;
}

static void multiply_into_result(tiling t, bool has_errands)
{
    emitter *e = t.e;
    const kernel_store *s = e->k->stores.at;
    index_stride(e->k->indices, s->index, VAR_ROW, &t.pitch);
    line(e, "const i64 row = batch * %" PRId64 " + band, column = left;", e->k->contract.m);
    multiply_band(&t, FORMAT(e, "a%u + %s", s->slot, scalar_index(e, s->index)), "0", has_errands);
}

void open_bands(const tiling *t)
{
    const char *first = t->strips.first, *count = t->strips.count;
    open_block(t->e, "for (i64 band = %s; band < %s + %s; band += %d)", first, first, count, BAND);
    line(t->e, "const i64 lines = least(%d, %s + %s - band);", BAND, first, count);
    line(t->e, "%s *const sums = product + (band - %s) * %" PRId64 ";", t->type, first,
         keeps_whole_tile(t) ? t->pitch : 0);
}

void finish_band(const tiling *t)
{
    emitter *e = t->e;
    line(e, "const i64 first = batch * %" PRId64 " + band;", e->k->contract.m);
    emit_stores(e, t->panels.block, FORMAT(e, "sums + (row - first) * %" PRId64, t->pitch), "first",
                "lines");
}

static void emit_band(const tiling *t)
{
    find_starts(t);
    const bool has_errands = list_errands(t, NULL, 0);
    if (stores_directly(t)) {
        multiply_into_result(*t, has_errands);
        return;
    }
    multiply_band(t, "sums", "slab > 0", has_errands);
    if (!finishes_late(t)) {
        open_block(t->e, "if (slab + depth == %" PRId64 ")", t->sum.extent);
        finish_band(t);
        close_block(t->e);
    }
}

void declare_operands(const tiling *t)
{
    declare_scratch(t->e, t->type, FORMAT(t->e, "%spanels", t->prefix),
                    ceil_div(t->panels.block, t->panel) * t->panel_pitch * t->size);
    line(t->e, "const %s *%sstarts[%d];", t->type, t->prefix, BAND);
    line(t->e, "i64 %soffsets[%" PRId64 "];", t->prefix, t->sum.block);
}

void open_slabs(const tiling *t)
{
    emitter *e = t->e;
    const int64_t rows = keeps_whole_tile(t) ? t->strips.block : BAND;
    declare_operands(t);
    declare_scratch(e, t->type, "product", (rows + t->strip) * t->pitch * t->size);
    open_loop(e, "s", "0", FORMAT(e, "%" PRId64, ceil_div(t->sum.extent, t->sum.block)));
    declare_block(e, "slab", "depth", "s", t->sum.extent, t->sum.block);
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

/* The same tile, read as the transpose of the one across the diagonal. */
static void finish_mirror_image(tiling t)
{
    t.swapped = true;
    memset(t.e->arrays, 0, t.e->k->values.count * sizeof *t.e->arrays); /* of other columns */
    open_block(t.e, "if (top != left)");
    line(t.e, "const i64 sides[] = {left, width, top, height};");
    line(t.e, "const i64 top = sides[0], height = sides[1], left = sides[2], width = sides[3];");
    finish_tile(&t, &t.panels, &t.strips);
    close_block(t.e);
}

int64_t count_tasks(const tiling *t)
{
    return t->e->k->contract.batch * count_blocks(t);
}

void deal_tiles(const tiling *t)
{
    emitter *e = t->e;
    const operand *down = t->swapped ? &t->panels : &t->strips;
    const operand *across = t->swapped ? &t->strips : &t->panels;
    const int64_t rows = ceil_div(down->extent, down->block);
    const int64_t columns = ceil_div(across->extent, across->block);
    const char *row = FORMAT(e, "task / %" PRId64 " %% %" PRId64, columns, rows);
    const char *column = FORMAT(e, "task %% %" PRId64, columns);
    line(e, "const i64 batch = task / %" PRId64 ";", count_blocks(t));
    if (t->mirrored) {
        line(e, "i64 down = task %% %" PRId64 ", across = 0;", count_blocks(t));
        line(e, "while (down > across) down -= ++across;");
        row = "down", column = "across";
    }
    declare_block(e, "top", "height", row, down->extent, down->block);
    declare_block(e, "left", "width", column, across->extent, across->block);
}

int64_t emit_contract(emitter *e)
{
    const tiling t = choose_tiling(e);
    deal_tiles(&t);
    open_slabs(&t);
    pack_panels(&t);
    find_offsets(&t);
    open_bands(&t);
    emit_band(&t);
    close_block(e);
    close_block(e);
    if (finishes_late(&t))
        finish_tile(&t, t.swapped ? &t.panels : &t.strips, t.swapped ? &t.strips : &t.panels);
    if (t.mirrored)
        finish_mirror_image(t);
    return count_tasks(&t);
}
