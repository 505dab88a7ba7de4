/* Losses that keep features apart: Barlow Twins and VICReg. Both need the sum of squares of a'b,
 * where a and b are [N, D], less that of its diagonal. The diagonal is a sum of columns. The whole
 * sum is also that of (aa') * (bb'), which is less work if D is large. */
#include "ops/losses/parts.h"

static const double BARLOW_EPSILON = 1e-5, VICREG_EPSILON = 1e-4;

static plait_tensor square(plait_tensor x)
{
    return plait_mul(x, x);
}

static plait_tensor total(plait_tensor x)
{
    return plait_sum(plait_sum(x, PLAIT_AXES(0)), PLAIT_ALL_AXES);
}

/* Here the gradient of a Gram matrix is always symmetric, so one product serves both factors. */
static void gram_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                          plait_tensor *dxs)
{
    (void)saved;
    dxs[0] = plait_scale(plait_matmul(inputs[0], dy), 2);
}

/* x'x */
static plait_tensor gram(plait_tensor x)
{
    return plait_custom_gradient(plait_matmul(plait_transpose(x), x),
                                 &(plait_gradient_rule){gram_backward, .inputs = {x}});
}

/* The sum of squares of a'b. With gradients, it takes three products of N D^2 or four of N^2 D. */
static plait_tensor squared_cross_products(plait_tensor a, plait_tensor b)
{
    if (3 * plait_dim(a, 1) > 4 * plait_dim(a, 0))
        return total(plait_mul(gram(plait_transpose(a)), gram(plait_transpose(b))));
    return total(square(plait_matmul(plait_transpose(a), b)));
}

/* The sum of squares of x'x. */
static plait_tensor squared_products(plait_tensor x)
{
    return total(square(gram(plait_dim(x, 1) > plait_dim(x, 0) ? plait_transpose(x) : x)));
}

/* Every process works out the loss of the whole batch. */
static bool gather_views(plait_scope scope, plait_tensor *a, plait_tensor *b)
{
    if (!accept_twins(scope, "a", *a, "b", *b, 2))
        return false;
    *a = plait_label(plait_batch_gather(*a, 0), scope);
    *b = plait_label(plait_batch_gather(*b, 0), scope);
    return accept_at_least(scope, PLAIT_E_BATCH, "the batch for statistics",
                           (double)plait_dim(*a, 0), 2);
}

static bool accept_weight(plait_scope scope, const char *name, double weight)
{
    return accept_at_least(scope, PLAIT_E_LOSS_WEIGHT, name, weight, 0);
}

static plait_tensor centred(plait_tensor x)
{
    return plait_sub(x, plait_mean(x, PLAIT_AXES(0)));
}

static plait_tensor standardised(plait_tensor x)
{
    const plait_tensor variance = plait_variance(x, PLAIT_AXES(0));
    return plait_mul(centred(x), reciprocal(plait_sqrt(plait_shift(variance, BARLOW_EPSILON))));
}

plait_tensor plait_barlow_loss(plait_tensor a, plait_tensor b, double redundancy)
{
    const plait_scope scope = loss_scope(a);
    if (!gather_views(scope, &a, &b) || !accept_weight(scope, "redundancy", redundancy))
        return poisoned(scope);
    const double n = (double)plait_dim(a, 0);
    a = standardised(a), b = standardised(b);
    const plait_tensor diagonal = plait_mean(plait_mul(a, b), PLAIT_AXES(0));
    const plait_tensor rest =
        plait_sub(plait_scale(squared_cross_products(a, b), 1 / (n * n)), total(square(diagonal)));
    return plait_add(total(square(plait_shift(diagonal, -1))), plait_scale(rest, redundancy));
}

/* One view's part of the variance and covariance terms. */
static plait_tensor spread(plait_tensor z, const plait_vicreg_options *o)
{
    const double n = (double)plait_dim(z, 0) - 1, d = (double)plait_dim(z, 1);
    const plait_tensor x = centred(z);
    const plait_tensor variance = plait_scale(plait_sum(square(x), PLAIT_AXES(0)), 1 / n);
    const plait_tensor hinge =
        plait_relu(affine(plait_sqrt(plait_shift(variance, VICREG_EPSILON)), -1, 1));
    const plait_tensor rest =
        plait_sub(plait_scale(squared_products(x), 1 / (n * n)), total(square(variance)));
    return plait_add(plait_scale(total(hinge), o->variance / (2 * d)),
                     plait_scale(rest, o->covariance / d));
}

plait_tensor plait_vicreg_loss(plait_tensor a, plait_tensor b, const plait_vicreg_options *options)
{
    const plait_scope scope = loss_scope(a);
    plait_vicreg_options o = *PLAIT_VICREG();
    if (!accept_options(scope, &o, options) || !gather_views(scope, &a, &b) ||
        !accept_weight(scope, "invariance", o.invariance) ||
        !accept_weight(scope, "variance", o.variance) ||
        !accept_weight(scope, "covariance", o.covariance))
        return poisoned(scope);
    const plait_tensor error = plait_mean(square(plait_sub(a, b)), PLAIT_ALL_AXES);
    return plait_add(plait_scale(error, o.invariance), plait_add(spread(a, &o), spread(b, &o)));
}
