/* Shorthand for tests that build in a graph named `g`. */
#ifndef TESTS_GRAPH_BUILDING_H
#define TESTS_GRAPH_BUILDING_H

#include <stdio.h>

#include "graph/graph.h"
#include "tests/support/check.h"

static inline plait_tensor new_input(plait_graph *g, plait_dtype dtype, plait_shape shape)
{
    char name[16];
    (void)snprintf(name, sizeof name, "x%u", g->inputs.count);
    return plait_input(g, name, dtype, shape);
}

#define TYPED(dtype, ...) new_input(g, dtype, PLAIT_SHAPE(__VA_ARGS__))
#define F32(...) TYPED(PLAIT_F32, __VA_ARGS__)
#define I32(...) TYPED(PLAIT_I32, __VA_ARGS__)

#define assert_shape(x, expected)                                                                  \
    assert_string_equal(shape_format(plait_shape_of(x)).text, expected)

/* Runs the statements in a new graph, to which that error must then have stuck. */
#define assert_refused(status, words, ...)                                                         \
    do {                                                                                           \
        plait_graph *g = plait_graph_new();                                                        \
        __VA_ARGS__;                                                                               \
        assert_status(plait_graph_status(g), PLAIT_E_##status, words);                             \
        plait_graph_free(g);                                                                       \
    } while (0)

#endif
