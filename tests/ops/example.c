#include "tests/ops/example.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph/graph.h"
#include "tests/support/rng.h"

enum { SEED = 11 };

static const double F64_TOLERANCE = 1e-9, F32_TOLERANCE = 1e-4;

example *example_new(plait_dtype dtype)
{
    example *e = checked_calloc(1, sizeof *e);
    *e = (example){dtype, plait_graph_new(), .f32_tolerance = F32_TOLERANCE};
    e->root = plait_scope_root(e->graph);
    e->net = plait_scope_new(e->graph, "net");
    assert_ok(plait_store_new(SEED, &e->store));
    return e;
}

void example_free(example *e)
{
    plait_plan_free(e->plan);
    plait_store_free(e->store);
    plait_graph_free(e->graph);
    arena_free(&e->memory);
    free(e);
}

/* ---- Data ---- */

static void *room(example *e, int64_t count, size_t size)
{
    void *memory = arena_alloc(&e->memory, (size_t)count, size);
    if (!memory)
        fail_with("out of memory");
    return memory;
}

double *pattern(example *e, const char *name, int64_t count)
{
    double *values = room(e, count, sizeof *values);
    rng r = {hash_bytes(0, name, strlen(name))};
    for (int64_t i = 0; i < count; i++)
        values[i] = rng_uniform(&r, -1, 1);
    return values;
}

uint8_t *pattern_images(example *e, int64_t count)
{
    const double *values = pattern(e, "images", count);
    uint8_t *pixels = room(e, count, 1);
    for (int64_t i = 0; i < count; i++)
        pixels[i] = (uint8_t)(128 * (values[i] + 1));
    return pixels;
}

plait_tensor reals(example *e, plait_shape shape, const double *values)
{
    return plait_cast(plait_constant(e->graph, PLAIT_F64, shape, values), e->dtype);
}

plait_tensor patterned(example *e, const char *name, plait_shape shape)
{
    return reals(e, shape, pattern(e, name, plait_shape_count(shape)));
}

plait_tensor given(example *e, plait_shape shape)
{
    return plait_state(e->root, "x", e->dtype, shape, PLAIT_STATE(.parameter = true));
}

plait_tensor given_images(example *e, plait_shape shape)
{
    return plait_input(e->graph, "images", PLAIT_U8, shape);
}

void keep_gradients(example *e, plait_tensor y)
{
    plait_output(y, "y");
    const plait_tensor weighted = plait_mul(y, patterned(e, "dy", plait_shape_of(y)));
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(e->root, &cursor, &state);) {
        plait_tensor gradient = {0};
        if (state.trainable)
            plait_grad(weighted, &state.tensor, 1, &gradient);
        if (plait_valid(gradient))
            plait_output(gradient, arena_printf(&e->memory, "grad.%s", state.name));
    }
}

/* ---- Running ---- */

static const graph_state *state_named(const example *e, const char *name)
{
    const uint32_t found = table_get(&e->graph->state_ids, name, strlen(name));
    if (!found)
        fail_with("the graph has no state %s", name);
    return &e->graph->states.at[found - 1];
}

void example_set(example *e, const char *name, const double *values)
{
    const graph_state *state = state_named(e, name);
    const int64_t count = plait_shape_count(state->shape);
    const size_t size = plait_dtype_size(state->dtype);
    void *data = room(e, count, size);
    for (int64_t i = 0; i < count; i++)
        scalar_store(state->dtype, data, i, scalar_of(state->dtype, values[i]));
    assert_ok(plait_store_write(e->store, name, state->dtype, state->shape, data, count * size));
}

void example_fill(example *e)
{
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(e->root, &cursor, &state);) {
        if (!state.parameter)
            continue;
        const int64_t count = plait_shape_count(plait_shape_of(state.tensor));
        const double spread = sqrt((double)plait_dim(state.tensor, 0) / (double)count);
        double *values = pattern(e, state.name, count);
        for (int64_t i = 0; i < count; i++)
            values[i] *= spread;
        example_set(e, state.name, values);
    }
}

void example_compile(example *e, const char *device)
{
    assert_ok(plait_compile(e->graph, e->store, PLAIT_COMPILE(.device = device), &e->plan));
    const graph_port *input = e->graph->inputs.at;
    if (e->graph->inputs.count && input->dtype == PLAIT_U8) {
        const int64_t count = plait_shape_count(input->shape);
        assert_ok(plait_plan_bind(e->plan, "images", pattern_images(e, count), (size_t)count));
    }
}

void example_step(example *e, int steps)
{
    if (!e->plan)
        example_compile(e, "reference");
    while (steps--)
        assert_ok(plait_plan_step(e->plan));
}

static const double *read_shaped(example *e, const char *name, plait_shape *shape)
{
    const uint32_t output = table_get(&e->graph->output_ids, name, strlen(name));
    plait_dtype dtype;
    if (output) {
        dtype = e->graph->outputs.at[output - 1].dtype;
        *shape = e->graph->outputs.at[output - 1].shape;
    } else {
        assert_ok(plait_store_describe(e->store, name, &dtype, shape));
    }
    const int64_t count = plait_shape_count(*shape);
    const size_t bytes = count * plait_dtype_size(dtype);
    void *data = room(e, 1, bytes);
    assert_ok(output ? plait_plan_read(e->plan, name, data, bytes)
                     : plait_store_read(e->store, name, data, bytes));
    double *values = room(e, count, sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        const scalar element = scalar_load(dtype, data, i);
        values[i] = is_float(dtype) ? element.real : (double)element.integer;
    }
    return values;
}

const double *example_read(example *e, const char *name)
{
    return read_shaped(e, name, &(plait_shape){0});
}

const double *computed(example *e, plait_tensor x)
{
    plait_output(x, "y");
    example_step(e, 1);
    return example_read(e, "y");
}

/* ---- Assertions ---- */

void check_values(const double *actual, const double *expected, size_t count, double tolerance,
                  const char *file, int line)
{
    for (size_t i = 0; i < count; i++)
        check_near(actual[i], expected[i], tolerance, file, line);
}

/* An error in a tensor moves its projection by about the error's norm. */
typedef struct {
    const char *example, *tensor, *shape;
    double norm, projection;
} record;

static const record records[] = {
#include "tests/ops/expected.inc"
};

static const record *first_record(const char *name)
{
    for (const record *r = records; r < records + COUNT_OF(records); r++)
        if (strcmp(r->example, name) == 0)
            return r;
    fail_with("tools/expected_ops.py has no example %s", name);
}

static bool matches(example *e, const record *r, const double *values, plait_shape shape)
{
    assert_string_equal(shape_format(shape).text, r->shape);
    const int64_t count = plait_shape_count(shape);
    const double *along = pattern(e, "along", count);
    double squares = 0, projection = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += values[i] * values[i];
        projection += values[i] * along[i];
    }
    const double error = hypot(sqrt(squares) - r->norm, projection - r->projection) / r->norm;
    if (error <= (e->dtype == PLAIT_F64 ? F64_TOLERANCE : e->f32_tolerance))
        return true;
    print_error("%s in %s is off by %.2g\n", r->tensor, plait_dtype_name(e->dtype), error);
    return false;
}

void assert_result(example *e, const char *name, const double *values, plait_shape shape)
{
    assert_true(matches(e, first_record(name), values, shape));
}

void assert_results(example *e, const char *name)
{
    int wrong = 0;
    for (const record *r = first_record(name);
         r < records + COUNT_OF(records) && strcmp(r->example, name) == 0; r++) {
        plait_shape shape;
        const double *values = read_shaped(e, r->tensor, &shape);
        wrong += !matches(e, r, values, shape);
    }
    if (wrong)
        fail_with("%d tensors on %s differ from PyTorch's", wrong, plait_plan_device(e->plan));
}

static void run_on(const char *device, plait_dtype dtype, const char *name, void build(example *e))
{
    example *e = example_new(dtype);
    build(e);
    example_fill(e);
    example_compile(e, device);
    example_step(e, EXAMPLE_STEPS);
    assert_results(e, name);
    const bool loose = dtype == PLAIT_F32 && e->f32_tolerance > F32_TOLERANCE;
    example_free(e);
    if (dtype == PLAIT_F32 && sample_or_soak(loose, true))
        run_on(device, PLAIT_F64, name, build);
}

void run_example(const char *name, void build(example *e))
{
    run_on("reference", PLAIT_F64, name, build);
    run_on("cpu", PLAIT_F32, name, build);
}
