/* Projectors and predictors. */
#include "ops/support.h"

enum { MAX_HEAD_LAYERS = 64 };

static plait_tensor dense(plait_scope head, int layer, plait_tensor x, int64_t width, bool bias,
                          const plait_head_options *o)
{
    return plait_linear(numbered_scope(head, "fc", layer), x, width,
                        PLAIT_LINEAR(.bias = bias, .fill = o->fill));
}

static plait_tensor hidden_layer(plait_scope head, int layer, plait_tensor x, int64_t width,
                                 const plait_head_options *o)
{
    x = dense(head, layer, x, width, !o->batch_norm, o);
    if (o->batch_norm)
        x = plait_batch_norm(numbered_scope(head, "bn", layer), x, NULL);
    return o->gelu ? plait_gelu(x) : plait_relu(x);
}

static plait_tensor last_layer(plait_scope head, plait_tensor x, int64_t width,
                               const plait_head_options *o)
{
    const bool bias = o->ending == PLAIT_ENDING_BIAS;
    x = dense(head, o->layers, x, width, bias, o);
    if (bias || o->ending == PLAIT_ENDING_BARE)
        return x;
    return plait_batch_norm(numbered_scope(head, "bn", o->layers), x,
                            PLAIT_BATCH_NORM(.affine = o->ending == PLAIT_ENDING_AFFINE_NORM));
}

static bool accept_head(plait_scope scope, int64_t hidden, int64_t width,
                        const plait_head_options *o)
{
    return accept_range(scope, PLAIT_E_ARGUMENT, "layers", o->layers, 1, MAX_HEAD_LAYERS) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "ending", o->ending, PLAIT_ENDING_BIAS,
                        PLAIT_ENDING_AFFINE_NORM) &&
           accept_at_least(scope, PLAIT_E_PROJECTION_DIM, "the output width", (double)width, 1) &&
           (o->layers == 1 ||
            accept_at_least(scope, PLAIT_E_PROJECTION_DIM, "the hidden width", (double)hidden, 1));
}

plait_tensor plait_head(plait_scope scope, plait_tensor x, int64_t hidden, int64_t width,
                        const plait_head_options *options)
{
    plait_head_options o = *PLAIT_HEAD();
    if (!accept_options(scope, &o, options) || !accept_floats(scope, "the input", x, 2, 3) ||
        !accept_head(scope, hidden, width, &o))
        return poisoned(scope);

    plait_shape result = plait_shape_of(x);
    result.dims[result.rank - 1] = width;
    x = plait_reshape(x, PLAIT_SHAPE(-1, plait_dim(x, -1)));
    for (int layer = 1; layer < o.layers; layer++)
        x = hidden_layer(scope, layer, x, hidden, &o);
    return plait_reshape(last_layer(scope, x, width, &o), result);
}
