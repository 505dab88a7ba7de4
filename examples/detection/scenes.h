/* Scenes to find things in: garments of 16 to 40 pixels, scattered on a shaded and noisy canvas.
 * A scene has up to four, or none, and up to a third of one may be hidden by the others. */
#ifndef EXAMPLES_DETECTION_SCENES_H
#define EXAMPLES_DETECTION_SCENES_H

#include "examples/detection/wardrobe.h"

enum { SIDE = 64, MOST_GARMENTS = 4, BATCH = 16 };

/* A batch. A mask is the part of a garment that can be seen, and its box is tight around that. */
typedef struct {
    uint8_t pixels[BATCH][SIDE][SIDE];
    bool present[BATCH][MOST_GARMENTS];
    int32_t classes[BATCH][MOST_GARMENTS];
    float boxes[BATCH][MOST_GARMENTS][4];
    bool masks[BATCH][MOST_GARMENTS][SIDE][SIDE];
} scenes;

/* Batch `number` of the endless series that `seed` picks. */
void scenes_compose(const wardrobe *garments, uint32_t seed, uint32_t number, scenes *batch);

#endif
