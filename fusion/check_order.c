/* Works out, from streams and waits alone, which launches are over when each one starts. */
#include "fusion/check.h"

bool is_over(const checker *c, uint32_t launch, uint32_t when)
{
    return c->over[when].until[c->plan->launches.at[launch].stream] > launch;
}

static void follow(checker *c, uint32_t launch, uint32_t earlier)
{
    uint32_t *until = c->over[launch].until;
    const uint32_t stream = c->plan->launches.at[earlier].stream;
    for (uint32_t s = 0; s < c->plan->streams; s++)
        until[s] = (uint32_t)max64(until[s], s == stream ? earlier + 1 : c->over[earlier].until[s]);
}

/* When this starts, the launch is known to follow only the one before it on its stream. */
static void check_waits(checker *c, uint32_t launch, bool *awaited)
{
    const plan_launch *all = c->plan->launches.at, *l = &all[launch];
    for (uint32_t i = 0; i < l->waits.count; i++) {
        const uint32_t other = l->waits.at[i];
        CHECK(c, other < launch, "waits for launch %u, which is not before it", other);
        CHECK(c, all[other].event, "waits for launch %u, which has no event", other);
        awaited[other] = true;
    }
    for (uint32_t i = 0; i < l->waits.count; i++) {
        const uint32_t other = l->waits.at[i];
        bool implied = is_over(c, other, launch);
        for (uint32_t j = 0; j < l->waits.count; j++)
            implied |= j != i && (l->waits.at[j] == other || is_over(c, other, l->waits.at[j]));
        CHECK(c, !implied, "waits needlessly for launch %u", other);
    }
    for (uint32_t i = 0; i < l->waits.count; i++)
        follow(c, launch, l->waits.at[i]);
}

static void check_events(checker *c, const bool *awaited)
{
    const plan *p = c->plan;
    bool *taken = ARENA_NEW(&c->memory, bool, p->events);
    uint32_t count = 0;
    for (uint32_t launch = 0; launch < p->launches.count; launch++) {
        const uint32_t event = p->launches.at[launch].event;
        if (!event)
            continue;
        check_look_at(c, "launch", launch);
        CHECK(c, event <= p->events && !taken[event - 1], "event %u is not its own", event - 1);
        CHECK(c, awaited[launch], "nothing waits for its event");
        taken[event - 1] = true;
        count++;
    }
    check_look_at(c, "event", count);
    CHECK(c, count == p->events, "belongs to no launch");
}

void check_order(checker *c)
{
    const plan *p = c->plan;
    const int64_t most =
        min64(max64(p->target.streams, 1) + (p->graph->ranks > 1), PLAN_MAX_STREAMS);
    check_look_at(c, "stream", (uint32_t)most);
    CHECK(c, p->streams <= most, "is more than the target allows");

    c->over = ARENA_NEW(&c->memory, frontier, p->launches.count);
    bool *awaited = ARENA_NEW(&c->memory, bool, p->launches.count);
    frontier dealt = {{0}};
    for (uint32_t launch = 0; launch < p->launches.count; launch++) {
        const uint32_t stream = p->launches.at[launch].stream;
        check_look_at(c, "launch", launch);
        CHECK(c, stream < p->streams, "there is no stream %u", stream);
        if (dealt.until[stream])
            follow(c, launch, dealt.until[stream] - 1);
        dealt.until[stream] = launch + 1;
        check_waits(c, launch, awaited);
    }
    check_events(c, awaited);
}

/* Ranks deadlock if they can start two collectives in different orders. */
void check_collectives(checker *c)
{
    const plan *p = c->plan;
    for (uint32_t launch = 0, previous = 0; launch < p->launches.count; launch++) {
        if (launch_skeleton(p, launch) != SKELETON_COLLECTIVE)
            continue;
        check_look_at(c, "launch", launch);
        CHECK(c, launch >= p->setup_launches,
              "a collective is in the setup, which a rank may skip");
        CHECK(c, !previous || is_over(c, previous - 1, launch),
              "a collective may overtake launch %u", previous - 1);
        previous = launch + 1;
    }
}
