/* What a method is, and the parts that methods are made of. A method is one file that defines a
 * `const method`, and one line in ops/methods/methods.inc. */
#ifndef OPS_METHODS_METHOD_H
#define OPS_METHODS_METHOD_H

#include "ops/support.h"

/* ---- Describing a method ---- */

enum { MOST_CHOICES = 8, MOST_METRICS = 4, MOST = 1000000000 };

/* One of a method's own settings, such as
 *     {"queue", "keys kept as negatives", 4096, 65536, WHOLE(QUEUE_CAPACITY, 1, MOST)} */
typedef struct {
    const char *name, *about;
    double small, large; /* its defaults; a choice's is its position */
    plait_setting_kind kind;
    plait_status status; /* refuses a value out of range */
    double low, high;
    bool above_low, below_high; /* the bound itself is out of range */
    const char *choices[MOST_CHOICES];
    /* If not 0, the default shrinks to this share of the data set, but not below the batch. */
    double share;
} method_setting;

#define REAL(error, from, to) .status = PLAIT_E_##error, .low = (from), .high = (to)
#define WHOLE(error, from, to) REAL(error, from, to), .kind = PLAIT_SETTING_WHOLE
#define AT_LEAST(error, from) REAL(error, from, INFINITY), .below_high = true
#define POSITIVE(error) AT_LEAST(error, 0), .above_low = true
#define BELOW_ONE(error) REAL(error, 0, 1), .below_high = true
#define FLAG REAL(ARGUMENT, 0, 1), .kind = PLAIT_SETTING_FLAG
#define CHOICE(...) .kind = PLAIT_SETTING_CHOICE, .choices = {__VA_ARGS__}

/* A method's defaults override these. Unless it sets them, min_area, flip and jitter are its
 * policy's, and for small images `hidden`, `lr` and local_crop suit the backbone and the side.
 * Large crops shrink with images under 224 pixels. A backbone that the user names has its own
 * sizes. */
#define ANY_IMAGES                                                                                 \
    .size = sizeof(plait_recipe), .batch = 256, .projection = 128, .temperature = 0.1,             \
    .optimizer = PLAIT_OPTIMIZER_ADAMW, .weight_decay = 1e-4, .accumulate = 1
#define SMALL_IMAGES(...)                                                                          \
    {                                                                                              \
        ANY_IMAGES, .backbone = "tiny-conv", .momentum = 0.99, .augmentation = "light",            \
                    .local_area = 0.15, __VA_ARGS__                                                \
    }
#define LARGE_IMAGES(...)                                                                          \
    {                                                                                              \
        ANY_IMAGES, .backbone = "resnet50", .lr = 1e-3, .hidden = 2048, .momentum = 0.996,         \
                    .augmentation = "simclr", .crop = 224, .local_crop = 96, .local_area = 0.05,   \
                    __VA_ARGS__                                                                    \
    }

/* The inputs that views are cut from. */
typedef struct {
    plait_graph *graph;
    plait_tensor pixels; /* u8 */
    plait_tensor sizes;  /* none, unless the recipe has mixed_sizes */
} stored_images;

/* Builds a training step on the `images`, and returns its loss. */
typedef plait_tensor method_step(const plait_recipe *recipe, stored_images images);
/* Normalised views to features [N, D]. */
typedef plait_tensor method_encode(const plait_recipe *recipe, plait_scope network,
                                   plait_tensor views, const plait_backbone_options *options);
/* As plait_recipe_start_epoch, with its arguments checked and its options complete. */
typedef plait_status method_epoch(const plait_recipe *recipe, plait_store *store,
                                  const plait_compile_options *options,
                                  const plait_image_source *images, int64_t epoch, int64_t *order);

typedef struct {
    const char *name, *about;
    method_step *step;
    plait_recipe small, large; /* the defaults */
    bool lr_per_256;           /* for large images, lr is multiplied by batch / 256 */
    method_setting settings[PLAIT_MAX_SETTINGS];

    /* The rest is optional. */
    bool keeps_target;                 /* the result is "target", not "online" */
    bool labelled, indexed;            /* the step calls recipe_labels; recipe_indices */
    bool captioned;                    /* it is built from ops/methods/clip.h */
    const char *metrics[MOST_METRICS]; /* it calls recipe_report for each */
    method_encode *encode;             /* what is evaluated, if not recipe_encode */
    const char *classifier;            /* the child of "online" that is a linear classifier */
    method_epoch *start_epoch;
} method;

#define METHOD(name) extern const method name##_method;
#include "ops/methods/methods.inc"
#undef METHOD

/* ---- Reading a recipe ---- */

/* Fails with ARGUMENT, giving the choices. */
plait_status find_method(const char *name, const method **found);
/* Of a recipe that was accepted. */
const method *method_of(const plait_recipe *recipe);
bool has_small_images(const plait_recipe *recipe);

/* Copies the caller's recipe, and checks its method and that method's settings. */
plait_status read_recipe(plait_recipe *recipe, const plait_recipe *given);
/* The same, and checks what every use of it needs. */
bool accept_recipe(plait_scope scope, plait_recipe *recipe, const plait_recipe *given);
/* Checks recipe->settings, and makes them all of the method's, in its order. */
plait_status complete_settings(const method *m, plait_recipe *recipe);

/* One of the method's own settings, which is within its range. If the method lacks it, these give
 * NaN, 0, false and false. */
double recipe_real(const plait_recipe *recipe, const char *setting);
int64_t recipe_whole(const plait_recipe *recipe, const char *setting);
bool recipe_flag(const plait_recipe *recipe, const char *setting);
bool recipe_chose(const plait_recipe *recipe, const char *setting, const char *choice);

/* A rank's share of the batch, which sizes its tensors. */
int64_t own_batch(const plait_recipe *recipe, const plait_graph *graph);
/* The steps of an epoch; at least 1. */
int64_t recipe_epoch_steps(const plait_recipe *recipe);

/* ---- Inputs and outputs ---- */

/* The inputs "images" and "sizes"; the second function declares only "sizes". */
stored_images recipe_input(const plait_recipe *recipe, plait_graph *graph, int64_t count);
stored_images recipe_sized(const plait_recipe *recipe, plait_tensor pixels);
/* The inputs "labels" (i32) and "indices" (i64), each [own_batch]. Call each at most once. */
plait_tensor recipe_labels(const plait_recipe *recipe, plait_graph *graph);
plait_tensor recipe_indices(const plait_recipe *recipe, plait_graph *graph);

/* Makes `x` an output if recipe->expose is set, and returns it. It is for random draws, which a
 * check of the step cannot repeat. */
plait_tensor recipe_expose(const plait_recipe *recipe, const char *name, plait_tensor x);
/* Gives one of the method's metrics, a single number. */
void recipe_report(const char *metric, plait_tensor x);

/* ---- Views ---- */

/* For a method that calls plait/augment.h itself. */
plait_augment_options recipe_augmentation(const plait_recipe *recipe, stored_images images);
/* [N, C, H, W], with nothing random. */
plait_tensor recipe_clean_view(const plait_recipe *recipe, stored_images images);
/* [views * N, C, H, W], exposed as "views". */
plait_tensor recipe_views(const plait_recipe *recipe, stored_images images, int views);
/* [local_views * N, C, h, w], exposed as "local_views"; "none" if there are none. */
plait_tensor recipe_local_views(const plait_recipe *recipe, stored_images images);

/* ---- Networks ---- */

/* The scope of the network that is trained, set to take so many views at once. */
plait_scope recipe_online(const plait_recipe *recipe, plait_graph *graph, int views);
/* For a method that masks patches, or needs plait_backbone_features. */
plait_backbone_options recipe_backbone(const plait_recipe *recipe);
/* The backbone, as `network`'s child "encoder". NULL options are recipe_backbone's. */
method_encode recipe_encode;
plait_features recipe_features(const plait_recipe *recipe, plait_scope network, plait_tensor views,
                               const plait_backbone_options *options);
/* Linear, BatchNorm, ReLU, Linear, unless the method has this setting and it is on. */
#define PLAIN_HEADS_SETTING                                                                        \
    {                                                                                              \
        "plain_heads", "heads have no BatchNorm, and Kaiming weights", 0, 0, FLAG                  \
    }
plait_tensor recipe_head(const plait_recipe *recipe, plait_scope network, const char *name,
                         plait_tensor x);
/* The encoder, then the head "projector". */
plait_tensor recipe_project(const plait_recipe *recipe, plait_scope network, plait_tensor views);

/* The resulting encoder on the images as they are. In training, its running statistics become the
 * batch's own. */
plait_tensor recipe_encode_clean(const plait_recipe *recipe, stored_images images, bool training);

/* ---- Updates ---- */

/* With its schedule, for a method that adds groups, clipping and the like. */
plait_optimizer recipe_optimizer(const plait_recipe *recipe, plait_graph *graph);
void recipe_minimize(const plait_recipe *recipe, plait_tensor loss);
/* The momentum rises to 1 along a cosine. */
void recipe_ema(const plait_recipe *recipe, plait_scope target);

#endif
