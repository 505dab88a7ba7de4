/* Lets independent maps share a launch, and collectives that leave together, and puts the groups in
 * their launches' order. */
#include "fusion/planner.h"

/* How far back room is looked for, which keeps planning linear. */
enum { SEARCHED_LAUNCHES = 64 };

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

/* Moving it earlier would make the step wait for the other ranks sooner. */
static bool reads_collective(const planner *p, const group *g)
{
    for (uint32_t member = 0; member < g->members.count; member++)
        for (uint32_t i = 0; i < g->members.at[member]->reads.count; i++)
            if (graph_node(p->graph, g->members.at[member]->reads.at[i].source)->kind ==
                NODE_COLLECTIVE)
                return true;
    return false;
}

/* The launches of maps so far, in order. */
typedef struct {
    uint32_t launch, free_slots;
} map_launch;

typedef ARRAY(map_launch) map_launches;

/* The first that may take g. The earlier it is, the less else its users have to wait for. */
static map_launch *find_room(const planner *p, const map_launches *open, const group *g)
{
    const uint32_t last = p->plan->launches.count - 1;
    const bool moves = g->columns <= MOVABLE_POINTS && !root_of(p, g->members.at[0])->again &&
                       !reads_collective(p, g);
    const uint32_t earliest = (uint32_t)max64(earliest_launch(p, g), moves ? 0 : last);
    map_launch *found = NULL;
    for (uint32_t i = open->count, tried = 0; i-- && tried < SEARCHED_LAUNCHES; tried++)
        if (open->at[i].launch >= earliest && open->at[i].free_slots >= g->slots)
            found = &open->at[i];
    return found;
}

static void choose_launches(const planner *p)
{
    plan *result = p->plan;
    map_launches open = {0};
    for (uint32_t i = 0; i < p->groups.count; i++) {
        group *g = p->groups.at[i];
        if (i && p->groups.at[i - 1]->members.at[0]->settled != g->members.at[0]->settled)
            open.count = 0;
        const bool shares = p->fuse && group_is_map(p, g);
        map_launch *room = shares ? find_room(p, &open, g) : NULL;
        const uint32_t last = result->launches.count - 1;
        const bool follows =
            g->follows && (result->launches.at[last].call_count + 1) * g->slots <= KERNEL_MAX_SLOTS;
        g->launch = room ? room->launch : last + !follows;
        if (room)
            room->free_slots -= g->slots;
        else if (!follows)
            ARRAY_PUSH(&result->memory, result->launches, (plan_launch){0});
        if (shares && !room)
            ARRAY_PUSH(p->memory, open, (map_launch){g->launch, KERNEL_MAX_SLOTS - g->slots});
        if (group_kind(p, g) == NODE_HOST) /* no assignment may move before it */
            open.count = 0;
        result->launches.at[g->launch].call_count++;
        if (g->members.at[0]->settled)
            result->setup_launches = result->launches.count;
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
