/* Captions in data sets, and the files of texts for classes. */
#include <stdlib.h>
#include <string.h>

#include "tests/train/samples.h"
#include "tests/train/spawn.h"
#include "train/data/loader.h"
#include "train/data/prompts.h"
#include "train/support.h"

#define CAPTIONED(...) ((dataset_options){.captions = CAPTIONS_NEEDED, __VA_ARGS__})

static void put_pngs(const char *folder, const char *names)
{
    char *list = strdup(names);
    for (const char *name = strtok(list, "|"); name; name = strtok(NULL, "|"))
        put_numbered(folder, name, 5, 5, 0);
    free(list);
}

static void print_list(FILE *out, const char *owner, caption_list list)
{
    fprintf(out, "%s:", owner);
    for (int64_t i = 0; i < list.count; i++)
        fprintf(out, "<%s>", caption_at(list, i));
    fputc(' ', out);
}

static void assert_captions(const char *folder, const char *name, dataset_options options,
                            const char *expected)
{
    char text[1024], image[PATH_MAX];
    dataset *set = open_data(folder, name, options);
    FILE *out = fmemopen(text, sizeof text, "w");
    for (int64_t i = 0; i < dataset_count(set); i++)
        print_list(out, dataset_name(set, i, image), dataset_captions(set, i));
    fclose(out);
    dataset_free(set);
    assert_string_equal(text, expected);
}

/* ---- Where they are ---- */

static void lists_of_captions_are_read_as_people_save_them(void **state)
{
    static const char *const lists[] = {
        "image,caption\na.png,\"\"\"Rex\"\" runs, fast\"\nb.png,猫\na.png,a dog\n",
        "\xEF\xBB\xBFTitle;File\r\n\"\"\"Rex\"\" runs,\nfast\";a.png\r\na dog;a.png\r\n猫;b.png",
        "file_name,text\na.png,\"Rex\" runs, fast,,\na.png, a dog\xC2\xA0\nb.png,\"猫\",\n",
        "id\ttitle\tpath\tcaption\n1\tx\ta.png\t\"Rex\" runs, fast\n2\tx\ta.png\ta dog\n"
        "3\tx\tb.png\t猫\n",
        "image_name| comment_number| comment\na.png| 0| \"Rex\" runs, fast\na.png| 1| a dog\n"
        "b.png| 0| 猫\n",
        "a.png#0\t\"Rex\" runs, fast\na.png#1\ta dog\nb.png#0\t猫\n",
    };
    put_pngs(*state, "Images/a.png|Images/b.png");
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        put_text(*state, "captions.txt", lists[i]);
        assert_captions(*state, "captions.txt", CAPTIONED(.strict = true),
                        "a.png:<\"Rex\" runs, fast><a dog> b.png:<猫> ");
    }
    put_text(*state, "l.tsv", "file\ttext\nb.png\t\"12 inches\na.png\ta \"b\" c\nb.png\tz\n");
    assert_captions(*state, "l.tsv", CAPTIONED(.sorted = true),
                    "a.png:<a \"b\" c> b.png:<\"12 inches><z> ");
    assert_captions(*state, "l.tsv", (dataset_options){0}, "b.png: a.png: ");
}

static void text_files_go_with_images_in_folders_lists_and_shards(void **state)
{
    put_pngs(*state, "d/a.png|d/b.png|d/c.png");
    put_text(*state, "d/a.txt", "\xEF\xBB\xBFone\r\n\r\n two \r\n");
    put_bytes(*state, "d/b.txt", "\xFF\xFE\xE9\0", 4);
    put_text(*state, "d/c.png.txt", "three");
    const char *all = "a.png:<one><two> b.png:<é> c.png:<three> ";
    assert_captions(*state, "d", CAPTIONED(), all);
    put_text(*state, "d/list", "a.png\nb.png\nc.png\n");
    assert_captions(*state, "d/list", CAPTIONED(), all);
    for (const char *const *tar = (const char *[]){"s.tar", "s.tar.gz", NULL}; *tar; tar++) {
        char expected[128];
        put_tar(*state, *tar, "d/a.txt d/a.png d/c.png.txt d/b.png d/b.txt");
        snprintf(expected, sizeof expected, "%s/d/a.png:<one><two> %s/d/b.png:<é> ", *tar, *tar);
        assert_captions(*state, *tar, CAPTIONED(), expected);
    }
}

static void labels_make_captions(void **state)
{
    put_pngs(*state, "d/big_cat/a.png|d/dog/b.png");
    put_text(*state, "d/dog/b.txt", "not this");
    assert_captions(*state, "d", CAPTIONED(.templates = "{}, a {}"),
                    "big_cat/a.png:<big cat, a big cat> dog/b.png:<dog, a dog> ");
    const file_path templates = put_text(*state, "t", "a {}\n\n# none\nthe {}\n");
    const file_path names = put_text(*state, "n", "class,name\ndog,pup\nbig_cat,lion\nfox,fox\n");
    assert_captions(*state, "d", CAPTIONED(.templates = templates.text, .class_names = names.text),
                    "big_cat/a.png:<a lion><the lion> dog/b.png:<a pup><the pup> ");
    put_text(*state, "t", "a {}\na {name}\n");
    plait_fails(*state, "data d --templates t", 1, "t: line 2 has no {}");
    plait_fails(*state, "data d --templates photo", 2, "is no file, and has no {}");
}

static void plait_data_counts_captions_and_a_pack_keeps_them(void **state)
{
    put_pngs(*state, "d/a.png|d/b.png|d/c.png");
    put_text(*state, "d/a.txt", "=one\ttab\ntwo");
    put_text(*state, "d/c.txt", "three");
    const ending e = plait(*state, "data d --json --pack p.npy");
    assert_contains(e.out, "\"ignored\": 0,");
    assert_contains(e.out, "\"captions\": 3, \"first_caption\": \"=one tab\", \"uncaptioned\": 1}");
    assert_contains(e.err, "b.png of d has no caption");
    assert_captions(*state, "p.npy", CAPTIONED(), "0:<=one tab><two> 2:<three> ");
    put_text(*state, "p.captions.txt", "one\ntwo\n");
    plait_fails(*state, "data p.npy", 1, "p.captions.txt: there are 2 lines for 3 images");
    put_pngs(*state, "bare/a.png");
    plait_succeeds(*state, "data bare --pack p.npy");
    assert_false(file_exists(*state, "p.captions.txt"));
}

/* ---- Where they are not ---- */

static void images_without_a_usable_caption_are_named_and_skipped(void **state)
{
    static char long_text[MOST_CAPTION_BYTES + 2];
    put_pngs(*state, "d/x/a.png|d/x/b.png|d/x/c.png|d/x/d.png|d/x/e.png|d/x/f.png|d/x/g.png");
    plait_fails(*state, "plan clip --data d", 2, "d has no captions");
    plait_fails(*state, "plan clip --data d", 2, "give --templates");
    put_text(*state, "d/x/b.txt", " \n");
    put_text(*state, "d/x/c.txt", "caf\xE9");
    put_text(*state, "d/x/d.txt", memset(long_text, 'a', MOST_CAPTION_BYTES + 1));
    plait_fails(*state, "plan clip --data d", 1, "no image of d has a usable caption");
    put_text(*state, "d/x/e.txt", "caf\xE9\ntea");
    put_text(*state, "d/x/f.txt", "milk");
    put_bytes(*state, "d/x/g.txt", "a\0b\0", 4);
    assert_captions(*state, "d", CAPTIONED(), "x/e.png:<tea> x/f.png:<milk> ");
    const ending e = plait(*state, "plan clip --data d backbone=mlp");
    assert_int_equal(e.code, 0);
    assert_contains(e.err, "skipping x/a.png of d: it has no caption\n");
    assert_contains(e.err, "skipping x/b.png of d: it has no usable caption: the text is empty");
    assert_contains(e.err, "x/c.png of d: it has no usable caption: the text is not UTF-8");
    assert_contains(e.err, "d.txt: the file has over 64 KiB");
    assert_contains(e.err, "skipping a caption of x/e.png of d: the text is not UTF-8");
    plait_fails(*state, "plan clip --data d --strict", 1,
                "missing or unusable for 6 of the images");
}

/* ---- Drawing one ---- */

enum { IMAGES = 8, CHOICES = 4, CONTEXT = 4, EPOCHS = 200 };

/* Image i has the captions "<i>a" to "<i>d". */
static dataset *open_numbered(const char *folder, char last)
{
    char list[1024] = "file,caption\n", name[] = "0.png";
    for (; *name < '0' + IMAGES; ++*name) {
        put_pngs(folder, name);
        for (const char *c = (char[]){'a', 'b', 'c', last, '\0'}; *c; c++)
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s,%c%c\n", name, *name, *c);
    }
    put_text(folder, "list", list);
    return open_data(folder, "list", CAPTIONED());
}

static void a_caption_is_drawn_by_the_seed_the_epoch_and_the_image(void **state)
{
    dataset *set = open_numbered(*state, 'd');
    int times[CHOICES] = {0}, like_neighbour = 0, like_other_seed = 0;
    for (int64_t epoch = 0; epoch < EPOCHS; epoch++) {
        const char drawn = dataset_draw_caption(set, 3, 7, epoch)[1];
        times[drawn - 'a']++;
        like_neighbour += drawn == dataset_draw_caption(set, 4, 7, epoch)[1];
        like_other_seed += drawn == dataset_draw_caption(set, 3, 8, epoch)[1];
    }
    for (int c = 0; c < CHOICES; c++)
        assert_in_range(times[c], 30, 70);
    assert_in_range(like_neighbour, 30, 70);
    assert_in_range(like_other_seed, 30, 70);

    dataset *changed = open_numbered(*state, 'e');
    assert_true(dataset_fingerprint(changed) != dataset_fingerprint(set));
    dataset_free(changed);
    dataset_free(set);
}

static void any_rank_gets_the_drawn_captions_of_any_step(void **state)
{
    dataset *set = open_numbered(*state, 'd');
    plait_tokenizer *tokenizer;
    loader *batches;
    assert_ok(plait_tokenizer_new(NULL, &tokenizer));
    assert_ok(loader_open_share(set, 4, 7, 1, 2, &batches));
    assert_ok(loader_tokenize(batches, tokenizer, CONTEXT));
    for (const int64_t *step = (int64_t[]){0, 1, 2, 3, 9, 4, 5, -1}; *step >= 0; step++) {
        const image_batch *b;
        assert_ok(loader_fetch(batches, *step, &b));
        for (int64_t i = 0; i < b->count; i++) {
            int32_t ids[CONTEXT];
            const char *caption = dataset_draw_caption(set, b->indices[i], 7, *step / 2);
            assert_ok(plait_tokenize(tokenizer, caption, strlen(caption), ids, CONTEXT, NULL));
            assert_memory_equal(b->tokens + i * CONTEXT, ids, sizeof ids);
        }
    }
    loader_close(batches);
    plait_tokenizer_free(tokenizer);
    dataset_free(set);
}

/* ---- Texts for classes ---- */

typedef struct {
    const char *file, *text, *expected; /* the classes' texts, or a part of the error */
} example;

static void assert_read_as(const char *folder, const dataset *set, const example *examples)
{
    for (const example *e = examples; e->file; e++) {
        char text[1024];
        class_prompts *p;
        FILE *out = fmemopen(text, sizeof text, "w");
        if (prompts_read(put_text(folder, e->file, e->text).text, NULL, set, &p) != PLAIT_OK)
            fputs(plait_last_error(), out);
        for (int32_t c = 0; p && c < classes_count(&p->classes); c++)
            print_list(out, classes_name(&p->classes, c), captions_of(&p->texts, c));
        fclose(out);
        if (p)
            assert_string_equal(text, e->expected);
        else
            assert_contains(text, e->expected);
        prompts_free(p);
    }
}

static void prompts_find_named_classes(void **state)
{
    static const example examples[] = {
        {"p.txt", "a Hot-Dog, hot\r\n\r\n# pets\r\na dog\r\nmy cat\r\nthe\u00A0cat",
         "cat:<my cat><the\u00A0cat> dog:<a dog> hot_dog:<a Hot-Dog, hot> "},
        {"p.txt", "prompt\na kitten, small\na dog, big\n\"a sausage, hot\"\n",
         "cat:<a kitten, small> dog:<a dog, big> hot_dog:<a sausage, hot> "},
        {"p.txt", "Dog, a pup, small\nhot dog,x\ncat,y\nfox,z\ncat,\"w, v\"\n",
         "cat:<y><w, v> dog:<a pup, small> hot_dog:<x> fox:<z> "},
        {"p.txt", "\xEF\xBB\xBFMine\nPrompt;Label;\nx;dog;\ny;cat;\nz;hot_dog;\n;;\n",
         "cat:<y> dog:<x> hot_dog:<z> "},
        {"p.txt", "a dog\na kitten\na sausage\n",
         "line 1 names the class \"dog\", but is in the place of \"cat\""},
        {"p.txt", "a cat\na dog\n", "there are 2 lines, but the data has 3 classes"},
        {"p.csv", "cat,x\ndgo,y\nhot_dog,z\n",
         "no row is for the data's class \"dog\", and the data has no class \"dgo\""},
        {"p.csv", "class,prompt\ncat,x\ndog,\n", "line 3: the text is empty"},
        {"p.txt", "x\ny\n\3\n", "line 3: the text is empty"},
        {"p.csv", "class,prompt\ncat,caf\xE9\n", "line 2: the text is not UTF-8"},
        {"p.txt", "\n# nothing\n", "the file has no texts"},
        {0},
    };
    put_pngs(*state, "d/cat/a.png|d/dog/a.png|d/hot_dog/a.png");
    dataset *set = open_data(*state, "d", (dataset_options){0});
    assert_read_as(*state, set, examples);
    dataset_free(set);
}

static void prompts_find_numbered_classes_or_make_their_own(void **state)
{
    static const example numbered[] = {
        {"p.txt", "2 shoes\n1 shoe\n", "1:<2 shoes> 2:<1 shoe> "},
        {"p.txt", "none\nx\ny\n", "0:<none> 1:<x> 2:<y> "},
        {"p.txt", "2,y\n1.0,x\n2,z\n", "1:<x> 2:<y><z> "},
        {"p.csv", "shoe,x\nbag,y\nshoe,z\n", "1:<x><z> 2:<y> "},
        {"p.csv", "shoe,x\n", "there are 1 classes in the file, but the data has 3"},
        {0},
    };
    static const example own[] = {
        {"p.txt", "a dog, big\na cat, small\n",
         "a dog, big:<a dog, big> a cat, small:<a cat, small> "},
        {"p.txt", "dog\tx\ncat\ty\ndog\tz\n", "dog:<x><z> cat:<y> "},
        {0},
    };
    put_idx(*state, "train-images-idx3-ubyte", PLAIT_SHAPE(2, 1, 1), (uint8_t[]){0, 0});
    put_idx(*state, "train-labels-idx1-ubyte", PLAIT_SHAPE(2), (uint8_t[]){2, 1});
    dataset *set = open_data(*state, "", (dataset_options){0});
    assert_read_as(*state, set, numbered);
    assert_read_as(*state, NULL, own);
    dataset_free(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(lists_of_captions_are_read_as_people_save_them),
        folder_test(text_files_go_with_images_in_folders_lists_and_shards),
        folder_test(labels_make_captions),
        folder_test(plait_data_counts_captions_and_a_pack_keeps_them),
        folder_test(images_without_a_usable_caption_are_named_and_skipped),
        folder_test(a_caption_is_drawn_by_the_seed_the_epoch_and_the_image),
        folder_test(any_rank_gets_the_drawn_captions_of_any_step),
        folder_test(prompts_find_named_classes),
        folder_test(prompts_find_numbered_classes_or_make_their_own),
    };
    warnings_mute(true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
