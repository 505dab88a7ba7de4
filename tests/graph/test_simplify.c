/* Sealing and simplification. */
#include <math.h>

#include "runtime/plan.h"
#include "tests/graph/building.h"
#include "tests/support/random_graph.h"

/* Frees `g`. */
static plait_graph *simplified(plait_graph *g)
{
    plait_graph *sealed = graph_seal(g), *simple = graph_simplify(sealed);
    plait_graph_free(g);
    plait_graph_free(sealed);
    assert_ok(plait_graph_status(simple));
    return simple;
}

static const node *output_of(const plait_graph *sealed, uint32_t entry)
{
    for (node_id id = 1; id < sealed->nodes.count; id++)
        if (graph_node(sealed, id)->kind == NODE_OUTPUT && graph_node(sealed, id)->entry == entry)
            return graph_node(sealed, graph_node(sealed, id)->in[0]);
    fail_with("there is no output %u", entry);
}

/* What `expression`, in terms of an input x, turns into. */
#define assert_becomes(name, expression)                                                           \
    do {                                                                                           \
        plait_graph *g = plait_graph_new();                                                        \
        const plait_tensor x = F32(4, 3);                                                          \
        plait_output(expression, "y");                                                             \
        g = simplified(g);                                                                         \
        assert_string_equal(node_name(output_of(g, 0)), name);                                     \
        plait_graph_free(g);                                                                       \
    } while (0)

TEST(sealing_keeps_only_what_the_results_need)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor idle = F32(2), x = F32(2);
    plait_sin(idle);
    plait_output(plait_exp(plait_stop_gradient(x)), "y");
    plait_graph *sealed = graph_seal(g);
    plait_graph_free(g);
    assert_int_equal(sealed->nodes.count, 4);
    assert_int_equal(graph_node(sealed, output_of(sealed, 0)->in[0])->entry, 1);
    assert_string_equal(sealed->inputs.at[0].name, "x0");
    plait_graph_free(sealed);
}

TEST(identities_are_dropped)
{
    assert_becomes("input", plait_scale(x, 1));
    assert_becomes("input", plait_div(plait_mul(plait_like(x, 1), x), plait_like(x, 1)));
    assert_becomes("input", plait_sub(plait_shift(x, -0.0), plait_like(x, 0)));
    assert_becomes("input", plait_neg(plait_neg(x)));
    assert_becomes("input", plait_where(plait_is_finite(x), x, x));
    assert_becomes("input", plait_where(plait_scalar(g, PLAIT_BOOL, 0), plait_exp(x), x));
    assert_becomes("input", plait_transpose(plait_scale(plait_transpose(x), 1)));
    assert_becomes("input", plait_mul(x, plait_shift(plait_like(x, 3), -2)));
    assert_becomes("constant", plait_pad(plait_reshape(plait_like(x, 0), PLAIT_SHAPE(1)), 0, 1, 1));
}

TEST(what_would_change_a_bit_stays)
{
    assert_becomes("add", plait_shift(x, 0));
    assert_becomes("sub", plait_sub(x, plait_like(x, -0.0)));
    assert_becomes("sub", plait_sub(x, x));
    assert_becomes("mul", plait_scale(x, 0));
    assert_becomes("div", plait_div(x, plait_like(x, 3)));
    assert_becomes("exp", plait_exp(plait_like(x, 1)));
    assert_becomes("pad", plait_pad(plait_reshape(plait_like(x, -0.0), PLAIT_SHAPE(1)), 0, 1, 1));
}

TEST(constants_fold_in_their_own_type)
{
    plait_graph *g = plait_graph_new();
    plait_output(plait_shift(plait_shift(plait_scalar(g, PLAIT_F32, 0x1p24), 1), 1), "rounded");
    plait_output(plait_shift(plait_scalar(g, PLAIT_I32, INT32_MAX), 1), "wrapped");
    g = simplified(g);
    assert_near(output_of(g, 0)->value.real, 0x1p24, 0);
    assert_int_equal(output_of(g, 1)->value.integer, INT32_MIN);
    plait_graph_free(g);
}

TEST(a_function_of_repeats_is_computed_once)
{
    plait_graph *g = plait_graph_new();
    plait_output(plait_sqrt(plait_shift(plait_broadcast(F32(1, 3), PLAIT_SHAPE(500, 3)), 1)), "y");
    g = simplified(g);
    assert_int_equal(output_of(g, 0)->kind, NODE_EXPAND);
    assert_int_equal(node_elements(graph_node(g, output_of(g, 0)->in[0])), 3);
    plait_graph_free(g);
}

/* ---- Results ---- */

/* The reference evaluator, loaded again with the simplified graph. */
static outcome outcome_when_simplified(trial *t)
{
    plait_store *store = trial_store(t);
    plait_plan *compiled = trial_compile(t, store, PLAIT_COMPILE(.device = "reference"));
    plait_graph *simple = graph_simplify(compiled->sealed);
    assert_ok(plait_graph_status(simple));
    compiled->job.graph = simple;
    reference_backend.free(compiled->instance);
    assert_ok(reference_backend.open(0, &(backend_allocators){0}, &compiled->instance,
                                     &(kernel_target){0}));
    assert_ok(reference_backend.load(compiled->instance, &compiled->job));

    outcome o = {0};
    for (int step = 0; step < OUTCOME_STEPS; step++) {
        assert_ok(plait_plan_step(compiled));
        outcome_record(&o, step, t, store, read_from_plan, compiled);
    }
    plait_plan_free(compiled);
    plait_graph_free(simple);
    plait_store_free(store);
    return o;
}

/* The reference does not round f32 on the way, as folding does. */
static bool unchanged_by_simplifying(trial *t, const void *context)
{
    (void)context;
    const outcome expected = outcome_of_reference(t), actual = outcome_when_simplified(t);
    return (t->dtype == PLAIT_F64 ? outcomes_identical : outcomes_close)(t, &actual, &expected);
}

TEST(no_result_changes)
{
    assert_cases_pass(unchanged_by_simplifying, NULL, PLAIT_F64, 0, 1);
    assert_random_graphs_pass(unchanged_by_simplifying, NULL, 0, sample_or_soak(200, 5000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sealing_keeps_only_what_the_results_need),
        cmocka_unit_test(identities_are_dropped),
        cmocka_unit_test(what_would_change_a_bit_stays),
        cmocka_unit_test(constants_fold_in_their_own_type),
        cmocka_unit_test(a_function_of_repeats_is_computed_once),
        cmocka_unit_test(no_result_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
