/* Runs a plan by the letter of fusion/kernel.h, with no compiler. It tells the planner's faults
 * from an emitter's, and fails the test where a kernel breaks a promise that back ends rely on. */
#ifndef TESTS_SUPPORT_INTERPRETER_H
#define TESTS_SUPPORT_INTERPRETER_H

#include "fusion/plan.h"
#include "tests/support/outcome.h"

/* A target whose limits are so low that small graphs pass them all. */
extern const kernel_target cramped_target;

/* The trial's plan, for plan_free. */
plan *trial_plan(const trial *t, const kernel_target *target, bool fuse);

outcome outcome_of_interpreter(trial *t, const plan *p);

#endif
