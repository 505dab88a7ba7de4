/* From stored images to what a network sees, inside the graph.
 *
 * Images are [N, C, H, W]: u8 in 0..255, or floating point in [0, 1]. Another rank is SHAPE,
 * another type PRECISION, and a side past 65,536 LIMIT. An area or an output side out of range is
 * IMAGE_SIZE. Errors stick to the graph, as plait/graph.h describes. The steps are also there one
 * by one, in plait/images.h.
 */
#ifndef PLAIT_AUGMENT_H
#define PLAIT_AUGMENT_H

#include "plait/graph.h"

typedef enum {
    /* For small images. The shape is relative to the image's, the sides are clipped to it, the
     * edges fall between pixels, and resizing does not antialias. */
    PLAIT_CROP_LIGHT,
    /* torchvision's RandomResizedCrop: whole pixels, 10 tries and then the centre, antialiased. */
    PLAIT_CROP_RESIZED,
    PLAIT_CROP_RANDOM, /* no resizing: a window anywhere in the image and its padding */
    PLAIT_CROP_CENTRE, /* no resizing: the middle */
} plait_crop_kind;

typedef enum {
    PLAIT_AUTO_NONE,
    PLAIT_AUTO_RANDOM,   /* RandAugment */
    PLAIT_AUTO_IMAGENET, /* AutoAugment's three tables */
    PLAIT_AUTO_CIFAR10,
    PLAIT_AUTO_SVHN,
} plait_auto_kind;

/* The steps, in the order in which they are applied. */
typedef struct {
    size_t size;
    plait_dtype dtype; /* of the result: f32 or f64 */
    /* Optional i32 [N, 2]: the height and width of each image, which lies at the top left of the
     * H x W canvas. Nothing outside it is used. */
    plait_tensor sizes;

    /* A crop that is resized has a share of the image that is uniform in [min_area, max_area], and
     * a shape that is log-uniform in [1 / max_ratio, max_ratio]. */
    plait_crop_kind crop;
    double min_area, max_area, max_ratio;
    int64_t padding;       /* zeros around the image, for a crop that is not resized */
    int64_t height, width; /* of the result; 0 for H and W */
    double flip;           /* the probability of a horizontal flip */

    plait_auto_kind automatic;
    int operations, level; /* of RandAugment: 0 to 8 operations, at a level from 0 to 30 */

    double jitter;                           /* the probability of all of the following: */
    double brightness, contrast, saturation; /* factors uniform in [max(0, 1 - s), 1 + s] */
    double hue;                              /* a shift uniform in [-h, h] turns, h <= 0.5 */
    bool random_order;                       /* else they come in the order above */
    bool channel_gains;                      /* each channel draws its own brightness */

    double grey;           /* the probability of greyscale */
    double blur, solarize; /* probabilities */
    bool asymmetric;       /* views 1, 3, ..., counted from 0, take instead: */
    double second_blur, second_solarize;
    double min_sigma, max_sigma; /* of the blur, uniform, in pixels */
    int taps;                    /* of the blur, odd; 0 for a tenth of the shorter side */

    double mean, std;           /* last, x becomes (x - mean) / std ... */
    const double *means, *stds; /* ... or by these, if given: one for each channel */
} plait_augment_options;

/* The defaults are the policy "light". */
#define PLAIT_AUGMENT(...)                                                                         \
    PLAIT_OPTIONS(plait_augment_options, .min_area = 0.4, .max_area = 1, .max_ratio = 4.0 / 3,     \
                  .flip = 0.5, .operations = 2, .level = 9, .jitter = 1, .brightness = 0.4,        \
                  .contrast = 0.4, .min_sigma = 0.1, .max_sigma = 2, .std = 1, __VA_ARGS__)

/* Lists the policies; NULL past the end. */
PLAIT_API const char *plait_policy_name(size_t position);

/* Fills in a published policy for views of `height` x `width`. Those of 32 pixels a side or fewer
 * are not blurred. Normalisation is left to the caller, who sets options->size first. An unknown
 * name is ARGUMENT, and a side below 1 IMAGE_SIZE. */
PLAIT_API plait_status plait_augment_policy(const char *name, int64_t height, int64_t width,
                                            plait_augment_options *options);

/* [views * N, C, height, width]: all of view one, then all of view two, and so on. Draws are
 * independent for each sample, view, step and call, and do not depend on N. So multi-crop is one
 * call for each size. CROP_COUNT unless `views` is from 1 to PLAIT_MAX_VIEWS. */
PLAIT_API plait_tensor plait_augment(plait_tensor images, int views,
                                     const plait_augment_options *options);

typedef struct {
    plait_tensor images;  /* as from plait_augment */
    plait_tensor boxes;   /* [views * N, 4]: x1, y1, x2, y2 in the stored image's pixels */
    plait_tensor flipped; /* bool [views * N] */
} plait_views;

/* plait_augment, with the place that each view came from. */
PLAIT_API plait_views plait_augment_views(plait_tensor images, int views,
                                          const plait_augment_options *options);

/* [N, C, height, width], with nothing random: the whole images, resized as options->crop resizes,
 * or their middles if it does not, and then normalised. */
PLAIT_API plait_tensor plait_clean_view(plait_tensor images, const plait_augment_options *options);

#endif
