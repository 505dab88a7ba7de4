/* Images in memory, from a folder of IDX files or from one IDX or .npy file. */
#ifndef TRAIN_DATA_DATASET_H
#define TRAIN_DATA_DATASET_H

#include "train/data/array.h"

/* Where an array of four axes has its channels. */
typedef enum { LAYOUT_AUTO, LAYOUT_NCHW, LAYOUT_NHWC } image_layout;

typedef enum { SPLIT_TRAIN, SPLIT_TEST } dataset_split;

typedef struct {
    byte_array images; /* [N, C, H, W] */
    byte_array labels; /* [N], once dataset_read_labels has run */
} dataset;

/* Whether `path` is a folder that holds images of the split. */
bool dataset_exists(const char *path, dataset_split split);

/* Free `set` whether or not these succeed. */
plait_status dataset_read_images(dataset *set, const char *path, dataset_split split,
                                 image_layout layout);
plait_status dataset_read_labels(dataset *set, const char *path, dataset_split split);
/* Fails with SHAPE unless the two parts of the data at `path` have images of one shape. */
plait_status dataset_match(const dataset *train, const dataset *test, const char *path);
/* Keeps the first `most` images, or all if that is 0. Labels are read before this. */
void dataset_limit(dataset *set, int64_t most);
void dataset_free(dataset *set);

int64_t dataset_count(const dataset *set);
/* One more than the largest label. */
int64_t dataset_classes(const dataset *set);
size_t dataset_image_bytes(const dataset *set);
/* The shape of `count` of the images. */
plait_shape dataset_batch_shape(const dataset *set, int64_t count);

#endif
