#include "ops/augment/images.h"

#include <inttypes.h>

bool accept_images(plait_scope scope, plait_tensor images)
{
    if (!accept_rank(scope, "images", images, 4, 4))
        return false;
    const plait_dtype stored = plait_dtype_of(images);
    if (stored != PLAIT_U8 && !is_float(stored))
        return REFUSE(scope, PLAIT_E_PRECISION, "images are %s, but must be u8, f32 or f64",
                      plait_dtype_name(stored));
    const double side =
        fmax((double)plait_dim(images, ROW_AXIS), (double)plait_dim(images, COLUMN_AXIS));
    return accept_range(scope, PLAIT_E_LIMIT, "the images' longer side", side, 1, MAX_SIDE);
}

bool accept_sides(plait_scope scope, int64_t height, int64_t width)
{
    return accept_range(scope, PLAIT_E_IMAGE_SIZE, "height", (double)height, 1, MAX_SIDE) &&
           accept_range(scope, PLAIT_E_IMAGE_SIZE, "width", (double)width, 1, MAX_SIDE);
}

bool accept_table(plait_scope scope, const char *name, plait_tensor x, int64_t rows,
                  int64_t columns)
{
    if (!accept_rank(scope, name, x, 2, 2))
        return false;
    if (plait_dtype_of(x) == PLAIT_BOOL)
        return REFUSE(scope, PLAIT_E_PRECISION, "%s is bool, but must be numbers", name);
    return (plait_dim(x, 0) == rows && plait_dim(x, 1) == columns) ||
           REFUSE(scope, PLAIT_E_SHAPE,
                  "%s is [%" PRId64 ",%" PRId64 "], but must be [%" PRId64 ",%" PRId64 "]", name,
                  plait_dim(x, 0), plait_dim(x, 1), rows, columns);
}

bool accept_each(plait_scope scope, const char *name, plait_tensor x, plait_dtype dtype,
                 int64_t rows)
{
    if (!accept_rank(scope, name, x, 0, 1) ||
        (is_float(dtype) && !accept_float_type(scope, name, plait_dtype_of(x))))
        return false;
    if (!is_float(dtype) && plait_dtype_of(x) != dtype)
        return REFUSE(scope, PLAIT_E_PRECISION, "%s is %s, but must be %s", name,
                      plait_dtype_name(plait_dtype_of(x)), plait_dtype_name(dtype));
    return rank_of(x) == 0 || plait_dim(x, 0) == rows ||
           REFUSE(scope, PLAIT_E_SHAPE,
                  "%s is [%" PRId64 "], but must be [%" PRId64 "] or a scalar", name,
                  plait_dim(x, 0), rows);
}

bool accept_step(plait_scope scope, plait_tensor images, const char *name, plait_tensor amounts)
{
    return accept_images(scope, images) &&
           accept_each(scope, name, amounts, PLAIT_F32, plait_dim(images, SAMPLE_AXIS));
}

plait_dtype working_type(plait_tensor images)
{
    return plait_dtype_of(images) == PLAIT_F64 ? PLAIT_F64 : PLAIT_F32;
}

double unit_scale(plait_tensor images)
{
    return plait_dtype_of(images) == PLAIT_U8 ? 1.0 / UINT8_MAX : 1;
}

plait_tensor plait_unit_images(plait_tensor images, plait_dtype dtype)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_images(scope, images) || !accept_float_type(scope, "dtype", dtype))
        return poisoned(scope);
    return plait_scale(plait_cast(images, dtype), unit_scale(images));
}

plait_tensor to_unit(plait_tensor images)
{
    return plait_unit_images(images, working_type(images));
}

plait_tensor per_sample(plait_tensor x)
{
    return plait_reshape(x, PLAIT_SHAPE(-1, 1, 1, 1));
}

plait_tensor column_of(plait_tensor table, int64_t position)
{
    return per_sample(pick(table, 1, position));
}

plait_tensor positions(plait_graph *graph, plait_dtype dtype, int axis, int64_t count)
{
    plait_shape shape = PLAIT_SHAPE(1, 1, 1, 1);
    shape.dims[axis] = count;
    return plait_reshape(plait_iota(graph, dtype, count), shape);
}

plait_tensor draw_for(lottery l, const char *name, int64_t count)
{
    const plait_shape shape = PLAIT_SHAPE(l.views * l.samples, count);
    return plait_random_uniform(plait_scope_child(l.scope, name), l.dtype,
                                plait_draw_index(l.scope.graph, l.views, shape));
}

/* ---- Planes ---- */

planes one_plane(plait_tensor x)
{
    return (planes){1, {x}};
}

planes split_planes(plait_tensor x)
{
    if (plait_dim(x, CHANNEL_AXIS) != COLOURS)
        return one_plane(x);
    planes p = {.count = COLOURS};
    for (int c = 0; c < COLOURS; c++)
        p.at[c] = pick(x, CHANNEL_AXIS, c);
    return p;
}

plait_tensor join_planes(planes p)
{
    plait_tensor x = p.at[0];
    for (int c = 1; c < p.count; c++)
        x = plait_concat(x, p.at[c], CHANNEL_AXIS);
    return x;
}

planes planes_where(plait_tensor wanted, planes changed, planes unchanged)
{
    for (int c = 0; c < changed.count && is_given(wanted); c++)
        changed.at[c] = plait_where(wanted, changed.at[c], unchanged.at[c]);
    return changed;
}
