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

/* Lists `x` as the next stage, and gives it back. Past PLAIT_MAX_STAGES it refuses with LIMIT. */
plait_tensor add_stage(plait_features *features, plait_tensor x);
/* Sets the tokens, rows and columns from the last feature map, [N, C, H, W]. */
void set_cells(plait_features *features, plait_tensor map);

#endif
