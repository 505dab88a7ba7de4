/* What the planner makes of small graphs: which rule fires, what stays apart and why. Each plan
 * is also interpreted, so that no fusion is praised for a wrong result. */
#include "cpu/cpu.h"
#include "tests/support/check.h"
#include "tests/support/interpreter.h"

#define INPUT(...) trial_input(t, PLAIT_SHAPE(__VA_ARGS__))
#define STATE(...) trial_state(t, PLAIT_SHAPE(__VA_ARGS__))

typedef struct {
    uint32_t launches, codes, temporaries, of_skeleton[SKELETON_COUNT];
    unsigned fusions, reasons;
    int64_t arena_bytes, largest_temporary;
} facts;

static facts facts_of(const plan *p)
{
    facts f = {p->launches.count, p->kernels.count, .arena_bytes = p->arena_bytes};
    for (const plan_call *call = p->calls.at; call < p->calls.at + p->calls.count; call++) {
        f.of_skeleton[p->kernels.at[call->kernel].skeleton]++;
        f.fusions |= call->fusions;
        for (uint32_t i = 0; i < call->refusals.count; i++)
            f.reasons |= 1U << call->refusals.at[i].reason;
    }
    for (const plan_buffer *b = p->buffers.at; b < p->buffers.at + p->buffers.count; b++)
        if (b->kind == BUFFER_TEMPORARY) {
            f.temporaries++;
            f.largest_temporary = max64(f.largest_temporary, b->bytes);
        }
    return f;
}

static facts planned_for(trial *t, kernel_target target, bool fuse)
{
    plan *p = trial_plan(t, &target, fuse);
    const outcome expected = outcome_of_reference(t), actual = outcome_of_interpreter(t, p);
    assert_true(outcomes_close(t, &actual, &expected));
    const facts f = facts_of(p);
    plan_free(p);
    return f;
}

static facts planned(trial *t)
{
    return planned_for(t, cpu_target(), true);
}

#define assert_fired(f, rule) assert_true((f).fusions >> (rule)&1)
#define assert_apart(f, reason) assert_int_equal((f).reasons, 1U << (reason))

static void assert_one_kernel(facts f, skeleton kind, fusion_rule rule)
{
    assert_int_equal(f.launches, 1);
    assert_int_equal(f.of_skeleton[kind], 1);
    assert_int_equal(f.temporaries, 0);
    assert_fired(f, rule);
}

static plait_tensor centred(plait_tensor x, int axis)
{
    return plait_sub(x, plait_mean(x, PLAIT_AXES(axis)));
}

/* ---- What fuses ---- */

static void a_chain_of_maps_and_views_is_one_kernel(void **state)
{
    trial *t = *state;
    const plait_tensor x = plait_pad(plait_flip(plait_scale(INPUT(20, 30), 3), 1), 0, 1, 1);
    trial_keep(t, plait_tanh(plait_add(x, INPUT(30))));
    assert_one_kernel(planned(t), SKELETON_MAP, FUSION_INLINE);
    const facts unfused = planned_for(t, cpu_target(), false);
    assert_true(unfused.launches >= 3 && !unfused.fusions);
    assert_apart(unfused, APART_UNFUSED);
}

static void softmax_is_one_row_kernel(void **state)
{
    trial *t = *state;
    const plait_tensor x = INPUT(20, 50);
    const plait_tensor powers = plait_exp(plait_sub(x, plait_reduce_max(x, PLAIT_AXES(1))));
    trial_keep(t, plait_div(powers, plait_sum(powers, PLAIT_AXES(1))));
    assert_one_kernel(planned(t), SKELETON_ROW, FUSION_SWEEPS);
}

static void reductions_of_one_tensor_share_a_column_kernel(void **state)
{
    trial *t = *state;
    const plait_tensor x = INPUT(50, 20);
    trial_keep(t, plait_sum(x, PLAIT_AXES(0)));
    trial_keep(t, plait_reduce_max(x, PLAIT_AXES(0)));
    assert_one_kernel(planned(t), SKELETON_COLUMN, FUSION_SIBLING);
}

static void bias_statistics_and_activation_join_the_product(void **state)
{
    trial *t = *state;
    const plait_tensor x = INPUT(64, 40), w = INPUT(40, 48);
    const plait_tensor y = plait_add(plait_matmul(x, w), INPUT(48));
    trial_keep(t, plait_tanh(centred(plait_reshape(y, PLAIT_SHAPE(2, 32, 48)), 1)));
    const facts f = planned(t);
    assert_one_kernel(f, SKELETON_CONTRACT, FUSION_EPILOGUE);
    assert_fired(f, FUSION_PARTIALS);
}

static void a_weights_gradient_never_reaches_memory(void **state)
{
    trial *t = *state;
    const plait_tensor w = STATE(80, 64), velocity = STATE(80, 64), average = STATE(80, 64);
    plait_tensor dw;
    plait_grad(plait_sin(plait_matmul(INPUT(8, 64), plait_transpose(w))), &w, 1, &dw);
    plait_assign(velocity, plait_add(plait_scale(velocity, 0.9), dw));
    plait_assign(w, plait_sub(w, plait_scale(plait_next(velocity), 0.01)));
    plait_assign(average, plait_scale(plait_add(average, plait_next(w)), 0.5));
    const facts f = planned(t);
    assert_int_equal(f.launches, 2);
    assert_int_equal(f.largest_temporary, 8 * 80 * sizeof(double));
    assert_fired(f, FUSION_UPDATE);
    assert_fired(f, FUSION_IN_PLACE);
}

static void small_maps_share_launches_up_to_the_limit_on_slots(void **state)
{
    trial *t = *state;
    enum { TENSORS = KERNEL_MAX_SLOTS };
    for (int i = 0; i < TENSORS; i++) {
        const plait_tensor w = STATE(2 + i % 3);
        plait_assign(w, plait_scale(w, 2 + i));
    }
    const facts f = planned(t);
    assert_in_range(f.launches, 2, 6);
    assert_int_equal(f.codes, 3);
    assert_fired(f, FUSION_BATCH);
}

/* ---- What stays apart ---- */

static void a_product_is_stored_for_the_next_product(void **state)
{
    trial *t = *state;
    const plait_tensor x = INPUT(40, 40);
    trial_keep(t, plait_matmul(plait_tanh(plait_matmul(x, x)), x));
    assert_apart(planned(t), APART_OPERAND);
}

static void a_product_that_is_read_in_two_orders_is_stored(void **state)
{
    trial *t = *state;
    const plait_tensor x = INPUT(40, 40), y = plait_matmul(x, x);
    trial_keep(t, plait_add(y, plait_flip(y, 0)));
    assert_apart(planned(t), APART_ACCESS);
}

static void a_product_is_not_reduced_along_its_rows(void **state)
{
    trial *t = *state;
    const plait_tensor x = INPUT(40, 40);
    trial_keep(t, plait_sum(plait_matmul(x, x), PLAIT_AXES(1)));
    assert_apart(planned(t), APART_DOMAIN);
}

static void a_reduction_over_more_than_a_tile_is_apart(void **state)
{
    trial *t = *state;
    const plait_tensor x = INPUT(cramped_target.tile_rows + 1, 8);
    trial_keep(t, plait_sum(plait_matmul(x, INPUT(8, 8)), PLAIT_AXES(0)));
    assert_apart(planned_for(t, cramped_target, true), APART_TILE);
}

static void rows_that_are_gathered_often_are_first_put_in_order(void **state)
{
    trial *t = *state;
    const plait_tensor few = trial_integers(t, PLAIT_I32, PLAIT_SHAPE(19, 1), 0, 4);
    const plait_tensor many = trial_integers(t, PLAIT_I32, PLAIT_SHAPE(20, 1), 0, 4);
    trial_keep(t, plait_gather(plait_transpose(INPUT(16, 5)), 0, few));
    trial_keep(t, plait_gather(INPUT(5, 16), 0, many));
    assert_int_equal(planned(t).temporaries, 0);
    trial_keep(t, plait_gather(plait_transpose(INPUT(16, 5)), 0, many));
    assert_int_equal(planned(t).temporaries, 1);
}

static void a_scatter_is_alone(void **state)
{
    trial *t = *state;
    const plait_tensor positions = trial_integers(t, PLAIT_I32, PLAIT_SHAPE(30), 0, 9);
    trial_keep(t, plait_exp(plait_scatter_add(INPUT(30), 0, positions, 10)));
    assert_apart(planned(t), APART_SCATTER);
}

static void a_sum_of_two_products_joins_the_later(void **state)
{
    trial *t = *state;
    const plait_tensor x = INPUT(40, 40), y = INPUT(40, 40);
    trial_keep(t, plait_add(plait_matmul(x, y), plait_matmul(y, x)));
    const facts f = planned(t);
    assert_int_equal(f.launches, 2);
    assert_apart(f, APART_LATER);
}

static void a_state_is_not_replaced_while_it_is_read(void **state)
{
    trial *t = *state;
    const plait_tensor w = STATE(40, 40);
    plait_assign(w, plait_matmul(w, w));
    assert_apart(planned(t), APART_OLD_STATE);
}

static void a_kernel_stops_growing(void **state)
{
    trial *t = *state;
    plait_tensor x = INPUT(30);
    for (int i = 0; i < 300; i++)
        x = plait_tanh(plait_add(x, INPUT(30)));
    trial_keep(t, x);
    assert_apart(planned(t), APART_SIZE);
}

/* ---- Splits ---- */

static void long_reductions_are_split(void **state)
{
    trial *t = *state;
    const kernel_target target = cpu_target();
    trial_keep(t, plait_sum(INPUT(5 * target.resident_row + 1), PLAIT_ALL_AXES));
    trial_keep(t, plait_reduce_max(INPUT(5 * target.resident_rows + 1, 3), PLAIT_AXES(0)));
    const facts f = planned(t);
    assert_int_equal(f.of_skeleton[SKELETON_ROW], 2);
    assert_int_equal(f.of_skeleton[SKELETON_COLUMN], 2);
}

static void a_deep_product_with_few_results_is_split(void **state)
{
    trial *t = *state;
    const plait_tensor x = INPUT(10007, 4);
    trial_keep(t, plait_matmul(plait_transpose(x), x));
    const facts f = planned(t);
    assert_true(f.of_skeleton[SKELETON_CONTRACT] == 1 && f.of_skeleton[SKELETON_COLUMN] == 1);
}

/* ---- Scale ---- */

/* Plans without running, and frees `g`. */
static facts drawn_up(plait_graph *g)
{
    plait_graph *sealed = graph_seal(g);
    const kernel_target target = cpu_target();
    plan *p;
    assert_ok(plait_graph_status(sealed));
    assert_ok(plan_new(sealed, &target, true, &p));
    const facts f = facts_of(p);
    plan_free(p);
    plait_graph_free(sealed);
    plait_graph_free(g);
    return f;
}

static plait_graph *deep_network(int layers)
{
    plait_graph *g = plait_graph_new();
    plait_tensor x = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(64, 64));
    plait_scope scope = plait_scope_root(g);
    for (int i = 0; i < layers; i++) {
        const shape_text name = shape_format(PLAIT_SHAPE(i));
        x = plait_matmul(x, plait_state(scope, name.text, PLAIT_F32, PLAIT_SHAPE(64, 64), NULL));
        x = plait_tanh(centred(plait_scale(x, 2 + i), 1));
    }
    plait_output(x, "y");
    return g;
}

TEST(repeated_layers_share_code_and_memory)
{
    const facts shallow = drawn_up(deep_network(5)), deep = drawn_up(deep_network(2000));
    assert_int_equal(deep.launches, shallow.launches * 400);
    assert_int_equal(deep.codes, shallow.codes);
    assert_int_equal(deep.arena_bytes, shallow.arena_bytes);
}

/* Inlined in full, these would take exponential time or all of the stack. */
TEST(long_chains_and_diamonds_stay_small)
{
    plait_graph *g = plait_graph_new();
    plait_tensor x = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(6, 35));
    for (int i = 0; i < 100; i++)
        x = plait_add(plait_roll(x, 1, 1), plait_roll(x, 0, 1));
    for (int i = 0; i < 100; i++)
        x = plait_reshape(plait_transpose(x), i % 2 ? PLAIT_SHAPE(10, 21) : PLAIT_SHAPE(14, 15));
    for (int i = 0; i < 20000; i++)
        x = plait_flip(x, i % 2);
    plait_output(x, "y");
    assert_in_range(drawn_up(g).launches, 1, 1000);
}

TEST(tensors_past_32_bits_can_be_planned)
{
    const int64_t side = 1 << 18;
    plait_graph *g = plait_graph_new();
    const plait_tensor x = plait_input(g, "x", PLAIT_F32, PLAIT_SHAPE(side, side + 1));
    plait_output(plait_variance(plait_matmul(x, plait_transpose(x)), PLAIT_AXES(1)), "y");
    assert_true(drawn_up(g).largest_temporary >= side * side * (int64_t)sizeof(float));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        trial_test(a_chain_of_maps_and_views_is_one_kernel),
        trial_test(softmax_is_one_row_kernel),
        trial_test(reductions_of_one_tensor_share_a_column_kernel),
        trial_test(bias_statistics_and_activation_join_the_product),
        trial_test(a_weights_gradient_never_reaches_memory),
        trial_test(small_maps_share_launches_up_to_the_limit_on_slots),
        trial_test(a_product_is_stored_for_the_next_product),
        trial_test(a_product_that_is_read_in_two_orders_is_stored),
        trial_test(a_product_is_not_reduced_along_its_rows),
        trial_test(a_reduction_over_more_than_a_tile_is_apart),
        trial_test(rows_that_are_gathered_often_are_first_put_in_order),
        trial_test(a_scatter_is_alone),
        trial_test(a_sum_of_two_products_joins_the_later),
        trial_test(a_state_is_not_replaced_while_it_is_read),
        trial_test(a_kernel_stops_growing),
        trial_test(long_reductions_are_split),
        trial_test(a_deep_product_with_few_results_is_split),
        cmocka_unit_test(repeated_layers_share_code_and_memory),
        cmocka_unit_test(long_chains_and_diamonds_stay_small),
        cmocka_unit_test(tensors_past_32_bits_can_be_planned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
