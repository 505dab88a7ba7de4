#include "train/encoder.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "plait/tensor.h"
#include "train/data/loader.h"
#include "train/support.h"

enum { BATCH_PIXELS = 1 << 20, FEWEST_IMAGES = 8, MOST_IMAGES = 128 };

int64_t encoder_usual_batch(const plait_recipe *recipe, int64_t count)
{
    const int64_t pixels =
        recipe->crop ? recipe->crop * recipe->crop : recipe->height * recipe->width;
    const double fitting = (double)BATCH_PIXELS / (double)pixels;
    return (int64_t)fmin((double)count, fmax(FEWEST_IMAGES, fmin(MOST_IMAGES, fitting)));
}

static plait_status check_weights(plait_graph *graph, const plait_store *store,
                                  const char *backbone)
{
    TRY(plait_graph_status(graph));
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(plait_scope_root(graph), &cursor, &state);)
        if (plait_store_describe(store, state.name, NULL, NULL) != PLAIT_OK)
            return plait_fail(PLAIT_E_FORMAT, "the run's weights lack %s, which its %s needs",
                              state.name, backbone);
    return PLAIT_OK;
}

plait_status encoder_open(encoder *e, const plait_recipe *recipe, plait_store *store,
                          const plait_compile_options *options, int64_t batch)
{
    plait_graph *graph = plait_graph_new();
    const plait_shape shape = PLAIT_SHAPE(batch, recipe->channels, recipe->height, recipe->width);
    const plait_tensor features =
        plait_recipe_encoder(plait_input(graph, "images", PLAIT_U8, shape), recipe);
    plait_output(plait_cast(features, PLAIT_F32), "features");
    *e = (encoder){.batch = batch, .width = plait_dim(features, 1)};
    plait_status status = check_weights(graph, store, recipe->backbone);
    if (status == PLAIT_OK)
        status = plait_compile(graph, store, options, &e->plan);
    plait_graph_free(graph);
    TRY(status);
    e->rows = calloc((size_t)batch, (size_t)e->width * sizeof *e->rows);
    return e->rows ? PLAIT_OK
                   : plait_fail(PLAIT_E_MEMORY, "no room for the features of %" PRId64 " images",
                                batch);
}

void encoder_close(encoder *e)
{
    plait_plan_free(e->plan);
    free(e->rows);
    *e = (encoder){0};
}

/* A short batch is filled up by whatever it held before: no row depends on another. */
plait_status encoder_run(encoder *e, const image_batch *images)
{
    TRY(batch_bind(images, e->plan));
    TRY(plait_plan_step(e->plan));
    return plait_plan_read(e->plan, "features", e->rows,
                           (size_t)(e->batch * e->width) * sizeof *e->rows);
}

static plait_status visit_batches(encoder *e, loader *batches, encoder_visitor *visit,
                                  void *context)
{
    for (int64_t step = 0; step < loader_epoch_steps(batches); step++) {
        const image_batch *images;
        TRY(loader_fetch(batches, step, &images));
        if (!images->count)
            continue;
        TRY(encoder_run(e, images));
        TRY(visit(context, images, e->rows));
    }
    return PLAIT_OK;
}

plait_status encoder_stream(encoder *e, const dataset *set, encoder_visitor *visit, void *context)
{
    loader *batches;
    TRY(loader_open_ordered(set, e->batch, &batches));
    const plait_status status = visit_batches(e, batches, visit, context);
    loader_close(batches);
    return status;
}
