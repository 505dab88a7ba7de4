/* Settings on the command line: --key value, --key=value, key=value, or --key alone for a flag. */
#ifndef TRAIN_SETTINGS_ARGUMENTS_H
#define TRAIN_SETTINGS_ARGUMENTS_H

#include <stdio.h>

#include "train/settings/settings.h"

/* Reads `words`, which end with NULL, and then the file that --config names. One word may be no
 * setting: it becomes `*subject`, which is otherwise NULL. */
plait_status arguments_parse(char *const *words, unsigned groups, settings *s,
                             const char **subject);

/* A line of help for each key of `groups`. */
void arguments_describe(FILE *out, unsigned groups);
/* The same for the keys that are a method's own. */
void arguments_describe_method(FILE *out, const char *method);

#endif
