/* The planner, as a list of passes. */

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
    if (old->kind == NODE_ASSIGN || old->kind == NODE_LIST)
        operands[0] = build_identity(NODE_COPY, x[0], 0);
    return graph_keep(to, old, operands);
}

/* Puts a copy before each assignment. No assignment then reads a state itself, so each can wait for
 * the readers of the old value, even where two states are swapped. Fusion removes those copies.
 * A host function's operands are copied too, which lays each out whole in the arena. */
static plait_graph *add_copies(arena *scratch, const plait_graph *g, const kernel_target *target)
{
    (void)scratch;
    (void)target;
    return graph_rewrite(g, stage, NULL);
}

static const struct {
    const char *name;
    graph_pass *run;
} rewrites[] = {
    {"simplify", simplify},      {"scores", tile_scores},     {"convolutions", lower_convolutions},
    {"layouts", choose_layouts}, {"split", split_reductions}, {"simplify", simplify},
    {"copies", add_copies},
};

static void (*const steps[])(planner *p) = {
    choose_roots,   draft_pieces, fuse_pieces,    batch_launches,
    assemble_calls, account_plan, assign_streams, assign_addresses,
};

static plait_status rewrite_graph(arena *scratch, plan *result, const plait_graph *sealed)
{
    for (size_t i = 0; i < COUNT_OF(rewrites); i++) {
        plait_graph *next = rewrites[i].run(scratch, i ? result->graph : sealed, &result->target);
        plait_graph_free(result->graph);
        result->graph = next;
        const plait_status status = plait_graph_status(next);
        if (status)
            return status;
        ARRAY_PUSH(&result->memory, result->passes,
                   (plan_pass){rewrites[i].name, next->nodes.count - 1});
    }
    return PLAIT_OK;
}

static plait_status run_passes(planner *p, const plait_graph *sealed, jmp_buf escape)
{
    if (setjmp(escape))
        return plait_fail(PLAIT_E_MEMORY, "out of memory while planning");
    const plait_status status = rewrite_graph(p->memory, p->plan, sealed);
    p->graph = p->plan->graph;
    for (size_t i = 0; i < COUNT_OF(steps) && !status; i++)
        steps[i](p);
    return status;
}

plait_status plan_new(const plait_graph *sealed, const kernel_target *target, bool fuse,
                      plan **result)
{
    plan *made = *result = plait_allocate(&sealed->memory.allocator, sizeof *made, 0);
    if (!made)
        return plait_fail(PLAIT_E_MEMORY, "out of memory while planning");
    jmp_buf escape;
    arena scratch = {.escape = &escape, .allocator = sealed->memory.allocator};
    arena spare = scratch;
    *made = (plan){.memory = scratch, .target = *target};
    plait_status status =
        run_passes(&(planner){.memory = &scratch, .spare = &spare, .plan = made, .fuse = fuse},
                   sealed, escape);
    made->memory.escape = NULL;
    arena_free(&scratch);
    arena_free(&spare);
    if (status || (status = plan_check(made))) {
        plan_free(made);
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
