/* Brings a contraction's operands into the forms that the register tile reads. Packing evaluates
 * the operand, so this is also where a prologue's arithmetic is done. */
#include <inttypes.h>

#include "cpu/contract.h"

/* Evaluates x at `count` positions from `first`, at most `block`, of k or of its own side. */
static void put(const tiling *t, const operand *x, const char *target, bool along_k, int64_t block,
                const char *first, const char *count)
{
    const int64_t extent = along_k ? t->e->k->contract.k : x->extent;
    const int64_t grain = gcd64(gcd64(block, extent), along_k ? 0 : x->block);
    sink_list sinks = {0};
    ARRAY_PUSH(t->e->memory, sinks, (sink){SINK_PUT, x->value, .target = target});
    lanes loop = plan_lanes(t->e, along_k ? VAR_K : x->variable, extent, sinks);
    emit_lanes(t->e, &loop, first, count, grain);
}

/* Into rows of `array`, one for each position of the side. */
static void put_rows(const tiling *t, const operand *x, const char *array, int64_t pitch,
                     const char *first, const char *count)
{
    const char *name = variable_name(x->variable);
    open_loop(t->e, name, first, count);
    put(t, x, FORMAT(t->e, "%s + (%s - %s) * %" PRId64, array, name, first, pitch), true, t->depth,
        "slab", "depth");
    close_block(t->e);
}

/* A statement that ends with x's index at a position of its side and of k. */
static void with_index(const tiling *t, const operand *x, const char *position, const char *k,
                       const char *statement)
{
    open_block(t->e, "/* one element */");
    line(t->e, "const i64 %s = %s, k = %s;", variable_name(x->variable), position, k);
    line(t->e, "%s%s;", statement, scalar_index(t->e, t->e->k->values.at[x->value].index));
    close_block(t->e);
}

/* ---- Panels ---- */

void open_panels(const tiling *t)
{
    const operand *x = &t->panels;
    open_block(t->e, "for (i64 p = 0; p * %" PRId64 " < %s; p++)", t->panel, x->count);
    line(t->e, "%s *const panel = panels + p * %" PRId64 ";", t->type, t->panel_pitch);
    line(t->e, "const i64 edge = %s + p * %" PRId64 ";", x->first, t->panel);
    if (gcd64(x->extent, x->block) % t->panel)
        line(t->e, "const i64 span = least(%" PRId64 ", %s + %s - edge);", t->panel, x->first,
             x->count);
    else
        line(t->e, "const i64 span = %" PRId64 ";", t->panel);
}

static void pack_transposed(const tiling *t)
{
    emitter *e = t->e;
    const operand *x = &t->panels;
    const value *load = &e->k->values.at[x->value];
    int64_t pitch, stride;
    open_panels(t);
    if (is_plain_load(e, x->value) && index_stride(e->k->indices, load->index, VAR_K, &stride) &&
        index_stride(e->k->indices, load->index, x->variable, &pitch)) {
        line(e, "const %s *rows;", t->type);
        with_index(t, x, "edge", "slab", FORMAT(e, "rows = a%u + ", load->slot));
    } else {
        pitch = pitch_for(t, t->depth);
        declare_scratch(e, t->type, "rows", t->panel * pitch * t->size);
        put_rows(t, x, "rows", pitch, "edge", "span");
    }
    line(e, "transpose_%s(panel, %" PRId64 ", rows, %" PRId64 ", span, depth);", t->type, t->panel,
         pitch);
    close_block(e);
}

void pack_panels(const tiling *t)
{
    if (t->panels.along_k) {
        pack_transposed(t);
        return;
    }
    open_loop(t->e, "k", "slab", "depth");
    open_panels(t);
    put(t, &t->panels, FORMAT(t->e, "panel + (k - slab) * %" PRId64, t->panel), false, t->panel,
        "edge", "span");
    close_block(t->e);
    close_block(t->e);
}

/* ---- Strips ---- */

void find_offsets(const tiling *t)
{
    emitter *e = t->e;
    if (t->in_place) {
        line(e, "i64 origin;");
        with_index(t, &t->strips, "0", "0", "origin = ");
    }
    open_loop(e, "i", "0", "depth");
    if (t->in_place)
        with_index(t, &t->strips, "0", "slab + i", "offsets[i] = -origin + ");
    else
        line(e, "offsets[i] = i * %d;", t->strips.along_k ? 1 : BAND);
    close_block(e);
}

/* The band keeps the order that it has in memory. Gives the distance between its rows. */
static int64_t pack_band(const tiling *t)
{
    emitter *e = t->e;
    const int64_t pitch = pitch_for(t, t->depth);
    declare_scratch(e, t->type, "packed", BAND * pitch * t->size);
    if (t->strips.along_k) {
        put_rows(t, &t->strips, "packed", pitch, "band", "lines");
        return pitch;
    }
    open_loop(e, "k", "slab", "depth");
    put(t, &t->strips, FORMAT(e, "packed + (k - slab) * %d", BAND), false, BAND, "band", "lines");
    close_block(e);
    return 1;
}

void find_starts(const tiling *t)
{
    emitter *e = t->e;
    const int64_t pitch = t->in_place ? 0 : pack_band(t);
    open_loop(e, "i", "0", "lines");
    if (t->in_place)
        with_index(t, &t->strips, "band + i", "0",
                   FORMAT(e, "starts[i] = a%u + ", e->k->values.at[t->strips.value].slot));
    else
        line(e, "starts[i] = packed + i * %" PRId64 ";", pitch);
    close_block(e);
    /* A last, short strip is filled up with copies, whose results are never used. */
    open_block(e, "for (i64 i = lines; i %% %" PRId64 "; i++)", t->strip);
    line(e, "starts[i] = starts[lines - 1];");
    close_block(e);
}
