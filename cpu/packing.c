/* Brings a contraction's operands into the forms that the register tile reads. Packing evaluates
 * the operand, so this is also where a prologue's arithmetic is done. */
#include <inttypes.h>

#include "cpu/contract.h"

static const char *named(const tiling *t, const char *array)
{
    return FORMAT(t->e, "%s%s", t->prefix, array);
}

/* Evaluates a value at `count` positions from `first` along a side. Both are multiples of `grain`.
 */
static void put(const tiling *t, value_id id, const char *target, const operand *side,
                int64_t grain, const char *first, const char *count)
{
    sink_list sinks = {0};
    ARRAY_PUSH(t->e->memory, sinks, (sink){SINK_PUT, id, .target = target});
    lanes loop = plan_lanes(t->e, side->variable, side->extent, sinks);
    emit_lanes(t->e, &loop, first, count, gcd64(grain, gcd64(side->block, side->extent)));
}

void put_slab(const tiling *t, value_id id, const char *target)
{
    put(t, id, target, &t->sum, 0, t->sum.first, t->sum.count);
}

/* Into rows of `array`, one for each position of the side. */
static void put_rows(const tiling *t, const operand *x, const char *array, int64_t pitch,
                     const char *first, const char *count)
{
    const char *name = variable_name(x->variable);
    open_loop(t->e, name, first, count);
    put_slab(t, x->value, FORMAT(t->e, "%s + (%s - %s) * %" PRId64, array, name, first, pitch));
    close_block(t->e);
}

/* A statement that ends with x's index at a position of its side and of the sum. */
static void with_index(const tiling *t, const operand *x, const char *position, const char *k,
                       const char *statement)
{
    open_block(t->e, "/* one element */");
    line(t->e, "const i64 %s = %s, %s = %s;", variable_name(x->variable), position,
         variable_name(t->sum.variable), k);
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
    open_parts(t, &t->panels, named(t, "panels"), t->panel, t->panel_pitch);
}

/* For an operand that lies along its side. All parts are filled together, so it is read in order.
 */
static void pack_parts(const tiling *t, const operand *x, const char *array, int64_t width,
                       int64_t pitch)
{
    const char *k = variable_name(t->sum.variable);
    open_loop(t->e, k, t->sum.first, t->sum.count);
    open_parts(t, x, array, width, pitch);
    put(t, x->value, FORMAT(t->e, "panel + (%s - %s) * %" PRId64, k, t->sum.first, width), x, width,
        "edge", "span");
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
    if (is_plain_load(e, x->value) &&
        index_stride(e->k->indices, load->index, t->sum.variable, &stride) &&
        index_stride(e->k->indices, load->index, x->variable, &pitch)) {
        line(e, "const %s *rows;", t->type);
        with_index(t, x, "edge", t->sum.first, FORMAT(e, "rows = a%u + ", load->slot));
    } else {
        pitch = pitch_for(t, t->sum.block);
        declare_scratch(e, t->type, "rows", t->panel * pitch * t->size);
        put_rows(t, x, "rows", pitch, "edge", "span");
    }
    line(e, "transpose_%s(panel, %" PRId64 ", rows, %" PRId64 ", span, %s);", t->type, t->panel,
         pitch, t->sum.count);
    close_block(e);
}

void pack_panels(const tiling *t)
{
    if (t->panels.along_k)
        pack_transposed(t);
    else
        pack_parts(t, &t->panels, named(t, "panels"), t->panel, t->panel_pitch);
}

/* ---- Strips. If they are packed, they keep the order that they have in memory. ---- */

static int64_t band_pitch(const tiling *t)
{
    return pitch_for(t, t->sum.block * BAND);
}

/* Fills array[i] with `base` plus the strips' index, as i counts along their side or along the sum.
 * An image's patches lie in runs, within which no division is needed. */
static void list_places(const tiling *t, const operand *along, const char *array, const char *base)
{
    emitter *e = t->e;
    const index_id index = e->k->values.at[t->strips.value].index;
    const int64_t run = index_run(e->k->indices, index, along->variable, along->extent);
    const char *at = FORMAT(e, "%s + i", along->first);
    int64_t stride = 0;
    index_run_stride(e->k->indices, index, along->variable, run, &stride);
    open_block(e, "for (i64 i = 0, place; i < %s;)", along->count);
    with_index(t, &t->strips, along == &t->sum ? "0" : at, along == &t->sum ? at : "0", "place = ");
    line(e, "const i64 end = least(%s, i + %" PRId64 " - (u64)(%s) %% %" PRId64 ");", along->count,
         run, at, run);
    line(e, "for (; i < end; i++, place += %" PRId64 ") %s[i] = %s + place;", stride,
         named(t, array), base);
    close_block(e);
}

void find_offsets(const tiling *t)
{
    emitter *e = t->e;
    if (t->in_place) {
        line(e, "i64 %s;", named(t, "origin"));
        with_index(t, &t->strips, "0", "0", named(t, "origin = "));
        list_places(t, &t->sum, "offsets", FORMAT(e, "-%s", named(t, "origin")));
        return;
    }
    if (!t->strips.along_k) {
        declare_scratch(e, t->type, named(t, "bands"),
                        ceil_div(t->strips.block, BAND) * band_pitch(t) * t->size);
        pack_parts(t, &t->strips, named(t, "bands"), BAND, band_pitch(t));
    }
    open_loop(e, "i", "0", t->sum.count);
    line(e, "%soffsets[i] = i * %d;", t->prefix, t->strips.along_k ? 1 : BAND);
    close_block(e);
}

void find_starts(const tiling *t)
{
    emitter *e = t->e;
    const operand *x = &t->strips;
    const char *p = t->prefix;
    const int64_t pitch = pitch_for(t, t->sum.block);
    if (t->in_place) {
        const operand band = {x->value, x->variable, x->extent, BAND, "band", "lines", x->along_k};
        list_places(t, &band, "starts", FORMAT(e, "a%u", e->k->values.at[x->value].slot));
        return;
    }
    if (x->along_k) {
        declare_scratch(e, t->type, named(t, "packed"), BAND * pitch * t->size + CACHE_LINE);
        put_rows(t, x, named(t, "packed"), pitch, "band", "lines");
    }
    open_loop(e, "i", "0", "lines");
    if (x->along_k)
        line(e, "%sstarts[i] = %spacked + i * %" PRId64 ";", p, p, pitch);
    else
        line(e, "%sstarts[i] = %sbands + (band - %s) / %d * %" PRId64 " + i;", p, p, x->first, BAND,
             band_pitch(t));
    close_block(e);
}
