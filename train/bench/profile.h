/* plait bench --profile: each kernel's time beside its floor. */
#ifndef TRAIN_BENCH_PROFILE_H
#define TRAIN_BENCH_PROFILE_H

#include "train/program.h"

/* For a program whose steps have been timed. */
plait_status print_profile(const program *p, const settings *s);

#endif
