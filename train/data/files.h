/* The source whose images are encoded files, each by itself or inside an archive. */
#ifndef TRAIN_DATA_FILES_H
#define TRAIN_DATA_FILES_H

#include "train/data/source.h"
#include "train/data/stream.h"

#define IMAGE_EXTENSIONS "jpg jpeg jpe jfif png webp tif tiff"
#define SHARD_EXTENSIONS "tar tar.gz tgz"

enum { FILE_MOST_BYTES = 1 << 30 };

/* Names that are not absolute lie under `root`. */
plait_status files_new(const char *root, const char *about, source **s);

/* Adds a file of `bytes`, or of 0 if it cannot be found. */
plait_status files_add(source *s, const char *name, int64_t bytes);
/* Adds "<archive>/<member>". A compressed member is unpacked now. */
plait_status files_add_member(source *s, const char *archive, const stream *member);
/* Adds an image that stands for the part of an archive that is lost, so that it gets named. */
plait_status files_add_loss(source *s, const char *archive);

/* Gives the latest image a class. */
plait_status files_label(source *s, const char *class_name);

/* The latest image, as an owner of captions. */
int64_t files_latest(const source *s);
/* Gives each image the lines of the .txt file beside it, if there is one, as captions. */
plait_status files_caption_from_beside(source *s);

/* Puts the images in the order of their names' bytes. */
void files_sort(source *s);

/* Opens shards that lie under `root`, given as the names of `found`. */
plait_status open_shards_among(const source *found, const char *root,
                               const dataset_options *options, source **s);

#endif
