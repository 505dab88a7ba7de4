/* Runs one graph on a back end and on the reference device, with the same weights. */
#ifndef TESTS_OPS_AGREEMENT_H
#define TESTS_OPS_AGREEMENT_H

#include "tests/ops/example.h"

typedef void example_builder(example *e, const void *context);

/* After a step, every output and state is the reference's: to 1e-9 in f64 and 1e-4 in f32. The
 * device "cuda" is the simulated one. */
void assert_agrees(const char *device, plait_dtype dtype, example_builder *build,
                   const void *context);

#endif
