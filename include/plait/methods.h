/* Whole self-supervised methods by name, and the encoders that they train.
 *
 * An unknown method or backbone is ARGUMENT, a training batch below 2 BATCH, and a side of 0
 * IMAGE_SIZE. The errors of the layers, losses and optimizers that a recipe uses are passed on.
 */
#ifndef PLAIT_METHODS_H
#define PLAIT_METHODS_H

#include "plait/optim.h"
#include "plait/plan.h"

/* Lists the methods; NULL past the end. */
PLAIT_API const char *plait_method_name(size_t position);

/* Everything that defines a training step. A method ignores the settings that it has no use for. */
typedef struct {
    size_t size;
    const char *method, *backbone;
    plait_dtype dtype; /* of weights and arithmetic: f32 or f64 */

    int64_t batch, channels, height, width; /* of the u8 images */

    int64_t steps;        /* over which lr falls to 0 and momentum rises to 1; 0 holds both */
    int64_t warmup_steps; /* of lr */
    plait_optimizer_kind optimizer;
    double lr, weight_decay;
    bool strict; /* as in plait_optimizer */

    int64_t hidden, projection; /* the heads' widths */
    double temperature;
    double momentum;       /* of the target network */
    bool joint_statistics; /* BatchNorm sees both views as one batch, not each by itself */

    double min_area, flip, jitter; /* as in plait_augment_options; jitter is both strengths */
    double mean, std;              /* of the pixels, scaled to [0, 1] */
} plait_recipe;

/* Fills in the defaults, which suit 28 x 28 grey images, for a method and a backbone (NULL for the
 * method's usual one). The caller sets recipe->size first. The names that it stores are static. */
PLAIT_API plait_status plait_recipe_defaults(const char *method, const char *backbone,
                                             plait_recipe *recipe);

/* Builds the whole training step, with the input "images" (u8 [batch, channels, height, width]) and
 * the output "loss" (an f64 scalar). A step whose loss is not finite changes only "step". */
PLAIT_API void plait_recipe_step(plait_graph *graph, const plait_recipe *recipe);

/* Builds the encoder that the recipe trains, "online.encoder", for inference: from any number of
 * stored images to their features [N, D]. */
PLAIT_API plait_tensor plait_recipe_encoder(plait_tensor images, const plait_recipe *recipe);

/* ---- Running the encoder ----
 *
 * `images` holds `count` images of the recipe's shape. Weights that the store lacks are initialised
 * as training would, which gives the untrained encoder. Memory comes from the store's allocator.
 * A count below 1 is EMPTY, and the errors of plait_compile and plait_plan_step are passed on.
 */

/* D, the width of the features. */
PLAIT_API plait_status plait_recipe_width(const plait_recipe *recipe, int64_t *width);

/* Replaces the encoder's running statistics by their mean over clean batches of 500 images (or one
 * batch of all, if there are fewer). Images after the last whole batch are not used. If it fails or
 * is cancelled, the statistics stay as they were. */
PLAIT_API plait_status plait_recipe_calibrate(const plait_recipe *recipe, plait_store *store,
                                              const plait_compile_options *options,
                                              const uint8_t *images, int64_t count);

/* Writes one row of D features for each image, in order: `features` is [count, D]. */
PLAIT_API plait_status plait_recipe_embed(const plait_recipe *recipe, plait_store *store,
                                          const plait_compile_options *options,
                                          const uint8_t *images, int64_t count, float *features);

#endif
