/* Turning uniform draws into what augmentation and masks need. */
#ifndef OPS_AUGMENT_DRAWS_H
#define OPS_AUGMENT_DRAWS_H

#include "ops/support.h"

/* From `u`, uniform in [0, 1), a uniform in [low, high). */
plait_tensor between(plait_tensor u, double low, double high);
/* A whole number from 0 to count - 1. */
plait_tensor whole_below(plait_tensor u, plait_tensor count);
/* True with that probability. */
plait_tensor chance(plait_tensor u, double probability);
/* To the nearest whole number, and halves to the even one. */
plait_tensor round_even(plait_tensor x);
/* Element `position` of `axis`, which stays with size 1. */
plait_tensor pick(plait_tensor x, int axis, int64_t position);

#endif
