#include "train/settings/arguments.h"

#include <string.h>

#include "train/settings/config.h"
#include "train/settings/own.h"
#include "train/support.h"

enum { NAME_BYTES = 96 };

static bool is_option(const char *word)
{
    return strncmp(word, "--", 2) == 0;
}

/* A path may hold "=" too, as runs/lr=0.1 does; a key holds no slash. */
static bool is_assignment(const char *word)
{
    return word[strcspn(word, "=/")] == '=';
}

/* A flag's other spellings, such as 1 and on, could be a folder's name. */
static bool is_true_or_false(const char *word)
{
    return word && (strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0);
}

/* Takes the setting at **words, and the word after it if that is its value. */
static plait_status take_setting(char *const **words, unsigned groups, settings *s)
{
    const char *word = **words + strspn(**words, "-"), *next = (*words)[1];
    const size_t length = strcspn(word, "=");
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)length, word);
    const key *k;
    TRY(key_find(name, groups, &k));
    if (word[length])
        return settings_set(s, k, word + length + 1);
    if (k->type.kind == VALUE_FLAG && !is_true_or_false(next))
        return settings_set(s, k, "true");
    if (!next || is_option(next))
        return plait_fail(PLAIT_E_ARGUMENT, "%s needs a value", **words);
    ++*words;
    return settings_set(s, k, next);
}

static plait_status inherit_config(settings *s)
{
    settings file;
    TRY(config_read(s->config, &file));
    settings_inherit(s, &file, KEYS_TRAIN);
    return PLAIT_OK;
}

plait_status arguments_parse(char *const *words, unsigned groups, settings *s, const char **subject)
{
    settings_init(s);
    for (*subject = NULL; *words; words++) {
        if (**words == '-' || is_assignment(*words))
            TRY(take_setting(&words, groups, s));
        else if (*subject)
            return plait_fail(PLAIT_E_ARGUMENT,
                              "\"%.80s\" is one word too many; a setting is --key value or "
                              "key=value",
                              *words);
        else
            *subject = *words;
    }
    return *s->config ? inherit_config(s) : PLAIT_OK;
}

static void describe(FILE *out, const char *name, value_kind kind, const char *help,
                     const char *choices)
{
    static const char *const placeholders[] = {
        [VALUE_FLAG] = "",        [VALUE_INTEGER] = " N", [VALUE_SEED] = " N",
        [VALUE_BYTES] = " SIZE",  [VALUE_REAL] = " X",    [VALUE_COLOUR] = " X[,X,X]",
        [VALUE_CHOICE] = " NAME", [VALUE_NAME] = " NAME", [VALUE_WORD] = " NAME",
        [VALUE_TEXT] = " ..."};
    char option[NAME_BYTES];
    snprintf(option, sizeof option, "--%s%s", name, placeholders[kind]);
    for (char *underscore = option; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    fprintf(out, "  %-20s %s%s%s\n", option, help, *choices ? ": " : "", choices);
}

void arguments_describe(FILE *out, unsigned groups)
{
    for (const key *k = key_at(0); k->name; k++)
        if (k->group & groups & ~KEYS_OWN)
            describe(out, k->name, k->type.kind, k->help,
                     k->type.names ? names_join(k->type.names).text : "");
}

/* Of the method's own setting at `position`. */
static void format_default(const char *method, const plait_task *task, size_t position,
                           value_word text)
{
    plait_recipe recipe = {.size = sizeof recipe};
    (void)plait_recipe_defaults(method, NULL, task, &recipe);
    const plait_setting usual = recipe.settings[position];
    if (usual.choice)
        snprintf(text, sizeof(value_word), "%s", usual.choice);
    else
        snprintf(text, sizeof(value_word), "%g", usual.value);
}

void arguments_describe_method(FILE *out, const char *method)
{
    const plait_task *imagenet =
        PLAIT_TASK(.channels = 3, .height = 224, .width = 224, .image_count = 1281167);
    if (plait_method_setting(method, 0))
        fputs("Its own keys, with their defaults for [small, large] images:\n", out);
    const char *name;
    for (size_t i = 0; (name = plait_method_setting(method, i)); i++) {
        const own_setting own = own_describe(method, name);
        value_word small, large;
        value_text help;
        format_default(method, PLAIT_TASK(), i, small);
        format_default(method, imagenet, i, large);
        snprintf(help, sizeof help, "[%s, %s] %s", small, large, own.about);
        describe(out, name, own.kind, help, own.choices.text);
    }
}
