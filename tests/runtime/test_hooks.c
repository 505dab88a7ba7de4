/* The log, progress, and cancelling. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/runtime/fixture.h"

typedef struct {
    char log[8192];
    const char *task;  /* the one to follow */
    int reports, stop; /* the report to cancel at, counting from 1 */
    int64_t done, total;
} listener;

static void note(void *context, plait_log_level level, const char *message)
{
    listener *l = context;
    const size_t length = strlen(l->log);
    (void)snprintf(l->log + length, sizeof l->log - length, "%s: %s\n",
                   level == PLAIT_LOG_WARNING ? "warning" : "info", message);
}

static bool follow(void *context, const char *task, int64_t done, int64_t total)
{
    listener *l = context;
    assert_true(!l->stop || l->reports < l->stop);
    if (strcmp(task, l->task) != 0)
        return true;
    assert_in_range(done, l->done, l->reports ? total : 0);
    l->done = done;
    l->total = total;
    return ++l->reports != l->stop;
}

#define LISTENING(l, ...)                                                                          \
    PLAIT_COMPILE(.hooks = PLAIT_HOOKS(.context = (l), .log = note, .progress = follow),           \
                  __VA_ARGS__)

static void assert_logs(const char *device, const char *words)
{
    listener l = {.task = "compile"};
    plait_store *store = new_store(0);
    plait_plan *plan;
    assert_ok(compile_tally(store, LISTENING(&l, .device = device, .threads = 1), &plan));
    assert_contains(l.log, words);
    assert_true(l.total > 0 && l.done == l.total);
    assert_near(step_tally(plan), 10, 0);
    plait_plan_free(plan);
    plait_store_free(store);
}

SANDBOXED(compiling_logs_the_device_the_cache_and_warnings)
{
    set_variable("PLAIT_CACHE_DIR", *state);
    assert_logs("cpu", "info: compiling the code with ");
    assert_logs("cpu", "info: found the code in the cache");
    assert_logs("cpu", "info: running on cpu (1 thread)");
    assert_logs("reference", "info: running on reference");
    write_whole(path_in(*state, "file").text, "", 0);
    set_variable("PLAIT_CACHE_DIR", path_in(*state, "file").text);
    assert_logs("cpu", "warning: generated code is not cached");
}

TEST(hooks_without_their_size_are_refused)
{
    plait_plan *plan;
    assert_status(compile_tally(NULL, PLAIT_COMPILE(.hooks = &(plait_hooks){0}), &plan),
                  PLAIT_E_ARGUMENT, "size");
}

/* ---- Cancelling the compiler ---- */

/* Cancels once the compiler's child has written to the pipe. */
static bool until_started(void *context, const char *task, int64_t done, int64_t total)
{
    (void)task, (void)done, (void)total;
    char byte;
    return read(*(const int *)context, &byte, 1) != 1;
}

SANDBOXED(cancelling_ends_the_compiler_and_its_children)
{
    const file_path compiler = path_in(*state, "cc"), scratch = path_in(*state, "tmp");
    assert_int_equal(mkdir(scratch.text, 0700), 0);
    assert_int_equal(mkfifo(path_in(*state, "cc.pipe").text, 0600), 0);
    int alive = open(path_in(*state, "cc.pipe").text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    write_script(compiler.text, "trap '' TERM\n(echo; sleep 100) > \"$0.pipe\"\nexit 1\n");
    set_variable("PLAIT_CC", compiler.text);
    set_variable("TMPDIR", scratch.text);

    plait_store *store = new_store(0);
    plait_plan *plan;
    const plait_hooks *hooks = PLAIT_HOOKS(.context = &alive, .progress = until_started);
    assert_status(compile_tally(store, PLAIT_COMPILE(.device = "cpu", .hooks = hooks), &plan),
                  PLAIT_E_CANCELLED, "compile was cancelled");
    struct pollfd closed = {.fd = alive};
    assert_int_equal(poll(&closed, 1, 50 * 1000), 1);
    assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    assert_int_equal(count_files(scratch.text, NULL), 0);
    assert_int_equal(plait_store_count(store), 1);
    close(alive);
    plait_store_free(store);
}

/* ---- Cancelling at each report in turn ---- */

enum { IMAGES = 1001, SIDE = 4, ROWS = 1100 };

static plait_status run(const char *task, plait_store *store, const plait_compile_options *compile)
{
    static uint8_t images[IMAGES * SIDE * SIDE];
    static float features[ROWS];
    static const int32_t labels[ROWS] = {1};
    for (size_t i = 0; i < sizeof images; i++)
        images[i] = (uint8_t)(i * i / 7);
    for (size_t i = 0; i < ROWS; i++)
        features[i] = (float)i;
    const plait_labelled train = {features, labels, ROWS, 1}, test = {features + 1, labels, 3, 1};
    plait_recipe r = {.size = sizeof r};
    assert_ok(plait_recipe_defaults("byol", "mlp", NULL, &r));
    r.height = r.width = SIDE;

    double accuracy;
    if (strcmp(task, "knn") == 0)
        return plait_knn(train, test, PLAIT_KNN(.compile = compile), &accuracy);
    if (strcmp(task, "probe") == 0)
        return plait_linear_probe(train, test, PLAIT_PROBE(.epochs = 2, .compile = compile),
                                  &accuracy);
    if (strcmp(task, "calibrate") == 0)
        return plait_recipe_calibrate(
            &r, store, PLAIT_IMAGE_SOURCE(.count = IMAGES, .pixels = images), compile);
    int64_t width;
    assert_ok(plait_recipe_width(&r, &width));
    float *rows = checked_calloc(IMAGES * (size_t)width, sizeof *rows);
    const plait_status status = plait_recipe_embed(
        &r, store, PLAIT_IMAGE_SOURCE(.count = IMAGES, .pixels = images), compile, rows);
    free(rows);
    return status;
}

TEST(every_long_call_can_be_cancelled_and_loses_nothing)
{
    const char *const tasks[] = {"compile", "knn", "probe", "embed", "calibrate"};
    plait_store *untouched = new_store(0), *store = new_store(0);
    assert_ok(run("embed", untouched, PLAIT_COMPILE(.device = "cpu")));
    assert_ok(run("embed", store, PLAIT_COMPILE(.device = "cpu")));
    for (size_t i = 0; i < sizeof tasks / sizeof *tasks; i++)
        for (int stop = 1;; stop++) {
            listener l = {.task = tasks[i], .stop = stop};
            const plait_status status = run(tasks[i], store, LISTENING(&l, .device = "cpu"));
            if (l.reports < stop) {
                assert_ok(status);
                assert_true(l.reports >= 3 && l.done == l.total);
                break;
            }
            assert_status(status, PLAIT_E_CANCELLED, tasks[i]);
            assert_stores_equal(store, untouched);
        }
    plait_store_free(store);
    plait_store_free(untouched);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(compiling_logs_the_device_the_cache_and_warnings),
        cmocka_unit_test(hooks_without_their_size_are_refused),
        sandboxed_test(cancelling_ends_the_compiler_and_its_children),
        cmocka_unit_test(every_long_call_can_be_cancelled_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
