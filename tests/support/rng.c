#include "tests/support/rng.h"

/* SplitMix64, for which neighbouring seeds give unrelated streams. */
uint64_t rng_bits(rng *r)
{
    uint64_t z = r->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

int64_t rng_below(rng *r, int64_t bound)
{
    return (int64_t)(rng_bits(r) % (uint64_t)bound);
}

int64_t rng_between(rng *r, int64_t low, int64_t high)
{
    return low + rng_below(r, high - low + 1);
}

double rng_uniform(rng *r, double low, double high)
{
    return low + (high - low) * ((double)(rng_bits(r) >> 11) * 0x1p-53);
}

bool rng_chance(rng *r, double probability)
{
    return rng_uniform(r, 0, 1) < probability;
}
