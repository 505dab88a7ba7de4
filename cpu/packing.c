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

/* Opens a loop over the parts of x's block that are `width` wide, and lie `pitch` apart in `array`.
 */
static void open_parts(const tiling *t, const operand *x, const char *array, int64_t width,
                       int64_t pitch)
{
    open_block(t->e, "for (i64 p = 0; p * %" PRId64 " < %s; p++)", width, x->count);
    line(t->e, "%s *const panel = %s + p * %" PRId64 ";", t->type, array, pitch);
    line(t->e, "const i64 edge = %s + p * %" PRId64 ";", x->first, width);
    if (gcd64(x->extent, x->block) % width)
        line(t->e, "const i64 span = least(%" PRId64 ", %s + %s - edge);", width, x->first,
             x->count);
    else
        line(t->e, "const i64 span = %" PRId64 ";", width);
}

void open_panels(const tiling *t)
{
    open_parts(t, &t->panels, "panels", t->panel, t->panel_pitch);
}

/* For an operand that lies along its side. All parts are filled together, so it is read in order.
 */
static void pack_parts(const tiling *t, const operand *x, const char *array, int64_t width,
                       int64_t pitch)
{
    open_loop(t->e, "k", "slab", "depth");
    open_parts(t, x, array, width, pitch);
    put(t, x, FORMAT(t->e, "panel + (k - slab) * %" PRId64, width), false, width, "edge", "span");
    close_block(t->e);
    close_block(t->e);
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
    if (t->panels.along_k)
        pack_transposed(t);
    else
        pack_parts(t, &t->panels, "panels", t->panel, t->panel_pitch);
}

/* ---- Strips. If they are packed, they keep the order that they have in memory. ---- */

static int64_t band_pitch(const tiling *t)
{
    return pitch_for(t, t->depth * BAND);
}

void find_offsets(const tiling *t)
{
    emitter *e = t->e;
    if (t->in_place) {
        line(e, "i64 origin;");
        with_index(t, &t->strips, "0", "0", "origin = ");
    } else if (!t->strips.along_k) {
        declare_scratch(e, t->type, "bands",
                        ceil_div(t->strips.block, BAND) * band_pitch(t) * t->size);
        pack_parts(t, &t->strips, "bands", BAND, band_pitch(t));
    }
    open_loop(e, "i", "0", "depth");
    if (t->in_place)
        with_index(t, &t->strips, "0", "slab + i", "offsets[i] = -origin + ");
    else
        line(e, "offsets[i] = i * %d;", t->strips.along_k ? 1 : BAND);
    close_block(e);
}

void find_starts(const tiling *t)
{
    emitter *e = t->e;
    const operand *x = &t->strips;
    const int64_t pitch = pitch_for(t, t->depth);
    if (!t->in_place && x->along_k) {
        declare_scratch(e, t->type, "packed", BAND * pitch * t->size);
        put_rows(t, x, "packed", pitch, "band", "lines");
    }
    open_loop(e, "i", "0", "lines");
    if (t->in_place)
        with_index(t, x, "band + i", "0",
                   FORMAT(e, "starts[i] = a%u + ", e->k->values.at[x->value].slot));
    else if (x->along_k)
        line(e, "starts[i] = packed + i * %" PRId64 ";", pitch);
    else
        line(e, "starts[i] = bands + (band - %s) / %d * %" PRId64 " + i;", x->first, BAND,
             band_pitch(t));
    close_block(e);
    /* A last, short strip is filled up with copies, whose results are never used. */
    open_block(e, "for (i64 i = lines; i %% %" PRId64 "; i++)", t->strip);
    line(e, "starts[i] = starts[lines - 1];");
    close_block(e);
}
