/* The Swin Transformer (Liu et al., 2021). Its maps are [N, H, W, C]. */
#include "ops/backbones/backbone.h"
#include "ops/layers/images.h"
#include "ops/layers/transformer.h"

enum { STAGES = 4, HEAD_WIDTH = 32, MLP_RATIO = 4 };
enum { SMALL_PATCH = 2, LARGE_PATCH = 4, SMALL_WINDOW = 4, LARGE_WINDOW = 7, MAX_WINDOW = 256 };
enum { DOWN, ACROSS, SIDES }; /* side s is a map's axis 1 + s */

static const int DEPTHS[STAGES] = {2, 2, 6, 2};
static const double EPSILON = 1e-5, BETWEEN_REGIONS = -100;

typedef struct {
    const plait_backbone_options *o;
    int window;
    int64_t cells[SIDES]; /* the patches of the images that the weights are for */
} swin;

typedef struct {
    int64_t size[SIDES], shift[SIDES], count[SIDES];
} windows;

static plait_tensor norm(const swin *s, plait_scope parent, const char *name, plait_tensor x)
{
    return plait_layer_norm(
        plait_scope_child(parent, name), x,
        PLAIT_LAYER_NORM(.epsilon = s->o->epsilon != 0 ? s->o->epsilon : EPSILON));
}

/* ---- Windows ---- */

/* A window shrinks to a map that it covers, and is then not shifted. Its size settles that of the
 * weights, so it follows the map that they are for, rounded down as in timm. */
static windows windows_for(const swin *s, plait_tensor map, int stage, bool shifted)
{
    windows w;
    for (int side = 0; side < SIDES; side++) {
        const int64_t cells = s->cells[side] >> stage;
        w.size[side] = cells > s->window ? s->window : cells > 0 ? cells : 1;
        w.shift[side] = shifted && cells > s->window ? s->window / 2 : 0;
        w.count[side] = (plait_dim(map, 1 + side) + w.size[side] - 1) / w.size[side];
    }
    return w;
}

/* To [N, windows, cells of a window, C], with zeros where the map ends within a window. */
static plait_tensor partition(plait_tensor map, const windows *w)
{
    for (int side = 0; side < SIDES; side++)
        map =
            plait_pad(map, 1 + side, 0, w->count[side] * w->size[side] - plait_dim(map, 1 + side));
    const int64_t count = plait_dim(map, 0), width = plait_dim(map, 3);
    map = plait_reshape(map, PLAIT_SHAPE(count, w->count[DOWN], w->size[DOWN], w->count[ACROSS],
                                         w->size[ACROSS], width));
    return plait_reshape(plait_permute(map, PLAIT_AXES(0, 1, 3, 2, 4, 5)),
                         PLAIT_SHAPE(count, -1, w->size[DOWN] * w->size[ACROSS], width));
}

/* Its inverse, to a map like `like`. */
static plait_tensor join(plait_tensor x, const windows *w, plait_tensor like)
{
    const int64_t count = plait_dim(x, 0), width = plait_dim(x, 3);
    x = plait_reshape(x, PLAIT_SHAPE(count, w->count[DOWN], w->count[ACROSS], w->size[DOWN],
                                     w->size[ACROSS], width));
    x = plait_reshape(plait_permute(x, PLAIT_AXES(0, 1, 3, 2, 4, 5)),
                      PLAIT_SHAPE(count, w->count[DOWN] * w->size[DOWN], -1, width));
    for (int side = 0; side < SIDES; side++)
        x = plait_slice(x, 1 + side, 0, plait_dim(like, 1 + side), 1);
    return x;
}

static plait_tensor shift(plait_tensor map, const windows *w, int direction)
{
    for (int side = 0; side < SIDES; side++)
        if (w->shift[side])
            map = plait_roll(map, 1 + side, direction * w->shift[side]);
    return map;
}

/* ---- What is added to the scores ---- */

/* [heads, cells, cells]: a learned number for each head and each offset from a key to a query. */
static plait_tensor relative_bias(plait_scope scope, const windows *w, int heads, plait_tensor like)
{
    const int64_t height = w->size[DOWN], width = w->size[ACROSS], cells = height * width;
    const int64_t pitch = 2 * width - 1, offsets = (2 * height - 1) * pitch;
    const plait_tensor table = normal_parameter(scope, "relative_position_bias_table", like,
                                                PLAIT_SHAPE(offsets, heads), TOKEN_STD);
    const plait_tensor rows =
        plait_scale(plait_iota(scope.graph, PLAIT_I32, height), (double)pitch);
    const plait_tensor place =
        plait_reshape(plait_add(new_axis(rows, 1), plait_iota(scope.graph, PLAIT_I32, width)),
                      PLAIT_SHAPE(cells));
    const int64_t centre = offsets / 2;
    const plait_tensor offset = plait_shift(plait_sub(new_axis(place, 1), place), (double)centre);
    const plait_tensor bias =
        plait_gather(plait_transpose(table), 1, plait_reshape(offset, PLAIT_SHAPE(1, -1)));
    return plait_reshape(bias, PLAIT_SHAPE(heads, cells, cells));
}

/* 1 for the cells along a side that the shift brought round from the other end, else 0. */
static plait_tensor wrapped(plait_graph *graph, const windows *w, int side)
{
    const int64_t length = w->count[side] * w->size[side];
    const plait_tensor cell = plait_iota(graph, PLAIT_I32, length);
    const plait_tensor first = plait_like(cell, (double)(length - w->shift[side]));
    return plait_cast(plait_less_equal(first, cell), PLAIT_I32);
}

/* [windows, 1, cells, cells]: keeps apart the cells that only the shift has made neighbours. */
static plait_tensor region_bias(const windows *w, plait_tensor like)
{
    const plait_tensor map = plait_add(new_axis(plait_scale(wrapped(like.graph, w, DOWN), 2), 1),
                                       wrapped(like.graph, w, ACROSS));
    const plait_tensor cells = partition(new_axis(new_axis(map, 0), -1), w);
    const plait_tensor region = plait_reshape(cells, PLAIT_SHAPE(-1, 1, plait_dim(cells, 2), 1));
    return plait_where(plait_equal(region, plait_transpose(region)), plait_like(like, 0),
                       plait_like(like, BETWEEN_REGIONS));
}

/* ---- The network ---- */

static plait_tensor attend(const swin *s, plait_scope scope, plait_tensor map, const windows *w,
                           int heads)
{
    plait_tensor bias = relative_bias(scope, w, heads, map);
    if (w->shift[DOWN] || w->shift[ACROSS])
        bias = plait_add(bias, region_bias(w, map));
    const plait_tensor mixed = plait_multi_head(
        scope, partition(shift(map, w, -1), w), heads,
        PLAIT_MULTI_HEAD(.fill = s->o->fill, .scores = PLAIT_ATTENTION(.bias = bias)));
    return shift(join(mixed, w, map), w, 1);
}

static plait_tensor block(const swin *s, plait_scope scope, plait_tensor x, const windows *w,
                          int heads, double drop_rate)
{
    const plait_tensor mixed =
        attend(s, plait_scope_child(scope, "attn"), norm(s, scope, "norm1", x), w, heads);
    x = plait_add(x, plait_drop_path(plait_scope_child(scope, "drop_path1"), mixed, drop_rate));
    const plait_tensor change =
        plait_mlp(plait_scope_child(scope, "mlp"), norm(s, scope, "norm2", x),
                  MLP_RATIO * plait_dim(x, 3), PLAIT_MLP(.fill = s->o->fill));
    return plait_add(x, plait_drop_path(plait_scope_child(scope, "drop_path2"), change, drop_rate));
}

/* Joins each two by two cells, column by column, into one of twice the width. */
static plait_tensor merge(const swin *s, plait_scope scope, plait_tensor x)
{
    for (int axis = 1; axis <= SIDES; axis++)
        x = plait_pad(x, axis, 0, plait_dim(x, axis) % 2);
    const int64_t count = plait_dim(x, 0), rows = plait_dim(x, 1) / 2,
                  columns = plait_dim(x, 2) / 2, width = plait_dim(x, 3);
    x = plait_reshape(x, PLAIT_SHAPE(count, rows, 2, columns, 2, width));
    x = plait_reshape(plait_permute(x, PLAIT_AXES(0, 1, 3, 4, 2, 5)),
                      PLAIT_SHAPE(count, rows, columns, 4 * width));
    return plait_linear(plait_scope_child(scope, "reduction"), norm(s, scope, "norm", x), 2 * width,
                        PLAIT_LINEAR(.bias = false, .fill = s->o->fill));
}

static plait_tensor stages(const swin *s, plait_scope layers, plait_tensor x,
                           plait_features *features)
{
    const plait_backbone_options *o = s->o;
    const int heads = o->heads                ? o->heads
                      : o->width % HEAD_WIDTH ? 1
                                              : (int)(o->width / HEAD_WIDTH);
    if (!accept_heads(layers, heads, o->width))
        return poisoned(layers);
    drop_schedule drops = drop_schedule_for(o, DEPTHS, STAGES);
    for (int stage = 0; stage < STAGES && plait_valid(x); stage++) {
        const plait_scope scope = numbered_scope(layers, "", stage);
        if (stage > 0)
            x = merge(s, plait_scope_child(scope, "downsample"), x);
        for (int number = 0; number < stage_depth(o, DEPTHS[stage]); number++) {
            const windows w = windows_for(s, x, stage, number % 2);
            x = block(s, numbered_scope(plait_scope_child(scope, "blocks"), "", number), x, &w,
                      heads << stage, next_drop_rate(&drops));
        }
        add_stage(features, channels_first(x));
    }
    return x;
}

static plait_tensor embed(const swin *s, plait_scope parent, plait_tensor images, int patch)
{
    const plait_scope scope = plait_scope_child(parent, "patch_embed");
    plait_tensor x =
        norm(s, scope, "norm", plait_patch_embed(scope, images, patch, s->o->width, NULL));
    if (is_given(s->o->masked))
        x = mask_tokens(parent, x, s->o->masked);
    return plait_reshape(
        x, PLAIT_SHAPE(plait_dim(images, 0), plait_dim(images, 2) / patch, -1, s->o->width));
}

void build_swin_tiny(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                     plait_features *features)
{
    const bool small = o->stem == PLAIT_STEM_SMALL;
    const int patch = o->patch ? o->patch : small ? SMALL_PATCH : LARGE_PATCH;
    if (is_given(o->kept))
        plait_refuse(scope, PLAIT_E_ARGUMENT, "Swin needs every patch, so it takes no `kept`");
    if (!accept_range(scope, PLAIT_E_ARGUMENT, "window", o->window, 0, MAX_WINDOW) ||
        (o->image_size && !accept_patch(scope, patch, o->image_size)))
        return;

    swin s = {.o = o, .window = o->window};
    for (int side = 0; side < SIDES; side++)
        s.cells[side] = (o->image_size ? o->image_size : plait_dim(images, 2 + side)) / patch;
    if (!s.window)
        s.window = small && s.cells[DOWN] % LARGE_WINDOW != 0 ? SMALL_WINDOW : LARGE_WINDOW;

    plait_tensor x = embed(&s, scope, images, patch);
    x = norm(&s, scope, "norm", stages(&s, plait_scope_child(scope, "layers"), x, features));
    pool_cells(features, channels_first(x));
    features->patch = patch;
}
