/* Colour jitter, greyscale and solarising. */
#ifndef OPS_AUGMENT_COLOUR_H
#define OPS_AUGMENT_COLOUR_H

#include "ops/augment/images.h"

typedef enum { BRIGHTNESS, CONTRAST, SATURATION, HUE, COLOUR_STEPS } colour_step;

typedef struct {
    plait_tensor amounts[COLOUR_STEPS]; /* none for a step that is left out */
    plait_tensor places; /* [M, COLOUR_STEPS], lowest first; none for the order above */
    plait_tensor wanted; /* optional */
} jitter;

typedef struct {
    colour_step step;
    plait_tensor amount, rest; /* the latter is 1 - amount */
    plait_tensor wanted;       /* optional */
} colour_stage;

typedef struct {
    int count;
    colour_stage stages[15];
} jitter_plan;

/* Saturation and hue need the colours in planes. */
jitter_plan plan_jitter(const jitter *j);
planes apply_jitter(planes x, const jitter_plan *plan);

/* [M, 1, H, W] */
plait_tensor grey_of(planes x);
planes to_grey(planes x);
plait_tensor solarize(plait_tensor x, plait_tensor threshold);

#endif
