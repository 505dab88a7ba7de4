/* Applies the graph's precision. Where values are rounded depends on the graph alone, so every
 * back end rounds at the same points, however it fuses. */
#include "fusion/passes.h"

/* ---- f64 ---- */

static plait_tensor in_f64(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    const plait_graph *from = context;
    node wide = *old;
    wide.dtype = old->dtype == PLAIT_F32 ? PLAIT_F64 : old->dtype;
    if (node_is_result(old) || old->kind == NODE_LIST) {
        const plait_tensor declared = plait_cast(x[0], graph_node(from, old->in[0])->dtype);
        return graph_keep(to, old, (plait_tensor[]){declared, x[1], x[2]});
    }
    if (node_is_stored_leaf(old) || old->kind == NODE_HOST)
        return plait_cast(graph_keep(to, old, x), wide.dtype);
    return node_is_cast(old) ? plait_cast(x[0], wide.dtype) : graph_keep(to, &wide, x);
}

/* ---- Which values are rounded ---- */

enum { MOST_VIEWS = 16 };

typedef struct {
    uint8_t users;   /* no more than 2 are counted */
    bool activation; /* it is computed from some product */
    bool learned;    /* it is computed from some state of floats */
    bool scored;     /* it is a map of attention's scores */
    bool exact;      /* it flows elementwise into a state or an output */
    bool operand;    /* a product or a pooling reads it, perhaps through views */
    bool feeds[2];   /* it leads to a product of the forward pass, or of the backward pass */
    node_id product; /* the one that it is the result of, but for a reshape or a bias */
    bool continued;  /* its only user has that product too */
    node_id unrounded;
} facts;

typedef struct {
    const plait_graph *from;
    plait_dtype dtype;
    plait_dtype factors; /* of products: the same, or f32 again for the reference */
    facts *at;
} rounder;

static bool multiplies(const node *n)
{
    return n->dtype == PLAIT_F32 && node_contracts(n);
}

/* An attention rounds its weights itself, once it has made them. */
static bool is_factor(const node *n, int operand)
{
    return multiplies(n) && operand < 2 && (n->kind != NODE_ATTENTION || operand == 1);
}

/* Rounding beneath a view lets all of a tensor's views share one copy. A small part, such as the
 * class tokens, is better rounded by itself. */
static bool shows_most(const plait_graph *g, const node *n)
{
    return node_is_view(n) && 4 * node_elements(n) >= node_elements(graph_node(g, n->in[0]));
}

static void find_uses(const rounder *r, node_id id)
{
    const node *n = graph_node(r->from, id);
    const facts *own = &r->at[id];
    for (int i = 0; i < NODE_OPERANDS && n->in[i]; i++) {
        facts *used = &r->at[n->in[i]];
        used->users += used->users < 2 && n->kind != NODE_LSE;
        used->exact |=
            node_is_result(n) || (own->exact && (n->kind == NODE_MAP || node_is_view(n)));
        used->operand |=
            is_factor(n, i) || n->kind == NODE_WINDOW || (own->operand && shows_most(r->from, n));
        for (int backward = 0; backward < 2; backward++)
            used->feeds[backward] |=
                own->feeds[backward] || (multiplies(n) && n->backward == backward);
    }
}

/* A mask of -1e9 is none, and f16 could not hold its sum. */
static bool adds_bias(const rounder *r, const node *n)
{
    return n->kind == NODE_MAP && n->op == OP_ADD && r->at[n->in[1]].learned &&
           graph_node(r->from, n->in[1])->kind == NODE_EXPAND;
}

static void find_origins(const rounder *r, node_id id)
{
    const node *n = graph_node(r->from, id);
    facts *own = &r->at[id], *first = &r->at[n->in[0]];
    own->activation = multiplies(n);
    own->learned = n->kind == NODE_STATE && is_float(n->dtype);
    own->scored = n->kind == NODE_SCORES;
    for (int i = 0; i < NODE_OPERANDS; i++) {
        own->activation |= r->at[n->in[i]].activation;
        own->learned |= r->at[n->in[i]].learned;
        own->scored |= r->at[n->in[i]].scored && (n->kind == NODE_MAP || node_is_view(n));
    }
    if (multiplies(n))
        own->product = id;
    else if (first->users == 1 && (n->kind == NODE_RESHAPE || adds_bias(r, n)))
        own->product = first->product;
    first->continued |= own->product && own->product != id;
}

/* The last results of each pass stay f32: logits, embeddings and the weights' gradients. */
static bool is_inner_result(const rounder *r, const facts *own)
{
    return own->product && !own->continued &&
           own->feeds[graph_node(r->from, own->product)->backward];
}

/* ---- Rounding ---- */

static bool is_rounded(const rounder *r, plait_tensor x)
{
    return node_widens(x.graph, node_of(x)) && plait_dtype_of(operand_of(x, 0)) == r->dtype;
}

static plait_tensor narrowed(const rounder *r, plait_tensor x, int views)
{
    if (is_rounded(r, x))
        return operand_of(x, 0);
    if (views && shows_most(x.graph, node_of(x)))
        return build_view(node_of(x), narrowed(r, operand_of(x, 0), views - 1));
    return plait_cast(x, r->dtype);
}

/* Whether it only moves rounded values and zeros about, which can be done in the narrow type. */
static bool only_selects(const rounder *r, const node *old, const plait_tensor *x)
{
    const bool chooses = old->kind == NODE_MAP && old->op == OP_WHERE;
    bool rounded = false;
    for (int i = chooses; i < NODE_OPERANDS && old->in[i]; i++) {
        const node *n = node_of(x[i]);
        if (!is_rounded(r, x[i]) && (n->kind != NODE_CONSTANT || n->value.real != 0))
            return false;
        rounded |= is_rounded(r, x[i]);
    }
    return rounded && (chooses || node_is_view(old) || old->kind == NODE_CONCAT);
}

static plait_tensor with_narrow_operands(const rounder *r, plait_graph *to, const node *old,
                                         const plait_tensor *x)
{
    const bool selects = only_selects(r, old, x);
    plait_tensor operands[] = {x[0], x[1], x[2]};
    for (int i = 0; i < NODE_OPERANDS && old->in[i]; i++)
        if (is_factor(old, i))
            operands[i] = plait_cast(narrowed(r, x[i], MOST_VIEWS), r->factors);
        else if (selects && plait_dtype_of(x[i]) == PLAIT_F32)
            operands[i] = narrowed(r, x[i], MOST_VIEWS);
    if (old->kind == NODE_LSE)
        operands[1].id = r->at[old->in[1]].unrounded;
    node n = *old;
    n.dtype = selects ? (uint8_t)r->dtype : n.dtype;
    const plait_tensor result = graph_keep(to, &n, operands);
    return selects ? plait_cast(result, PLAIT_F32) : result;
}

/* An activation that is rounded for a product is rounded for all its users, so that it is stored
 * once. So is the sum of two rounded ones, as in a residual network's backward pass. */
static plait_tensor in_narrow(plait_graph *to, const node *old, const plait_tensor *x,
                              void *context)
{
    const rounder *r = context;
    facts *own = &r->at[node_number(r->from, old)];
    const plait_tensor y = with_narrow_operands(r, to, old, x);
    own->unrounded = y.id;
    if (old->dtype != PLAIT_F32 || !own->activation || own->scored || own->exact)
        return y;
    const bool joins =
        old->kind == NODE_MAP && old->op == OP_ADD && is_rounded(r, x[0]) && is_rounded(r, x[1]);
    if (joins || is_inner_result(r, own) || (own->operand && !node_is_view(old)))
        return plait_cast(narrowed(r, y, MOST_VIEWS), PLAIT_F32);
    return y;
}

/* ---- The pass ---- */

plait_precision precision_for(const plait_graph *g, const kernel_target *target)
{
    enum { FIRST_WITH_BF16 = 80 };
    if (g->precision != PLAIT_PRECISION_AUTO)
        return g->precision;
    return target && target->sm >= FIRST_WITH_BF16 ? PLAIT_PRECISION_BF16 : PLAIT_PRECISION_F32;
}

plait_graph *apply_precision(arena *scratch, const plait_graph *g, const kernel_target *target)
{
    static const plait_dtype types[PLAIT_PRECISION_AUTO] = {
        [PLAIT_PRECISION_TF32] = PLAIT_TF32,
        [PLAIT_PRECISION_BF16] = PLAIT_BF16,
        [PLAIT_PRECISION_F16] = PLAIT_F16,
    };
    const plait_precision precision = precision_for(g, target);
    if (precision == PLAIT_PRECISION_F64)
        return graph_rewrite(g, in_f64, (void *)g);
    rounder r = {g, types[precision], target ? types[precision] : PLAIT_F32,
                 ARENA_NEW(scratch, facts, g->nodes.count)};
    for (node_id id = g->nodes.count - 1; id; id--)
        find_uses(&r, id);
    for (node_id id = 1; id < g->nodes.count; id++)
        find_origins(&r, id);
    return graph_rewrite(g, in_narrow, &r);
}
