/* What the transformer layers share with the backbones and methods that are built from them. */
#ifndef OPS_LAYERS_TRANSFORMER_H
#define OPS_LAYERS_TRANSFORMER_H

#include "ops/support.h"

#define TOKEN_STD 0.02 /* of learned tokens and positions, at the start */

/* A parameter of x's type that starts normal, with the deviation `std`. */
plait_tensor normal_parameter(plait_scope scope, const char *name, plait_tensor x,
                              plait_shape shape, double std);

/* A block that is ready to give the results of any tokens. They share the keys, the values and the
 * branches that were dropped, so asking for them in parts costs and changes nothing. */
typedef struct {
    plait_scope scope;
    plait_tensor x, normed;
    plait_tensor survival[2]; /* what DropPath multiplies each branch by, [N, 1, 1] */
    int heads;
    plait_transformer_block_options options;
} transformer_block;

transformer_block block_prepare(plait_scope scope, plait_tensor x, int heads,
                                const plait_transformer_block_options *options);
/* Tokens start to stop - 1. A causal block's must start at 0. */
plait_tensor block_results(const transformer_block *block, int64_t start, int64_t stop);

/* plait_transformer, which also lists the result of each block in `blocks`, [depth]. */
plait_tensor transformer_stack(plait_scope scope, plait_tensor x, int depth, int heads,
                               const plait_transformer_block_options *options,
                               plait_tensor *blocks);

/* Whether `x` has one element for each of the tokens [..., T, D]; flags must also be bool. */
bool accept_per_token(plait_scope scope, const char *name, plait_tensor x, plait_tensor tokens);
bool accept_token_flags(plait_scope scope, const char *name, plait_tensor flags,
                        plait_tensor tokens);
bool accept_indices(plait_scope scope, const char *name, plait_tensor x);
/* Whether `positions` is integer [N, K], for the N samples of `x`. */
bool accept_positions(plait_scope scope, const char *name, plait_tensor positions, plait_tensor x);
bool accept_heads(plait_scope scope, int heads, int64_t width);
bool accept_patch(plait_scope scope, int patch, int64_t side);

/* [N or 1, T, D] at the positions [N, K]; zeros at -1. */
plait_tensor pick_tokens(plait_tensor tokens, plait_tensor positions);
/* Whether each of such positions is a token, and not padding. */
plait_tensor is_token(plait_tensor positions);
/* The learned "mask_token", [1, 1, D], for tokens such as `like`. */
plait_tensor mask_token(plait_scope scope, plait_tensor like);
/* [N, T, D], with that token wherever `masked`, bool [N, T], holds. */
plait_tensor mask_tokens(plait_scope scope, plait_tensor tokens, plait_tensor masked);
plait_shape with_last_dim(plait_tensor x, int64_t size);

#endif
