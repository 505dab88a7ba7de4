/* A text file that lists images, perhaps with their labels and parts. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "train/data/files.h"
#include "train/data/table.h"
#include "train/support.h"

enum { MOST_LIST_BYTES = 1 << 30 };

typedef struct {
    text_file text;
    bool reads_captions;
    char root[PATH_MAX];
    bool has[PARTS];         /* among the rows with labels, for a test part */
    bool every_row, accents; /* the latter in any cell that was tried as a file */
    data_part wanted;
    source *images;
    json_t *captioned; /* the files so far, if the list has captions, and each one's identity */
} listing;

/* ---- Rows ---- */

static bool measure(const listing *l, const char *name, int64_t *bytes)
{
    char path[PATH_MAX];
    struct stat about;
    const bool found = join_path(path, *name == '/' ? "" : l->root, name) == PLAIT_OK &&
                       stat(path, &about) == 0 && S_ISREG(about.st_mode);
    *bytes = found ? about.st_size : 0;
    return found;
}

/* Writes the name under which the cell's file is found. It may have been typed on Windows, or end
 * with the number of a caption, as in Flickr8k's "a.jpg#3". */
static bool find(const listing *l, const char *cell, char name[PATH_MAX], int64_t *bytes)
{
    snprintf(name, PATH_MAX, "%s", cell);
    if (measure(l, name, bytes))
        return true;
    for (char *slash = name; (slash = strchr(slash, '\\'));)
        *slash = '/';
    char *mark = strrchr(name, '#');
    if (mark && mark[1] && !mark[1 + strspn(mark + 1, "0123456789")])
        *mark = '\0';
    return strcmp(name, cell) != 0 && measure(l, name, bytes);
}

static bool names_a_file(const char *cell, void *context)
{
    listing *l = context;
    char name[PATH_MAX];
    int64_t bytes;
    l->accents |= has_accents(cell);
    return find(l, cell, name, &bytes);
}

static plait_status note_part(const table_row *row, void *context)
{
    listing *l = context;
    const data_part p = part_named(row->part);
    l->has[p] |= p == PART_TRAIN || *row->label;
    return PLAIT_OK;
}

static plait_status add_image(const listing *l, const table_row *row, const char *name,
                              int64_t bytes)
{
    TRY(files_add(l->images, name, bytes));
    return *row->label ? files_label(l->images, row->label) : PLAIT_OK;
}

/* Rows that name one file are one image, with several captions. */
static plait_status add_captioned(const listing *l, const table_row *row, const char *name,
                                  int64_t bytes)
{
    if (!json_object_get(l->captioned, name)) {
        TRY(add_image(l, row, name, bytes));
        if (json_object_set_new_nocheck(l->captioned, name, json_integer(files_latest(l->images))))
            return plait_fail(PLAIT_E_MEMORY, "no room for the index of the list");
    }
    const int64_t owner = json_integer_value(json_object_get(l->captioned, name));
    return l->reads_captions ? captions_add(&l->images->captions, owner, passage_of(row->caption))
                             : PLAIT_OK;
}

static plait_status take_row(const table_row *row, void *context)
{
    const listing *l = context;
    char name[PATH_MAX];
    int64_t bytes;
    const data_part p = part_named(row->part);
    if (!l->every_row && p == PART_NONE)
        source_leave_out(l->images, row->path, IN_NO_PART);
    if (!l->every_row && p != l->wanted)
        return PLAIT_OK;
    find(l, row->path, name, &bytes);
    return (row->caption ? add_captioned : add_image)(l, row, name, bytes);
}

static plait_status parse(listing *l, plait_status (*take)(const table_row *, void *))
{
    return table_parse(l->text.content, &(table_reader){names_a_file, take, l, l->reads_captions});
}

/* ---- Opening ---- */

/* Paths start at the list's folder. Failing that, train.csv may be about train/ or images/ beside
 * it, or have been made in the working folder. */
static plait_status find_root(listing *l, const char *path)
{
    char folder[PATH_MAX], stem[NAME_MAX + 1];
    const char *name = split_path(path, folder);
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, "."), name);
    const char *const roots[][2] = {
        {folder, ""}, {folder, stem}, {folder, "images"}, {folder, "Images"}, {"", ""}};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        TRY(join_path(l->root, roots[i][0], roots[i][1]));
        const plait_status status = parse(l, note_part);
        if (status != PLAIT_E_EMPTY)
            return status;
    }
    return plait_fail(PLAIT_E_FORMAT,
                      "neither an array nor a list of images: %s in the folder of "
                      "the list%s",
                      plait_last_error(), l->accents ? ACCENTS_HINT : "");
}

static plait_status index_list(listing *l, const char *path, dataset_split split, source **s)
{
    TRY(text_load(path, MOST_LIST_BYTES, &l->text));
    TRY(blame(path, find_root(l, path)));
    const data_part test = l->has[PART_TEST] ? PART_TEST : PART_VALIDATION;
    if (split == SPLIT_TEST && !(l->has[PART_TRAIN] && l->has[test]))
        return no_test_part(path);
    l->every_row = split == SPLIT_ALL || !l->has[PART_TRAIN];
    l->wanted = split == SPLIT_TEST ? test : PART_TRAIN;
    TRY(files_new(l->root, "a list of images", s));
    l->images = *s;
    TRY(blame(path, parse(l, take_row)));
    return l->reads_captions && !json_object_size(l->captioned) ? files_caption_from_beside(*s)
                                                                : PLAIT_OK;
}

plait_status open_list(const char *path, const dataset_options *options, source **s)
{
    listing l = {.reads_captions = options->captions, .captioned = json_object()};
    const plait_status status = index_list(&l, path, options->split, s);
    free(l.text.memory.bytes);
    json_decref(l.captioned);
    return status;
}
