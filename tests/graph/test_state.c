/* Names, scopes and state. */
#include <math.h>
#include <string.h>

#include "plait/plan.h"
#include "tests/graph/building.h"

#define ROOT plait_scope_root(g)

static plait_tensor weight(plait_scope scope, int64_t size)
{
    return plait_state(scope, "weight", PLAIT_F32, PLAIT_SHAPE(size),
                       PLAIT_STATE(.init = PLAIT_INIT_NORMAL, .value = 1, .parameter = true));
}

static plait_tensor counter(plait_graph *g, const char *name, const plait_state_options *options)
{
    return plait_state(ROOT, name, PLAIT_I64, PLAIT_SCALAR, options);
}

/* The store after some steps. */
static plait_store *run(plait_graph *g, int steps)
{
    plait_store *store;
    plait_plan *compiled;
    assert_ok(plait_store_new(7, &store));
    assert_ok(plait_compile(g, store, PLAIT_COMPILE(.device = "reference"), &compiled));
    plait_graph_free(g);
    for (int i = 0; i < steps; i++)
        assert_ok(plait_plan_step(compiled));
    plait_plan_free(compiled);
    return store;
}

static int64_t stored(plait_store *store, const char *name)
{
    int64_t bits;
    assert_ok(plait_store_read(store, name, &bits, sizeof bits));
    return bits;
}

/* ---- Scopes ---- */

TEST(a_name_gives_one_scope_and_one_state)
{
    plait_graph *g = plait_graph_new();
    char name[] = "online";
    const plait_scope online = plait_scope_new(g, name), layer = plait_scope_child(online, "fc");
    name[0] = '?';
    assert_string_equal(plait_scope_path(layer), "online.fc");
    assert_int_equal(plait_scope_new(g, "online").id, online.id);
    assert_int_equal(weight(layer, 3).id, weight(plait_scope_child(online, "fc"), 3).id);
    assert_int_not_equal(weight(layer, 3).id, weight(online, 3).id);
    assert_ok(plait_graph_status(g));
    plait_graph_free(g);
}

TEST(settings_are_inherited_and_copied)
{
    plait_graph *g = plait_graph_new();
    const plait_scope online = plait_scope_new(g, "online"), fc = plait_scope_child(online, "fc");
    assert_int_equal(plait_scope_get(fc, PLAIT_SCOPE_TRAINING), 1);
    plait_scope_set(ROOT, PLAIT_SCOPE_TRAINING, 0);
    plait_scope_set(online, PLAIT_SCOPE_VIEWS, 2);
    const plait_scope target = plait_scope_copy(online, "target");
    plait_scope_set(online, PLAIT_SCOPE_VIEWS, 3);
    assert_int_equal(plait_scope_get(fc, PLAIT_SCOPE_TRAINING), 0);
    assert_int_equal(plait_scope_get(fc, PLAIT_SCOPE_VIEWS), 3);
    assert_int_equal(plait_scope_get(target, PLAIT_SCOPE_VIEWS), 2);
    assert_int_equal(plait_scope_get(ROOT, PLAIT_SCOPE_VIEWS), 1);
    plait_graph_free(g);
}

TEST(a_node_takes_the_name_given_most_recently)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor x = F32(3);
    const plait_tensor first = plait_mul(x, weight(plait_scope_new(g, "first"), 3));
    const plait_tensor second = plait_mul(weight(plait_scope_new(g, "second"), 3), first);
    const plait_tensor loss = plait_label(plait_exp(second), plait_scope_new(g, "loss"));
    assert_string_equal(plait_scope_path(plait_scope_of(first)), "first");
    assert_string_equal(plait_scope_path(plait_scope_of(second)), "second");
    assert_string_equal(plait_scope_path(plait_scope_of(plait_add(first, loss))), "loss");
    plait_graph_free(g);
}

TEST(bad_names_and_scopes_are_refused)
{
    char longest[PLAIT_MAX_NAME + 1] = {0};
    memset(longest, 'n', PLAIT_MAX_NAME);
    assert_refused(LIMIT, "longer than 1024", const plait_scope full = plait_scope_new(g, longest);
                   assert_ok(plait_graph_status(g)); weight(full, 1));
    assert_refused(ARGUMENT, "empty", plait_scope_new(g, ""));
    assert_refused(ARGUMENT, "empty", plait_input(g, NULL, PLAIT_F32, PLAIT_SCALAR));
    assert_refused(ARGUMENT, "not UTF-8", plait_scope_new(g, "caf\xe9"));
    assert_refused(ARGUMENT, "\"x0\" is declared twice", F32(1);
                   plait_input(g, "x0", PLAIT_F32, PLAIT_SCALAR));
    assert_refused(ARGUMENT, "\"y\" is declared twice", plait_output(F32(1), "y");
                   plait_output(F32(1), "y"));
    assert_refused(ARGUMENT, "root scope", plait_scope_copy(ROOT, "copy"));
    assert_refused(ARGUMENT, "not a copy of a", plait_scope_copy(plait_scope_new(g, "a"), "a"));
    assert_refused(ARGUMENT, "not one of this graph's", weight((plait_scope){g, 99}, 1));
    assert_refused(ARGUMENT, "0 or 1", plait_scope_set(ROOT, PLAIT_SCOPE_TRAINING, 2));
    assert_refused(CROP_COUNT, "views is 0", plait_scope_set(ROOT, PLAIT_SCOPE_VIEWS, 0));
    assert_refused(ARGUMENT, "setting 9", plait_scope_get(ROOT, (plait_scope_setting)9));
}

/* ---- State ---- */

TEST(a_copy_starts_equal_and_is_not_trained)
{
    plait_graph *g = plait_graph_new();
    const plait_scope online = plait_scope_new(g, "online");
    const plait_scope target = plait_scope_copy(online, "target");
    const plait_tensor follower = weight(plait_scope_child(target, "fc"), 2);
    const plait_tensor leader = weight(plait_scope_child(online, "fc"), 2);
    weight(plait_scope_new(g, "target2"), 2);

    plait_state_info info = {.size = sizeof info};
    size_t cursor = 0;
    assert_true(plait_scope_next_state(target, &cursor, &info));
    assert_string_equal(info.name, "target.fc.weight");
    assert_true(info.tensor.id == follower.id && info.source.id == leader.id);
    assert_true(info.parameter && !info.trainable);
    assert_false(plait_scope_next_state(target, &cursor, &info));
    cursor = 0;
    assert_true(plait_scope_next_state(online, &cursor, &info) && info.trainable);

    plait_store *store = run(g, 0);
    assert_int_equal(stored(store, "target.fc.weight"), stored(store, "online.fc.weight"));
    assert_int_not_equal(stored(store, "target2.weight"), stored(store, "online.fc.weight"));
    plait_store_free(store);
}

TEST(assignments_chain_and_the_state_keeps_its_first_value)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor a = counter(g, "a", PLAIT_STATE(.value = 1)), b = counter(g, "b", NULL);
    plait_assign(a, plait_shift(a, 2));
    plait_assign(a, plait_scale(plait_next(a), 10));
    plait_assign_if(a, plait_like(a, -1), plait_less(a, a));
    plait_assign(b, a);
    plait_store *store = run(g, 2);
    assert_int_equal(stored(store, "a"), 320);
    assert_int_equal(stored(store, "b"), 30);
    plait_store_free(store);
}

TEST(a_rejected_step_changes_only_unguarded_state)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor step = plait_step_count(g), early = counter(g, "early", NULL);
    const plait_tensor late = counter(g, "late", NULL);
    const plait_tensor always = counter(g, "always", PLAIT_STATE(.unguarded = true));
    plait_assign(early, plait_shift(early, 1));
    plait_commit_if(plait_less(plait_like(step, 0), step));
    plait_commit_if(plait_less(step, plait_like(step, 3)));
    plait_assign(late, plait_shift(late, 1));
    plait_assign(always, plait_shift(always, 1));
    plait_store *store = run(g, 5);
    assert_int_equal(stored(store, "early"), 2);
    assert_int_equal(stored(store, "late"), 2);
    assert_int_equal(stored(store, "always"), 5);
    assert_int_equal(stored(store, "step"), 5);
    plait_store_free(store);
}

TEST(a_graph_may_count_its_own_steps)
{
    plait_graph *g = plait_graph_new();
    plait_assign(plait_step_count(g), plait_shift(plait_step_count(g), 10));
    plait_store *store = run(g, 3);
    assert_int_equal(stored(store, "step"), 30);
    plait_store_free(store);
}

static plait_graph *drawing(bool with_another_scope)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor index = plait_scalar(g, PLAIT_I64, 5);
    const plait_scope crop = plait_scope_new(g, "crop");
    if (with_another_scope)
        plait_assign(counter(g, "flip", NULL), plait_random_bits(plait_scope_new(g, "f"), index));
    plait_assign(counter(g, "first", NULL), plait_random_bits(crop, index));
    plait_assign(counter(g, "second", NULL), plait_random_bits(crop, index));
    return g;
}

TEST(a_draw_depends_on_its_scope_its_order_and_the_step)
{
    plait_store *alone = run(drawing(false), 1), *joined = run(drawing(true), 1);
    plait_store *later = run(drawing(false), 2);
    assert_int_equal(stored(alone, "first"), stored(joined, "first"));
    assert_int_not_equal(stored(joined, "first"), stored(joined, "flip"));
    assert_int_not_equal(stored(alone, "first"), stored(alone, "second"));
    assert_int_not_equal(stored(alone, "first"), stored(later, "first"));
    plait_store_free(alone);
    plait_store_free(joined);
    plait_store_free(later);
}

static void declare_unlike_copies(plait_graph *g, bool copy_first)
{
    const plait_scope online = plait_scope_new(g, "online");
    const plait_scope target = plait_scope_copy(online, "target");
    weight(copy_first ? target : online, 2);
    weight(copy_first ? online : target, 3);
}

TEST(bad_state_is_refused)
{
    assert_refused(WEIGHT_SHAPE, "declared as f32 [3], but weight is f32 [2]", weight(ROOT, 2);
                   weight(ROOT, 3));
    assert_refused(WEIGHT_SHAPE, "online.weight is f32 [2]", declare_unlike_copies(g, false));
    assert_refused(WEIGHT_SHAPE, "target.weight is f32 [2]", declare_unlike_copies(g, true));
    assert_refused(PRECISION, "a parameter", counter(g, "n", PLAIT_STATE(.parameter = true)));
    assert_refused(ARGUMENT, "no init 9", counter(g, "n", PLAIT_STATE(.init = (plait_init)9)));
    assert_refused(ARGUMENT, "spread",
                   plait_state(ROOT, "w", PLAIT_F32, PLAIT_SCALAR,
                               PLAIT_STATE(.init = PLAIT_INIT_UNIFORM, .value = NAN)));
    assert_refused(ARGUMENT, "not a state", plait_assign(F32(2), F32(2)));
    assert_refused(ARGUMENT, "not a state", plait_next(plait_neg(weight(ROOT, 2))));
    assert_refused(SHAPE, "assign of [3,2] to weight", plait_assign(weight(ROOT, 2), F32(3, 2)));
    assert_refused(PRECISION, "assign of i32 to weight", plait_assign(weight(ROOT, 2), I32(2)));
    assert_refused(SHAPE, "not one bool", plait_commit_if(TYPED(PLAIT_BOOL, 2)));
    assert_refused(PRECISION, "not one bool", plait_commit_if(F32(1)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_gives_one_scope_and_one_state),
        cmocka_unit_test(settings_are_inherited_and_copied),
        cmocka_unit_test(a_node_takes_the_name_given_most_recently),
        cmocka_unit_test(bad_names_and_scopes_are_refused),
        cmocka_unit_test(a_copy_starts_equal_and_is_not_trained),
        cmocka_unit_test(assignments_chain_and_the_state_keeps_its_first_value),
        cmocka_unit_test(a_rejected_step_changes_only_unguarded_state),
        cmocka_unit_test(a_graph_may_count_its_own_steps),
        cmocka_unit_test(a_draw_depends_on_its_scope_its_order_and_the_step),
        cmocka_unit_test(bad_state_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
