/* What a data set is inside: a choice of a source's images, and the form that they are given. */
#ifndef TRAIN_DATA_SELECTION_H
#define TRAIN_DATA_SELECTION_H

#include "train/data/prompts.h"
#include "train/data/source.h"

struct dataset {
    source *source;
    int64_t count, *items; /* the source's */
    image_form form;
    class_list classes;
    int32_t *renumbered;     /* for each of the source's classes */
    class_prompts *by_label; /* if the captions are made from the labels */
    bool strict, checked;
    int threads;
};

/* The `i`-th of `sample` images that are spread evenly. */
static inline int64_t spread(const dataset *set, int64_t i, int64_t sample)
{
    return (int64_t)((__int128)i * set->count / sample);
}

/* Reads the start of the stored bytes into work->stored, and gives their number. */
plait_status dataset_fetch(const dataset *set, int64_t index, int64_t most, workspace *work,
                           size_t *bytes);

/* Whether reading every image takes only moments. */
bool dataset_is_small(const dataset *set);

/* Names the images that are known to be damaged without reading, being empty or absent. */
plait_status dataset_skip_empty(dataset *set);

typedef char long_name[2 * PATH_MAX + 16];
/* Writes and gives what a message calls an image: "cats/1.jpg of photos". */
const char *dataset_full_name(const dataset *set, int64_t index, long_name text);

/* Whether the options make the captions from the labels. */
bool captions_are_from_labels(const dataset_options *options);
/* Does what the options say about captions, and names the images that lack one. */
plait_status dataset_find_captions(dataset *set, const dataset_options *options);

/* Fills in the channels and sides that are 0, from the headers of a sample. */
plait_status dataset_choose_form(dataset *set, int64_t canvas);

typedef struct {
    int64_t formats[IMAGE_TIFF + 1], channels[IMAGE_MAX_CHANNELS + 1]; /* how many have each */
    int heights[2], widths[2];                                         /* the least and the most */
    int fitted_heights[2], fitted_widths[2];                           /* on the canvas */
} image_survey;

/* Reads the headers of at most so many files. An array has none. */
image_survey dataset_survey(const dataset *set, int64_t most, int64_t canvas);

#endif
