/* The operations fall into four kinds: those that move pixels, those that look a new level up in a
 * table, colour, and sharpness. Levels are computed with in f32, and fractions are dropped. */
#include "ops/augment/operations.h"

#include "ops/augment/colour.h"

enum { LEVELS = 256, WHITE = LEVELS - 1 };

#define RADIANS_PER_DEGREE 0.017453292519943295

typedef struct {
    plait_tensor levels;
    plait_tensor operation, magnitude;
} task;

static plait_tensor is(task t, plait_image_operation operation)
{
    return plait_equal(t.operation, plait_like(t.operation, operation));
}

static plait_tensor is_from_to(task t, plait_image_operation first, plait_image_operation last)
{
    return plait_and(plait_less_equal(plait_like(t.operation, first), t.operation),
                     plait_less_equal(t.operation, plait_like(t.operation, last)));
}

static plait_tensor real(plait_tensor x)
{
    return plait_cast(x, PLAIT_F32);
}

static plait_tensor only_if(plait_tensor wanted, plait_tensor x, double otherwise)
{
    return plait_where(wanted, x, plait_like(x, otherwise));
}

plait_tensor to_levels(plait_tensor images)
{
    if (plait_dtype_of(images) == PLAIT_U8)
        return images;
    return plait_cast(affine(images, WHITE, 0.5), PLAIT_U8);
}

static plait_tensor blend(task t, plait_tensor x, plait_tensor with)
{
    const plait_tensor scaled = plait_mul(x, real(plait_shift(t.magnitude, 1)));
    return plait_fma(with, real(plait_neg(t.magnitude)), scaled);
}

/* ---- Moving pixels ---- */

static plait_tensor magnitude_of(task t, plait_image_operation operation)
{
    return only_if(is(t, operation), t.magnitude, 0);
}

/* The row or column that each pixel comes from. Pixels are counted from the image's centre. */
static plait_tensor source_along(task t, int axis)
{
    const bool rows = axis == ROW_AXIS;
    const int other = rows ? COLUMN_AXIS : ROW_AXIS;
    const int64_t side = plait_dim(t.levels, axis), other_side = plait_dim(t.levels, other);
    const plait_tensor angle = plait_scale(magnitude_of(t, PLAIT_IMAGE_ROTATE), RADIANS_PER_DEGREE);
    const plait_tensor shear = magnitude_of(t, rows ? PLAIT_IMAGE_SHEAR_Y : PLAIT_IMAGE_SHEAR_X);
    const plait_tensor shift =
        magnitude_of(t, rows ? PLAIT_IMAGE_TRANSLATE_Y : PLAIT_IMAGE_TRANSLATE_X);
    const plait_tensor slant = plait_add(plait_scale(plait_sin(angle), rows ? 1 : -1), shear);
    const plait_tensor offset =
        plait_sub(affine(shear, (double)other_side / 2, (double)(side - 1) / 2),
                  cast_like(plait_cast(shift, PLAIT_I32), shift));

    plait_graph *graph = t.levels.graph;
    const plait_tensor own =
        plait_shift(positions(graph, PLAIT_F32, axis, side), (double)(1 - side) / 2);
    const plait_tensor across =
        plait_shift(positions(graph, PLAIT_F32, other, other_side), (double)(1 - other_side) / 2);
    return round_even(
        plait_fma(own, real(plait_cos(angle)), plait_fma(across, real(slant), real(offset))));
}

static plait_tensor within_side(plait_tensor place, int64_t side)
{
    return plait_and(plait_less_equal(plait_like(place, 0), place),
                     plait_less(place, plait_like(place, (double)side)));
}

static plait_tensor moved(task t, plait_tensor wanted)
{
    const plait_shape s = plait_shape_of(t.levels);
    const int64_t height = s.dims[ROW_AXIS], width = s.dims[COLUMN_AXIS];
    const plait_dtype wide = height * width > INT32_MAX ? PLAIT_I64 : PLAIT_I32;
    const plait_tensor row = source_along(t, ROW_AXIS), column = source_along(t, COLUMN_AXIS);
    const plait_tensor place =
        plait_add(plait_scale(plait_cast(row, wide), (double)width), plait_cast(column, wide));
    const plait_tensor inside = plait_and(within_side(row, height), within_side(column, width));
    return plait_gather(plait_reshape(t.levels, PLAIT_SHAPE(s.dims[0], s.dims[1], 1, -1)),
                        COLUMN_AXIS, only_if(wanted, only_if(inside, place, -1), -1));
}

/* ---- Tables, [M, C, 1, LEVELS] ---- */

static plait_tensor histogram(task t)
{
    const plait_shape s = plait_shape_of(t.levels);
    const plait_tensor level =
        plait_cast(plait_reshape(t.levels, PLAIT_SHAPE(s.dims[0], s.dims[1], 1, -1)), PLAIT_I32);
    const plait_tensor wanted = is_from_to(t, PLAIT_IMAGE_AUTOCONTRAST, PLAIT_IMAGE_EQUALIZE);
    const plait_tensor one = plait_scalar(level.graph, PLAIT_F64, 1);
    return plait_scatter_add(plait_broadcast(one, plait_shape_of(level)), COLUMN_AXIS,
                             only_if(wanted, level, -1), LEVELS);
}

static plait_tensor highest_present(plait_tensor counts, plait_tensor x)
{
    const plait_tensor present = plait_less(plait_like(counts, 0), counts);
    return plait_reduce_max(only_if(present, x, -LEVELS), PLAIT_AXES(COLUMN_AXIS));
}

static plait_tensor stretched(plait_tensor level, plait_tensor counts)
{
    const plait_tensor low = plait_neg(highest_present(counts, plait_neg(level)));
    const plait_tensor high = highest_present(counts, level);
    const plait_tensor share = plait_scale(plait_sub(high, low), 1.0 / WHITE);
    return plait_where(plait_less(low, high), plait_div(plait_sub(level, low), share), level);
}

/* Each new level gets an equal share of the pixels that lie below the brightest. */
static plait_tensor equalised(plait_tensor level, plait_tensor counts)
{
    const plait_tensor below = plait_sub(plait_cumsum(counts, COLUMN_AXIS), counts);
    const plait_tensor share =
        plait_floor(plait_div(highest_present(counts, below), plait_like(counts, WHITE)));
    const plait_tensor rounded = plait_add(below, plait_floor(plait_scale(share, 0.5)));
    return plait_where(plait_less(plait_like(share, 0), share),
                       real(plait_floor(plait_div(rounded, share))), level);
}

static plait_tensor posterised(task t, plait_tensor level)
{
    const plait_tensor bits = plait_clamp(plait_cast(t.magnitude, PLAIT_I32), 0, 8);
    const plait_tensor kept = plait_shift_right(plait_like(bits, WHITE << 8), bits);
    return real(plait_and(plait_cast(level, PLAIT_I32), kept));
}

static plait_tensor table_of(task t, plait_tensor grey)
{
    const plait_tensor level = positions(grey.graph, PLAIT_F32, COLUMN_AXIS, LEVELS);
    const plait_tensor inverse = affine(level, -1, WHITE), counts = histogram(t);
    const plait_tensor mean = plait_mean(grey, PLAIT_AXES(ROW_AXIS, COLUMN_AXIS));
    const plait_tensor bright = plait_less_equal(real(plait_scale(t.magnitude, WHITE)), level);
    const struct {
        plait_image_operation operation;
        plait_tensor table;
    } tables[] = {
        {PLAIT_IMAGE_BRIGHTNESS, blend(t, level, plait_like(level, 0))},
        {PLAIT_IMAGE_CONTRAST, blend(t, level, mean)},
        {PLAIT_IMAGE_POSTERIZE, posterised(t, level)},
        {PLAIT_IMAGE_SOLARIZE, plait_where(bright, inverse, level)},
        {PLAIT_IMAGE_AUTOCONTRAST, stretched(level, counts)},
        {PLAIT_IMAGE_EQUALIZE, equalised(level, counts)},
        {PLAIT_IMAGE_INVERT, inverse},
    };
    plait_tensor table = level;
    for (size_t i = 0; i < LENGTH_OF(tables); i++)
        table = plait_where(is(t, tables[i].operation), tables[i].table, table);
    return plait_cast(table, PLAIT_U8);
}

/* ---- Sharpness ---- */

/* bool: not on the image's border. */
static plait_tensor inner(plait_tensor x, int axis)
{
    const int64_t side = plait_dim(x, axis);
    return within_side(plait_shift(positions(x.graph, PLAIT_I32, axis, side), -1), side - 2);
}

/* Away from the mean of 3 x 3 pixels, in which the middle one counts five times. */
static plait_tensor sharpened(task t)
{
    const int64_t height = plait_dim(t.levels, ROW_AXIS), width = plait_dim(t.levels, COLUMN_AXIS);
    const plait_tensor padded = plait_pad(plait_pad(t.levels, ROW_AXIS, 1, 1), COLUMN_AXIS, 1, 1);
    const plait_tensor x = real(t.levels);
    plait_tensor sum = plait_scale(x, 4);
    for (int down = 0; down < 3; down++) {
        const plait_tensor rows = plait_slice(padded, ROW_AXIS, down, down + height, 1);
        for (int across = 0; across < 3; across++)
            sum = plait_add(sum, real(plait_slice(rows, COLUMN_AXIS, across, across + width, 1)));
    }
    const plait_tensor smooth = plait_floor(affine(sum, 1.0 / 13, 0.5));
    return plait_where(plait_and(inner(x, ROW_AXIS), inner(x, COLUMN_AXIS)),
                       plait_fma(plait_sub(x, smooth), real(t.magnitude), x), x);
}

plait_tensor apply_operation(plait_tensor levels, plait_tensor operation, plait_tensor magnitude)
{
    const task t = {levels, operation, magnitude};
    const plait_tensor moves = is_from_to(t, PLAIT_IMAGE_SHEAR_X, PLAIT_IMAGE_ROTATE);
    const plait_tensor looks_up = is_from_to(t, PLAIT_IMAGE_BRIGHTNESS, PLAIT_IMAGE_INVERT);
    const plait_tensor grey = only_if(is_from_to(t, PLAIT_IMAGE_COLOUR, PLAIT_IMAGE_CONTRAST),
                                      plait_floor(grey_of(split_planes(real(levels)))), 0);
    const plait_tensor entries =
        plait_gather(table_of(t, grey), COLUMN_AXIS, plait_cast(levels, PLAIT_I32));
    plait_tensor y = plait_where(looks_up, entries, levels);
    if (plait_dim(levels, CHANNEL_AXIS) == COLOURS)
        y = plait_where(is(t, PLAIT_IMAGE_COLOUR),
                        plait_cast(blend(t, real(levels), grey), PLAIT_U8), y);
    y = plait_where(is(t, PLAIT_IMAGE_SHARPNESS), plait_cast(sharpened(t), PLAIT_U8), y);
    return plait_where(moves, moved(t, moves), y);
}

plait_tensor plait_apply_operations(plait_tensor images, plait_tensor operations,
                                    plait_tensor magnitudes)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_step(scope, images, "magnitudes", magnitudes) ||
        !accept_each(scope, "operations", operations, PLAIT_I32, plait_dim(images, SAMPLE_AXIS)))
        return poisoned(scope);
    const plait_tensor levels = apply_operation(to_levels(images), per_sample(operations),
                                                plait_cast(per_sample(magnitudes), PLAIT_F64));
    return plait_unit_images(levels, working_type(images));
}
