/* A data set's batches, each read while the one before is in use. */
#ifndef TRAIN_DATA_LOADER_H
#define TRAIN_DATA_LOADER_H

#include "plait/text.h"
#include "train/data/dataset.h"

typedef struct loader loader;

/* Shuffled batches, always full, that depend on the data, the seed and the step alone. An epoch is
 * as many as the images fill; the few left over differ every epoch. *batches is NULL on failure. */
plait_status loader_open(const dataset *set, int64_t batch_size, uint64_t seed, loader **batches);
/* The same batches, each cut into `ranks` equal parts, of which only this rank's is read. */
plait_status loader_open_share(const dataset *set, int64_t batch_size, uint64_t seed, int rank,
                               int ranks, loader **batches);
/* Every image once, in order. A batch is short if it is the last, or if images were damaged: its
 * `count` may even be 0, and its `indices` say which are there. */
plait_status loader_open_ordered(const dataset *set, int64_t batch_size, loader **batches);
/* Before the first batch: gives each the tokens of the captions that its images have in its epoch.
 * Every image has one, and the tokenizer outlives the loader. */
plait_status loader_tokenize(loader *batches, const plait_tokenizer *tokenizer, int64_t context);
/* Takes NULL too. */
void loader_close(loader *batches);

int64_t loader_epoch_steps(const loader *batches);

/* Draws the order of an epoch, counted from 0, which the caller may then change. loader_fetch does
 * so by itself if need be. */
int64_t *loader_shuffle(loader *batches, int64_t epoch);

/* Gives the batch of `step`, counted from 0. It lasts until the next call, and each lies elsewhere,
 * so call batch_bind every time. Any step may be asked for, but the next one is ready soonest. */
plait_status loader_fetch(loader *batches, int64_t step, const image_batch **fetched);

/* The seconds that loader_fetch has taken so far. */
double loader_waited(const loader *batches);

#endif
