/* Stochastic depth. */
#include "ops/layers/checks.h"

/* Draws are numbered by view and by place in the whole batch, whatever the batch's size. */
static const double VIEW_SPACING = 0x1p40;

plait_tensor plait_drop_path(plait_scope scope, plait_tensor x, double rate)
{
    if (!accept_floats(scope, "the input", x, 1, PLAIT_MAX_RANK) ||
        !accept_drop_rate(scope, "rate", rate))
        return poisoned(scope);
    if (rate == 0 || !plait_scope_get(scope, PLAIT_SCOPE_TRAINING))
        return x;
    const int views = plait_scope_get(scope, PLAIT_SCOPE_VIEWS);
    if (!accept_views(scope, x, views))
        return poisoned(scope);

    const plait_tensor view = plait_iota(scope.graph, PLAIT_I64, views);
    const plait_tensor first = plait_reshape(plait_scale(view, VIEW_SPACING), PLAIT_SHAPE(-1, 1));
    const plait_tensor sample = plait_batch_index(scope.graph, plait_dim(x, 0) / views);
    const plait_tensor draw = plait_random_uniform(scope, PLAIT_F32, plait_add(first, sample));
    const plait_tensor dropped = plait_less(draw, plait_like(draw, rate));
    const plait_tensor factor =
        plait_where(dropped, plait_like(x, 0), plait_like(x, 1 / (1 - rate)));

    plait_shape per_row = plait_shape_of(x);
    for (int axis = 1; axis < per_row.rank; axis++)
        per_row.dims[axis] = 1;
    return plait_mul(x, plait_reshape(factor, per_row));
}
