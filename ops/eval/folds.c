/* The linear probe, cross-validated. */
#include <string.h>

#include "ops/eval/labelled.h"

typedef struct {
    int64_t size;
    int64_t first; /* the rows of the classes that appear earlier */
    int64_t left;  /* its rows that the current fold has yet to take */
    int fold;
    bool seen;
} class_share;

/* With the rows lined up by class and dealt out in turn, how many of the first `rows` a fold gets.
 */
static int64_t dealt(int64_t rows, int fold, int folds)
{
    return (rows + folds - 1 - fold) / folds;
}

/* Dealing settles only the numbers: a class's rows then fill the folds in order. */
static void assign_folds(plait_labelled set, int folds, class_share *classes, int *fold_of)
{
    for (int64_t row = 0; row < set.count; row++)
        classes[set.labels[row]].size++;
    for (int64_t row = 0, lined_up = 0; row < set.count; row++) {
        class_share *c = &classes[set.labels[row]];
        if (!c->seen) {
            *c = (class_share){.size = c->size, .first = lined_up, .fold = -1, .seen = true};
            lined_up += c->size;
        }
        while (!c->left) {
            c->fold++;
            c->left = dealt(c->first + c->size, c->fold, folds) - dealt(c->first, c->fold, folds);
        }
        c->left--;
        fold_of[row] = c->fold;
    }
}

typedef struct {
    plait_labelled set;
    int folds;
    int *fold_of;
    float *features; /* the set again, with the fold to test on first */
    int32_t *labels;
} validation;

static plait_status probe_fold(const validation *v, int fold, const plait_probe_options *options,
                               double *accuracy)
{
    const int64_t count = v->set.count, width = v->set.width, held = dealt(count, fold, v->folds);
    for (int64_t row = 0, tested = 0, trained = held; row < count; row++) {
        const int64_t to = v->fold_of[row] == fold ? tested++ : trained++;
        memcpy(v->features + to * width, v->set.features + row * width, feature_bytes(v->set, 1));
        v->labels[to] = v->set.labels[row];
    }
    const plait_labelled test = {v->features, v->labels, held, width};
    const plait_labelled train = {v->features + held * width, v->labels + held, count - held,
                                  width};
    return plait_linear_probe(train, test, options, accuracy);
}

static void validate(job *j, const validation *v, const plait_probe_options *options, double *mean,
                     double *deviation)
{
    double average = 0, squares = 0;
    for (int fold = 0; fold < v->folds; fold++) {
        double accuracy = 0;
        if (!accept_status(j->root, probe_fold(v, fold, options, &accuracy)))
            return;
        const double surprise = accuracy - average;
        average += surprise / (fold + 1);
        squares += surprise * (accuracy - average);
    }
    *mean = average;
    *deviation = sqrt(squares / v->folds);
}

plait_status plait_probe_folds(plait_labelled set, int folds, const plait_probe_options *options,
                               double *mean, double *deviation)
{
    plait_probe_options o = *PLAIT_PROBE();
    const plait_status status = plait_read_options(&o, options);
    if (status)
        return status;
    job j = job_start(o.allocator);
    const int32_t classes = accept_classes(&j, "set", set);
    if (!classes || !job_needs(&j, "mean", mean) || !job_needs(&j, "deviation", deviation) ||
        !accept_range(j.root, PLAIT_E_ARGUMENT, "folds", folds, 2, (double)set.count))
        return job_finish(&j);

    validation v = {.set = set, .folds = folds};
    class_share *shares = job_alloc(&j, classes, sizeof *shares);
    v.fold_of = job_alloc(&j, set.count, sizeof *v.fold_of);
    v.features = job_alloc(&j, set.count * set.width, sizeof *v.features);
    v.labels = job_alloc(&j, set.count, sizeof *v.labels);
    if (job_ok(&j)) {
        assign_folds(set, folds, shares, v.fold_of);
        validate(&j, &v, &o, mean, deviation);
    }
    return job_finish(&j);
}
