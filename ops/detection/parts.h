/* What the detectors share. */
#ifndef OPS_DETECTION_PARTS_H
#define OPS_DETECTION_PARTS_H

#include "ops/boxes/parts.h"

enum { MOST_TOWER_DEPTH = 64 };

/* From 1 to PLAIT_MAX_ROI_LEVELS floating-point maps [N, C, H, W] of one N. */
bool accept_maps(plait_scope scope, const char *name, const plait_tensor *maps, size_t count);
/* i32 or i64 [N, K], where `like` is [N, K, ...]. */
bool accept_numbers(plait_scope scope, const char *name, plait_tensor x, plait_tensor like);
/* Logits, offsets and anchors that fit together. */
bool accept_retina_predictions(plait_scope scope, const plait_retina_predictions *p);

/* The convolution "<number>.0" under `list`, where torchvision has it. It keeps the sides. */
plait_tensor listed_convolution(plait_scope list, int number, plait_tensor x, int64_t channels,
                                int kernel, plait_fill fill);
/* `depth` of those, each 3x3 and followed by ReLU. */
plait_tensor tower(plait_scope list, plait_tensor x, int depth, int64_t channels, plait_fill fill);

/* Whether each integer is within [0, count). */
plait_tensor is_below(plait_tensor numbers, int64_t count);
/* Each image's entries of `numbers` [N, K] at `indices` [N, M], or -1 outside [0, K). */
plait_tensor look_up(plait_tensor numbers, plait_tensor indices);
/* `a` and then `b`; `a` may be "none". */
plait_tensor appended(plait_tensor a, plait_tensor b, int axis);
/* `x` where `kept`, which has its leading axes, holds, and 0 elsewhere. */
plait_tensor only_where(plait_tensor kept, plait_tensor x);

#endif
