/* MAE (He et al., 2022): encode a few of the patches, and decode the pixels of the others. */
#include "ops/methods/masked.h"

typedef struct {
    plait_tensor kept, hidden; /* lists of patches */
} split;

/* Room for as many patches as a chance of `share` each gives, but once in a billion images. */
static int64_t room_for(int64_t patches, double share)
{
    const double mean = (double)patches * share;
    return (int64_t)fmin((double)patches, mean + 6 * sqrt(mean * (1 - share)) + 6);
}

static split draw_split(const masked_step *s)
{
    const double ratio = recipe_real(s->recipe, "mask_ratio");
    const int64_t patches = s->grid.rows * s->grid.columns;
    if (recipe_chose(s->recipe, "mask", "bernoulli")) {
        const plait_tensor mask =
            recipe_expose(s->recipe, "mask", plait_mask_bernoulli(s->draws, s->grid, ratio));
        return (split){plait_mask_list(plait_not(mask), room_for(patches, 1 - ratio)),
                       plait_mask_list(mask, room_for(patches, ratio))};
    }
    const plait_shuffled_mask drawn = plait_mask_exact(s->draws, s->grid, ratio);
    return (split){drawn.kept, plait_mask_list(recipe_expose(s->recipe, "mask", drawn.mask),
                                               patches - plait_dim(drawn.kept, 1))};
}

static plait_tensor step(const plait_recipe *recipe, stored_images images)
{
    const masked_step s = masked_start_vit(recipe, images);
    const split patches = draw_split(&s);
    const plait_features seen = encode_kept(&s, patches.kept);

    const plait_tensor pixels = pick_tokens(plait_patchify(s.views, s.patch), patches.hidden);
    const plait_tensor predicted =
        decode(&s, "decoder", plait_concat(new_axis(seen.pooled, 1), seen.tokens, 1), patches.kept,
               patches.hidden, plait_dim(pixels, -1));
    const plait_tensor loss =
        plait_masked_loss(predicted, pixels, is_token(patches.hidden),
                          PLAIT_MASKED_LOSS(.standardize = !recipe_flag(recipe, "raw_pixels")));

    plait_optimizer optimizer = recipe_optimizer(recipe, images.graph);
    optimizer.beta2 = 0.95;
    plait_minimize(loss, &optimizer);
    return loss;
}

const method mae_method = {
    .name = "mae",
    .about = "encode a few patches, and decode the pixels of the others",
    .step = step,
    .encode = encode_mean,
    .small = SMALL_MASKED(),
    .large = LARGE_MASKED(.positions = PLAIT_POSITIONS_SINCOS, .lr = 1.5e-4),
    .lr_per_256 = true,
    .settings =
        {
            {"mask_ratio", "the share of the patches that is hidden", 0.75, 0.75,
             SHARE(MASK_RATIO)},
            {"mask", "hide exactly that share, or each patch by itself", 0, 0,
             CHOICE("exact", "bernoulli")},
            {"raw_pixels", "do not standardise each patch of the targets", 1, 0, FLAG},
            DECODER_SETTINGS(32, 512, 1, 8, 2, 16),
        },
};
