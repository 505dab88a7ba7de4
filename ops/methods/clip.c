/* CLIP (Radford et al., 2021): each image picks out its caption among the batch's, and each caption
 * its image. */
#include "ops/methods/clip.h"

#include "ops/losses/contrastive.h"
#include "ops/splitmix.h"

enum { MOST_CONTEXT = 4096, MOST_WIDTH = 1 << 16, BYTE_VOCABULARY = 514 };

bool accept_captioned(plait_scope scope, const plait_recipe *recipe)
{
    return method_of(recipe)->captioned ||
           REFUSE(scope, PLAIT_E_ARGUMENT, "%s trains no text encoder", recipe->method);
}

plait_text_encoder_options recipe_text_encoder(const plait_recipe *recipe)
{
    const plait_recipe *r = recipe;
    const bool gelu = recipe_chose(r, "activation", "gelu");
    return *PLAIT_TEXT_ENCODER(.vocabulary = recipe_whole(r, "vocabulary"),
                               .end_token = recipe_whole(r, "end_token"),
                               .width = recipe_whole(r, "text_width"),
                               .depth = (int)recipe_whole(r, "text_depth"),
                               .heads = (int)recipe_whole(r, "text_heads"),
                               .activation =
                                   gelu ? PLAIT_ACTIVATION_GELU : PLAIT_ACTIVATION_QUICK_GELU);
}

plait_tensor recipe_tokens(const plait_recipe *recipe, plait_graph *graph, int64_t count)
{
    return plait_input(graph, "tokens", PLAIT_I32,
                       PLAIT_SHAPE(count, recipe_whole(recipe, "context")));
}

static plait_tensor project(const plait_recipe *r, plait_scope scope, plait_tensor features)
{
    const double std = 1 / sqrt(fmax(1, (double)plait_dim(features, 1)));
    return plait_linear(scope, features, r->projection,
                        PLAIT_LINEAR(.bias = false, .fill = PLAIT_FILL_NORMAL, .std = std));
}

plait_tensor project_features(const plait_recipe *recipe, plait_scope network,
                              plait_tensor features)
{
    return project(recipe, plait_scope_child(network, "image_projection"), features);
}

plait_tensor project_tokens(const plait_recipe *recipe, plait_scope network, plait_tensor tokens)
{
    const plait_text_encoder_options o = recipe_text_encoder(recipe);
    return project(recipe, plait_scope_child(network, "text_projection"),
                   plait_text_encoder(plait_scope_child(network, "text"), tokens,
                                      plait_recipe_dtype(recipe), &o));
}

/* [N]: a hash of each caption. Its weights have 20 bits, so that the sum cannot overflow. */
static plait_tensor fingerprints(plait_tensor tokens)
{
    const int64_t context = plait_dim(tokens, 1);
    int64_t weights[MOST_CONTEXT];
    uint64_t seed = 0;
    for (int64_t i = 0; i < context; i++)
        weights[i] = random_below(&seed, 1 << 20);
    const plait_tensor terms =
        plait_mul(plait_cast(tokens, PLAIT_I64),
                  plait_constant(tokens.graph, PLAIT_I64, PLAIT_SHAPE(context), weights));
    return plait_reshape(plait_sum(terms, PLAIT_AXES(1)), PLAIT_SHAPE(-1));
}

static plait_tensor step(const plait_recipe *recipe, stored_images images)
{
    const plait_tensor tokens =
        recipe_tokens(recipe, images.graph, own_batch(recipe, images.graph));
    const plait_tensor views = recipe_views(recipe, images, 1);
    const plait_scope online = recipe_online(recipe, images.graph, 1);
    const plait_tensor seen =
        project_features(recipe, online, recipe_encode(recipe, online, views, NULL));
    const plait_tensor read = project_tokens(recipe, online, tokens);
    const plait_tensor scale =
        plait_logit_scale(online, plait_recipe_dtype(recipe), recipe->temperature);
    const plait_tensor loss = plait_clip_loss(seen, read, scale);

    const plait_tensor captions = fingerprints(tokens);
    recipe_report("top1", top1_among_kinds(seen, read, captions, plait_batch_gather(captions, 0)));
    recipe_report("logit_scale", scale);
    plait_optimizer optimizer = recipe_optimizer(recipe, images.graph);
    optimizer.beta2 = 0.98;
    optimizer.epsilon = 1e-6;
    plait_minimize(loss, &optimizer);
    return loss;
}

const method clip_method = {
    .name = "clip",
    .about = "match the images with their captions",
    .step = step,
    .small = SMALL_IMAGES(.temperature = 0.07, .projection = 64, .min_area = 0.8, .jitter = 0.2,
                          .warmup = 0.05),
    .large = LARGE_IMAGES(.backbone = "clip-vit-b32", .temperature = 0.07, .projection = 512,
                          .lr = 5e-4, .weight_decay = 0.2, .warmup = 0.01,
                          .augmentation = "crop-flip", .min_area = 0.9),
    .settings =
        {
            {"vocabulary", "the number of ids that the tokenizer has", BYTE_VOCABULARY, 49408,
             WHOLE(ARGUMENT, 1, PLAIT_MAX_VOCABULARY)},
            {"context", "the ids of a caption, with its start and its end", 32, 77,
             WHOLE(ARGUMENT, 2, MOST_CONTEXT)},
            {"end_token", "the id that ends a caption; 0 for its highest", 0, 0,
             WHOLE(ARGUMENT, 0, PLAIT_MAX_VOCABULARY - 1)},
            {"text_width", "the text encoder's features", 32, 512, WHOLE(EMBED_DIM, 1, MOST_WIDTH)},
            {"text_depth", "the text encoder's blocks", 2, 12, WHOLE(ARGUMENT, 1, PLAIT_MAX_DEPTH)},
            {"text_heads", "the text encoder's heads; 0 for one to every 64 features", 0, 0,
             WHOLE(HEAD_COUNT, 0, MOST_WIDTH)},
            {"activation", "of the text encoder and of CLIP's ViT: OpenAI's, or LAION's gelu", 0, 0,
             CHOICE("quick-gelu", "gelu")},
        },
    .captioned = true,
    .metrics = {"top1", "logit_scale"},
};
