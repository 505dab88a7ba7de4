/* The contract skeleton. A task owns a tile of the result, and runs through all of k for it:
 *
 *     for each slab of k:        pack B, as panels as wide as the register tile
 *         for each band of rows:     find or pack A
 *             for each panel:            multiply, a strip of rows at a time
 *             after the last slab:       the epilogue, while the band is in cache
 *     the epilogue instead, if it reduces
 */
#include <inttypes.h>

#include "cpu/emitter.h"

enum {
    MOST_DEPTH = 256,
    BAND_ROWS = 48, /* a multiple of every strip */
    MOST_ROWS = 512,
    MOST_ROW_BYTES = 1024,
    WIDE_COLUMNS = 128, /* with more, A is read so often that it pays to pack it if it is strided */
};

typedef struct {
    emitter *e;
    const char *type;
    int64_t size;                 /* of an element */
    int64_t strip, vectors, panel; /* the register tile: rows, and its width both ways */
    int64_t rows, columns, depth; /* a task's tile, and a slab */
    int64_t pitch, panel_pitch;   /* between the result's rows, and between B's panels */
} tiling;

/* ---- Tiles ---- */

/* The size of the blocks when `extent` is cut evenly into `parts`. */
static int64_t cut(int64_t extent, int64_t parts, int64_t unit)
{
    return min64(round_up(ceil_div(extent, parts), unit), extent);
}

/* The time of the busiest thread, in multiply-adds for each k. Packing an element costs about as
 * much as PACKING of them. */
static int64_t cost_of(const tiling *t, int64_t rows, int64_t columns)
{
    const int64_t packing = t->e->isa->vector_bytes / 4, startup = 64;
    const kernel *k = t->e->k;
    const int64_t tasks =
        k->contract.batch * ceil_div(k->contract.m, rows) * ceil_div(k->columns, columns);
    const int64_t work = round_up(rows, 2) * round_up(columns, t->panel);
    /* Half a task more stands for the wait at the end, when threads have run unevenly. */
    return (4 * ceil_div(tasks, t->e->threads) + (t->e->threads > 1)) *
           (work + packing * (rows / 2 + columns) + startup);
}

static void choose_task(tiling *t)
{
    enum { FINER_CUTS = 16 };
    const kernel *k = t->e->k;
    const int64_t unit = k->passes ? k->rows : t->strip;
    const int64_t row_parts = ceil_div(k->contract.m, max64(MOST_ROWS / unit, 1) * unit + unit - 1);
    const int64_t column_parts = ceil_div(k->columns, MOST_ROW_BYTES / t->size);
    int64_t best = INT64_MAX;
    for (int64_t down = 0; down < FINER_CUTS; down++)
        for (int64_t across = 0; across < FINER_CUTS; across++) {
            const int64_t rows = min64(cut(k->contract.m, row_parts + down, unit),
                                       round_up(MOST_ROWS, unit));
            const int64_t columns = cut(k->columns, column_parts + across, t->panel);
            if (cost_of(t, rows, columns) < best) {
                best = cost_of(t, rows, columns);
                t->rows = rows;
                t->columns = columns;
            }
        }
}

static tiling choose_tiling(emitter *e)
{
    const kernel *k = e->k;
    const plait_dtype dtype = k->values.at[k->contract.a].dtype;
    tiling t = {e, register_type(dtype), .size = (int64_t)plait_dtype_size(dtype)};
    const int64_t width = e->isa->vector_bytes / t.size, line = CACHE_LINE / t.size;
    t.vectors = e->isa->registers / 8;
    while (t.vectors > 1 && k->columns <= t.vectors / 2 * width)
        t.vectors /= 2;
    t.strip = t.vectors == e->isa->registers / 8 ? 6 : 8;
    t.panel = t.vectors * width;
    t.depth = cut(k->contract.k, ceil_div(k->contract.k, MOST_DEPTH), line);
    choose_task(&t);
    /* An odd number of cache lines apart, so that they do not compete for one set. */
    t.pitch = round_up(t.columns, t.panel);
    t.pitch += t.pitch % (8 * line) ? 0 : line;
    t.panel_pitch = round_up(t.depth * t.panel, 2 * line) + line;
    return t;
}

/* ---- Operands ---- */

static bool is_plain_load(const emitter *e, value_id id)
{
    const value *v = &e->k->values.at[id];
    bool *needed = ARENA_NEW(e->memory, bool, e->k->values.count);
    kernel_mark(e->k, id, needed);
    for (value_id other = 1; other < id; other++)
        if (needed[other])
            return false;
    return v->kind == VALUE_LOAD;
}

/* How many of an operand's loads run along memory as the variable advances. */
static int contiguous_loads(const emitter *e, value_id root, uint32_t variable, int64_t extent)
{
    const kernel *k = e->k;
    bool *needed = ARENA_NEW(e->memory, bool, k->values.count);
    kernel_mark(k, root, needed);
    int count = 0;
    for (value_id id = 1; id <= root; id++) {
        const index_id index = k->values.at[id].index;
        int64_t stride = 0;
        if (!needed[id] || k->values.at[id].kind != VALUE_LOAD)
            continue;
        const int64_t run = index_run(k->indices, index, variable, extent);
        count += run > 1 && index_run_stride(k->indices, index, variable, run, &stride) &&
                 stride == 1;
    }
    return count;
}

static bool runs_along_k(const emitter *e, value_id operand, uint32_t other, int64_t extent)
{
    return contiguous_loads(e, operand, VAR_K, e->k->contract.k) >
           contiguous_loads(e, operand, other, extent);
}

/* Whether A is in memory at a part that depends on m plus a part that depends on k. */
static bool is_separable(const emitter *e)
{
    const index_pool *pool = e->k->indices;
    const index_id index = e->k->values.at[e->k->contract.a].index;
    const index_expr *sum = index_at(pool, index);
    for (uint32_t i = 0; i < max64(sum->term_count, 1); i++) {
        const index_id atom = sum->term_count ? (index_id)sum->terms[i].atom : index;
        if (index_uses(pool, atom, VAR_M) && index_uses(pool, atom, VAR_K))
            return false;
    }
    return is_plain_load(e, e->k->contract.a);
}

/* Evaluates an operand along one variable, into an array. */
static void put_operand(emitter *e, value_id operand, const char *target, uint32_t variable,
                        int64_t extent, int64_t block, const char *first, const char *count)
{
    sink_list sinks = {0};
    ARRAY_PUSH(e->memory, sinks, (sink){SINK_PUT, operand, .target = target});
    lanes loop = plan_lanes(e, variable, extent, sinks);
    emit_lanes(e, &loop, first, count, block < extent ? gcd64(block, extent) : extent);
}

static void put_along_k(const tiling *t, value_id operand, const char *target)
{
    put_operand(t->e, operand, target, VAR_K, t->e->k->contract.k, t->depth, "slab", "depth");
}

/* Opens a loop over the panels, with the columns from `edge` on, `span` of them, going to `panel`. */
static void open_panels(const tiling *t)
{
    open_block(t->e, "for (i64 p = 0; p * %" PRId64 " < width; p++)", t->panel);
    line(t->e, "%s *const panel = panels + p * %" PRId64 ";", t->type, t->panel_pitch);
    if (t->e->k->columns % t->panel)
        line(t->e, "const i64 edge = left + p * %" PRId64 ", span = least(%" PRId64
                   ", left + width - edge);", t->panel, t->panel);
    else
        line(t->e, "const i64 edge = left + p * %" PRId64 ", span = %" PRId64 ";", t->panel,
             t->panel);
}

static void pack_b_transposed(const tiling *t)
{
    emitter *e = t->e;
    const value *b = &e->k->values.at[e->k->contract.b];
    int64_t pitch, stride;
    const char *from = "staged";
    open_panels(t);
    if (is_plain_load(e, e->k->contract.b) &&
        index_stride(e->k->indices, b->index, VAR_COLUMN, &pitch) &&
        index_stride(e->k->indices, b->index, VAR_K, &stride)) {
        line(e, "const i64 column = edge, k = slab;");
        from = FORMAT(e, "a%u + %s", b->slot, scalar_index(e, b->index));
    } else {
        pitch = t->depth;
        declare_scratch(e, t->type, from, t->panel * pitch * t->size);
        open_loop(e, "column", "edge", "span");
        put_along_k(t, e->k->contract.b, FORMAT(e, "staged + (column - edge) * %" PRId64, pitch));
        close_block(e);
    }
    line(e, "transpose_%s(panel, %" PRId64 ", %s, %" PRId64 ", span, depth);", t->type, t->panel,
         from, pitch);
    close_block(e);
}

static void pack_b(const tiling *t)
{
    emitter *e = t->e;
    if (runs_along_k(e, e->k->contract.b, VAR_COLUMN, e->k->columns)) {
        pack_b_transposed(t);
        return;
    }
    open_loop(e, "k", "slab", "depth");
    open_panels(t);
    put_operand(e, e->k->contract.b, FORMAT(e, "panel + (k - slab) * %" PRId64, t->panel),
                VAR_COLUMN, e->k->columns, t->panel, "edge", "span");
    close_block(e);
    close_block(e);
}

typedef enum { A_IN_PLACE, A_ALONG_K, A_ALONG_M } a_form;

static a_form form_of_a(const emitter *e)
{
    const bool along_k = runs_along_k(e, e->k->contract.a, VAR_M, e->k->contract.m);
    if (is_separable(e) && (along_k || e->k->columns <= WIDE_COLUMNS))
        return A_IN_PLACE;
    return along_k ? A_ALONG_K : A_ALONG_M;
}

/* A's index with m and k as given, in a block of its own. */
static void with_a_index(emitter *e, const char *m, const char *k, const char *statement)
{
    open_block(e, "/* where A is */");
    line(e, "const i64 m = %s, k = %s;", m, k);
    line(e, "%s%s;", statement, scalar_index(e, e->k->values.at[e->k->contract.a].index));
    close_block(e);
}

static void find_offsets(const tiling *t, a_form form)
{
    emitter *e = t->e;
    if (form == A_IN_PLACE) {
        line(e, "i64 origin;");
        with_a_index(e, "0", "0", "origin = ");
    }
    open_loop(e, "i", "0", "depth");
    if (form == A_IN_PLACE)
        with_a_index(e, "0", "slab + i", "offsets[i] = -origin + ");
    else
        line(e, "offsets[i] = i * %d;", form == A_ALONG_K ? 1 : BAND_ROWS);
    close_block(e);
}

/* Points `starts` at the band's rows. Those beyond the last repeat it, and are never used. */
static void find_rows(const tiling *t, a_form form)
{
    emitter *e = t->e;
    const kernel *k = e->k;
    const int64_t pitch = t->depth + CACHE_LINE / t->size;
    if (form != A_IN_PLACE)
        declare_scratch(e, t->type, "packed", BAND_ROWS * pitch * t->size);
    if (form == A_ALONG_K) {
        open_loop(e, "m", "band", "rows");
        put_along_k(t, k->contract.a, FORMAT(e, "packed + (m - band) * %" PRId64, pitch));
        close_block(e);
    } else if (form == A_ALONG_M) {
        open_loop(e, "k", "slab", "depth");
        put_operand(e, k->contract.a, FORMAT(e, "packed + (k - slab) * %d", BAND_ROWS), VAR_M,
                    k->contract.m, gcd64(BAND_ROWS, t->rows < k->contract.m ? t->rows : 0), "band",
                    "rows");
        close_block(e);
    }
    open_loop(e, "i", "0", "rows");
    if (form == A_IN_PLACE)
        with_a_index(e, "band + i", "0",
                     FORMAT(e, "starts[i] = a%u + ", k->values.at[k->contract.a].slot));
    else
        line(e, "starts[i] = packed + i * %" PRId64 ";", form == A_ALONG_K ? pitch : 1);
    close_block(e);
    line(e, "for (i64 i = rows; i %% %" PRId64 "; i++)", t->strip);
    line(e, "    starts[i] = starts[rows - 1];");
}

/* ---- The loops ---- */

static void call_tile(const tiling *t, const char *prefix, int64_t rows)
{
    line(t->e, "%stile_%s_%" PRId64 "x%" PRId64 "(starts + i, offsets, depth, panel, tile, %" PRId64
               ", slab > 0);", prefix, t->type, rows, t->vectors, t->pitch);
}

static void multiply(const tiling *t, const char *band_result)
{
    emitter *e = t->e;
    const int64_t odd = t->rows % t->strip, last = odd == 1 ? 1 : round_up(odd, 2);
    open_panels(t);
    open_block(e, "for (i64 i = 0; i < rows; i += %" PRId64 ")", t->strip);
    line(e, "%s *const tile = %s + i * %" PRId64 " + p * %" PRId64 ";", t->type, band_result,
         t->pitch, t->panel);
    if (last && last < t->strip)
        call_tile(t, FORMAT(e, "if (rows - i <= %" PRId64 ") ", last), last);
    call_tile(t, last && last < t->strip ? "else " : "", t->strip);
    close_block(e);
    close_block(e);
}

static void emit_band(const tiling *t, a_form form, bool whole_tile)
{
    emitter *e = t->e;
    const kernel *k = e->k;
    const char *result =
        whole_tile ? FORMAT(e, "result + (band - top) * %" PRId64, t->pitch) : "result";
    line(e, "const i64 rows = least(%d, top + height - band);", BAND_ROWS);
    find_rows(t, form);
    multiply(t, result);
    if (k->passes)
        return;
    open_block(e, "if (slab + depth == %" PRId64 ")", k->contract.k);
    line(e, "const i64 first = batch * %" PRId64 " + band;", k->contract.m);
    emit_stores(e, t->columns, FORMAT(e, "%s + (row - first) * %" PRId64, result, t->pitch),
                "first", "rows");
    close_block(e);
}

static void emit_reducing_epilogue(const tiling *t)
{
    emitter *e = t->e;
    const kernel *k = e->k;
    line(e, "const i64 first = (batch * %" PRId64 " + top) / %" PRId64 ";", k->contract.m, k->rows);
    open_loop(e, "outer", "first", FORMAT(e, "height / %" PRId64, k->rows));
    emit_sweeps(e, t->columns, FORMAT(e, "result + ((outer - first) * %" PRId64 " + row) * %" PRId64,
                                      k->rows, t->pitch));
    close_block(e);
}

int64_t emit_contract(emitter *e)
{
    const kernel *k = e->k;
    const tiling t = choose_tiling(e);
    const a_form form = form_of_a(e);
    const int64_t down = ceil_div(k->contract.m, t.rows), across = ceil_div(k->columns, t.columns);
    const bool whole_tile = k->passes || t.depth < k->contract.k;
    line(e, "const i64 batch = task / %" PRId64 ";", down * across);
    declare_block(e, "top", "height", FORMAT(e, "task / %" PRId64 " %% %" PRId64, across, down),
                  k->contract.m, t.rows);
    declare_block(e, "left", "width", FORMAT(e, "task %% %" PRId64, across), k->columns, t.columns);
    declare_scratch(e, t.type, "panels", ceil_div(t.columns, t.panel) * t.panel_pitch * t.size);
    declare_scratch(e, t.type, "result",
                    ((whole_tile ? t.rows : BAND_ROWS) + t.strip) * t.pitch * t.size);
    line(e, "const %s *starts[%d];", t.type, BAND_ROWS);
    line(e, "i64 offsets[%" PRId64 "];", t.depth);

    open_block(e, "for (i64 s = 0; s < %" PRId64 "; s++)", ceil_div(k->contract.k, t.depth));
    declare_block(e, "slab", "depth", "s", k->contract.k, t.depth);
    pack_b(&t);
    find_offsets(&t, form);
    open_block(e, "for (i64 band = top; band < top + height; band += %d)", BAND_ROWS);
    emit_band(&t, form, whole_tile);
    close_block(e);
    close_block(e);
    if (k->passes)
        emit_reducing_epilogue(&t);
    return k->contract.batch * down * across;
}
