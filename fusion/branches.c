/* Branches form a tree, and a value belongs in the deepest one that holds all its uses. */
#include "fusion/branches.h"

/* In additions. Less work than LEAST_COST is cheaper to do than to jump over. */
enum { LOAD_COST = 2, GATHER_COST = 6, LEAST_COST = 6 };

typedef struct {
    arena *memory;
    const kernel *k;
    branch_request request;
    branch top;
    branch **homes;
    uint32_t *stages;
    bool *listed;  /* as a result */
    value_id user; /* whose operands are being visited */
} finder;

static bool chooses(const finder *f, const value *v)
{
    return v->kind == VALUE_OP && v->op == OP_WHERE && v->dtype != PLAIT_BOOL &&
           f->request.steady[v->in[0]];
}

static void visit_operands(finder *f, value_id user, void visit(value_id, void *))
{
    f->user = user;
    value_visit(f->k, &f->k->values.at[user], visit, f);
}

/* ---- Stages ----
 *
 * A value's stage is the longest chain of choices that leads to it. Choices on one condition share
 * a branch only at the same stage, where neither can depend on the other.
 */

static void follow(value_id operand, void *context)
{
    finder *f = context;
    f->stages[f->user] = (uint32_t)max64(f->stages[f->user], f->stages[operand]);
}

/* Returns whether there is any choice. */
static bool find_stages(finder *f)
{
    bool any = false;
    for (value_id id = 1; id < f->k->values.count; id++) {
        if (!f->request.computed[id])
            continue;
        visit_operands(f, id, follow);
        f->stages[id] += chooses(f, &f->k->values.at[id]);
        any |= f->stages[id] > 0;
    }
    return any;
}

/* ---- Homes ---- */

static branch *common_ancestor(branch *a, branch *b)
{
    while (a != b && a->parent && b->parent) {
        if (a->depth > b->depth)
            a = a->parent;
        else
            b = b->parent;
    }
    return a->parent ? b : a;
}

static void use_in(finder *f, value_id id, branch *where)
{
    f->homes[id] = f->homes[id] ? common_ancestor(f->homes[id], where) : where;
}

static void use_beside_user(value_id operand, void *context)
{
    finder *f = context;
    use_in(f, operand, f->homes[f->user]);
}

static branch *side_of(finder *f, value_id choice, bool holds)
{
    branch *parent = f->homes[choice];
    const value_id condition = f->k->values.at[choice].in[0];
    if (parent->depth == BRANCH_MAX_DEPTH)
        return parent;
    for (branch *b = parent->children; b; b = b->sibling)
        if (b->condition == condition && b->holds == holds && b->stage == f->stages[choice])
            return b;
    branch *b = ARENA_NEW(f->memory, branch, 1);
    *b = (branch){condition,
                  holds,
                  .parent = parent,
                  .sibling = parent->children,
                  .depth = parent->depth + 1,
                  .stage = f->stages[choice]};
    return parent->children = b;
}

static int cost_of(const kernel *k, const value *v)
{
    if (v->kind != VALUE_LOAD)
        return v->kind == VALUE_OP ? op_table[v->op].cost : 0;
    return index_is_from_data(k, v->index) ? GATHER_COST : LOAD_COST;
}

/* Last to first, so that all of a value's uses are known when it is reached. */
static void find_homes(finder *f)
{
    for (value_id id = f->k->values.count - 1; id; id--) {
        const value *v = &f->k->values.at[id];
        if (f->request.wanted[id] || !f->request.computed[id] || !f->homes[id])
            f->homes[id] = &f->top;
        if (!f->request.computed[id])
            continue;
        for (branch *b = f->homes[id]; b; b = b->parent)
            b->cost += cost_of(f->k, v);
        if (chooses(f, v)) {
            use_in(f, v->in[0], f->homes[id]);
            use_in(f, v->in[1], side_of(f, id, true));
            use_in(f, v->in[2], side_of(f, id, false));
        } else {
            visit_operands(f, id, use_beside_user);
        }
    }
}

/* ---- What crosses the edges ---- */

static void cross(value_id operand, void *context)
{
    finder *f = context;
    branch *home = f->homes[operand];
    if (home->depth > f->homes[f->user]->depth && !f->listed[operand]) {
        f->listed[operand] = true;
        ARRAY_PUSH(f->memory, home->results, operand);
    }
    for (branch *b = f->homes[f->user]; b->depth > home->depth; b = b->parent)
        ARRAY_PUSH(f->memory, b->needs, operand);
}

branch **find_branches(arena *memory, const kernel *k, branch_request request)
{
    const uint32_t count = k->values.count;
    finder f = {memory, k, request, .homes = ARENA_NEW(memory, branch *, count),
                .stages = ARENA_NEW(memory, uint32_t, count)};
    if (!find_stages(&f))
        return f.homes;
    find_homes(&f);
    f.listed = ARENA_NEW(memory, bool, count);
    for (value_id id = 1; id < count; id++) {
        while (f.homes[id]->parent && f.homes[id]->cost < LEAST_COST)
            f.homes[id] = f.homes[id]->parent;
        if (request.computed[id])
            visit_operands(&f, id, cross);
    }
    for (value_id id = 1; id < count; id++)
        f.homes[id] = f.homes[id] == &f.top ? NULL : f.homes[id];
    return f.homes;
}
