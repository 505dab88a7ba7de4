/* One warp's access to memory: checked, counted and turned into host addresses. */
#ifndef SIM_ACCESS_H
#define SIM_ACCESS_H

#include "tests/sim/warp.h"

typedef struct {
    warp *warp;
    intent how;
    uint32_t bytes; /* of each lane */
    sim_traffic *traffic;
    uint64_t address[WARP_SIZE]; /* within the lane's state space */
    uint8_t *host[WARP_SIZE];
    lanes contested; /* stores that race with another store, unless they store the same */
} request;

/* Where a state space lies among generic addresses. */
static inline uint64_t window_of(space s)
{
    return s == SHARED ? UINT64_C(1) << 61 : s == LOCAL ? UINT64_C(1) << 62 : 0;
}

/* Fills `r`, for an instruction whose first source is an address. */
void locate(request *r, warp *w, const instruction *in, lanes active, intent how);
void locate_global(request *r, lanes active);
void locate_shared(request *r, lanes active);

PRINTF(5, 6)
_Noreturn void access_fault(const request *r, uint32_t lane, space where, CUresult error,
                            const char *format, ...);

/* Lays out the block's shared memory. */
void shared_prepare(block *b);

/* The operation of an atom, red or redux. */
uint64_t combine(const instruction *in, uint64_t old, uint64_t b, uint64_t c);

#endif
