/* The parts of a training step, set up as a recipe says. */
#include <stdio.h>

#include "ops/methods/method.h"

int64_t own_batch(const plait_recipe *recipe, const plait_graph *graph)
{
    return recipe->batch / plait_graph_ranks(graph);
}

int64_t recipe_epoch_steps(const plait_recipe *recipe)
{
    return recipe->image_count > recipe->batch ? recipe->image_count / recipe->batch : 1;
}

/* ---- Inputs and outputs ---- */

stored_images recipe_input(const plait_recipe *recipe, plait_graph *graph, int64_t count)
{
    const plait_shape shape = PLAIT_SHAPE(count, recipe->channels, recipe->height, recipe->width);
    return recipe_sized(recipe, plait_input(graph, "images", PLAIT_U8, shape));
}

stored_images recipe_sized(const plait_recipe *recipe, plait_tensor pixels)
{
    stored_images images = {pixels.graph, .pixels = pixels};
    if (recipe->mixed_sizes)
        images.sizes =
            plait_input(pixels.graph, "sizes", PLAIT_I32, PLAIT_SHAPE(plait_dim(pixels, 0), 2));
    return images;
}

plait_tensor recipe_labels(const plait_recipe *recipe, plait_graph *graph)
{
    return plait_input(graph, "labels", PLAIT_I32, PLAIT_SHAPE(own_batch(recipe, graph)));
}

plait_tensor recipe_indices(const plait_recipe *recipe, plait_graph *graph)
{
    return plait_input(graph, "indices", PLAIT_I64, PLAIT_SHAPE(own_batch(recipe, graph)));
}

plait_tensor recipe_expose(const plait_recipe *recipe, const char *name, plait_tensor x)
{
    if (recipe->expose)
        plait_output(x, name);
    return x;
}

void recipe_report(const char *metric, plait_tensor x)
{
    plait_output(plait_reshape(plait_cast(x, PLAIT_F64), PLAIT_SCALAR), metric);
}

/* ---- Views ---- */

/* For views of `side` pixels, or of the image's own size if that is 0. */
static plait_augment_options augmentation(const plait_recipe *r, stored_images images,
                                          const char *policy, int64_t side)
{
    plait_augment_options o = *PLAIT_AUGMENT();
    accept_status(
        plait_scope_root(images.graph),
        plait_augment_policy(policy, side ? side : r->height, side ? side : r->width, &o));
    o.dtype = plait_recipe_dtype(r);
    o.sizes = images.sizes;
    o.height = o.width = side;
    o.min_area = r->min_area;
    o.flip = r->flip;
    o.brightness = o.contrast = r->jitter;
    if (r->jitter == 0 || o.jitter == 0) /* the probability */
        o.jitter = r->jitter > 0;
    o.mean = *r->mean;
    o.std = *r->std;
    if (r->channels == LENGTH_OF(r->mean)) {
        o.means = r->mean;
        o.stds = r->std;
    }
    return o;
}

plait_augment_options recipe_augmentation(const plait_recipe *recipe, stored_images images)
{
    return augmentation(recipe, images, recipe->augmentation, recipe->crop);
}

plait_tensor recipe_clean_view(const plait_recipe *recipe, stored_images images)
{
    const plait_augment_options options = recipe_augmentation(recipe, images);
    return plait_clean_view(images.pixels, &options);
}

plait_tensor recipe_views(const plait_recipe *recipe, stored_images images, int views)
{
    const plait_augment_options options = recipe_augmentation(recipe, images);
    return recipe_expose(recipe, "views", plait_augment(images.pixels, views, &options));
}

/* "dino-local" for "dino"; a policy without such a twin serves local views too. */
static const char *local_policy(const char *policy)
{
    char twin[64];
    size_t position;
    (void)snprintf(twin, sizeof twin, "%s-local", policy ? policy : "");
    const bool found = find_name("policy", twin, plait_policy_name, &position) == PLAIT_OK;
    return found ? plait_policy_name(position) : policy;
}

plait_tensor recipe_local_views(const plait_recipe *recipe, stored_images images)
{
    const plait_recipe *r = recipe;
    if (!r->local_views)
        return (plait_tensor){0};
    plait_augment_options options =
        augmentation(r, images, local_policy(r->augmentation), r->local_crop);
    options.min_area = r->local_area;
    options.max_area = r->min_area;
    return recipe_expose(r, "local_views",
                         plait_augment(images.pixels, (int)r->local_views, &options));
}

/* ---- Networks ---- */

plait_scope recipe_online(const plait_recipe *recipe, plait_graph *graph, int views)
{
    const plait_scope online = plait_scope_new(graph, "online");
    plait_scope_set(online, PLAIT_SCOPE_VIEWS, views);
    plait_scope_set(online, PLAIT_SCOPE_APART, !recipe->joint_statistics);
    return online;
}

plait_backbone_options recipe_backbone(const plait_recipe *recipe)
{
    const plait_recipe *r = recipe;
    const int64_t side = r->crop ? r->crop : r->height < r->width ? r->height : r->width;
    const bool gelu = recipe_chose(r, "activation", "gelu");
    return *PLAIT_BACKBONE(.stem = r->stem, .image_size = side, .width = r->embed_dim,
                           .depth = (int)r->depth, .heads = (int)r->heads, .patch = (int)r->patch,
                           .drop_path = r->drop_path, .layer_scale = r->layer_scale,
                           .registers = (int)r->registers, .positions = r->positions,
                           .activation = gelu ? PLAIT_ACTIVATION_GELU : PLAIT_ACTIVATION_NONE);
}

plait_tensor recipe_encode(const plait_recipe *recipe, plait_scope network, plait_tensor views,
                           const plait_backbone_options *options)
{
    const plait_backbone_options usual = recipe_backbone(recipe);
    return plait_backbone(plait_scope_child(network, "encoder"), recipe->backbone, views,
                          options ? options : &usual);
}

plait_features recipe_features(const plait_recipe *recipe, plait_scope network, plait_tensor views,
                               const plait_backbone_options *options)
{
    const plait_backbone_options usual = recipe_backbone(recipe);
    plait_features features = {.size = sizeof features};
    plait_backbone_features(plait_scope_child(network, "encoder"), recipe->backbone, views,
                            options ? options : &usual, &features);
    return features;
}

plait_tensor recipe_head(const plait_recipe *recipe, plait_scope network, const char *name,
                         plait_tensor x)
{
    const plait_head_options *plain = PLAIT_HEAD(.batch_norm = false, .fill = PLAIT_FILL_KAIMING);
    return plait_head(plait_scope_child(network, name), x, recipe->hidden, recipe->projection,
                      recipe_flag(recipe, "plain_heads") ? plain : NULL);
}

plait_tensor recipe_project(const plait_recipe *recipe, plait_scope network, plait_tensor views)
{
    return recipe_head(recipe, network, "projector", recipe_encode(recipe, network, views, NULL));
}

plait_tensor recipe_encode_clean(const plait_recipe *recipe, stored_images images, bool training)
{
    const method *m = method_of(recipe);
    const plait_scope online = recipe_online(recipe, images.graph, 1);
    plait_scope_set(online, PLAIT_SCOPE_TRAINING, training);
    const plait_scope network = m->keeps_target ? plait_scope_copy(online, "target") : online;

    plait_backbone_options options = recipe_backbone(recipe);
    options.batch_norm = PLAIT_BATCH_NORM(.momentum = 1);
    options.drop_path = 0;
    method_encode *encode = m->encode ? m->encode : recipe_encode;
    return encode(recipe, network, recipe_clean_view(recipe, images), &options);
}

/* ---- Updates ---- */

plait_optimizer recipe_optimizer(const plait_recipe *recipe, plait_graph *graph)
{
    const plait_recipe *r = recipe;
    const int64_t warmup =
        r->warmup_steps ? r->warmup_steps : (int64_t)(r->warmup * fmin((double)r->steps, 0x1p62));
    const plait_tensor schedule =
        plait_schedule(graph, PLAIT_SCHEDULE(.steps = r->steps, .warmup = warmup));
    return *PLAIT_OPTIMIZER(.kind = r->optimizer, .lr = r->lr, .schedule = schedule,
                            .weight_decay = r->weight_decay, .check_gradients = r->check_gradients,
                            .accumulate = (int)r->accumulate);
}

void recipe_minimize(const plait_recipe *recipe, plait_tensor loss)
{
    const plait_optimizer optimizer = recipe_optimizer(recipe, loss.graph);
    plait_minimize(loss, &optimizer);
}

void recipe_ema(const plait_recipe *recipe, plait_scope target)
{
    const plait_tensor schedule =
        plait_schedule(target.graph, PLAIT_SCHEDULE(.steps = recipe->steps));
    plait_ema(target, PLAIT_EMA(.momentum = recipe->momentum, .schedule = schedule));
}
