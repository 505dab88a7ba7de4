/* DETR's sine positions. Unlike plait_sincos's, they span each image, whatever its size. */
#include "ops/detr/cells.h"

#include "ops/layers/transformer.h"

enum { ROWS, COLUMNS, FIRST_SIDE_AXIS = 2 };

static const double LONGEST_PERIOD = 10000, EPSILON = 1e-6;

/* One axis of the map, which has `count` cells. */
typedef struct {
    plait_tensor pixels;  /* i64 [N or 1, 1]: the image's side */
    plait_tensor present; /* bool [N or 1, count] */
    plait_tensor waves;   /* [N or 1, count, width / 2] */
} side;

/* A sine and a cosine for each rate in turn, of an angle that reaches 2 pi in the last cell used.
 */
static plait_tensor waves(plait_tensor cell, plait_tensor used, int64_t rate_count)
{
    const plait_tensor share = plait_div(plait_shift(plait_cast(cell, PLAIT_F64), 1),
                                         plait_shift(plait_cast(used, PLAIT_F64), EPSILON));
    const plait_tensor rates = plait_exp(plait_scale(plait_iota(cell.graph, PLAIT_F64, rate_count),
                                                     -log(LONGEST_PERIOD) / (double)rate_count));
    const plait_tensor angles =
        new_axis(plait_mul(new_axis(plait_scale(share, 2 * M_PI), -1), rates), -1);
    return plait_reshape(plait_concat(plait_sin(angles), plait_cos(angles), -1),
                         PLAIT_SHAPE(plait_dim(used, 0), plait_dim(cell, 0), -1));
}

/* A cell belongs to the image if its first pixel does. */
static side measure_side(plait_tensor images, plait_tensor map, plait_tensor sizes, int which,
                         int64_t width)
{
    const double canvas = (double)plait_dim(images, FIRST_SIDE_AXIS + which);
    const int64_t count = plait_dim(map, FIRST_SIDE_AXIS + which);
    const plait_tensor whole = plait_scalar(map.graph, PLAIT_I64, canvas);
    const plait_tensor pixels =
        is_given(sizes)
            ? plait_clamp(plait_cast(plait_slice(sizes, 1, which, which + 1, 1), PLAIT_I64), 1,
                          canvas)
            : plait_reshape(whole, PLAIT_SHAPE(1, 1));
    const plait_tensor used =
        plait_div(plait_shift(plait_scale(pixels, (double)count), canvas - 1), whole);
    const plait_tensor cell = plait_iota(map.graph, PLAIT_I64, count);
    return (side){pixels, plait_less(cell, used), cast_like(waves(cell, used, width / 4), map)};
}

cell_places place_cells(plait_tensor images, plait_tensor map, plait_tensor sizes, int64_t width)
{
    const side y = measure_side(images, map, sizes, ROWS, width);
    const side x = measure_side(images, map, sizes, COLUMNS, width);
    const int64_t count = plait_dim(y.pixels, 0);
    const plait_shape half = PLAIT_SHAPE(count, plait_dim(map, 2), plait_dim(map, 3), width / 2);
    const plait_tensor positions = plait_concat(plait_broadcast(new_axis(y.waves, 2), half),
                                                plait_broadcast(new_axis(x.waves, 1), half), -1);
    cell_places places = {
        plait_broadcast(plait_concat(y.pixels, x.pixels, 1), PLAIT_SHAPE(plait_dim(map, 0), 2)),
        .positions = plait_reshape(positions, PLAIT_SHAPE(count, -1, width)),
    };
    if (is_given(sizes))
        places.present = plait_flatten(plait_and(new_axis(y.present, 2), new_axis(x.present, 1)));
    return places;
}
