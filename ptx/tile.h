/* What every form of product shares: a block computes a tile of the kernel's result, each thread a
 * part of that in registers, and then the body sweeps over the tile. */
#ifndef PTX_TILE_H
#define PTX_TILE_H

#include "ptx/emitter.h"

/* The values [first, first + size) of one of the kernel's variables, as far as its extent goes. */
typedef struct {
    uint32_t variable;
    int64_t extent, size;
    index_id first;
} stretch;

static inline coordinate coordinate_along(emitter *e, const stretch *s, index_id within)
{
    return coordinate_within(e, ptx_join(e, within, 1, s->first), s->extent);
}

/* ---- A thread's part ---- */

enum { PART_ROWS = 16, PART_COLUMNS = 64 };

/* The crossings of some rows and some columns of a tile. */
typedef struct {
    int rows, columns;
    index_id row[PART_ROWS], column[PART_COLUMNS]; /* within the tile */
    reg sums[PART_ROWS][PART_COLUMNS];
} part;

/* The sums become variables that start as 0, for the next loop. */
void part_clear(emitter *e, part *p, plait_dtype dtype);

/* ---- A block's tile ---- */

/* 0 if the tile cannot hold one of the body's reductions. */
int64_t tile_used_rows(const kernel *k, int rows);
int64_t tile_count(const kernel *k, int rows, int columns);

typedef struct {
    emitter *e;
    int threads; /* that hold it, from thread 0 on */
    index_id batch, row_tile, column_tile;
    stretch rows, columns;
} result_tile;

/* The grid has tile_count blocks. Those with near numbers share their operands. */
result_tile tile_of_block(emitter *e, int rows, int columns, int threads);

/* The epilogue passes the tile through shared memory, in slabs of `slab` columns. Gives the bytes.
 */
int tile_bytes(const kernel *k, int rows, int slab, int threads);
/* Runs the body on the sums. No thread may still be using the memory at `shared`. Each of a part's
 * columns must be in the same slab for all threads. */
void tile_epilogue(const result_tile *r, const part *p, reg shared, int columns);

/* Roughly the time of a grid, in halves of a block's. */
int64_t grid_time(const emitter *e, int64_t blocks);

/* The type of the contraction's sums. */
plait_dtype sum_type(const kernel *k);

#endif
