/* plait data: reads every image and says what was found, and may pack it all as one array. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/commands.h"
#include "train/data/fit.h"
#include "train/data/pack.h"
#include "train/data/selection.h"
#include "train/support.h"

enum { MOST_SHOWN_CLASSES = 20 };

/* ---- The report ---- */

static void put_count(json_t *report, const char *field, int64_t count)
{
    json_object_set_new(report, field, json_integer(count));
}

/* JSON holds only UTF-8. */
static json_t *text_of(const char *name)
{
    char text[NAME_MAX + 1];
    snprintf(text, sizeof text, "%s", name);
    json_t *valid = json_string(make_printable(text));
    for (char *at = text; !valid && *at; at++)
        *at = *at & 0x80 ? '?' : *at;
    return valid ? valid : json_string(text);
}

static void describe_files(json_t *report, const image_survey *found)
{
    json_t *formats = json_object();
    for (image_format f = IMAGE_JPEG; f <= IMAGE_TIFF; f++)
        if (found->formats[f])
            put_count(formats, image_format_name(f), found->formats[f]);
    json_object_set_new(report, "formats", formats);
    json_object_set_new(report, "heights", json_pack("[ii]", found->heights[0], found->heights[1]));
    json_object_set_new(report, "widths", json_pack("[ii]", found->widths[0], found->widths[1]));
}

static plait_status describe_classes(json_t *report, const dataset *set, int64_t most)
{
    const int64_t classes = dataset_classes(set);
    int64_t *counts = calloc((size_t)classes + 1, sizeof *counts); /* NO_LABEL's comes first */
    if (!counts)
        return plait_fail(PLAIT_E_MEMORY, "no room to count the classes");
    for (int64_t i = 0; i < set->count; i++)
        counts[dataset_label(set, i) + 1]++;
    put_count(report, "classes", classes);
    if (classes) {
        json_t *sizes = json_array();
        for (int32_t c = 0; c < classes && c < most; c++)
            json_array_append_new(sizes, json_pack("[oI]", text_of(dataset_class_name(set, c)),
                                                   (json_int_t)counts[c + 1]));
        json_object_set_new(report, classes > most ? "first_classes" : "class_sizes", sizes);
        put_count(report, "unlabelled", counts[0]);
    }
    free(counts);
    return PLAIT_OK;
}

static void describe_captions(json_t *report, const dataset *set)
{
    int64_t count = 0, lacking = 0;
    const char *first = NULL;
    for (int64_t i = 0; i < set->count; i++) {
        const caption_list list = dataset_captions(set, i);
        first = first || !list.count ? first : caption_at(list, 0);
        count += list.count;
        lacking += !list.count;
    }
    put_count(report, "captions", count);
    if (count) {
        json_object_set_new(report, "first_caption", json_string(first));
        put_count(report, "uncaptioned", lacking);
    }
}

static plait_status describe_part(json_t *report, const char *field, const char *path,
                                  dataset_options options, dataset_split split)
{
    source *part;
    options.split = split;
    const plait_status status = source_open(path, &options, &part);
    if (status == PLAIT_OK)
        put_count(report, field, part->count);
    source_free(part);
    return status;
}

static plait_status describe(json_t *report, const settings *s, const dataset *set,
                             const image_survey *found)
{
    const source *all = set->source;
    int64_t damaged = 0;
    for (int64_t item = 0; item < all->count; item++)
        damaged += all->damaged[item];
    json_object_set_new(report, "source", json_string(all->about));
    put_count(report, "images", set->count);
    put_count(report, "damaged", damaged);
    put_count(report, "ignored", all->ignored);
    if (dataset_has_test(all->path)) {
        TRY(describe_part(report, "train", all->path, data_options(s), SPLIT_TRAIN));
        TRY(describe_part(report, "test", all->path, data_options(s), SPLIT_TEST));
    }
    if (!all->form.channels)
        describe_files(report, found);
    put_count(report, "channels", set->form.channels);
    put_count(report, "height", set->form.height);
    put_count(report, "width", set->form.width);
    TRY(describe_classes(report, set, s->json ? INT64_MAX : MOST_SHOWN_CLASSES));
    describe_captions(report, set);
    return PLAIT_OK;
}

/* ---- The command ---- */

static plait_status pack(dataset *set, const image_survey *found, const char *path)
{
    const int *h = found->heights, *w = found->widths;
    if (set->form.mixed && (h[0] != h[1] || w[0] != w[1]))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "the images are from %d to %d high and from %d to %d wide, but an array "
                          "has one size: give --size",
                          h[0], h[1], w[0], w[1]);
    if (set->form.mixed)
        set->form = (image_form){set->form.channels, h[0], w[0], false};
    return pack_write(set, path);
}

static plait_status inspect(dataset *set, const settings *s)
{
    const image_survey found = dataset_survey(set, INT64_MAX, s->canvas);
    TRY(*s->pack ? pack(set, &found, s->pack) : dataset_check(set));
    json_t *report = json_object();
    const plait_status status = describe(report, s, set, &found);
    if (status == PLAIT_OK)
        return print_report(s->json, report);
    json_decref(report);
    return status;
}

plait_status command_data(const char *subject, settings *s)
{
    if (!subject && !*s->data)
        return plait_fail(PLAIT_E_ARGUMENT, "a path is needed: %s", key_named("data")->help);
    if (*s->pack && !has_extension(s->pack, "npy"))
        return plait_fail(PLAIT_E_ARGUMENT, "pack is %s; it must end in .npy", s->pack);
    dataset_options options = data_options(s);
    options.split = SPLIT_ALL;
    options.sorted = true;
    options.captions = CAPTIONS_READ;
    dataset *set;
    TRY(dataset_open(subject ? subject : s->data, &options, &set));
    const plait_status status = inspect(set, s);
    dataset_free(set);
    return status;
}
