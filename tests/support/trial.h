/* A graph under construction, with the data to run it on. It makes up the names. */
#ifndef TESTS_SUPPORT_TRIAL_H
#define TESTS_SUPPORT_TRIAL_H

#include "graph/arena.h"
#include "plait/plait.h"
#include "tests/support/rng.h"

typedef struct {
    const char *name;
    plait_tensor tensor;
    plait_dtype dtype;
    plait_shape shape;
    int64_t count;
    size_t bytes;
    void *data; /* an input's data or a state's first value, from fenced_alloc */
    bool exact; /* an output that must be right to the bit */
} trial_tensor;

typedef struct {
    char name[64];
    plait_dtype dtype; /* its float type */
    uint64_t seed;
    rng rng;
    plait_graph *graph;
    plait_scope scope;
    double floor; /* errors are relative to a tensor's largest element, or to this if larger */
    ARRAY(trial_tensor) inputs, states, outputs;
    arena memory;
} trial;

trial *trial_new(const char *name, plait_dtype dtype, uint64_t seed);
void trial_free(trial *t);

/* A cmocka fixture, whose state is an empty trial in f64. */
int trial_setup(void **state);
int trial_teardown(void **state);
#define trial_test(name) cmocka_unit_test_setup_teardown(name, trial_setup, trial_teardown)

/* Inputs: floats in [-1, 1) or in [low, high), integers in [low, high], or the given elements. */
plait_tensor trial_input(trial *t, plait_shape shape);
plait_tensor trial_between(trial *t, plait_shape shape, double low, double high);
plait_tensor trial_integers(trial *t, plait_dtype dtype, plait_shape shape, int64_t low,
                            int64_t high);
plait_tensor trial_data(trial *t, plait_dtype dtype, plait_shape shape, const void *data);
/* The same, with the elements rounded to the trial's float type. */
plait_tensor trial_reals(trial *t, plait_shape shape, const double *values);

/* A parameter that starts in [-1, 1). */
plait_tensor trial_state(trial *t, plait_shape shape);

/* Makes `x` an output, and returns it. */
plait_tensor trial_keep(trial *t, plait_tensor x);
plait_tensor trial_keep_exact(trial *t, plait_tensor x);

/* The scalar sum of every float output so far, each element with a random weight. */
plait_tensor trial_loss(trial *t);
/* Keeps the gradient of such a loss for every float input so far that has one. */
void trial_keep_gradients(trial *t);

/* A store with the trial's seed and states, and a plan on it with the inputs bound. */
plait_store *trial_store(const trial *t);
plait_plan *trial_compile(const trial *t, plait_store *store, const plait_compile_options *options);

/* Lists the nodes, one a line. */
void print_graph(const plait_graph *graph);

#endif
