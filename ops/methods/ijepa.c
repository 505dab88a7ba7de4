/* I-JEPA (Assran et al., 2023): from one block of an image, predict a slowly moving network's
 * features of several others. */
#include "ops/methods/masked.h"

static plait_jepa_masks draw_masks(const masked_step *s)
{
    const plait_recipe *r = s->recipe;
    const plait_jepa_masks masks =
        plait_mask_jepa(s->draws, s->grid,
                        PLAIT_MASK_JEPA(.targets = (int)recipe_whole(r, "targets"),
                                        .min_target = recipe_real(r, "min_target"),
                                        .max_target = recipe_real(r, "max_target"),
                                        .min_context = recipe_real(r, "min_context")));
    return (plait_jepa_masks){recipe_expose(r, "context", masks.context),
                              recipe_expose(r, "targets", masks.targets)};
}

/* Repeats each sample of [N, ...] so many times. */
static plait_tensor repeat(plait_tensor x, int64_t times)
{
    plait_shape spread = plait_shape_of(new_axis(x, 1)), joined = plait_shape_of(x);
    spread.dims[1] = times;
    joined.dims[0] = -1;
    return plait_reshape(plait_broadcast(new_axis(x, 1), spread), joined);
}

static plait_tensor step(const plait_recipe *recipe, stored_images images)
{
    const masked_step s = masked_start_vit(recipe, images);
    const plait_jepa_masks masks = draw_masks(&s);
    const plait_tensor seen = encode_kept(&s, masks.context).tokens;

    /* Each target block is predicted by itself. */
    const int64_t blocks = plait_dim(masks.targets, 1);
    const plait_tensor wanted =
        plait_reshape(masks.targets, PLAIT_SHAPE(-1, plait_dim(masks.targets, 2)));
    const plait_tensor predicted =
        decode(&s, "predictor", repeat(seen, blocks), repeat(masks.context, blocks), wanted,
               plait_dim(seen, -1));

    plait_scope target;
    const plait_tensor whole = encode_whole(&s, &target).tokens;
    const plait_tensor targets = pick_tokens(
        repeat(plait_layer_norm(target, whole, PLAIT_LAYER_NORM(.affine = false)), blocks), wanted);
    const plait_distance distance =
        recipe_chose(recipe, "distance", "l2") ? PLAIT_DISTANCE_SQUARED : PLAIT_DISTANCE_SMOOTH_L1;
    const plait_tensor loss = plait_masked_loss(predicted, targets, is_token(wanted),
                                                PLAIT_MASKED_LOSS(.distance = distance, .beta = 1));

    recipe_minimize(recipe, loss);
    const plait_tensor schedule = plait_schedule(
        images.graph, PLAIT_SCHEDULE(.curve = PLAIT_CURVE_LINEAR, .steps = recipe->steps));
    plait_ema(target, PLAIT_EMA(.momentum = recipe->momentum, .schedule = schedule));
    return loss;
}

const method ijepa_method = {
    .name = "ijepa",
    .about = "predict a moving average's features of some blocks from another",
    .step = step,
    .encode = encode_mean,
    .keeps_target = true,
    .small = SMALL_MASKED(.momentum = 0.996),
    .large = LARGE_MASKED(.positions = PLAIT_POSITIONS_SINCOS, .lr = 1e-3 / 8, .min_area = 0.3),
    .lr_per_256 = true,
    .settings =
        {
            {"targets", "the blocks to predict", 4, 4, WHOLE(ARGUMENT, 1, 64)},
            {"min_target", "the least share of the image in one of them", 0.15, 0.15,
             SHARE(MASK_RATIO)},
            {"max_target", "the largest", 0.2, 0.2, SHARE(MASK_RATIO)},
            {"min_context", "the least share of the image in the context's block", 0.85, 0.85,
             REAL(MASK_RATIO, 0, 1), .above_low = true},
            {"distance", "between predictions and targets", 0, 0, CHOICE("smooth-l1", "l2")},
            DECODER_SETTINGS(32, 384, 1, 6, 2, 12),
        },
};
