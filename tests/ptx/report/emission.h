/* How long the emitter takes over each map and row kernel. */
#ifndef TESTS_PTX_REPORT_EMISSION_H
#define TESTS_PTX_REPORT_EMISSION_H

#include "plait/plan.h"

typedef struct emissions emissions;

emissions *emissions_new(void);
/* Times each of the plan's distinct map and row kernels, as an entry of its own. */
void emissions_measure(emissions *list, const char *workload, const plait_plan *compiled);
/* Prints the median and the worst, and frees the list. */
void emissions_finish(emissions *list);

#endif
