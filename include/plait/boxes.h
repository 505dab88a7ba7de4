/* The parts of detection that have no weights: overlaps, anchors, matching, suppression, scoring.
 *
 * Boxes are f32 or f64 (PRECISION) and [..., 4] (SHAPE), as x1, y1, x2, y2. A varying number of
 * them is padded to [N, G, 4], with a bool `present` [N, G] that may be "none" if all are. The
 * padding may hold anything, and an image may have no box. Lists of indices are i32, padded with
 * -1, for which plait_gather gives 0. Errors stick to the graph, as plait/graph.h describes.
 */
#ifndef PLAIT_BOXES_H
#define PLAIT_BOXES_H

#include <math.h>

#include "plait/graph.h"

/* ---- Geometry ---- */

/* From corners to centre x, centre y, width and height, and back. */
PLAIT_API plait_tensor plait_box_centres(plait_tensor boxes);
PLAIT_API plait_tensor plait_box_corners(plait_tensor centres);

/* [...]: the intersection over the union of each box of `a` and its counterpart in `b`; the leading
 * axes broadcast. GIoU, in [-1, 1], is that less the share of their hull which the union leaves
 * free. A share of no area counts as 0, so empty boxes have finite values and gradients. */
PLAIT_API plait_tensor plait_iou(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_giou(plait_tensor a, plait_tensor b);
/* The same for all pairs: [..., I, 4] and [..., J, 4] give [..., I, J]. */
PLAIT_API plait_tensor plait_pairwise_iou(plait_tensor a, plait_tensor b);
PLAIT_API plait_tensor plait_pairwise_giou(plait_tensor a, plait_tensor b);

/* ---- Anchors ---- */

#define PLAIT_MAX_CELL_ANCHORS 256

typedef struct {
    size_t size;
    const double *sizes; /* the roots of the areas; with none, one of 4 strides */
    size_t size_count;
    const double *ratios; /* height / width; with none, 0.5, 1 and 2 */
    size_t ratio_count;
    double vertical_stride; /* 0 for the same as the horizontal one */
} plait_anchors_options;

#define PLAIT_ANCHORS(...) PLAIT_OPTIONS(plait_anchors_options, __VA_ARGS__)

/* [H * W * ratios * sizes, 4], in that order: the anchors of a feature map [N, C, H, W], of which
 * only the shape and the type are used. They are centred on (column, row) * stride, and their half
 * sides are rounded. ARGUMENT unless strides, sizes and ratios are positive and finite. */
PLAIT_API plait_tensor plait_anchors(plait_tensor map, double stride,
                                     const plait_anchors_options *options);

typedef struct {
    size_t size;
    double centre_weight, size_weight; /* positive; Faster R-CNN's second stage has 10 and 5 */
    double growth;                     /* a decoded side is at most this many times the anchor's */
} plait_offsets_options;

#define PLAIT_OFFSETS(...)                                                                         \
    PLAIT_OPTIONS(plait_offsets_options, .centre_weight = 1, .size_weight = 1, .growth = 62.5,     \
                  __VA_ARGS__)

/* [..., 4]: how far each box's centre is from its anchor's, in the anchor's sides, and the logs of
 * the sides' ratios, each times its weight. The leading axes broadcast. Empty boxes and anchors
 * give finite offsets. */
PLAIT_API plait_tensor plait_encode_boxes(plait_tensor boxes, plait_tensor anchors,
                                          const plait_offsets_options *options);
/* The inverse. */
PLAIT_API plait_tensor plait_decode_boxes(plait_tensor offsets, plait_tensor anchors,
                                          const plait_offsets_options *options);

/* What stands for a box or a class where there is none: background, or no part in the loss. */
enum { PLAIT_BACKGROUND = -1, PLAIT_IGNORED = -2 };

typedef struct {
    size_t size;
    double low, high; /* 0 <= low <= high <= 1 */
    bool low_quality; /* the anchors that overlap a box most, if at all, count as above `high` */
    bool unchecked;   /* leaves out the check for BOX, which is a host node */
} plait_match_anchors_options;

#define PLAIT_MATCH_ANCHORS(...)                                                                   \
    PLAIT_OPTIONS(plait_match_anchors_options, .low = 0.4, .high = 0.5, .low_quality = true,       \
                  __VA_ARGS__)

/* i32 [N, A]: for each of `anchors`, [A, 4] or [N, A, 4], the first of `boxes` [N, G, 4] with the
 * highest IoU. It is PLAIT_BACKGROUND if that is below `low` or there is no box, and otherwise
 * PLAIT_IGNORED if it is below `high`. The step fails with BOX unless every present box is finite,
 * with x1 <= x2 and y1 <= y2. */
PLAIT_API plait_tensor plait_match_anchors(plait_tensor anchors, plait_tensor boxes,
                                           plait_tensor present,
                                           const plait_match_anchors_options *options);

/* ---- One-to-one matching: a host node ---- */

typedef struct {
    size_t size;
    bool greedy; /* the cheapest pairs first, then swaps while they help; not always the least */
} plait_match_options;

#define PLAIT_MATCH(...) PLAIT_OPTIONS(plait_match_options, __VA_ARGS__)

typedef struct {
    plait_tensor queries; /* i32 [N, G]: each box's query, or -1 */
    plait_tensor boxes;   /* i32 [N, Q]: each query's box, or -1 */
} plait_matches;

/* Pairs each image's queries with its present boxes, until either run out, at the least sum of
 * `costs` [N, Q, G]. No gradient passes. The step fails with NON_FINITE if a present box has a cost
 * that is NaN or infinite. */
PLAIT_API plait_matches plait_match(plait_tensor costs, plait_tensor present,
                                    const plait_match_options *options);

/* ---- Non-maximum suppression: a host node ---- */

/* What a kept box does to the others of its class. */
typedef enum {
    PLAIT_SUPPRESS_HARD,     /* drops those whose IoU with it is above `iou` */
    PLAIT_SUPPRESS_LINEAR,   /* multiplies the scores of the same ones by 1 - IoU */
    PLAIT_SUPPRESS_GAUSSIAN, /* multiplies all scores by exp(-IoU^2 / sigma) */
} plait_suppression;

typedef struct {
    size_t size;
    plait_suppression suppression;
    double iou, sigma;
    double floor;         /* a score must be above it; not negative unless suppression is hard */
    int64_t candidates;   /* only so many of an image's best scores take part; 0 for all */
    plait_tensor classes; /* optional i32 or i64 [N, K], from 0; only with scores [N, K] */
    plait_tensor present; /* optional bool [N, K] */
} plait_nms_options;

#define PLAIT_NMS(...)                                                                             \
    PLAIT_OPTIONS(plait_nms_options, .iou = 0.5, .sigma = 0.5, .floor = -INFINITY, __VA_ARGS__)
#define PLAIT_SOFT_NMS(...)                                                                        \
    PLAIT_NMS(.suppression = PLAIT_SUPPRESS_GAUSSIAN, .iou = 0.3, .floor = 0.001, __VA_ARGS__)

/* Each image's detections by falling score, and then padding. No gradient passes. */
typedef struct {
    plait_tensor boxes;   /* [N, M, 4]; 0 in the padding */
    plait_tensor scores;  /* [N, M], as Soft-NMS left them; 0 in the padding */
    plait_tensor classes; /* i32 [N, M]; -1 in the padding */
    plait_tensor indices; /* i32 [N, M]: which of the K boxes; -1 in the padding */
} plait_detections;

/* Keeps the best of `boxes` [N, K, 4] and suppresses others by it, until none is left or there are
 * M = `most`. `scores` is [N, K], or [N, K, C] to enter each box for each of C classes. Of equal
 * scores the first goes first. With an `iou` of 1 it only picks the best scores. The step fails, if
 * a present box is at fault, with BOX for x2 < x1 or y2 < y1, CLASSES for a negative class, and
 * NON_FINITE for a corner that is not finite or a score that is NaN or plus infinity. */
PLAIT_API plait_detections plait_nms(plait_tensor boxes, plait_tensor scores, int64_t most,
                                     const plait_nms_options *options);

/* ---- Average precision: a plain call, outside any graph ---- */

/* The objects of some images, padded to `slots` each, as plait_nms gives them. */
typedef struct {
    const float *boxes;     /* [images, slots, 4]; NULL will do if the overlaps are given */
    const int32_t *classes; /* [images, slots], from 0; negative in the padding */
    const float *scores;    /* [images, slots]; only for what was found */
    const uint8_t *crowds;  /* optional [images, slots]; only for the truth: COCO's iscrowd */
    int64_t images, slots;
} plait_objects;

typedef struct {
    size_t size;
    double iou;            /* a detection must overlap a true object by at least this */
    const float *overlaps; /* optional [images, found slots, true slots], such as masks' IoUs */
    int only_class;        /* -1 for the mean over the classes that have a true object */
    const plait_allocator *allocator;
} plait_average_precision_options;

#define PLAIT_AVERAGE_PRECISION(...)                                                               \
    PLAIT_OPTIONS(plait_average_precision_options, .iou = 0.5, .only_class = -1, __VA_ARGS__)

/* COCO's average precision at one threshold, from 0 to 1: the mean of the best precision at each of
 * 101 recalls. EMPTY if there is no true object to find, SHAPE if the numbers of images differ,
 * BOX for an inverted box, and NON_FINITE for a corner, score or overlap that is not finite. */
PLAIT_API plait_status plait_average_precision(plait_objects found, plait_objects truth,
                                               const plait_average_precision_options *options,
                                               double *precision);

#endif
