/* What the users of prototypes share. */
#ifndef OPS_CLUSTERING_PROTOTYPES_H
#define OPS_CLUSTERING_PROTOTYPES_H

#include "ops/support.h"

bool accept_prototype_count(plait_scope scope, int64_t count);
/* Features [..., D] and prototypes [K, D]. */
bool accept_prototypes(plait_scope scope, plait_tensor features, plait_tensor prototypes);
/* "None", or a bool for each row of `x`. */
bool accept_counted(plait_scope scope, plait_tensor counted, plait_tensor x);

/* The shape of `x`, with 1 for its last axis. */
plait_shape one_per_row(plait_tensor x);
/* 1 / (temperature * schedule), as a scalar of the type of `like`. The schedule is optional. */
plait_tensor sharpness(plait_scope scope, double temperature, plait_tensor schedule,
                       plait_tensor like);

#endif
