/* COCO's average precision. */
#include <inttypes.h>
#include <stdlib.h>

#include "ops/boxes/host.h"

enum { RECALLS = 101 };

/* A true object or a detection. Sorted, a class is its true objects and then its detections. */
typedef struct {
    int32_t label;
    float score; /* infinity for a true object */
    int64_t slot;
} entry;

typedef struct {
    plait_objects found, truth;
    plait_average_precision_options options;
    entry *entries;
    int64_t count;
    bool *taken; /* by true slot */
} tally;

static box box_of(const plait_objects *set, int64_t slot)
{
    return box_at(&(plait_array){.data = (void *)set->boxes, .dtype = PLAIT_F32}, slot);
}

static bool is_crowd(const tally *t, int64_t true_slot)
{
    return t->truth.crowds && t->truth.crowds[true_slot];
}

/* ---- Matching ---- */

/* With a crowd, it is the share of the detection that lies inside. */
static double overlap(const tally *t, int64_t slot, int64_t true_slot)
{
    if (t->options.overlaps)
        return t->options.overlaps[slot * t->truth.slots + true_slot % t->truth.slots];
    const box a = box_of(&t->found, slot), b = box_of(&t->truth, true_slot);
    if (!is_crowd(t, true_slot))
        return box_iou(&a, &b, PLAIT_F64);
    const double shared = shared_area(&a, &b, PLAIT_F64);
    return shared > 0 ? shared / box_area(&a, PLAIT_F64) : 0;
}

typedef enum { WRONG, RIGHT, IN_A_CROWD } verdict;

/* A detection takes the free object that it overlaps most, and the last of equals. */
static verdict judge(const tally *t, entry detection)
{
    const double threshold =
        t->options.overlaps ? rounded(t->options.iou, PLAIT_F32) : t->options.iou;
    const int64_t first = detection.slot / t->found.slots * t->truth.slots;
    int64_t best = -1;
    double most = threshold;
    bool in_a_crowd = false;
    for (int64_t slot = first; slot < first + t->truth.slots; slot++) {
        if (t->truth.classes[slot] != detection.label || t->taken[slot])
            continue;
        const double share = overlap(t, detection.slot, slot);
        if (is_crowd(t, slot))
            in_a_crowd |= share >= threshold;
        else if (share >= most)
            most = share, best = slot;
    }
    if (best < 0)
        return in_a_crowd ? IN_A_CROWD : WRONG;
    t->taken[best] = true;
    return RIGHT;
}

static double class_precision(const tally *t, const entry *detections, int64_t count,
                              int64_t objects)
{
    double best[RECALLS] = {0}; /* the precisions between this recall and the next */
    int64_t right = 0, counted = 0;
    int level = 0;
    for (int64_t i = 0; i < count; i++) {
        const verdict v = judge(t, detections[i]);
        counted += v != IN_A_CROWD;
        if (v != RIGHT)
            continue;
        right++;
        /* The levels are rounded as in COCO's own code, where 35 * 0.01 is above 7 / 20. */
        while (level + 1 < RECALLS && (level + 1) * 0.01 <= (double)right / (double)objects)
            level++;
        best[level] = greater(best[level], (double)right / (double)counted);
    }
    double sum = 0, envelope = 0;
    for (level = RECALLS - 1; level >= 0; level--)
        sum += envelope = greater(envelope, best[level]);
    return sum / RECALLS;
}

static int compare_entries(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    if (a->label != b->label)
        return a->label < b->label ? -1 : 1;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->slot > b->slot) - (a->slot < b->slot);
}

static plait_status mean_precision(const tally *t, double *precision)
{
    qsort(t->entries, (size_t)t->count, sizeof *t->entries, compare_entries);
    double sum = 0;
    int64_t classes = 0;
    for (int64_t first = 0, end = 0; first < t->count; first = end) {
        int64_t objects = 0;
        for (; end < t->count && t->entries[end].label == t->entries[first].label; end++)
            objects += isinf(t->entries[end].score) != 0;
        if (objects) {
            sum += class_precision(t, t->entries + first + objects, end - first - objects, objects);
            classes++;
        }
    }
    if (!classes)
        return plait_fail(PLAIT_E_EMPTY, "there is no true object to find");
    *precision = sum / (double)classes;
    return PLAIT_OK;
}

/* ---- Reading the sets ---- */

static plait_status check_detection(const tally *t, int64_t slot)
{
    const int64_t image = slot / t->found.slots, first = image * t->truth.slots;
    const char *fault = isfinite(t->found.scores[slot]) ? NULL : "a score";
    for (int64_t i = first; t->options.overlaps && i < first + t->truth.slots; i++)
        if (t->truth.classes[i] == t->found.classes[slot] && !isfinite(overlap(t, slot, i)))
            fault = "an overlap";
    return fault
               ? plait_fail(PLAIT_E_NON_FINITE,
                            "detection %" PRId64 " of image %" PRId64 " has %s that is not finite",
                            slot % t->found.slots, image, fault)
               : PLAIT_OK;
}

static plait_status enter(tally *t, const plait_objects *set)
{
    const bool found = set == &t->found;
    for (int64_t slot = 0; slot < set->images * set->slots; slot++) {
        const int32_t label = set->classes[slot];
        if (label < 0 || (t->options.only_class >= 0 && label != t->options.only_class))
            continue;
        plait_status status = found ? check_detection(t, slot) : PLAIT_OK;
        if (!status && !t->options.overlaps) {
            const box b = box_of(set, slot);
            status = check_box(&b, found ? "detection" : "true box", slot / set->slots,
                               slot % set->slots);
        }
        if (status)
            return status;
        if (found || !is_crowd(t, slot))
            t->entries[t->count++] = (entry){label, found ? set->scores[slot] : INFINITY, slot};
    }
    return PLAIT_OK;
}

static plait_status check_set(const char *name, const plait_objects *set, bool boxes, bool scores)
{
    if (set->images < 0 || set->slots < 0)
        return plait_fail(PLAIT_E_SHAPE, "%s has a negative count", name);
    const double count = (double)set->images * (double)set->slots;
    if (count > (double)PLAIT_MAX_ELEMENTS)
        return plait_fail(PLAIT_E_LIMIT, "%s has %g slots, but may have at most %" PRId64, name,
                          count, PLAIT_MAX_ELEMENTS);
    const char *missing = !set->classes            ? "classes"
                          : boxes && !set->boxes   ? "boxes"
                          : scores && !set->scores ? "scores"
                                                   : NULL;
    return count > 0 && missing ? plait_fail(PLAIT_E_ARGUMENT, "%s has no %s", name, missing)
                                : PLAIT_OK;
}

static plait_status check_call(const tally *t, const double *precision)
{
    const plait_average_precision_options *o = &t->options;
    if (!precision)
        return plait_fail(PLAIT_E_ARGUMENT, "precision is NULL");
    if (!(o->iou >= 0 && o->iou <= 1))
        return plait_fail(PLAIT_E_ARGUMENT, "iou is %.15g, but must be within [0, 1]", o->iou);
    if (o->only_class < -1)
        return plait_fail(PLAIT_E_CLASSES, "only_class is %d, but must be at least -1",
                          o->only_class);
    if (t->found.images != t->truth.images)
        return plait_fail(PLAIT_E_SHAPE, "found has %" PRId64 " images, but truth %" PRId64,
                          t->found.images, t->truth.images);
    const plait_status status = check_set("found", &t->found, !o->overlaps, true);
    return status ? status : check_set("truth", &t->truth, !o->overlaps, false);
}

static void carve_tally(tally *t, carver *memory)
{
    const int64_t objects = t->truth.images * t->truth.slots;
    t->entries = carve(memory, objects + t->found.images * t->found.slots + 1, sizeof *t->entries);
    t->taken = carve(memory, objects, sizeof *t->taken);
}

plait_status plait_average_precision(plait_objects found, plait_objects truth,
                                     const plait_average_precision_options *options,
                                     double *precision)
{
    tally t = {.found = found, .truth = truth, .options = *PLAIT_AVERAGE_PRECISION()};
    plait_status status = plait_read_options(&t.options, options);
    status = status ? status : check_call(&t, precision);
    if (status)
        return status;

    carver needed = {0};
    carve_tally(&t, &needed);
    char *memory = plait_allocate(t.options.allocator, needed.used, 0);
    if (!memory)
        return plait_fail(PLAIT_E_MEMORY, "no room for the %zu bytes of the objects", needed.used);
    carve_tally(&t, &(carver){.memory = memory});
    status = enter(&t, &t.truth);
    status = status ? status : enter(&t, &t.found);
    status = status ? status : mean_precision(&t, precision);
    plait_release(t.options.allocator, memory, needed.used);
    return status;
}
