#include "ops/methods/crops.h"

crops multi_crop(const plait_recipe *recipe, stored_images images)
{
    const int64_t globals = recipe_whole(recipe, "global_views");
    accept_at_least(plait_scope_root(images.graph), PLAIT_E_CROP_COUNT,
                    "global_views + local_views", (double)(globals + recipe->local_views), 2);
    const plait_tensor views = recipe_views(recipe, images, (int)globals);
    return (crops){views, recipe_local_views(recipe, images)};
}

plait_scope network_for(const plait_recipe *recipe, plait_scope network, plait_tensor x)
{
    const int64_t views = plait_dim(x, 0) / own_batch(recipe, network.graph);
    plait_scope_set(network, PLAIT_SCOPE_VIEWS, plait_valid(x) ? (int)views : 1);
    return network;
}

plait_features encode_views(const plait_recipe *recipe, plait_scope network, plait_tensor views,
                            const plait_backbone_options *options)
{
    if (!is_given(views))
        return (plait_features){0};
    return recipe_features(recipe, network_for(recipe, network, views), views, options);
}

plait_tensor join_views(plait_tensor globals, plait_tensor locals)
{
    return is_given(locals) ? plait_concat(globals, locals, 0) : globals;
}

plait_tensor split_views(const plait_recipe *recipe, plait_tensor x)
{
    const plait_shape rows = plait_shape_of(x);
    plait_shape shape = PLAIT_SHAPE(-1, own_batch(recipe, x.graph));
    for (int axis = 1; axis < rows.rank && shape.rank < PLAIT_MAX_AXES; axis++)
        shape.dims[shape.rank++] = rows.dims[axis];
    return plait_reshape(x, shape);
}

plait_sinkhorn_options recipe_sinkhorn(const plait_recipe *recipe, double epsilon)
{
    return *PLAIT_SINKHORN(.epsilon = epsilon,
                           .rounds = (int)recipe_whole(recipe, "sinkhorn_rounds"),
                           .tolerance = recipe_real(recipe, "sinkhorn_tolerance"));
}

int64_t steps_of_epochs(const plait_recipe *recipe, const char *setting)
{
    return (int64_t)fmin(recipe_real(recipe, setting) * (double)recipe_epoch_steps(recipe), 0x1p53);
}
