/* From a loss or its gradients to each parameter's update. */
#include "ops/optim/accumulate.h"
#include "ops/optim/groups.h"
#include "ops/optim/loss_scale.h"
#include "ops/optim/schedule.h"
#include "ops/optim/update.h"

static bool accept_beta(plait_scope scope, const char *name, double beta)
{
    return (beta >= 0 && beta < 1) ||
           REFUSE(scope, PLAIT_E_MOMENTUM, "%s is %g, but must be within [0, 1)", name, beta);
}

static bool accept_optimizer(plait_scope scope, const plait_optimizer *o)
{
    const plait_status bad = PLAIT_E_ARGUMENT;
    if (!accept_range(scope, bad, "kind", o->kind, 0, PLAIT_OPTIMIZER_ADAM) ||
        !accept_at_least(scope, bad, "lr", o->lr, 0) ||
        !accept_at_least(scope, bad, "weight_decay", o->weight_decay, 0) ||
        !accept_factor(scope, "schedule", o->schedule) ||
        !accept_factor(scope, "decay_schedule", o->decay_schedule) ||
        !accept_at_least(scope, bad, "clip_each", o->clip_each, 0) ||
        !accept_at_least(scope, bad, "clip_all", o->clip_all, 0) ||
        !accept_at_least(scope, bad, "accumulate", o->accumulate, 1) || !accept_groups(scope, o))
        return false;
    if (o->kind == PLAIT_OPTIMIZER_ADAMW || o->kind == PLAIT_OPTIMIZER_ADAM)
        return accept_beta(scope, "momentum", o->momentum) &&
               accept_beta(scope, "beta2", o->beta2) &&
               accept_positive(scope, bad, "epsilon", o->epsilon);
    return accept_range(scope, PLAIT_E_MOMENTUM, "momentum", o->momentum, 0, 1) &&
           accept_positive(scope, bad, "trust", o->trust);
}

/* Searches on from the last find, so a list in declared order takes one pass. */
static bool find_state(plait_scope scope, plait_tensor x, size_t *cursor, plait_state_info *state)
{
    for (int pass = 0; pass < 2 && x.graph == scope.graph; pass++, *cursor = 0)
        while (plait_scope_next_state(plait_scope_root(scope.graph), cursor, state))
            if (state->tensor.id == x.id)
                return true;
    return REFUSE(scope, PLAIT_E_ARGUMENT, "a parameter is not a state");
}

static bool accept_match(plait_scope scope, plait_parameter_group group,
                         const plait_tensor *parameters, size_t count)
{
    plait_state_info state = {.size = sizeof state};
    size_t cursor = 0;
    for (size_t i = 0; i < count && find_state(scope, parameters[i], &cursor, &state); i++)
        if (group_holds(&group, state.name))
            return true;
    return REFUSE(scope, PLAIT_E_ARGUMENT, "the group \"%s\" matches no parameter",
                  plait_scope_path(group.scope));
}

static plait_tensor rate_of(plait_scope scope, const plait_optimizer *o,
                            const plait_parameter_group *group)
{
    const plait_tensor schedule = group->unscheduled ? (plait_tensor){0} : o->schedule;
    const plait_tensor lr = scheduled(scope, o->lr * group->lr_scale, schedule);
    return is_given(group->lr_factor) ? plait_mul(lr, cast_like(group->lr_factor, lr)) : lr;
}

static void start_late(update *u, int64_t frozen_steps)
{
    const plait_tensor step = plait_step_count(u->own.graph);
    const plait_tensor thawed = plait_less_equal(plait_like(step, (double)frozen_steps), step);
    u->due = is_given(u->due) ? plait_and(u->due, thawed) : thawed;
    u->counter = u->own;
}

/* Fills in `u`; false if there is nothing to update. */
static bool prepare_update(update *u, const plait_optimizer *o, accumulation a,
                           const plait_state_info *state, plait_tensor gradient)
{
    const plait_scope scope = plait_scope_new(state->scope.graph, "optimizer");
    const plait_parameter_group group = group_of(o, state->name);
    if (!is_given(gradient) || group.frozen)
        return false;
    *u = (update){.o = o,
                  .own = plait_scope_child(scope, state->name),
                  .counter = scope,
                  .state = state->tensor,
                  .weight = plait_next(state->tensor),
                  .lr = rate_of(scope, o, &group),
                  .due = a.due,
                  .regularised = o->decay_all || rank_of(state->tensor) >= 2};
    if (!accept_floats(u->own, "the gradient", gradient, 0, PLAIT_MAX_AXES) ||
        !accept_same_shape(u->own, "the gradient", gradient, "the parameter", u->weight))
        return false;
    const double decay = u->regularised ? o->weight_decay * group.decay_scale : 0;
    if (decay > 0)
        u->weight_decay = scheduled(scope, decay, o->decay_schedule);
    if (group.frozen_steps)
        start_late(u, group.frozen_steps);
    gradient = plait_rank_mean(gradient);
    if (o->check_gradients || o->accumulate > 1 || o->clip_all > 0)
        plait_commit_if(is_all_finite(gradient));
    u->gradient = accumulation_mean(a, u->own, gradient);
    return true;
}

static void update_all(plait_scope scope, const plait_optimizer *o, const plait_tensor *parameters,
                       const plait_tensor *gradients, size_t count)
{
    const plait_allocator *allocator = plait_graph_allocator(scope.graph);
    update *updates = plait_allocate(allocator, count * sizeof *updates, 0);
    if (!updates) {
        plait_refuse(scope, PLAIT_E_MEMORY, "no memory to update %zu parameters", count);
        return;
    }
    const accumulation a = accumulation_start(scope, o->accumulate);
    plait_state_info state = {.size = sizeof state};
    size_t cursor = 0, prepared = 0;
    for (size_t i = 0; i < count && find_state(scope, parameters[i], &cursor, &state); i++)
        prepared += prepare_update(&updates[prepared], o, a, &state, gradients[i]);
    clip_gradients(updates, prepared);
    for (size_t i = 0; i < prepared; i++)
        apply_update(&updates[i]);
    plait_release(allocator, updates, count * sizeof *updates);
}

void plait_apply_gradients(const plait_tensor *parameters, const plait_tensor *gradients,
                           size_t count, const plait_optimizer *optimizer)
{
    if (!count || (!parameters && !gradients))
        return;
    plait_graph *graph = parameters ? parameters[0].graph : gradients[0].graph;
    const plait_scope scope = plait_scope_new(graph, "optimizer");
    if (!parameters || !gradients) {
        plait_refuse(scope, PLAIT_E_ARGUMENT, "the list of parameters or of gradients is NULL");
        return;
    }
    plait_optimizer o = *PLAIT_OPTIMIZER();
    if (!accept_options(scope, &o, optimizer) || !accept_optimizer(scope, &o) ||
        !accept_range(scope, PLAIT_E_LIMIT, "count", (double)count, 1, PLAIT_MAX_NODES))
        return;
    for (size_t i = 0; i < o.group_count; i++)
        if (!accept_match(scope, group_at(&o, i), parameters, count))
            return;
    update_all(scope, &o, parameters, gradients, count);
}

/* Counts the trainable states that are frozen, or the others; lists them unless `list` is NULL. */
static size_t list_trainable(plait_graph *graph, const plait_optimizer *o, bool frozen,
                             plait_tensor *list)
{
    size_t count = 0;
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(plait_scope_root(graph), &cursor, &state);) {
        const bool wanted = state.trainable && group_of(o, state.name).frozen == frozen;
        if (wanted && list)
            list[count] = state.tensor;
        count += wanted;
    }
    return count;
}

static bool any_valid(const plait_tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (plait_valid(tensors[i]))
            return true;
    return false;
}

void plait_minimize(plait_tensor loss, const plait_optimizer *optimizer)
{
    const plait_scope scope = plait_scope_new(loss.graph, "optimizer");
    const bool single = plait_shape_count(plait_shape_of(loss)) == 1;
    plait_optimizer o = *PLAIT_OPTIMIZER();
    if (!accept_floats(scope, "the loss", loss, 0, single ? PLAIT_MAX_AXES : 0) ||
        !accept_options(scope, &o, optimizer) || !accept_groups(scope, &o))
        return;
    const size_t learning = list_trainable(loss.graph, &o, false, NULL);
    const size_t count = learning + list_trainable(loss.graph, &o, true, NULL);
    const size_t bytes = 2 * count * sizeof(plait_tensor);
    plait_tensor *parameters = plait_allocate(plait_graph_allocator(loss.graph), bytes, 0);
    if (!parameters) {
        plait_refuse(scope, PLAIT_E_MEMORY, "no memory to list %zu parameters", count);
        return;
    }
    plait_tensor *gradients = parameters + count;
    list_trainable(loss.graph, &o, false, parameters);
    list_trainable(loss.graph, &o, true, parameters + learning);
    plait_commit_if(plait_is_finite(loss));
    if (plait_graph_precision(loss.graph) == PLAIT_PRECISION_F16)
        scaled_gradients(scope, &o, loss, parameters, learning, gradients);
    else
        plait_grad(loss, parameters, learning, gradients);
    if (any_valid(gradients, learning))
        plait_apply_gradients(parameters, gradients, count, optimizer);
    else
        plait_refuse(scope, PLAIT_E_ARGUMENT, "the loss depends on no trainable state%s",
                     learning < count ? " that is not frozen" : "");
    plait_release(plait_graph_allocator(loss.graph), parameters, bytes);
}
