/* A run that is killed at any moment, and resumed, ends as one that was left alone. */
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/rng.h"
#include "tests/train/files.h"
#include "tests/train/runs.h"
#include "train/support.h"

/* An epoch has 6 steps, and neither checkpoints nor updates keep time with it. */
#define TINY                                                                                       \
    " --data . backbone=mlp embed_dim=8 depth=1 hidden=8 projection=4 crop=4 --limit 24 --batch "  \
    "4 "                                                                                           \
    "--steps 20 log_every=1 checkpoint_every=2 threads=1 "

enum { CHECKPOINTS = 10, POLL_MILLISECONDS = 20 };

typedef struct {
    const char *folder, *words;
    rng random;
    double seconds; /* of the whole run */
    int kills, early, in_saves;
} trial;

typedef struct {
    char text[512];
} command_line;

static bool has_ended(pid_t child)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

/* Waits for so many changes to the files whose names start with `prefix`. */
static void await_changes(int watcher, pid_t child, const char *prefix, int64_t count)
{
    _Alignas(struct inotify_event) char events[4096];
    while (count > 0 && !has_ended(child)) {
        const bool ready = poll(&(struct pollfd){watcher, POLLIN, 0}, 1, POLL_MILLISECONDS) > 0;
        const ssize_t bytes = ready ? read(watcher, events, sizeof events) : 0;
        for (const char *at = events; at < events + bytes;) {
            const struct inotify_event *event = (const void *)at;
            count -= event->len && strncmp(event->name, prefix, strlen(prefix)) == 0;
            at += sizeof *event + event->len;
        }
    }
}

/* A save takes so little of a run's time that the clock alone would seldom hit one. */
static void await_moment(trial *t, int watcher, pid_t child)
{
    if (t->kills % 3 == 0) {
        const int64_t nanoseconds = (int64_t)(1e9 * rng_uniform(&t->random, 0, t->seconds));
        nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
    } else if (t->kills % 3 == 1) {
        await_changes(watcher, child, "next.",
                      rng_between(&t->random, 1, 4 * (int64_t)CHECKPOINTS));
    } else {
        await_changes(watcher, child, "", (int64_t)1 << rng_below(&t->random, 7));
    }
}

static bool holds(const char *folder, const char *prefix)
{
    char pattern[PATH_MAX];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/%s*", folder, prefix);
    const bool any = glob(pattern, 0, NULL, &found) == 0;
    globfree(&found);
    return any;
}

static void start_and_kill(trial *t, const char *words)
{
    const file_path run = path_in(t->folder, "run");
    const int watcher = inotify_init1(IN_CLOEXEC);
    assert_true(inotify_add_watch(watcher, run.text, IN_CREATE | IN_MOVE | IN_DELETE) >= 0);
    const pid_t child = plait_start(t->folder, words);
    await_moment(t, watcher, child);
    int status;
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    close(watcher);
    assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    t->kills += status != 0;
    t->early += !file_exists(run.text, WEIGHTS);
    t->in_saves += holds(run.text, "next.");
}

static command_line in_full(const trial *t, const char *ending_words)
{
    command_line line;
    snprintf(line.text, sizeof line.text, "%s %s", t->words, ending_words);
    return line;
}

/* A process that died before it wrote anything has left nothing to say what it was to do. */
static command_line resuming(trial *t)
{
    const file_path run = path_in(t->folder, "run");
    const bool known =
        file_exists(run.text, "config.yaml") || file_exists(run.text, "pending.yaml");
    return known && rng_chance(&t->random, 0.7) ? (command_line){"train --resume --out run"}
                                                : in_full(t, "--resume --out run");
}

static void assert_survives_kills(const char *folder, const char *words, int kills)
{
    trial t = {folder, words, .random = {strlen(words)}};
    const file_path run = path_in(folder, "run");
    assert_int_equal(plait(folder, in_full(&t, "--out warm").text).code, 0);
    const double start = seconds_now();
    assert_int_equal(plait(folder, in_full(&t, "--out whole").text).code, 0);
    t.seconds = seconds_now() - start;

    while (t.kills < kills) {
        assert_int_equal(mkdir(run.text, 0700), 0);
        start_and_kill(&t, in_full(&t, "--out run").text);
        if (rng_chance(&t.random, 0.3))
            start_and_kill(&t, resuming(&t).text);
        const ending end = plait(folder, resuming(&t).text);
        if (end.code != 0 || strstr(end.err, "checkpoint"))
            fail_with("resuming exited with %d:\n%s", end.code, end.err);
        assert_same_run(folder, "run", "whole");
        assert_false(holds(run.text, "next.") || holds(run.text, "*.tmp") ||
                     holds(run.text, "pending"));
        remove_folder(run.text);
    }
    print_message("%d kills: %d before the first checkpoint, %d inside a save\n", t.kills, t.early,
                  t.in_saves);
}

static void a_queue_and_accumulated_gradients_survive(void **state)
{
    assert_survives_kills(*state,
                          "train moco" TINY "queue=10 accumulate=3 device=cpu monitor=false",
                          sample_or_soak(9, 50));
}

static void a_centre_and_the_epochs_figures_survive(void **state)
{
    assert_survives_kills(*state, "train dino" TINY "prototypes=6 local_views=0 device=reference",
                          sample_or_soak(3, 50));
}

static void clusters_and_their_sampling_survive(void **state)
{
    assert_survives_kills(*state,
                          "train deepcluster" TINY
                          "clusters=3 cluster_every=2 device=reference monitor=false",
                          sample_or_soak(3, 50));
}

static void a_classifiers_accuracy_is_logged_once(void **state)
{
    assert_survives_kills(*state, "train supervised" TINY "device=reference monitor=false",
                          sample_or_soak(3, 50));
}

static void merges_and_the_drawn_captions_survive(void **state)
{
    put_text(*state, "merges", "t h\n");
    put_text(*state, "templates", "{}\na{}\nth{}\n");
    assert_survives_kills(*state,
                          "train clip" TINY
                          "merges=merges templates=templates context=5 text_width=4 "
                          "text_depth=1 accumulate=3 device=reference monitor=false",
                          sample_or_soak(3, 50));
}

int main(void)
{
    compile_quickly();
    const struct CMUnitTest tests[] = {
        toy_test(a_queue_and_accumulated_gradients_survive),
        toy_test(a_centre_and_the_epochs_figures_survive),
        toy_test(clusters_and_their_sampling_survive),
        toy_test(a_classifiers_accuracy_is_logged_once),
        toy_test(merges_and_the_drawn_captions_survive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
