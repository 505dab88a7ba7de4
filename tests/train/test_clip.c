/* CLIP from the command: training, merges, published weights, and classifying by prompts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/train/runs.h"
#include "tests/train/samples.h"
#include "train/support.h"

#define ANYWHERE " device=reference "
#define SMALL ANYWHERE "projection=4 text_width=8 text_depth=1 context=5 monitor=false "
#define MLP SMALL "backbone=mlp embed_dim=8 depth=1 "
#define VIT SMALL "backbone=clip-vit-tiny embed_dim=4 depth=1 heads=2 text_heads=2 patch=2 "
#define MERGES "#version: 0.2\nr e\nre d</w>\nd i\n"

/* Of two kinds, with their captions beside them. */
static int photos_setup(void **state)
{
    const int failed = folder_setup(state);
    for (int i = 0; i < 8 && !failed; i++) {
        char name[64];
        snprintf(name, sizeof name, "d/%s/%d.png", i % 2 ? "red" : "dim", i);
        put_numbered(*state, name, 4, 4, i % 2 ? 255 - i : i);
        memcpy(strrchr(name, '.'), ".txt", sizeof ".txt");
        put_text(*state, name, i % 2 ? "red\nhot" : "dim\noff");
    }
    if (!failed) {
        put_text(*state, "merges", MERGES);
        put_text(*state, "prompts", "red\ndim\n");
    }
    return failed;
}

#define photos_test(name) cmocka_unit_test_setup_teardown(name, photos_setup, folder_teardown)

static void it_learns_to_classify_by_prompts(void **state)
{
    plait_succeeds(*state, "train clip --data d --out run steps=40 lr=0.01 augmentation=none" MLP);
    assert_string_equal(plait_succeeds(*state, "eval run --data d --zero-shot prompts" ANYWHERE),
                        "zero-shot 100.00% of 8 images, by 2 prompts for 2 classes\n");
    put_text(*state, "swapped.csv", "red,off\nred,dim\ndim,hot\n");
    assert_string_equal(
        plait_succeeds(*state,
                       "eval run --data d --zero-shot swapped.csv --json --out c.csv" ANYWHERE),
        "{\"zero_shot\": 0.0, \"images\": 8, \"classes\": 2, \"prompts\": 3}\n");
    char *table = get_file(*state, "c.csv", NULL);
    assert_contains(table, "name,class,label\n\"dim/0.png\",\"red\",\"dim\"\n");
    free(table);

    put_text(*state, "other", "off\nhot\n");
    assert_string_equal(
        plait_succeeds(*state, "eval run --data d/red/1.png --zero-shot other" ANYWHERE),
        "name,class\n\"1.png\",\"hot\"\n");
    put_text(*state, "other", "off\nhot\nlukewarm\n");
    plait_fails(*state, "eval run --data d --zero-shot other" ANYWHERE, 1, "give --unlabelled");
    const ending e = plait(*state, "eval run --data d --zero-shot other --unlabelled" ANYWHERE);
    assert_contains(e.out, "name,class\n\"dim/0.png\",");
    assert_contains(e.err, "1 of the 3 prompts are cut short");
}

static void what_cannot_classify_is_refused(void **state)
{
    plait_succeeds(*state,
                   "train byol --data d --out byol steps=0 backbone=mlp embed_dim=4" ANYWHERE);
    plait_fails(*state, "eval byol --data d --zero-shot prompts", 2, "has no text encoder");
    plait_fails(*state, "export byol --with-text --out f", 2, "has no text encoder");
    plait_fails(*state, "eval byol/" WEIGHTS " --data d --zero-shot prompts", 1, "nor a CLIP");
    plait_fails(*state, "eval byol --data d --templates {}", 2, "no use without --zero-shot");
    plait_fails(*state, "eval byol --data d --zero-shot prompts --folds 2", 2, "no use with");
    put_text(*state, "p.csv", "red\ndim\n");
    plait_fails(*state, "eval byol --data d --zero-shot p.csv --out p.csv", 2, "would replace");
}

#define WITH_MERGES "train clip --data d --merges merges batch=4 steps=5 checkpoint_every=3" MLP

static void a_run_keeps_its_merges_and_notices_other_captions(void **state)
{
    assert_contains(plait_succeeds(*state, WITH_MERGES "--out whole threads=1"),
                    "vocabulary of 517");
    plait_succeeds(*state, WITH_MERGES "--out a threads=3");
    move_file(*state, "merges", "gone");
    move_file(*state, "a", "moved");
    move_file(*state, "moved/previous.safetensors", "moved/" WEIGHTS);
    put_text(*state, "d/red/1.txt", "red\nhit");
    plait_fails(*state, "train --resume --out moved", 2, "captions, size or content differ");
    put_text(*state, "d/red/1.txt", "red\r\nhot\r\n");
    assert_contains(plait_succeeds(*state, "train --resume --out moved"), "resuming after step 3");
    assert_same_run(*state, "moved", "whole");
    plait_succeeds(*state, "eval moved --data d --zero-shot prompts" ANYWHERE);
    plait_succeeds(*state, "embed moved --data d --out f.npy" ANYWHERE);

    plait_succeeds(*state, "data d --pack p.npy");
    plait_succeeds(*state, WITH_MERGES "merges=gone data=p.npy layout=nhwc --out packed");
    plait_succeeds(*state, WITH_MERGES "merges=gone size=4 --out sized");
    assert_true(same_weights(*state, "packed", "sized"));
}

static void bad_merges_and_cut_captions_are_named(void **state)
{
    put_text(*state, "bad", "r e\nx\n");
    plait_fails(*state, WITH_MERGES "merges=bad --out a", 1, "bad: ");
    plait_fails(*state, WITH_MERGES "merges=absent --out a", 1, "cannot read absent");
    assert_false(file_exists(*state, "a"));
    assert_contains(
        plait(*state, "train clip --data d --out a steps=0" MLP "context=4").err,
        "100% of the captions are cut short: they need up to 5 tokens, and context is 4");
}

#define FROM "train clip --data d steps=0 monitor=false --force --out b" ANYWHERE "--init "

static void a_published_folder_starts_a_run_or_classifies_by_itself(void **state)
{
    plait_succeeds(*state, "train clip --data d --merges merges steps=0 seed=3 --out a" VIT
                           "activation=gelu mean=0.1,0.2,0.3");
    plait_succeeds(*state, "export a --with-text --out hf");
    json_t *ids = json_load_file(path_in(*state, "hf/vocab.json").text, 0, NULL);
    assert_true(number_at(ids, "Ń") == 255 && number_at(ids, "red</w>") == 513 &&
                number_at(ids, "<|endoftext|>") == 516);
    json_decref(ids);
    const char *said = plait_succeeds(*state, FROM "hf");
    assert_contains(said, "init: the file sets activation=gelu\n");
    assert_contains(said, "init: the file sets mean=0.1,0.2,0.3\n");
    plait_succeeds(*state, "export b --with-text --out again");
    for (const char *const *name = (const char *[]){"model.safetensors", "merges.txt", NULL}; *name;
         name++)
        assert_true(same_file(path_in(*state, "hf").text, path_in(*state, "again").text, *name));

    char *by_run =
        strdup(plait_succeeds(*state, "eval a --data d --zero-shot prompts --unlabelled" ANYWHERE));
    assert_string_equal(
        plait_succeeds(*state, "eval hf --data d --zero-shot prompts --unlabelled" ANYWHERE),
        by_run);
    free(by_run);
    assert_contains(plait_succeeds(*state, FROM "a heads=2 text_heads=2"), "vocabulary of 517");
    const ending e = plait(*state, "train byol --data d steps=0 --out c --init hf" ANYWHERE);
    assert_contains(e.out, "byol with clip-vit-");
    assert_contains(e.err, "was trained with the activation gelu");

    put_text(*state, "other", "d i\nr e\nre d</w>\n");
    plait_fails(*state, FROM "hf --merges other", 2, "other has other merges than hf/merges.txt");
    assert_int_equal(unlink(path_in(*state, "hf/merges.txt").text), 0);
    plait_fails(*state, FROM "hf", 2, "needs the merges that it was trained with");
    put_text(*state, "other", "r e\n");
    plait_fails(*state, FROM "hf --merges other", 2,
                "other makes 515 tokens, but the text encoder");
    plait_succeeds(*state, FROM "hf/model.safetensors --merges merges");
    put_text(*state, "merges.txt", "mine");
    plait_fails(*state, "export a --with-text --out .", 2, "has a merges.txt of its own");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        photos_test(it_learns_to_classify_by_prompts),
        photos_test(what_cannot_classify_is_refused),
        photos_test(a_run_keeps_its_merges_and_notices_other_captions),
        photos_test(bad_merges_and_cut_captions_are_named),
        photos_test(a_published_folder_starts_a_run_or_classifies_by_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
