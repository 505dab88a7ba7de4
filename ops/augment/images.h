/* What the steps share. Images are [M, C, H, W], and what varies by sample is [M, 1, 1, 1].
 *
 * Most steps come in two parts: a plan, which is all that is worked out for each sample, and its
 * use on the pixels. A pipeline makes all its plans first. Nothing then stands between the steps'
 * work on the pixels, so that shares kernels. */
#ifndef OPS_AUGMENT_IMAGES_H
#define OPS_AUGMENT_IMAGES_H

#include "ops/augment/draws.h"

enum { SAMPLE_AXIS, CHANNEL_AXIS, ROW_AXIS, COLUMN_AXIS };
enum { RED, GREEN, BLUE, COLOURS };

/* Beyond this, f32 positions lose their fractions. */
enum { MAX_SIDE = 1 << 16 };

bool accept_images(plait_scope scope, plait_tensor images);
bool accept_sides(plait_scope scope, int64_t height, int64_t width);
/* A tensor of numbers, [rows, columns]. */
bool accept_table(plait_scope scope, const char *name, plait_tensor x, int64_t rows,
                  int64_t columns);
/* A scalar or [rows], of `dtype`; f32 and f64 stand for each other. */
bool accept_each(plait_scope scope, const char *name, plait_tensor x, plait_dtype dtype,
                 int64_t rows);
/* Both the images and a floating-point amount for each. */
bool accept_step(plait_scope scope, plait_tensor images, const char *name, plait_tensor amounts);

/* What a step computes in. */
plait_dtype working_type(plait_tensor images);
/* What brings stored values into [0, 1]. */
double unit_scale(plait_tensor images);
plait_tensor to_unit(plait_tensor images);

/* One number for each sample, or one for all, as [M or 1, 1, 1, 1]. */
plait_tensor per_sample(plait_tensor x);
/* Column `position` of [M, columns], likewise. */
plait_tensor column_of(plait_tensor table, int64_t position);
/* 0, 1, ... along the rows or the columns. */
plait_tensor positions(plait_graph *graph, plait_dtype dtype, int axis, int64_t count);

/* Where random numbers for each sample and view come from. */
typedef struct {
    plait_scope scope;
    plait_dtype dtype;
    int views;
    int64_t samples;
} lottery;

/* Uniforms [M, count], from the child scope `name`, so that no step's draws depend on another's. */
plait_tensor draw_for(lottery l, const char *name, int64_t count);

/* Steps that mix colours hold them apart, so that one pass over the pixels yields all three.
 * Otherwise there is one plane, with all the channels. */
typedef struct {
    int count;
    plait_tensor at[COLOURS];
} planes;

planes one_plane(plait_tensor x);
/* One plane unless there are three channels. */
planes split_planes(plait_tensor x);
plait_tensor join_planes(planes p);
/* `changed` for the samples that are `wanted`, or for all if that is none. */
planes planes_where(plait_tensor wanted, planes changed, planes unchanged);

#endif
