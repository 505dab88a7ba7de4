/* The whole of the method "clip", as Hugging Face's CLIPModel. Like a backbone, it is built again
 * to learn its states. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ops/backbones/backbone.h"
#include "ops/job.h"
#include "ops/methods/clip.h"
#include "ops/text/encoder.h"
#include "ops/weights/layouts.h"
#include "ops/weights/timm.h"
#include "ops/weights/values.h"

/* Sets the file's tensors apart from the staged store's seed. */
#define STAGED "model."

enum { MLP_RATIO = 4 };

/* ---- Tensors ---- */

/* The class token is a vector there, and the image's positions a matrix. */
static plait_shape their_shape(const char *name, plait_shape ours, int parts)
{
    if (ends_with(name, ".cls_token"))
        return PLAIT_SHAPE(ours.dims[2]);
    if (ends_with(name, ".pos_embed") && ours.rank == 3)
        return PLAIT_SHAPE(ours.dims[1], ours.dims[2]);
    ours.dims[0] /= parts;
    return ours;
}

static plait_status stage(plait_store *store, plait_store *staged, plait_scope online,
                          const plait_state_info *state)
{
    layout theirs = hugging_face_clip_layout;
    memcpy(theirs.prefix, STAGED, sizeof STAGED);
    origin o;
    translate_name(&theirs, relative_name(online, state), &o);

    const plait_dtype dtype = plait_dtype_of(state->tensor);
    const plait_shape wanted = plait_shape_of(state->tensor);
    values all;
    plait_status status = values_read(&all, store, &state->name, 1, dtype);
    if (!status && !same_shape(all.shape, wanted))
        status = plait_fail(PLAIT_E_WEIGHT_SHAPE, "%s is %s, but in the recipe it is %s",
                            state->name, format_shape(all.shape).text, format_shape(wanted).text);
    for (int i = 0; !status && i < o.count; i++) {
        values part = all;
        part.shape = their_shape(state->name, wanted, o.count);
        part.at += i * plait_shape_count(part.shape);
        status = values_write(&part, staged, o.names[i], dtype);
    }
    values_free(&all);
    return status;
}

/* ---- The configuration ---- */

static void add_tower(short_text *config, const char *key, int64_t width, int depth, int heads,
                      const plait_recipe *r)
{
    short_append(config,
                 ", \"%s\": {\"hidden_size\": %" PRId64 ", \"intermediate_size\": %" PRId64 ", "
                 "\"num_hidden_layers\": %d, \"num_attention_heads\": %d, \"hidden_act\": \"%s\", "
                 "\"projection_dim\": %" PRId64 ", ",
                 key, width, MLP_RATIO * width, depth, heads,
                 recipe_chose(r, "activation", "gelu") ? "gelu" : "quick_gelu", r->projection);
}

static short_text configuration(const plait_recipe *r, int patch)
{
    short_text config = {""};
    short_append(&config, "{\"model_type\": \"clip\", \"projection_dim\": %" PRId64, r->projection);

    const plait_text_encoder_options text = recipe_text_encoder(r);
    add_tower(&config, "text_config", text.width, text.depth, text_heads(&text), r);
    short_append(&config,
                 "\"vocab_size\": %" PRId64 ", \"max_position_embeddings\": %" PRId64
                 ", \"bos_token_id\": null, \"pad_token_id\": 0, \"eos_token_id\": %" PRId64 "}",
                 text.vocabulary, recipe_whole(r, "context"),
                 text.end_token ? text.end_token : text.vocabulary - 1);

    const plait_backbone_options vit = with_named_sizes(r->backbone, recipe_backbone(r));
    if (is_clip_vit(r->backbone) && !vit.registers && vit.layer_scale == 0) {
        add_tower(&config, "vision_config", vit.width, vit.depth, vit.heads, r);
        short_append(&config,
                     "\"num_channels\": %" PRId64 ", \"image_size\": %" PRId64
                     ", \"patch_size\": %d}",
                     r->channels, vit.image_size, patch);
    }
    short_append(&config, "}");
    return config;
}

/* ---- The file ---- */

/* Gives the side of the backbone's patches. */
static int build_model(const plait_recipe *r, plait_scope online)
{
    plait_scope_set(online, PLAIT_SCOPE_TRAINING, false);
    const plait_tensor view = recipe_clean_view(r, recipe_input(r, online.graph, 1));
    const plait_features features = recipe_features(r, online, view, NULL);
    project_features(r, online, features.pooled);
    project_tokens(r, online, recipe_tokens(r, online.graph, 1));
    plait_logit_scale(online, plait_recipe_dtype(r), r->temperature);
    return features.patch;
}

static void export_model(job *j, const plait_recipe *r, plait_store *store, plait_store *staged,
                         const char *path)
{
    const plait_scope online = plait_scope_new(j->graph, "online");
    const short_text config = configuration(r, build_model(r, online));
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; job_ok(j) && plait_scope_next_state(online, &cursor, &state);)
        accept_status(j->root, stage(store, staged, online, &state));
    const short_text mean = by_channel(r->mean, r->channels), std = by_channel(r->std, r->channels);
    const char *const notes[][2] = {
        {"format", "pt"},    {"method", r->method}, {"backbone", r->backbone},
        {"mean", mean.text}, {"std", std.text},     {"transformers.config", config.text}};
    for (size_t i = 0; i < LENGTH_OF(notes) && job_ok(j); i++)
        accept_status(j->root, plait_store_set_metadata(staged, notes[i][0], notes[i][1]));
    if (job_ok(j))
        accept_status(j->root, plait_store_save_part(staged, STAGED, path));
}

plait_status plait_recipe_export_clip(const plait_recipe *recipe, plait_store *store,
                                      const char *path)
{
    job j = job_start(plait_store_allocator(store));
    plait_recipe r;
    plait_store *staged = NULL;
    if (job_needs(&j, "store", store) && accept_recipe(j.root, &r, recipe) &&
        accept_captioned(j.root, &r) &&
        accept_status(j.root, plait_store_new_with(0, plait_store_allocator(store), &staged)))
        export_model(&j, &r, store, staged, path);
    plait_store_free(staged);
    return job_finish(&j);
}
