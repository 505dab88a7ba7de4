/* A tree of image files, whose first level may be the parts, and whose next the classes. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "train/data/files.h"
#include "train/support.h"

enum { MOST_DEPTH = 64 };

/* Most of a camera's raw files start as a TIFF does, with a thumbnail for a first page. */
#define RAW_EXTENSIONS "arw cr2 cr3 dng nef nrw orf pef raf rw2 srw"
#define UNREAD_EXTENSIONS RAW_EXTENSIONS " avif bmp gif heic heif jp2 jxl pgm ppm"

typedef struct {
    const char *root;
    bool has_parts;
    source *images, *shards;
    int depth;
    struct stat above[MOST_DEPTH]; /* the folders being walked, which a link may lead back to */
} tree;

/* `name` is relative to the root. `about` is zeroed for a link that leads nowhere. */
typedef plait_status entry_visitor(const tree *t, const char *name, const struct stat *about,
                                   void *context);

static plait_status list_folder(const tree *t, const char *folder, entry_visitor *visit,
                                void *context)
{
    char path[PATH_MAX];
    TRY(join_path(path, t->root, folder));
    DIR *entries = opendir(path);
    if (!entries)
        return fail_on_file("read", path);
    plait_status status = PLAIT_OK;
    for (const struct dirent *e; status == PLAIT_OK && (e = readdir(entries));) {
        struct stat about;
        if (*e->d_name == '.' || strcmp(e->d_name, "lost+found") == 0)
            continue;
        if (fstatat(dirfd(entries), e->d_name, &about, 0) != 0)
            about = (struct stat){0};
        if ((status = join_path(path, folder, e->d_name)) == PLAIT_OK)
            status = visit(t, path, &about, context);
    }
    closedir(entries);
    return status;
}

/* ---- Walking ---- */

static bool starts_like_an_image(const tree *t, const char *name)
{
    char path[PATH_MAX];
    uint8_t head[IMAGE_MAGIC_BYTES];
    const int file = join_path(path, t->root, name) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const bool whole = read_at(file, 0, head, sizeof head) == PLAIT_OK;
    close(file);
    return whole && image_format_of(head, sizeof head) != IMAGE_UNKNOWN;
}

/* A file that is named as an image counts as one, so that it is reported if it is not. */
static bool counts_as_image(const tree *t, const char *name, bool regular)
{
    return has_extension(name, IMAGE_EXTENSIONS) ||
           (regular && !has_extension(name, RAW_EXTENSIONS) && starts_like_an_image(t, name));
}

static bool can_list(const tree *t, const char *folder)
{
    char path[PATH_MAX];
    return join_path(path, t->root, folder) == PLAIT_OK && access(path, R_OK) == 0;
}

static plait_status add_image(const tree *t, const char *name, int64_t bytes)
{
    TRY(files_add(t->images, name, bytes));
    const char *slash = strchr(name, '/');
    if (slash && t->has_parts)
        slash = strchr(name = slash + 1, '/');
    char class_name[NAME_MAX + 1];
    if (slash)
        snprintf(class_name, sizeof class_name, "%.*s", (int)(slash - name), name);
    return slash ? files_label(t->images, class_name) : PLAIT_OK;
}

static entry_visitor take_entry;

static plait_status descend(tree *t, const char *folder, const struct stat *about)
{
    for (const struct stat *a = t->above; a < t->above + t->depth; a++)
        if (a->st_dev == about->st_dev && a->st_ino == about->st_ino)
            return PLAIT_OK;
    if (t->depth == MOST_DEPTH)
        return plait_fail(PLAIT_E_LIMIT, "%s has folders over %d deep", t->root, MOST_DEPTH);
    t->above[t->depth++] = *about;
    const plait_status status = list_folder(t, folder, take_entry, t);
    t->depth--;
    return status;
}

static plait_status take_entry(const tree *t, const char *name, const struct stat *about,
                               void *context)
{
    const bool regular = S_ISREG(about->st_mode);
    if (S_ISDIR(about->st_mode)) /* one that is locked is reported as a damaged image */
        return can_list(t, name) ? descend(context, name, about) : files_add(t->images, name, 0);
    if (counts_as_image(t, name, regular))
        return add_image(t, name, regular ? about->st_size : 0);
    if (has_extension(name, UNREAD_EXTENSIONS))
        source_leave_out(t->images, name, IN_ANOTHER_FORMAT);
    t->images->ignored++;
    return has_extension(name, SHARD_EXTENSIONS) ? files_add(t->shards, name, 0) : PLAIT_OK;
}

static plait_status walk(tree *t, const char *folder)
{
    char path[PATH_MAX];
    struct stat about;
    TRY(join_path(path, t->root, folder));
    if (stat(path, &about) != 0)
        return fail_on_file("read", path);
    return descend(t, folder, &about);
}

/* ---- Parts ---- */

typedef struct {
    int64_t folders, shards;
    char parts[PARTS][NAME_MAX + 1];
} outline;

static plait_status note_entry(const tree *t, const char *name, const struct stat *about,
                               void *context)
{
    (void)t;
    outline *o = context;
    o->shards += has_extension(name, SHARD_EXTENSIONS);
    if (!S_ISDIR(about->st_mode))
        return PLAIT_OK;
    o->folders++;
    char *known = o->parts[part_named(name)];
    if (!*known || strcmp(name, known) < 0)
        snprintf(known, sizeof *o->parts, "%.*s", NAME_MAX, name);
    return PLAIT_OK;
}

static bool may_have_labels(const tree *t, const char *folder)
{
    outline o = {0};
    return *folder && list_folder(t, folder, note_entry, &o) == PLAIT_OK && o.folders + o.shards;
}

/* Gives the folder to walk, which is "" for all. A "train" among "car" and "ship" is a class. */
static plait_status find_part(tree *t, outline *o, dataset_split split, const char **folder)
{
    TRY(list_folder(t, "", note_entry, o));
    const char *train = o->parts[PART_TRAIN], *test = o->parts[PART_TEST];
    const char *validation = o->parts[PART_VALIDATION];
    t->has_parts = *train && (*test || *validation || o->folders == 1 || may_have_labels(t, train));
    *folder = t->has_parts && split == SPLIT_TRAIN ? train : "";
    if (split != SPLIT_TEST || (!t->has_parts && o->shards))
        return PLAIT_OK;
    *folder = may_have_labels(t, test) ? test : validation;
    return t->has_parts && may_have_labels(t, *folder) ? PLAIT_OK : no_test_part(t->root);
}

static plait_status note_stray(const tree *t, const char *name, const struct stat *about,
                               void *context)
{
    (void)t;
    if (S_ISDIR(about->st_mode) ? part_named(name) == PART_NONE
                                : has_extension(name, IMAGE_EXTENSIONS " " SHARD_EXTENSIONS))
        source_leave_out(context, name, IN_NO_PART);
    return PLAIT_OK;
}

/* ---- Opening ---- */

static plait_status index_tree(tree *t, dataset_options options, source **s)
{
    const dataset_split split = options.split;
    outline top = {0};
    const char *folder;
    TRY(find_part(t, &top, split, &folder));
    TRY(files_new(t->root, "a folder of images", &t->images));
    TRY(files_new(t->root, "", &t->shards));
    TRY(walk(t, folder));
    files_sort(t->images);
    files_sort(t->shards);
    if (t->shards->count && t->shards->count >= t->images->count) {
        options.split = *folder ? SPLIT_ALL : split;
        TRY(open_shards_among(t->shards, t->root, &options, s));
    } else if (split == SPLIT_TEST && !*folder) {
        return no_test_part(t->root);
    } else {
        *s = t->images;
        t->images = NULL;
        TRY(options.captions ? files_caption_from_beside(*s) : PLAIT_OK);
    }
    return *folder ? list_folder(t, "", note_stray, *s) : PLAIT_OK;
}

plait_status open_folder(const char *path, const dataset_options *options, source **s)
{
    tree t = {.root = path};
    const plait_status status = index_tree(&t, *options, s);
    source_free(t.images);
    source_free(t.shards);
    return status;
}

plait_status open_image(const char *path, const dataset_options *options, source **s)
{
    char folder[PATH_MAX];
    struct stat about;
    if (options->split == SPLIT_TEST)
        return no_test_part(path);
    if (stat(path, &about) != 0)
        return fail_on_file("read", path);
    const char *name = split_path(path, folder);
    TRY(files_new(folder, "one image", s));
    TRY(files_add(*s, name, about.st_size));
    return options->captions ? files_caption_from_beside(*s) : PLAIT_OK;
}
