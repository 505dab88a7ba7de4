/* Seeded random training steps, whose values stay near 1 so that a tight tolerance holds. */
#ifndef TESTS_SUPPORT_RANDOM_GRAPH_H
#define TESTS_SUPPORT_RANDOM_GRAPH_H

#include "tests/support/cases.h"

/* Even seeds are in f32 and odd ones in f64. */
trial *random_graph(uint64_t seed);
/* One matrix product, large enough for several tiles, with views before it and an epilogue. */
trial *random_product(uint64_t seed);
/* One attention of any form, over several tiles, with its gradients. */
trial *random_attention(uint64_t seed);

/* The number of graphs to run and the seed of each, as given unless they are chosen by hand. */
int seeds_chosen(int count);
uint64_t seed_chosen(int seed);

/* Fails the test unless the graphs of `count` seeds from `first` pass. If PLAIT_SEED is set, it
 * prints and checks that graph instead, and returns false. */
bool assert_random_graphs_pass(trial_check *check, const void *context, int first, int count);

#endif
