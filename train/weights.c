/* --init, and plait export. */
#include "train/weights.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "plait/weights.h"
#include "train/commands.h"
#include "train/data/source.h"
#include "train/merges.h"
#include "train/published.h"
#include "train/run.h"
#include "train/settings/own.h"
#include "train/support.h"

/* The metadata that keeps the images' shape with a run's weights: "3x32x32". */
#define IMAGE_KEY "image"
#define MIXED_KEY "mixed_sizes" /* present if that shape is only their bound */

/* Published weights on their way in. */
typedef struct {
    settings *s;
    bool alone; /* they are no run's start: nothing is printed, and they say what images are like */
    char path[PATH_MAX];
    plait_weights_info file;
} arrival;

static plait_status arrive(arrival *a, settings *s, bool alone)
{
    *a = (arrival){s, alone, .file.size = sizeof a->file};
    TRY(published_find_weights(s->init, a->path));
    return plait_weights_describe(a->path, &a->file);
}

static bool brings_text_encoder(const arrival *a)
{
    return a->file.vocabulary && run_method(a->s).captioned;
}

/* ---- The networks' settings ---- */

/* As if it had been given, so that it outlasts the defaults. */
static plait_status adopt(const arrival *a, const char *name, const char *value)
{
    if (settings_given(a->s, name))
        return PLAIT_OK;
    if (!a->alone)
        printf("init: the file sets %s=%s\n", name, value);
    return settings_set(a->s, key_named(name), value);
}

static plait_status adopt_number(const arrival *a, const char *name, int64_t value)
{
    value_word text;
    snprintf(text, sizeof text, "%lld", (long long)value);
    return adopt(a, name, text);
}

/* A run has read its images by now, and only a CLIP has the keys of a text encoder. */
static plait_status adopt_published(void *context, const char *name, const char *value)
{
    const arrival *a = context;
    if (strcmp(name, "channels") == 0 && !a->alone)
        return PLAIT_OK;
    if (key_named(name)->group != KEYS_OWN || run_method(a->s).captioned)
        return adopt(a, name, value);
    if (strcmp(name, "activation") == 0 && strcmp(value, "quick-gelu") != 0)
        warning("%s was trained with the activation %s, but under %s its ViT has quick-gelu",
                a->path, value, a->s->recipe.method);
    return PLAIT_OK;
}

static plait_status adopt_clip_vit(const arrival *a)
{
    TRY(adopt(a, "backbone", a->file.backbone));
    TRY(adopt_number(a, "embed_dim", a->file.width));
    TRY(adopt_number(a, "depth", a->file.depth));
    return a->file.image_size ? adopt_number(a, "crop", a->file.image_size) : PLAIT_OK;
}

static plait_status adopt_text_encoder(const arrival *a)
{
    TRY(adopt_number(a, "projection", a->file.projection));
    TRY(adopt_number(a, "vocabulary", a->file.vocabulary));
    TRY(adopt_number(a, "context", a->file.context));
    TRY(adopt_number(a, "text_width", a->file.text_width));
    return adopt_number(a, "text_depth", a->file.text_depth);
}

static plait_status adopt_settings(arrival *a)
{
    const plait_recipe *r = &a->s->recipe;
    const plait_weights_info *file = &a->file;
    TRY(file->backbone ? adopt_clip_vit(a) : PLAIT_OK);
    if (file->stem != PLAIT_STEM_AUTO)
        TRY(adopt(a, "stem", file->stem == PLAIT_STEM_SMALL ? "small" : "large"));
    if (file->patch && (file->patch != r->patch || file->backbone))
        TRY(adopt_number(a, "patch", file->patch));
    if (file->registers != r->registers)
        TRY(adopt_number(a, "registers", file->registers));
    if (file->layer_scale != (r->layer_scale > 0))
        TRY(adopt_number(a, "layer_scale", file->layer_scale));
    TRY(brings_text_encoder(a) ? adopt_text_encoder(a) : PLAIT_OK);
    if (file->backbone || brings_text_encoder(a))
        TRY(published_read_settings(a->path, adopt_published, a));
    return own_settle(a->s);
}

static plait_status new_store(program *p, settings *s)
{
    TRY(plait_store_new(s->seed, &p->store));
    return run_method(s).captioned ? merges_choose(s, p->store) : PLAIT_OK;
}

plait_status weights_prepare(program *p, settings *s)
{
    if (!*s->init && (*s->init_prefix || s->init_partial))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "init_prefix and init_partial have no use without --init");
    if (*s->init) {
        arrival a;
        TRY(arrive(&a, s, false));
        TRY(adopt_settings(&a));
    }
    return new_store(p, s);
}

/* ---- Loading ---- */

/* A checkpoint has hundreds of tensors that are not its encoder's. */
enum { MOST_OUTSIDE_LISTED = 4 };

typedef struct {
    size_t loaded, missing, outside;
    value_text some_outside;
} tally;

static void report(void *context, plait_weight_fate fate, const char *name, const char *detail)
{
    tally *t = context;
    t->loaded += fate == PLAIT_WEIGHT_LOADED || fate == PLAIT_WEIGHT_ADAPTED;
    t->missing += fate == PLAIT_WEIGHT_MISSING;
    const size_t used = strlen(t->some_outside);
    if (fate == PLAIT_WEIGHT_ADAPTED)
        printf("init: adapted %s: %s\n", name, detail);
    else if (fate == PLAIT_WEIGHT_MISSING)
        printf("init: missing %s\n", name);
    else if (fate == PLAIT_WEIGHT_UNEXPECTED)
        printf("init: unexpected %s\n", name);
    else if (fate == PLAIT_WEIGHT_OUTSIDE && t->outside++ < MOST_OUTSIDE_LISTED)
        snprintf(t->some_outside + used, sizeof t->some_outside - used, " %s", name);
}

static plait_status load(const program *p, settings *s)
{
    arrival a;
    tally t = {0};
    TRY(arrive(&a, s, false));
    const plait_scope online = plait_scope_new(p->graph, "online");
    const plait_scope scope =
        brings_text_encoder(&a) ? online : plait_scope_child(online, "encoder");
    const plait_status status = plait_import_weights(
        scope, p->store, a.path,
        PLAIT_IMPORT_WEIGHTS(.prefix = s->init_prefix, .partial = s->init_partial, .context = &t,
                             .report = report));
    if (status == PLAIT_E_FORMAT && t.missing)
        return plait_fail(status, "%s. To load the rest, give --init-partial", plait_last_error());
    TRY(status);
    if (t.outside)
        printf("init: %zu unexpected outside its backbone:%s%s\n", t.outside, t.some_outside,
               t.outside > MOST_OUTSIDE_LISTED ? " ..." : "");
    printf("init: loaded %zu tensors from %s\n", t.loaded, s->init);
    return PLAIT_OK;
}

static plait_status note_image_shape(plait_store *store, const plait_recipe *r)
{
    value_text shape;
    snprintf(shape, sizeof shape, "%" PRId64 "x%" PRId64 "x%" PRId64, r->channels, r->height,
             r->width);
    TRY(plait_store_set_metadata(store, IMAGE_KEY, shape));
    return r->mixed_sizes ? plait_store_set_metadata(store, MIXED_KEY, "true") : PLAIT_OK;
}

plait_status weights_start(program *p, settings *s)
{
    TRY(note_image_shape(p->store, &s->recipe));
    return *s->init ? load(p, s) : PLAIT_OK;
}

plait_status weights_open_clip(program *p, settings *s, const char *path)
{
    arrival a;
    TRY(settings_set(s, key_named("init"), path));
    TRY(arrive(&a, s, true));
    if (!a.file.vocabulary || !a.file.backbone || !a.file.image_size)
        return plait_fail(PLAIT_E_FORMAT,
                          "%s is neither a run's folder nor a CLIP with a ViT and a text encoder",
                          path);
    s->recipe.height = s->recipe.width = a.file.image_size;
    TRY(run_choose_method(s, "clip"));
    TRY(adopt_settings(&a));
    TRY(adopt(&a, "channels", "3"));
    TRY(new_store(p, s));
    TRY(settings_default_recipe(s));
    TRY(note_image_shape(p->store, &s->recipe));
    p->graph = plait_graph_new();
    plait_recipe_step(p->graph, &s->recipe);
    return plait_import_weights(plait_scope_new(p->graph, "online"), p->store, a.path, NULL);
}

/* ---- Exporting ---- */

plait_status weights_image_shape(settings *s, const plait_store *store, const char *path)
{
    int64_t *const sizes[] = {&s->recipe.channels, &s->recipe.height, &s->recipe.width};
    const char *text = plait_store_metadata(store, IMAGE_KEY);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char *end = NULL;
        if (!text || (*sizes[i] = strtoll(text, &end, 10)) < 1)
            return plait_fail(PLAIT_E_FORMAT, "%s does not say what images it was trained on",
                              path);
        text = end + (*end == 'x');
    }
    TRY(settings_default_recipe(s));
    s->recipe.mixed_sizes = plait_store_metadata(store, MIXED_KEY);
    return PLAIT_OK;
}

static plait_status spare_run(const char *out, const char *folder)
{
    static const char *const names[] = {RUN_WEIGHTS, RUN_PREVIOUS, RUN_CONFIG, RUN_METRICS};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char path[PATH_MAX];
        TRY(join_path(path, folder, names[i]));
        if (is_same_file(out, path))
            return plait_fail(PLAIT_E_ARGUMENT, "out is %s, which would replace the run", out);
    }
    return PLAIT_OK;
}

static plait_status export_with_text(const settings *s, plait_store *store)
{
    if (!run_method(s).captioned)
        return plait_fail(PLAIT_E_ARGUMENT, "%s has no text encoder; leave out --with-text",
                          s->recipe.method);
    if (s->network || has_extension(s->out, "safetensors onnx"))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "with --with-text, out is a folder, and network has no use");
    TRY(published_write(s, store, s->out));
    printf("both encoders are in the folder %s\n", s->out);
    return PLAIT_OK;
}

static plait_status export_run(settings *s, plait_store *store, const char *folder)
{
    char weights[PATH_MAX];
    TRY(join_path(weights, folder, RUN_WEIGHTS));
    TRY(run_read_weights(store, folder));
    TRY(weights_image_shape(s, store, weights));
    if (s->with_text)
        return export_with_text(s, store);
    const char *network = s->network ? s->network : run_method(s).network;
    const char *extension = strrchr(s->out, '.');
    const bool onnx = extension && !strcasecmp(extension, ".onnx");
    TRY((onnx ? plait_recipe_export_onnx : plait_recipe_export)(&s->recipe, store, network,
                                                                s->out));
    printf("the %s network's %s is in %s\n", network, s->recipe.backbone, s->out);
    if (extension && (!strcasecmp(extension, ".pt") || !strcasecmp(extension, ".pth")))
        warning("%s is a safetensors file, whatever its name; torch.load cannot read it", s->out);
    return PLAIT_OK;
}

plait_status command_export(const char *subject, settings *s)
{
    TRY(run_require_folder(subject));
    plait_store *store;
    TRY(settings_require(s, "out"));
    TRY(spare_run(s->out, subject));
    TRY(run_read_recipe(s, subject));
    TRY(plait_store_new(0, &store));
    const plait_status status = export_run(s, store, subject);
    plait_store_free(store);
    return status;
}
