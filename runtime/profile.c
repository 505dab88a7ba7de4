#include "runtime/profile.h"

#include <inttypes.h>
#include <stdlib.h>

#include "fusion/dump.h"
#include "runtime/file.h"
#include "runtime/guard.h"
#include "runtime/host.h"

struct launch_times {
    int64_t total, best; /* nanoseconds */
    uint32_t tasks;
    bool shared;
};

profile profile_start(arena *memory, const plan *p)
{
    const char *path = secure_getenv("PLAIT_PROFILE");
    if (!path || !*path)
        return (profile){0};
    return (profile){.path = arena_string(memory, path),
                     .plan = p,
                     .launches = ARENA_NEW(memory, struct launch_times, p->launches.count)};
}

void profile_step(profile *times)
{
    if (!times->path)
        return;
    times->steps++;
    times->clock = host_nanoseconds();
}

void profile_launch(profile *times, uint32_t launch, uint32_t tasks, bool shared)
{
    if (!times->path)
        return;
    const int64_t now = host_nanoseconds(), spent = now - times->clock;
    struct launch_times *l = &times->launches[launch];
    /* The first step pays for page faults, so it counts only until there is a second. */
    const bool afresh = times->steps <= 2;
    *l = (struct launch_times){afresh ? spent : l->total + spent,
                               afresh ? spent : min64(l->best, spent), tasks, shared};
    times->clock = now;
}

/* Returns the mean, in nanoseconds. A launch of several calls shows the kernel of its first. */
static double print_launch(text *out, const dump *d, const profile *times, uint32_t index)
{
    const plan_launch planned = d->plan->launches.at[index];
    const call_summary summary = dump_summarise(d, planned.first_call, planned.call_count);
    const struct launch_times *l = &times->launches[index];
    const double mean = (double)max64(l->total, 1) / (double)max64(times->steps - 1, 1);
    text_printf(out, "k%-5u %9.1f %9.1f %7.1f %6.1f %5u %6u %-6s %4u %-36s %-8s %s\n", index,
                mean / 1e3, (double)l->best / 1e3, (double)summary.flops / mean,
                (double)summary.bytes / mean, planned.call_count, l->tasks,
                l->shared ? "yes" : "no", d->plan->calls.at[planned.first_call].kernel,
                dump_shape(d, dump_kernel(d, planned.first_call)), phase_names[summary.phase],
                dump_main_scope(d, &summary));
    return mean;
}

static plait_status write_table(arena *memory, void *context)
{
    const profile *times = context;
    const dump d = dump_start(times->plan, memory);
    text out = {.memory = memory};
    text_printf(&out, "%-6s %9s %9s %7s %6s %5s %6s %-6s %4s %-36s %-8s %s\n", "kernel", "mean_us",
                "best_us", "GFLOP/s", "GB/s", "calls", "tasks", "shared", "code", "shape", "phase",
                "scope");
    double mean = 0, best = 0;
    for (uint32_t i = times->plan->setup_launches; i < times->plan->launches.count; i++) {
        mean += print_launch(&out, &d, times, i);
        best += (double)times->launches[i].best;
    }
    text_printf(&out, "%-6s %9.1f %9.1f over %" PRId64 " steps\n\n", "all", mean / 1e3, best / 1e3,
                times->steps);
    return file_append_text(times->path, text_string(&out));
}

void profile_finish(profile *times)
{
    if (times->steps) /* freeing a plan cannot fail, so an error is only left as the last one */
        (void)guard_scratch(&times->plan->memory.allocator, write_table, times);
}
