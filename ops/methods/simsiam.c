/* SimSiam (Chen and He, 2021): from each view, predict the same network's projection of the other,
 * which gets no gradient. */
#include "ops/methods/siamese.h"

static plait_tensor step(const plait_recipe *recipe, stored_images images)
{
    const plait_tensor views = recipe_views(recipe, images, 2);
    const plait_scope online = recipe_online(recipe, images.graph, 2);
    const plait_scope predictor = plait_scope_child(online, "predictor");

    const plait_tensor z =
        siamese_head(recipe, online, "projector", recipe_encode(recipe, online, views, NULL),
                     PLAIT_HEAD(.layers = 3, .ending = PLAIT_ENDING_NORM));
    const plait_tensor p =
        plait_head(predictor, z, recipe_whole(recipe, "bottleneck"), recipe->projection, NULL);
    const plait_tensor loss = plait_simsiam_loss(p, z);

    siamese_minimize(recipe, loss, &PLAIT_PARAMETER_GROUP(predictor, .unscheduled = true));
    return loss;
}

const method simsiam_method = {
    .name = "simsiam",
    .about = "predict the same network's projection of the other view",
    .step = step,
    .small = SMALL_IMAGES(.projection = 256),
    .large = LARGE_IMAGES(.optimizer = PLAIT_OPTIMIZER_SGD, .lr = 0.05, .projection = 2048,
                          .augmentation = "simsiam"),
    .lr_per_256 = true,
    .settings = {{"bottleneck", "the predictor's hidden width", 64, 512,
                  WHOLE(PROJECTION_DIM, 1, MOST)}},
};
