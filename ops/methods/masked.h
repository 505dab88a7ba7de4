/* The parts that masked methods share. Each method works on one view of every image. */
#ifndef OPS_METHODS_MASKED_H
#define OPS_METHODS_MASKED_H

#include "ops/layers/transformer.h"
#include "ops/methods/method.h"

/* A method's defaults. For small images the encoder is a very small ViT. Its positions are fixed:
 * until learned ones have grown all masked tokens look alike, which takes most of a short run. */
#define SMALL_MASKED(...)                                                                          \
    SMALL_IMAGES(.backbone = "vit-tiny", .embed_dim = 96, .depth = 2, .heads = 3, .patch = 7,      \
                 .positions = PLAIT_POSITIONS_SINCOS, .batch = 64, .augmentation = "none",         \
                 .lr = 2e-3, .warmup = 0.1, .weight_decay = 0.05, __VA_ARGS__)
#define LARGE_MASKED(...)                                                                          \
    LARGE_IMAGES(.backbone = "vit-base", .augmentation = "mae", .warmup = 0.05,                    \
                 .weight_decay = 0.05, __VA_ARGS__)

/* The range of a setting that is a share, but neither none nor all. */
#define SHARE(error) BELOW_ONE(error), .above_low = true

/* The settings that draw_blocks and decode read. Each pair of defaults is for small and large
 * images. */
// clang-format off
#define BLOCK_SETTINGS(small, large)                                                               \
    {"mask_ratio", "the share of the patches that is hidden", small, large, SHARE(MASK_RATIO)},    \
    {"min_block", "the least share of the image in a block", 16.0 / 196, 16.0 / 196,               \
     BELOW_ONE(MASK_RATIO)}
#define DECODER_SETTINGS(small, large, small_depth, large_depth, small_heads, large_heads)         \
    {"decoder_width", "the width of the transformer that predicts", small, large,                  \
     WHOLE(EMBED_DIM, 4, 1 << 16)},                                                                \
    {"decoder_depth", "its blocks", small_depth, large_depth, WHOLE(ARGUMENT, 1, PLAIT_MAX_DEPTH)},\
    {"decoder_heads", "its heads", small_heads, large_heads, WHOLE(HEAD_COUNT, 1, 1 << 16)}
// clang-format on

/* A step in the making. */
typedef struct {
    const plait_recipe *recipe;
    plait_scope online, draws;
    plait_tensor views;
    plait_backbone_options backbone;
    plait_patch_grid grid;
    int patch;
    bool merges; /* the encoder joins patches, as Swin does */
} masked_step;

/* Refuses a backbone that has no patches. */
masked_step masked_start(const plait_recipe *recipe, stored_images images);
/* The same, and refuses one that merges them. */
masked_step masked_start_vit(const plait_recipe *recipe, stored_images images);

/* The online encoder, with one of the two kinds of mask that a backbone takes. */
plait_features encode_masked(const masked_step *s, plait_tensor masked);
plait_features encode_kept(const masked_step *s, plait_tensor kept);
/* The teacher, "target", on the whole views. */
plait_features encode_whole(const masked_step *s, plait_scope *target);
/* What is evaluated: the mean of the patches, since no loss here is on the class token. */
method_encode encode_mean;

/* A mask of blocks, exposed as "mask", and how many patches it hides at most. */
plait_tensor draw_blocks(const masked_step *s);
int64_t blocks_hide(const masked_step *s);

/* The linear layer "head". */
plait_tensor linear_head(const masked_step *s, plait_tensor x, int64_t width);
/* A transformer that predicts [N, L, width] for the patches `wanted` [N, L]. It sees `context`: any
 * tokens that have no position, and then the patches `kept` [N, K]. Both lists may be padded. */
plait_tensor decode(const masked_step *s, const char *name, plait_tensor context, plait_tensor kept,
                    plait_tensor wanted, int64_t width);

#endif
