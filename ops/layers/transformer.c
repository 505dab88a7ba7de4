/* Multi-head attention, the MLP, and the pre-norm block that joins them. */
#include "ops/layers/transformer.h"

#include <inttypes.h>

#include "ops/layers/checks.h"

enum { QUERIES, KEYS, VALUES, PARTS }; /* in the order of the rows of "qkv" */
enum { TOKEN_AXIS = -2, MAX_TOKENS_RANK = PLAIT_MAX_AXES - 2 };

static const double MAX_MLP_RATIO = 1024;

/* ---- Attention ---- */

/* The parts `first` to `last` of the layer "qkv", side by side. */
static plait_tensor project(plait_scope parent, plait_tensor x, int first, int last,
                            const plait_multi_head_options *o)
{
    const plait_scope scope = plait_scope_child(parent, "qkv");
    const int64_t width = plait_dim(x, -1), start = first * width, stop = (last + 1) * width;
    const plait_tensor all =
        plait_linear(scope, x, PARTS * width, PLAIT_LINEAR(.bias = o->qkv_bias, .fill = o->fill));
    if (first == QUERIES && last == VALUES)
        return all;

    const plait_dtype dtype = plait_dtype_of(x);
    const plait_tensor weight =
        plait_state(scope, "weight", dtype, PLAIT_SHAPE(PARTS * width, width), NULL);
    plait_tensor y = plait_matmul(plait_reshape(x, PLAIT_SHAPE(-1, width)),
                                  plait_transpose(plait_slice(weight, 0, start, stop, 1)));
    if (o->qkv_bias) {
        const plait_tensor bias =
            plait_state(scope, "bias", dtype, PLAIT_SHAPE(PARTS * width), NULL);
        y = plait_add(y, plait_slice(bias, 0, start, stop, 1));
    }
    return plait_reshape(y, with_last_dim(x, stop - start));
}

/* Swaps the axes of tokens and heads, which come before the last. */
static plait_tensor swap_heads(plait_tensor x)
{
    plait_axes order = {.rank = rank_of(x)};
    for (int axis = 0; axis < order.rank; axis++)
        order.dims[axis] = axis + (axis == order.rank - 3) - (axis == order.rank - 2);
    return plait_permute(x, order);
}

/* Number `part` of the runs of `width` in [..., T, parts * width], as [..., heads, T, the rest]. */
static plait_tensor split_heads(plait_tensor packed, int part, int64_t width, int heads)
{
    plait_shape shape = with_last_dim(packed, heads);
    shape.dims[shape.rank++] = width / heads;
    const plait_tensor x = plait_slice(packed, -1, part * width, (part + 1) * width, 1);
    return swap_heads(plait_reshape(x, shape));
}

/* One product gives all the neighbouring parts that have the same source. */
static void project_parts(plait_scope scope, const plait_tensor *sources, int heads,
                          const plait_multi_head_options *o, plait_tensor *parts)
{
    const int64_t width = plait_dim(sources[QUERIES], -1);
    for (int first = QUERIES, last = first; first < PARTS; first = ++last) {
        while (last < VALUES && sources[last + 1].id == sources[first].id)
            last++;
        const plait_tensor packed = project(scope, sources[first], first, last, o);
        for (int part = first; part <= last; part++)
            parts[part] = plait_label(split_heads(packed, part - first, width, heads), scope);
    }
}

static plait_tensor placed(plait_tensor x, plait_tensor positions)
{
    return is_given(positions) ? plait_add(x, plait_broadcast(positions, plait_shape_of(x))) : x;
}

bool accept_heads(plait_scope scope, int heads, int64_t width)
{
    return accept_at_least(scope, PLAIT_E_HEAD_COUNT, "heads", heads, 1) &&
           (width % heads == 0 ||
            REFUSE(scope, PLAIT_E_HEAD_SPLIT, "heads is %d, but must divide the width, %" PRId64,
                   heads, width));
}

static bool accept_memory(plait_scope scope, plait_tensor memory, plait_tensor x)
{
    return accept_floats(scope, "memory", memory, rank_of(x), rank_of(x)) &&
           (plait_dim(memory, -1) == plait_dim(x, -1) ||
            REFUSE(scope, PLAIT_E_SHAPE,
                   "memory has the width %" PRId64 ", but must have the input's, %" PRId64,
                   plait_dim(memory, -1), plait_dim(x, -1)));
}

/* Adds the padding of `keys` to the mask. */
static bool hide_padding(plait_scope scope, plait_tensor present, plait_tensor keys,
                         plait_attention_options *scores)
{
    if (!accept_token_flags(scope, "present", present, keys))
        return false;
    const plait_tensor mask = new_axis(new_axis(present, -2), -2);
    scores->mask = is_given(scores->mask) ? plait_and(scores->mask, mask) : mask;
    return true;
}

plait_tensor plait_multi_head(plait_scope scope, plait_tensor x, int heads,
                              const plait_multi_head_options *options)
{
    plait_multi_head_options o = *PLAIT_MULTI_HEAD();
    plait_attention_options scores = *PLAIT_ATTENTION();
    if (!accept_options(scope, &o, options) || !accept_options(scope, &scores, o.scores) ||
        !accept_floats(scope, "the input", x, 2, MAX_TOKENS_RANK) ||
        !accept_heads(scope, heads, plait_dim(x, -1)))
        return poisoned(scope);
    const bool cross = is_given(o.memory);
    const plait_tensor source = cross ? o.memory : x;
    if (!accept_memory(scope, source, x) ||
        (is_given(o.present) && !hide_padding(scope, o.present, source, &scores)))
        return poisoned(scope);
    if (!cross && is_given(o.memory_positions))
        return plait_refuse(scope, PLAIT_E_ARGUMENT, "memory_positions needs a memory");

    const plait_tensor sources[PARTS] = {
        placed(x, o.positions), placed(source, cross ? o.memory_positions : o.positions), source};
    plait_tensor parts[PARTS];
    project_parts(scope, sources, heads, &o, parts);
    const plait_tensor mixed = plait_attention(parts[QUERIES], parts[KEYS], parts[VALUES], &scores);
    return plait_linear(plait_scope_child(scope, "proj"),
                        plait_reshape(swap_heads(mixed), plait_shape_of(x)), plait_dim(x, -1),
                        PLAIT_LINEAR(.fill = o.fill));
}

/* ---- The MLP ---- */

plait_tensor plait_mlp(plait_scope scope, plait_tensor x, int64_t hidden,
                       const plait_mlp_options *options)
{
    plait_mlp_options o = *PLAIT_MLP();
    if (!accept_options(scope, &o, options) ||
        !accept_floats(scope, "the input", x, 1, PLAIT_MAX_AXES) ||
        !accept_at_least(scope, PLAIT_E_FEATURE_DIM, "the hidden width", (double)hidden, 1))
        return poisoned(scope);
    const plait_linear_options *linear = PLAIT_LINEAR(.fill = o.fill);
    const plait_tensor h = plait_linear(plait_scope_child(scope, "fc1"), x, hidden, linear);
    return plait_linear(plait_scope_child(scope, "fc2"), plait_activate(h, o.activation),
                        plait_dim(x, -1), linear);
}

/* ---- The block ---- */

static plait_tensor block_norm(const transformer_block *b, int number, plait_tensor x)
{
    return plait_layer_norm(numbered_scope(b->scope, "norm", number), x,
                            PLAIT_LAYER_NORM(.epsilon = b->options.epsilon));
}

static plait_tensor add_branch(const transformer_block *b, int number, plait_tensor x,
                               plait_tensor branch)
{
    if (b->options.layer_scale != 0) {
        const plait_tensor gain =
            plait_state(numbered_scope(b->scope, "ls", number), "gamma", plait_dtype_of(x),
                        PLAIT_SHAPE(plait_dim(x, -1)),
                        PLAIT_STATE(.value = b->options.layer_scale, .parameter = true));
        branch = plait_mul(branch, gain);
    }
    return plait_add(x, plait_mul(branch, b->survival[number - 1]));
}

/* The rows of a bias or a mask, if it has any, that belong to some of the queries. */
static plait_tensor query_rows(plait_tensor x, int64_t start, int64_t stop)
{
    const bool varies = is_given(x) && rank_of(x) >= 2 && plait_dim(x, TOKEN_AXIS) > 1;
    return varies ? plait_slice(x, TOKEN_AXIS, start, stop, 1) : x;
}

static plait_tensor attend(const transformer_block *b, int64_t start, int64_t stop)
{
    plait_attention_options scores = *PLAIT_ATTENTION();
    if (!accept_options(b->scope, &scores, b->options.scores))
        return poisoned(b->scope);
    plait_multi_head_options o =
        *PLAIT_MULTI_HEAD(.qkv_bias = b->options.qkv_bias, .fill = b->options.fill,
                          .present = b->options.present, .scores = &scores);
    if (stop - start < plait_dim(b->x, TOKEN_AXIS)) {
        o.memory = b->normed;
        scores.bias = query_rows(scores.bias, start, stop);
        scores.mask = query_rows(scores.mask, start, stop);
    }
    return plait_multi_head(plait_scope_child(b->scope, "attn"),
                            plait_slice(b->normed, TOKEN_AXIS, start, stop, 1), b->heads, &o);
}

transformer_block block_prepare(plait_scope scope, plait_tensor x, int heads,
                                const plait_transformer_block_options *options)
{
    transformer_block b = {.scope = scope, .x = x, .heads = heads, .options = *options};
    const plait_tensor ones = plait_broadcast(plait_like(x, 1), PLAIT_SHAPE(plait_dim(x, 0), 1, 1));
    for (int i = 0; i < 2; i++)
        b.survival[i] =
            plait_drop_path(numbered_scope(scope, "drop_path", i + 1), ones, options->drop_path);
    b.normed = block_norm(&b, 1, x);
    return b;
}

plait_tensor block_results(const transformer_block *b, int64_t start, int64_t stop)
{
    const plait_tensor x =
        add_branch(b, 1, plait_slice(b->x, TOKEN_AXIS, start, stop, 1), attend(b, start, stop));
    const int64_t hidden = (int64_t)(b->options.mlp_ratio * (double)plait_dim(x, -1));
    return add_branch(
        b, 2, x,
        plait_mlp(plait_scope_child(b->scope, "mlp"), block_norm(b, 2, x), hidden,
                  PLAIT_MLP(.fill = b->options.fill, .activation = b->options.activation)));
}

plait_tensor plait_transformer_block(plait_scope scope, plait_tensor x, int heads,
                                     const plait_transformer_block_options *options)
{
    plait_transformer_block_options o = *PLAIT_TRANSFORMER_BLOCK();
    if (!accept_options(scope, &o, options) || !accept_floats(scope, "the input", x, 3, 3))
        return poisoned(scope);
    const int64_t tokens = plait_dim(x, TOKEN_AXIS);
    if (!accept_range(scope, PLAIT_E_ARGUMENT, "mlp_ratio", o.mlp_ratio, 0, MAX_MLP_RATIO) ||
        !accept_drop_rate(scope, "drop_path", o.drop_path) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "layer_scale", o.layer_scale, 0) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "results", (double)o.results, 0, (double)tokens))
        return poisoned(scope);
    const transformer_block block = block_prepare(scope, x, heads, &o);
    return block_results(&block, 0, o.results ? o.results : tokens);
}

plait_tensor transformer_stack(plait_scope scope, plait_tensor x, int depth, int heads,
                               const plait_transformer_block_options *options, plait_tensor *blocks)
{
    plait_transformer_block_options last = *PLAIT_TRANSFORMER_BLOCK();
    if (!accept_options(scope, &last, options) ||
        !accept_range(scope, PLAIT_E_ARGUMENT, "depth", depth, 1, PLAIT_MAX_DEPTH) ||
        !accept_drop_rate(scope, "drop_path", last.drop_path))
        return poisoned(scope);
    for (int number = 0; number < depth; number++) {
        plait_transformer_block_options o = last;
        o.drop_path = number ? last.drop_path * ((double)number / (depth - 1)) : 0;
        o.results = number == depth - 1 ? last.results : 0;
        x = blocks[number] = plait_transformer_block(
            numbered_scope(plait_scope_child(scope, "blocks"), "", number), x, heads, &o);
    }
    return plait_layer_norm(plait_scope_child(scope, "norm"), x,
                            PLAIT_LAYER_NORM(.epsilon = last.epsilon));
}

plait_tensor plait_transformer(plait_scope scope, plait_tensor x, int depth, int heads,
                               const plait_transformer_block_options *options)
{
    plait_tensor blocks[PLAIT_MAX_DEPTH];
    return transformer_stack(scope, x, depth, heads, options, blocks);
}
