/* The keys that only some methods have. What one means is settled once the method is known. */
#ifndef TRAIN_SETTINGS_OWN_H
#define TRAIN_SETTINGS_OWN_H

#include "train/settings/settings.h"

typedef struct {
    const char *about;
    value_kind kind;
    name_listing choices;
} own_setting;

bool method_has(const char *method, const char *setting);
own_setting own_describe(const char *method, const char *setting);

/* Puts the keys that were given into the recipe, and takes the values of the others from it. */
plait_status own_settle(settings *s);
/* The value of one that is a number; 0 if the method lacks it. */
double own_value(const plait_recipe *recipe, const char *name);
int64_t own_whole(const plait_recipe *recipe, const char *name);

#endif
