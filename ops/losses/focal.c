/* The focal loss (Lin et al. 2017). One exponential gives a term and its slope. */
#include <float.h>

#include "ops/boxes/parts.h"
#include "ops/losses/parts.h"

enum { MOST_FACTORS = 4, NO_ALPHA = -1 };

typedef struct {
    plait_tensor truth;     /* bool or probabilities, like the logits */
    plait_tensor positives; /* summed, their number */
    plait_tensor ignored;   /* bool [..., 1] */
    plait_tensor weights;   /* optional [..., 1] */
    plait_tensor unknown;   /* optional bool [..., 1]: a label is out of range */
} answers;

static answers from_labels(plait_tensor labels, plait_tensor logits)
{
    const int64_t classes = plait_dim(logits, -1);
    const plait_tensor wide = plait_cast(new_axis(labels, -1), PLAIT_I64);
    const plait_tensor label = plait_cast(new_axis(labels, -1), PLAIT_I32);
    const plait_tensor too_low = plait_less(wide, plait_like(wide, PLAIT_IGNORED));
    answers a = {.truth = plait_equal(label, plait_iota(logits.graph, PLAIT_I32, classes))};
    a.positives = cast_like(plait_less_equal(plait_like(label, 0), label), logits);
    a.ignored = plait_equal(label, plait_like(label, PLAIT_IGNORED));
    a.unknown = plait_or(too_low, plait_less_equal(plait_like(wide, (double)classes), wide));
    return a;
}

static answers from_probabilities(plait_tensor targets, plait_tensor logits)
{
    const plait_tensor numbers = plait_stop_gradient(cast_like(targets, logits));
    return (answers){.truth = plait_dtype_of(targets) == PLAIT_BOOL ? targets : numbers,
                     .positives = numbers,
                     .ignored = plait_scalar(logits.graph, PLAIT_BOOL, false)};
}

static bool are_labels(plait_tensor targets)
{
    const plait_dtype dtype = plait_dtype_of(targets);
    return dtype == PLAIT_I32 || dtype == PLAIT_I64 || dtype == PLAIT_U8;
}

static answers answers_of(plait_tensor targets, plait_tensor logits, plait_tensor weights)
{
    answers a = (are_labels(targets) ? from_labels : from_probabilities)(targets, logits);
    if (is_given(weights)) {
        const plait_tensor rows = plait_broadcast(weights, row_shape(logits));
        a.weights = new_axis(plait_stop_gradient(cast_like(rows, logits)), -1);
        const plait_tensor unweighted = plait_equal(a.weights, plait_like(logits, 0));
        a.ignored = plait_or(a.ignored, unweighted);
        if (is_given(a.unknown))
            a.unknown = plait_and(a.unknown, plait_not(unweighted));
    }
    return a;
}

/* NaN if a label is out of range. */
static plait_tensor divisor(const answers *a)
{
    plait_tensor counts = is_given(a->weights) ? plait_like(a->positives, 0) : a->positives;
    if (is_given(a->unknown))
        counts = plait_where(a->unknown, plait_like(counts, NAN), counts);
    const plait_tensor count = plait_batch_sum(counts, PLAIT_ALL_AXES);
    return plait_max(count, plait_like(count, 1));
}

/* `yes` for a positive and `no` for a negative. Selecting lets a logit be infinite. */
static plait_tensor by_truth(const answers *a, plait_tensor yes, plait_tensor no)
{
    if (plait_dtype_of(a->truth) == PLAIT_BOOL)
        return plait_where(a->truth, yes, no);
    return plait_fma(a->truth, yes, plait_mul(affine(a->truth, -1, 1), no));
}

static plait_tensor number_by_truth(const answers *a, double yes, double no)
{
    const plait_tensor first = plait_like(a->positives, yes);
    return by_truth(a, first, plait_like(a->positives, no));
}

/* For x in [0, 1]. The result is finite from an exponent of -1 on. */
static plait_tensor power(plait_tensor x, double exponent)
{
    if (exponent < 0 || exponent > MOST_FACTORS || exponent != floor(exponent)) {
        const double least = plait_dtype_of(x) == PLAIT_F32 ? FLT_MIN : DBL_MIN;
        return plait_exp(plait_scale(plait_log(plait_max(x, plait_like(x, least))), exponent));
    }
    plait_tensor product = plait_like(x, 1);
    for (int i = 0; i < exponent; i++)
        product = plait_mul(product, x);
    return product;
}

/* For x in [0, 1], as the series of 2 atanh(x / (2 + x)). Unlike plait_log of a sum, it keeps a
 * small x's digits, and needs no reduction of the range. */
static plait_tensor log_one_plus(plait_tensor x)
{
    const bool wide =
        plait_dtype_of(x) == PLAIT_F64 || plait_graph_precision(x.graph) == PLAIT_PRECISION_F64;
    const int last = wide ? 31 : 13; /* the power past which terms are below rounding */
    const plait_tensor s = plait_div(x, plait_shift(x, 2)), square = plait_mul(s, s);
    plait_tensor sum = plait_like(x, 2.0 / last);
    for (int k = last - 2; k > 0; k -= 2)
        sum = plait_fma(sum, square, plait_like(x, 2.0 / k));
    return plait_mul(sum, s);
}

typedef struct {
    plait_tensor value, slope;
} term;

static term focal_term(plait_tensor x, const answers *a, double gamma)
{
    /* With e = exp(-|x|), the likelier answer has the probability 1 / (1 + e). */
    const plait_tensor e = plait_exp(plait_neg(plait_abs(x)));
    const plait_tensor likely = reciprocal(plait_shift(e, 1)), unlikely = plait_mul(e, likely);
    const plait_tensor negative = plait_less(x, plait_like(x, 0));
    const plait_tensor p = plait_where(negative, unlikely, likely);
    const plait_tensor q = plait_where(negative, likely, unlikely);

    const plait_tensor below = plait_relu(plait_neg(x));
    const plait_tensor entropy = plait_add(log_one_plus(e), by_truth(a, below, plait_relu(x)));
    const plait_tensor error = by_truth(a, plait_neg(q), p);
    if (gamma == 0)
        return (term){entropy, error};

    const plait_tensor miss = by_truth(a, q, p), lower = power(miss, gamma - 1);
    const plait_tensor focus = plait_mul(lower, miss);
    const plait_tensor bend = plait_mul(lower, plait_mul(likely, unlikely));
    const plait_tensor focus_slope = plait_mul(bend, number_by_truth(a, -gamma, gamma));
    const plait_tensor value = plait_mul(focus, entropy);
    return (term){value, plait_fma(focus_slope, entropy, plait_mul(focus, error))};
}

static plait_tensor weigh(plait_tensor x, const answers *a, double alpha)
{
    if (alpha != NO_ALPHA)
        x = plait_mul(x, number_by_truth(a, alpha, 1 - alpha));
    if (is_given(a->weights))
        x = plait_mul(x, a->weights);
    return plait_where(a->ignored, plait_like(x, 0), x);
}

static bool accept_targets(plait_scope scope, plait_tensor targets, plait_tensor logits)
{
    if (!accept_rank(scope, "targets", targets, 0, PLAIT_MAX_AXES))
        return false;
    return are_labels(targets)
               ? accept_same_shape(scope, "targets", targets, "the rows of logits",
                                   plait_broadcast(plait_like(logits, 0), row_shape(logits)))
               : accept_same_shape(scope, "targets", targets, "logits", logits);
}

plait_tensor plait_focal_loss(plait_tensor logits, plait_tensor targets,
                              const plait_focal_loss_options *options)
{
    const plait_scope scope = loss_scope(logits);
    plait_focal_loss_options o = *PLAIT_FOCAL_LOSS();
    if (!accept_floats(scope, "logits", logits, 1, PLAIT_MAX_AXES) ||
        !accept_targets(scope, targets, logits) || !accept_options(scope, &o, options) ||
        (is_given(o.weights) &&
         !accept_rank(scope, "weights", o.weights, 0, rank_of(logits) - 1)) ||
        (o.alpha != NO_ALPHA &&
         !accept_range(scope, PLAIT_E_LOSS_WEIGHT, "alpha", o.alpha, 0, 1)) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "gamma", o.gamma, 0))
        return poisoned(scope);

    const answers a = answers_of(targets, logits, o.weights);
    const plait_tensor count = divisor(&a);
    const term t = focal_term(logits, &a, o.gamma);
    const plait_tensor values = plait_label(weigh(t.value, &a, o.alpha), scope);
    const plait_tensor terms = with_slope(values, logits, weigh(t.slope, &a, o.alpha));
    return plait_div(plait_batch_sum(terms, PLAIT_ALL_AXES), count);
}
