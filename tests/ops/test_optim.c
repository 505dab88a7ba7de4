/* Optimizers, schedules, EMA, and the guard against steps that are not finite. */
#include <math.h>

#include "tests/ops/example.h"

/* ---- Against PyTorch ---- */

static void descend(example *e, plait_optimizer *optimizer)
{
    const plait_tensor y = plait_linear(e->net, patterned(e, "x", PLAIT_SHAPE(6, 7)), 5, NULL);
    optimizer->schedule = plait_schedule(e->graph, PLAIT_SCHEDULE(.steps = EXAMPLE_STEPS + 1));
    plait_minimize(plait_sum(plait_sin(y), PLAIT_ALL_AXES), optimizer);
}

EXAMPLE(sgd)
{
    descend(e, PLAIT_SGD(.lr = 0.1, .weight_decay = 0.1));
}

EXAMPLE(plain_sgd)
{
    descend(e, PLAIT_SGD(.lr = 0.1, .momentum = 0));
}

EXAMPLE(nesterov)
{
    descend(e, PLAIT_SGD(.lr = 0.1, .momentum = 0.8, .nesterov = true));
}

EXAMPLE(adamw)
{
    descend(e, PLAIT_ADAMW(.lr = 0.1, .weight_decay = 0.1));
}

EXAMPLE(tuned_adamw)
{
    descend(e, PLAIT_ADAMW(.lr = 0.1, .momentum = 0, .beta2 = 0.95, .epsilon = 0.1,
                           .weight_decay = 0.1, .decay_all = true, .check_gradients = true));
}

EXAMPLE(lars)
{
    descend(e, PLAIT_LARS(.lr = 5, .weight_decay = 0.1));
}

EXAMPLE(decayed_lars)
{
    descend(e, PLAIT_LARS(.lr = 5, .weight_decay = 0.1, .decayed_norm = true));
}

/* ---- By hand ---- */

/* One step of "x", which holds two numbers. */
static example *stepped(plait_shape shape, const double *weights, const double *gradients,
                        const plait_optimizer *optimizer)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = given(e, shape), gradient = reals(e, shape, gradients);
    plait_apply_gradients(&x, &gradient, 1, optimizer);
    example_set(e, "x", weights);
    example_step(e, 1);
    return e;
}

TEST(single_steps_match_the_definitions)
{
    const plait_shape matrix = PLAIT_SHAPE(1, 2), vector = PLAIT_SHAPE(2);
    const plait_optimizer *adamw = PLAIT_ADAMW(.lr = 0.1, .weight_decay = 0.1);
    const plait_optimizer *lars = PLAIT_LARS(.lr = 1, .weight_decay = 0.1);
    const plait_optimizer *other = PLAIT_LARS(.lr = 1, .weight_decay = 0.1, .decayed_norm = true);
    const struct {
        const plait_optimizer *optimizer;
        plait_shape shape;
        double weights[2], gradients[2], expected[2];
    } cases[] = {
        {adamw, matrix, {3, 4}, {0, 0}, {2.97, 3.96}},
        {adamw, vector, {3, 4}, {0, 0}, {3, 4}},
        {lars, matrix, {3, 4}, {0.8, -0.6}, {2.996333, 4.000667}},
        {other, matrix, {3, 4}, {0.8, -0.6}, {2.995081, 4.000894}},
        {lars, vector, {3, 4}, {0.8, -0.6}, {2.2, 4.6}},
        {lars, matrix, {0, 0}, {0.8, -0.6}, {-0.8, 0.6}},
        {lars, matrix, {3, 4}, {0, 0}, {2.7, 3.6}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        example *e =
            stepped(cases[i].shape, cases[i].weights, cases[i].gradients, cases[i].optimizer);
        assert_values(e, "x", 1e-6, cases[i].expected[0], cases[i].expected[1]);
        example_free(e);
    }
}

TEST(schedules_warm_up_and_then_hold)
{
    const plait_curve linear = PLAIT_CURVE_LINEAR;
    const struct {
        const plait_schedule_options *options;
        double values[7];
    } cases[] = {
        {NULL, {1, 1, 1, 1, 1, 1, 1}},
        {PLAIT_SCHEDULE(.steps = 3), {1, 0.75, 0.25, 0, 0, 0, 0}},
        {PLAIT_SCHEDULE(.from = 2, .to = 6, .steps = 5, .warmup = 2), {1, 2, 2, 3, 5, 6, 6}},
        {PLAIT_SCHEDULE(.curve = linear, .from = 5, .to = 1, .steps = 4), {5, 4, 3, 2, 1, 1, 1}},
        {PLAIT_SCHEDULE(.from = 4, .warmup = 4), {1, 2, 3, 4, 4, 4, 4}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        example *e = example_new(PLAIT_F64);
        plait_output(plait_schedule(e->graph, cases[i].options), "y");
        for (size_t step = 0; step < COUNT_OF(cases[i].values); step++) {
            example_step(e, 1);
            assert_values(e, "y", 1e-12, cases[i].values[step]);
        }
        example_free(e);
    }
}

TEST(ema_follows_the_new_parameters_and_nothing_else)
{
    example *e = example_new(PLAIT_F64);
    const plait_scope scopes[] = {e->net, plait_scope_copy(e->net, "target")};
    for (int i = 0; i < 2; i++) {
        const plait_tensor states[] = {
            plait_state(scopes[i], "w", PLAIT_F64, PLAIT_SCALAR, PLAIT_STATE(.parameter = true)),
            plait_state(scopes[i], "statistic", PLAIT_F64, PLAIT_SCALAR, NULL)};
        for (int j = 0; j < 2 && i == 0; j++)
            plait_assign(states[j], plait_like(states[j], 1));
    }
    plait_ema(scopes[1], PLAIT_EMA(.momentum = 0.9));
    example_step(e, 2);
    assert_values(e, "target.w", 1e-12, 0.19);
    assert_values(e, "target.statistic", 0, 0);
    example_free(e);
}

/* ---- Steps that are not finite ---- */

/* A network with a target, statistics and moments. Where the input "root" is 0, the loss is finite
 * and its gradient is not. */
static example *guarded(const plait_optimizer *optimizer, const double *root)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor scale = plait_input(e->graph, "root", PLAIT_F64, PLAIT_SCALAR);
    const plait_tensor x = plait_mul(patterned(e, "x", PLAIT_SHAPE(4, 3)), plait_shift(scale, 1));
    const plait_scope target = plait_scope_copy(e->net, "target");
    const plait_tensor loss =
        plait_byol_loss(plait_head(e->net, x, 5, 2, NULL), plait_head(target, x, 5, 2, NULL));
    plait_minimize(plait_sqrt(plait_mul(loss, scale)), optimizer);
    plait_ema(target, NULL);
    example_compile(e, "cpu");
    assert_ok(plait_plan_bind(e->plan, "root", root, sizeof *root));
    return e;
}

/* A run with a bad step in the middle must end as one without it does. */
static void assert_skipped(const plait_optimizer *optimizer, double bad)
{
    double root = 1;
    example *clean = guarded(optimizer, &root), *upset = guarded(optimizer, &root);
    example_step(clean, 4);
    example_step(upset, 2);
    root = bad;
    example_step(upset, 1);
    root = 1;
    example_step(upset, 2);
    const char *name;
    for (size_t i = 0; (name = plait_store_name(clean->store, i)); i++) {
        plait_shape shape;
        assert_ok(plait_store_describe(clean->store, name, NULL, &shape));
        assert_memory_equal(example_read(upset, name), example_read(clean, name),
                            plait_shape_count(shape) * sizeof(double));
    }
    assert_values(upset, "optimizer.applied_steps", 0, 4);
    example_free(upset);
    example_free(clean);
}

TEST(a_loss_that_is_not_finite_changes_nothing)
{
    assert_skipped(PLAIT_ADAMW(), INFINITY);
    assert_skipped(PLAIT_ADAMW(), -0.5);
}

TEST(a_bad_gradient_spoils_the_store_unless_the_guard_is_strict)
{
    assert_skipped(PLAIT_ADAMW(.check_gradients = true), 0);
    assert_skipped(PLAIT_ADAMW(.clip_all = 1), 0);
    example *e = guarded(PLAIT_ADAMW(), &(double){0});
    example_step(e, 1);
    assert_status(plait_store_check(e->store), PLAIT_E_NON_FINITE, "fc1.weight");
    example_free(e);
}

TEST(a_rejected_step_still_counts)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor schedule = plait_schedule(e->graph, PLAIT_SCHEDULE(.steps = 9));
    plait_minimize(plait_log(given(e, PLAIT_SCALAR)), PLAIT_ADAMW(.schedule = schedule));
    example_step(e, 2);
    assert_values(e, "step", 0, 2);
    assert_values(e, "optimizer.applied_steps", 0, 0);
    example_free(e);
}

/* Norms of 5 and 0.75 become 1 and 0.75, which together have 1.25. */
TEST(clip_all_counts_what_clip_each_leaves)
{
    static const char *const names[] = {"a", "b"};
    static const double gradients[][2] = {{3, 4}, {0.75, 0}};
    example *e = example_new(PLAIT_F64);
    plait_tensor loss = plait_scalar(e->graph, e->dtype, 0);
    for (int i = 0; i < 2; i++) {
        const plait_tensor w = plait_state(e->root, names[i], e->dtype, PLAIT_SHAPE(2),
                                           PLAIT_STATE(.parameter = true));
        const plait_tensor terms = plait_mul(w, reals(e, PLAIT_SHAPE(2), gradients[i]));
        loss = plait_add(loss, plait_sum(terms, PLAIT_ALL_AXES));
    }
    plait_minimize(loss, PLAIT_SGD(.lr = 1, .clip_each = 1, .clip_all = 0.5));
    example_step(e, 1);
    assert_values(e, "a", 1e-5, -0.24, -0.32);
    assert_values(e, "b", 1e-5, -0.3, 0);
    example_free(e);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sgd),
        cmocka_unit_test(plain_sgd),
        cmocka_unit_test(nesterov),
        cmocka_unit_test(adamw),
        cmocka_unit_test(tuned_adamw),
        cmocka_unit_test(lars),
        cmocka_unit_test(decayed_lars),
        cmocka_unit_test(single_steps_match_the_definitions),
        cmocka_unit_test(schedules_warm_up_and_then_hold),
        cmocka_unit_test(ema_follows_the_new_parameters_and_nothing_else),
        cmocka_unit_test(a_loss_that_is_not_finite_changes_nothing),
        cmocka_unit_test(a_bad_gradient_spoils_the_store_unless_the_guard_is_strict),
        cmocka_unit_test(a_rejected_step_still_counts),
        cmocka_unit_test(clip_all_counts_what_clip_each_leaves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
