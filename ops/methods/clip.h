/* CLIP's two ways into the joint space, for training, using and exporting it. */
#ifndef OPS_METHODS_CLIP_H
#define OPS_METHODS_CLIP_H

#include "ops/methods/method.h"

/* Refuses a method that is not captioned. */
bool accept_captioned(plait_scope scope, const plait_recipe *recipe);

plait_text_encoder_options recipe_text_encoder(const plait_recipe *recipe);
/* The input "tokens", i32 [count, context]. */
plait_tensor recipe_tokens(const plait_recipe *recipe, plait_graph *graph, int64_t count);

/* Each gives [N, projection], not yet of length 1. `features` are the image encoder's. */
plait_tensor project_features(const plait_recipe *recipe, plait_scope network,
                              plait_tensor features);
plait_tensor project_tokens(const plait_recipe *recipe, plait_scope network, plait_tensor tokens);

#endif
