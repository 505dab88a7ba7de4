#include "runtime/host.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#include "graph/integers.h"
#include "plait/plan.h"

/* A control group's limit, "N" or "N per", rounded up. INT64_MAX if there is none. */
static int64_t group_limit(const char *path)
{
    char line[64] = {0}, *rest;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return INT64_MAX;
    const ssize_t length = read(descriptor, line, sizeof line - 1);
    close(descriptor);
    const int64_t amount = strtoll(line, &rest, 10), per = strtoll(rest, NULL, 10);
    return length > 0 && amount > 0 ? (amount - 1) / max64(per, 1) + 1 : INT64_MAX;
}

int host_cores(void)
{
    cpu_set_t allowed;
    const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed)
                              ? sysconf(_SC_NPROCESSORS_ONLN)
                              : CPU_COUNT(&allowed);
    return (int)min64(max64(cores, 1),
                      min64(group_limit("/sys/fs/cgroup/cpu.max"), PLAIT_MAX_THREADS));
}

int64_t host_memory(void)
{
    struct sysinfo machine;
    if (sysinfo(&machine))
        return INT64_MAX;
    return min64((int64_t)machine.totalram * machine.mem_unit,
                 group_limit("/sys/fs/cgroup/memory.max")) +
           (int64_t)machine.totalswap * machine.mem_unit;
}

int64_t host_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 * 1000 * 1000 + now.tv_nsec;
}

plait_status host_lacks(int64_t bytes)
{
    const double mebibyte = 1 << 20;
    return plait_fail(PLAIT_E_MEMORY,
                      "the plan needs %.1f MiB of host memory, which this process cannot have "
                      "(the machine offers %.0f MiB in all)",
                      (double)bytes / mebibyte, (double)host_memory() / mebibyte);
}
