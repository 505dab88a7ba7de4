/* Runs a plan by the letter of fusion/kernel.h, with no compiler. It tells the planner's faults
 * from an emitter's, and fails the test where a kernel breaks a promise that back ends rely on. */
#ifndef TESTS_SUPPORT_INTERPRETER_H
#define TESTS_SUPPORT_INTERPRETER_H

#include "tests/support/plans.h"

outcome outcome_of_interpreter(trial *t, const plan *p);

#endif
