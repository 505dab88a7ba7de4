/* data2vec (Baevski et al., 2022): from a masked image, predict what a slowly moving network's last
 * blocks make of the whole one. */
#include "ops/methods/masked.h"

static plait_tensor step(const plait_recipe *recipe, stored_images images)
{
    const masked_step s = masked_start_vit(recipe, images);
    const plait_tensor mask = draw_blocks(&s);
    const plait_tensor seen = encode_masked(&s, mask).tokens;

    plait_scope target;
    const plait_features whole = encode_whole(&s, &target);
    const int64_t top = (int64_t)fmin(recipe_real(recipe, "top_blocks"), (double)whole.stage_count);
    const plait_tensor targets =
        plait_data2vec_targets(target, whole.stages + whole.stage_count - top, (size_t)top);
    const plait_tensor loss =
        plait_masked_loss(linear_head(&s, seen, plait_dim(seen, -1)), targets, mask,
                          PLAIT_MASKED_LOSS(.distance = PLAIT_DISTANCE_SMOOTH_L1,
                                            .beta = recipe_real(recipe, "beta")));

    recipe_minimize(recipe, loss);
    plait_ema(target, PLAIT_EMA(.momentum = recipe->momentum));
    return loss;
}

const method data2vec_method = {
    .name = "data2vec",
    .about = "predict a moving average's last blocks at masked patches",
    .step = step,
    .encode = encode_mean,
    .small = SMALL_MASKED(.lr = 1e-3, .momentum = 0.995),
    .large = LARGE_MASKED(.lr = 2e-3 / 8, .momentum = 0.9998, .drop_path = 0.2, .min_area = 0.08,
                          .jitter = 0.4),
    .lr_per_256 = true,
    .settings =
        {
            BLOCK_SETTINGS(0.6, 120.0 / 196),
            {"top_blocks", "the teacher's last blocks that make the targets", 6, 6,
             WHOLE(ARGUMENT, 1, PLAIT_MAX_STAGES)},
            {"beta", "where the smooth L1 turns linear", 2, 2, AT_LEAST(ARGUMENT, 0)},
        },
};
