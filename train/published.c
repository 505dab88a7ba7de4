#include "train/published.h"

#include <stdlib.h>
#include <string.h>

#include "plait/weights.h"
#include "train/data/source.h"
#include "train/merges.h"
#include "train/run/folder.h"
#include "train/support.h"

#define CONFIG "config.json"
#define PREPROCESSOR "preprocessor_config.json"

/* ---- Paths ---- */

plait_status published_find_weights(const char *path, char weights[PATH_MAX])
{
    static const char *const names[] = {PUBLISHED_WEIGHTS, RUN_WEIGHTS};
    if (!is_folder(path))
        return join_path(weights, "", path);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        TRY(join_path(weights, path, names[i]));
        if (is_file(weights))
            return PLAIT_OK;
    }
    return plait_fail(PLAIT_E_IO,
                      "%s has neither " PUBLISHED_WEIGHTS " nor " RUN_WEIGHTS
                      "; weights are read from one safetensors file",
                      path);
}

plait_status published_beside(const char *weights, const char *name, char path[PATH_MAX])
{
    char folder[PATH_MAX];
    split_path(weights, folder);
    return join_path(path, folder, name);
}

/* ---- Reading ---- */

static const struct {
    const char *file, *part, *field, *key;
} fields[] = {
    {CONFIG, "vision_config", "num_channels", "channels"},
    {CONFIG, "vision_config", "num_attention_heads", "heads"},
    {CONFIG, "text_config", "num_attention_heads", "text_heads"},
    {CONFIG, "text_config", "hidden_act", "activation"},
    {PREPROCESSOR, NULL, "image_mean", "mean"},
    {PREPROCESSOR, NULL, "image_std", "std"},
};

/* As it would be typed: quick-gelu, 12 or 0.48,0.46,0.41. */
static void spell(const json_t *value, value_text text)
{
    const size_t flags = JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15);
    const size_t length = json_dumpb(value, text, sizeof(value_text) - 1, flags);
    char *to = text;
    for (size_t i = 0; i < length && length < sizeof(value_text); i++)
        if (!strchr("\"[]", text[i]))
            *to++ = text[i] == '_' ? '-' : text[i];
    *to = '\0';
}

plait_status published_read_settings(const char *weights, setting_taker *take, void *context)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        char path[PATH_MAX];
        TRY(published_beside(weights, fields[i].file, path));
        if (!is_file(path))
            continue;
        json_error_t error;
        json_t *all = json_load_file(path, 0, &error);
        if (!all)
            return plait_fail(PLAIT_E_FORMAT, "%s: line %d: %s", path, error.line, error.text);
        value_text text;
        spell(json_object_get(fields[i].part ? json_object_get(all, fields[i].part) : all,
                              fields[i].field),
              text);
        json_decref(all);
        if (*text)
            TRY(blame(path, take(context, fields[i].key, text)));
    }
    return PLAIT_OK;
}

/* ---- Writing ---- */

static plait_status write_text(const char *folder, const char *name, const char *text)
{
    char path[PATH_MAX];
    TRY(join_path(path, folder, name));
    return text ? replace_file(path, text, strlen(text))
                : plait_fail(PLAIT_E_MEMORY, "out of memory while writing %s", path);
}

/* The library leaves it in the weights' metadata. */
static plait_status write_config(const char *folder, const char *weights)
{
    plait_store *written;
    TRY(plait_store_new(0, &written));
    plait_status status = plait_store_load(written, weights);
    if (status == PLAIT_OK)
        status =
            write_text(folder, CONFIG, plait_store_get_metadata(written, "transformers.config"));
    plait_store_free(written);
    return status;
}

static json_t *colour_of(const plait_recipe *r, const double *values)
{
    return r->channels == 3 ? json_pack("[fff]", values[0], values[1], values[2])
                            : json_real(values[0]);
}

static plait_status write_preprocessor(const plait_recipe *r, const char *folder)
{
    json_t *all =
        json_pack("{ss so so s{sI sI} sb sb}", "image_processor_type", "CLIPImageProcessor",
                  "image_mean", colour_of(r, r->mean), "image_std", colour_of(r, r->std), "size",
                  "height", (json_int_t)(r->crop ? r->crop : r->height), "width",
                  (json_int_t)(r->crop ? r->crop : r->width), "do_center_crop", false,
                  "do_convert_rgb", r->channels == 3);
    char *text = json_dumps(all, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    const plait_status status = write_text(folder, PREPROCESSOR, text);
    free(text);
    json_decref(all);
    return status;
}

/* They have common names, and are only replaced along with the weights that they belong to. */
static plait_status spare_strays(const char *folder)
{
    static const char *const names[] = {PUBLISHED_MERGES, CONFIG, PREPROCESSOR};
    for (size_t i = 0; i < COUNT_OF(names) && !run_has(folder, PUBLISHED_WEIGHTS); i++)
        if (run_has(folder, names[i]))
            return plait_fail(PLAIT_E_ARGUMENT, "%s has a %s of its own; choose another --out",
                              folder, names[i]);
    return PLAIT_OK;
}

plait_status published_write(const settings *s, plait_store *store, const char *folder)
{
    char weights[PATH_MAX], merges[PATH_MAX];
    TRY(join_path(weights, folder, PUBLISHED_WEIGHTS));
    TRY(join_path(merges, folder, PUBLISHED_MERGES));
    TRY(spare_strays(folder));
    TRY(make_folder(folder));
    TRY(plait_recipe_export_clip(&s->recipe, store, weights));
    TRY(merges_export(s, store, merges));
    TRY(write_config(folder, weights));
    return write_preprocessor(&s->recipe, folder);
}
