/* Hashing and random bits. Every random value comes from these two, so both are part of the
 * checkpoint format. */
#ifndef GRAPH_HASH_H
#define GRAPH_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t hash_bytes(uint64_t seed, const void *data, size_t bytes);
/* Philox4x32-10, in place on the counter. */
void philox(uint64_t key, uint32_t counter[4]);

#endif
