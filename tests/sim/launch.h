#ifndef SIM_LAUNCH_H
#define SIM_LAUNCH_H

#include "tests/sim/order.h"

/* Each checks a request as the driver does, and describes it as work for the current context. */
CUresult launch_describe(work *job, const CUDA_KERNEL_NODE_PARAMS *request);
CUresult copy_describe(work *job, uint64_t to, int to_type, uint64_t from, int from_type,
                       size_t bytes);
CUresult fill_describe(work *job, uint64_t to, uint32_t value, size_t size, size_t count);

/* The job as it is to be submitted now, with data of its own. */
work work_instance(const work *job);

void launch_run(const work *job);
/* Frees what the last launch used, even if a fault cut it short. */
void launch_clean_up(void);

#endif
