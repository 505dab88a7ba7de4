#include "train/settings/settings.h"

#include <string.h>

#include "plait/backbones.h"
#include "train/support.h"

/* ---- The keys ---- */

static const char *precision_name(size_t position)
{
    return position <= PLAIT_F64 ? plait_dtype_name((plait_dtype)position) : NULL;
}

static const char *optimizer_name(size_t position)
{
    return plait_optimizer_name((plait_optimizer_kind)position);
}

static const char *layout_name(size_t position)
{
    static const char *const names[] = {
        [LAYOUT_AUTO] = "auto", [LAYOUT_NCHW] = "nchw", [LAYOUT_NHWC] = "nhwc"};
    return position < COUNT_OF(names) ? names[position] : NULL;
}

static const char *format_name(size_t position)
{
    static const char *const names[] = {[PLAIT_FORMAT_TEXT] = "text",
                                        [PLAIT_FORMAT_JSON] = "json",
                                        [PLAIT_FORMAT_DOT] = "dot",
                                        [PLAIT_FORMAT_SVG] = "svg"};
    return position < COUNT_OF(names) ? names[position] : NULL;
}

static const char *launch_name(size_t position)
{
    static const char *const names[] = {
        [PLAIT_LAUNCH_GRAPH] = "graph", [PLAIT_LAUNCH_STREAMS] = "streams"};
    return position < COUNT_OF(names) ? names[position] : NULL;
}

enum { MOST_EPOCHS = 1000000, MOST = 1000000000 };

/* clang-format off */
#define AT(field) offsetof(settings, field), sizeof((settings *)0)->field
#define FLAG {.kind = VALUE_FLAG}
#define INTEGER(from, to) {.kind = VALUE_INTEGER, .low = (from), .high = (to)}
#define SEED {.kind = VALUE_SEED}
#define REAL {.kind = VALUE_REAL}
#define COLOUR {.kind = VALUE_COLOUR}
#define CHOICE(list) {.kind = VALUE_CHOICE, .names = (list)}
#define NAME(list) {.kind = VALUE_NAME, .names = (list)}
#define TEXT {.kind = VALUE_TEXT}
/* clang-format on */

static const key keys[] = {
    {"method", KEYS_METHOD, AT(recipe.method), NAME(plait_method_name), "the method"},
    {"data", KEYS_DATA, AT(data), TEXT, "a folder of IDX files, or one IDX or .npy file"},
    {"layout", KEYS_DATA, AT(layout), CHOICE(layout_name), "the axes of the images"},
    {"out", KEYS_OUTPUT, AT(out), TEXT, "the run's folder"},
    {"force", KEYS_OUTPUT, AT(force), FLAG, "replace the run that the folder holds"},
    {"trace", KEYS_OUTPUT, AT(trace), TEXT, "a JSON file of kernel times, for Perfetto"},
    {"config", KEYS_CONFIG, AT(config), TEXT, "a YAML file of keys; the command line wins"},

    {"epochs", KEYS_RUN, AT(epochs), INTEGER(0, MOST_EPOCHS), "the run's length in epochs"},
    {"steps", KEYS_RUN, AT(recipe.steps), INTEGER(0, MOST), "or in steps"},
    {"warmup_steps", KEYS_RUN, AT(recipe.warmup_steps), INTEGER(0, MOST), "steps while lr rises"},
    {"log_every", KEYS_RUN, AT(log_every), INTEGER(1, MOST), "steps between lines of metrics"},

    {"backbone", KEYS_STEP, AT(recipe.backbone), NAME(plait_backbone_name), "the encoder"},
    {"batch", KEYS_STEP, AT(recipe.batch), INTEGER(1, MOST), "images a step"},
    {"seed", KEYS_STEP, AT(seed), SEED, "of weights, shuffles and augmentation"},
    {"precision", KEYS_STEP, AT(recipe.dtype), CHOICE(precision_name), "of weights and arithmetic"},
    {"optimizer", KEYS_STEP, AT(recipe.optimizer), CHOICE(optimizer_name), "the update rule"},
    {"lr", KEYS_STEP, AT(recipe.lr), REAL, "the peak learning rate"},
    {"weight_decay", KEYS_STEP, AT(recipe.weight_decay), REAL, "of all but biases and gains"},
    {"check_gradients", KEYS_STEP, AT(recipe.strict), FLAG,
     "skip a step whose gradient is not finite"},
    {"hidden", KEYS_STEP, AT(recipe.hidden), INTEGER(0, MOST), "the heads' hidden width"},
    {"projection", KEYS_STEP, AT(recipe.projection), INTEGER(0, MOST), "the heads' output width"},
    {"temperature", KEYS_STEP, AT(recipe.temperature), REAL, "of a contrastive loss"},
    {"momentum", KEYS_STEP, AT(recipe.momentum), REAL, "of the target network, at first"},
    {"joint_statistics", KEYS_STEP, AT(recipe.joint_statistics), FLAG,
     "BatchNorm sees both views as one batch"},
    {"min_area", KEYS_STEP, AT(recipe.min_area), REAL, "the smallest crop's share of the image"},
    {"flip", KEYS_STEP, AT(recipe.flip), REAL, "the probability of a horizontal flip"},
    {"jitter", KEYS_STEP, AT(recipe.jitter), REAL, "the strength of brightness and contrast"},
    {"mean", KEYS_STEP, AT(recipe.mean), COLOUR, "of the pixels, scaled to [0, 1]"},
    {"std", KEYS_STEP, AT(recipe.std), COLOUR, "their standard deviation"},

    {"channels", KEYS_SHAPE, AT(recipe.channels), INTEGER(0, MOST),
     "of the images, without --data"},
    {"height", KEYS_SHAPE, AT(recipe.height), INTEGER(0, MOST), "likewise"},
    {"width", KEYS_SHAPE, AT(recipe.width), INTEGER(0, MOST), "likewise"},

    {"device", KEYS_MACHINE, AT(device), TEXT, "auto, cpu, cuda, cuda:N or reference"},
    {"threads", KEYS_MACHINE, AT(threads), INTEGER(0, PLAIT_MAX_THREADS), "0 for every core"},
    {"fuse", KEYS_MACHINE, AT(fuse), FLAG, "fuse=false gives every node its own kernel"},
    {"launch", KEYS_MACHINE, AT(launch), CHOICE(launch_name), "of a step on a GPU"},
    {"streams", KEYS_MACHINE, AT(streams), INTEGER(0, PLAIT_MAX_STREAMS),
     "the most GPU kernels side by side; 0 for the default"},
    {"separate_buffers", KEYS_MACHINE, AT(separate_buffers), FLAG,
     "allocate each GPU buffer apart, for memory checkers"},

    {"target", KEYS_DUMP, AT(target), TEXT, "cpu, or a GPU architecture such as sm_90"},
    {"format", KEYS_DUMP, AT(format), CHOICE(format_name), "of the dump"},
    {"emit", KEYS_DUMP | KEYS_EMIT, AT(emit), TEXT, "a folder for the generated .c or .ptx files"},
    {"standalone", KEYS_DUMP, AT(standalone), TEXT,
     "a folder for step.c and step.h, which need no Plait"},
    {"backward", KEYS_BACKWARD, AT(backward), FLAG, "a loss workload also gives its gradients"},
    {"seconds", KEYS_TIMING, AT(seconds), REAL, "how long to keep timing steps"},
    {"json", KEYS_JSON, AT(json), FLAG, "print one line of JSON"},
};

_Static_assert(COUNT_OF(keys) <= MOST_KEYS, "settings.given has a place for every key");

/* Pairs that say one thing in two ways. The first holds unless the second is given. */
static const char *const rivals[][2] = {{"epochs", "steps"}};

const key *key_at(size_t position)
{
    return position < COUNT_OF(keys) ? &keys[position] : NULL;
}

static bool spells(const char *word, const char *name)
{
    for (; *name; word++, name++)
        if (*word != *name && !(*word == '-' && *name == '_'))
            return false;
    return !*word;
}

static const key *key_named(const char *name)
{
    for (const key *k = keys; k < keys + COUNT_OF(keys); k++)
        if (spells(name, k->name))
            return k;
    return NULL;
}

plait_status key_find(const char *name, unsigned groups, const key **found)
{
    *found = key_named(name);
    if (*found && (*found)->group & groups)
        return PLAIT_OK;
    if (*found)
        return plait_fail(PLAIT_E_ARGUMENT, "the key %s has no use here", name);
    nearest_name nearest = {.word = name};
    for (const key *k = keys; k < keys + COUNT_OF(keys); k++)
        if (k->group & groups)
            nearest_consider(&nearest, k->name);
    return plait_fail(PLAIT_E_ARGUMENT, "unknown key \"%.80s\"; the nearest is %s", name,
                      nearest.name);
}

/* The name of the key that cannot be given along with `k`, or "". */
static const char *rival_of(const key *k)
{
    for (size_t pair = 0; pair < COUNT_OF(rivals); pair++)
        for (int side = 0; side < 2; side++)
            if (strcmp(k->name, rivals[pair][side]) == 0)
                return rivals[pair][!side];
    return "";
}

/* ---- Their values ---- */

void settings_init(settings *s)
{
    *s = (settings){.recipe.size = sizeof s->recipe,
                    .epochs = 5,
                    .log_every = 50,
                    .device = "auto",
                    .fuse = true,
                    .seconds = 3};
}

plait_status settings_set(settings *s, const key *k, const char *text)
{
    if (settings_given(s, rival_of(k)))
        return plait_fail(PLAIT_E_ARGUMENT, "give %s or %s, not both", rival_of(k), k->name);
    TRY(value_parse(&k->type, k->name, text, (char *)s + k->offset));
    s->given[k - keys] = true;
    return PLAIT_OK;
}

void settings_format(const settings *s, const key *k, value_text text)
{
    value_format(&k->type, (const char *)s + k->offset, text);
}

bool settings_has(const settings *s, const key *k)
{
    return s->given[k - keys];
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
    return true;
}

static void copy_value(settings *to, const settings *from, const key *k)
{
    memcpy((char *)to + k->offset, (const char *)from + k->offset, k->bytes);
}

void settings_inherit(settings *s, const settings *other, unsigned groups)
{
    for (const key *k = keys; k < keys + COUNT_OF(keys); k++) {
        const bool open = !settings_has(s, k) && !settings_given(s, rival_of(k));
        if (open && k->group & groups && settings_has(other, k)) {
            copy_value(s, other, k);
            s->given[k - keys] = true;
        }
    }
}

void settings_fill_recipe(settings *s, const plait_recipe *defaults)
{
    const settings chosen = *s;
    s->recipe = *defaults;
    for (const key *k = keys; k < keys + COUNT_OF(keys); k++)
        if (settings_has(s, k))
            copy_value(s, &chosen, k);
}

plait_status settings_default_recipe(settings *s)
{
    if (!s->recipe.method)
        return plait_fail(PLAIT_E_ARGUMENT, "a method is needed: choose %s",
                          names_join(plait_method_name).text);
    plait_recipe defaults = {.size = sizeof defaults};
    TRY(plait_recipe_defaults(s->recipe.method, s->recipe.backbone, &defaults));
    settings_fill_recipe(s, &defaults);
    return PLAIT_OK;
}

plait_compile_options settings_compile_options(const settings *s)
{
    return *PLAIT_COMPILE(.device = s->device, .threads = (int)s->threads, .fuse = s->fuse,
                          .trace_steps = *s->trace ? TRACED_STEPS : 0, .launch = s->launch,
                          .streams = (int)s->streams, .separate_buffers = s->separate_buffers);
}
