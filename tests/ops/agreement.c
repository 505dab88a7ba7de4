#include "tests/ops/agreement.h"

#include <math.h>
#include <string.h>

#include "graph/graph.h"
#include "tests/ptx/simulator.h"

/* A result that should be zero, such as the gradient of a bias before a norm, is all rounding. So
 * none is measured against less than this share of the largest. */
static const double LEAST_SHARE = 0.01;

typedef struct {
    const char *name;
    double norm, distance;
} comparison;

static example *stepped(const char *device, plait_dtype dtype, example_builder *build,
                        const void *context)
{
    example *e = example_new(dtype);
    build(e, context);
    assert_ok(plait_graph_status(e->graph));
    example_fill(e);
    example_compile(e, device);
    example_step(e, 1);
    return e;
}

static comparison compare(example *actual, example *expected, const char *name, plait_shape shape)
{
    const double *a = example_read(actual, name), *e = example_read(expected, name);
    comparison c = {.name = name};
    for (int64_t i = 0; i < plait_shape_count(shape); i++) {
        c.norm = hypot(c.norm, e[i]);
        c.distance = hypot(c.distance, a[i] - e[i]);
    }
    return c;
}

void assert_agrees(const char *device, plait_dtype dtype, example_builder *build,
                   const void *context)
{
    if (strcmp(device, "cuda") == 0)
        simulate(90);
    example *expected = stepped("reference", dtype, build, context);
    example *actual = stepped(device, dtype, build, context);
    const plait_graph *g = expected->graph;
    const uint32_t outputs = g->outputs.count, count = outputs + g->states.count;
    assert_true(outputs > 0);

    comparison *all = ARENA_NEW(&expected->memory, comparison, count);
    for (uint32_t i = 0; i < outputs; i++)
        all[i] = compare(actual, expected, g->outputs.at[i].name, g->outputs.at[i].shape);
    for (uint32_t i = 0; i < g->states.count; i++)
        all[outputs + i] = compare(actual, expected, g->states.at[i].name, g->states.at[i].shape);

    double least = 0;
    for (uint32_t i = 0; i < outputs; i++)
        least = fmax(least, LEAST_SHARE * all[i].norm);
    for (const comparison *c = all; c < all + count; c++) {
        const double error = c->distance / fmax(c->norm, least);
        if (!(error <= (dtype == PLAIT_F64 ? 1e-9 : 1e-4)))
            fail_with("on %s in %s, %s is off by %.1e", device, plait_dtype_name(dtype), c->name,
                      error);
    }
    example_free(actual);
    example_free(expected);
}
