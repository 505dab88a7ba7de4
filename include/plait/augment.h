/* From stored images to what a network sees, inside the graph.
 *
 * Images are [N, C, H, W]: u8 in 0..255, or floating point in [0, 1]. Another rank is SHAPE,
 * another type PRECISION, and a side past 65,536 LIMIT. An area or an output side out of range is
 * IMAGE_SIZE. Errors stick to the graph, as plait/graph.h describes.
 */
#ifndef PLAIT_AUGMENT_H
#define PLAIT_AUGMENT_H

#include "plait/graph.h"

typedef struct {
    size_t size;
    plait_dtype dtype; /* of the result: f32 or f64 */

    /* The crop's share of the image is uniform in [min_area, max_area]. Its shape, relative to the
     * image's, is log-uniform in [1 / max_ratio, max_ratio]. Its sides are clipped to the image. */
    double min_area, max_area, max_ratio;
    int64_t height, width; /* it is resized to these bilinearly; 0 for the image's own */

    double flip;                 /* the probability of a horizontal flip */
    double brightness, contrast; /* in turn, by factors uniform in [max(0, 1 - s), 1 + s] */

    double mean, std;           /* last, x becomes (x - mean) / std ... */
    const double *means, *stds; /* ... or by these, if given: one for each channel */
} plait_augment_options;

#define PLAIT_AUGMENT(...)                                                                         \
    PLAIT_OPTIONS(plait_augment_options, .min_area = 0.4, .max_area = 1, .max_ratio = 4.0 / 3,     \
                  .flip = 0.5, .brightness = 0.4, .contrast = 0.4, .std = 1, __VA_ARGS__)

/* [views * N, C, height, width]: all of view one, then all of view two, and so on. Draws are
 * independent for each sample, view and step, and do not depend on N. CROP_COUNT unless `views` is
 * from 1 to 256. */
PLAIT_API plait_tensor plait_augment(plait_tensor images, int views,
                                     const plait_augment_options *options);

/* [N, C, height, width]: the whole images, resized and normalised as `options` say, with nothing
 * random. */
PLAIT_API plait_tensor plait_clean_view(plait_tensor images, const plait_augment_options *options);

#endif
