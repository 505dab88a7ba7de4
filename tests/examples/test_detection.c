/* The detection examples, on garments that are bright rectangles of ten proportions. */
#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "examples/detection/picture.h"
#include "examples/detection/score.h"
#include "tests/train/files.h"

enum { COUNT = 2 * CLASSES, CLOTH = 200, BATCHES = 20 };

#define IMAGES "-images-idx3-ubyte.gz"
#define LABELS "-labels-idx1-ubyte.gz"

static uint8_t pixels[COUNT][GARMENT_SIDE][GARMENT_SIDE], labels[COUNT];

static void put_garments(const char *folder)
{
    for (int i = 0; i < COUNT; i++) {
        labels[i] = (uint8_t)(i % CLASSES);
        for (int y = 0; y < GARMENT_SIDE; y++)
            memset(&pixels[i][y][labels[i]], CLOTH + labels[i], GARMENT_SIDE - 2 * labels[i]);
    }
    const plait_shape shape = PLAIT_SHAPE(COUNT, GARMENT_SIDE, GARMENT_SIDE);
    put_idx(folder, "train" IMAGES, shape, **pixels);
    put_idx(folder, "t10k" IMAGES, shape, **pixels);
    put_idx(folder, "train" LABELS, PLAIT_SHAPE(COUNT), labels);
    put_idx(folder, "t10k" LABELS, PLAIT_SHAPE(COUNT), labels);
}

static wardrobe garments_in(const char *folder)
{
    wardrobe garments;
    put_garments(folder);
    assert_ok(wardrobe_read(folder, "train", &garments));
    return garments;
}

/* ---- Scenes ---- */

/* A garment's grey gives its class away, and the background is darker than any. */
static void check_garment(const scenes *s, int n, int g)
{
    float box[4] = {SIDE, SIDE, 0, 0};
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) {
            if (!s->masks[n][g][y][x])
                continue;
            assert_true(s->present[n][g]);
            assert_int_equal(s->pixels[n][y][x], CLOTH + s->classes[n][g]);
            box[0] = fminf(box[0], (float)x), box[2] = fmaxf(box[2], (float)x + 1);
            box[1] = fminf(box[1], (float)y), box[3] = fmaxf(box[3], (float)y + 1);
        }
    if (s->present[n][g])
        assert_memory_equal(box, s->boxes[n][g], sizeof box);
}

static int check_scene(const scenes *s, int n)
{
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) {
            int owners = 0;
            for (int g = 0; g < MOST_GARMENTS; g++)
                owners += s->masks[n][g][y][x];
            assert_int_equal(owners, s->pixels[n][y][x] >= CLOTH);
        }
    int count = 0;
    for (int g = 0; g < MOST_GARMENTS; g++) {
        check_garment(s, n, g);
        count += s->present[n][g];
    }
    return count;
}

static void scenes_are_true_to_their_boxes_and_masks(void **folder)
{
    static scenes s, again;
    wardrobe garments = garments_in(*folder);
    int counts[MOST_GARMENTS + 1] = {0};
    for (uint32_t number = 0; number < BATCHES; number++) {
        scenes_compose(&garments, 1, number, &s);
        for (int n = 0; n < BATCH; n++)
            counts[check_scene(&s, n)]++;
    }
    for (int count = 0; count <= MOST_GARMENTS; count++)
        assert_true(counts[count] > 0);
    for (uint32_t seed = 1; seed <= 2; seed++) {
        scenes_compose(&garments, seed, BATCHES - 1, &again);
        assert_int_equal(memcmp(s.pixels, again.pixels, sizeof s.pixels) == 0, seed == 1);
    }
    wardrobe_free(&garments);
}

static void assert_unreadable(const char *folder, plait_status status, const char *words)
{
    wardrobe garments;
    assert_status(wardrobe_read(folder, "train", &garments), status, words);
    wardrobe_free(&garments);
    put_garments(folder);
}

static void bad_files_are_named(void **folder)
{
    assert_unreadable(*folder, PLAIT_E_IO, "train" IMAGES);
    put_idx(*folder, "train" IMAGES, PLAIT_SHAPE(COUNT, 14, 56), **pixels);
    assert_unreadable(*folder, PLAIT_E_FORMAT, "images of 28 x 28");
    put_bytes(*folder, "train" LABELS, "\0\0\10\1\377\377\377\377", 8);
    assert_unreadable(*folder, PLAIT_E_FORMAT, "labels");
    put_bytes(*folder, "train" LABELS, "\0\0\10\1\0\0\0\24\1", 9);
    assert_unreadable(*folder, PLAIT_E_FORMAT, "cut off");
    put_idx(*folder, "train" LABELS, PLAIT_SHAPE(3), labels);
    assert_unreadable(*folder, PLAIT_E_LENGTH, "3 labels");
    put_idx(*folder, "train" LABELS, PLAIT_SHAPE(COUNT), (uint8_t[COUNT]){[7] = CLASSES});
    assert_unreadable(*folder, PLAIT_E_CLASSES, "label 7");
}

/* ---- Scores and pictures ---- */

static char *printed_score(const scenes *s, const found *f)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    score *tally = score_new(2, f);
    assert_true(out && tally);
    score_add(tally, s, f);
    score_add(tally, s, f);
    assert_ok(score_print(tally, out));
    score_free(tally);
    assert_int_equal(fclose(out), 0);
    return text;
}

static void assert_is_picture(const char *path)
{
    png_image png = {.version = PNG_IMAGE_VERSION};
    assert_true(png_image_begin_read_from_file(&png, path));
    assert_true(png.width > SIDE && png.format == PNG_FORMAT_RGB);
    png_image_free(&png);
}

static void the_truth_scores_in_full_and_can_be_drawn(void **folder)
{
    static scenes s, guess;
    static float scores[BATCH][MOST_GARMENTS];
    wardrobe garments = garments_in(*folder);
    scenes_compose(&garments, 1, 0, &s);
    guess = s;
    for (int n = 0; n < BATCH; n++)
        for (int g = 0; g < MOST_GARMENTS; g++) {
            scores[n][g] = 1;
            guess.classes[n][g] = s.present[n][g] ? s.classes[n][g] : -1;
        }
    const found f = {MOST_GARMENTS, *guess.classes, *scores,
                     *guess.boxes,  *guess.masks,   *guess.masks};
    assert_ok(picture_write(path_in(*folder, "a.png").text, &s, &f));
    assert_is_picture(path_in(*folder, "a.png").text);
    assert_status(picture_write(path_in(*folder, "no/a.png").text, &s, &f), PLAIT_E_IO, "no/a.png");

    char *full = printed_score(&s, &f);
    assert_contains(full, "masks  AP50 1.000  AP75 1.000  AP 1.000");
    assert_contains(full, "IoU 1.000");
    memset(guess.masks, 0, sizeof guess.masks);
    char *boxes_only = printed_score(&s, &f);
    assert_contains(boxes_only, "boxes  AP50 1.000  AP75 1.000  AP 1.000\nmasks  AP50 0.000");
    assert_contains(boxes_only, "IoU 0.000");
    free(full);
    free(boxes_only);
    wardrobe_free(&garments);
}

/* ---- Whole runs ---- */

/* Gives what it printed, for free(). */
static char *run(const char *folder, const char *example, const char *words, int code)
{
    char command[1024];
    assert_int_equal(setenv("FOLDER", folder, 1) | setenv("BUILT", built_file(".").text, 1), 0);
    (void)snprintf(command, sizeof command,
                   "\"$BUILT\"/examples/detection/%s --data \"$FOLDER\" --device cpu %s "
                   ">\"$FOLDER\"/printed 2>&1",
                   example, words);
    const int status = system(command); // NOLINT(cert-env33-c): the words are this file's own
    char *printed = get_file(folder, "printed", NULL);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != code)
        fail_with("%s ended with wait status %d:\n%s", command, status, printed);
    return printed;
}

static void assert_fails(const char *folder, const char *words, int code, const char *message)
{
    char *printed = run(folder, "anchors", words, code);
    assert_contains(printed, message);
    free(printed);
}

static void bad_arguments_are_named(void **folder)
{
    assert_fails(*folder, "--steps 1e3", 2, "--steps is \"1e3\"");
    assert_fails(*folder, "--scenes 0", 2, "from 1 to");
    assert_fails(*folder, "--out", 2, "--out needs a value");
    assert_fails(*folder, "--epochs 3", 2, "--epochs is not an option");
    assert_fails(*folder, "--steps 1", 1, "train" IMAGES);
}

static double loss_at(const char *line)
{
    const char *loss = strstr(line, "loss ");
    assert_non_null(loss);
    return strtod(loss + strlen("loss "), NULL);
}

/* Compiling them takes too long for every run of the tests. */
static void each_example_learns_and_its_weights_load(void **folder)
{
    if (!sample_or_soak(false, true))
        skip();
    put_garments(*folder);
    static const char *const examples[] = {"anchors", "masks", "detr"};
    for (size_t i = 0; i < sizeof examples / sizeof *examples; i++) {
        char *trained =
            run(*folder, examples[i], "--steps 100 --scenes 32 --save \"$FOLDER\"/w", 0);
        char *loaded = run(*folder, examples[i],
                           "--steps 0 --scenes 32 --init \"$FOLDER\"/w --out \"$FOLDER\"/a.png", 0);
        assert_contains(trained, "step   100");
        assert_true(loss_at(strstr(trained, "step   100")) < 0.8 * loss_at(trained));
        assert_contains(loaded, "AP50");
        assert_contains(trained, loaded);
        assert_is_picture(path_in(*folder, "a.png").text);
        free(trained);
        free(loaded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(scenes_are_true_to_their_boxes_and_masks),
        folder_test(bad_files_are_named),
        folder_test(the_truth_scores_in_full_and_can_be_drawn),
        folder_test(bad_arguments_are_named),
        folder_test(each_example_learns_and_its_weights_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
