/* Resizing and adaptive pooling. Along one axis and then the other, each output is a weighted sum
 * of a few inputs, its taps. The gradient is a sum of the same kind, with the table transposed. */
#include <string.h>

#include "ops/layers/images.h"

/* Row i lists the taps of output i. */
typedef struct {
    int64_t rows, taps;
    int32_t *sources; /* -1, which gathers a zero, where a row has fewer taps */
    double *weights;
} tap_table;

/* An axis that goes from one size to another, and how. */
typedef struct resampling resampling;
struct resampling {
    int64_t from, to;
    int64_t taps; /* the most that an output has */
    void (*fill_row)(const resampling *r, int64_t output, int32_t *sources, double *weights);
    plait_resize_mode mode;
};

/* ---- The taps of one output ---- */

static double triangle(double distance)
{
    return fmax(0, 1 - fabs(distance));
}

/* Keys's cubic, with `slope` at a distance of 1. */
static double cubic(double distance, double slope)
{
    const double d = fabs(distance);
    if (d < 1)
        return ((slope + 2) * d - (slope + 3)) * d * d + 1;
    return d < 2 ? (((d - 5) * d + 8) * d - 4) * slope : 0;
}

static double scale_of(const resampling *r)
{
    return (double)r->from / (double)r->to;
}

static double centre_of(const resampling *r, int64_t output)
{
    return ((double)output + 0.5) * scale_of(r) - 0.5;
}

/* How far an antialiasing filter is stretched. */
static double widening_of(const resampling *r)
{
    return fmax(scale_of(r), 1);
}

static int radius_of(plait_resize_mode mode)
{
    return mode == PLAIT_RESIZE_BICUBIC ? 2 : 1;
}

static void nearest_row(const resampling *r, int64_t output, int32_t *sources, double *weights)
{
    sources[0] = (int32_t)(output * r->from / r->to);
    weights[0] = 1;
}

/* Past the edge, the last pixel repeats. */
static void interpolated_row(const resampling *r, int64_t output, int32_t *sources, double *weights)
{
    const double centre = centre_of(r, output);
    for (int tap = 0; tap < r->taps; tap++) {
        const double at = floor(centre) - radius_of(r->mode) + 1 + tap;
        sources[tap] = (int32_t)fmin(fmax(at, 0), (double)r->from - 1);
        weights[tap] =
            r->mode == PLAIT_RESIZE_BICUBIC ? cubic(at - centre, -0.75) : triangle(at - centre);
    }
}

/* The filter is cut off at the edge, and what is left sums to 1. */
static void antialiased_row(const resampling *r, int64_t output, int32_t *sources, double *weights)
{
    const double centre = centre_of(r, output), widening = widening_of(r);
    const int32_t first = (int32_t)fmax(floor(centre - radius_of(r->mode) * widening) + 1, 0);
    const int count = (int)fmin((double)(r->from - first), (double)r->taps);
    double total = 0;
    for (int tap = 0; tap < count; tap++) {
        const double distance = (first + tap - centre) / widening;
        weights[tap] = r->mode == PLAIT_RESIZE_BICUBIC ? cubic(distance, -0.5) : triangle(distance);
        sources[tap] = weights[tap] != 0 ? first + tap : -1;
        total += weights[tap];
    }
    for (int tap = 0; tap < count; tap++)
        weights[tap] /= total;
}

static void averaged_row(const resampling *r, int64_t output, int32_t *sources, double *weights)
{
    const int64_t first = output * r->from / r->to;
    const int64_t count = ((output + 1) * r->from + r->to - 1) / r->to - first;
    for (int64_t tap = 0; tap < count; tap++) {
        sources[tap] = (int32_t)(first + tap);
        weights[tap] = 1 / (double)count;
    }
}

/* ---- Tables ---- */

static void *allocate(plait_scope scope, size_t bytes)
{
    void *memory = plait_allocate(plait_graph_allocator(scope.graph), bytes, 0);
    if (!memory)
        plait_refuse(scope, PLAIT_E_MEMORY, "out of memory for a table of %zu bytes", bytes);
    return memory;
}

static size_t table_bytes(const tap_table *t)
{
    return (size_t)(t->rows * t->taps) * (sizeof *t->weights + sizeof *t->sources);
}

/* A table with no taps yet. It has no rows if memory runs out. */
static tap_table table_new(plait_scope scope, int64_t rows, int64_t taps)
{
    tap_table t = {.rows = rows, .taps = taps};
    if (!(t.weights = allocate(scope, table_bytes(&t))))
        return (tap_table){0};
    t.sources = (int32_t *)(t.weights + rows * taps);
    memset(t.sources, -1, (size_t)(rows * taps) * sizeof *t.sources);
    return t;
}

static tap_table forward_table(plait_scope scope, const resampling *r)
{
    const tap_table t = table_new(scope, r->to, r->taps);
    for (int64_t row = 0; row < t.rows; row++)
        r->fill_row(r, row, t.sources + row * t.taps, t.weights + row * t.taps);
    return t;
}

/* Row j lists the outputs that read input j. */
static tap_table transposed_table(plait_scope scope, const tap_table *forward, int64_t inputs)
{
    int64_t *readers = allocate(scope, (size_t)inputs * sizeof *readers), most = 1;
    if (!readers)
        return (tap_table){0};
    const int64_t entries = forward->rows * forward->taps;
    for (int64_t i = 0; i < entries; i++)
        if (forward->sources[i] >= 0 && ++readers[forward->sources[i]] > most)
            most++;
    const tap_table t = table_new(scope, inputs, most);
    for (int64_t i = 0; i < entries && t.rows; i++) {
        const int32_t input = forward->sources[i];
        if (input < 0)
            continue;
        const int64_t place = input * most + --readers[input];
        t.sources[place] = (int32_t)(i / forward->taps);
        t.weights[place] = forward->weights[i];
    }
    plait_release(plait_graph_allocator(scope.graph), readers, (size_t)inputs * sizeof *readers);
    return t;
}

/* Moves the table into x's graph: the sources, then the weights, each [rows, taps, 1]. */
static void table_to_graph(tap_table t, plait_tensor x, plait_tensor *constants)
{
    const plait_shape shape = PLAIT_SHAPE(t.rows, t.taps, 1);
    constants[0] = plait_constant(x.graph, PLAIT_I32, shape, t.sources);
    constants[1] = cast_like(plait_constant(x.graph, PLAIT_F64, shape, t.weights), x);
    if (t.rows)
        plait_release(plait_graph_allocator(x.graph), t.weights, table_bytes(&t));
}

/* ---- Resampling ---- */

/* [outer, inputs, inner] to [outer, rows, inner]. */
static plait_tensor sum_taps(plait_tensor x, const plait_tensor *table)
{
    const int64_t outer = plait_dim(x, 0), inner = plait_dim(x, 2);
    const plait_tensor taps =
        plait_gather(plait_reshape(x, PLAIT_SHAPE(outer, 1, -1, inner)), 2,
                     plait_reshape(table[0], PLAIT_SHAPE(1, plait_dim(table[0], 0), -1, 1)));
    const plait_tensor y = plait_sum(plait_mul(taps, table[1]), PLAIT_AXES(2));
    return plait_reshape(y, PLAIT_SHAPE(outer, -1, inner));
}

static void backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                     plait_tensor *dxs)
{
    (void)inputs;
    dxs[0] = sum_taps(dy, saved);
}

/* Along axis 1 or 2 of [N, H, W, C]. */
static plait_tensor resample(plait_tensor pixels, int axis, const resampling *r)
{
    if (r->from == r->to || !plait_valid(pixels))
        return pixels;
    plait_shape shape = plait_shape_of(pixels);
    shape.dims[axis] = r->to;
    const int64_t inner = axis == 1 ? shape.dims[2] * shape.dims[3] : shape.dims[3];
    const plait_tensor x = plait_reshape(pixels, PLAIT_SHAPE(-1, r->from, inner));

    const plait_scope scope = plait_scope_of(x);
    const tap_table forward = forward_table(scope, r);
    plait_gradient_rule rule = {.backward = backward, .inputs = {x}};
    plait_tensor table[2];
    table_to_graph(transposed_table(scope, &forward, r->from), x, rule.saved);
    table_to_graph(forward, x, table);
    return plait_reshape(plait_custom_gradient(sum_taps(x, table), &rule), shape);
}

static bool accept_side(plait_scope scope, const char *name, int64_t side)
{
    return accept_range(scope, PLAIT_E_IMAGE_SIZE, name, (double)side, 1, PLAIT_MAX_RESIZED_SIDE);
}

static bool accept_sides(plait_scope scope, plait_tensor images, int64_t height, int64_t width)
{
    return accept_floats(scope, "the input", images, 4, 4) &&
           accept_side(scope, "the input's height", plait_dim(images, 2)) &&
           accept_side(scope, "the input's width", plait_dim(images, 3)) &&
           accept_side(scope, "height", height) && accept_side(scope, "width", width);
}

static plait_tensor pool_along(plait_tensor pixels, int axis, int64_t size)
{
    const int64_t from = plait_dim(pixels, axis);
    if (size == 1)
        return plait_mean(pixels, PLAIT_AXES(axis));
    const int64_t taps = from / size + (from % size ? 2 : 0);
    return resample(pixels, axis, &(resampling){from, size, taps, .fill_row = averaged_row});
}

plait_tensor plait_adaptive_pool(plait_tensor images, int64_t height, int64_t width)
{
    const plait_scope scope = plait_scope_of(images);
    if (!accept_sides(scope, images, height, width))
        return poisoned(scope);
    return channels_first(pool_along(pool_along(channels_last(images), 1, height), 2, width));
}

static plait_tensor resize_along(plait_tensor pixels, int axis, int64_t size,
                                 const plait_resize_options *o)
{
    resampling r = {plait_dim(pixels, axis), size, 1, nearest_row, o->mode};
    if (o->mode != PLAIT_RESIZE_NEAREST) {
        r.taps = (int64_t)ceil(2 * radius_of(o->mode) * (o->antialias ? widening_of(&r) : 1));
        r.fill_row = o->antialias ? antialiased_row : interpolated_row;
    }
    return resample(pixels, axis, &r);
}

plait_tensor plait_resize(plait_tensor images, int64_t height, int64_t width,
                          const plait_resize_options *options)
{
    const plait_scope scope = plait_scope_of(images);
    plait_resize_options o = *PLAIT_RESIZE();
    if (!accept_options(scope, &o, options) || !accept_sides(scope, images, height, width) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "mode", o.mode, 0, PLAIT_RESIZE_NEAREST))
        return poisoned(scope);
    if (o.antialias && o.mode == PLAIT_RESIZE_NEAREST)
        return plait_refuse(scope, PLAIT_E_ARGUMENT,
                            "antialias needs the bilinear or the bicubic mode, not the nearest");
    const plait_tensor rows = resize_along(channels_last(images), 1, height, &o);
    return channels_first(resize_along(rows, 2, width, &o));
}
