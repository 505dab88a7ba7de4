/* A name is translated from the left, piece by piece: by the first rule that fits there, or else
 * by copying one word. */
#include "ops/weights/layouts.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In `ours`, ^ is the start of the name and # is a number. In `theirs`, # is the next of those
 * numbers, (2#+1) is that number worked on, @ is query, key and value in turn, and % is q, k and v.
 */
struct naming_rule {
    const char *ours, *theirs;
    const naming_rule *part; /* optional: the rest of the name is one of this table's */
};

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

static const naming_rule timm[] = {{0}};

/* Swin's authors, and timm before 0.9, merge patches at the end of the stage before. */
static const naming_rule original_swin[] = {
    {"^layers.#.downsample.", "layers.(#-1).downsample."},
    {0},
};

static const naming_rule original_dinov2[] = {{"^reg_token", "register_tokens"}, {0}};

/* torchvision's ResNet has timm's names. */

static const naming_rule torchvision_vit[] = {
    {"^cls_token", "class_token"},
    {"^pos_embed", "encoder.pos_embedding"},
    {"^patch_embed.proj.", "conv_proj."},
    {"^blocks.#.", "encoder.layers.encoder_layer_#."},
    {"^norm.", "encoder.ln."},
    {"norm#.", "ln_#."},
    {"attn.qkv.", "self_attention.in_proj_"},
    {"attn.proj.", "self_attention.out_proj."},
    {"fc#.", "(3#-3)."},
    {0},
};

static const naming_rule torchvision_swin[] = {
    {"^patch_embed.proj.", "features.0.0."},
    {"^patch_embed.norm.", "features.0.2."},
    {"^layers.#.downsample.", "features.(2#)."},
    {"^layers.#.blocks.", "features.(2#+1)."},
    {"fc#.", "(3#-3)."},
    {0},
};

static const naming_rule torchvision_convnext[] = {
    {"^stem.", "features.0."},
    {"^stages.#.downsample.", "features.(2#)."},
    {"^stages.#.blocks.", "features.(2#+1)."},
    {"^head.norm.", "classifier.0."},
    {"conv_dw.", "block.0."},
    {"norm.", "block.2."},
    {"mlp.fc#.", "block.(2#+1)."},
    {"gamma", "layer_scale"},
    {0},
};

static const naming_rule torchvision_efficientnet[] = {
    {"^conv_stem.", "features.0.0."},
    {"^bn1.", "features.0.1."},
    {"^conv_head.", "features.7.0."},
    {"^bn2.", "features.7.1."},
    {"^blocks.1.#.conv_pwl.", "features.2.#.block.1.0."}, /* the fused blocks are shorter */
    {"^blocks.2.#.conv_pwl.", "features.3.#.block.1.0."},
    {"^blocks.#.#.", "features.(#+1).#.block."},
    {"conv.", "0.0."},
    {"conv_exp.", "0.0."},
    {"conv_pw.", "0.0."},
    {"conv_dw.", "1.0."},
    {"se.conv_reduce.", "2.fc1."},
    {"se.conv_expand.", "2.fc2."},
    {"conv_pwl.", "3.0."},
    {"bn3.", "3.1."},
    {"bn#.", "(#-1).1."},
    {0},
};

static const naming_rule hugging_face_resnet[] = {
    {"^conv1.", "embedder.embedder.convolution."}, {"^bn1.", "embedder.embedder.normalization."},
    {"^layer#.", "encoder.stages.(#-1).layers."},  {"conv#.", "layer.(#-1).convolution."},
    {"bn#.", "layer.(#-1).normalization."},        {"downsample.0.", "shortcut.convolution."},
    {"downsample.1.", "shortcut.normalization."},  {0},
};

/* clang-format off */
#define HUGGING_FACE_EMBEDDINGS                                         \
    {"^cls_token", "embeddings.cls_token"},                             \
    {"^reg_token", "embeddings.register_tokens"},                       \
    {"^mask_token", "embeddings.mask_token"},                           \
    {"^pos_embed", "embeddings.position_embeddings"},                   \
    {"^patch_embed.proj.", "embeddings.patch_embeddings.projection."},  \
    {"^norm.", "layernorm."}
#define HUGGING_FACE_BLOCK                                              \
    {"norm1.", "layernorm_before."},                                    \
    {"norm2.", "layernorm_after."},                                     \
    {"attn.proj.", "attention.output.dense."},                          \
    {"mlp.fc1.", "intermediate.dense."},                                \
    {"mlp.fc2.", "output.dense."}
/* clang-format on */

static const naming_rule hugging_face_vit[] = {
    HUGGING_FACE_EMBEDDINGS,
    HUGGING_FACE_BLOCK,
    {"^blocks.", "encoder.layer."},
    {"attn.qkv.", "attention.attention.@."},
    {0},
};

static const naming_rule hugging_face_dinov2[] = {
    HUGGING_FACE_EMBEDDINGS,
    {"^blocks.", "encoder.layer."},
    {"attn.qkv.", "attention.attention.@."},
    {"attn.proj.", "attention.output.dense."},
    {"ls#.gamma", "layer_scale#.lambda1"},
    {0},
};

static const naming_rule hugging_face_swin[] = {
    HUGGING_FACE_EMBEDDINGS,
    HUGGING_FACE_BLOCK,
    {"^patch_embed.norm.", "embeddings.norm."},
    {"^layers.#.downsample.", "encoder.layers.(#-1).downsample."},
    {"^layers.", "encoder.layers."},
    {"attn.qkv.", "attention.self.@."},
    {"attn.", "attention.self."},
    {0},
};

static const naming_rule hugging_face_convnext[] = {
    {"^stem.0.", "embeddings.patch_embeddings."},
    {"^stem.1.", "embeddings.layernorm."},
    {"^stages.#.downsample.", "encoder.stages.#.downsampling_layer."},
    {"^stages.#.blocks.", "encoder.stages.#.layers."},
    {"^head.norm.", "layernorm."},
    {"conv_dw.", "dwconv."},
    {"norm.", "layernorm."},
    {"mlp.fc#.", "pwconv#."},
    {"gamma", "layer_scale_parameter"},
    {0},
};

/* clang-format off */
#define HUGGING_FACE_CLIP_TOWER                                         \
    {"^pos_embed", "embeddings.position_embedding.weight"},             \
    {"^blocks.", "encoder.layers."},                                    \
    {"norm#.", "layer_norm#."},                                         \
    {"attn.qkv.", "self_attn.%_proj."},                                 \
    {"attn.proj.", "self_attn.out_proj."}
/* clang-format on */

static const naming_rule hugging_face_clip_vit[] = {
    HUGGING_FACE_CLIP_TOWER,
    {"^cls_token", "embeddings.class_embedding"},
    {"^patch_embed.proj.", "embeddings.patch_embedding."},
    {"^norm_pre.", "pre_layrnorm."}, /* so it is spelled there */
    {"^norm.", "post_layernorm."},
    {0},
};

static const naming_rule hugging_face_clip_text[] = {
    HUGGING_FACE_CLIP_TOWER,
    {"^token_embed", "embeddings.token_embedding.weight"},
    {"^norm.", "final_layer_norm."},
    {0},
};

static const naming_rule hugging_face_clip[] = {
    {"^encoder.", "vision_model.", hugging_face_clip_vit},
    {"^text.", "text_model.", hugging_face_clip_text},
    {"^image_projection.", "visual_projection."},
    {0},
};

const layout hugging_face_clip_layout = {hugging_face_clip, ""};

/* clang-format off */
#define HUGGING_FACE_DETR(backbone, backbone_rules, projection, mlp) {              \
    {"^backbone.", "model.backbone." backbone, backbone_rules},                     \
    {"^input_projection.", "model.input_projection."},                              \
    {"^query_positions", "model.query_position_embeddings.weight"},                 \
    {"^encoder.layers.#.norm2.", "model.encoder.layers.#.final_layer_norm."},       \
    {"^encoder.", "model.encoder."},                                                \
    {"^decoder.norm.", "model.decoder.layernorm."},                                 \
    {"^decoder.", "model.decoder."},                                                \
    {"^class_head.", "class_labels_classifier."},                                   \
    {"^box_head.fc#.", "bbox_predictor.layers.(#-1)."},                             \
    {"attn.", "self_attn."},                                                        \
    {"cross_attn.", "encoder_attn."},                                               \
    {"qkv.", "%_proj."},                                                            \
    {"proj.", projection},                                                          \
    {"mlp.", mlp},                                                                  \
    {"norm1.", "self_attn_layer_norm."},                                            \
    {"norm2.", "encoder_attn_layer_norm."},                                         \
    {"norm3.", "final_layer_norm."},                                                \
    {0},                                                                            \
}
/* clang-format on */

/* The published files' names, and those of the modules in transformers 5, for either ResNet. */
static const naming_rule detr_file_timm[] =
    HUGGING_FACE_DETR("conv_encoder.model.", timm, "out_proj.", "");
static const naming_rule detr_file_resnet[] =
    HUGGING_FACE_DETR("conv_encoder.model.", hugging_face_resnet, "out_proj.", "");
static const naming_rule detr_module_timm[] = HUGGING_FACE_DETR("model.", timm, "o_proj.", "mlp.");
static const naming_rule detr_module_resnet[] =
    HUGGING_FACE_DETR("model.", hugging_face_resnet, "o_proj.", "mlp.");

/* Of two that do equally well, the first is taken. */
static const naming_rule *const namings[] = {
    timm,
    original_swin,
    original_dinov2,
    torchvision_vit,
    torchvision_swin,
    torchvision_convnext,
    torchvision_efficientnet,
    hugging_face_resnet,
    hugging_face_vit,
    hugging_face_dinov2,
    hugging_face_swin,
    hugging_face_convnext,
    hugging_face_clip_vit,
    hugging_face_clip_text,
    hugging_face_clip,
    detr_file_timm,
    detr_file_resnet,
    detr_module_timm,
    detr_module_resnet,
    NULL,
};

/* ---- Translating ---- */

enum { MOST_NUMBERS = 2, MOST_DIGITS = 9 };

typedef struct {
    char *text; /* NAME_BYTES; a name that is cut short matches nothing that matters */
    const char *part;
    bool has_parts;
    const naming_rule *rules; /* those in force */
    const char *start;        /* of the name that they are for */
} translation;

static void append(translation *t, const char *text, size_t length)
{
    const size_t used = strlen(t->text);
    (void)snprintf(t->text + used, NAME_BYTES - used, "%.*s", (int)length, text);
}

/* What is left of `name` after `pattern`, or NULL if it does not fit. */
static const char *match(const char *pattern, const char *name, long *numbers)
{
    for (; *pattern; pattern++) {
        const size_t digits = strspn(name, "0123456789");
        if (*pattern == '#' && digits && digits <= MOST_DIGITS) {
            *numbers++ = strtol(name, NULL, 10);
            name += digits;
        } else if (*pattern == '#' || *pattern != *name++) {
            return NULL;
        }
    }
    return name;
}

/* Appends the number that "#" or "(2#+1)" stands for, and gives the formula's last character. */
static const char *append_number(translation *t, const char *formula, long number)
{
    if (*formula == '(') {
        const long factor = isdigit((unsigned char)formula[1]) ? formula[1] - '0' : 1;
        number = factor * number + strtol(strchr(formula, '#') + 1, NULL, 10);
        formula = strchr(formula, ')');
    }
    char digits[24];
    append(t, digits, (size_t)snprintf(digits, sizeof digits, "%ld", number));
    return formula;
}

static void expand(translation *t, const char *pattern, const long *numbers)
{
    for (; *pattern; pattern++) {
        if (*pattern == '#' || *pattern == '(') {
            pattern = append_number(t, pattern, *numbers++);
        } else if (*pattern == '@' || *pattern == '%') {
            append(t, t->part, *pattern == '@' ? strlen(t->part) : 1);
            t->has_parts = true;
        } else {
            append(t, pattern, 1);
        }
    }
}

/* Gives what is left of the name. */
static const char *translate_piece(translation *t, const char *rest)
{
    for (const naming_rule *rule = t->rules; rule->ours; rule++) {
        long numbers[MOST_NUMBERS] = {0};
        const bool anchored = *rule->ours == '^';
        const char *after = match(rule->ours + anchored, rest, numbers);
        if (after && (rest == t->start || !anchored)) {
            expand(t, rule->theirs, numbers);
            if (rule->part) {
                t->rules = rule->part;
                t->start = after;
            }
            return after;
        }
    }
    const char *dot = strchr(rest, '.'), *after = dot ? dot + 1 : rest + strlen(rest);
    append(t, rest, (size_t)(after - rest));
    return after;
}

void translate_name(const layout *l, const char *name, origin *o)
{
    static const char *const parts[MOST_PARTS] = {"query", "key", "value"};
    o->count = 0;
    for (bool more = true; more && o->count < MOST_PARTS; o->count++) {
        memcpy(o->names[o->count], l->prefix, strlen(l->prefix) + 1);
        translation t = {o->names[o->count], parts[o->count], false, l->rules, name};
        for (const char *rest = name; *rest;)
            rest = translate_piece(&t, rest);
        more = t.has_parts;
    }
}

bool find_origin(const plait_store *file, const layout *l, const char *name, origin *found)
{
    translate_name(l, name, found);
    for (int part = 0; part < found->count; part++)
        if (plait_store_describe(file, found->names[part], NULL, NULL) != PLAIT_OK)
            return false;
    return true;
}

/* The length of the prefix under which `name` is `bare`, or SIZE_MAX if it is something else. */
static size_t prefix_length(const char *name, const char *bare)
{
    if (!ends_with(name, bare))
        return SIZE_MAX;
    const size_t length = strlen(name) - strlen(bare);
    return !length || name[length - 1] == '.' ? length : SIZE_MAX;
}

layout layout_with(const plait_store *file, const char *name)
{
    layout found = {timm, ""};
    size_t shortest = SIZE_MAX;
    for (size_t naming = 0; namings[naming]; naming++) {
        origin bare;
        translate_name(&(layout){namings[naming], ""}, name, &bare);
        const char *candidate;
        for (size_t i = 0; (candidate = plait_store_name(file, i)); i++) {
            const size_t length = prefix_length(candidate, bare.names[0]);
            if (length >= shortest)
                continue;
            shortest = length;
            found.rules = namings[naming];
            (void)snprintf(found.prefix, sizeof found.prefix, "%.*s", (int)length, candidate);
        }
    }
    return found;
}

/* ---- Choosing ---- */

typedef struct {
    const plait_store *file;
    plait_scope backbone;
    layout best;
    size_t best_score;
    char rival[NAME_BYTES]; /* another prefix that does as well, if `tied` */
    bool tied;
} choice;

/* A checkpoint holds several copies of a backbone. The namesake comes first, then the one that a
 * recipe trains. */
enum { PREFERENCES = 3 };

static size_t preference(const choice *c, const char *prefix)
{
    const char *path = plait_scope_path(c->backbone);
    if (*path && starts_with(prefix, path) && strcmp(prefix + strlen(path), ".") == 0)
        return 2;
    return strcmp(prefix, "online.encoder.") == 0;
}

/* A layout is proposed by each state that it has, but is counted only for the first of them. */
static void consider(choice *c, const layout *l, const char *proposer)
{
    size_t found = 0;
    plait_state_info state = {.size = sizeof state};
    origin o;
    for (size_t cursor = 0; plait_scope_next_state(c->backbone, &cursor, &state);) {
        if (!find_origin(c->file, l, relative_name(c->backbone, &state), &o))
            continue;
        if (!found++ && state.name != proposer)
            return;
    }
    const size_t score = found ? found * PREFERENCES + preference(c, l->prefix) : 0;
    if (score > c->best_score) {
        *c = (choice){c->file, c->backbone, *l, score, "", false};
    } else if (score && score == c->best_score && strcmp(l->prefix, c->best.prefix) != 0) {
        memcpy(c->rival, l->prefix, sizeof c->rival);
        c->tied = true;
    }
}

/* Whatever stands before the state's name in the file may be the prefix. */
static void propose_prefixes(choice *c, const naming_rule *rules, const plait_state_info *state,
                             const char *required)
{
    layout l = {rules, ""};
    origin bare;
    translate_name(&l, relative_name(c->backbone, state), &bare);
    const char *name;
    for (size_t i = 0; (name = plait_store_name(c->file, i)); i++) {
        const size_t length = prefix_length(name, bare.names[0]);
        if (length == SIZE_MAX)
            continue;
        (void)snprintf(l.prefix, sizeof l.prefix, "%.*s", (int)length, name);
        if (starts_with(l.prefix, required))
            consider(c, &l, state->name);
    }
}

plait_status choose_layout(const plait_store *file, plait_scope backbone, const char *prefix,
                           layout *best)
{
    choice c = {.file = file, .backbone = backbone};
    plait_state_info state = {.size = sizeof state};
    size_t states = 0;
    for (size_t cursor = 0; plait_scope_next_state(backbone, &cursor, &state);)
        states++;
    for (size_t i = 0; namings[i]; i++)
        for (size_t cursor = 0; plait_scope_next_state(backbone, &cursor, &state);)
            propose_prefixes(&c, namings[i], &state, prefix ? prefix : "");
    *best = c.best;
    if (c.best_score && !c.tied)
        return PLAIT_OK;
    if (c.best_score / PREFERENCES > states / 2) /* else they are stray layers of another network */
        return plait_fail(PLAIT_E_ARGUMENT,
                          "it holds the backbone under \"%s\" and under \"%s\"; choose a prefix",
                          c.best.prefix, c.rival);
    const char *example = plait_store_name(file, 1); /* after the store's own seed */
    return plait_fail(PLAIT_E_FORMAT, "its names%s%s are not this backbone's; %s%s",
                      prefix && *prefix ? " under " : "", prefix ? prefix : "",
                      example ? "the first is " : "there are none", example ? example : "");
}

const char *relative_name(plait_scope backbone, const plait_state_info *state)
{
    const size_t length = strlen(plait_scope_path(backbone));
    return state->name + length + (length > 0);
}

bool starts_with(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0;
}

bool ends_with(const char *name, const char *end)
{
    const size_t length = strlen(name), end_length = strlen(end);
    return length >= end_length && strcmp(name + length - end_length, end) == 0;
}
