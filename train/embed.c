/* plait embed: streams a run's features of some images into a .npy or a CSV file. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "train/commands.h"
#include "train/data/fit.h"
#include "train/data/header.h"
#include "train/encoder.h"
#include "train/quote.h"
#include "train/run.h"
#include "train/staged.h"
#include "train/support.h"

#define NAMES_ENDING ".names.csv"

enum { ENDING_LENGTH = sizeof ".npy" - 1 };

typedef struct {
    settings *s;
    plait_store *store;
    dataset *set;
    encoder encoder;

    bool as_array;
    char table_path[PATH_MAX];
    staged_file table, array; /* the table has the names, and the features unless the array does */
    int64_t rows;
} embedding;

/* ---- Where it goes ---- */

static plait_status spare_data(const char *path, const char *data)
{
    if (is_same_file(path, data))
        return plait_fail(PLAIT_E_ARGUMENT, "writing %s would replace the data", path);
    return PLAIT_OK;
}

static plait_status choose_paths(embedding *e)
{
    const char *out = e->s->out;
    const size_t length = strlen(out), stem = length < ENDING_LENGTH ? 0 : length - ENDING_LENGTH;
    e->as_array = strcasecmp(out + stem, ".npy") == 0;
    if (!e->as_array && strcasecmp(out + stem, ".csv") != 0)
        return plait_fail(PLAIT_E_ARGUMENT, "out is %s; it must end in .npy or .csv", out);
    if (snprintf(e->table_path, PATH_MAX, "%.*s%s", (int)stem, out,
                 e->as_array ? NAMES_ENDING : out + stem) >= PATH_MAX)
        return plait_fail(PLAIT_E_LIMIT, "the path %.60s... is too long", out);
    TRY(spare_data(out, e->s->data));
    return spare_data(e->table_path, e->s->data);
}

/* ---- Writing ---- */

/* It is written again once the rows are counted. */
static plait_status write_npy_header(const embedding *e)
{
    if (fseek(e->array.file, 0, SEEK_SET) != 0)
        return fail_on_file("write", e->array.path);
    header_write_npy(e->array.file, "<f4", PLAIT_SHAPE(e->rows, e->encoder.width));
    return staged_check(&e->array);
}

static int64_t table_features(const embedding *e)
{
    return e->as_array ? 0 : e->encoder.width;
}

static void write_column_names(const embedding *e)
{
    fputs(dataset_classes(e->set) ? "name,label" : "name", e->table.file);
    for (int64_t i = 0; i < table_features(e); i++)
        fprintf(e->table.file, ",f%" PRId64, i);
    fputc('\n', e->table.file);
}

static plait_status write_row(embedding *e, int64_t index, const float *row)
{
    FILE *out = e->table.file;
    char name[PATH_MAX];
    dataset_name(e->set, index, name);
    for (int64_t i = 0; i < e->encoder.width; i++)
        if (!isfinite(row[i]))
            return plait_fail(PLAIT_E_NON_FINITE, "the features of image %s are not finite", name);
    quote_csv(out, name);
    if (dataset_classes(e->set)) {
        const int32_t label = dataset_label(e->set, index);
        fputc(',', out);
        quote_csv(out, label == NO_LABEL ? "" : dataset_class_name(e->set, label));
    }
    for (int64_t i = 0; i < table_features(e); i++)
        fprintf(out, ",%.9g", row[i]);
    fputc('\n', out);
    e->rows++;
    return staged_check(&e->table);
}

static plait_status write_batch(void *context, const image_batch *images, const float *rows)
{
    embedding *e = context;
    for (int64_t i = 0; i < images->count; i++)
        TRY(write_row(e, images->indices[i], rows + i * e->encoder.width));
    if (!e->as_array)
        return PLAIT_OK;
    fwrite(rows, sizeof *rows, (size_t)(images->count * e->encoder.width), e->array.file);
    return staged_check(&e->array);
}

/* Both files are on the disk before either replaces an old one. */
static plait_status write_files(embedding *e)
{
    write_column_names(e);
    TRY(e->as_array ? write_npy_header(e) : PLAIT_OK);
    TRY(encoder_stream(&e->encoder, e->set, write_batch, e));
    if (!e->rows)
        return plait_fail(PLAIT_E_EMPTY, "every image of %s is damaged", e->s->data);
    TRY(staged_sync(&e->table));
    if (e->as_array) {
        TRY(write_npy_header(e));
        TRY(staged_commit(&e->array));
    }
    return staged_commit(&e->table);
}

/* ---- The command ---- */

static plait_status read_run(embedding *e, const char *folder)
{
    TRY(run_read_recipe(e->s, folder));
    TRY(plait_store_new(0, &e->store));
    return run_read_weights(e->store, folder);
}

static plait_status read_data(embedding *e)
{
    dataset_options options;
    TRY(data_options_as_trained(e->s, e->store, &options));
    options.split = e->s->split;
    TRY(dataset_open(e->s->data, &options, &e->set));
    return data_fit_recipe(e->s, e->set);
}

/* `wanted` is 0 for the usual batch. */
static plait_status compile(embedding *e, int64_t wanted)
{
    const plait_compile_options options = settings_compile_options(e->s);
    const int64_t count = dataset_count(e->set);
    const int64_t batch = wanted ? wanted : encoder_usual_batch(&e->s->recipe, count);
    TRY(encoder_open(&e->encoder, &e->s->recipe, e->store, &options,
                     batch < count ? batch : count));
    if (plait_plan_warning(e->encoder.plan))
        fprintf(stderr, "plait: warning: %s\n", plait_plan_warning(e->encoder.plan));
    return PLAIT_OK;
}

static void print_summary(const embedding *e)
{
    printf("%" PRId64 " rows of %" PRId64 " features are in %s", e->rows, e->encoder.width,
           e->s->out);
    if (e->as_array)
        printf(", and their names in %s", e->table_path);
    putchar('\n');
    if (e->rows < dataset_count(e->set))
        fprintf(stderr, "plait: warning: damaged images have no row, so go by the names in %s\n",
                e->table_path);
}

static plait_status embed(embedding *e, const char *folder)
{
    const int64_t batch = e->s->recipe.batch; /* before it becomes the run's */
    TRY(choose_paths(e));
    TRY(read_run(e, folder));
    TRY(e->as_array ? staged_open(&e->array, e->s->out) : PLAIT_OK);
    TRY(staged_open(&e->table, e->table_path));
    TRY(read_data(e));
    TRY(compile(e, batch));
    TRY(write_files(e));
    print_summary(e);
    return PLAIT_OK;
}

plait_status command_embed(const char *subject, settings *s)
{
    TRY(run_require_folder(subject));
    TRY(settings_require(s, "data"));
    TRY(settings_require(s, "out"));
    embedding e = {.s = s};
    const plait_status status = embed(&e, subject);
    staged_close(&e.table);
    staged_close(&e.array);
    encoder_close(&e.encoder);
    dataset_free(e.set);
    plait_store_free(e.store);
    return status;
}
