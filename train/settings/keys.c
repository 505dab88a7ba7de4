/* The table of keys. */
#include <string.h>

#include "plait/augment.h"
#include "train/settings/settings.h"
#include "train/support.h"

static const char *precision_name(size_t position)
{
    return plait_precision_name((plait_precision)position);
}

static const char *optimizer_name(size_t position)
{
    return plait_optimizer_name((plait_optimizer_kind)position);
}

static const char *split_name(size_t position)
{
    static const char *const names[] = {
        [SPLIT_TRAIN] = "train", [SPLIT_TEST] = "test", [SPLIT_ALL] = "all"};
    return position < COUNT_OF(names) ? names[position] : NULL;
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

static const char *form_name(size_t position)
{
    return plait_form_name((plait_form)position);
}

static const char *stem_name(size_t position)
{
    static const char *const names[] = {
        [PLAIT_STEM_AUTO] = "auto", [PLAIT_STEM_SMALL] = "small", [PLAIT_STEM_LARGE] = "large"};
    return position < COUNT_OF(names) ? names[position] : NULL;
}

static const char *positions_name(size_t position)
{
    static const char *const names[] = {
        [PLAIT_POSITIONS_LEARNED] = "learned", [PLAIT_POSITIONS_SINCOS] = "sincos"};
    return position < COUNT_OF(names) ? names[position] : NULL;
}

static const char *network_name(size_t position)
{
    static const char *const names[] = {"online", "target"};
    return position < COUNT_OF(names) ? names[position] : NULL;
}

enum { MOST_SIDE = 65536, MOST_EPOCHS = 1000000, MOST = 1000000000 };

/* clang-format off */
#define AT(field) offsetof(settings, field), sizeof((settings *)0)->field
#define FLAG {.kind = VALUE_FLAG}
#define INTEGER(from, to) {.kind = VALUE_INTEGER, .low = (from), .high = (to)}
#define SEED {.kind = VALUE_SEED}
#define BYTES {.kind = VALUE_BYTES}
#define REAL {.kind = VALUE_REAL}
#define COLOUR {.kind = VALUE_COLOUR}
#define CHOICE(list) {.kind = VALUE_CHOICE, .names = (list)}
#define NAME(list) {.kind = VALUE_NAME, .names = (list)}
#define TEXT {.kind = VALUE_TEXT}
/* clang-format on */

/* The rows after these are filled by add_own_keys. */
static key keys[MOST_KEYS] = {
    {"method", KEYS_METHOD, AT(recipe.method), NAME(plait_method_name), "the method"},
    {"data", KEYS_DATA | KEYS_WATCH, AT(data), TEXT, "a folder, a list, an array or tar shards"},
    {"split", KEYS_EMBED | KEYS_ZERO_SHOT, AT(split), CHOICE(split_name),
     "the part of the data to take"},
    {"layout", KEYS_DATA, AT(layout), CHOICE(layout_name), "the axes of the images"},
    {"limit", KEYS_DATA, AT(limit), INTEGER(0, MOST), "use only N images; 0 for all"},
    {"size", KEYS_DATA, AT(size), INTEGER(0, MOST_SIDE), "resize every image to N x N; 0 not to"},
    {"canvas", KEYS_DATA, AT(canvas), INTEGER(0, MOST_SIDE),
     "or else shrink it to fit N x N; 0 for 512"},
    {"strict", KEYS_DATA | KEYS_WATCH, AT(strict), FLAG,
     "fail on a damaged image, instead of skipping it"},
    {"class_names", KEYS_CAPTIONS | KEYS_WATCH, AT(class_names), TEXT,
     "a file of the classes' names, to make captions from"},
    {"templates", KEYS_CAPTIONS | KEYS_WATCH | KEYS_ZERO_SHOT, AT(templates), TEXT,
     "a text such as 'a photo of a {}', or a file of them"},
    {"pack", KEYS_PACK, AT(pack), TEXT, "a .npy file to write all the images to"},
    {"list", KEYS_LIST, AT(list), FLAG, "print the methods, one a line"},
    {"out", KEYS_OUTPUT | KEYS_EMBED | KEYS_EXPORT | KEYS_ZERO_SHOT, AT(out), TEXT,
     "the run's folder, or the file to write"},
    {"network", KEYS_EXPORT, AT(network), NAME(network_name), "whose encoder, if not the result"},
    {"with_text", KEYS_EXPORT, AT(with_text), FLAG, "all of a CLIP, as a Hugging Face folder"},
    {"zero_shot", KEYS_ZERO_SHOT, AT(zero_shot), TEXT,
     "a file of prompts, for a CLIP to classify by"},
    {"unlabelled", KEYS_ZERO_SHOT, AT(unlabelled), FLAG,
     "give each image's class, whatever its label"},
    {"folds", KEYS_EVAL, AT(folds), INTEGER(2, MOST), "also cross-validate the probe"},
    {"force", KEYS_OUTPUT, AT(force), FLAG, "replace the run that the folder holds"},
    {"resume", KEYS_OUTPUT, AT(resume), FLAG, "or continue it from its latest checkpoint"},
    {"trace", KEYS_OUTPUT, AT(trace), TEXT, "a JSON file of kernel times, for Perfetto"},
    {"preview", KEYS_OUTPUT, AT(preview), TEXT, "a PNG file of what the network sees"},
    {"config", KEYS_CONFIG, AT(config), TEXT, "a YAML file of keys; the command line wins"},

    {"epochs", KEYS_RUN, AT(epochs), INTEGER(0, MOST_EPOCHS), "the run's length in epochs"},
    {"steps", KEYS_RUN, AT(recipe.steps), INTEGER(0, MOST), "or in steps"},
    {"warmup", KEYS_RUN, AT(recipe.warmup), REAL, "the share of the run while lr rises"},
    {"warmup_steps", KEYS_RUN, AT(recipe.warmup_steps), INTEGER(0, MOST), "or the steps"},
    {"log_every", KEYS_WATCH, AT(log_every), INTEGER(1, MOST), "steps between lines of metrics"},
    {"checkpoint_every", KEYS_WATCH, AT(checkpoint_every), INTEGER(0, MOST),
     "steps between checkpoints; 0 for five minutes"},
    {"eval_data", KEYS_WATCH, AT(eval_data), TEXT, "labelled images, for kNN after each epoch"},
    {"monitor", KEYS_WATCH, AT(monitor), FLAG, "false measures no features, and writes no report"},
    {"init", KEYS_RUN, AT(init), TEXT, "a safetensors file, or its folder, to start from"},
    {"init_prefix", KEYS_RUN, AT(init_prefix), TEXT, "how its names start, if it holds several"},
    {"init_partial", KEYS_RUN, AT(init_partial), FLAG, "what it lacks starts as usual"},
    {"merges", KEYS_RUN | KEYS_ZERO_SHOT, AT(merges), TEXT,
     "a file of BPE merges; else a token is a byte"},

    {"backbone", KEYS_STEP, AT(recipe.backbone), NAME(plait_backbone_name), "the encoder"},
    {"stem", KEYS_STEP, AT(recipe.stem), CHOICE(stem_name), "its first layers"},
    {"embed_dim", KEYS_STEP, AT(recipe.embed_dim), INTEGER(0, MOST), "its width; 0 for its own"},
    {"depth", KEYS_STEP, AT(recipe.depth), INTEGER(0, MOST), "its blocks; 0 for its own"},
    {"heads", KEYS_STEP, AT(recipe.heads), INTEGER(0, MOST), "of attention; 0 for its own"},
    {"patch", KEYS_STEP, AT(recipe.patch), INTEGER(0, MOST), "a patch's side; 0 for its own"},
    {"registers", KEYS_STEP, AT(recipe.registers), INTEGER(0, MOST), "a ViT's register tokens"},
    {"positions", KEYS_STEP, AT(recipe.positions), CHOICE(positions_name), "of a ViT's patches"},
    {"drop_path", KEYS_STEP, AT(recipe.drop_path), REAL,
     "the last block's chance of being dropped"},
    {"layer_scale", KEYS_STEP, AT(recipe.layer_scale), REAL, "its initial value; 0 for its own"},
    {"batch", KEYS_STEP | KEYS_EMBED, AT(recipe.batch), INTEGER(1, MOST), "images a step"},
    {"seed", KEYS_STEP, AT(seed), SEED, "of weights, shuffles and augmentation"},
    {"precision", KEYS_STEP, AT(recipe.precision), CHOICE(precision_name),
     "of products; auto is bf16 on a GPU from sm_80 on, else f32"},
    {"optimizer", KEYS_STEP, AT(recipe.optimizer), CHOICE(optimizer_name), "the update rule"},
    {"lr", KEYS_STEP, AT(recipe.lr), REAL, "the peak learning rate"},
    {"weight_decay", KEYS_STEP, AT(recipe.weight_decay), REAL, "of all but biases and gains"},
    {"accumulate", KEYS_STEP, AT(recipe.accumulate), INTEGER(1, MOST), "steps for each update"},
    {"check_gradients", KEYS_STEP, AT(recipe.check_gradients), FLAG,
     "skip a step whose gradient is not finite"},
    {"hidden", KEYS_STEP, AT(recipe.hidden), INTEGER(0, MOST), "the heads' hidden width"},
    {"projection", KEYS_STEP, AT(recipe.projection), INTEGER(0, MOST), "the heads' output width"},
    {"temperature", KEYS_STEP, AT(recipe.temperature), REAL, "of a contrastive loss"},
    {"momentum", KEYS_STEP, AT(recipe.momentum), REAL, "of the target network, at first"},
    {"joint_statistics", KEYS_STEP, AT(recipe.joint_statistics), FLAG,
     "BatchNorm sees all views as one batch"},
    {"augmentation", KEYS_STEP, AT(recipe.augmentation), NAME(plait_policy_name), "the policy"},
    {"crop", KEYS_STEP, AT(recipe.crop), INTEGER(0, MOST), "a view's side; 0 for the image's size"},
    {"min_area", KEYS_STEP, AT(recipe.min_area), REAL, "the smallest crop's share of the image"},
    {"flip", KEYS_STEP, AT(recipe.flip), REAL, "the probability of a horizontal flip"},
    {"jitter", KEYS_STEP, AT(recipe.jitter), REAL, "the strength of brightness and contrast"},
    {"local_views", KEYS_STEP, AT(recipe.local_views), INTEGER(0, MOST),
     "the small views of multi-crop"},
    {"local_crop", KEYS_STEP, AT(recipe.local_crop), INTEGER(0, MOST), "their side"},
    {"local_area", KEYS_STEP, AT(recipe.local_area), REAL, "their smallest share of the image"},
    {"mean", KEYS_STEP, AT(recipe.mean), COLOUR, "of the pixels, scaled to [0, 1]"},
    {"std", KEYS_STEP, AT(recipe.std), COLOUR, "their standard deviation"},

    {"channels", KEYS_SHAPE | KEYS_DATA, AT(recipe.channels), INTEGER(0, MOST),
     "of the images; data is converted to so many"},
    {"height", KEYS_SHAPE, AT(recipe.height), INTEGER(0, MOST), "of the images, without --data"},
    {"width", KEYS_SHAPE, AT(recipe.width), INTEGER(0, MOST), "likewise"},
    {"classes", KEYS_SHAPE, AT(recipe.classes), INTEGER(0, MOST), "likewise"},

    {"device", KEYS_MACHINE, AT(device), TEXT, "auto, cpu, cuda, cuda:N or reference"},
    {"threads", KEYS_MACHINE, AT(threads), INTEGER(0, PLAIT_MAX_THREADS), "0 for every core"},
    {"memory", KEYS_MACHINE, AT(memory), BYTES, "the most for a step, such as 2GiB; 0 for any"},
    {"winograd", KEYS_MACHINE, AT(winograd), FLAG,
     "false convolves directly: slower, and rounds less"},
    {"fuse", KEYS_MACHINE, AT(fuse), FLAG, "fuse=false gives every node its own kernel"},
    {"launch", KEYS_MACHINE, AT(launch), CHOICE(launch_name), "of a step on a GPU"},
    {"streams", KEYS_MACHINE, AT(streams), INTEGER(0, PLAIT_MAX_STREAMS),
     "the most GPU kernels side by side; 0 for the default"},
    {"form", KEYS_MACHINE, AT(form), CHOICE(form_name), "the latest that a GPU's products may use"},
    {"tuning", KEYS_MACHINE, AT(tuning), TEXT, "a file of a GPU's fastest tiles, from plait tune"},
    {"separate_buffers", KEYS_MACHINE, AT(separate_buffers), FLAG,
     "allocate each GPU buffer apart, for memory checkers"},

    {"target", KEYS_DUMP, AT(target), TEXT, "cpu, or a GPU architecture such as sm_90"},
    {"workload", KEYS_WORKLOAD, AT(workload), FLAG, "the workload, where a method has its name"},
    {"ranks", KEYS_WORKLOAD, AT(ranks), INTEGER(1, PLAIT_MAX_RANKS),
     "the step of one of so many processes"},
    {"format", KEYS_DUMP, AT(format), CHOICE(format_name), "of the dump"},
    {"emit", KEYS_DUMP | KEYS_EMIT, AT(emit), TEXT, "a folder for the generated .c or .ptx files"},
    {"standalone", KEYS_DUMP, AT(standalone), TEXT,
     "a folder for step.c and step.h, which need no Plait"},
    {"backward", KEYS_BACKWARD, AT(backward), FLAG, "a loss workload also gives its gradients"},
    {"length", KEYS_BACKWARD, AT(length), INTEGER(1, MOST),
     "of a workload's sequence, queue or sums"},
    {"seconds", KEYS_TIMING, AT(seconds), REAL, "how long to keep timing steps"},
    {"profile", KEYS_TIMING, AT(profile), FLAG, "also print each kernel's time beside its floor"},
    {"weights", KEYS_TIMING, AT(weights), TEXT, "a file for the first weights, for a peer to load"},
    {"burst", KEYS_TIMING, AT(burst), INTEGER(1, MOST_EPOCHS),
     "steps between waits for the device"},
    {"json", KEYS_JSON, AT(json), FLAG, "print one line of JSON"},
};

static bool spells(const char *word, const char *name)
{
    for (; *name; word++, name++)
        if (*word != *name && !(*word == '-' && *name == '_'))
            return false;
    return !*word;
}

/* The row of a name; else the first that is empty, as the last always is. */
static key *row_of(const char *name)
{
    key *k = keys;
    while (k->name && !spells(name, k->name))
        k++;
    return k;
}

/* Methods that share a setting's name share its key. */
static void add_own_key(const char *method, const char *name)
{
    key *k = row_of(name);
    plait_setting_info info = {.size = sizeof info};
    if (k->name || k == &keys[MOST_KEYS - 1] || plait_setting_describe(method, name, &info))
        return;
    const size_t offset = offsetof(settings, own) + (size_t)(k - keys) * sizeof(value_word);
    const value_type type = {.kind = info.kind == PLAIT_SETTING_FLAG ? VALUE_FLAG : VALUE_WORD};
    *k = (key){name, KEYS_OWN, offset, sizeof(value_word), type, info.about};
}

static void add_own_keys(void)
{
    static bool added;
    for (size_t m = 0; !added && plait_method_name(m); m++)
        for (size_t i = 0; plait_method_setting(plait_method_name(m), i); i++)
            add_own_key(plait_method_name(m), plait_method_setting(plait_method_name(m), i));
    added = true;
}

const key *key_at(size_t position)
{
    add_own_keys();
    return position < MOST_KEYS && keys[position].name ? &keys[position] : NULL;
}

const key *key_named(const char *name)
{
    add_own_keys();
    const key *k = row_of(name);
    return k->name ? k : NULL;
}

plait_status key_find(const char *name, unsigned groups, const key **found)
{
    *found = key_named(name);
    if (*found && (*found)->group & groups)
        return PLAIT_OK;
    if (*found)
        return plait_fail(PLAIT_E_ARGUMENT, "the key %s has no use here", name);
    nearest_name nearest = {.word = name};
    for (const key *k = keys; k->name; k++)
        if (k->group & groups)
            nearest_consider(&nearest, k->name);
    return plait_fail(PLAIT_E_ARGUMENT, "unknown key \"%.80s\"; the nearest is %s", name,
                      nearest.name);
}
