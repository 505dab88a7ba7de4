/* Places temporaries and outputs in the arena. A buffer takes over bytes only if the schedule
 * already puts all their earlier uses before its birth, so sharing memory never adds an event. It
 * takes the tightest such gap. */
#include <string.h>

#include "fusion/planner.h"

/* Gaps further from the end are passed over, which keeps planning linear. */
enum { SEARCHED_STRETCHES = 2048 };

/* Bytes up to `end`, from where the stretch before it ends. */
typedef struct {
    int64_t end;
    uint32_t owner; /* the latest buffer there; whatever comes after it comes after the rest */
} stretch;

typedef struct {
    planner *p;
    stream_clock *ends; /* for each buffer, the clock by which all its uses are over */
    ARRAY(stretch) map;
} layout;

static stream_clock *find_ends(const planner *p)
{
    const plan *made = p->plan;
    stream_clock *ends = ARENA_NEW(p->memory, stream_clock, made->buffers.count);
    for (uint32_t launch = 0; launch < made->launches.count; launch++) {
        const plan_launch *l = &made->launches.at[launch];
        for (uint32_t call = l->first_call; call < l->first_call + l->call_count; call++) {
            const plan_call *c = &made->calls.at[call];
            for (uint32_t slot = 0; slot < made->kernels.at[c->kernel].arguments.count; slot++) {
                const bool lasts = outlasts_step(made->buffers.at[c->buffers[slot]].kind);
                ends[c->buffers[slot]].on[l->stream] = lasts ? UINT32_MAX : launch + 1;
            }
        }
    }
    return ends;
}

static bool is_free(const layout *l, uint32_t position, uint32_t launch)
{
    const stream_clock *end = &l->ends[l->map.at[position].owner];
    for (uint32_t s = 0; s < l->p->plan->streams; s++)
        if (end->on[s] > l->p->clocks[launch].on[s])
            return false;
    return true;
}

static int64_t start_of(const layout *l, uint32_t position)
{
    return position ? l->map.at[position - 1].end : 0;
}

/* The stretch at which the best gap starts. The gap at the end of the arena fits anything. */
static uint32_t tightest_gap(const layout *l, int64_t bytes, uint32_t launch)
{
    uint32_t first = (uint32_t)max64(l->map.count, SEARCHED_STRETCHES) - SEARCHED_STRETCHES,
             best = 0;
    int64_t best_size = INT64_MAX;
    for (uint32_t i = first; i < l->map.count; i++) {
        if (is_free(l, i, launch))
            continue;
        const int64_t size = start_of(l, i) - start_of(l, first);
        if (size >= bytes && size < best_size) {
            best = first;
            best_size = size;
        }
        first = i + 1;
    }
    return best_size < INT64_MAX ? best : first;
}

/* Puts `taken` at `position`, in place of the stretches that it covers. */
static void occupy(layout *l, uint32_t position, stretch taken)
{
    uint32_t rest = position;
    while (rest < l->map.count && l->map.at[rest].end <= taken.end)
        rest++;
    const uint32_t moved = l->map.count - rest;
    ARRAY_PUSH(l->p->memory, l->map, taken);
    memmove(l->map.at + position + 1, l->map.at + rest, moved * sizeof taken);
    l->map.at[position] = taken;
    l->map.count = position + 1 + moved;
}

/* Buffers were made in order of their first launches. */
void assign_addresses(planner *p)
{
    plan *made = p->plan;
    layout l = {p, .ends = find_ends(p)};
    (void)ARRAY_RESERVE(p->memory, l.map);
    for (uint32_t id = 0; id < made->buffers.count; id++) {
        plan_buffer *b = &made->buffers.at[id];
        if (!lies_in_arena(b->kind))
            continue;
        const int64_t bytes = round_up(b->bytes, PLAN_ALIGNMENT);
        const uint32_t position = tightest_gap(&l, bytes, b->first);
        b->offset = start_of(&l, position);
        occupy(&l, position, (stretch){b->offset + bytes, id});
        made->arena_bytes = max64(made->arena_bytes, b->offset + bytes);
    }
}
