/* MobileNet (Howard et al. 2017) and EfficientNetV2-S (Tan and Le 2021). */
#include "ops/backbones/backbone.h"
#include "ops/layers/unit.h"

/* Channels that are `published` at a stem of `own` channels, in proportion to the chosen width.
 * As in timm, they are the nearest multiple of 8 that is not a tenth too few. */
static int64_t scaled(const plait_backbone_options *o, int own, int published)
{
    const double exact = (double)published * (double)o->width / own;
    const double nearest = fmax(floor(exact / 8 + 0.5), 1) * 8;
    return (int64_t)(nearest < 0.9 * exact ? nearest + 8 : nearest);
}

static unit_style style_of(const plait_backbone_options *o)
{
    return (unit_style){o->batch_norm, o->no_norm};
}

static plait_tensor stem(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                         plait_activation activation)
{
    const int stride = o->stem == PLAIT_STEM_SMALL ? 1 : 2;
    return apply_unit(scope, images, style_of(o),
                      (unit){"conv_stem", "bn1", scaled(o, 1, 1), .kernel = 3, .stride = stride,
                             .padding = 1, .activation = activation});
}

static plait_scope block_scope(plait_scope scope, int stage, int block)
{
    return numbered_scope(numbered_scope(plait_scope_child(scope, "blocks"), "", stage), "", block);
}

void build_mobilenet(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                     plait_features *features)
{
    enum { STAGES = 5, STEM = 32 };
    static const int depths[STAGES] = {1, 2, 2, 6, 2};
    plait_tensor x = stem(scope, images, o, PLAIT_ACTIVATION_RELU6);
    for (int s = 0; s < STAGES; s++) {
        for (int i = 0; i < stage_depth(o, depths[s]); i++)
            x = plait_separable(
                block_scope(scope, s, i), x, scaled(o, STEM, 2 * STEM << s),
                PLAIT_SEPARABLE(.stride = s > 0 && i == 0 ? 2 : 1, .depthwise_norm = !o->no_norm,
                                .pointwise_norm = !o->no_norm, .batch_norm = o->batch_norm));
        add_stage(features, x);
    }
    pool_cells(features, x);
}

void build_efficientnetv2_s(plait_scope scope, plait_tensor images, const plait_backbone_options *o,
                            plait_features *features)
{
    enum { STAGES = 6, FUSED_STAGES = 3, STEM = 24, HEAD = 1280 };
    static const int depths[STAGES] = {2, 4, 4, 6, 9, 15};
    static const int channels[STAGES] = {24, 48, 64, 128, 160, 256};
    static const int strides[STAGES] = {1, 2, 2, 2, 1, 2};
    static const int expansions[STAGES] = {1, 4, 4, 4, 6, 6};
    const plait_batch_norm_options *norm = o->batch_norm ? o->batch_norm : PLAIT_BATCH_NORM();
    drop_schedule drops = drop_schedule_for(o, depths, STAGES);
    plait_tensor x = stem(scope, images, o, PLAIT_ACTIVATION_SILU);
    for (int s = 0; s < STAGES; s++) {
        const bool fused = s < FUSED_STAGES;
        for (int i = 0; i < stage_depth(o, depths[s]); i++)
            x = (fused ? plait_fused_mbconv : plait_mbconv)(
                block_scope(scope, s, i), x, scaled(o, STEM, channels[s]),
                PLAIT_MBCONV(.stride = i == 0 ? strides[s] : 1, .expansion = expansions[s],
                             .squeeze = fused ? 0 : 0.25, .drop_path = next_drop_rate(&drops),
                             .batch_norm = norm, .no_norm = o->no_norm));
        add_stage(features, x);
    }
    pool_cells(features, apply_unit(scope, x, style_of(o),
                                    (unit){"conv_head", "bn2", scaled(o, STEM, HEAD),
                                           .activation = PLAIT_ACTIVATION_SILU}));
}
