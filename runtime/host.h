/* What this process may use of its machine. */
#ifndef RUNTIME_HOST_H
#define RUNTIME_HOST_H

#include "plait/base.h"

/* Both heed a container's limits. */
int host_cores(void);
int64_t host_memory(void);

/* A clock that never steps back. */
int64_t host_nanoseconds(void);

/* A MEMORY error for a plan that needs `bytes`. */
plait_status host_lacks(int64_t bytes);

#endif
