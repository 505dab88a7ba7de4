#include "ops/augment/draws.h"

#include <inttypes.h>

/* A try fails less than one time in twenty, so all of these fail less than once in 1e10. */
enum { GAMMA_TRIES = 8 };

plait_tensor between(plait_tensor u, double low, double high)
{
    return affine(u, high - low, low);
}

plait_tensor whole_below(plait_tensor u, plait_tensor count)
{
    return plait_min(plait_floor(plait_mul(u, count)), plait_shift(count, -1));
}

plait_tensor chance(plait_tensor u, double probability)
{
    return plait_less(u, plait_like(u, probability));
}

plait_tensor round_even(plait_tensor x)
{
    const plait_tensor up = plait_floor(plait_shift(x, 0.5));
    const plait_tensor even = plait_scale(plait_floor(plait_scale(up, 0.5)), 2);
    return plait_where(plait_equal(plait_sub(up, x), plait_like(x, 0.5)), even, up);
}

plait_tensor pick(plait_tensor x, int axis, int64_t position)
{
    return plait_slice(x, axis, position, position + 1, 1);
}

plait_tensor plait_draw_index(plait_graph *graph, int views, plait_shape shape)
{
    const plait_scope scope = plait_scope_root(graph);
    if (!accept_range(scope, PLAIT_E_CROP_COUNT, "views", views, 1, PLAIT_MAX_VIEWS) ||
        !accept_range(scope, PLAIT_E_SHAPE, "the rank", shape.rank, 1, PLAIT_MAX_AXES) ||
        !plait_valid(plait_broadcast(plait_scalar(graph, PLAIT_I64, 0), shape)))
        return poisoned(scope);
    if (shape.dims[0] % views)
        return plait_refuse(scope, PLAIT_E_SHAPE,
                            "axis 0 is %" PRId64 ", but must be a multiple of the %d views",
                            shape.dims[0], views);
    const int64_t samples = shape.dims[0] / views, each = plait_shape_count(shape) / shape.dims[0];
    const plait_tensor sample =
        plait_reshape(plait_batch_index(graph, samples), PLAIT_SHAPE(-1, 1));
    const plait_tensor view =
        plait_reshape(plait_iota(graph, PLAIT_I64, views), PLAIT_SHAPE(-1, 1, 1));
    const plait_tensor first =
        plait_scale(plait_add(plait_scale(sample, PLAIT_MAX_VIEWS), view), (double)each);
    return plait_reshape(plait_add(first, plait_iota(graph, PLAIT_I64, each)), shape);
}

/* The logarithm of a uniform in (0, 1]. */
static plait_tensor log_uniform(plait_scope scope, plait_dtype dtype, plait_tensor index)
{
    return plait_log(affine(plait_random_uniform(scope, dtype, index), -1, 1));
}

plait_tensor plait_random_normal(plait_scope scope, plait_dtype dtype, plait_tensor index)
{
    const plait_tensor radius = plait_sqrt(plait_scale(log_uniform(scope, dtype, index), -2));
    const plait_tensor angle = plait_scale(plait_random_uniform(scope, dtype, index), 2 * M_PI);
    return plait_mul(radius, plait_cos(angle));
}

/* The logarithm of a Gamma(shape) draw, for a vector of indices. Marsaglia and Tsang's rejection
 * gives Gamma(shape + 1), and a power of a uniform brings that down. */
static plait_tensor log_gamma(plait_scope scope, plait_tensor index, double shape)
{
    const double d = shape + 2.0 / 3;
    const plait_tensor tries =
        plait_add(plait_scale(index, GAMMA_TRIES), plait_iota(scope.graph, PLAIT_I64, GAMMA_TRIES));
    const plait_tensor x = plait_random_normal(scope, PLAIT_F64, tries);
    const plait_tensor root = plait_max(affine(x, 1 / sqrt(9 * d), 1), plait_like(x, 1e-100));
    const plait_tensor log_v = plait_scale(plait_log(root), 3);
    const plait_tensor bound = plait_add(plait_scale(plait_mul(x, x), 0.5),
                                         affine(plait_sub(log_v, plait_exp(log_v)), d, d));
    const plait_tensor accepted = plait_less(log_uniform(scope, PLAIT_F64, tries), bound);
    const plait_tensor first = plait_argmax(plait_cast(accepted, PLAIT_F32), 1);
    return plait_add(plait_gather(log_v, 1, first),
                     affine(log_uniform(scope, PLAIT_F64, index), 1 / shape, log(d)));
}

plait_tensor plait_random_beta(plait_scope scope, plait_dtype dtype, plait_tensor index, double a,
                               double b)
{
    if (!accept_float_type(scope, "dtype", dtype) ||
        !accept_rank(scope, "index", index, 0, PLAIT_MAX_AXES) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "a", a, 1e-3, 1e6) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "b", b, 1e-3, 1e6))
        return poisoned(scope);
    const plait_tensor column = plait_reshape(index, PLAIT_SHAPE(-1, 1));
    const plait_tensor log_x = log_gamma(scope, column, a);
    const plait_tensor log_y = log_gamma(scope, column, b);
    const plait_tensor share = reciprocal(plait_shift(plait_exp(plait_sub(log_y, log_x)), 1));
    return plait_reshape(plait_cast(share, dtype), plait_shape_of(index));
}

plait_tensor plait_batch_shuffle(plait_scope scope, int64_t count)
{
    const plait_tensor keys = plait_random_bits(scope, plait_batch_index(scope.graph, count));
    /* The ranks of random keys are as random an order as their argsort. */
    return plait_sorted_places(plait_batch_gather(keys, 0), 0);
}
