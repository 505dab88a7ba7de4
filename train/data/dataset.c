/* Opening a data set, and choosing among its images. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/files.h"
#include "train/data/selection.h"
#include "train/data/threads.h"
#include "train/random.h"
#include "train/support.h"

enum { HELD_OUT_OF = 5 };

static plait_status no_room(void)
{
    plait_fail(PLAIT_E_MEMORY, "no room for the index of the data");
    return PLAIT_E_MEMORY;
}

/* ---- Opening ---- */

/* Gives a set that shares the source, with room for `count` items and for its classes' numbers. */
static plait_status allocate(source *s, int64_t count, dataset **set)
{
    dataset *d = *set = calloc(1, sizeof *d);
    if (!d)
        return no_room();
    s->users++;
    d->source = s;
    d->count = count;
    d->items = calloc((size_t)count + 1, sizeof *d->items);
    d->renumbered = calloc((size_t)classes_count(&s->classes) + 1, sizeof *d->renumbered);
    return d->items && d->renumbered ? PLAIT_OK : no_room();
}

static plait_status number_classes(dataset *set, const dataset *like)
{
    const source *s = set->source;
    if (like && classes_count(&s->classes))
        TRY(classes_merge(&set->classes, &like->classes, false, NULL));
    return classes_merge(&set->classes, &s->classes, !s->form.channels, set->renumbered);
}

static plait_status keep_labelled(dataset *set)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < set->count; i++)
        if (dataset_label(set, i) != NO_LABEL || dataset_is_damaged(set, i))
            set->items[kept++] = set->items[i];
    if (!kept || !dataset_classes(set))
        return plait_fail(
            PLAIT_E_ARGUMENT,
            "%s has no labels: they are subfolders, a list's column \"label\", an "
            "array \"labels\" in a .npz, F.labels.npy beside F.npy, or .cls in shards",
            set->source->path);
    if (kept < set->count)
        warning("for want of a label, leaving out %" PRId64 " of the images of %s",
                set->count - kept, set->source->path);
    set->count = kept;
    return PLAIT_OK;
}

/* Files are sorted by class, so the first ones would not do. */
static void limit(dataset *set, int64_t most)
{
    if (!most || most >= set->count)
        return;
    for (int64_t i = 0; i < most && !set->source->form.channels; i++)
        set->items[i] = set->items[spread(set, i, most)];
    set->count = most;
}

static void warn_of_new_classes(const dataset *test, const dataset *train)
{
    int64_t count = 0;
    char example[NAME_MAX + 1];
    for (int64_t i = 0; i < test->count; i++) {
        const int32_t label = dataset_label(test, i);
        if (label >= dataset_classes(train) && !count++)
            snprintf(example, sizeof example, "%s", dataset_class_name(test, label));
    }
    if (count)
        warning("%" PRId64 " of the %" PRId64 " test images of %s are of classes that its training "
                "part lacks, such as \"%s\", and so count as wrong",
                count, test->count, test->source->path, make_printable(example));
}

static plait_status select_images(dataset *set, const dataset_options *o)
{
    set->form = o->form;
    set->strict = o->strict;
    set->threads = o->threads ? o->threads : usable_cores();
    for (int64_t i = 0; i < set->count; i++)
        set->items[i] = i;
    TRY(number_classes(set, o->classes_of));
    if (o->split != SPLIT_TEST) /* which follows the training part */
        source_warn_of_left_out(set->source);
    TRY(dataset_skip_empty(set));
    if (o->labelled || captions_are_from_labels(o))
        TRY(keep_labelled(set));
    TRY(dataset_find_captions(set, o));
    limit(set, o->limit);
    if (o->classes_of)
        warn_of_new_classes(set, o->classes_of);
    TRY(dataset_choose_form(set, o->canvas));
    return o->strict || dataset_is_small(set) ? dataset_check(set) : PLAIT_OK;
}

plait_status dataset_open(const char *path, const dataset_options *options, dataset **set)
{
    dataset_options stored = *options;
    if (captions_are_from_labels(options))
        stored.captions = CAPTIONS_IGNORED;
    source *s;
    *set = NULL;
    plait_status status = source_open(path, &stored, &s);
    if (status == PLAIT_OK && options->sorted)
        files_sort(s);
    if (status == PLAIT_OK)
        status = allocate(s, s->count, set);
    if (!*set)
        source_free(s);
    else if (status == PLAIT_OK)
        status = select_images(*set, options);
    if (status != PLAIT_OK) {
        dataset_free(*set);
        *set = NULL;
    }
    return status;
}

/* A part that is there but damaged counts, so that opening it tells what is wrong. */
bool dataset_has_test(const char *path)
{
    const dataset_options test = {SPLIT_TEST, LAYOUT_NCHW, .labelled = true}; /* any layout does */
    source *s;
    const plait_status status = source_open(path, &test, &s);
    const bool found = status == PLAIT_OK ? classes_count(&s->classes) : status != PLAIT_E_EMPTY;
    source_free(s);
    return found;
}

void dataset_free(dataset *set)
{
    if (!set)
        return;
    if (--set->source->users == 0)
        source_free(set->source);
    classes_free(&set->classes);
    prompts_free(set->by_label);
    free(set->items);
    free(set->renumbered);
    free(set);
}

/* ---- Parts of a set ---- */

static plait_status copy(const dataset *set, dataset **twin)
{
    plait_status status = allocate(set->source, set->count, twin);
    dataset *d = *twin;
    if (status == PLAIT_OK)
        status = number_classes(d, set);
    if (status != PLAIT_OK) {
        dataset_free(d);
        *twin = NULL;
        return status;
    }
    memcpy(d->items, set->items, (size_t)set->count * sizeof *d->items);
    d->form = set->form;
    d->strict = set->strict;
    d->checked = set->checked;
    d->threads = set->threads;
    return PLAIT_OK;
}

plait_status dataset_sample(const dataset *set, int64_t most, dataset **sample)
{
    TRY(copy(set, sample));
    int64_t *items = (*sample)->items;
    const int64_t count = (*sample)->count = most < set->count ? most : set->count;
    uint64_t state = 0;
    for (int64_t i = 0; i < count && !set->source->shuffled; i++) {
        const int64_t j = i + (int64_t)(random_next(&state) % (uint64_t)(set->count - i));
        const int64_t drawn = items[j];
        items[j] = items[i];
        items[i] = drawn;
    }
    return PLAIT_OK;
}

/* Moves the second of every five images of each class to `test`. */
static plait_status hold_out(dataset *train, dataset **test)
{
    const int64_t count = train->count;
    TRY(copy(train, test));
    int64_t *seen = calloc((size_t)dataset_classes(train), sizeof *seen);
    if (!seen)
        return no_room();
    train->count = (*test)->count = 0;
    for (int64_t i = 0; i < count; i++) {
        dataset *part = seen[dataset_label(train, i)]++ % HELD_OUT_OF == 1 ? *test : train;
        part->items[part->count++] = train->items[i];
    }
    free(seen);
    if (!(*test)->count || dataset_classes(train) < 2)
        return plait_fail(PLAIT_E_CLASSES,
                          "%s has no test part, and too few classes or images to hold some out",
                          train->source->path);
    return PLAIT_OK;
}

plait_status dataset_open_pair(const char *path, const dataset_options *options, dataset **train,
                               dataset **test)
{
    dataset_options o = *options;
    o.split = SPLIT_TRAIN;
    o.labelled = true;
    *test = NULL;
    TRY(dataset_open(path, &o, train));
    if (!dataset_has_test(path))
        return hold_out(*train, test);
    o.split = SPLIT_TEST;
    o.form = dataset_form(*train);
    o.classes_of = *train;
    return dataset_open(path, &o, test);
}

/* ---- Questions ---- */

const char *dataset_path(const dataset *set)
{
    return set->source->path;
}

int64_t dataset_count(const dataset *set)
{
    return set->count;
}

image_form dataset_form(const dataset *set)
{
    return set->form;
}

plait_shape dataset_batch_shape(const dataset *set, int64_t count)
{
    return PLAIT_SHAPE(count, set->form.channels, set->form.height, set->form.width);
}

int64_t dataset_classes(const dataset *set)
{
    return classes_count(&set->classes);
}

const char *dataset_class_name(const dataset *set, int32_t label)
{
    return classes_name(&set->classes, label);
}

int32_t dataset_label(const dataset *set, int64_t index)
{
    const int32_t label = set->source->kind->label(set->source, set->items[index]);
    return label == NO_LABEL ? label : set->renumbered[label];
}

const char *dataset_name(const dataset *set, int64_t index, char name[PATH_MAX])
{
    return set->source->kind->name(set->source, set->items[index], name);
}
