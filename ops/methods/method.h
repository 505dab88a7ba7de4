/* What a method is, and the parts that methods are made of. */
#ifndef OPS_METHODS_METHOD_H
#define OPS_METHODS_METHOD_H

#include "ops/support.h"

/* Builds a training step on the u8 `images`, and returns its loss. */
typedef plait_tensor method_step(const plait_recipe *recipe, plait_tensor images);

method_step byol_step, simclr_step;

/* Copies the caller's recipe, and checks what every use of it needs. */
bool accept_recipe(plait_scope scope, plait_recipe *recipe, const plait_recipe *given);

/* The u8 input "images". */
plait_tensor recipe_input(const plait_recipe *recipe, plait_graph *graph, int64_t count);
plait_tensor recipe_views(const plait_recipe *recipe, plait_tensor images, int views);
/* The scope of the network that is trained. */
plait_scope recipe_online(const plait_recipe *recipe, plait_graph *graph, int views);
/* The backbone, as `network`'s child "encoder". */
plait_tensor recipe_encode(const plait_recipe *recipe, plait_scope network, plait_tensor views,
                           const plait_backbone_options *options);
plait_tensor recipe_head(const plait_recipe *recipe, plait_scope network, const char *name,
                         plait_tensor x);
/* The encoder, then the head "projector". */
plait_tensor recipe_project(const plait_recipe *recipe, plait_scope network, plait_tensor views);
void recipe_minimize(const plait_recipe *recipe, plait_tensor loss);
void recipe_ema(const plait_recipe *recipe, plait_scope target);

/* The online encoder on the images as they are. In training, its running statistics become the
 * batch's own. */
plait_tensor recipe_encode_clean(const plait_recipe *recipe, plait_tensor images, bool training);

#endif
