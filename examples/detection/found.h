/* What a detector found in a batch of scenes: the outputs that example.h describes. */
#ifndef EXAMPLES_DETECTION_FOUND_H
#define EXAMPLES_DETECTION_FOUND_H

#include "examples/detection/scenes.h"

typedef struct {
    int64_t count;                   /* D, for each scene */
    int32_t *classes;                /* [BATCH, D] */
    float *scores;                   /* [BATCH, D] */
    float (*boxes)[4];               /* [BATCH, D] */
    bool (*masks)[SIDE][SIDE];       /* [BATCH, D], or NULL */
    bool (*given_masks)[SIDE][SIDE]; /* [BATCH, MOST_GARMENTS], or NULL */
} found;

#endif
