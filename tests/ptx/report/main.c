/* Usage: gpu-report [WORKLOAD ...]
 * Assembles each benchmark's kernels for sm_90, runs one step on the simulated driver, and prints
 * what can be known of their quality without a GPU, and how long they take to emit. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/ptx/assembler.h"
#include "tests/ptx/report/emission.h"
#include "tests/ptx/simulator.h"
#include "tests/ptx/traffic.h"
#include "tests/support/check.h"
#include "train/workloads/workload.h"

enum { SM = 90 };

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

/* A loss is built with its gradients; the other workloads refuse that setting. */
static plait_graph *build(workload *w, const char *name, settings *s)
{
    const key *backward;
    require(key_find("backward", KEYS_BACKWARD, &backward));
    for (bool gradients = true;; gradients = false) {
        settings_init(s);
        if (gradients)
            require(settings_set(s, backward, "true"));
        plait_graph *graph = plait_graph_new();
        const plait_status status = workload_build(w, name, s, graph);
        if (!status)
            return graph;
        inputs_free(&w->inputs);
        plait_graph_free(graph);
        if (!gradients)
            require(status);
    }
}

static void list_wasteful(const sim_controls *sim, sim_traffic all)
{
    for (size_t i = 0; sim->profile(i); i++) {
        const sim_profile *kernel = sim->profile(i);
        const double share = (double)kernel->traffic.sectors / (double)all.sectors;
        if (is_streaming(kernel) && sector_use(kernel->traffic) < GOOD_USE &&
            share >= NOTABLE_SHARE)
            printf("    %s uses %.0f%% of its sectors, which are %.0f%% of all\n", kernel->name,
                   100 * sector_use(kernel->traffic), 100 * share);
    }
}

static bool report(const char *name, emissions *times)
{
    const sim_controls *sim = simulate(SM);
    settings s;
    workload w;
    plait_graph *graph = build(&w, name, &s);
    plait_store *store;
    plait_plan *compiled;
    require(plait_store_new(0, &store));
    require(plait_compile(graph, store, PLAIT_COMPILE(.device = "cuda"), &compiled));
    emissions_measure(times, name, compiled);
    const assembly a = assemble(compiled, SM);
    require(inputs_draw(&w.inputs));
    require(inputs_bind(&w.inputs, compiled));
    require(plait_plan_step(compiled));
    plait_plan_free(compiled); /* which waits for the step */

    const traffic t = traffic_so_far(sim);
    printf("%-14s %7d %9d %11" PRId64 " %11.1f%% %9" PRIu64 "\n", name, a.entries, a.most_registers,
           a.local_bytes, 100 * sector_use(t.streaming), t.multiplying.bank_conflicts);
    list_wasteful(sim, t.streaming);
    (void)fflush(stdout);
    plait_store_free(store);
    inputs_free(&w.inputs);
    plait_graph_free(graph);
    return a.accepted && !sim->totals().faults;
}

int main(int count, char **words)
{
    printf("For sm_%d. Registers (the most) and local bytes (stack and spills) are assembled.\n"
           "Sector use (map, row and column kernels) and bank conflicts (main loops of\n"
           "contractions) are simulated.\n\n"
           "workload       entries registers local bytes   sector use conflicts\n",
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
