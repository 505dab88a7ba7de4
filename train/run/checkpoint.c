#include "train/run/checkpoint.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "train/run/folder.h"
#include "train/run/resume.h"
#include "train/settings/own.h"
#include "train/support.h"

#define COUNT_LABEL "data.count"
#define FINGERPRINT_LABEL "data.fingerprint"
#define CHECKSUM_LABEL "plait.crc32" /* the library's */

/* ---- Labels ---- */

typedef struct {
    char text[96];
} label;

typedef struct {
    label count, fingerprint;
} data_labels;

static data_labels describe_data(const dataset *set)
{
    data_labels d;
    snprintf(d.count.text, sizeof d.count, "%" PRId64, dataset_count(set));
    snprintf(d.fingerprint.text, sizeof d.fingerprint, "%016" PRIx64, dataset_fingerprint(set));
    return d;
}

/* A path says nothing of the results, the data has its fingerprint, and epochs have become steps.
 */
static bool is_labelled(const settings *s, const key *k)
{
    return k->group & (KEYS_RECIPE | KEYS_RUN) && k->type.kind != VALUE_TEXT &&
           strcmp(k->name, "epochs") != 0 &&
           (k->group != KEYS_OWN || method_has(s->recipe.method, k->name));
}

static label label_of(const key *k)
{
    label name;
    snprintf(name.text, sizeof name, "setting.%s", k->name);
    return name;
}

plait_status checkpoint_label(plait_store *store, const settings *s, const dataset *set)
{
    for (const key *k = key_at(0); k->name; k++) {
        value_text value;
        settings_format(s, k, value);
        if (is_labelled(s, k))
            TRY(plait_store_set_metadata(store, label_of(k).text, value));
    }
    const data_labels data = describe_data(set);
    TRY(plait_store_set_metadata(store, COUNT_LABEL, data.count.text));
    return plait_store_set_metadata(store, FINGERPRINT_LABEL, data.fingerprint.text);
}

#define RESTORE_OR_START                                                                           \
    "Put back what was changed, damaged files included, or start a new run in another folder, "    \
    "with --init to keep the encoder's weights"

static plait_status compare_data(const plait_store *store, const settings *s, const dataset *set)
{
    const data_labels data = describe_data(set);
    const char *count = plait_store_metadata(store, COUNT_LABEL);
    if (strcmp(plait_store_metadata(store, FINGERPRINT_LABEL), data.fingerprint.text) == 0)
        return PLAIT_OK;
    if (strcmp(count, data.count.text) != 0)
        return plait_fail(
            PLAIT_E_ARGUMENT,
            "cannot resume %s with other data: it had %s images, and %s has %s. " RESTORE_OR_START,
            s->out, count, s->data, data.count.text);
    return plait_fail(PLAIT_E_ARGUMENT,
                      "cannot resume %s with other data: %s has as many images, but their names, "
                      "labels, %ssize or content differ. " RESTORE_OR_START,
                      s->out, s->data, run_method(s).captioned ? "captions, " : "");
}

/* A key without a label came with a later release. */
plait_status checkpoint_compare(const plait_store *store, const settings *s, const dataset *set)
{
    TRY(compare_data(store, s, set));
    changes changed = {""};
    for (const key *k = key_at(0); k->name; k++) {
        const char *before = plait_store_metadata(store, label_of(k).text);
        if (before && is_labelled(s, k))
            changes_note(&changed, s, k, before);
    }
    return changes_refuse(&changed, s->out);
}

/* ---- Saving ---- */

static plait_status check_statistic(plait_store *store, const char *name)
{
    plait_dtype dtype;
    plait_shape shape;
    TRY(plait_store_describe(store, name, &dtype, &shape));
    const size_t count = (size_t)plait_shape_count(shape);
    const size_t bytes = count * (dtype == PLAIT_F64 ? sizeof(double) : sizeof(float));
    void *values = malloc(bytes);
    plait_status status = values ? plait_store_read(store, name, values, bytes)
                                 : plait_fail(PLAIT_E_MEMORY, "no room to check %s", name);
    for (size_t i = 0; values && status == PLAIT_OK && i < count; i++)
        if (!isfinite(dtype == PLAIT_F64 ? ((double *)values)[i] : ((float *)values)[i]))
            status = plait_fail(PLAIT_E_NON_FINITE,
                                "Activations have overflowed, so the weights are not saved (%s is "
                                "not finite)",
                                name);
    free(values);
    return status;
}

/* Training never reads BatchNorm's statistics, so its loss stays finite when they are not. They
 * never recover, and every export needs them. */
static plait_status check_statistics(plait_store *store)
{
    const char *name;
    for (size_t i = 0; (name = plait_store_name(store, i)); i++)
        if (strstr(name, ".running_"))
            TRY(check_statistic(store, name));
    return PLAIT_OK;
}

/* The new one is whole and on the disk before either of the old ones is touched. */
/* Under f16 any gradient that is not finite passes for an overflow. */
static void watch_loss_scale(plait_store *store)
{
    double scale = 1;
    if (!plait_store_read(store, "optimizer.loss_scale", &scale, sizeof scale) &&
        scale <= PLAIT_MIN_LOSS_SCALE)
        warning("no step is being taken: the gradients are not finite even at the least loss "
                "scale. Try --precision bf16, or a lower lr");
}

plait_status checkpoint_save(const char *folder, plait_store *store, bool amends)
{
    char next[PATH_MAX];
    TRY(join_path(next, folder, RUN_NEXT));
    watch_loss_scale(store);
    TRY(check_statistics(store));
    const plait_status status = plait_store_save(store, next);
    if (status == PLAIT_E_NON_FINITE && plait_store_check(store) != PLAIT_OK)
        return plait_fail(status, "A gradient has spoiled the weights, which are not saved (%s)",
                          plait_last_error());
    TRY(status);
    const bool rotates = !amends && run_has(folder, RUN_WEIGHTS);
    if ((rotates && !run_link(folder, RUN_WEIGHTS, RUN_PREVIOUS)) ||
        !run_move(folder, RUN_NEXT, RUN_WEIGHTS))
        return fail_on_file("rename the checkpoints in", folder);
    run_sync(folder);
    run_drop_replaced(folder);
    return PLAIT_OK;
}

/* ---- Loading ---- */

static plait_status read_checkpoint(plait_store *store, const char *path, int64_t *step)
{
    static const char *const needed[] = {CHECKSUM_LABEL, COUNT_LABEL, FINGERPRINT_LABEL};
    TRY(plait_store_load(store, path));
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!plait_store_metadata(store, needed[i]))
            return plait_fail(PLAIT_E_FORMAT, "%s is no checkpoint: its metadata lacks %s", path,
                              needed[i]);
    if (plait_store_read(store, "step", step, sizeof *step) != PLAIT_OK || *step < 0)
        return plait_fail(PLAIT_E_FORMAT, "%s is no checkpoint: it has no step", path);
    return PLAIT_OK;
}

static plait_status load_file(const char *folder, const char *name, plait_store **store,
                              int64_t *step)
{
    char path[PATH_MAX];
    TRY(join_path(path, folder, name));
    TRY(plait_store_new(0, store));
    const plait_status status = read_checkpoint(*store, path, step);
    if (status != PLAIT_OK) {
        plait_store_free(*store);
        *store = NULL;
    }
    return status;
}

/* The damaged file moves out of the way, so that it never becomes the previous one. */
static plait_status fall_back(const char *folder, plait_status status, plait_store **store,
                              int64_t *step)
{
    const error_text damage = last_error_copy();
    const bool has_previous = run_has(folder, RUN_PREVIOUS);
    if (!has_previous || load_file(folder, RUN_PREVIOUS, store, step) != PLAIT_OK)
        return plait_fail(status,
                          "%s. %s. Restore a copy of it, or start again with --force instead of "
                          "--resume",
                          damage.text,
                          has_previous ? plait_last_error() : "There is no earlier checkpoint");
    if (!run_move(folder, RUN_WEIGHTS, RUN_DAMAGED) || !run_move(folder, RUN_PREVIOUS, RUN_WEIGHTS))
        return fail_on_file("rename the checkpoints in", folder);
    warning("%s. Going back to the previous checkpoint, of step %" PRId64 "", damage.text, *step);
    return PLAIT_OK;
}

plait_status checkpoint_load(const char *folder, plait_store **store, int64_t *step)
{
    *store = NULL;
    *step = NO_CHECKPOINT;
    if (!run_has_checkpoint(folder))
        return PLAIT_OK;
    const plait_status status = load_file(folder, RUN_WEIGHTS, store, step);
    const bool damaged =
        status != PLAIT_OK && status != PLAIT_E_VERSION && status != PLAIT_E_MEMORY;
    return damaged ? fall_back(folder, status, store, step) : status;
}
