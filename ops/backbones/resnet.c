/* ResNets (He et al. 2016), with the stride on a bottleneck's 3x3 convolution. As in timm, each
 * residual branch starts at zero. */
#include "ops/backbones/backbone.h"
#include "ops/layers/unit.h"

enum { STAGES = 4, BOTTLENECK_EXPANSION = 4 };

#define RELU .activation = PLAIT_ACTIVATION_RELU

typedef plait_tensor branch_builder(plait_scope scope, plait_tensor x, unit_style style,
                                    int64_t width, int stride);

static plait_tensor basic(plait_scope scope, plait_tensor x, unit_style style, int64_t width,
                          int stride)
{
    x = apply_unit(
        scope, x, style,
        (unit){"conv1", "bn1", width, .kernel = 3, .stride = stride, .padding = 1, RELU});
    return apply_unit(scope, x, style,
                      (unit){"conv2", "bn2", width, .kernel = 3, .padding = 1, .silent = true});
}

static plait_tensor bottleneck(plait_scope scope, plait_tensor x, unit_style style, int64_t width,
                               int stride)
{
    x = apply_unit(scope, x, style, (unit){"conv1", "bn1", width, RELU});
    x = apply_unit(
        scope, x, style,
        (unit){"conv2", "bn2", width, .kernel = 3, .stride = stride, .padding = 1, RELU});
    return apply_unit(scope, x, style,
                      (unit){"conv3", "bn3", width * BOTTLENECK_EXPANSION, .silent = true});
}

static plait_tensor shortcut(plait_scope block, plait_tensor x, unit_style style, int64_t channels,
                             int stride)
{
    if (stride == 1 && channels == plait_dim(x, 1))
        return x;
    return apply_unit(plait_scope_child(block, "downsample"), x, style,
                      (unit){"0", "1", channels, .stride = stride});
}

static plait_tensor stem(plait_scope scope, plait_tensor x, unit_style style,
                         const plait_backbone_options *o)
{
    if (o->stem == PLAIT_STEM_SMALL)
        return apply_unit(scope, x, style,
                          (unit){"conv1", "bn1", o->width, .kernel = 3, .padding = 1, RELU});
    x = apply_unit(scope, x, style,
                   (unit){"conv1", "bn1", o->width, .kernel = 7, .stride = 2, .padding = 3, RELU});
    return plait_max_pool(x, PLAIT_POOL(.kernel = 3, .stride = 2, .padding = 1));
}

static void resnet(plait_scope scope, plait_tensor x, const plait_backbone_options *o,
                   plait_features *features, branch_builder *branch, const int *depths)
{
    const unit_style style = {o->batch_norm, o->no_norm};
    drop_schedule drops = drop_schedule_for(o, depths, STAGES);
    x = stem(scope, x, style, o);
    for (int stage = 0; stage < STAGES; stage++) {
        const plait_scope layer = numbered_scope(scope, "layer", stage + 1);
        for (int i = 0; i < stage_depth(o, depths[stage]); i++) {
            const plait_scope block = numbered_scope(layer, "", i);
            const int stride = stage > 0 && i == 0 ? 2 : 1;
            plait_tensor y = branch(block, x, style, o->width << stage, stride);
            y = plait_drop_path(block, y, next_drop_rate(&drops));
            x = plait_relu(plait_add(y, shortcut(block, x, style, plait_dim(y, 1), stride)));
        }
        add_stage(features, x);
    }
    pool_cells(features, x);
}

void build_resnet18(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                    plait_features *features)
{
    resnet(scope, images, o, features, basic, (const int[]){2, 2, 2, 2});
}

void build_resnet34(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                    plait_features *features)
{
    resnet(scope, images, o, features, basic, (const int[]){3, 4, 6, 3});
}

void build_resnet50(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                    plait_features *features)
{
    resnet(scope, images, o, features, bottleneck, (const int[]){3, 4, 6, 3});
}
