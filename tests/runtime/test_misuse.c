/* Handles that are null, foreign, made up or stale: each gets a named error. */
#include "graph/arena.h"
#include "tests/runtime/fixture.h"

/* ---- Tensors and scopes ---- */

typedef plait_tensor binary(plait_tensor a, plait_tensor b);

#define CALL(name, ...)                                                                            \
    static plait_tensor name(plait_tensor a, plait_tensor b)                                       \
    {                                                                                              \
        const plait_scope s = plait_scope_new(a.graph, "layer"), other = {b.graph, b.id};          \
        (void)s, (void)other;                                                                      \
        __VA_ARGS__;                                                                               \
        return a;                                                                                  \
    }

static void pass_back(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                      plait_tensor *dxs)
{
    (void)inputs, (void)saved;
    dxs[0] = dy;
}

static plait_status never_run(const plait_host_call *call)
{
    (void)call;
    return PLAIT_E_INTERNAL;
}

CALL(multiply_add, plait_fma(a, a, b))
CALL(where, plait_where(plait_less(a, a), b, a))
CALL(concat, plait_concat(a, b, 0))
CALL(conv2d, plait_conv2d(a, b, NULL))
CALL(gather, plait_gather(a, 0, b))
CALL(scatter_add, plait_scatter_add(a, 0, b, 2))
CALL(random_bits, plait_random_bits(s, b))
CALL(random_uniform, plait_random_uniform(s, PLAIT_F32, b))
CALL(assign, plait_assign(a, b))
CALL(assign_if_value, plait_assign_if(a, b, plait_less(a, a)))
CALL(assign_if_condition, plait_assign_if(a, a, b))
CALL(grad, plait_grad(a, &b, 1, &(plait_tensor){0}))
CALL(rule_input, plait_custom_gradient(a, &(plait_gradient_rule){pass_back, .inputs = {a, b}}))
CALL(rule_saved, plait_custom_gradient(a, &(plait_gradient_rule){pass_back, {a}, {b}}))
CALL(host, plait_host(s, &b, 1, PLAIT_F32, PLAIT_SCALAR, PLAIT_HOST(.function = never_run)))
CALL(label, plait_label(a, other))
CALL(linear, plait_linear(s, b, 2, NULL))
CALL(convolution, plait_convolution(s, b, 2, NULL))
CALL(batch_norm, plait_batch_norm(s, b, NULL))
CALL(head, plait_head(s, b, 2, 2, NULL))
CALL(backbone, plait_backbone(s, "mlp", b, NULL))
CALL(schedule, plait_minimize(plait_sum(a, PLAIT_ALL_AXES), PLAIT_ADAMW(.schedule = b)))
CALL(group, plait_minimize(plait_sum(a, PLAIT_ALL_AXES),
                           PLAIT_ADAMW(.groups = &PLAIT_PARAMETER_GROUP(other), .group_count = 1)))
CALL(parameter, plait_apply_gradients((plait_tensor[]){a, b}, (plait_tensor[]){a, a}, 2, NULL))
CALL(gradient, plait_apply_gradients(&a, &b, 1, NULL))
CALL(ema_schedule, plait_ema(s, PLAIT_EMA(.schedule = b)))

/* clang-format off */
static binary *const calls[] = {
    plait_add, plait_sub, plait_mul, plait_div, plait_mod, plait_max, plait_min, plait_less,
    plait_less_equal, plait_equal, plait_and, plait_or, plait_xor, plait_shift_left,
    plait_shift_right, plait_matmul, plait_cross_entropy, plait_byol_loss, multiply_add, where,
    concat, conv2d, gather, scatter_add, random_bits, random_uniform, assign, assign_if_value,
    assign_if_condition, grad, rule_input, rule_saved, label, linear, convolution, batch_norm, head,
    backbone, schedule, group, parameter, gradient, ema_schedule, host,
};
/* clang-format on */

static plait_tensor weight(plait_graph *g)
{
    return plait_state(plait_scope_root(g), "w", PLAIT_F32, PLAIT_SHAPE(2, 2),
                       PLAIT_STATE(.parameter = true));
}

/* With no graph, `bad` is given that of the first operand. */
static void assert_all_refuse(plait_tensor bad)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        plait_graph *g = plait_graph_new();
        calls[i](weight(g), (plait_tensor){bad.graph ? bad.graph : g, bad.id});
        const plait_status status = plait_graph_status(g);
        if (status != PLAIT_E_ARGUMENT)
            fail_with("call %zu gives %s: %s", i, plait_status_name(status), plait_last_error());
        plait_graph_free(g);
    }
}

TEST(an_operand_of_another_graph_is_refused_and_that_graph_left_alone)
{
    plait_graph *other = plait_graph_new();
    assert_all_refuse(weight(other));
    assert_ok(plait_graph_status(other));
    plait_graph_free(other);
}

TEST(an_operand_of_a_freed_graph_is_refused_unread)
{
    char *memory = fenced_alloc(64);
    assert_all_refuse((plait_tensor){(plait_graph *)(memory + 64), 1});
    fenced_free(memory, 64);
}

#define assert_scope_refused(call)                                                                 \
    do {                                                                                           \
        plait_graph *g = plait_graph_new();                                                        \
        const plait_scope bad = {g, 1000};                                                         \
        call;                                                                                      \
        assert_status(plait_graph_status(g), PLAIT_E_ARGUMENT, NULL);                              \
        plait_graph_free(g);                                                                       \
    } while (0)

TEST(an_id_that_the_graph_lacks_is_refused)
{
    assert_all_refuse((plait_tensor){NULL, UINT32_MAX});
    assert_scope_refused(plait_scope_child(bad, "child"));
    assert_scope_refused(plait_scope_copy(bad, "copy"));
    assert_scope_refused(plait_scope_set(bad, PLAIT_SCOPE_VIEWS, 2));
    assert_scope_refused(plait_linear(bad, weight(g), 2, NULL));
    assert_scope_refused(plait_random_bits(bad, plait_iota(g, PLAIT_I64, 2)));
    assert_scope_refused(plait_ema(bad, NULL));
    assert_scope_refused(plait_tap(bad, NULL, 0));
    assert_scope_refused(plait_host(bad, (plait_tensor[]){weight(g)}, 1, PLAIT_F32, PLAIT_SCALAR,
                                    PLAIT_HOST(.function = never_run)));
}

TEST(null_tensors_and_graphs_are_harmless_until_compiled)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_false(plait_valid(calls[i]((plait_tensor){0}, (plait_tensor){0})));
    plait_plan *plan;
    assert_status(plait_compile(NULL, NULL, NULL, &plan), PLAIT_E_MEMORY, "the graph is NULL");
}

/* ---- Stores and plans ---- */

static void assert_store_refused(plait_store *store, const char *folder, const char *words)
{
    const file_path path = path_in(folder, "file");
    const plait_status bad = PLAIT_E_ARGUMENT;
    int64_t seed = 0;
    assert_status(plait_store_describe(store, "seed", NULL, NULL), bad, words);
    assert_status(plait_store_read(store, "seed", &seed, sizeof seed), bad, words);
    assert_status(plait_store_write(store, "seed", PLAIT_I64, PLAIT_SCALAR, &seed, sizeof seed),
                  bad, words);
    assert_status(plait_store_set_metadata(store, "key", "value"), bad, words);
    assert_status(plait_store_check(store), bad, words);
    assert_status(plait_store_save(store, path.text), bad, words);
    assert_status(plait_store_load(store, path.text), bad, words);
    assert_null(plait_store_metadata(store, "key"));
    assert_null(plait_store_name(store, 0));
    assert_int_equal(plait_store_count(store), 0);
    plait_store_free(store);
}

SANDBOXED(a_null_or_freed_store_is_refused)
{
    assert_store_refused(NULL, *state, "null");
    plait_store *store = new_store(0);
    plait_plan *plan, *second;
    assert_ok(plait_store_set_metadata(store, "key", "value"));
    assert_ok(compile_tally(store, PLAIT_COMPILE(.device = "cpu"), &plan));
    plait_store_free(store);
    assert_store_refused(store, *state, "has been freed");
    assert_status(compile_tally(store, NULL, &second), PLAIT_E_ARGUMENT, "has been freed");
    assert_near(step_tally(plan), 10, 0);
    plait_plan_free(plan);
}

SANDBOXED(a_null_plan_is_refused)
{
    float x = 0;
    const char *text;
    const plait_status statuses[] = {
        plait_plan_bind(NULL, "x", &x, sizeof x),
        plait_plan_bind_fixed(NULL, "x", &x, sizeof x),
        plait_plan_bind_device(NULL, "x", &x, sizeof x),
        plait_plan_step(NULL),
        plait_plan_wait(NULL),
        plait_plan_read(NULL, "x", &x, sizeof x),
        plait_plan_read_device(NULL, "x", &x, sizeof x),
        plait_plan_post(NULL, "x"),
        plait_plan_collect(NULL, "x", &x, sizeof x),
        plait_plan_dump(NULL, PLAIT_FORMAT_TEXT, &text),
        plait_plan_emit(NULL, *state),
        plait_plan_standalone(NULL, *state, "step"),
        plait_plan_trace(NULL, path_in(*state, "file").text),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        assert_status(statuses[i], PLAIT_E_ARGUMENT, "null");
    assert_null(plait_plan_device(NULL));
    assert_null(plait_plan_device_detail(NULL));
    assert_null(plait_plan_warning(NULL));
    plait_plan_free(NULL);
}

TEST(short_buffers_and_unbound_inputs_are_refused)
{
    plait_store *store = new_store(0);
    plait_plan *plan;
    float *one = fenced_alloc(sizeof *one);
    assert_ok(compile_tally(store, PLAIT_COMPILE(.device = "cpu"), &plan));
    assert_status(plait_plan_bind(plan, "x", one, sizeof *one), PLAIT_E_LENGTH, "x");
    assert_status(plait_plan_step(plan), PLAIT_E_ARGUMENT, "\"x\" is not bound");
    assert_near(step_tally(plan), 10, 0);
    assert_status(plait_plan_read(plan, "sum", one + 1, 0), PLAIT_E_LENGTH, "sum");
    assert_status(plait_store_read(store, "total", one, sizeof *one), PLAIT_E_LENGTH, "total");
    fenced_free(one, sizeof *one);
    plait_plan_free(plan);
    plait_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_operand_of_another_graph_is_refused_and_that_graph_left_alone),
        cmocka_unit_test(an_operand_of_a_freed_graph_is_refused_unread),
        cmocka_unit_test(an_id_that_the_graph_lacks_is_refused),
        cmocka_unit_test(null_tensors_and_graphs_are_harmless_until_compiled),
        sandboxed_test(a_null_or_freed_store_is_refused),
        sandboxed_test(a_null_plan_is_refused),
        cmocka_unit_test(short_buffers_and_unbound_inputs_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
