/* Making data sets, and looking into them. Folders in a name are created. */
#ifndef TESTS_TRAIN_SAMPLES_H
#define TESTS_TRAIN_SAMPLES_H

#include "tests/train/files.h"
#include "train/data/dataset.h"

/* A PNG whose red is `number`, and green and blue count the rows and the columns. */
file_path put_numbered(const char *folder, const char *name, int height, int width, int number);
/* Keeps the first so many bytes of a file. */
void cut_file(file_path file, int64_t bytes);

/* Packs the files of `folder` that `members` names, with spaces between. A name with .gz is
 * gzipped, and one with .npz is a zip instead. */
file_path put_tar(const char *folder, const char *name, const char *members);

dataset *open_data(const char *folder, const char *name, dataset_options options);
/* Such as "cat/a.png=cat b.png": each name, and its class if it has one. Lasts to the next call. */
const char *contents_of(const dataset *set);
/* All the images, in order. */
image_batch read_all(const dataset *set);

#endif
