/* Shuffled batches. A batch depends on the seed and the step alone.
 *
 * An epoch is as many whole batches as the images fill; the few left over differ every epoch.
 */
#ifndef TRAIN_DATA_LOADER_H
#define TRAIN_DATA_LOADER_H

#include "train/data/dataset.h"

typedef struct {
    const dataset *set;
    uint64_t seed;
    int64_t batch, steps_per_epoch;
    int64_t *order, order_epoch;

    /* The latest batch. */
    uint8_t *pixels;
    size_t bytes;
    int64_t *indices;
    int32_t *labels; /* zeros if the set has none */
} loader;

/* Close `batches` whether or not this succeeds. */
plait_status loader_open(loader *batches, const dataset *set, int64_t batch, uint64_t seed);
void loader_close(loader *batches);

/* Draws the order of an epoch, which the caller may then change. loader_fetch does so by itself. */
void loader_shuffle(loader *batches, int64_t epoch);

/* Fetches the batch of `step`, counted from 0. */
void loader_fetch(loader *batches, int64_t step);

#endif
