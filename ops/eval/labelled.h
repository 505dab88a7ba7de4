/* Checking the sets that scores take. */
#ifndef OPS_EVAL_LABELLED_H
#define OPS_EVAL_LABELLED_H

#include "ops/job.h"

/* Leaves the labels aside. */
bool accept_features(job *j, const char *name, plait_labelled set);
bool accept_same_width(job *j, plait_labelled a, plait_labelled b);

/* These give the number of classes, or 0 if they refuse. */
int32_t accept_classes(job *j, const char *name, plait_labelled set);
int32_t accept_labelled(job *j, plait_labelled train, plait_labelled test, const double *accuracy);

/* The bytes in `rows` rows of the set's features. */
size_t feature_bytes(plait_labelled set, int64_t rows);
bool bind_tile(job *j, const char *input, plait_labelled set, int64_t start, int64_t rows);

#endif
