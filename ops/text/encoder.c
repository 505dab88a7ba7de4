/* CLIP's text encoder (Radford et al., 2021). */
#include "ops/text/encoder.h"

#include "ops/layers/transformer.h"

enum { TOKEN_AXIS = 1, HEAD_WIDTH = 64, MAX_WIDTH = 1 << 16 };

static const double EPSILON = 1e-5, POSITION_STD = 0.01;

int text_heads(const plait_text_encoder_options *o)
{
    return o->heads ? o->heads : o->width < HEAD_WIDTH ? 1 : (int)(o->width / HEAD_WIDTH);
}

static plait_tensor is_end(plait_tensor ids, const plait_text_encoder_options *o)
{
    return plait_equal(ids, o->end_token ? plait_like(ids, (double)o->end_token)
                                         : plait_reduce_max(ids, PLAIT_AXES(TOKEN_AXIS)));
}

/* [N, 1]: whether there is an end token at `end`, with only known ids up to it. */
static plait_tensor is_sound(plait_tensor ids, plait_tensor end,
                             const plait_text_encoder_options *o)
{
    const plait_tensor known =
        plait_and(is_token(ids), plait_less(ids, plait_like(ids, (double)o->vocabulary)));
    const plait_tensor read =
        plait_less_equal(plait_iota(ids.graph, PLAIT_I32, plait_dim(ids, TOKEN_AXIS)), end);
    const plait_tensor faults =
        plait_sum(plait_cast(plait_and(read, plait_not(known)), PLAIT_I32), PLAIT_AXES(TOKEN_AXIS));
    return plait_and(plait_equal(faults, plait_like(faults, 0)),
                     is_end(plait_gather(ids, TOKEN_AXIS, end), o));
}

static plait_tensor embed(plait_scope scope, plait_tensor ids, plait_tensor like,
                          const plait_text_encoder_options *o)
{
    const int64_t context = plait_dim(ids, TOKEN_AXIS);
    const plait_tensor table = normal_parameter(scope, "token_embed", like,
                                                PLAIT_SHAPE(o->vocabulary, o->width), TOKEN_STD);
    const plait_tensor rows = plait_gather(table, 0, plait_reshape(ids, PLAIT_SHAPE(-1, 1)));
    return plait_add(
        plait_reshape(rows, PLAIT_SHAPE(-1, context, o->width)),
        normal_parameter(scope, "pos_embed", like, PLAIT_SHAPE(context, o->width), POSITION_STD));
}

static bool accept_sizes(plait_scope scope, const plait_text_encoder_options *o)
{
    return accept_range(scope, PLAIT_E_ARGUMENT, "vocabulary", (double)o->vocabulary, 1,
                        PLAIT_MAX_VOCABULARY) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "end_token", (double)o->end_token, 0,
                        (double)o->vocabulary - 1) &&
           accept_range(scope, PLAIT_E_EMBED_DIM, "width", (double)o->width, 1, MAX_WIDTH) &&
           accept_heads(scope, text_heads(o), o->width);
}

plait_tensor plait_text_encoder(plait_scope scope, plait_tensor ids, plait_dtype dtype,
                                const plait_text_encoder_options *options)
{
    plait_text_encoder_options o = *PLAIT_TEXT_ENCODER();
    if (!accept_options(scope, &o, options) || !accept_rank(scope, "ids", ids, 2, 2) ||
        !accept_indices(scope, "ids", ids) || !accept_float_type(scope, "dtype", dtype) ||
        !accept_sizes(scope, &o))
        return poisoned(scope);
    const plait_tensor one = plait_scalar(scope.graph, dtype, 1);
    const plait_tensor x =
        plait_transformer(scope, embed(scope, ids, one, &o), o.depth, text_heads(&o),
                          PLAIT_TRANSFORMER_BLOCK(.epsilon = EPSILON, .activation = o.activation,
                                                  .scores = PLAIT_ATTENTION(.causal = true)));
    const plait_tensor end = plait_argmax(plait_cast(is_end(ids, &o), PLAIT_I32), TOKEN_AXIS);
    const plait_tensor features = plait_flatten(pick_tokens(x, end));
    return plait_where(is_sound(ids, end, &o), features, plait_like(features, NAN));
}
