/* The command under mpirun. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plait/store.h"
#include "tests/train/runs.h"
#include "tests/train/samples.h"
#include "train/data/loader.h"
#include "train/support.h"

/* Waiting ranks yield their cores, and a job that has failed is not given time to linger. */
#define MPIRUN                                                                                     \
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --timeout 120 --mca pml ob1 "       \
    "--mca mpi_yield_when_idle 1 --mca odls_base_sigkill_timeout 0 "
#define HERE MPIRUN "--mca btl self,vader "
#define TWO HERE "-n 2 ./rank "
/* Rank 0, and others that work in the folder "far", and so do not see the same files.
 * mpirun's own way to start different commands, "a : b", crashes Open MPI 5.0.7. */
#define APART(first, count, others)                                                                \
    HERE "-n $((1 + " #count ")) sh -c '[ $OMPI_COMM_WORLD_RANK != 0 ] || exec ./rank " first      \
         "; cd far && exec ../rank " others "'"

#define TWO_GPUS                                                                                   \
    "env -u CUDA_VISIBLE_DEVICES " HERE "-x PLAIT_SIM_DEVICES=2 "                                  \
    "-x LD_LIBRARY_PATH=$(dirname $(readlink plait))/sim -n 2 ./rank "

#define TINY                                                                                       \
    " backbone=mlp embed_dim=8 depth=1 hidden=8 projection=4 crop=4 precision=f64 log_every=1 "    \
    "device=reference threads=1 "
#define BYOL "train byol" TINY "--data . --limit 24 --batch 6 "
#define ENDLESS BYOL "--steps 1000000 monitor=false --out run "

enum { PATIENCE_SECONDS = 100, PROMPT_SECONDS = 30, POLL_MICROSECONDS = 10000 };

/* ---- Jobs ---- */

static pid_t start(const char *folder, const char *command)
{
    char line[2048];
    snprintf(line, sizeof line, "exec >stdout 2>stderr </dev/null %s", command);
    const pid_t child = fork();
    if (child == 0 && chdir(folder) == 0)
        execl("/bin/sh", "sh", "-c", line, NULL);
    if (child == 0)
        _exit(1);
    return child;
}

static ending run(const char *folder, const char *command)
{
    return plait_wait(folder, command, start(folder, command));
}

static const char *succeeds(const char *folder, const char *command)
{
    const ending end = run(folder, command);
    if (end.code != 0)
        fail_with("%s exited with %d:\n%s", command, end.code, end.err);
    return end.out;
}

static void assert_one_message(ending end, int code, const char *words)
{
    assert_contains(end.err, words);
    assert_int_equal(occurrences(end.err, "plait: ") - occurrences(end.err, "plait: warning"), 1);
    assert_int_equal(end.code, code);
}

static void put_script(const char *folder, const char *name, const char *text)
{
    assert_int_equal(chmod(put_text(folder, name, text).text, 0700), 0);
}

/* The script "rank" is plait, but leaves its process's id. Open MPI leaks at exit. */
static int job_setup(void **state)
{
    if (toy_setup(state) || mkdir(path_in(*state, "far").text, 0700) != 0)
        return -1;
    put_toy_set(path_in(*state, "far").text);
    put_script(*state, "rank",
               "#!/bin/sh\necho $$ >\"${0%/*}/pid.$OMPI_COMM_WORLD_RANK\"\n"
               "ASAN_OPTIONS=detect_leaks=0 exec \"${0%/*}/plait\" \"$@\"\n");
    return symlink(built_file("plait").text, path_in(*state, "plait").text);
}

static void signal_rank_1(const char *folder, int number)
{
    char *text = get_file(folder, "pid.1", NULL);
    const long pid = strtol(text, NULL, 10);
    free(text);
    assert_true(pid > 1 && kill((pid_t)pid, number) == 0);
}

static int64_t steps_logged(const char *folder)
{
    char *text = file_exists(folder, "run/metrics.jsonl")
                     ? get_file(folder, "run/metrics.jsonl", NULL)
                     : NULL;
    const int count = text ? occurrences(text, "\"loss\"") : 0;
    free(text);
    return count;
}

static void await_step(const char *folder, pid_t job, int64_t step)
{
    for (const double end = seconds_now() + PATIENCE_SECONDS; steps_logged(folder) < step;) {
        if (seconds_now() > end)
            kill(job, SIGTERM);
        if (waitpid(job, NULL, WNOHANG) != 0)
            fail_with("the job ended early:\n%s", get_file(folder, "stderr", NULL));
        usleep(POLL_MICROSECONDS);
    }
}

/* ---- Comparing runs ---- */

static plait_store *weights_of(const char *folder, const char *name)
{
    return loaded(path_in(folder, name).text, WEIGHTS);
}

static void assert_alike_tensor(plait_store *store, plait_store *other, const char *name)
{
    plait_dtype dtype;
    plait_shape shape;
    assert_ok(plait_store_describe(store, name, &dtype, &shape));
    const size_t count = (size_t)plait_shape_count(shape), bytes = count * plait_dtype_size(dtype);
    double *values = checked_calloc(2 * count, sizeof *values), *others = values + count;
    assert_ok(plait_store_read(store, name, values, bytes));
    assert_ok(plait_store_read(other, name, others, bytes));
    if (dtype != PLAIT_F64)
        assert_memory_equal(values, others, bytes);
    for (size_t i = 0; dtype == PLAIT_F64 && i < count; i++)
        assert_near(values[i], others[i], 1e-9);
    free(values);
}

/* The same losses and checkpoint, but for rounding. */
static void assert_alike(const char *folder, const char *name, const char *other_name, size_t steps)
{
    for (size_t line = 0; line < steps; line++)
        assert_near(loss_of(folder, name, line), loss_of(folder, other_name, line), 1e-7);
    plait_store *store = weights_of(folder, name), *other = weights_of(folder, other_name);
    assert_int_equal(plait_store_count(store), plait_store_count(other));
    for (size_t i = 0; plait_store_name(store, i); i++)
        assert_alike_tensor(store, other, plait_store_name(store, i));
    plait_store_free(store);
    plait_store_free(other);
}

/* ---- Results ---- */

/* Adam would magnify the rounding errors of gradients that are 0 in theory. */
#define SHORT BYOL "--steps 6 optimizer=sgd lr=0.1 checkpoint_every=3 "

static void go_back_to_step_3(const char *folder)
{
    assert_int_equal(rename(path_in(folder, "run/previous.safetensors").text,
                            path_in(folder, "run/" WEIGHTS).text),
                     0);
}

static void two_ranks_train_as_one_process_and_resume_on_any_number(void **state)
{
    require_tool("mpirun");
    succeeds(*state, "./plait " SHORT "--out alone");
    const char *said = succeeds(*state, APART(SHORT "--out run", 1, SHORT "--out run"));
    assert_contains(said, "ranks: 2, each with 3 of");
    assert_int_equal(occurrences(said, "step 6/6"), 1);
    assert_true(file_exists(*state, "run/report.html"));
    assert_alike(*state, "run", "alone", 6);

    go_back_to_step_3(*state);
    said = succeeds(*state, APART("train --resume --out run", 2, "train --resume --out run"));
    assert_contains(said, "resuming after step 3");
    assert_alike(*state, "run", "alone", 6);
    assert_false(file_exists(*state, "far/run"));

    go_back_to_step_3(*state);
    assert_contains(succeeds(*state, "./plait train --resume --out run"), "resuming after step 3");
    assert_alike(*state, "run", "alone", 6);
}

#define CLUSTERING                                                                                 \
    "train deepcluster" TINY "--data . --limit 24 --batch 6 --steps 5 clusters=3 optimizer=sgd "   \
    "monitor=false --init first/" WEIGHTS " "

static void only_the_leader_needs_the_first_weights_and_all_cluster(void **state)
{
    require_tool("mpirun");
    succeeds(*state, "./plait " BYOL "--steps 0 --seed 5 monitor=false --out first");
    succeeds(*state, "./plait " CLUSTERING "--out alone");
    succeeds(*state, APART(CLUSTERING "--out run", 1, CLUSTERING "--out run"));
    assert_alike(*state, "run", "alone", 5);
}

#define CLIP                                                                                       \
    "train clip" TINY "--data . --limit 24 --batch 6 --steps 5 optimizer=sgd monitor=false "       \
    "--merges merges --templates templates context=5 text_width=4 text_depth=1 "

static void only_the_leader_needs_the_merges_and_all_draw_captions(void **state)
{
    require_tool("mpirun");
    put_text(*state, "merges", "t h\n");
    put_text(*state, "templates", "{}\nth{}\n");
    put_text(*state, "far/templates", "{}\nth{}\n");
    succeeds(*state, "./plait " CLIP "--out alone");
    succeeds(*state, APART(CLIP "--out run", 1, CLIP "--out run"));
    assert_alike(*state, "run", "alone", 5);
}

static void bench_is_shared_and_other_commands_are_done_once(void **state)
{
    require_tool("mpirun");
    const char *said = succeeds(*state, TWO "bench tiny device=reference --seconds 0.02 --json");
    assert_int_equal(occurrences(said, "\"ranks\": 2"), 1);
    said = succeeds(*state, TWO "plan simclr backbone=mlp --ranks 64 --target sm_90");
    assert_int_equal(occurrences(said, "Collectives of 64 ranks"), 1);
    assert_contains(said, "all_gather");
}

/* ---- Refusals ---- */

static void ranks_that_differ_are_refused_by_name(void **state)
{
    require_tool("mpirun");
    assert_one_message(run(*state, APART(ENDLESS "lr=0.1", 2, ENDLESS "lr=0.2")), 1,
                       "GROUP: rank 1: lr is 0.2, but on rank 0 it is 0.1");
    assert_one_message(run(*state, APART("train byol", 1, "train simclr")), 1,
                       "is simclr, but on rank 0 it is byol");
    static const uint8_t black[TOY_TRAIN * TOY_SIDE * TOY_SIDE];
    put_idx(path_in(*state, "far").text, "black-idx3-ubyte",
            PLAIT_SHAPE(TOY_TRAIN, TOY_SIDE, TOY_SIDE), black);
    assert_one_message(run(*state, APART(ENDLESS, 1, ENDLESS "data=black-idx3-ubyte")), 1,
                       "GROUP: rank 1: the data is 24 images with the fingerprint");
    assert_false(file_exists(*state, "run"));
}

static void a_fault_of_all_or_of_one_is_told_once(void **state)
{
    require_tool("mpirun");
    assert_one_message(run(*state, TWO ENDLESS "batch=7"), 2, "7 cannot be shared equally by 2");
    assert_one_message(run(*state, APART(ENDLESS, 1, ENDLESS "data=absent")), 1, "rank 1: ");
    succeeds(*state, "./plait " ENDLESS "steps=0");
    assert_one_message(run(*state, TWO ENDLESS), 1, "run already holds a run");
}

/* ---- Endings ---- */

static void a_signal_to_one_rank_stops_all_and_saves(void **state)
{
    require_tool("mpirun");
    const pid_t job = start(*state, TWO ENDLESS);
    await_step(*state, job, 2);
    signal_rank_1(*state, SIGTERM);
    assert_one_message(plait_wait(*state, "", job), 128 + SIGTERM, "rank 1: stopped by SIGTERM");
    assert_int_equal(saved_steps(*state, "run"), steps_logged(*state));
}

static void a_checkpoint_that_cannot_be_written_stops_all(void **state)
{
    require_tool("mpirun");
    assert_ok(make_folder(path_in(*state, "run/next.safetensors").text));
    assert_one_message(run(*state, TWO ENDLESS "checkpoint_every=2"), 1, "next.safetensors");
    assert_int_equal(steps_logged(*state), 2);
}

#define PICTURES ENDLESS "data=pictures"

static void data_that_fails_on_one_rank_stops_all_and_saves(void **state)
{
    require_tool("mpirun");
    for (int i = 0; i < 12; i++) {
        char name[32];
        snprintf(name, sizeof name, "%spictures/%d.png", i % 2 ? "far/" : "", i / 2);
        put_numbered(*state, name, 8, 8, 40 * (i / 2));
    }
    const pid_t job = start(*state, APART(PICTURES, 1, PICTURES));
    await_step(*state, job, 2);
    remove_folder(path_in(*state, "far/pictures").text);
    assert_one_message(plait_wait(*state, "", job), 1, "rank 1: hardly any image");
    assert_int_equal(saved_steps(*state, "run"), steps_logged(*state));
}

/* Black images, but for one that rank 1 gets in the second step. */
static void put_glare(const char *folder)
{
    enum { COUNT = 12, SIDE = 8 };
    uint8_t pixels[COUNT][SIDE * SIDE] = {{0}};
    put_idx(folder, "glare-idx3-ubyte", PLAIT_SHAPE(COUNT, SIDE, SIDE), (uint8_t *)pixels);
    dataset *set = open_data(folder, "glare-idx3-ubyte", (dataset_options){0});
    loader *batches;
    assert_ok(loader_open(set, 4, 0, &batches));
    memset(pixels[loader_shuffle(batches, 0)[7]], UINT8_MAX, sizeof *pixels);
    loader_close(batches);
    dataset_free(set);
    put_idx(folder, "glare-idx3-ubyte", PLAIT_SHAPE(COUNT, SIDE, SIDE), (uint8_t *)pixels);
}

#define BLINDED                                                                                    \
    "train simclr" TINY "--data glare-idx3-ubyte --batch 4 --steps 3 mean=0 std=1e-308 lr=0 "      \
    "backbone=vit-tiny heads=1 patch=4 monitor=false "

static void a_nan_on_one_rank_stops_all_and_its_source_is_named(void **state)
{
    require_tool("mpirun");
    put_glare(*state);
    const char *found = strstr(run(*state, "./plait " BLINDED "--out alone").err, "the first NaN");
    assert_non_null(found);
    char source[256];
    snprintf(source, sizeof source, "the loss of step 2 is NaN; %.*s", (int)strcspn(found, "["),
             found);
    assert_one_message(run(*state, TWO BLINDED "--out run"), 1, source);
    assert_int_equal(saved_steps(*state, "run"), 2);
}

/* Its hosts are steps ahead of their GPUs when the loss is known. */
static void simulated_gpus_stop_at_the_same_step(void **state)
{
    require_tool("mpirun");
    put_glare(*state);
    assert_one_message(
        run(*state, TWO_GPUS BLINDED "device=cuda steps=6 checkpoint_every=2 --out run"), 1,
        "the loss of step 2 is NaN; the first NaN");
    assert_int_equal(saved_steps(*state, "run"), 2);
}

enum { EVERY = 5 };

/* `launch` ends with the program. SIGUSR1 is how mpirun is asked to stop a run. */
static void assert_survives_a_kill(const char *folder, const char *launch)
{
    char command[1024];
    snprintf(command, sizeof command, "%s" ENDLESS "--resume checkpoint_every=%d", launch, EVERY);
    pid_t job = start(folder, command);
    await_step(folder, job, 2 * EVERY + 2);
    signal_rank_1(folder, SIGKILL);
    const double killed = seconds_now();
    assert_int_not_equal(plait_wait(folder, command, job).code, 0);
    const double ended = seconds_now();
    assert_true(ended - killed < PROMPT_SECONDS);
    const int64_t saved = saved_steps(folder, "run"), taken = steps_logged(folder);
    assert_in_range(taken - saved, 0, EVERY);
    print_message("the job ended %.1f s after the kill, and lost %d of %d steps\n", ended - killed,
                  (int)(taken - saved), (int)taken);

    job = start(folder, command);
    await_step(folder, job, taken + 2);
    assert_int_equal(kill(job, SIGUSR1), 0);
    const ending end = plait_wait(folder, command, job);
    assert_one_message(end, 128 + SIGUSR1, "stopped by SIGUSR1");
    snprintf(command, sizeof command, "resuming after step %d\n", (int)saved);
    assert_contains(end.out, command);

    assert_int_equal(rename(path_in(folder, "run").text, path_in(folder, "killed").text), 0);
    job = start(folder, "./plait " ENDLESS);
    await_step(folder, job, taken + 2);
    assert_true(kill(job, SIGTERM) == 0 && plait_wait(folder, "", job).code == 128 + SIGTERM);
    for (size_t line = 0; line < (size_t)taken + 2; line++)
        assert_near(loss_of(folder, "killed", line), loss_of(folder, "run", line), 1e-6);
}

static void a_killed_rank_ends_the_job_and_costs_only_the_unsaved_steps(void **state)
{
    require_tool("mpirun");
    assert_survives_a_kill(*state, TWO);
}

/* ---- Two machines, as two network namespaces that are joined only to each other ---- */

#define NEAR "10.77.0.1"
#define FAR "10.77.0.2"
#define SUBNET "10.77.0.0/24"

static const char network[] =
    "#!/bin/sh -e\n"
    "ip netns add $SPACE-far\n"
    "ip -n $SPACE-near link add wire type veth peer name wire netns $SPACE-far\n"
    "ip -n $SPACE-near address add " NEAR "/24 dev wire\n"
    "ip -n $SPACE-far address add " FAR "/24 dev wire\n"
    "for side in near far; do\n"
    "    ip -n $SPACE-$side link set lo up\n"
    "    ip -n $SPACE-$side link set wire up\n"
    "done\n";

/* In place of ssh. With the same host name, Open MPI would take the two for one machine. */
static const char agent[] =
    "#!/bin/sh\nshift\n"
    "exec ip netns exec $SPACE-far unshare --uts sh -c \"hostname far; $*\"\n";

static int network_teardown(void **state)
{
    if (getenv("SPACE"))
        run(*state, "sh -c 'ip netns delete $SPACE-near; ip netns delete $SPACE-far'");
    unsetenv("SPACE");
    return folder_teardown(state);
}

static void skip_unless(bool present, const char *what)
{
    if (present)
        return;
    print_message("skipped: two network namespaces need %s\n", what);
    skip();
}

static void a_run_over_tcp_survives_a_kill(void **state)
{
    unsetenv("SPACE");
    skip_unless(sample_or_soak(false, true), "make soak");
    skip_unless(geteuid() == 0, "root");
    skip_unless(run(*state, "ip -V").code == 0, "iproute2");
    require_tool("mpirun");
    char name[32];
    snprintf(name, sizeof name, "plait-test-%d", (int)getpid());
    setenv("SPACE", name, 1);
    const ending adding = run(*state, "ip netns add $SPACE-near");
    print_message("%s", adding.err);
    skip_unless(adding.code == 0, "the right to make them");
    put_script(*state, "network", network);
    put_script(*state, "agent", agent);
    succeeds(*state, "./network");

    assert_survives_a_kill(*state, "ip netns exec $SPACE-near " MPIRUN "--host " NEAR "," FAR
                                   " --mca plm_rsh_agent $PWD/agent --mca btl self,tcp"
                                   " --mca btl_tcp_if_include " SUBNET
                                   " --mca oob_tcp_if_include " SUBNET " -n 2 $PWD/rank ");
    const long packets = strtol(
        succeeds(*state, "ip netns exec $SPACE-far cat /sys/class/net/wire/statistics/tx_packets"),
        NULL, 10);
    print_message("rank 1 sent %ld packets\n", packets);
    assert_true(packets > 10 * steps_logged(*state));
}

#define job_test(name) cmocka_unit_test_setup_teardown(name, job_setup, folder_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        job_test(two_ranks_train_as_one_process_and_resume_on_any_number),
        job_test(only_the_leader_needs_the_first_weights_and_all_cluster),
        job_test(only_the_leader_needs_the_merges_and_all_draw_captions),
        job_test(bench_is_shared_and_other_commands_are_done_once),
        job_test(ranks_that_differ_are_refused_by_name),
        job_test(a_fault_of_all_or_of_one_is_told_once),
        job_test(a_signal_to_one_rank_stops_all_and_saves),
        job_test(a_checkpoint_that_cannot_be_written_stops_all),
        job_test(data_that_fails_on_one_rank_stops_all_and_saves),
        job_test(a_nan_on_one_rank_stops_all_and_its_source_is_named),
        job_test(simulated_gpus_stop_at_the_same_step),
        job_test(a_killed_rank_ends_the_job_and_costs_only_the_unsaved_steps),
        cmocka_unit_test_setup_teardown(a_run_over_tcp_survives_a_kill, job_setup,
                                        network_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
