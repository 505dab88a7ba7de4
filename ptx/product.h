/* Tiles of matrix products, of which the contract and attention skeletons are made. A block
 * computes a tile, and each thread a part of that in registers. */
#ifndef PTX_PRODUCT_H
#define PTX_PRODUCT_H

#include "ptx/emitter.h"

enum { TILE_THREADS = 128, LEAST_TILE = 16, MOST_PART = 16 };

/* Rows, then columns. All are powers of two. */
typedef struct {
    int size[2]; /* of the tile */
    int part[2]; /* of a thread's part of it */
} tiling;

/* The values [first, first + size) of one of the kernel's variables, as far as its extent goes. */
typedef struct {
    uint32_t variable;
    int64_t extent, size;
    index_id first;
} stretch;

/* In shared memory it lies as [k][position], where a position is a row or a column. */
typedef struct {
    value_id value;
    stretch positions;
    bool resident;   /* whole in shared memory; otherwise it passes through in panels */
    int offset;      /* in shared memory; that of the first buffer, if it has two */
    int pad_every;   /* so many values of k are followed by a vector of padding; 0 for none */
    int part, run;   /* the positions that a thread has, and how many of them are adjacent */
    index_id thread; /* the thread's place among those that share them out */

    /* The block loads a panel in patches, of which each thread has `width` adjacent elements. */
    bool along_k;
    int width, patch_size, patch_depth;
    index_id load_position, load_k;
} operand;

typedef struct {
    emitter *e;
    plait_dtype dtype;
    index_id batch;
    stretch inner; /* what is summed over, here called k */
    operand operands[2];
    int depth;  /* of a panel */
    int buffer; /* the elements of one panel of each operand that is not resident */
    ptx_array shared;
    reg sums[MOST_PART][MOST_PART];
} product;

static inline int vector_length(plait_dtype dtype)
{
    return PTX_VECTOR_BYTES / (int)plait_dtype_size(dtype);
}

/* ---- The main loop (product.c) ---- */

/* Roughly a thread's multiplications, shared loads and global loads for one k. */
int tiling_work(const tiling *t);
/* Roughly the time of a grid, in halves of a block's. */
int64_t grid_time(const emitter *e, int64_t blocks);

/* Shares out the tile and its loads, with `lanes` threads of each warp side by side. */
void product_place(product *p, const tiling *t, int lanes);
/* These take a place in shared memory, in bytes, and give the end of what they put there. */
int product_place_buffers(product *p, int start);
int product_place_resident(const product *p, operand *o, int64_t values_of_k, int start);

/* The thread's ith position, within the tile or as a coordinate. */
index_id product_position(const product *p, const operand *o, int i);
coordinate product_coordinate(const product *p, const operand *o, int i);
/* Where an element of the operand is in shared memory. */
index_id product_element(const product *p, const operand *o, index_id k, index_id position);

void product_load_resident(const product *p, const operand *o);
/* The sums become variables, for the next loop. */
void product_clear(product *p);
/* Adds to the sums. A barrier comes before it reads shared memory, and another after. */
void product_multiply(const product *p);

/* ---- A block's tile of the kernel's result (tile.c) ---- */

typedef struct {
    tiling tiling;
    index_id row_tile, column_tile;
    product product; /* of the contraction's operands */
} result_tile;

/* 0 if the tile cannot hold one of the body's reductions. */
int64_t tile_used_rows(const kernel *k, const tiling *t);
int64_t tile_count(const kernel *k, const tiling *t);
/* Of shared memory, in the epilogue. */
int tile_bytes(const tiling *t, plait_dtype dtype);
/* Its product has yet to be placed. */
result_tile tile_of_block(emitter *e, tiling t);
/* Runs the body on the sums. It overwrites the product's shared memory from the start. */
void tile_epilogue(const result_tile *r);

#endif
