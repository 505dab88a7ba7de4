#include "runtime/profile.h"

#include <inttypes.h>
#include <stdlib.h>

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

static const char *kernel_shape(arena *memory, const kernel *k)
{
    const plait_shape shape =
        k->skeleton == SKELETON_CONTRACT
            ? PLAIT_SHAPE(k->contract.batch, k->contract.m, k->contract.k, k->columns)
            : PLAIT_SHAPE(k->outer, k->rows, k->columns);
    return arena_string(memory, shape_format(shape).text);
}

/* Returns the mean, in microseconds. A launch of several calls shows the kernel of its first. */
static double print_launch(text *out, const profile *times, uint32_t index)
{
    const plan_launch planned = times->plan->launches.at[index];
    const plan_call *calls = &times->plan->calls.at[planned.first_call];
    const kernel *k = &times->plan->kernels.at[calls->kernel];
    const struct launch_times *l = &times->launches[index];
    int64_t flops = 0, bytes = 0;
    for (uint32_t i = 0; i < planned.call_count; i++) {
        flops += calls[i].flops;
        bytes += calls[i].bytes;
    }
    const double mean = (double)max64(l->total, 1) / (double)max64(times->steps - 1, 1);
    text_printf(out,
                "%6u k%-5u %-9s %-24s %5u %6u %6s %12" PRId64 " %11" PRId64
                " %10.2f %10.2f %8.1f %7.1f\n",
                index, calls->kernel, skeleton_name(k->skeleton), kernel_shape(out->memory, k),
                planned.call_count, l->tasks, l->shared ? "yes" : "no", flops, bytes, mean / 1e3,
                (double)l->best / 1e3, (double)flops / mean, (double)bytes / mean);
    return mean / 1e3;
}

static plait_status write_table(arena *memory, void *context)
{
    const profile *times = context;
    text out = {.memory = memory};
    text_printf(&out, "%6s %-6s %-9s %-24s %5s %6s %6s %12s %11s %10s %10s %8s %7s\n", "launch",
                "kernel", "skeleton", "shape", "calls", "tasks", "shared", "flops", "bytes",
                "mean_us", "best_us", "GFLOP/s", "GB/s");
    double total = 0;
    for (uint32_t i = 0; i < times->plan->launches.count; i++)
        total += print_launch(&out, times, i);
    text_printf(&out, "# %" PRId64 " steps, %.2f us a step\n", times->steps, total);
    return file_write_text(times->path, text_string(&out));
}

void profile_finish(profile *times)
{
    if (times->steps) /* freeing a plan cannot fail, so an error is only left as the last one */
        (void)guard_scratch(write_table, times);
}
