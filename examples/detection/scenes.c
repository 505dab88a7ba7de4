#include "examples/detection/scenes.h"

#include <math.h>
#include <string.h>

enum { SMALLEST = 16, LARGEST = 40 };
enum { FAINTEST_CLOTH = 16 }; /* a darker pixel of a garment's picture is its background */
enum { BRIGHTEST_SHADE = 64, NOISE = 24, ATTEMPTS = 8 };
static const double ODDS_OF_A_GARMENT = 0.65, MOST_HIDDEN = 1.0 / 3;

/* SplitMix64, as a number in [0, 1). */
static double uniform(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (double)((z ^ z >> 31) >> 11) * 0x1p-53;
}

static int below(uint64_t *state, int limit)
{
    return (int)(uniform(state) * limit);
}

/* ---- One garment, resized ---- */

typedef struct {
    int side, area;
    uint8_t pixels[LARGEST][LARGEST]; /* 0 outside the garment */
} cutout;

/* The bilinear mean of the cloth about a point, or 0 if that is mostly background. */
static uint8_t cloth_at(const uint8_t *picture, double x, double y)
{
    const int left = (int)floor(x), top = (int)floor(y);
    double cover = 0, sum = 0;
    for (int row = top; row <= top + 1; row++)
        for (int column = left; column <= left + 1; column++) {
            if (row < 0 || row >= GARMENT_SIDE || column < 0 || column >= GARMENT_SIDE)
                continue;
            const uint8_t grey = picture[row * GARMENT_SIDE + column];
            const double weight =
                grey < FAINTEST_CLOTH ? 0 : (1 - fabs(x - column)) * (1 - fabs(y - row));
            cover += weight;
            sum += weight * grey;
        }
    return cover < 0.5 ? 0 : (uint8_t)lround(sum / cover);
}

static void cut_out(const uint8_t *picture, uint64_t *random, cutout *c)
{
    c->side = (int)lround(SMALLEST * pow((double)LARGEST / SMALLEST, uniform(random)));
    c->area = 0;
    const bool mirrored = below(random, 2);
    const double step = (double)GARMENT_SIDE / c->side;
    for (int y = 0; y < c->side; y++)
        for (int x = 0; x < c->side; x++) {
            const int from = mirrored ? c->side - 1 - x : x;
            c->pixels[y][x] = cloth_at(picture, (from + 0.5) * step - 0.5, (y + 0.5) * step - 0.5);
            c->area += c->pixels[y][x] != 0;
        }
}

/* ---- One scene ---- */

typedef struct {
    uint8_t pixels[SIDE][SIDE];
    uint8_t owners[SIDE][SIDE]; /* 0 for the background, else 1 + the garment on top */
    int count;
    int spare[1 + MOST_GARMENTS]; /* by owner: how many more of its pixels may be hidden */
} canvas;

static void shade(canvas *c, uint64_t *random)
{
    const double across = uniform(random), down = uniform(random);
    const bool reversed = below(random, 2);
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) {
            const double slope = (across * x + down * y) / (2 * SIDE);
            const double grey = BRIGHTEST_SHADE * (reversed ? 1 - slope : slope);
            c->pixels[y][x] = (uint8_t)(grey + NOISE * uniform(random));
        }
}

/* False, with the canvas as it was, if that would hide too much of another garment. */
static bool lay(canvas *c, const cutout *garment, int left, int top)
{
    canvas next = *c;
    for (int y = 0; y < garment->side; y++)
        for (int x = 0; x < garment->side; x++) {
            if (!garment->pixels[y][x])
                continue;
            uint8_t *owner = &next.owners[top + y][left + x];
            if (*owner && --next.spare[*owner] < 0)
                return false;
            *owner = (uint8_t)(c->count + 1);
            next.pixels[top + y][left + x] = garment->pixels[y][x];
        }
    next.spare[++next.count] = (int)(MOST_HIDDEN * garment->area);
    *c = next;
    return true;
}

static bool lay_somewhere(canvas *c, const cutout *garment, uint64_t *random)
{
    for (int attempt = 0; attempt < ATTEMPTS && garment->area; attempt++) {
        const int left = below(random, SIDE - garment->side + 1);
        const int top = below(random, SIDE - garment->side + 1);
        if (lay(c, garment, left, top))
            return true;
    }
    return false;
}

static void outline(const canvas *c, int garment, bool mask[SIDE][SIDE], float box[4])
{
    int left = SIDE, top = SIDE, right = 0, bottom = 0;
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) {
            if (c->owners[y][x] != garment + 1)
                continue;
            mask[y][x] = true;
            left = x < left ? x : left;
            top = y < top ? y : top;
            right = x >= right ? x + 1 : right;
            bottom = y + 1;
        }
    memcpy(box, (float[]){(float)left, (float)top, (float)right, (float)bottom}, 4 * sizeof *box);
}

static void compose(const wardrobe *garments, uint64_t *random, scenes *batch, int n)
{
    canvas c = {0};
    shade(&c, random);
    for (int slot = 0; slot < MOST_GARMENTS; slot++) {
        if (uniform(random) >= ODDS_OF_A_GARMENT)
            continue;
        const size_t pick = (size_t)below(random, (int)garments->count);
        cutout garment;
        cut_out(garments->pixels + pick * GARMENT_SIDE * GARMENT_SIDE, random, &garment);
        if (lay_somewhere(&c, &garment, random))
            batch->classes[n][c.count - 1] = garments->classes[pick];
    }
    memcpy(batch->pixels[n], c.pixels, sizeof c.pixels);
    for (int g = 0; g < c.count; g++) {
        batch->present[n][g] = true;
        outline(&c, g, batch->masks[n][g], batch->boxes[n][g]);
    }
}

void scenes_compose(const wardrobe *garments, uint32_t seed, uint32_t number, scenes *batch)
{
    uint64_t random = (uint64_t)seed << 32 | number;
    memset(batch, 0, sizeof *batch);
    for (int n = 0; n < BATCH; n++)
        compose(garments, &random, batch, n);
}
