/* --init, plait export, and the further scores of plait eval, end to end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plait/plait.h"
#include "tests/train/pictures.h"
#include "tests/train/runs.h"

#define SMALL " --data . --batch 4 hidden=8 projection=4 --device reference "
#define MLP SMALL "backbone=mlp embed_dim=4 depth=1 "
#define VIT SMALL "backbone=vit-tiny embed_dim=4 depth=1 heads=1 --steps 0 "

static float first_of(plait_store *store, const char *network, const char *name)
{
    char full[128];
    float values[4];
    snprintf(full, sizeof full, "%s%s", network, name);
    assert_ok(plait_store_read(store, full, values, sizeof values));
    return values[0];
}

static void assert_exports(const char *folder, const char *words, const char *network)
{
    char encoder[64];
    snprintf(encoder, sizeof encoder, "%s.encoder.", network);
    assert_contains(plait_succeeds(folder, words), network);
    plait_store *run = loaded(folder, "run/" WEIGHTS), *file = loaded(folder, "out");
    assert_string_equal(plait_store_metadata(file, "network"), network);
    assert_true(first_of(run, "online.encoder.", "bn1.bias") !=
                first_of(run, "target.encoder.", "bn1.bias"));
    assert_true(first_of(file, "", "bn1.bias") == first_of(run, encoder, "bn1.bias"));
    assert_true(first_of(file, "", "bn1.running_var") != 1);
    assert_ok(plait_store_describe(file, "bn1.num_batches_tracked", NULL, NULL));
    plait_store_free(file);
    plait_store_free(run);
}

static void the_methods_result_is_exported_unless_another_is_chosen(void **state)
{
    plait_succeeds(*state, "train byol" MLP "--steps 2 --out run");
    assert_exports(*state, "export run --out out", "online");
    assert_exports(*state, "export run --out out --network target", "target");
    plait_succeeds(*state,
                   "train dino" MLP "--steps 3 local_views=0 prototypes=4 --out run --force");
    assert_exports(*state, "export run --out out", "target");

    plait_fails(*state, "export run", 2, "--out is needed");
    plait_fails(*state, "export run --out run/../run/" WEIGHTS, 2, "would replace the run");
    plait_fails(*state, "export run --out run/config.yaml", 2, "would replace the run");
    plait_fails(*state, "export run --out out --network teacher", 2, "online");
    plait_fails(*state, "export absent --out out", 1, "absent");
}

/* Metadata is a key's field and then a value's, each with its length. */
static void assert_notes(const char *folder, const char *name, const char *key, const char *start)
{
    size_t bytes;
    char *model = get_file(folder, name, &bytes), field[32];
    const int length = snprintf(field, sizeof field, "\n%c%s\x12", (int)strlen(key), key);
    const char *value = memmem(model, bytes, field, length);
    assert_non_null(value);
    for (value += length; *value++ & 128;) {
    }
    assert_memory_equal(value, start, strlen(start));
    free(model);
}

static void an_onnx_model_says_what_it_is_and_takes(void **state)
{
    plait_succeeds(*state, "train moco" MLP "--steps 2 --out run");
    assert_exports(*state, "export run --out out", "online");
    plait_succeeds(*state, "export run --out a.onnx");
    assert_notes(*state, "a.onnx", "network", "online");
    assert_notes(*state, "a.onnx", "input", "uint8 [batch, 1, 12, 12]: pixels from 0 to 255");
    plait_succeeds(*state, "export run --out A.ONNX --network target");
    assert_notes(*state, "A.ONNX", "network", "target");
    plait_fails(*state, "export run --out absent/a.onnx", 1, "cannot write absent/a.onnx");
}

static void after_mixed_sizes_an_onnx_model_takes_the_views_size(void **state)
{
    for (int i = 0; i < 4; i++)
        put_png(*state, (char[]){(char)('a' + i), '.', 'p', 'n', 'g', 0},
                (picture){.height = 20 + i, .width = 30 - i, .channels = 3});
    plait_succeeds(*state, "train simclr" MLP "--steps 1 crop=8 --out run");
    plait_succeeds(*state, "export run --out a.onnx");
    assert_notes(*state, "a.onnx", "input", "uint8 [batch, 3, 8, 8]: RGB pixels");
}

static void a_run_starts_from_a_file_and_takes_its_settings(void **state)
{
    plait_fails(*state, "train simclr" VIT "init_prefix=x --out a", 2, "no use without --init");
    plait_succeeds(*state, "train simclr" VIT "patch=6 registers=1 seed=1 --out a");
    plait_succeeds(*state, "export a --out out");
    const char *said = plait_succeeds(*state, "train byol" VIT "--init out --out b");
    assert_contains(said, "init: the file sets patch=6\ninit: the file sets registers=1\n"
                          "init: loaded 19 tensors from out\n");
    plait_store *file = loaded(*state, "out"), *run = loaded(*state, "b/" WEIGHTS);
    assert_true(first_of(run, "target.encoder.", "cls_token") == first_of(file, "", "cls_token"));
    plait_store_free(run);
    plait_store_free(file);

    plait_succeeds(*state, "train --config b/config.yaml --out again");
    assert_true(same_weights(*state, "b", "again"));
    plait_succeeds(*state, "train byol" VIT "--init a/" WEIGHTS " --out c");
    assert_true(same_weights(*state, "b", "c"));

    plait_fails(*state, "train byol" VIT "--init out patch=4 --out d", 1,
                "WEIGHT_SHAPE: out: patch_embed.proj.weight is [4,1,6,6]");
    plait_fails(*state, "train byol" VIT "--init out layer_scale=1 --out d", 1,
                "ls2.gamma. To load the rest");
    assert_int_equal(access(path_in(*state, "d").text, F_OK), -1);
    assert_contains(
        plait_succeeds(*state, "train byol" VIT "--init out layer_scale=1 --init-partial --out d"),
        "init: missing blocks.0.ls1.gamma\n");
}

static void eval_gives_folds_and_geometry(void **state)
{
    plait_succeeds(*state, "train simclr" MLP "--steps 0 --out run");
    json_t *scores = plait_json(*state, "eval run --data . --device reference --folds 3 --json");
    assert_in_range(number_at(scores, "folds_mean"), 30, 100);
    assert_in_range(number_at(scores, "folds_std"), 0, 30);
    assert_true(number_at(scores, "alignment") > 0 && number_at(scores, "alignment") < 2);
    assert_true(number_at(scores, "uniformity") > -4 && number_at(scores, "uniformity") < 0);
    assert_true(number_at(scores, "effective_rank") > 1 &&
                number_at(scores, "effective_rank") <= 4);
    json_decref(scores);
    plait_fails(*state, "eval run --data . --device reference --folds 97", 2, "within [2, 96]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        toy_test(the_methods_result_is_exported_unless_another_is_chosen),
        toy_test(an_onnx_model_says_what_it_is_and_takes),
        folder_test(after_mixed_sizes_an_onnx_model_takes_the_views_size),
        toy_test(a_run_starts_from_a_file_and_takes_its_settings),
        toy_test(eval_gives_folds_and_geometry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
