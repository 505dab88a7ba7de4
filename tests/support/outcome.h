/* Runs a trial for two steps, and compares all that it computes with the reference's. */
#ifndef TESTS_SUPPORT_OUTCOME_H
#define TESTS_SUPPORT_OUTCOME_H

#include "tests/support/trial.h"

enum { OUTCOME_STEPS = 2 };

/* Every output, state and input after each step. It lives as long as its trial. */
typedef struct {
    ARRAY(trial_tensor) after[OUTCOME_STEPS];
} outcome;

outcome outcome_of(trial *t, const plait_compile_options *options);
outcome outcome_of_reference(trial *t);

/* For whatever else can run a step: records its results, with `read` giving the outputs. */
typedef void output_reader(void *context, const char *name, void *data, size_t bytes);
output_reader read_from_plan; /* its context is a plait_plan */
void outcome_record(outcome *o, int step, trial *t, plait_store *store, output_reader *read,
                    void *context);

/* Whether each element is within rounding of the expected one, or has its bits; any NaN counts as
 * any other. These print the first difference in each tensor. */
bool outcomes_close(const trial *t, const outcome *actual, const outcome *expected);
bool outcomes_identical(const trial *t, const outcome *actual, const outcome *expected);

/* Whether the device that `options` names gives the reference's results. */
bool trial_agrees(trial *t, const plait_compile_options *options);

#endif
