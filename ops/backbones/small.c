/* Two backbones for quick runs on small images. */
#include "ops/backbones/backbone.h"

static plait_tensor norm_and_relu(plait_scope scope, int layer, plait_tensor x,
                                  const plait_backbone_options *o)
{
    if (!o->no_norm)
        x = plait_batch_norm(numbered_scope(scope, "bn", layer), x, o->batch_norm);
    return plait_relu(x);
}

/* The whole image is one cell. */
void build_mlp(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
               plait_features *features)
{
    plait_tensor x = plait_flatten(images);
    for (int layer = 1; layer <= o->depth; layer++) {
        x = plait_linear(numbered_scope(scope, "fc", layer), x, o->width,
                         PLAIT_LINEAR(.bias = o->no_norm));
        x = norm_and_relu(scope, layer, x, o);
    }
    set_cells(features, add_stage(features, plait_reshape(x, PLAIT_SHAPE(-1, o->width, 1, 1))));
    features->pooled = x;
}

/* Each layer halves the sides and doubles the channels. The last map is flattened, so a crop's is
 * first brought to the size that a whole image's has. */
void build_tiny_conv(plait_scope scope, plait_tensor x, const plait_backbone_options *o,
                     plait_features *features)
{
    int64_t channels = o->width, side = o->image_size;
    for (int layer = 1; layer <= o->depth && plait_valid(x); layer++, channels *= 2) {
        x = plait_convolution(numbered_scope(scope, "conv", layer), x, channels,
                              PLAIT_CONVOLUTION(.stride = 2, .padding = 1, .bias = o->no_norm));
        x = add_stage(features, norm_and_relu(scope, layer, x, o));
        side -= side / 2;
    }
    set_cells(features, x);
    features->pooled = plait_flatten(side ? plait_adaptive_pool(x, side, side) : x);
}
