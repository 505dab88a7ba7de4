/* The methods by name, and their default settings. */
#include <string.h>

#include "ops/methods/method.h"

static const struct {
    const char *name;
    method_step *step;
    const char *backbone; /* the usual one */
} methods[] = {
    {"byol", byol_step, "tiny-conv"},
    {"simclr", simclr_step, "tiny-conv"},
};

/* For short runs on images like Fashion-MNIST's, whose mean and deviation these are. */
static const plait_recipe small_images = {
    .size = sizeof small_images,
    .dtype = PLAIT_F32,
    .batch = 256,
    .channels = 1,
    .height = 28,
    .width = 28,
    .optimizer = PLAIT_OPTIMIZER_ADAMW,
    .lr = 1e-3,
    .weight_decay = 1e-4,
    .hidden = 1024,
    .projection = 128,
    .temperature = 0.1,
    .momentum = 0.99,
    .min_area = 0.4,
    .flip = 0.5,
    .jitter = 0.4,
    .mean = 0.2860,
    .std = 0.3530,
};

/* Backbones that do better with other settings. */
static const struct {
    const char *backbone;
    int64_t hidden;
    double lr;
} tunings[] = {
    {"tiny-conv", 256, 3e-3},
};

const char *plait_method_name(size_t position)
{
    return position < LENGTH_OF(methods) ? methods[position].name : NULL;
}

static plait_status find_defaults(const char *method, const char *backbone, plait_recipe *recipe)
{
    size_t m = 0, b = 0;
    plait_status status = find_name("method", method, plait_method_name, &m);
    if (status == PLAIT_OK)
        status = find_name("backbone", backbone ? backbone : methods[m].backbone,
                           plait_backbone_name, &b);
    if (status != PLAIT_OK)
        return status;
    *recipe = small_images;
    recipe->method = methods[m].name;
    recipe->backbone = plait_backbone_name(b);
    for (size_t i = 0; i < LENGTH_OF(tunings); i++)
        if (strcmp(tunings[i].backbone, recipe->backbone) == 0) {
            recipe->hidden = tunings[i].hidden;
            recipe->lr = tunings[i].lr;
        }
    return PLAIT_OK;
}

static plait_status read_fields(plait_recipe *recipe, const plait_recipe *given)
{
    *recipe = small_images;
    if (!given)
        return plait_fail(PLAIT_E_ARGUMENT, "the recipe is NULL");
    return plait_read_options(recipe, given);
}

plait_status plait_recipe_defaults(const char *method, const char *backbone, plait_recipe *recipe)
{
    plait_recipe defaults;
    plait_status status = read_fields(&defaults, recipe); /* to check its size */
    if (status == PLAIT_OK)
        status = find_defaults(method, backbone, &defaults);
    if (status != PLAIT_OK)
        return status;
    defaults.size = recipe->size;
    memcpy(recipe, &defaults, defaults.size);
    return PLAIT_OK;
}

bool accept_recipe(plait_scope scope, plait_recipe *recipe, const plait_recipe *given)
{
    return accept_status(scope, read_fields(recipe, given)) &&
           accept_at_least(scope, PLAIT_E_EMPTY, "channels", (double)recipe->channels, 1) &&
           accept_at_least(scope, PLAIT_E_IMAGE_SIZE, "height", (double)recipe->height, 1) &&
           accept_at_least(scope, PLAIT_E_IMAGE_SIZE, "width", (double)recipe->width, 1);
}

void plait_recipe_step(plait_graph *graph, const plait_recipe *recipe)
{
    const plait_scope root = plait_scope_root(graph);
    plait_recipe r;
    size_t method = 0;
    if (!accept_recipe(root, &r, recipe) ||
        !accept_status(root, find_name("method", r.method, plait_method_name, &method)) ||
        !accept_at_least(root, PLAIT_E_BATCH, "batch", (double)r.batch, 2) ||
        !accept_at_least(root, PLAIT_E_ARGUMENT, "jitter", r.jitter, 0) ||
        !accept_at_least(root, PLAIT_E_PROJECTION_DIM, "hidden", (double)r.hidden, 1) ||
        !accept_at_least(root, PLAIT_E_PROJECTION_DIM, "projection", (double)r.projection, 1))
        return;
    const plait_tensor loss = methods[method].step(&r, recipe_input(&r, graph, r.batch));
    plait_output(plait_cast(loss, PLAIT_F64), "loss");
}
