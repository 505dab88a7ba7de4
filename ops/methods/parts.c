/* The parts of a training step, set up as a recipe says. */
#include "ops/methods/method.h"

static plait_augment_options augmentation(const plait_recipe *r)
{
    return *PLAIT_AUGMENT(.dtype = r->dtype, .min_area = r->min_area, .flip = r->flip,
                          .brightness = r->jitter, .contrast = r->jitter, .mean = r->mean,
                          .std = r->std);
}

plait_tensor recipe_input(const plait_recipe *recipe, plait_graph *graph, int64_t count)
{
    return plait_input(graph, "images", PLAIT_U8,
                       PLAIT_SHAPE(count, recipe->channels, recipe->height, recipe->width));
}

plait_tensor recipe_views(const plait_recipe *recipe, plait_tensor images, int views)
{
    const plait_augment_options options = augmentation(recipe);
    return plait_augment(images, views, &options);
}

plait_scope recipe_online(const plait_recipe *recipe, plait_graph *graph, int views)
{
    const plait_scope online = plait_scope_new(graph, "online");
    plait_scope_set(online, PLAIT_SCOPE_VIEWS, recipe->joint_statistics ? 1 : views);
    return online;
}

plait_tensor recipe_encode(const plait_recipe *recipe, plait_scope network, plait_tensor views,
                           const plait_backbone_options *options)
{
    return plait_backbone(plait_scope_child(network, "encoder"), recipe->backbone, views, options);
}

plait_tensor recipe_head(const plait_recipe *recipe, plait_scope network, const char *name,
                         plait_tensor x)
{
    return plait_head(plait_scope_child(network, name), x, recipe->hidden, recipe->projection,
                      NULL);
}

plait_tensor recipe_project(const plait_recipe *recipe, plait_scope network, plait_tensor views)
{
    return recipe_head(recipe, network, "projector", recipe_encode(recipe, network, views, NULL));
}

void recipe_minimize(const plait_recipe *recipe, plait_tensor loss)
{
    const plait_tensor schedule = plait_schedule(
        loss.graph, PLAIT_SCHEDULE(.steps = recipe->steps, .warmup = recipe->warmup_steps));
    plait_minimize(loss, PLAIT_OPTIMIZER(.kind = recipe->optimizer, .lr = recipe->lr,
                                         .schedule = schedule, .weight_decay = recipe->weight_decay,
                                         .strict = recipe->strict));
}

void recipe_ema(const plait_recipe *recipe, plait_scope target)
{
    const plait_tensor schedule =
        plait_schedule(target.graph, PLAIT_SCHEDULE(.steps = recipe->steps));
    plait_ema(target, PLAIT_EMA(.momentum = recipe->momentum, .schedule = schedule));
}

plait_tensor recipe_encode_clean(const plait_recipe *recipe, plait_tensor images, bool training)
{
    const plait_augment_options view = augmentation(recipe);
    const plait_scope online = recipe_online(recipe, images.graph, 1);
    plait_scope_set(online, PLAIT_SCOPE_TRAINING, training);
    return recipe_encode(recipe, online, plait_clean_view(images, &view),
                         PLAIT_BACKBONE(.batch_norm = PLAIT_BATCH_NORM(.momentum = 1)));
}
