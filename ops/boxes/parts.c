#include "ops/boxes/parts.h"

#include <inttypes.h>

bool accept_boxes(plait_scope scope, const char *name, plait_tensor x, int low, int high)
{
    return accept_floats(scope, name, x, low, high) &&
           (plait_dim(x, -1) == CORNERS ||
            REFUSE(scope, PLAIT_E_SHAPE, "%s has rows of %" PRId64 ", but a box has 4 numbers",
                   name, plait_dim(x, -1)));
}

bool accept_padded(plait_scope scope, const char *name, plait_tensor x, int64_t images,
                   int64_t count)
{
    return (plait_dim(x, 0) == images && plait_dim(x, 1) == count) ||
           REFUSE(scope, PLAIT_E_SHAPE,
                  "%s is for %" PRId64 " images of %" PRId64 " boxes, but there are %" PRId64
                  " of %" PRId64,
                  name, plait_dim(x, 0), plait_dim(x, 1), images, count);
}

bool accept_present(plait_scope scope, plait_tensor present, int64_t images, int64_t count)
{
    if (!is_given(present))
        return true;
    return accept_rank(scope, "present", present, 2, 2) &&
           accept_padded(scope, "present", present, images, count) &&
           (plait_dtype_of(present) == PLAIT_BOOL ||
            REFUSE(scope, PLAIT_E_PRECISION, "present is %s, but must be bool",
                   plait_dtype_name(plait_dtype_of(present))));
}

plait_shape row_shape(plait_tensor x)
{
    plait_shape shape = plait_shape_of(x);
    if (shape.rank)
        shape.dims[--shape.rank] = 0;
    return shape;
}

plait_tensor box_coordinate(plait_tensor boxes, int which)
{
    return plait_reshape(plait_slice(boxes, -1, which, which + 1, 1), row_shape(boxes));
}

static plait_tensor is_span(plait_tensor boxes, int from, int to, bool may_be_empty)
{
    const plait_tensor length = plait_sub(box_coordinate(boxes, to), box_coordinate(boxes, from));
    return plait_and(plait_is_finite(length),
                     (may_be_empty ? plait_less_equal : plait_less)(plait_like(length, 0), length));
}

plait_tensor are_boxes(plait_tensor boxes, bool may_be_empty)
{
    const plait_tensor across = is_span(boxes, X1, X2, may_be_empty);
    return plait_and(across, is_span(boxes, Y1, Y2, may_be_empty));
}

plait_tensor unless_absent(plait_tensor good, plait_tensor present)
{
    return is_given(present) ? plait_or(good, plait_not(present)) : good;
}
