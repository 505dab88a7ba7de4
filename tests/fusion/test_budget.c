/* A memory budget is kept, changes no bit, and if it is too small says what would do. */
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "ptx/ptx.h"
#include "tests/support/check.h"
#include "tests/support/interpreter.h"
#include "tests/support/plans.h"
#include "tests/support/random_graph.h"

/* The budget that the planner names when it refuses one of a single byte; 0 if even that fits. */
static int64_t least_budget(const trial *t, kernel_target target)
{
    static const char phrase[] = "fits in is ";
    plait_graph *sealed = graph_seal(t->graph);
    plan *p;
    target.memory = 1;
    const plait_status status = plan_new(sealed, &target, true, &p);
    plait_graph_free(sealed);
    plan_free(p);
    if (status == PLAIT_OK)
        return 0;
    assert_int_equal(status, PLAIT_E_MEMORY);
    assert_non_null(strstr(plait_last_error(), phrase));
    return strtoll(strstr(plait_last_error(), phrase) + strlen(phrase), NULL, 10);
}

static plan *plan_within(const trial *t, kernel_target target, int64_t budget)
{
    target.memory = budget;
    plan *p = trial_plan(t, &target, true);
    assert_true(!budget || plan_bytes(p) <= budget);
    return p;
}

/* A step of a residual network whose activations outweigh its weights. */
static trial *residual_step(void)
{
    trial *t = trial_new("a residual network", PLAIT_F32, 0);
    plait_tensor x = trial_input(t, PLAIT_SHAPE(4, 8, 12, 12));
    for (int block = 0; block < 8; block++) {
        const plait_tensor y =
            plait_conv2d(x, trial_state(t, PLAIT_SHAPE(8, 8, 3, 3)), PLAIT_CONV(.padding = 1));
        const plait_axes axes = PLAIT_AXES(0, 2, 3);
        x = plait_relu(plait_add(
            x, plait_div(plait_sub(y, plait_mean(y, axes)), plait_sqrt(plait_variance(y, axes)))));
    }
    plait_minimize(trial_keep(t, plait_mean(plait_mul(x, x), PLAIT_ALL_AXES)),
                   PLAIT_SGD(.lr = 0.01));
    return t;
}

TEST(less_memory_costs_more_work_down_to_the_least)
{
    const kernel_target targets[] = {cpu_target(), ptx_target(90)};
    trial *t = residual_step();
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        plan *free_hand = plan_within(t, targets[i], 0);
        const int64_t most = plan_bytes(free_hand), least = least_budget(t, targets[i]);
        plan *enough = plan_within(t, targets[i], most);
        plan *between = plan_within(t, targets[i], (least + most) / 2);
        plan *tightest = plan_within(t, targets[i], least);
        assert_in_range(least, 1, most * 7 / 10);
        assert_int_equal(enough->fused.flops, free_hand->fused.flops);
        assert_in_range(between->fused.flops, free_hand->fused.flops, tightest->fused.flops - 1);
        assert_in_range(tightest->fused.flops, 1, free_hand->fused.flops * 14 / 10);
        plan_free(free_hand);
        plan_free(enough);
        plan_free(between);
        plan_free(tightest);
    }
    trial_free(t);
}

TEST(the_cpu_gives_the_same_bits_within_a_budget)
{
    trial *t = residual_step();
    const int64_t least = least_budget(t, cpu_target());
    const outcome expected = outcome_of(t, PLAIT_COMPILE(.device = "cpu"));
    const outcome actual = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .memory = least));
    assert_true(outcomes_identical(t, &actual, &expected));

    plait_plan *refused;
    assert_int_equal(plait_compile(t->graph, NULL, PLAIT_COMPILE(.memory = least / 2), &refused),
                     PLAIT_E_MEMORY);
    assert_int_equal(plait_compile(t->graph, NULL, PLAIT_COMPILE(.memory = -1), &refused),
                     PLAIT_E_ARGUMENT);
    trial_free(t);
}

static bool same_in_the_least_memory(trial *t, const void *context)
{
    int *const *shrunk = context;
    plan *free_hand = plan_within(t, cramped_target, 0);
    plan *tightest = plan_within(t, cramped_target, least_budget(t, cramped_target));
    bool same = true;
    if (plan_bytes(tightest) < plan_bytes(free_hand)) {
        const outcome expected = outcome_of_interpreter(t, free_hand);
        const outcome actual = outcome_of_interpreter(t, tightest);
        same = outcomes_identical(t, &actual, &expected);
        ++**shrunk;
    }
    plan_free(free_hand);
    plan_free(tightest);
    return same;
}

TEST(any_graph_gives_the_same_bits_in_the_least_memory)
{
    int shrunk = 0;
    const int count = sample_or_soak(100, 4000);
    if (assert_random_graphs_pass(same_in_the_least_memory, &(int *){&shrunk}, 0, count))
        assert_true(shrunk > count / 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(less_memory_costs_more_work_down_to_the_least),
        cmocka_unit_test(the_cpu_gives_the_same_bits_within_a_budget),
        cmocka_unit_test(any_graph_gives_the_same_bits_in_the_least_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
