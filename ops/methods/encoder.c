/* Using the encoder that a recipe trains. */
#include "ops/methods/encoder.h"

/* A batch has at most BATCH samples, and fewer if a layer's results would pass LAYER_ELEMENTS. */
enum { BATCH = 500, FEWEST = 8, LAYER_ELEMENTS = 1 << 23 };

plait_tensor plait_recipe_encoder(plait_tensor images, const plait_recipe *recipe)
{
    const plait_scope root = plait_scope_root(images.graph);
    plait_recipe r;
    if (!accept_recipe(root, &r, recipe))
        return poisoned(root);
    return recipe_encode_clean(&r, recipe_sized(&r, images), false);
}

plait_status plait_recipe_width(const plait_recipe *recipe, int64_t *width)
{
    job j = job_start(NULL);
    plait_recipe r;
    if (accept_recipe(j.root, &r, recipe) && job_needs(&j, "width", width)) {
        const plait_tensor features = recipe_encode_clean(&r, recipe_input(&r, j.graph, 1), false);
        if (plait_valid(features))
            *width = plait_dim(features, 1);
    }
    return job_finish(&j);
}

int64_t batch_for(int64_t layer_elements)
{
    return (int64_t)fmax(FEWEST, fmin(BATCH, (double)LAYER_ELEMENTS / (double)layer_elements));
}

/* The encoder is built for one image, in a graph of its own, to be measured. */
static int64_t largest_batch(const job *j, const plait_recipe *r)
{
    if (plait_graph_status(j->graph))
        return FEWEST;
    job trial = job_start(plait_graph_allocator(j->graph));
    plait_scope_set(trial.root, PLAIT_SCOPE_TRAINING, false);
    const plait_tensor image = recipe_clean_view(r, recipe_input(r, trial.graph, 1));
    const plait_features features = recipe_features(r, trial.root, image, NULL);
    int64_t elements = plait_shape_count(plait_shape_of(image));
    for (size_t i = 0; i < features.stage_count; i++)
        elements = (int64_t)fmax((double)elements,
                                 (double)plait_shape_count(plait_shape_of(features.stages[i])));
    accept_status(j->root, job_finish(&trial));
    return batch_for(elements);
}

bool accept_pass(job *j, pass *p, const plait_recipe *recipe, const plait_image_source *images)
{
    return accept_recipe(j->root, &p->recipe, recipe) &&
           accept_source(j, &p->recipe, &p->images, images) && job_needs(j, "store", p->store);
}

/* Each statistic's next value is the batch's own; make it the mean over the batches so far. */
static void average_statistics(job *j)
{
    const plait_tensor share = plait_input(j->graph, "share", PLAIT_F64, PLAIT_SCALAR);
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(j->root, &cursor, &state);) {
        if (state.parameter || !is_float(plait_dtype_of(state.tensor)))
            continue;
        const plait_tensor kept =
            plait_mul(state.tensor, cast_like(affine(share, -1, 1), state.tensor));
        plait_assign(state.tensor,
                     plait_fma(plait_next(state.tensor), cast_like(share, kept), kept));
    }
}

/* A state as it was before calibrating. */
typedef struct {
    const char *name;
    plait_dtype dtype;
    plait_shape shape;
    size_t offset, bytes;
} kept_state;

typedef struct {
    kept_state *states;
    size_t count, bytes;
    char *values;
} backup;

/* Measures the states that calibrating changes, and lists them too unless `list` is NULL. */
static backup list_statistics(const job *j, kept_state *list)
{
    backup b = {.states = list};
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(j->root, &cursor, &state);) {
        if (state.parameter)
            continue;
        const plait_dtype dtype = plait_dtype_of(state.tensor);
        const plait_shape shape = plait_shape_of(state.tensor);
        const size_t bytes = (size_t)plait_shape_count(shape) * plait_dtype_size(dtype);
        if (list)
            list[b.count] = (kept_state){state.name, dtype, shape, b.bytes, bytes};
        b.count++;
        b.bytes += bytes;
    }
    return b;
}

/* It is empty if the job fails. */
static backup back_up(job *j, plait_store *store)
{
    backup b = list_statistics(j, NULL);
    b = list_statistics(j, job_alloc(j, (int64_t)b.count, sizeof *b.states));
    b.values = job_alloc(j, (int64_t)b.bytes, 1);
    for (size_t i = 0; i < b.count && job_ok(j); i++) {
        const kept_state *s = &b.states[i];
        accept_status(j->root, plait_store_read(store, s->name, b.values + s->offset, s->bytes));
    }
    return job_ok(j) ? b : (backup){0};
}

static void restore(plait_store *store, backup b)
{
    for (size_t i = 0; i < b.count; i++) {
        const kept_state *s = &b.states[i];
        (void)plait_store_write(store, s->name, s->dtype, s->shape, b.values + s->offset, s->bytes);
    }
}

static void calibrate(job *j, const pass *p)
{
    const plait_recipe *r = &p->recipe;
    const int64_t count = p->images.count, most = largest_batch(j, r);
    const int64_t batch = count < most ? count : most;
    recipe_encode_clean(r, recipe_input(r, j->graph, batch), true);
    if (!list_statistics(j, NULL).count)
        return;
    average_statistics(j);
    double share = 1;
    if (!job_compile(j, p->store, p->options) || !job_bind(j, "share", &share, sizeof share))
        return;
    const feed images = feed_start(j, r, &p->images, batch);
    const backup before = back_up(j, p->store);
    const int64_t batches = count / batch;
    for (int64_t done = 0; job_progress(j, "calibrate", done, batches) && done < batches; done++) {
        share = 1 / (double)(done + 1);
        feed_step(&images, done * batch);
    }
    if (!job_ok(j))
        restore(p->store, before);
}

plait_status plait_recipe_calibrate(const plait_recipe *recipe, plait_store *store,
                                    const plait_image_source *images,
                                    const plait_compile_options *options)
{
    job j = job_start(plait_store_allocator(store));
    pass p = {.store = store, .options = options};
    if (accept_pass(&j, &p, recipe, images))
        calibrate(&j, &p);
    return job_finish(&j);
}

void compute_rows(job *j, const pass *p, plait_tensor rows, void *results)
{
    const int64_t batch = plait_dim(rows, 0), count = p->images.count;
    const size_t row_bytes = (size_t)plait_dim(rows, 1) * plait_dtype_size(plait_dtype_of(rows));
    plait_output(rows, "rows");
    job_compile(j, p->store, p->options);
    const feed images = feed_start(j, &p->recipe, &p->images, batch);
    for (int64_t first = 0; first < count && job_progress(j, "embed", first, count);
         first += batch) {
        const int64_t start = tile_start(first, batch, count);
        feed_step(&images, start);
        job_read(j, "rows", (char *)results + (size_t)start * row_bytes, (size_t)batch * row_bytes);
    }
    job_progress(j, "embed", count, count);
}

plait_tensor encode_tile(job *j, const pass *p)
{
    const plait_recipe *r = &p->recipe;
    const int64_t batch = tile_rows(p->images.count, largest_batch(j, r));
    return recipe_encode_clean(r, recipe_input(r, j->graph, batch), false);
}

plait_status plait_recipe_embed(const plait_recipe *recipe, plait_store *store,
                                const plait_image_source *images,
                                const plait_compile_options *options, float *features)
{
    job j = job_start(plait_store_allocator(store));
    pass p = {.store = store, .options = options};
    if (accept_pass(&j, &p, recipe, images) && job_needs(&j, "features", features))
        compute_rows(&j, &p, plait_cast(encode_tile(&j, &p), PLAIT_F32), features);
    return job_finish(&j);
}

static plait_tensor likeliest_class(const plait_recipe *r, plait_tensor features)
{
    const plait_scope online = plait_scope_new(features.graph, "online");
    const char *classifier = method_of(r)->classifier;
    if (!classifier)
        return plait_refuse(online, PLAIT_E_ARGUMENT, "%s trains no classifier", r->method);
    return plait_argmax(
        plait_linear(plait_scope_child(online, classifier), features, r->classes, NULL), 1);
}

plait_status plait_recipe_classify(const plait_recipe *recipe, plait_store *store,
                                   const plait_image_source *images,
                                   const plait_compile_options *options, int32_t *classes)
{
    job j = job_start(plait_store_allocator(store));
    pass p = {.store = store, .options = options};
    if (accept_pass(&j, &p, recipe, images) && job_needs(&j, "classes", classes))
        compute_rows(&j, &p, likeliest_class(&p.recipe, encode_tile(&j, &p)), classes);
    return job_finish(&j);
}
