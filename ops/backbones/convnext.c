/* ConvNeXt (Liu et al. 2022). Between its convolutions it works on pixels, [N, H, W, C]. */
#include <inttypes.h>

#include "ops/backbones/backbone.h"
#include "ops/layers/images.h"

enum { STAGES = 4, KERNEL = 7, EXPANSION = 4, SMALL_PATCH = 1, LARGE_PATCH = 4 };

static const int DEPTHS[STAGES] = {3, 3, 9, 3};
static const double LAYER_SCALE = 1e-6;

static plait_tensor norm(plait_scope scope, const char *name, plait_tensor pixels)
{
    return plait_layer_norm(plait_scope_child(scope, name), pixels,
                            PLAIT_LAYER_NORM(.epsilon = 1e-6));
}

static plait_tensor dense(plait_scope scope, const char *name, plait_tensor pixels, int64_t width)
{
    return plait_linear(plait_scope_child(scope, name), pixels, width,
                        PLAIT_LINEAR(.fill = PLAIT_FILL_NORMAL));
}

static plait_tensor convolve(plait_scope scope, const char *name, plait_tensor pixels,
                             int64_t channels, plait_convolution_options o)
{
    o.fill = PLAIT_FILL_NORMAL;
    return channels_last(
        plait_convolution(plait_scope_child(scope, name), channels_first(pixels), channels, &o));
}

static plait_tensor block(plait_scope scope, plait_tensor x, double layer_scale, double drop_path)
{
    const int64_t width = plait_dim(x, -1);
    const plait_scope mlp = plait_scope_child(scope, "mlp");
    const plait_tensor gamma = plait_state(scope, "gamma", plait_dtype_of(x), PLAIT_SHAPE(width),
                                           PLAIT_STATE(.value = layer_scale, .parameter = true));
    plait_tensor y =
        convolve(scope, "conv_dw", x, width,
                 *PLAIT_CONVOLUTION(.kernel = KERNEL, .padding = KERNEL / 2, .groups = (int)width));
    y = plait_gelu(dense(mlp, "fc1", norm(scope, "norm", y), EXPANSION * width));
    y = plait_mul(dense(mlp, "fc2", y, width), gamma);
    return plait_add(plait_drop_path(scope, y, drop_path), x);
}

static plait_tensor stem(plait_scope scope, plait_tensor images, int64_t width, int patch)
{
    const int64_t least = (int64_t)patch << (STAGES - 1);
    if (plait_dim(images, 2) < least || plait_dim(images, 3) < least)
        return plait_refuse(scope, PLAIT_E_IMAGE_SIZE,
                            "the images are %" PRId64 " by %" PRId64 ", but with a patch of %d "
                            "convnext-tiny needs sides of at least %" PRId64,
                            plait_dim(images, 2), plait_dim(images, 3), patch, least);
    return norm(scope, "1",
                convolve(scope, "0", channels_last(images), width,
                         *PLAIT_CONVOLUTION(.kernel = patch, .stride = patch)));
}

static plait_tensor downsample(plait_scope scope, plait_tensor x)
{
    return convolve(scope, "1", norm(scope, "0", x), 2 * plait_dim(x, -1),
                    *PLAIT_CONVOLUTION(.kernel = 2, .stride = 2));
}

void build_convnext_tiny(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                         plait_features *features)
{
    const int patch = o->patch ? o->patch : o->stem == PLAIT_STEM_SMALL ? SMALL_PATCH : LARGE_PATCH;
    const double layer_scale = o->layer_scale > 0 ? o->layer_scale : LAYER_SCALE;
    drop_schedule drops = drop_schedule_for(o, DEPTHS, STAGES);
    plait_tensor x = stem(plait_scope_child(scope, "stem"), images, o->width, patch);
    for (int s = 0; s < STAGES; s++) {
        const plait_scope stage = numbered_scope(plait_scope_child(scope, "stages"), "", s);
        const plait_scope blocks = plait_scope_child(stage, "blocks");
        if (s > 0)
            x = downsample(plait_scope_child(stage, "downsample"), x);
        for (int i = 0; i < stage_depth(o, DEPTHS[s]); i++)
            x = block(numbered_scope(blocks, "", i), x, layer_scale, next_drop_rate(&drops));
        add_stage(features, channels_first(x));
    }
    pool_cells(features, channels_first(x));
    features->pooled = norm(plait_scope_child(scope, "head"), "norm", features->pooled);
}
