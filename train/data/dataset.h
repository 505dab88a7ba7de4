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

/* Free `set` whether or not these succeed. */
plait_status dataset_read_images(dataset *set, const char *path, dataset_split split,
                                 image_layout layout);
plait_status dataset_read_labels(dataset *set, const char *path, dataset_split split);
void dataset_free(dataset *set);

int64_t dataset_count(const dataset *set);
size_t dataset_image_bytes(const dataset *set);
/* The shape of `count` of the images. */
plait_shape dataset_batch_shape(const dataset *set, int64_t count);

#endif
