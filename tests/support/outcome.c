#include "tests/support/outcome.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "graph/op.h"
#include "graph/text.h"
#include "tests/support/check.h"

#define F32_TOLERANCE 2e-5
#define F64_TOLERANCE 1e-12

static void *record(trial *t, outcome *o, int step, trial_tensor x)
{
    x.count = plait_shape_count(x.shape);
    x.bytes = (size_t)x.count * plait_dtype_size(x.dtype);
    x.data = arena_alloc(&t->memory, x.bytes, 1);
    if (!x.data || !ARRAY_PUSH(&t->memory, o->after[step], x))
        fail_with("out of memory");
    return x.data;
}

void outcome_record(outcome *o, int step, trial *t, plait_store *store, output_reader *read,
                    void *context)
{
    for (uint32_t i = 0; i < t->outputs.count; i++) {
        const trial_tensor y = t->outputs.at[i];
        read(context, y.name, record(t, o, step, y), y.bytes);
    }
    for (size_t i = 0; i < plait_store_count(store); i++) {
        trial_tensor w = {.name = arena_string(&t->memory, plait_store_name(store, i))};
        assert_ok(plait_store_describe(store, w.name, &w.dtype, &w.shape));
        const size_t bytes = (size_t)plait_shape_count(w.shape) * plait_dtype_size(w.dtype);
        assert_ok(plait_store_read(store, w.name, record(t, o, step, w), bytes));
    }
    /* A step must leave its inputs alone. */
    for (uint32_t i = 0; i < t->inputs.count; i++) {
        trial_tensor x = t->inputs.at[i];
        x.exact = true;
        memcpy(record(t, o, step, x), x.data, x.bytes);
    }
}

void read_from_plan(void *compiled, const char *name, void *data, size_t bytes)
{
    assert_ok(plait_plan_read(compiled, name, data, bytes));
}

outcome outcome_of(trial *t, const plait_compile_options *options)
{
    outcome o = {0};
    plait_store *store = trial_store(t);
    plait_plan *compiled = trial_compile(t, store, options);
    for (int step = 0; step < OUTCOME_STEPS; step++) {
        if (plait_plan_step(compiled) != PLAIT_OK)
            fail_with("%s: %s", t->name, plait_last_error());
        outcome_record(&o, step, t, store, read_from_plan, compiled);
    }
    plait_plan_free(compiled);
    plait_store_free(store);
    return o;
}

outcome outcome_of_reference(trial *t)
{
    return outcome_of(t, PLAIT_COMPILE(.device = "reference"));
}

/* Sums in another order now and then round the other way, and attention rounds its weights before
 * it knows their total. So a narrow precision allows a few units in its last place. */
static double f32_tolerance(const trial *t)
{
    switch (plait_graph_precision(t->graph)) {
    case PLAIT_PRECISION_BF16:
        return 0x1p-6;
    case PLAIT_PRECISION_F16:
    case PLAIT_PRECISION_TF32:
        return 0x1p-9;
    default:
        return F32_TOLERANCE;
    }
}

/* How far an element of `expected` may be off, or a negative number for "not by a bit". */
static double allowance(const trial *t, const trial_tensor *expected)
{
    if (expected->exact || !is_float(expected->dtype))
        return -1;
    double largest = t->floor;
    for (int64_t i = 0; i < expected->count; i++) {
        const double e = scalar_load(expected->dtype, expected->data, i).real;
        largest = isfinite(e) ? fmax(largest, fabs(e)) : largest;
    }
    const bool precise = t->dtype == PLAIT_F64 && expected->dtype == PLAIT_F64;
    return largest * (precise ? F64_TOLERANCE : f32_tolerance(t));
}

static bool elements_match(plait_dtype dtype, scalar a, scalar e, double allowed)
{
    if (a.integer == e.integer)
        return true;
    return is_float(dtype) &&
           ((isnan(a.real) && isnan(e.real)) || fabs(a.real - e.real) <= allowed);
}

static bool tensors_match(const trial *t, int step, const trial_tensor *actual,
                          const trial_tensor *expected, double allowed)
{
    const plait_dtype dtype = expected->dtype;
    assert_string_equal(actual->name, expected->name);
    assert_int_equal(actual->bytes, expected->bytes);
    for (int64_t i = 0; i < expected->count; i++) {
        const scalar a = scalar_load(dtype, actual->data, i);
        const scalar e = scalar_load(dtype, expected->data, i);
        if (elements_match(dtype, a, e, allowed))
            continue;
        print_error("%s: after step %d, element %" PRId64 " of %s%s is ", t->name, step + 1, i,
                    expected->name, shape_format(expected->shape).text);
        if (is_float(dtype))
            print_error("%.17g, not %.17g\n", a.real, e.real);
        else
            print_error("%" PRId64 ", not %" PRId64 "\n", a.integer, e.integer);
        return false;
    }
    return true;
}

static bool outcomes_match(const trial *t, const outcome *actual, const outcome *expected,
                           bool to_the_bit)
{
    bool match = true;
    for (int step = 0; match && step < OUTCOME_STEPS; step++) {
        assert_int_equal(actual->after[step].count, expected->after[step].count);
        for (uint32_t i = 0; i < expected->after[step].count; i++) {
            const trial_tensor *a = &actual->after[step].at[i], *e = &expected->after[step].at[i];
            match &= tensors_match(t, step, a, e, to_the_bit ? -1 : allowance(t, e));
        }
    }
    return match;
}

bool outcomes_close(const trial *t, const outcome *actual, const outcome *expected)
{
    return outcomes_match(t, actual, expected, false);
}

bool outcomes_identical(const trial *t, const outcome *actual, const outcome *expected)
{
    return outcomes_match(t, actual, expected, true);
}

bool trial_agrees(trial *t, const plait_compile_options *options)
{
    const outcome expected = outcome_of_reference(t), actual = outcome_of(t, options);
    return outcomes_close(t, &actual, &expected);
}
