/* A setting's value, to and from text. */
#ifndef TRAIN_SETTINGS_VALUE_H
#define TRAIN_SETTINGS_VALUE_H

#include <limits.h>

#include "train/settings/names.h"

typedef char value_text[PATH_MAX], value_word[48];

typedef enum {
    VALUE_FLAG,    /* bool */
    VALUE_INTEGER, /* int64_t, with 0 <= low <= value <= high */
    VALUE_SEED,    /* uint64_t */
    VALUE_BYTES,   /* int64_t, written with a unit such as GiB */
    VALUE_REAL,    /* a finite double, whose range is for its user to check */
    VALUE_COLOUR,  /* double[3]: three such, between commas, or one for all */
    VALUE_CHOICE,  /* an enum: a position in `names` */
    VALUE_NAME,    /* const char *: one of `names` */
    VALUE_WORD,    /* value_word */
    VALUE_TEXT,    /* value_text */
} value_kind;

typedef struct {
    value_kind kind;
    int64_t low, high;
    name_list *names;
} value_type;

/* Fails with ARGUMENT, in words about the setting `name`, and leaves `value` as it was. */
plait_status value_parse(const value_type *type, const char *name, const char *text, void *value);

/* The shortest text that parses to exactly `value`. */
void value_format(const value_type *type, const void *value, value_text text);

#endif
