/* A data set's captions, and what happens when an image has none. */
#include <inttypes.h>

#include "train/data/selection.h"
#include "train/random.h"
#include "train/support.h"

#define HOW_TO_CAPTION                                                                             \
    "they are a list's column \"caption\", a.txt beside a.jpg, .txt in shards, or "                \
    "F" DATASET_CAPTIONS " beside F.npy"

/* Unlike damage, a lack of captions often hits whole folders. */
enum { MOST_NAMED = 10 };

caption_list dataset_captions(const dataset *set, int64_t index)
{
    const source *s = set->source;
    if (!set->by_label)
        return captions_of(&s->captions, s->kind->identity(s, set->items[index]));
    const int32_t label = dataset_label(set, index);
    return captions_of(&set->by_label->texts,
                       label == NO_LABEL ? NO_LABEL : set->by_label->of_label[label]);
}

/* Resuming relies on it, so it must never change. */
const char *dataset_draw_caption(const dataset *set, int64_t index, uint64_t seed, int64_t epoch)
{
    const caption_list list = dataset_captions(set, index);
    uint64_t state = ~seed; /* unlike the epoch's shuffle */
    state = random_next(&state) ^ (uint64_t)epoch;
    state = random_next(&state) ^ (uint64_t)index;
    return list.count ? caption_at(list, (int64_t)(random_next(&state) % (uint64_t)list.count))
                      : NULL;
}

/* ---- Images that lack one ---- */

static void warn_of(const dataset *set, int64_t index, caption_list list, bool skipped)
{
    long_name name;
    dataset_full_name(set, index, name);
    if (list.count)
        warning("%s a caption of %s: %s", set->strict ? "cannot use" : "skipping", name, list.flaw);
    else
        warning("%s%s%s has no %scaption%s%s", skipped ? "skipping " : "", name,
                skipped ? ": it" : "", list.flaw ? "usable " : "", list.flaw ? ": " : "",
                list.flaw ? list.flaw : "");
}

/* Gives how many images have no caption or a flawed one. */
static int64_t name_the_lacking(const dataset *set, bool skipped)
{
    int64_t count = 0;
    for (int64_t i = 0; i < set->count; i++) {
        const caption_list list = dataset_captions(set, i);
        const bool lacks = (!list.count || list.flaw) && !dataset_is_damaged(set, i);
        if (lacks && (count++ < MOST_NAMED || set->strict))
            warn_of(set, i, list, skipped);
    }
    if (count > MOST_NAMED && !set->strict)
        warning("likewise %" PRId64 " more images of %s; --strict names them all",
                count - MOST_NAMED, set->source->path);
    return count;
}

static plait_status keep_captioned(dataset *set)
{
    const char *path = set->source->path;
    if (!set->source->captions.count)
        return plait_fail(PLAIT_E_ARGUMENT, "%s has no captions: " HOW_TO_CAPTION "%s", path,
                          dataset_classes(set) ? ". To make them from its labels, give --templates "
                                                 "'a photo of a {}', or --class-names FILE, or both"
                                               : "");
    const int64_t lacking = name_the_lacking(set, !set->strict);
    if (lacking && set->strict)
        return plait_fail(PLAIT_E_FORMAT,
                          "captions are missing or unusable for %" PRId64 " of the images of %s; "
                          "mend them, or leave out --strict to skip them",
                          lacking, path);
    int64_t kept = 0;
    for (int64_t i = 0; i < set->count; i++)
        if (dataset_captions(set, i).count || dataset_is_damaged(set, i))
            set->items[kept++] = set->items[i];
    set->count = kept;
    return kept ? PLAIT_OK
                : plait_fail(PLAIT_E_FORMAT, "no image of %s has a usable caption", path);
}

/* ---- Opening ---- */

bool captions_are_from_labels(const dataset_options *o)
{
    return o->captions && ((o->class_names && *o->class_names) || (o->templates && *o->templates));
}

plait_status dataset_find_captions(dataset *set, const dataset_options *o)
{
    if (captions_are_from_labels(o))
        return prompts_read(o->class_names, o->templates, set, &set->by_label);
    if (o->captions == CAPTIONS_READ && set->source->captions.count)
        name_the_lacking(set, false);
    return o->captions == CAPTIONS_NEEDED ? keep_captioned(set) : PLAIT_OK;
}
