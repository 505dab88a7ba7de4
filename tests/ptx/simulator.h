/* Puts the simulated driver in the place of the real one. */
#ifndef TESTS_PTX_SIMULATOR_H
#define TESTS_PTX_SIMULATOR_H

#include "tests/sim/sim.h"

/* Starts it afresh as a card of this architecture, with the other PLAIT_SIM_* switches as they
 * are set. */
const sim_controls *simulate(int sm);

#endif
