/* What a plan derives from weights that it does not change: folded once, and never stale. */
#include "cpu/cpu.h"
#include "tests/ptx/simulator.h"
#include "tests/support/check.h"
#include "tests/support/interpreter.h"
#include "tests/support/plans.h"

/* BatchNorm at inference, with every statistic random. */
static plait_tensor standardised(trial *t, plait_tensor x, plait_shape channels)
{
    const plait_tensor centred = plait_sub(x, trial_state(t, channels));
    const plait_tensor spread = plait_sqrt(plait_exp(trial_state(t, channels)));
    return plait_fma(centred, plait_div(trial_state(t, channels), spread),
                     trial_state(t, channels));
}

static int loads_of(const plan *p, uint32_t launch)
{
    int loads = 0;
    const kernel *k = &p->kernels.at[p->calls.at[p->launches.at[launch].first_call].kernel];
    for (uint32_t slot = 0; slot < k->arguments.count; slot++)
        loads += k->arguments.at[slot].loaded;
    return loads;
}

static void assert_folded(trial *t, bool folded)
{
    const kernel_target target = cpu_target();
    plan *p = trial_plan(t, &target, true);
    const outcome expected = outcome_of_reference(t), actual = outcome_of_interpreter(t, p);
    assert_true(outcomes_close(t, &actual, &expected));
    assert_int_equal(p->fused.kernels == 1 && loads_of(p, p->setup_launches) == 3, folded);
    plan_free(p);
}

static void a_linear_layer_keeps_only_a_shift(void **state)
{
    trial *t = *state;
    plait_tensor y = plait_matmul(trial_input(t, PLAIT_SHAPE(6, 5)),
                                  plait_transpose(trial_state(t, PLAIT_SHAPE(6, 5))));
    y = plait_reshape(plait_add(y, trial_state(t, PLAIT_SHAPE(6))), PLAIT_SHAPE(2, 3, 6));
    trial_keep(t, plait_relu(standardised(t, y, PLAIT_SHAPE(6))));
    assert_folded(t, true);
}

static void a_depthwise_convolution_keeps_only_a_shift(void **state)
{
    trial *t = *state;
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(2, 4, 6, 6));
    const plait_tensor y =
        plait_conv2d(x, trial_state(t, PLAIT_SHAPE(4, 1, 3, 3)), PLAIT_CONV(.groups = 4));
    trial_keep(t, plait_permute(standardised(t, y, PLAIT_SHAPE(4, 1, 1)), PLAIT_AXES(0, 2, 3, 1)));
    assert_folded(t, true);
}

static void a_scale_along_another_axis_is_not_folded(void **state)
{
    trial *t = *state;
    const plait_tensor y =
        plait_matmul(trial_input(t, PLAIT_SHAPE(6, 5)), trial_state(t, PLAIT_SHAPE(5, 6)));
    trial_keep(t, standardised(t, y, PLAIT_SHAPE(6, 1)));
    assert_folded(t, false);
}

static void weights_that_learn_are_not_folded(void **state)
{
    trial *t = *state;
    const plait_tensor w = trial_state(t, PLAIT_SHAPE(5, 6));
    trial_keep(t,
               standardised(t, plait_matmul(trial_input(t, PLAIT_SHAPE(6, 5)), w), PLAIT_SHAPE(6)));
    plait_assign(w, plait_scale(w, 0.5));
    assert_folded(t, false);
}

/* ---- Staleness ---- */

static plait_tensor weight_in(plait_graph *g)
{
    return plait_state(plait_scope_root(g), "w", PLAIT_F32, PLAIT_SHAPE(8),
                       PLAIT_STATE(.value = 1));
}

static float step_and_read(plait_plan *p)
{
    float y;
    assert_ok(plait_plan_step(p));
    assert_ok(plait_plan_read(p, "y", &y, sizeof y));
    return y;
}

static void assert_never_stale(const plait_compile_options *options)
{
    plait_graph *reads = plait_graph_new(), *doubles = plait_graph_new();
    const plait_tensor x = plait_input(reads, "x", PLAIT_F32, PLAIT_SCALAR);
    plait_output(plait_mul(x, plait_sum(weight_in(reads), PLAIT_ALL_AXES)), "y");
    plait_assign(weight_in(doubles), plait_scale(weight_in(doubles), 2));
    plait_store *store;
    plait_plan *reader, *doubler;
    float input = 1;
    const float ramp[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    assert_ok(plait_store_new(0, &store));
    assert_ok(plait_compile(reads, store, options, &reader));
    assert_ok(plait_compile(doubles, store, options, &doubler));
    assert_ok(plait_plan_bind(reader, "x", &input, sizeof input));

    assert_true(step_and_read(reader) == 8);
    input = 3;
    assert_true(step_and_read(reader) == 24);
    assert_ok(plait_plan_step(doubler));
    assert_true(step_and_read(reader) == 48);
    assert_ok(plait_store_write(store, "w", PLAIT_F32, PLAIT_SHAPE(8), ramp, sizeof ramp));
    assert_true(step_and_read(reader) == 108);
    plait_plan_free(reader);
    plait_plan_free(doubler);
    plait_store_free(store);
    plait_graph_free(reads);
    plait_graph_free(doubles);
}

TEST(the_setup_runs_again_when_its_weights_change)
{
    assert_never_stale(PLAIT_COMPILE(.device = "cpu"));
    simulate(80);
    assert_never_stale(PLAIT_COMPILE(.device = "cuda"));
    assert_never_stale(PLAIT_COMPILE(.device = "cuda", .launch = PLAIT_LAUNCH_STREAMS));
}

static void the_setup_runs_only_then(void **state)
{
    trial *t = *state;
    const sim_controls *sim = simulate(80);
    const plait_tensor total = plait_sum(trial_state(t, PLAIT_SHAPE(8)), PLAIT_ALL_AXES);
    trial_keep(t, plait_mul(trial_input(t, PLAIT_SHAPE(3)), total));
    plait_store *store = trial_store(t);
    plait_plan *p = trial_compile(t, store, PLAIT_COMPILE(.device = "cuda"));
    for (int step = 0; step < 5; step++)
        assert_ok(plait_plan_step(p));
    assert_ok(plait_plan_wait(p));
    assert_int_equal(sim->totals().graph_launches, 1 + 5);
    plait_plan_free(p);
    plait_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        trial_test(a_linear_layer_keeps_only_a_shift),
        trial_test(a_depthwise_convolution_keeps_only_a_shift),
        trial_test(a_scale_along_another_axis_is_not_folded),
        trial_test(weights_that_learn_are_not_folded),
        cmocka_unit_test(the_setup_runs_again_when_its_weights_change),
        trial_test(the_setup_runs_only_then),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
