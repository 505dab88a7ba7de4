/* The published pipelines, by name. */
#include "ops/support.h"

enum { LARGEST_UNBLURRED = 32 };

typedef void policy(plait_augment_options *o);

static void light(plait_augment_options *o)
{
    (void)o;
}

static void crop_and_flip(plait_augment_options *o)
{
    o->crop = PLAIT_CROP_RESIZED;
    o->min_area = 0.08;
    o->jitter = 0;
}

static void colour(plait_augment_options *o, double strength, double saturation, double hue)
{
    crop_and_flip(o);
    o->jitter = 0.8;
    o->brightness = o->contrast = strength;
    o->saturation = saturation;
    o->hue = hue;
    o->random_order = true;
    o->grey = 0.2;
    o->blur = 0.5;
}

static void simclr(plait_augment_options *o)
{
    colour(o, 0.8, 0.8, 0.2);
}

static void swav(plait_augment_options *o)
{
    simclr(o);
    o->min_area = 0.14;
}

static void swav_local(plait_augment_options *o)
{
    simclr(o);
    o->min_area = 0.05;
    o->max_area = 0.14;
}

static void moco(plait_augment_options *o)
{
    colour(o, 0.4, 0.4, 0.1);
    o->min_area = 0.2;
}

static void byol(plait_augment_options *o)
{
    colour(o, 0.4, 0.2, 0.1);
    o->blur = 1;
    o->asymmetric = true;
    o->second_blur = 0.1;
    o->second_solarize = 0.2;
}

static void dino(plait_augment_options *o)
{
    byol(o);
    o->min_area = 0.4;
}

static void dino_local(plait_augment_options *o)
{
    colour(o, 0.4, 0.2, 0.1);
    o->min_area = 0.05;
    o->max_area = 0.4;
}

static void mae(plait_augment_options *o)
{
    crop_and_flip(o);
    o->min_area = 0.2;
}

static void randaugment(plait_augment_options *o)
{
    crop_and_flip(o);
    o->automatic = PLAIT_AUTO_RANDOM;
}

static void autoaugment(plait_augment_options *o)
{
    crop_and_flip(o);
    o->automatic = PLAIT_AUTO_IMAGENET;
}

static void none(plait_augment_options *o)
{
    o->min_area = o->max_ratio = 1;
    o->flip = o->jitter = 0;
}

static const struct {
    const char *name;
    policy *apply;
} policies[] = {
    {"light", light},
    {"simclr", simclr},
    {"swav", swav},
    {"swav-local", swav_local},
    {"moco", moco},
    {"simsiam", moco},
    {"byol", byol},
    {"dino", dino},
    {"dino-local", dino_local},
    {"mae", mae},
    {"crop-flip", crop_and_flip},
    {"randaugment", randaugment},
    {"autoaugment", autoaugment},
    {"none", none},
};

const char *plait_policy_name(size_t position)
{
    return position < LENGTH_OF(policies) ? policies[position].name : NULL;
}

plait_status plait_augment_policy(const char *name, int64_t height, int64_t width,
                                  plait_augment_options *options)
{
    size_t position = 0;
    const plait_status status = find_name("the policy", name, plait_policy_name, &position);
    if (status != PLAIT_OK)
        return status;
    if (height < 1 || width < 1)
        return plait_fail(PLAIT_E_IMAGE_SIZE,
                          "the views are %lld x %lld, but must be at least 1 x 1",
                          (long long)height, (long long)width);
    plait_augment_options o = *PLAIT_AUGMENT(.height = height, .width = width);
    policies[position].apply(&o);
    if (height <= LARGEST_UNBLURRED || width <= LARGEST_UNBLURRED)
        o.blur = o.second_blur = 0;
    return give_struct("options", options, &o);
}
