/* What this process has used. */
#ifndef TRAIN_USAGE_H
#define TRAIN_USAGE_H

#include "plait/base.h"

/* Requests for memory by all threads so far, from jemalloc's counters. `counted` is false if
 * another allocator, such as a sanitizer's, has taken jemalloc's place. */
uint64_t usage_allocations(bool *counted);

double usage_peak_rss_mib(void);

#endif
