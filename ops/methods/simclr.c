/* SimCLR (Chen et al., 2020): from each view, pick out the other among the rest of the batch. */
#include "ops/methods/method.h"

plait_tensor simclr_step(const plait_recipe *recipe, plait_tensor images)
{
    const plait_tensor views = recipe_views(recipe, images, 2);
    const plait_tensor z = recipe_project(recipe, recipe_online(recipe, images.graph, 2), views);
    const plait_tensor loss = plait_ntxent_loss(z, recipe->temperature);
    recipe_minimize(recipe, loss);
    return loss;
}
