/* Runs the table's cases and the random graphs, or those that the environment chooses. */
#include <stdlib.h>
#include <string.h>

#include "graph/graph.h"
#include "tests/support/check.h"
#include "tests/support/random_graph.h"

trial *case_forward(const test_case *c, plait_dtype dtype)
{
    trial *t = trial_new(c->name, dtype, hash_bytes(0, c->name, strlen(c->name)));
    c->declare(t, c->sizes);
    if (plait_graph_status(t->graph) != PLAIT_OK)
        fail_with("%s: %s", t->name, plait_last_error());
    return t;
}

trial *case_trial(const test_case *c, plait_dtype dtype)
{
    trial *t = case_forward(c, dtype);
    if (c->kind != CASE_PLAIN)
        trial_keep_gradients(t);
    return t;
}

bool trials_chosen_by_hand(void)
{
    return getenv("PLAIT_CASE") || getenv("PLAIT_SEED");
}

bool case_chosen(int position, int first, int stride)
{
    const char *only = getenv("PLAIT_CASE");
    if (trials_chosen_by_hand())
        return only && strstr(test_cases[position].name, only);
    return position % stride == first % stride;
}

void assert_cases_pass(trial_check *check, const void *context, plait_dtype dtype, int first,
                       int stride)
{
    int checked = 0, failed = 0;
    for (int i = 0; i < test_case_count; i++) {
        if (!case_chosen(i, first, stride))
            continue;
        trial *t = case_trial(&test_cases[i], dtype);
        checked++;
        failed += !check(t, context);
        trial_free(t);
    }
    if (failed || (!checked && !getenv("PLAIT_SEED")))
        fail_with("%d of %d cases failed; PLAIT_CASE=name runs one", failed, checked);
}

static bool agrees(trial *t, const void *options)
{
    return trial_agrees(t, options);
}

void assert_cases_agree(const plait_compile_options *options, plait_dtype dtype, int first,
                        int stride)
{
    assert_cases_pass(agrees, options, dtype, first, stride);
}

/* ---- Random graphs ---- */

int seeds_chosen(int count)
{
    return trials_chosen_by_hand() ? getenv("PLAIT_SEED") != NULL : count;
}

uint64_t seed_chosen(int seed)
{
    const char *only = getenv("PLAIT_SEED");
    return only ? strtoull(only, NULL, 10) : (uint64_t)seed;
}

bool assert_random_graphs_pass(trial_check *check, const void *context, int first, int count)
{
    const bool only = trials_chosen_by_hand();
    int failed = 0;
    for (int i = 0; i < seeds_chosen(count); i++) {
        trial *t = random_graph(seed_chosen(first + i));
        if (only) {
            plait_graph *sealed = graph_seal(t->graph);
            print_graph(sealed);
            plait_graph_free(sealed);
        }
        failed += !check(t, context);
        trial_free(t);
    }
    if (failed)
        fail_with("%d graphs failed; PLAIT_SEED=number prints and runs one", failed);
    return !only;
}
