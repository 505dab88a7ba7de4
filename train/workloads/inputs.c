#include "train/workloads/inputs.h"

#include <math.h>
#include <stdlib.h>

#include "train/random.h"
#include "train/support.h"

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
    *in = (input){inputs->last, "", dtype, shape, draw, inputs->count++, NULL};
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
    if (in->dtype == PLAIT_U8)
        ((uint8_t *)in->data)[position] = (uint8_t)value;
    else if (in->dtype == PLAIT_F32)
        ((float *)in->data)[position] = (float)value;
    else
        ((double *)in->data)[position] = value;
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

plait_status inputs_draw(input_set *inputs)
{
    for (input *in = inputs->last; in; in = in->previous) {
        if (posix_memalign(&in->data, CACHE_LINE, bytes_of(in)) != 0)
            return plait_fail(PLAIT_E_MEMORY, "no room for the %zu bytes of the input %s",
                              bytes_of(in), in->name);
        const int64_t count = plait_shape_count(in->shape);
        const int64_t width = in->shape.dims[in->shape.rank - 1];
        uint64_t state = in->seed;
        for (int64_t first = 0; first < count; first += width)
            draw_row(in, &state, first, width);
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
