/* How an encoder's features lie, for plait eval. */
#ifndef TRAIN_GEOMETRY_H
#define TRAIN_GEOMETRY_H

#include "plait/eval.h"
#include "train/settings/settings.h"

typedef struct {
    double alignment, uniformity, rank; /* uniformity is NaN for a single image */
} geometry;

/* `features` are those of `images`. */
plait_status geometry_measure(const settings *s, plait_store *store, const dataset *images,
                              plait_labelled features, geometry *g);

#endif
