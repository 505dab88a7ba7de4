/* Reading a backbone's options off the shapes in its file. */
#include <limits.h>

#include "ops/methods/method.h"
#include "ops/weights/layouts.h"

enum { LARGE_KERNEL = 7, KERNEL_AXIS = 2 };

/* 0 if there is no such tensor or axis. */
static int size_in(const plait_store *file, const char *name, int axis)
{
    const plait_shape shape = shape_in_any_layout(file, name);
    return axis < shape.rank && shape.dims[axis] <= INT_MAX ? (int)shape.dims[axis] : 0;
}

static plait_weights_info describe(const plait_store *file)
{
    const bool resnet = size_in(file, "layer1.0.conv1.weight", 0) > 0;
    const int kernel = size_in(file, "conv1.weight", KERNEL_AXIS);
    const int patch = size_in(file, "patch_embed.proj.weight", KERNEL_AXIS);
    const plait_stem stem = kernel == LARGE_KERNEL ? PLAIT_STEM_LARGE : PLAIT_STEM_SMALL;
    return (plait_weights_info){
        .size = sizeof(plait_weights_info),
        .stem = resnet && kernel ? stem : PLAIT_STEM_AUTO,
        .patch = patch ? patch : size_in(file, "stem.0.weight", KERNEL_AXIS),
        .registers = size_in(file, "reg_token", 1),
        .layer_scale = size_in(file, "blocks.0.ls1.gamma", 0) > 0,
    };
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
