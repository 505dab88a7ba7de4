#include "train/workloads/inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "train/random.h"
#include "train/ranks.h"
#include "train/support.h"
#include "train/values.h"

enum { NAME_BYTES = 32, CACHE_LINE = 64 };

struct input {
    input *previous;
    char name[NAME_BYTES];
    plait_dtype dtype;
    plait_shape shape;
    input_draw draw;
    uint64_t seed;
    void *data;
};

void inputs_expect(input_set *inputs, plait_graph *graph, const char *name, plait_dtype dtype,
                   plait_shape shape, input_draw draw)
{
    input *in = malloc(sizeof *in);
    if (!in) {
        plait_refuse(plait_scope_root(graph), PLAIT_E_MEMORY, "no memory for the input %s", name);
        return;
    }
    const uint64_t seed = ((uint64_t)ranks_own() << 32) + inputs->count++;
    *in = (input){inputs->last, "", dtype, shape, draw, seed, NULL};
    snprintf(in->name, sizeof in->name, "%s", name);
    inputs->last = in;
}

plait_tensor inputs_declare(input_set *inputs, plait_graph *graph, const char *name,
                            plait_dtype dtype, plait_shape shape, input_draw draw)
{
    inputs_expect(inputs, graph, name, dtype, shape, draw);
    return plait_input(graph, name, dtype, shape);
}

static size_t bytes_of(const input *in)
{
    return (size_t)plait_shape_count(in->shape) * plait_dtype_size(in->dtype);
}

double inputs_bytes(const input_set *inputs)
{
    double bytes = 0;
    for (const input *in = inputs->last; in; in = in->previous)
        bytes += (double)bytes_of(in);
    return bytes;
}

/* ---- Drawing ---- */

/* Nearly normal, and quick: the sum of four uniform numbers of 16 bits, standardised. */
static double normal(uint64_t bits)
{
    const uint64_t sum =
        (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48);
    return ((double)sum / 0xFFFF - 2) * sqrt(3);
}

static double row_length(uint64_t state, int64_t width)
{
    double squares = 0;
    for (int64_t i = 0; i < width; i++)
        squares += pow(normal(random_next(&state)), 2);
    return sqrt(squares);
}

static void put(const input *in, int64_t position, double value)
{
    values_put(&(values){.dtype = in->dtype, .data = in->data}, position, value);
}

static void draw_row(const input *in, uint64_t *state, int64_t first, int64_t width)
{
    double divisor = in->draw == DRAW_COSINES ? 16 : 1;
    if (in->draw == DRAW_UNIT_ROWS)
        divisor = row_length(*state, width);
    int64_t unmet = 3 * width / 4; /* of a mask's ones */
    for (int64_t i = 0; i < width; i++) {
        const uint64_t bits = random_next(state);
        if (in->draw == DRAW_PIXELS) {
            put(in, first + i, (uint8_t)bits);
        } else if (in->draw == DRAW_MASK) {
            const bool chosen = (int64_t)(bits % (uint64_t)(width - i)) < unmet;
            put(in, first + i, chosen);
            unmet -= chosen;
        } else {
            put(in, first + i, normal(bits) / divisor);
        }
    }
}

static void draw_rows(const input *in)
{
    const int64_t count = plait_shape_count(in->shape), width = in->shape.dims[in->shape.rank - 1];
    uint64_t state = in->seed;
    for (int64_t first = 0; first < count; first += width)
        draw_row(in, &state, first, width);
}

/* One of four uniform numbers in [0, 1]. */
static double quarter(uint64_t bits, int which)
{
    return (double)(bits >> 16 * which & 0xFFFF) / 0xFFFF;
}

/* Each run of boxes is one object, whose edges are moved by up to a fifth of its side. */
static void draw_boxes(const input *in)
{
    enum { RUN = 20, LEAST_SIDE = 16, MOST_SIDE = 512 };
    uint64_t state = in->seed, object = 0;
    for (int64_t i = 0; i < plait_shape_count(in->shape) / 4; i++) {
        const uint64_t fresh = random_next(&state), moves = random_next(&state);
        object = i % RUN ? object : fresh;
        for (int edge = 0; edge < 4; edge++) {
            const double centre = BOXES_SIDE * quarter(object, edge % 2);
            const double size = quarter(object, 2 + edge % 2);
            const double side = LEAST_SIDE + (MOST_SIDE - LEAST_SIDE) * size * size;
            const double reach = side * (0.3 + 0.4 * quarter(moves, edge));
            put(in, 4 * i + edge, edge < 2 ? centre - reach : centre + reach);
        }
    }
}

/* Copies of constant sizes are inlined. */
static void copy_element(void *to, size_t i, const void *from, size_t j, size_t size)
{
    if (size == 2)
        memcpy((char *)to + 2 * i, (const char *)from + 2 * j, 2);
    else if (size == 4)
        memcpy((char *)to + 4 * i, (const char *)from + 4 * j, 4);
    else
        memcpy((char *)to + size * i, (const char *)from + size * j, size);
}

static void draw_bytes(const input *in)
{
    const bool whole = in->dtype == PLAIT_U8 || in->dtype == PLAIT_I32;
    const size_t size = whole ? 1 : plait_dtype_size(in->dtype), count = bytes_of(in) / size;
    double meanings[256]; /* room for an element of any type */
    const input table = {.dtype = whole ? PLAIT_U8 : in->dtype, .data = meanings};
    for (int byte = 0; byte < 256; byte++)
        put(&table, byte, whole ? byte : (byte - 127.5) / 64);
    uint64_t state = in->seed, bits = 0;
    for (size_t i = 0; i < count; i++) {
        bits = i % 8 ? bits >> 8 : random_next(&state);
        copy_element(in->data, i, meanings, (uint8_t)bits, size);
    }
}

plait_status inputs_draw(input_set *inputs)
{
    for (input *in = inputs->last; in; in = in->previous) {
        if (posix_memalign(&in->data, CACHE_LINE, bytes_of(in)) != 0)
            return plait_fail(PLAIT_E_MEMORY, "no room for the %zu bytes of the input %s",
                              bytes_of(in), in->name);
        (in->draw == DRAW_BYTES ? draw_bytes : in->draw == DRAW_BOXES ? draw_boxes : draw_rows)(in);
    }
    return PLAIT_OK;
}

plait_status inputs_bind(const input_set *inputs, plait_plan *plan)
{
    for (const input *in = inputs->last; in; in = in->previous)
        TRY((in->draw == DRAW_PIXELS ? plait_plan_bind : plait_plan_bind_fixed)(
            plan, in->name, in->data, bytes_of(in)));
    return PLAIT_OK;
}

void inputs_free(input_set *inputs)
{
    while (inputs->last) {
        input *in = inputs->last;
        inputs->last = in->previous;
        free(in->data);
        free(in);
    }
}
