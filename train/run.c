#include "train/run.h"

#include "train/support.h"

plait_status run_choose_method(settings *s, const char *method)
{
    const key *k;
    TRY(key_find("method", KEYS_METHOD, &k));
    if (method)
        TRY(settings_set(s, k, method));
    return settings_default_recipe(s);
}

void run_fit_images(settings *s, const dataset *set)
{
    s->recipe.channels = set->images.shape.dims[1];
    s->recipe.height = set->images.shape.dims[2];
    s->recipe.width = set->images.shape.dims[3];
}

void run_fit_length(settings *s, int64_t count)
{
    if (!settings_given(s, "steps"))
        s->recipe.steps = s->epochs * (count / s->recipe.batch);
}
