/* sm_90a's products. A warpgroup multiplies 64 rows by all the columns of a panel, asynchronously:
 * from wgmma_begin until the wgmma_await that covers them, nothing else may touch their registers
 * or write their panels. */
#ifndef PTX_WGMMA_H
#define PTX_WGMMA_H

#include "ptx/fragment.h"
#include "ptx/pipeline.h"

enum { WGMMA_SM = 90, WGMMA_ROWS = 64, WGMMA_MOST_COLUMNS = 256 };

/* A feed's panel in one stage. */
typedef struct {
    const feed *feed;
    index_id stage; /* its offset in shared memory */
} staged;

/* Whether wgmma can read a planned panel: it transposes only 16-bit types. */
bool wgmma_reads(const panel *p);
/* The least size of a panel's side that has so many values. */
int64_t wgmma_padded(int64_t extent);
/* The tile's columns, less those that it would multiply for nothing. */
stretch wgmma_columns(const result_tile *tile);
/* A thread's part of a tile whose rows the consumers divide. */
part *wgmma_part(const pipeline *p, int rows, int columns);

void wgmma_begin(ptx_builder *b);
/* sums += left by right; or with `replaces`, sums = left by right. */
void wgmma_panels(const pipeline *p, const part *sums, staged left, staged right, bool replaces);
/* The same for 64 rows that are in registers: FRAGMENT_WORDS of `left` for each step of k. */
void wgmma_fragments(const pipeline *p, const part *sums, const reg *left, staged right);
/* The products since wgmma_begin become a group. */
void wgmma_commit(ptx_builder *b);
/* Until at most `pending` groups are under way. */
void wgmma_await(ptx_builder *b, int pending);
/* Comes after the last wait. */
void wgmma_epilogue(const pipeline *p, const result_tile *tile, const part *sums);

/* ---- The cost model (wgmma_cost.c) ---- */

/* What a block costs, in cycles. */
typedef struct {
    double multiplying; /* of the tensor cores, or of shared memory if that cannot keep up */
    double computing;   /* the instructions that a consumer's thread issues beside them */
    double waiting;     /* for latencies that only another block can hide */
} block_cost;

/* For `bytes` of k. */
double wgmma_cycles(int rows, int columns, int64_t bytes, bool left_in_registers);
/* Of the whole grid, with its loads and its epilogues added to `main_loop`. */
double wgmma_time(const pipeline *p, const ptx_choice *choice, block_cost main_loop);
/* Of the epilogue, and of a main loop that holds `live` values and multiplies so many `columns`. */
demands wgmma_demands(const result_tile *tile, int live, int columns);

#endif
