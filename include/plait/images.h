/* The steps of augmentation one by one, for pipelines of your own.
 *
 * Images are as in plait/augment.h, and so are the errors. Results are in [0, 1] and of the
 * images' type, or f32 from u8. Only the two plait_random_ functions draw anything. The others take
 * their amounts as floating-point tensors: [N], one for each sample, or a scalar for all. Each
 * does what torchvision's function of that purpose does.
 *
 * Three channels are red, green and blue. Any other number has no colour: saturation and hue
 * leave it alone, and its grey is the channels' mean.
 */
#ifndef PLAIT_IMAGES_H
#define PLAIT_IMAGES_H

#include "plait/graph.h"

/* The images in `dtype`, f32 or f64, and in [0, 1]. */
PLAIT_API plait_tensor plait_unit_images(plait_tensor images, plait_dtype dtype);

/* ---- Geometry ----
 *
 * A box is x1, y1, x2, y2 in pixels, of any type of number. Crops take M = views * N of them, view
 * by view, and give M images. What lies outside an image is 0.
 */

typedef struct {
    size_t size;
    bool antialias;       /* widen the filter when shrinking, by up to the image's whole side */
    plait_tensor flipped; /* optional bool [M]: mirror these at no extra cost */
} plait_resized_crop_options;

#define PLAIT_RESIZED_CROP(...)                                                                    \
    PLAIT_OPTIONS(plait_resized_crop_options, .antialias = true, __VA_ARGS__)

/* Resizes boxes [M, 4] bilinearly. Only pixels that a box touches are used, so an empty one gives
 * no meaningful result. */
PLAIT_API plait_tensor plait_resized_crop(plait_tensor images, plait_tensor boxes, int64_t height,
                                          int64_t width, const plait_resized_crop_options *options);
/* Cuts out windows whose top left corners are at the whole x, y in `corners`, [M, 2]. */
PLAIT_API plait_tensor plait_crop(plait_tensor images, plait_tensor corners, int64_t height,
                                  int64_t width);
/* The offsets are rounded, halves to even. IMAGE_SIZE if the window exceeds the image. */
PLAIT_API plait_tensor plait_centre_crop(plait_tensor images, int64_t height, int64_t width);
/* Flips left and right where `flipped`, bool [N], holds. */
PLAIT_API plait_tensor plait_mirror(plait_tensor images, plait_tensor flipped);

/* ---- Colour ----
 *
 * The first three give f x + (1 - f) y within [0, 1], where y is 0, the image's mean grey, or the
 * pixel's grey. Grey is 0.299 R + 0.587 G + 0.114 B.
 */

/* `factors` may also be [N, C], a gain for each channel. */
PLAIT_API plait_tensor plait_adjust_brightness(plait_tensor images, plait_tensor factors);
PLAIT_API plait_tensor plait_adjust_contrast(plait_tensor images, plait_tensor factors);
PLAIT_API plait_tensor plait_adjust_saturation(plait_tensor images, plait_tensor factors);
/* Turns the hue in HSV; 1 is a whole turn. */
PLAIT_API plait_tensor plait_adjust_hue(plait_tensor images, plait_tensor turns);
/* Those four, with `amounts` [N, 4] in that order. `places`, [N, 4] numbers, says when each is
 * applied: the one with the lowest first. */
PLAIT_API plait_tensor plait_colour_jitter(plait_tensor images, plait_tensor amounts,
                                           plait_tensor places);
/* Every channel becomes the grey. */
PLAIT_API plait_tensor plait_greyscale(plait_tensor images);
/* x becomes 1 - x where it is at least the threshold. */
PLAIT_API plait_tensor plait_solarize(plait_tensor images, plait_tensor thresholds);

#define PLAIT_MAX_BLUR_TAPS 255

/* A Gaussian of `taps` x `taps`, an odd number, with the edges reflected. A sigma of 0 changes
 * nothing. IMAGE_SIZE unless taps / 2 is below both sides. */
PLAIT_API plait_tensor plait_gaussian_blur(plait_tensor images, plait_tensor sigmas, int taps);

/* ---- The operations of RandAugment and AutoAugment, and what their magnitudes mean ---- */

typedef enum {
    PLAIT_IMAGE_IDENTITY,
    PLAIT_IMAGE_SHEAR_X, /* the slope, about the top left corner */
    PLAIT_IMAGE_SHEAR_Y,
    PLAIT_IMAGE_TRANSLATE_X, /* pixels, without the fraction */
    PLAIT_IMAGE_TRANSLATE_Y,
    PLAIT_IMAGE_ROTATE,     /* degrees, anticlockwise about the centre */
    PLAIT_IMAGE_BRIGHTNESS, /* for these four, the factor less 1 */
    PLAIT_IMAGE_COLOUR,
    PLAIT_IMAGE_CONTRAST,
    PLAIT_IMAGE_SHARPNESS,
    PLAIT_IMAGE_POSTERIZE, /* the bits to keep */
    PLAIT_IMAGE_SOLARIZE,  /* the threshold, from 0 to 1 */
    PLAIT_IMAGE_AUTOCONTRAST,
    PLAIT_IMAGE_EQUALIZE,
    PLAIT_IMAGE_INVERT,
} plait_image_operation;

/* Applies to each image its own operation, from i32 [N]; an unknown one is the identity. They work
 * on 8-bit values, to which floats are rounded first. Sampling takes the nearest pixel, or 0. */
PLAIT_API plait_tensor plait_apply_operations(plait_tensor images, plait_tensor operations,
                                              plait_tensor magnitudes);

/* ---- Mixing. A sample's partner is the one before it in the whole batch, or the last. ---- */

/* share * x + (1 - share) * the partner's x, for floating-point [N, ...]: images or labels. */
PLAIT_API plait_tensor plait_mixup(plait_tensor x, plait_tensor shares);
/* Takes what lies in each image's box, of [N, 4], from its partner. */
PLAIT_API plait_tensor plait_cutmix(plait_tensor images, plait_tensor boxes);

typedef struct {
    plait_tensor images, labels;
    plait_tensor shares; /* [N]: how much of each sample is its own */
} plait_mixed;

/* Each sample draws its share from Beta(alpha, alpha), where alpha is 0.2 for Mixup and 1 for
 * CutMix in the papers. `labels` is floating-point [N, ...], such as one-hot rows, or none. CutMix
 * centres its box on any pixel, and works the share out again after clipping it to the image. */
PLAIT_API plait_mixed plait_random_mixup(plait_scope scope, plait_tensor images,
                                         plait_tensor labels, double alpha);
PLAIT_API plait_mixed plait_random_cutmix(plait_scope scope, plait_tensor images,
                                          plait_tensor labels, double alpha);

#endif
