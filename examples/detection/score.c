#include "examples/detection/score.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "plait/boxes.h"

enum { THRESHOLDS = 10 }; /* IoUs of 0.5, 0.55 and on to 0.95 */

struct score {
    int64_t scenes, detections; /* so far, and for each scene */
    float (*boxes)[4], *scores, (*true_boxes)[4];
    int32_t *classes, *true_classes;
    float (*mask_overlaps)[MOST_GARMENTS]; /* of each detection, or NULL */
    int64_t garments, given_masks;
    double given_overlap; /* summed */
};

score *score_new(int64_t batches, const found *f)
{
    score *s = calloc(1, sizeof *s);
    if (!s)
        return NULL;
    const size_t slots = (size_t)(batches * BATCH * f->count);
    const size_t true_slots = (size_t)(batches * BATCH * MOST_GARMENTS);
    s->detections = f->count;
    if ((s->boxes = calloc(slots, sizeof *s->boxes)) &&
        (s->scores = calloc(slots, sizeof *s->scores)) &&
        (s->classes = calloc(slots, sizeof *s->classes)) &&
        (s->true_boxes = calloc(true_slots, sizeof *s->true_boxes)) &&
        (s->true_classes = calloc(true_slots, sizeof *s->true_classes)) &&
        (!f->masks || (s->mask_overlaps = calloc(slots, sizeof *s->mask_overlaps))))
        return s;
    score_free(s);
    return NULL;
}

void score_free(score *s)
{
    if (!s)
        return;
    free(s->boxes);
    free(s->scores);
    free(s->classes);
    free(s->true_boxes);
    free(s->true_classes);
    free(s->mask_overlaps);
    free(s);
}

/* `truth` is never empty. */
static float mask_iou(bool mask[SIDE][SIDE], const bool truth[SIDE][SIDE])
{
    int both = 0, either = 0;
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) {
            both += mask[y][x] & truth[y][x];
            either += mask[y][x] | truth[y][x];
        }
    return (float)both / (float)either;
}

static void add_garment(score *s, const scenes *batch, const found *f, int n, int g)
{
    const int64_t scene = s->scenes + n;
    s->true_classes[scene * MOST_GARMENTS + g] = batch->present[n][g] ? batch->classes[n][g] : -1;
    if (!batch->present[n][g])
        return;
    s->garments++;
    for (int64_t d = 0; f->masks && d < f->count; d++)
        s->mask_overlaps[scene * f->count + d][g] =
            mask_iou(f->masks[n * f->count + d], batch->masks[n][g]);
    if (f->given_masks) {
        s->given_overlap += mask_iou(f->given_masks[n * MOST_GARMENTS + g], batch->masks[n][g]);
        s->given_masks++;
    }
}

void score_add(score *s, const scenes *batch, const found *f)
{
    const size_t at = (size_t)(s->scenes * f->count), slots = (size_t)(BATCH * f->count);
    memcpy(s->boxes + at, f->boxes, slots * sizeof *f->boxes);
    memcpy(s->scores + at, f->scores, slots * sizeof *f->scores);
    memcpy(s->classes + at, f->classes, slots * sizeof *f->classes);
    memcpy(s->true_boxes + s->scenes * MOST_GARMENTS, batch->boxes, sizeof batch->boxes);
    for (int n = 0; n < BATCH; n++)
        for (int g = 0; g < MOST_GARMENTS; g++)
            add_garment(s, batch, f, n, g);
    s->scenes += BATCH;
}

static plait_status print_precisions(const score *s, FILE *out, const char *what,
                                     const float *overlaps)
{
    const plait_objects detections = {.boxes = *s->boxes,
                                      .classes = s->classes,
                                      .scores = s->scores,
                                      .images = s->scenes,
                                      .slots = s->detections};
    const plait_objects truth = {.boxes = *s->true_boxes,
                                 .classes = s->true_classes,
                                 .images = s->scenes,
                                 .slots = MOST_GARMENTS};
    double precisions[THRESHOLDS], mean = 0;
    for (int i = 0; i < THRESHOLDS; i++) {
        const plait_status status = plait_average_precision(
            detections, truth,
            PLAIT_AVERAGE_PRECISION(.iou = (10 + i) / 20.0, .overlaps = overlaps), &precisions[i]);
        if (status)
            return status;
        mean += precisions[i] / THRESHOLDS;
    }
    (void)fprintf(out, "%s  AP50 %.3f  AP75 %.3f  AP %.3f\n", what, precisions[0], precisions[5],
                  mean);
    return PLAIT_OK;
}

plait_status score_print(const score *s, FILE *out)
{
    (void)fprintf(out, "%" PRId64 " held-out scenes with %" PRId64 " garments\n", s->scenes,
                  s->garments);
    plait_status status = print_precisions(s, out, "boxes", NULL);
    if (!status && s->mask_overlaps)
        status = print_precisions(s, out, "masks", *s->mask_overlaps);
    if (!status && s->given_masks)
        (void)fprintf(out, "masks given the true boxes and classes  IoU %.3f\n",
                      s->given_overlap / (double)s->given_masks);
    return status;
}
