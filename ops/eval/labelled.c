#include "ops/eval/labelled.h"

#include <inttypes.h>

static bool accept_row(job *j, const char *name, plait_labelled set, int64_t row)
{
    if (set.labels[row] < 0 || set.labels[row] >= PLAIT_MAX_CLASSES)
        return REFUSE(j->root, PLAIT_E_CLASSES,
                      "%s: the label of row %" PRId64 " is %" PRId32 ", but must be within [0, %d)",
                      name, row, set.labels[row], PLAIT_MAX_CLASSES);
    const float *features = set.features + row * set.width;
    for (int64_t i = 0; i < set.width; i++)
        if (!isfinite(features[i]))
            return REFUSE(j->root, PLAIT_E_NON_FINITE,
                          "%s: feature %" PRId64 " of row %" PRId64 " is %g, but must be finite",
                          name, i, row, (double)features[i]);
    return true;
}

/* Raises *classes to cover the set's labels. */
static bool accept_set(job *j, const char *name, plait_labelled set, int32_t *classes)
{
    const plait_scope scope = plait_scope_new(j->graph, name);
    if (!accept_at_least(scope, PLAIT_E_EMPTY, "count", (double)set.count, 1) ||
        !accept_at_least(scope, PLAIT_E_FEATURE_DIM, "width", (double)set.width, 1) ||
        !accept_range(scope, PLAIT_E_LIMIT, "count * width", (double)set.count * (double)set.width,
                      1, (double)PLAIT_MAX_ELEMENTS) ||
        !job_needs(j, "features", set.features) || !job_needs(j, "labels", set.labels))
        return false;
    for (int64_t row = 0; row < set.count; row++) {
        if (!accept_row(j, name, set, row))
            return false;
        if (set.labels[row] >= *classes)
            *classes = set.labels[row] + 1;
    }
    return true;
}

int32_t accept_labelled(job *j, plait_labelled train, plait_labelled test, const double *accuracy)
{
    int32_t classes = 0;
    if (!job_needs(j, "accuracy", accuracy) || !accept_set(j, "train", train, &classes) ||
        !accept_set(j, "test", test, &classes))
        return 0;
    if (test.width == train.width)
        return classes;
    plait_refuse(j->root, PLAIT_E_SHAPE, "train has width %" PRId64 ", but test has %" PRId64,
                 train.width, test.width);
    return 0;
}

size_t feature_bytes(plait_labelled set, int64_t rows)
{
    return (size_t)(rows * set.width) * sizeof *set.features;
}
