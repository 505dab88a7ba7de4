/* What a run says of itself: each epoch's figures, warnings, and report.html. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/train/runs.h"
#include "tests/train/samples.h"

#define TINY " backbone=mlp embed_dim=8 depth=1 hidden=8 projection=8 batch=8 threads=1 "
#define SLOWLY TINY "device=reference "
#define TOY "train simclr --data . --limit 32" SLOWLY

/* The lines of a run's epochs. */
static json_t *epochs_of(const char *folder, const char *run)
{
    json_t *lines = all_metrics_of(folder, run);
    for (size_t i = json_array_size(lines); i--;)
        if (!json_object_get(json_array_get(lines, i), "data_wait"))
            json_array_remove(lines, i);
    return lines;
}

static double last_figure(const char *folder, const char *run, const char *name)
{
    json_t *lines = epochs_of(folder, run);
    const double figure = number_at(json_array_get(lines, json_array_size(lines) - 1), name);
    json_decref(lines);
    return figure;
}

/* It lasts until the next call. */
static const char *report_of(const char *folder, const char *run)
{
    static char *page;
    free(page);
    page = get_file(path_in(folder, run).text, "report.html", NULL);
    assert_contains(page, "</html>");
    return page;
}

static void each_epoch_is_measured_and_the_weights_do_not_notice(void **folder)
{
#define COMPILED "train byol --data ." TINY "device=cpu --steps 30 "
    const char *out = plait_succeeds(*folder, COMPILED "--eval-data . --out a");
    assert_int_equal(occurrences(out, "  kNN "), 3);
    assert_int_equal(occurrences(out, "% waiting for data\n"), 3);
    json_t *lines = epochs_of(*folder, "a");
    for (size_t i = 0; i < 3; i++) {
        const json_t *line = json_array_get(lines, i);
        assert_int_equal(number_at(line, "step"), i < 2 ? 12 * (i + 1) : 30);
        assert_int_equal(number_at(line, "epoch"), i + 1);
        assert_near(number_at(line, "spread"), 0.19, 0.17);
        assert_near(number_at(line, "effective_rank"), 5, 3);
        assert_near(number_at(line, "alignment"), 1, 0.99);
        assert_near(number_at(line, "uniformity"), -2, 1.99);
        assert_in_range(number_at(line, "knn"), 60, 100);
        assert_true(number_at(line, "images_per_second") > 0);
    }
    json_decref(lines);
    const char *page = report_of(*folder, "a");
    assert_contains(page, "data-series=\"knn\" data-readings=3>");
    assert_contains(page, "Measured over 29 steps");

    assert_null(strstr(plait_succeeds(*folder, COMPILED "monitor=false --out b"), "spread"));
    assert_true(same_weights(*folder, "a", "b"));
    assert_true(last_figure(*folder, "b", "images_per_second") > 0);
    assert_false(file_exists(*folder, "b/report.html"));
}

static void on_a_gpu_the_weights_do_not_notice_either(void **folder)
{
    assert_int_equal(use_simulator(folder), 0);
#define SIMULATED "train byol --data ." TINY "device=cuda crop=4 --limit 16 "
    plait_succeeds(*folder, SIMULATED "--out a --steps 5");
    plait_succeeds(*folder, SIMULATED "--out b --steps 5 monitor=false");
    plait_succeeds(*folder, SIMULATED "--out c --steps 3 --trace t.json");
    unsetenv("LD_LIBRARY_PATH");
    assert_true(same_weights(*folder, "a", "b"));
    assert_true(last_figure(*folder, "a", "spread") > 0);
    assert_contains(report_of(*folder, "a"), "the shares are modelled");
    assert_contains(report_of(*folder, "c"), "Measured over 2 steps");
}

static void many_tiny_epochs_are_taken_together(void **folder)
{
    plait_succeeds(*folder, "train byol --data ." TINY "device=cpu --limit 8 --epochs 3001 lr=1e-5 "
                            "--log-every 1 --out a");
    json_t *lines = epochs_of(*folder, "a");
    assert_int_equal(json_array_size(lines), 101);
    json_decref(lines);
    assert_true(last_figure(*folder, "a", "epoch") == 3001);
    const char *page = report_of(*folder, "a");
    assert_contains(page, "data-series=\"loss\" data-readings=3001>");
    assert_true(strlen(page) < 200000);
}

static void collapse_is_said_in_plain_words(void **folder)
{
    static const uint8_t blank[16 * 4 * 4];
    put_idx(*folder, "blank", PLAIT_SHAPE(16, 4, 4), blank);
    ending end = plait(*folder, "train byol --data blank" SLOWLY "--epochs 4 --out a");
    assert_int_equal(end.code, 0);
    assert_int_equal(occurrences(end.err, "every image nearly the same features"), 2);
    assert_contains(end.err, "  - the images are blank");
    assert_contains(report_of(*folder, "a"), "Training has collapsed");

    end = plait(*folder, TOY "temperature=1e6 --steps 20 --out b");
    assert_contains(end.err, "The loss is stuck at 2.7081, that of guessing among 15 choices");
    assert_contains(end.err, "  - temperature, 1e+06, is too high");
    char *metrics = get_file(*folder, "b/metrics.jsonl", NULL);
    assert_int_equal(occurrences(metrics, "\"collapse\": \"stuck\""), 1);
    free(metrics);
}

static void a_slow_source_raises_the_share_of_waiting(void **folder)
{
    for (char name[] = "d/a.png"; name[2] < 'a' + 8; name[2]++)
        put_numbered(*folder, name, 1000, 1000, name[2]);
#define QUICK TINY "device=cpu size=12 channels=1 --steps 2 monitor=false "
    plait_succeeds(*folder, "train byol --data . --limit 8" QUICK "--out quick");
    plait_succeeds(*folder, "train byol --data d" QUICK "--out slow");
    const double slow = last_figure(*folder, "slow", "data_wait");
    assert_true(slow <= 1 && slow > 0.5 && slow > last_figure(*folder, "quick", "data_wait"));
}

static void the_report_needs_nothing_outside_it_and_names_stay_text(void **folder)
{
    put_numbered(*folder, "d/<script>x/\"><img src=x onerror=y>.png", 8, 8, 0);
    put_numbered(*folder, "d/<script>x/new\nline'.png", 8, 8, 80);
    put_numbered(*folder, "d/caf\xe9/&amp;.png", 8, 8, 160);
    put_numbered(*folder, "d/caf\xe9/猫.png", 8, 8, 240);
    plait_succeeds(*folder, "train simclr --data d backbone=mlp embed_dim=8 hidden=8 batch=4 "
                            "device=reference epochs=1 --out <u>run");
    const char *page = report_of(*folder, "<u>run");
    assert_contains(page, "&#60;script&#62;x/&#34;&#62;&#60;img src=x onerror=y&#62;.png");
    assert_contains(page, "new\\x0aline&#39;.png");
    assert_contains(page, "caf\\xe9/&#38;amp;.png (caf\\xe9)");
    assert_contains(page, "猫.png");
    assert_int_equal(occurrences(page, "<script") + occurrences(page, "<img") +
                         occurrences(page, "<u>") + occurrences(page, "\xe9/") +
                         occurrences(page, "://") + occurrences(page, "could not be made"),
                     0);
    assert_int_equal(occurrences(page, "url("), occurrences(page, "url(data:"));
    assert_int_equal(occurrences(page, "href="),
                     occurrences(page, "href=#") + occurrences(page, "href=\"data:"));
    assert_int_equal(occurrences(page, "<h2>"), 7);
    assert_contains(page, "the shares are modelled");
}

static void a_report_that_cannot_be_written_does_not_end_the_run(void **folder)
{
    plait_succeeds(*folder, TOY "--steps 4 monitor=false --out a");
    assert_int_equal(mkdir(path_in(*folder, "a/report.html").text, 0777), 0);
    const ending end = plait(*folder, "train --resume --out a monitor=true");
    assert_int_equal(end.code, 0);
    assert_int_equal(occurrences(end.err, "the report is not up to date: cannot write"), 1);
}

static void a_resumed_run_has_whole_curves_and_the_same_figures(void **folder)
{
#define LONG TOY "--steps 12 log_every=1 checkpoint_every=9 --eval-data . "
    plait_succeeds(*folder, LONG "--out whole");
    plait_succeeds(*folder, LONG "--out a");
    assert_int_equal(rename(path_in(*folder, "a/previous.safetensors").text,
                            path_in(*folder, "a/" WEIGHTS).text),
                     0);
    assert_int_equal(occurrences(plait_succeeds(*folder, "train --resume --out a"), "spread"), 1);
    assert_same_run(*folder, "a", "whole");
    for (int again = 0; again < 2; again++) { /* the second time there is nothing left to do */
        const char *page = report_of(*folder, "a");
        assert_contains(page, "data-series=\"loss\" data-readings=12>");
        assert_contains(page, "data-series=\"spread\" data-readings=3>");
        assert_contains(page, "Map of the features");
        plait_succeeds(*folder, "train --resume --out a");
    }
}

static void the_report_says_how_the_run_is(void **folder)
{
    const pid_t child = plait_start(*folder, TOY "--steps 1000000 log_every=1 --out a");
    for (int i = 0; i < 6000 && !file_exists(*folder, "a/report.html"); i++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    kill(child, SIGSTOP);
    const bool running = strstr(report_of(*folder, "a"), "<b>running</b>");
    kill(child, SIGTERM);
    kill(child, SIGCONT);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(running);
    assert_contains(report_of(*folder, "a"), "<b>stopped</b>");

    plait_fails(*folder, TOY "--steps 3 lr=1e300 weight_decay=0 --out b", 1, "NON_FINITE");
    assert_contains(report_of(*folder, "b"), "<h2>The run failed</h2><p>the loss of step");
}

static void bad_eval_data_is_found_before_the_run_starts(void **folder)
{
    plait_fails(*folder, TOY "--eval-data absent --out a", 1, "eval_data: ");
    plait_fails(*folder, TOY "--eval-data . monitor=false --out a", 2, "needs monitor=true");
    assert_false(file_exists(*folder, "a/config.yaml"));
}

int main(void)
{
    compile_quickly();
    const struct CMUnitTest tests[] = {
        toy_test(each_epoch_is_measured_and_the_weights_do_not_notice),
        toy_test(on_a_gpu_the_weights_do_not_notice_either),
        toy_test(many_tiny_epochs_are_taken_together),
        toy_test(collapse_is_said_in_plain_words),
        toy_test(a_slow_source_raises_the_share_of_waiting),
        folder_test(the_report_needs_nothing_outside_it_and_names_stay_text),
        toy_test(a_report_that_cannot_be_written_does_not_end_the_run),
        toy_test(a_resumed_run_has_whole_curves_and_the_same_figures),
        toy_test(the_report_says_how_the_run_is),
        toy_test(bad_eval_data_is_found_before_the_run_starts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
