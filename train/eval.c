/* plait eval: scores a run's frozen encoder on labelled images. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "plait/eval.h"
#include "train/commands.h"
#include "train/data/fit.h"
#include "train/geometry.h"
#include "train/run.h"
#include "train/support.h"
#include "train/zero_shot.h"

enum { CALIBRATION_IMAGES = 10000, NEIGHBOURS = 20 };

typedef struct {
    dataset *set;
    float *features;
    int32_t *labels;
    plait_labelled rows;
} split;

typedef struct {
    settings *s;
    plait_compile_options options;
    char weights_path[PATH_MAX];
    plait_store *store;
    split train, test;
} evaluation;

/* The run says what the encoder is; where it runs, and on what, is chosen anew. */
static plait_status read_run(evaluation *e, const char *folder)
{
    TRY(run_read_recipe(e->s, folder));
    TRY(join_path(e->weights_path, folder, RUN_WEIGHTS));
    TRY(plait_store_new(e->s->seed, &e->store));
    return run_read_weights(e->store, folder);
}

static plait_status read_data(evaluation *e)
{
    dataset_options options;
    TRY(data_options_as_trained(e->s, e->store, &options));
    TRY(dataset_open_pair(e->s->data, &options, &e->train.set, &e->test.set));
    return data_fit_recipe(e->s, e->train.set);
}

/* A weight that the file lacks would be initialised, and an untrained encoder scored in silence. */
static plait_status check_weights(const evaluation *e)
{
    plait_graph *graph = plait_graph_new();
    const plait_shape one_image = dataset_batch_shape(e->train.set, 1);
    plait_recipe_encoder(plait_input(graph, "images", PLAIT_U8, one_image), &e->s->recipe);
    plait_status status = plait_graph_status(graph);
    plait_state_info state = {.size = sizeof state};
    size_t cursor = 0;
    while (status == PLAIT_OK && plait_scope_next_state(plait_scope_root(graph), &cursor, &state))
        if (plait_store_describe(e->store, state.name, NULL, NULL) != PLAIT_OK)
            status = plait_fail(PLAIT_E_FORMAT, "%s lacks %s, so it is not the %s of " RUN_CONFIG,
                                e->weights_path, state.name, e->s->recipe.backbone);
    plait_graph_free(graph);
    return status;
}

/* Training's running statistics are those of augmented views, or of nothing yet. */
static plait_status calibrate(const evaluation *e)
{
    dataset *sample;
    TRY(dataset_sample(e->train.set, CALIBRATION_IMAGES, &sample));
    const plait_image_source images = dataset_source(sample);
    const plait_status status =
        plait_recipe_calibrate(&e->s->recipe, e->store, &images, &e->options);
    dataset_free(sample);
    return status;
}

static plait_status embed(const evaluation *e, split *part)
{
    const plait_image_source images = dataset_source(part->set);
    int64_t width;
    TRY(plait_recipe_width(&e->s->recipe, &width));
    const size_t row_bytes = (size_t)width * sizeof *part->features;
    part->features = calloc((size_t)images.count, row_bytes);
    part->labels = calloc((size_t)images.count, sizeof *part->labels);
    if (!part->features || !part->labels)
        return plait_fail(PLAIT_E_MEMORY, "no room for %" PRId64 " features of %" PRId64 " images",
                          width, images.count);
    TRY(plait_recipe_embed(&e->s->recipe, e->store, &images, &e->options, part->features));
    TRY(dataset_drop_damaged(part->set, part->features, row_bytes));
    part->rows = (plait_labelled){part->features, part->labels, dataset_count(part->set), width};
    for (int64_t i = 0; i < part->rows.count; i++)
        part->labels[i] = dataset_label(part->set, i);
    return PLAIT_OK;
}

typedef struct {
    double knn, linear, folds_mean, folds_std;
    geometry geometry;
} scores;

static plait_status print_scores(const settings *s, const scores *x, int64_t width)
{
    const geometry *g = &x->geometry;
    if (s->json)
        return print_report(true, json_pack("{sf sf so* so* sf so* sf}", "knn", round_to(x->knn, 2),
                                            "linear", round_to(x->linear, 2), "folds_mean",
                                            json_real(round_to(x->folds_mean, 2)), "folds_std",
                                            json_real(round_to(x->folds_std, 2)), "alignment",
                                            round_to(g->alignment, 4), "uniformity",
                                            json_real(round_to(g->uniformity, 4)), "effective_rank",
                                            round_to(g->rank, 2)));
    printf("kNN %.2f%%  linear %.2f%%", x->knn, x->linear);
    if (s->folds)
        printf("  %" PRId64 "-fold linear %.2f%% +- %.2f", s->folds, x->folds_mean, x->folds_std);
    printf("\nalignment %.4f  uniformity %.4f  effective rank %.2f of %" PRId64 "\n", g->alignment,
           g->uniformity, g->rank, width);
    return PLAIT_OK;
}

static plait_status score(const evaluation *e)
{
    const plait_labelled train = e->train.rows, test = e->test.rows;
    const int k = (int)least(NEIGHBOURS, train.count);
    const plait_probe_options *probe = PLAIT_PROBE(.seed = e->s->seed, .compile = &e->options);
    scores x = {.folds_mean = NAN, .folds_std = NAN}; /* JSON leaves out a NaN */
    if (e->s->folds)
        TRY(plait_probe_folds(train, (int)e->s->folds, probe, &x.folds_mean, &x.folds_std));
    TRY(plait_knn(train, test, PLAIT_KNN(.k = k, .compile = &e->options), &x.knn));
    TRY(plait_linear_probe(train, test, probe, &x.linear));
    TRY(geometry_measure(e->s, e->store, e->test.set, test, &x.geometry));
    return print_scores(e->s, &x, test.width);
}

static plait_status evaluate(evaluation *e, const char *folder)
{
    TRY(read_run(e, folder));
    TRY(read_data(e));
    TRY(check_weights(e));
    TRY(calibrate(e));
    TRY(embed(e, &e->train));
    TRY(embed(e, &e->test));
    return score(e);
}

static void split_free(split *part)
{
    dataset_free(part->set);
    free(part->features);
    free(part->labels);
}

/* Each way of scoring has keys of its own. */
static plait_status check_keys(const settings *s)
{
    for (const key *k = key_at(0); k->name; k++)
        if (settings_has(s, k) && k->group & (*s->zero_shot ? KEYS_EVAL : KEYS_ZERO_SHOT))
            return plait_fail(PLAIT_E_ARGUMENT, "%s has no use %s --zero-shot", k->name,
                              *s->zero_shot ? "with" : "without");
    return PLAIT_OK;
}

plait_status command_eval(const char *subject, settings *s)
{
    if (!subject || !*s->zero_shot) /* which also takes a file of published weights */
        TRY(run_require_folder(subject));
    TRY(settings_require(s, "data"));
    TRY(check_keys(s));
    if (*s->zero_shot)
        return zero_shot(subject, s);
    evaluation e = {.s = s, .options = settings_compile_options(s)};
    const plait_status status = evaluate(&e, subject);
    split_free(&e.train);
    split_free(&e.test);
    plait_store_free(e.store);
    return status;
}
