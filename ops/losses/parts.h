/* What the losses share. */
#ifndef OPS_LOSSES_PARTS_H
#define OPS_LOSSES_PARTS_H

#include "ops/support.h"

static inline plait_scope loss_scope(plait_tensor x)
{
    return plait_scope_new(x.graph, "loss");
}

/* Two floating-point tensors of one shape, which has this rank. */
bool accept_twins(plait_scope scope, const char *name, plait_tensor x, const char *other_name,
                  plait_tensor other, int rank);
/* An even number of rows. */
bool accept_paired(plait_scope scope, const char *name, plait_tensor x);

/* [2N, ...] as [2, N, ...], and the same with the views changing places and no gradient. */
plait_tensor by_view(plait_tensor paired);
plait_tensor other_view(plait_tensor paired);

/* The dot product of each row with its counterpart, [..., 1]. */
plait_tensor row_dots(plait_tensor a, plait_tensor b);
/* [..., I, J]: the cosine of each row of `a` with each of `b`. */
plait_tensor all_cosines(plait_tensor a, plait_tensor b);

#endif
