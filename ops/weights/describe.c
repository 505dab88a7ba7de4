/* Reading a backbone's options off the shapes in its file. */
#include <limits.h>
#include <stdio.h>

#include "ops/backbones/backbone.h"
#include "ops/methods/method.h"
#include "ops/weights/layouts.h"

enum { LARGE_KERNEL = 7, KERNEL_AXIS = 2 };

/* 0 if there is no such tensor or axis. Axes count from the end if negative. */
static int size_under(const plait_store *file, const layout *l, const char *name, int axis)
{
    origin o;
    plait_shape shape;
    if (!find_origin(file, l, name, &o) || plait_store_describe(file, o.names[0], NULL, &shape))
        return 0;
    axis += axis < 0 ? shape.rank : 0;
    return axis >= 0 && axis < shape.rank && shape.dims[axis] <= INT_MAX ? (int)shape.dims[axis]
                                                                         : 0;
}

static int size_in(const plait_store *file, const char *name, int axis)
{
    const layout l = layout_with(file, name);
    return size_under(file, &l, name, axis);
}

static int count_blocks(const plait_store *file, const layout *l, const char *blocks)
{
    for (int count = 0;; count++) {
        char name[NAME_BYTES];
        (void)snprintf(name, sizeof name, "%s.%d.norm1.weight", blocks, count);
        if (!size_under(file, l, name, 0))
            return count;
    }
}

/* Shapes do not show the number of heads, so the name is the one of that width, if any. */
static const char *nearest_clip_vit(int64_t width, int patch)
{
    const char *nearest = NULL;
    int best = -1;
    for (size_t i = 0; plait_backbone_name(i); i++) {
        const char *name = plait_backbone_name(i);
        const plait_backbone_options own = with_named_sizes(name, *PLAIT_BACKBONE());
        const int score = own.width == width ? 1 + (own.patch == patch) : 0;
        if (is_clip_vit(name) && score > best) {
            nearest = name;
            best = score;
        }
    }
    return nearest;
}

static void describe_clip_vit(const plait_store *file, plait_weights_info *info)
{
    const layout l = layout_with(file, "norm_pre.weight");
    info->width = size_under(file, &l, "norm_pre.weight", 0);
    if (!info->width)
        return;
    info->backbone = nearest_clip_vit(info->width, info->patch);
    info->depth = count_blocks(file, &l, "blocks");
    const double cells = floor(sqrt(size_under(file, &l, "pos_embed", -2)));
    info->image_size = (int64_t)fmin(INT_MAX, cells * info->patch);
}

static void describe_text(const plait_store *file, plait_weights_info *info)
{
    const layout l = layout_with(file, "text.token_embed");
    info->vocabulary = size_under(file, &l, "text.token_embed", 0);
    info->text_width = size_under(file, &l, "text.token_embed", 1);
    info->text_depth = count_blocks(file, &l, "text.blocks");
    info->context = size_under(file, &l, "text.pos_embed", 0);
    info->projection = size_under(file, &l, "text_projection.weight", 0);
}

static plait_weights_info describe(const plait_store *file)
{
    const bool resnet = size_in(file, "layer1.0.conv1.weight", 0) > 0;
    const int kernel = size_in(file, "conv1.weight", KERNEL_AXIS);
    const int patch = size_in(file, "patch_embed.proj.weight", KERNEL_AXIS);
    const plait_stem stem = kernel == LARGE_KERNEL ? PLAIT_STEM_LARGE : PLAIT_STEM_SMALL;
    plait_weights_info info = {
        .size = sizeof(plait_weights_info),
        .stem = resnet && kernel ? stem : PLAIT_STEM_AUTO,
        .patch = patch ? patch : size_in(file, "stem.0.weight", KERNEL_AXIS),
        .registers = size_in(file, "reg_token", 1),
        .layer_scale = size_in(file, "blocks.0.ls1.gamma", 0) > 0,
    };
    describe_clip_vit(file, &info);
    describe_text(file, &info);
    return info;
}

plait_status plait_weights_describe(const char *path, plait_weights_info *info)
{
    plait_store *file;
    plait_status status = plait_store_new(0, &file);
    if (!status && !(status = plait_store_load(file, path))) {
        const plait_weights_info found = describe(file);
        status = give_struct("info", info, &found);
    }
    plait_store_free(file);
    return status;
}
