/* Gaussian blur, down the columns and then along the rows. */
#ifndef OPS_AUGMENT_BLUR_H
#define OPS_AUGMENT_BLUR_H

#include "ops/augment/images.h"

/* Both are [M, radius + 1, 1, 1], by distance from the centre. */
typedef struct {
    plait_tensor weights;
    plait_tensor wanted; /* false where a weight is lost in rounding */
} blur_plan;

bool accept_taps(plait_scope scope, int taps, int64_t height, int64_t width);
/* Taps beyond this distance add nothing in any precision. */
double blur_reach(double sigma);

blur_plan plan_blur(plait_tensor sigma, int taps);
plait_tensor apply_blur(planes x, blur_plan plan);

#endif
