/* The pictures come from the step's own draws, on a store of their own, so they are what training
 * gets. Only the part of the step that makes them is compiled. */
#include "train/preview.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "plait/tensor.h"
#include "train/program.h"
#include "train/support.h"

enum {
    MOST_ROWS = 8,
    LEGIBLE_SIDE = 96, /* smaller pictures are enlarged */
    GAP = 4,
    COLOURS = 3,
    MOST_SHEET_BYTES = 1 << 30,
    FEW_PIXELS = 1 << 14, /* which the reference augments sooner than a compiler would start */
};

#define DIMMED 0.2 /* what a hidden patch keeps of its contrast */

/* Pictures of one size: [views * batch, C, H, W]. */
typedef struct {
    void *data;
    plait_dtype dtype;
    int64_t views, channels, height, width;
} strip;

typedef enum { SEEN, HIDDEN, WANTED } patch_role; /* the last is hidden, and to be predicted */

typedef struct {
    plait_recipe recipe;
    program program;
    strip strips[PREVIEW_STRIPS];
    uint8_t *roles; /* of the views' patches, if they have any: [views * batch, patches] */
    int64_t patch;  /* its side */
    preview *sheet;
} painter;

/* ---- Drawing the views ---- */

static void build_step(painter *p, int64_t batch)
{
    plait_graph_free(p->program.graph);
    p->program.graph = plait_graph_new();
    p->recipe.batch = batch;
    p->recipe.expose = true;
    plait_recipe_step(p->program.graph, &p->recipe);
}

/* 0 unless the backbone is cut into patches. */
static int64_t patch_side(plait_graph *graph)
{
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(plait_scope_root(graph), &cursor, &state);)
        if (strstr(state.name, ".patch_embed.proj.weight"))
            return plait_dim(state.tensor, -1);
    return 0;
}

/* From lists of patches, [M, ...], to bool [M, patches]. */
static plait_tensor listed(plait_tensor lists, int64_t patches)
{
    const int64_t count = plait_dim(lists, 0);
    const plait_tensor matches = plait_equal(plait_reshape(lists, PLAIT_SHAPE(count, -1, 1)),
                                             plait_iota(lists.graph, PLAIT_I32, patches));
    const plait_tensor times = plait_sum(plait_cast(matches, PLAIT_I32), PLAIT_AXES(1));
    return plait_reshape(plait_less(plait_like(times, 0), times), PLAIT_SHAPE(count, patches));
}

/* The patch_role of each patch of `views`; "none" if the method hides none. */
static plait_tensor patch_roles(painter *p, plait_tensor views)
{
    plait_graph *graph = p->program.graph;
    const plait_tensor mask = plait_find_output(graph, "mask");
    const plait_tensor context = plait_find_output(graph, "context");
    const int64_t pictures = plait_dim(views, 0), area = plait_dim(views, 2) * plait_dim(views, 3);
    if (plait_valid(context) && (p->patch = patch_side(graph))) {
        const int64_t patches = area / (p->patch * p->patch);
        const plait_tensor hidden = plait_cast(plait_not(listed(context, patches)), PLAIT_I32);
        return plait_where(listed(plait_find_output(graph, "targets"), patches),
                           plait_like(hidden, WANTED), hidden);
    }
    /* A mask is shown if it covers the views with square patches. */
    const int64_t patches = plait_dim(mask, 1);
    p->patch = llround(sqrt((double)area / (double)patches));
    const bool covers = plait_valid(mask) && plait_shape_of(mask).rank == 2 &&
                        plait_dim(mask, 0) == pictures && p->patch * p->patch * patches == area &&
                        plait_dim(views, 3) % p->patch == 0;
    return covers ? mask : (plait_tensor){0};
}

static void output_if_any(plait_tensor x, plait_dtype dtype, const char *name)
{
    if (plait_valid(x))
        plait_output(plait_cast(x, dtype), name);
}

static void keep_only_pictures(painter *p)
{
    plait_graph *graph = p->program.graph;
    const plait_tensor mixed = plait_find_output(graph, "mixed_views");
    const plait_tensor views = plait_valid(mixed) ? mixed : plait_find_output(graph, "views");
    const plait_tensor local_views = plait_find_output(graph, "local_views");
    const plait_tensor roles = patch_roles(p, views);
    plait_forget_results(graph);
    output_if_any(views, PLAIT_F32, "views");
    output_if_any(local_views, PLAIT_F32, "local_views");
    output_if_any(roles, PLAIT_U8, "roles");
}

/* A sample's draws do not depend on the batch, so a small one does, if the method allows it. */
static plait_status draw_views(painter *p, const settings *s, const image_batch *images)
{
    build_step(p, images->room < PREVIEW_IMAGES ? images->room : PREVIEW_IMAGES);
    if (plait_graph_status(p->program.graph) != PLAIT_OK)
        build_step(p, images->room);
    keep_only_pictures(p);
    plait_compile_options options = settings_compile_options(s);
    options.trace_steps = 0;
    options.memory = 0;
    if ((size_t)p->recipe.batch * images->image_bytes <= FEW_PIXELS)
        options.device = "reference";
    TRY(plait_store_new(s->seed, &p->program.store));
    TRY(plait_compile(p->program.graph, p->program.store, &options, &p->program.plan));
    TRY(batch_bind(images, p->program.plan));
    return plait_plan_step(p->program.plan);
}

/* Leaves *data NULL if there is no such output. */
static plait_status read_output(plait_plan *plan, const char *name, plait_dtype *dtype,
                                plait_shape *shape, void **data)
{
    if (plait_plan_describe_output(plan, name, dtype, shape) != PLAIT_OK)
        return PLAIT_OK;
    const size_t bytes = (size_t)plait_shape_count(*shape) * plait_dtype_size(*dtype);
    *data = malloc(bytes);
    return *data ? plait_plan_read(plan, name, *data, bytes)
                 : plait_fail(PLAIT_E_MEMORY, "no room for the preview's %s", name);
}

static plait_status read_strip(const painter *p, const char *name, strip *to)
{
    plait_shape shape = {0};
    TRY(read_output(p->program.plan, name, &to->dtype, &shape, &to->data));
    *to = (strip){to->data,      to->dtype,     shape.dims[0] / p->recipe.batch,
                  shape.dims[1], shape.dims[2], shape.dims[3]};
    return PLAIT_OK;
}

static plait_status read_roles(painter *p)
{
    plait_dtype dtype;
    plait_shape shape;
    void *data = NULL;
    const plait_status status = read_output(p->program.plan, "roles", &dtype, &shape, &data);
    p->roles = data;
    return status;
}

/* ---- Painting ---- */

/* In [0, 1]. Of any number of channels but three, the first is shown. */
static double value_at(const painter *p, const strip *from, int64_t picture, int colour, int64_t y,
                       int64_t x)
{
    const int channel = from->channels == COLOURS ? colour : 0;
    const int64_t at = ((picture * from->channels + channel) * from->height + y) * from->width + x;
    if (from->dtype == PLAIT_U8)
        return ((const uint8_t *)from->data)[at] / (double)UINT8_MAX;
    const double normalised = ((const float *)from->data)[at];
    return fmin(fmax(normalised * p->recipe.std[channel] + p->recipe.mean[channel], 0), 1);
}

static patch_role role_at(const painter *p, const strip *from, int64_t picture, int64_t y,
                          int64_t x)
{
    if (!p->roles || from != &p->strips[PREVIEW_VIEWS])
        return SEEN;
    const int64_t rows = from->height / p->patch, columns = from->width / p->patch;
    return p->roles[(picture * rows + y / p->patch) * columns + x / p->patch];
}

static void paint(const painter *p, const strip *from, int64_t picture, preview_tile tile)
{
    static const double veils[][COLOURS] = {[HIDDEN] = {0.5, 0.5, 0.5}, [WANTED] = {0.9, 0.5, 0.1}};
    for (int64_t y = 0; y < tile.height; y++) {
        uint8_t *to = p->sheet->pixels + ((tile.top + y) * p->sheet->width + tile.left) * COLOURS;
        for (int64_t x = 0; x < tile.width; x++) {
            const patch_role role =
                role_at(p, from, picture, y / p->sheet->zoom, x / p->sheet->zoom);
            for (int colour = 0; colour < COLOURS; colour++) {
                const double v =
                    value_at(p, from, picture, colour, y / p->sheet->zoom, x / p->sheet->zoom);
                const double veil = veils[role][colour];
                *to++ =
                    (uint8_t)lround(UINT8_MAX * (role == SEEN ? v : veil + (v - veil) * DIMMED));
            }
        }
    }
}

preview_tile preview_tile_of(const preview *sheet, preview_strip kind, int64_t view, int64_t row)
{
    preview_tile tile = sheet->strips[kind].first;
    tile.left += view * (tile.width + GAP);
    tile.top += row * sheet->row_height;
    return tile;
}

static void lay_out(painter *p, int64_t rows)
{
    int64_t tallest = 1, longest = 1;
    for (const strip *s = p->strips; s < p->strips + PREVIEW_STRIPS; s++) {
        tallest = s->height > tallest ? s->height : tallest;
        longest = s->width > longest ? s->width : longest;
    }
    const int64_t zoom = (LEGIBLE_SIDE - 1) / (tallest > longest ? tallest : longest) + 1;
    preview *sheet = p->sheet;
    *sheet = (preview){.width = GAP,
                       .rows = rows,
                       .row_height = tallest * zoom + GAP,
                       .zoom = zoom,
                       .masked = p->roles};
    sheet->height = GAP + rows * sheet->row_height;
    for (int kind = 0; kind < PREVIEW_STRIPS; kind++) {
        const strip *s = &p->strips[kind];
        sheet->strips[kind].views = s->views;
        sheet->strips[kind].first =
            (preview_tile){sheet->width, GAP, s->width * zoom, s->height * zoom};
        sheet->width += s->views * (s->width * zoom + GAP);
    }
}

static plait_status paint_sheet(painter *p, int64_t images)
{
    lay_out(p, images < MOST_ROWS ? images : MOST_ROWS);
    preview *sheet = p->sheet;
    const int64_t bytes = sheet->width * sheet->height * COLOURS;
    sheet->pixels = bytes <= MOST_SHEET_BYTES ? malloc((size_t)bytes) : NULL;
    if (!sheet->pixels)
        return plait_fail(PLAIT_E_MEMORY, "no room for a preview of %lld x %lld pixels",
                          (long long)sheet->width, (long long)sheet->height);
    memset(sheet->pixels, UINT8_MAX, (size_t)bytes);
    for (preview_strip kind = 0; kind < PREVIEW_STRIPS; kind++)
        for (int64_t view = 0; view < p->strips[kind].views; view++)
            for (int64_t row = 0; row < sheet->rows; row++)
                paint(p, &p->strips[kind], view * p->recipe.batch + row,
                      preview_tile_of(sheet, kind, view, row));
    return PLAIT_OK;
}

static plait_status make_sheet(painter *p, const settings *s, const image_batch *images)
{
    TRY(draw_views(p, s, images));
    TRY(read_strip(p, "views", &p->strips[PREVIEW_VIEWS]));
    TRY(read_strip(p, "local_views", &p->strips[PREVIEW_LOCAL_VIEWS]));
    TRY(read_roles(p));
    return paint_sheet(p, images->count);
}

plait_status preview_paint(const settings *s, const image_batch *images, preview *sheet)
{
    const plait_recipe *r = &s->recipe;
    *sheet = (preview){0};
    painter p = {*r, .strips = {{images->pixels, PLAIT_U8, 1, r->channels, r->height, r->width}},
                 .sheet = sheet};
    const plait_status status = make_sheet(&p, s, images);
    program_free(&p.program);
    free(p.strips[PREVIEW_VIEWS].data);
    free(p.strips[PREVIEW_LOCAL_VIEWS].data);
    free(p.roles);
    return status;
}

/* ---- As a file ---- */

static plait_status write_png(const preview *sheet, const char *path)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)sheet->width,
                       .height = (png_uint_32)sheet->height,
                       .format = PNG_FORMAT_RGB};
    FILE *file = fopen(path, "wbe");
    if (!file)
        return fail_on_file("write", path);
    const bool written = png_image_write_to_stdio(&image, file, 0, sheet->pixels, 0, NULL);
    if (fclose(file) != 0)
        return fail_on_file("write", path);
    return written ? PLAIT_OK : plait_fail(PLAIT_E_IO, "cannot write %s: %s", path, image.message);
}

plait_status preview_write(const settings *s, const image_batch *images)
{
    preview sheet;
    TRY(preview_paint(s, images, &sheet));
    const plait_status status = write_png(&sheet, s->preview);
    free(sheet.pixels);
    return status;
}
