/* The cost model of the forms on mma.sync. Its figures come from the cards' data sheets, and none
 * has been measured. */
#include "ptx/mma.h"

#include <math.h>

enum { THREAD_REGISTERS = 255 };
enum { SCHEDULERS = 4 }; /* each has its own tensor core, and needs its own warp */

/* What a multiprocessor does in a cycle. */
enum { SHARED_BYTES_A_CYCLE = 128, CACHE_BYTES_A_CYCLE = 32, LANES_A_CYCLE = 64 };
/* In cycles. */
enum { MEMORY_LATENCY = 700, BARRIER_LATENCY = 60 };

static const ptx_architecture *architecture_of(const emitter *e)
{
    return ptx_architecture_for(e->b->sm);
}

bool mma_fits(const emitter *e, int registers, int shared_bytes)
{
    return registers <= THREAD_REGISTERS && shared_bytes <= architecture_of(e)->shared_bytes;
}

/* Never so many that the epilogue alone keeps a second block off the multiprocessor. */
int mma_slab(const emitter *e, const ptx_choice *choice, int fewest, int used_bytes)
{
    const int64_t room =
        max64(used_bytes, (architecture_of(e)->shared_bytes - PTX_RESERVED_BYTES) / 2);
    int slab = choice->columns;
    while (slab > fewest && tile_bytes(e->k, choice->rows, slab, choice->warps * PTX_WARP) > room)
        slab /= 2;
    return slab;
}

static int64_t resident_blocks(const emitter *e, const ptx_choice *choice, const mma_work *work)
{
    const int all_bytes = architecture_of(e)->shared_bytes + PTX_RESERVED_BYTES;
    return min64(all_bytes / (work->shared_bytes + PTX_RESERVED_BYTES),
                 PTX_REGISTER_FILE / (round_up(work->registers, 8) * choice->warps * PTX_WARP));
}

/* The busiest unit sets the pace, and the others overlap with it in part. */
static double trip_time(const emitter *e, const ptx_choice *choice, const mma_work *work)
{
    const double times[] = {
        work->products / (2 * architecture_of(e)->mma_products),
        (work->read_bytes + work->loaded_bytes) / SHARED_BYTES_A_CYCLE,
        work->loaded_bytes / CACHE_BYTES_A_CYCLE,
        work->instructions * choice->warps * PTX_WARP / LANES_A_CYCLE,
    };
    double longest = 0, sum = 0;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        longest = fmax(longest, times[i]);
        sum += times[i];
    }
    return longest + (sum - longest) / 4;
}

/* A thread's loads in the epilogue come a few vectors at a time, each after the last has landed. */
static double epilogue_time(const emitter *e, const ptx_choice *choice)
{
    enum { FOR_POINT = 4, POINTS_AT_ONCE = 24 };
    const kernel *k = e->k;
    const uint32_t both = 1U << VAR_ROW | 1U << VAR_COLUMN;
    bool loads = false;
    for (value_id id = 1; id < k->values.count; id++)
        loads |= k->values.at[id].kind == VALUE_LOAD && (e->dependences[id] & both) == both;
    const double points = k->stores.count ? choice->rows * choice->columns : 0;
    const double turns = ceil(points / (choice->warps * PTX_WARP * POINTS_AT_ONCE));
    return points * (k->passes + 2) * FOR_POINT / LANES_A_CYCLE + loads * turns * MEMORY_LATENCY;
}

/* The blocks of a multiprocessor share its units, and one works while another waits. */
double mma_time(const emitter *e, const ptx_choice *choice, const mma_work *work)
{
    const int64_t blocks =
        ceil_div(tile_count(e->k, choice->rows, choice->columns), e->multiprocessors);
    const int64_t resident = min64(resident_blocks(e, choice, work), blocks);
    const double share = fmin((double)resident * choice->warps / SCHEDULERS, 1);
    const double trip = trip_time(e, choice, work) / share;
    const double starved = choice->stages > 1
                               ? MEMORY_LATENCY / (choice->stages - 1.0) - trip * (double)resident
                               : MEMORY_LATENCY + work->loaded_bytes / CACHE_BYTES_A_CYCLE;
    const double waiting = 2 * MEMORY_LATENCY + epilogue_time(e, choice) +
                           (double)(work->trips - 1) * (BARRIER_LATENCY + fmax(starved, 0));
    const double working = (double)work->trips * trip, waves = (double)ceil_div(blocks, resident);
    return fmax((double)blocks * working + waves * waiting / (double)resident,
                waves * (working + waiting));
}
