/* Backbones by name. They are layers, under the rules in plait/layers.h, and their states have
 * timm's names and layouts. */
#ifndef PLAIT_BACKBONES_H
#define PLAIT_BACKBONES_H

#include "plait/layers.h"

typedef enum {
    PLAIT_STEM_AUTO,  /* small for images of 64 pixels and under */
    PLAIT_STEM_SMALL, /* keeps more of the resolution */
    PLAIT_STEM_LARGE, /* the published one */
} plait_stem;

typedef enum { PLAIT_POSITIONS_LEARNED, PLAIT_POSITIONS_SINCOS } plait_positions;

/* A backbone ignores the settings that it has no use for. */
typedef struct {
    size_t size;
    const plait_batch_norm_options *batch_norm; /* for every BatchNorm */
    bool no_norm; /* leaves every BatchNorm out, and gives the layer before it a bias */
    plait_stem stem;
    /* The side of the images that the weights are for; 0 for the input's. It settles the stem, the
     * patch and the table of positions, so that crops of other sizes share all weights. */
    int64_t image_size;

    /* 0 for the name's own. In a net of stages, the width is the first stage's, which the others
     * follow in proportion, and the depth counts the blocks of each stage. */
    int64_t width;
    int depth, heads, patch;
    double drop_path;   /* the last block's rate, which rises from 0 with depth */
    double layer_scale; /* its initial value; 0 for the name's own, which may be none */
    int registers;      /* tokens after the class token */
    plait_positions positions;
    bool antialias_positions; /* when they are resampled: timm does, and DINOv2 does not */
    bool class_token;
    bool mean_pooling; /* a ViT gives the mean of its patches, as it does without a class token */
    int window;        /* Swin's; 0 for one that suits the images */
    double epsilon;    /* of a transformer's LayerNorms; 0 for the name's own */
    plait_fill fill;   /* of a transformer's linear layers */
    plait_activation activation; /* of a ViT's MLPs; NONE for the name's own */

    /* For masked modelling, and optional. Patches are numbered row by row. A backbone without
     * patches refuses them (ARGUMENT). */
    plait_tensor masked; /* bool [N, P]: these are replaced by the learned "mask_token" */
    plait_tensor kept;   /* i32 [N, K]: only these are encoded; -1 is padding, seen by none */
} plait_backbone_options;

#define PLAIT_BACKBONE(...)                                                                        \
    PLAIT_OPTIONS(plait_backbone_options, .antialias_positions = true, .class_token = true,        \
                  .fill = PLAIT_FILL_NORMAL, __VA_ARGS__)

/* Lists the backbones; NULL past the end. */
PLAIT_API const char *plait_backbone_name(size_t position);

/* Normalised images [N, C, H, W] to features [N, D]. ARGUMENT for an unknown name. */
PLAIT_API plait_tensor plait_backbone(plait_scope scope, const char *name, plait_tensor images,
                                      const plait_backbone_options *options);

#define PLAIT_MAX_STAGES 64

/* All that a backbone computes. What is unused is left out, unless it moves running statistics. */
typedef struct {
    size_t size;
    plait_tensor pooled;   /* [N, D], as from plait_backbone */
    plait_tensor tokens;   /* [N, P, D]: the last features of each patch or cell, row by row */
    int64_t rows, columns; /* of those cells, before any are dropped */
    int patch;             /* the side of the patches that `masked` and `kept` count; 0 for none */
    /* A convolutional or Swin stage's result, [N, C, H, W]; a ViT block's patches, [N, P, D]. */
    plait_tensor stages[PLAIT_MAX_STAGES];
    size_t stage_count;
} plait_features;

/* The caller sets features->size first. After any other error, `pooled` and `tokens` are poisoned
 * and there are no stages. */
PLAIT_API void plait_backbone_features(plait_scope scope, const char *name, plait_tensor images,
                                       const plait_backbone_options *options,
                                       plait_features *features);

#endif
