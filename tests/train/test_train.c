/* plait train and plait eval, end to end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/train/files.h"
#include "tests/train/runs.h"

#define SMALL " --data . --batch 16 hidden=16 projection=8 "
#define TRAIN "train byol" SMALL

static void a_run_learns_and_is_scored(void **state)
{
    const char *out = plait_succeeds(*state, TRAIN "--out runs/a --epochs 5 --log-every 1");
    assert_contains(out, "30 steps of 16 from 96 images of 1 x 12 x 12");
    assert_contains(out, "\nstep 30/30  loss ");
    assert_int_equal(saved_steps(*state, "runs/a"), 30);
    assert_true(loss_of(*state, "runs/a", 29) < 0.7 * loss_of(*state, "runs/a", 0));

    json_t *scores = plait_json(*state, "eval runs/a --data . --json");
    assert_in_range(number_at(scores, "knn"), 75, 100);
    assert_in_range(number_at(scores, "linear"), 75, 100);
    json_decref(scores);
}

static void metrics_hold_every_nth_step_and_the_last(void **state)
{
    plait_succeeds(*state, "train simclr" SMALL "--out a --steps 7 --log-every 3");
    json_t *lines = metrics_of(*state, "a");
    const int steps[] = {3, 6, 7}, epochs[] = {1, 1, 2};
    assert_int_equal(json_array_size(lines), 3);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(number_at(json_array_get(lines, i), "step"), steps[i]);
        assert_int_equal(number_at(json_array_get(lines, i), "epoch"), epochs[i]);
    }
    json_decref(lines);
}

static void a_seed_fixes_the_weights_on_any_number_of_threads(void **state)
{
    plait_succeeds(*state, TRAIN "--steps 3 --seed 5 --threads 1 --out one");
    plait_succeeds(*state, TRAIN "--steps 3 --seed 5 --threads 2 --out two");
    plait_succeeds(*state, TRAIN "--steps 3 --seed 5 --threads 8 --out eight");
    plait_succeeds(*state, TRAIN "--steps 3 --seed 6 --threads 1 --out other");
    assert_true(same_weights(*state, "one", "two") && same_weights(*state, "one", "eight"));
    assert_false(same_weights(*state, "one", "other"));

    plait_succeeds(*state, "train --config one/config.yaml --out again");
    assert_true(same_weights(*state, "one", "again"));
}

static void the_cpu_agrees_with_the_reference(void **state)
{
#define SAME TRAIN "--steps 3 --log-every 1 precision=f64 optimizer=sgd lr=0.01 "
    assert_contains(plait_succeeds(*state, SAME "--device cpu --out a"), " on cpu:");
    assert_contains(plait_succeeds(*state, SAME "--device reference --out b"), " on reference:");
    for (size_t step = 0; step < 3; step++)
        assert_near(loss_of(*state, "a", step), loss_of(*state, "b", step), 1e-7);
}

static void colour_images_come_from_a_npy_file(void **state)
{
    uint8_t pixels[4 * 6 * 5 * 3];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * i);
    put_npy(*state, "a.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (4, 6, 5, 3), }",
            pixels, sizeof pixels);
    assert_contains(plait_succeeds(*state, "train simclr --data a.npy --out a --backbone mlp "
                                           "--batch 4 --steps 1 hidden=8 --device reference"),
                    "4 images of 3 x 6 x 5");
    plait_fails(*state, "eval a --data a.npy", 2, "a.npy has no labels");
    plait_succeeds(*state, "eval a --data . --limit 8 --device reference"); /* as 3 x 6 x 5 */
}

static void labels_train_a_classifier(void **state)
{
    const char *out =
        plait_succeeds(*state, "train supervised" SMALL "--out a epochs=8 depth=2 flip=0");
    assert_contains(out, "\ntest accuracy ");
    json_t *lines = metrics_of(*state, "a");
    assert_true(number_at(json_array_get(lines, 0), "top1") > 0.7);
    assert_in_range(number_at(json_array_get(lines, 1), "test_accuracy"), 85, 100);
    json_decref(lines);
    plait_fails(*state, "train supervised --data t10k-images-idx3-ubyte --out b", 2, "no labels");
}

static void eval_rebuilds_the_encoder_that_was_trained(void **state)
{
#define SLOWLY " --data . --device reference --limit 20 "
    const char *out = plait_succeeds(
        *state, "train moco --out a batch=4 steps=1 embed_dim=3 depth=1 queue=6 crop=4" SLOWLY);
    assert_contains(out, " from 20 images ");
    assert_contains(plait_succeeds(*state, "eval a" SLOWLY), " of 12\n");
}

static void a_run_is_replaced_only_by_force_and_only_by_one_that_starts(void **state)
{
    plait_succeeds(*state, TRAIN "--out a --steps 0 --device reference");
    plait_fails(*state, TRAIN "--out a --steps 1", 1, "a already holds a run");
    plait_fails(*state, TRAIN "--out a --steps 1 --force momentum=2", 2, "plait: MOMENTUM: ");
    assert_int_equal(saved_steps(*state, "a"), 0);
    plait_succeeds(*state, TRAIN "--out a --steps 1 --force --device reference");
    assert_int_equal(saved_steps(*state, "a"), 1);
}

static void a_diverged_run_fails_and_keeps_its_weights(void **state)
{
    plait_fails(*state, TRAIN "--out a --steps 3 --log-every 1 lr=1e30 weight_decay=0", 1,
                "plait: NON_FINITE: the loss of step 2 is NaN");
    assert_int_equal(saved_steps(*state, "a"), 2);
    assert_true(loss_of(*state, "a", 0) > 0);
}

static void bad_settings_exit_with_2_and_write_nothing(void **state)
{
    plait_fails(*state, "train --data . --out a", 2, "a method is needed: choose simclr, ");
    plait_fails(*state, "train boyl --data . --out a", 2, "did you mean byol?");
    plait_fails(*state, "train byol --out a", 2, "--data is needed");
    plait_fails(*state, "train byol --data .", 2, "--out is needed");
    plait_fails(*state, TRAIN "--out a lrate=1", 2, "plait: ARGUMENT: unknown key \"lrate\"");
    plait_fails(*state, TRAIN "--out a --device gpu", 2, "unknown device \"gpu\"");
    plait_fails(*state, TRAIN "--out a --batch 1", 2, "plait: BATCH: ");
    plait_fails(*state, TRAIN "--out a --batch 97", 2, "more than the 96 images");
    plait_fails(*state, TRAIN "--out a lr=-1", 2, "lr is -1");
    plait_fails(*state, TRAIN "--out a projection=0", 2, "plait: PROJECTION_DIM: ");
    plait_fails(*state, "train simclr" SMALL "--out a temperature=0", 2, "plait: TEMPERATURE: ");
    put_text(*state, "c.yaml", "\xEF\xBB\xBFlr: 1\r\nepocs: 2\r\n");
    plait_fails(*state, TRAIN "--out a --config c.yaml", 2, "c.yaml:2: unknown key \"epocs\"");
    plait_fails(*state, "eval --data .", 2, "a run's folder is needed");
    plait_fails(*state, "eval c.yaml --data .", 2, "a run's folder is needed, not a file");
    plait_fails(*state, "eval a", 2, "--data is needed");
    assert_false(file_exists(*state, "a"));
}

static void cut_in_half(const char *folder, const char *name)
{
    size_t count;
    char *bytes = get_file(folder, name, &count);
    put_bytes(folder, name, bytes, count / 2);
    free(bytes);
}

static void bad_files_exit_with_1(void **state)
{
    plait_succeeds(*state, TRAIN "--out a --steps 0 --device reference");
    plait_fails(*state, TRAIN "--out a/config.yaml/b --device reference", 1, "plait: IO: ");
    plait_fails(*state, "eval absent --data .", 1, "absent/config.yaml: No such file");

    put_text(*state, "a/config.yaml", "method: byol\nbackbone: mlp\n");
    plait_fails(*state, "eval a --data .", 1, "lacks online.encoder.fc1.weight");
    cut_in_half(*state, "t10k-labels-idx1-ubyte");
    plait_fails(*state, "eval a --data .", 1, "t10k-labels-idx1-ubyte: the file is cut off");
    cut_in_half(*state, "a/" WEIGHTS);
    plait_fails(*state, "eval a --data .", 1, "plait: FORMAT: a/" WEIGHTS);
    cut_in_half(*state, "train-images-idx3-ubyte.gz");
    plait_fails(*state, TRAIN "--out b", 1,
                "FORMAT: ./train-images-idx3-ubyte.gz: the file is cut off");
    assert_false(file_exists(*state, "b"));
}

static void what_the_machine_lacks_is_named(void **state)
{
#define BARE "PLAIT_CACHE_DIR=cache PATH=. PLAIT_CC=absent "
    plait_fails(*state, BARE TRAIN "--out a --steps 1 --device cpu", 1, "plait: NO_COMPILER: ");
    plait_fails(*state, TRAIN "--out a --device cuda:999", 1, "plait: NO_DEVICE: ");
    plait_fails(*state, TRAIN "--out a hidden=1000000000", 1, "plait: MEMORY: ");

    const ending slow = plait(*state, BARE TRAIN "--out a --steps 1");
    assert_int_equal(slow.code, 0);
    assert_contains(slow.err, "plait: warning: ");
    assert_contains(slow.out, " on reference:");
}

int main(void)
{
    compile_quickly();
    const struct CMUnitTest tests[] = {
        toy_test(a_run_learns_and_is_scored),
        toy_test(metrics_hold_every_nth_step_and_the_last),
        toy_test(a_seed_fixes_the_weights_on_any_number_of_threads),
        toy_test(the_cpu_agrees_with_the_reference),
        toy_test(colour_images_come_from_a_npy_file),
        toy_test(labels_train_a_classifier),
        toy_test(eval_rebuilds_the_encoder_that_was_trained),
        toy_test(a_run_is_replaced_only_by_force_and_only_by_one_that_starts),
        toy_test(a_diverged_run_fails_and_keeps_its_weights),
        toy_test(bad_settings_exit_with_2_and_write_nothing),
        toy_test(bad_files_exit_with_1),
        toy_test(what_the_machine_lacks_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
