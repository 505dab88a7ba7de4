/* Dropping elements, or whole samples, at random. */
#include "ops/layers/checks.h"

/* An i64 index that broadcasts to `x`, with an element for each draw. */
typedef plait_tensor numbering(plait_tensor x, int views);

static plait_tensor by_element(plait_tensor x, int views)
{
    return plait_draw_index(x.graph, views, plait_shape_of(x));
}

/* Samples are numbered by view and by place in the whole batch, whatever the batch's size. */
static plait_tensor by_sample(plait_tensor x, int views)
{
    const double view_spacing = 0x1p40;
    const plait_tensor view = plait_iota(x.graph, PLAIT_I64, views);
    const plait_tensor first = plait_reshape(plait_scale(view, view_spacing), PLAIT_SHAPE(-1, 1));
    const plait_tensor sample = plait_batch_index(x.graph, plait_dim(x, 0) / views);

    plait_shape per_row = plait_shape_of(x);
    for (int axis = 1; axis < per_row.rank; axis++)
        per_row.dims[axis] = 1;
    return plait_reshape(plait_add(first, sample), per_row);
}

static plait_tensor drop(plait_scope scope, plait_tensor x, double rate, numbering *number)
{
    if (!accept_floats(scope, "the input", x, 1, PLAIT_MAX_AXES) ||
        !accept_drop_rate(scope, "rate", rate))
        return poisoned(scope);
    if (rate == 0 || !plait_scope_get(scope, PLAIT_SCOPE_TRAINING))
        return x;
    const int views = plait_scope_get(scope, PLAIT_SCOPE_VIEWS);
    if (!accept_views(scope, x, views))
        return poisoned(scope);

    const plait_tensor draw = plait_random_uniform(scope, PLAIT_F32, number(x, views));
    const plait_tensor dropped = plait_less(draw, plait_like(draw, rate));
    return plait_mul(x, plait_where(dropped, plait_like(x, 0), plait_like(x, 1 / (1 - rate))));
}

plait_tensor plait_dropout(plait_scope scope, plait_tensor x, double rate)
{
    return drop(scope, x, rate, by_element);
}

plait_tensor plait_drop_path(plait_scope scope, plait_tensor x, double rate)
{
    return drop(scope, x, rate, by_sample);
}
