/* Layers that move pixels work with the channels last, as convolutions do once they are planned.
 * The permutations between them then cancel. */
#ifndef OPS_LAYERS_IMAGES_H
#define OPS_LAYERS_IMAGES_H

#include "ops/support.h"

static inline plait_tensor channels_last(plait_tensor images)
{
    return plait_permute(images, PLAIT_AXES(0, 2, 3, 1));
}

static inline plait_tensor channels_first(plait_tensor pixels)
{
    return plait_permute(pixels, PLAIT_AXES(0, 3, 1, 2));
}

#endif
