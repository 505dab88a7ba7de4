/* One table of small graphs, which drives the tests of gradients, of plans and of every device. */
#ifndef TESTS_SUPPORT_CASES_H
#define TESTS_SUPPORT_CASES_H

#include "tests/support/outcome.h"

typedef enum {
    CASE_SMOOTH, /* it has no state, and its outputs are differentiable near its inputs */
    CASE_ONCE,   /* the same, but its gradients are not */
    CASE_PLAIN,
} case_kind;

typedef struct {
    const char *name;
    case_kind kind;
    void (*declare)(trial *t, const int64_t *sizes);
    int64_t sizes[9]; /* for a function that declares a family of cases */
} test_case;

extern const test_case test_cases[];
extern const int test_case_count;

/* The case's graph, alone or with its gradients as further outputs if it is smooth. */
trial *case_forward(const test_case *c, plait_dtype dtype);
trial *case_trial(const test_case *c, plait_dtype dtype);

/* PLAIT_CASE chooses the cases whose names contain it, and PLAIT_SEED one random graph. Nothing
 * else runs then. */
bool trials_chosen_by_hand(void);
/* Whether a case is chosen so, or else is among every `stride`th, counting from `first`. */
bool case_chosen(int position, int first, int stride);

/* Whether a trial passes; if not, it prints why. */
typedef bool trial_check(trial *t, const void *context);

/* Fails the test unless every chosen case passes. */
void assert_cases_pass(trial_check *check, const void *context, plait_dtype dtype, int first,
                       int stride);
/* The check is that the device that `options` names gives the reference's results. */
void assert_cases_agree(const plait_compile_options *options, plait_dtype dtype, int first,
                        int stride);

#endif
