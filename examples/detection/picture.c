#include "examples/detection/picture.h"

#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 4, ROWS = 2, ZOOM = 4, TILE = SIDE * ZOOM, GAP = 4 };
enum { WIDTH = COLUMNS * (TILE + GAP) - GAP, HEIGHT = ROWS * (TILE + GAP) - GAP };
enum { STROKE = 2, LETTER_WIDTH = 4 * STROKE, LABEL_HEIGHT = 7 * STROKE };
static const float LEAST_SCORE = 0.4F;

typedef struct {
    uint8_t red, green, blue;
} colour;

static const struct {
    const char *name;
    colour colour;
} classes[CLASSES] = {
    {"T-SHIRT", {255, 110, 100}}, {"TROUSERS", {90, 170, 255}}, {"PULLOVER", {110, 225, 110}},
    {"DRESS", {255, 130, 230}},   {"COAT", {255, 175, 60}},     {"SANDAL", {80, 230, 225}},
    {"SHIRT", {245, 235, 80}},    {"SNEAKER", {180, 140, 255}}, {"BAG", {215, 170, 130}},
    {"BOOT", {190, 255, 170}},
};

/* Three dots by five: an octal digit for each row, from the top. */
static int glyph(char c)
{
    static const int letters[] = {025755, 065656, 034443, 065556, 074647, 074644, 034553,
                                  055755, 072227, 011152, 055655, 044447, 057755, 065555,
                                  025552, 065644, 025563, 065655, 034216, 072222, 055557,
                                  055552, 055775, 055255, 055222, 071247};
    static const int digits[] = {075557, 026227, 071747, 071317, 055711,
                                 074717, 074757, 071222, 075757, 075717};
    if (c >= 'A' && c <= 'Z')
        return letters[c - 'A'];
    if (c >= '0' && c <= '9')
        return digits[c - '0'];
    return c == '-' ? 000700 : 0;
}

/* `tile` is a scene's top left pixel in the picture. What lies outside the scene is left out. */
static void fill(colour *tile, int left, int top, int width, int height, colour c)
{
    for (int y = top < 0 ? 0 : top; y < top + height && y < TILE; y++)
        for (int x = left < 0 ? 0 : left; x < left + width && x < TILE; x++)
            tile[y * WIDTH + x] = c;
}

static int zoomed(float coordinate)
{
    return (int)lroundf(fminf(fmaxf(coordinate, 0), SIDE) * ZOOM);
}

static void draw_box(colour *tile, const float box[4], colour c)
{
    const int left = zoomed(box[0]), width = zoomed(box[2]) - left;
    const int top = zoomed(box[1]), height = zoomed(box[3]) - top;
    fill(tile, left, top, width, STROKE, c);
    fill(tile, left, top + height - STROKE, width, STROKE, c);
    fill(tile, left, top, STROKE, height, c);
    fill(tile, left + width - STROKE, top, STROKE, height, c);
}

static void draw_label(colour *tile, const float box[4], int32_t class, float score)
{
    char text[32];
    const int length = snprintf(text, sizeof text, "%s %.0f", classes[class].name, 100.0 * score);
    const int width = length * LETTER_WIDTH + STROKE;
    const int left = (int)fmin(zoomed(box[0]), TILE - width);
    const int top = (int)fmax(zoomed(box[1]) - LABEL_HEIGHT, 0);
    fill(tile, left, top, width, LABEL_HEIGHT, classes[class].colour);
    for (int i = 0; i < length; i++)
        for (int dot = 0; dot < 15; dot++)
            if (glyph(text[i]) >> (14 - dot) & 1)
                fill(tile, left + i * LETTER_WIDTH + (1 + dot % 3) * STROKE,
                     top + (1 + dot / 3) * STROKE, STROKE, STROKE, (colour){0});
}

static bool shown(const found *f, int64_t i)
{
    return f->classes[i] >= 0 && f->classes[i] < CLASSES && f->scores[i] >= LEAST_SCORE;
}

static colour pixel_of(const scenes *batch, const found *f, int n, int x, int y)
{
    const uint8_t grey = batch->pixels[n][y][x];
    for (int64_t i = n * f->count; f->masks && i < (n + 1) * f->count; i++)
        if (shown(f, i) && f->masks[i][y][x]) {
            const colour c = classes[f->classes[i]].colour;
            return (colour){(grey + c.red) / 2, (grey + c.green) / 2, (grey + c.blue) / 2};
        }
    return (colour){grey, grey, grey};
}

static void draw_scene(colour *tile, const scenes *batch, const found *f, int n)
{
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            fill(tile, x * ZOOM, y * ZOOM, ZOOM, ZOOM, pixel_of(batch, f, n, x, y));
    /* Backwards, so that the first ends up on top. */
    for (int64_t i = (n + 1) * f->count - 1; i >= n * f->count; i--)
        if (shown(f, i)) {
            draw_box(tile, f->boxes[i], classes[f->classes[i]].colour);
            draw_label(tile, f->boxes[i], f->classes[i], f->scores[i]);
        }
}

plait_status picture_write(const char *path, const scenes *batch, const found *f)
{
    colour(*pixels)[WIDTH] = calloc(HEIGHT, sizeof *pixels);
    if (!pixels)
        return plait_fail(PLAIT_E_MEMORY, "%s: out of memory", path);
    for (int n = 0; n < ROWS * COLUMNS; n++) {
        const int left = n % COLUMNS * (TILE + GAP), top = n / COLUMNS * (TILE + GAP);
        draw_scene((colour *)pixels + (ptrdiff_t)top * WIDTH + left, batch, f, n);
    }
    png_image png = {
        .version = PNG_IMAGE_VERSION, .width = WIDTH, .height = HEIGHT, .format = PNG_FORMAT_RGB};
    const bool written = png_image_write_to_file(&png, path, false, pixels, 0, NULL);
    free(pixels);
    return written ? PLAIT_OK : plait_fail(PLAIT_E_IO, "%s: %s", path, png.message);
}
