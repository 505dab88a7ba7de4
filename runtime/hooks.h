/* Calling the host program's hooks. Any of them may be absent, and so may `hooks` itself. */
#ifndef RUNTIME_HOOKS_H
#define RUNTIME_HOOKS_H

#include "plait/plan.h"

void hooks_log(const plait_hooks *hooks, plait_log_level level, const char *format, ...)
    PLAIT_PRINTF(3, 4);

/* What compiling has finished so far. */
typedef enum { STAGE_BEGUN, STAGE_PLANNED, STAGE_GENERATED, STAGE_LOADED } compile_stage;

/* Reports progress, and fails with CANCELLED if the hook says so. */
plait_status hooks_reach(const plait_hooks *hooks, compile_stage stage);

#endif
