/* DETR's encoder, decoder and heads. */
#include <inttypes.h>

#include "ops/augment/images.h"
#include "ops/detr/cells.h"
#include "ops/layers/checks.h"
#include "ops/layers/images.h"
#include "ops/layers/transformer.h"

/* ---- Layers ---- */

/* A layer under way. Each branch reads branch_input, and ends in add_branch. */
typedef struct {
    plait_scope scope;
    const plait_detr_options *o;
    plait_tensor x;
    int branch; /* the present one's number, from 1 */
} layer;

static layer begin_layer(plait_scope stack, int number, plait_tensor x, const plait_detr_options *o)
{
    return (layer){numbered_scope(plait_scope_child(stack, "layers"), "", number), o, x, 1};
}

static plait_tensor branch_norm(const layer *l, plait_tensor x)
{
    return plait_layer_norm(numbered_scope(l->scope, "norm", l->branch), x, NULL);
}

static plait_tensor branch_input(const layer *l)
{
    return l->o->pre_norm ? branch_norm(l, l->x) : l->x;
}

static void add_branch(layer *l, plait_tensor y)
{
    const plait_scope dropout = numbered_scope(l->scope, "dropout", l->branch);
    const plait_tensor sum = plait_add(l->x, plait_dropout(dropout, y, l->o->dropout));
    l->x = l->o->pre_norm ? sum : branch_norm(l, sum);
    l->branch++;
}

#define ATTENTION(...) PLAIT_MULTI_HEAD(.fill = PLAIT_FILL_XAVIER, __VA_ARGS__)

static void add_attention(layer *l, const char *name, const plait_multi_head_options *options)
{
    add_branch(l, plait_multi_head(plait_scope_child(l->scope, name), branch_input(l), l->o->heads,
                                   options));
}

static plait_tensor end_layer(layer *l)
{
    add_branch(
        l, plait_mlp(plait_scope_child(l->scope, "mlp"), branch_input(l), l->o->hidden,
                     PLAIT_MLP(.fill = PLAIT_FILL_XAVIER, .activation = PLAIT_ACTIVATION_RELU)));
    return l->x;
}

static plait_tensor final_norm(plait_scope stack, plait_tensor x)
{
    return plait_layer_norm(plait_scope_child(stack, "norm"), x, NULL);
}

/* ---- The network ---- */

/* [N, T, width]. The padding is cleared, since a weight of 0 would not hide a NaN in it. */
static plait_tensor embed(plait_scope scope, plait_tensor map, plait_tensor present, int64_t width)
{
    const int64_t count = plait_dim(map, 0);
    if (is_given(present)) {
        const plait_shape cells = PLAIT_SHAPE(count, 1, plait_dim(map, 2), plait_dim(map, 3));
        map = plait_where(plait_reshape(present, cells), map, plait_like(map, 0));
    }
    const plait_tensor narrow =
        plait_convolution(scope, map, width, PLAIT_CONVOLUTION(.kernel = 1));
    return plait_reshape(channels_last(narrow), PLAIT_SHAPE(count, -1, width));
}

static plait_tensor encode(plait_scope scope, plait_tensor x, const cell_places *cells,
                           const plait_detr_options *o)
{
    for (int number = 0; number < o->encoder_depth; number++) {
        layer l = begin_layer(scope, number, x, o);
        add_attention(&l, "attn",
                      ATTENTION(.positions = cells->positions, .present = cells->present));
        x = end_layer(&l);
    }
    return o->pre_norm ? final_norm(scope, x) : x;
}

/* [L, N, Q, width] */
static plait_tensor decode(plait_scope scope, plait_tensor queries, plait_tensor memory,
                           const cell_places *cells, const plait_detr_options *o)
{
    const plait_shape shape = PLAIT_SHAPE(plait_dim(memory, 0), o->queries, o->width);
    plait_tensor x = plait_broadcast(plait_like(memory, 0), shape), results = {0};
    for (int number = 0; number < o->decoder_depth; number++) {
        layer l = begin_layer(scope, number, x, o);
        add_attention(&l, "attn", ATTENTION(.positions = queries));
        add_attention(&l, "cross_attn",
                      ATTENTION(.positions = queries, .memory = memory,
                                .memory_positions = cells->positions, .present = cells->present));
        x = end_layer(&l);
        const plait_tensor result = new_axis(x, 0);
        results = o->auxiliary && number ? plait_concat(results, result, 0) : result;
    }
    return final_norm(scope, results);
}

static plait_tensor box_head(plait_scope scope, plait_tensor x)
{
    for (int number = 1; number <= 2; number++)
        x = plait_relu(
            plait_linear(numbered_scope(scope, "fc", number), x, plait_dim(x, -1), NULL));
    return plait_sigmoid(plait_linear(plait_scope_child(scope, "fc3"), x, 4, NULL));
}

/* ---- Checks ---- */

static bool accept_settings(plait_scope scope, int64_t classes, const plait_detr_options *o)
{
    if (o->width < 1 || o->width % 4 != 0)
        return REFUSE(scope, PLAIT_E_EMBED_DIM,
                      "width is %lld, but sine positions need a positive multiple of 4",
                      (long long)o->width);
    return accept_range(scope, PLAIT_E_CLASSES, "classes", (double)classes, 1, PLAIT_MAX_CLASSES) &&
           accept_range(scope, PLAIT_E_EMBED_DIM, "width", (double)o->width, 4, INT32_MAX) &&
           accept_heads(scope, o->heads, o->width) &&
           accept_at_least(scope, PLAIT_E_FEATURE_DIM, "hidden", (double)o->hidden, 1) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "encoder_depth", o->encoder_depth, 0,
                        PLAIT_MAX_DEPTH) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "decoder_depth", o->decoder_depth, 1,
                        PLAIT_MAX_DEPTH) &&
           accept_range(scope, PLAIT_E_ARGUMENT, "queries", (double)o->queries, 1,
                        PLAIT_MAX_SORTED) &&
           accept_drop_rate(scope, "dropout", o->dropout);
}

static bool accept_inputs(plait_scope scope, plait_tensor images, plait_tensor map,
                          plait_tensor sizes)
{
    if (!accept_rank(scope, "images", images, 4, 4) || !accept_floats(scope, "the map", map, 4, 4))
        return false;
    const int64_t count = plait_dim(images, 0);
    if (plait_dim(map, 0) != count)
        return REFUSE(scope, PLAIT_E_SHAPE,
                      "the map has %" PRId64 " samples, but there are %" PRId64 " images",
                      plait_dim(map, 0), count);
    return !is_given(sizes) || accept_table(scope, "sizes", sizes, count, 2);
}

plait_detr_predictions plait_detr(plait_scope scope, plait_tensor images, plait_tensor map,
                                  int64_t classes, const plait_detr_options *options)
{
    plait_detr_options o = *PLAIT_DETR();
    if (!accept_options(scope, &o, options) || !accept_settings(scope, classes, &o) ||
        !accept_inputs(scope, images, map, o.sizes))
        return (plait_detr_predictions){poisoned(scope), poisoned(scope), poisoned(scope)};

    const cell_places cells = place_cells(images, map, o.sizes, o.width);
    const plait_tensor tokens =
        embed(plait_scope_child(scope, "input_projection"), map, cells.present, o.width);
    const plait_tensor memory = encode(plait_scope_child(scope, "encoder"), tokens, &cells, &o);
    const plait_tensor queries =
        normal_parameter(scope, "query_positions", map, PLAIT_SHAPE(o.queries, o.width), 1);
    const plait_tensor x = decode(plait_scope_child(scope, "decoder"), queries, memory, &cells, &o);
    const plait_tensor logits =
        plait_linear(plait_scope_child(scope, "class_head"), x, classes + 1, NULL);
    return (plait_detr_predictions){logits, box_head(plait_scope_child(scope, "box_head"), x),
                                    cells.sizes};
}
