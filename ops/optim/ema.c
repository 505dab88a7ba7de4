#include "ops/optim/accumulate.h"
#include "ops/optim/schedule.h"

void plait_ema(plait_scope target, const plait_ema_options *options)
{
    plait_ema_options o = *PLAIT_EMA();
    if (!accept_options(target, &o, options) ||
        !accept_range(target, PLAIT_E_MOMENTUM, "momentum", o.momentum, 0, 1))
        return;
    const plait_tensor share = scheduled(target, 1 - o.momentum, o.schedule);
    const plait_tensor due = accumulation_due(target.graph);

    bool averaged = false;
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(target, &cursor, &state);) {
        if (!state.parameter)
            continue;
        if (!plait_valid(state.source)) {
            plait_refuse(target, PLAIT_E_ARGUMENT,
                         "EMA has no source for %s; the scope must come from plait_scope_copy, "
                         "and its source must declare the same parameters",
                         state.name);
            return;
        }
        const plait_tensor average = plait_next(state.tensor);
        const plait_tensor moved =
            lerp(average, plait_next(state.source), cast_like(share, average));
        assign_when_due(state.tensor, plait_label(moved, plait_scope_child(state.scope, "ema")),
                        due);
        averaged = true;
    }
    if (!averaged)
        plait_refuse(target, PLAIT_E_ARGUMENT,
                     "EMA found no parameters; build the target network first");
}
