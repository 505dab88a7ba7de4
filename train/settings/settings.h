/* Everything that a user can set. One table of keys drives the command line, config files and
 * the help, so a new setting is a field here and a row in keys.c. The library adds the keys
 * that only some methods have. */
#ifndef TRAIN_SETTINGS_SETTINGS_H
#define TRAIN_SETTINGS_SETTINGS_H

#include "plait/methods.h"
#include "train/data/dataset.h"
#include "train/settings/value.h"

enum { MOST_KEYS = 256, TRACED_STEPS = 10 };

typedef struct {
    plait_recipe recipe;
    uint64_t seed;
    value_word own[MOST_KEYS]; /* the keys of KEYS_OWN, as they are until the method is known */

    value_text data;
    image_layout layout;
    dataset_split split;
    int64_t limit, size, canvas;
    int64_t usual_batch; /* for the data, if it is not 0 */
    value_text pack;
    bool strict;
    value_text class_names, templates, merges;

    int64_t epochs, log_every, checkpoint_every;
    value_text out, config, trace, preview;
    bool force, resume, list;

    value_text eval_data;
    bool monitor;

    value_text init, init_prefix;
    bool init_partial;
    const char *network;
    int64_t folds;
    value_text zero_shot;
    bool unlabelled, with_text;

    value_text device;
    int64_t threads, memory;
    bool fuse, winograd;
    plait_launch launch;
    int64_t streams;
    bool separate_buffers;
    plait_form form;
    value_text tuning;

    value_text target, emit, standalone;
    plait_format format;
    bool workload;
    int64_t ranks;

    double seconds;
    int64_t length, burst;
    value_text weights;
    bool backward, profile, json;

    bool given[MOST_KEYS]; /* by the user, as opposed to a default */
} settings;

/* Keys come in groups, and a command takes a set of groups. */
enum {
    KEYS_METHOD = 1 << 0,
    KEYS_STEP = 1 << 1, /* what a training step computes */
    KEYS_DATA = 1 << 2,
    KEYS_RUN = 1 << 3,
    KEYS_MACHINE = 1 << 4,
    KEYS_OUTPUT = 1 << 5,
    KEYS_CONFIG = 1 << 6,
    KEYS_SHAPE = 1 << 7,
    KEYS_DUMP = 1 << 8,
    KEYS_BACKWARD = 1 << 9,
    KEYS_TIMING = 1 << 10,
    KEYS_JSON = 1 << 11,
    KEYS_EMIT = 1 << 12,
    KEYS_OWN = 1 << 13, /* the settings that only some methods have */
    KEYS_LIST = 1 << 14,
    KEYS_EXPORT = 1 << 15,
    KEYS_EVAL = 1 << 16,
    KEYS_WATCH = 1 << 17, /* of a run, but free to change on resuming, whatever else it is */
    KEYS_EMBED = 1 << 18,
    KEYS_WORKLOAD = 1 << 19,
    KEYS_PACK = 1 << 20,
    KEYS_CAPTIONS = 1 << 21,
    KEYS_ZERO_SHOT = 1 << 22,

    KEYS_RECIPE = KEYS_METHOD | KEYS_STEP | KEYS_OWN,
    KEYS_FIXED = KEYS_RECIPE | KEYS_DATA | KEYS_RUN, /* what a resumed run may not change */
    KEYS_SAVED = KEYS_FIXED | KEYS_WATCH | KEYS_MACHINE,
    KEYS_TRAIN = KEYS_SAVED | KEYS_OUTPUT | KEYS_CONFIG,
};

typedef struct {
    const char *name;
    unsigned group;
    size_t offset, bytes; /* in `settings` */
    value_type type;
    const char *help;
} key;

/* NULL past the end. The keys are an array, which ends with one whose name is NULL. */
const key *key_at(size_t position);

/* In a name, a dash stands for an underscore. NULL if there is no such key. */
const key *key_named(const char *name);
/* A failure names the nearest key of `groups`. */
plait_status key_find(const char *name, unsigned groups, const key **found);

/* Nothing is given, and the recipe is empty until settings_default_recipe. */
void settings_init(settings *s);

plait_status settings_set(settings *s, const key *k, const char *text);
plait_status settings_set_whole(settings *s, const char *name, int64_t value);
void settings_format(const settings *s, const key *k, value_text text);

bool settings_has(const settings *s, const key *k);
bool settings_given(const settings *s, const char *name);
/* Fails with ARGUMENT unless the key was given. */
plait_status settings_require(const settings *s, const char *name);

/* False for another method's key, for empty text, and for a key that gives way to a rival: epochs,
 * when steps is given, and the reverse. */
bool settings_in_force(const settings *s, const key *k);

/* Takes the keys of `groups` that `other` was given and `s` was not. */
void settings_inherit(settings *s, const settings *other, unsigned groups);

/* Fills the part of the recipe that was not given from `defaults`. */
void settings_fill_recipe(settings *s, const plait_recipe *defaults);
/* The same, with the defaults for what was given and for the recipe's images, and with the method's
 * own settings. */
plait_status settings_default_recipe(settings *s);

plait_compile_options settings_compile_options(const settings *s);

#endif
