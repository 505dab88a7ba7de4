/* A few steps of every method, at a tiny size, on the simulated driver and on the CPU. Compiling
 * for the latter is slow, so it takes every other method, unless this is a soak or
 * PLAIT_METHOD=NAME picks one. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/ptx/simulator.h"
#include "tests/train/files.h"
#include "train/check/cases.h"
#include "train/check/step.h"
#include "train/support.h"
#include "train/values.h"

enum { MOST_METHODS = 64 };

static void assert_same(const specimen *s, const program *actual, const program *expected,
                        tolerance allowed)
{
    comparison c;
    assert_ok(compare_runs(&c, s, actual, expected, allowed));
    if (json_object_size(c.wrong))
        fail_with("in %s on %s, %s", plait_dtype_name(s->dtype), plait_plan_device(actual->plan),
                  json_string_value(json_object_iter_value(json_object_iter(c.wrong))));
    json_decref(c.wrong);
}

/* Fills the encoder's first weight with NaN. */
static void spoil(const specimen *s, plait_store *store)
{
    const plait_scope encoder = plait_scope_child(plait_scope_new(s->graph, "online"), "encoder");
    plait_state_info weight = {.size = sizeof weight};
    assert_true(plait_scope_next_state(encoder, &(size_t){0}, &weight));
    values v;
    assert_ok(values_of_state(&v, store, weight.name));
    for (int64_t i = 0; i < v.count; i++)
        values_put(&v, i, NAN);
    assert_ok(plait_store_write(store, weight.name, v.dtype, v.shape, v.data, v.bytes));
    free(v.data);
}

static void assert_bad_step_changes_nothing(const specimen *s, const program *p)
{
    spoil(s, p->store);
    const size_t count = plait_store_count(p->store);
    values *before = checked_calloc(count, sizeof *before);
    for (size_t i = 0; i < count; i++)
        assert_ok(values_of_state(&before[i], p->store, plait_store_name(p->store, i)));

    double loss;
    assert_ok(specimen_run(s, p, 1));
    assert_ok(plait_plan_read(p->plan, "loss", &loss, sizeof loss));
    assert_false(isfinite(loss));

    for (size_t i = 0; i < count; i++) {
        const char *name = plait_store_name(p->store, i);
        values after;
        assert_ok(values_of_state(&after, p->store, name));
        if (strcmp(name, "step") != 0 && memcmp(after.data, before[i].data, after.bytes) != 0)
            fail_with("a step with a loss of %g changed %s", loss, name);
        free(after.data);
        free(before[i].data);
    }
    free(before);
}

static program run_on(const char *device, const specimen *s, int steps)
{
    program p;
    double loss;
    assert_ok(specimen_compile(s, PLAIT_COMPILE(.device = device), &p));
    assert_ok(specimen_run(s, &p, steps));
    assert_ok(plait_plan_read(p.plan, "loss", &loss, sizeof loss));
    assert_true(isfinite(loss));
    return p;
}

static bool goes_to_cpu(const char *method)
{
    size_t position;
    assert_ok(names_find("method", method, plait_method_name, &position));
    return sample_or_soak(position % 2 == 0 || getenv("PLAIT_METHOD"), true);
}

static void check_in(plait_dtype dtype, const plait_recipe *recipe)
{
    static const char *const devices[] = {"cuda", "cpu"};
    const check_case what = check_method_case(recipe->method);
    specimen s;
    specimen_init(&s, dtype == PLAIT_F64 ? PLAIT_PRECISION_F64 : PLAIT_PRECISION_F32);
    step_build(&s, *recipe);
    program reference = run_on("reference", &s, what.steps);
    for (size_t i = 0; i < (size_t)(goes_to_cpu(recipe->method) ? 2 : 1); i++) {
        program tested = run_on(devices[i], &s, what.steps);
        assert_same(&s, &tested, &reference, what.allowed[dtype]);
        assert_bad_step_changes_nothing(&s, &tested);
        program_free(&tested);
    }
    program_free(&reference);
    specimen_free(&s);
}

static void steps_match_the_reference(void **state)
{
    settings s;
    settings_init(&s);
    assert_ok(settings_set(&s, key_named("method"), *state));
    assert_ok(step_shrink(&s));
    simulate(90);
    check_in(PLAIT_F64, &s.recipe);
    if (sample_or_soak(false, true))
        check_in(PLAIT_F32, &s.recipe);
}

/* Building checks every setting, and costs next to nothing. */
static void assert_defaults_build(const char *method, const plait_task *task)
{
    plait_recipe recipe = {.size = sizeof recipe};
    assert_ok(plait_recipe_defaults(method, NULL, task, &recipe));
    recipe.steps = 100;
    plait_graph *graph = plait_graph_new();
    plait_recipe_step(graph, &recipe);
    int64_t width;
    if (plait_graph_status(graph) || plait_recipe_width(&recipe, &width))
        fail_with("%s, for %d images of side %d: %s", method, (int)task->image_count,
                  (int)task->height, plait_last_error());
    plait_graph_free(graph);
}

TEST(defaults_suit_any_images)
{
    for (size_t i = 0; plait_method_name(i); i++) {
        const char *method = plait_method_name(i);
        assert_defaults_build(method, PLAIT_TASK());
        assert_defaults_build(method, PLAIT_TASK(.image_count = 300));
        assert_defaults_build(method, PLAIT_TASK(.channels = 3, .height = 32, .width = 32));
        assert_defaults_build(method, PLAIT_TASK(.channels = 3, .height = 30, .width = 45));
        assert_defaults_build(method, PLAIT_TASK(.channels = 3, .height = 100, .width = 150));
        assert_defaults_build(method, PLAIT_TASK(.channels = 3, .height = 256, .width = 256,
                                                 .image_count = 1281167, .classes = 1000));
    }
}

/* The command must know whether a key takes a value before it knows the method. */
TEST(methods_that_share_a_key_agree_on_whether_it_is_a_flag)
{
    const char *method, *name;
    for (size_t m = 0; (method = plait_method_name(m)); m++)
        for (size_t i = 0; (name = plait_method_setting(method, i)); i++) {
            plait_setting_info info = {.size = sizeof info};
            assert_ok(plait_setting_describe(method, name, &info));
            if ((info.kind == PLAIT_SETTING_FLAG) != (key_named(name)->type.kind == VALUE_FLAG))
                fail_with("%s's %s is of another kind than its namesake", method, name);
        }
}

int main(void)
{
    compile_quickly();
    struct CMUnitTest tests[MOST_METHODS] = {
        cmocka_unit_test(defaults_suit_any_images),
        cmocka_unit_test(methods_that_share_a_key_agree_on_whether_it_is_a_flag),
    };
    size_t count = 2;
    const char *chosen = getenv("PLAIT_METHOD"), *name;
    for (size_t i = 0; (name = plait_method_name(i)); i++)
        if (count == MOST_METHODS)
            return EXIT_FAILURE;
        else if (!chosen || strcmp(name, chosen) == 0)
            tests[count++] = (struct CMUnitTest){.name = name,
                                                 .test_func = steps_match_the_reference,
                                                 .initial_state = (void *)name};
    return _cmocka_run_group_tests("methods", tests, count, NULL, NULL);
}
