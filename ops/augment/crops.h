/* Where in its image each view comes from. */
#ifndef OPS_AUGMENT_CROPS_H
#define OPS_AUGMENT_CROPS_H

#include "ops/augment/resample.h"

typedef struct {
    span rows, columns;
} box;

/* The image that each of the M views is cut from. */
box whole_images(lottery l, plait_tensor images, plait_tensor sizes);

/* Uniforms, one of each for a sample. */
typedef struct {
    plait_tensor area, ratio, top, left;
} crop_draws;

box draw_crop(lottery l, crop_draws u, box whole, const plait_augment_options *o);
box central_box(box whole, const plait_augment_options *o);

/* [M, 4] */
plait_tensor box_corners(box b, int64_t count);

#endif
