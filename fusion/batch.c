/* Lets independent maps share a launch, and puts the groups in their launches' order. */
#include "fusion/planner.h"

/* A larger map is not moved ahead of other kernels, since its result would then live longer. */
enum { MOVABLE_POINTS = 1 << 16 };

static void wait_for(const piece *other, const group *g, uint32_t *earliest)
{
    if (other && other->group != g && other->group->launch >= *earliest)
        *earliest = other->group->launch + 1;
}

static uint32_t earliest_launch(const planner *p, const group *g)
{
    uint32_t earliest = 0;
    for (uint32_t member = 0; member < g->members.count; member++) {
        const piece *x = g->members.at[member];
        const piece_list readers = old_state_readers(p, x);
        for (uint32_t i = 0; i < x->reads.count; i++)
            wait_for(p->pieces[x->reads.at[i].source], g, &earliest);
        for (uint32_t i = 0; i < readers.count; i++)
            wait_for(readers.at[i], g, &earliest);
    }
    return earliest;
}

static void choose_launches(const planner *p)
{
    plan *result = p->plan;
    uint32_t open = 0, room = 0; /* the latest launch of maps, and its free slots */
    for (uint32_t i = 0; i < p->groups.count; i++) {
        group *g = p->groups.at[i];
        const bool may_move = g->columns <= MOVABLE_POINTS || open + 1 == result->launches.count;
        const bool joins = p->fuse && is_map(p, g) && g->slots <= room && may_move &&
                           earliest_launch(p, g) <= open;
        if (!joins)
            ARRAY_PUSH(&result->memory, result->launches, (plan_launch){0});
        g->launch = joins ? open : result->launches.count - 1;
        result->launches.at[g->launch].call_count++;
        if (is_map(p, g)) {
            open = g->launch;
            room = (joins ? room : KERNEL_MAX_SLOTS) - g->slots;
        }
    }
}

void batch_launches(planner *p)
{
    choose_launches(p);
    plan_launch *launches = p->plan->launches.at;
    for (uint32_t i = 1; i < p->plan->launches.count; i++)
        launches[i].first_call = launches[i - 1].first_call + launches[i - 1].call_count;

    group **ordered = ARENA_NEW(p->memory, group *, p->groups.capacity);
    uint32_t *filled = ARENA_NEW(p->memory, uint32_t, p->plan->launches.count);
    for (uint32_t i = 0; i < p->groups.count; i++) {
        group *g = p->groups.at[i];
        ordered[launches[g->launch].first_call + filled[g->launch]++] = g;
    }
    p->groups.at = ordered;
}
