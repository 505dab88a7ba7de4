/* Parameter groups, and gradient accumulation. */
#include <math.h>

#include "graph/text.h"
#include "tests/ops/example.h"

/* ---- Groups ---- */

static const char *const scopes[] = {"net", "net.head", "net.head.last", "net.header", "other"};

/* Each scope gets a parameter "w" that starts at 1. The loss has a gradient of 1 for each. */
static plait_tensor sum_of_weights(example *e)
{
    plait_tensor sum = plait_scalar(e->graph, PLAIT_F64, 0);
    for (size_t i = 0; i < COUNT_OF(scopes); i++)
        sum = plait_add(sum, plait_state(plait_scope_new(e->graph, scopes[i]), "w", PLAIT_F64,
                                         PLAIT_SCALAR, PLAIT_STATE(.value = 1, .parameter = true)));
    return sum;
}

TEST(the_most_specific_group_wins)
{
    example *e = example_new(PLAIT_F64);
    const plait_parameter_group groups[] = {
        PLAIT_PARAMETER_GROUP(plait_scope_new(e->graph, "net.head.last.w"), .decay_scale = 0),
        PLAIT_PARAMETER_GROUP(e->net, .lr_scale = 2),
        PLAIT_PARAMETER_GROUP(plait_scope_child(e->net, "head"), .frozen = true),
    };
    plait_minimize(sum_of_weights(e), PLAIT_SGD(.lr = 0.1, .weight_decay = 0.5, .groups = groups,
                                                .group_count = COUNT_OF(groups)));
    example_step(e, 1);
    const double expected[] = {0.7, 1, 0.9, 0.7, 0.85};
    for (size_t i = 0; i < COUNT_OF(scopes); i++)
        assert_values(e, arena_printf(&e->memory, "%s.w", scopes[i]), 1e-15, expected[i]);
    assert_ok(plait_store_describe(e->store, "optimizer.net.w.momentum_buffer", NULL, NULL));
    assert_status(
        plait_store_describe(e->store, "optimizer.net.head.w.momentum_buffer", NULL, NULL),
        PLAIT_E_ARGUMENT, "no tensor");
    example_free(e);
}

/* Adam's first update is lr, whatever the gradient, only if its count starts at the thaw. */
TEST(a_group_starts_late_also_when_accumulating)
{
    for (int accumulate = 1; accumulate <= 2; accumulate++) {
        example *e = example_new(PLAIT_F64);
        const plait_parameter_group late = PLAIT_PARAMETER_GROUP(e->net, .frozen_steps = 4);
        plait_minimize(sum_of_weights(e),
                       PLAIT_ADAMW(.lr = 0.1, .weight_decay = 0.5, .decay_all = true,
                                   .groups = &late, .group_count = 1, .accumulate = accumulate));
        example_step(e, 4);
        assert_values(e, "net.w", 0, 1);
        assert_values(e, "optimizer.net.w.exp_avg", 0, 0);
        assert_true(*example_read(e, "other.w") < 0.8);
        example_step(e, accumulate);
        assert_values(e, "net.w", 1e-8, 0.85);
        example_free(e);
    }
}

TEST(the_norm_of_all_gradients_leaves_out_frozen_ones)
{
    example *e = example_new(PLAIT_F64);
    const plait_parameter_group late =
        PLAIT_PARAMETER_GROUP(plait_scope_new(e->graph, "other"), .frozen_steps = 1);
    plait_minimize(sum_of_weights(e), PLAIT_SGD(.lr = 1, .momentum = 0, .clip_all = 1,
                                                .groups = &late, .group_count = 1));
    example_step(e, 2);
    assert_values(e, "net.w", 1e-6, 1 - 1 / sqrt(4) - 1 / sqrt(5));
    assert_values(e, "other.w", 1e-6, 1 - 1 / sqrt(5));
    example_free(e);
}

static void refusing_backward(plait_tensor dy, const plait_tensor *inputs,
                              const plait_tensor *saved, plait_tensor *dxs)
{
    (void)inputs, (void)saved;
    dxs[0] = plait_refuse(plait_scope_of(dy), PLAIT_E_INTERNAL, "the backward pass got here");
}

TEST(the_backward_pass_stops_short_of_frozen_parameters)
{
    for (int frozen = 0; frozen < 2; frozen++) {
        example *e = example_new(PLAIT_F64);
        const plait_tensor h = plait_linear(e->net, patterned(e, "x", PLAIT_SHAPE(2, 3)), 3, NULL);
        const plait_tensor fenced =
            plait_custom_gradient(h, &(plait_gradient_rule){refusing_backward, .inputs = {h}});
        const plait_tensor y = plait_linear(plait_scope_new(e->graph, "probe"), fenced, 1, NULL);
        plait_minimize(plait_sum(y, PLAIT_ALL_AXES),
                       PLAIT_ADAMW(.groups = &PLAIT_PARAMETER_GROUP(e->net, .frozen = frozen),
                                   .group_count = 1));
        assert_int_equal(plait_graph_status(e->graph), frozen ? PLAIT_OK : PLAIT_E_INTERNAL);
        example_free(e);
    }
}

#define assert_refused(words, ...)                                                                 \
    do {                                                                                           \
        example *e = example_new(PLAIT_F64);                                                       \
        plait_minimize(sum_of_weights(e), PLAIT_ADAMW(__VA_ARGS__));                               \
        assert_status(plait_graph_status(e->graph), PLAIT_E_ARGUMENT, words);                      \
        example_free(e);                                                                           \
    } while (0)
#define ONE_GROUP(...) .groups = &PLAIT_PARAMETER_GROUP(__VA_ARGS__), .group_count = 1

TEST(bad_groups_are_refused)
{
    assert_refused("\"net.hea\" matches no parameter", ONE_GROUP(plait_scope_child(e->net, "hea")));
    assert_refused("not frozen", ONE_GROUP(e->root, .frozen = true));
    assert_refused("lr_scale", ONE_GROUP(e->net, .lr_scale = -1));
    assert_refused("decay_scale", ONE_GROUP(e->net, .decay_scale = NAN));
    assert_refused("not one of this graph's", ONE_GROUP((plait_scope){0}));
    assert_refused("not one of this graph's", ONE_GROUP(((plait_scope){e->graph, 999})));
    assert_refused("groups is NULL", .group_count = 1);
    assert_refused("group_count is 0", .groups = &PLAIT_PARAMETER_GROUP(e->net));
    assert_refused("same scope", .group_count = 2,
                   .groups = (plait_parameter_group[]){PLAIT_PARAMETER_GROUP(e->net),
                                                       PLAIT_PARAMETER_GROUP(e->net)});
    assert_refused("accumulate", .accumulate = 0);
    assert_refused("frozen_steps is -1", ONE_GROUP(e->net, .frozen_steps = -1));
    assert_refused("lr_factor is not a valid", ONE_GROUP(e->net, .lr_factor = {e->graph, 0}));
    assert_refused("decay_schedule is not a valid", .decay_schedule = {e->graph, 0});
    assert_refused("clip_each is -1", .clip_each = -1);
    assert_refused("clip_all is nan", .clip_all = NAN);
}

/* ---- Accumulation ---- */

enum { MICRO_STEPS = 3, ROWS = 2, WIDTH = 4, UPDATES = 3, MICRO_ELEMENTS = ROWS * WIDTH };

/* An update takes MICRO_STEPS * ROWS rows, over `accumulate` steps. */
static example *learner(plait_optimizer_kind kind, int accumulate, const char *device)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x =
        plait_input(e->graph, "x", PLAIT_F64, PLAIT_SHAPE(MICRO_STEPS * ROWS / accumulate, WIDTH));
    const plait_scope target = plait_scope_copy(e->net, "target");
    const plait_tensor y =
        plait_add(plait_linear(e->net, x, 3, NULL), plait_linear(target, x, 3, NULL));
    plait_minimize(
        plait_mean(plait_sin(y), PLAIT_ALL_AXES),
        PLAIT_OPTIMIZER(.kind = kind, .lr = 0.1, .weight_decay = 0.1, .accumulate = accumulate));
    plait_ema(target, PLAIT_EMA(.momentum = 0.5));
    example_compile(e, device);
    return e;
}

static void step_on(example *e, const double *rows, int micro_batches)
{
    assert_ok(plait_plan_bind(e->plan, "x", rows, micro_batches * sizeof(double[MICRO_ELEMENTS])));
    example_step(e, 1);
}

/* In all the states that `expected` has. */
static void assert_follows(example *e, example *expected, double tolerance)
{
    const char *name;
    for (size_t i = 0; (name = plait_store_name(expected->store, i)); i++) {
        plait_shape shape;
        assert_ok(plait_store_describe(expected->store, name, NULL, &shape));
        check_values(example_read(e, name), example_read(expected, name),
                     (size_t)plait_shape_count(shape), tolerance, __FILE__, __LINE__);
    }
}

TEST(accumulating_follows_one_large_batch)
{
    for (plait_optimizer_kind kind = 0; plait_optimizer_name(kind); kind++) {
        example *whole = learner(kind, 1, "reference"), *parts = learner(kind, MICRO_STEPS, "cpu");
        const double *rows = pattern(whole, "x", (int64_t)UPDATES * MICRO_STEPS * MICRO_ELEMENTS);
        for (size_t step = 0; step < (size_t)UPDATES * MICRO_STEPS; step++) {
            step_on(parts, rows + step * MICRO_ELEMENTS, 1);
            if ((step + 1) % MICRO_STEPS == 0)
                step_on(whole, rows + (step + 1 - MICRO_STEPS) * MICRO_ELEMENTS, MICRO_STEPS);
            assert_follows(parts, whole, 1e-12);
        }
        example_free(parts);
        example_free(whole);
    }
}

static void accumulation_outlasts_bad_steps_and_restarts(void **folder)
{
    const file_path path = path_in(*folder, "state.safetensors");
    const double bad[MICRO_ELEMENTS] = {INFINITY};
    example *calm = learner(PLAIT_OPTIMIZER_ADAMW, MICRO_STEPS, "cpu");
    const double *rows = pattern(calm, "x", (int64_t)UPDATES * MICRO_STEPS * MICRO_ELEMENTS);
    assert_ok(plait_store_save(calm->store, path.text));
    for (size_t step = 0; step < (size_t)UPDATES * MICRO_STEPS; step++) {
        example *upset = learner(PLAIT_OPTIMIZER_ADAMW, MICRO_STEPS, "cpu");
        assert_ok(plait_store_load(upset->store, path.text));
        step_on(upset, bad, 1);
        step_on(upset, rows + step * MICRO_ELEMENTS, 1);
        step_on(calm, rows + step * MICRO_ELEMENTS, 1);
        assert_follows(upset, calm, 0);
        assert_ok(plait_store_save(upset->store, path.text));
        example_free(upset);
    }
    assert_values(calm, "optimizer.applied_steps", 0, UPDATES);
    example_free(calm);
}

TEST(a_bad_gradient_is_left_out_of_the_mean)
{
    example *e = example_new(PLAIT_F64);
    const plait_tensor x = given(e, PLAIT_SCALAR);
    const plait_tensor gradient = plait_input(e->graph, "gradient", PLAIT_F64, PLAIT_SCALAR);
    plait_apply_gradients(&x, &gradient, 1, PLAIT_SGD(.lr = 1, .accumulate = 2));
    example_compile(e, "cpu");
    const double gradients[] = {1, NAN, 4}, expected[] = {0, 0, -2.5};
    for (size_t i = 0; i < COUNT_OF(gradients); i++) {
        assert_ok(plait_plan_bind(e->plan, "gradient", &gradients[i], sizeof *gradients));
        example_step(e, 1);
        assert_values(e, "x", 0, expected[i]);
    }
    example_free(e);
}

TEST(the_average_moves_once_for_all_micro_batches)
{
    example *e = example_new(PLAIT_F64);
    const plait_scope target = plait_scope_copy(e->net, "target");
    plait_minimize(sum_of_weights(e), PLAIT_SGD(.lr = 0, .accumulate = 4));
    plait_state(target, "w", PLAIT_F64, PLAIT_SCALAR, PLAIT_STATE(.parameter = true));
    plait_ema(target, PLAIT_EMA(.momentum = 0.9));
    example_set(e, "target.w", (double[]){0});
    example_step(e, 4);
    assert_values(e, "target.w", 1e-15, 0.1);
    example_free(e);
}

TEST(optimizers_must_accumulate_alike)
{
    for (int other = 1; other <= 3; other++) {
        example *e = example_new(PLAIT_F64);
        const plait_tensor loss = sum_of_weights(e);
        plait_minimize(loss, PLAIT_ADAMW(.accumulate = 2, ONE_GROUP(e->net, .frozen = true)));
        plait_minimize(loss,
                       PLAIT_ADAMW(.accumulate = other,
                                   ONE_GROUP(plait_scope_new(e->graph, "other"), .frozen = true)));
        assert_int_equal(plait_graph_status(e->graph), other == 2 ? PLAIT_OK : PLAIT_E_ARGUMENT);
        example_free(e);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_most_specific_group_wins),
        cmocka_unit_test(a_group_starts_late_also_when_accumulating),
        cmocka_unit_test(the_norm_of_all_gradients_leaves_out_frozen_ones),
        cmocka_unit_test(the_backward_pass_stops_short_of_frozen_parameters),
        cmocka_unit_test(bad_groups_are_refused),
        cmocka_unit_test(accumulating_follows_one_large_batch),
        folder_test(accumulation_outlasts_bad_steps_and_restarts),
        cmocka_unit_test(a_bad_gradient_is_left_out_of_the_mean),
        cmocka_unit_test(the_average_moves_once_for_all_micro_batches),
        cmocka_unit_test(optimizers_must_accumulate_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
