/* VICReg (Bardes et al., 2022): two views' features should agree, and within a view each should
 * vary by itself. */
#include "ops/methods/siamese.h"

static plait_tensor step(const plait_recipe *recipe, stored_images images)
{
    const plait_tensor views = recipe_views(recipe, images, 2);
    const plait_scope online = recipe_online(recipe, images.graph, 2);
    const plait_tensor z =
        siamese_head(recipe, online, "projector", recipe_encode(recipe, online, views, NULL),
                     PLAIT_HEAD(.layers = 3, .ending = PLAIT_ENDING_BARE));
    const plait_tensor loss =
        plait_vicreg_loss(view_of(z, 0), view_of(z, 1),
                          PLAIT_VICREG_LOSS(.invariance = recipe_real(recipe, "invariance"),
                                            .variance = recipe_real(recipe, "variance"),
                                            .covariance = recipe_real(recipe, "covariance")));
    siamese_minimize(recipe, loss, NULL);
    return loss;
}

const method vicreg_method = {
    .name = "vicreg",
    .about = "make two views agree, with features that vary and do not covary",
    .step = step,
    .small = SMALL_IMAGES(.projection = 256),
    .large =
        LARGE_IMAGES(.optimizer = PLAIT_OPTIMIZER_LARS, .lr = 0.2, .weight_decay = 1e-6,
                     .warmup = 0.01, .hidden = 8192, .projection = 8192, .augmentation = "byol"),
    .lr_per_256 = true,
    .settings = {{"invariance", "the weight of the views' difference", 25, 25,
                  AT_LEAST(LOSS_WEIGHT, 0)},
                 {"variance", "the weight of deviations below 1", 25, 25, AT_LEAST(LOSS_WEIGHT, 0)},
                 {"covariance", "the weight of covariances", 1, 1, AT_LEAST(LOSS_WEIGHT, 0)},
                 DECAYED_NORM_SETTING},
};
