/* plait bench: times a workload's step, by the method of bench/README.md. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "train/bench/profile.h"
#include "train/commands.h"
#include "train/program.h"
#include "train/ranks.h"
#include "train/support.h"
#include "train/usage.h"
#include "train/values.h"
#include "train/workloads/workload.h"

enum { WARM_UP_STEPS = 2, FEWEST_STEPS = 5, MOST_STEPS = 1 << 20, SAMPLES = 8 };

typedef struct {
    program program;
    workload workload;
    float *times; /* of the timed steps, in ms */
    size_t steps;
    double first_step_ms, first_value, peak_rss_mib;
    uint64_t allocations; /* in all the steps */
} benchmark;

/* Queues the steps, and waits for the last. */
static plait_status step(const benchmark *b, int64_t count, double *value)
{
    plait_plan *plan = b->program.plan;
    for (int64_t i = 0; i < count; i++)
        TRY(ranks_exit_on(plait_plan_step(plan)));
    return ranks_exit_on(b->workload.value
                             ? plait_plan_read(plan, b->workload.value, value, sizeof *value)
                             : plait_plan_wait(plan));
}

/* A number to hold against a peer's: a weighted sum of a few of the result's magnitudes. */
static plait_status sample_result(plait_plan *plan, double *sum)
{
    values v = {0};
    TRY(plait_plan_describe_output(plan, "result", &v.dtype, &v.shape));
    const plait_status status = values_of_output(&v, plan, "result", v.dtype, v.shape);
    for (int64_t i = 0; i < SAMPLES && !status; i++)
        *sum += (double)(i + 1) * fabs(values_get(&v, (v.count - 1) * i / (SAMPLES - 1)));
    free(v.data);
    return status;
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
    plait_graph_set_ranks(b->program.graph, ranks_count());
    TRY(workload_build(&b->workload, name, s, b->program.graph));
    TRY(program_compile(&b->program, s));
    TRY(check_real(&b->program));
    const double compiled = seconds_now();
    TRY(inputs_draw(&b->workload.inputs));
    if (*s->weights && ranks_leading())
        TRY(plait_store_save_part(b->program.store, "online.", s->weights));
    const double drawn = seconds_now();
    TRY(ranks_agree(inputs_bind(&b->workload.inputs, b->program.plan)));
    const uint64_t before = usage_allocations();
    TRY(step(b, 1, &b->first_value));
    b->first_step_ms = 1e3 * (compiled - start + seconds_now() - drawn);
    b->allocations = usage_allocations() - before;
    return PLAIT_OK;
}

static plait_status time_steps(benchmark *b, const settings *s)
{
    const uint64_t before = usage_allocations();
    double value = 0;
    for (int i = 0; i < (s->profile ? TRACED_STEPS : WARM_UP_STEPS); i++)
        TRY(step(b, 1, &value));
    double last = seconds_now();
    const double end = last + s->seconds;
    for (bool more = true; more;) {
        TRY(step(b, s->burst, &value));
        const double now = seconds_now();
        b->times[b->steps++] = (float)(1e3 * (now - last) / (double)s->burst);
        last = now;
        more = b->steps < FEWEST_STEPS || (last < end && b->steps < MOST_STEPS);
        TRY(ranks_share(&more, sizeof more)); /* by the leader's clock */
    }
    b->allocations += usage_allocations() - before;
    b->peak_rss_mib = usage_peak_rss_mib();
    if (b->workload.has_result) /* which is the same at every step */
        TRY(sample_result(b->program.plan, &b->first_value));
    if (!isfinite(value) || !isfinite(b->first_value))
        return plait_fail(PLAIT_E_NON_FINITE, "the %s is not finite, so the times mean nothing",
                          b->workload.value ? b->workload.value : "result");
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
    const workload *w = &b->workload;
    plait_plan *plan = b->program.plan;
    const char *device = plait_plan_device(plan);
    const bool has_kernels = strcmp(device, "reference") != 0;
    size_t kernels = 0;
    if (has_kernels)
        TRY(count_kernels(plan, &kernels));
    qsort(b->times, b->steps, sizeof *b->times, ascending);

    /* clang-format off */
    return print_report(s->json, json_pack(
        "{ss sb ss so? si ss ss* sI sf sf s[ff] sf sf so so so so* so*}",
        "workload", name,
        "backward", s->backward,
        "device", device,
        "device_detail", json_string(plait_plan_device_detail(plan)),
        "ranks", ranks_count(),
        "precision", plait_precision_name(plait_plan_precision(plan)),
        "form", program_on_gpu(&b->program) ? plait_form_name(plait_plan_form(plan)) : NULL,
        "steps", (json_int_t)b->steps,
        "median_ms", quantile(b, 0.5),
        "min_ms", quantile(b, 0),
        "quartiles_ms", quantile(b, 0.25), quantile(b, 0.75),
        "first_step_ms", round_to(b->first_step_ms, 1),
        "peak_rss_mib", round_to(b->peak_rss_mib, 1),
        "kernels", has_kernels ? json_integer((json_int_t)kernels) : json_null(),
        "allocations", usage_counts_allocations() ? json_integer((json_int_t)b->allocations)
                                                  : json_null(),
        "first_value", w->value || w->has_result ? json_real(b->first_value) : json_null(),
        "least_flops", w->flops > 0 ? json_real(w->flops) : NULL,
        "least_bytes", w->bytes > 0 ? json_real(round(w->bytes)) : NULL));
    /* clang-format on */
}

static plait_status measure(benchmark *b, const char *name, settings *s)
{
    b->times = malloc(MOST_STEPS * sizeof *b->times); /* only what is used becomes resident */
    if (!b->times)
        return plait_fail(PLAIT_E_MEMORY, "no room to keep the steps' times");
    TRY(time_first_step(b, name, s));
    TRY(time_steps(b, s));
    if (!ranks_leading())
        return PLAIT_OK;
    TRY(report(b, name, s));
    return s->profile ? print_profile(&b->program, s) : PLAIT_OK;
}

plait_status command_bench(const char *subject, settings *s)
{
    if (!subject)
        return plait_fail(PLAIT_E_ARGUMENT, "a workload is needed: choose %s",
                          names_join(workload_name).text);
    if (s->seconds < 0)
        return plait_fail(PLAIT_E_ARGUMENT, "seconds is %g, but must be at least 0", s->seconds);
    benchmark b = {0};
    const plait_status status = ranks_agree(measure(&b, subject, s));
    program_free(&b.program);
    inputs_free(&b.workload.inputs);
    free(b.times);
    return status;
}
