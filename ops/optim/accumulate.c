#include "ops/optim/accumulate.h"

#include <string.h>

#define COUNTER "accumulated_steps"

void assign_when_due(plait_tensor state, plait_tensor value, plait_tensor due)
{
    if (is_given(due))
        plait_assign_if(state, value, due);
    else
        plait_assign(state, value);
}

void assign_counter(plait_scope optimizer, plait_tensor counter, plait_tensor value)
{
    const uint32_t latest = plait_next(counter).id;
    if (latest != counter.id && latest != value.id)
        plait_refuse(optimizer, PLAIT_E_ARGUMENT,
                     "the optimizers of one graph must have the same accumulate");
    plait_assign(counter, value);
}

/* Carries `sum` into the next step, unless it has just been used. */
static plait_tensor carried(plait_tensor sum, plait_tensor due)
{
    return plait_where(due, plait_like(sum, 0), sum);
}

accumulation accumulation_start(plait_scope optimizer, int steps)
{
    if (steps == 1)
        return (accumulation){0};
    const plait_tensor counter = plait_state(optimizer, COUNTER, PLAIT_I64, PLAIT_SCALAR, NULL);
    accumulation a = {.steps = plait_shift(counter, 1)};
    a.due = plait_less(plait_like(counter, steps - 1), a.steps);
    assign_counter(optimizer, counter, carried(a.steps, a.due));
    return a;
}

plait_tensor accumulation_mean(accumulation a, plait_scope own, plait_tensor gradient)
{
    if (!is_given(a.due))
        return gradient;
    const plait_tensor state =
        plait_state(own, "gradient_sum", plait_dtype_of(gradient), plait_shape_of(gradient), NULL);
    const plait_tensor sum = plait_add(plait_next(state), gradient);
    plait_assign(state, carried(sum, a.due));
    return plait_div(sum, cast_like(a.steps, sum));
}

plait_tensor accumulation_due(plait_graph *graph)
{
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(plait_scope_root(graph), &cursor, &state);)
        if (strcmp(state.name, "optimizer." COUNTER) == 0)
            return plait_less(plait_next(state.tensor), plait_like(state.tensor, 1));
    return (plait_tensor){0};
}
