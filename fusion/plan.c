/* The planner, as a list of passes. */

#include <inttypes.h>

#include "fusion/budget.h"
#include "fusion/passes.h"
#include "fusion/planner.h"

static plait_graph *simplify(arena *scratch, const plait_graph *g, const kernel_target *target)
{
    (void)scratch;
    (void)target;
    return graph_simplify(g);
}

static plait_tensor stage(plait_graph *to, const node *old, const plait_tensor *x, void *context)
{
    (void)context;
    plait_tensor operands[] = {x[0], x[1], x[2]};
    if (old->kind == NODE_ASSIGN || old->kind == NODE_LIST || old->kind == NODE_COLLECTIVE)
        operands[0] = in_memory(x[0]);
    return graph_keep(to, old, operands);
}

/* Puts a copy before each assignment. No assignment then reads a state itself, so each can wait for
 * the readers of the old value, even where two states are swapped. Fusion removes those copies.
 * The operands of host functions and collectives are copied too, which lays each out whole in the
 * arena. */
static plait_graph *add_copies(arena *scratch, const plait_graph *g, const kernel_target *target)
{
    (void)scratch;
    (void)target;
    return graph_rewrite(g, stage, NULL);
}

static bool changes_precision(const plait_graph *g, const kernel_target *target)
{
    return precision_for(g, target) != PLAIT_PRECISION_F32;
}

static bool uses_tensor_cores(const plait_graph *g, const kernel_target *target)
{
    return changes_precision(g, target) && g->precision != PLAIT_PRECISION_F64 &&
           target->narrow_work;
}

static const struct {
    const char *name;
    graph_pass *run;
    bool (*wanted)(const plait_graph *g, const kernel_target *target); /* NULL for always */
} rewrites[] = {
    {"simplify", simplify, NULL},
    {"fold", fold_scales, NULL},
    {"precision", apply_precision, changes_precision},
    {"shadows", keep_shadows, uses_tensor_cores},
    {"scores", tile_scores, NULL},
    {"convolutions", lower_convolutions, NULL},
    {"layouts", choose_layouts, NULL},
    {"padding", share_padding, NULL},
    {"align", align_operands, uses_tensor_cores},
    {"split", split_reductions, NULL},
    {"simplify", simplify, NULL},
    {"copies", add_copies, NULL},
};

static void (*const steps[])(planner *p) = {
    choose_roots,   draft_pieces, classify_pieces, fuse_pieces,      batch_launches,
    assemble_calls, account_plan, assign_streams,  assign_addresses,
};

/* One plan to make: from a sealed graph, or from another plan's graph with some savings made. */
typedef struct {
    const plait_graph *sealed;
    const plan *base;
    const savings *savings;
    uint32_t count;
    kernel_target target;
    bool fuse;
} request;

static plait_status out_of_memory(void)
{
    plait_fail(PLAIT_E_MEMORY, "out of memory while planning");
    return PLAIT_E_MEMORY;
}

static plait_status take_graph(plan *result, const char *pass, plait_graph *next)
{
    plait_graph_free(result->graph);
    result->graph = next;
    const plait_status status = plait_graph_status(next);
    if (!status)
        ARRAY_PUSH(&result->memory, result->passes, (plan_pass){pass, next->nodes.count - 1});
    return status;
}

static plait_status rewrite_graph(arena *scratch, plan *result, const request *r)
{
    if (r->base) {
        for (uint32_t i = 0; i < r->base->passes.count; i++)
            ARRAY_PUSH(&result->memory, result->passes, r->base->passes.at[i]);
        return take_graph(result, "recompute", make_savings(scratch, r->savings, r->count));
    }
    plait_status status = PLAIT_OK;
    for (size_t i = 0; i < COUNT_OF(rewrites) && !status; i++)
        if (!rewrites[i].wanted || rewrites[i].wanted(r->sealed, &r->target))
            status =
                take_graph(result, rewrites[i].name,
                           rewrites[i].run(scratch, i ? result->graph : r->sealed, &r->target));
    return status;
}

static plait_status run_passes(planner *p, const request *r, jmp_buf escape)
{
    if (setjmp(escape))
        return out_of_memory();
    const plait_status status = rewrite_graph(p->memory, p->plan, r);
    p->graph = p->plan->graph;
    for (size_t i = 0; i < COUNT_OF(steps) && !status; i++)
        steps[i](p);
    return status;
}

/* Replaces *result, which is the caller's to free even after a failure. */
static plait_status draw_up(const request *r, plan **result)
{
    const plait_allocator *allocator = &r->sealed->memory.allocator;
    plan_free(*result);
    plan *made = *result = plait_allocate(allocator, sizeof *made, 0);
    if (!made)
        return out_of_memory();
    jmp_buf escape;
    arena scratch = {.escape = &escape, .allocator = *allocator};
    arena spare = scratch;
    *made = (plan){.memory = scratch, .target = r->target};
    const plait_status status = run_passes(
        &(planner){.memory = &scratch, .spare = &spare, .plan = made, .fuse = r->fuse}, r, escape);
    made->memory.escape = NULL;
    arena_free(&scratch);
    arena_free(&spare);
    return status;
}

/* ---- A memory budget ---- */

static bool fits(const plan *p)
{
    return !p->target.memory || plan_bytes(p) <= p->target.memory;
}

/* Tries the fewest savings that should do. The model knows nothing of gaps in the arena, so each
 * plan that falls short corrects it. The last try makes them all. */
static plait_status try_savings(request r, plan **result)
{
    enum { MOST_TRIES = 8 };
    const saving *all = r.savings->savings.at;
    const uint32_t count = r.savings->savings.count;
    const int64_t room = r.target.memory - (plan_bytes(r.base) - r.base->arena_bytes);
    int64_t gaps = 0;
    for (int tries = 1; r.count < count; tries++) {
        do
            r.count++;
        while (r.count < count && (tries == MOST_TRIES || all[r.count - 1].bytes + gaps > room));
        const plait_status status = draw_up(&r, result);
        if (status || fits(*result))
            return status;
        gaps = (*result)->arena_bytes - all[r.count - 1].bytes;
    }
    return PLAIT_OK;
}

/* Leaves *result NULL if there is nothing to save. */
static plait_status save_memory(arena *memory, const request *r, plan **result)
{
    if (setjmp(*memory->escape))
        return out_of_memory();
    const savings found = find_savings(memory, r->base);
    request with_savings = *r;
    with_savings.savings = &found;
    return try_savings(with_savings, result);
}

static plait_status over_budget(int64_t budget, int64_t least)
{
    return plait_fail(PLAIT_E_MEMORY,
                      "memory is %" PRId64
                      " bytes, but the least that this step fits in is %" PRId64 " bytes (%" PRId64
                      " MiB)",
                      budget, least, ceil_div(least, 1 << 20));
}

static plait_status shrink(request r, plan **result)
{
    plait_status status = PLAIT_OK;
    if (r.target.streams > 1) { /* kernels that run side by side cannot share memory */
        r.target.streams = 1;
        if ((status = draw_up(&r, result)) || fits(*result))
            return status;
    }
    plan *base = *result;
    jmp_buf escape;
    arena memory = {.escape = &escape, .allocator = base->memory.allocator};
    r.base = base;
    *result = NULL;
    status = save_memory(&memory, &r, result);
    if (!status && (!*result || !fits(*result)))
        status = over_budget(r.target.memory,
                             min64(plan_bytes(base), plan_bytes(*result ? *result : base)));
    arena_free(&memory);
    plan_free(base);
    return status;
}

plait_status plan_new(const plait_graph *sealed, const kernel_target *target, bool fuse,
                      plan **result)
{
    const request r = {sealed, .target = *target, .fuse = fuse};
    *result = NULL;
    plait_status status = draw_up(&r, result);
    if (!status && !fits(*result))
        status = shrink(r, result);
    if (status || (status = plan_check(*result))) {
        plan_free(*result);
        *result = NULL;
    }
    return status;
}

void plan_free(plan *p)
{
    if (!p)
        return;
    plait_graph_free(p->graph);
    arena_free_owner(&p->memory, p, sizeof *p);
}
