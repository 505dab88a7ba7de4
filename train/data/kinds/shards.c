/* Tar files in WebDataset's layout. A sample is the neighbouring members whose names agree up to
 * their first dot: an image, and perhaps its class in a ".cls" and its captions in a ".txt". */
#include <stdlib.h>
#include <string.h>

#include "train/data/files.h"
#include "train/support.h"

enum { MOST_SHARDS = 1000000 };

typedef struct {
    source *images;
    const char *shard;
    bool reads_captions;

    /* The sample so far. */
    char key[PATH_MAX], class_name[NAME_MAX + 1];
    bool has_image, has_text;
    text_file text;
    plait_status text_status;
    error_text text_failure;
} indexer;

static plait_status caption_image(indexer *x)
{
    caption_store *captions = &x->images->captions;
    if (x->text_status == PLAIT_OK)
        return captions_add_lines(captions, files_latest(x->images), x->text.content);
    return captions_add_failure(captions, files_latest(x->images),
                                plait_fail(x->text_status, "%s", x->text_failure.text));
}

static plait_status finish_sample(indexer *x)
{
    if (x->has_image && *x->class_name)
        TRY(files_label(x->images, x->class_name));
    if (x->has_image && x->has_text)
        TRY(caption_image(x));
    x->has_image = x->has_text = false;
    *x->class_name = '\0';
    return PLAIT_OK;
}

/* The image that they belong to may be yet to come. */
static void read_captions(indexer *x, const stream *member)
{
    x->has_text = true;
    if ((x->text_status = text_read(member, MOST_CAPTION_BYTES, &x->text)) != PLAIT_OK)
        x->text_failure = last_error_copy();
}

static plait_status read_class(indexer *x, const stream *member)
{
    size_t count;
    TRY(member->read(member, x->class_name, sizeof x->class_name - 1, &count));
    while (count && strchr(" \t\r\n", x->class_name[count - 1]))
        count--;
    x->class_name[count] = '\0';
    return PLAIT_OK;
}

static plait_status take_member(const stream *member, void *context)
{
    indexer *x = context;
    const char *name = member->name, *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name;
    if (*base == '.')
        return PLAIT_OK;
    const size_t length = (size_t)(base - name) + strcspn(base, ".");
    if (strlen(x->key) != length || strncmp(x->key, name, length) != 0) {
        TRY(finish_sample(x));
        snprintf(x->key, sizeof x->key, "%.*s", (int)length, name);
    }
    if (has_extension(base, "cls"))
        return read_class(x, member);
    if (x->reads_captions && !x->has_text && has_extension(base, "txt")) {
        read_captions(x, member);
        return PLAIT_OK;
    }
    const bool is_image = has_extension(base, IMAGE_EXTENSIONS);
    if (x->has_image && is_image)
        source_leave_out(x->images, name, IN_ONE_SAMPLE);
    if (x->has_image || !is_image) {
        x->images->ignored++;
        return PLAIT_OK;
    }
    TRY(files_add_member(x->images, x->shard, member));
    x->has_image = true;
    return PLAIT_OK;
}

static plait_status index_shard(source *images, const char *root, const char *shard,
                                bool reads_captions)
{
    char path[PATH_MAX];
    indexer x = {images, shard, .reads_captions = reads_captions};
    TRY(join_path(path, root, shard));
    plait_status status = stream_members(path, take_member, &x);
    const bool cut = status == PLAIT_E_FORMAT;
    if (status == PLAIT_OK || cut)
        status = finish_sample(&x);
    free(x.text.memory.bytes);
    return status == PLAIT_OK && cut ? files_add_loss(images, shard) : status;
}

/* Names such as "train-000.tar" and "val-000.tar" divide the shards, if some are for training. */
plait_status open_shards_among(const source *found, const char *root,
                               const dataset_options *options, source **s)
{
    const dataset_split split = options->split;
    char name[PATH_MAX];
    bool has[PARTS] = {false};
    for (int64_t i = 0; i < found->count; i++)
        has[part_within(found->kind->name(found, i, name))] = true;
    const data_part test = has[PART_TEST] ? PART_TEST : PART_VALIDATION;
    if (split == SPLIT_TEST && !(has[PART_TRAIN] && has[test]))
        return no_test_part(root);
    TRY(files_new(root, "tar shards", s));
    for (int64_t i = 0; i < found->count; i++) {
        const data_part p = part_within(found->kind->name(found, i, name));
        if (split == SPLIT_ALL || !has[PART_TRAIN] ||
            p == (split == SPLIT_TEST ? test : PART_TRAIN))
            TRY(index_shard(*s, root, name, options->captions));
        else if (p == PART_NONE)
            source_leave_out(*s, name, IN_NO_PART);
    }
    return PLAIT_OK;
}

/* "a-{008..011}.tar" stands for four names. */
static plait_status expand(const char *pattern, source *names)
{
    const char *brace = strchr(pattern, '{');
    char first[10], last[10];
    int length = 0;
    if (!brace || sscanf(brace, "{%9[0-9]..%9[0-9]}%n", first, last, &length) != 2 || !length)
        return files_add(names, pattern, 0);
    const long from = strtol(first, NULL, 10), to = strtol(last, NULL, 10);
    if (to - from >= MOST_SHARDS)
        return plait_fail(PLAIT_E_LIMIT, "%s names over %d shards", pattern, MOST_SHARDS);
    for (long i = from; i <= to; i++) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, "%.*s%0*ld%s", (int)(brace - pattern), pattern,
                 (int)strlen(first), i, brace + length);
        TRY(files_add(names, name, 0));
    }
    return PLAIT_OK;
}

plait_status open_shards(const char *path, const dataset_options *options, source **s)
{
    char root[PATH_MAX];
    const char *name = split_path(path, root);
    source *found = NULL;
    plait_status status = files_new(root, "", &found);
    if (status == PLAIT_OK)
        status = is_file(path) ? files_add(found, name, 0) : expand(name, found);
    if (status == PLAIT_OK)
        status = open_shards_among(found, root, options, s);
    source_free(found);
    return status;
}
