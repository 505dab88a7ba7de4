/* Texts in memory, any number for each owner: an image, or a class. */
#ifndef TRAIN_DATA_CAPTIONS_H
#define TRAIN_DATA_CAPTIONS_H

#include "train/data/text.h"

enum { MOST_CAPTION_BYTES = 64 << 10 };

/* A zeroed one is empty. */
typedef struct {
    buffer pool, entries;
    size_t used, count;
} caption_store;

/* Control characters become spaces. A text that is then empty, or is too long or not UTF-8, is
 * refused with the reason alone. */
plait_status captions_add_usable(caption_store *store, int64_t owner, passage text);
/* The same, but it keeps that reason as a flaw. */
plait_status captions_add(caption_store *store, int64_t owner, passage text);
/* One for each line that is not blank. */
plait_status captions_add_lines(caption_store *store, int64_t owner, passage text);
/* Keeps the last error, which is why a caption could not be read, unless that is MEMORY. */
plait_status captions_add_failure(caption_store *store, int64_t owner, plait_status status);
/* Call it after adding and before finding. */
void captions_finish(caption_store *store);
void captions_free(caption_store *store);

/* An owner's, in the order in which they were added. */
typedef struct {
    const caption_store *store;
    size_t first;
    int64_t count;
    const char *flaw; /* why a further one was left out, or NULL */
} caption_list;

caption_list captions_of(const caption_store *store, int64_t owner);
const char *caption_at(caption_list list, int64_t position);

#endif
