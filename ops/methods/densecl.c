/* DenseCL (Wang et al., 2021): MoCo, and MoCo again for each cell of the feature map. A cell's key
 * is that of the most similar cell in the other view. */
#include "ops/methods/siamese.h"

static plait_tensor head(const plait_recipe *recipe, plait_scope network, const char *name,
                         plait_tensor x)
{
    return siamese_head(recipe, network, name, x, PLAIT_HEAD(.batch_norm = false));
}

static plait_tensor step(const plait_recipe *recipe, stored_images images)
{
    const plait_tensor views = recipe_views(recipe, images, 2);
    const plait_scope online = moco_online(recipe, images.graph);
    const plait_scope target = plait_scope_copy(online, "target");
    const plait_features f = moco_queries(recipe, online, view_of(views, 0));
    const plait_features g = moco_keys(recipe, target, view_of(views, 1));

    const plait_tensor q = head(recipe, online, "projector", f.pooled);
    const plait_tensor k = head(recipe, target, "projector", g.pooled);
    const plait_tensor global = moco_loss(recipe, "queue", q, k, k);

    const plait_tensor cell_q = head(recipe, online, "dense_projector", f.tokens);
    const plait_tensor cell_k = head(recipe, target, "dense_projector", g.tokens);
    const plait_tensor matched = plait_most_similar(f.tokens, g.tokens, cell_k);
    const plait_tensor dense =
        moco_loss(recipe, "dense_queue", as_matrix(cell_q), as_matrix(matched),
                  plait_flatten(plait_mean(cell_k, PLAIT_AXES(1))));

    const plait_tensor loss =
        lerp(global, dense, plait_like(dense, recipe_real(recipe, "dense_weight")));
    siamese_minimize(recipe, loss, NULL);
    plait_ema(target, PLAIT_EMA(.momentum = recipe->momentum));
    return loss;
}

const method densecl_method = {
    .name = "densecl",
    .about = "MoCo for whole views and for each cell of their feature maps",
    .step = step,
    .small = SMALL_IMAGES(.depth = 3, .projection = 64, .momentum = 0.997),
    .large = LARGE_IMAGES(.optimizer = PLAIT_OPTIMIZER_SGD, .lr = 0.03, .temperature = 0.2,
                          .momentum = 0.999, .augmentation = "moco"),
    .settings = {QUEUE_SETTINGS(1024),
                 BN_GROUPS_SETTINGS,
                 {"dense_weight", "the cells' share of the loss", 0.5, 0.5,
                  REAL(LOSS_WEIGHT, 0, 1)}},
};
