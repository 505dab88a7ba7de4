/* Every draw is a statement of its own, since compilers evaluate arguments in different orders. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "tests/support/random_graph.h"

enum { MOST_WORK = 1 << 23, MOST_ELEMENTS = 1 << 17 };

/* Near the sizes of vectors, panels, bands and tiles, or anything; at most `most`. */
static int64_t pick_side(rng *r, int64_t most)
{
    static const int64_t sides[] = {1, 6, 8, 16, 32, 48, 64, 96, 128, 256, 512, 1024, 2048};
    int64_t side = RNG_PICK(r, sides);
    side += rng_chance(r, 0.5) ? rng_between(r, -1, 3) : 0;
    most = max64(most, 1);
    return side >= 1 && side <= most ? side : rng_between(r, 1, most);
}

/* [batch, rows, columns], in one of the ways that an operand can lie in memory. */
static plait_tensor operand(trial *t, int64_t batch, int64_t rows, int64_t columns)
{
    if (rng_chance(&t->rng, 0.35))
        return plait_transpose(operand(t, batch, columns, rows));
    const int64_t way = rng_below(&t->rng, 10);
    if (way == 0)
        return plait_slice(trial_input(t, PLAIT_SHAPE(batch, rows, 2 * columns + 1)), 2, 1,
                           2 * columns + 1, 2);
    if (way == 1 && columns > 3)
        return plait_pad(trial_input(t, PLAIT_SHAPE(batch, rows, columns - 3)), 2, 1, 2);
    if (way == 2)
        return plait_window(trial_input(t, PLAIT_SHAPE(batch, rows + columns - 1)), 1, columns, 1);
    if (way == 3)
        return plait_permute(trial_input(t, PLAIT_SHAPE(rows, batch, columns)),
                             PLAIT_AXES(1, 0, 2));
    const plait_tensor x = trial_input(t, PLAIT_SHAPE(batch, rows, columns));
    return way == 4 ? plait_flip(x, 2) : way == 5 ? plait_abs(x) : x;
}

static void finish(trial *t, plait_tensor y)
{
    const int64_t m = plait_dim(y, 1), columns = plait_dim(y, 2), way = rng_below(&t->rng, 4);
    if (way == 0) {
        const plait_tensor w = trial_state(t, plait_shape_of(y));
        plait_assign(w, plait_sub(w, y));
    } else if (way == 1) {
        int64_t rows = rng_between(&t->rng, 1, m);
        while (m % rows)
            rows++;
        y = plait_reshape(y, PLAIT_SHAPE(-1, rows, columns));
        trial_keep(t, plait_sub(y, trial_keep(t, plait_mean(y, PLAIT_AXES(1)))));
    } else {
        trial_keep(t, way == 2 ? y : plait_add(y, trial_input(t, PLAIT_SHAPE(columns))));
    }
}

trial *random_product(uint64_t seed)
{
    char name[32];
    snprintf(name, sizeof name, "product %" PRIu64, seed);
    trial *t = trial_new(name, seed % 4 == 3 ? PLAIT_F64 : PLAIT_F32, seed);
    t->floor = 1;
    const int64_t batch = rng_chance(&t->rng, 0.75) ? 1 : rng_between(&t->rng, 2, 3);
    const int64_t room = MOST_ELEMENTS / batch, first = pick_side(&t->rng, room / 16);
    const int64_t second = pick_side(&t->rng, min64(room / first, room / 16));
    const int64_t most = min64(room / max64(first, second), MOST_WORK / (batch * first * second));
    const int64_t sides[] = {first, second, pick_side(&t->rng, min64(most, room / 16))};
    const int64_t m = sides[seed % 3], k = sides[(seed + 1) % 3], n = sides[(seed + 2) % 3];
    const plait_tensor a = operand(t, batch, m, k), b = operand(t, batch, k, n);
    finish(t, plait_scale(plait_matmul(a, b), 1 / sqrt((double)k)));
    return t;
}

/* Something that broadcasts to [batch, queries, keys]. */
static plait_shape over_scores(rng *r, int64_t batch, int64_t queries, int64_t keys)
{
    plait_shape shape = PLAIT_SHAPE(batch, queries, keys);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = rng_chance(r, 0.35) ? 1 : shape.dims[axis];
    return shape;
}

trial *random_attention(uint64_t seed)
{
    enum { ATTENTION_WORK = MOST_WORK / 32 };
    char name[32];
    snprintf(name, sizeof name, "attention %" PRIu64, seed);
    trial *t = trial_new(name, seed % 4 == 3 ? PLAIT_F64 : PLAIT_F32, seed);
    t->floor = 1;
    const int64_t batch = rng_chance(&t->rng, 0.6) ? 1 : rng_between(&t->rng, 2, 3);
    int64_t sides[3], room = ATTENTION_WORK / batch;
    for (int i = 0; i < 3; i++)
        room /= sides[(seed + (uint64_t)i) % 3] = pick_side(&t->rng, min64(room, i ? 130 : 2100));
    const int64_t queries = sides[0], keys = sides[1], depth = sides[2];
    const int64_t width = pick_side(&t->rng, min64(depth * room, 600));
    const plait_tensor q = operand(t, batch, queries, depth), k = operand(t, batch, keys, depth);

    plait_attention_options o = *PLAIT_ATTENTION(.scale = 0);
    o.causal = rng_chance(&t->rng, 0.25);
    if (rng_chance(&t->rng, 0.4))
        o.bias = trial_input(t, over_scores(&t->rng, batch, queries, keys));
    const bool gives_lse = rng_chance(&t->rng, 0.3);
    if (!gives_lse && rng_chance(&t->rng, 0.4))
        o.mask = trial_integers(t, PLAIT_BOOL, over_scores(&t->rng, batch, queries, keys), 0, 1);
    if (gives_lse)
        trial_keep(t, plait_attention_lse(q, k, &o));
    else
        trial_keep(t, plait_tanh(plait_attention(q, k, operand(t, batch, keys, width), &o)));
    if (rng_chance(&t->rng, 0.8))
        trial_keep_gradients(t);
    return t;
}
