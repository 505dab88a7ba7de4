/* The Vision Transformer (Dosovitskiy et al., 2021). Its tokens are the class token, the registers
 * and the patches, in that order. */
#include "ops/backbones/backbone.h"
#include "ops/layers/transformer.h"

enum { SMALL_PATCH = 4, LARGE_PATCH = 16, MAX_REGISTERS = 1024, TOKEN_AXIS = 1 };

typedef struct {
    double epsilon, class_token_std;
    plait_activation activation;
    bool pre_norm; /* a LayerNorm before the blocks, in place of the patches' bias */
} variant;

static const variant ORIGINAL = {1e-6, 1e-6, PLAIT_ACTIVATION_GELU, .pre_norm = false};
static const variant CLIP = {1e-5, TOKEN_STD, PLAIT_ACTIVATION_QUICK_GELU, .pre_norm = true};

typedef struct {
    int64_t rows, columns;
} grid;

typedef struct {
    plait_scope scope;
    const plait_backbone_options *o;
    variant variant;
    grid cells, table; /* of the input, and of the images that the weights are for */
    int leading;       /* tokens before the patches */
    int placed;        /* those of them that have a position */
} vit;

/* ---- Positions ---- */

/* The table is a state, so that it is exported and can be imported. It is zero until first used. */
static plait_tensor fixed_positions(const vit *v, plait_dtype dtype, plait_shape shape)
{
    const plait_tensor waves = plait_sincos(v->scope, v->table.rows, v->table.columns, v->o->width,
                                            PLAIT_SINCOS(.dtype = dtype));
    const plait_tensor state = plait_state(v->scope, "pos_embed", dtype, shape, NULL);
    const plait_tensor unset =
        plait_equal(plait_reduce_max(plait_abs(state), PLAIT_ALL_AXES), plait_like(state, 0));
    const plait_tensor table = plait_where(unset, plait_pad(waves, 0, v->placed, 0), state);
    plait_assign(state, table);
    return table;
}

static plait_tensor position_table(const vit *v, plait_tensor like)
{
    const plait_shape shape =
        PLAIT_SHAPE(1, v->placed + v->table.rows * v->table.columns, v->o->width);
    return v->o->positions == PLAIT_POSITIONS_SINCOS
               ? fixed_positions(v, plait_dtype_of(like), shape)
               : normal_parameter(v->scope, "pos_embed", like, shape, TOKEN_STD);
}

/* [1, P, D], for the input's patches. */
static plait_tensor patch_positions(const vit *v, plait_tensor table)
{
    const plait_tensor own = plait_slice(table, TOKEN_AXIS, v->placed, plait_dim(table, 1), 1);
    if (v->cells.rows == v->table.rows && v->cells.columns == v->table.columns)
        return own;
    const plait_tensor planes =
        plait_reshape(plait_transpose(own), PLAIT_SHAPE(1, -1, v->table.rows, v->table.columns));
    const plait_tensor resized = plait_resize(
        planes, v->cells.rows, v->cells.columns,
        PLAIT_RESIZE(.mode = PLAIT_RESIZE_BICUBIC, .antialias = v->o->antialias_positions));
    return plait_transpose(plait_reshape(resized, PLAIT_SHAPE(1, v->o->width, -1)));
}

/* ---- Tokens ---- */

static plait_tensor embed_patches(const vit *v, plait_tensor images, int patch)
{
    const plait_backbone_options *o = v->o;
    const plait_scope scope = plait_scope_child(v->scope, "patch_embed");
    const bool bias = !v->variant.pre_norm;
    if (!is_given(o->masked))
        return plait_patch_embed(scope, images, patch, o->width,
                                 PLAIT_PATCH_EMBED(.bias = bias, .kept = o->kept));
    const plait_tensor all = mask_tokens(
        v->scope,
        plait_patch_embed(scope, images, patch, o->width, PLAIT_PATCH_EMBED(.bias = bias)),
        o->masked);
    if (!is_given(o->kept))
        return all;
    return accept_positions(v->scope, "kept", o->kept, all) ? pick_tokens(all, o->kept)
                                                            : poisoned(v->scope);
}

static plait_tensor prepend(plait_tensor shared, plait_tensor x)
{
    const plait_shape each = PLAIT_SHAPE(plait_dim(x, 0), plait_dim(shared, 1), plait_dim(x, 2));
    return plait_concat(plait_broadcast(shared, each), x, TOKEN_AXIS);
}

static plait_tensor first_tokens(const vit *v, plait_tensor patches)
{
    const plait_backbone_options *o = v->o;
    const double std = v->variant.class_token_std;
    const plait_tensor table = position_table(v, patches), positions = patch_positions(v, table);
    plait_tensor x =
        plait_add(patches, is_given(o->kept) ? pick_tokens(positions, o->kept) : positions);
    if (o->registers)
        x = prepend(
            normal_parameter(v->scope, "reg_token", x, PLAIT_SHAPE(1, o->registers, o->width), std),
            x);
    if (!o->class_token)
        return x;
    const plait_tensor token =
        normal_parameter(v->scope, "cls_token", x, PLAIT_SHAPE(1, 1, o->width), std);
    return prepend(v->placed ? plait_add(token, plait_slice(table, TOKEN_AXIS, 0, 1, 1)) : token,
                   x);
}

/* Which tokens are not padding; none if all patches are encoded. */
static plait_tensor present_tokens(const vit *v)
{
    const plait_tensor kept = v->o->kept;
    /* Padding puts a position of 0 in front, which counts as a token. */
    return is_given(kept) ? is_token(plait_pad(kept, TOKEN_AXIS, v->leading, 0)) : kept;
}

static plait_tensor mean_of_patches(plait_tensor patches, plait_tensor kept)
{
    if (!is_given(kept))
        return plait_mean(patches, PLAIT_AXES(TOKEN_AXIS));
    const plait_tensor counts = cast_like(new_axis(is_token(kept), -1), patches);
    return plait_div(plait_sum(plait_mul(patches, counts), PLAIT_AXES(TOKEN_AXIS)),
                     plait_max(plait_sum(counts, PLAIT_AXES(TOKEN_AXIS)), plait_like(counts, 1)));
}

/* ---- The network ---- */

static transformer_block prepare(const vit *v, drop_schedule *drops, plait_tensor x)
{
    const plait_scope scope =
        numbered_scope(plait_scope_child(v->scope, "blocks"), "", drops->block);
    const plait_backbone_options *o = v->o;
    return block_prepare(
        scope, x, o->heads,
        PLAIT_TRANSFORMER_BLOCK(.epsilon = v->variant.epsilon, .activation = v->variant.activation,
                                .layer_scale = o->layer_scale, .drop_path = next_drop_rate(drops),
                                .fill = o->fill, .present = present_tokens(v)));
}

static plait_tensor norm(const vit *v, const char *name, plait_tensor x)
{
    return plait_layer_norm(plait_scope_child(v->scope, name), x,
                            PLAIT_LAYER_NORM(.epsilon = v->variant.epsilon));
}

static void encode(const vit *v, plait_tensor x, plait_features *features)
{
    const plait_backbone_options *o = v->o;
    const int64_t count = plait_dim(x, TOKEN_AXIS);
    drop_schedule drops = {.last = o->drop_path, .blocks = o->depth};
    if (v->variant.pre_norm)
        x = norm(v, "norm_pre", x);
    for (int number = 0; number < o->depth - 1; number++) {
        const transformer_block block = prepare(v, &drops, x);
        x = block_results(&block, 0, count);
        add_stage(features, plait_slice(x, TOKEN_AXIS, v->leading, count, 1));
    }

    /* The last block treats the class token and the patches apart, since few need both. */
    const transformer_block last = prepare(v, &drops, x);
    features->tokens =
        norm(v, "norm", add_stage(features, block_results(&last, v->leading, count)));
    features->pooled = plait_flatten(o->class_token && !o->mean_pooling
                                         ? norm(v, "norm", block_results(&last, 0, 1))
                                         : mean_of_patches(features->tokens, o->kept));
}

static void build(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                  variant own, plait_features *features)
{
    const int patch = o->patch ? o->patch : o->stem == PLAIT_STEM_SMALL ? SMALL_PATCH : LARGE_PATCH;
    if (!accept_range(scope, PLAIT_E_ARGUMENT, "registers", o->registers, 0, MAX_REGISTERS) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "positions", o->positions, 0,
                      PLAIT_POSITIONS_SINCOS) ||
        (o->image_size && !accept_patch(scope, patch, o->image_size)))
        return;

    own.epsilon = o->epsilon != 0 ? o->epsilon : own.epsilon;
    own.activation = o->activation ? o->activation : own.activation;
    /* As in timm, a class token that registers follow has no position of its own. */
    vit v = {scope,
             o,
             own,
             .cells = {plait_dim(images, 2) / patch, plait_dim(images, 3) / patch},
             .leading = o->class_token + o->registers,
             .placed = o->class_token && !o->registers};
    v.table = o->image_size ? (grid){o->image_size / patch, o->image_size / patch} : v.cells;
    const plait_tensor patches = embed_patches(&v, images, patch);
    if (!plait_valid(patches))
        return;
    encode(&v, first_tokens(&v, patches), features);
    features->rows = v.cells.rows;
    features->columns = v.cells.columns;
    features->patch = patch;
}

void build_vit(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
               plait_features *features)
{
    build(scope, images, o, ORIGINAL, features);
}

void build_clip_vit(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                    plait_features *features)
{
    build(scope, images, o, CLIP, features);
}
