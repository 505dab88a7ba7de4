/* Seeded random numbers for work on the host (Steele, Lea and Flood's SplitMix64). */
#ifndef OPS_SPLITMIX_H
#define OPS_SPLITMIX_H

#include <stdint.h>

static inline uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* From 0 to count - 1. */
static inline int64_t random_below(uint64_t *state, int64_t count)
{
    return (int64_t)(next_random(state) % (uint64_t)count);
}

#endif
