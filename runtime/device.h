/* What the name of a device stands for. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "runtime/backend.h"

typedef struct {
    const char *name;
    const backend *backend; /* NULL for an architecture, which can only be planned for */
    int number;             /* threads, a GPU's ordinal, or an architecture */
} device;

/* "auto" gives the CPU, which is what it falls back on. `memory` must have an escape. */
plait_status parse_device(arena *memory, const char *name, int threads, const plait_group *group,
                          device *result);
/* Whether a device's name, which may be NULL, can mean a GPU; and if so which, for gpu_open. */
bool names_gpu(const char *name, const plait_group *group, int *ordinal);

#endif
