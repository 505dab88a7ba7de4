#include "ops/losses/parts.h"

#include <inttypes.h>

bool accept_twins(plait_scope scope, const char *name, plait_tensor x, const char *other_name,
                  plait_tensor other, int rank)
{
    return accept_floats(scope, name, x, rank, rank) &&
           accept_floats(scope, other_name, other, rank, rank) &&
           accept_same_shape(scope, other_name, other, name, x);
}

bool accept_paired(plait_scope scope, const char *name, plait_tensor x)
{
    return plait_dim(x, 0) % 2 == 0 ||
           REFUSE(scope, PLAIT_E_CROP_COUNT,
                  "%s has %" PRId64 " rows, but must hold two views of each sample", name,
                  plait_dim(x, 0));
}

plait_tensor by_view(plait_tensor paired)
{
    plait_shape shape = PLAIT_SHAPE(2, -1);
    for (int axis = 1; axis < rank_of(paired); axis++)
        shape.dims[shape.rank++] = plait_dim(paired, axis);
    return plait_label(plait_reshape(paired, shape), loss_scope(paired));
}

plait_tensor other_view(plait_tensor paired)
{
    return plait_flip(by_view(plait_stop_gradient(paired)), 0);
}

plait_tensor row_dots(plait_tensor a, plait_tensor b)
{
    return plait_sum(plait_mul(a, b), PLAIT_AXES(-1));
}

plait_tensor all_cosines(plait_tensor a, plait_tensor b)
{
    return plait_matmul(plait_l2_normalize(a), plait_transpose(plait_l2_normalize(b)));
}
