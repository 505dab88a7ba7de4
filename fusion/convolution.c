/* Convolution and its gradients as implicit matrix products. The matrix of patches is a view of
 * the padded images, so it is never stored. Groups and dilation are in grouped.c. */
#include "fusion/convolution.h"

static geometry measure(const node *conv, const node *images, const node *filters,
                        const node *outputs)
{
    geometry c = {.count = images->dims[0],
                  .groups = conv->conv.groups,
                  .inputs = filters->dims[1],
                  .outputs = outputs->dims[1] / conv->conv.groups};
    /* All strides that leave the image at once are alike, and the gradient's size grows with it. */
    const int64_t padding = conv->conv.padding;
    const int64_t stride =
        min64(conv->conv.stride, max64(images->dims[2], images->dims[3]) + 2 * padding);
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        c.at[axis] = (side){images->dims[axis + 1],
                            filters->dims[axis + 1],
                            outputs->dims[axis + 1],
                            stride,
                            padding,
                            filters->dims[axis + 1] > 1 ? conv->conv.dilation : 1};
    return c;
}

/* Rows first[HEIGHT] to last[HEIGHT], likewise columns, and so many channels. Zeros outside x are
 * stored with it, so that the product needs no test for each element. */
static plait_tensor framed(plait_tensor x, const int64_t *first, const int64_t *last,
                           int64_t channels)
{
    bool padded = channels > plait_dim(x, CHANNELS);
    x = build_range(x, CHANNELS, 0, channels);
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        padded |= first[axis] < 0 || last[axis] > plait_dim(x, axis);
        x = build_range(x, axis, first[axis], last[axis]);
    }
    return padded ? in_memory(x) : x;
}

/* [N, H, W, C] as a row of height * width * C elements for each position. */
static plait_tensor patches(plait_tensor x, int64_t height, int64_t width, int64_t stride)
{
    const int64_t row = height * width * plait_dim(x, CHANNELS);
    x = plait_window(plait_window(x, WIDTH, width, stride), HEIGHT, height, stride);
    return plait_reshape(plait_permute(x, PLAIT_AXES(0, 1, 3, 2, 4, 5)), PLAIT_SHAPE(-1, row));
}

static plait_tensor image_patches(const geometry *c, plait_tensor images)
{
    int64_t first[CHANNELS], last[CHANNELS];
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        const side *s = &c->at[axis];
        first[axis] = -s->padding;
        last[axis] = first[axis] + (s->output - 1) * s->stride + s->filter;
    }
    return patches(framed(channels_last(images), first, last, c->inputs), c->at[HEIGHT].filter,
                   c->at[WIDTH].filter, c->at[HEIGHT].stride);
}

/* ---- Regions ----
 *
 * On a small image much of the work would be on padding: 31% of it for a 3 x 3 filter and 4 x 4
 * outputs. So outputs that meet the image through the same taps form a region, which is an unpadded
 * convolution of its own. For the filters' gradient it is the other way round: taps that meet the
 * image at the same outputs form a region. Either way no two regions add to one result.
 */

enum { MOST_SPANS = 3, READ_FLOPS = 32 /* what reading one element is worth */ };

typedef struct {
    int64_t output, outputs, tap, taps;
} span;

typedef struct {
    span at[CHANNELS][MOST_SPANS]; /* by axis */
    int count[CHANNELS];
} regions;

/* Gives how many spans the side has; 0 if too many, or if one would meet only padding. */
typedef int span_finder(const side *s, span *spans);

static int spans_of_taps(const side *s, span *spans)
{
    int count = 0;
    for (int64_t tap = 0; tap < s->filter; tap++) {
        const int64_t output = ceil_div(max64(s->padding - tap, 0), s->stride);
        const int64_t end = floor_div(s->image - 1 + s->padding - tap, s->stride) + 1;
        const int64_t outputs = min64(end, s->output) - output;
        if (count && spans[count - 1].output == output && spans[count - 1].outputs == outputs)
            spans[count - 1].taps++;
        else if (outputs < 1 || count == MOST_SPANS)
            return 0;
        else
            spans[count++] = (span){output, outputs, tap, 1};
    }
    return count;
}

static int spans_of_outputs(const side *s, span *spans)
{
    int count = 0;
    for (int64_t output = 0; output < s->output; count++) {
        const int64_t start = output * s->stride - s->padding, tap = max64(-start, 0);
        const int64_t taps = min64(s->filter, s->image - start) - tap;
        if (taps < 1 || count == MOST_SPANS)
            return 0;
        const int64_t last_whole = (s->image + s->padding - s->filter) / s->stride;
        spans[count] = (span){output, taps < s->filter ? 1 : last_whole + 1 - output, tap, taps};
        output += spans[count].outputs;
    }
    return count;
}

/* One region for everything, unless several save enough to pay for their launches and joining. */
static regions choose_regions(const geometry *c, const kernel_target *target,
                              span_finder *find_spans)
{
    regions parts = {0}, whole = {0};
    double all = 2.0 * (double)c->count * (double)c->inputs * (double)c->outputs, useful = all;
    /* Regions of taps each read the outputs' gradient anew. */
    double once = READ_FLOPS * (double)c->count * (double)c->outputs, reading = once;
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        const side *s = &c->at[axis];
        int64_t products = 0, outputs = 0;
        whole.at[axis][whole.count[axis]++] = (span){0, s->output, 0, s->filter};
        parts.count[axis] = find_spans(s, parts.at[axis]);
        for (int i = 0; i < parts.count[axis]; i++) {
            products += parts.at[axis][i].outputs * parts.at[axis][i].taps;
            outputs += parts.at[axis][i].outputs;
        }
        once *= (double)s->output;
        reading *= (double)outputs;
        all *= (double)s->output * (double)s->filter;
        useful *= (double)products;
    }
    const double launches = parts.count[HEIGHT] * parts.count[WIDTH];
    const double cost = launches * (double)target->launch_flops + reading - once;
    const bool pays = launches && useful <= 0.8 * all && all - useful >= cost;
    return pays ? parts : whole;
}

/* A region's own geometry, in which a negative padding skips part of the image. */
static geometry region_geometry(geometry c, const span *pair)
{
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        side *s = &c.at[axis];
        s->filter = pair[axis].taps;
        s->output = pair[axis].outputs;
        s->padding -= pair[axis].output * s->stride + pair[axis].tap;
    }
    return c;
}

/* ---- The convolution ---- */

/* `weights` is [taps down, taps across, inputs, outputs]. */
static plait_tensor region_outputs(const geometry *whole, const span *pair, plait_tensor images,
                                   plait_tensor weights)
{
    const geometry c = region_geometry(*whole, pair);
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        weights = build_slice(weights, axis - HEIGHT, pair[axis].tap, pair[axis].taps, 1);
    const plait_tensor y =
        build_matmul(image_patches(&c, images), plait_reshape(weights, PLAIT_SHAPE(-1, c.outputs)));
    return plait_reshape(y,
                         PLAIT_SHAPE(c.count, c.at[HEIGHT].output, c.at[WIDTH].output, c.outputs));
}

static plait_tensor forward(const geometry *c, const regions *r, plait_tensor images,
                            plait_tensor filters)
{
    /* The copy is a plain transposition. The order of its rows costs a product nothing. */
    const plait_tensor weights = plait_permute(
        in_memory(plait_permute(filters, PLAIT_AXES(1, 2, 3, 0))), PLAIT_AXES(1, 2, 0, 3));
    plait_tensor y = {0}, row = {0};
    for (int i = 0; i < r->count[HEIGHT]; i++) {
        for (int j = 0; j < r->count[WIDTH]; j++) {
            const span pair[] = {[HEIGHT] = r->at[HEIGHT][i], [WIDTH] = r->at[WIDTH][j]};
            const plait_tensor part = region_outputs(c, pair, images, weights);
            row = j ? plait_concat(row, part, WIDTH) : part;
        }
        y = i ? plait_concat(y, row, HEIGHT) : row;
    }
    return channels_first(y);
}

/* ---- The images' gradient ----
 *
 * Along a side, write a padded position as stride * cell + phase. It gets output cell - j through
 * filter element stride * j + phase, for each tap j that the filter has. Phases with equally many
 * taps form a class, and there are at most two. So each pair of classes is one dense product, and
 * nothing is multiplied by the zeros that a stride would put between the outputs.
 */

typedef struct {
    int64_t phase, phases, taps;
    int64_t cell, cells; /* those in which some phase of the class is inside the image */
} phase_class;

static phase_class class_of(const side *s, int64_t phase, int64_t end)
{
    const int64_t first = floor_div(s->padding - end + s->stride, s->stride);
    const int64_t last = floor_div(s->padding + s->image - 1 - phase, s->stride);
    return (phase_class){phase, end - phase, ceil_div(max64(s->filter - phase, 0), s->stride),
                         first, max64(last - first + 1, 0)};
}

static int classes_of(const side *s, phase_class *classes)
{
    const int64_t split = s->filter % s->stride;
    if (split)
        classes[0] = class_of(s, 0, split);
    classes[split != 0] = class_of(s, split, s->stride);
    return 1 + (split != 0);
}

static bool does_work(const phase_class *class)
{
    return class->taps && class->cells;
}

/* The outputs' gradient with the border that the classes need, and where that starts. */
static plait_tensor bordered(const geometry *c, plait_tensor dy, int64_t *first)
{
    int64_t last[CHANNELS];
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        phase_class classes[2];
        first[axis] = 0;
        last[axis] = c->at[axis].output;
        for (int i = classes_of(&c->at[axis], classes); i--;)
            if (does_work(&classes[i])) {
                first[axis] = min64(first[axis], classes[i].cell - classes[i].taps + 1);
                last[axis] = max64(last[axis], classes[i].cell + classes[i].cells);
            }
    }
    return framed(channels_last(dy), first, last, c->outputs);
}

/* A pair of classes' filter elements as [taps down * taps across * outputs, phases down * phases
 * across * inputs], with the taps last to first. */
static plait_tensor class_filters(const geometry *c, plait_tensor filters, const phase_class *pair)
{
    for (int axis = WIDTH; axis >= HEIGHT; axis--) {
        const phase_class *class = &pair[axis];
        const int64_t stride = c->at[axis].stride;
        const int64_t end = class->phase + (class->taps - 1) * stride + class->phases;
        filters = build_range(filters, axis + 1, class->phase, end);
        filters = plait_flip(plait_window(filters, axis + 1, class->phases, stride), axis + 1);
    }
    filters =
        in_memory(plait_permute(filters, PLAIT_AXES(0, 2, 4, 3, 5, 1))); /* each output by itself */
    return plait_reshape(plait_permute(filters, PLAIT_AXES(1, 2, 0, 3, 4, 5)),
                         PLAIT_SHAPE(pair[HEIGHT].taps * pair[WIDTH].taps * c->outputs, -1));
}

static int64_t first_cell(const side *s)
{
    return s->padding / s->stride;
}

static int64_t cell_count(const side *s)
{
    return (s->padding + s->image - 1) / s->stride - first_cell(s) + 1;
}

/* What a pair of classes gets, as [N, cells down, cells across, phases down, phases across, C]. */
static plait_tensor class_gradient(const geometry *c, plait_tensor dy, plait_tensor filters,
                                   const phase_class *pair)
{
    const phase_class *down = &pair[HEIGHT], *across = &pair[WIDTH];
    plait_shape shape = PLAIT_SHAPE(c->count, cell_count(&c->at[HEIGHT]), cell_count(&c->at[WIDTH]),
                                    down->phases, across->phases, c->inputs);
    if (!does_work(down) || !does_work(across))
        return plait_broadcast(plait_scalar(dy.graph, widened(plait_dtype_of(dy)), 0), shape);

    int64_t origin[CHANNELS];
    dy = bordered(c, dy, origin);
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        const int64_t cell = pair[axis].cell - origin[axis];
        dy = build_range(dy, axis, cell - pair[axis].taps + 1, cell + pair[axis].cells);
        shape.dims[axis] = pair[axis].cells;
    }
    plait_tensor dx = plait_reshape(
        build_matmul(patches(dy, down->taps, across->taps, 1), class_filters(c, filters, pair)),
        shape);
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        const int64_t first = first_cell(&c->at[axis]) - pair[axis].cell;
        dx = build_range(dx, axis, first, first + cell_count(&c->at[axis]));
    }
    return dx;
}

static plait_tensor images_gradient(const geometry *c, plait_tensor dy, plait_tensor filters)
{
    enum { PHASES_DOWN = 3, PHASES_ACROSS = 4 };
    phase_class down[2], across[2];
    const int rows = classes_of(&c->at[HEIGHT], down), columns = classes_of(&c->at[WIDTH], across);
    plait_tensor dx = {0}, row = {0};
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++) {
            const phase_class pair[] = {[HEIGHT] = down[i], [WIDTH] = across[j]};
            const plait_tensor part = class_gradient(c, dy, filters, pair);
            row = j ? plait_concat(row, part, PHASES_ACROSS) : part;
        }
        dx = i ? plait_concat(dx, row, PHASES_DOWN) : row;
    }
    const int64_t stride = c->at[HEIGHT].stride;
    dx = plait_reshape(plait_permute(dx, PLAIT_AXES(0, 1, PHASES_DOWN, 2, PHASES_ACROSS, 5)),
                       PLAIT_SHAPE(c->count, cell_count(&c->at[HEIGHT]) * stride, -1, c->inputs));
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        dx = build_slice(dx, axis, c->at[axis].padding % stride, c->at[axis].image, 1);
    return channels_first(dx);
}

/* ---- The filters' gradient ---- */

/* The outputs' gradient, read from inside its border, so that it is stored only once. */
static plait_tensor inside_border(const geometry *c, plait_tensor dy)
{
    int64_t origin[CHANNELS];
    dy = bordered(c, dy, origin);
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        dy = build_slice(dy, axis, -origin[axis], c->at[axis].output, 1);
    return dy;
}

/* A region's share, as [taps down, taps across, inputs, outputs]. */
static plait_tensor region_gradient(const geometry *whole, const span *pair, plait_tensor images,
                                    plait_tensor dy)
{
    const geometry c = region_geometry(*whole, pair);
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        dy = build_slice(dy, axis, pair[axis].output, pair[axis].outputs, 1);
    const plait_tensor dw = build_matmul(plait_transpose(image_patches(&c, images)),
                                         plait_reshape(dy, PLAIT_SHAPE(-1, c.outputs)));
    return plait_reshape(dw, PLAIT_SHAPE(pair[HEIGHT].taps, pair[WIDTH].taps, c.inputs, c.outputs));
}

static plait_tensor filters_gradient(const geometry *c, const regions *r, plait_tensor images,
                                     plait_tensor dy, bool has_border)
{
    plait_tensor dw = {0}, row = {0};
    const int64_t origin[CHANNELS] = {0};
    const int64_t end[] = {[HEIGHT] = c->at[HEIGHT].output, [WIDTH] = c->at[WIDTH].output};
    dy = has_border ? inside_border(c, dy) : framed(channels_last(dy), origin, end, c->outputs);
    for (int i = 0; i < r->count[HEIGHT]; i++) {
        for (int j = 0; j < r->count[WIDTH]; j++) {
            const span pair[] = {[HEIGHT] = r->at[HEIGHT][i], [WIDTH] = r->at[WIDTH][j]};
            const plait_tensor part = region_gradient(c, pair, images, dy);
            row = j ? plait_concat(row, part, 1) : part;
        }
        dw = i ? plait_concat(dw, row, 0) : row;
    }
    /* The regions are joined in their own order, so that only one tensor is then transposed. */
    return plait_permute(in_memory(dw), PLAIT_AXES(3, 2, 0, 1));
}

/* ---- The pass ---- */

typedef struct {
    const plait_graph *from;
    const kernel_target *target;
    bool *passed_back; /* for each node: an images' gradient is computed from it */
    winograd_tables tables[PLAIT_F64 + 1];
} lowering;

static plait_tensor lower_dense(const lowering *l, const node *old, const geometry *c,
                                const plait_tensor *x)
{
    const plait_tensor filters =
        old->kind == NODE_CONV_GRAD_FILTER
            ? (plait_tensor){0}
            : build_range(build_range(x[1], 0, 0, c->outputs), 1, 0, c->inputs);
    if (old->kind == NODE_CONV_GRAD_IMAGES)
        return images_gradient(c, x[0], filters);
    const regions r =
        choose_regions(c, l->target, old->kind == NODE_CONV ? spans_of_outputs : spans_of_taps);
    if (old->kind == NODE_CONV)
        return forward(c, &r, x[0], filters);
    return filters_gradient(c, &r, x[0], x[1], l->passed_back[old->in[1]]);
}

/* Channels of zeros make a pixel a whole number of loads, or for a colour image half of one. */
static plait_tensor lower_aligned(const lowering *l, const node *old, geometry c,
                                  const plait_tensor *x)
{
    const int64_t run = operand_run(plait_dtype_of(x[0]));
    c.inputs = round_up(c.inputs, 2 * c.inputs <= run ? run / 2 : run);
    c.outputs = round_up(c.outputs, run);
    const plait_tensor y = lower_dense(l, old, &c, x);
    return build_range(build_range(y, 0, 0, old->dims[0]), 1, 0, old->dims[1]);
}

static plait_tensor lower(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    lowering *l = context;
    const node *a = graph_node(l->from, old->in[0]), *b = graph_node(l->from, old->in[1]);
    if (old->kind < NODE_CONV || old->kind > NODE_CONV_GRAD_FILTER)
        return graph_keep(to, old, x);
    const geometry c = old->kind == NODE_CONV               ? measure(old, a, b, old)
                       : old->kind == NODE_CONV_GRAD_IMAGES ? measure(old, old, b, a)
                                                            : measure(old, a, old, b);
    if (c.groups > 1 || c.at[HEIGHT].dilation > 1 || c.at[WIDTH].dilation > 1)
        return lower_grouped(old->kind, &c, x);
    if (takes_narrow(l->target, a->dtype))
        return lower_aligned(l, old, c, x);
    if (!is_narrow(a->dtype) && winograd_pays(&c, l->target))
        return lower_winograd(old->kind, &c, x, &l->tables[old->dtype]);
    return lower_dense(l, old, &c, x);
}

plait_graph *lower_convolutions(arena *scratch, const plait_graph *g, const kernel_target *target)
{
    lowering l = {g, target, .passed_back = ARENA_NEW(scratch, bool, g->nodes.count)};
    for (node_id id = 1; id < g->nodes.count; id++)
        if (graph_node(g, id)->kind == NODE_CONV_GRAD_IMAGES)
            l.passed_back[graph_node(g, id)->in[0]] = true;
    return graph_rewrite(g, lower, &l);
}
