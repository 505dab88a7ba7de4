/* The contract skeleton. A task owns a tile of the result, and runs through all of k for it:
 *
 *     for each slab of k:         pack one operand, in panels as wide as the register tile
 *         for each band of the other:     find it in memory, or pack it
 *             for each panel:                 multiply, a strip at a time
 *             the epilogue, after the last slab, while the band is in cache
 *     or the epilogue here, if it needs the whole tile
 */
#ifndef CPU_CONTRACT_H
#define CPU_CONTRACT_H

#include "cpu/emitter.h"

enum { BAND = 24 }; /* a multiple of every strip */

/* An operand, and the side of the result that it spans. */
typedef struct {
    value_id value;
    uint32_t variable;
    int64_t extent, block;     /* the whole side, and a task's share */
    const char *first, *count; /* that share, as C */
    bool along_k;              /* its elements lie in memory along k, not along the side */
} operand;

typedef struct {
    emitter *e;
    const char *type;
    int64_t size; /* of an element */

    /* Strips are of A and panels of B, unless they are `swapped`. The product is then the result's
     * transpose. */
    operand strips, panels;
    bool swapped;
    /* It is a matrix by its own transpose. Tasks then take the square blocks on and above the
     * diagonal, and finish each one's mirror image too. */
    bool mirrored;
    bool in_place;      /* the strips are not packed */
    operand sum;        /* the variable that is summed over; its block is a slab */
    const char *prefix; /* of its arrays' names */

    int64_t strip, vectors, panel; /* the register tile's rows, and its width in both units */
    int64_t pitch, panel_pitch;    /* between the product's rows, and between panels */
} tiling;

tiling choose_tiling(emitter *e);
/* For an attention's scores[i]: the strips are those of `whole`, and the panels span its slab. */
tiling score_tiling(const tiling *whole, int i);
/* Of one product in the batch. Each is a task. */
int64_t count_blocks(const tiling *t);
/* A pitch for rows of this length at which they do not compete for cache sets. */
int64_t pitch_for(const tiling *t, int64_t length);
/* The values that an operand is computed from. */
bool *needs_of(const emitter *e, value_id root);
bool is_plain_load(const emitter *e, value_id id);

/* Opens a loop over the panels. Each is at `panel`, and has `span` positions from `edge` on. */
void open_panels(const tiling *t);
void pack_panels(const tiling *t);
/* Evaluates `id` for the current slab, at the current position of the other variables. */
void put_slab(const tiling *t, value_id id, const char *target);
/* These make element (i, k) of the band starts[i][offsets[k]]. */
void find_offsets(const tiling *t);
void find_starts(const tiling *t);

/* Lists what the current band's tiles should prefetch, or gives false if there is nothing. An
 * attention's go to scores[0]. */
bool list_errands(const tiling *t, const tiling *scores, int score_count);

/* ---- The loops that an attention shares ---- */

int64_t count_tasks(const tiling *t);
/* Declares the task's `batch`, and both sides' blocks. */
void deal_tiles(const tiling *t);
/* The panels, the starts and the offsets. */
void declare_operands(const tiling *t);
void open_slabs(const tiling *t);
/* Opens a loop over the bands. Each has `lines` rows from `band` on. */
void open_bands(const tiling *t);
/* The band by the panels, into `sums`, or onto them if `resume`, a C expression, holds. */
void multiply_band(const tiling *t, const char *sums, const char *resume, bool has_errands);
/* The stores for the band, whose results are in `sums`. */
void finish_band(const tiling *t);

#endif
