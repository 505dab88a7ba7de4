/* A numbered set of images, wherever they are stored: docs/data.md lists the sources. Opening one
 * builds its index; pixels are read when they are asked for, from any thread. */
#ifndef TRAIN_DATA_DATASET_H
#define TRAIN_DATA_DATASET_H

#include <limits.h>

#include "plait/methods.h"
#include "train/data/captions.h"

typedef struct dataset dataset;

/* Where an array of four axes has its channels. */
typedef enum { LAYOUT_AUTO, LAYOUT_NCHW, LAYOUT_NHWC } image_layout;

/* Data that has no parts is all SPLIT_TRAIN. SPLIT_ALL takes every image under a folder. */
typedef enum { SPLIT_TRAIN, SPLIT_TEST, SPLIT_ALL } dataset_split;

/* How images are delivered: u8 [channels, height, width]. */
typedef struct {
    int64_t channels, height, width;
    bool mixed; /* each keeps its shape, at the top left of that canvas; else it is resized to it */
} image_form;

/* CAPTIONS_NEEDED fails without any, and leaves out the images that have none. */
typedef enum { CAPTIONS_IGNORED, CAPTIONS_READ, CAPTIONS_NEEDED } caption_use;

enum { USUAL_CANVAS = 512, NO_LABEL = -1 };

typedef struct {
    dataset_split split;
    image_layout layout;
    image_form form; /* channels or sides that are 0 are chosen to suit the data */
    int64_t canvas;  /* the longest side that is then chosen for files; 0 for USUAL_CANVAS */
    int64_t limit;   /* the most images; 0 for all */
    bool labelled;   /* fail without labels, and leave out the images that have none */
    bool strict;     /* fail on a damaged image; else it is named on stderr, once, and skipped */
    bool sorted;     /* lists and shards come in the order of their names, as folders do */
    int threads;     /* that decode; 0 for every core */
    const dataset *classes_of; /* if not NULL, classes of the same name get its numbers */
    caption_use captions;
    /* Either makes the captions from the labels, as prompts_read says. They may be NULL or "". */
    const char *class_names, *templates;
} dataset_options;

/* *set is NULL on failure. A set is never empty. */
plait_status dataset_open(const char *path, const dataset_options *options, dataset **set);
/* Whether the data has a part for SPLIT_TEST, with labels. */
bool dataset_has_test(const char *path);
/* Two labelled sets of one form, for scoring. Data without a test part gives up a fifth for it.
 * Free both whether or not this succeeds. */
plait_status dataset_open_pair(const char *path, const dataset_options *options, dataset **train,
                               dataset **test);
/* A fair sample of at most `most` images, in a mixed order that is always the same. */
plait_status dataset_sample(const dataset *set, int64_t most, dataset **sample);
/* Takes NULL too. */
void dataset_free(dataset *set);

/* The file that goes with an array: "a.labels.npy" for "a.npy" and DATASET_LABELS. */
#define DATASET_LABELS ".labels.npy"
#define DATASET_CAPTIONS ".captions.txt"
plait_status dataset_side_file(char side[PATH_MAX], const char *path, const char *ending);

const char *dataset_path(const dataset *set);
int64_t dataset_count(const dataset *set);
image_form dataset_form(const dataset *set);
/* The shape of `count` of the images. */
plait_shape dataset_batch_shape(const dataset *set, int64_t count);
/* Changes with the images' names, sizes in bytes, labels, form or the captions that were read, and
 * with a sample of their content, but not when the data is copied or moved. */
uint64_t dataset_fingerprint(const dataset *set);

/* 0 if there are no labels. */
int64_t dataset_classes(const dataset *set);
const char *dataset_class_name(const dataset *set, int32_t label);
/* From 0, or NO_LABEL. */
int32_t dataset_label(const dataset *set, int64_t index);
/* Writes and gives a path relative to the data, or an array's row number. It may be any bytes. */
const char *dataset_name(const dataset *set, int64_t index, char name[PATH_MAX]);

caption_list dataset_captions(const dataset *set, int64_t index);
/* The one that an image has in an epoch, which depends on nothing else. NULL if it has none. */
const char *dataset_draw_caption(const dataset *set, int64_t index, uint64_t seed, int64_t epoch);

/* ---- Pixels ---- */

/* Images side by side, with all that a step takes. */
typedef struct {
    int64_t count, room;
    size_t image_bytes;
    uint8_t *pixels; /* [room, C, H, W], with zeros around an image that is smaller */
    int32_t *sizes;  /* [room, 2]: each image's height and width */
    int64_t *indices;
    int32_t *labels;
    int64_t context; /* 0 unless a loader tokenizes captions */
    int32_t *tokens; /* [room, context] */
} image_batch;

/* Free `b` whether or not this succeeds. */
plait_status batch_new(const dataset *set, int64_t room, image_batch *b);
plait_status batch_add_tokens(image_batch *b, int64_t context);
void batch_free(image_batch *b);
/* Binds those of "images", "sizes", "labels", "indices" and "tokens" that the plan has, which may
 * be for fewer images than there is room for. */
plait_status batch_bind(const image_batch *b, plait_plan *plan);

/* Reads the b->count images of b->indices. Another image stands in for a damaged one, and takes its
 * place in b->indices. Which one depends on the data, the index and `salt` alone. */
plait_status dataset_read(const dataset *set, uint64_t salt, image_batch *b);

/* Whether that is a mere copy, which is not worth a thread. */
bool dataset_is_at_hand(const dataset *set);

/* The set for plait_recipe_embed and its kin, with stand-ins likewise. */
plait_image_source dataset_source(const dataset *set);

/* Reads every image, and takes out the damaged ones. Opening does so for a small or strict set. */
plait_status dataset_check(dataset *set);
/* Whether reading the image has failed, so far. */
bool dataset_is_damaged(const dataset *set, int64_t index);
/* Takes those out of the set, and their rows out of `rows`, which may be NULL. */
plait_status dataset_drop_damaged(dataset *set, void *rows, size_t row_bytes);

#endif
