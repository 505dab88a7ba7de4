/* Scoring detections against the scenes that they were made in. */
#ifndef EXAMPLES_DETECTION_SCORE_H
#define EXAMPLES_DETECTION_SCORE_H

#include <stdio.h>

#include "examples/detection/found.h"

typedef struct score score;

/* Room for so many batches of detections like `f`, or NULL if memory runs out. */
score *score_new(int64_t batches, const found *f);
void score_free(score *s);

void score_add(score *s, const scenes *batch, const found *f);
/* Prints COCO's average precisions of the boxes, and of the masks if there are any. */
plait_status score_print(const score *s, FILE *out);

#endif
