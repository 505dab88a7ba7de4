/* Cropping, flipping and resizing, an axis at a time. */
#ifndef OPS_AUGMENT_RESAMPLE_H
#define OPS_AUGMENT_RESAMPLE_H

#include "ops/augment/images.h"

/* Part of a side, in pixels, for each sample. */
typedef struct {
    plait_tensor start, extent;
} span;

/* How each position of a result is made from those of its source. */
typedef struct {
    int axis;
    plait_tensor sources, weights; /* [M, taps, size, 1]; a single tap has no weights */
    plait_tensor wanted;           /* bool [M, taps, 1, 1], if some samples need fewer taps */
} filter;

typedef struct {
    int axis;
    int64_t size; /* of the result */
    span part;
    span bounds;          /* whole pixels; none outside is read */
    plait_tensor flipped; /* optional */
} cut;

/* Copies `size` pixels from the part's start. Outside the bounds they are 0. */
filter plan_copy(cut c);
/* A triangle filter, widened for parts up to `longest` pixels; 0 for no antialiasing. */
filter plan_resize(cut c, int64_t longest);

/* x has M images, or one view's worth, which all views then share. */
plait_tensor apply_filter(plait_tensor x, filter f);

/* From 0, and the same for every sample. */
span whole_side(plait_tensor like, double extent);

#endif
