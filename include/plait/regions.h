/* RoI Align: the features inside boxes, at a fixed size. Errors stick to the graph, as
 * plait/graph.h describes. */
#ifndef PLAIT_REGIONS_H
#define PLAIT_REGIONS_H

#include "plait/graph.h"

#define PLAIT_MAX_ROI_SAMPLES 16
#define PLAIT_MAX_ROI_LEVELS 8

typedef struct {
    size_t size;
    int64_t height, width; /* the bins */
    double scale;          /* cells of the map for a pixel of the boxes: 1 / its stride */
    /* A bin is the mean of samples x samples bilinear samples. With 0 they are at most a cell
     * apart; the work then grows with the map's area, and memory with R * height * W * C. */
    int samples;
    /* Cells are centred at 0.5, 1.5 and on, not at 0 and 1, and no box is widened to a cell. */
    bool aligned;
    plait_tensor present; /* optional bool [N, R]: false for padding, which gives zeros */
    /* Leaves out the check for BOX, which is a host node. A bad box then gives finite values. */
    bool unchecked;
    double canonical_side; /* in a pyramid, the least side that goes to the stride of 16 */
} plait_roi_align_options;

#define PLAIT_ROI_ALIGN(...)                                                                       \
    PLAIT_OPTIONS(plait_roi_align_options, .height = 7, .width = 7, .scale = 1, .samples = 2,      \
                  .canonical_side = 224, __VA_ARGS__)

/* `maps` [N, C, H, W] and each image's `boxes` [N, R, 4], as x1, y1, x2, y2, give
 * [N, R, C, height, width], as torchvision's roi_align does. Samples more than a cell outside the
 * map are 0. Only the maps get a gradient, which is summed in a fixed order. A step fails with BOX
 * unless every box that is present is finite and has x1 < x2 and y1 < y2. */
PLAIT_API plait_tensor plait_roi_align(plait_tensor maps, plait_tensor boxes,
                                       const plait_roi_align_options *options);

/* The same from levels[0..count), finest first, each with half the scale of the one before. A box
 * is read from the stride 16 * 2^floor(log2(sqrt(its area) / canonical_side)), or the nearest. */
PLAIT_API plait_tensor plait_pyramid_roi_align(const plait_tensor *levels, size_t count,
                                               plait_tensor boxes,
                                               const plait_roi_align_options *options);

#endif
