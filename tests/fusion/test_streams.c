/* Streams give work that can run side by side, and change no result. */
#include <stdlib.h>
#include <string.h>

#include "ptx/ptx.h"
#include "tests/support/check.h"
#include "tests/support/interpreter.h"
#include "tests/support/random_graph.h"

/* Whether `later` must wait for `earlier`, by a search that needs no clocks. With `ignored`, one
 * of later's waits, it says whether that would still be so without it. */
static bool follows(const plan *p, uint32_t later, uint32_t earlier, const uint32_t *ignored)
{
    bool *needed = checked_calloc(p->launches.count, sizeof *needed);
    bool streams[PLAN_MAX_STREAMS] = {false};
    needed[later] = true;
    for (uint32_t id = later + 1; id-- > earlier;) {
        const plan_launch *l = &p->launches.at[id];
        streams[l->stream] = needed[id] |= streams[l->stream];
        for (uint32_t i = 0; needed[id] && i < l->waits.count; i++)
            needed[l->waits.at[i]] |= &l->waits.at[i] != ignored;
    }
    const bool result = needed[earlier];
    free(needed);
    return result;
}

static void assert_no_wait_is_implied(const plan *p)
{
    for (uint32_t id = 0; id < p->launches.count; id++) {
        const plan_launch *l = &p->launches.at[id];
        for (uint32_t i = 0; i < l->waits.count; i++)
            assert_false(follows(p, id, l->waits.at[i], &l->waits.at[i]));
    }
}

/* ---- Any legal order ---- */

/* Fails unless the result is that of one stream, to the bit. Gives the streams that were used. */
static uint32_t run_capped(trial *t, int cap, bool fuse)
{
    kernel_target target = cramped_target;
    plan *serial = trial_plan(t, &target, fuse);
    target.streams = cap;
    plan *parallel = trial_plan(t, &target, fuse);
    const uint32_t streams = parallel->streams;
    assert_true(serial->streams == 1 && serial->events == 0);
    assert_no_wait_is_implied(parallel);
    const outcome expected = outcome_of_interpreter(t, serial);
    const outcome actual = outcome_of_interpreter(t, parallel);
    assert_true(outcomes_identical(t, &actual, &expected));
    plan_free(serial);
    plan_free(parallel);
    return streams;
}

TEST(random_graphs_give_the_same_bits_in_any_order)
{
    const int count = seeds_chosen(sample_or_soak(160, 5000));
    int branching = 0;
    for (int i = 0; i < count; i++) {
        trial *t = random_graph(seed_chosen(20000 + i));
        const int cap = 1 + (int)(t->seed / 2 % PLAN_MAX_STREAMS);
        const uint32_t streams = run_capped(t, cap, t->seed % 3 != 0);
        assert_in_range(streams, 1, cap);
        branching += streams > 1;
        trial_free(t);
    }
    assert_true(branching >= count / 3);
}

static void a_wide_graph_fills_the_cap_and_no_more(void **state)
{
    trial *t = *state;
    const plait_tensor w = trial_state(t, PLAIT_SHAPE(5, 5));
    plait_tensor total = w;
    for (int branch = 0; branch < 2 * PLAN_MAX_STREAMS; branch++) {
        const plait_tensor x = trial_input(t, PLAIT_SHAPE(5, 5));
        total = plait_add(total, plait_matmul(plait_matmul(x, w), x));
    }
    plait_assign(w, plait_tanh(total));
    for (int cap = 0; cap <= PLAN_MAX_STREAMS + 1; cap++)
        assert_int_equal(run_capped(t, cap, true), min64(max64(cap, 1), PLAN_MAX_STREAMS));
}

/* ---- A training step ---- */

static plan *byol_plan(void)
{
    plait_recipe recipe = {.size = sizeof recipe};
    assert_ok(plait_recipe_defaults("byol", "mlp", NULL, &recipe));
    trial *t = trial_new("byol", PLAIT_F32, 0);
    plait_recipe_step(t->graph, &recipe);
    const kernel_target target = ptx_target(90);
    plan *p = trial_plan(t, &target, true);
    trial_free(t);
    return p;
}

/* The launch of a scope's product number `ordinal`, forward or backward. */
static uint32_t product_of(const plan *p, const char *scope, bool backward, int ordinal)
{
    for (uint32_t id = 0; id < p->launches.count; id++) {
        const plan_call *call = &p->calls.at[p->launches.at[id].first_call];
        for (uint32_t i = 0; i < call->nodes.count; i++) {
            const node *n = graph_node(p->graph, call->nodes.at[i]);
            if (n->kind == NODE_MATMUL && n->backward == backward &&
                !strcmp(p->graph->scopes.at[n->scope].path, scope) && !ordinal--)
                return id;
        }
    }
    fail_with("%s has no such product", scope);
}

static bool side_by_side(const plan *p, uint32_t a, uint32_t b)
{
    return !follows(p, (uint32_t)max64(a, b), (uint32_t)min64(a, b), NULL);
}

TEST(the_two_networks_run_side_by_side)
{
    plan *p = byol_plan();
    assert_true(side_by_side(p, product_of(p, "online.encoder.fc2", false, 0),
                             product_of(p, "target.encoder.fc2", false, 0)));
    assert_no_wait_is_implied(p);
    plan_free(p);
}

/* A layer's weight is updated after its data gradient has read it, but holds up no other layer. */
TEST(weight_gradients_run_beside_data_gradients)
{
    plan *p = byol_plan();
    assert_true(side_by_side(p, product_of(p, "online.projector.fc1", true, 1),
                             product_of(p, "online.encoder.fc2", true, 0)));
    plan_free(p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_give_the_same_bits_in_any_order),
        trial_test(a_wide_graph_fills_the_cap_and_no_more),
        cmocka_unit_test(the_two_networks_run_side_by_side),
        cmocka_unit_test(weight_gradients_run_beside_data_gradients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
