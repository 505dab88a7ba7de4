/* Plans a trial, and runs the plan call by call, outside the runtime. */
#ifndef TESTS_SUPPORT_PLANS_H
#define TESTS_SUPPORT_PLANS_H

#include "fusion/plan.h"
#include "tests/support/outcome.h"

/* A target whose limits are so low that small graphs pass them all. */
extern const kernel_target cramped_target;

/* The trial's plan, for plan_free. */
plan *trial_plan(const trial *t, const kernel_target *target, bool fuse);

/* Prints its graph and its text dump. */
void print_plan(const plan *p);

/* `addresses` has one for each of the plan's buffers. */
typedef void call_runner(const void *context, const plan *p, const plan_call *call,
                         void *const *addresses);

/* Each step runs in another of the orders that the streams allow. */
outcome outcome_of_calls(trial *t, const plan *p, call_runner *run, const void *context);

#endif
