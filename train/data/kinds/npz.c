/* A .npz archive. Its arrays are told apart by their ranks and names: "x_train", "val_labels". */
#include <string.h>

#include "train/data/rows.h"
#include "train/support.h"

#define IMAGE_WORDS "x image images img imgs data"
#define LABEL_WORDS "y label labels target targets"

/* The member that suits a role best so far. */
typedef struct {
    char name[NAME_MAX + 1];
    bool named, tied; /* for its role; another suits as well */
} candidate;

typedef struct {
    candidate images[PARTS], labels[PARTS];
    candidate worded[PARTS]; /* named like labels, but not numbers */
} contents;

static bool has_word(const char *name, const char *words)
{
    for (size_t length; *name; name += length + (name[length] != '\0')) {
        length = strcspn(name, "_-. ");
        if (is_one_of(name, length, words))
            return true;
    }
    return false;
}

static void consider(candidate *best, const char *name, const char *words)
{
    const bool named = has_word(name, words);
    if (*best->name && named <= best->named) {
        best->tied |= named == best->named;
        return;
    }
    *best = (candidate){.named = named};
    snprintf(best->name, sizeof best->name, "%s", name);
}

static plait_status list_member(const stream *in, void *context)
{
    contents *c = context;
    uint8_t head[HEADER_MOST_BYTES];
    size_t count;
    array_header header;
    TRY(in->read(in, head, sizeof head, &count));
    const plait_status status = header_parse(head, count, &header);
    const data_part p = part_within(in->name);
    if (status == PLAIT_E_PRECISION && has_word(in->name, LABEL_WORDS))
        consider(&c->worded[p], in->name, LABEL_WORDS);
    if (status == PLAIT_E_PRECISION || !starts_an_array(head, count)) /* file names, perhaps */
        return PLAIT_OK;
    TRY(status);
    const plait_shape shape = header.shape;
    if (shape.rank >= 3)
        consider(&c->images[p], in->name, IMAGE_WORDS);
    else if (shape.rank && plait_shape_count(shape) == shape.dims[0] &&
             has_word(in->name, LABEL_WORDS " arr")) /* "arr_1" was given no name */
        consider(&c->labels[p], in->name, LABEL_WORDS);
    return PLAIT_OK;
}

typedef struct {
    const char *name;
    array found;
} request;

static plait_status read_if_wanted(const stream *in, void *context)
{
    request *r = context;
    return strcmp(in->name, r->name) == 0 && !r->found.shape.rank ? array_read(in, &r->found)
                                                                  : PLAIT_OK;
}

static plait_status read_member(const char *path, const candidate *member, const char *role,
                                array *a)
{
    if (member->tied)
        return plait_fail(PLAIT_E_FORMAT,
                          "%s has several arrays that could be the %s, such as %s; name only one "
                          "of them \"%s\"",
                          path, role, member->name, role);
    request r = {.name = member->name};
    const plait_status status = stream_members(path, read_if_wanted, &r);
    *a = r.found;
    return status;
}

static data_part choose_part(const contents *c, dataset_split split)
{
    if (split == SPLIT_TEST)
        return *c->labels[PART_TEST].name ? PART_TEST : PART_VALIDATION;
    data_part p = *c->images[PART_TRAIN].name ? PART_TRAIN : PART_NONE;
    while (!*c->images[p].name && p < PART_VALIDATION)
        p++;
    return p;
}

plait_status open_npz(const char *path, const dataset_options *options, source **s)
{
    contents c = {0};
    TRY(stream_members(path, list_member, &c));
    const data_part p = choose_part(&c, options->split);
    if (options->split == SPLIT_TEST && (!*c.images[p].name || p == choose_part(&c, SPLIT_TRAIN)))
        return no_test_part(path);
    if (!*c.images[p].name)
        return plait_fail(PLAIT_E_FORMAT,
                          "%s holds no array of images; if it is a zip of files, unpack it", path);
    array a = {0};
    plait_status status = read_member(path, &c.images[p], "images", &a);
    if (status == PLAIT_OK)
        status = blame(path, rows_new(&a, options->layout, "a .npz archive", s));
    array_free(&a);
    /* Reading words fails, which tells why there are no labels. */
    const candidate *labels = *c.labels[p].name ? &c.labels[p] : &c.worded[p];
    if (status != PLAIT_OK || !*labels->name)
        return status;
    status = read_member(path, labels, "labels", &a);
    if (status == PLAIT_OK)
        status = blame(path, rows_label(*s, &a));
    array_free(&a);
    return rows_excuse_labels(status, options);
}
