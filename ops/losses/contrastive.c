/* Contrastive losses. Each is the mean of a row's log-sum-exp less its positive's logit. The first
 * is attention's, and the second a dot product, so no matrix of logits is needed. */
#include "ops/losses/contrastive.h"

#include "ops/losses/parts.h"

/* From here up, a sum of exp(cosine / temperature) and its reciprocal are well within f32's range.
 */
static const double LEAST_PLAIN_TEMPERATURE = 0.02;

/* So large that a log-sum-exp is a maximum. */
static const double HARD_SCALE = 0x1p60;

enum { MOST_STORED_ROWS = 1024, MOST_LOGIT_SCALE = 100 };

static bool accept_temperature(plait_scope scope, double temperature)
{
    return accept_positive(scope, PLAIT_E_TEMPERATURE, "temperature", temperature);
}

static bool accept_negatives(plait_scope scope, plait_tensor x, int axis)
{
    const int64_t batch = whole_dim(x, axis);
    return accept_at_least(scope, PLAIT_E_BATCH, "the batch for negatives", (double)batch, 2);
}

/* [rows, count]: true, except in the column that a row's entry in `own` names. */
static plait_tensor all_but(plait_tensor own, int64_t count)
{
    const plait_tensor column = plait_reshape(plait_cast(own, PLAIT_I32), PLAIT_SHAPE(-1, 1));
    return plait_not(plait_equal(plait_iota(own.graph, PLAIT_I32, count), column));
}

/* log(1 + exp(x)), also where x is large or minus infinity. */
static plait_tensor softplus(plait_tensor x)
{
    const plait_tensor peak = plait_stop_gradient(plait_relu(x));
    const plait_tensor sum = plait_add(plait_exp(plait_sub(x, peak)), plait_exp(plait_neg(peak)));
    return plait_add(peak, plait_log(sum));
}

/* The cross-entropy of unit queries [..., N, D] that pick their own keys among the whole batch's.
 * The positive stays out of the product: rounded there, it would not cancel near a loss of 0. */
static plait_tensor pick_keys(plait_tensor queries, plait_tensor keys, plait_tensor scale)
{
    const plait_tensor scaled = plait_mul(queries, scale);
    const plait_tensor own = plait_batch_index(keys.graph, plait_dim(keys, -2));
    const plait_tensor rivals =
        plait_attention_lse(scaled, plait_batch_gather(keys, -2),
                            PLAIT_ATTENTION(.scale = 1, .mask = all_but(own, whole_dim(keys, -2))));
    return plait_batch_mean(softplus(plait_sub(rivals, row_dots(scaled, keys))), PLAIT_ALL_AXES);
}

/* ---- NT-Xent ----
 *
 * Its logits are symmetric. So a row's gradients as a query and as a key are one sum of the other
 * rows, weighted by exp(logit) (1 / total_i + 1 / total_j), which saves a product. */

/* The rows of [2, N, D], whose products are the logits. */
typedef struct {
    plait_tensor local, whole;
    plait_tensor others; /* bool [local, whole]: not the row itself */
} pairing;

static pairing pair_up(plait_tensor z)
{
    const plait_tensor whole = plait_batch_gather(z, 1);
    const int64_t batch = plait_dim(whole, 1);
    const plait_tensor view = plait_reshape(plait_iota(z.graph, PLAIT_I64, 2), PLAIT_SHAPE(2, 1));
    const plait_tensor own =
        plait_add(plait_scale(view, (double)batch), plait_batch_index(z.graph, plait_dim(z, 1)));
    return (pairing){as_matrix(z), as_matrix(whole), all_but(own, 2 * batch)};
}

/* Keeping a small matrix for the gradient saves another product. */
static bool is_small(pairing p)
{
    return plait_dim(p.whole, 0) <= MOST_STORED_ROWS;
}

static plait_tensor stored_exponentials(pairing p)
{
    const plait_tensor logits = plait_matmul(p.local, plait_transpose(p.whole));
    return plait_where(p.others, plait_exp(logits), plait_like(logits, 0));
}

static plait_tensor tiled_lse(pairing p)
{
    return plait_attention_lse(p.local, p.whole, PLAIT_ATTENTION(.scale = 1, .mask = p.others));
}

/* For each row, the sum of the others, weighted by exp(logit) * factors. */
static plait_tensor weigh_others(pairing p, plait_tensor factors)
{
    if (is_small(p))
        return plait_matmul(plait_mul(stored_exponentials(p), factors), p.whole);
    const plait_attention_options *o =
        PLAIT_ATTENTION(.scale = 1, .bias = plait_log(factors), .mask = p.others);
    return plait_mul(plait_attention(p.local, p.whole, p.whole, o),
                     plait_exp(plait_attention_lse(p.local, p.whole, o)));
}

static void symmetric_backward(plait_tensor dy, const plait_tensor *inputs,
                               const plait_tensor *saved, plait_tensor *dxs)
{
    const pairing p = pair_up(inputs[0]);
    const plait_tensor own = reciprocal(saved[0]);
    const plait_tensor all = plait_batch_gather(plait_reshape(own, PLAIT_SHAPE(2, -1)), 1);
    const plait_tensor sum = weigh_others(p, plait_add(own, plait_reshape(all, PLAIT_SHAPE(-1))));
    const plait_tensor share = plait_scale(plait_rank_sum(dy), 1 / (double)plait_dim(p.whole, 0));
    dxs[0] = plait_reshape(plait_mul(sum, share), plait_shape_of(inputs[0]));
}

static plait_tensor mean_lse(plait_tensor z, double temperature)
{
    const pairing p = pair_up(z);
    if (temperature < LEAST_PLAIN_TEMPERATURE)
        return plait_batch_mean(tiled_lse(p), PLAIT_ALL_AXES);
    const plait_tensor totals =
        is_small(p) ? plait_sum(stored_exponentials(p), PLAIT_AXES(1)) : plait_exp(tiled_lse(p));
    return plait_custom_gradient(plait_batch_mean(plait_log(totals), PLAIT_ALL_AXES),
                                 &(plait_gradient_rule){symmetric_backward, {z}, {totals}});
}

plait_tensor plait_ntxent_loss(plait_tensor projections, double temperature)
{
    const plait_scope scope = loss_scope(projections);
    if (!accept_floats(scope, "projections", projections, 2, 2) ||
        !accept_paired(scope, "projections", projections) ||
        !accept_temperature(scope, temperature) ||
        !accept_negatives(scope, by_view(projections), 1))
        return poisoned(scope);
    const plait_tensor z =
        plait_scale(plait_l2_normalize(by_view(projections)), 1 / sqrt(temperature));
    return plait_sub(mean_lse(z, temperature),
                     plait_batch_mean(row_dots(z, plait_flip(z, 0)), PLAIT_ALL_AXES));
}

/* ---- InfoNCE and CLIP ---- */

static plait_tensor mean_lse_along(plait_tensor logits, int axis)
{
    const plait_tensor peak = plait_stop_gradient(plait_reduce_max(logits, PLAIT_AXES(axis)));
    const plait_tensor total = plait_sum(plait_exp(plait_sub(logits, peak)), PLAIT_AXES(axis));
    return plait_mean(plait_add(peak, plait_log(total)), PLAIT_ALL_AXES);
}

/* On one rank both directions have the same logits. Keeping them takes half the products. The
 * positives are read from them too, so that a narrow type's rounding cancels. */
static plait_tensor pick_in_stored(plait_tensor a, plait_tensor b, plait_tensor scale)
{
    const plait_tensor logits = plait_matmul(plait_mul(a, scale), plait_transpose(b));
    const int64_t count = plait_dim(a, 0);
    const plait_tensor rivals = all_but(plait_iota(a.graph, PLAIT_I32, count), count);
    const plait_tensor own =
        plait_sum(plait_where(rivals, plait_like(a, 0), logits), PLAIT_AXES(1));
    const plait_tensor both = plait_add(mean_lse_along(logits, 0), mean_lse_along(logits, 1));
    return plait_sub(plait_scale(both, 0.5), plait_mean(own, PLAIT_ALL_AXES));
}

static plait_tensor pick_both_ways(plait_scope scope, plait_tensor a, plait_tensor b,
                                   plait_tensor scale)
{
    if (!accept_negatives(scope, a, 0))
        return poisoned(scope);
    a = plait_label(plait_l2_normalize(a), scope);
    b = plait_label(plait_l2_normalize(b), scope);
    if (plait_graph_ranks(a.graph) == 1 && plait_dim(a, 0) <= MOST_STORED_ROWS)
        return pick_in_stored(a, b, scale);
    return plait_scale(plait_add(pick_keys(a, b, scale), pick_keys(b, a, scale)), 0.5);
}

plait_tensor plait_infonce_loss(plait_tensor a, plait_tensor b, double temperature)
{
    const plait_scope scope = loss_scope(a);
    if (!accept_twins(scope, "a", a, "b", b, 2) || !accept_temperature(scope, temperature))
        return poisoned(scope);
    return pick_both_ways(scope, a, b, plait_like(a, 1 / temperature));
}

plait_tensor plait_clip_loss(plait_tensor images, plait_tensor texts, plait_tensor scale)
{
    const plait_scope scope = loss_scope(images);
    if (!accept_twins(scope, "images", images, "texts", texts, 2) ||
        !accept_floats(scope, "scale", scale, 0, 0))
        return poisoned(scope);
    return pick_both_ways(scope, images, texts, cast_like(scale, images));
}

plait_tensor plait_logit_scale(plait_scope scope, plait_dtype dtype, double temperature)
{
    if (!accept_at_least(scope, PLAIT_E_TEMPERATURE, "temperature", temperature,
                         1.0 / MOST_LOGIT_SCALE))
        return poisoned(scope);
    const plait_tensor state =
        plait_state(scope, "logit_scale", dtype, PLAIT_SCALAR,
                    PLAIT_STATE(.value = log(1 / temperature), .parameter = true));
    const plait_tensor cap = plait_like(state, log(MOST_LOGIT_SCALE));
    if (plait_scope_get(scope, PLAIT_SCOPE_TRAINING))
        plait_assign(state, plait_min(plait_next(state), cap));
    const plait_tensor fixed = plait_stop_gradient(state);
    return plait_exp(plait_add(plait_min(fixed, cap), plait_sub(state, fixed)));
}

plait_tensor top1_among_kinds(plait_tensor a, plait_tensor b, plait_tensor kinds,
                              plait_tensor all_kinds)
{
    const plait_scope scope = loss_scope(a);
    a = plait_label(plait_l2_normalize(a), scope);
    b = plait_label(plait_l2_normalize(b), scope);
    const plait_tensor rivals =
        plait_not(plait_equal(all_kinds, plait_reshape(kinds, PLAIT_SHAPE(-1, 1))));
    const plait_tensor lse = plait_attention_lse(
        a, plait_batch_gather(b, 0), PLAIT_ATTENTION(.scale = HARD_SCALE, .mask = rivals));
    const double rounding = plait_dtype_of(a) == PLAIT_F32 ? 1e-6 : 1e-14;
    const plait_tensor wins = plait_less(affine(lse, 1 / HARD_SCALE, rounding), row_dots(a, b));
    return plait_batch_mean(cast_like(wins, a), PLAIT_ALL_AXES);
}

plait_tensor plait_infonce_top1(plait_tensor a, plait_tensor b)
{
    const plait_scope scope = loss_scope(a);
    if (!accept_twins(scope, "a", a, "b", b, 2) || !accept_negatives(scope, a, 0))
        return poisoned(scope);
    const plait_tensor whole = plait_iota(a.graph, PLAIT_I32, whole_dim(a, 0));
    const plait_tensor own = plait_cast(plait_batch_index(a.graph, plait_dim(a, 0)), PLAIT_I32);
    return top1_among_kinds(a, b, own, whole);
}

/* ---- MoCo ---- */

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
                             const plait_moco_loss_options *options)
{
    const plait_scope scope = loss_scope(queries);
    plait_moco_loss_options o = *PLAIT_MOCO_LOSS();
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
    const plait_tensor mean =
        pick_keys(plait_l2_normalize(by_view(queries)), plait_l2_normalize(other_view(keys)),
                  plait_like(queries, 1 / temperature));
    return plait_scale(mean, 2 * (2 * temperature));
}
