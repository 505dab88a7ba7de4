/* Times each launch of a CPU plan, if PLAIT_PROFILE names a file for the table. */
#ifndef RUNTIME_PROFILE_H
#define RUNTIME_PROFILE_H

#include "fusion/plan.h"

/* A zeroed profile is off. */
typedef struct {
    const char *path;
    const plan *plan;
    struct launch_times *launches;
    int64_t steps, clock;
} profile;

/* The arena must have an escape. */
profile profile_start(arena *memory, const plan *p);
/* Call as a step begins, and then as each launch ends. */
void profile_step(profile *times);
void profile_launch(profile *times, uint32_t launch, uint32_t tasks, bool shared);
/* Appends the table to the file, if any step ran. */
void profile_finish(profile *times);

#endif
