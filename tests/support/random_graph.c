/* A graph is a few moves, each of which builds on the results of earlier ones. Every draw is a
 * statement of its own, since compilers evaluate arguments in different orders. */
#include "tests/support/random_graph.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "graph/op.h"
#include "tests/support/check.h"

enum { MOST_MOVES = 14, MOST_TERMS = 64, MOST_ELEMENTS = 12000, MOST_RANK = 5, MOST_GRADIENTS = 3 };

typedef struct {
    plait_tensor x;
    double bound; /* on its magnitude, roughly */
    bool exact;   /* the same to the bit on every device */
} term;

typedef struct {
    trial *t;
    rng *r;
    term terms[MOST_TERMS];
    int count;
} generator;

/* ---- Choices ---- */

static int64_t elements(plait_tensor x)
{
    return plait_shape_count(plait_shape_of(x));
}

/* Whole vectors and tiles, ragged ones, and several of either; at most `most`. */
static int64_t pick_size(generator *g, int64_t most)
{
    static const int64_t sizes[] = {1,  1,  2,  3,  4,  5,  6,  7,  8,  12,  13,
                                    16, 17, 24, 31, 32, 37, 48, 65, 70, 100, 131};
    const int64_t size = RNG_PICK(g->r, sizes);
    return size <= most ? size : rng_between(g->r, 1, max64(most, 1));
}

static plait_shape pick_shape(generator *g)
{
    plait_shape shape = {.rank = (int)rng_between(g->r, 1, 4)};
    int64_t room = MOST_ELEMENTS / 2;
    const int first = (int)rng_below(g->r, shape.rank);
    for (int i = 0; i < shape.rank; i++) {
        const bool very_long = i == 0 && rng_chance(g->r, 0.06);
        const int64_t size = very_long ? rng_between(g->r, 300, 3000) : pick_size(g, room);
        shape.dims[(first + i) % shape.rank] = size;
        room /= size;
    }
    return shape;
}

/* `shape` with some sizes set to 1, so that it broadcasts. */
static plait_shape thinned(generator *g, plait_shape shape)
{
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = rng_chance(g->r, 0.3) ? 1 : shape.dims[i];
    return shape;
}

static int pick_axis(generator *g, plait_tensor x)
{
    return (int)rng_below(g->r, plait_shape_of(x).rank);
}

static plait_axes pick_axes(generator *g, plait_tensor x)
{
    const int certain = pick_axis(g, x);
    plait_axes axes = {0};
    for (int axis = 0; axis < plait_shape_of(x).rank; axis++)
        if (axis == certain || rng_chance(g->r, 0.25))
            axes.dims[axes.rank++] = axis;
    return axes;
}

/* ---- Terms ---- */

static void add(generator *g, term a)
{
    const int rank = plait_shape_of(a.x).rank;
    if (g->count == MOST_TERMS || elements(a.x) > MOST_ELEMENTS || rank > MOST_RANK)
        return;
    if (a.bound > 4)
        a = (term){plait_scale(a.x, 2 / a.bound), 2, false};
    g->terms[g->count++] = a;
}

/* Mostly the latest, so that chains form. */
static term pick(generator *g)
{
    return g->terms[rng_chance(g->r, 0.65) ? g->count - 1 : rng_below(g->r, g->count)];
}

static term leaf(generator *g, plait_shape shape)
{
    if (rng_chance(g->r, 0.3))
        return (term){trial_state(g->t, shape), 1, false};
    return (term){trial_input(g->t, shape), 1, true};
}

/* `x` cut or padded to `shape`. */
static plait_tensor fitted(plait_tensor x, plait_shape shape)
{
    const int64_t has = elements(x), wants = plait_shape_count(shape);
    if (has != wants)
        x = plait_reshape(x, PLAIT_SHAPE(-1));
    if (has > wants)
        x = plait_slice(x, 0, 0, wants, 1);
    if (has < wants)
        x = plait_pad(x, 0, 0, wants - has);
    return plait_reshape(x, shape);
}

/* A term of this shape: an earlier one if it is as large, or a new leaf. */
static term partner(generator *g, plait_shape shape)
{
    term a = g->terms[rng_below(g->r, g->count)];
    const int64_t surplus = elements(a.x) - plait_shape_count(shape);
    if (surplus < 0 || !rng_chance(g->r, surplus ? 0.15 : 0.85))
        return leaf(g, shape);
    a.x = fitted(a.x, shape);
    return a;
}

/* Whether rounding cannot move a term across a threshold, but for a chance of about 1e-15. */
static bool steady(const generator *g, term a)
{
    return a.exact || g->t->dtype == PLAIT_F64;
}

static plait_tensor pick_condition(generator *g, plait_shape shape)
{
    const term a = partner(g, thinned(g, shape));
    if (steady(g, a))
        return plait_less(a.x, plait_like(a.x, 0.109375));
    return trial_integers(g->t, PLAIT_BOOL, plait_shape_of(a.x), 0, 1);
}

/* ---- Elementwise moves ---- */

static void start_afresh(generator *g)
{
    add(g, leaf(g, pick_shape(g)));
}

static term activated(generator *g, term a)
{
    static plait_tensor (*const bounded[])(plait_tensor) = {plait_tanh, plait_erf, plait_sin,
                                                            plait_cos};
    const plait_tensor x = a.x;
    switch (rng_below(g->r, 8)) {
    case 0:
        return (term){plait_neg(x), a.bound, a.exact};
    case 1:
        return (term){plait_shift(plait_scale(x, 0.75), 0.25), a.bound, false};
    case 2:
        return (term){plait_exp(plait_scale(x, 1 / a.bound)), 3, false};
    case 3:
        return (term){plait_log(plait_shift(plait_mul(x, x), 1)), a.bound, false};
    case 4:
    case 5: {
        const plait_tensor kinked = plait_max(x, plait_like(x, -0.109375));
        return (term){steady(g, a) ? kinked : plait_stop_gradient(kinked), a.bound, a.exact};
    }
    default:
        return (term){RNG_PICK(g->r, bounded)(x), 1, false};
    }
}

static void apply_function(generator *g)
{
    add(g, activated(g, pick(g)));
}

static void combine(generator *g)
{
    const term a = pick(g);
    const plait_shape shape = plait_shape_of(a.x);
    const term b = partner(g, rng_chance(g->r, 0.5) ? shape : thinned(g, shape));
    const double sum = a.bound + b.bound, product = a.bound * b.bound;
    switch (rng_below(g->r, 6)) {
    case 0:
        add(g, (term){plait_add(a.x, b.x), sum, false});
        break;
    case 1:
        add(g, (term){plait_sub(b.x, a.x), sum, false});
        break;
    case 2:
        add(g, (term){plait_mul(a.x, b.x), product, false});
        break;
    case 3:
        add(g, (term){plait_div(a.x, plait_shift(plait_mul(b.x, b.x), 1)), a.bound, false});
        break;
    case 4:
        add(g, (term){plait_fma(a.x, b.x, a.x), product + a.bound, false});
        break;
    default:
        add(g, (term){plait_where(pick_condition(g, shape), a.x, b.x), fmax(a.bound, b.bound),
                      a.exact && b.exact});
    }
}

/* Mixes in something that was not a float input: bytes, positions or a random draw. */
static void perturb(generator *g)
{
    const term a = pick(g);
    const plait_shape shape = thinned(g, plait_shape_of(a.x));
    const plait_tensor positions =
        plait_reshape(plait_iota(g->t->graph, PLAIT_I64, plait_shape_count(shape)), shape);
    const int64_t choice = rng_below(g->r, 3);
    plait_tensor noise;
    if (choice == 0) {
        noise = plait_random_uniform(g->t->scope, g->t->dtype, positions);
    } else {
        noise = choice == 1 ? trial_integers(g->t, PLAIT_U8, shape, 0, 7)
                            : plait_mod(positions, plait_like(positions, 7));
        noise = plait_scale(plait_cast(noise, g->t->dtype), 0.125);
    }
    add(g, (term){plait_sub(a.x, noise), a.bound + 1, false});
}

/* ---- Views ---- */

static plait_tensor reshaped(generator *g, plait_tensor x)
{
    plait_shape shape = {.rank = (int)rng_between(g->r, 1, 4)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = 1;
    int64_t rest = elements(x);
    for (int64_t factor = 2; rest > 1; factor++)
        for (; rest % factor == 0; rest /= factor)
            shape.dims[rng_below(g->r, shape.rank)] *= factor;
    return plait_reshape(x, shape);
}

static plait_tensor permuted(generator *g, plait_tensor x)
{
    plait_axes order = {.rank = plait_shape_of(x).rank};
    for (int i = 0; i < order.rank; i++) {
        const int64_t j = rng_below(g->r, i + 1);
        order.dims[i] = order.dims[j];
        order.dims[j] = i;
    }
    return plait_permute(x, order);
}

static plait_tensor expanded(generator *g, plait_tensor x)
{
    plait_shape shape = plait_shape_of(x);
    for (int i = 0; i < shape.rank; i++)
        if (shape.dims[i] == 1)
            shape.dims[i] = pick_size(g, MOST_ELEMENTS / 2 / plait_shape_count(shape));
    return plait_broadcast(x, shape);
}

static plait_tensor viewed(generator *g, plait_tensor x)
{
    const int axis = pick_axis(g, x);
    const int64_t size = plait_dim(x, axis), step = rng_between(g->r, 1, 3);
    const int64_t near = rng_below(g->r, ceil_div(size, 3)), few = rng_below(g->r, 4);
    switch (rng_below(g->r, 10)) {
    case 0:
    case 1:
        return reshaped(g, x);
    case 2:
    case 3:
        return permuted(g, x);
    case 4:
        return expanded(g, x);
    case 5:
        return plait_slice(x, axis, near, max64(size - few, near + 1), step);
    case 6:
        return plait_pad(x, axis, few, step - 1);
    case 7:
        return plait_flip(x, axis);
    case 8:
        return plait_roll(x, axis, near - few);
    default:
        return plait_window(x, axis, min64(few + 1, size), step);
    }
}

static void view(generator *g)
{
    term a = pick(g);
    for (int64_t views = rng_between(g->r, 1, 3); views > 0; views--)
        a.x = viewed(g, a.x);
    add(g, a);
}

static void concatenate(generator *g)
{
    const term a = pick(g);
    const int axis = pick_axis(g, a.x);
    plait_shape shape = plait_shape_of(a.x);
    if (rng_chance(g->r, 0.6))
        shape.dims[axis] = pick_size(g, shape.dims[axis]);
    const term b = partner(g, shape);
    add(g, (term){plait_concat(a.x, b.x, axis), fmax(a.bound, b.bound), a.exact && b.exact});
}

/* ---- Reductions ---- */

static void reduce(generator *g)
{
    const term a = pick(g);
    const plait_axes axes = pick_axes(g, a.x);
    const int64_t choice = rng_below(g->r, 4);
    if (choice == 0) {
        /* Equal elements may be computed in different ways, and then ties depend on rounding. */
        const plait_tensor top = plait_reduce_max(a.x, axes);
        add(g, (term){a.exact ? top : plait_stop_gradient(top), a.bound, a.exact});
    } else if (choice == 1) {
        add(g, (term){plait_variance(a.x, axes), a.bound * a.bound, false});
    } else {
        add(g, (term){plait_mean(a.x, axes), a.bound, false});
    }
}

/* Reductions that feed broadcasts. */
static term normalized(generator *g, term a, plait_axes axes)
{
    if (rng_chance(g->r, 0.3)) {
        const plait_tensor top = plait_stop_gradient(plait_reduce_max(a.x, axes));
        /* A sharper softmax would pass its bound, and make later steps ill-conditioned. */
        const plait_tensor powers =
            plait_exp(plait_scale(plait_sub(a.x, top), 1 / fmax(a.bound, 1)));
        return (term){plait_div(powers, plait_mean(powers, axes)), 4, false};
    }
    const plait_tensor deviation = plait_sqrt(plait_shift(plait_variance(a.x, axes), 0.5));
    return (term){plait_div(plait_sub(a.x, plait_mean(a.x, axes)), deviation), 3, false};
}

static void normalize(generator *g)
{
    const term a = pick(g);
    add(g, normalized(g, a, pick_axes(g, a.x)));
}

/* ---- Indexing by data ---- */

static plait_tensor pick_indices(generator *g, plait_shape shape, int axis, int64_t count,
                                 int64_t size)
{
    const plait_dtype dtype = rng_chance(g->r, 0.5) ? PLAIT_I32 : PLAIT_I64;
    shape = thinned(g, shape);
    shape.dims[axis] = count;
    return trial_integers(g->t, dtype, shape, -1, size);
}

static void gather(generator *g)
{
    term a = pick(g);
    const plait_shape shape = plait_shape_of(a.x);
    const int axis = pick_axis(g, a.x);
    const int64_t count = pick_size(g, 2 * shape.dims[axis]);
    const plait_tensor indices = rng_chance(g->r, 0.25)
                                     ? plait_argmax(trial_input(g->t, shape), axis)
                                     : pick_indices(g, shape, axis, count, shape.dims[axis]);
    a.x = plait_gather(a.x, axis, indices);
    add(g, a);
}

static void scatter(generator *g)
{
    const term a = pick(g);
    const int axis = pick_axis(g, a.x);
    const int64_t count = plait_dim(a.x, axis), size = pick_size(g, 2 * count);
    const plait_tensor indices = pick_indices(g, plait_shape_of(a.x), axis, count, size);
    add(g, (term){plait_scatter_add(a.x, axis, indices, size),
                  a.bound * (1 + (double)count / (double)size), false});
}

/* ---- Gradients and state ---- */

/* Of a sum of `y` with random weights, scaled so that it stays near 1. */
static void gradients_of(generator *g, plait_tensor y, const plait_tensor *xs, size_t count,
                         plait_tensor *gradients)
{
    const double weight = 1 / sqrt((double)elements(y));
    const plait_tensor weights = trial_between(g->t, plait_shape_of(y), -weight, weight);
    plait_grad(plait_mul(y, weights), xs, count, gradients);
}

static void differentiate(generator *g)
{
    plait_tensor xs[MOST_GRADIENTS], gradients[MOST_GRADIENTS];
    const size_t count = (size_t)rng_between(g->r, 1, MOST_GRADIENTS);
    for (size_t i = 0; i < count; i++)
        xs[i] = g->terms[rng_below(g->r, g->count)].x;
    gradients_of(g, pick(g).x, xs, count, gradients);
    for (size_t i = 0; i < count; i++)
        if (plait_valid(gradients[i]))
            add(g, (term){trial_keep(g->t, gradients[i]), 2, false});
}

/* Gradient descent, perhaps with momentum, and perhaps with an average that follows it. */
static void descend(generator *g, plait_tensor weights, plait_tensor gradient)
{
    if (rng_chance(g->r, 0.5)) {
        const plait_tensor velocity = trial_state(g->t, plait_shape_of(weights));
        plait_assign(velocity, plait_add(plait_scale(velocity, 0.5), gradient));
        gradient = plait_next(velocity);
    }
    plait_assign(weights, plait_sub(plait_next(weights), plait_scale(gradient, 0.25)));
    if (rng_chance(g->r, 0.5)) {
        const plait_tensor average = trial_state(g->t, plait_shape_of(weights));
        plait_assign(average, plait_scale(plait_add(average, plait_next(weights)), 0.5));
    }
}

static void train(generator *g)
{
    plait_tensor weights[MOST_GRADIENTS] = {0}, gradients[MOST_GRADIENTS];
    size_t count = 0;
    for (uint32_t i = g->t->states.count; i > 0 && count < MOST_GRADIENTS; i--)
        weights[count++] = g->t->states.at[i - 1].tensor;
    if (!count)
        return;
    gradients_of(g, g->terms[g->count - 1].x, weights, count, gradients);
    for (size_t i = 0; i < count; i++)
        if (plait_valid(gradients[i]))
            descend(g, weights[i], gradients[i]);
}

static void assign(generator *g)
{
    const term a = pick(g);
    const uint32_t states = g->t->states.count;
    const plait_tensor state = states && rng_chance(g->r, 0.7)
                                   ? g->t->states.at[rng_below(g->r, states)].tensor
                                   : trial_state(g->t, plait_shape_of(a.x));
    const plait_shape shape = plait_shape_of(state);
    plait_tensor value = rng_chance(g->r, 0.25) ? viewed(g, state) : plait_scale(a.x, 1 / a.bound);
    value = fitted(value, shape);
    if (rng_chance(g->r, 0.5))
        value = plait_scale(plait_add(plait_next(state), value), 0.5);
    if (rng_chance(g->r, 0.25))
        plait_assign_if(state, value, pick_condition(g, shape));
    else
        plait_assign(state, value);
    add(g, (term){rng_chance(g->r, 0.5) ? state : plait_next(state), 1, false});
}

/* ---- Contractions ---- */

/* New weights have random signs, so sums of `depth` products grow only with its root. */
static term weights_for(generator *g, plait_shape shape, int64_t depth)
{
    if (rng_chance(g->r, 0.7))
        return (term){trial_state(g->t, shape), sqrt((double)depth), false};
    const term w = partner(g, shape);
    return (term){w.x, w.bound * (double)depth, false};
}

/* What follows a contraction in a network, with channels along `axis`. */
static void finish_layer(generator *g, term y, int axis)
{
    if (elements(y.x) > MOST_ELEMENTS)
        return;
    if (y.bound > 3)
        y = (term){plait_scale(y.x, 3 / y.bound), 3, false};
    plait_shape channels = plait_shape_of(y.x);
    plait_axes others = {0};
    for (int i = 0; i < channels.rank; i++)
        if (i != axis) {
            channels.dims[i] = 1;
            others.dims[others.rank++] = i;
        }
    if (rng_chance(g->r, 0.4))
        y = (term){plait_add(y.x, leaf(g, channels).x), y.bound + 1, false};
    if (rng_chance(g->r, 0.3))
        y = normalized(g, y, others);
    add(g, rng_chance(g->r, 0.4) ? activated(g, y) : y);
    if (rng_chance(g->r, 0.4))
        train(g);
}

static void multiply(generator *g)
{
    term a = pick(g);
    if (plait_shape_of(a.x).rank < 2)
        a.x = plait_reshape(a.x, PLAIT_SHAPE(1, -1));
    if (rng_chance(g->r, 0.25))
        a.x = plait_transpose(a.x);
    const int64_t depth = plait_dim(a.x, -1), rows = elements(a.x) / depth;
    const int rank = plait_shape_of(a.x).rank;
    plait_shape shape = rng_chance(g->r, 0.5) ? thinned(g, plait_shape_of(a.x)) : PLAIT_SHAPE(1, 1);
    const bool transposed = rng_chance(g->r, 0.5);
    shape.dims[shape.rank - 2] = shape.dims[shape.rank - 1] = 1;
    const int64_t room = MOST_ELEMENTS / max64(rows, depth * plait_shape_count(shape));
    shape.dims[shape.rank - 2 + transposed] = depth;
    shape.dims[shape.rank - 1 - transposed] = pick_size(g, room);
    const term w = weights_for(g, shape, depth);
    const plait_tensor y = plait_matmul(a.x, transposed ? plait_transpose(w.x) : w.x);
    finish_layer(g, (term){y, a.bound * w.bound, false}, rank - 1);
}

static void convolve(generator *g)
{
    term a = pick(g);
    if (plait_shape_of(a.x).rank != 4) {
        plait_shape images = {.rank = 4};
        static const int64_t most[] = {3, 17, 13, 13};
        for (int i = 0; i < images.rank; i++)
            images.dims[i] = rng_between(g->r, 1, most[i]);
        a = partner(g, images);
    }
    const int stride = (int)rng_between(g->r, 1, 3), padding = (int)rng_below(g->r, 3);
    const int groups = rng_chance(g->r, 0.25) ? (int)min64(plait_dim(a.x, 1), 20) : 1;
    if (plait_dim(a.x, 1) % groups)
        return;
    plait_shape filters = PLAIT_SHAPE(1, plait_dim(a.x, 1) / groups, 1, 1);
    for (int i = 2; i < filters.rank; i++)
        filters.dims[i] = rng_between(g->r, 1, min64(4, plait_dim(a.x, i) + padding + padding));
    const int64_t depth = plait_shape_count(filters);
    filters.dims[0] = groups * pick_size(g, min64(20 / groups, MOST_ELEMENTS / depth));
    const term w = weights_for(g, filters, depth);
    const plait_tensor y =
        plait_conv2d(a.x, w.x, PLAIT_CONV(.stride = stride, .padding = padding, .groups = groups));
    finish_layer(g, (term){y, a.bound * w.bound, false}, 1);
}

static void attend(generator *g)
{
    term a = pick(g);
    if (plait_shape_of(a.x).rank < 2 || plait_dim(a.x, -2) > 64)
        return;
    const term keys = partner(g, plait_shape_of(a.x)), values = partner(g, plait_shape_of(a.x));
    const double scale = 2 / (a.bound * keys.bound * (double)plait_dim(a.x, -1));
    const bool causal = rng_chance(g->r, 0.5);
    a.x = plait_attention(a.x, keys.x, values.x, PLAIT_ATTENTION(.scale = scale, .causal = causal));
    finish_layer(g, (term){a.x, values.bound, false}, plait_shape_of(a.x).rank - 1);
}

/* ---- Host nodes ---- */

static plait_status reverse(const plait_host_call *call)
{
    const int64_t count = plait_shape_count(call->result.shape);
    for (int64_t i = 0; i < count; i++)
        scalar_store(call->result.dtype, call->result.data, i,
                     scalar_load(call->result.dtype, call->inputs[0].data, count - 1 - i));
    return PLAIT_OK;
}

static void visit_host(generator *g)
{
    term a = pick(g);
    a.x = plait_host(g->t->scope, &a.x, 1, plait_dtype_of(a.x), plait_shape_of(a.x),
                     PLAIT_HOST(.function = reverse));
    add(g, a);
}

/* ---- Graphs ---- */

static void keep(generator *g)
{
    trial_keep(g->t, pick(g).x);
}

trial *random_graph(uint64_t seed)
{
    static void (*const moves[])(generator *) = {
        start_afresh, apply_function, apply_function, combine,     combine,   combine, perturb,
        view,         view,           view,           concatenate, reduce,    reduce,  normalize,
        gather,       scatter,        differentiate,  train,       assign,    assign,  multiply,
        multiply,     convolve,       attend,         keep,        visit_host};
    char name[32];
    snprintf(name, sizeof name, "seed %" PRIu64, seed);
    trial *t = trial_new(name, seed % 2 ? PLAIT_F64 : PLAIT_F32, seed);
    t->floor = 1;
    generator g = {.t = t, .r = &t->rng};
    start_afresh(&g);
    for (int64_t left = rng_between(g.r, 2, MOST_MOVES); left > 0; left--)
        RNG_PICK(g.r, moves)(&g);
    trial_keep(t, g.terms[g.count - 1].x);
    if (rng_chance(g.r, 0.1))
        plait_commit_if(pick_condition(&g, PLAIT_SCALAR));
    if (plait_graph_status(t->graph) != PLAIT_OK)
        fail_with("%s: %s", t->name, plait_last_error());
    return t;
}
