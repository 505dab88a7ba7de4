/* Where a data set's images are stored: as the rows of an array, or each as an encoded file. Every
 * kind of data is found and indexed by a file of its own, and then read as one of those two. */
#ifndef TRAIN_DATA_SOURCE_H
#define TRAIN_DATA_SOURCE_H

#include <stdatomic.h>

#include "train/data/captions.h"
#include "train/data/classes.h"
#include "train/data/picture.h"

typedef struct source source;

/* Failures give the reason alone. MEMORY is the machine's fault, and any other the image's. */
typedef struct {
    const char *(*name)(const source *s, int64_t item, char name[PATH_MAX]);
    int32_t (*label)(const source *s, int64_t item);
    /* As an owner of captions. Sorting does not change it. */
    int64_t (*identity)(const source *s, int64_t item);
    int64_t (*stored_bytes)(const source *s, int64_t item);
    /* Reads the first `bytes` of those. */
    plait_status (*fetch)(const source *s, int64_t item, uint8_t *to, size_t bytes);
    /* Of work->stored. The picture need not have the form yet, and lasts until `work` is used. */
    plait_status (*decode)(const source *s, workspace *work, size_t bytes, image_form form,
                           picture *decoded);
    void (*free)(source *s);
} source_kind;

/* Why something that may well have been meant as data is not used. */
typedef enum { IN_NO_PART, IN_ONE_SAMPLE, IN_ANOTHER_FORMAT, OMISSIONS } omission;

struct source {
    const source_kind *kind;
    const char *about; /* "a folder of images" */
    int64_t count;
    int64_t ignored; /* files that are no images */
    class_list classes;
    caption_store captions; /* empty unless the options ask for them */
    struct {
        int64_t count;
        char first[NAME_MAX + 1];
    } left_out[OMISSIONS];

    image_form form; /* an array's; zeros for files */
    bool sound;      /* no image can be damaged */
    bool in_memory;
    bool shuffled; /* as published, so that the first images are a fair sample */

    /* Kept by the data sets that share it. */
    char *path;
    int users;
    atomic_bool *damaged;
};

/* Fails with EMPTY if the data has no such part. Free *s, unless it is NULL, in any case. */
typedef plait_status source_opener(const char *path, const dataset_options *options, source **s);

/* This one tells which of the others suits the path. */
source_opener source_open;
source_opener open_array, open_idx_folder, open_npz, open_cifar;
source_opener open_folder, open_image, open_list, open_shards;
void source_free(source *s);

bool is_idx_folder(const char *path);
bool is_cifar(const char *path);

/* ---- For the openers ---- */

bool is_folder(const char *path);
bool is_file(const char *path);
/* Takes words that are separated by spaces, and ignores case. */
bool is_one_of(const char *word, size_t length, const char *words);
bool has_extension(const char *name, const char *extensions);

/* Or may have: whether it is more than ASCII. Two such names can look alike and differ. */
bool has_accents(const char *name);
#define ACCENTS_HINT "; the files may have their accents in another Unicode form, NFC or NFD"

/* Writes the folder that `path` lies in, which may be "", and gives the rest. */
const char *split_path(const char *path, char folder[PATH_MAX]);
/* Puts "?" in place of control characters, which a terminal would obey. */
char *make_printable(char *text);

plait_status no_test_part(const char *path);

/* Notes it for one warning of each reason, which gives the first name. */
void source_leave_out(source *s, const char *name, omission reason);
void source_warn_of_left_out(const source *s);

typedef enum { PART_NONE, PART_TRAIN, PART_TEST, PART_VALIDATION, PARTS } data_part;
/* The part that `name` stands for, such as "val", or that a word in it does. */
data_part part_named(const char *name);
data_part part_within(const char *name);

#endif
