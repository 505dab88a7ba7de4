/* Only what differs from timm's model is said. Where the options leave a size to the builder, it is
 * read from the states. */
#include "ops/weights/timm.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ops/backbones/backbone.h"
#include "ops/weights/layouts.h"

void short_append(short_text *t, const char *format, ...)
{
    const size_t used = strlen(t->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(t->text + used, sizeof t->text - used, format, arguments);
    va_end(arguments);
}

short_text by_channel(const double each[3], int64_t channels)
{
    short_text list = {""};
    for (int i = 0; i < (channels == 3 ? 3 : 1); i++)
        short_append(&list, "%s%.15g", i ? ", " : "[", each[i]);
    short_append(&list, "]");
    return list;
}

static int64_t state_dim(const built_backbone *b, const char *name, int axis)
{
    plait_state_info state = {.size = sizeof state};
    for (size_t cursor = 0; plait_scope_next_state(b->scope, &cursor, &state);)
        if (strcmp(relative_name(b->scope, &state), name) == 0)
            return plait_dim(state.tensor, axis);
    return 0;
}

/* Nothing is said of a 0. */
static void number(timm_recipe *t, const char *key, int64_t value)
{
    if (value)
        short_append(&t->arguments, ", \"%s\": %" PRId64, key, value);
}

/* One for each of four stages, which is `growth` times the one before. */
static void by_stage(timm_recipe *t, const char *key, int64_t first, int64_t growth)
{
    if (first)
        short_append(&t->arguments,
                     ", \"%s\": [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "]", key, first,
                     first * growth, first * growth * growth, first * growth * growth * growth);
}

static void epsilon(timm_recipe *t, double given, double timms)
{
    if (given != 0 && given != timms)
        short_append(&t->changes, "for module in model.modules(): module.eps = %.17g\n", given);
}

/* ---- Convolutional networks. Each gives whether timm has this variant. ---- */

/* The options may leave it open, and the states do not always show it. */
static bool has_small_stem(const built_backbone *b)
{
    const plait_scope scope = plait_scope_new(b->scope.graph, "trial");
    plait_features features = {.size = sizeof features};
    plait_scope_set(scope, PLAIT_SCOPE_TRAINING, false);
    plait_backbone_features(scope, b->name, b->images, &b->o, &features);
    return plait_dim(features.stages[0], 2) == plait_dim(b->images, 2);
}

static bool batch_norms(const built_backbone *b, timm_recipe *t)
{
    plait_batch_norm_options norm = *PLAIT_BATCH_NORM();
    (void)plait_read_options(&norm, b->o.batch_norm); /* building has checked them */
    epsilon(t, norm.epsilon, 1e-5);
    return state_dim(b, "bn1.weight", 0) > 0;
}

static bool resnet(const built_backbone *b, timm_recipe *t)
{
    by_stage(t, "layers", b->o.depth, 1);
    if (has_small_stem(b))
        short_append(&t->changes,
                     "model.conv1 = torch.nn.Conv2d(%" PRId64 ", 64, 3, padding=1, bias=False)\n"
                     "model.maxpool = torch.nn.Identity()\n",
                     plait_dim(b->images, 1));
    return batch_norms(b, t) && state_dim(b, "conv1.weight", 0) == 64;
}

static bool mobile(const built_backbone *b, timm_recipe *t)
{
    if (has_small_stem(b))
        short_append(&t->changes, "model.conv_stem.stride = (1, 1)\n");
    return batch_norms(b, t) && !b->o.depth;
}

static bool mobilenet(const built_backbone *b, timm_recipe *t)
{
    return mobile(b, t) && (!b->o.width || b->o.width == 32);
}

static bool efficientnet(const built_backbone *b, timm_recipe *t)
{
    if (b->o.width)
        short_append(&t->arguments, ", \"channel_multiplier\": %.17g", (double)b->o.width / 24);
    return mobile(b, t);
}

static bool convnext(const built_backbone *b, timm_recipe *t)
{
    number(t, "patch_size", state_dim(b, "stem.0.weight", 2));
    by_stage(t, "dims", b->o.width, 2);
    by_stage(t, "depths", b->o.depth, 1);
    return true;
}

/* ---- Transformers ---- */

static void patches(const built_backbone *b, timm_recipe *t)
{
    const int64_t side = b->o.image_size;
    short_append(&t->arguments, ", \"img_size\": [%" PRId64 ", %" PRId64 "]",
                 side ? side : plait_dim(b->images, 2), side ? side : plait_dim(b->images, 3));
    number(t, "patch_size", state_dim(b, "patch_embed.proj.weight", 2));
    number(t, "embed_dim", b->o.width);
}

static bool takes_other_sizes(const built_backbone *b)
{
    const int64_t side = b->o.image_size;
    return side && (plait_dim(b->images, 2) != side || plait_dim(b->images, 3) != side);
}

static void activation(timm_recipe *t, plait_activation given, plait_activation own)
{
    static const char *const names[] = {[PLAIT_ACTIVATION_RELU] = "relu",
                                        [PLAIT_ACTIVATION_RELU6] = "relu6",
                                        [PLAIT_ACTIVATION_ELU] = "elu",
                                        [PLAIT_ACTIVATION_GELU] = "gelu",
                                        [PLAIT_ACTIVATION_GELU_TANH] = "gelu_tanh",
                                        [PLAIT_ACTIVATION_QUICK_GELU] = "quick_gelu",
                                        [PLAIT_ACTIVATION_SILU] = "silu",
                                        [PLAIT_ACTIVATION_HARDSWISH] = "hard_swish"};
    const plait_activation used = given ? given : own;
    if (used != PLAIT_ACTIVATION_GELU)
        short_append(&t->arguments, ", \"act_layer\": \"%s\"", names[used]);
}

static void vit_sizes(const built_backbone *b, timm_recipe *t)
{
    patches(b, t);
    number(t, "depth", b->o.depth);
    number(t, "num_heads", b->o.heads);
    if (b->o.registers)
        short_append(&t->arguments, ", \"reg_tokens\": %d, \"no_embed_class\": true",
                     b->o.registers);
    if (b->o.layer_scale > 0)
        short_append(&t->arguments, ", \"init_values\": %g", b->o.layer_scale);
    const bool class_token = state_dim(b, "cls_token", 0) > 0;
    if (!class_token)
        short_append(&t->arguments, ", \"class_token\": false");
    if (!class_token || b->o.mean_pooling)
        short_append(&t->arguments, ", \"global_pool\": \"avg\", \"fc_norm\": false");
    if (takes_other_sizes(b))
        short_append(&t->arguments, ", \"dynamic_img_size\": true");
}

static bool vit(const built_backbone *b, timm_recipe *t)
{
    vit_sizes(b, t);
    activation(t, b->o.activation, PLAIT_ACTIVATION_GELU);
    epsilon(t, b->o.epsilon, 1e-6);
    return true;
}

static bool clip_vit(const built_backbone *b, timm_recipe *t)
{
    vit_sizes(b, t);
    activation(t, b->o.activation, PLAIT_ACTIVATION_QUICK_GELU);
    epsilon(t, b->o.epsilon, 1e-5);
    return true;
}

/* timm has none so small. */
static bool clip_vit_tiny(const built_backbone *b, timm_recipe *t)
{
    built_backbone sized = *b;
    sized.o = with_named_sizes(b->name, b->o);
    return clip_vit(&sized, t);
}

static bool swin(const built_backbone *b, timm_recipe *t)
{
    static const char table[] = "layers.0.blocks.0.attn.relative_position_bias_table";
    const int64_t window = llround(sqrt((double)state_dim(b, table, 0))) / 2 + 1;
    patches(b, t);
    number(t, "window_size", b->o.window ? b->o.window : window);
    by_stage(t, "num_heads", state_dim(b, table, 1), 2);
    by_stage(t, "depths", b->o.depth, 1);
    if (takes_other_sizes(b))
        short_append(&t->arguments, ", \"strict_img_size\": false");
    epsilon(t, b->o.epsilon, 1e-5);
    return true;
}

static const struct {
    const char *ours, *model;
    bool (*describe)(const built_backbone *b, timm_recipe *t);
} models[] = {
    {"resnet18", "resnet18", resnet},
    {"resnet34", "resnet34", resnet},
    {"resnet50", "resnet50", resnet},
    {"mobilenet", "mobilenetv1_100", mobilenet},
    {"efficientnetv2-s", "efficientnetv2_s", efficientnet},
    {"convnext-tiny", "convnext_tiny", convnext},
    {"vit-tiny", "vit_tiny_patch16_224", vit},
    {"vit-small", "vit_small_patch16_224", vit},
    {"vit-base", "vit_base_patch16_224", vit},
    {"swin-tiny", "swin_tiny_patch4_window7_224", swin},
    {"clip-vit-tiny", "vit_base_patch16_clip_224", clip_vit_tiny},
    {"clip-vit-b32", "vit_base_patch32_clip_224", clip_vit},
    {"clip-vit-b16", "vit_base_patch16_clip_224", clip_vit},
    {"clip-vit-l14", "vit_large_patch14_clip_224", clip_vit},
};

timm_recipe describe_for_timm(const built_backbone *b)
{
    timm_recipe t = {.arguments = {"{\"num_classes\": 0"}};
    number(&t, "in_chans", plait_dim(b->images, 1));
    for (size_t i = 0; i < LENGTH_OF(models); i++)
        if (strcmp(b->name, models[i].ours) == 0 && models[i].describe(b, &t))
            t.model = models[i].model;
    short_append(&t.arguments, "}");
    return t;
}
