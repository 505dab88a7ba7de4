/* Checkpoints, --resume, and what keeps a run's folder from harm. test_kill.c has SIGKILL. */
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "plait/store.h"
#include "tests/train/files.h"
#include "tests/train/runs.h"
#include "train/data/loader.h"
#include "train/support.h"

#define PREVIOUS "previous.safetensors"
#define ANYWHERE                                                                                   \
    " --data . backbone=mlp embed_dim=8 depth=1 hidden=8 projection=4 crop=4 --limit 24 --batch "  \
    "4 "                                                                                           \
    "log_every=1 monitor=false precision=f32 "
#define MOCO "train moco" ANYWHERE "queue=10 device=reference "
/* Its previous checkpoint is that of step 7. */
#define RUN MOCO "--steps 9 checkpoint_every=7 "
#define ENDLESS MOCO "--steps 1000000000 "
#define RESUME "train --resume --out a "

static void copy_file(const char *folder, const char *name, const char *new_folder,
                      const char *new_name)
{
    size_t count;
    char *bytes = get_file(folder, name, &count);
    put_bytes(new_folder, new_name, bytes, count);
    free(bytes);
}

/* Replaces the first `old` in a file by `new`, which is as long. */
static void edit_file(const char *folder, const char *name, const char *old, const char *new)
{
    size_t count;
    char *bytes = get_file(folder, name, &count);
    char *found = memmem(bytes, count, old, strlen(old));
    if (!found)
        fail_with("%s lacks %s", name, old);
    for (size_t i = 0; old[i]; i++)
        found[i] = new[i];
    put_bytes(folder, name, bytes, count);
    free(bytes);
}

static void flip_last_weight(const char *folder, const char *name)
{
    size_t count;
    char *bytes = get_file(folder, name, &count);
    bytes[count - 3] ^= 1;
    put_bytes(folder, name, bytes, count);
    free(bytes);
}

/* Two checkpoints have the same bits in every tensor whose name matches `pattern`. */
static void assert_same_tensors(const char *folder, const char *name, const char *other_name,
                                const char *pattern)
{
    plait_store *store = loaded(folder, name), *other = loaded(folder, other_name);
    int compared = 0;
    for (size_t i = 0; i < plait_store_count(store); i++) {
        const char *tensor = plait_store_name(store, i);
        char values[2][8192];
        plait_dtype dtype;
        plait_shape shape;
        if (fnmatch(pattern, tensor, FNM_EXTMATCH) != 0)
            continue;
        assert_ok(plait_store_describe(store, tensor, &dtype, &shape));
        const size_t bytes = (size_t)plait_shape_count(shape) * plait_dtype_size(dtype);
        assert_in_range(bytes, 1, sizeof *values);
        assert_ok(plait_store_read(store, tensor, values[0], bytes));
        assert_ok(plait_store_read(other, tensor, values[1], bytes));
        if (memcmp(values[0], values[1], bytes) != 0)
            fail_with("%s differs", tensor);
        compared++;
    }
    assert_true(compared > 0);
    plait_store_free(store);
    plait_store_free(other);
}

/* Leaves the run `a` as if it had died just before its last checkpoint, and `whole` beside it. */
static void interrupt(const char *folder)
{
    plait_succeeds(folder, RUN "--out whole");
    plait_succeeds(folder, RUN "--out a");
    move_file(folder, "a/" PREVIOUS, "a/" WEIGHTS);
    assert_int_equal(saved_steps(folder, "a"), 7);
}

/* ---- Resuming ---- */

static void the_folder_alone_resumes_a_run_from_anywhere(void **state)
{
    interrupt(*state);
    assert_contains(plait_succeeds(path_in(*state, "whole").text, "train --resume --out ../a"),
                    "resuming after step 7\nstep 8/9 ");
    assert_same_run(*state, "a", "whole");
    assert_contains(plait_succeeds(*state, RUN "--out a --resume"), "has taken all its steps");
    assert_same_run(*state, "a", "whole");
    assert_true(same_file(path_in(*state, "a").text, path_in(*state, "whole").text, PREVIOUS));
}

static void a_run_with_no_checkpoint_starts_again(void **state)
{
    plait_fails(*state, RESUME, 1, "there is no run to resume");
    assert_false(file_exists(*state, "a"));
    assert_contains(plait_succeeds(*state, RUN "--out whole --resume"), "no checkpoint yet");
    plait_succeeds(*state, RUN "--out a");
    move_file(*state, "a/" WEIGHTS, "gone");
    move_file(*state, "a/" PREVIOUS, "gone");
    plait_fails(*state, RUN "--out a", 1, "a already holds a run; continue it with --resume");
    assert_contains(plait_succeeds(*state, RESUME), "no checkpoint yet");
    assert_same_run(*state, "a", "whole");
}

static void a_torn_line_is_dropped(void **state)
{
    interrupt(*state);
    char *text = get_file(*state, "a/metrics.jsonl", NULL);
    strstr(text, "{\"step\": 8")[strlen("{\"step\": 8, \"ep")] = '\0';
    put_text(*state, "a/metrics.jsonl", text);
    free(text);
    plait_succeeds(*state, RESUME);
    assert_same_run(*state, "a", "whole");
}

static void changed_settings_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {RESUME "temperature=7 seed=3", "seed was 0 and is now 3; temperature was "},
        {RESUME "byol", "method was moco and is now byol"},
        {RESUME "queue=12", "queue was 10 and is now 12"},
        {RESUME "precision=f64", "precision was f32 and is now f64"},
        {RESUME "--steps 10", "steps was 9 and is now 10"},
        {RESUME "--epochs 2", "steps was 9 and is now 12"},
        {RESUME "warmup_steps=2", "warmup_steps was 0 and is now 2"},
        {RESUME "--limit 20", "limit was 24 and is now 20"},
        {RESUME "--init whole/" WEIGHTS, "init was not set and is now /"},
        {RESUME "--force", "not both"},
    };
    interrupt(*state);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        plait_fails(*state, cases[i][0], 2, cases[i][1]);
    edit_file(*state, "a/config.yaml", "hidden: 8", "hidden: 9");
    plait_fails(*state, RESUME, 2,
                "cannot resume a with other settings: hidden was 8 and is now 9");
    edit_file(*state, "a/config.yaml", "hidden: 9", "hidden: 8");

    const ending end = plait(*state, RESUME "queue=1e1 threads=3 checkpoint_every=1 fuse=false");
    assert_contains(end.err, "warning: fuse was true and is now false");
    assert_same_run(*state, "a", "whole");
}

static void data_may_move_but_not_change(void **state)
{
    uint8_t pixels[25][TOY_SIDE][TOY_SIDE] = {{{0}}};
    interrupt(*state);
    put_idx(*state, "few", PLAIT_SHAPE(20, TOY_SIDE, TOY_SIDE), **pixels);
    put_idx(*state, "black", PLAIT_SHAPE(25, TOY_SIDE, TOY_SIDE), **pixels);
    plait_fails(*state, RESUME "--data few", 2, "other data: it had 24 images, and few has 20");
    plait_fails(*state, RESUME "--data black", 2, "other data: black has as many images, but");

    const file_path moved = path_in(*state, "moved");
    assert_ok(make_folder(moved.text));
    put_toy_set(moved.text);
    plait_succeeds(*state, RESUME "--data moved");
    assert_same_run(*state, "a", "whole");
}

static void a_run_needs_its_first_weights_no_more(void **state)
{
    plait_succeeds(*state, MOCO "--steps 0 seed=1 --out first");
    plait_succeeds(*state, RUN "--init first/" WEIGHTS " --out whole");
    plait_succeeds(*state, RUN "--init first/" WEIGHTS " --out a");
    move_file(*state, "a/" PREVIOUS, "a/" WEIGHTS);
    move_file(*state, "first", "gone");
    plait_succeeds(*state, RESUME);
    assert_same_run(*state, "a", "whole");
}

/* Most have some state of their own, or work to do before an epoch. */
static void every_method_resumes_within_an_epoch(void **state)
{
    for (size_t i = 0; plait_method_name(i); i++) {
        const char *method = plait_method_name(i);
        char words[512];
        plait_recipe usual = {.size = sizeof usual};
        assert_ok(plait_recipe_defaults(method, NULL, NULL, &usual));
        const bool swin = strstr(usual.backbone, "swin"), vit = strstr(usual.backbone, "vit");
        snprintf(words, sizeof words,
                 "train %s --data . --limit 8 --batch 2 embed_dim=4 depth=1 heads=1 hidden=4 "
                 "projection=4 %s %s --steps 5 log_every=1 checkpoint_every=3 monitor=false "
                 "device=reference --out whole --force",
                 method,
                 swin  ? "patch=2"
                 : vit ? "patch=3"
                       : "crop=4",
                 strcmp(method, "beit") == 0 ? "codes=3"
                 : strcmp(method, "clip") == 0
                     ? "templates={} context=3 text_width=4 text_depth=1 text_heads=1"
                     : "");
        plait_succeeds(*state, words);
        assert_ok(make_folder(path_in(*state, "a").text));
        copy_file(*state, "whole/config.yaml", *state, "a/config.yaml");
        copy_file(*state, "whole/metrics.jsonl", *state, "a/metrics.jsonl");
        copy_file(*state, "whole/" PREVIOUS, *state, "a/" WEIGHTS);
        assert_contains(plait_succeeds(*state, RESUME), "resuming after step 3");
        assert_same_run(*state, "a", "whole");
    }
}

/* ---- The other back end ---- */

static void a_gpu_resumes_bit_for_bit_and_trades_checkpoints_with_the_cpu(void **state)
{
    plait_succeeds(*state, RUN "accumulate=7 device=cuda --out whole");
    plait_succeeds(*state, RUN "accumulate=7 device=cuda --out a");
    copy_file(*state, "a/" PREVIOUS, *state, "seventh");
    move_file(*state, "a/" PREVIOUS, "a/" WEIGHTS);
    assert_contains(plait_succeeds(*state, RESUME), " on cuda:0");
    assert_same_run(*state, "a", "whole");

    /* No update follows step 7, so what was loaded is saved again. */
    const double last = loss_of(*state, "whole", 8);
    copy_file(*state, "seventh", *state, "a/" WEIGHTS);
    assert_contains(plait_succeeds(*state, RESUME "device=cpu checkpoint_every=8"), " on cpu");
    assert_near(loss_of(*state, "a", 8), last, 1e-4);
    move_file(*state, "a/" PREVIOUS, "a/" WEIGHTS);
    assert_contains(plait_succeeds(*state, RESUME "device=cuda"), "after step 8");
    assert_near(loss_of(*state, "a", 8), last, 1e-4);
    assert_same_tensors(*state, "a/" WEIGHTS, "seventh", "*.@(weight|bias|exp_avg*)");
}

/* ---- Damage ---- */

static void a_damaged_checkpoint_gives_way_to_the_previous(void **state)
{
    plait_succeeds(*state, RUN "--out whole");
    plait_succeeds(*state, RUN "--out a");
    for (int damage = 0; damage < 3; damage++) {
        if (damage == 0)
            flip_last_weight(*state, "a/" WEIGHTS);
        else if (damage == 1)
            assert_int_equal(truncate(path_in(*state, "a/" WEIGHTS).text, 100), 0);
        else
            move_file(*state, "a/" WEIGHTS, "gone");
        const ending end = plait(*state, RESUME);
        assert_contains(end.err, damage == 0   ? "checksum"
                                 : damage == 1 ? "cut off"
                                               : "No such file");
        assert_contains(end.err, "Going back to the previous checkpoint, of step 7");
        assert_same_run(*state, "a", "whole");
    }
    assert_true(file_exists(*state, "a/damaged.safetensors"));

    flip_last_weight(*state, "a/" WEIGHTS);
    plait_fails(*state, "eval a --data .", 1, "FORMAT: a/" WEIGHTS " is damaged");
    flip_last_weight(*state, "a/" PREVIOUS);
    plait_fails(*state, RESUME, 1, "a/" PREVIOUS " is damaged");
    move_file(*state, "a/" PREVIOUS, "gone");
    plait_fails(*state, RESUME, 1, "There is no earlier checkpoint. Restore a copy");
}

static void a_newer_format_is_refused_and_left_alone(void **state)
{
    plait_succeeds(*state, RUN "--out a");
    edit_file(*state, "a/" WEIGHTS, "\"plait.format\":\"1\"", "\"plait.format\":\"2\"");
    put_text(*state, "a/config.yaml", "a_key_of_the_future: 1\n");
    plait_fails(*state, RESUME, 1, "plait: VERSION: a/" WEIGHTS " is in Plait's format 2");
    assert_true(file_exists(*state, "a/" PREVIOUS));
}

static void an_export_is_no_checkpoint(void **state)
{
    plait_succeeds(*state, MOCO "--steps 0 --out a");
    plait_succeeds(*state, "export a --out out");
    move_file(*state, "out", "a/" WEIGHTS);
    plait_fails(*state, RESUME, 1, "is no checkpoint");
}

/* The limit stands in for a full disk: a write stops part of the way. */
static ending with_room_for(const char *folder, rlim_t bytes, const char *words)
{
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, usual.rlim_max}), 0);
    const pid_t child = plait_start(folder, words);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    return plait_wait(folder, words, child);
}

static void a_full_disk_leaves_the_last_checkpoint(void **state)
{
    interrupt(*state);
    const ending end = with_room_for(*state, 3000, RESUME);
    assert_int_equal(end.code, 1);
    assert_contains(end.err, "IO: cannot write a/next.safetensors: File too large. The checkpoint "
                             "of step 7 is kept; once the cause is mended, to continue: plait "
                             "train --resume --out a");
    assert_int_equal(saved_steps(*state, "a"), 7);
    plait_succeeds(*state, RESUME);
    assert_same_run(*state, "a", "whole");
}

static void no_checkpoint_passes_a_line_that_could_not_be_written(void **state)
{
    plait_succeeds(*state, MOCO "--steps 400 checkpoint_every=100 --out whole");
    size_t weights, metrics;
    free(get_file(*state, "whole/" WEIGHTS, &weights));
    free(get_file(*state, "whole/metrics.jsonl", &metrics));
    assert_true(weights < metrics - 500);
    /* The progress lines would fill their file first. */
    assert_int_equal(unlink(path_in(*state, "stdout").text), 0);
    assert_int_equal(symlink("/dev/null", path_in(*state, "stdout").text), 0);
    const ending end =
        with_room_for(*state, metrics - 500, MOCO "--steps 400 checkpoint_every=100 --out a");
    assert_contains(end.err,
                    "cannot write a/metrics.jsonl: File too large. The checkpoint of step 300");
    plait_succeeds(*state, RESUME);
    assert_same_run(*state, "a", "whole");
}

/* ---- Signals, and a second process ---- */

static void await_lines(const char *folder, const char *name, off_t bytes)
{
    struct stat about;
    const double deadline = seconds_now() + 120;
    while (stat(path_in(folder, name).text, &about) != 0 || about.st_size < bytes) {
        assert_true(seconds_now() < deadline);
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
}

static void a_signal_saves_the_step_that_was_reached(void **state)
{
    static const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        const char *words = i ? ENDLESS "device=cuda --out it's" : ENDLESS "--out a";
        const char *run = i ? "it's" : "a";
        const pid_t child = plait_start(*state, words);
        await_lines(path_in(*state, run).text, "metrics.jsonl", 200);
        kill(child, signals[i]);
        kill(child, signals[i]); /* as timeout(1) does */
        const ending end = plait_wait(*state, words, child);
        assert_int_equal(end.code, 128 + signals[i]);
        assert_contains(end.err,
                        i ? "CANCELLED: stopped by SIGTERM" : "CANCELLED: stopped by SIGINT");
        assert_contains(end.err, i ? "--resume --out 'it'\\''s'\n" : "--resume --out a\n");
        json_t *lines = metrics_of(*state, run);
        assert_int_equal(saved_steps(*state, run), json_array_size(lines));
        json_decref(lines);
    }
}

static void two_processes_cannot_share_a_folder(void **state)
{
    const pid_t holder = plait_start(*state, ENDLESS "--out a");
    await_lines(*state, "a/metrics.jsonl", 1);
    kill(holder, SIGSTOP);
    char expected[64];
    snprintf(expected, sizeof expected, "a is in use by process %ld", (long)holder);
    const bool resuming = strstr(plait(*state, RESUME).err, expected);
    const bool forcing = strstr(plait(*state, RUN "--out a --force").err, expected);
    kill(holder, SIGKILL);
    assert_int_equal(waitpid(holder, NULL, 0), holder);
    assert_true(resuming && forcing);
    plait_succeeds(*state, RUN "--out a --force");
    assert_false(file_exists(*state, "a/.lock"));
}

/* ---- NaN ---- */

static void whiten_fifth_batch(const char *path, uint8_t pixels[][TOY_SIDE][TOY_SIDE])
{
    dataset *set;
    loader *batches;
    assert_ok(dataset_open(path, &(dataset_options){0}, &set));
    assert_ok(loader_open(set, 4, 0, &batches));
    const int64_t *order = loader_shuffle(batches, 0);
    for (int i = 16; i < 20; i++)
        memset(pixels[order[i]], 255, sizeof *pixels);
    loader_close(batches);
    dataset_free(set);
}

/* The images are black but for the fifth batch, which overflows with so small a std. The
 * step that a GPU has queued behind it would be finite. */
static void a_late_nan_keeps_the_last_good_state_and_is_traced(void **state)
{
#define FRAGILE "train moco" ANYWHERE "queue=10 --steps 6 mean=0 std=3e-39 --config c.yaml --force "
    uint8_t pixels[24][TOY_SIDE][TOY_SIDE] = {{{0}}};
    put_idx(*state, "clean", PLAIT_SHAPE(24, TOY_SIDE, TOY_SIDE), **pixels);
    whiten_fifth_batch(path_in(*state, "clean").text, pixels);
    put_idx(*state, "bad", PLAIT_SHAPE(24, TOY_SIDE, TOY_SIDE), **pixels);
    for (int gpu = 0; gpu < 2; gpu++) {
        put_text(*state, "c.yaml", gpu ? "device: cuda" : "device: cpu");
        plait_succeeds(*state, FRAGILE "--data clean checkpoint_every=4 --out whole");
        const ending end = plait(*state, FRAGILE "--data bad checkpoint_every=3 --out a");
        assert_int_equal(end.code, 1);
        assert_contains(
            end.err,
            "NON_FINITE: the loss of step 5 is NaN; the first NaN comes from online.encoder.");
        assert_contains(end.err, "The checkpoint of step 5 is kept; it has the last good weights");
        assert_same_tensors(*state, "a/" WEIGHTS, "whole/" PREVIOUS, "!(step)");
        assert_true(file_exists(*state, "a/" PREVIOUS));

        plait_succeeds(*state, RESUME);
        json_t *lines = metrics_of(*state, "a");
        assert_int_equal(json_array_size(lines), 6);
        assert_true(json_is_null(json_object_get(json_array_get(lines, 4), "loss")));
        json_decref(lines);
    }
}

/* The first update overflows, under a finite loss. */
static void spoiled_weights_are_never_saved(void **state)
{
    const ending end = plait(*state, RUN "optimizer=sgd lr=1e300 checkpoint_every=1 --out a");
    assert_int_equal(end.code, 1);
    assert_contains(end.err, "spoiled the weights, which are not saved (online.");
    assert_contains(end.err, "check_gradients=true");
    assert_false(file_exists(*state, "a/" WEIGHTS));
}

/* A variance overflows, which normalises all to zero under a finite loss. */
static void spoiled_statistics_are_never_saved(void **state)
{
    plait_fails(*state, RUN "mean=0 std=1e-25 --out a", 1, "running_var is not finite");
    assert_false(file_exists(*state, "a/" WEIGHTS));
}

/* ---- Format 1 ---- */

/* It holds step 4 of 8, as the first release wrote it. Never write it again. */
static void a_checkpoint_of_format_1_is_resumed(void **state)
{
    static const char *const files[] = {"config.yaml", "metrics.jsonl", WEIGHTS};
    const file_path run = path_in(*state, "a");
    assert_ok(make_folder(run.text));
    for (size_t i = 0; i < COUNT_OF(files); i++)
        copy_file("tests/train/format-1", files[i], run.text, files[i]);
    copy_file("tests/train/format-1", "images.npy", *state, "images.npy");
    plait_succeeds(*state, "train --config a/config.yaml --out whole");
    assert_contains(plait_succeeds(*state, RESUME), "resuming after step 4");
    for (size_t step = 0; step < 8; step++)
        assert_near(loss_of(*state, "a", step), loss_of(*state, "whole", step), 1e-5);
}

int main(void)
{
    compile_quickly();
    const struct CMUnitTest tests[] = {
        toy_test(the_folder_alone_resumes_a_run_from_anywhere),
        toy_test(a_run_with_no_checkpoint_starts_again),
        toy_test(a_torn_line_is_dropped),
        toy_test(changed_settings_are_refused_by_name),
        toy_test(data_may_move_but_not_change),
        toy_test(a_run_needs_its_first_weights_no_more),
        toy_test(every_method_resumes_within_an_epoch),
        toy_test(a_gpu_resumes_bit_for_bit_and_trades_checkpoints_with_the_cpu),
        toy_test(a_damaged_checkpoint_gives_way_to_the_previous),
        toy_test(a_newer_format_is_refused_and_left_alone),
        toy_test(an_export_is_no_checkpoint),
        toy_test(a_full_disk_leaves_the_last_checkpoint),
        toy_test(no_checkpoint_passes_a_line_that_could_not_be_written),
        toy_test(a_signal_saves_the_step_that_was_reached),
        toy_test(two_processes_cannot_share_a_folder),
        toy_test(a_late_nan_keeps_the_last_good_state_and_is_traced),
        toy_test(spoiled_weights_are_never_saved),
        toy_test(spoiled_statistics_are_never_saved),
        folder_test(a_checkpoint_of_format_1_is_resumed),
    };
    return cmocka_run_group_tests(tests, use_simulator, NULL);
}
