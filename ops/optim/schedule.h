#ifndef OPS_OPTIM_SCHEDULE_H
#define OPS_OPTIM_SCHEDULE_H

#include "ops/support.h"

/* `value` times an optional schedule, as an f64 scalar. */
plait_tensor scheduled(plait_scope scope, double value, plait_tensor schedule);

#endif
