/* Fashion-MNIST's garments. */
#ifndef EXAMPLES_DETECTION_WARDROBE_H
#define EXAMPLES_DETECTION_WARDROBE_H

#include "plait/base.h"

enum { CLASSES = 10, GARMENT_SIDE = 28 };

typedef struct {
    uint8_t *pixels;  /* [count, GARMENT_SIDE, GARMENT_SIDE] */
    uint8_t *classes; /* [count] */
    uint32_t count;
} wardrobe;

/* Reads `part`, "train" or "t10k", from the gzipped IDX files in `folder`. Free it either way. */
plait_status wardrobe_read(const char *folder, const char *part, wardrobe *garments);
void wardrobe_free(wardrobe *garments);

#endif
