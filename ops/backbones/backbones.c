/* The backbones, by name. */
#include "ops/support.h"

typedef plait_tensor backbone_builder(plait_scope scope, plait_tensor images,
                                      const plait_backbone_options *o);

static plait_tensor norm_and_relu(plait_scope scope, int layer, plait_tensor x,
                                  const plait_backbone_options *o)
{
    return plait_relu(plait_batch_norm(numbered_scope(scope, "bn", layer), x, o->batch_norm));
}

static plait_tensor mlp(plait_scope scope, plait_tensor images, const plait_backbone_options *o)
{
    enum { LAYERS = 2, WIDTH = 512 };
    plait_tensor x = plait_flatten(images);
    for (int layer = 1; layer <= LAYERS; layer++) {
        x = plait_linear(numbered_scope(scope, "fc", layer), x, WIDTH, PLAIT_LINEAR(.bias = false));
        x = norm_and_relu(scope, layer, x, o);
    }
    return x;
}

/* Each layer halves the sides and doubles the channels. */
static plait_tensor tiny_conv(plait_scope scope, plait_tensor x, const plait_backbone_options *o)
{
    enum { LAYERS = 4, FIRST_CHANNELS = 16 };
    for (int layer = 1; layer <= LAYERS; layer++) {
        x = plait_convolution(numbered_scope(scope, "conv", layer), x,
                              FIRST_CHANNELS << (layer - 1),
                              PLAIT_CONVOLUTION(.stride = 2, .padding = 1, .bias = false));
        x = norm_and_relu(scope, layer, x, o);
    }
    return plait_flatten(x);
}

static const struct {
    const char *name;
    backbone_builder *build;
} backbones[] = {
    {"mlp", mlp},
    {"tiny-conv", tiny_conv},
};

const char *plait_backbone_name(size_t position)
{
    return position < LENGTH_OF(backbones) ? backbones[position].name : NULL;
}

plait_tensor plait_backbone(plait_scope scope, const char *name, plait_tensor images,
                            const plait_backbone_options *options)
{
    plait_backbone_options o = *PLAIT_BACKBONE();
    size_t position = 0;
    if (!accept_options(scope, &o, options) ||
        !accept_status(scope, find_name("backbone", name, plait_backbone_name, &position)) ||
        !accept_floats(scope, "the input", images, 4, 4))
        return poisoned(scope);
    return backbones[position].build(scope, images, &o);
}
