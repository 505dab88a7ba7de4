/* SwAV (Caron et al., 2020): share each large crop's batch out evenly among prototypes, and predict
 * that assignment from every other crop. */
#include "ops/methods/crops.h"

/* Unlike DINO's, the stored rows themselves return to length 1, and the gradient is theirs. */
static plait_tensor unit_prototypes(const plait_recipe *recipe, plait_scope scope, plait_tensor z)
{
    const plait_tensor unit = plait_prototypes(scope, z, recipe_whole(recipe, "prototypes"));
    const plait_tensor weight = plait_state(scope, "weight", plait_recipe_dtype(recipe),
                                            plait_shape_of(unit), PLAIT_STATE(.parameter = true));
    plait_assign(weight, unit);
    return plait_add(weight, plait_stop_gradient(plait_sub(unit, weight)));
}

/* Every rank holds the whole queue, and brings its share of the rows. Any past the end are zeros.
 */
static plait_tensor own_rows(plait_tensor all)
{
    const int ranks = plait_graph_ranks(all.graph);
    if (ranks == 1)
        return all;
    const plait_tensor rows = plait_batch_index(all.graph, (plait_dim(all, 0) - 1) / ranks + 1);
    return plait_gather(all, 0, rank_of(all) == 1 ? rows : plait_reshape(rows, PLAIT_SHAPE(-1, 1)));
}

/* The codes [N, K] of a view's features [N, D]. A queue's earlier features join in the balance. */
static plait_tensor assign_codes(const plait_recipe *recipe, plait_scope queue, plait_tensor z,
                                 plait_tensor prototypes)
{
    plait_sinkhorn_options balance = recipe_sinkhorn(recipe, recipe_real(recipe, "epsilon"));
    const int64_t batch = plait_dim(z, 0), capacity = recipe_whole(recipe, "queue");
    if (capacity) {
        const plait_tensor step = plait_step_count(z.graph);
        const plait_tensor due = plait_less_equal(
            plait_like(step, (double)steps_of_epochs(recipe, "queue_delay")), step);
        z = plait_concat(z, own_rows(plait_queue(queue, z, capacity, PLAIT_QUEUE(.empty = true))),
                         0);
        const plait_tensor unused =
            plait_not(plait_and(own_rows(plait_queue_filled(queue, capacity)), due));
        balance.counted = plait_not(plait_pad(unused, 0, batch, 0));
    }
    const plait_tensor scores = plait_matmul(z, plait_transpose(prototypes));
    return plait_slice(plait_sinkhorn(scores, &balance), 0, 0, batch, 1);
}

static plait_tensor step(const plait_recipe *recipe, stored_images images)
{
    const crops views = multi_crop(recipe, images);
    const plait_scope online = recipe_online(recipe, images.graph, 1);
    const plait_tensor large = encode_views(recipe, online, views.globals, NULL).pooled;
    const plait_tensor y =
        join_views(large, encode_views(recipe, online, views.locals, NULL).pooled);
    const plait_tensor z =
        plait_l2_normalize(recipe_head(recipe, network_for(recipe, online, y), "projector", y));
    const plait_scope own = plait_scope_child(online, "prototypes");
    const plait_tensor prototypes = unit_prototypes(recipe, own, z);

    const int64_t batch = own_batch(recipe, z.graph);
    plait_tensor codes = {0};
    for (int view = 0; view < recipe_whole(recipe, "global_views"); view++) {
        const plait_scope queue = numbered_scope(plait_scope_root(z.graph), "queue", view + 1);
        const plait_tensor rows = plait_slice(z, 0, view * batch, (view + 1) * batch, 1);
        const plait_tensor more = assign_codes(recipe, queue, rows, prototypes);
        codes = view ? plait_concat(codes, more, 0) : more;
    }
    const plait_tensor targets = split_views(recipe, plait_matmul(codes, prototypes));
    const plait_tensor loss =
        plait_multi_crop_loss(split_views(recipe, z), prototypes, targets, recipe->temperature);

    const plait_parameter_group group =
        PLAIT_PARAMETER_GROUP(own, .frozen_steps = steps_of_epochs(recipe, "frozen_epochs"));
    plait_optimizer optimizer = recipe_optimizer(recipe, z.graph);
    optimizer.groups = &group;
    optimizer.group_count = 1;
    plait_minimize(loss, &optimizer);
    return loss;
}

const method swav_method = {
    .name = "swav",
    .about = "predict another crop's balanced assignment to prototypes",
    .step = step,
    .small = SMALL_IMAGES(.projection = 64),
    .large = LARGE_IMAGES(.optimizer = PLAIT_OPTIMIZER_LARS, .lr = 0.6, .weight_decay = 1e-6,
                          .warmup = 0.0125, .augmentation = "swav", .local_views = 6),
    .lr_per_256 = true,
    .settings =
        {
            GLOBAL_VIEWS_SETTING,
            {"prototypes", "that a batch is shared among", 256, 3000, WHOLE(PROTOTYPES, 2, MOST),
             .share = 0.25},
            {"epsilon", "the temperature of the assignment", 0.05, 0.05, POSITIVE(TEMPERATURE)},
            SINKHORN_SETTINGS,
            {"frozen_epochs", "before the prototypes learn", 0, 1, AT_LEAST(ARGUMENT, 0)},
            {"queue", "earlier features that join a small batch's balance; 0 for none", 0, 0,
             WHOLE(QUEUE_CAPACITY, 0, MOST)},
            {"queue_delay", "epochs before they do", 0, 15, AT_LEAST(ARGUMENT, 0)},
        },
};
