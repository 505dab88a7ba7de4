/* Checking that a call refuses its arguments. */
#ifndef TESTS_OPS_REFUSAL_H
#define TESTS_OPS_REFUSAL_H

#include "tests/ops/example.h"

/* `call` builds on a new example `e`, and sticks this error to its graph. */
#define REFUSED(status, words, call)                                                               \
    do {                                                                                           \
        example *e = example_new(PLAIT_F32);                                                       \
        (void)(call);                                                                              \
        assert_status(plait_graph_status(e->graph), PLAIT_E_##status, words);                      \
        example_free(e);                                                                           \
    } while (0)

#define X(...) given(e, PLAIT_SHAPE(__VA_ARGS__))
#define ZEROS(dtype, ...)                                                                          \
    plait_broadcast(plait_scalar(e->graph, dtype, 0), PLAIT_SHAPE(__VA_ARGS__))

#endif
