/* The architectures that PTX is written for, and what the planner should know of them. */
#include "ptx/ptx.h"

const ptx_architecture ptx_architectures[PTX_ARCHITECTURES] = {
    {75, "6.3", 72},  {80, "7.0", 108},  {86, "7.1", 84},   {89, "7.8", 142},
    {90, "7.8", 132}, {100, "8.6", 148}, {120, "8.7", 188},
};

const ptx_architecture *ptx_architecture_for(int sm)
{
    for (int i = PTX_ARCHITECTURES - 1; i >= 0; i--)
        if (ptx_architectures[i].sm <= sm)
            return &ptx_architectures[i];
    return NULL;
}

bool ptx_supports(int sm)
{
    const ptx_architecture *found = ptx_architecture_for(sm);
    return found && found->sm == sm;
}

kernel_target ptx_target(int sm)
{
    const int multiprocessors = ptx_architecture_for(sm)->multiprocessors;
    return (kernel_target){
        .sm = sm,
        .workers = multiprocessors,
        .tile_rows = 128, /* the tallest tile */
        .resident_rows = 1024,
        .chunk_rows = 128,
        .resident_row = 16384,
        .parallel_work = multiprocessors * 32 * 32, /* a small tile for each */
        .launch_flops = INT64_C(1) << 29,
        .streams = 4, /* each further one costs memory, which concurrent kernels cannot share */
        .prologue_cost = 8,
        .stored_scores = 1,
    };
}
