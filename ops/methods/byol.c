/* BYOL (Grill et al., 2020): from each view, predict a slowly moving network's projection of the
 * other. */
#include "ops/methods/method.h"

plait_tensor byol_step(const plait_recipe *recipe, plait_tensor images)
{
    const plait_tensor views = recipe_views(recipe, images, 2);
    const plait_scope online = recipe_online(recipe, images.graph, 2);
    const plait_scope target = plait_scope_copy(online, "target");

    const plait_tensor p =
        recipe_head(recipe, online, "predictor", recipe_project(recipe, online, views));
    const plait_tensor z = recipe_project(recipe, target, views);
    const plait_tensor loss = plait_byol_loss(p, z);

    recipe_minimize(recipe, loss);
    recipe_ema(recipe, target);
    return loss;
}
