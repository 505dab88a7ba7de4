#include "ops/methods/masked.h"

#include <inttypes.h>

/* It suits a narrow transformer as well as a wide one, which a fixed deviation does not. */
static const plait_fill FILL = PLAIT_FILL_XAVIER;

/* The encoder's patches, from a graph of its own so that the step's holds only what it uses. */
static void find_patches(masked_step *s)
{
    plait_graph *graph = plait_graph_new_with(plait_graph_allocator(s->online.graph));
    const plait_tensor views =
        plait_input(graph, "views", plait_dtype_of(s->views), plait_shape_of(s->views));
    const plait_scope online = recipe_online(s->recipe, graph, 1);
    const plait_features features = recipe_features(s->recipe, online, views, NULL);
    s->patch = features.patch;
    s->merges = rank_of(*features.stages) != rank_of(features.tokens);
    accept_status(plait_scope_root(s->online.graph), plait_graph_status(graph));
    plait_graph_free(graph);
}

masked_step masked_start(const plait_recipe *recipe, stored_images images)
{
    masked_step s = {.recipe = recipe,
                     .online = recipe_online(recipe, images.graph, 1),
                     .draws = plait_scope_new(images.graph, "mask"),
                     .views = recipe_views(recipe, images, 1),
                     .backbone = recipe_backbone(recipe)};
    s.backbone.fill = FILL;
    find_patches(&s);
    if (!s.patch) {
        plait_refuse(s.online, PLAIT_E_ARGUMENT,
                     "backbone is \"%s\", but %s needs one with patches, such as vit-tiny",
                     recipe->backbone, recipe->method);
        s.patch = 1;
    }
    s.grid = (plait_patch_grid){1, plait_dim(s.views, 0), plait_dim(s.views, 2) / s.patch,
                                plait_dim(s.views, 3) / s.patch};
    return s;
}

masked_step masked_start_vit(const plait_recipe *recipe, stored_images images)
{
    const masked_step s = masked_start(recipe, images);
    if (s.merges)
        plait_refuse(s.online, PLAIT_E_ARGUMENT, "backbone is \"%s\", but %s needs a ViT",
                     recipe->backbone, recipe->method);
    return s;
}

/* ---- Encoders ---- */

plait_features encode_masked(const masked_step *s, plait_tensor masked)
{
    plait_backbone_options options = s->backbone;
    options.masked = masked;
    return recipe_features(s->recipe, s->online, s->views, &options);
}

plait_features encode_kept(const masked_step *s, plait_tensor kept)
{
    plait_backbone_options options = s->backbone;
    options.kept = kept;
    return recipe_features(s->recipe, s->online, s->views, &options);
}

plait_features encode_whole(const masked_step *s, plait_scope *target)
{
    *target = plait_scope_copy(s->online, "target");
    plait_scope_set(*target, PLAIT_SCOPE_TRAINING, false);
    return recipe_features(s->recipe, *target, s->views, &s->backbone);
}

plait_tensor encode_mean(const plait_recipe *recipe, plait_scope network, plait_tensor views,
                         const plait_backbone_options *options)
{
    plait_backbone_options mean = options ? *options : recipe_backbone(recipe);
    mean.fill = FILL;
    mean.mean_pooling = true;
    return recipe_encode(recipe, network, views, &mean);
}

/* ---- Masks ---- */

int64_t blocks_hide(const masked_step *s)
{
    return llround(recipe_real(s->recipe, "mask_ratio") * (double)(s->grid.rows * s->grid.columns));
}

plait_tensor draw_blocks(const masked_step *s)
{
    if (blocks_hide(s) < 1)
        return plait_refuse(s->draws, PLAIT_E_MASK_RATIO,
                            "mask_ratio is %.15g, but must hide some of the %" PRId64 " patches",
                            recipe_real(s->recipe, "mask_ratio"), s->grid.rows * s->grid.columns);
    const plait_mask_blocks_options *blocks =
        PLAIT_MASK_BLOCKS(.ratio = recipe_real(s->recipe, "mask_ratio"),
                          .min_block = recipe_real(s->recipe, "min_block"));
    return recipe_expose(s->recipe, "mask", plait_mask_blocks(s->draws, s->grid, blocks));
}

/* ---- Predicting ---- */

plait_tensor linear_head(const masked_step *s, plait_tensor x, int64_t width)
{
    return plait_linear(plait_scope_child(s->online, "head"), x, width,
                        PLAIT_LINEAR(.fill = PLAIT_FILL_NORMAL));
}

/* Attention knows no order, so the wanted patches go first, and the last block computes no more. */
plait_tensor decode(const masked_step *s, const char *name, plait_tensor context, plait_tensor kept,
                    plait_tensor wanted, int64_t width)
{
    const plait_scope scope = plait_scope_child(s->online, name);
    const int64_t inner = recipe_whole(s->recipe, "decoder_width");
    const plait_linear_options *linear = PLAIT_LINEAR(.fill = FILL);
    const plait_tensor positions =
        new_axis(plait_sincos(scope, s->grid.rows, s->grid.columns, inner,
                              PLAIT_SINCOS(.dtype = plait_dtype_of(context))),
                 0);
    const int64_t leading = plait_dim(context, 1) - plait_dim(kept, 1);
    const plait_tensor known =
        plait_add(plait_linear(plait_scope_child(scope, "embed"), context, inner, linear),
                  plait_pad(pick_tokens(positions, kept), 1, leading, 0));
    const plait_tensor unknown =
        plait_add(mask_token(scope, known), pick_tokens(positions, wanted));
    const plait_tensor present = is_token(plait_concat(wanted, plait_pad(kept, 1, leading, 0), 1));

    const plait_tensor decoded = plait_transformer(
        scope, plait_concat(unknown, known, 1), (int)recipe_whole(s->recipe, "decoder_depth"),
        (int)recipe_whole(s->recipe, "decoder_heads"),
        PLAIT_TRANSFORMER_BLOCK(.fill = FILL, .present = present, .results = plait_dim(wanted, 1)));
    return plait_linear(plait_scope_child(scope, "head"), decoded, width, linear);
}
