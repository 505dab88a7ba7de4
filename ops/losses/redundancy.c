/* Losses that keep features apart: Barlow Twins and VICReg. Both need the sum of squares of a'b,
 * where a and b are [N, D]. That is also the sum of (aa') * (bb'), which is less work if D is
 * large.
 *
 * Columns are centred, so the gradient of each sums to 0 and the means need none. */
#include "ops/losses/parts.h"

static const double BARLOW_EPSILON = 1e-5, VICREG_EPSILON = 1e-4;

static plait_tensor square(plait_tensor x)
{
    return plait_mul(x, x);
}

/* Axis 0 goes first, so that the partial sums fuse into a product. */
static plait_tensor total(plait_tensor x)
{
    return plait_sum(plait_sum(x, PLAIT_AXES(0)), PLAIT_ALL_AXES);
}

static plait_tensor centred(plait_tensor x)
{
    return plait_sub(x, plait_mean(x, PLAIT_AXES(0)));
}

/* [D, D] and [N, N] */
static plait_tensor column_products(plait_tensor a, plait_tensor b)
{
    return plait_matmul(plait_transpose(a), b);
}

static plait_tensor row_products(plait_tensor x)
{
    return plait_matmul(x, plait_transpose(x));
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

/* ---- Barlow Twins ---- */

static plait_tensor inverse_deviation(plait_tensor x)
{
    return reciprocal(plait_sqrt(plait_shift(plait_variance(x, PLAIT_AXES(0)), BARLOW_EPSILON)));
}

static plait_tensor standardised(plait_tensor x)
{
    return plait_mul(centred(x), inverse_deviation(x));
}

/* x's gradient, given that of its standardised form and the mean of their product. */
static plait_tensor through_deviation(plait_tensor x, plait_tensor gradient, plait_tensor along)
{
    return plait_mul(plait_fma(standardised(x), plait_neg(along), gradient), inverse_deviation(x));
}

/* Those means follow from the D x D matrices, so no column needs a second pass. */
static void barlow_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                            plait_tensor *dxs)
{
    const plait_tensor a = inputs[0], b = inputs[1], c = saved[0], weighted_errors = saved[1];
    const plait_tensor dc =
        plait_mul(weighted_errors, plait_scale(dy, 2 / (double)plait_dim(a, 0)));
    const plait_tensor along = plait_mul(dc, c);
    dxs[0] = through_deviation(a, plait_matmul(standardised(b), plait_transpose(dc)),
                               plait_transpose(plait_sum(along, PLAIT_AXES(1))));
    dxs[1] =
        through_deviation(b, plait_matmul(standardised(a), dc), plait_sum(along, PLAIT_AXES(0)));
}

static plait_tensor narrow_barlow(plait_tensor a, plait_tensor b, double redundancy)
{
    const plait_tensor c =
        plait_scale(column_products(standardised(a), standardised(b)), 1 / (double)plait_dim(a, 0));
    const plait_tensor column = plait_iota(a.graph, PLAIT_I32, plait_dim(a, 1));
    const plait_tensor diagonal = plait_equal(column, plait_reshape(column, PLAIT_SHAPE(-1, 1)));
    const plait_tensor errors = plait_where(diagonal, plait_shift(c, -1), c);
    const plait_tensor weighted = plait_where(diagonal, errors, plait_scale(c, redundancy));
    return plait_custom_gradient(total(plait_mul(weighted, errors)),
                                 &(plait_gradient_rule){barlow_backward, {a, b}, {c, weighted}});
}

static plait_tensor wide_barlow(plait_tensor a, plait_tensor b, double redundancy)
{
    const double n = (double)plait_dim(a, 0);
    a = standardised(a), b = standardised(b);
    const plait_tensor diagonal = plait_mean(plait_mul(a, b), PLAIT_AXES(0));
    const plait_tensor all =
        plait_scale(total(plait_mul(row_products(a), row_products(b))), 1 / (n * n));
    return plait_add(total(square(plait_shift(diagonal, -1))),
                     plait_scale(plait_sub(all, total(square(diagonal))), redundancy));
}

plait_tensor plait_barlow_loss(plait_tensor a, plait_tensor b, double redundancy)
{
    const plait_scope scope = loss_scope(a);
    if (!gather_views(scope, &a, &b) || !accept_weight(scope, "redundancy", redundancy))
        return poisoned(scope);
    /* With gradients, it is six products of N^2 D or three of N D^2. */
    return (plait_dim(a, 1) > 2 * plait_dim(a, 0) ? wide_barlow : narrow_barlow)(a, b, redundancy);
}

/* ---- VICReg ---- */

static bool is_wide(plait_tensor x)
{
    return plait_dim(x, 1) > plait_dim(x, 0);
}

/* The products are divided by it, which keeps them within f16's range. */
static double longer_side(plait_tensor x)
{
    return (double)plait_dim(x, is_wide(x));
}

/* The products are symmetric, so one more serves for both of their factors. */
static void spread_backward(plait_tensor dy, const plait_tensor *inputs, const plait_tensor *saved,
                            plait_tensor *dxs)
{
    const plait_tensor x = centred(inputs[0]), products = saved[0], variance = saved[1];
    const plait_tensor deviation = saved[2], hinge_weight = saved[3], square_weight = saved[4];
    const double n = (double)plait_dim(x, 0) - 1;
    const plait_tensor hinge_slope =
        plait_where(plait_less(deviation, plait_like(x, 1)), plait_div(hinge_weight, deviation),
                    plait_like(x, 0));
    const plait_tensor own_slope = plait_fma(variance, plait_scale(square_weight, 4), hinge_slope);
    const plait_tensor mixed = is_wide(x) ? plait_matmul(products, x) : plait_matmul(x, products);
    dxs[0] =
        plait_fma(mixed, plait_scale(plait_mul(dy, square_weight), 4 * longer_side(x) / (n * n)),
                  plait_mul(x, plait_scale(plait_mul(dy, own_slope), -1 / n)));
}

/* One view's part of the variance and covariance terms. */
static plait_tensor spread(plait_tensor z, const plait_vicreg_loss_options *o)
{
    const double n = (double)plait_dim(z, 0) - 1, d = (double)plait_dim(z, 1);
    const plait_tensor x = centred(z);
    const plait_tensor variance = plait_scale(plait_sum(square(x), PLAIT_AXES(0)), 1 / n);
    const plait_tensor deviation = plait_sqrt(plait_shift(variance, VICREG_EPSILON));
    const plait_tensor hinges = total(plait_relu(affine(deviation, -1, 1)));

    const double side = longer_side(x);
    const plait_tensor products =
        plait_scale(is_wide(x) ? row_products(x) : column_products(x, x), 1 / side);
    /* Sums in the product's own kernel would keep it from using its symmetry. */
    const plait_tensor all = total(plait_sum(square(products), PLAIT_AXES(1)));
    const plait_tensor squares =
        plait_sub(plait_scale(all, side * side / (n * n)), total(square(variance)));

    const plait_tensor hinge_weight = plait_like(z, o->variance / (2 * d));
    const plait_tensor square_weight = plait_like(z, o->covariance / d);
    const plait_gradient_rule rule = {
        spread_backward, {z}, {products, variance, deviation, hinge_weight, square_weight}};
    return plait_custom_gradient(plait_fma(hinges, hinge_weight, plait_mul(squares, square_weight)),
                                 &rule);
}

plait_tensor plait_vicreg_loss(plait_tensor a, plait_tensor b,
                               const plait_vicreg_loss_options *options)
{
    const plait_scope scope = loss_scope(a);
    plait_vicreg_loss_options o = *PLAIT_VICREG_LOSS();
    if (!accept_options(scope, &o, options) || !gather_views(scope, &a, &b) ||
        !accept_weight(scope, "invariance", o.invariance) ||
        !accept_weight(scope, "variance", o.variance) ||
        !accept_weight(scope, "covariance", o.covariance))
        return poisoned(scope);
    const plait_tensor error = plait_mean(square(plait_sub(a, b)), PLAIT_ALL_AXES);
    return plait_add(plait_scale(error, o.invariance), plait_add(spread(a, &o), spread(b, &o)));
}
