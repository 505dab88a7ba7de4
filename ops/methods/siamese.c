#include "ops/methods/siamese.h"

#include <inttypes.h>

plait_tensor view_of(plait_tensor paired, int view)
{
    const int64_t count = plait_dim(paired, 0) / 2;
    return plait_slice(paired, 0, view * count, (view + 1) * count, 1);
}

plait_tensor siamese_head(const plait_recipe *recipe, plait_scope network, const char *name,
                          plait_tensor x, const plait_head_options *options)
{
    return plait_head(plait_scope_child(network, name), x, recipe->hidden, recipe->projection,
                      options);
}

void siamese_minimize(const plait_recipe *recipe, plait_tensor loss,
                      const plait_parameter_group *group)
{
    plait_optimizer optimizer = recipe_optimizer(recipe, loss.graph);
    optimizer.decay_all = optimizer.kind == PLAIT_OPTIMIZER_SGD;
    optimizer.decayed_norm = recipe_flag(recipe, "decayed_norm");
    optimizer.groups = group;
    optimizer.group_count = group != NULL;
    plait_minimize(loss, &optimizer);
}

/* ---- MoCo ---- */

plait_scope moco_online(const plait_recipe *recipe, plait_graph *graph)
{
    int groups = recipe->joint_statistics ? 1 : (int)recipe_whole(recipe, "bn_groups");
    while (groups > 1 && (recipe->batch % groups || recipe->batch / groups < 2))
        groups--;
    if (own_batch(recipe, graph) % groups)
        plait_refuse(plait_scope_root(graph), PLAIT_E_BATCH,
                     "a rank's share of the batch is %" PRId64 ", but must be a multiple of the %d "
                     "BatchNorm groups; raise batch, or lower bn_groups",
                     own_batch(recipe, graph), groups);
    return recipe_online(recipe, graph, groups);
}

/* Deals the samples in turn into `piles`, and stacks those. A sample's pile follows from its place
 * in the whole batch, however that is shared among processes. */
static plait_tensor deal(plait_tensor x, int64_t piles)
{
    const plait_tensor rounds = plait_reshape(x, PLAIT_SHAPE(plait_dim(x, 0) / piles, piles, -1));
    return plait_reshape(plait_permute(rounds, PLAIT_AXES(1, 0, 2)), plait_shape_of(x));
}

/* Sample i becomes sample order[i]. The order is of the whole batch, or of this rank's share. */
static plait_tensor reorder(plait_tensor x, plait_tensor order)
{
    plait_tensor rows = plait_flatten(x);
    if (plait_dim(order, 0) == whole_dim(x, 0)) {
        order = plait_gather(order, 0, plait_batch_index(x.graph, plait_dim(x, 0)));
        rows = plait_batch_gather(rows, 0);
    }
    return plait_reshape(plait_gather(rows, 0, plait_reshape(order, PLAIT_SHAPE(-1, 1))),
                         plait_shape_of(x));
}

/* An order that shuffles each round of the deal by itself. Every sample is still as likely to join
 * one pile as another, and none leaves its rank. */
static plait_tensor shuffle_rounds(plait_scope scope, int64_t count, int64_t piles)
{
    const plait_tensor keys = plait_random_bits(scope, plait_batch_index(scope.graph, count));
    const plait_tensor within = plait_sorted_places(plait_reshape(keys, PLAIT_SHAPE(-1, piles)), 1);
    const plait_tensor round = plait_iota(scope.graph, plait_dtype_of(within), count / piles);
    const plait_tensor first = plait_reshape(plait_scale(round, (double)piles), PLAIT_SHAPE(-1, 1));
    return plait_reshape(plait_add(first, within), PLAIT_SHAPE(-1));
}

static int groups_of(plait_scope network, plait_tensor view)
{
    return plait_valid(view) ? plait_scope_get(network, PLAIT_SCOPE_VIEWS) : 1;
}

plait_features moco_queries(const plait_recipe *recipe, plait_scope online, plait_tensor view)
{
    const int groups = groups_of(online, view);
    const plait_features f = recipe_features(recipe, online, deal(view, groups), NULL);
    const int64_t members = plait_dim(view, 0) / groups;
    return (plait_features){.pooled = deal(f.pooled, members), .tokens = deal(f.tokens, members)};
}

plait_features moco_keys(const plait_recipe *recipe, plait_scope target, plait_tensor view)
{
    const plait_scope scope = plait_scope_new(view.graph, "shuffle");
    const plait_tensor order =
        recipe_flag(recipe, "local_shuffle")
            ? shuffle_rounds(scope, plait_dim(view, 0), groups_of(target, view))
            : plait_batch_shuffle(scope, plait_dim(view, 0));
    recipe_expose(recipe, "shuffle", order);
    const plait_features f = moco_queries(recipe, target, reorder(view, order));
    const plait_tensor back = plait_argsort(order, 0);
    return (plait_features){.pooled = reorder(f.pooled, back), .tokens = reorder(f.tokens, back)};
}

plait_tensor moco_loss(const plait_recipe *recipe, const char *queue, plait_tensor queries,
                       plait_tensor keys, plait_tensor newcomers)
{
    const plait_scope scope = plait_scope_new(queries.graph, queue);
    const int64_t capacity = recipe_whole(recipe, "queue");
    const bool empty = recipe_flag(recipe, "empty_queue");
    const plait_tensor held =
        plait_queue(scope, plait_l2_normalize(newcomers), capacity, PLAIT_QUEUE(.empty = empty));
    const plait_tensor filled = empty ? plait_queue_filled(scope, capacity) : (plait_tensor){0};
    return plait_moco_loss(queries, keys, held,
                           PLAIT_MOCO_LOSS(.temperature = recipe->temperature, .filled = filled));
}
