/* Checking a recipe, and training by it. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "ops/methods/feed.h"

plait_status read_recipe(plait_recipe *recipe, const plait_recipe *given)
{
    *recipe = (plait_recipe)SMALL_IMAGES();
    if (!given)
        return plait_fail(PLAIT_E_ARGUMENT, "the recipe is NULL");
    const method *m = NULL;
    plait_status status = plait_read_options(recipe, given);
    if (status == PLAIT_OK)
        status = find_method(recipe->method, &m);
    return status == PLAIT_OK ? complete_settings(m, recipe) : status;
}

plait_dtype plait_recipe_dtype(const plait_recipe *recipe)
{
    return recipe && recipe->precision == PLAIT_PRECISION_F64 ? PLAIT_F64 : PLAIT_F32;
}

/* A size that the API takes as an int. */
static bool accept_size(plait_scope scope, plait_status status, const char *name, int64_t value)
{
    return accept_range(scope, status, name, (double)value, 0, INT_MAX);
}

bool accept_recipe(plait_scope scope, plait_recipe *recipe, const plait_recipe *given)
{
    const plait_recipe *r = recipe;
    return accept_status(scope, read_recipe(recipe, given)) &&
           accept_at_least(scope, PLAIT_E_EMPTY, "channels", (double)r->channels, 1) &&
           accept_at_least(scope, PLAIT_E_IMAGE_SIZE, "height", (double)r->height, 1) &&
           accept_at_least(scope, PLAIT_E_IMAGE_SIZE, "width", (double)r->width, 1) &&
           accept_size(scope, PLAIT_E_IMAGE_SIZE, "crop", r->crop) &&
           accept_size(scope, PLAIT_E_EMBED_DIM, "embed_dim", r->embed_dim) &&
           accept_size(scope, PLAIT_E_ARGUMENT, "depth", r->depth) &&
           accept_size(scope, PLAIT_E_HEAD_COUNT, "heads", r->heads) &&
           accept_size(scope, PLAIT_E_PATCH_SIZE, "patch", r->patch) &&
           accept_size(scope, PLAIT_E_ARGUMENT, "registers", r->registers);
}

/* Augmentation would blame its own options for these. */
static bool accept_local_views(plait_scope scope, const plait_recipe *r)
{
    return accept_range(scope, PLAIT_E_CROP_COUNT, "local_views", (double)r->local_views, 0, 254) &&
           (!r->local_views ||
            (accept_size(scope, PLAIT_E_IMAGE_SIZE, "local_crop", r->local_crop) &&
             accept_positive(scope, PLAIT_E_IMAGE_SIZE, "min_area", r->min_area) &&
             accept_positive(scope, PLAIT_E_IMAGE_SIZE, "local_area", r->local_area) &&
             accept_range(scope, PLAIT_E_IMAGE_SIZE, "local_area", r->local_area, 0, r->min_area)));
}

static bool accept_training(plait_scope scope, const plait_recipe *r)
{
    return accept_at_least(scope, PLAIT_E_BATCH, "batch", (double)r->batch, 2) &&
           accept_at_least(scope, PLAIT_E_EMPTY, "image_count", (double)r->image_count, 1) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "warmup", r->warmup, 0, 1) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "accumulate", (double)r->accumulate, 1, INT_MAX) &&
           accept_at_least(scope, PLAIT_E_ARGUMENT, "jitter", r->jitter, 0) &&
           accept_local_views(scope, r) &&
           accept_at_least(scope, PLAIT_E_PROJECTION_DIM, "hidden", (double)r->hidden, 1) &&
           accept_at_least(scope, PLAIT_E_PROJECTION_DIM, "projection", (double)r->projection, 1) &&
           (!method_of(r)->labelled || accept_range(scope, PLAIT_E_CLASSES, "classes",
                                                    (double)r->classes, 1, PLAIT_MAX_CLASSES));
}

static bool accept_shares(plait_scope scope, const plait_recipe *r)
{
    const int ranks = plait_graph_ranks(scope.graph);
    return r->batch % ranks == 0 ||
           REFUSE(scope, PLAIT_E_BATCH,
                  "batch is %" PRId64 ", but must be a multiple of the number of ranks, %d",
                  r->batch, ranks);
}

static void expose_gradients(plait_tensor loss)
{
    plait_state_info state = {.size = sizeof state};
    for (size_t at = 0; plait_scope_next_state(plait_scope_root(loss.graph), &at, &state);) {
        plait_tensor gradient = {0};
        if (state.trainable)
            plait_grad(loss, &state.tensor, 1, &gradient);
        char name[sizeof "gradient." + PLAIT_MAX_NAME];
        (void)snprintf(name, sizeof name, "gradient.%s", state.name);
        if (plait_valid(gradient))
            plait_output(plait_rank_mean(gradient), name);
    }
}

plait_tensor plait_recipe_step(plait_graph *graph, const plait_recipe *recipe)
{
    const plait_scope root = plait_scope_root(graph);
    plait_recipe r;
    if (!accept_recipe(root, &r, recipe) || !accept_training(root, &r) || !accept_shares(root, &r))
        return poisoned(root);
    plait_graph_set_precision(graph, r.precision);
    const plait_tensor loss =
        method_of(&r)->step(&r, recipe_input(&r, graph, own_batch(&r, graph)));
    recipe_report("loss", loss);
    if (r.expose)
        expose_gradients(loss);
    return loss;
}

static bool accept_count(plait_scope scope, const plait_recipe *r, int64_t count)
{
    return count == r->image_count ||
           REFUSE(scope, PLAIT_E_LENGTH,
                  "there are %" PRId64 " images, but the recipe's image_count is %" PRId64, count,
                  r->image_count);
}

plait_status plait_recipe_start_epoch(const plait_recipe *recipe, plait_store *store,
                                      const plait_image_source *images, int64_t epoch,
                                      const plait_compile_options *options, int64_t *order)
{
    job j = job_start(plait_store_allocator(store));
    plait_recipe r;
    plait_image_source all;
    plait_compile_options o = *PLAIT_COMPILE();
    const bool accepted = accept_options(j.root, &o, options) &&
                          accept_recipe(j.root, &r, recipe) && accept_training(j.root, &r) &&
                          accept_source(&j, &r, &all, images) &&
                          accept_count(j.root, &r, all.count) && job_needs(&j, "store", store) &&
                          job_needs(&j, "order", order) &&
                          accept_at_least(j.root, PLAIT_E_ARGUMENT, "epoch", (double)epoch, 0);
    if (job_agree(&j, o.group) && accepted && method_of(&r)->start_epoch)
        accept_status(j.root, method_of(&r)->start_epoch(&r, store, &o, &all, epoch, order));
    return job_finish(&j);
}
