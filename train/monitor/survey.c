#include "train/monitor/survey.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/fit.h"
#include "train/support.h"

/* A sample is a share of the data set, within bounds, so that it costs a small part of an epoch. */
typedef struct {
    int64_t one_in, fewest, most;
} sample_size;

static const sample_size IMAGES = {16, 128, 512}, VOTERS = {32, 1000, 10000};

enum {
    IMAGES_A_PAIR = 4,
    VOTERS_A_QUERY = 2,
    RANKED_ROWS = 256, /* the time grows with its cube */
    NEIGHBOURS = 20,
};

static int64_t size_for(sample_size size, const dataset *set)
{
    const int64_t share = dataset_count(set) / size.one_in;
    return share < size.fewest ? size.fewest : least(share, size.most);
}

/* ---- Samples ---- */

static plait_labelled rows_of(const sample *x)
{
    return (plait_labelled){x->features, x->labels, x->count, x->width};
}

static plait_status keep_rows(void *context, const image_batch *images, const float *rows)
{
    sample *x = context;
    const size_t count = (size_t)images->count;
    memcpy(x->features + x->count * x->width, rows, count * (size_t)x->width * sizeof *rows);
    memcpy(x->indices + x->count, images->indices, count * sizeof *x->indices);
    memcpy(x->labels + x->count, images->labels, count * sizeof *x->labels);
    x->count += images->count;
    return PLAIT_OK;
}

static plait_status encode(sample *x, encoder *e)
{
    if (!x->width) {
        const size_t most = (size_t)dataset_count(x->set);
        x->width = e->width;
        x->indices = calloc(most, sizeof *x->indices);
        x->labels = calloc(most, sizeof *x->labels);
        x->features = calloc(most, (size_t)e->width * sizeof *x->features);
    }
    if (!x->indices || !x->labels || !x->features)
        return plait_fail(PLAIT_E_MEMORY, "no room for a sample's features");
    x->count = 0;
    return encoder_stream(e, x->set, keep_rows, x);
}

static void sample_free(sample *x)
{
    dataset_free(x->set);
    free(x->indices);
    free(x->labels);
    free(x->features);
}

/* ---- Opening ---- */

static plait_status sample_labelled(survey *v, const dataset *set)
{
    dataset_options options = data_options(v->s);
    options.form = dataset_form(set);
    options.limit = 0;
    const int64_t voters = size_for(VOTERS, set);
    const plait_status status = dataset_open_pair(v->s->eval_data, &options, &v->train, &v->test);
    if (status != PLAIT_OK)
        return plait_fail(status, "eval_data: %s", plait_last_error());
    TRY(dataset_sample(v->train, voters, &v->voters.set));
    return dataset_sample(v->test, voters / VOTERS_A_QUERY, &v->queries.set);
}

plait_status survey_open(survey *v, const settings *s, const program *training, const dataset *set)
{
    *v = (survey){s, training->store, .options = settings_compile_options(s)};
    v->options.device = plait_plan_device(training->plan);
    v->options.trace_steps = 0;
    TRY(dataset_sample(set, size_for(IMAGES, set), &v->images.set));
    return *s->eval_data ? sample_labelled(v, set) : PLAIT_OK;
}

void survey_close(survey *v)
{
    aligner_close(&v->aligner);
    encoder_close(&v->encoder);
    sample_free(&v->images);
    sample_free(&v->voters);
    sample_free(&v->queries);
    dataset_free(v->train);
    dataset_free(v->test);
}

/* ---- Measuring ---- */

static int64_t pair_count(const survey *v)
{
    return (dataset_count(v->images.set) - 1) / IMAGES_A_PAIR + 1;
}

static plait_status compile(survey *v)
{
    if (v->aligner.drawing.plan)
        return PLAIT_OK;
    aligner_close(&v->aligner); /* what a failure left */
    encoder_close(&v->encoder);
    const int64_t batch = encoder_usual_batch(&v->s->recipe, pair_count(v));
    TRY(encoder_open(&v->encoder, &v->s->recipe, v->store, &v->options, batch));
    return aligner_open(&v->aligner, &v->encoder, v->images.set, &v->options);
}

static plait_status measure_geometry(survey *v, findings *found)
{
    const plait_score_options *options = PLAIT_SCORE(.compile = &v->options);
    plait_labelled rows = rows_of(&v->images);
    TRY(plait_uniformity(rows, options, &found->uniformity));
    TRY(geometry_spread(rows, &found->spread));
    rows.count = least(rows.count, RANKED_ROWS);
    found->highest_rank = least(rows.count, rows.width);
    TRY(plait_effective_rank(rows, options, &found->rank));
    return aligner_measure(&v->aligner, &v->encoder, v->images.set, pair_count(v),
                           &found->alignment);
}

static plait_status measure_knn(survey *v, double *accuracy)
{
    TRY(encode(&v->voters, &v->encoder));
    TRY(encode(&v->queries, &v->encoder));
    const int k = (int)least(NEIGHBOURS, v->voters.count);
    return plait_knn(rows_of(&v->voters), rows_of(&v->queries),
                     PLAIT_KNN(.k = k, .compile = &v->options), accuracy);
}

static plait_status measure(survey *v, findings *found)
{
    TRY(compile(v));
    found->width = v->encoder.width;
    TRY(encode(&v->images, &v->encoder));
    TRY(measure_geometry(v, found));
    return v->voters.set ? measure_knn(v, &found->knn) : PLAIT_OK;
}

plait_status survey_take(survey *v, int64_t step, findings *found)
{
    *found = (findings){step,      .spread = NAN, .rank = NAN, .alignment = NAN, .uniformity = NAN,
                        .knn = NAN};
    const plait_status status = measure(v, found);
    found->finite = status != PLAIT_E_NON_FINITE;
    if (isnan(found->spread))
        v->images.count = 0; /* its features are not fit to be shown */
    return found->finite ? status : PLAIT_OK;
}
