/* The DINO head, its prototypes, and the centre of their scores. */
#include "ops/clustering/prototypes.h"

#include <inttypes.h>

#include "ops/optim/schedule.h"

static const double INITIAL_DEVIATION = 0.02;

bool accept_prototype_count(plait_scope scope, int64_t count)
{
    return accept_at_least(scope, PLAIT_E_PROTOTYPES, "prototypes", (double)count, 2);
}

bool accept_prototypes(plait_scope scope, plait_tensor features, plait_tensor prototypes)
{
    if (!accept_floats(scope, "features", features, 1, PLAIT_MAX_AXES) ||
        !accept_floats(scope, "prototypes", prototypes, 2, 2) ||
        !accept_prototype_count(scope, plait_dim(prototypes, 0)))
        return false;
    return plait_dim(features, -1) == plait_dim(prototypes, 1) ||
           REFUSE(scope, PLAIT_E_SHAPE,
                  "prototypes are %" PRId64 " wide, but must match the features, %" PRId64,
                  plait_dim(prototypes, 1), plait_dim(features, -1));
}

bool accept_counted(plait_scope scope, plait_tensor counted, plait_tensor x)
{
    if (!is_given(counted))
        return true;
    plait_shape rows = plait_shape_of(x);
    rows.rank--;
    return accept_rank(scope, "counted", counted, rows.rank, rows.rank) &&
           accept_same_shape(scope, "counted", counted, "the rows",
                             plait_broadcast(plait_like(x, 0), rows)) &&
           (plait_dtype_of(counted) == PLAIT_BOOL ||
            REFUSE(scope, PLAIT_E_PRECISION, "counted is %s, but must be bool",
                   plait_dtype_name(plait_dtype_of(counted))));
}

plait_shape one_per_row(plait_tensor x)
{
    plait_shape shape = plait_shape_of(x);
    if (shape.rank)
        shape.dims[shape.rank - 1] = 1;
    return shape;
}

plait_tensor sharpness(plait_scope scope, double temperature, plait_tensor schedule,
                       plait_tensor like)
{
    return cast_like(reciprocal(scheduled(scope, temperature, schedule)), like);
}

plait_tensor plait_dino_head(plait_scope scope, plait_tensor x, int64_t hidden, int64_t width,
                             const plait_dino_head_options *options)
{
    plait_dino_head_options o = *PLAIT_DINO_HEAD();
    if (!accept_options(scope, &o, options))
        return poisoned(scope);
    return plait_l2_normalize(plait_head(scope, x, hidden, width,
                                         PLAIT_HEAD(.layers = o.layers, .batch_norm = o.batch_norm,
                                                    .gelu = true, .fill = PLAIT_FILL_NORMAL)));
}

plait_tensor plait_prototypes(plait_scope scope, plait_tensor features, int64_t count)
{
    if (!accept_floats(scope, "features", features, 1, PLAIT_MAX_AXES) ||
        !accept_prototype_count(scope, count))
        return poisoned(scope);
    return plait_l2_normalize(plait_state(
        scope, "weight", plait_dtype_of(features), PLAIT_SHAPE(count, plait_dim(features, -1)),
        PLAIT_STATE(.init = PLAIT_INIT_NORMAL, .value = INITIAL_DEVIATION, .parameter = true)));
}

plait_tensor plait_centre(plait_scope scope, plait_tensor features, plait_tensor prototypes,
                          const plait_centre_options *options)
{
    plait_centre_options o = *PLAIT_CENTRE();
    if (!accept_options(scope, &o, options) || !accept_prototypes(scope, features, prototypes) ||
        !accept_counted(scope, o.counted, features) ||
        !accept_range(scope, PLAIT_E_MOMENTUM, "the centre's momentum", o.momentum, 0, 1))
        return poisoned(scope);

    const plait_tensor rows = as_matrix(features);
    const plait_tensor weights = is_given(o.counted)
                                     ? plait_reshape(cast_like(o.counted, rows), PLAIT_SHAPE(-1, 1))
                                     : plait_broadcast(plait_like(rows, 1), one_per_row(rows));
    const plait_tensor count = plait_batch_sum(weights, PLAIT_ALL_AXES);
    const plait_tensor mean = plait_div(plait_batch_sum(plait_mul(rows, weights), PLAIT_AXES(0)),
                                        plait_max(count, plait_like(count, 1)));

    /* The mean of the scores is the scores of the mean. */
    const plait_shape shape = PLAIT_SHAPE(plait_dim(prototypes, 0));
    const plait_tensor scores =
        plait_reshape(plait_sum(plait_mul(prototypes, mean), PLAIT_AXES(1)), shape);
    const plait_tensor centre = plait_state(scope, "centre", plait_dtype_of(rows), shape, NULL);
    const plait_tensor share = plait_scale(plait_min(count, plait_like(count, 1)), 1 - o.momentum);
    plait_assign(centre, plait_label(lerp(plait_next(centre), scores, share), scope));
    return centre;
}
