/* Using the space that CLIP's images and texts share. */
#include <inttypes.h>

#include "ops/methods/clip.h"
#include "ops/methods/encoder.h"

enum { MLP_RATIO = 4 };

static plait_scope online_at_inference(const job *j)
{
    const plait_scope online = plait_scope_new(j->graph, "online");
    plait_scope_set(online, PLAIT_SCOPE_TRAINING, false);
    return online;
}

static plait_tensor unit_rows(plait_tensor x)
{
    return plait_cast(plait_l2_normalize(x), PLAIT_F32);
}

/* ---- Images ---- */

static plait_tensor project_tile(job *j, const pass *p)
{
    return unit_rows(project_features(&p->recipe, online_at_inference(j), encode_tile(j, p)));
}

plait_status plait_recipe_project_images(const plait_recipe *recipe, plait_store *store,
                                         const plait_image_source *images,
                                         const plait_compile_options *options, float *rows)
{
    job j = job_start(plait_store_allocator(store));
    pass p = {.store = store, .options = options};
    if (accept_pass(&j, &p, recipe, images) && accept_captioned(j.root, &p.recipe) &&
        job_needs(&j, "rows", rows))
        compute_rows(&j, &p, project_tile(&j, &p), rows);
    return job_finish(&j);
}

/* ---- Texts ---- */

/* The context if there is none. */
static int64_t end_position(const int32_t *ids, int64_t context, int64_t end_token)
{
    int32_t highest = ids[0];
    for (int64_t i = 1; i < context; i++)
        highest = ids[i] > highest ? ids[i] : highest;
    int64_t end = 0;
    while (end < context && ids[end] != (end_token ? end_token : highest))
        end++;
    return end;
}

static bool accept_ids(plait_scope scope, const plait_recipe *r, const plait_texts *texts,
                       int64_t text)
{
    const plait_text_encoder_options o = recipe_text_encoder(r);
    const int64_t context = recipe_whole(r, "context");
    const int32_t *ids = texts->tokens + text * context;
    const int64_t end = end_position(ids, context, o.end_token);
    if (end == context)
        return REFUSE(scope, PLAIT_E_ARGUMENT, "text %" PRId64 " lacks the end token, %" PRId64,
                      text, o.end_token);
    for (int64_t i = 0; i <= end; i++)
        if (ids[i] < 0 || ids[i] >= o.vocabulary)
            return REFUSE(scope, PLAIT_E_ARGUMENT,
                          "text %" PRId64 " has the id %d, but the vocabulary is 0 to %" PRId64,
                          text, ids[i], o.vocabulary - 1);
    return true;
}

static bool accept_texts(job *j, const plait_recipe *r, plait_texts *texts,
                         const plait_texts *given)
{
    *texts = *PLAIT_TEXTS();
    bool accepted =
        accept_captioned(j->root, r) && job_needs(j, "texts", given) &&
        accept_options(j->root, texts, given) &&
        accept_at_least(j->root, PLAIT_E_EMPTY, "the number of texts", (double)texts->count, 1) &&
        job_needs(j, "texts->tokens", texts->tokens);
    for (int64_t i = 0; accepted && i < texts->count; i++)
        accepted = accept_ids(j->root, r, texts, i);
    return accepted;
}

static void project_texts(job *j, const pass *p, const plait_texts *texts, float *rows)
{
    const plait_recipe *r = &p->recipe;
    const int64_t context = recipe_whole(r, "context"), count = texts->count;
    const int64_t batch =
        tile_rows(count, batch_for(context * MLP_RATIO * recipe_whole(r, "text_width")));
    plait_output(
        unit_rows(project_tokens(r, online_at_inference(j), recipe_tokens(r, j->graph, batch))),
        "rows");
    job_compile(j, p->store, p->options);
    for (int64_t first = 0; first < count && job_progress(j, "embed texts", first, count);
         first += batch) {
        const int64_t start = tile_start(first, batch, count);
        job_bind(j, "tokens", texts->tokens + start * context,
                 (size_t)(batch * context) * sizeof *texts->tokens);
        job_step(j);
        job_read(j, "rows", rows + start * r->projection,
                 (size_t)(batch * r->projection) * sizeof *rows);
    }
    job_progress(j, "embed texts", count, count);
}

plait_status plait_recipe_project_texts(const plait_recipe *recipe, plait_store *store,
                                        const plait_texts *texts,
                                        const plait_compile_options *options, float *rows)
{
    job j = job_start(plait_store_allocator(store));
    pass p = {.store = store, .options = options};
    plait_texts t;
    if (accept_recipe(j.root, &p.recipe, recipe) && accept_texts(&j, &p.recipe, &t, texts) &&
        job_needs(&j, "store", store) && job_needs(&j, "rows", rows))
        project_texts(&j, &p, &t, rows);
    return job_finish(&j);
}

/* ---- Classifying by prompts ---- */

static int64_t class_of(const plait_texts *prompts, int64_t position)
{
    return prompts->labels ? prompts->labels[position] : position;
}

/* 0 if the job fails. Since each class needs a prompt, there are no more than prompts. */
static int64_t count_classes(job *j, const plait_texts *prompts)
{
    bool *prompted = job_alloc(j, prompts->count, sizeof *prompted);
    int64_t classes = 0;
    for (int64_t i = 0; i < prompts->count && job_ok(j); i++) {
        const int64_t label = class_of(prompts, i);
        if (accept_at_least(j->root, PLAIT_E_CLASSES, "a prompt's label", (double)label, 0) &&
            label < prompts->count)
            prompted[label] = true;
        classes = label < classes ? classes : label + 1;
    }
    for (int64_t label = 0; label < classes && job_ok(j); label++)
        if (!prompted[label])
            plait_refuse(j->root, PLAIT_E_CLASSES, "class %" PRId64 " has no prompt", label);
    return job_ok(j) ? classes : 0;
}

/* [classes, projection]: the direction of each class's prompts. */
static plait_tensor class_rows(job *j, const pass *p, const plait_texts *prompts)
{
    const int64_t classes = count_classes(j, prompts), width = p->recipe.projection;
    float *rows = job_alloc(j, prompts->count, (size_t)width * sizeof *rows);
    float *sums = job_alloc(j, classes, (size_t)width * sizeof *sums);
    if (!job_ok(j) || !accept_status(j->root, plait_recipe_project_texts(
                                                  &p->recipe, p->store, prompts, p->options, rows)))
        return poisoned(j->root);
    for (int64_t i = 0; i < prompts->count; i++)
        for (int64_t k = 0; k < width; k++)
            sums[class_of(prompts, i) * width + k] += rows[i * width + k];
    return unit_rows(plait_constant(j->graph, PLAIT_F32, PLAIT_SHAPE(classes, width), sums));
}

plait_status plait_recipe_zero_shot(const plait_recipe *recipe, plait_store *store,
                                    const plait_image_source *images, const plait_texts *prompts,
                                    const plait_compile_options *options, int32_t *classes)
{
    job j = job_start(plait_store_allocator(store));
    pass p = {.store = store, .options = options};
    plait_texts t;
    if (accept_pass(&j, &p, recipe, images) && accept_texts(&j, &p.recipe, &t, prompts) &&
        job_needs(&j, "classes", classes)) {
        const plait_tensor seen = project_tile(&j, &p); /* which checks the projection's width */
        const plait_tensor cosines = plait_matmul(seen, plait_transpose(class_rows(&j, &p, &t)));
        compute_rows(&j, &p, plait_argmax(cosines, 1), classes);
    }
    return job_finish(&j);
}
