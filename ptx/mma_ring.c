/* The ring of stages in shared memory, round which the forms on mma.sync loop. */
#include "ptx/mma.h"

index_id ring_open(emitter *e, ring *r, int64_t trips)
{
    ptx_builder *b = e->b;
    const reg first = ptx_integer(PLAIT_I32, 0);
    const reg final = ptx_integer(PLAIT_I32, (r->stages - 1) * r->stage_bytes);
    r->last = r->now = r->next = first;
    if (r->stages > 1) {
        r->last = ptx_variable(b, final);
        r->now = ptx_variable(b, first);
    }
    ptx_note(b, "main loop");
    const index_id trip = ptx_repeat(e, trips);
    /* The assembler would unroll even dozens of trips, far beyond the instruction cache. */
    ptx_emit(b, ptx_truth(trips > 2), ".pragma \"nounroll\"");
    if (r->stages > 1) {
        const reg after = ptx_offset(b, r->now, r->stage_bytes);
        r->next = ptx_select(b, ptx_below(b, r->now, final), after, first);
    }
    return trip;
}

void ring_close(emitter *e, const ring *r)
{
    if (r->stages > 1) {
        ptx_assign(e->b, r->last, r->now);
        ptx_assign(e->b, r->now, r->next);
    }
    ptx_end(e->b);
}

crew crew_for_trip(emitter *e, const ptx_choice *choice, index_id trip, int64_t trips, stretch *s)
{
    const int threads = choice->warps * PTX_WARP;
    const bool known = index_is_constant(e->indices, trip);
    s->first = ptx_join(e, known ? trip : ptx_bind_index(e, trip, trips), s->size, 0);
    return (crew){ptx_bind(e, e->b->thread, threads), threads, ptx_inside(e, trip, trips)};
}
