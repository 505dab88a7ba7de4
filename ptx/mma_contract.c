/* A contraction on mma.sync. Panels of both operands pass through a ring of stages in shared
 * memory, and each warp reads the fragments of the next step while it multiplies those of this one.
 */
#include "ptx/mma.h"

enum { SPARE_REGISTERS = 24 };

typedef struct {
    int rows, columns;
    int warps[2]; /* down and across */
} warp_tiling;

static const warp_tiling tilings[] = {
    {128, 128, {2, 2}}, {256, 128, {4, 2}}, {128, 256, {2, 4}}, {128, 128, {2, 4}},
    {256, 64, {4, 1}},  {64, 256, {1, 4}},  {128, 64, {2, 2}},  {64, 128, {2, 2}},
    {64, 64, {2, 2}},   {128, 32, {4, 1}},  {32, 128, {1, 4}},  {64, 32, {2, 2}},
    {32, 64, {2, 2}},   {128, 16, {4, 1}},  {16, 64, {1, 4}},   {32, 32, {2, 2}},
};

typedef struct {
    emitter *e;
    ptx_choice choice;
    const int *warps;
    panel panels[2];
    int64_t trips;
    int slab; /* of the epilogue */

    ring ring;
    fragment_source sources[2];
    part *sums;
} contractor;

/* ---- Sizes ---- */

static int count_threads(const contractor *c)
{
    return c->choice.warps * PTX_WARP;
}

static int stage_bytes(const contractor *c)
{
    return panel_bytes(&c->panels[0]) + panel_bytes(&c->panels[1]);
}

static int ring_bytes(const contractor *c)
{
    return c->choice.stages * stage_bytes(c);
}

static int shared_bytes(const contractor *c)
{
    return (int)max64(ring_bytes(c),
                      tile_bytes(c->e->k, c->choice.rows, c->slab, count_threads(c)));
}

/* A warp's runs of 16 rows or columns. */
static int count_runs(const contractor *c, int side)
{
    return (int)c->panels[side].positions.size / (FRAGMENT_ROWS * c->warps[side]);
}

static int count_registers(const contractor *c)
{
    const int fragment_words = FRAGMENT_WORDS * (count_runs(c, 0) + count_runs(c, 1));
    int count = c->choice.rows * c->choice.columns / count_threads(c) + 2 * fragment_words;
    for (const panel *p = c->panels; p < c->panels + 2; p++)
        count += panel_cost_of(p, count_threads(c)).registers;
    return count + SPARE_REGISTERS;
}

/* How each operand is loaded, which no size changes. */
static contractor start(emitter *e)
{
    const kernel *k = e->k;
    const stretch inner = {VAR_K, .extent = k->contract.k};
    contractor c = {
        e, .panels = {{e, k->contract.a, 0, {VAR_M, .extent = k->contract.m}, .inner = inner},
                      {e, k->contract.b, 0, {VAR_COLUMN, .extent = k->columns}, .inner = inner}}};
    for (panel *p = c.panels; p < c.panels + 2; p++)
        panel_plan(p);
    return c;
}

static void resize(contractor *c, const ptx_choice *choice)
{
    const warp_tiling *t = tilings;
    while (t->rows != choice->rows || t->columns != choice->columns ||
           t->warps[0] * t->warps[1] != choice->warps)
        t++;
    c->choice = *choice;
    c->warps = t->warps;
    c->trips = ceil_div(c->e->k->contract.k, choice->depth);
    panel_resize(&c->panels[0], choice->rows, choice->depth);
    panel_resize(&c->panels[1], choice->columns, choice->depth);
    c->slab = mma_slab(c->e, choice, FRAGMENT_ROWS * t->warps[1], ring_bytes(c));
}

/* ---- Choices ---- */

static double estimate(const contractor *c)
{
    const ptx_choice *choice = &c->choice;
    const double depth_bytes = choice->depth * (double)plait_dtype_size(c->panels->dtype);
    const int fragment_rows = FRAGMENT_ROWS * (count_runs(c, 0) + count_runs(c, 1));
    mma_work work = {
        .trips = c->trips,
        .products = choice->rows * choice->columns * depth_bytes,
        .read_bytes = choice->warps * fragment_rows * depth_bytes,
        .loaded_bytes = (choice->rows + choice->columns) * depth_bytes,
        .registers = count_registers(c),
        .shared_bytes = shared_bytes(c),
    };
    for (const panel *p = c->panels; p < c->panels + 2; p++)
        work.instructions += panel_cost_of(p, count_threads(c)).instructions;
    return mma_time(c->e, choice, &work);
}

/* Operands that pass through registers are only one stage ahead. */
static void offer_stages(contractor *c, ptx_choice choice, ptx_offers *offers)
{
    const bool copies = c->panels[0].copies || c->panels[1].copies;
    const int64_t trips = ceil_div(c->e->k->contract.k, choice.depth);
    const int64_t fewest = min64(copies ? 3 : 2, trips), most = min64(copies ? 4 : 2, trips);
    for (choice.stages = (int)fewest; choice.stages <= most; choice.stages++) {
        resize(c, &choice);
        if (mma_fits(c->e, count_registers(c), shared_bytes(c)))
            ARRAY_PUSH(c->e->memory, *offers, (ptx_offer){choice, estimate(c)});
    }
}

void ptx_offer_mma_contract(emitter *e, ptx_offers *offers)
{
    const kernel *k = e->k;
    const plait_dtype dtype = k->values.at[k->contract.a].dtype;
    if (!fragments_take(e, dtype))
        return;
    contractor c = start(e);
    const int step = step_depth(dtype);
    for (const warp_tiling *t = tilings; t < tilings + COUNT_OF(tilings); t++) {
        ptx_choice choice = {PTX_MMA, t->rows, t->columns, .warps = t->warps[0] * t->warps[1]};
        for (choice.depth = step; choice.depth <= 4 * step; choice.depth *= 2) {
            const int64_t depth = k->contract.k;
            const bool suits = choice.depth == step ? depth <= step : choice.depth < 2 * depth;
            if (suits && tile_used_rows(k, t->rows))
                offer_stages(&c, choice, offers);
        }
    }
}

/* ---- The main loop ---- */

/* The warps take runs in turn, so that each has some in every slab of the epilogue. */
static void place_warps(contractor *c, const result_tile *tile, reg shared)
{
    emitter *e = c->e;
    index_id warp = ptx_bind(e, e->b->thread, tile->threads);
    ptx_take_digit(e, &warp, PTX_WARP);
    for (int side = 0; side < 2; side++) {
        panel *p = &c->panels[side];
        p->batch = tile->batch;
        p->positions = side ? tile->columns : tile->rows;
        const index_id first =
            ptx_join(e, ptx_take_digit(e, &warp, c->warps[side]), FRAGMENT_ROWS, 0);
        c->sources[side] = (fragment_source){
            p, side, {first, count_runs(c, side), FRAGMENT_ROWS * c->warps[side]}, .base = shared};
        shared = ptx_offset(e->b, shared, panel_bytes(p));
    }
    c->sums = part_of_fragments(e, c->sources[0].runs, c->sources[1].runs);
}

/* Starts to load the panels with this number, of those operands that do or do not copy. */
static void fetch(contractor *c, bool copies, index_id number, fetched **out)
{
    for (int side = 0; side < 2; side++) {
        panel *p = &c->panels[side];
        out[side] = NULL;
        if (p->copies == copies && index_at(c->e->indices, number)->low < c->trips)
            out[side] =
                panel_fetch(p, crew_for_trip(c->e, &c->choice, number, c->trips, &p->inner));
    }
}

static void deliver(const contractor *c, fetched **panels, reg stage)
{
    for (int side = 0; side < 2; side++)
        if (panels[side])
            panel_deliver(panels[side], c->sources[side].base, stage);
}

static void copy(contractor *c, index_id number, reg stage)
{
    fetched *panels[2];
    fetch(c, true, number, panels);
    deliver(c, panels, stage);
    ptx_commit_copies(c->e->b);
}

static void read_step(contractor *c, reg stage, int step, fragments *out)
{
    for (int side = 0; side < 2; side++) {
        c->sources[side].stage = stage;
        fragments_read(&c->sources[side], step, &out[side]);
    }
}

/* Fills the ring, and waits for its first stage. */
static void fill(contractor *c)
{
    emitter *e = c->e;
    fetched *panels[2];
    fetch(c, false, 0, panels);
    for (int i = 0; i < c->choice.stages; i++)
        copy(c, index_constant(e->indices, i), ptx_integer(PLAIT_I32, i * c->ring.stage_bytes));
    deliver(c, panels, ptx_integer(PLAIT_I32, 0));
    ptx_await_copies(e->b, c->choice.stages - 1);
    ptx_barrier(e->b);
}

/* A trip's one barrier comes before its last step, whose fragments are in registers by then. So it
 * shows both that the next stage is whole and that this one is free. */
static void turn_stage(contractor *c, index_id trip, fetched **through_registers, fragments *next)
{
    emitter *e = c->e;
    deliver(c, through_registers, c->ring.next);
    ptx_await_copies(e->b, c->choice.stages - 2);
    ptx_barrier(e->b);
    read_step(c, c->ring.next, 0, next);
    copy(c, index_offset(e->indices, trip, c->choice.stages), c->ring.now);
}

static void multiply(contractor *c)
{
    emitter *e = c->e;
    const plait_dtype dtype = c->panels->dtype;
    const int steps = c->choice.depth / step_depth(dtype);
    fragments first[2], read[2][2];
    read_step(c, ptx_integer(PLAIT_I32, 0), 0, first);
    for (int side = 0; side < 2; side++)
        fragments_carry(e, &first[side]);
    part_clear(e, c->sums, PLAIT_F32);

    const index_id trip = ring_open(e, &c->ring, c->trips);
    fetched *through_registers[2];
    fetch(c, false, index_offset(e->indices, trip, 1), through_registers);
    const fragments *now = first;
    for (int step = 1; step <= steps; step++) {
        fragments *next = read[step % 2];
        if (step < steps)
            read_step(c, c->ring.now, step, next);
        else if (c->trips > 1)
            turn_stage(c, trip, through_registers, next);
        fragments_multiply(e, dtype, &now[0], &now[1], c->sums);
        now = next;
    }
    for (int side = 0; c->trips > 1 && side < 2; side++)
        fragments_assign(e, &first[side], &now[side]);
    ring_close(e, &c->ring);
}

ptx_grid ptx_mma_contract(emitter *e, const ptx_choice *choice)
{
    contractor c = start(e);
    resize(&c, choice);
    c.ring = (ring){choice->stages, .stage_bytes = stage_bytes(&c)};
    ptx_note(e->b, "mma on tiles of %d x %d, in %d stages of %d", choice->rows, choice->columns,
             choice->stages, choice->depth);
    const result_tile tile = tile_of_block(e, choice->rows, choice->columns, count_threads(&c));
    const reg shared = ptx_dynamic_shared(e->b, shared_bytes(&c));
    place_warps(&c, &tile, shared);

    fill(&c);
    multiply(&c);
    ptx_barrier(e->b);
    tile_epilogue(&tile, c.sums, shared, c.slab);
    return (ptx_grid){tile_count(e->k, choice->rows, choice->columns), tile.threads};
}
