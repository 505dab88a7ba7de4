/* Folds a scale for each channel into the weights of the product before it, where neither changes
 * from step to step. That is all that BatchNorm is at inference: the new weights and the one shift
 * that is left are computed by the plan's setup. */
#include "fusion/passes.h"

typedef struct {
    bool settled;  /* it depends on no input, and on no state that the step assigns */
    uint8_t users; /* no more than 2 are counted */
    node_id image;
    /* The product beneath it, if only reshapes and settled shifts of its channels lie between. */
    node_id product;
} facts;

typedef struct {
    const plait_graph *from;
    facts *at;
} folder;

static int channel_axis(const node *product)
{
    return product->kind == NODE_CONV ? 1 : product->rank - 1;
}

/* If a map's operand is a settled value for each of the product's channels, those values. */
static node_id channel_values(const folder *f, node_id operand, node_id product)
{
    const node *n = graph_node(f->from, operand), *p = graph_node(f->from, product);
    if (!f->at[operand].settled || n->kind != NODE_EXPAND)
        return 0;
    const node *values = graph_node(f->from, n->in[0]);
    const int64_t channels = p->dims[channel_axis(p)];
    for (int axis = 0; axis < n->rank && node_elements(values) == channels; axis++)
        if (values->dims[axis] == channels &&
            node_span(n, axis + 1, n->rank) == node_span(p, channel_axis(p) + 1, p->rank))
            return n->in[0];
    return 0;
}

/* The product that a node's first operand leads to, if nothing else uses what lies between. */
static node_id product_below(const folder *f, const node *n)
{
    return f->at[n->in[0]].users == 1 ? f->at[n->in[0]].product : 0;
}

static bool is_map_by_channel(const folder *f, const node *n, scalar_op op)
{
    return n->kind == NODE_MAP && n->op == op && product_below(f, n) &&
           channel_values(f, n->in[1], product_below(f, n));
}

static void find_facts(const folder *f, node_id id, const bool *assigned)
{
    const node *n = graph_node(f->from, id);
    facts *own = &f->at[id];
    own->settled = n->kind != NODE_INPUT && !node_is_external(n) &&
                   !(n->kind == NODE_STATE && assigned[n->entry]);
    for (int i = 0; i < NODE_OPERANDS && n->in[i]; i++)
        own->settled &= f->at[n->in[i]].settled;
    if ((n->kind == NODE_CONV || (n->kind == NODE_MATMUL && n->rank == 2)) &&
        f->at[n->in[1]].settled)
        own->product = id;
    else if (n->kind == NODE_RESHAPE || is_map_by_channel(f, n, OP_ADD) ||
             is_map_by_channel(f, n, OP_SUB))
        own->product = product_below(f, n);
}

static plait_tensor image_of(const folder *f, plait_graph *to, node_id id)
{
    return (plait_tensor){to, f->at[id].image};
}

static plait_tensor vector_of(const folder *f, plait_graph *to, const node *map, int operand)
{
    const node_id values = channel_values(f, map->in[operand], product_below(f, map));
    return plait_reshape(image_of(f, to, values), PLAIT_SHAPE(-1));
}

/* Lines a vector up with one axis of a tensor. */
static plait_tensor along(plait_tensor vector, const node *n, int axis)
{
    plait_shape shape = {.rank = n->rank - axis};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i ? 1 : -1;
    return plait_reshape(vector, shape);
}

/* A convolution's weights are stored in another order anyway. */
static plait_tensor scaled_product(const folder *f, const node *product, plait_tensor scale)
{
    plait_tensor x[NODE_OPERANDS] = {image_of(f, scale.graph, product->in[0]),
                                     image_of(f, scale.graph, product->in[1])};
    x[1] = product->kind == NODE_CONV ? plait_mul(x[1], along(scale, product, 0))
                                      : in_memory(plait_mul(x[1], scale));
    return graph_keep(scale.graph, product, x);
}

/* `old` is x * scale or x * scale + bias. */
static plait_tensor folded(const folder *f, plait_graph *to, const node *old)
{
    const node *product = graph_node(f->from, product_below(f, old));
    const plait_tensor scale = vector_of(f, to, old, 1);
    plait_tensor shift = old->op == OP_FMA ? vector_of(f, to, old, 2) : plait_like(scale, 0);
    for (const node *n = old; (n = graph_node(f->from, n->in[0])) != product;)
        if (n->kind == NODE_MAP)
            shift = plait_fma(vector_of(f, to, n, 1), n->op == OP_SUB ? plait_neg(scale) : scale,
                              shift);
    const plait_tensor y = scaled_product(f, product, scale);
    return plait_reshape(plait_add(y, along(shift, product, channel_axis(product))),
                         node_shape(old));
}

static plait_tensor fold(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    const folder *f = context;
    const bool folds =
        is_map_by_channel(f, old, OP_MUL) ||
        (is_map_by_channel(f, old, OP_FMA) && channel_values(f, old->in[2], product_below(f, old)));
    const plait_tensor result = folds ? folded(f, to, old) : graph_keep(to, old, x);
    f->at[node_number(f->from, old)].image = result.id;
    return result;
}

plait_graph *fold_scales(arena *scratch, const plait_graph *g, const kernel_target *target)
{
    (void)target;
    folder f = {g, ARENA_NEW(scratch, facts, g->nodes.count)};
    bool *assigned = ARENA_NEW(scratch, bool, g->states.count);
    for (const node *n = g->nodes.at; n < g->nodes.at + g->nodes.count; n++) {
        if (n->kind == NODE_ASSIGN)
            assigned[n->entry] = true;
        for (int i = 0; i < NODE_OPERANDS; i++)
            f.at[n->in[i]].users += f.at[n->in[i]].users < 2;
    }
    for (node_id id = 1; id < g->nodes.count; id++)
        find_facts(&f, id, assigned);
    return graph_rewrite(g, fold, &f);
}
