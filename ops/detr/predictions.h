/* What those who read DETR's predictions share. */
#ifndef OPS_DETR_PREDICTIONS_H
#define OPS_DETR_PREDICTIONS_H

#include "ops/support.h"

enum { LAYER_AXIS, IMAGE_AXIS, QUERY_AXIS, VALUE_AXIS };

/* A check like those of ops/support.h. */
bool accept_predictions(plait_scope scope, const plait_detr_predictions *p);

/* Without "no object". */
static inline int64_t class_count(const plait_detr_predictions *p)
{
    return plait_dim(p->logits, VALUE_AXIS) - 1;
}

/* [N, 1, 4]: what a box in shares of its image's sides is multiplied by to be in pixels. */
plait_tensor pixel_scales(const plait_detr_predictions *p);

#endif
