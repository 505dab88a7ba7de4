/* Two boxes' IoU is at most that of their spans along either axis. So for it to pass a threshold,
 * each edge of one must lie in a narrow window about the same edge of the other. With edges rounded
 * to bytes, a vector tests many kept boxes at once, and an IoU is computed for the few that pass.
 * The rounding keeps order, so the test lets through every box that matters. */
#include "ops/boxes/sieve.h"

#include <string.h>

enum { LANES = 16, SHELVES = 256, AXES = 2 };

/* Far more than rounding can add to an IoU. */
static const double MARGIN = 1e-4;

typedef uint8_t lanes __attribute__((vector_size(LANES)));

sieve carve_sieve(carver *memory, int64_t count)
{
    sieve s = {.kept = carve(memory, count, sizeof *s.kept)};
    for (int i = 0; i < CORNERS; i++) /* the last vector may reach past the end */
        s.cells[i] = carve(memory, count + LANES, sizeof *s.cells[i]);
    return s;
}

/* ---- The grid ---- */

typedef struct {
    double origin[AXES], scale[AXES];
} grid;

/* It spans the centres, so that a few huge boxes do not make it coarse. */
static grid grid_over(const shortlist *list, const plait_array *boxes)
{
    double low[AXES] = {INFINITY, INFINITY}, high[AXES] = {-INFINITY, -INFINITY};
    for (int64_t i = 0; i < list->count; i++) {
        const box b = box_at(boxes, list->at[i].index);
        for (int axis = 0; axis < AXES; axis++) {
            const double centre = b.at[axis] / 2 + b.at[AXES + axis] / 2;
            low[axis] = lesser(low[axis], centre), high[axis] = greater(high[axis], centre);
        }
    }
    return (grid){{low[0], low[1]},
                  {UINT8_MAX / (high[0] - low[0]), UINT8_MAX / (high[1] - low[1])}};
}

static uint8_t cell_of(const grid *g, int axis, double x)
{
    return (uint8_t)lesser(greater((x - g->origin[axis]) * g->scale[axis], 0), UINT8_MAX);
}

/* The cells from `first` to first + `more`, in every lane. */
typedef struct {
    lanes first, more;
} window;

static window window_of(const grid *g, int axis, double low, double high)
{
    const uint8_t first = cell_of(g, axis, low), more = cell_of(g, axis, high) - first;
    return (window){(lanes){0} + first, (lanes){0} + more};
}

/* The overlap is at least `least` times this box's side, and the hull at most `most` times. */
static void find_windows(window *windows, const grid *g, const box *b, double least, double most)
{
    for (int axis = 0; axis < AXES; axis++) {
        const double start = b->at[axis], end = b->at[AXES + axis], side = end - start;
        windows[axis] = window_of(g, axis, end - most * side, end - least * side);
        windows[AXES + axis] = window_of(g, axis, start + least * side, start + most * side);
    }
}

static lanes is_within(const uint8_t *cells, window w)
{
    lanes x;
    memcpy(&x, cells, sizeof x);
    return (lanes)(x - w.first <= w.more);
}

static bool any(lanes x)
{
    uint64_t halves[2];
    memcpy(halves, &x, sizeof halves);
    return halves[0] | halves[1];
}

/* ---- Sifting ---- */

/* Where a class's kept boxes lie. Classes share a shelf only if there are very many. */
typedef struct {
    int64_t start, end;
} shelf;

static void divide_into_shelves(shelf *shelves, const shortlist *list)
{
    int64_t counts[SHELVES] = {0}, start = 0;
    for (int64_t i = 0; i < list->count; i++)
        counts[list->at[i].label % SHELVES]++;
    for (int i = 0; i < SHELVES; start += counts[i++])
        shelves[i] = (shelf){start, start};
}

typedef struct {
    const plait_array *boxes;
    double threshold;
    box box;
    int32_t label;
    window windows[CORNERS];
} newcomer;

static bool suppresses(candidate kept, const newcomer *n)
{
    const box b = box_at(n->boxes, kept.index);
    return kept.label == n->label && box_iou(&b, &n->box, n->boxes->dtype) > n->threshold;
}

static bool is_suppressed(const sieve *s, shelf own, const newcomer *n)
{
    for (int64_t first = own.start; first < own.end; first += LANES) {
        const lanes near = is_within(s->cells[X1] + first, n->windows[X1]) &
                           is_within(s->cells[Y1] + first, n->windows[Y1]) &
                           is_within(s->cells[X2] + first, n->windows[X2]) &
                           is_within(s->cells[Y2] + first, n->windows[Y2]);
        if (!any(near))
            continue;
        for (int lane = 0; lane < LANES && first + lane < own.end; lane++)
            if (near[lane] && suppresses(s->kept[first + lane], n))
                return true;
    }
    return false;
}

void sift(const sieve *s, shortlist *list, const plait_array *boxes, double threshold, int64_t most)
{
    shelf shelves[SHELVES];
    divide_into_shelves(shelves, list);
    const grid g = grid_over(list, boxes);
    const double least = threshold * (1 - MARGIN);
    newcomer n = {.boxes = boxes, .threshold = threshold};
    int64_t count = 0;
    for (int64_t i = 0; i < list->count && count < most; i++) {
        const candidate c = list->at[i];
        shelf *own = &shelves[c.label % SHELVES];
        n.box = box_at(boxes, c.index), n.label = c.label;
        find_windows(n.windows, &g, &n.box, least, 1 / least);
        if (is_suppressed(s, *own, &n))
            continue;
        for (int corner = 0; corner < CORNERS; corner++)
            s->cells[corner][own->end] = cell_of(&g, corner % AXES, n.box.at[corner]);
        s->kept[own->end++] = list->at[count++] = c;
    }
    list->count = count;
}
