/* Contrastive losses. Each is the mean of a row's log-sum-exp less its positive's logit. The first
 * is attention's, and the second a dot product, so no matrix of logits is needed. */
#include "ops/losses/parts.h"

/* From here up, exp(-lse) is a normal f32 for any number of rows. */
static const double LEAST_SYMMETRIC_TEMPERATURE = 0.02;

static bool accept_temperature(plait_scope scope, double temperature)
{
    return accept_positive(scope, PLAIT_E_TEMPERATURE, "temperature", temperature);
}

static bool accept_negatives(plait_scope scope, plait_tensor x, int axis)
{
    const int64_t batch = plait_dim(plait_batch_gather(x, axis), axis);
    return accept_at_least(scope, PLAIT_E_BATCH, "the batch for negatives", (double)batch, 2);
}

static plait_tensor as_rows(plait_tensor x)
{
    return plait_reshape(x, PLAIT_SHAPE(-1, plait_dim(x, -1)));
}

/* [rows, count]: true, except in the column that a row's entry in `own` names. */
static plait_tensor all_but(plait_tensor own, int64_t count)
{
    const plait_tensor column = plait_reshape(plait_cast(own, PLAIT_I32), PLAIT_SHAPE(-1, 1));
    return plait_not(plait_equal(plait_iota(own.graph, PLAIT_I32, count), column));
}

/* The cross-entropy of unit queries [..., N, D] that pick their own keys among the whole batch's.
 */
static plait_tensor pick_keys(plait_tensor queries, plait_tensor keys, double temperature)
{
    const plait_tensor scaled = plait_scale(queries, 1 / temperature);
    const plait_tensor lse =
        plait_attention_lse(scaled, plait_batch_gather(keys, -2), PLAIT_ATTENTION(.scale = 1));
    return plait_batch_mean(plait_sub(lse, row_dots(scaled, keys)), PLAIT_ALL_AXES);
}

/* ---- NT-Xent ---- */

/* The logits are symmetric, so a row's gradients as a query and as a key are one sum of the other
 * rows, weighted by exp(logit) (exp(-lse_i) + exp(-lse_j)). That saves a product. */
static void symmetric_backward(plait_tensor dy, const plait_tensor *inputs,
                               const plait_tensor *saved, plait_tensor *dxs)
{
    const plait_tensor z = inputs[0], lse = saved[0], others = saved[1];
    const plait_tensor rows = as_rows(z), whole = as_rows(plait_batch_gather(z, 1));
    const plait_tensor own = plait_exp(plait_neg(lse));
    const plait_tensor all = plait_batch_gather(plait_reshape(own, PLAIT_SHAPE(2, -1)), 1);
    const plait_tensor bias = plait_log(plait_add(own, plait_reshape(all, PLAIT_SHAPE(-1))));
    const plait_attention_options *o = PLAIT_ATTENTION(.scale = 1, .bias = bias, .mask = others);
    const plait_tensor share = plait_scale(dy, 1 / (double)plait_dim(whole, 0));
    const plait_tensor total = plait_mul(plait_exp(plait_attention_lse(rows, whole, o)), share);
    dxs[0] =
        plait_reshape(plait_mul(plait_attention(rows, whole, whole, o), total), plait_shape_of(z));
}

/* The mean, over the rows of `z` [2, N, D], of the log-sum-exp of their products with the others.
 */
static plait_tensor mean_lse_with_others(plait_tensor z, bool use_symmetry)
{
    const plait_tensor whole = plait_batch_gather(z, 1);
    const int64_t batch = plait_dim(whole, 1);
    const plait_tensor view = plait_reshape(plait_iota(z.graph, PLAIT_I64, 2), PLAIT_SHAPE(2, 1));
    const plait_tensor own =
        plait_add(plait_scale(view, (double)batch), plait_batch_index(z.graph, plait_dim(z, 1)));
    const plait_tensor others = all_but(own, 2 * batch);
    const plait_tensor lse = plait_attention_lse(as_rows(z), as_rows(whole),
                                                 PLAIT_ATTENTION(.scale = 1, .mask = others));
    const plait_tensor mean = plait_batch_mean(lse, PLAIT_ALL_AXES);
    const plait_gradient_rule rule = {symmetric_backward, {z}, {lse, others}};
    return use_symmetry ? plait_custom_gradient(mean, &rule) : mean;
}

plait_tensor plait_ntxent_loss(plait_tensor projections, double temperature)
{
    const plait_scope scope = loss_scope(projections);
    if (!accept_floats(scope, "projections", projections, 2, 2) ||
        !accept_paired(scope, "projections", projections) ||
        !accept_temperature(scope, temperature) ||
        !accept_negatives(scope, by_view(projections), 1))
        return poisoned(scope);
    /* The product of two of these rows is their logit. */
    const plait_tensor z =
        plait_scale(plait_l2_normalize(by_view(projections)), 1 / sqrt(temperature));
    return plait_sub(mean_lse_with_others(z, temperature >= LEAST_SYMMETRIC_TEMPERATURE),
                     plait_batch_mean(row_dots(z, plait_flip(z, 0)), PLAIT_ALL_AXES));
}

/* ---- InfoNCE ---- */

plait_tensor plait_infonce_loss(plait_tensor a, plait_tensor b, double temperature)
{
    const plait_scope scope = loss_scope(a);
    if (!accept_twins(scope, "a", a, "b", b, 2) || !accept_temperature(scope, temperature) ||
        !accept_negatives(scope, a, 0))
        return poisoned(scope);
    a = plait_label(plait_l2_normalize(a), scope);
    b = plait_label(plait_l2_normalize(b), scope);
    return plait_scale(plait_add(pick_keys(a, b, temperature), pick_keys(b, a, temperature)), 0.5);
}

plait_tensor plait_infonce_top1(plait_tensor a, plait_tensor b)
{
    const plait_scope scope = loss_scope(a);
    if (!accept_twins(scope, "a", a, "b", b, 2) || !accept_negatives(scope, a, 0))
        return poisoned(scope);
    /* A column for each row of `a`, since a product's epilogue reduces columns. */
    const plait_tensor cosines = all_cosines(plait_batch_gather(b, 0), a);
    const plait_tensor is_rival = plait_transpose(
        all_but(plait_batch_index(a.graph, plait_dim(a, 0)), plait_dim(cosines, 0)));
    const plait_tensor never = plait_like(a, -INFINITY);
    const plait_tensor rival =
        plait_reduce_max(plait_where(is_rival, cosines, never), PLAIT_AXES(0));
    const plait_tensor own = plait_reduce_max(plait_where(is_rival, never, cosines), PLAIT_AXES(0));
    return plait_label(plait_batch_mean(cast_like(plait_less(rival, own), a), PLAIT_ALL_AXES),
                       scope);
}

/* ---- MoCo ---- */

/* log(1 + exp(x)), also where x is large or minus infinity. */
static plait_tensor softplus(plait_tensor x)
{
    const plait_tensor peak = plait_stop_gradient(plait_relu(x));
    const plait_tensor sum = plait_add(plait_exp(plait_sub(x, peak)), plait_exp(plait_neg(peak)));
    return plait_add(peak, plait_log(sum));
}

static bool accept_queue(plait_scope scope, plait_tensor queue, plait_tensor filled, int64_t width)
{
    if (!is_given(queue))
        return REFUSE(scope, PLAIT_E_QUEUE_EMPTY, "the queue has 0 keys, but needs at least 1");
    if (!accept_floats(scope, "queue", queue, 2, 2) ||
        !accept_range(scope, PLAIT_E_SHAPE, "the queue's width", (double)plait_dim(queue, 1),
                      (double)width, (double)width))
        return false;
    const plait_tensor rows = plait_iota(scope.graph, PLAIT_I32, plait_dim(queue, 0));
    return !is_given(filled) ||
           (accept_rank(scope, "filled", filled, 1, 1) &&
            accept_same_shape(scope, "filled", filled, "the rows of queue", rows));
}

plait_tensor plait_moco_loss(plait_tensor queries, plait_tensor keys, plait_tensor queue,
                             const plait_moco_options *options)
{
    const plait_scope scope = loss_scope(queries);
    plait_moco_options o = *PLAIT_MOCO();
    if (!accept_options(scope, &o, options) ||
        !accept_twins(scope, "queries", queries, "keys", keys, 2) ||
        !accept_temperature(scope, o.temperature) ||
        !accept_queue(scope, queue, o.filled, plait_dim(queries, 1)))
        return poisoned(scope);
    const plait_tensor q =
        plait_label(plait_scale(plait_l2_normalize(queries), 1 / o.temperature), scope);
    const plait_tensor positive = row_dots(q, plait_l2_normalize(plait_stop_gradient(keys)));
    const plait_tensor negatives = plait_attention_lse(
        q, plait_stop_gradient(queue), PLAIT_ATTENTION(.scale = 1, .mask = o.filled));
    return plait_batch_mean(softplus(plait_sub(negatives, positive)), PLAIT_ALL_AXES);
}

plait_tensor plait_mocov3_loss(plait_tensor queries, plait_tensor keys, double temperature)
{
    const plait_scope scope = loss_scope(queries);
    if (!accept_twins(scope, "queries", queries, "keys", keys, 2) ||
        !accept_paired(scope, "queries", queries) || !accept_temperature(scope, temperature) ||
        !accept_negatives(scope, by_view(queries), 1))
        return poisoned(scope);
    const plait_tensor mean = pick_keys(plait_l2_normalize(by_view(queries)),
                                        plait_l2_normalize(other_view(keys)), temperature);
    return plait_scale(mean, 2 * (2 * temperature));
}
