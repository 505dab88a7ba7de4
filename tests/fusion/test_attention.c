/* Attention: what it means, and that its scores are not stored. */
#include <math.h>

#include "cpu/cpu.h"
#include "ptx/ptx.h"
#include "tests/support/check.h"
#include "tests/support/interpreter.h"
#include "tests/support/plans.h"
#include "tests/support/random_graph.h"

static void assert_outputs_pair_up(trial *t)
{
    plait_store *store = trial_store(t);
    plait_plan *compiled = trial_compile(t, store, PLAIT_COMPILE(.device = "reference"));
    assert_ok(plait_plan_step(compiled));
    for (const trial_tensor *y = t->outputs.at; y < t->outputs.at + t->outputs.count; y += 2) {
        double *both = ARENA_NEW(&t->memory, double, 2 * (size_t)y->count);
        assert_ok(plait_plan_read(compiled, y[0].name, both, y->bytes));
        assert_ok(plait_plan_read(compiled, y[1].name, both + y->count, y->bytes));
        for (int64_t i = 0; i < y->count; i++)
            assert_true(both[i] == both[y->count + i] ||
                        fabs(both[i] - both[y->count + i]) < 1e-14);
    }
    plait_plan_free(compiled);
    plait_store_free(store);
}

static void it_is_a_softmax_of_scaled_biased_scores(void **state)
{
    trial *t = *state;
    const plait_tensor q = trial_input(t, PLAIT_SHAPE(2, 5, 4)),
                       k = trial_input(t, PLAIT_SHAPE(7, 4));
    const plait_tensor v = trial_input(t, PLAIT_SHAPE(7, 3)),
                       bias = trial_input(t, PLAIT_SHAPE(5, 7));
    const plait_tensor e =
        plait_exp(plait_add(plait_scale(plait_matmul(q, plait_transpose(k)), 0.5), bias));
    const plait_tensor total = plait_sum(e, PLAIT_AXES(-1));
    trial_keep(t, plait_attention(q, k, v, PLAIT_ATTENTION(.bias = bias)));
    trial_keep(t, plait_matmul(plait_div(e, total), v));
    trial_keep(t, plait_attention_lse(q, k, PLAIT_ATTENTION(.bias = bias)));
    trial_keep(t, plait_log(total));
    assert_outputs_pair_up(t);
}

static void masks_choose_the_keys(void **state)
{
    trial *t = *state;
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(3, 4));
    const plait_attention_options *none =
        PLAIT_ATTENTION(.mask = plait_scalar(t->graph, PLAIT_BOOL, 0));
    trial_keep(t,
               plait_slice(plait_attention(x, x, x, PLAIT_ATTENTION(.causal = true)), 0, 0, 1, 1));
    trial_keep(t, plait_slice(x, 0, 0, 1, 1));
    trial_keep(t, plait_attention(x, x, x, none));
    trial_keep(t, plait_scale(x, 0));
    trial_keep(t, plait_attention_lse(x, x, none));
    trial_keep(t, plait_broadcast(plait_like(x, -INFINITY), PLAIT_SHAPE(3, 1)));
    assert_outputs_pair_up(t);
}

TEST(any_form_is_right_with_scores_tiled_or_stored)
{
    const kernel_target targets[] = {cramped_target, cpu_target()};
    for (int seed = 0; seed < seeds_chosen(sample_or_soak(12, 600)); seed++) {
        trial *t = random_attention(seed_chosen(seed));
        const outcome expected = outcome_of_reference(t);
        plan *p = trial_plan(t, &targets[seed / 4 % 2], seed % 5 != 0);
        const outcome actual = outcome_of_interpreter(t, p);
        assert_true(outcomes_close(t, &actual, &expected));
        plan_free(p);
        trial_free(t);
    }
}

TEST(parts_of_a_row_that_is_far_below_zero_still_sum_to_one)
{
    trial *t = trial_new("a padded query", PLAIT_F32, 0);
    const plait_tensor k = trial_input(t, PLAIT_SHAPE(4096, 2));
    const plait_tensor ones = trial_between(t, PLAIT_SHAPE(4096, 1), 1, 1);
    trial_keep(t, plait_attention(trial_input(t, PLAIT_SHAPE(1, 2)), k, ones,
                                  PLAIT_ATTENTION(.bias = plait_like(k, -1e9))));
    plan *p = trial_plan(t, &cramped_target, true);
    const outcome actual = outcome_of_interpreter(t, p);
    assert_near(*(const float *)actual.after[0].at[0].data, 1, 1e-5);
    plan_free(p);
    trial_free(t);
}

typedef struct {
    int64_t bytes;
    int attentions, products;
} cost;

/* Causal attention with a learned bias for each key, and all its gradients. */
static cost cost_at(const kernel_target *target, int64_t length)
{
    trial *t = trial_new("long attention", PLAIT_F32, 0);
    const plait_shape shape = PLAIT_SHAPE(64, length, 64);
    const plait_tensor xs[] = {plait_input(t->graph, "q", PLAIT_F32, shape),
                               plait_input(t->graph, "k", PLAIT_F32, shape),
                               plait_input(t->graph, "v", PLAIT_F32, shape),
                               plait_input(t->graph, "bias", PLAIT_F32, PLAIT_SHAPE(length))};
    const plait_tensor y =
        plait_attention(xs[0], xs[1], xs[2], PLAIT_ATTENTION(.bias = xs[3], .causal = true));
    plait_tensor gradients[COUNT_OF(xs)];
    plait_grad(plait_mul(y, y), xs, COUNT_OF(xs), gradients);
    for (size_t i = 0; i < COUNT_OF(xs); i++)
        trial_keep(t, gradients[i]);
    plan *p = trial_plan(t, target, true);
    cost c = {.bytes = p->arena_bytes};
    for (uint32_t i = 0; i < p->calls.count; i++) {
        c.attentions += p->kernels.at[p->calls.at[i].kernel].skeleton == SKELETON_ATTENTION;
        c.products += p->kernels.at[p->calls.at[i].kernel].skeleton == SKELETON_CONTRACT;
    }
    plan_free(p);
    trial_free(t);
    return c;
}

TEST(memory_is_linear_in_the_length)
{
    const kernel_target targets[] = {cpu_target(), ptx_target(90)};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        const cost brief = cost_at(&targets[i], 400), lengthy = cost_at(&targets[i], 4000);
        assert_in_range(lengthy.bytes, 9 * brief.bytes, 10 * brief.bytes);
        assert_in_range(brief.bytes, 1, sizeof(float) * 6 * 64 * 400 * 64);
        assert_int_equal(lengthy.attentions, 5);
        assert_int_equal(lengthy.products, 0);
    }
}

static void the_gradient_of_a_log_sum_exp_for_its_queries_needs_no_second_kernel(void **state)
{
    trial *t = *state;
    const plait_tensor q = trial_input(t, PLAIT_SHAPE(100, 8));
    plait_tensor dq;
    plait_grad(trial_keep(t, plait_attention_lse(q, trial_input(t, PLAIT_SHAPE(300, 8)), NULL)), &q,
               1, &dq);
    trial_keep(t, dq);
    plan *p = trial_plan(t, &cramped_target, true);
    int products = 0;
    for (uint32_t i = 0; i < p->calls.count; i++)
        products += kernel_contracts(&p->kernels.at[p->calls.at[i].kernel]);
    assert_int_equal(products, 1);
    plan_free(p);
}

static void a_batch_of_one_is_tiled_too(void **state)
{
    trial *t = *state;
    const plait_shape shape = PLAIT_SHAPE(1, 100, 4);
    trial_keep(t, plait_attention(trial_input(t, shape), trial_input(t, shape),
                                  trial_input(t, shape), NULL));
    trial_keep_gradients(t);
    plan *p = trial_plan(t, &cramped_target, true);
    assert_in_range(p->arena_bytes, 1, sizeof(double) * 100 * 100 / 2);
    plan_free(p);
}

static plait_status status_of(plait_shape keys, plait_shape values, plait_dtype mask, double scale)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor q = plait_input(g, "q", PLAIT_F32, PLAIT_SHAPE(2, 5, 4));
    const plait_tensor k = plait_input(g, "k", PLAIT_F32, keys),
                       v = plait_input(g, "v", PLAIT_F32, values);
    plait_attention(
        q, k, v,
        PLAIT_ATTENTION(.scale = scale, .mask = plait_input(g, "m", mask, PLAIT_SHAPE(7))));
    const plait_status status = plait_graph_status(g);
    plait_graph_free(g);
    return status;
}

TEST(misfits_are_refused)
{
    const plait_shape good = PLAIT_SHAPE(7, 4), few = PLAIT_SHAPE(6, 4);
    assert_int_equal(status_of(good, good, PLAIT_BOOL, -1), PLAIT_OK);
    assert_int_equal(status_of(good, good, PLAIT_BOOL, NAN), PLAIT_E_ARGUMENT);
    assert_int_equal(status_of(good, good, PLAIT_F32, 0), PLAIT_E_PRECISION);
    assert_int_equal(status_of(good, few, PLAIT_BOOL, 0), PLAIT_E_SHAPE);
    assert_int_equal(status_of(few, few, PLAIT_BOOL, 0), PLAIT_E_SHAPE);
    assert_int_equal(status_of(PLAIT_SHAPE(7, 3), good, PLAIT_BOOL, 0), PLAIT_E_SHAPE);
    assert_int_equal(status_of(PLAIT_SHAPE(3, 7, 4), good, PLAIT_BOOL, 0), PLAIT_E_SHAPE);
    assert_int_equal(status_of(PLAIT_SHAPE(4), good, PLAIT_BOOL, 0), PLAIT_E_SHAPE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        trial_test(it_is_a_softmax_of_scaled_biased_scores),
        trial_test(masks_choose_the_keys),
        cmocka_unit_test(any_form_is_right_with_scores_tiled_or_stored),
        cmocka_unit_test(parts_of_a_row_that_is_far_below_zero_still_sum_to_one),
        cmocka_unit_test(memory_is_linear_in_the_length),
        trial_test(the_gradient_of_a_log_sum_exp_for_its_queries_needs_no_second_kernel),
        trial_test(a_batch_of_one_is_tiled_too),
        cmocka_unit_test(misfits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
