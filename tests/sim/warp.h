/* A running block and its warps, as an instruction's handler sees them. */
#ifndef SIM_WARP_H
#define SIM_WARP_H

#include "tests/sim/clock.h"

#include <string.h>

#define ALL_LANES UINT32_MAX
#define INLINE static inline __attribute__((always_inline))

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define EVERY_LANE(lane) for (int lane = 0; lane < WARP_SIZE; lane++)
#define EACH_BIT(bit, set)                                                                         \
    for (uint32_t left_##bit = (set), bit;                                                         \
         left_##bit && ((bit) = (uint32_t)__builtin_ctz(left_##bit), true);                        \
         left_##bit &= left_##bit - 1)
/* The views that any of the lanes hold. */
#define EACH_VIEW(v, w, who)                                                                       \
    for (const view *v = (w)->views; (v) < (w)->views + (w)->view_count; (v)++) /* NOLINT */       \
        if ((v)->holders & (who))

/* The halves lie apart so that 32-bit work is dense. Bits past a register's width mean nothing. */
typedef union {
    struct {
        _Alignas(64) uint32_t low[WARP_SIZE];
        uint32_t high[WARP_SIZE];
    };
    lanes truth; /* of a predicate */
} values;

/* A cp.async whose threads have not all waited for it. */
typedef struct {
    uint32_t time, bytes;
    lanes members;
    uint32_t address[WARP_SIZE];
} pending_copy;

/* The last use of a register that some wgmma has as an operand. */
typedef struct {
    uint32_t time;    /* if a wgmma made it, or else 0 */
    uint32_t fences;  /* how many wgmma.fence came before */
    uint32_t columns; /* of the wgmma, if it accumulated there */
} register_use;

typedef struct warp {
    values *rows;
    lanes *written; /* for each row */
    struct block *block;
    uint32_t index;

    lanes present, live;
    lanes here;                 /* the lanes at pc; the others are parked */
    uint32_t pc, rendezvous;    /* which lanes run is decided anew when pc reaches rendezvous */
    uint32_t parked[WARP_SIZE]; /* each lane's next instruction */
    lanes waiting;              /* parked until other lanes reach their instruction */
    lanes asleep;               /* parked until an mbarrier's phase completes */
    const instruction *barrier; /* that the whole warp waits at */

    view views[WARP_SIZE];
    uint32_t view_count, views_made;
    LIST(pending_copy) copies;
    commitments copy_groups, store_groups, product_groups;
    register_use *uses;                     /* for each row */
    uint32_t product_fences, products_done; /* a count, and the time of the last group waited for */
} warp;

typedef struct {
    const instruction *first;  /* to arrive */
    uint32_t arrived, waiting; /* sets of warps */
    uint32_t threads;          /* that must come, or 0 for all */
    uint32_t voters, votes;
    knowledge *known;
} barrier;

typedef struct {
    uint32_t address, expected, pending;
    int64_t bytes;               /* still to come */
    uint32_t phase, phase_start; /* how many are complete, and when the last was */
    uint32_t refused, sleepers;  /* sets of warps */
    uint32_t copy_phase;
    int copy_line; /* of a bulk copy in that phase, until something has waited for it */
    knowledge *arrived, *completed;
} mbarrier;

/* A thread's last bulk store. */
typedef struct {
    agent thread;
    uint32_t time;
    int line; /* 0 once it has been waited for */
} storer;

typedef struct {
    uint64_t address;
    agent thread;
    uint32_t time;
} map_fence;

/* The registers of each thread in a warpgroup. */
typedef struct {
    uint32_t held, wanted;
} register_share;

typedef struct block {
    const work *job;
    const function *function;
    dim3 id;
    uint32_t warp_count, live_warps;
    uint64_t steps;
    warp warps[MAX_WARPS];
    barrier barriers[BARRIERS];
    uint32_t now, start, last_barrier; /* the last of these is a meeting of all threads */
    uint32_t knowledge_count;

    mbarrier mbarriers[MBARRIERS];
    storer storers[STORERS];
    uint32_t mbarrier_count, storer_count;
    uint32_t time_outs; /* since a phase was last completed */
    LIST(map_fence) map_fences;
    register_share register_shares[WARPGROUPS];
    uint32_t spare_registers;

    uint8_t *shared, *local, *local_written;
    struct cell *cells;
    struct reading *readings;
    size_t cell_count;
    uint32_t dynamic_start, shared_end, grain_shift;
    allocation *recent;
} block;

/* A fault of the instruction that is running. */
PRINTF(4, 5)
_Noreturn void thread_fault(const warp *w, uint32_t lane, CUresult error, const char *format, ...);
/* Faults unless the given lanes have written the row. */
void require_written(const warp *w, row r, lanes readers);
/* Faults if threads of the warp have exited, or never existed. */
void require_full_warp(const warp *w, lanes active);
/* Takes lanes out of w->here, to go on later at `pc`. */
void warp_park(warp *w, lanes leaving, uint32_t pc);
/* Opens any barrier that waited only for threads that have exited. */
void barriers_review(block *b);
/* For a WATCHED instruction. */
void watch_registers(warp *w, const instruction *in);
/* At the end of a block. */
void bulk_stores_require_done(const block *b);

static inline uint32_t first_lane(lanes set)
{
    return (uint32_t)__builtin_ctz(set);
}

static inline uint32_t lane_count(lanes set)
{
    return (uint32_t)__builtin_popcount(set);
}

static inline agent thread_agent(const warp *w, uint32_t lane)
{
    return FIRST_THREAD + w->index * WARP_SIZE + lane;
}

/* Whether what an agent did at `time` is ordered before what each of the lanes does now. */
INLINE bool follows(const warp *w, lanes who, agent other, uint32_t time)
{
    if (time < (other < FIRST_THREAD ? w->block->start : w->block->last_barrier))
        return true;
    if (other - thread_agent(w, 0) < WARP_SIZE)
        who &= ~(1U << (other - thread_agent(w, 0)));
    EACH_VIEW (v, w, who)
        if (time >= v->known->seen[other])
            return false;
    return true;
}

/* ---- Operands ---- */

INLINE const values *source(const warp *w, const instruction *in, int i)
{
    return &w->rows[in->sources[i]];
}

INLINE uint32_t immediate(const warp *w, const instruction *in, int i)
{
    return source(w, in, i)->low[0];
}

INLINE values *result(warp *w, const instruction *in, int i)
{
    return &w->rows[in->results[i]];
}

INLINE uint64_t get(const values *v, uint32_t lane)
{
    return v->low[lane] | (uint64_t)v->high[lane] << 32;
}

/* The same, but it leaves the upper half alone unless `bits` needs it. */
INLINE uint64_t get_bits(const values *v, uint32_t lane, int bits)
{
    return bits > 32 ? get(v, lane) : v->low[lane];
}

INLINE void put(values *v, uint32_t lane, uint64_t bits)
{
    v->low[lane] = (uint32_t)bits;
    v->high[lane] = (uint32_t)(bits >> 32);
}

/* The low bits of a register, widened as the type's sign asks. */
INLINE uint64_t extend(uint64_t bits, type t)
{
    if (t.bits == 32)
        return t.class == SIGNED ? (uint64_t)(int32_t)bits : (uint32_t)bits;
    const int spare = 64 - t.bits;
    return t.class == SIGNED ? (uint64_t)((int64_t)(bits << spare) >> spare)
                             : bits << spare >> spare;
}

INLINE void blend(uint32_t *restrict to, const uint32_t *restrict from, lanes active)
{
    if (active == ALL_LANES) {
        memcpy(to, from, WARP_SIZE * sizeof *to);
        return;
    }
    EVERY_LANE (lane) {
        const uint32_t taken = -(active >> lane & 1);
        to[lane] = (from[lane] & taken) | (to[lane] & ~taken);
    }
}

/* Handlers compute all lanes aside, which vectorises, and then keep the active ones. */
INLINE void commit(values *to, const values *from, int bits, lanes active)
{
    blend(to->low, from->low, active);
    if (bits > 32)
        blend(to->high, from->high, active);
}

INLINE void commit_truth(values *to, lanes truth, lanes active)
{
    to->truth = (to->truth & ~active) | (truth & active);
}

/* For a handler that moves values: which lanes of its first result now hold one. */
INLINE void mark_written(warp *w, const instruction *in, lanes known, lanes active)
{
    lanes *written = &w->written[in->results[0]];
    *written = (*written & ~active) | (known & active);
}

/* The last source, a predicate that may be negated. */
INLINE lanes condition(const warp *w, const instruction *in)
{
    return source(w, in, in->source_count - 1)->truth ^ -(lanes)in->source_negated;
}

/* Finishes a setp, given the lanes in which its relation holds. */
void commit_comparison(warp *w, const instruction *in, lanes holds, lanes active);

#endif
