/* Drafts each root's body. A node is evaluated at a place: views move the place, maps compute, and
 * leaves and other roots are loaded. */
#include <math.h>

#include "fusion/passes.h"
#include "fusion/planner.h"
#include "fusion/term.h"

/* An element of a node. Where the guard is false, its coordinates may be out of range and its
 * value does not matter. */
typedef struct {
    node_id node;
    value_id guard;
    index_id at[PLAIT_MAX_AXES];
} place;

typedef struct {
    planner *p;
    piece *piece;
    body body;
    index_pool *pool;
    table known;     /* from places to values */
    node_id *listed; /* for each node, the last root that listed it */
    bool rough;      /* it is making weights that will be rounded for tensor cores */
} drafter;

static value_id evaluate(drafter *d, place at);

static const node *node_at(const drafter *d, node_id id)
{
    return graph_node(d->p->graph, id);
}

/* ---- Coordinates ---- */

/* The row-major position within axes [first, last). */
static index_id flatten(drafter *d, const place *at, int first, int last)
{
    index_id flat = 0;
    for (int axis = first; axis < last; axis++)
        flat = index_add_scaled(d->pool, at->at[axis], flat, node_at(d, at->node)->dims[axis]);
    return flat;
}

static void unflatten(drafter *d, place *at, int first, int last, index_id flat)
{
    const node *n = node_at(d, at->node);
    for (int axis = last - 1; axis >= first; axis--) {
        const bool leading = node_span(n, first, axis) == 1 && n->dims[axis] > 1;
        at->at[axis] = leading ? flat : index_modulo(d->pool, flat, n->dims[axis]);
        flat = leading ? 0 : index_divide(d->pool, flat, n->dims[axis]);
    }
}

static place place_at(drafter *d, node_id id, index_id flat)
{
    place at = {.node = id};
    unflatten(d, &at, 0, node_at(d, id)->rank, flat);
    return at;
}

static place operand_place(const drafter *d, place at, int operand)
{
    at.node = node_at(d, at.node)->in[operand];
    return at;
}

/* Axes are matched in the smallest groups of equal size, so that one which is out of range under a
 * guard spoils no other. */
static place through_reshape(drafter *d, const place *at)
{
    const node *n = node_at(d, at->node), *source = node_at(d, n->in[0]);
    place result = {n->in[0], at->guard, {0}};
    for (int axis = 0, from = 0; axis < n->rank && from < source->rank;) {
        int end = axis + 1, until = from + 1;
        while (node_span(n, axis, end) != node_span(source, from, until))
            ++*(node_span(n, axis, end) < node_span(source, from, until) ? &end : &until);
        unflatten(d, &result, from, until, flatten(d, at, axis, end));
        axis = end;
        from = until;
    }
    return result;
}

static place through_view(drafter *d, const place *at)
{
    const node *n = node_at(d, at->node), *source = node_at(d, n->in[0]);
    place result = operand_place(d, *at, 0);
    const int64_t axis = n->axis;
    switch (n->kind) {
    case NODE_RESHAPE:
        return through_reshape(d, at);
    case NODE_PERMUTE:
        for (int i = 0; i < n->rank; i++)
            result.at[n->order[i]] = at->at[i];
        break;
    case NODE_EXPAND:
        for (int i = 0; i < n->rank; i++)
            result.at[i] = source->dims[i] > 1 ? at->at[i] : 0;
        break;
    case NODE_SLICE:
        result.at[axis] =
            index_add_scaled(d->pool, index_constant(d->pool, n->start), at->at[axis], n->step);
        break;
    default: /* a window */
        result.at[axis] = index_add_scaled(d->pool, at->at[axis + 1], at->at[axis], n->step);
        for (int64_t i = axis + 1; i < n->rank; i++)
            result.at[i] = i + 1 < n->rank ? at->at[i + 1] : 0;
    }
    return result;
}

/* ---- Guards ---- */

static value_id inside(drafter *d, index_id index, int64_t extent)
{
    const index_expr *bounds = index_at(d->pool, index);
    const bool always = index_within(d->pool, index, extent);
    if (always || bounds->high < 0 || bounds->low >= extent)
        return body_integer(&d->body, PLAIT_BOOL, always);
    return body_add(&d->body, (value){VALUE_INSIDE, .dtype = PLAIT_BOOL, .index = index,
                                      .constant.integer = extent});
}

static const value *value_at(const drafter *d, value_id v)
{
    return &d->body.kernel->values.at[v];
}

/* The value at a place that is valid only where `condition` holds; 0 if it never does. */
static value_id evaluate_if(drafter *d, place *at, value_id condition)
{
    if (value_at(d, condition)->kind == VALUE_CONSTANT)
        return value_at(d, condition)->constant.integer ? evaluate(d, *at) : 0;
    at->guard = at->guard ? body_binary(&d->body, OP_AND, at->guard, condition) : condition;
    return evaluate(d, *at);
}

/* x where `condition` holds, else zero. A load under that guard is so already. */
static value_id or_zero(drafter *d, const place *at, value_id x, value_id condition)
{
    if (x && at->guard && value_at(d, x)->kind == VALUE_LOAD && value_at(d, x)->in[0] == at->guard)
        return x;
    const value_id zero = body_integer(&d->body, node_at(d, at->node)->dtype, 0);
    return x ? body_where(&d->body, condition, x, zero) : zero;
}

/* Moves a place to an operand that starts at `start` along `axis`. Says whether it is inside. */
static value_id enter(drafter *d, place *at, int operand, int64_t axis, int64_t start)
{
    *at = operand_place(d, *at, operand);
    const int64_t extent = node_at(d, at->node)->dims[axis];
    const index_id position = index_offset(d->pool, at->at[axis], -start);
    at->at[axis] = extent > 1 ? position : 0;
    return inside(d, position, extent);
}

/* ---- Nodes ---- */

static value_id pad(drafter *d, const node *n, place at)
{
    const value_id within = enter(d, &at, 0, n->axis, n->start);
    const value_id x = evaluate_if(d, &at, within);
    return or_zero(d, &at, x, within);
}

static value_id concat(drafter *d, const node *n, place first)
{
    place second = first;
    const value_id in_first = enter(d, &first, 0, n->axis, 0);
    const value_id in_second = enter(d, &second, 1, n->axis, node_at(d, n->in[0])->dims[n->axis]);
    const value_id a = evaluate_if(d, &first, in_first), b = evaluate_if(d, &second, in_second);
    if (a && b)
        return body_where(&d->body, in_first, a, b);
    return a || b ? a + b : body_integer(&d->body, n->dtype, 0);
}

static value_id gather(drafter *d, const node *n, place at)
{
    body *b = &d->body;
    const int64_t size = node_at(d, n->in[0])->dims[n->axis];
    value_id position = evaluate(d, operand_place(d, at, 1));
    if (size > INT32_MAX)
        position = body_convert(b, OP_CAST, PLAIT_I64, position);
    const plait_dtype dtype = body_dtype(b, position);
    const value_id zero = body_integer(b, dtype, 0);
    const value_id above = body_binary(b, OP_LESS_EQUAL, zero, position);
    const value_id below = body_binary(b, OP_LESS, position, body_integer(b, dtype, size));
    const value_id within = body_binary(b, OP_AND, above, below);

    position = body_where(b, within, position, zero);
    at = operand_place(d, at, 0);
    at.at[n->axis] = value_at(d, position)->kind == VALUE_CONSTANT
                         ? index_constant(d->pool, value_at(d, position)->constant.integer)
                         : index_variable(d->pool, VAR_VALUE + position, size);
    const value_id x = evaluate(d, at);
    return body_where(b, within, x, body_integer(b, n->dtype, 0));
}

/* Such weights cost a GPU several times their product, unless it uses its own exponential. */
static value_id exponential(drafter *d, value_id x)
{
    return d->rough ? body_unary(&d->body, OP_EXP, x)
                    : body_map(&d->body, OP_EXP, body_dtype(&d->body, x), &x);
}

static value_id map(drafter *d, const node *n, place at)
{
    value_id operands[NODE_OPERANDS] = {0};
    for (int i = 0; i < op_table[n->op].arity; i++)
        operands[i] = evaluate(d, operand_place(d, at, i));
    if (n->op == OP_EXP && n->dtype == PLAIT_F32)
        return exponential(d, operands[0]);
    return body_map(&d->body, n->op, n->dtype, operands);
}

/* An operand of a product, in a type that the target multiplies. */
static value_id factor(drafter *d, value_id x)
{
    const plait_dtype dtype = body_dtype(&d->body, x);
    return body_convert(&d->body, OP_CAST, d->p->plan->target.narrow_work ? dtype : widened(dtype),
                        x);
}

/* The place is at some m and k of an attention, in either order. */
static value_id scores(drafter *d, const node *n, place at)
{
    attention_form *form = &d->body.kernel->attention;
    const int down = n->rank - 2, across = n->rank - 1;
    const bool turned =
        index_uses(d->pool, at.at[down], VAR_K) || index_uses(d->pool, at.at[across], VAR_M);
    const int64_t depth = node_at(d, n->in[0])->dims[across];
    place row = operand_place(d, at, 0), column = operand_place(d, at, 1);
    row.at[across] = column.at[down] = index_variable(d->pool, VAR_DEPTH + form->count, depth);
    const value_id left = evaluate(d, turned ? column : row);
    const value_id right = evaluate(d, turned ? row : column);
    form->scores[form->count] = (score_product){depth, factor(d, left), factor(d, right)};
    return body_add(&d->body,
                    (value){VALUE_SCORE, .dtype = n->dtype, .slot = (uint32_t)form->count++});
}

/* A rate or a decay is an argument, so that layers which differ only in it share their code. */
static value_id constant(drafter *d, const node *n)
{
    const bool tunable = is_float(n->dtype) && n->value.real != 0 && fabs(n->value.real) != 1;
    return body_add(&d->body, (value){tunable ? VALUE_PARAMETER : VALUE_CONSTANT, .dtype = n->dtype,
                                      .constant = n->value});
}

static value_id iota(drafter *d, const node *n, index_id position)
{
    const plait_dtype counter =
        n->dtype == PLAIT_I64 || n->dims[0] > INT32_MAX ? PLAIT_I64 : PLAIT_I32;
    const value_id count =
        body_add(&d->body, (value){VALUE_INDEX, .dtype = (uint8_t)counter, .index = position});
    return n->dtype == counter ? count : body_map(&d->body, OP_CAST, n->dtype, &count);
}

static value_id load(drafter *d, const node *n, const place *at)
{
    const index_id index = flatten(d, at, 0, n->rank);
    const value_id guard = index_within(d->pool, index, node_elements(n)) ? 0 : at->guard;
    return body_add(&d->body, (value){VALUE_LOAD, .dtype = n->dtype, .in = {guard}, .index = index,
                                      .slot = at->node});
}

static void list_node(drafter *d, node_id id)
{
    const node *n = node_at(d, id);
    if (d->listed[id] == d->piece->root || node_is_view(n) || !n->in[0])
        return;
    d->listed[id] = d->piece->root;
    ARRAY_PUSH(d->p->memory, d->piece->nodes, id);
}

static value_id compute(drafter *d, place at)
{
    const node *n = node_at(d, at.node);
    list_node(d, at.node);
    switch (n->kind) {
    case NODE_CONSTANT:
        return constant(d, n);
    case NODE_IOTA:
        return iota(d, n, at.at[0]);
    case NODE_MAP:
        return map(d, n, at);
    case NODE_PAD:
        return pad(d, n, at);
    case NODE_CONCAT:
        return concat(d, n, at);
    case NODE_GATHER:
        return gather(d, n, at);
    case NODE_SCORES:
        return scores(d, n, at);
    default:
        return evaluate(d, node_is_view(n) ? through_view(d, &at) : operand_place(d, at, 0));
    }
}

static value_id evaluate(drafter *d, place at)
{
    const node *n = node_at(d, at.node);
    value_id result = table_get(&d->known, &at, sizeof at);
    if (result)
        return result;
    result = d->p->is_root[at.node] || node_is_stored_leaf(n) ? load(d, n, &at) : compute(d, at);
    table_put(d->p->spare, &d->known, arena_copy(d->p->spare, &at, sizeof at), sizeof at, result);
    return result;
}

/* ---- Roots ---- */

static void add_read(planner *p, piece *x, piece_read read)
{
    piece_list *readers = &p->readers[read.source];
    ARRAY_PUSH(p->memory, x->reads, read);
    if (!readers->count || readers->at[readers->count - 1] != x)
        ARRAY_PUSH(p->memory, *readers, x);
}

static value_id contraction_operand(drafter *d, node_id id, uint32_t down, uint32_t across)
{
    const node *n = node_at(d, id);
    place at = {.node = id};
    unflatten(d, &at, 0, n->rank - 2,
              index_variable(d->pool, VAR_BATCH, node_span(n, 0, n->rank - 2)));
    at.at[n->rank - 2] = index_variable(d->pool, down, n->dims[n->rank - 2]);
    at.at[n->rank - 1] = index_variable(d->pool, across, n->dims[n->rank - 1]);
    return evaluate(d, at);
}

static term running(term like, running_slot slot)
{
    const value v = {VALUE_RUNNING, .dtype = (uint8_t)type_of(like), .slot = slot};
    return (term){like.b, body_add(like.b, v)};
}

/* The formulas of an online softmax. A back end only keeps the running values that they use. */
static void draft_softmax(drafter *d)
{
    kernel *k = d->body.kernel;
    const term logit = {&d->body, k->contract.a};
    const term peak = running(logit, RUNNING_PEAK), total = running(logit, RUNNING_TOTAL);
    const term inverse = binary(OP_DIV, real(total, 1), total);
    const term sees_none = with_real(OP_EQUAL, total, 0);
    k->attention.logit = logit.id;
    const term weight = {logit.b, exponential(d, binary(OP_SUB, logit, peak).id)};
    k->attention.weight = weight.id;
    k->contract.a = convert(OP_CAST, body_dtype(&d->body, k->contract.b), weight).id;
    k->attention.decay = exponential(d, binary(OP_SUB, running(logit, RUNNING_OLD_PEAK), peak).id);
    k->attention.share = where(sees_none, total, inverse).id;
    k->attention.lse = binary(OP_ADD, peak, elementary(OP_LOG, total)).id;
}

static void draft_contraction(drafter *d, const node *n)
{
    kernel *k = d->body.kernel;
    k->contract.batch = node_span(n, 0, n->rank - 2);
    k->contract.m = n->dims[n->rank - 2];
    k->contract.k = node_at(d, n->in[0])->dims[n->rank - 1];
    const bool softmax = n->kind == NODE_ATTENTION && n->op == ATTEND_SOFTMAX;
    const bool rough =
        n->kind == NODE_ATTENTION && takes_narrow(&d->p->plan->target, node_at(d, n->in[1])->dtype);
    d->rough = rough && !softmax;
    k->contract.a = contraction_operand(d, n->in[0], VAR_M, VAR_K);
    k->contract.b = contraction_operand(d, n->in[1], VAR_K, VAR_COLUMN);
    d->rough = rough;
    if (softmax)
        draft_softmax(d);
    k->contract.a = factor(d, k->contract.a);
    k->contract.b = factor(d, k->contract.b);
}

static void draft_host(drafter *d, const node *n)
{
    node_id operands[HOST_OPERANDS];
    for (int i = 0, count = host_operands(d->p->graph, n, operands); i < count; i++)
        add_read(d->p, d->piece, (piece_read){.source = operands[i]});
    d->piece->slots = d->piece->reads.count;
}

static void draft_root(drafter *d)
{
    piece *x = d->piece;
    const node *n = node_at(d, x->root);
    const bool over_operand = n->kind == NODE_REDUCE || n->kind == NODE_SCATTER;
    x->points = node_elements(over_operand ? node_at(d, n->in[0]) : n);
    const index_id point = index_variable(d->pool, VAR_COLUMN, x->points);
    list_node(d, x->root);
    if (node_is_product(n))
        draft_contraction(d, n);
    else if (n->kind == NODE_LSE)
        add_read(d->p, x, (piece_read){.source = n->in[1]});
    else if (n->kind == NODE_COLLECTIVE)
        add_read(d->p, x, (piece_read){.source = n->in[0]});
    else if (n->kind == NODE_HOST)
        draft_host(d, n);
    else if (over_operand)
        x->value = evaluate(d, place_at(d, n->in[0], point));
    else
        x->value = compute(d, place_at(d, x->root, point));
    if (n->kind == NODE_SCATTER)
        d->body.kernel->scatter.position =
            body_convert(&d->body, OP_CAST, PLAIT_I64, evaluate(d, place_at(d, n->in[1], point)));
}

/* Keeps what the draft came to use, which is a small part of what making it took. */
static void keep_draft(planner *p, piece *x, const kernel *rough)
{
    body kept = body_start(p->memory, &x->draft);
    body_copy copy = body_copy_start(p->spare, &kept, rough);
    bool *live = ARENA_NEW(p->spare, bool, rough->values.count);
    live[x->value] = true;
    kernel_mark_live(rough, live);
    for (value_id id = 1; id < rough->values.count; id++) {
        if (!live[id])
            continue;
        const value v = body_copy_value(&copy, id);
        copy.images[id] = x->draft.values.count;
        ARRAY_PUSH(p->memory, x->draft.values, v);
        x->slots += v.kind == VALUE_LOAD || v.kind == VALUE_PARAMETER;
        if (v.kind == VALUE_LOAD)
            add_read(p, x, (piece_read){v.slot, v.index});
    }
    body_copy_skeleton(&copy);
    x->value = copy.images[x->value];
}

/* Last to first, since a root may turn out to have no reader: all of it may lie outside a slice. */
void draft_pieces(planner *p)
{
    const uint32_t count = p->graph->nodes.count;
    node_id *listed = ARENA_NEW(p->memory, node_id, count);
    p->pieces = ARENA_NEW(p->memory, piece *, count);
    p->readers = ARENA_NEW(p->memory, piece_list, count);
    for (node_id id = count - 1; id; id--) {
        if (!p->is_root[id] || (!p->readers[id].count && !node_is_result(graph_node(p->graph, id))))
            continue;
        piece *x = p->pieces[id] = ARENA_NEW(p->memory, piece, 1);
        kernel rough = {0};
        drafter d = {p, x, body_start(p->spare, &rough), .listed = listed};
        x->root = id;
        d.pool = rough.indices;
        draft_root(&d);
        keep_draft(p, x, &rough);
        arena_free(p->spare);
    }
}
