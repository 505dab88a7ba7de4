#ifndef EXAMPLES_DETECTION_PICTURE_H
#define EXAMPLES_DETECTION_PICTURE_H

#include "examples/detection/found.h"

/* Draws the first scenes of a batch into a PNG, with each confident detection's box, class and
 * score in percent, and its mask if it has one. */
plait_status picture_write(const char *path, const scenes *batch, const found *f);

#endif
