/* Places temporaries and outputs in the arena. Each takes the tightest gap among the buffers that
 * are live when it is born, so memory that is still in cache is soon used again. */
#include <string.h>

#include "fusion/planner.h"

/* In order of their offsets. */
typedef ARRAY(const plan_buffer *) live_buffers;

static void expire(live_buffers *live, uint32_t launch)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < live->count; i++)
        if (live->at[i]->last >= launch)
            live->at[kept++] = live->at[i];
    live->count = kept;
}

static int64_t end_of(const plan_buffer *b)
{
    return b->offset + round_up(b->bytes, PLAN_ALIGNMENT);
}

/* The position in `live` before which the buffer fits best; the end, if nowhere else. */
static uint32_t tightest_gap(const live_buffers *live, int64_t bytes)
{
    uint32_t best = live->count;
    int64_t best_gap = INT64_MAX;
    for (uint32_t i = 0; i < live->count; i++) {
        const int64_t gap = live->at[i]->offset - (i ? end_of(live->at[i - 1]) : 0);
        if (gap >= bytes && gap < best_gap) {
            best = i;
            best_gap = gap;
        }
    }
    return best;
}

/* Buffers were made in order of their first launches. */
void assign_addresses(planner *p)
{
    plan *result = p->plan;
    live_buffers live = {0};
    for (plan_buffer *b = result->buffers.at; b < result->buffers.at + result->buffers.count; b++) {
        if (b->kind != BUFFER_TEMPORARY && b->kind != BUFFER_OUTPUT)
            continue;
        expire(&live, b->first);
        const uint32_t at = tightest_gap(&live, b->bytes);
        b->offset = at ? end_of(live.at[at - 1]) : 0;
        result->arena_bytes = max64(result->arena_bytes, end_of(b));
        ARRAY_PUSH(p->memory, live, b);
        memmove(live.at + at + 1, live.at + at, (live.count - 1 - at) * sizeof(plan_buffer *));
        live.at[at] = b;
    }
}
