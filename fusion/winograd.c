/* A 3 x 3 convolution by Winograd's F(4 x 4, 3 x 3), with a quarter of the multiplications. A tile
 * of 6 x 6 pixels and a filter are each evaluated at 36 points, where convolving is multiplying,
 * and 4 x 4 outputs are interpolated from the products. All four steps are matrix products of
 * views. */
#include "fusion/convolution.h"

enum { TAPS = 3, TILE = 4, POINTS = TILE + TAPS - 1, GRID = POINTS * POINTS };

/* The last point is infinity. Points near 1 and their inverses keep the rounding errors low. */
static const double points[POINTS - 1] = {0, 0.625, -0.625, 1.5, -1.5};

/* ---- The matrices, along one side. Each has a row for each point. ---- */

typedef double matrix_entry(int point, int column);

static double power_of(int point, int exponent, int highest)
{
    double power = point < POINTS - 1 || exponent == highest;
    for (int i = 0; i < exponent && point < POINTS - 1; i++)
        power *= points[point];
    return power;
}

static double output_entry(int point, int column)
{
    return power_of(point, column, TILE - 1);
}

static double filter_entry(int point, int column)
{
    double entry = power_of(point, column, TAPS - 1);
    for (int other = 0; other < POINTS - 1 && point < POINTS - 1; other++)
        entry /= other == point ? 1 : points[point] - points[other];
    return entry;
}

/* A coefficient of the polynomial whose roots are the other points. */
static double image_entry(int point, int column)
{
    double coefficients[POINTS] = {1};
    for (int other = 0; other < POINTS - 1; other++)
        for (int i = POINTS - 1; i >= 0 && other != point; i--)
            coefficients[i] = (i ? coefficients[i - 1] : 0) - points[other] * coefficients[i];
    return coefficients[column];
}

/* [GRID, size * size]: the matrix along both sides at once. */
static plait_tensor table_of(plait_tensor like, matrix_entry *entry, int size)
{
    double data[GRID * GRID];
    const plait_dtype dtype = plait_dtype_of(like);
    for (int i = 0; i < GRID * size * size; i++) {
        const int point = i / (size * size), column = i % (size * size);
        const double x =
            entry(point / POINTS, column / size) * entry(point % POINTS, column % size);
        scalar_store(dtype, data, i, scalar_of(dtype, x));
    }
    return plait_constant(like.graph, dtype, PLAIT_SHAPE(GRID, (int64_t)size * size), data);
}

/* ---- The transforms ---- */

static int64_t tiles_along(const side *s)
{
    return ceil_div(s->output, TILE);
}

/* `x` is [taps or pixels, rows, columns] in any shape; the result is [GRID, rows, columns]. */
static plait_tensor at_points(plait_tensor matrix, plait_tensor x)
{
    const int64_t columns = plait_dim(x, -1);
    x = plait_matmul(matrix, plait_reshape(x, PLAIT_SHAPE(plait_dim(matrix, 1), -1)));
    return plait_reshape(x, PLAIT_SHAPE(GRID, -1, columns));
}

static plait_tensor from_points(plait_tensor matrix, plait_tensor x)
{
    return plait_matmul(plait_transpose(matrix), plait_reshape(x, PLAIT_SHAPE(GRID, -1)));
}

/* [size, size, N, tiles down, tiles across, C]: the pixels that go with each tile of outputs. */
static plait_tensor tiles_of(const geometry *c, plait_tensor x, int64_t size)
{
    x = channels_last(x);
    for (int axis = WIDTH; axis >= HEIGHT; axis--) {
        const int64_t first = size == TILE ? 0 : -c->at[axis].padding;
        x = build_range(x, axis, first, first + (tiles_along(&c->at[axis]) - 1) * TILE + size);
        x = plait_window(x, axis, size, TILE);
    }
    return plait_permute(x, PLAIT_AXES(2, 4, 0, 1, 3, 5));
}

/* `weights` is [inputs, taps down, taps across, outputs]. */
static plait_tensor convolve(const geometry *c, const winograd_tables *t, plait_tensor x,
                             plait_tensor weights)
{
    const int64_t down = tiles_along(&c->at[HEIGHT]), across = tiles_along(&c->at[WIDTH]);
    weights = at_points(t->filters, plait_permute(in_memory(weights), PLAIT_AXES(1, 2, 0, 3)));
    x = at_points(t->images, tiles_of(c, x, POINTS));
    plait_tensor y = from_points(t->outputs, plait_matmul(x, weights));
    y = plait_reshape(y, PLAIT_SHAPE(TILE, TILE, c->count, down, across, c->outputs));
    y = plait_reshape(plait_permute(y, PLAIT_AXES(2, 3, 0, 4, 1, 5)),
                      PLAIT_SHAPE(c->count, down * TILE, across * TILE, c->outputs));
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        y = build_slice(y, axis, 0, c->at[axis].output, 1);
    return channels_first(y);
}

static plait_tensor images_gradient(geometry c, const winograd_tables *t, plait_tensor dy,
                                    plait_tensor filters)
{
    filters = channels_last(filters);
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        const side s = c.at[axis];
        c.at[axis] = (side){s.output, TAPS, s.image, 1, TAPS - 1 - s.padding, 1};
        filters = plait_flip(filters, axis);
    }
    c.outputs = c.inputs;
    return convolve(&c, t, dy, filters);
}

static plait_tensor filters_gradient(const geometry *c, const winograd_tables *t, plait_tensor x,
                                     plait_tensor dy)
{
    x = at_points(t->images_again, tiles_of(c, x, POINTS));
    dy = at_points(t->outputs, tiles_of(c, dy, TILE));
    const plait_tensor dw = from_points(t->filters, plait_matmul(plait_transpose(x), dy));
    return plait_permute(plait_reshape(dw, PLAIT_SHAPE(TAPS, TAPS, c->inputs, c->outputs)),
                         PLAIT_AXES(3, 2, 0, 1));
}

bool winograd_pays(const geometry *c, const kernel_target *target)
{
    /* What it takes to transform an element and move it through memory, in flops of a product. */
    enum { PIXEL_COST = 100, WEIGHT_COST = 60, LAUNCHES = 4 };
    const double pairs = (double)c->inputs * (double)c->outputs;
    double tiles = (double)c->count, direct = 2 * pairs * (double)c->count;
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        if (c->at[axis].filter != TAPS || c->at[axis].stride != 1)
            return false;
        tiles *= (double)tiles_along(&c->at[axis]);
        direct *= (double)c->at[axis].output * TAPS;
    }
    const double transforms =
        tiles * (double)(c->inputs + c->outputs) * PIXEL_COST + pairs * WEIGHT_COST;
    const double cost =
        GRID * (2 * tiles * pairs + transforms) + LAUNCHES * (double)target->launch_flops;
    return cost <= target->winograd * direct;
}

plait_tensor lower_winograd(node_kind kind, const geometry *c, const plait_tensor *x,
                            winograd_tables *tables)
{
    if (!tables->images.graph) {
        tables->images = table_of(x[0], image_entry, POINTS);
        tables->images_again = table_of(x[0], image_entry, POINTS);
        tables->filters = table_of(x[0], filter_entry, TAPS);
        tables->outputs = table_of(x[0], output_entry, TILE);
    }
    if (kind == NODE_CONV_GRAD_IMAGES)
        return images_gradient(*c, tables, x[0], x[1]);
    if (kind == NODE_CONV_GRAD_FILTER)
        return filters_gradient(c, tables, x[0], x[1]);
    return convolve(c, tables, x[0], plait_permute(x[1], PLAIT_AXES(1, 2, 3, 0)));
}
