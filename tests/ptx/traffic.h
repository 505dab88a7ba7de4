/* Sums up what the simulated driver has counted since it was reset. */
#ifndef TESTS_PTX_TRAFFIC_H
#define TESTS_PTX_TRAFFIC_H

#include "tests/sim/sim.h"

typedef struct {
    sim_traffic streaming;   /* of map, row and column kernels */
    sim_traffic contracting; /* of contractions and attentions */
    sim_traffic multiplying; /* of those, up to the end of the main loop */
} traffic;

traffic traffic_so_far(const sim_controls *sim);
void traffic_add(traffic *sum, const sim_profile *kernel, uint64_t times);
void traffic_accumulate(sim_traffic *sum, sim_traffic t, uint64_t times);
bool is_streaming(const sim_profile *kernel);
/* The share of the bytes in the sectors touched that was asked for. */
double sector_use(sim_traffic t);

#endif
