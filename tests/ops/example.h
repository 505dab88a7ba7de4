/* Small graphs to run, and to compare with what tools/expected_ops.py found in PyTorch. */
#ifndef TESTS_OPS_EXAMPLE_H
#define TESTS_OPS_EXAMPLE_H

#include "graph/arena.h"
#include "plait/plait.h"
#include "tests/support/check.h"

typedef struct {
    plait_dtype dtype;
    plait_graph *graph;
    plait_scope root, net;
    plait_store *store;
    plait_plan *plan;
    double f32_tolerance;
    arena memory;
} example;

example *example_new(plait_dtype dtype);
void example_free(example *e);

/* ---- Data ---- */

/* Numbers in [-1, 1) that the name determines, and such numbers as u8 images. */
double *pattern(example *e, const char *name, int64_t count);
uint8_t *pattern_images(example *e, int64_t count);

/* A constant of the example's type. */
plait_tensor reals(example *e, plait_shape shape, const double *values);
plait_tensor patterned(example *e, const char *name, plait_shape shape);
/* The parameter "x". */
plait_tensor given(example *e, plait_shape shape);
/* The u8 input "images", which is bound to its pattern. */
plait_tensor given_images(example *e, plait_shape shape);

/* Outputs "y", and "grad.<name>" of a weighted sum of it for each parameter. */
void keep_gradients(example *e, plait_tensor y);

/* ---- Running ---- */

/* Overwrites a state. */
void example_set(example *e, const char *name, const double *values);
/* Gives each of the graph's parameters its pattern, scaled down by its fan-in. */
void example_fill(example *e);
void example_compile(example *e, const char *device);
/* Compiles for the reference device first, if there is no plan. */
void example_step(example *e, int steps);
/* An output or a state. */
const double *example_read(example *e, const char *name);
/* The elements of `x` after one step. */
const double *computed(example *e, plait_tensor x);

/* ---- Assertions ---- */

#define assert_values(e, name, tolerance, ...)                                                     \
    check_values(example_read(e, name), (const double[]){__VA_ARGS__},                             \
                 COUNT_OF(((const double[]){__VA_ARGS__})), tolerance, __FILE__, __LINE__)
#define assert_same_values(e, name, other, count)                                                  \
    check_values(example_read(e, name), example_read(e, other), count, 1e-12, __FILE__, __LINE__)
void check_values(const double *actual, const double *expected, size_t count, double tolerance,
                  const char *file, int line);

/* Compares the results with those that PyTorch gave for the example `name`. */
void assert_results(example *e, const char *name);
/* One such result, for an example that has no other. */
void assert_result(example *e, const char *name, const double *values, plait_shape shape);

/* Defines a test that builds a graph on `e`, runs it for EXAMPLE_STEPS on the reference device and
 * on the CPU, and compares its results with PyTorch's. */
#define EXAMPLE(name)                                                                              \
    static void build_##name(example *e);                                                          \
    TEST(name)                                                                                     \
    {                                                                                              \
        run_example(#name, build_##name);                                                          \
    }                                                                                              \
    static void build_##name(example *e)

enum { EXAMPLE_STEPS = 3 };
void run_example(const char *name, void build(example *e));

#endif
