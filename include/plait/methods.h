/* Whole training methods by name, and the encoders that they train.
 *
 * An unknown method, backbone or setting is ARGUMENT, a training batch below 2 BATCH, and a side of
 * 0 IMAGE_SIZE. The errors of the layers, losses and optimizers that a recipe uses are passed on.
 */
#ifndef PLAIT_METHODS_H
#define PLAIT_METHODS_H

#include "plait/backbones.h"
#include "plait/optim.h"
#include "plait/plan.h"

/* ---- Methods ---- */

/* Lists the methods; NULL past the end. */
PLAIT_API const char *plait_method_name(size_t position);

/* Its strings are static. */
typedef struct {
    size_t size;
    const char *about;
    const char *network; /* the scope whose "encoder" is the result: "online" or "target" */
    bool labelled;       /* the step has the input "labels", i32 [batch] */
    bool indexed;        /* and "indices", i64 [batch]: each image's position in the data set */
    bool classifies;     /* it trains a classifier, for plait_recipe_classify */
    /* The step has the input "tokens", i32 [batch, the setting "context"]: each image's caption,
     * with ids below the setting "vocabulary". The method trains a text encoder too. */
    bool captioned;
} plait_method_info;

PLAIT_API plait_status plait_method_describe(const char *method, plait_method_info *info);

/* Lists the f64 scalars that a method's step gives besides "loss"; NULL past the end. */
PLAIT_API const char *plait_method_metric(const char *method, size_t position);

/* ---- The settings that only some methods have ---- */

#define PLAIT_MAX_SETTINGS 24

/* Lists a method's own settings; NULL past the end. */
PLAIT_API const char *plait_method_setting(const char *method, size_t position);

typedef enum {
    PLAIT_SETTING_REAL,
    PLAIT_SETTING_WHOLE,
    PLAIT_SETTING_FLAG, /* 0 or 1 */
    PLAIT_SETTING_CHOICE,
} plait_setting_kind;

/* Its strings are static. */
typedef struct {
    size_t size;
    const char *about;
    plait_setting_kind kind;
} plait_setting_info;

PLAIT_API plait_status plait_setting_describe(const char *method, const char *setting,
                                              plait_setting_info *info);
/* Lists what a setting of the kind CHOICE may be; NULL past the end. */
PLAIT_API const char *plait_setting_choice(const char *method, const char *setting,
                                           size_t position);

typedef struct {
    const char *name;
    double value;
    const char *choice; /* instead of `value`, for the kind CHOICE */
} plait_setting;

/* ---- Recipes ---- */

/* Everything that defines a training step. A method ignores the fields that it has no use for.
 * Whole numbers are all int64_t here, whatever they are in the options that they go to. */
typedef struct {
    size_t size;
    const char *method, *backbone;
    plait_precision precision; /* of the training step; under f64 the weights are f64 too */

    int64_t batch, channels, height, width; /* of the u8 images; all ranks share the batch */
    int64_t image_count;                    /* in the data set, which sets an epoch's length */
    int64_t classes;
    /* An image may fill only the top left of that canvas. Graphs then have the input "sizes", i32
     * [N, 2]: each one's height and width. */
    bool mixed_sizes;

    /* As in plait_backbone_options, whose `width` is embed_dim. */
    plait_stem stem;
    int64_t embed_dim, depth, heads, patch, registers;
    double drop_path, layer_scale;
    plait_positions positions;

    int64_t steps;        /* over which lr falls to 0 and momentum rises to 1; 0 holds both */
    int64_t warmup_steps; /* lr first rises for so many steps ... */
    double warmup;        /* ... or, if that is 0, for this share of them */
    plait_optimizer_kind optimizer;
    double lr, weight_decay;
    bool check_gradients; /* this and the next as in plait_optimizer */
    int64_t accumulate;

    int64_t hidden, projection; /* the heads' widths */
    double temperature;
    double momentum;       /* of the target network */
    bool joint_statistics; /* BatchNorm sees all views as one batch, not each by itself */

    const char *augmentation; /* see plait_policy_name; the fields below override it */
    int64_t crop;             /* the side of a view; 0 for the image's own height and width */
    double min_area, flip;    /* as in plait_augment_options */
    double jitter;            /* the strength of brightness and contrast; 0 for no jitter */
    int64_t local_views, local_crop; /* multi-crop: how many more views, and their side */
    double local_area;               /* they show from this share of the image up to min_area */
    /* Of the pixels, scaled to [0, 1]. Unless there are three channels, all take the first. */
    double mean[3], std[3];

    /* The method's own. The list ends at the first NULL name; any left out takes its default. */
    plait_setting settings[PLAIT_MAX_SETTINGS];

    /* For checking a step: its views, masks and other draws become outputs too, and so does each
     * weight's gradient, as "gradient.<its name>". */
    bool expose;
} plait_recipe;

/* What the defaults depend on. */
typedef struct {
    size_t size;
    int64_t channels, height, width, image_count, classes;
    int64_t batch;            /* 0 for the method's usual one */
    const char *augmentation; /* NULL likewise */
} plait_task;

#define PLAIT_TASK(...)                                                                            \
    PLAIT_OPTIONS(plait_task, .channels = 1, .height = 28, .width = 28, .image_count = 60000,      \
                  .classes = 10, __VA_ARGS__)

/* Fills in the defaults for a method and a backbone (NULL for the method's usual one). They are the
 * paper's if both sides of the images are above 64 pixels, and otherwise suit short runs. Queues
 * and sets of prototypes shrink with the data set. A NULL task is PLAIT_TASK(): grey images of
 * 28 x 28. The caller sets recipe->size first. The names that it stores are static. */
PLAIT_API plait_status plait_recipe_defaults(const char *method, const char *backbone,
                                             const plait_task *task, plait_recipe *recipe);

/* Puts one of the method's own settings in recipe->settings, having checked it. The names that it
 * stores are static. */
PLAIT_API plait_status plait_recipe_set(plait_recipe *recipe, plait_setting setting);

/* The type of the recipe's weights: f64 under that precision, and otherwise f32. */
PLAIT_API plait_dtype plait_recipe_dtype(const plait_recipe *recipe);

/* Builds the whole training step, with the input "images" (u8 [batch, channels, height, width]) and
 * the output "loss" (an f64 scalar); plait_method_describe and plait_method_metric tell of others.
 * A step whose loss is not finite changes only "step". It returns the loss.
 *
 * On a graph of several ranks, `batch` is that of all together, and they must divide it (BATCH).
 * Each input has batch / ranks rows, and rank r's are those from r * batch / ranks on. The loss,
 * the metrics and the states are the same on every rank, and but for rounding they are one
 * process's. */
PLAIT_API plait_tensor plait_recipe_step(plait_graph *graph, const plait_recipe *recipe);

/* Any number of images of a recipe's shape: in memory, or read a batch at a time. */
typedef struct {
    size_t size;
    int64_t count;
    const uint8_t *pixels; /* [count, channels, height, width] */
    const int32_t *sizes;  /* [count, 2], if the recipe has mixed_sizes */
    /* If `pixels` is NULL, this writes both for `count` images from `first` on. It runs on the
     * caller's thread, and its failure is passed on. */
    plait_status (*read)(void *context, int64_t first, int64_t count, uint8_t *pixels,
                         int32_t *sizes);
    void *context;
} plait_image_source;

#define PLAIT_IMAGE_SOURCE(...) PLAIT_OPTIONS(plait_image_source, __VA_ARGS__)

/* Call it before each epoch, counted from 0, once the step is compiled. Most methods do nothing;
 * those that cluster the data set do it here. `images` is all of it, so its count is the recipe's
 * image_count (LENGTH). `order` [count] holds the positions of the images that the epoch is to
 * visit, and the method may replace them.
 *
 * If the options have a group, every rank calls it, with the same images and the whole `order`. The
 * ranks share out the encoding, and rank 0 clusters. All end with the same store and order, or all
 * fail. */
PLAIT_API plait_status plait_recipe_start_epoch(const plait_recipe *recipe, plait_store *store,
                                                const plait_image_source *images, int64_t epoch,
                                                const plait_compile_options *options,
                                                int64_t *order);

/* Builds the encoder that is the recipe's result, for inference: from any number of stored images
 * to their features [N, D]. */
PLAIT_API plait_tensor plait_recipe_encoder(plait_tensor images, const plait_recipe *recipe);

/* ---- Running the encoder ----
 *
 * Weights that the store lacks are initialised as training would, which gives the untrained
 * encoder. Memory comes from the store's allocator. A process does this alone, whatever its group.
 * A count below 1 is EMPTY, and the errors of plait_compile and plait_plan_step are passed on.
 */

/* D, the width of the features. */
PLAIT_API plait_status plait_recipe_width(const plait_recipe *recipe, int64_t *width);

/* Replaces the encoder's running statistics by their mean over clean batches of 500 images, or of
 * fewer if they are few or the encoder is large. Images after the last whole batch are not used. If
 * it fails or is cancelled, the statistics stay as they were. */
PLAIT_API plait_status plait_recipe_calibrate(const plait_recipe *recipe, plait_store *store,
                                              const plait_image_source *images,
                                              const plait_compile_options *options);

/* Writes one row of D features for each image, in order: `features` is [count, D]. */
PLAIT_API plait_status plait_recipe_embed(const plait_recipe *recipe, plait_store *store,
                                          const plait_image_source *images,
                                          const plait_compile_options *options, float *features);

/* Writes each image's likeliest class to `classes` [count]. ARGUMENT unless the method
 * `classifies`. */
PLAIT_API plait_status plait_recipe_classify(const plait_recipe *recipe, plait_store *store,
                                             const plait_image_source *images,
                                             const plait_compile_options *options,
                                             int32_t *classes);

/* ---- Images and texts together ----
 *
 * These are ARGUMENT unless the method is `captioned`. They write rows of recipe->projection floats
 * and of length 1, so the product of an image's and a text's is their cosine.
 */

PLAIT_API plait_status plait_recipe_project_images(const plait_recipe *recipe, plait_store *store,
                                                   const plait_image_source *images,
                                                   const plait_compile_options *options,
                                                   float *rows);

typedef struct {
    size_t size;
    int64_t count;
    const int32_t *tokens; /* [count, the setting "context"], as from plait_tokenize */
    const int32_t *labels; /* [count]: each prompt's class; with NULL, that is its position */
} plait_texts;

#define PLAIT_TEXTS(...) PLAIT_OPTIONS(plait_texts, __VA_ARGS__)

/* ARGUMENT, naming the text, for one that plait_text_encoder would give NaN for. */
PLAIT_API plait_status plait_recipe_project_texts(const plait_recipe *recipe, plait_store *store,
                                                  const plait_texts *texts,
                                                  const plait_compile_options *options,
                                                  float *rows);

/* Writes for each image the class whose prompts' mean row has the highest cosine with it. CLASSES
 * for a negative label, or if a class below the highest has no prompt. */
PLAIT_API plait_status plait_recipe_zero_shot(const plait_recipe *recipe, plait_store *store,
                                              const plait_image_source *images,
                                              const plait_texts *prompts,
                                              const plait_compile_options *options,
                                              int32_t *classes);

#endif
