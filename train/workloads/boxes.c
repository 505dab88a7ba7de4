/* Workloads on a detector's boxes. */
#include "plait/plait.h"
#include "train/workloads/workload.h"

/* Like its peer, it takes the boxes on trust. With the backward pass the result is the gradient. */
void build_roi_align(workload *w)
{
    const plait_recipe *r = w->recipe;
    const plait_tensor maps =
        workload_operand(w, "maps", PLAIT_SHAPE(r->batch, r->channels, r->height, r->width));
    const plait_tensor boxes =
        workload_input(w, "boxes", PLAIT_SHAPE(r->batch, w->length, 4), DRAW_BOXES);
    plait_tensor result =
        plait_roi_align(maps, boxes,
                        PLAIT_ROI_ALIGN(.height = (int)r->crop, .width = (int)r->crop,
                                        .scale = (double)r->width / BOXES_SIDE, .unchecked = true));
    if (w->backward) {
        plait_output(result, "bins");
        const plait_tensor given = workload_operand(w, "gradient", plait_shape_of(result));
        plait_grad(plait_mul(result, given), &maps, 1, &result);
    }
    workload_result(w, result);
}

/* The value is the sum of the kept boxes' numbers, from 1. */
void build_nms(workload *w)
{
    const plait_tensor boxes = workload_input(w, "boxes", PLAIT_SHAPE(1, w->length, 4), DRAW_BOXES);
    const plait_tensor scores = workload_input(w, "scores", PLAIT_SHAPE(1, w->length), DRAW_NORMAL);
    const plait_tensor kept = plait_nms(boxes, scores, w->length, NULL).indices;
    plait_output(kept, "kept");
    const plait_tensor numbers = plait_shift(plait_cast(kept, PLAIT_F64), 1);
    workload_report(w, plait_sum(numbers, PLAIT_ALL_AXES), "checksum");
}
