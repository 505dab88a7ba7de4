/* What the builders of backbones share. The table of names is in backbones.c. */
#ifndef OPS_BACKBONES_BACKBONE_H
#define OPS_BACKBONES_BACKBONE_H

#include "ops/support.h"

/* Fills in `features`, which starts zeroed, or refuses. The images are floats [N, C, H, W]. The
 * options are checked, with the name's own sizes in place of zeros and the stem no longer AUTO. */
typedef void backbone_builder(plait_scope scope, plait_tensor images,
                              const plait_backbone_options *o, plait_features *features);

backbone_builder build_mlp;
backbone_builder build_tiny_conv;
backbone_builder build_resnet18, build_resnet34, build_resnet50;
backbone_builder build_convnext_tiny;
backbone_builder build_efficientnetv2_s, build_mobilenet;
backbone_builder build_vit, build_clip_vit, build_swin_tiny;

bool is_clip_vit(const char *name);
/* With the sizes that the name fixes in place of zeros. Its patch is not for the small stem. */
plait_backbone_options with_named_sizes(const char *name, plait_backbone_options o);

/* Lists `x` as the next stage, and gives it back. Past PLAIT_MAX_STAGES it refuses with LIMIT. */
plait_tensor add_stage(plait_features *features, plait_tensor x);
/* Sets the tokens, rows and columns from the last feature map, [N, C, H, W]. */
void set_cells(plait_features *features, plait_tensor map);
/* The same, and pools the cells by their mean. */
void pool_cells(plait_features *features, plait_tensor map);

/* The blocks of a stage that is published with `own`. */
static inline int stage_depth(const plait_backbone_options *o, int own)
{
    return o->depth ? o->depth : own;
}

/* Deals out DropPath rates, which rise from 0 in the first block to drop_path in the last. */
typedef struct {
    double last;
    int block, blocks;
} drop_schedule;

drop_schedule drop_schedule_for(const plait_backbone_options *o, const int *depths, int stages);
double next_drop_rate(drop_schedule *drops);

#endif
