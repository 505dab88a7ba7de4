#include "train/usage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#ifdef PLAIT_JEMALLOC

#include <jemalloc/jemalloc.h>

/* A thread's cache reports its requests late or never, so without one the counters are exact.
 * Plait allocates in few, large blocks, and does not miss it. */
__attribute__((visibility("default"))) const char *malloc_conf = "tcache:false";

static uint64_t requests_of_class(const char *size_class)
{
    char name[64];
    snprintf(name, sizeof name, "stats.arenas.%d.%s.nrequests", MALLCTL_ARENAS_ALL, size_class);
    uint64_t count = 0;
    size_t size = sizeof count;
    return mallctl(name, &count, &size, NULL, 0) == 0 ? count : 0;
}

uint64_t usage_allocations(void)
{
    uint64_t epoch = 1; /* writing it refreshes the counters */
    if (mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) != 0)
        return 0;
    return requests_of_class("small") + requests_of_class("large");
}

#else

uint64_t usage_allocations(void)
{
    return 0;
}

#endif

bool usage_counts_allocations(void)
{
    const uint64_t before = usage_allocations();
    void *volatile probe = malloc(1);
    free(probe);
    return usage_allocations() > before;
}

/* getrusage comes second, because its peak includes that of the process before exec. */
double usage_peak_rss_mib(void)
{
    static const char label[] = "VmHWM:";
    double kib = 0;
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, label, strlen(label)) == 0)
            kib = strtod(line + strlen(label), NULL);
    if (status)
        fclose(status);
    struct rusage used;
    if (kib == 0 && getrusage(RUSAGE_SELF, &used) == 0)
        kib = (double)used.ru_maxrss;
    return kib / 1024;
}
