/* Compiling, running and inspecting plans, as a user does. */
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "tests/runtime/fixture.h"

#define CPU PLAIT_COMPILE(.device = "cpu")
#define REFERENCE PLAIT_COMPILE(.device = "reference")

static plait_plan *tally_on(plait_store *store, const plait_compile_options *options)
{
    plait_plan *plan;
    assert_ok(compile_tally(store, options, &plan));
    return plan;
}

static void assert_refused(plait_store *store, const plait_compile_options *options,
                           plait_status status, const char *words)
{
    const size_t count = plait_store_count(store);
    plait_plan *plan;
    assert_status(compile_tally(store, options, &plan), status, words);
    assert_null(plan);
    assert_int_equal(plait_store_count(store), count);
}

/* ---- Running ---- */

TEST(plans_on_any_device_share_one_store)
{
    plait_store *store = new_store(0);
    plait_plan *fast = tally_on(store, NULL), *slow = tally_on(store, REFERENCE);
    assert_string_equal(plait_plan_device(fast), "cpu");
    assert_string_equal(plait_plan_device(slow), "reference");
    assert_near(step_tally(fast), 10, 0);
    assert_near(step_tally(slow), 20, 0);
    assert_near(step_tally(fast), 30, 0);
    const float total[TALLY_SIZE] = {100};
    assert_ok(
        plait_store_write(store, "total", PLAIT_F32, PLAIT_SHAPE(TALLY_SIZE), total, sizeof total));
    plait_store_free(store); /* the plans keep it */
    assert_near(step_tally(fast), 110, 0);
    plait_plan_free(fast);
    assert_near(step_tally(slow), 120, 0);
    plait_plan_free(slow);
}

TEST(a_step_reads_what_is_bound_at_the_time)
{
    plait_store *store = new_store(0);
    plait_plan *plan = tally_on(store, CPU);
    float x[TALLY_SIZE + 1] = {0}, sum;
    assert_near(step_tally(plan), 10, 0);
    assert_ok(plait_plan_bind(plan, "x", x + 1, sizeof(float[TALLY_SIZE])));
    x[TALLY_SIZE] = 5;
    assert_ok(plait_plan_step(plan));
    assert_ok(plait_plan_read(plan, "sum", &sum, sizeof sum));
    assert_near(sum, 15, 0);
    plait_plan_free(plan);
    plait_store_free(store);
}

TEST(a_graph_with_no_work_runs)
{
    plait_store *store = new_store(0);
    plait_graph *g = plait_graph_new();
    plait_input(g, "unused", PLAIT_F32, PLAIT_SCALAR);
    plait_plan *plan;
    assert_ok(plait_compile(g, store, CPU, &plan));
    assert_ok(plait_plan_step(plan));
    plait_plan_free(plan);
    plait_graph_free(g);
    plait_store_free(store);
}

TEST(denormals_are_flushed_only_inside_a_step)
{
#if !defined(__SSE2__) && !defined(__aarch64__)
    skip();
#endif
    plait_store *store = new_store(0);
    plait_plan *plan = tally_on(store, CPU);
    float x[TALLY_SIZE] = {1.5F * FLT_MIN, -FLT_MIN}, sum;
    assert_ok(plait_plan_bind(plan, "x", x, sizeof x));
    assert_ok(plait_plan_step(plan));
    assert_ok(plait_plan_read(plan, "sum", &sum, sizeof sum));
    const volatile float *mine = x;
    assert_true(mine[0] + mine[1] > 0);
    assert_true(sum == 0);
    plait_plan_free(plan);
    plait_store_free(store);
}

TEST(misuse_of_a_plan_is_refused)
{
    plait_store *store = new_store(0);
    plait_plan *plan = tally_on(store, REFERENCE);
    float x[TALLY_SIZE + 1] = {0};
    assert_status(plait_plan_step(plan), PLAIT_E_ARGUMENT, "\"x\" is not bound");
    assert_status(plait_plan_read(plan, "sum", x, 4), PLAIT_E_ARGUMENT, "until a step has run");
    assert_status(plait_plan_bind(plan, "y", x, 16), PLAIT_E_ARGUMENT, "no input \"y\"");
    assert_status(plait_plan_bind(plan, "x", x, 20), PLAIT_E_LENGTH, "f32[4] takes 16 bytes");
    assert_status(plait_plan_bind(plan, "x", (char *)x + 1, 16), PLAIT_E_ARGUMENT, "not aligned");
    assert_status(plait_plan_bind(plan, "x", NULL, 16), PLAIT_E_ARGUMENT, "null");
    assert_status(plait_plan_bind(plan, NULL, x, 16), PLAIT_E_ARGUMENT, "null");
    assert_status(plait_plan_step(NULL), PLAIT_E_ARGUMENT, "null");
    assert_near(step_tally(plan), 10, 0);
    assert_status(plait_plan_read(plan, "x", x, 16), PLAIT_E_ARGUMENT, "no output \"x\"");
    assert_status(plait_plan_read(plan, "sum", x, 8), PLAIT_E_LENGTH, "has 8");
    plait_plan_free(plan);
    plait_store_free(store);
}

/* ---- Compiling ---- */

TEST(a_plan_describes_its_ports)
{
    plait_plan *plan;
    plait_dtype dtype = PLAIT_U8;
    plait_shape shape = {0};
    assert_ok(compile_tally(NULL, NULL, &plan));
    assert_ok(plait_plan_describe_input(plan, "x", &dtype, &shape));
    assert_true(dtype == PLAIT_F32 && shape.rank == 1 && shape.dims[0] == TALLY_SIZE);
    assert_ok(plait_plan_describe_output(plan, "sum", NULL, &shape));
    assert_int_equal(plait_shape_count(shape), 1);
    assert_status(plait_plan_describe_output(plan, "x", NULL, NULL), PLAIT_E_ARGUMENT, "no output");
    assert_status(plait_plan_describe_input(NULL, "x", NULL, NULL), PLAIT_E_ARGUMENT, "null");
    plait_plan_free(plan);
}

TEST(bad_options_are_refused)
{
    plait_store *store = new_store(0);
    const char *const unknown[] = {"",    "gpu", "CPU", "cuda:", "cuda:-1", "cuda:99999999999",
                                   "sm_1"};
    for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++)
        assert_refused(store, PLAIT_COMPILE(.device = unknown[i]), PLAIT_E_ARGUMENT,
                       "unknown device");
    assert_refused(store, PLAIT_COMPILE(.device = "sm_90"), PLAIT_E_ARGUMENT, "only for planning");
    assert_refused(NULL, PLAIT_COMPILE(.device = "cuda"), PLAIT_E_ARGUMENT, "needs a store");
    assert_refused(store, PLAIT_COMPILE(.device = "cuda:999"), PLAIT_E_NO_DEVICE, NULL);
    assert_refused(store, PLAIT_COMPILE(.threads = -1), PLAIT_E_ARGUMENT, "threads is -1");
    assert_refused(store, PLAIT_COMPILE(.threads = 1025), PLAIT_E_LIMIT, "threads is 1025");
    assert_refused(store, &(plait_compile_options){0}, PLAIT_E_ARGUMENT, "size is 0");
    assert_status(compile_tally(store, NULL, NULL), PLAIT_E_ARGUMENT, "null");
    plait_store_free(store);
}

SANDBOXED(without_a_compiler_auto_falls_back_and_cpu_fails)
{
    set_variable("PLAIT_CACHE_DIR", *state);
    set_variable("PLAIT_CC", "no-such-compiler");
    plait_store *store = new_store(0);
    assert_refused(store, CPU, PLAIT_E_NO_COMPILER, "no-such-compiler");
    plait_plan *plan = tally_on(store, NULL);
    assert_string_equal(plait_plan_device(plan), "reference");
    assert_contains(plait_plan_warning(plan), "no-such-compiler");
    assert_near(step_tally(plan), 10, 0);
    plait_plan_free(plan);

    set_variable("PLAIT_CC", NULL);
    plait_plan_free(tally_on(store, CPU));
    set_variable("PLAIT_CC", "no-such-compiler");
    plan = tally_on(store, NULL);
    assert_string_equal(plait_plan_device(plan), "cpu");
    assert_null(plait_plan_warning(plan));
    assert_near(step_tally(plan), 20, 0);
    plait_plan_free(plan);
    plait_store_free(store);
}

SANDBOXED(an_unusable_cache_is_only_a_warning)
{
    write_whole(path_in(*state, "file").text, "", 0);
    set_variable("PLAIT_CACHE_DIR", path_in(*state, "file/cache").text);
    plait_store *store = new_store(0);
    plait_plan *plan = tally_on(store, CPU);
    assert_contains(plait_plan_warning(plan), "not cached");
    assert_near(step_tally(plan), 10, 0);
    plait_plan_free(plan);
    plait_store_free(store);
}

/* ---- Looking inside ---- */

SANDBOXED(a_plan_without_a_store_needs_no_tools)
{
    static const struct {
        const char *device, *folder, *code;
    } targets[] = {{"cpu", "new/c", "code0"}, {"sm_90", "new/ptx", ".target sm_90"}};
    set_variable("PATH", *state);
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
        plait_plan *plan = tally_on(NULL, PLAIT_COMPILE(.device = targets[i].device));
        assert_status(plait_plan_step(plan), PLAIT_E_ARGUMENT, "without a store");
        const char *dump;
        for (plait_format format = PLAIT_FORMAT_TEXT; format < PLAIT_FORMAT_SVG; format++) {
            assert_ok(plait_plan_dump(plan, format, &dump));
            assert_contains(dump, targets[i].device);
        }
        assert_status(plait_plan_dump(plan, PLAIT_FORMAT_SVG, &dump), PLAIT_E_NO_TOOL, "graphviz");
        assert_status(plait_plan_dump(plan, 9, &dump), PLAIT_E_ARGUMENT, "not a format");

        file_path file;
        assert_ok(plait_plan_emit(plan, path_in(*state, targets[i].folder).text));
        assert_true(count_files(path_in(*state, targets[i].folder).text, &file) > 0);
        const contents code = read_whole(i ? file.text : path_in(*state, "new/c/code0.c").text);
        assert_contains(code.data, targets[i].code);
        assert_status(plait_plan_emit(plan, file.text), PLAIT_E_IO, file.text);
        free(code.data);
        plait_plan_free(plan);
    }
}

TEST(graphviz_draws_a_plan)
{
    require_tool("dot");
    plait_store *store = new_store(0);
    plait_plan *plan = tally_on(store, REFERENCE);
    const char *picture;
    assert_ok(plait_plan_dump(plan, PLAIT_FORMAT_SVG, &picture));
    assert_contains(picture, "</svg>");
    plait_plan_free(plan);
    plait_store_free(store);
}

SANDBOXED(each_plan_adds_its_profile)
{
    const file_path path = path_in(*state, "profile");
    set_variable("PLAIT_PROFILE", path.text);
    plait_store *store = new_store(0);
    for (int steps = 0; steps <= 3; steps++) {
        plait_plan *plan = tally_on(store, CPU);
        for (int i = 0; i < steps; i++)
            step_tally(plan);
        plait_plan_free(plan);
    }
    const contents profile = read_whole(path.text);
    assert_null(strstr(profile.data, "over 0 steps"));
    assert_contains(profile.data, "over 2 steps\n\nkernel");
    assert_contains(profile.data, "over 3 steps");
    assert_contains(profile.data, "\nk0 ");
    free(profile.data);
    plait_store_free(store);
}

TEST(a_profile_is_modelled_until_a_step_is_timed)
{
    plait_store *store = new_store(0);
    plait_plan *plan = tally_on(store, CPU);
    const char *text;
    assert_ok(plait_plan_profile(plan, PLAIT_FORMAT_TEXT, &text));
    assert_contains(text, "the shares are modelled");
    assert_ok(plait_plan_profile(plan, PLAIT_FORMAT_JSON, &text));
    assert_null(strstr(text, "seconds"));
    for (int i = 0; i < 2 * PLAIT_MAX_PROFILED_STEPS; i++)
        step_tally(plan);
    assert_ok(plait_plan_profile(plan, PLAIT_FORMAT_JSON, &text));
    assert_contains(text, "\"timed_steps\": 100,");
    assert_contains(text, "\"seconds\": ");
    assert_status(plait_plan_profile(plan, PLAIT_FORMAT_DOT, &text), PLAIT_E_ARGUMENT, "or JSON");
    plait_plan_free(plan);
    plait_store_free(store);
}

TEST(a_part_of_a_step_compiles_alone)
{
    plait_graph *g = plait_graph_new();
    const plait_tensor x = plait_state(plait_scope_root(g), "x", PLAIT_F64, PLAIT_SCALAR, NULL);
    plait_assign(x, plait_input(g, "next", PLAIT_F64, PLAIT_SCALAR));
    plait_output(plait_shift(x, 3), "wanted");
    plait_output(plait_next(x), "unwanted");
    const plait_tensor wanted = plait_find_output(g, "wanted");
    assert_false(plait_valid(plait_find_output(g, "absent")));
    plait_forget_results(g);
    plait_output(wanted, "wanted");

    plait_store *store = new_store(0);
    plait_plan *plan;
    double value;
    assert_ok(plait_compile(g, store, PLAIT_COMPILE(.device = "reference"), &plan));
    assert_ok(plait_plan_step(plan)); /* though "next" is not bound */
    assert_ok(plait_plan_read(plan, "wanted", &value, sizeof value));
    assert_true(value == 3);
    assert_status(plait_plan_read(plan, "unwanted", &value, sizeof value), PLAIT_E_ARGUMENT, NULL);
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plans_on_any_device_share_one_store),
        cmocka_unit_test(a_step_reads_what_is_bound_at_the_time),
        cmocka_unit_test(a_graph_with_no_work_runs),
        cmocka_unit_test(denormals_are_flushed_only_inside_a_step),
        cmocka_unit_test(misuse_of_a_plan_is_refused),
        cmocka_unit_test(a_plan_describes_its_ports),
        cmocka_unit_test(bad_options_are_refused),
        sandboxed_test(without_a_compiler_auto_falls_back_and_cpu_fails),
        sandboxed_test(an_unusable_cache_is_only_a_warning),
        sandboxed_test(a_plan_without_a_store_needs_no_tools),
        cmocka_unit_test(graphviz_draws_a_plan),
        sandboxed_test(each_plan_adds_its_profile),
        cmocka_unit_test(a_profile_is_modelled_until_a_step_is_timed),
        cmocka_unit_test(a_part_of_a_step_compiles_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
