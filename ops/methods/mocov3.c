/* MoCo v3 (Chen et al., 2021): from each view, predict which of the batch's keys, from a moving
 * average, is the other view's. */
#include "ops/methods/siamese.h"

static plait_tensor project(const plait_recipe *recipe, plait_scope network, plait_tensor views)
{
    return siamese_head(recipe, network, "projector", recipe_encode(recipe, network, views, NULL),
                        PLAIT_HEAD(.layers = 3, .ending = PLAIT_ENDING_NORM));
}

static bool has_state(plait_scope scope)
{
    plait_state_info state = {.size = sizeof state};
    return plait_scope_next_state(scope, &(size_t){0}, &state);
}

static plait_tensor step(const plait_recipe *recipe, stored_images images)
{
    const plait_tensor views = recipe_views(recipe, images, 2);
    const plait_scope online = recipe_online(recipe, images.graph, 2);
    const plait_scope target = plait_scope_copy(online, "target");

    const plait_tensor q = siamese_head(recipe, online, "predictor", project(recipe, online, views),
                                        PLAIT_HEAD(.ending = PLAIT_ENDING_BARE));
    const plait_tensor k = project(recipe, target, views);
    const plait_tensor loss = plait_mocov3_loss(q, k, recipe->temperature);

    /* A transformer trains more steadily if its patches' projection stays random. */
    const plait_scope patches = plait_scope_child(
        plait_scope_child(plait_scope_child(online, "encoder"), "patch_embed"), "proj");
    siamese_minimize(recipe, loss,
                     has_state(patches) ? &PLAIT_PARAMETER_GROUP(patches, .frozen = true) : NULL);
    recipe_ema(recipe, target);
    return loss;
}

const method mocov3_method = {
    .name = "mocov3",
    .about = "predict which of a moving average's keys is the other view's",
    .step = step,
    .small = SMALL_IMAGES(.temperature = 0.2),
    .large =
        LARGE_IMAGES(.backbone = "vit-small", .positions = PLAIT_POSITIONS_SINCOS, .lr = 1.5e-4,
                     .weight_decay = 0.1, .warmup = 40.0 / 300, .hidden = 4096, .projection = 256,
                     .temperature = 0.2, .momentum = 0.99, .augmentation = "byol"),
    .lr_per_256 = true,
};
