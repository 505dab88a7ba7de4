/* What this process has used. */
#ifndef TRAIN_USAGE_H
#define TRAIN_USAGE_H

#include "plait/base.h"

/* Requests for memory by all threads so far, from jemalloc's counters. */
uint64_t usage_allocations(void);
/* False if another allocator, such as a sanitizer's, has taken jemalloc's place. */
bool usage_counts_allocations(void);

double usage_peak_rss_mib(void);

#endif
