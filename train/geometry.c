#include "train/geometry.h"

#include <math.h>
#include <stdlib.h>

#include "plait/plait.h"
#include "train/program.h"
#include "train/support.h"

enum { VIEWS = 2, MOST_PAIRS = 1000 };

typedef struct {
    int64_t count;
    size_t image_bytes; /* of one view of all */
    program drawing;
    uint8_t *views;
    float *features;
} pairs;

/* Always by the policy "light" and the seed 0, so that runs can be compared. Each step of the plan
 * draws another view. */
static plait_status compile_views(pairs *p, const settings *s, const dataset *images)
{
    const plait_compile_options options = settings_compile_options(s);
    program *d = &p->drawing;
    d->graph = plait_graph_new();
    const plait_tensor stored =
        plait_input(d->graph, "images", PLAIT_U8, dataset_batch_shape(images, p->count));
    const plait_tensor levels = plait_shift(plait_scale(plait_augment(stored, 1, NULL), 255), 0.5);
    plait_output(plait_cast(levels, PLAIT_U8), "views");
    TRY(plait_store_new(0, &d->store));
    TRY(plait_compile(d->graph, d->store, &options, &d->plan));
    return plait_plan_bind(d->plan, "images", images->images.bytes, p->image_bytes);
}

static plait_status align(pairs *p, const settings *s, plait_store *store, int64_t width,
                          double *alignment)
{
    const plait_compile_options options = settings_compile_options(s);
    p->views = malloc(p->image_bytes);
    p->features = calloc((size_t)(VIEWS * p->count), (size_t)width * sizeof *p->features);
    if (!p->views || !p->features)
        return plait_fail(PLAIT_E_MEMORY, "no room for the views whose alignment is measured");
    plait_labelled sets[VIEWS];
    for (int view = 0; view < VIEWS; view++) {
        float *rows = p->features + view * p->count * width;
        TRY(plait_plan_step(p->drawing.plan));
        TRY(plait_plan_read(p->drawing.plan, "views", p->views, p->image_bytes));
        TRY(plait_recipe_embed(&s->recipe, store, &options, p->views, p->count, rows));
        sets[view] = (plait_labelled){rows, NULL, p->count, width};
    }
    return plait_alignment(sets[0], sets[1], NULL, alignment);
}

plait_status geometry_measure(const settings *s, plait_store *store, const dataset *images,
                              plait_labelled features, geometry *g)
{
    const plait_compile_options options = settings_compile_options(s);
    g->uniformity = NAN;
    if (features.count > 1)
        TRY(plait_uniformity(features, PLAIT_SCORE(.compile = &options), &g->uniformity));
    TRY(plait_effective_rank(features, PLAIT_SCORE(.compile = &options), &g->rank));

    pairs p = {.count = features.count < MOST_PAIRS ? features.count : MOST_PAIRS};
    p.image_bytes = (size_t)plait_shape_count(dataset_batch_shape(images, p.count));
    plait_status status = compile_views(&p, s, images);
    if (status == PLAIT_OK)
        status = align(&p, s, store, features.width, &g->alignment);
    program_free(&p.drawing);
    free(p.views);
    free(p.features);
    return status;
}
