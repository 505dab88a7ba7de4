/* The losses and targets of masked modelling. */
#include "ops/layers/transformer.h"
#include "ops/losses/parts.h"

static const double PATCH_EPSILON = 1e-6;

/* ---- Losses ---- */

plait_tensor plait_smooth_l1(plait_tensor x, double beta)
{
    const plait_scope scope = plait_scope_of(x);
    if (!accept_floats(scope, "smooth_l1's input", x, 0, PLAIT_MAX_AXES) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "beta", beta, 0))
        return poisoned(scope);
    const plait_tensor size = plait_abs(x);
    if (beta == 0)
        return size;
    return plait_where(plait_less(size, plait_like(x, beta)),
                       plait_scale(plait_mul(x, x), 0.5 / beta), plait_shift(size, -0.5 * beta));
}

/* bool [..., 1]: the rows of `x` that count. */
static plait_tensor counted_rows(plait_scope scope, plait_tensor masked, plait_tensor x)
{
    if (!is_given(masked))
        return plait_broadcast(plait_scalar(scope.graph, PLAIT_BOOL, 1), with_last_dim(x, 1));
    return accept_token_flags(scope, "masked", masked, x) ? new_axis(masked, -1) : poisoned(scope);
}

/* For `values` [..., D] that are 0 in the other rows. */
static plait_tensor mean_of_rows(plait_tensor values, plait_tensor counted)
{
    const plait_tensor rows = plait_batch_sum(plait_cast(counted, PLAIT_I64), PLAIT_ALL_AXES);
    const plait_tensor count = cast_like(plait_max(rows, plait_like(rows, 1)), values);
    return plait_div(plait_batch_sum(plait_sum(values, PLAIT_AXES(-1)), PLAIT_ALL_AXES),
                     plait_scale(count, (double)plait_dim(values, -1)));
}

static plait_tensor standardised_patches(plait_scope scope, plait_tensor x)
{
    const double width = (double)plait_dim(x, -1);
    if (!accept_at_least(scope, PLAIT_E_FEATURE_DIM, "the width to standardise", width, 2))
        return poisoned(scope);
    const plait_tensor variance =
        affine(plait_variance(x, PLAIT_AXES(-1)), width / (width - 1), PATCH_EPSILON);
    return plait_mul(plait_sub(x, plait_mean(x, PLAIT_AXES(-1))), reciprocal(plait_sqrt(variance)));
}

plait_tensor plait_masked_loss(plait_tensor predictions, plait_tensor targets, plait_tensor masked,
                               const plait_masked_loss_options *options)
{
    const plait_scope scope = loss_scope(predictions);
    plait_masked_loss_options o = *PLAIT_MASKED_LOSS();
    if (!accept_options(scope, &o, options) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "distance", o.distance, 0,
                      PLAIT_DISTANCE_SMOOTH_L1) ||
        !accept_floats(scope, "predictions", predictions, 1, PLAIT_MAX_AXES) ||
        !accept_floats(scope, "targets", targets, 1, PLAIT_MAX_AXES) ||
        !accept_same_shape(scope, "targets", targets, "predictions", predictions))
        return poisoned(scope);
    targets = plait_stop_gradient(o.standardize ? standardised_patches(scope, targets) : targets);

    /* Selecting, unlike multiplying, keeps out whatever the other rows hold. */
    const plait_tensor counted = counted_rows(scope, masked, predictions);
    const plait_tensor error = plait_label(
        plait_where(counted, plait_sub(predictions, targets), plait_like(predictions, 0)), scope);
    return mean_of_rows(o.distance == PLAIT_DISTANCE_SQUARED ? plait_mul(error, error)
                                                             : plait_smooth_l1(error, o.beta),
                        counted);
}

plait_tensor plait_masked_cross_entropy(plait_tensor logits, plait_tensor codes,
                                        plait_tensor masked)
{
    const plait_scope scope = loss_scope(logits);
    if (!accept_floats(scope, "logits", logits, 1, PLAIT_MAX_AXES) ||
        !accept_per_token(scope, "codes", codes, logits) || !accept_indices(scope, "codes", codes))
        return poisoned(scope);
    const int64_t classes = plait_dim(logits, -1);
    const plait_tensor code = new_axis(codes, -1), zero = plait_like(logits, 0);
    const plait_tensor chosen =
        plait_equal(plait_iota(scope.graph, plait_dtype_of(codes), classes), code);
    const plait_tensor log_p = plait_label(plait_log_softmax(logits), scope);
    const plait_tensor picked = plait_sum(plait_where(chosen, log_p, zero), PLAIT_AXES(-1));

    const plait_tensor known =
        plait_and(is_token(code), plait_less(code, plait_like(code, (double)classes)));
    const plait_tensor losses = plait_where(known, plait_neg(picked), plait_like(logits, NAN));
    const plait_tensor counted = counted_rows(scope, masked, logits);
    return mean_of_rows(plait_where(counted, losses, zero), counted);
}

/* ---- Targets ---- */

/* The nearest code c to x has the largest x . c - |c|^2 / 2. */
plait_tensor plait_nearest_code(plait_tensor x, plait_tensor codebook)
{
    const plait_scope scope = plait_scope_of(codebook);
    if (!accept_floats(scope, "codebook", codebook, 2, 2) ||
        !accept_floats(scope, "the input", x, 1, PLAIT_MAX_AXES))
        return poisoned(scope);
    const plait_tensor rows = plait_reshape(x, PLAIT_SHAPE(-1, plait_dim(x, -1)));
    const plait_tensor squares = plait_sum(plait_mul(codebook, codebook), PLAIT_AXES(1));
    const plait_tensor nearness = plait_fma(plait_transpose(squares), plait_like(x, -0.5),
                                            plait_matmul(rows, plait_transpose(codebook)));
    plait_shape shape = plait_shape_of(x);
    shape.rank--;
    return plait_reshape(plait_argmax(nearness, 1), shape);
}

plait_tensor plait_data2vec_targets(plait_scope scope, const plait_tensor *blocks, size_t count)
{
    if (!accept_at_least(scope, PLAIT_E_EMPTY, "the number of blocks", (double)count, 1))
        return poisoned(scope);
    if (!blocks)
        return plait_refuse(scope, PLAIT_E_ARGUMENT, "blocks is NULL");
    const plait_layer_norm_options *plain = PLAIT_LAYER_NORM(.affine = false);
    plait_tensor sum = plait_layer_norm(scope, *blocks, plain);
    for (size_t i = 1; i < count; i++) {
        const plait_tensor next = plait_layer_norm(scope, blocks[i], plain);
        if (accept_same_shape(scope, "a block", next, "the first", sum))
            sum = plait_add(sum, next);
    }
    return plait_stop_gradient(plait_layer_norm(scope, plait_scale(sum, 1 / (double)count), plain));
}

/* ---- data2vec on sequences ---- */

static plait_tensor encode(plait_scope network, plait_tensor x,
                           const plait_data2vec_loss_options *o, plait_tensor *blocks)
{
    return transformer_stack(plait_scope_child(network, "encoder"),
                             is_given(o->positions) ? plait_add(x, o->positions) : x, o->depth,
                             o->heads, o->block, blocks);
}

plait_tensor plait_data2vec_loss(plait_scope student, plait_scope teacher, plait_tensor tokens,
                                 plait_tensor masked, const plait_data2vec_loss_options *options)
{
    plait_data2vec_loss_options o = *PLAIT_DATA2VEC_LOSS();
    plait_transformer_block_options block = *PLAIT_TRANSFORMER_BLOCK();
    if (!accept_options(student, &o, options) || !accept_options(student, &block, o.block) ||
        !accept_floats(student, "tokens", tokens, 3, 3) ||
        !accept_at_least(student, PLAIT_E_ARGUMENT, "top", o.top, 1))
        return poisoned(student);

    plait_tensor blocks[PLAIT_MAX_DEPTH];
    const plait_tensor seen = encode(student, mask_tokens(student, tokens, masked), &o, blocks);
    const plait_tensor predictions =
        plait_linear(plait_scope_child(student, "head"), seen, plait_dim(tokens, -1),
                     PLAIT_LINEAR(.fill = block.fill));

    plait_scope_set(teacher, PLAIT_SCOPE_TRAINING, false);
    if (!plait_valid(encode(teacher, tokens, &o, blocks)))
        return poisoned(student);
    const int top = o.top < o.depth ? o.top : o.depth;
    return plait_masked_loss(
        predictions, plait_data2vec_targets(teacher, blocks + o.depth - top, (size_t)top),
        is_given(block.present) ? plait_and(masked, block.present) : masked,
        PLAIT_MASKED_LOSS(.distance = PLAIT_DISTANCE_SMOOTH_L1, .beta = o.beta));
}
