#include "train/published.h"

#include <stdlib.h>
#include <string.h>

#include "plait/weights.h"
#include "train/data/source.h"
#include "train/merges.h"
#include "train/run/folder.h"
#include "train/staged.h"
#include "train/support.h"

#define CONFIG "config.json"
#define PREPROCESSOR "preprocessor_config.json"
#define VOCABULARY "vocab.json"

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

/* ---- Writing the settings ---- */

static plait_status write_text(const char *folder, const char *name, const char *text)
{
    char path[PATH_MAX];
    TRY(join_path(path, folder, name));
    return text ? replace_file(path, text, strlen(text))
                : plait_fail(PLAIT_E_MEMORY, "out of memory while writing %s", path);
}

/* Drops the reference. */
static plait_status write_json(const char *folder, const char *name, json_t *object)
{
    char *text = json_dumps(object, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    const plait_status status = write_text(folder, name, text);
    free(text);
    json_decref(object);
    return status;
}

/* The library leaves it in the weights' metadata. */
static plait_status write_config(const char *folder, const char *weights)
{
    plait_store *written;
    TRY(plait_store_new(0, &written));
    plait_status status = plait_store_load(written, weights);
    if (status == PLAIT_OK)
        status = write_text(folder, CONFIG, plait_store_metadata(written, "transformers.config"));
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
    return write_json(folder, PREPROCESSOR, all);
}

/* ---- Writing the tokenizer ---- */

static void add_token(json_t *ids, int64_t *count, const char *first, size_t length,
                      const char *second)
{
    json_t *token = json_sprintf("%.*s%s", (int)length, first, second);
    json_object_set_new(ids, json_string_value(token), json_integer((*count)++));
    json_decref(token);
}

/* The bytes that are printable in Latin-1 come first, and stand for themselves. The others take the
 * characters after those. */
static void add_byte_tokens(json_t *ids, int64_t *count, const char *ending)
{
    static const unsigned ranges[][2] = {{'!', '~'}, {0xA1, 0xAC}, {0xAE, 0x143}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        for (unsigned code = ranges[i][0]; code <= ranges[i][1]; code++) {
            const char wide[] = {(char)(0xC0 | code >> 6), (char)(0x80 | (code & 0x3F))};
            add_token(ids, count, code < 0x80 ? &(char){(char)code} : wide, code < 0x80 ? 1 : 2,
                      ending);
        }
}

static json_t *ids_of(const json_t *merges)
{
    json_t *ids = json_object();
    int64_t count = 0;
    add_byte_tokens(ids, &count, "");
    add_byte_tokens(ids, &count, "</w>");
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const char *pair = json_string_value(json_array_get(merges, i));
        const size_t first = strcspn(pair, " \t");
        add_token(ids, &count, pair, first, pair + first + strspn(pair + first, " \t"));
    }
    add_token(ids, &count, "", 0, "<|startoftext|>");
    add_token(ids, &count, "", 0, "<|endoftext|>");
    return ids;
}

static plait_status write_merges(const char *folder, const json_t *merges)
{
    char path[PATH_MAX];
    staged_file out = {0};
    TRY(join_path(path, folder, PUBLISHED_MERGES));
    plait_status status = staged_open(&out, path);
    if (status == PLAIT_OK) {
        fputs("#version: 0.2\n", out.file);
        for (size_t i = 0; i < json_array_size(merges); i++)
            fprintf(out.file, "%s\n", json_string_value(json_array_get(merges, i)));
        status = staged_commit(&out);
    }
    staged_close(&out);
    return status;
}

static plait_status write_tokenizer(const settings *s, plait_store *store, const char *folder)
{
    json_t *merges = json_array();
    plait_status status = merges_list(s, store, merges);
    if (status == PLAIT_OK)
        status = write_merges(folder, merges);
    if (status == PLAIT_OK)
        status = write_json(folder, VOCABULARY, ids_of(merges));
    json_decref(merges);
    return status;
}

/* ---- Writing the folder ---- */

/* They have common names, and are only replaced along with the weights that they belong to. */
static plait_status spare_strays(const char *folder)
{
    static const char *const names[] = {PUBLISHED_MERGES, VOCABULARY, CONFIG, PREPROCESSOR};
    for (size_t i = 0; i < COUNT_OF(names) && !run_has(folder, PUBLISHED_WEIGHTS); i++)
        if (run_has(folder, names[i]))
            return plait_fail(PLAIT_E_ARGUMENT, "%s has a %s of its own; choose another --out",
                              folder, names[i]);
    return PLAIT_OK;
}

plait_status published_write(const settings *s, plait_store *store, const char *folder)
{
    char weights[PATH_MAX];
    TRY(join_path(weights, folder, PUBLISHED_WEIGHTS));
    TRY(spare_strays(folder));
    TRY(make_folder(folder));
    TRY(plait_recipe_export_clip(&s->recipe, store, weights));
    TRY(write_tokenizer(s, store, folder));
    TRY(write_config(folder, weights));
    return write_preprocessor(&s->recipe, folder);
}
