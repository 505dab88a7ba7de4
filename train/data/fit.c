#include "train/data/fit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "train/run.h"
#include "train/support.h"
#include "train/weights.h"

/* The papers' batches of large images need many cards. With this one, BYOL on a ResNet-50 takes 6
 * GiB. */
enum { MOST_SMALL_SIDE = 64, LARGE_IMAGES_BATCH = 32 };

dataset_options data_options(const settings *s)
{
    const int64_t channels = settings_given(s, "channels") ? s->recipe.channels : 0;
    return (dataset_options){.layout = s->layout,
                             .form = {channels, s->size, s->size, false},
                             .canvas = s->canvas,
                             .limit = s->limit,
                             .strict = s->strict,
                             .threads = (int)s->threads,
                             .class_names = s->class_names,
                             .templates = s->templates};
}

dataset_options data_options_to_train(const settings *s)
{
    dataset_options options = data_options(s);
    options.labelled = run_method(s).labelled;
    options.captions = run_method(s).captioned ? CAPTIONS_NEEDED : CAPTIONS_IGNORED;
    return options;
}

plait_status data_options_as_trained(settings *s, const plait_store *store,
                                     dataset_options *options)
{
    const plait_recipe *r = &s->recipe;
    *options = data_options(s);
    TRY(weights_image_shape(s, store, RUN_WEIGHTS));
    options->form.channels = r->channels;
    if (!r->crop && !s->size) /* else the views have their size, whatever the images' */
        options->form = (image_form){r->channels, r->height, r->width, false};
    return PLAIT_OK;
}

plait_status data_open_test(const settings *s, const dataset *train, dataset **test)
{
    dataset_options options = data_options(s);
    options.split = SPLIT_TEST;
    options.form = dataset_form(train);
    options.labelled = true;
    options.classes_of = train;
    return dataset_open(s->data, &options, test);
}

plait_status data_fit_recipe(settings *s, const dataset *set)
{
    const image_form form = dataset_form(set);
    s->recipe.image_count = dataset_count(set);
    s->recipe.channels = form.channels;
    s->recipe.height = form.height;
    s->recipe.width = form.width;
    s->recipe.mixed_sizes = form.mixed;
    if (dataset_classes(set))
        s->recipe.classes = dataset_classes(set);
    s->usual_batch = 0;
    TRY(settings_default_recipe(s));

    const bool large = form.height > MOST_SMALL_SIDE && form.width > MOST_SMALL_SIDE;
    const int64_t most = large ? LARGE_IMAGES_BATCH : s->recipe.batch;
    s->usual_batch = most < dataset_count(set) ? most : dataset_count(set);
    return settings_default_recipe(s);
}

static plait_status score(dataset *test, int32_t *classes, double *percent)
{
    TRY(dataset_drop_damaged(test, classes, sizeof *classes));
    int64_t right = 0;
    for (int64_t i = 0; i < dataset_count(test); i++)
        right += classes[i] == dataset_label(test, i);
    *percent = 100 * (double)right / (double)dataset_count(test);
    return PLAIT_OK;
}

plait_status data_accuracy(const plait_recipe *recipe, plait_store *store,
                           const plait_compile_options *options, dataset *test, double *percent)
{
    const plait_image_source images = dataset_source(test);
    int32_t *classes = calloc((size_t)images.count, sizeof *classes);
    if (!classes)
        return plait_fail(PLAIT_E_MEMORY, "no room for the classes of %" PRId64 " images",
                          images.count);
    plait_status status = plait_recipe_classify(recipe, store, &images, options, classes);
    if (status == PLAIT_OK)
        status = score(test, classes, percent);
    free(classes);
    return status;
}
