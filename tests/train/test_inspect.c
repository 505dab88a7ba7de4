/* plait plan, plait bench and the help, end to end. */
#include <glob.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/train/files.h"
#include "tests/train/spawn.h"
#include "train/support.h"
#include "train/usage.h"
#include "train/workloads/workload.h"

static void help_and_usage(void **state)
{
    assert_contains(plait_succeeds(*state, "--help"), "bench  WORKLOAD");
    assert_contains(plait_succeeds(*state, "train byol --help"), "--log-every N");
    assert_contains(plait_succeeds(*state, "train moco --help"), "--queue N");
    assert_contains(plait_succeeds(*state, "help train moco"), "--queue N");
    assert_contains(plait_succeeds(*state, "train --list True"), "\nbyol\n");
    plait_fails(*state, "train --list false byol", 2, "is needed");
    assert_contains(plait_succeeds(*state, "train --list"), "\nbyol\nsimsiam\n");
    assert_contains(plait_succeeds(*state, "bench -h"), "\n  byol-heads\n");
    assert_string_equal(plait_succeeds(*state, "--version"), "plait " PLAIT_VERSION "\n");
    plait_fails(*state, "", 2, "Usage: plait");
    plait_fails(*state, "trian", 2, "did you mean train?");
    plait_fails(*state, "plan byol-mpl", 2, "did you mean byol-mlp?");
    plait_fails(*state, "plan byol --format png", 2, "choose text, json, dot or svg");
    plait_fails(*state, "plan byol --target sm_12", 2, "sm_90");
    plait_fails(*state, "plan byol --target gpu", 2, "must be cpu or an architecture");
    plait_fails(*state, "bench", 2, "a workload is needed");
    plait_fails(*state, "bench byol-mlp --backward", 2, "byol-mlp has no use for backward");
    plait_fails(*state, "bench ntxent optimizer=lars", 2, "ntxent has no use for optimizer");
    plait_fails(*state, "bench ntxent --seconds -1", 2, "at least 0");
}

static size_t planned_kernels(const char *folder, const char *words)
{
    char line[256];
    snprintf(line, sizeof line, "plan %s --format json", words);
    json_t *plan = plait_json(folder, line);
    const size_t count = json_array_size(json_object_get(plan, "kernels"));
    json_decref(plan);
    return count;
}

static void every_method_and_workload_plans(void **state)
{
    for (size_t i = 0; plait_method_name(i); i++)
        assert_true(planned_kernels(*state, plait_method_name(i)) > 0);
    for (size_t i = 0; workload_name(i); i++) {
        char words[64];
        snprintf(words, sizeof words, "%s --workload", workload_name(i));
        assert_true(planned_kernels(*state, words) > 0);
    }
    assert_true(planned_kernels(*state, "barlow") > planned_kernels(*state, "barlow --workload"));
    assert_true(planned_kernels(*state, "byol fuse=false") > 2 * planned_kernels(*state, "byol"));
}

static void byol_mlp_plans_to_at_most_50_kernels(void **state)
{
    assert_in_range(planned_kernels(*state, "byol-mlp"), 1, 50);
    assert_in_range(planned_kernels(*state, "byol --backbone mlp"), 1, 50);
}

static bool has_file(const char *folder, const char *pattern)
{
    glob_t found;
    const bool any = glob(path_in(folder, pattern).text, 0, NULL, &found) == 0;
    globfree(&found);
    return any;
}

static void a_plan_needs_no_data_compiler_or_gpu(void **state)
{
    assert_contains(plait_succeeds(*state, "PATH=. PLAIT_CC=absent plan simclr --emit c"),
                    "online.encoder.conv1");
    assert_contains(plait_succeeds(*state, "plan simclr --target sm_80 --emit ptx"), "sm_80");
    assert_true(has_file(*state, "c/*.c") && has_file(*state, "ptx/*.ptx"));
    assert_contains(plait_succeeds(*state, "plan ntxent --device cuda"), "sm_90");
    assert_contains(plait_succeeds(*state, "plan simclr --format dot"), "digraph");
    plait_fails(*state, "PATH=. plan ntxent --format svg", 1, "plait: NO_TOOL: ");
}

static void a_plan_takes_its_shape_from_the_data(void **state)
{
    put_toy_set(*state);
    assert_contains(plait_succeeds(*state, "plan byol --data . --out a --batch 16 --format json"),
                    "[16, 1, 12, 12]");
    assert_false(file_exists(*state, "a"));
    assert_contains(plait_succeeds(*state, "plan byol channels=3 height=9 --format json"),
                    "[256, 3, 9, 28]");
    plait_fails(*state, "plan byol --data . height=9", 2, "not both");
}

static void a_plan_is_drawn(void **state)
{
    require_tool("dot");
    assert_contains(plait_succeeds(*state, "plan ntxent --backward --format svg"), "</svg>");
}

static void a_benchmark_reports_its_step(void **state)
{
#define WORKLOAD "byol-mlp-b32 --threads 2 hidden=32 optimizer=lars"
    json_t *report = plait_json(*state, "bench " WORKLOAD " --seconds 0 --json");
    assert_int_equal(number_at(report, "steps"), 5);
    assert_true(number_at(report, "median_ms") >= number_at(report, "min_ms"));
    assert_true(number_at(report, "first_step_ms") > 0 && number_at(report, "peak_rss_mib") > 1);
    assert_near(number_at(report, "first_value"), 4, 0.5); /* all cosines start near 0 */
    assert_int_equal(number_at(report, "kernels"), planned_kernels(*state, WORKLOAD));
    if (usage_counts_allocations())
        assert_int_equal(number_at(report, "allocations"), 0);
    else
        assert_true(json_is_null(json_object_get(report, "allocations")));
    json_decref(report);
}

/* The values are PyTorch's, from bench/peer_steps.py. */
static void the_losses_are_those_of_the_peers(void **state)
{
    static const struct {
        const char *words;
        double value;
    } cases[] = {
        {"ntxent --backward", 6.310133}, {"barlow --backward", 255.9835},
        {"vicreg --backward", 51.00066}, {"sinkhorn", 0.0007288982},
        {"mae --backward", 1.999009},    {"dino --backward", 11.28271},
        {"moco --backward", 11.17708},
    };
    for (int i = 0; i < sample_or_soak(3, COUNT_OF(cases)); i++) {
        char line[256];
        snprintf(line, sizeof line, "bench %s --seconds 0 --json", cases[i].words);
        json_t *report = plait_json(*state, line);
        assert_near(number_at(report, "first_value") / cases[i].value, 1, 1e-4);
        json_decref(report);
    }
}

static pthread_barrier_t turn;

static void *allocate_between_turns(void *unused)
{
    for (int round = 0; round < 2; round++) {
        void *volatile block = malloc(1);
        free(block);
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
    }
    return unused;
}

static void a_profile_has_each_kernels_floor(void **state)
{
    const char *out = plait_succeeds(*state, "bench barlow --seconds 0 --profile --json");
    json_t *profile = json_loads(strchr(out, '\n'), 0, NULL);
    const json_t *ceilings = json_object_get(profile, "ceilings");
    const json_t *kernels = json_object_get(profile, "kernels");
    assert_true(json_array_size(kernels) > 1);
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *k = json_array_get(kernels, i);
        const double least = fmax(number_at(k, "flops") / number_at(ceilings, "flops"),
                                  number_at(k, "bytes") / number_at(ceilings, "bytes"));
        assert_true(least > 0 && fabs(number_at(k, "floor_seconds") / least - 1) < 1e-5);
        assert_true(number_at(k, "seconds") > 0);
    }
    json_decref(profile);
    assert_non_null(strstr(plait_succeeds(*state, "bench barlow --seconds 0 --profile"), "gap_us"));
}

TEST(the_counter_sees_one_allocation_of_a_living_thread)
{
#ifndef PLAIT_JEMALLOC
    skip();
#endif
    pthread_t thread;
    assert_true(usage_counts_allocations());
    pthread_barrier_init(&turn, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, allocate_between_turns, NULL), 0);
    uint64_t counts[2];
    for (int round = 0; round < 2; round++) {
        pthread_barrier_wait(&turn);
        counts[round] = usage_allocations();
        pthread_barrier_wait(&turn);
    }
    pthread_join(thread, NULL);
    assert_int_equal(counts[1] - counts[0], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(help_and_usage),
        folder_test(every_method_and_workload_plans),
        folder_test(byol_mlp_plans_to_at_most_50_kernels),
        folder_test(a_plan_needs_no_data_compiler_or_gpu),
        folder_test(a_plan_takes_its_shape_from_the_data),
        folder_test(a_plan_is_drawn),
        folder_test(a_benchmark_reports_its_step),
        folder_test(a_profile_has_each_kernels_floor),
        folder_test(the_losses_are_those_of_the_peers),
        cmocka_unit_test(the_counter_sees_one_allocation_of_a_living_thread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
