#ifndef OPS_OPTIM_SCHEDULE_H
#define OPS_OPTIM_SCHEDULE_H

#include "ops/support.h"

/* A schedule or the like: a floating-point scalar, or "none". */
bool accept_factor(plait_scope scope, const char *name, plait_tensor factor);
/* `value` times an optional schedule, as an f64 scalar. */
plait_tensor scheduled(plait_scope scope, double value, plait_tensor schedule);

#endif
