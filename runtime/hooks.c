#include "runtime/hooks.h"

#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_BYTES = 4096 };

void hooks_log(const plait_hooks *hooks, plait_log_level level, const char *format, ...)
{
    if (!hooks || !hooks->log)
        return;
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    hooks->log(hooks->context, level, message);
}

plait_status hooks_reach(const plait_hooks *hooks, compile_stage stage)
{
    if (!hooks || !hooks->progress ||
        hooks->progress(hooks->context, "compile", stage, STAGE_LOADED))
        return PLAIT_OK;
    return plait_fail(PLAIT_E_CANCELLED, "compile was cancelled");
}
