/* The backbone is built again to learn its states, which are copied into a store of their own. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ops/job.h"
#include "ops/methods/masked.h"
#include "ops/weights/layouts.h"
#include "ops/weights/timm.h"
#include "ops/weights/values.h"
#include "plait/onnx.h"

/* Sets the file's tensors apart from the staged store's seed. */
#define STAGED "encoder"

typedef struct {
    job job;
    plait_store *store, *staged;
    const char *path_in_store;
    short_text recipe_path; /* room for that */
    built_backbone backbone;
    bool in_f32; /* whatever the store holds */
} exporter;

static exporter start(plait_store *store)
{
    exporter e = {job_start(plait_store_allocator(store)), .store = store};
    if (job_needs(&e.job, "store", store))
        accept_status(e.job.root, plait_store_new_with(0, plait_store_allocator(store), &e.staged));
    return e;
}

static void note(exporter *e, const char *key, const char *value)
{
    if (job_ok(&e->job) && *value)
        accept_status(e->job.root, plait_store_set_metadata(e->staged, key, value));
}

static plait_scope at_inference(plait_graph *graph, const char *name)
{
    const plait_scope scope = plait_scope_new(graph, name);
    plait_scope_set(scope, PLAIT_SCOPE_TRAINING, false);
    return scope;
}

static plait_tensor one_image(plait_graph *graph, int64_t channels, int64_t height, int64_t width)
{
    return plait_input(graph, "images", PLAIT_F32, PLAIT_SHAPE(1, channels, height, width));
}

/* ---- Tensors ---- */

/* PyTorch's BatchNorm insists on a count of its batches, which nothing reads. */
static plait_status stage_counter(const exporter *e, const char *variance)
{
    char name[NAME_BYTES + sizeof "num_batches_tracked"];
    (void)snprintf(name, sizeof name, "%.*snum_batches_tracked",
                   (int)(strlen(variance) - strlen("running_var")), variance);
    return plait_store_write(e->staged, name, PLAIT_I64, PLAIT_SCALAR, &(int64_t){0},
                             sizeof(int64_t));
}

static plait_status stage(const exporter *e, const char *name, plait_shape wanted)
{
    char stored[NAME_BYTES], staged[NAME_BYTES];
    (void)snprintf(stored, sizeof stored, "%s%s%s", e->path_in_store, *e->path_in_store ? "." : "",
                   name);
    (void)snprintf(staged, sizeof staged, STAGED ".%s", name);
    plait_dtype dtype;
    plait_shape shape;
    plait_status status = plait_store_describe(e->store, stored, &dtype, &shape);
    if (!status && !same_shape(shape, wanted))
        return plait_fail(PLAIT_E_WEIGHT_SHAPE, "%s is %s, but in %s it is %s", stored,
                          format_shape(shape).text, e->backbone.name, format_shape(wanted).text);
    if (status ||
        (status = copy_tensor(e->store, stored, e->staged, staged, e->in_f32 ? PLAIT_F32 : dtype)))
        return status;
    return ends_with(name, "running_var") ? stage_counter(e, staged) : PLAIT_OK;
}

/* A table of sincos positions is zero until a step has used it, so one is taken here. Nothing but
 * the table is computed, since the graph has no output. */
static plait_status settle_positions(const exporter *e)
{
    const built_backbone *b = &e->backbone;
    plait_dtype dtype;
    if (b->o.positions != PLAIT_POSITIONS_SINCOS ||
        plait_store_describe(e->staged, STAGED ".pos_embed", &dtype, NULL) != PLAIT_OK)
        return PLAIT_OK;
    job j = job_start(plait_store_allocator(e->staged));
    const plait_tensor blank =
        plait_broadcast(plait_scalar(j.graph, dtype, 0), plait_shape_of(b->images));
    plait_backbone(at_inference(j.graph, STAGED), b->name, blank, &b->o);
    job_compile(&j, e->staged, PLAIT_COMPILE(.device = "reference"));
    job_step(&j);
    return job_finish(&j);
}

static bool stage_all(exporter *e)
{
    job *j = &e->job;
    const built_backbone *b = &e->backbone;
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; job_ok(j) && plait_scope_next_state(b->scope, &cursor, &state);)
        accept_status(j->root,
                      stage(e, relative_name(b->scope, &state), plait_shape_of(state.tensor)));
    note(e, "backbone", b->name);
    return job_ok(j);
}

static plait_status finish(exporter *e)
{
    plait_store_free(e->staged);
    return job_finish(&e->job);
}

static plait_status save(exporter *e, const char *path)
{
    job *j = &e->job;
    if (stage_all(e) && accept_status(j->root, settle_positions(e))) {
        const timm_recipe timm = describe_for_timm(&e->backbone);
        note(e, "format", "pt");
        if (timm.model) {
            note(e, "timm.model", timm.model);
            note(e, "timm.arguments", timm.arguments.text);
            note(e, "timm.changes", timm.changes.text);
        }
    }
    if (job_ok(j))
        accept_status(j->root, plait_store_save_part(e->staged, STAGED ".", path));
    return finish(e);
}

/* ---- A backbone by itself ---- */

plait_status plait_export_backbone(plait_store *store, const char *scope, const char *name,
                                   plait_shape image, const char *path,
                                   const plait_backbone_options *options)
{
    exporter e = start(store);
    job *j = &e.job;
    built_backbone *b = &e.backbone;
    *b = (built_backbone){name, at_inference(j->graph, "backbone"), .o = *PLAIT_BACKBONE()};
    e.path_in_store = scope;
    if (job_needs(j, "scope", scope) && accept_options(j->root, &b->o, options) &&
        accept_range(j->root, PLAIT_E_SHAPE, "the image's rank", image.rank, 3, 3)) {
        b->o.masked = b->o.kept = (plait_tensor){0}; /* and so there is no mask token */
        b->images = one_image(j->graph, image.dims[0], image.dims[1], image.dims[2]);
        plait_backbone(b->scope, name, b->images, &b->o);
    }
    return save(&e, path);
}

/* ---- A recipe's encoder ---- */

static const char *network_name(size_t position)
{
    static const char *const names[] = {"online", "target"};
    return position < LENGTH_OF(names) ? names[position] : NULL;
}

static method_encode *encoder_of(const plait_recipe *r)
{
    return method_of(r)->encode ? method_of(r)->encode : recipe_encode;
}

static built_backbone build_encoder(plait_graph *graph, const plait_recipe *r)
{
    const plait_scope network = at_inference(graph, "network");
    built_backbone b = {r->backbone, plait_scope_child(network, "encoder"),
                        .o = recipe_backbone(r)};
    b.images =
        one_image(graph, r->channels, r->crop ? r->crop : r->height, r->crop ? r->crop : r->width);
    encoder_of(r)(r, network, b.images, &b.o);
    b.o.mean_pooling = encoder_of(r) == encode_mean;
    return b;
}

static bool choose_encoder(exporter *e, plait_recipe *r, const plait_recipe *recipe,
                           const char *network)
{
    if (!accept_recipe(e->job.root, r, recipe))
        return false;
    network = network ? network : network_name(method_of(r)->keeps_target);
    accept_status(e->job.root, find_name("network", network, network_name, &(size_t){0}));
    short_append(&e->recipe_path, "%s.encoder", network);
    e->path_in_store = e->recipe_path.text;
    e->backbone = build_encoder(e->job.graph, r);
    note(e, "method", r->method);
    note(e, "network", network);
    return job_ok(&e->job);
}

plait_status plait_recipe_export(const plait_recipe *recipe, plait_store *store,
                                 const char *network, const char *path)
{
    exporter e = start(store);
    plait_recipe r;
    if (!choose_encoder(&e, &r, recipe, network))
        return finish(&e);
    note(&e, "mean", by_channel(r.mean, r.channels).text);
    note(&e, "std", by_channel(r.std, r.channels).text);
    return save(&e, path);
}

/* ---- The same for ONNX ---- */

/* Primes, which no other axis is likely to have as its size. */
enum { ONE_BATCH = 1009, OTHER_BATCH = 1013 };

static void note_input(exporter *e, const plait_recipe *r)
{
    const plait_crop_kind crop =
        recipe_augmentation(r, (stored_images){.graph = e->job.graph}).crop;
    short_text input = {""};
    short_append(&input,
                 "uint8 [batch, %" PRId64 ", %" PRId64 ", %" PRId64 "]: %spixels from 0 to 255, "
                 "which the model normalises by itself. ",
                 r->channels, r->height, r->width, r->channels == 3 ? "RGB " : "");
    if (crop == PLAIT_CROP_LIGHT || crop == PLAIT_CROP_RESIZED)
        short_append(&input, "Resize the whole of any other image: bilinear, %s antialiasing.",
                     crop == PLAIT_CROP_LIGHT ? "without" : "with");
    else
        short_append(&input, "Take the middle of a larger image.");
    note(e, "input", input.text);
}

static plait_graph *build_for_onnx(const exporter *e, const plait_recipe *r, int64_t batch)
{
    plait_graph *graph = plait_graph_new_with(plait_store_allocator(e->staged));
    const plait_scope root = plait_scope_root(graph);
    plait_scope_set(root, PLAIT_SCOPE_TRAINING, false);
    const plait_backbone_options options = recipe_backbone(r);
    const plait_tensor views = recipe_clean_view(r, recipe_input(r, graph, batch));
    plait_output(encoder_of(r)(r, root, views, &options), "features");
    return graph;
}

plait_status plait_recipe_export_onnx(const plait_recipe *recipe, plait_store *store,
                                      const char *network, const char *path)
{
    exporter e = start(store);
    plait_recipe r;
    e.in_f32 = true; /* runtimes have no convolution in f64 */
    if (!choose_encoder(&e, &r, recipe, network) || !stage_all(&e))
        return finish(&e);
    r.precision = PLAIT_PRECISION_F32;
    if (r.mixed_sizes && r.crop)
        r.height = r.width = r.crop;
    r.mixed_sizes = false;
    note_input(&e, &r);
    plait_graph *one = build_for_onnx(&e, &r, ONE_BATCH);
    plait_graph *other = build_for_onnx(&e, &r, OTHER_BATCH);
    if (job_ok(&e.job) && accept_status(e.job.root, plait_graph_status(other)))
        accept_status(e.job.root, plait_export_onnx(one, e.staged, path,
                                                    PLAIT_EXPORT_ONNX(.other_batch = other)));
    plait_graph_free(one);
    plait_graph_free(other);
    return finish(&e);
}
