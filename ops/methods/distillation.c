#include "ops/methods/distillation.h"

/* ---- Heads ---- */

projection dino_project(const plait_recipe *recipe, plait_scope network, const char *name,
                        plait_tensor x)
{
    const plait_scope head = plait_scope_child(network_for(recipe, network, x), name);
    const plait_tensor features =
        plait_dino_head(head, x, recipe->hidden, recipe->projection,
                        PLAIT_DINO_HEAD(.batch_norm = recipe_flag(recipe, "head_norm")));
    const plait_scope own = plait_scope_child(plait_scope_child(network, "prototypes"), name);
    return (projection){features,
                        plait_prototypes(own, features, recipe_whole(recipe, "prototypes"))};
}

/* The teacher's temperature as a share of its last. It moves by equal steps, once an epoch. */
static plait_tensor temperature_schedule(const plait_recipe *recipe, plait_graph *graph)
{
    const int64_t epochs = recipe_whole(recipe, "temperature_epochs");
    if (epochs < 2)
        return (plait_tensor){0};
    const double first = recipe_real(recipe, "first_teacher_temperature") /
                         recipe_real(recipe, "teacher_temperature");
    const plait_tensor step = plait_step_count(graph);
    const plait_tensor epoch =
        plait_div(step, plait_like(step, (double)recipe_epoch_steps(recipe)));
    const plait_tensor done = plait_scale(plait_cast(epoch, PLAIT_F64), 1 / (double)(epochs - 1));
    return affine(plait_clamp(done, 0, 1), 1 - first, first);
}

plait_tensor dino_targets(const plait_recipe *recipe, plait_scope scope, projection teacher,
                          projection student, plait_tensor counted)
{
    plait_dino_loss_options o =
        *PLAIT_DINO_LOSS(.teacher_temperature = recipe_real(recipe, "teacher_temperature"),
                         .schedule = temperature_schedule(recipe, scope.graph));
    if (recipe_chose(recipe, "balance", "sinkhorn")) {
        plait_sinkhorn_options balance = recipe_sinkhorn(recipe, o.teacher_temperature);
        balance.schedule = o.schedule;
        balance.counted = counted;
        o.centre = plait_sinkhorn_centre(teacher.features, teacher.prototypes, &balance);
    } else {
        const double momentum = recipe_real(recipe, "centre_momentum");
        o.centre = plait_centre(scope, teacher.features, teacher.prototypes,
                                PLAIT_CENTRE(.momentum = momentum, .counted = counted));
    }
    return plait_prototype_targets(teacher.features, teacher.prototypes, student.prototypes, &o);
}

/* ---- Steps ---- */

static plait_tensor draw_mask(const plait_recipe *recipe, plait_tensor views,
                              const plait_features *seen)
{
    const plait_scope scope = plait_scope_new(views.graph, "mask");
    const double least = recipe_real(recipe, "min_mask_ratio");
    const double most = recipe_real(recipe, "max_mask_ratio");
    if (seen->rows * seen->patch != plait_dim(views, 2))
        return plait_refuse(
            scope, PLAIT_E_ARGUMENT,
            "backbone is \"%s\", but %s needs a token for each patch, as from a ViT",
            recipe->backbone, recipe->method);
    if (!accept_range(scope, PLAIT_E_MASK_RATIO, "min_mask_ratio", least, 0, most))
        return poisoned(scope);
    const plait_patch_grid grid = {(int)recipe_whole(recipe, "global_views"),
                                   own_batch(recipe, views.graph), seen->rows, seen->columns};
    const plait_mask_blocks_options *blocks =
        PLAIT_MASK_BLOCKS(.ratio = least, .max_ratio = most,
                          .probability = recipe_real(recipe, "mask_probability"));
    return recipe_expose(recipe, "mask", plait_mask_blocks(scope, grid, blocks));
}

void dino_encode(const plait_recipe *recipe, stored_images images, bool masked, distillation *d)
{
    const crops views = multi_crop(recipe, images);
    d->online = recipe_online(recipe, images.graph, 1);
    d->target = plait_scope_copy(d->online, "target");

    plait_backbone_options teaching = recipe_backbone(recipe), learning = teaching;
    teaching.drop_path = 0;
    d->teacher = encode_views(recipe, d->target, views.globals, &teaching);
    d->mask = masked ? draw_mask(recipe, views.globals, &d->teacher) : (plait_tensor){0};
    learning.masked = d->mask;
    d->globals = encode_views(recipe, d->online, views.globals, &learning);
    d->locals = encode_views(recipe, d->online, views.locals, NULL);
}

plait_tensor dino_image_loss(const plait_recipe *recipe, const distillation *d)
{
    const plait_tensor pooled = join_views(d->globals.pooled, d->locals.pooled);
    const projection student = dino_project(recipe, d->online, "projector", pooled);
    const projection teacher = dino_project(recipe, d->target, "projector", d->teacher.pooled);
    const plait_tensor targets = dino_targets(recipe, plait_scope_new(pooled.graph, "image"),
                                              teacher, student, (plait_tensor){0});
    return plait_multi_crop_loss(split_views(recipe, student.features), student.prototypes,
                                 split_views(recipe, targets), recipe->temperature);
}

/* Only as many patches go through the heads as a view can have masked. Others, which have no loss,
 * fill the list up: zeros would distort a head's BatchNorm. */
plait_tensor dino_patch_loss(const plait_recipe *recipe, const distillation *d)
{
    const double most = recipe_real(recipe, "max_mask_ratio") * (double)plait_dim(d->mask, 1);
    const plait_tensor list = plait_mask_list(d->mask, (int64_t)fmax(ceil(most), 1));
    const plait_tensor counted = plait_less_equal(plait_like(list, 0), list);
    const plait_shape column = PLAIT_SHAPE(plait_dim(list, 0), -1, 1);
    const plait_tensor spare = plait_iota(list.graph, PLAIT_I32, plait_dim(list, 1));
    const plait_tensor patches = plait_reshape(plait_where(counted, list, spare), column);

    const char *head = recipe_flag(recipe, "shared_head") ? "projector" : "patch_projector";
    const projection student =
        dino_project(recipe, d->online, head, plait_gather(d->globals.tokens, 1, patches));
    const projection teacher =
        dino_project(recipe, d->target, head, plait_gather(d->teacher.tokens, 1, patches));
    const plait_tensor targets =
        dino_targets(recipe, plait_scope_new(list.graph, "patch"), teacher, student, counted);
    const plait_tensor losses =
        plait_prototype_losses(student.features, student.prototypes, targets, recipe->temperature);

    const plait_tensor weights = plait_reshape(cast_like(counted, losses), column);
    const plait_tensor count = plait_max(plait_sum(weights, PLAIT_AXES(1)), plait_like(losses, 1));
    const plait_tensor each =
        plait_div(plait_sum(plait_mul(losses, weights), PLAIT_AXES(1)), count);
    return plait_scale(plait_batch_mean(each, PLAIT_ALL_AXES), recipe_real(recipe, "patch_weight"));
}

plait_optimizer dino_optimizer(const plait_recipe *recipe, plait_graph *graph)
{
    plait_optimizer optimizer = recipe_optimizer(recipe, graph);
    optimizer.clip_each = recipe_real(recipe, "clip_each");
    optimizer.decay_schedule = plait_schedule(
        graph, PLAIT_SCHEDULE(.to = recipe_real(recipe, "decay_growth"), .steps = recipe->steps));
    return optimizer;
}

void dino_update(const plait_recipe *recipe, const distillation *d, plait_tensor loss)
{
    const plait_parameter_group prototypes =
        PLAIT_PARAMETER_GROUP(plait_scope_child(d->online, "prototypes"),
                              .frozen_steps = steps_of_epochs(recipe, "frozen_epochs"));
    plait_optimizer optimizer = dino_optimizer(recipe, loss.graph);
    optimizer.groups = &prototypes;
    optimizer.group_count = 1;
    plait_minimize(loss, &optimizer);
    recipe_ema(recipe, d->target);
}
