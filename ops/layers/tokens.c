/* From images to tokens, their positions, and picking and masking them. */
#include <inttypes.h>

#include "ops/layers/transformer.h"

static const double LONGEST_PERIOD = 10000;

/* ---- Shapes ---- */

plait_shape with_last_dim(plait_tensor x, int64_t size)
{
    plait_shape shape = plait_shape_of(x);
    shape.dims[shape.rank ? shape.rank - 1 : 0] = size;
    return shape;
}

/* ---- Picking and masking ---- */

bool accept_per_token(plait_scope scope, const char *name, plait_tensor x, plait_tensor tokens)
{
    plait_shape each = plait_shape_of(tokens);
    each.rank--;
    return plait_valid(tokens) && accept_rank(scope, name, x, each.rank, each.rank) &&
           accept_same_shape(scope, name, x, "the tokens",
                             plait_broadcast(plait_like(tokens, 0), each));
}

bool accept_token_flags(plait_scope scope, const char *name, plait_tensor flags,
                        plait_tensor tokens)
{
    return accept_per_token(scope, name, flags, tokens) &&
           (plait_dtype_of(flags) == PLAIT_BOOL ||
            REFUSE(scope, PLAIT_E_PRECISION, "%s is %s, but must be bool", name,
                   plait_dtype_name(plait_dtype_of(flags))));
}

bool accept_indices(plait_scope scope, const char *name, plait_tensor x)
{
    const plait_dtype dtype = plait_dtype_of(x);
    return dtype == PLAIT_I32 || dtype == PLAIT_I64 ||
           REFUSE(scope, PLAIT_E_PRECISION, "%s is %s, but must be i32 or i64", name,
                  plait_dtype_name(dtype));
}

bool accept_positions(plait_scope scope, const char *name, plait_tensor positions, plait_tensor x)
{
    if (!accept_rank(scope, name, positions, 2, 2) || !accept_indices(scope, name, positions))
        return false;
    return plait_dim(positions, 0) == plait_dim(x, 0) ||
           REFUSE(scope, PLAIT_E_SHAPE,
                  "%s has %" PRId64 " rows, but must have one for each of %" PRId64 " samples",
                  name, plait_dim(positions, 0), plait_dim(x, 0));
}

plait_tensor pick_tokens(plait_tensor tokens, plait_tensor positions)
{
    return plait_gather(tokens, 1, new_axis(positions, -1));
}

plait_tensor is_token(plait_tensor positions)
{
    return plait_less_equal(plait_like(positions, 0), positions);
}

plait_tensor normal_parameter(plait_scope scope, const char *name, plait_tensor x,
                              plait_shape shape, double std)
{
    return plait_state(scope, name, plait_dtype_of(x), shape,
                       PLAIT_STATE(.init = PLAIT_INIT_NORMAL, .value = std, .parameter = true));
}

plait_tensor mask_token(plait_scope scope, plait_tensor like)
{
    return normal_parameter(scope, "mask_token", like, PLAIT_SHAPE(1, 1, plait_dim(like, -1)),
                            TOKEN_STD);
}

plait_tensor mask_tokens(plait_scope scope, plait_tensor tokens, plait_tensor masked)
{
    if (!accept_token_flags(scope, "masked", masked, tokens))
        return poisoned(scope);
    return plait_where(new_axis(masked, -1), mask_token(scope, tokens), tokens);
}

/* ---- Patches ---- */

bool accept_patch(plait_scope scope, int patch, int64_t side)
{
    if (!accept_at_least(scope, PLAIT_E_PATCH_SIZE, "patch", patch, 1))
        return false;
    if (side < patch)
        return REFUSE(scope, PLAIT_E_IMAGE_SIZE,
                      "the image's side is %" PRId64 ", but must be at least the patch, %d", side,
                      patch);
    return side % patch == 0 ||
           REFUSE(scope, PLAIT_E_PATCH_SIZE,
                  "patch is %d, but must divide the image's side, %" PRId64, patch, side);
}

enum { SAMPLE, CHANNEL, CELL_ROW, PIXEL_ROW, CELL_COLUMN, PIXEL_COLUMN };

/* [N, P, the rest], with the axes above in the given order. */
static plait_tensor cut_patches(plait_scope scope, plait_tensor images, int patch, plait_axes order)
{
    if (!accept_rank(scope, "the input", images, 4, 4) ||
        !accept_patch(scope, patch, plait_dim(images, 2)) ||
        !accept_patch(scope, patch, plait_dim(images, 3)))
        return poisoned(scope);
    const int64_t count = plait_dim(images, 0), rows = plait_dim(images, 2) / patch,
                  columns = plait_dim(images, 3) / patch;
    const plait_tensor cut = plait_reshape(
        images, PLAIT_SHAPE(count, plait_dim(images, 1), rows, patch, columns, patch));
    return plait_reshape(plait_permute(cut, order), PLAIT_SHAPE(count, rows * columns, -1));
}

plait_tensor plait_patchify(plait_tensor images, int patch)
{
    return cut_patches(plait_scope_of(images), images, patch,
                       PLAIT_AXES(SAMPLE, CELL_ROW, CELL_COLUMN, PIXEL_ROW, PIXEL_COLUMN, CHANNEL));
}

plait_tensor plait_patch_embed(plait_scope scope, plait_tensor images, int patch, int64_t width,
                               const plait_patch_embed_options *options)
{
    plait_patch_embed_options o = *PLAIT_PATCH_EMBED();
    if (!accept_options(scope, &o, options) || !accept_floats(scope, "the input", images, 4, 4) ||
        !accept_at_least(scope, PLAIT_E_EMBED_DIM, "width", (double)width, 1) ||
        (is_given(o.kept) && !accept_positions(scope, "kept", o.kept, images)))
        return poisoned(scope);
    plait_tensor patches =
        cut_patches(scope, images, patch,
                    PLAIT_AXES(SAMPLE, CELL_ROW, CELL_COLUMN, CHANNEL, PIXEL_ROW, PIXEL_COLUMN));
    if (is_given(o.kept))
        patches = pick_tokens(patches, o.kept);

    const plait_scope proj = plait_scope_child(scope, "proj");
    const plait_dtype dtype = plait_dtype_of(images);
    const int64_t values = plait_dim(patches, -1);
    const double xavier = sqrt(6 / ((double)values + (double)width));
    const plait_tensor weight =
        plait_state(proj, "weight", dtype, PLAIT_SHAPE(width, plait_dim(images, 1), patch, patch),
                    PLAIT_STATE(.init = PLAIT_INIT_UNIFORM, .value = xavier, .parameter = true));
    plait_tensor y = plait_label(
        plait_matmul(plait_reshape(patches, PLAIT_SHAPE(-1, values)),
                     plait_transpose(plait_reshape(weight, PLAIT_SHAPE(width, values)))),
        proj);
    if (o.bias)
        y = plait_add(y, plait_state(proj, "bias", dtype, PLAIT_SHAPE(width),
                                     PLAIT_STATE(.parameter = true)));
    return plait_reshape(y, with_last_dim(patches, width));
}

/* ---- Positions ---- */

/* [count, 2 * frequencies]: the sines, then the cosines. */
static plait_tensor waves(plait_graph *graph, int64_t count, int64_t frequencies)
{
    const plait_tensor rates = plait_exp(plait_scale(plait_iota(graph, PLAIT_F64, frequencies),
                                                     -log(LONGEST_PERIOD) / (double)frequencies));
    const plait_tensor angles = plait_mul(new_axis(plait_iota(graph, PLAIT_F64, count), 1), rates);
    return plait_concat(plait_sin(angles), plait_cos(angles), 1);
}

plait_tensor plait_sincos(plait_scope scope, int64_t rows, int64_t columns, int64_t width,
                          const plait_sincos_options *options)
{
    plait_sincos_options o = *PLAIT_SINCOS();
    if (!accept_options(scope, &o, options) || !accept_float_type(scope, "dtype", o.dtype) ||
        !accept_at_least(scope, PLAIT_E_IMAGE_SIZE, "rows", (double)rows, 1) ||
        !accept_at_least(scope, PLAIT_E_IMAGE_SIZE, "columns", (double)columns, 1))
        return poisoned(scope);
    if (width < 1 || width % 4 != 0)
        return plait_refuse(
            scope, PLAIT_E_EMBED_DIM,
            "width is %" PRId64 ", but sincos positions need a positive multiple of 4", width);

    const plait_shape half = PLAIT_SHAPE(rows, columns, width / 2);
    const plait_tensor across = plait_cast(waves(scope.graph, columns, width / 4), o.dtype);
    const plait_tensor down = plait_cast(waves(scope.graph, rows, width / 4), o.dtype);
    const plait_tensor x = plait_broadcast(across, half),
                       y = plait_broadcast(new_axis(down, 1), half);
    const plait_tensor cells = o.y_first ? plait_concat(y, x, -1) : plait_concat(x, y, -1);
    return plait_label(plait_reshape(cells, PLAIT_SHAPE(-1, width)), scope);
}
