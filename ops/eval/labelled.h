#ifndef OPS_EVAL_LABELLED_H
#define OPS_EVAL_LABELLED_H

#include "ops/job.h"

/* Checks the arguments that every score takes. Gives the number of classes, or 0 if it refuses. */
int32_t accept_labelled(job *j, plait_labelled train, plait_labelled test, const double *accuracy);

/* The bytes in `rows` rows of the set's features. */
size_t feature_bytes(plait_labelled set, int64_t rows);

#endif
