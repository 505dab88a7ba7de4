#include "train/data/source.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "train/data/files.h"
#include "train/data/header.h"
#include "train/support.h"

enum { SNIFFED_BYTES = 512, TAR_MAGIC_AT = 257 };

/* ---- Names ---- */

static bool is_kind(const char *path, mode_t kind)
{
    struct stat about;
    return stat(path, &about) == 0 && (about.st_mode & S_IFMT) == kind;
}

bool is_folder(const char *path)
{
    return is_kind(path, S_IFDIR);
}

bool is_file(const char *path)
{
    return is_kind(path, S_IFREG);
}

bool is_one_of(const char *word, size_t length, const char *words)
{
    for (size_t size; (size = strcspn(words, " ")); words += size + (words[size] == ' '))
        if (size == length && strncasecmp(word, words, size) == 0)
            return true;
    return false;
}

bool has_extension(const char *name, const char *extensions)
{
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++)
        if (is_one_of(dot + 1, strlen(dot + 1), extensions))
            return true;
    return false;
}

static data_part part_of_word(const char *word, size_t length)
{
    return is_one_of(word, length, "train training")         ? PART_TRAIN
           : is_one_of(word, length, "test testing")         ? PART_TEST
           : is_one_of(word, length, "val valid validation") ? PART_VALIDATION
                                                             : PART_NONE;
}

data_part part_named(const char *name)
{
    return part_of_word(name, strcspn(name, "/"));
}

data_part part_within(const char *name)
{
    data_part found = PART_NONE;
    for (size_t length; *name && !found; name += length ? length : 1) {
        for (length = 0; isalpha((unsigned char)name[length]);)
            length++;
        found = part_of_word(name, length);
    }
    return found;
}

const char *split_path(const char *path, char folder[PATH_MAX])
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    snprintf(folder, PATH_MAX, "%.*s", (int)(name - path), path);
    return name;
}

char *make_printable(char *text)
{
    for (char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    return text;
}

plait_status no_test_part(const char *path)
{
    return plait_fail(PLAIT_E_EMPTY, "%s has no test part with labels", path);
}

void source_leave_out(source *s, const char *name, omission reason)
{
    if (s->left_out[reason].count++)
        return;
    snprintf(s->left_out[reason].first, sizeof s->left_out->first, "%s", name);
    make_printable(s->left_out[reason].first);
}

void source_warn_of_left_out(const source *s)
{
    static const char *const reasons[OMISSIONS] = {
        [IN_NO_PART] = "only the parts train, test and val are used",
        [IN_ONE_SAMPLE] = "members whose names agree up to the first dot are one sample",
        [IN_ANOTHER_FORMAT] = "only JPEG, PNG, WebP and TIFF are read"};
    for (omission reason = 0; reason < OMISSIONS; reason++) {
        const int64_t count = s->left_out[reason].count;
        char more[48] = "";
        if (count > 1)
            snprintf(more, sizeof more, ", and %" PRId64 " more", count - 1);
        if (count)
            warning("leaving out %s of %s%s: %s", s->left_out[reason].first, s->path, more,
                    reasons[reason]);
    }
}

bool has_accents(const char *name)
{
    while (*name && !(*name & 0x80))
        name++;
    return *name;
}

/* ---- Telling the kinds apart ---- */

static plait_status sniff(const stream *in, void *context)
{
    source_opener **opener = context;
    uint8_t head[SNIFFED_BYTES] = {0};
    size_t count;
    TRY(in->read(in, head, sizeof head, &count));
    if (memcmp(head + TAR_MAGIC_AT, "ustar", strlen("ustar")) == 0)
        *opener = open_shards;
    else if (starts_an_array(head, count))
        *opener = open_array;
    else if (memcmp(head, "PK\3\4", strlen("PK\3\4")) == 0)
        *opener = open_npz;
    else if (image_format_of(head, count) != IMAGE_UNKNOWN)
        *opener = open_image;
    else if (count < sizeof(uint32_t))
        return plait_fail(PLAIT_E_FORMAT, "the file is empty or cut off");
    else if (starts_utf16(head, count) || !memchr(head, '\0', count))
        *opener = open_list;
    else
        return plait_fail(PLAIT_E_FORMAT, "neither an image, a list, a tar shard, a CIFAR batch, "
                                          "nor an IDX, .npy or .npz file");
    return PLAIT_OK;
}

static plait_status choose_opener(const char *path, source_opener **opener)
{
    if (is_cifar(path))
        *opener = open_cifar;
    else if (is_folder(path))
        *opener = is_idx_folder(path) ? open_idx_folder : open_folder;
    else if (has_extension(path, SHARD_EXTENSIONS))
        *opener = open_shards;
    else
        return stream_file(path, sniff, opener);
    return PLAIT_OK;
}

plait_status source_open(const char *path, const dataset_options *options, source **s)
{
    source_opener *opener = NULL;
    *s = NULL;
    TRY(choose_opener(path, &opener));
    TRY(opener(path, options, s));
    if ((*s)->count == 0)
        return plait_fail(PLAIT_E_EMPTY, "%s holds no JPEG, PNG, WebP or TIFF images", path);
    captions_finish(&(*s)->captions);
    (*s)->path = strdup(path);
    (*s)->damaged = calloc((size_t)(*s)->count, sizeof *(*s)->damaged);
    return (*s)->path && (*s)->damaged
               ? PLAIT_OK
               : plait_fail(PLAIT_E_MEMORY, "no room for the index of %s", path);
}

void source_free(source *s)
{
    if (!s)
        return;
    classes_free(&s->classes);
    captions_free(&s->captions);
    free(s->path);
    free(s->damaged);
    s->kind->free(s);
}
