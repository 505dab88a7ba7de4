/* A running block and its warps, as an instruction's handler sees them. */
#ifndef SIM_WARP_H
#define SIM_WARP_H

#include "tests/sim/program.h"

#include <string.h>

enum { WARP_SIZE = 32, MAX_WARPS = MAX_THREADS / WARP_SIZE, BARRIERS = 16 };

#define ALL_LANES UINT32_MAX
#define INLINE static inline __attribute__((always_inline))

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define EVERY_LANE(lane) for (int lane = 0; lane < WARP_SIZE; lane++)
#define EACH_BIT(bit, set)                                                                         \
    for (uint32_t left_##bit = (set), bit;                                                         \
         left_##bit && ((bit) = (uint32_t)__builtin_ctz(left_##bit), true);                        \
         left_##bit &= left_##bit - 1)

/* The halves lie apart so that 32-bit work is dense. Bits past a register's width mean nothing. */
typedef union {
    struct {
        _Alignas(64) uint32_t low[WARP_SIZE];
        uint32_t high[WARP_SIZE];
    };
    lanes truth; /* of a predicate */
} values;

/* Time counts synchronisations in the block. What a warp or lane did before the time given for it
 * here has happened, as far as the holder knows. */
typedef struct {
    uint32_t of[WARP_SIZE];
} knowledge;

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
    const instruction *barrier; /* that the whole warp waits at */

    knowledge warps, lanes[WARP_SIZE];
} warp;

typedef struct {
    const instruction *first;  /* to arrive */
    uint32_t arrived, waiting; /* sets of warps */
    uint32_t threads;          /* that must come, or 0 for all */
    uint32_t voters, votes;
    knowledge warps;
} barrier;

typedef struct block {
    const work *job;
    const function *function;
    dim3 id;
    uint32_t warp_count, live_warps;
    uint64_t steps;
    warp warps[MAX_WARPS];
    barrier barriers[BARRIERS];
    uint32_t now, start;
    uint32_t last_barrier, last_partial; /* the last meeting of all threads, and of only some */

    uint8_t *shared, *local, *local_written;
    struct cell *cells;
    uint32_t dynamic_start, shared_end, grain_shift;
    allocation *recent;
} block;

/* A fault of the instruction that is running. */
PRINTF(4, 5)
_Noreturn void thread_fault(const warp *w, uint32_t lane, CUresult error, const char *format, ...);
/* Faults unless the given lanes have written the row. */
void require_written(const warp *w, row r, lanes readers);
/* Takes lanes out of w->here, to go on later at `pc`. */
void warp_park(warp *w, lanes leaving, uint32_t pc);
/* Opens any barrier that waited only for threads that have exited. */
void barriers_review(block *b);

static inline uint32_t first_lane(lanes set)
{
    return (uint32_t)__builtin_ctz(set);
}

static inline uint32_t lane_count(lanes set)
{
    return (uint32_t)__builtin_popcount(set);
}

/* ---- Operands ---- */

INLINE const values *source(const warp *w, const instruction *in, int i)
{
    return &w->rows[in->sources[i]];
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
