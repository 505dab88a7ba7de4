/* The command on the simulated driver, and its traces on either back end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/train/files.h"
#include "tests/train/runs.h"

#define BYOL                                                                                       \
    "train byol --data . --backbone tiny-conv --batch 16 --steps 3 lr=1e-4 log_every=1 "           \
    "precision=f32 "
#define SMALL                                                                                      \
    "train byol --data . --backbone mlp --batch 8 hidden=8 projection=4 log_every=1 "              \
    "precision=f32 "

/* From the last line of the simulator's report. */
static double total_of(const char *folder, const char *key)
{
    char *report = get_file(folder, "report", NULL);
    *strrchr(report, '\n') = '\0';
    json_t *totals = json_loads(strrchr(report, '\n'), 0, NULL);
    const double total = number_at(totals, key);
    json_decref(totals);
    free(report);
    return total;
}

static void a_gpu_follows_the_cpu_and_no_schedule_changes_a_bit(void **state)
{
    plait_succeeds(*state, BYOL "--out cpu --device cpu");
    const char *out = plait_succeeds(*state, BYOL "--out first");
    assert_contains(out, "device: cuda:0 (simulated sm_90), the first usable GPU");
    for (size_t step = 0; step < 3; step++)
        assert_near(loss_of(*state, "first", step), loss_of(*state, "cpu", step),
                    step ? 1e-3 : 1e-5);

    for (int run = 0; run < 2 * sample_or_soak(1, 20); run++) {
        const bool as_graph = run % 2;
        char words[256];
        (void)snprintf(words, sizeof words,
                       "PLAIT_SIM_REPORT=report PLAIT_SIM_SEED=%d " BYOL
                       "--out next --force --device cuda launch=%s",
                       1 + run / 2, as_graph ? "graph" : "streams");
        plait_succeeds(*state, words);
        assert_true(same_weights(*state, "first", "next"));
        assert_int_equal(total_of(*state, "graph_launches"),
                         as_graph ? 1 + 3 : 0); /* and the setup */
        assert_int_equal(total_of(*state, "kernel_launches") == 0, as_graph);
    }
}

static void streams_and_separate_buffers_change_no_bit(void **state)
{
    plait_succeeds(*state, SMALL "--steps 2 --out a streams=1");
    plait_succeeds(*state, SMALL "--steps 2 --out b streams=16 separate_buffers=true");
    assert_true(same_weights(*state, "a", "b"));
    for (int most = 1; most <= 2; most++) {
        json_t *dump =
            plait_json(*state, most == 1 ? "plan byol --target sm_90 --format json streams=1"
                                         : "plan byol --target sm_90 --format json streams=2");
        assert_int_equal(number_at(dump, "streams"), most);
        json_decref(dump);
    }
}

static void eval_scores_a_run_as_the_cpu_does(void **state)
{
    /* The probe takes 1,200 steps, however little it is given. */
#define BRIEFLY SMALL "--steps 1 --out a --device cpu"
    plait_succeeds(*state, sample_or_soak(true, false) ? BRIEFLY " embed_dim=16" : BRIEFLY);
    json_t *on_cpu = plait_json(*state, "eval a --data . --json --device cpu");
    json_t *on_gpu = plait_json(*state, "eval a --data . --json --device cuda");
    assert_near(number_at(on_gpu, "knn"), number_at(on_cpu, "knn"), 100.0 / TOY_TEST);
    assert_near(number_at(on_gpu, "linear"), number_at(on_cpu, "linear"), 100.0 / TOY_TEST);
    json_decref(on_cpu);
    json_decref(on_gpu);
}

static void without_a_gpu_auto_says_why(void **state)
{
    const char *out =
        plait_succeeds(*state, "PLAIT_SIM_DEVICES=0 " SMALL "--steps 0 --out a --threads 1");
    assert_contains(out, "device: cpu (1 thread), as the NVIDIA driver did not start");
    plait_fails(*state, "PLAIT_SIM_MEMORY=100000 " SMALL "--out b", 1,
                "MEMORY: too little memory on cuda:0");
    assert_false(file_exists(*state, "b"));
}

static void a_fault_leaves_the_earlier_run_whole(void **state)
{
    plait_succeeds(*state, SMALL "--steps 1 --out a");
    plait_succeeds(*state, SMALL "--steps 1 --out twin");
    const ending end =
        plait(*state, "PLAIT_SIM_FAIL=cuGraphLaunch:4:700 " SMALL "--steps 5 --out a --force");
    assert_int_equal(end.code, 1);
    assert_contains(end.err, "plait: DEVICE: cuda:0 (simulated sm_90) failed while running a step");
    assert_contains(end.err, "The earlier run in a is kept");
    const file_path kept = path_in(*state, "a"), twin = path_in(*state, "twin");
    assert_true(same_weights(*state, "a", "twin"));
    assert_true(same_file(kept.text, twin.text, "config.yaml"));
    assert_true(same_file(kept.text, twin.text, "metrics.jsonl"));

    plait_succeeds(*state, SMALL "--steps 2 --out a --force");
    assert_int_equal(saved_steps(*state, "a"), 2);
    assert_false(file_exists(kept.text, WEIGHTS ".replaced"));
}

static void a_late_loss_is_reported_for_its_own_step(void **state)
{
    plait_fails(*state, SMALL "--steps 9 --out a lr=1e30 weight_decay=0", 1,
                "NON_FINITE: the loss of step 2 is");
    assert_int_equal(saved_steps(*state, "a"), 2);
}

static void a_tuned_run_says_so(void **state)
{
#define TUNED " --device cuda --tuning tiles.json precision=f32 "
    plait_fails(*state, "tune tiny", 2, "--tuning is needed");
    plait_fails(*state, "tune tiny" TUNED, 1, "NO_DEVICE: the clock of cuda:0");
    const char *out = plait_succeeds(*state, "PLAIT_SIM_CLOCK=1 tune tiny" TUNED);
    assert_contains(out, "\ncontract f32 1x4x8x4 ");
    assert_contains(out, "The choices are in tiles.json");
    plait_fails(*state, "bench tiny" TUNED, 1, "(simulated sm_90), tuned for 2 of 2 products");
    plait_fails(*state, "plan tiny --target sm_80" TUNED, 2, "but this plan is for sm_80");
}

static void bench_refuses_to_time_the_simulator(void **state)
{
    plait_fails(*state, "bench projector-1 --device cuda", 1,
                "would mean nothing on cuda:0 (simulated");
}

/* Every kernel has a span in each step but the first, and those of one stream do not overlap. */
static void check_trace(const char *folder, const char *plan_words, int steps, bool takes_time)
{
    json_t *dump = plait_json(folder, plan_words), *event;
    json_t *trace = json_load_file(path_in(folder, "trace.json").text, 0, NULL);
    size_t position, spans = 0;
    double busy = 0, free_at[32] = {0};
    json_array_foreach(json_object_get(trace, "traceEvents"), position, event)
    {
        if (strcmp(json_string_value(json_object_get(event, "ph")), "X") != 0)
            continue;
        const int track = (int)number_at(event, "tid");
        assert_in_range(track, 1, number_at(dump, "streams"));
        assert_true(number_at(event, "ts") >= free_at[track] - 1e-3);
        assert_in_range(number_at(json_object_get(event, "args"), "step"), 2, steps + 1);
        free_at[track] = number_at(event, "ts") + number_at(event, "dur");
        busy += number_at(event, "dur");
        spans++;
    }
    assert_int_equal(spans, (size_t)steps * json_array_size(json_object_get(dump, "kernels")));
    assert_int_equal(busy > 0, takes_time);
    json_decref(trace);
    json_decref(dump);
}

static void a_trace_has_every_kernel_on_either_back_end(void **state)
{
    plait_succeeds(*state,
                   SMALL "--steps 13 --out cpu --device cpu --threads 1 --trace trace.json");
    check_trace(*state, "plan --config cpu/config.yaml --format json", 10, true);
    plait_succeeds(*state, SMALL "--steps 3 --out gpu --device cuda --trace trace.json");
    check_trace(*state, "plan --config gpu/config.yaml --format json", 2, false);
    plait_succeeds(*state, SMALL "--steps 3 --out untraced");
    assert_true(same_weights(*state, "gpu", "untraced"));

    plait_fails(*state, SMALL "--out a --trace absent/trace.json", 1, "IO: ");
    plait_fails(*state, SMALL "--out a --device reference --trace trace.json", 2, "no kernels");
}

int main(void)
{
    compile_quickly();
    const struct CMUnitTest tests[] = {
        toy_test(a_gpu_follows_the_cpu_and_no_schedule_changes_a_bit),
        toy_test(streams_and_separate_buffers_change_no_bit),
        toy_test(eval_scores_a_run_as_the_cpu_does),
        toy_test(without_a_gpu_auto_says_why),
        toy_test(a_fault_leaves_the_earlier_run_whole),
        toy_test(a_late_loss_is_reported_for_its_own_step),
        folder_test(a_tuned_run_says_so),
        toy_test(bench_refuses_to_time_the_simulator),
        toy_test(a_trace_has_every_kernel_on_either_back_end),
    };
    return cmocka_run_group_tests(tests, use_simulator, NULL);
}
