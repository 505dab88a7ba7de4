/* One IDX or .npy file, and a folder of IDX files with the names that MNIST gave them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/rows.h"
#include "train/support.h"

enum { MOST_CAPTIONS_BYTES = 1 << 30 };

static plait_status read_images(const char *path, const dataset_options *options, const char *about,
                                source **s)
{
    array images = {0};
    plait_status status = stream_file(path, array_read, &images);
    if (status == PLAIT_OK)
        status = blame(path, rows_new(&images, options->layout, about, s));
    array_free(&images);
    return status;
}

static plait_status read_labels(const char *path, source *s)
{
    array labels = {0};
    plait_status status = stream_file(path, array_read, &labels);
    if (status == PLAIT_OK)
        status = blame(path, rows_label(s, &labels));
    array_free(&labels);
    return status;
}

/* A line for each image, on which tabs divide its captions. */
static plait_status take_captions(passage text, source *s)
{
    int64_t row = 0, filled = 0;
    for (passage line; passage_next_line(&text, &line); row++)
        for (const char *at = line.at, *tab; at < line.end; at = tab ? tab + 1 : line.end) {
            tab = memchr(at, '\t', (size_t)(line.end - at));
            TRY(captions_add(&s->captions, row, (passage){at, tab ? tab : line.end}));
            filled = row + 1;
        }
    if (row < s->count || filled > s->count)
        return plait_fail(PLAIT_E_LENGTH, "there are %" PRId64 " lines for %" PRId64 " images",
                          row < s->count ? row : filled, s->count);
    return PLAIT_OK;
}

static plait_status read_captions(const char *path, source *s)
{
    text_file file = {0};
    plait_status status = text_load(path, MOST_CAPTIONS_BYTES, &file);
    if (status == PLAIT_OK)
        status = blame(path, take_captions(file.content, s));
    free(file.memory.bytes);
    return status;
}

/* ---- One file ---- */

plait_status dataset_side_file(char side[PATH_MAX], const char *path, const char *ending)
{
    const size_t stem = strlen(path) - (has_extension(path, "npy") ? strlen(".npy") : 0);
    if (snprintf(side, PATH_MAX, "%.*s%s", (int)stem, path, ending) >= PATH_MAX)
        return plait_fail(PLAIT_E_LIMIT, "the path %.60s... is too long", path);
    return PLAIT_OK;
}

plait_status open_array(const char *path, const dataset_options *options, source **s)
{
    char labels[PATH_MAX], captions[PATH_MAX];
    if (options->split == SPLIT_TEST)
        return no_test_part(path);
    TRY(read_images(path, options, "an array", s));
    TRY(dataset_side_file(captions, path, DATASET_CAPTIONS));
    if (options->captions && is_file(captions))
        TRY(read_captions(captions, *s));
    TRY(dataset_side_file(labels, path, DATASET_LABELS));
    return is_file(labels) ? rows_excuse_labels(read_labels(labels, *s), options) : PLAIT_OK;
}

/* ---- A folder ---- */

/* Finds such a file as train-images-idx3-ubyte.gz. Some unpackers leave a dot before "idx". */
static plait_status find_idx(char path[PATH_MAX], const char *folder, dataset_split split,
                             const char *content, int usual_rank)
{
    static const char *const endings[] = {"", ".gz"};
    const char *prefix = split == SPLIT_TEST ? "t10k" : "train";
    for (size_t ending = 0; ending < COUNT_OF(endings); ending++)
        for (const char *joint = "-."; *joint; joint++)
            for (int rank = usual_rank; rank <= 4; rank++) {
                char name[NAME_MAX];
                snprintf(name, sizeof name, "%s-%s%cidx%d-ubyte%s", prefix, content, *joint, rank,
                         endings[ending]);
                TRY(join_path(path, folder, name));
                if (is_file(path))
                    return PLAIT_OK;
            }
    return plait_fail(PLAIT_E_IO, "%s has no %s-%s-idx%d-ubyte, plain or .gz", folder, prefix,
                      content, usual_rank);
}

bool is_idx_folder(const char *path)
{
    char found[PATH_MAX];
    return find_idx(found, path, SPLIT_TRAIN, "images", 3) == PLAIT_OK ||
           find_idx(found, path, SPLIT_TEST, "images", 3) == PLAIT_OK;
}

plait_status open_idx_folder(const char *path, const dataset_options *options, source **s)
{
    char found[PATH_MAX];
    plait_status status = find_idx(found, path, options->split, "images", 3);
    if (status != PLAIT_OK)
        return options->split == SPLIT_TEST ? no_test_part(path) : status;
    TRY(read_images(found, options, "IDX files", s));
    (*s)->shuffled = true;
    status = find_idx(found, path, options->split, "labels", 1);
    if (status == PLAIT_OK)
        return rows_excuse_labels(read_labels(found, *s), options);
    return options->labelled ? status : PLAIT_OK;
}
