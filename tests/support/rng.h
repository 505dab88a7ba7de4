/* Seeded random numbers for tests, independent of the library's own. */
#ifndef TESTS_SUPPORT_RNG_H
#define TESTS_SUPPORT_RNG_H

#include <stdbool.h>
#include <stdint.h>

/* Start one as `rng r = {seed}`. */
typedef struct {
    uint64_t state;
} rng;

uint64_t rng_bits(rng *r);
/* In [0, bound), for bound > 0. */
int64_t rng_below(rng *r, int64_t bound);
/* In [low, high], both included. */
int64_t rng_between(rng *r, int64_t low, int64_t high);
/* In [low, high). */
double rng_uniform(rng *r, double low, double high);
bool rng_chance(rng *r, double probability);

/* One element of an array. */
#define RNG_PICK(r, array) ((array)[rng_below(r, (int64_t)(sizeof(array) / sizeof *(array)))])

#endif
