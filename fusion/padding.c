/* A tensor that is stored with padding round it need not be stored again without. Its other users
 * read it from inside the padding, unless they can compute it as cheaply. */
#include "fusion/passes.h"

enum { MOST_VIEWS = 8 };
static const node_id SEVERAL = UINT32_MAX;

typedef struct {
    node_id source; /* the one tensor that it is a map of, 0 if there is none, or SEVERAL */
    node_id frame;  /* a copy of it with padding */
    node_id image;  /* of such a copy, once that is made */
} facts;

typedef struct {
    const plait_graph *from;
    facts *at;
} framer;

static void find_facts(const framer *f, node_id id)
{
    const node *n = graph_node(f->from, id);
    node_id *source = &f->at[id].source;
    *source = n->kind == NODE_MAP || n->kind == NODE_EXPAND || n->kind == NODE_CONSTANT ? 0 : id;
    if (n->kind == NODE_RESHAPE)
        *source = f->at[n->in[0]].source;
    for (int i = 0; n->kind == NODE_MAP && i < NODE_OPERANDS; i++) {
        const node_id other = f->at[n->in[i]].source;
        if (other)
            *source = !*source || *source == other ? other : SEVERAL;
    }
    if (n->kind != NODE_COPY || graph_node(f->from, n->in[0])->kind != NODE_PAD)
        return;
    n = graph_node(f->from, n->in[0]);
    for (int views = 0; views < MOST_VIEWS && (n->kind == NODE_PAD || n->kind == NODE_RESHAPE);
         views++)
        n = graph_node(f->from, n->in[0]);
    facts *inside = &f->at[node_number(f->from, n)];
    if (n->kind == NODE_MAP && inside->source == SEVERAL && !inside->frame)
        inside->frame = id;
}

/* `view` and the views beneath it, of `x` in place of the map that they end at. */
static plait_tensor wrapped(const framer *f, const node *view, plait_tensor x)
{
    if (view->kind == NODE_MAP)
        return x;
    return build_view(view, wrapped(f, graph_node(f->from, view->in[0]), x));
}

static plait_tensor unwrapped(const framer *f, const node *view, plait_tensor x)
{
    for (const node *inner; view->kind != NODE_MAP; view = inner) {
        inner = graph_node(f->from, view->in[0]);
        x = view->kind == NODE_RESHAPE
                ? plait_reshape(x, node_shape(inner))
                : build_slice(x, (int)view->axis, view->start, inner->dims[view->axis], 1);
    }
    return x;
}

static plait_tensor share(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    const framer *f = context;
    const facts *own = &f->at[node_number(f->from, old)];
    if (own->image)
        return (plait_tensor){to, own->image};
    const plait_tensor kept = graph_keep(to, old, x);
    if (!own->frame)
        return kept;
    const node *padded = graph_node(f->from, graph_node(f->from, own->frame)->in[0]);
    const plait_tensor frame = in_memory(wrapped(f, padded, kept));
    f->at[own->frame].image = frame.id;
    return unwrapped(f, padded, frame);
}

plait_graph *share_padding(arena *scratch, const plait_graph *g, const kernel_target *target)
{
    (void)target;
    framer f = {g, ARENA_NEW(scratch, facts, g->nodes.count)};
    for (node_id id = 1; id < g->nodes.count; id++)
        find_facts(&f, id);
    return graph_rewrite(g, share, &f);
}
