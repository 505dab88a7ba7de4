#include "train/run.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plait/tensor.h"
#include "train/data/prompts.h"
#include "train/data/source.h"
#include "train/run/folder.h"
#include "train/settings/config.h"
#include "train/support.h"

plait_status run_choose_method(settings *s, const char *method)
{
    const key *k;
    TRY(key_find("method", KEYS_METHOD, &k));
    if (method)
        TRY(settings_set(s, k, method));
    return settings_default_recipe(s);
}

plait_method_info run_method(const settings *s)
{
    plait_method_info info = {.size = sizeof info};
    (void)plait_method_describe(s->recipe.method, &info); /* the name was checked when it was set */
    return info;
}

plait_status run_require_folder(const char *subject)
{
    if (subject && !is_file(subject))
        return PLAIT_OK;
    return plait_fail(PLAIT_E_ARGUMENT, "a run's folder is needed%s: the --out of plait train",
                      subject ? ", not a file" : "");
}

plait_status run_read_recipe(settings *s, const char *folder)
{
    char path[PATH_MAX];
    settings saved;
    TRY(join_path(path, folder, RUN_CONFIG));
    TRY(config_read(path, &saved));
    if (!saved.recipe.method)
        return plait_fail(PLAIT_E_FORMAT, "%s names no method", path);
    settings_inherit(s, &saved, KEYS_RECIPE);
    if (!settings_given(s, "size") && !settings_given(s, "canvas")) {
        s->size = saved.size;
        s->canvas = saved.canvas;
    }
    return settings_default_recipe(s);
}

plait_status run_read_weights(plait_store *store, const char *folder)
{
    char path[PATH_MAX];
    TRY(join_path(path, folder, RUN_WEIGHTS));
    const plait_status status = plait_store_load(store, path);
    if (status == PLAIT_E_FORMAT && run_has(folder, RUN_PREVIOUS))
        return plait_fail(status, "%s. plait train --resume goes on from " RUN_PREVIOUS,
                          plait_last_error());
    return status;
}

void run_fit_length(settings *s, int64_t count)
{
    if (!settings_given(s, "steps"))
        s->recipe.steps = s->epochs * (count / s->recipe.batch);
}

#define HALTED "halted"

void run_build_step(plait_graph *graph, const plait_recipe *recipe)
{
    const plait_tensor loss = plait_recipe_step(graph, recipe);
    const plait_tensor halted = plait_state(plait_scope_root(graph), HALTED, PLAIT_BOOL,
                                            PLAIT_SCALAR, PLAIT_STATE(.unguarded = true));
    plait_commit_if(plait_not(halted));
    plait_assign(halted, plait_or(halted, plait_not(plait_is_finite(loss))));
}

plait_status run_rewind(plait_store *store, int64_t steps)
{
    TRY(plait_store_write(store, HALTED, PLAIT_BOOL, PLAIT_SCALAR, &(bool){false}, sizeof(bool)));
    return plait_store_write(store, "step", PLAIT_I64, PLAIT_SCALAR, &steps, sizeof steps);
}

/* A pattern of shards is no file's name, and so has no real path. */
static void anchor(value_text path)
{
    value_text folder, absolute;
    if (*path && (realpath(path, absolute) || (*path != '/' && getcwd(folder, sizeof folder) &&
                                               join_path(absolute, folder, path) == PLAIT_OK)))
        snprintf(path, sizeof(value_text), "%s", absolute);
}

settings run_anchor_paths(const settings *s)
{
    settings anchored = *s;
    anchor(anchored.data);
    anchor(anchored.init);
    anchor(anchored.merges);
    anchor(anchored.class_names);
    if (!strstr(anchored.templates, TEMPLATE_SLOT))
        anchor(anchored.templates);
    anchor(anchored.eval_data);
    anchor(anchored.tuning);
    return anchored;
}
