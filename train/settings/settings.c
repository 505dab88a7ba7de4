#include "train/settings/settings.h"

#include <inttypes.h>
#include <string.h>

#include "train/settings/own.h"
#include "train/support.h"

/* Pairs that settle one thing in two ways. The first holds unless the second is given. */
static const char *const rivals[][2] = {
    {"epochs", "steps"}, {"warmup", "warmup_steps"}, {"force", "resume"}};

/* The name of the key that cannot be given along with `k`, or "". */
static const char *rival_of(const key *k)
{
    for (size_t pair = 0; pair < COUNT_OF(rivals); pair++)
        for (int side = 0; side < 2; side++)
            if (strcmp(k->name, rivals[pair][side]) == 0)
                return rivals[pair][!side];
    return "";
}

void settings_init(settings *s)
{
    const plait_task usual = *PLAIT_TASK();
    *s = (settings){.recipe = {.size = sizeof s->recipe,
                               .channels = usual.channels,
                               .height = usual.height,
                               .width = usual.width,
                               .image_count = usual.image_count,
                               .classes = usual.classes},
                    .split = SPLIT_ALL,
                    .epochs = 5,
                    .log_every = 50,
                    .monitor = true,
                    .device = "auto",
                    .fuse = true,
                    .winograd = true,
                    .ranks = 1,
                    .seconds = 3,
                    .burst = 1};
}

plait_status settings_set(settings *s, const key *k, const char *text)
{
    if (settings_given(s, rival_of(k)))
        return plait_fail(PLAIT_E_ARGUMENT, "give %s or %s, not both", rival_of(k), k->name);
    TRY(value_parse(&k->type, k->name, text, (char *)s + k->offset));
    s->given[k - key_at(0)] = true;
    return PLAIT_OK;
}

plait_status settings_set_whole(settings *s, const char *name, int64_t value)
{
    value_word text;
    snprintf(text, sizeof text, "%" PRId64, value);
    return settings_set(s, key_named(name), text);
}

void settings_format(const settings *s, const key *k, value_text text)
{
    value_format(&k->type, (const char *)s + k->offset, text);
}

bool settings_has(const settings *s, const key *k)
{
    return s->given[k - key_at(0)];
}

bool settings_given(const settings *s, const char *name)
{
    const key *k = key_named(name);
    return k && settings_has(s, k);
}

plait_status settings_require(const settings *s, const char *name)
{
    if (settings_given(s, name))
        return PLAIT_OK;
    return plait_fail(PLAIT_E_ARGUMENT, "--%s is needed: %s", name, key_named(name)->help);
}

bool settings_in_force(const settings *s, const key *k)
{
    for (size_t pair = 0; pair < COUNT_OF(rivals); pair++)
        if (strcmp(k->name, rivals[pair][!settings_given(s, rivals[pair][1])]) == 0)
            return false;
    if (k->type.kind == VALUE_TEXT)
        return *((const char *)s + k->offset);
    return k->group != KEYS_OWN || method_has(s->recipe.method, k->name);
}

static void copy_value(settings *to, const settings *from, const key *k)
{
    memcpy((char *)to + k->offset, (const char *)from + k->offset, k->bytes);
}

void settings_inherit(settings *s, const settings *other, unsigned groups)
{
    for (const key *k = key_at(0); k->name; k++) {
        const bool open = !settings_has(s, k) && !settings_given(s, rival_of(k));
        if (open && k->group & groups && settings_has(other, k)) {
            copy_value(s, other, k);
            s->given[k - key_at(0)] = true;
        }
    }
}

void settings_fill_recipe(settings *s, const plait_recipe *defaults)
{
    const settings chosen = *s;
    s->recipe = *defaults;
    s->recipe.mixed_sizes = chosen.recipe.mixed_sizes;
    for (const key *k = key_at(0); k->name; k++)
        if (settings_has(s, k))
            copy_value(s, &chosen, k);
    if (settings_given(s, "warmup_steps"))
        s->recipe.warmup = 0;
}

plait_status settings_default_recipe(settings *s)
{
    if (!s->recipe.method)
        return plait_fail(PLAIT_E_ARGUMENT, "a method is needed: choose %s",
                          names_join(plait_method_name).text);
    const plait_recipe *r = &s->recipe;
    const plait_task *task =
        PLAIT_TASK(.channels = r->channels, .height = r->height, .width = r->width,
                   .image_count = r->image_count, .classes = r->classes,
                   .batch = settings_given(s, "batch") ? r->batch : s->usual_batch,
                   .augmentation = settings_given(s, "augmentation") ? r->augmentation : NULL);
    const char *backbone = settings_given(s, "backbone") ? r->backbone : NULL;
    plait_recipe defaults = {.size = sizeof defaults};
    TRY(plait_recipe_defaults(r->method, backbone, task, &defaults));
    defaults.precision = PLAIT_PRECISION_AUTO;
    settings_fill_recipe(s, &defaults);
    return own_settle(s);
}

plait_compile_options settings_compile_options(const settings *s)
{
    return *PLAIT_COMPILE(.device = s->device, .threads = (int)s->threads, .fuse = s->fuse,
                          .winograd = s->winograd, .memory = s->memory,
                          .trace_steps = *s->trace || s->profile ? TRACED_STEPS : 0,
                          .launch = s->launch, .streams = (int)s->streams,
                          .separate_buffers = s->separate_buffers, .form = s->form,
                          .tuning = s->tuning);
}
