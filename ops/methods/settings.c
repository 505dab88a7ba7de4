/* The settings that only some methods have. */
#include <stdio.h>
#include <string.h>

#include "ops/methods/method.h"

/* "a, b, c" */
typedef struct {
    char text[512];
} listing;

static void list_name(listing *names, const char *name)
{
    const size_t used = strlen(names->text);
    (void)snprintf(names->text + used, sizeof names->text - used, "%s%s", used ? ", " : "", name);
}

static size_t count_settings(const method *m)
{
    size_t count = 0;
    while (count < PLAIT_MAX_SETTINGS && m->settings[count].name)
        count++;
    return count;
}

/* NULL, with the cause as the last error, if the method lacks it. */
static const method_setting *find_setting(const method *m, const char *name)
{
    listing names = {""};
    for (size_t i = 0; i < count_settings(m); i++) {
        if (name && strcmp(name, m->settings[i].name) == 0)
            return &m->settings[i];
        list_name(&names, m->settings[i].name);
    }
    plait_fail(PLAIT_E_ARGUMENT, "%s has no setting \"%.100s\"; it has %s", m->name,
               name ? name : "", *names.text ? names.text : "none of its own");
    return NULL;
}

static const method_setting *find_by_names(const char *method_name, const char *name)
{
    const method *m;
    return find_method(method_name, &m) == PLAIT_OK ? find_setting(m, name) : NULL;
}

plait_status plait_setting_describe(const char *method_name, const char *setting,
                                    plait_setting_info *info)
{
    const method_setting *s = find_by_names(method_name, setting);
    if (!s)
        return PLAIT_E_ARGUMENT;
    return give_struct("info", info,
                       PLAIT_OPTIONS(plait_setting_info, .about = s->about, .kind = s->kind));
}

const char *plait_setting_choice(const char *method_name, const char *setting, size_t position)
{
    const method_setting *s = find_by_names(method_name, setting);
    return s && position < MOST_CHOICES ? s->choices[position] : NULL;
}

/* ---- Checking ---- */

static plait_status read_choice(const method_setting *s, const char *choice, plait_setting *result)
{
    listing names = {""};
    for (size_t i = 0; i < MOST_CHOICES && s->choices[i]; i++) {
        if (choice && strcmp(choice, s->choices[i]) == 0) {
            *result = (plait_setting){s->name, .choice = s->choices[i]};
            return PLAIT_OK;
        }
        list_name(&names, s->choices[i]);
    }
    return plait_fail(PLAIT_E_ARGUMENT, "%s is \"%.100s\", but must be one of: %s", s->name,
                      choice ? choice : "", names.text);
}

static bool is_in_range(const method_setting *s, double value)
{
    return (s->above_low ? value > s->low : value >= s->low) &&
           (s->below_high ? value < s->high : value <= s->high) &&
           (s->kind == PLAIT_SETTING_REAL || value == floor(value));
}

/* Checks `given`, and restates it with static names. */
static plait_status read_setting(const method_setting *s, plait_setting given,
                                 plait_setting *result)
{
    if (s->kind == PLAIT_SETTING_CHOICE)
        return read_choice(s, given.choice, result);
    if (given.choice)
        return plait_fail(PLAIT_E_ARGUMENT, "%s is \"%.100s\", but must be a number", s->name,
                          given.choice);
    if (!is_in_range(s, given.value))
        return plait_fail(s->status, "%s is %.15g, but must be %swithin %c%.15g, %.15g%c", s->name,
                          given.value, s->kind == PLAIT_SETTING_REAL ? "" : "a whole number ",
                          s->above_low ? '(' : '[', s->low, s->high, s->below_high ? ')' : ']');
    *result = (plait_setting){s->name, .value = given.value};
    return PLAIT_OK;
}

static plait_setting default_of(const method_setting *s, const plait_recipe *r)
{
    double value = has_small_images(r) ? s->small : s->large;
    if (s->kind == PLAIT_SETTING_CHOICE)
        return (plait_setting){s->name, .choice = s->choices[(size_t)value]};
    if (s->share > 0) {
        const double suited = fmax(floor(s->share * (double)r->image_count), (double)r->batch);
        value = fmax(s->low, fmin(value, suited));
    }
    return (plait_setting){s->name, .value = value};
}

plait_status complete_settings(const method *m, plait_recipe *recipe)
{
    plait_setting all[PLAIT_MAX_SETTINGS] = {{0}};
    for (size_t i = 0; i < count_settings(m); i++)
        all[i] = default_of(&m->settings[i], recipe);
    for (size_t i = 0; i < PLAIT_MAX_SETTINGS && recipe->settings[i].name; i++) {
        const method_setting *s = find_setting(m, recipe->settings[i].name);
        const plait_status status =
            s ? read_setting(s, recipe->settings[i], &all[s - m->settings]) : PLAIT_E_ARGUMENT;
        if (status != PLAIT_OK)
            return status;
    }
    memcpy(recipe->settings, all, sizeof all);
    return PLAIT_OK;
}

plait_status plait_recipe_set(plait_recipe *recipe, plait_setting setting)
{
    plait_recipe r;
    plait_status status = read_recipe(&r, recipe);
    if (status != PLAIT_OK)
        return status;
    const method *m = method_of(&r);
    const method_setting *s = find_setting(m, setting.name);
    status = s ? read_setting(s, setting, &r.settings[s - m->settings]) : PLAIT_E_ARGUMENT;
    return status == PLAIT_OK ? give_struct("the recipe", recipe, &r) : status;
}

/* ---- Reading ---- */

static plait_setting setting_named(const plait_recipe *recipe, const char *name)
{
    for (size_t i = 0; i < PLAIT_MAX_SETTINGS && recipe->settings[i].name; i++)
        if (strcmp(name, recipe->settings[i].name) == 0)
            return recipe->settings[i];
    return (plait_setting){.value = NAN};
}

double recipe_real(const plait_recipe *recipe, const char *setting)
{
    return setting_named(recipe, setting).value;
}

int64_t recipe_whole(const plait_recipe *recipe, const char *setting)
{
    const plait_setting found = setting_named(recipe, setting);
    return found.name ? (int64_t)found.value : 0;
}

bool recipe_flag(const plait_recipe *recipe, const char *setting)
{
    return recipe_whole(recipe, setting) != 0;
}

bool recipe_chose(const plait_recipe *recipe, const char *setting, const char *choice)
{
    const char *chosen = setting_named(recipe, setting).choice;
    return chosen && strcmp(chosen, choice) == 0;
}
