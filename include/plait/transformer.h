/* The layers of a transformer. They follow the rules in plait/layers.h, and their states have
 * timm's names and layouts. T counts tokens, and P patches, which are numbered row by row. */
#ifndef PLAIT_TRANSFORMER_H
#define PLAIT_TRANSFORMER_H

#include "plait/layers.h"
#include "plait/tensor.h"

typedef struct {
    size_t size;
    double epsilon;
    bool affine;
} plait_layer_norm_options;

#define PLAIT_LAYER_NORM(...)                                                                      \
    PLAIT_OPTIONS(plait_layer_norm_options, .epsilon = 1e-5, .affine = true, __VA_ARGS__)

/* Standardises [..., D] along its last axis. State, if affine: "weight" and "bias", each [D]. */
PLAIT_API plait_tensor plait_layer_norm(plait_scope scope, plait_tensor x,
                                        const plait_layer_norm_options *options);

/* ---- Blocks ---- */

#define PLAIT_MAX_DEPTH 256

typedef struct {
    size_t size;
    plait_fill fill; /* of its linear layers */
    bool qkv_bias;
    plait_tensor memory;  /* optional [..., J, D]: gives the keys and values, instead of x */
    plait_tensor present; /* optional bool [..., J]: false for keys that are padding */
    /* Scale, bias, mask and causality. The scores are [..., heads, T, J]. */
    const plait_attention_options *scores;
    /* Optional, and broadcast to x and to the memory. They are added to the tokens from which
     * queries and keys are made, but not to those that give the values. */
    plait_tensor positions, memory_positions;
} plait_multi_head_options;

#define PLAIT_MULTI_HEAD(...)                                                                      \
    PLAIT_OPTIONS(plait_multi_head_options, .fill = PLAIT_FILL_NORMAL, .qkv_bias = true,           \
                  __VA_ARGS__)

/* [..., T, D] to the same shape. State: the linear layers "qkv", whose rows are
 * [3, heads, D / heads], and "proj". HEAD_COUNT if heads is below 1, and HEAD_SPLIT if it does not
 * divide D. */
PLAIT_API plait_tensor plait_multi_head(plait_scope scope, plait_tensor x, int heads,
                                        const plait_multi_head_options *options);

typedef struct {
    size_t size;
    plait_fill fill; /* of its linear layers */
    plait_activation activation;
} plait_mlp_options;

#define PLAIT_MLP(...)                                                                             \
    PLAIT_OPTIONS(plait_mlp_options, .activation = PLAIT_ACTIVATION_GELU,                          \
                  .fill = PLAIT_FILL_NORMAL, __VA_ARGS__)

/* [..., D] to the same shape: "fc1", the activation, "fc2". FEATURE_DIM if hidden is below 1. */
PLAIT_API plait_tensor plait_mlp(plait_scope scope, plait_tensor x, int64_t hidden,
                                 const plait_mlp_options *options);

typedef struct {
    size_t size;
    double mlp_ratio;   /* the MLP's hidden width over D */
    double epsilon;     /* of both LayerNorms */
    double drop_path;   /* the rate at which training drops each branch of a sample */
    double layer_scale; /* the initial gain of each branch; 0 for no gain */
    plait_fill fill;    /* of its linear layers */
    plait_activation activation;
    bool qkv_bias;
    plait_tensor present;                  /* as in plait_multi_head_options */
    const plait_attention_options *scores; /* likewise */
    int64_t results; /* computes and returns only this many leading tokens; 0 for all */
} plait_transformer_block_options;

#define PLAIT_TRANSFORMER_BLOCK(...)                                                               \
    PLAIT_OPTIONS(plait_transformer_block_options, .mlp_ratio = 4,                                 \
                  .activation = PLAIT_ACTIVATION_GELU, .epsilon = 1e-6, .fill = PLAIT_FILL_NORMAL, \
                  .qkv_bias = true, __VA_ARGS__)

/* [N, T, D] to the same shape: x += ls1(attn(norm1(x))), then x += ls2(mlp(norm2(x))). These are
 * the names of its children; "ls1" and "ls2" hold "gamma" [D]. It has its parts' errors. */
PLAIT_API plait_tensor plait_transformer_block(plait_scope scope, plait_tensor x, int heads,
                                               const plait_transformer_block_options *options);

/* `depth` blocks, "blocks.0" and on, and then the LayerNorm "norm". The rate of DropPath rises from
 * 0 in the first block to drop_path in the last, and only the last keeps to `results`.
 * ARGUMENT unless depth is from 1 to PLAIT_MAX_DEPTH. */
PLAIT_API plait_tensor plait_transformer(plait_scope scope, plait_tensor x, int depth, int heads,
                                         const plait_transformer_block_options *options);

/* ---- From images to tokens ---- */

/* [N, C, H, W] to [N, P, patch * patch * C]: each patch's values by row, column and channel.
 * PATCH_SIZE if patch is below 1 or does not divide a side, and IMAGE_SIZE if it exceeds one. */
PLAIT_API plait_tensor plait_patchify(plait_tensor images, int patch);

typedef struct {
    size_t size;
    bool bias;
    plait_tensor kept; /* optional i32 [N, K]: only these patches are embedded; -1 is a blank one */
} plait_patch_embed_options;

#define PLAIT_PATCH_EMBED(...) PLAIT_OPTIONS(plait_patch_embed_options, .bias = true, __VA_ARGS__)

/* [N, C, H, W] to [N, P, width]. State: "proj.weight" [width, C, patch, patch], with Xavier's
 * initialiser, and "proj.bias". EMBED_DIM if width is below 1, and plait_patchify's errors. */
PLAIT_API plait_tensor plait_patch_embed(plait_scope scope, plait_tensor images, int patch,
                                         int64_t width, const plait_patch_embed_options *options);

typedef struct {
    size_t size;
    plait_dtype dtype;
    bool y_first;
} plait_sincos_options;

#define PLAIT_SINCOS(...) PLAIT_OPTIONS(plait_sincos_options, __VA_ARGS__)

/* Fixed positions, [rows * columns, width]. The cell in row y and column x has sin xw, cos xw,
 * sin yw and cos yw, each for w = 10000^(-4k / width) with k below width / 4.
 * IMAGE_SIZE if there is no cell, and EMBED_DIM unless width is a positive multiple of 4. */
PLAIT_API plait_tensor plait_sincos(plait_scope scope, int64_t rows, int64_t columns, int64_t width,
                                    const plait_sincos_options *options);

#endif
