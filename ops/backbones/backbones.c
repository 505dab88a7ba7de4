/* The backbones, by name. */
#include <string.h>

#include "ops/backbones/backbone.h"
#include "ops/layers/checks.h"
#include "ops/layers/images.h"

enum { LARGEST_SMALL_IMAGE = 64, MAX_WIDTH = 1 << 16 };

typedef struct {
    const char *name;
    backbone_builder *build;
    int width, depth, heads, patch; /* its own; where one is 0, the builder chooses */
    bool takes_masks;
} backbone;

static const backbone backbones[] = {
    {"mlp", build_mlp, .width = 512, .depth = 2},
    {"tiny-conv", build_tiny_conv, .width = 16, .depth = 4},
    {"resnet18", build_resnet18, .width = 64},
    {"resnet34", build_resnet34, .width = 64},
    {"resnet50", build_resnet50, .width = 64},
    {"convnext-tiny", build_convnext_tiny, .width = 96},
    {"efficientnetv2-s", build_efficientnetv2_s, .width = 24},
    {"mobilenet", build_mobilenet, .width = 32},
    {"vit-tiny", build_vit, .width = 192, .depth = 12, .heads = 3, .takes_masks = true},
    {"vit-small", build_vit, .width = 384, .depth = 12, .heads = 6, .takes_masks = true},
    {"vit-base", build_vit, .width = 768, .depth = 12, .heads = 12, .takes_masks = true},
    {"swin-tiny", build_swin_tiny, .width = 96, .takes_masks = true},
    {"clip-vit-tiny", build_clip_vit, .width = 192, .depth = 12, .heads = 3, .takes_masks = true},
    {"clip-vit-b32", build_clip_vit, 768, 12, 12, .patch = 32, .takes_masks = true},
    {"clip-vit-b16", build_clip_vit, 768, 12, 12, .patch = 16, .takes_masks = true},
    {"clip-vit-l14", build_clip_vit, 1024, 24, 16, .patch = 14, .takes_masks = true},
};

const char *plait_backbone_name(size_t position)
{
    return position < LENGTH_OF(backbones) ? backbones[position].name : NULL;
}

/* All zeros if there is none. */
static backbone backbone_named(const char *name)
{
    for (size_t i = 0; name && i < LENGTH_OF(backbones); i++)
        if (strcmp(name, backbones[i].name) == 0)
            return backbones[i];
    return (backbone){0};
}

bool is_clip_vit(const char *name)
{
    return backbone_named(name).build == build_clip_vit;
}

plait_backbone_options with_named_sizes(const char *name, plait_backbone_options o)
{
    const backbone b = backbone_named(name);
    o.width = o.width ? o.width : b.width;
    o.depth = o.depth ? o.depth : b.depth;
    o.heads = o.heads ? o.heads : b.heads;
    o.patch = o.patch || o.stem == PLAIT_STEM_SMALL ? o.patch : b.patch;
    return o;
}

plait_tensor add_stage(plait_features *features, plait_tensor x)
{
    if (features->stage_count == PLAIT_MAX_STAGES)
        return plait_refuse(plait_scope_of(x), PLAIT_E_LIMIT, "a backbone has at most %d stages",
                            PLAIT_MAX_STAGES);
    return features->stages[features->stage_count++] = x;
}

void set_cells(plait_features *features, plait_tensor map)
{
    features->rows = plait_dim(map, 2);
    features->columns = plait_dim(map, 3);
    features->tokens =
        plait_reshape(channels_last(map), PLAIT_SHAPE(plait_dim(map, 0), -1, plait_dim(map, 1)));
}

void pool_cells(plait_features *features, plait_tensor map)
{
    set_cells(features, map);
    features->pooled = plait_flatten(plait_mean(map, PLAIT_AXES(2, 3)));
}

drop_schedule drop_schedule_for(const plait_backbone_options *o, const int *depths, int stages)
{
    drop_schedule drops = {.last = o->drop_path};
    for (int stage = 0; stage < stages; stage++)
        drops.blocks += stage_depth(o, depths[stage]);
    return drops;
}

double next_drop_rate(drop_schedule *drops)
{
    const int block = drops->block++;
    return block ? drops->last * ((double)block / (drops->blocks - 1)) : 0;
}

static bool accept_settings(plait_scope scope, const backbone *b, const plait_backbone_options *o)
{
    if (!b->takes_masks && (is_given(o->masked) || is_given(o->kept)))
        return REFUSE(scope, PLAIT_E_ARGUMENT, "%s has no patches to mask or to keep", b->name);
    return accept_range(scope, PLAIT_E_ARGUMENT, "stem", o->stem, 0, PLAIT_STEM_LARGE) &&
           accept_at_least(scope, PLAIT_E_IMAGE_SIZE, "image_size", (double)o->image_size, 0) &&
           accept_range(scope, PLAIT_E_FEATURE_DIM, "width", (double)o->width, 0, MAX_WIDTH) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "depth", o->depth, 0, PLAIT_MAX_STAGES) &&
           accept_at_least(scope, PLAIT_E_HEAD_COUNT, "heads", o->heads, 0) &&
           accept_at_least(scope, PLAIT_E_PATCH_SIZE, "patch", o->patch, 0) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "activation", o->activation, 0,
                        PLAIT_ACTIVATION_HARDSWISH) &&
           accept_drop_rate(scope, "drop_path", o->drop_path) &&
           accept_at_least(scope, PLAIT_E_ARGUMENT, "layer_scale", o->layer_scale, 0);
}

static plait_stem stem_for(plait_tensor images, int64_t image_size)
{
    const int64_t height = plait_dim(images, 2), width = plait_dim(images, 3);
    const int64_t side = image_size ? image_size : height > width ? height : width;
    return side <= LARGEST_SMALL_IMAGE ? PLAIT_STEM_SMALL : PLAIT_STEM_LARGE;
}

static void build(plait_scope scope, const backbone *b, plait_tensor images,
                  plait_backbone_options o, plait_features *features)
{
    o.stem = o.stem == PLAIT_STEM_AUTO ? stem_for(images, o.image_size) : o.stem;
    o = with_named_sizes(b->name, o);
    b->build(scope, images, &o, features);
}

void plait_backbone_features(plait_scope scope, const char *name, plait_tensor images,
                             const plait_backbone_options *options, plait_features *features)
{
    plait_features found = {.size = sizeof found};
    plait_backbone_options o = *PLAIT_BACKBONE();
    size_t position = 0;
    if (accept_options(scope, &o, options) &&
        accept_status(scope, find_name("backbone", name, plait_backbone_name, &position)) &&
        accept_floats(scope, "the input", images, 4, 4) &&
        accept_settings(scope, &backbones[position], &o))
        build(scope, &backbones[position], images, o, &found);
    if (!plait_valid(found.pooled))
        found = (plait_features){
            .size = sizeof found, .pooled = poisoned(scope), .tokens = poisoned(scope)};
    accept_status(scope, give_struct("features", features, &found));
}

plait_tensor plait_backbone(plait_scope scope, const char *name, plait_tensor images,
                            const plait_backbone_options *options)
{
    plait_features features = {.size = sizeof features};
    plait_backbone_features(scope, name, images, options, &features);
    return features.pooled;
}
