/* Graphs of a few operations at sizes that the shared cases do not reach: those at which tiles,
 * teams and vectors grow. */
#ifndef TESTS_PTX_SHAPES_H
#define TESTS_PTX_SHAPES_H

#include "tests/ptx/traffic.h"
#include "tests/support/trial.h"

/* It has the fewest multiprocessors, and so takes large tiles soonest. */
enum { SMALLEST_CARD = 75 };

/* On that card: checks the trial's results, and frees it. */
traffic simulate_trial(trial *t);
void assert_emits(const trial *t, const char *words);

/* A matrix, with its memory perhaps laid out the other way. */
plait_tensor trial_matrix(trial *t, int64_t rows, int64_t columns, bool transposed);

/* Even seeds are in f32 and odd ones in f64. */
trial *random_shape(uint64_t seed);

#endif
