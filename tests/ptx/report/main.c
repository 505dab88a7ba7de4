/* Usage: gpu-report [WORKLOAD|BACKBONE ...]
 * Assembles each benchmark's kernels for sm_90, runs one step on the simulated driver, and prints
 * what can be known of their quality without a GPU, and how long they take to emit. A backbone is
 * trained as in the workload resnet50. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/ptx/assembler.h"
#include "tests/ptx/report/emission.h"
#include "tests/ptx/report/sample.h"
#include "tests/ptx/simulator.h"
#include "tests/ptx/traffic.h"
#include "tests/support/check.h"
#include "train/workloads/workload.h"

enum { SM = 90 };
#define TARGET "sm_90"

/* A kernel is listed if it uses less than this of its sectors, and has this much of them all. */
#define GOOD_USE 0.9
#define NOTABLE_SHARE 0.01

static void require(plait_status status)
{
    if (!status)
        return;
    (void)fprintf(stderr, "gpu-report: %s\n", plait_last_error());
    exit(EXIT_FAILURE);
}

static bool is_workload(const char *name)
{
    for (size_t i = 0; workload_name(i); i++)
        if (strcmp(name, workload_name(i)) == 0)
            return true;
    return false;
}

static void set(settings *s, const char *name, const char *setting)
{
    const key *k;
    require(key_find(name, KEYS_BACKWARD | KEYS_RECIPE, &k));
    require(settings_set(s, k, setting));
}

/* A loss is built with its gradients; the other workloads refuse that setting. */
static plait_graph *build(workload *w, const char *name, settings *s)
{
    for (bool gradients = true;; gradients = false) {
        settings_init(s);
        if (gradients)
            set(s, "backward", "true");
        if (!is_workload(name))
            set(s, "backbone", name);
        plait_graph *graph = plait_graph_new();
        const plait_status status =
            workload_build(w, is_workload(name) ? name : "resnet50", s, graph);
        if (!status)
            return graph;
        inputs_free(&w->inputs);
        plait_graph_free(graph);
        if (!gradients)
            require(status);
    }
}

static void print_figures(const traffic *t, const char *remark)
{
    printf(" %11.1f%% %9" PRIu64 "%s\n", 100 * sector_use(t->streaming),
           t->multiplying.bank_conflicts, remark);
}

static void print_if_wasteful(const char *name, sim_traffic own, sim_traffic all)
{
    const double share = (double)own.sectors / (double)all.sectors;
    if (sector_use(own) < GOOD_USE && share >= NOTABLE_SHARE)
        printf("    %s uses %.0f%% of its sectors, which are %.0f%% of all\n", name,
               100 * sector_use(own), 100 * share);
}

static bool report_step(workload *w)
{
    const sim_controls *sim = simulate(SM);
    plait_store *store;
    plait_plan *compiled;
    require(plait_store_new(0, &store));
    require(plait_compile(w->graph, store, PLAIT_COMPILE(.device = "cuda"), &compiled));
    require(inputs_draw(&w->inputs));
    require(inputs_bind(&w->inputs, compiled));
    require(plait_plan_step(compiled));
    plait_plan_free(compiled); /* which waits for the step */
    plait_store_free(store);

    const traffic t = traffic_so_far(sim);
    print_figures(&t, "");
    for (size_t i = 0; sim->profile(i); i++)
        if (is_streaming(sim->profile(i)))
            print_if_wasteful(sim->profile(i)->name, sim->profile(i)->traffic, t.streaming);
    return !sim->totals().faults;
}

static void report_samples(const plait_plan *compiled)
{
    size_t count;
    kernel_sample *samples = sample_kernels(compiled, &count);
    traffic t = {0};
    for (const kernel_sample *s = samples; s < samples + count; s++) {
        traffic_accumulate(&t.streaming, s->counted.streaming, 1);
        traffic_accumulate(&t.multiplying, s->counted.multiplying, 1);
    }
    print_figures(&t, "  sampled");
    for (const kernel_sample *s = samples; s < samples + count; s++)
        print_if_wasteful(s->name, s->counted.streaming, t.streaming);
    free(samples);
}

static bool report(const char *name, emissions *times)
{
    settings s;
    workload w;
    plait_graph *graph = build(&w, name, &s);
    plait_plan *compiled;
    require(plait_compile(graph, NULL, PLAIT_COMPILE(.device = TARGET), &compiled));
    emissions_measure(times, name, compiled);
    const assembly a = assemble(compiled, SM);
    printf("%-16s %7d %9d %11" PRId64, name, a.entries, a.most_registers, a.local_bytes);
    bool sound = a.accepted;
    if (too_heavy_to_simulate(compiled))
        report_samples(compiled);
    else
        sound &= report_step(&w);
    (void)fflush(stdout);
    plait_plan_free(compiled);
    inputs_free(&w.inputs);
    plait_graph_free(graph);
    return sound;
}

int main(int count, char **words)
{
    printf("For sm_%d. Registers (the most) and local bytes (stack and spills) are assembled.\n"
           "Sector use (map, row and column kernels) and bank conflicts (main loops of\n"
           "contractions and attentions) are simulated.\n\n"
           "workload         entries registers local bytes   sector use conflicts\n",
           SM);
    emissions *times = emissions_new();
    bool sound = true;
    for (int i = 1; i < count; i++)
        sound &= report(words[i], times);
    for (size_t i = 0; count == 1 && workload_name(i); i++)
        sound &= report(workload_name(i), times);
    emissions_finish(times);
    return sound ? EXIT_SUCCESS : EXIT_FAILURE;
}
