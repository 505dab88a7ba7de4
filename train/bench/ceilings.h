/* The most arithmetic and memory traffic that a device gives, measured with small graphs. */
#ifndef TRAIN_BENCH_CEILINGS_H
#define TRAIN_BENCH_CEILINGS_H

#include "train/program.h"

typedef struct {
    double flops, bytes; /* a second */
} ceilings;

/* For the device and the precision that `like` has, and the settings' threads. */
plait_status measure_ceilings(const program *like, const settings *s, ceilings *found);

#endif
