/* plait bench: times a workload's step, by the method of bench/README.md. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "train/commands.h"
#include "train/program.h"
#include "train/support.h"
#include "train/usage.h"
#include "train/workloads/workload.h"

enum { WARM_UP_STEPS = 2, FEWEST_STEPS = 5, MOST_STEPS = 1 << 20 };

typedef struct {
    program program;
    workload workload;
    float *times; /* of the timed steps, in ms */
    size_t steps;
    double first_step_ms, first_value, peak_rss_mib;
    uint64_t allocations_before, allocations; /* before the first step; in all the steps */
} benchmark;

static plait_status step(const benchmark *b, double *value)
{
    plait_plan *plan = b->program.plan;
    TRY(plait_plan_step(plan));
    return b->workload.value ? plait_plan_read(plan, b->workload.value, value, sizeof *value)
                             : plait_plan_wait(plan);
}

static plait_status check_real(const program *p)
{
    const char *detail = plait_plan_device_detail(p->plan);
    if (program_on_gpu(p) && strstr(detail, "simulated"))
        return plait_fail(PLAIT_E_NO_DEVICE, "the times would mean nothing on %s", detail);
    return PLAIT_OK;
}

/* Everything from an empty graph to the first result, but for making up the inputs. */
static plait_status time_first_step(benchmark *b, const char *name, settings *s)
{
    const double start = seconds_now();
    b->program.graph = plait_graph_new();
    TRY(workload_build(&b->workload, name, s, b->program.graph));
    TRY(program_compile(&b->program, s));
    TRY(check_real(&b->program));
    const double compiled = seconds_now();
    TRY(inputs_draw(&b->workload.inputs));
    const double drawn = seconds_now();
    TRY(inputs_bind(&b->workload.inputs, b->program.plan));
    b->allocations_before = usage_allocations();
    TRY(step(b, &b->first_value));
    b->first_step_ms = 1e3 * (compiled - start + seconds_now() - drawn);
    return PLAIT_OK;
}

static plait_status time_steps(benchmark *b, double seconds)
{
    double value = 0;
    for (int i = 0; i < WARM_UP_STEPS; i++)
        TRY(step(b, &value));
    double last = seconds_now();
    const double end = last + seconds;
    while (b->steps < FEWEST_STEPS || (last < end && b->steps < MOST_STEPS)) {
        TRY(step(b, &value));
        const double now = seconds_now();
        b->times[b->steps++] = (float)(1e3 * (now - last));
        last = now;
    }
    b->allocations = usage_allocations() - b->allocations_before;
    b->peak_rss_mib = usage_peak_rss_mib();
    if (!isfinite(value) || !isfinite(b->first_value))
        return plait_fail(PLAIT_E_NON_FINITE, "the %s is not finite, so the times mean nothing",
                          b->workload.value);
    return PLAIT_OK;
}

/* ---- The report ---- */

static plait_status count_kernels(plait_plan *plan, size_t *count)
{
    const char *text;
    TRY(plait_plan_dump(plan, PLAIT_FORMAT_JSON, &text));
    json_error_t error;
    json_t *dump = json_loads(text, 0, &error);
    if (!dump)
        return plait_fail(PLAIT_E_INTERNAL, "cannot read the plan's JSON: %s", error.text);
    *count = json_array_size(json_object_get(dump, "kernels"));
    json_decref(dump);
    return PLAIT_OK;
}

static int ascending(const void *left, const void *right)
{
    const float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* Of the sorted times, to a nanosecond. */
static double quantile(const benchmark *b, double share)
{
    const double position = share * (double)(b->steps - 1);
    const double below = b->times[(size_t)position], above = b->times[(size_t)ceil(position)];
    return round_to(below + (above - below) * (position - floor(position)), 6);
}

static plait_status report(const benchmark *b, const char *name, const settings *s)
{
    const char *device = plait_plan_device(b->program.plan);
    const bool has_kernels = strcmp(device, "reference") != 0;
    size_t kernels = 0;
    if (has_kernels)
        TRY(count_kernels(b->program.plan, &kernels));
    qsort(b->times, b->steps, sizeof *b->times, ascending);

    /* clang-format off */
    return print_report(s->json, json_pack(
        "{ss sb ss so? sI sf sf s[ff] sf sf so so so}",
        "workload", name,
        "backward", s->backward,
        "device", device,
        "device_detail", json_string(plait_plan_device_detail(b->program.plan)),
        "steps", (json_int_t)b->steps,
        "median_ms", quantile(b, 0.5),
        "min_ms", quantile(b, 0),
        "quartiles_ms", quantile(b, 0.25), quantile(b, 0.75),
        "first_step_ms", round_to(b->first_step_ms, 1),
        "peak_rss_mib", round_to(b->peak_rss_mib, 1),
        "kernels", has_kernels ? json_integer((json_int_t)kernels) : json_null(),
        "allocations", usage_counts_allocations() ? json_integer((json_int_t)b->allocations)
                                                  : json_null(),
        "first_value", b->workload.value ? json_real(b->first_value) : json_null()));
    /* clang-format on */
}

static plait_status measure(benchmark *b, const char *name, settings *s)
{
    b->times = malloc(MOST_STEPS * sizeof *b->times); /* only what is used becomes resident */
    if (!b->times)
        return plait_fail(PLAIT_E_MEMORY, "no room to keep the steps' times");
    TRY(time_first_step(b, name, s));
    TRY(time_steps(b, s->seconds));
    return report(b, name, s);
}

plait_status command_bench(const char *subject, settings *s)
{
    if (!subject)
        return plait_fail(PLAIT_E_ARGUMENT, "a workload is needed: choose %s",
                          names_join(workload_name).text);
    if (s->seconds < 0)
        return plait_fail(PLAIT_E_ARGUMENT, "seconds is %g, but must be at least 0", s->seconds);
    benchmark b = {0};
    const plait_status status = measure(&b, subject, s);
    program_free(&b.program);
    inputs_free(&b.workload.inputs);
    free(b.times);
    return status;
}
