/* Numbers that change from step to step. They are f64 scalars, cast only where they are used. */
#include "ops/optim/schedule.h"

static bool accept_schedule(plait_scope scope, const plait_schedule_options *o)
{
    const plait_status bad = PLAIT_E_ARGUMENT;
    if (!isfinite(o->from) || !isfinite(o->to))
        return REFUSE(scope, bad, "from is %g and to is %g, but both must be finite", o->from,
                      o->to);
    return accept_range(scope, bad, "curve", o->curve, PLAIT_CURVE_COSINE, PLAIT_CURVE_LINEAR) &&
           accept_at_least(scope, bad, "steps", (double)o->steps, 0) &&
           accept_range(scope, bad, "warmup", (double)o->warmup, 0,
                        o->steps ? (double)o->steps - 1 : (double)INT64_MAX);
}

/* The curve that follows the warm-up. */
static plait_tensor decay(plait_tensor step, const plait_schedule_options *o)
{
    const plait_tensor length = plait_like(step, (double)(o->steps - o->warmup));
    const plait_tensor done =
        plait_clamp(plait_div(plait_shift(step, -(double)o->warmup), length), 0, 1);
    const plait_tensor left = o->curve == PLAIT_CURVE_COSINE
                                  ? affine(plait_cos(plait_scale(done, M_PI)), 0.5, 0.5)
                                  : affine(done, -1, 1);
    return affine(left, o->from - o->to, o->to);
}

plait_tensor plait_schedule(plait_graph *graph, const plait_schedule_options *options)
{
    const plait_scope scope = plait_scope_new(graph, "schedule");
    plait_schedule_options o = *PLAIT_SCHEDULE();
    if (!accept_options(scope, &o, options) || !accept_schedule(scope, &o))
        return poisoned(scope);
    const plait_tensor step = plait_label(plait_cast(plait_step_count(graph), PLAIT_F64), scope);
    const plait_tensor value = o.steps ? decay(step, &o) : plait_like(step, o.from);
    if (!o.warmup)
        return value;
    const plait_tensor risen = plait_div(plait_shift(step, 1), plait_like(step, (double)o.warmup));
    return plait_mul(value, plait_min(risen, plait_like(step, 1)));
}

bool accept_factor(plait_scope scope, const char *name, plait_tensor factor)
{
    return !is_given(factor) || accept_floats(scope, name, factor, 0, 0);
}

plait_tensor scheduled(plait_scope scope, double value, plait_tensor schedule)
{
    if (!is_given(schedule))
        return plait_scalar(scope.graph, PLAIT_F64, value);
    if (!accept_factor(scope, "schedule", schedule))
        return poisoned(scope);
    return plait_scale(plait_cast(schedule, PLAIT_F64), value);
}
