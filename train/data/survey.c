/* What a data set is like, judged from a sample of it. */
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "train/data/selection.h"
#include "train/random.h"
#include "train/support.h"

enum {
    SURVEYED_IMAGES = 512,
    HEADER_BYTES = 128 << 10, /* nearly always enough */
    SMALL_BYTES = 16 << 20,
    DIGESTED_IMAGES = 64,
};

bool dataset_is_small(const dataset *set)
{
    const source *s = set->source;
    int64_t bytes = 0;
    for (int64_t i = 0; i < set->count && bytes <= SMALL_BYTES; i++)
        bytes += s->kind->stored_bytes(s, set->items[i]);
    return bytes <= SMALL_BYTES;
}

/* ---- Sizes and channels ---- */

static plait_status probe_first(const dataset *set, int64_t index, int64_t most, workspace *work,
                                image_info *info)
{
    size_t bytes;
    TRY(dataset_fetch(set, index, most, work, &bytes));
    return image_probe(work->stored.bytes, bytes, info);
}

static void widen(int *range, int value)
{
    range[0] = !range[0] || value < range[0] ? value : range[0];
    range[1] = value > range[1] ? value : range[1];
}

static void tally(image_survey *survey, image_info info, int canvas)
{
    image fitted = {.height = info.height, .width = info.width};
    image_fit(&fitted, canvas, canvas);
    survey->formats[info.format]++;
    survey->channels[info.channels]++;
    widen(survey->heights, info.height);
    widen(survey->widths, info.width);
    widen(survey->fitted_heights, fitted.height);
    widen(survey->fitted_widths, fitted.width);
}

image_survey dataset_survey(const dataset *set, int64_t most, int64_t canvas)
{
    const int64_t sample = set->source->form.channels ? 0 : set->count < most ? set->count : most;
    image_survey survey = {0};
    workspace work = {0};
    for (int64_t i = 0; i < sample; i++) {
        const int64_t index = spread(set, i, sample);
        image_info info;
        if (probe_first(set, index, HEADER_BYTES, &work, &info) == PLAIT_OK ||
            probe_first(set, index, INT64_MAX, &work, &info) == PLAIT_OK)
            tally(&survey, info, canvas ? (int)canvas : USUAL_CANVAS);
    }
    workspace_free(&work);
    return survey;
}

/* Grey can be given in colour, so it wins only if there is nothing else. If no header could be
 * read, any form will do for finding that out. */
static image_form surveyed_form(const dataset *set, int64_t canvas)
{
    const image_survey survey = dataset_survey(set, SURVEYED_IMAGES, canvas);
    image_form form = {1, survey.fitted_heights[1], survey.fitted_widths[1], true};
    for (int channels = 2, most = 0; channels <= IMAGE_MAX_CHANNELS; channels++)
        if (survey.channels[channels] > most) {
            most = (int)survey.channels[channels];
            form.channels = channels;
        }
    return form.height ? form : (image_form){1, 1, 1, true};
}

static plait_status check_form(const dataset *set)
{
    const image_form f = set->form;
    const int64_t values = plait_shape_count(dataset_batch_shape(set, 1));
    const int64_t own = set->source->form.channels;
    if (f.height > IMAGE_MAX_SIDE || f.width > IMAGE_MAX_SIDE || f.channels > IMAGE_MAX_CHANNELS ||
        values < 0 || values > IMAGE_MAX_VALUES)
        return plait_fail(PLAIT_E_LIMIT,
                          "the images of %s would be %" PRId64 " x %" PRId64 " x %" PRId64
                          ", but the limits are %d channels, a side of %d and 2^29 values",
                          set->source->path, f.channels, f.height, f.width, IMAGE_MAX_CHANNELS,
                          IMAGE_MAX_SIDE);
    return own ? blame(set->source->path, picture_check_channels(own, f.channels)) : PLAIT_OK;
}

plait_status dataset_choose_form(dataset *set, int64_t canvas)
{
    image_form *form = &set->form, own = set->source->form;
    if (!own.channels && !(form->channels && form->height))
        own = surveyed_form(set, canvas);
    const int64_t channels = form->channels ? form->channels : own.channels;
    if (!form->height)
        *form = own;
    form->channels = channels;
    return check_form(set);
}

/* ---- The fingerprint, which checkpoints hold, so that it must never change ---- */

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash ^= value;
    return random_next(&hash);
}

static uint64_t mix_content(uint64_t hash, const dataset *set)
{
    const bool whole = set->source->in_memory || dataset_is_small(set);
    const int64_t sample = whole || set->count < DIGESTED_IMAGES ? set->count : DIGESTED_IMAGES;
    workspace work = {0};
    for (int64_t i = 0; i < sample; i++) {
        size_t bytes;
        if (dataset_fetch(set, spread(set, i, sample), SMALL_BYTES, &work, &bytes) == PLAIT_OK)
            hash = mix(hash, crc32_z(0, work.stored.bytes, bytes));
    }
    workspace_free(&work);
    return hash;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return mix(hash, crc32_z(0, (const uint8_t *)text, strlen(text)));
}

static uint64_t mix_captions(uint64_t hash, caption_list list)
{
    for (int64_t i = 0; i < list.count; i++)
        hash = mix_text(hash, caption_at(list, i));
    return list.count ? mix(hash, (uint64_t)list.count) : hash;
}

uint64_t dataset_fingerprint(const dataset *set)
{
    const source *s = set->source;
    const image_form f = set->form;
    uint64_t hash =
        mix(mix(mix(f.mixed, (uint64_t)f.channels), (uint64_t)f.height), (uint64_t)f.width);
    for (int64_t i = 0; i < set->count; i++) {
        char name[PATH_MAX];
        hash = mix_text(hash, dataset_name(set, i, name));
        hash = mix(hash, (uint64_t)s->kind->stored_bytes(s, set->items[i]));
        hash = mix(hash, (uint64_t)dataset_label(set, i));
        hash = set->by_label ? hash : mix_captions(hash, dataset_captions(set, i));
    }
    for (int32_t c = 0; set->by_label && c < classes_count(&set->by_label->classes); c++)
        hash = mix_captions(hash, captions_of(&set->by_label->texts, c));
    return mix_content(hash, set);
}
