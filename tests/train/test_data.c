/* The commands, on folders of images. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/train/pictures.h"
#include "tests/train/runs.h"
#include "tests/train/samples.h"
#include "train/data/fit.h"
#include "train/run.h"
#include "train/support.h"

#define TINY " --device reference backbone=mlp embed_dim=8 hidden=8 projection=4 "

/* Of two classes, dark red and bright red, in sizes from 4 x 5 to 6 x 8. */
static void put_photos(const char *folder, const char *part, int count)
{
    for (int i = 0; i < count; i++) {
        char name[64];
        snprintf(name, sizeof name, "%s/%s/%02d.png", part, i % 2 ? "bright" : "dark", i);
        put_numbered(folder, name, 4 + i % 3, 5 + i % 4, i % 2 ? 255 - i : i);
    }
}

static void one_bad_file_does_not_end_the_run(void **state)
{
    put_photos(*state, "d", 100);
    cut_file(path_in(*state, "d/dark/10.png"), 0);
    cut_file(path_in(*state, "d/bright/11.png"), 60);
    const ending e = plait(*state, "train byol --data d --out run batch=7 epochs=1" TINY);
    assert_int_equal(e.code, 0);
    assert_contains(e.err, "skipping dark/10.png of d: the file is empty");
    assert_contains(e.err, "skipping bright/11.png");
    assert_contains(e.out, "14 steps of 7 from 98 images");
    plait_fails(*state, "train byol --data d --out strict --strict" TINY, 1, "bright/11.png");
    assert_false(file_exists(*state, "strict/" WEIGHTS));
}

static void threads_change_no_bit(void **state)
{
    put_photos(*state, "d", 12);
    plait_succeeds(*state, "train byol --data d --out 1 threads=1 batch=4 epochs=2" TINY);
    plait_succeeds(*state, "train byol --data d --out 8 threads=8 batch=4 epochs=2" TINY);
    assert_int_equal(saved_steps(*state, "1"), 6);
    assert_true(same_weights(*state, "1", "8"));
}

static void a_classifier_learns_and_is_scored_on_mixed_sizes(void **state)
{
    put_photos(*state, "d/train", 16);
    put_photos(*state, "d/val", 6);
    assert_contains(plait_succeeds(*state, "train supervised --data d --out run steps=30 lr=0.03 "
                                           "augmentation=none" TINY),
                    "test accuracy 100.00%");
    assert_contains(plait_succeeds(*state, "eval run --data d --device reference"),
                    "linear 100.00%");

    /* Other data takes the run's channels and size. */
    put_toy_set(*state);
    plait_succeeds(*state, "eval run --data . --limit 8 --device reference");
}

static void methods_that_see_the_whole_set_stream_it(void **state)
{
    put_photos(*state, "d", 12);
    plait_succeeds(*state, "train deepcluster --data d --out a batch=4 epochs=2 clusters=2" TINY);
    plait_succeeds(*state,
                   "train beit --data d --out b steps=1 codes=2 depth=1 embed_dim=8 heads=1 "
                   "patch=9 crop=18 --device reference");
}

static void photographs_need_no_flags(void **state)
{
    for (int i = 0; i < 40; i++)
        put_jpeg(*state, (char[]){(char)('0' + i), '\0'},
                 (picture){i ? 8 : 600, i ? 8 : 800, .channels = 1});
    dataset *set = open_data(*state, "", (dataset_options){0});
    settings s;
    settings_init(&s);
    assert_ok(run_choose_method(&s, "byol"));
    assert_ok(data_fit_recipe(&s, set));
    const plait_recipe *r = &s.recipe;
    assert_true(r->height == 384 && r->width == 512 && r->mixed_sizes && r->channels == 1);
    assert_true(r->crop == 224 && r->batch == 32);
    dataset_free(set);
}

static void plait_data_says_what_it_found(void **state)
{
    put_photos(*state, "d/train", 8);
    put_photos(*state, "d/test", 2);
    put_text(*state, "d/README", "Photographs");
    put_text(*state, "d/train/dark/page\x1B.jpg", "<html>404</html>");
    json_t *report = json_loads(plait(*state, "data d --json").out, 0, NULL);
    char *text = json_dumps(report, JSON_COMPACT);
    assert_string_equal(
        text, "{\"source\":\"a folder of images\",\"images\":10,\"damaged\":1,\"ignored\":1,"
              "\"train\":9,\"test\":2,\"formats\":{\"PNG\":10},\"heights\":[4,6],\"widths\":[5,8],"
              "\"channels\":3,\"height\":6,\"width\":8,\"classes\":2,"
              "\"class_sizes\":[[\"bright\",5],[\"dark\",5]],\"unlabelled\":0,\"captions\":0}");
    free(text);
    json_decref(report);
    plait_fails(*state, "data d --strict", 1, "page?.jpg");
    plait_fails(*state, "data d --pack p.npy", 2, "give --size");
    plait_fails(*state, "data", 2, "a path is needed");
}

static void a_pack_trains_as_its_folder_does(void **state)
{
    put_photos(*state, "d", 8);
    plait_succeeds(*state, "data d --size 5 --pack p.npy");
    plait_succeeds(*state, "train supervised --data d --size 5 --out a steps=2" TINY);
    plait_succeeds(*state, "train supervised --data p.npy --out b steps=2" TINY);
    assert_true(same_weights(*state, "a", "b"));
    plait_fails(*state, "data p.npy --pack p.npy", 2, "would replace the data");
}

/* In bytes, while every image of `count` links to one is read. */
static double peak_memory(const char *folder, int count)
{
    assert_ok(make_folder(path_in(folder, "d").text));
    const file_path image = put_jpeg(folder, "d/0", (picture){64, 64, .channels = 3});
    for (int i = 1; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "d/photograph-%06d.jpg", i);
        assert_true(file_exists(folder, name) || link(image.text, path_in(folder, name).text) == 0);
    }
    int status;
    struct rusage used;
    assert_true(wait4(plait_start(folder, "data d --pack p.npy --size 8"), &status, 0, &used) > 0);
    assert_int_equal(status, 0);
    return 1024.0 * (double)used.ru_maxrss;
}

static void more_files_cost_only_their_index(void **state)
{
#ifdef __SANITIZE_ADDRESS__
    skip(); /* it holds on to freed memory */
#endif
    const double few = peak_memory(*state, 2000), many = peak_memory(*state, 20000);
    print_message("%.0f bytes for each further file\n", (many - few) / 18000);
    assert_true((many - few) / 18000 < 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(one_bad_file_does_not_end_the_run),
        folder_test(threads_change_no_bit),
        folder_test(a_classifier_learns_and_is_scored_on_mixed_sizes),
        folder_test(methods_that_see_the_whole_set_stream_it),
        folder_test(photographs_need_no_flags),
        folder_test(plait_data_says_what_it_found),
        folder_test(a_pack_trains_as_its_folder_does),
        folder_test(more_files_cost_only_their_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
