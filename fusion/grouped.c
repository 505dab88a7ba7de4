/* Convolution with groups or dilation. Groups are the batch of a product. With one channel in each,
 * a product would have nothing to share, so the taps are multiplied and added elementwise, across
 * the channels, and whatever follows fuses with them as with any map. */
#include "fusion/convolution.h"

/* The axes of all the taps of all the outputs. */
enum { SAMPLE, DOWN, TAP_DOWN, ACROSS, TAP_ACROSS, GROUP, MEMBER };

/* Taller filters are summed by a reduction, which keeps the code short. */
enum { UNROLLED_HEIGHT = 4 };

static bool is_depthwise(const geometry *c)
{
    return c->inputs == 1;
}

static int64_t extent_of(const side *s)
{
    return (s->filter - 1) * s->dilation + 1;
}

/* A product reads each element many times, so its zeros are stored. A map tests for them. */
static plait_tensor taps_of(const geometry *c, plait_tensor x)
{
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        const side *s = &c->at[axis];
        x = build_range(x, axis, -s->padding,
                        (s->output - 1) * s->stride + extent_of(s) - s->padding);
    }
    if (!is_depthwise(c) && (c->at[HEIGHT].filter > 1 || c->at[WIDTH].filter > 1))
        x = in_memory(x);
    for (int axis = WIDTH; axis >= HEIGHT; axis--) {
        const side *s = &c->at[axis];
        x = plait_window(x, axis, extent_of(s), s->stride);
        x = build_slice(x, axis + 1, 0, s->filter, s->dilation);
    }
    plait_shape shape = plait_shape_of(x);
    shape.dims[GROUP] = c->groups;
    shape.dims[shape.rank++] = c->inputs;
    return plait_reshape(x, shape);
}

/* [groups, outputs of the batch, taps * inputs] */
static plait_tensor patches_of(const geometry *c, plait_tensor x)
{
    const int64_t row = c->at[HEIGHT].filter * c->at[WIDTH].filter * c->inputs;
    x = plait_permute(taps_of(c, x),
                      PLAIT_AXES(GROUP, SAMPLE, DOWN, ACROSS, TAP_DOWN, TAP_ACROSS, MEMBER));
    return plait_reshape(x, PLAIT_SHAPE(c->groups, -1, row));
}

static plait_tensor in_full(plait_tensor x)
{
    return plait_cast(x, widened(plait_dtype_of(x)));
}

static plait_tensor tap(plait_tensor x, int64_t down, int64_t rows, int64_t across)
{
    return build_slice(build_slice(x, TAP_DOWN, down, rows, 1), TAP_ACROSS, across, 1, 1);
}

static plait_tensor by_elements(const geometry *c, plait_tensor x, plait_tensor weights)
{
    const int64_t height = c->at[HEIGHT].filter, width = c->at[WIDTH].filter;
    const int64_t rows = height > UNROLLED_HEIGHT ? height : 1;
    weights = in_memory(plait_permute(weights, PLAIT_AXES(1, 2, 3, 0, 4)));
    weights = plait_reshape(weights, PLAIT_SHAPE(1, 1, height, 1, width, c->groups, c->outputs));
    weights = in_full(weights);
    x = in_full(taps_of(c, x));
    plait_tensor sum = {0};
    for (int64_t i = 0; i < height; i += rows)
        for (int64_t j = 0; j < width; j++) {
            const plait_tensor pixel = tap(x, i, rows, j), weight = tap(weights, i, rows, j);
            sum = i || j ? plait_fma(pixel, weight, sum) : plait_mul(pixel, weight);
        }
    return plait_sum(sum, PLAIT_AXES(TAP_DOWN));
}

static plait_tensor by_product(const geometry *c, plait_tensor x, plait_tensor weights)
{
    weights = plait_reshape(in_memory(weights), PLAIT_SHAPE(c->groups, -1, c->outputs));
    return plait_permute(build_matmul(patches_of(c, x), weights), PLAIT_AXES(1, 0, 2));
}

/* `weights` is [groups, taps down, taps across, inputs, outputs]. */
static plait_tensor convolve(const geometry *c, plait_tensor x, plait_tensor weights)
{
    const plait_tensor y = (is_depthwise(c) ? by_elements : by_product)(c, x, weights);
    return channels_first(
        plait_reshape(y, PLAIT_SHAPE(c->count, c->at[HEIGHT].output, c->at[WIDTH].output, -1)));
}

/* [groups, outputs, inputs, taps down, taps across] */
static plait_shape grouped_filters(const geometry *c)
{
    return PLAIT_SHAPE(c->groups, c->outputs, c->inputs, c->at[HEIGHT].filter, c->at[WIDTH].filter);
}

/* The convolution of the outputs' gradient, with zeros in the stride's gaps, by the filters turned
 * round. */
static plait_tensor images_gradient(geometry c, plait_tensor dy, plait_tensor filters)
{
    filters = plait_permute(plait_reshape(filters, grouped_filters(&c)), PLAIT_AXES(0, 3, 4, 1, 2));
    dy = channels_last(dy);
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        const side s = c.at[axis];
        dy = build_spread(dy, axis, s.stride);
        filters = plait_flip(filters, axis);
        c.at[axis] = (side){plait_dim(dy, axis),           s.filter,  s.image, 1,
                            extent_of(&s) - 1 - s.padding, s.dilation};
    }
    c.outputs = c.inputs;
    c.inputs = plait_dim(filters, 3);
    return convolve(&c, dy, filters);
}

static plait_tensor filters_gradient(const geometry *c, plait_tensor x, plait_tensor dy)
{
    const int64_t height = c->at[HEIGHT].filter, width = c->at[WIDTH].filter;
    plait_tensor dw;
    if (is_depthwise(c)) {
        x = plait_permute(taps_of(c, x),
                          PLAIT_AXES(SAMPLE, DOWN, ACROSS, TAP_DOWN, TAP_ACROSS, GROUP, MEMBER));
        dy = plait_reshape(dy, PLAIT_SHAPE(c->count, c->at[HEIGHT].output, c->at[WIDTH].output, 1,
                                           1, c->groups, c->outputs));
        dw = plait_sum(plait_mul(in_full(x), in_full(dy)), PLAIT_AXES(0, 1, 2));
        dw = plait_reshape(dw, PLAIT_SHAPE(height, width, c->groups, 1, c->outputs));
        dw = plait_permute(dw, PLAIT_AXES(2, 4, 3, 0, 1));
    } else {
        dy = plait_reshape(dy, PLAIT_SHAPE(-1, c->groups, c->outputs));
        dw =
            build_matmul(plait_transpose(patches_of(c, x)), plait_permute(dy, PLAIT_AXES(1, 0, 2)));
        dw = plait_reshape(dw, PLAIT_SHAPE(c->groups, height, width, c->inputs, c->outputs));
        dw = plait_permute(dw, PLAIT_AXES(0, 4, 3, 1, 2));
    }
    return plait_reshape(dw, PLAIT_SHAPE(-1, c->inputs, height, width));
}

plait_tensor lower_grouped(node_kind kind, const geometry *c, const plait_tensor *x)
{
    if (kind == NODE_CONV_GRAD_IMAGES)
        return images_gradient(*c, x[0], x[1]);
    if (kind == NODE_CONV_GRAD_FILTER)
        return filters_gradient(c, channels_last(x[0]), channels_last(x[1]));
    const plait_tensor filters = plait_reshape(x[1], grouped_filters(c));
    return convolve(c, channels_last(x[0]), plait_permute(filters, PLAIT_AXES(0, 3, 4, 2, 1)));
}
