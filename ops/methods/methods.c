/* The methods by name. */
#include <string.h>

#include "ops/methods/method.h"

static const method *const methods[] = {
#define METHOD(name) &name##_method,
#include "ops/methods/methods.inc"
#undef METHOD
};

enum {
#define METHOD(name) name##_position,
#include "ops/methods/methods.inc"
#undef METHOD
    METHOD_COUNT
};

const char *plait_method_name(size_t position)
{
    return position < METHOD_COUNT ? methods[position]->name : NULL;
}

/* NULL if there is none. */
static const method *method_named(const char *name)
{
    for (size_t i = 0; name && i < METHOD_COUNT; i++)
        if (strcmp(name, methods[i]->name) == 0)
            return methods[i];
    return NULL;
}

plait_status find_method(const char *name, const method **found)
{
    size_t position = 0;
    const plait_status status = find_name("method", name, plait_method_name, &position);
    *found = methods[position];
    return status;
}

const method *method_of(const plait_recipe *recipe)
{
    return method_named(recipe->method);
}

plait_status plait_method_describe(const char *name, plait_method_info *info)
{
    const method *m;
    const plait_status status = find_method(name, &m);
    if (status != PLAIT_OK)
        return status;
    return give_struct("info", info,
                       PLAIT_OPTIONS(plait_method_info, .about = m->about,
                                     .network = m->keeps_target ? "target" : "online",
                                     .labelled = m->labelled, .indexed = m->indexed,
                                     .classifies = m->classifier != NULL,
                                     .captioned = m->captioned));
}

const char *plait_method_metric(const char *name, size_t position)
{
    const method *m = method_named(name);
    return m && position < MOST_METRICS ? m->metrics[position] : NULL;
}

const char *plait_method_setting(const char *name, size_t position)
{
    const method *m = method_named(name);
    return m && position < PLAIT_MAX_SETTINGS ? m->settings[position].name : NULL;
}
