#include "ops/eval/labelled.h"

#include <inttypes.h>

bool accept_features(job *j, const char *name, plait_labelled set)
{
    const plait_scope scope = plait_scope_new(j->graph, name);
    if (!accept_at_least(scope, PLAIT_E_EMPTY, "count", (double)set.count, 1) ||
        !accept_at_least(scope, PLAIT_E_FEATURE_DIM, "width", (double)set.width, 1) ||
        !accept_range(scope, PLAIT_E_LIMIT, "count * width", (double)set.count * (double)set.width,
                      1, (double)PLAIT_MAX_ELEMENTS) ||
        !job_needs(j, "features", set.features))
        return false;
    for (int64_t i = 0; i < set.count * set.width; i++)
        if (!isfinite(set.features[i]))
            return REFUSE(scope, PLAIT_E_NON_FINITE,
                          "feature %" PRId64 " of row %" PRId64 " is %g, but must be finite",
                          i % set.width, i / set.width, (double)set.features[i]);
    return true;
}

bool accept_same_width(job *j, plait_labelled a, plait_labelled b)
{
    return a.width == b.width ||
           REFUSE(j->root, PLAIT_E_SHAPE, "one set has width %" PRId64 ", but the other %" PRId64,
                  a.width, b.width);
}

int32_t accept_classes(job *j, const char *name, plait_labelled set)
{
    if (!accept_features(j, name, set) || !job_needs(j, "labels", set.labels))
        return 0;
    int32_t classes = 0;
    for (int64_t row = 0; row < set.count; row++) {
        const int32_t label = set.labels[row];
        if (label < 0 || label >= PLAIT_MAX_CLASSES)
            return REFUSE(plait_scope_new(j->graph, name), PLAIT_E_CLASSES,
                          "the label of row %" PRId64 " is %" PRId32 ", but must be within [0, %d)",
                          row, label, PLAIT_MAX_CLASSES);
        classes = label < classes ? classes : label + 1;
    }
    return classes;
}

int32_t accept_labelled(job *j, plait_labelled train, plait_labelled test, const double *accuracy)
{
    const int32_t known =
        job_needs(j, "accuracy", accuracy) ? accept_classes(j, "train", train) : 0;
    const int32_t asked = known ? accept_classes(j, "test", test) : 0;
    if (!asked || !accept_same_width(j, train, test))
        return 0;
    return known > asked ? known : asked;
}

size_t feature_bytes(plait_labelled set, int64_t rows)
{
    return (size_t)(rows * set.width) * sizeof *set.features;
}

bool bind_tile(job *j, const char *input, plait_labelled set, int64_t start, int64_t rows)
{
    return job_bind(j, input, set.features + start * set.width, feature_bytes(set, rows));
}
