#include "ops/methods/pseudo_labels.h"

#include <stdlib.h>
#include <string.h>

#include "ops/methods/shares.h"
#include "ops/splitmix.h"

enum { BALANCE_ROUNDS = 25 };
static const double BALANCE_EPSILON = 0.02;
static const char LABELS[] = "clusters.labels", LABELLED_FOR[] = "clusters.epoch";

/* ---- In a step ---- */

bool accept_clusters(const plait_recipe *recipe, plait_graph *graph, const char *setting)
{
    return accept_range(plait_scope_root(graph), PLAIT_E_PROTOTYPES, setting,
                        recipe_real(recipe, setting), 2, (double)recipe->image_count);
}

plait_tensor pseudo_labels(const plait_recipe *recipe, plait_graph *graph)
{
    const plait_scope scope = plait_scope_new(graph, "clusters");
    plait_state(scope, "epoch", PLAIT_I64, PLAIT_SCALAR, PLAIT_STATE(.value = -1));
    const plait_tensor all = plait_state(
        scope, "labels", PLAIT_I32, PLAIT_SHAPE(recipe->image_count), PLAIT_STATE(.value = -1));
    /* An index out of range gathers 0, which must not pass for a label. */
    return plait_shift(plait_gather(plait_shift(all, 1), 0, recipe_indices(recipe, graph)), -1);
}

plait_tensor classify(plait_scope online, const char *name, plait_tensor features, int64_t classes)
{
    const plait_scope scope = plait_scope_child(plait_scope_child(online, "classifier"), name);
    return plait_linear(scope, features, classes, PLAIT_LINEAR(.fill = PLAIT_FILL_ZEROS));
}

/* ---- Labelling ---- */

bool find_clusters(clustering *c, point_set points, int64_t clusters, int32_t *labels)
{
    const plait_sinkhorn_options *balance =
        PLAIT_SINKHORN(.epsilon = BALANCE_EPSILON, .rounds = BALANCE_ROUNDS);
    const plait_kmeans_options *options =
        PLAIT_KMEANS(.rounds = (int)recipe_whole(c->recipe, "kmeans_rounds"),
                     .seed = next_random(&c->random),
                     .balance = recipe_chose(c->recipe, "balance", "sinkhorn") ? balance : NULL,
                     .compile = c->options, .allocator = plait_graph_allocator(c->job.graph));
    return job_ok(&c->job) &&
           accept_status(c->job.root, plait_kmeans(points.values, points.count, points.width,
                                                   clusters, options, NULL, labels));
}

static point_set whiten(clustering *c, point_set features)
{
    job *j = &c->job;
    const int64_t count = features.count, most = recipe_whole(c->recipe, "components");
    const int64_t components = features.width < most ? features.width : most;
    float *whitened = job_alloc(j, count, (size_t)components * sizeof *whitened);
    const plait_whiten_options *options =
        PLAIT_WHITEN(.unit = true, .compile = c->options,
                     .allocator = plait_graph_allocator(j->graph));
    if (job_ok(j))
        accept_status(j->root, plait_whiten(features.values, count, features.width, components,
                                            options, whitened));
    return (point_set){whitened, count, components};
}

static plait_status zero_state(plait_store *store, const char *name)
{
    plait_dtype dtype;
    plait_shape shape;
    plait_status status = plait_store_describe(store, name, &dtype, &shape);
    if (status != PLAIT_OK)
        return status;
    const size_t bytes = (size_t)plait_shape_count(shape) * plait_dtype_size(dtype);
    void *zeros = plait_allocate(plait_store_allocator(store), bytes, 0);
    status = zeros ? plait_store_write(store, name, dtype, shape, zeros, bytes)
                   : plait_fail(PLAIT_E_MEMORY, "no memory to reset %s", name);
    plait_release(plait_store_allocator(store), zeros, bytes);
    return status;
}

/* New labels have nothing to do with the old, so the optimizer's moments go too. */
static void reset_classifier(job *j, plait_store *store)
{
    for (size_t i = 0; i < plait_store_count(store) && job_ok(j); i++)
        if (strstr(plait_store_name(store, i), "online.classifier."))
            accept_status(j->root, zero_state(store, plait_store_name(store, i)));
}

static void relabel(clustering *c, labeller *label, plait_store *store,
                    const plait_image_source *images, int64_t epoch, int32_t *labels)
{
    job *j = &c->job;
    point_set features = embed_together(j, c->recipe, store, c->options, images);
    if (features.values)
        features = whiten(c, features);
    if (features.values && job_ok(j))
        label(c, features, labels);
    job_broadcast(j, c->options->group, labels, (size_t)features.count * sizeof *labels);
    reset_classifier(j, store);
    if (job_ok(j) &&
        accept_status(j->root,
                      plait_store_write(store, LABELS, PLAIT_I32, PLAIT_SHAPE(features.count),
                                        labels, (size_t)features.count * sizeof *labels)))
        accept_status(j->root, plait_store_write(store, LABELLED_FOR, PLAIT_I64, PLAIT_SCALAR,
                                                 &epoch, sizeof epoch));
}

/* ---- Sampling ---- */

typedef struct {
    int64_t label, image;
} member;

static int by_label(const void *first, const void *second)
{
    const member *a = first, *b = second;
    const int64_t lead = a->label != b->label ? a->label - b->label : a->image - b->image;
    return (lead > 0) - (lead < 0);
}

/* The clusters take turns, each giving a random member, and the result is shuffled. */
static void sample_evenly(job *j, const int32_t *labels, int64_t count, uint64_t random,
                          int64_t *order)
{
    member *members = job_alloc(j, count, sizeof *members);
    int64_t *starts = job_alloc(j, count + 1, sizeof *starts), clusters = 0;
    if (!job_ok(j))
        return;
    for (int64_t i = 0; i < count; i++)
        members[i] = (member){labels[i], i};
    qsort(members, (size_t)count, sizeof *members, by_label);
    for (int64_t i = 1; i <= count; i++)
        if (i == count || members[i].label != members[i - 1].label)
            starts[++clusters] = i;

    for (int64_t i = 0, turn = 0; i < count; i++, turn = turn + 1 < clusters ? turn + 1 : 0) {
        const int64_t drawn = starts[turn] + random_below(&random, starts[turn + 1] - starts[turn]);
        const int64_t place = random_below(&random, i + 1);
        order[i] = order[place];
        order[place] = members[drawn].image;
    }
}

/* A run that resumes within an epoch finds its labels in the store, and gets the same order. */
plait_status start_labelled_epoch(labeller *label, const plait_recipe *recipe, plait_store *store,
                                  const plait_compile_options *options,
                                  const plait_image_source *images, int64_t epoch, int64_t *order)
{
    clustering c = {job_start(plait_store_allocator(store)), recipe, options, 0};
    job *j = &c.job;
    const int64_t count = recipe->image_count;
    const int64_t due = epoch - epoch % recipe_whole(recipe, "cluster_every");
    int32_t *labels = job_alloc(j, count, sizeof *labels);
    int64_t labelled_for = -1;
    if (accept_status(j->root, plait_store_read(store, "seed", &c.random, sizeof c.random)))
        accept_status(j->root,
                      plait_store_read(store, LABELLED_FOR, &labelled_for, sizeof labelled_for));
    if (!job_agree(j, options->group))
        return job_finish(j);

    c.random = next_random(&c.random) ^ (uint64_t)epoch;
    const uint64_t sampling = next_random(&c.random);
    if (labelled_for != due)
        relabel(&c, label, store, images, due, labels);
    else
        accept_status(j->root,
                      plait_store_read(store, LABELS, labels, (size_t)count * sizeof *labels));
    sample_evenly(j, labels, count, sampling, order);
    job_agree(j, options->group);
    return job_finish(j);
}
