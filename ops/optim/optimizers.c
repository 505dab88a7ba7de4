/* The optimizers. Whatever is the same for every element is worked out first, as f64 scalars; the
 * graph keeps one copy of each, however many parameters ask for it. */
#include "ops/optim/accumulate.h"
#include "ops/optim/groups.h"
#include "ops/optim/schedule.h"

/* One parameter's update. */
typedef struct {
    const plait_optimizer *o;
    plait_scope shared, own; /* "optimizer" and "optimizer.<the parameter's name>" */
    plait_tensor lr;
    accumulation accumulation;
    plait_tensor weight, gradient;
    bool regularised; /* not a bias or a gain */
    double weight_decay;
} update;

/* Gives the new weight. */
typedef plait_tensor update_rule(const update *u);

/* A state of the parameter's shape that starts at zero. */
static plait_tensor slot(const update *u, const char *name)
{
    return plait_state(u->own, name, plait_dtype_of(u->weight), plait_shape_of(u->weight), NULL);
}

static plait_tensor assigned(const update *u, plait_tensor state, plait_tensor value)
{
    assign_when_due(state, value, u->accumulation.due);
    return value;
}

/* Axis 0 goes first, so that the partial sums fuse into the contraction that gives a gradient. */
static plait_tensor reduce_all(plait_tensor reduce(plait_tensor, plait_axes), plait_tensor x)
{
    return reduce(rank_of(x) > 1 ? reduce(x, PLAIT_AXES(0)) : x, PLAIT_ALL_AXES);
}

/* ---- AdamW ---- */

/* 1 - beta^t, where t counts the steps that were applied, this one included. */
static plait_tensor bias_correction(const update *u, double beta)
{
    const plait_tensor applied =
        plait_state(u->shared, "applied_steps", PLAIT_I64, PLAIT_SCALAR, NULL);
    const plait_tensor t = plait_shift(applied, 1), due = u->accumulation.due;
    assign_counter(u->shared, applied, is_given(due) ? plait_where(due, t, applied) : t);
    return affine(plait_exp(plait_scale(plait_cast(t, PLAIT_F64), log(beta))), -1, 1);
}

static plait_tensor adamw(const update *u)
{
    const plait_optimizer *o = u->o;
    const plait_tensor g = u->gradient;
    const plait_tensor root = plait_sqrt(bias_correction(u, o->beta2));
    const plait_tensor rate = plait_div(plait_mul(u->lr, root), bias_correction(u, o->momentum));
    const plait_tensor epsilon = cast_like(plait_scale(root, o->epsilon), g);

    plait_tensor m = slot(u, "exp_avg"), v = slot(u, "exp_avg_sq"), w = u->weight;
    m = assigned(u, m, lerp(plait_next(m), g, plait_like(g, 1 - o->momentum)));
    v = assigned(u, v,
                 plait_fma(plait_scale(g, 1 - o->beta2), g, plait_scale(plait_next(v), o->beta2)));
    if (u->weight_decay > 0)
        w = plait_mul(w, cast_like(affine(u->lr, -u->weight_decay, 1), w));
    const plait_tensor direction = plait_div(m, plait_add(plait_sqrt(v), epsilon));
    return plait_fma(direction, cast_like(plait_neg(rate), w), w);
}

/* ---- SGD and LARS ---- */

static plait_tensor decayed_gradient(const update *u)
{
    if (u->weight_decay == 0)
        return u->gradient;
    return plait_fma(u->weight, plait_like(u->weight, u->weight_decay), u->gradient);
}

static plait_tensor descend(const update *u, plait_tensor direction)
{
    if (u->o->momentum > 0) {
        const plait_tensor momentum = plait_like(direction, u->o->momentum);
        plait_tensor v = slot(u, "momentum_buffer");
        v = assigned(u, v, plait_fma(plait_next(v), momentum, direction));
        direction = u->o->nesterov ? plait_fma(v, momentum, direction) : v;
    }
    return plait_fma(direction, cast_like(plait_neg(u->lr), direction), u->weight);
}

static plait_tensor sgd(const update *u)
{
    return descend(u, decayed_gradient(u));
}

static plait_tensor norm(const update *u, plait_tensor x)
{
    return plait_sqrt(reduce_all(plait_sum, plait_label(plait_mul(x, x), u->own)));
}

static plait_tensor lars(const update *u)
{
    if (!u->regularised)
        return sgd(u);
    const plait_tensor direction = decayed_gradient(u);
    const plait_tensor w = norm(u, u->weight);
    const plait_tensor g = norm(u, u->o->decayed_norm ? direction : u->gradient);
    const plait_tensor divisor =
        u->o->decayed_norm ? g : plait_fma(w, plait_like(w, u->weight_decay), g);
    const plait_tensor ratio =
        plait_where(plait_less(plait_like(w, 0), plait_min(w, g)),
                    plait_div(plait_scale(w, u->o->trust), divisor), plait_like(w, 1));
    return descend(u, plait_mul(direction, ratio));
}

/* ---- Applying one ---- */

static const struct {
    const char *name;
    update_rule *rule;
} optimizers[] = {
    [PLAIT_OPTIMIZER_ADAMW] = {"adamw", adamw},
    [PLAIT_OPTIMIZER_SGD] = {"sgd", sgd},
    [PLAIT_OPTIMIZER_LARS] = {"lars", lars},
};

const char *plait_optimizer_name(plait_optimizer_kind kind)
{
    return (size_t)kind < LENGTH_OF(optimizers) ? optimizers[kind].name : NULL;
}

static bool accept_beta(plait_scope scope, const char *name, double beta)
{
    return (beta >= 0 && beta < 1) ||
           REFUSE(scope, PLAIT_E_MOMENTUM, "%s is %g, but must be within [0, 1)", name, beta);
}

static bool accept_optimizer(plait_scope scope, const plait_optimizer *o)
{
    const plait_status bad = PLAIT_E_ARGUMENT;
    const int kinds = LENGTH_OF(optimizers);
    if (!accept_range(scope, bad, "kind", o->kind, 0, kinds - 1) ||
        !accept_at_least(scope, bad, "lr", o->lr, 0) ||
        !accept_at_least(scope, bad, "weight_decay", o->weight_decay, 0) ||
        !accept_at_least(scope, bad, "accumulate", o->accumulate, 1) || !accept_groups(scope, o))
        return false;
    if (o->kind == PLAIT_OPTIMIZER_ADAMW)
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

static bool accept_match(plait_scope scope, const plait_parameter_group *group,
                         const plait_tensor *parameters, size_t count)
{
    plait_state_info state;
    size_t cursor = 0;
    for (size_t i = 0; i < count && find_state(scope, parameters[i], &cursor, &state); i++)
        if (group_holds(group, state.name))
            return true;
    return REFUSE(scope, PLAIT_E_ARGUMENT, "the group \"%s\" matches no parameter",
                  plait_scope_path(group->scope));
}

static void update_state(update u, const plait_state_info *state, plait_tensor gradient)
{
    const plait_parameter_group group = group_of(u.o, state->name);
    if (group.frozen)
        return;
    u.lr = scheduled(u.shared, u.o->lr * group.lr_scale, u.o->schedule);
    u.own = plait_scope_child(u.shared, state->name);
    u.weight = plait_next(state->tensor);
    u.regularised = u.o->decay_all || rank_of(u.weight) >= 2;
    u.weight_decay = u.regularised ? u.o->weight_decay * group.decay_scale : 0;
    if (!accept_floats(u.own, "the gradient", gradient, 0, PLAIT_MAX_RANK) ||
        !accept_same_shape(u.own, "the gradient", gradient, "the parameter", u.weight))
        return;
    if (u.o->strict || u.o->accumulate > 1)
        plait_commit_if(plait_is_finite(reduce_all(plait_reduce_max, plait_abs(gradient))));
    u.gradient = accumulation_mean(u.accumulation, u.own, gradient);
    assigned(&u, state->tensor, optimizers[u.o->kind].rule(&u));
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
    if (!accept_options(scope, &o, optimizer) || !accept_optimizer(scope, &o))
        return;
    for (size_t i = 0; i < o.group_count; i++)
        if (!accept_match(scope, &o.groups[i], parameters, count))
            return;

    const update common = {
        .o = &o, .shared = scope, .accumulation = accumulation_start(scope, o.accumulate)};
    plait_state_info state;
    size_t cursor = 0;
    for (size_t i = 0; i < count && find_state(scope, parameters[i], &cursor, &state); i++)
        if (is_given(gradients[i]))
            update_state(common, &state, gradients[i]);
}

/* Counts the trainable states that are frozen, or the others; lists them unless `list` is NULL. */
static size_t list_trainable(plait_graph *graph, const plait_optimizer *o, bool frozen,
                             plait_tensor *list)
{
    size_t count = 0;
    plait_state_info state;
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
    if (!accept_floats(scope, "the loss", loss, 0, single ? PLAIT_MAX_RANK : 0) ||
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
    plait_grad(loss, parameters, learning, gradients);
    if (any_valid(gradients, learning))
        plait_apply_gradients(parameters, gradients, count, optimizer);
    else
        plait_refuse(scope, PLAIT_E_ARGUMENT, "the loss depends on no trainable state%s",
                     learning < count ? " that is not frozen" : "");
    plait_release(plait_graph_allocator(loss.graph), parameters, bytes);
}
