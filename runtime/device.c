#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>

#include "ptx/ptx.h"
#include "runtime/cuda/driver.h"

/* The number that follows `prefix` and ends the name, or -1. */
static int number_after(const char *prefix, const char *name)
{
    enum { MOST_DIGITS = 6 };
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return -1;
    name += strlen(prefix);
    const size_t digits = strspn(name, "0123456789");
    return digits && digits <= MOST_DIGITS && !name[digits] ? (int)strtol(name, NULL, 10) : -1;
}

bool names_gpu(const char *name, const plait_group *group, int *ordinal)
{
    const bool any = !name || strcmp(name, "auto") == 0;
    if (!any && strcmp(name, "cuda") != 0)
        return (*ordinal = number_after("cuda:", name)) >= 0;
    *ordinal = plait_group_ranks(group) > 1 ? GPU_OF_RANK(plait_group_local_rank(group))
               : any                        ? ANY_GPU
                                            : 0;
    return true;
}

plait_status parse_device(arena *memory, const char *name, int threads, const plait_group *group,
                          device *result)
{
    int ordinal;
    const int sm = number_after("sm_", name);
    if (strcmp(name, "auto") == 0 || strcmp(name, "cpu") == 0)
        *result = (device){"cpu", &cpu_backend, threads};
    else if (strcmp(name, "reference") == 0)
        *result = (device){"reference", &reference_backend, 0};
    else if (names_gpu(name, group, &ordinal))
        *result = (device){arena_string(memory, name), &cuda_backend, ordinal};
    else if (sm >= 0 && ptx_supports(sm))
        *result = (device){arena_string(memory, name), NULL, sm};
    else {
        text known = {.memory = memory};
        for (int i = 0; i < PTX_ARCHITECTURES; i++)
            text_printf(&known, ", sm_%d", ptx_architectures[i].sm);
        return plait_fail(PLAIT_E_ARGUMENT,
                          "unknown device \"%s\": choose auto, cpu, cuda, cuda:N or reference, or "
                          "only plan for cpu%s",
                          name, text_string(&known));
    }
    return PLAIT_OK;
}
