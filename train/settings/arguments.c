#include "train/settings/arguments.h"

#include <string.h>

#include "train/settings/config.h"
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
    if (k->type.kind == VALUE_FLAG)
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

static void describe(FILE *out, const key *k)
{
    static const char *const placeholders[] = {
        [VALUE_FLAG] = "",      [VALUE_INTEGER] = " N",      [VALUE_SEED] = " N",
        [VALUE_REAL] = " X",    [VALUE_COLOUR] = " X[,X,X]", [VALUE_CHOICE] = " NAME",
        [VALUE_NAME] = " NAME", [VALUE_TEXT] = " ..."};
    char option[NAME_BYTES];
    snprintf(option, sizeof option, "--%s%s", k->name, placeholders[k->type.kind]);
    for (char *underscore = option; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    fprintf(out, "  %-20s %s", option, k->help);
    if (k->type.names)
        fprintf(out, ": %s", names_join(k->type.names).text);
    fputc('\n', out);
}

void arguments_describe(FILE *out, unsigned groups)
{
    for (size_t i = 0; key_at(i); i++)
        if (key_at(i)->group & groups)
            describe(out, key_at(i));
}
