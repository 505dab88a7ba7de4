/* Moving a backbone's weights between Plait and other libraries, as safetensors files or for ONNX.
 * Memory comes from the store's allocator. */
#ifndef PLAIT_WEIGHTS_H
#define PLAIT_WEIGHTS_H

#include "plait/methods.h"

/* ---- Importing ---- */

typedef enum {
    PLAIT_WEIGHT_LOADED,     /* the detail is its name in the file */
    PLAIT_WEIGHT_ADAPTED,    /* loaded, but changed to fit; the detail says how */
    PLAIT_WEIGHT_MISSING,    /* the backbone has it, and the file does not */
    PLAIT_WEIGHT_UNEXPECTED, /* the file has it under the backbone's prefix, but it has no use */
    PLAIT_WEIGHT_OUTSIDE,    /* the file has it under another prefix */
} plait_weight_fate;

typedef struct {
    size_t size;
    const char *prefix; /* how the names start, for a file that holds several backbones */
    /* A missing tensor keeps its value, instead of being an error. One that differs in its first
     * axis alone, such as a head for other classes, then counts as missing. */
    bool partial;
    void *context;
    /* Optional. It hears of each tensor in turn, also in an import that then fails, and must not
     * use the graph or the store. Its strings are never NULL, and last until it returns. */
    void (*report)(void *context, plait_weight_fate fate, const char *name, const char *detail);
} plait_import_weights_options;

#define PLAIT_IMPORT_WEIGHTS(...) PLAIT_OPTIONS(plait_import_weights_options, __VA_ARGS__)

/* Writes the file's weights to the states under `backbone`, a scope that one has been built under,
 * and to their copies in the graph, so that a teacher starts equal to its student. Call it before
 * or after compiling. The file may have the names of timm, torchvision or Hugging Face under any
 * prefix, in f16, bf16, f32 or f64. Filters for colour are summed for grey images, and tables of
 * positions are fitted to the backbone's grid.
 *
 * The scope may also be a whole model's: "online" of the method "clip" takes a CLIPModel's file,
 * and plait_detr's a DetrForObjectDetection's.
 *
 * On failure the store is unchanged: the graph's error; those of plait_store_load; FORMAT if a
 * tensor other than "mask_token" is missing; WEIGHT_SHAPE, PRECISION or NON_FINITE, naming the
 * tensor; and ARGUMENT if two prefixes fit equally well. */
PLAIT_API plait_status plait_import_weights(plait_scope backbone, plait_store *store,
                                            const char *path,
                                            const plait_import_weights_options *options);

/* What a file's shapes say of the options to build its backbone with. */
typedef struct {
    size_t size;
    plait_stem stem; /* a ResNet's; otherwise AUTO */
    int patch;       /* 0 if it has none */
    int registers;
    bool layer_scale; /* it is a ViT whose branches have gains */

    /* For CLIP's ViT; otherwise NULL and 0. The name is static, and the sizes override its own. */
    const char *backbone;
    int64_t width, image_size;
    int depth;

    /* For a file with a text encoder, the sizes of the method "clip"; otherwise 0. */
    int64_t projection, vocabulary, context, text_width;
    int text_depth;
} plait_weights_info;

/* The caller sets info->size first. The errors are plait_store_load's. */
PLAIT_API plait_status plait_weights_describe(const char *path, plait_weights_info *info);

/* ---- Exporting ----
 *
 * The file has the backbone's tensors under timm's names, and is written atomically. If timm has
 * the network, the metadata "timm.model" and "timm.arguments" (JSON) are for timm.create_model, and
 * "timm.changes", if present, is Python that `model` needs before a strict load_state_dict.
 *
 * A tensor that the store lacks is ARGUMENT, one of another shape WEIGHT_SHAPE, and one that is not
 * finite NON_FINITE. The errors of building the backbone and of plait_store_save are passed on.
 */

/* Exports the backbone `name` that was built with `options`, for images of the shape [C, H, W],
 * under the scope whose path is `scope`. */
PLAIT_API plait_status plait_export_backbone(plait_store *store, const char *scope,
                                             const char *name, plait_shape image, const char *path,
                                             const plait_backbone_options *options);

/* Exports a recipe's encoder from `network`: "online", "target", or NULL for the method's result.
 * The metadata also has "method", "network", and the pixels' "mean" and "std" as JSON lists. */
PLAIT_API plait_status plait_recipe_export(const plait_recipe *recipe, plait_store *store,
                                           const char *network, const char *path);

/* Exports both encoders of a `captioned` method, their projections and the logit scale, under the
 * names of Hugging Face's CLIPModel. The metadata "transformers.config" (JSON) is for CLIPConfig.
 * It has a "vision_config" only if transformers has the backbone: CLIP's ViT, as published. */
PLAIT_API plait_status plait_recipe_export_clip(const plait_recipe *recipe, plait_store *store,
                                                const char *path);

/* Exports a recipe's encoder as an ONNX model in f32, from "images", u8 [batch, C, H, W], to
 * "features" [batch, D], for any batch size. Like plait_recipe_embed, the model normalises the
 * pixels and brings them to the recipe's `crop`; with mixed_sizes, it takes that size itself. The
 * metadata is "backbone", "method", "network", and "input", which says this in words. The errors
 * of plait_export_onnx are passed on. */
PLAIT_API plait_status plait_recipe_export_onnx(const plait_recipe *recipe, plait_store *store,
                                                const char *network, const char *path);

#endif
