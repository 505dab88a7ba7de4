/* Data that is image files: folders, lists and shards. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/train/pictures.h"
#include "tests/train/samples.h"
#include "tests/train/spawn.h"
#include "train/support.h"

#define OPTIONS(...) ((dataset_options){__VA_ARGS__})

static void put_pngs(const char *folder, const char *names)
{
    char *list = strdup(names);
    int number = 0;
    for (const char *name = strtok(list, "|"); name; name = strtok(NULL, "|"))
        put_numbered(folder, name, 2, 3, ++number);
    free(list);
}

static void assert_holds(const char *folder, const char *name, dataset_split split,
                         const char *contents)
{
    dataset *set = open_data(folder, name, OPTIONS(.split = split));
    assert_string_equal(contents_of(set), contents);
    dataset_free(set);
}

/* ---- Folders ---- */

static void images_are_found_by_content_and_the_rest_ignored(void **state)
{
    put_pngs(*state, "dog/b.jpg|dog/deep/A.PNG|猫/no extension|loose.png|.cache/a.png|dog/._b.jpg");
    put_text(*state, "dog/notes.txt", "These are all dogs.");
    assert_int_equal(symlink("..", path_in(*state, "dog/again").text), 0);
    dataset *set = open_data(*state, "", OPTIONS(.strict = true));
    assert_string_equal(contents_of(set),
                        "dog/b.jpg=dog dog/deep/A.PNG=dog loose.png 猫/no extension=猫");
    image_batch all = read_all(set);
    const uint8_t first[] = {1, 1, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, 0, 1, 2, 0, 1, 2};
    assert_memory_equal(all.pixels, first, sizeof first);
    batch_free(&all);
    dataset_free(set);
    assert_holds(*state, "loose.png", SPLIT_TRAIN, "loose.png");
}

static void parts_share_their_classes(void **state)
{
    put_pngs(*state, "train/10/a.png|train/9/a.png|val/10/b.png|val/1/b.png|test/c.png");
    dataset *train, *test;
    assert_ok(dataset_open_pair(*state, &OPTIONS(0), &train, &test));
    assert_string_equal(contents_of(train), "train/10/a.png=10 train/9/a.png=9");
    assert_string_equal(contents_of(test), "val/1/b.png=1 val/10/b.png=10");
    assert_true(dataset_label(train, 0) == 1 && dataset_label(test, 1) == 1);
    assert_int_equal(dataset_label(test, 0), 2);
    dataset_free(train);
    dataset_free(test);
    assert_holds(*state, "", SPLIT_ALL,
                 "test/c.png train/10/a.png=10 train/9/a.png=9 val/1/b.png=1 val/10/b.png=10");
}

static void a_train_among_vehicles_is_a_class(void **state)
{
    put_pngs(*state, "car/a.png|car/b.png|car/c.png|train/a.png|train/b.png");
    assert_false(dataset_has_test(*state));
    dataset *train, *test;
    assert_ok(dataset_open_pair(*state, &OPTIONS(0), &train, &test));
    assert_string_equal(contents_of(train), "car/a.png=car car/c.png=car train/a.png=train");
    assert_string_equal(contents_of(test), "car/b.png=car train/b.png=train");
    dataset_free(train);
    dataset_free(test);
}

static void a_limit_and_a_sample_reach_all_of_many_classes(void **state)
{
    for (int i = 0; i < 300; i++) {
        char name[32];
        snprintf(name, sizeof name, "%03d/a.png", i);
        put_numbered(*state, name, 1, 1, i);
    }
    dataset *set = open_data(*state, "", OPTIONS(.limit = 100)), *sample;
    assert_true(dataset_classes(set) == 300 && dataset_label(set, 99) == 297);
    assert_ok(dataset_sample(set, 10, &sample));
    dataset_free(set);
    int late = 0;
    for (int i = 0; i < 10; i++)
        late += dataset_label(sample, i) >= 150;
    assert_in_range(late, 2, 8);
    dataset_free(sample);
}

static void sizes_are_kept_on_a_canvas(void **state)
{
    put_numbered(*state, "a.png", 4, 10, 9);
    put_numbered(*state, "b.png", 40, 20, 9);
    put_jpeg(*state, "c.jpg", (picture){3, 3, .channels = 1});
    dataset *set = open_data(*state, "", OPTIONS(.canvas = 16));
    const image_form form = dataset_form(set);
    assert_true(form.channels == 3 && form.height == 16 && form.width == 10 && form.mixed);
    image_batch all = read_all(set);
    assert_memory_equal(all.sizes, ((int32_t[]){4, 10, 16, 8, 3, 3}), 6 * sizeof(int32_t));
    const uint8_t *red = all.pixels + all.image_bytes;
    assert_memory_equal(red + 150, ((uint8_t[]){9, 9, 9, 9, 9, 9, 9, 9, 0, 0}), 10);
    batch_free(&all);
    dataset_free(set);
}

static void photographs_are_trained_on_upright(void **state)
{
    /* The stored corners that end up at the top left and the top right: 1 is right, 2 bottom. */
    static const int corners[8][2] = {{0, 1}, {1, 0}, {3, 2}, {2, 3},
                                      {0, 2}, {2, 0}, {3, 1}, {1, 3}};
    for (int orientation = 1; orientation <= 8; orientation++)
        put_jpeg(*state, (char[]){(char)('0' + orientation), '\0'},
                 (picture){16, 32, 1, .orientation = orientation});
    dataset *set = open_data(*state, "", OPTIONS(0));
    image_batch all = read_all(set);
    for (int i = 0; i < 8; i++) {
        const int height = all.sizes[2 * i], width = all.sizes[2 * i + 1];
        assert_true(height == (i < 4 ? 16 : 32) && width == 48 - height);
        for (int right = 0; right < 2; right++)
            assert_near(all.pixels[i * all.image_bytes + right * (width - 1)],
                        picture_value(corners[i][right] / 2 * 15, corners[i][right] % 2 * 31, 0),
                        4);
    }
    batch_free(&all);
    dataset_free(set);
}

static uint64_t fingerprint_of(const char *folder, const char *name)
{
    dataset *set = open_data(folder, name, OPTIONS(0));
    const uint64_t fingerprint = dataset_fingerprint(set);
    dataset_free(set);
    return fingerprint;
}

static void the_fingerprint_follows_the_content_and_not_the_place(void **state)
{
    put_pngs(*state, "a/x/1.png|a/y/2.png");
    put_pngs(*state, "copy/x/1.png|copy/y/2.png");
    put_pngs(*state, "swapped/y/2.png|swapped/x/1.png");
    put_pngs(*state, "renamed/x/1.png|renamed/y/3.png");
    const uint64_t own = fingerprint_of(*state, "a");
    assert_true(fingerprint_of(*state, "copy") == own);
    assert_true(fingerprint_of(*state, "swapped") != own);
    assert_true(fingerprint_of(*state, "renamed") != own);
}

/* ---- Lists ---- */

static void lists_are_read_as_people_save_them(void **state)
{
    static const char *const lists[] = {
        "d/z 1.png,big cat\nd/é.png,犬\n",
        "\xEF\xBB\xBFPath;Label\r\n\r\n d/z 1.png ; big cat\xC2\xA0\r\n;\r\nd\\é.png;犬",
        ("My images\rsep=,\r,caption,file,class\r0,\"a \"\"b\"\",\nc\",\"d/z 1.png\",big cat\r"
         "1,,d/é.png,犬\r"),
        "# labels first\nbig cat\td/z 1.png\n# d/gone.png\n犬\td/é.png\n",
        "Bild|Tier\nd/z 1.png|big\u00A0cat\nd/é.png|犬\n",
    };
    put_pngs(*state, "d/z 1.png|d/é.png");
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        put_text(*state, "list", lists[i]);
        assert_holds(*state, "list", SPLIT_TRAIN, "d/z 1.png=big cat d/é.png=犬");
    }
    put_text(*state, "list", "d/z 1.png 7\nd/é.png  10.0\n");
    assert_holds(*state, "list", SPLIT_TRAIN, "d/z 1.png=7 d/é.png=10");
    put_text(*state, "d.txt", "z 1.png\ngone.png\né.png\n");
    assert_holds(*state, "d.txt", SPLIT_TRAIN, "z 1.png é.png");
    put_bytes(*state, "list",
              "\xFF\xFE"
              "d\0/\0\xE9\0.\0p\0n\0g\0\t\0x\0",
              20);
    assert_holds(*state, "list", SPLIT_TRAIN, "d/é.png=x");
}

static void a_list_may_name_the_parts(void **state)
{
    put_pngs(*state, "a.png|b.png|c.png");
    put_text(*state, "l.csv", "split,image,label\ntrain,a.png,x\ntest,b.png,NaN\nval,c.png,y\n");
    assert_holds(*state, "l.csv", SPLIT_TRAIN, "a.png=x");
    assert_holds(*state, "l.csv", SPLIT_TEST, "c.png=y");
    assert_holds(*state, "l.csv", SPLIT_ALL, "a.png=x b.png c.png=y");
}

static void bad_lists_are_named(void **state)
{
    dataset *set;
    put_pngs(*state, "a.png");
    const dataset_options labelled = {.labelled = true};
    assert_status(dataset_open(put_text(*state, "l", "b.png,x\n").text, &labelled, &set),
                  PLAIT_E_FORMAT, "names a file that exists");
    assert_status(dataset_open(put_text(*state, "l", "a.png,x\na.png,\"y\n").text, &labelled, &set),
                  PLAIT_E_FORMAT, "line 2 opens a quote");
    assert_status(
        dataset_open(put_text(*state, "l", "file,caption\na.png,x").text, &labelled, &set),
        PLAIT_E_ARGUMENT, "has no labels");
}

/* ---- Shards ---- */

static void put_samples(const char *folder)
{
    put_pngs(folder, "1.png|2.png|2.seg.png|3.jpg");
    put_text(folder, "1.cls", "7\n");
    put_text(folder, "2.cls", "12");
    put_text(folder, "2.json", "{}");
}

static void shards_are_read_plain_or_gzipped(void **state)
{
    put_samples(*state);
    put_tar(*state, "s/a-09.tar", "1.cls 1.png 2.json 2.png 2.seg.png 2.cls");
    put_tar(*state, "s/a-10.tar.gz", "3.jpg");
    dataset *set = open_data(*state, "s", OPTIONS(.strict = true));
    assert_string_equal(contents_of(set), "a-09.tar/1.png=7 a-09.tar/2.png=12 a-10.tar.gz/3.jpg");
    image_batch all = read_all(set);
    assert_true(all.pixels[0] == 1 && all.pixels[18] == 2 && all.pixels[36] == 4);
    batch_free(&all);
    dataset_free(set);

    put_tar(*state, "s/a-10.tar", "2.png");
    assert_holds(*state, "s/a-{09..10}.tar", SPLIT_TRAIN,
                 "a-09.tar/1.png=7 a-09.tar/2.png=12 a-10.tar/2.png");
    assert_holds(*state, "s/a-10.tar.gz", SPLIT_TRAIN, "a-10.tar.gz/3.jpg");
}

static void shards_have_parts_by_their_names(void **state)
{
    put_samples(*state);
    put_tar(*state, "s/x-train-0.tar", "1.cls 1.png");
    put_tar(*state, "s/x-val-0.tar", "2.cls 2.png");
    assert_holds(*state, "s", SPLIT_TRAIN, "x-train-0.tar/1.png=7");
    assert_holds(*state, "s", SPLIT_TEST, "x-val-0.tar/2.png=12");
}

static void a_cut_shard_keeps_its_start(void **state)
{
    put_samples(*state);
    const file_path shard = put_tar(*state, "a.tar", "1.png 2.png 3.jpg");
    for (int bytes = 1024 + 530; bytes > 1024; bytes -= 400) { /* in a member, and in its header */
        cut_file(shard, bytes);
        assert_holds(*state, "a.tar", SPLIT_TRAIN, "a.tar/1.png");
        dataset *set;
        assert_status(dataset_open(shard.text, &OPTIONS(.strict = true), &set), PLAIT_E_FORMAT,
                      "a.tar");
    }
}

/* ---- Warnings ---- */

#define PLAN "plan supervised backbone=mlp embed_dim=8 --data "

static void assert_warns(const char *folder, const char *words, const char *message)
{
    const ending end = plait(folder, words);
    assert_int_equal(end.code, 0);
    assert_contains(end.err, message);
}

static void images_in_no_part_are_not_left_out_in_silence(void **state)
{
    put_pngs(*state, "d/train/a/1.png|d/train/b/2.png|d/test/a/3.png");
    assert_string_equal(plait(*state, PLAN "d").err, "");
    put_pngs(*state, "d/unlabeled/4.png");
    assert_warns(*state, PLAN "d", "leaving out unlabeled of d: only the parts");
    put_pngs(*state, "d/z.png");
    assert_warns(*state, PLAN "d", " of d, and 1 more: only the parts");
    assert_string_equal(plait(*state, "data d").err, "");

    put_text(*state, "d/l.csv",
             "file,label,split\ntrain/a/1.png,a,train\ntrain/b/2.png,b,train\nz.png,,extra\n");
    assert_warns(*state, PLAN "d/l.csv", "leaving out z.png of d/l.csv: only the parts");

    put_samples(*state);
    put_tar(*state, "s/train.tar", "1.cls 1.png 2.cls 2.png");
    put_tar(*state, "s/extra.tar", "2.png 2.seg.png");
    assert_warns(*state, PLAN "s", "leaving out extra.tar of s: only the parts");
    assert_warns(*state, "data s", "leaving out 2.seg.png of s: members whose names agree");
}

static void photographs_in_other_formats_are_named(void **state)
{
    put_pngs(*state, "d/train/a/1.png|d/train/b/misnamed.heic|d/test/a/3.png");
    assert_string_equal(plait(*state, PLAN "d").err, "");
    put_text(*state, "d/train/a/IMG_1.HEIC", "....ftypheic....");
    assert_warns(*state, PLAN "d", "leaving out train/a/IMG_1.HEIC of d: only JPEG, PNG");
    put_pngs(*state, "d/train/a/thumbnail.NEF|d/unlabeled/4.png");
    assert_warns(*state, PLAN "d", " of d, and 1 more: only JPEG, PNG");
    assert_warns(*state, PLAN "d", "leaving out unlabeled of d: only the parts");
}

/* As in Tiny ImageNet, whose test part is in a folder "images". */
static void test_classes_that_training_lacks_are_named(void **state)
{
    put_pngs(*state, "d/train/a/1.png|d/train/b/2.png|d/val/images/3.png|d/val/a/4.png");
    assert_warns(*state,
                 "train supervised backbone=mlp embed_dim=8 steps=0 monitor=false "
                 "device=reference --out run --data d",
                 "1 of the 2 test images of d are of classes that its training part lacks, such "
                 "as \"images\"");
}

static void unfit_labels_are_named_where_none_are_needed(void **state)
{
    static const uint8_t zeros[8];
    put_npy(*state, "x.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (2, 2, 2), }",
            zeros, 8);
    put_npy(*state, "x.labels.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (3,), }",
            zeros, 3);
    assert_warns(*state, "data x.npy", "there are 3 labels for 2 images");
}

static void accents_in_another_form_get_a_hint(void **state)
{
    put_pngs(*state, "a.png|\u00E9.png");
    put_text(*state, "some", "a.png\ne\u0301.png\n");
    assert_warns(*state, "data some", "Unicode");
    put_text(*state, "all", "e\u0301.png\n");
    plait_fails(*state, "data all", 1, "Unicode");
    put_text(*state, "plain", "a.png\ne.png\n");
    assert_null(strstr(plait(*state, "data plain").err, "Unicode"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(images_are_found_by_content_and_the_rest_ignored),
        folder_test(parts_share_their_classes),
        folder_test(a_train_among_vehicles_is_a_class),
        folder_test(a_limit_and_a_sample_reach_all_of_many_classes),
        folder_test(sizes_are_kept_on_a_canvas),
        folder_test(photographs_are_trained_on_upright),
        folder_test(the_fingerprint_follows_the_content_and_not_the_place),
        folder_test(lists_are_read_as_people_save_them),
        folder_test(a_list_may_name_the_parts),
        folder_test(bad_lists_are_named),
        folder_test(shards_are_read_plain_or_gzipped),
        folder_test(shards_have_parts_by_their_names),
        folder_test(a_cut_shard_keeps_its_start),
        folder_test(images_in_no_part_are_not_left_out_in_silence),
        folder_test(photographs_in_other_formats_are_named),
        folder_test(test_classes_that_training_lacks_are_named),
        folder_test(unfit_labels_are_named_where_none_are_needed),
        folder_test(accents_in_another_form_get_a_hint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
