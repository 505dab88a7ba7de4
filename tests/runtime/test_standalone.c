/* A step that is exported, and built alone, gives the library's bits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/guard.h"
#include "runtime/process.h"
#include "tests/runtime/fixture.h"

enum { SEED = 7, BATCH = 8, PIXELS = BATCH * 28 * 28, STEPS = 100 };

/* Feeds its first input as `feed` does. Writes every step's first output, and then every state. */
static const char program[] =
    "#include <stdio.h>\n"
    "#include <stdlib.h>\n"
    "#include \"mine.h\"\n"
    "int main(int argc, char **argv) {\n"
    "    char *arena = aligned_alloc(mine_ALIGNMENT, mine_ARENA_BYTES);\n"
    "    FILE *out = fopen(argv[argc - 1], \"wb\");\n"
    "    if (mine_init(arena + 1, 7) || !mine_init(arena, 7) || mine_find(arena, \"?\")) return "
    "1;\n"
    "    const mine_tensor *input = mine_tensors, *output = input + 1;\n"
    "    for (size_t step = 0; step < 100; step++) {\n"
    "        unsigned char *data = mine_find(arena, input->name);\n"
    "        for (size_t i = 0; i < input->bytes; i++) data[i] = (i * i + step * i) % 251;\n"
    "        mine_run(arena);\n"
    "        fwrite(arena + output->offset, 1, output->bytes, out);\n"
    "    }\n"
    "    for (const mine_tensor *t = mine_tensors; t->name; t++)\n"
    "        if (t->role == mine_STATE) {\n"
    "            fprintf(out, \"%s%c\", t->name, 0);\n"
    "            fwrite(arena + t->offset, 1, t->bytes, out);\n"
    "        }\n"
    "    return fclose(out);\n"
    "}\n";

static void feed(uint8_t *data, size_t bytes, size_t step)
{
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)((i * i + step * i) % 251);
}

typedef struct {
    const char *folder, *compiler;
} build;

static plait_status build_and_run(arena *memory, void *context)
{
    const build *b = context;
    const file_path main = path_in(b->folder, "main.c"), step = path_in(b->folder, "mine.c");
    const file_path alone = path_in(b->folder, "alone"), results = path_in(b->folder, "results");
    const command commands[] = {
        (const char *[]){process_find(memory, b->compiler), "-std=c11", "-O2", "-Wall", "-Wextra",
                         "-Werror", main.text, step.text, "-lm", "-o", alone.text, NULL},
        (const char *[]){alone.text, results.text, NULL},
    };
    write_whole(main.text, program, strlen(program));
    const plait_status status =
        process_run(memory, b->folder, &commands[0], 1, NULL, PLAIT_E_NO_TOOL, PLAIT_E_COMPILE);
    return status ? status
                  : process_run(memory, b->folder, &commands[1], 1, NULL, PLAIT_E_NO_TOOL,
                                PLAIT_E_NO_TOOL);
}

static void assert_same_states(plait_store *store, const char *at, const char *end)
{
    size_t count = 0;
    for (; at < end; count++) {
        plait_dtype dtype;
        plait_shape shape;
        assert_ok(plait_store_describe(store, at, &dtype, &shape));
        const size_t bytes = (size_t)plait_shape_count(shape) * plait_dtype_size(dtype);
        void *expected = checked_calloc(bytes, 1);
        assert_ok(plait_store_read(store, at, expected, bytes));
        at += strlen(at) + 1;
        assert_memory_equal(at, expected, bytes);
        at += bytes;
        free(expected);
    }
    assert_int_equal(count, plait_store_count(store));
}

/* The graph has one u8 input of PIXELS elements, and one f64 output. */
static void assert_exported_alike(const build *b, plait_graph *g, const char *input,
                                  const char *output)
{
    static uint8_t data[PIXELS];
    plait_store *store = new_store(SEED);
    plait_plan *plan;
    require_tool(b->compiler);
    assert_ok(plait_compile(g, store, PLAIT_COMPILE(.device = "cpu"), &plan));
    assert_ok(plait_plan_standalone(plan, b->folder, "mine"));
    assert_ok(guard_scratch(NULL, build_and_run, (void *)b));

    const contents results = read_whole(path_in(b->folder, "results").text);
    assert_ok(plait_plan_bind(plan, input, data, sizeof data));
    for (size_t step = 0; step < STEPS; step++) {
        double expected;
        feed(data, sizeof data, step);
        assert_ok(plait_plan_step(plan));
        assert_ok(plait_plan_read(plan, output, &expected, sizeof expected));
        assert_true(expected > 0);
        assert_memory_equal(results.data + step * sizeof expected, &expected, sizeof expected);
    }
    assert_same_states(store, results.data + STEPS * sizeof(double), results.data + results.bytes);
    free(results.data);
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(g);
}

static plait_graph *byol(const char *backbone)
{
    plait_recipe recipe = {.size = sizeof recipe};
    assert_ok(plait_recipe_defaults("byol", backbone, NULL, &recipe));
    recipe.batch = BATCH;
    recipe.steps = STEPS;
    plait_graph *g = plait_graph_new();
    plait_recipe_step(g, &recipe);
    return g;
}

SANDBOXED(byol_built_with_gcc_gives_the_librarys_bits)
{
    assert_exported_alike(&(build){*state, "gcc"}, byol("tiny-conv"), "images", "loss");
}

SANDBOXED(and_so_it_does_with_clang)
{
    assert_exported_alike(&(build){*state, "clang"}, byol("mlp"), "images", "loss");
}

SANDBOXED(names_stay_text_and_tables_and_normal_draws_come_along)
{
    const char *const name = "\"\\*/ ?\?/\n$@%s \303\251";
    double table[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        table[i] = i / 3.0;
    plait_graph *g = plait_graph_new();
    const plait_scope scope = plait_scope_new(g, name);
    const plait_shape shape = PLAIT_SHAPE(PIXELS);
    const plait_tensor w = plait_state(scope, name, PLAIT_F64, shape,
                                       PLAIT_STATE(.init = PLAIT_INIT_NORMAL, .value = 0.1));
    const plait_tensor x = plait_cast(plait_input(g, name, PLAIT_U8, shape), PLAIT_F64);
    const plait_tensor noise =
        plait_random_uniform(scope, PLAIT_F64, plait_iota(g, PLAIT_I64, PIXELS));
    plait_assign(w, plait_fma(x, noise, plait_add(w, plait_constant(g, PLAIT_F64, shape, table))));
    plait_output(plait_sum(plait_next(w), PLAIT_ALL_AXES), name);
    assert_exported_alike(&(build){*state, "gcc"}, g, name, name);
}

SANDBOXED(what_cannot_be_exported_is_refused)
{
    plait_plan *plan;
    assert_ok(compile_tally(NULL, PLAIT_COMPILE(.device = "cpu"), &plan));
    const char *const names[] = {"", "9lives", "a-b", "../step"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_status(plait_plan_standalone(plan, *state, names[i]), PLAIT_E_ARGUMENT, "a letter");
    assert_status(plait_plan_standalone(plan, NULL, "step"), PLAIT_E_ARGUMENT, "null");
    plait_plan_free(plan);
    assert_ok(compile_tally(NULL, PLAIT_COMPILE(.device = "cpu", .find_nan = true), &plan));
    assert_status(plait_plan_standalone(plan, *state, "step"), PLAIT_E_ARGUMENT, "host function");
    assert_int_equal(count_files(*state, NULL), 0);
    plait_plan_free(plan);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(byol_built_with_gcc_gives_the_librarys_bits),
        sandboxed_test(and_so_it_does_with_clang),
        sandboxed_test(names_stay_text_and_tables_and_normal_draws_come_along),
        sandboxed_test(what_cannot_be_exported_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
