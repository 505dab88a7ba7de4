/* A method's defaults, fitted to a backbone and a data set. */
#include <string.h>

#include "ops/backbones/backbone.h"
#include "ops/methods/method.h"

enum { MOST_SMALL_SIDE = 64, CROP_MULTIPLE = 32, USUAL_SIDE = 28, USUAL_PATCH = 4 };

static int64_t shorter_side(const plait_recipe *r)
{
    return r->height < r->width ? r->height : r->width;
}

static int64_t rounded_up(int64_t size, int64_t multiple)
{
    return (size + multiple - 1) / multiple * multiple;
}

bool has_small_images(const plait_recipe *recipe)
{
    return shorter_side(recipe) <= MOST_SMALL_SIDE;
}

/* The sizes in a method's defaults are for its usual backbone. */
static plait_status choose_backbone(plait_recipe *r, const char *name)
{
    if (!name)
        return PLAIT_OK;
    size_t position = 0;
    const plait_status status = find_name("backbone", name, plait_backbone_name, &position);
    if (strcmp(name, r->backbone) != 0)
        r->patch = 0;
    r->backbone = plait_backbone_name(position);
    r->embed_dim = r->depth = r->heads = 0;
    return status;
}

/* A method's patch is for the usual side, and grows with it. A transformer needs whole patches, so
 * other images are resized to a square of them. Gives the side of a patch. */
static int64_t fit_patches(plait_recipe *r)
{
    const int64_t side = shorter_side(r);
    if (r->patch)
        r->patch = (int64_t)fmax(1, round((double)r->patch * (double)side / USUAL_SIDE));
    const int64_t patch = r->patch ? r->patch : USUAL_PATCH;
    const bool transformer = strstr(r->backbone, "vit-") || strstr(r->backbone, "swin-");
    if (transformer && side > patch && (r->height % patch || r->width % patch))
        r->crop = side / patch * patch;
    return patch;
}

static void fit_small_images(plait_recipe *r)
{
    const bool tiny = strcmp(r->backbone, "tiny-conv") == 0;
    if (!r->hidden)
        r->hidden = tiny ? 256 : 1024;
    if (r->lr == 0)
        r->lr = tiny ? 3e-3 : 1e-3;
    const int64_t patch = fit_patches(r);
    if (!r->local_crop) /* four sevenths, in whole patches */
        r->local_crop = rounded_up((shorter_side(r) + 6) / 7 * 4, patch);
}

static void fit_large_images(plait_recipe *r, const method *m)
{
    if (m->lr_per_256)
        r->lr *= (double)r->batch / 256;
    const int64_t side = shorter_side(r) / CROP_MULTIPLE * CROP_MULTIPLE;
    if (side < r->crop) {
        r->local_crop = rounded_up(r->local_crop * side / r->crop, CROP_MULTIPLE);
        r->crop = side;
    }
    const int64_t patch = with_named_sizes(r->backbone, *PLAIT_BACKBONE()).patch;
    if (patch) {
        r->crop = r->crop / patch * patch;
        r->local_crop = rounded_up(r->local_crop, patch);
    }
}

/* The strengths in a method's defaults are for its usual policy. */
static plait_status choose_policy(plait_recipe *r, const char *name)
{
    if (name && strcmp(name, r->augmentation) != 0)
        r->min_area = r->flip = r->jitter = 0;
    size_t position = 0;
    plait_augment_options policy = *PLAIT_AUGMENT();
    plait_status status =
        find_name("augmentation", name ? name : r->augmentation, plait_policy_name, &position);
    r->augmentation = plait_policy_name(position);
    if (status == PLAIT_OK)
        status = plait_augment_policy(r->augmentation, 1, 1, &policy);
    if (r->min_area == 0)
        r->min_area = policy.min_area;
    if (r->flip == 0)
        r->flip = policy.flip;
    if (r->jitter == 0 && policy.jitter > 0)
        r->jitter = policy.brightness;
    return status;
}

/* Unless the method has its own: ImageNet's or CLIP's statistics for colour, and else
 * Fashion-MNIST's. */
static void fit_pixels(plait_recipe *r, const method *m)
{
    static const struct statistics {
        double mean[3], std[3];
    } imagenet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
      clip = {{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}};
    const struct statistics *colour = m->captioned || is_clip_vit(r->backbone) ? &clip : &imagenet;
    for (size_t c = 0; c < LENGTH_OF(colour->mean) && r->std[c] == 0; c++) {
        r->mean[c] = r->channels == 3 ? colour->mean[c] : 0.2860;
        r->std[c] = r->channels == 3 ? colour->std[c] : 0.3530;
    }
}

static plait_status fit(plait_recipe *r, const method *m, const char *backbone, plait_task task)
{
    const plait_recipe sides = {.height = task.height, .width = task.width};
    *r = has_small_images(&sides) ? m->small : m->large;
    r->method = m->name;
    r->batch = task.batch ? task.batch : r->batch;
    r->channels = task.channels;
    r->height = task.height;
    r->width = task.width;
    r->image_count = task.image_count;
    r->classes = task.classes;
    plait_status status = choose_backbone(r, backbone);
    if (status == PLAIT_OK)
        status = choose_policy(r, task.augmentation);
    if (has_small_images(r))
        fit_small_images(r);
    else
        fit_large_images(r, m);
    fit_pixels(r, m);
    return status == PLAIT_OK ? complete_settings(m, r) : status;
}

plait_status plait_recipe_defaults(const char *method_name, const char *backbone,
                                   const plait_task *given, plait_recipe *recipe)
{
    plait_task task = *PLAIT_TASK();
    const method *m = NULL;
    plait_recipe r;
    plait_status status = plait_read_options(&task, given);
    if (status == PLAIT_OK)
        status = find_method(method_name, &m);
    if (status == PLAIT_OK)
        status = fit(&r, m, backbone, task);
    return status == PLAIT_OK ? give_struct("the recipe", recipe, &r) : status;
}
