/* What the contraction and the attention on mma.sync share: a cost model, and a ring of stages. */
#ifndef PTX_MMA_H
#define PTX_MMA_H

#include "ptx/fragment.h"

/* ---- Costs (mma_cost.c) ---- */

/* What a block does in one trip of its main loop, and what it holds. */
typedef struct {
    int64_t trips;
    double products;                 /* times the bytes of a factor */
    double read_bytes, loaded_bytes; /* from shared memory, and into it */
    double instructions;             /* that a thread needs besides */
    int registers, shared_bytes;
} mma_work;

bool mma_fits(const emitter *e, int registers, int shared_bytes);
/* Of the whole grid, roughly, in cycles. */
double mma_time(const emitter *e, const ptx_choice *choice, const mma_work *work);
/* The columns of the epilogue's slabs, at least `fewest`. The main loop has used so many bytes. */
int mma_slab(const emitter *e, const ptx_choice *choice, int fewest, int used_bytes);

/* ---- Stages (mma_ring.c) ---- */

/* Trip t of the main loop reads stage t % stages. */
typedef struct {
    int stages, stage_bytes;
    reg last, now, next; /* in the loop: where those trips' stages start */
} ring;

/* Opens the main loop, and gives its counter. */
index_id ring_open(emitter *e, ring *r, int64_t trips);
void ring_close(emitter *e, const ring *r);

/* The whole block, for the panel of a trip that may be past the last. Moves `s` there. */
crew crew_for_trip(emitter *e, const ptx_choice *choice, index_id trip, int64_t trips, stretch *s);

#endif
