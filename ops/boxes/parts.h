/* What the code that works on boxes shares. The checks are like those of ops/support.h. */
#ifndef OPS_BOXES_PARTS_H
#define OPS_BOXES_PARTS_H

#include "ops/support.h"

enum { X1, Y1, X2, Y2, CORNERS };

static inline plait_scope boxes_scope(plait_tensor x)
{
    return plait_scope_new(x.graph, "boxes");
}

/* Floats [..., 4], with a rank in [low, high]. */
bool accept_boxes(plait_scope scope, const char *name, plait_tensor x, int low, int high);
/* A tensor that starts with [images, count]. */
bool accept_padded(plait_scope scope, const char *name, plait_tensor x, int64_t images,
                   int64_t count);
/* "None", or a bool [images, count]. */
bool accept_present(plait_scope scope, plait_tensor present, int64_t images, int64_t count);

/* The shape of `x` without its last axis. */
plait_shape row_shape(plait_tensor x);
/* [...]: X1, Y1, X2 or Y2 of each box. */
plait_tensor box_coordinate(plait_tensor boxes, int which);
/* [...]: whether each is finite and not inverted. */
plait_tensor are_boxes(plait_tensor boxes, bool may_be_empty);
/* `good`, but true in the padding. */
plait_tensor unless_absent(plait_tensor good, plait_tensor present);

#endif
