#include "runtime/evaluate.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* ---- Points: a coordinate for each axis ---- */

typedef struct {
    int64_t on[PLAIT_MAX_AXES];
} point;

/* Moves to the next point in row-major order. After the last it is the origin again, and false. */
static bool advance(point *p, int rank, const int64_t *dims)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++p->on[axis] < dims[axis])
            return true;
        p->on[axis] = 0;
    }
    return false;
}

#define FOR_EACH_POINT(p, shape)                                                                   \
    for (point p = {0}, *more_##p = &(p); more_##p;                                                \
         more_##p = advance(&(p), (shape)->rank, (shape)->dims) ? more_##p : NULL)

/* NULL if the point lies outside. */
static scalar *element(evaluated x, point p)
{
    int64_t position = 0;
    for (int axis = 0; axis < x.node->rank; axis++) {
        if (p.on[axis] < 0 || p.on[axis] >= x.node->dims[axis])
            return NULL;
        position = position * x.node->dims[axis] + p.on[axis];
    }
    return &x.at[position];
}

static scalar element_or_zero(evaluated x, point p)
{
    const scalar *found = element(x, p);
    return found ? *found : (scalar){0};
}

static void clear(evaluated x)
{
    memset(x.at, 0, (size_t)node_elements(x.node) * sizeof(scalar));
}

static scalar combine(scalar_op op, const node *n, scalar a, scalar b)
{
    return op_evaluate(op, n->dtype, n->dtype, (scalar[]){a, b});
}

/* ---- Elementwise ---- */

static void generate(evaluated out)
{
    const node *n = out.node;
    for (int64_t i = 0, count = node_elements(n); i < count; i++)
        out.at[i] = n->kind == NODE_IOTA
                        ? op_evaluate(OP_CAST, PLAIT_I64, n->dtype, &(scalar){.integer = i})
                        : n->value;
}

static void map(evaluated out, const evaluated *in)
{
    const node *n = out.node;
    const int arity = op_table[n->op].arity;
    for (int64_t i = 0, count = node_elements(n); i < count; i++) {
        scalar operands[NODE_OPERANDS];
        for (int j = 0; j < arity; j++)
            operands[j] = in[j].at[i];
        out.at[i] = op_evaluate(n->op, in[arity - 1].node->dtype, n->dtype, operands);
    }
}

/* ---- Moving elements ---- */

/* Where a view's point `p` lies in its operand. */
static point viewed_point(const node *n, const node *operand, point p)
{
    point source = p;
    switch (n->kind) {
    case NODE_PERMUTE:
        for (int axis = 0; axis < n->rank; axis++)
            source.on[n->order[axis]] = p.on[axis];
        break;
    case NODE_EXPAND:
        for (int axis = 0; axis < n->rank; axis++)
            source.on[axis] = operand->dims[axis] == 1 ? 0 : p.on[axis];
        break;
    case NODE_SLICE:
        source.on[n->axis] = n->start + p.on[n->axis] * n->step;
        break;
    case NODE_PAD:
        source.on[n->axis] -= n->start;
        break;
    default: /* NODE_WINDOW */
        source.on[n->axis] = p.on[n->axis] * n->step + p.on[n->axis + 1];
        for (int64_t axis = n->axis + 1; axis < operand->rank; axis++)
            source.on[axis] = p.on[axis + 1];
    }
    return source;
}

static void view(evaluated out, evaluated x)
{
    FOR_EACH_POINT (p, out.node)
        *out.at++ = element_or_zero(x, viewed_point(out.node, x.node, p));
}

static void concat(evaluated out, evaluated a, evaluated b)
{
    const int64_t axis = out.node->axis;
    FOR_EACH_POINT (p, out.node) {
        point in_b = p;
        in_b.on[axis] -= a.node->dims[axis];
        *out.at++ = in_b.on[axis] < 0 ? element_or_zero(a, p) : element_or_zero(b, in_b);
    }
}

static void gather(evaluated out, evaluated source, evaluated indices)
{
    FOR_EACH_POINT (p, out.node) {
        point from = p;
        from.on[out.node->axis] = indices.at++->integer;
        *out.at++ = element_or_zero(source, from);
    }
}

static void scatter(evaluated out, evaluated updates, evaluated indices)
{
    clear(out);
    FOR_EACH_POINT (p, updates.node) {
        point to = p;
        to.on[out.node->axis] = indices.at++->integer;
        scalar *sum = element(out, to), update = *updates.at++;
        if (sum)
            *sum = combine(OP_ADD, out.node, *sum, update);
    }
}

/* ---- Reductions ---- */

/* Element `offset` of the group that is reduced to the result's point `p`. */
static scalar member(evaluated x, point p, point offset)
{
    for (int axis = 0; axis < x.node->rank; axis++)
        p.on[axis] += offset.on[axis];
    return element_or_zero(x, p);
}

static scalar reduce_group(const node *n, evaluated x, point p, const plait_shape *group)
{
    const bool largest = n->op == REDUCE_MAX;
    scalar total = largest ? element_or_zero(x, p) : (scalar){0};
    FOR_EACH_POINT (offset, group)
        total = combine(largest ? OP_MAX : OP_ADD, n, total, member(x, p, offset));
    if (n->op != REDUCE_DEVIATION)
        return total;

    const double mean = total.real / (double)plait_shape_count(*group);
    double squares = 0;
    FOR_EACH_POINT (offset, group) {
        const double deviation = member(x, p, offset).real - mean;
        squares += deviation * deviation;
    }
    return (scalar){.real = squares};
}

static void reduce(evaluated out, evaluated x)
{
    plait_shape group = node_shape(x.node);
    for (int axis = 0; axis < group.rank; axis++)
        if (!(out.node->axes >> axis & 1))
            group.dims[axis] = 1;
    FOR_EACH_POINT (p, out.node)
        *out.at++ = reduce_group(out.node, x, p, &group);
}

/* ---- Contractions ---- */

static double log_sum_exp(const scalar *row, int64_t count)
{
    double peak = -DBL_MAX, total = 0;
    for (int64_t j = 0; j < count; j++)
        peak = fmax(peak, row[j].real);
    for (int64_t j = 0; j < count; j++)
        total += exp(row[j].real - peak);
    return peak + log(total);
}

static void lse(evaluated out, evaluated scores)
{
    const int64_t keys = scores.node->dims[scores.node->rank - 1];
    for (int64_t row = 0, rows = node_elements(out.node); row < rows; row++)
        out.at[row].real = log_sum_exp(scores.at + row * keys, keys);
}

static void matmul(evaluated out, evaluated a, evaluated b)
{
    const bool softmax = out.node->kind == NODE_ATTENTION && out.node->op == ATTEND_SOFTMAX;
    const int rank = out.node->rank;
    const int64_t rows = node_span(out.node, 0, rank - 1), m = out.node->dims[rank - 2];
    const int64_t depth = a.node->dims[rank - 1], columns = out.node->dims[rank - 1];
    clear(out);
    for (int64_t row = 0; row < rows; row++) {
        const scalar *matrix = b.at + row / m * depth * columns;
        const scalar *left = a.at + row * depth;
        const double shift = softmax ? log_sum_exp(left, depth) : 0;
        for (int64_t k = 0; k < depth && shift != -INFINITY; k++) {
            const double weight = softmax ? exp(left[k].real - shift) : left[k].real;
            for (int64_t j = 0; j < columns; j++)
                out.at[row * columns + j].real += weight * matrix[k * columns + j].real;
        }
    }
}

/* A convolution and its two gradients run over the same triples of a pixel, a weight and a
 * response. Each adds the product of two of them to the third. */
static void meet(const node *n, scalar *pixel, scalar *weight, scalar *response)
{
    if (n->kind == NODE_CONV)
        response->real += pixel->real * weight->real;
    else if (n->kind == NODE_CONV_GRAD_IMAGES)
        pixel->real += response->real * weight->real;
    else
        weight->real += pixel->real * response->real;
}

static void convolve(evaluated out, evaluated images, evaluated filters, evaluated responses)
{
    enum { SAMPLE = 0, CHANNEL = 1, Y = 2, X = 3 };
    const node *n = out.node;
    const int64_t pixels = node_span(images.node, Y, X + 1),
                  taps = node_span(filters.node, Y, X + 1);
    const plait_shape window = PLAIT_SHAPE(1, 1, filters.node->dims[Y], filters.node->dims[X]);
    const int64_t inputs = filters.node->dims[CHANNEL]; /* of a group */
    const int64_t outputs = responses.node->dims[CHANNEL] / n->conv.groups;
    clear(out);
    FOR_EACH_POINT (r, responses.node) {
        FOR_EACH_POINT (tap, &window) {
            scalar *weight = element(filters, (point){{r.on[CHANNEL], 0, tap.on[Y], tap.on[X]}});
            point source = {{r.on[SAMPLE], r.on[CHANNEL] / outputs * inputs}};
            for (int axis = Y; axis <= X; axis++)
                source.on[axis] =
                    r.on[axis] * n->conv.stride + tap.on[axis] * n->conv.dilation - n->conv.padding;
            scalar *pixel = element(images, source);
            for (int64_t c = 0; pixel && c < inputs; c++)
                meet(n, pixel + c * pixels, weight + c * taps, responses.at);
        }
        responses.at++;
    }
}

void evaluate(evaluated out, const evaluated in[NODE_OPERANDS])
{
    switch ((node_kind)out.node->kind) {
    case NODE_CONSTANT:
    case NODE_IOTA:
        generate(out);
        break;
    case NODE_MAP:
        map(out, in);
        break;
    case NODE_RESHAPE:
    case NODE_STOP_GRADIENT:
    case NODE_CUSTOM_GRADIENT:
    case NODE_COPY:
        memcpy(out.at, in[0].at, (size_t)node_elements(out.node) * sizeof(scalar));
        break;
    case NODE_PERMUTE:
    case NODE_EXPAND:
    case NODE_SLICE:
    case NODE_PAD:
    case NODE_WINDOW:
        view(out, in[0]);
        break;
    case NODE_CONCAT:
        concat(out, in[0], in[1]);
        break;
    case NODE_REDUCE:
        reduce(out, in[0]);
        break;
    case NODE_MATMUL:
    case NODE_SCORES:
    case NODE_ATTENTION:
        matmul(out, in[0], in[1]);
        break;
    case NODE_LSE:
        lse(out, in[0]);
        break;
    case NODE_CONV:
        convolve(out, in[0], in[1], out);
        break;
    case NODE_CONV_GRAD_IMAGES:
        convolve(out, out, in[1], in[0]);
        break;
    case NODE_CONV_GRAD_FILTER:
        convolve(out, in[0], out, in[1]);
        break;
    case NODE_GATHER:
        gather(out, in[0], in[1]);
        break;
    case NODE_SCATTER:
        scatter(out, in[0], in[1]);
        break;
    case NODE_NONE:
    case NODE_INPUT:
    case NODE_STATE:
    case NODE_TABLE:
    case NODE_HOST:
    case NODE_COLLECTIVE:
    case NODE_LIST:
    case NODE_ASSIGN:
    case NODE_OUTPUT:
    case NODE_KIND_COUNT:
        break;
    }
}
