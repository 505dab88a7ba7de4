/* Writing a data set as one array. */
#ifndef TRAIN_DATA_PACK_H
#define TRAIN_DATA_PACK_H

#include "train/data/dataset.h"

/* Writes u8 N x H x W x C to `path`, and the labels, names and captions beside it. The form is not
 * mixed. Damaged images leave the set. */
plait_status pack_write(dataset *set, const char *path);

#endif
