/* The portable contraction: a block computes one tile of the result, of a size that fills the chip.
 */
#include "ptx/product.h"

enum { WARP_COLUMNS = 8 }; /* threads of a warp that are side by side in the tile */

static const tiling tilings[] = {
    {{128, 64}, {8, 8}}, {{64, 128}, {8, 8}}, {{64, 64}, {8, 4}}, {{128, 32}, {8, 4}},
    {{32, 128}, {4, 8}}, {{64, 32}, {4, 4}},  {{32, 64}, {4, 4}}, {{128, 16}, {4, 4}},
    {{16, 128}, {4, 4}}, {{32, 32}, {2, 4}},  {{64, 16}, {4, 2}}, {{32, 16}, {2, 2}},
    {{16, 32}, {2, 2}},
};

void ptx_offer_contract(emitter *e, ptx_offers *offers)
{
    for (const tiling *t = tilings; t < tilings + COUNT_OF(tilings); t++) {
        const ptx_choice c = {PTX_PORTABLE, t->size[0], t->size[1], 0, 2, TILE_THREADS / PTX_WARP};
        if (!tile_used_rows(e->k, c.rows) ||
            tile_bytes(e->k, c.rows, c.columns, TILE_THREADS) > PTX_USUAL_SHARED_BYTES)
            continue;
        const int64_t time = tiling_work(t) * grid_time(e, tile_count(e->k, c.rows, c.columns));
        ARRAY_PUSH(e->memory, *offers, (ptx_offer){c, (double)time});
    }
}

static tiling tiling_of(const ptx_choice *choice)
{
    const tiling *t = tilings;
    while (t->size[0] != choice->rows || t->size[1] != choice->columns)
        t++;
    return *t;
}

ptx_grid ptx_contract(emitter *e, const ptx_choice *choice)
{
    const tiling t = tiling_of(choice);
    const int rows = choice->rows, columns = choice->columns;
    const result_tile tile = tile_of_block(e, rows, columns, TILE_THREADS);
    product p = product_of_tile(&tile);
    product_place(&p, &t, (int)min64(columns / t.part[1], WARP_COLUMNS));
    const int64_t bytes =
        max64(product_place_buffers(&p, 0), tile_bytes(e->k, rows, columns, TILE_THREADS));
    p.shared = (ptx_array){PTX_SHARED, p.dtype, .base = ptx_shared(e->b, bytes)};
    ptx_note(e->b, "tiles of %d x %d, in panels of %d", rows, columns, p.depth);

    part *sums = product_part(&p);
    part_clear(e, sums, p.dtype);
    product_multiply(&p, sums);
    tile_epilogue(&tile, sums, p.shared.base, columns);
    return (ptx_grid){tile_count(e->k, rows, columns), TILE_THREADS};
}
