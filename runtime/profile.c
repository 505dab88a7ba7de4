#include "runtime/profile.h"

#include <inttypes.h>
#include <jansson.h>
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

/* ---- Timing ---- */

profile profile_start(arena *memory, const plan *p)
{
    const char *path = secure_getenv("PLAIT_PROFILE");
    return (profile){.path = path && *path ? arena_string(memory, path) : NULL,
                     .plan = p,
                     .launches = ARENA_NEW(memory, struct launch_times, p->launches.count)};
}

void profile_step(profile *times)
{
    times->timing = times->path || times->steps <= PLAIT_MAX_PROFILED_STEPS;
    if (!times->timing)
        return;
    times->steps++;
    times->clock = host_nanoseconds();
}

static void add_time(profile *times, uint32_t launch, int64_t spent, uint32_t tasks, bool shared)
{
    struct launch_times *l = &times->launches[launch];
    /* The first step pays for page faults, so it counts only until there is a second. */
    const bool afresh = times->steps <= 2;
    *l = (struct launch_times){afresh ? spent : l->total + spent,
                               afresh ? spent : min64(l->best, spent), tasks, shared};
}

void profile_launch(profile *times, uint32_t launch, uint32_t tasks, bool shared)
{
    if (!times->timing)
        return;
    const int64_t now = host_nanoseconds();
    add_time(times, launch, now - times->clock, tasks, shared);
    times->clock = now;
}

/* A trace starts at the second step. */
static profile profile_of_trace(arena *memory, const plan *p, const trace *t)
{
    profile times = profile_start(memory, p);
    const trace_span *span = t->spans;
    for (int64_t step = 2; step <= min64(t->steps, t->capacity + 1); step++) {
        times.steps = step;
        for (uint32_t i = 0; i < p->launches.count; i++, span++)
            add_time(&times, i, span->end - span->start, 0, false);
    }
    return times;
}

/* ---- Shares ---- */

typedef struct {
    uint32_t launch;
    call_summary summary;
    const char *shape, *scope;
    double mean, share; /* nanoseconds, or the model's cost */
} row;

/* The launches of a step, without the setup's. */
typedef struct {
    const profile *times;
    ARRAY(row) rows;
    double mean;
} breakdown;

/* A roofline, in bytes moved: machines do about ten operations in the time of a byte. */
static double modelled_cost(const call_summary *summary)
{
    enum { FLOPS_A_BYTE = 10, LAUNCH_BYTES = 10000 };
    return LAUNCH_BYTES + (double)max64(summary->bytes, summary->flops / FLOPS_A_BYTE);
}

static int64_t counted_steps(const profile *times)
{
    return times->steps > 1 ? times->steps - 1 : times->steps;
}

static breakdown break_down(arena *memory, const profile *times)
{
    const plan *p = times->plan;
    const dump d = dump_start(p, memory);
    breakdown b = {.times = times};
    for (uint32_t i = p->setup_launches; i < p->launches.count; i++) {
        const plan_launch *l = &p->launches.at[i];
        row r = {i, .summary = dump_summarise(&d, l->first_call, l->call_count)};
        r.shape = dump_title(&d, i);
        r.scope = dump_main_scope(&d, &r.summary);
        r.mean = times->steps
                     ? (double)max64(times->launches[i].total, 1) / (double)counted_steps(times)
                     : modelled_cost(&r.summary);
        b.mean += r.mean;
        ARRAY_PUSH(memory, b.rows, r);
    }
    for (uint32_t i = 0; i < b.rows.count; i++)
        b.rows.at[i].share = b.rows.at[i].mean / b.mean;
    return b;
}

/* ---- Text and JSON ---- */

static void print_row(text *out, const profile *times, const row *r)
{
    const plan_launch *planned = &times->plan->launches.at[r->launch];
    const struct launch_times *l = &times->launches[r->launch];
    text_printf(out, "k%-5u %5.1f%% ", r->launch, 100 * r->share);
    if (times->steps)
        text_printf(out, "%9.1f %9.1f %7.1f %6.1f ", r->mean / 1e3, (double)l->best / 1e3,
                    (double)r->summary.flops / r->mean, (double)r->summary.bytes / r->mean);
    else
        text_printf(out, "%9s %9s %7s %6s ", "-", "-", "-", "-");
    text_printf(out, "%5u ", planned->call_count);
    if (l->tasks)
        text_printf(out, "%6u %-6s ", l->tasks, l->shared ? "yes" : "no");
    else
        text_printf(out, "%6s %-6s ", "-", "-");
    text_printf(out, "%4u %-36s %-8s %s\n", times->plan->calls.at[planned->first_call].kernel,
                r->shape, phase_names[r->summary.phase], r->scope);
}

static void print_table(text *out, const breakdown *b)
{
    text_printf(out, "%-6s %6s %9s %9s %7s %6s %5s %6s %-6s %4s %-36s %-8s %s\n", "kernel", "share",
                "mean_us", "best_us", "GFLOP/s", "GB/s", "calls", "tasks", "shared", "code",
                "shape", "phase", "scope");
    double best = 0;
    for (uint32_t i = 0; i < b->rows.count; i++) {
        print_row(out, b->times, &b->rows.at[i]);
        best += (double)b->times->launches[b->rows.at[i].launch].best;
    }
    if (b->times->steps)
        text_printf(out, "%-13s %9.1f %9.1f over %" PRId64 " steps\n\n", "all", b->mean / 1e3,
                    best / 1e3, b->times->steps);
    else
        text_put(out, "No step was timed, so the shares are modelled.\n\n");
}

static json_t *row_as_json(const row *r, bool timed)
{
    /* clang-format off */
    return json_pack("{si ss ss ss sI sI sf so*}",
        "id", (int)r->launch,
        "shape", r->shape,
        "phase", phase_names[r->summary.phase],
        "scope", r->scope,
        "bytes", (json_int_t)r->summary.bytes,
        "flops", (json_int_t)r->summary.flops,
        "share", r->share,
        "seconds", timed ? json_real(r->mean / 1e9) : NULL);
    /* clang-format on */
}

/* The text gets its room between two walks, because an arena's escape would leak the JSON. */
static size_t dump_json(const breakdown *b, char *buffer, size_t room)
{
    json_t *kernels = json_array();
    int failed = 0;
    for (uint32_t i = 0; i < b->rows.count && !failed; i++)
        failed = json_array_append_new(kernels, row_as_json(&b->rows.at[i], b->times->steps));
    json_t *root = json_pack("{sI so}", "timed_steps", (json_int_t)counted_steps(b->times),
                             "kernels", kernels);
    const size_t bytes = failed ? 0 : json_dumpb(root, buffer, room, JSON_REAL_PRECISION(6));
    json_decref(root);
    return bytes;
}

static plait_status print_json(text *out, const breakdown *b)
{
    const size_t bytes = dump_json(b, NULL, 0);
    char *buffer = ARENA_NEW(out->memory, char, bytes + 1);
    if (!bytes || dump_json(b, buffer, bytes) != bytes)
        return plait_fail(PLAIT_E_MEMORY, "no memory for the profile");
    text_printf(out, "%s\n", buffer);
    return PLAIT_OK;
}

plait_status profile_describe(const plan *p, const profile *times, const trace *traced,
                              plait_format format, text *out)
{
    const profile best = times->steps ? *times : profile_of_trace(out->memory, p, traced);
    const breakdown b = break_down(out->memory, &best);
    if (format == PLAIT_FORMAT_JSON)
        return print_json(out, &b);
    print_table(out, &b);
    return PLAIT_OK;
}

static plait_status append_table(arena *memory, void *context)
{
    const profile *times = context;
    const breakdown b = break_down(memory, times);
    text out = {.memory = memory};
    print_table(&out, &b);
    return file_append_text(times->path, text_string(&out));
}

void profile_finish(profile *times)
{
    if (times->path && times->steps) /* freeing cannot fail, so an error is only left as the last */
        (void)guard_scratch(&times->plan->memory.allocator, append_table, times);
}
