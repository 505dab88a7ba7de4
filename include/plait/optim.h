/* Schedules, optimizers and moving averages of weights. Errors stick to the graph, as
 * plait/graph.h describes; a momentum or a beta out of range is MOMENTUM. */
#ifndef PLAIT_OPTIM_H
#define PLAIT_OPTIM_H

#include "plait/graph.h"

/* ---- Schedules ---- */

typedef enum { PLAIT_CURVE_COSINE, PLAIT_CURVE_LINEAR } plait_curve;

typedef struct {
    size_t size;
    plait_curve curve;
    double from, to;
    int64_t steps;  /* in all; from then on the value is `to`. 0 stays at `from` for ever */
    int64_t warmup; /* first, step t < warmup has the value from * (t + 1) / warmup */
} plait_schedule_options;

#define PLAIT_SCHEDULE(...) PLAIT_OPTIONS(plait_schedule_options, .from = 1, __VA_ARGS__)

/* An f64 scalar that follows plait_step_count. By default it is a cosine from 1 to 0. It counts
 * every step, even one that is rejected or only accumulates. An update takes its step's value. */
PLAIT_API plait_tensor plait_schedule(plait_graph *graph, const plait_schedule_options *options);

/* ---- Optimizers ---- */

typedef enum {
    PLAIT_OPTIMIZER_ADAMW,
    PLAIT_OPTIMIZER_SGD,
    PLAIT_OPTIMIZER_LARS,
    PLAIT_OPTIMIZER_ADAM, /* unlike AdamW, it adds the decay to the gradient */
} plait_optimizer_kind;

/* "adamw", "sgd", "lars" or "adam"; NULL past the last. */
PLAIT_API const char *plait_optimizer_name(plait_optimizer_kind kind);

#define PLAIT_MAX_PARAMETER_GROUPS 4096
#define PLAIT_MIN_LOSS_SCALE (1.0 / 16384)

/* Settings for the parameters under a scope, or for the one whose full name is the scope's path.
 * Only the most specific group counts. One that matches no parameter is an ARGUMENT error. */
typedef struct {
    size_t size; /* the same in a whole array, whose stride it is */
    plait_scope scope;
    double lr_scale;    /* multiplies lr */
    double decay_scale; /* multiplies weight_decay */
    bool frozen;        /* no gradient, optimizer state or decay; running statistics still move */
    /* Until plait_step_count reaches this, the weights and their moments stay as they are. Adam's
     * bias correction then counts from the group's own first update. */
    int64_t frozen_steps;
    plait_tensor lr_factor; /* optional: a scalar that multiplies lr */
    bool unscheduled;       /* lr ignores the optimizer's schedule */
} plait_parameter_group;

/* An element of an array of groups: PLAIT_PARAMETER_GROUP(encoder, .lr_scale = 0.1). */
#define PLAIT_PARAMETER_GROUP(...)                                                                 \
    PLAIT_VALUE(plait_parameter_group, .size = sizeof(plait_parameter_group), .lr_scale = 1,       \
                .decay_scale = 1, .scope = __VA_ARGS__)

typedef struct {
    size_t size;
    plait_optimizer_kind kind;
    double lr;
    plait_tensor schedule; /* optional: a scalar that multiplies lr */
    double weight_decay;
    plait_tensor decay_schedule; /* optional: a scalar that multiplies weight_decay */
    bool decay_all; /* biases and gains (rank below 2) also get decay, and LARS's trust ratio */
    /* Rejects a step with a gradient that is not finite. Updates then wait for all gradients. */
    bool check_gradients;

    /* A gradient g is scaled by min(1, limit / (|g| + 1e-6)), where the limit is not 0. */
    double clip_each; /* first, each parameter's by its own norm */
    double clip_all;  /* then all by the norm of all; this implies `check_gradients` */

    double momentum; /* Adam's first beta */
    bool nesterov;   /* SGD and LARS */

    double beta2, epsilon; /* Adam and AdamW */

    double trust;      /* LARS scales by trust |w| / (|g| + weight_decay |w|) ... */
    bool decayed_norm; /* ... or, with this, by trust |w| / |g + weight_decay w| */

    const plait_parameter_group *groups; /* [group_count]; read only during the call */
    size_t group_count;

    /* The mean gradient of this many accepted steps is applied in the last of them. Only then do
     * the moments, Adam's step count and plait_ema advance. Above 1 it implies `check_gradients`.
     */
    int accumulate;

    /* Only for plait_minimize under PLAIT_PRECISION_F16. The loss is multiplied by the state
     * "optimizer.loss_scale", and the gradients are divided by it. A step in which one overflows is
     * rejected, and halves the scale. */
    double loss_scale;   /* its first value, best a power of two */
    int64_t scale_steps; /* it doubles after so many steps without an overflow */
} plait_optimizer;

#define PLAIT_OPTIMIZER(...)                                                                       \
    PLAIT_OPTIONS(plait_optimizer, .lr = 1e-3, .momentum = 0.9, .beta2 = 0.999, .epsilon = 1e-8,   \
                  .trust = 1e-3, .accumulate = 1, .loss_scale = 65536, .scale_steps = 2000,        \
                  __VA_ARGS__)
#define PLAIT_ADAMW(...) PLAIT_OPTIMIZER(.kind = PLAIT_OPTIMIZER_ADAMW, __VA_ARGS__)
#define PLAIT_ADAM(...)                                                                            \
    PLAIT_OPTIMIZER(.kind = PLAIT_OPTIMIZER_ADAM, .decay_all = true, __VA_ARGS__)
#define PLAIT_SGD(...) PLAIT_OPTIMIZER(.kind = PLAIT_OPTIMIZER_SGD, .decay_all = true, __VA_ARGS__)
#define PLAIT_LARS(...) PLAIT_OPTIMIZER(.kind = PLAIT_OPTIMIZER_LARS, .lr = 0.2, __VA_ARGS__)

/* Updates every trainable state that `loss`, a single number, depends on. A step whose loss is not
 * finite is rejected: see plait_commit_if. The optimizer's state lies under "optimizer".
 * SHAPE if `loss` has several elements, and ARGUMENT if there is nothing to update. */
PLAIT_API void plait_minimize(plait_tensor loss, const plait_optimizer *optimizer);

/* Updates the states parameters[0..count) by given gradients, skipping those that are "none".
 * A gradient has its parameter's type and shape. ARGUMENT if a parameter is not a state. */
PLAIT_API void plait_apply_gradients(const plait_tensor *parameters, const plait_tensor *gradients,
                                     size_t count, const plait_optimizer *optimizer);

/* ---- Exponential moving average ---- */

typedef struct {
    size_t size;
    double momentum;
    plait_tensor schedule; /* optional: a scalar that multiplies 1 - momentum */
} plait_ema_options;

#define PLAIT_EMA(...) PLAIT_OPTIONS(plait_ema_options, .momentum = 0.996, __VA_ARGS__)

/* Moves each parameter under `target`, which comes from plait_scope_copy, towards the latest value
 * of its source. Call it after the optimizer: if that accumulates, the average moves only in the
 * steps that update. Running statistics are not averaged. ARGUMENT if `target` has no parameter, or
 * one with no source. */
PLAIT_API void plait_ema(plait_scope target, const plait_ema_options *options);

#endif
