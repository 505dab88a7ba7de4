/* The host node of NMS and Soft-NMS. */
#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "ops/boxes/sieve.h"

enum { BOXES, SCORES, CLASSES, PRESENT, SETTINGS, INPUTS };
enum { INDEX, CLASS, SCORE, FIELDS }; /* of the result, [N, M, FIELDS] */

/* The options, as the node gets them: a table of f64. */
typedef struct {
    double suppression, iou, sigma, floor, candidates;
} settings;

typedef struct {
    settings settings;
    int64_t slots, width; /* the boxes of an image, and the scores of a box */
    shortlist list;
    sieve sieve;
} suppressor;

static suppressor carve_suppressor(carver *memory, plait_shape scores, settings given)
{
    suppressor s = {given, .slots = scores.dims[1], .width = scores.rank > 2 ? scores.dims[2] : 1};
    s.list = carve_shortlist(memory, s.slots * s.width, (int64_t)given.candidates);
    s.sieve = carve_sieve(memory, (int64_t)given.candidates);
    return s;
}

/* ---- Choosing the candidates ---- */

/* The first score in [i, end) that is above the floor or is NaN, or else `end`. */
static int64_t next_above(const plait_array *scores, int64_t i, int64_t end, double floor)
{
    if (scores->dtype == PLAIT_F32)
        while (i < end && ((const float *)scores->data)[i] <= (float)floor)
            i++;
    else
        while (i < end && ((const double *)scores->data)[i] <= floor)
            i++;
    return i;
}

static plait_status enter_box(suppressor *s, const plait_array *in, int64_t image, int32_t index)
{
    const int64_t slot = image * s->slots + index, first = slot * s->width, end = first + s->width;
    const double label = in[CLASSES].shape.rank ? element(&in[CLASSES], slot) : 0;
    if (label < 0 || label > INT32_MAX)
        return plait_fail(PLAIT_E_CLASSES,
                          "the class of box %" PRId32 " of image %" PRId64
                          " is %.0f, but must be within [0, %d]",
                          index, image, label, INT32_MAX);
    for (int64_t i = first; (i = next_above(&in[SCORES], i, end, s->list.floor)) < end; i++) {
        const double score = element(&in[SCORES], i);
        if (!isfinite(score))
            return plait_fail(PLAIT_E_NON_FINITE,
                              "a score of box %" PRId32 " of image %" PRId64
                              " is %g, but must be finite",
                              index, image, score);
        shortlist_add(&s->list, (candidate){score, index, (int32_t)((int64_t)label + i - first)});
    }
    const box b = box_at(&in[BOXES], slot);
    return check_box(&b, "box", image, index);
}

static plait_status choose_candidates(suppressor *s, const plait_array *in, int64_t image)
{
    s->list.count = 0;
    s->list.floor = s->settings.floor;
    plait_status status = PLAIT_OK;
    for (int32_t index = 0; index < s->slots && !status; index++)
        if (!is_absent(&in[PRESENT], image * s->slots + index))
            status = enter_box(s, in, image, index);
    shortlist_sort(&s->list);
    return status;
}

/* ---- Soft-NMS ---- */

static double decay(const settings *o, double iou)
{
    if (o->suppression == PLAIT_SUPPRESS_LINEAR)
        return iou > o->iou ? 1 - iou : 1;
    return iou > 0 ? exp(-iou * iou / o->sigma) : 1;
}

static bool goes_before(candidate a, candidate b)
{
    if (a.score != b.score)
        return a.score > b.score;
    return a.index != b.index ? a.index < b.index : a.label < b.label;
}

/* Lowers the scores after `kept`, drops those that reach the floor, and puts the best one next. */
static void decay_the_rest(shortlist *list, int64_t kept, const plait_array *boxes,
                           const settings *o)
{
    const candidate winner = list->at[kept];
    const box winning = box_at(boxes, winner.index);
    int64_t count = kept + 1;
    for (int64_t i = count; i < list->count; i++) {
        candidate c = list->at[i];
        if (c.label == winner.label) {
            const box b = box_at(boxes, c.index);
            c.score *= decay(o, box_iou(&winning, &b, boxes->dtype));
        }
        if (c.score <= o->floor)
            continue;
        const int64_t place = goes_before(c, list->at[kept + 1]) ? kept + 1 : count;
        list->at[count++] = list->at[place];
        list->at[place] = c;
    }
    list->count = count;
}

static void suppress_softly(shortlist *list, const plait_array *boxes, const settings *o,
                            int64_t most)
{
    for (int64_t kept = 0; kept < list->count && kept < most; kept++)
        decay_the_rest(list, kept, boxes, o);
}

/* ---- The node ---- */

static void write_detections(const shortlist *list, double (*result)[FIELDS], int64_t most)
{
    for (int64_t i = 0; i < most; i++) {
        const candidate c = i < list->count ? list->at[i] : (candidate){0, -1, -1};
        result[i][INDEX] = c.index, result[i][CLASS] = c.label, result[i][SCORE] = c.score;
    }
}

static plait_status suppress_all(const plait_host_call *call)
{
    const plait_array *in = call->inputs;
    const int64_t images = call->result.shape.dims[0], most = call->result.shape.dims[1];
    settings o;
    memcpy(&o, in[SETTINGS].data, sizeof o);
    suppressor s = carve_suppressor(&(carver){.memory = call->scratch}, in[SCORES].shape, o);
    plait_array boxes = in[BOXES];
    for (int64_t image = 0; image < images; image++) {
        const plait_status status = choose_candidates(&s, in, image);
        if (status)
            return status;
        if (o.suppression != PLAIT_SUPPRESS_HARD)
            suppress_softly(&s.list, &boxes, &o, most);
        else if (o.iou < 1)
            sift(&s.sieve, &s.list, &boxes, o.iou, most);
        write_detections(&s.list, (double(*)[FIELDS])call->result.data + image * most, most);
        boxes.data = (char *)boxes.data + (size_t)s.slots * CORNERS * plait_dtype_size(boxes.dtype);
    }
    return PLAIT_OK;
}

static bool accept_classes(plait_scope scope, plait_tensor classes, plait_tensor scores)
{
    if (!is_given(classes))
        return true;
    if (!accept_rank(scope, "classes", classes, 2, 2) ||
        !accept_same_shape(scope, "scores", scores, "classes", classes))
        return false;
    const plait_dtype dtype = plait_dtype_of(classes);
    return dtype == PLAIT_I32 || dtype == PLAIT_I64 ||
           REFUSE(scope, PLAIT_E_PRECISION, "classes is %s, but must be i32 or i64",
                  plait_dtype_name(dtype));
}

static bool accept_settings(plait_scope scope, const plait_nms_options *o, int64_t most)
{
    return accept_range(scope, PLAIT_E_ARGUMENT, "most", (double)most, 1, INT32_MAX) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "suppression", o->suppression, PLAIT_SUPPRESS_HARD,
                        PLAIT_SUPPRESS_GAUSSIAN) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "iou", o->iou, 0, 1) &&
           accept_positive(scope, PLAIT_E_ARGUMENT, "sigma", o->sigma) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "floor", o->floor, -INFINITY, FLT_MAX) &&
           (o->suppression == PLAIT_SUPPRESS_HARD || o->floor >= 0 ||
            REFUSE(scope, PLAIT_E_ARGUMENT,
                   "floor is %.15g, but Soft-NMS needs one of at least 0, such as 0.001",
                   o->floor)) &&
           accept_at_least(scope, PLAIT_E_ARGUMENT, "candidates", (double)o->candidates, 0);
}

static plait_tensor add_node(plait_scope scope, plait_tensor boxes, plait_tensor scores,
                             int64_t most, const plait_nms_options *o)
{
    const int64_t total = plait_dim(scores, 1) * plait_dim(scores, 2);
    const settings table = {
        o->suppression, o->iou, o->sigma, rounded(o->floor, plait_dtype_of(scores)),
        (double)(o->candidates && o->candidates < total ? o->candidates : total)};
    carver scratch = {0};
    carve_suppressor(&scratch, plait_shape_of(scores), table);
    plait_tensor inputs[INPUTS] = {[BOXES] = boxes, [SCORES] = scores};
    inputs[CLASSES] = optional_input(scope, o->classes);
    inputs[PRESENT] = optional_input(scope, o->present);
    inputs[SETTINGS] =
        plait_constant(scope.graph, PLAIT_F64, PLAIT_SHAPE(sizeof table / sizeof(double)), &table);
    return plait_host(scope, inputs, INPUTS, PLAIT_F64,
                      PLAIT_SHAPE(plait_dim(boxes, 0), most, FIELDS),
                      PLAIT_HOST(.function = suppress_all, .scratch = scratch.used));
}

static plait_tensor field(plait_tensor result, int which, plait_dtype dtype)
{
    return plait_cast(plait_flatten(plait_slice(result, 2, which, which + 1, 1)), dtype);
}

plait_detections plait_nms(plait_tensor boxes, plait_tensor scores, int64_t most,
                           const plait_nms_options *options)
{
    const plait_scope scope = plait_scope_new(boxes.graph, "nms");
    const int64_t images = plait_dim(boxes, 0), slots = plait_dim(boxes, 1);
    plait_nms_options o = *PLAIT_NMS();
    if (!accept_boxes(scope, "boxes", boxes, 3, 3) ||
        !accept_floats(scope, "scores", scores, 2, 3) ||
        !accept_padded(scope, "scores", scores, images, slots) ||
        !accept_range(scope, PLAIT_E_LIMIT, "the number of an image's scores",
                      (double)(slots * plait_dim(scores, 2)), 1, INT32_MAX) ||
        !accept_options(scope, &o, options) || !accept_settings(scope, &o, most) ||
        !accept_classes(scope, o.classes, scores) ||
        !accept_present(scope, o.present, images, slots))
        return (plait_detections){poisoned(scope), poisoned(scope), poisoned(scope),
                                  poisoned(scope)};

    const plait_tensor result = add_node(scope, boxes, scores, most, &o);
    plait_detections found = {.indices = field(result, INDEX, PLAIT_I32)};
    found.classes = field(result, CLASS, PLAIT_I32);
    found.scores = field(result, SCORE, plait_dtype_of(scores));
    found.boxes = plait_stop_gradient(plait_gather(boxes, 1, new_axis(found.indices, -1)));
    return found;
}
