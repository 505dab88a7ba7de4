/* Masks are worked out in f32, which holds every count of patches exactly. */
#include <inttypes.h>

#include "ops/augment/draws.h"
#include "ops/augment/order.h"

enum { MAX_TARGETS = 64, MAX_BLOCKS = 256 };

/* Keeps a product such as 10 * (1 - 0.9) from being rounded to the wrong count. */
#define SLACK 1e-9

static int64_t patches_of(plait_patch_grid grid)
{
    return grid.rows * grid.columns;
}

static bool accept_grid(plait_scope scope, plait_patch_grid grid)
{
    return accept_range(scope, PLAIT_E_CROP_COUNT, "views", grid.views, 1, PLAIT_MAX_VIEWS) &&
           accept_at_least(scope, PLAIT_E_EMPTY, "samples", (double)grid.samples, 1) &&
           accept_at_least(scope, PLAIT_E_EMPTY, "rows", (double)grid.rows, 1) &&
           accept_at_least(scope, PLAIT_E_EMPTY, "columns", (double)grid.columns, 1) &&
           accept_range(scope, PLAIT_E_LIMIT, "samples", (double)grid.samples, 1,
                        (double)PLAIT_MAX_ELEMENTS) &&
           accept_range(scope, PLAIT_E_LIMIT, "the number of patches",
                        (double)grid.rows * (double)grid.columns, 1, PLAIT_MAX_SORTED);
}

static bool accept_ratio(plait_scope scope, const char *name, double ratio, double least)
{
    return (ratio >= least && ratio < 1) ||
           REFUSE(scope, PLAIT_E_MASK_RATIO, "%s is %.15g, but must be within [%.15g, 1)", name,
                  ratio, least);
}

/* Uniforms, [M, count]. */
static plait_tensor draw(plait_scope scope, plait_patch_grid grid, int64_t count)
{
    const plait_shape shape = PLAIT_SHAPE(grid.views * grid.samples, count);
    return plait_random_uniform(scope, PLAIT_F32, plait_draw_index(scope.graph, grid.views, shape));
}

plait_tensor plait_mask_bernoulli(plait_scope scope, plait_patch_grid grid, double ratio)
{
    if (!accept_grid(scope, grid) || !accept_ratio(scope, "ratio", ratio, 0))
        return poisoned(scope);
    return chance(draw(scope, grid, patches_of(grid)), ratio);
}

plait_shuffled_mask plait_mask_exact(plait_scope scope, plait_patch_grid grid, double ratio)
{
    const plait_shuffled_mask refused = {poisoned(scope), poisoned(scope), poisoned(scope)};
    if (!accept_grid(scope, grid) || !accept_ratio(scope, "ratio", ratio, 0))
        return refused;
    const int64_t patches = patches_of(grid);
    const int64_t kept = (int64_t)((double)patches * (1 - ratio) + SLACK);
    if (kept == 0 || kept == patches) {
        plait_refuse(scope, PLAIT_E_MASK_RATIO,
                     "ratio is %.15g, but must leave some of the %" PRId64
                     " patches masked and some visible",
                     ratio, patches);
        return refused;
    }
    const plait_tensor ranks = plait_sorted_places(draw(scope, grid, patches), 1);
    return (plait_shuffled_mask){
        .mask = plait_less_equal(plait_like(ranks, (double)kept), ranks),
        .kept = invert_ranks(ranks, 1, kept),
        .restore = ranks,
    };
}

plait_tensor plait_mask_cells(plait_scope scope, plait_patch_grid grid, int64_t cell, double ratio)
{
    if (!accept_grid(scope, grid) || !accept_ratio(scope, "ratio", ratio, 0))
        return poisoned(scope);
    if (cell < 1 || grid.rows % cell || grid.columns % cell)
        return plait_refuse(scope, PLAIT_E_PATCH_SIZE,
                            "cell is %" PRId64 ", but must divide the %" PRId64 " x %" PRId64
                            " patches",
                            cell, grid.rows, grid.columns);
    const int64_t rows = grid.rows / cell, columns = grid.columns / cell;
    const plait_tensor ranks = plait_sorted_places(draw(scope, grid, rows * columns), 1);
    const double count = ceil((double)(rows * columns) * ratio - SLACK);
    const plait_tensor cells = plait_reshape(plait_less(ranks, plait_like(ranks, count)),
                                             PLAIT_SHAPE(-1, rows, 1, columns, 1));
    const plait_shape spread = PLAIT_SHAPE(plait_dim(cells, 0), rows, cell, columns, cell);
    return plait_reshape(plait_broadcast(cells, spread), PLAIT_SHAPE(-1, patches_of(grid)));
}

plait_tensor plait_mask_list(plait_tensor mask, int64_t length)
{
    const plait_scope scope = plait_scope_of(mask);
    if (!accept_rank(scope, "mask", mask, 1, PLAIT_MAX_AXES) ||
        !accept_at_least(scope, PLAIT_E_EMPTY, "length", (double)length, 1))
        return poisoned(scope);
    if (plait_dtype_of(mask) != PLAIT_BOOL)
        return plait_refuse(scope, PLAIT_E_PRECISION, "mask is %s, but must be bool",
                            plait_dtype_name(plait_dtype_of(mask)));
    const plait_tensor ones = plait_cast(mask, PLAIT_I32);
    return invert_ranks(plait_shift(plait_mul(plait_cumsum(ones, -1), ones), -1), -1, length);
}

/* ---- Rectangles: each is described by tensors [M, blocks] ---- */

static plait_tensor side_from_square(plait_tensor squared, int64_t limit)
{
    return plait_clamp(round_even(plait_sqrt(squared)), 1, (double)limit);
}

/* bool [M, blocks, side]: a run of `extent` places, anywhere along the side. */
static plait_tensor place_run(plait_scope scope, plait_patch_grid grid, plait_tensor extent,
                              int64_t side)
{
    const plait_shape shape = PLAIT_SHAPE(plait_dim(extent, 0), plait_dim(extent, 1), 1);
    const plait_tensor start =
        whole_below(draw(scope, grid, shape.dims[1]), affine(extent, -1, (double)side + 1));
    const plait_tensor within =
        plait_sub(plait_iota(scope.graph, PLAIT_F32, side), plait_reshape(start, shape));
    return plait_and(plait_less_equal(plait_like(within, 0), within),
                     plait_less(within, plait_reshape(extent, shape)));
}

/* bool [M, blocks, P] */
static plait_tensor place_blocks(plait_scope scope, plait_patch_grid grid, plait_tensor height,
                                 plait_tensor width)
{
    const int64_t blocks = plait_dim(height, 1);
    const plait_tensor rows = place_run(scope, grid, height, grid.rows);
    const plait_tensor columns = place_run(scope, grid, width, grid.columns);
    const plait_tensor inside =
        plait_and(plait_reshape(rows, PLAIT_SHAPE(-1, blocks, grid.rows, 1)),
                  plait_reshape(columns, PLAIT_SHAPE(-1, blocks, 1, grid.columns)));
    return plait_reshape(inside, PLAIT_SHAPE(-1, blocks, patches_of(grid)));
}

/* ---- Block masks ---- */

static bool accept_blocks(plait_scope scope, const plait_mask_blocks_options *o)
{
    return accept_ratio(scope, "ratio", o->ratio, 0) &&
           (o->max_ratio == 0 || accept_ratio(scope, "max_ratio", o->max_ratio, o->ratio)) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "probability", o->probability, 0, 1) &&
           accept_ratio(scope, "min_block", o->min_block, 0) &&
           accept_at_least(scope, PLAIT_E_ARGUMENT, "max_aspect", o->max_aspect, 1);
}

/* [M, 1]: how many patches each image hides. */
static plait_tensor draw_counts(plait_scope scope, plait_patch_grid grid,
                                const plait_mask_blocks_options *o)
{
    const double patches = (double)patches_of(grid);
    const plait_tensor u = draw(scope, grid, 2);
    const plait_tensor count = round_even(
        between(pick(u, 1, 0), o->ratio * patches, fmax(o->ratio, o->max_ratio) * patches));
    return plait_where(chance(pick(u, 1, 1), o->probability), count, plait_like(count, 0));
}

/* Each block takes the least area and a uniform share of what those before it left of the count. */
static plait_tensor draw_areas(plait_scope scope, plait_patch_grid grid, plait_tensor count,
                               int64_t blocks, double least)
{
    const plait_tensor share = draw(scope, grid, blocks);
    const plait_tensor log_rest = plait_log(affine(share, -1, 1));
    const plait_tensor left = plait_exp(plait_sub(plait_cumsum(log_rest, 1), log_rest));
    const plait_tensor spare = plait_shift(plait_mul(count, left), -least);
    return plait_shift(plait_mul(share, plait_max(spare, plait_like(spare, 0))), least);
}

/* All blocks are drawn at once. Patches are ordered by the first block that covers them, and so
 * many are hidden as the count says. */
plait_tensor plait_mask_blocks(plait_scope scope, plait_patch_grid grid,
                               const plait_mask_blocks_options *options)
{
    plait_mask_blocks_options o = *PLAIT_MASK_BLOCKS();
    if (!accept_options(scope, &o, options) || !accept_grid(scope, grid) ||
        !accept_blocks(scope, &o))
        return poisoned(scope);
    const double patches = (double)patches_of(grid), least = fmax(1, o.min_block * patches);
    /* Three times as many as cover the ratio on average, were all of them of the least area. */
    const double needed = -log1p(-fmax(o.ratio, o.max_ratio)) * patches / least;
    const int64_t blocks = (int64_t)fmin(3 * needed + 4, MAX_BLOCKS);

    const plait_tensor count = draw_counts(scope, grid, &o);
    const plait_tensor area = draw_areas(scope, grid, count, blocks, least);
    const plait_tensor aspect =
        plait_exp(between(draw(scope, grid, blocks), -log(o.max_aspect), log(o.max_aspect)));
    const plait_tensor height = side_from_square(plait_mul(area, aspect), grid.rows);
    const plait_tensor width =
        plait_clamp(round_even(plait_div(area, height)), 1, (double)grid.columns);
    const plait_tensor inside = plait_cast(place_blocks(scope, grid, height, width), PLAIT_F32);

    const plait_tensor priority = plait_reshape(
        affine(plait_iota(scope.graph, PLAIT_F32, blocks), -1, (double)blocks), PLAIT_SHAPE(-1, 1));
    const plait_tensor earliness = plait_reduce_max(plait_mul(inside, priority), PLAIT_AXES(1));
    const plait_tensor ranks = plait_sorted_places(
        plait_neg(plait_reshape(earliness, PLAIT_SHAPE(-1, patches_of(grid)))), 1);
    return plait_less(ranks, plait_cast(count, PLAIT_I32));
}

/* ---- I-JEPA ---- */

static bool accept_jepa(plait_scope scope, const plait_mask_jepa_options *o)
{
    return accept_range(scope, PLAIT_E_ARGUMENT, "targets", o->targets, 1, MAX_TARGETS) &&
           accept_ratio(scope, "min_target", o->min_target, 0) &&
           accept_ratio(scope, "max_target", o->max_target, o->min_target) &&
           accept_positive(scope, PLAIT_E_ARGUMENT, "min_aspect", o->min_aspect) &&
           accept_at_least(scope, PLAIT_E_ARGUMENT, "max_aspect", o->max_aspect, o->min_aspect) &&
           accept_positive(scope, PLAIT_E_MASK_RATIO, "min_context", o->min_context) &&
           accept_range(scope, PLAIT_E_MASK_RATIO, "max_context", o->max_context, o->min_context,
                        1);
}

/* side_from_square, with a margin for the graph's rounding: 1 for a bound above, -1 for below. */
static double side_bound(double squared, int64_t limit, int direction)
{
    return fmin(fmax(round(sqrt(squared) * (1 + direction * 1e-5)), 1), (double)limit);
}

static int64_t fewest_in_target(plait_patch_grid grid, const plait_mask_jepa_options *o)
{
    const double area = o->min_target * (double)patches_of(grid);
    return (int64_t)(side_bound(area * o->min_aspect, grid.rows, -1) *
                     side_bound(area / o->max_aspect, grid.columns, -1));
}

static int64_t most_in_target(plait_patch_grid grid, const plait_mask_jepa_options *o)
{
    const double area = o->max_target * (double)patches_of(grid);
    const int tallest = (int)side_bound(area * o->max_aspect, grid.rows, 1);
    double most = 1;
    for (int height = 1; height <= tallest; height++) {
        const double beside = height == 1 ? INFINITY : area / (height - 0.5);
        const double squared = fmin(beside * beside, area / o->min_aspect);
        most = fmax(most, height * side_bound(squared, grid.columns, 1));
    }
    return (int64_t)most;
}

static plait_tensor draw_targets(plait_scope scope, plait_patch_grid grid,
                                 const plait_mask_jepa_options *o)
{
    const double patches = (double)patches_of(grid);
    const plait_tensor area =
        between(draw(scope, grid, o->targets), o->min_target * patches, o->max_target * patches);
    const plait_tensor aspect =
        between(draw(scope, grid, o->targets), o->min_aspect, o->max_aspect);
    return place_blocks(scope, grid, side_from_square(plait_mul(area, aspect), grid.rows),
                        side_from_square(plait_div(area, aspect), grid.columns));
}

static plait_tensor draw_context(plait_scope scope, plait_patch_grid grid,
                                 const plait_mask_jepa_options *o)
{
    const plait_tensor share = between(draw(scope, grid, 1), o->min_context, o->max_context);
    const double rows = (double)grid.rows, columns = (double)grid.columns;
    return place_blocks(scope, grid, side_from_square(plait_scale(share, rows * rows), grid.rows),
                        side_from_square(plait_scale(share, columns * columns), grid.columns));
}

plait_jepa_masks plait_mask_jepa(plait_scope scope, plait_patch_grid grid,
                                 const plait_mask_jepa_options *options)
{
    const plait_jepa_masks refused = {poisoned(scope), poisoned(scope)};
    plait_mask_jepa_options o = *PLAIT_MASK_JEPA();
    if (!accept_options(scope, &o, options) || !accept_grid(scope, grid) || !accept_jepa(scope, &o))
        return refused;
    const int64_t patches = patches_of(grid), longest = patches - fewest_in_target(grid, &o);
    if (longest == 0) {
        plait_refuse(scope, PLAIT_E_MASK_RATIO,
                     "min_target is %.15g, but must leave a context among the %" PRId64 " patches",
                     o.min_target, patches);
        return refused;
    }
    const plait_tensor targets = draw_targets(scope, grid, &o);
    const plait_tensor taken = plait_sum(plait_cast(targets, PLAIT_I32), PLAIT_AXES(1));
    const plait_tensor context =
        plait_and(draw_context(scope, grid, &o), plait_equal(taken, plait_like(taken, 0)));
    return (plait_jepa_masks){
        .context = plait_mask_list(plait_reshape(context, PLAIT_SHAPE(-1, patches)), longest),
        .targets = plait_mask_list(targets, most_in_target(grid, &o)),
    };
}
