#include "train/settings/own.h"

#include <string.h>

#include "train/support.h"

bool method_has(const char *method, const char *setting)
{
    for (size_t i = 0; plait_method_setting(method, i); i++)
        if (strcmp(setting, plait_method_setting(method, i)) == 0)
            return true;
    return false;
}

own_setting own_describe(const char *method, const char *setting)
{
    static const value_kind kinds[] = {[PLAIT_SETTING_REAL] = VALUE_REAL,
                                       [PLAIT_SETTING_WHOLE] = VALUE_INTEGER,
                                       [PLAIT_SETTING_FLAG] = VALUE_FLAG,
                                       [PLAIT_SETTING_CHOICE] = VALUE_WORD};
    plait_setting_info info = {.size = sizeof info};
    (void)plait_setting_describe(method, setting, &info);
    own_setting own = {.about = info.about, .kind = kinds[info.kind]};
    for (size_t i = 0; plait_setting_choice(method, setting, i); i++)
        names_append(&own.choices, plait_setting_choice(method, setting, i),
                     !plait_setting_choice(method, setting, i + 1));
    return own;
}

static plait_status refuse_foreign(const settings *s, const key *foreign)
{
    nearest_name nearest = {.word = foreign->name};
    for (const key *k = key_at(0); k->name; k++)
        if (k->group & KEYS_RECIPE && settings_in_force(s, k))
            nearest_consider(&nearest, k->name);
    return plait_fail(PLAIT_E_ARGUMENT, "%s has no key %s; the nearest is %s", s->recipe.method,
                      foreign->name, nearest.name);
}

/* The library checks the range, and that a whole number is one. */
static plait_status give_to_recipe(settings *s, const key *k)
{
    if (!method_has(s->recipe.method, k->name))
        return refuse_foreign(s, k);
    const char *stored = (const char *)s + k->offset;
    plait_setting setting = {.name = k->name};
    if (k->type.kind == VALUE_FLAG)
        setting.value = *(const bool *)stored;
    else if (own_describe(s->recipe.method, k->name).kind == VALUE_WORD)
        setting.choice = stored;
    else
        TRY(value_parse(&(value_type){.kind = VALUE_REAL}, k->name, stored, &setting.value));
    return plait_recipe_set(&s->recipe, setting);
}

static plait_status take_from_recipe(settings *s, plait_setting setting)
{
    const key *k = key_named(setting.name);
    if (!k || k->group != KEYS_OWN)
        return plait_fail(PLAIT_E_INTERNAL, "%s's setting %s has no key of its own",
                          s->recipe.method, setting.name);
    value_text number;
    value_format(&(value_type){.kind = VALUE_REAL}, &setting.value, number);
    return value_parse(&k->type, k->name, setting.choice ? setting.choice : number,
                       (char *)s + k->offset);
}

plait_status own_settle(settings *s)
{
    for (const key *k = key_at(0); k->name; k++)
        if (k->group == KEYS_OWN && settings_has(s, k))
            TRY(give_to_recipe(s, k));
    for (size_t i = 0; i < PLAIT_MAX_SETTINGS && s->recipe.settings[i].name; i++)
        TRY(take_from_recipe(s, s->recipe.settings[i]));
    return PLAIT_OK;
}

double own_value(const plait_recipe *recipe, const char *name)
{
    for (size_t i = 0; i < PLAIT_MAX_SETTINGS && recipe->settings[i].name; i++)
        if (strcmp(recipe->settings[i].name, name) == 0)
            return recipe->settings[i].value;
    return 0;
}

int64_t own_whole(const plait_recipe *recipe, const char *name)
{
    return (int64_t)own_value(recipe, name);
}
