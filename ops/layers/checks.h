/* Checks that layers and backbones share, in the manner of ops/support.h. */
#ifndef OPS_LAYERS_CHECKS_H
#define OPS_LAYERS_CHECKS_H

#include <inttypes.h>

#include "ops/support.h"

static inline bool accept_views(plait_scope scope, plait_tensor x, int views)
{
    return accept_at_least(scope, PLAIT_E_CROP_COUNT, "views", views, 1) &&
           (plait_dim(x, 0) % views == 0 ||
            REFUSE(scope, PLAIT_E_SHAPE, "%" PRId64 " rows do not divide into %d views",
                   plait_dim(x, 0), views));
}

static inline bool accept_finite(plait_scope scope, const char *name, double value)
{
    return isfinite(value) ||
           REFUSE(scope, PLAIT_E_ARGUMENT, "%s is %g, but must be finite", name, value);
}

static inline bool accept_drop_rate(plait_scope scope, const char *name, double rate)
{
    return (rate >= 0 && rate < 1) ||
           REFUSE(scope, PLAIT_E_ARGUMENT, "%s is %.15g, but must be within [0, 1)", name, rate);
}

#endif
