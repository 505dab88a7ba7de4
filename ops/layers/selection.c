/* The variable selection network. */
#include <inttypes.h>
#include <limits.h>

#include "ops/support.h"

/* A linear layer for each group: [rows, groups, D] to [rows, groups, width]. */
static plait_tensor each_linear(plait_scope scope, const char *name, plait_tensor x, int64_t width)
{
    const int64_t rows = plait_dim(x, 0), groups = plait_dim(x, 1);
    const plait_tensor y = plait_convolution(
        plait_scope_child(scope, name), plait_reshape(x, PLAIT_SHAPE(rows, -1, 1, 1)),
        groups * width, PLAIT_CONVOLUTION(.kernel = 1, .groups = (int)groups));
    return plait_reshape(y, PLAIT_SHAPE(rows, groups, width));
}

/* A LayerNorm for each group, as in torch.nn.GroupNorm. */
static plait_tensor each_norm(plait_scope scope, plait_tensor x)
{
    const plait_dtype dtype = plait_dtype_of(x);
    const plait_shape grouped = PLAIT_SHAPE(plait_dim(x, 1), plait_dim(x, 2));
    const plait_shape flat = PLAIT_SHAPE(plait_shape_count(grouped));
    const plait_tensor weight =
        plait_state(scope, "weight", dtype, flat, PLAIT_STATE(.value = 1, .parameter = true));
    const plait_tensor bias =
        plait_state(scope, "bias", dtype, flat, PLAIT_STATE(.parameter = true));
    return plait_fma(plait_layer_norm(scope, x, PLAIT_LAYER_NORM(.affine = false)),
                     plait_reshape(weight, grouped), plait_reshape(bias, grouped));
}

/* A gated residual network for each group: [rows, groups, D] to [rows, groups, width]. */
static plait_tensor gated_residual(plait_scope scope, plait_tensor x, int64_t hidden, int64_t width)
{
    const plait_tensor inner = plait_elu(each_linear(scope, "fc1", x, hidden));
    const plait_tensor both = each_linear(scope, "fc2", inner, 2 * width);
    const plait_tensor value = plait_slice(both, 2, 0, width, 1);
    const plait_tensor gate = plait_sigmoid(plait_slice(both, 2, width, 2 * width, 1));
    const plait_tensor skip = plait_dim(x, 2) == width ? x : each_linear(scope, "skip", x, width);
    return each_norm(plait_scope_child(scope, "norm"), plait_fma(value, gate, skip));
}

static plait_selected gated_selection(plait_scope scope, plait_tensor x, int64_t hidden)
{
    plait_shape shape = plait_shape_of(x);
    const int64_t width = plait_dim(x, -1);
    const plait_tensor together = plait_reshape(x, PLAIT_SHAPE(-1, 1, width));
    const plait_tensor apart = plait_reshape(x, PLAIT_SHAPE(-1, width, 1));
    const plait_tensor weights = plait_softmax(
        gated_residual(plait_scope_child(scope, "selector"), together, hidden, width));
    const plait_tensor variables =
        gated_residual(plait_scope_child(scope, "variables"), apart, hidden, hidden);
    const plait_tensor selected =
        plait_sum(plait_mul(variables, plait_transpose(weights)), PLAIT_AXES(1));
    shape.dims[shape.rank - 1] = hidden;
    return (plait_selected){plait_reshape(selected, shape),
                            plait_reshape(weights, plait_shape_of(x))};
}

static bool accept_stride(plait_scope scope, int64_t stride, int64_t width)
{
    return stride >= width ||
           REFUSE(scope, PLAIT_E_ROW_STRIDE,
                  "the row stride is %" PRId64 ", but must be at least the width, %" PRId64, stride,
                  width);
}

plait_selected plait_variable_selection(plait_scope scope, plait_tensor rows, int64_t width,
                                        const plait_variable_selection_options *options)
{
    plait_variable_selection_options o = *PLAIT_VARIABLE_SELECTION();
    if (!accept_options(scope, &o, options) ||
        !accept_floats(scope, "the input", rows, 1, PLAIT_MAX_AXES) ||
        !accept_range(scope, PLAIT_E_FEATURE_DIM, "width", (double)width, 1, INT_MAX) ||
        !accept_range(scope, PLAIT_E_FEATURE_DIM, "hidden", (double)o.hidden, 0, INT32_MAX) ||
        !accept_stride(scope, plait_dim(rows, -1), width))
        return (plait_selected){poisoned(scope), poisoned(scope)};

    const plait_tensor x = plait_slice(rows, -1, 0, width, 1);
    if (o.hidden)
        return gated_selection(scope, x, o.hidden);
    const plait_tensor weights = plait_softmax(plait_linear(scope, x, width, NULL));
    return (plait_selected){plait_mul(x, weights), weights};
}
