/* Running a recipe's encoder over a whole set of images. */
#ifndef OPS_METHODS_ENCODER_H
#define OPS_METHODS_ENCODER_H

#include "ops/methods/feed.h"

/* How many samples to encode at once, if a layer has so many results for each. */
int64_t batch_for(int64_t layer_elements);

/* What a call on a whole set of images is given. */
typedef struct {
    plait_recipe recipe;
    plait_store *store;
    const plait_compile_options *options;
    plait_image_source images;
} pass;

/* Fills in the recipe and the images. */
bool accept_pass(job *j, pass *p, const plait_recipe *recipe, const plait_image_source *images);
/* The features of a batch that tiles the images. */
plait_tensor encode_tile(job *j, const pass *p);
/* Computes `rows`, one for each image of that batch, for all the images. */
void compute_rows(job *j, const pass *p, plait_tensor rows, void *results);

#endif
