/* An attention on mma.sync. The queries stay in shared memory, and a stage holds all that a tile of
 * keys needs. A warp has its own queries and all the keys, so its scores become the left operand of
 * the second product without leaving their registers. */
#include "ptx/mma.h"
#include "ptx/softmax.h"

enum { MOST_KEYS = 64, MOST_COLUMNS = 256, MOST_INSTRUCTIONS = 4096 };
enum {
    QUERY_REGISTERS = 4,
    PANEL_REGISTERS = 20, /* at most, since a large panel is loaded a few runs at a time */
    SPARE_REGISTERS = 64,
};

typedef struct {
    panel panel;
    int offset; /* in shared memory; that of the first stage, if it passes through the ring */
} placed_panel;

typedef struct {
    emitter *e;
    int count;       /* of scores */
    bool multiplies; /* by the values; not if only the log-sum-exp is wanted */
    weight_cost cost;
    placed_panel queries[KERNEL_MAX_SCORES], keys[KERNEL_MAX_SCORES], values;
    int twin; /* the scores whose keys are the values too, or -1 */

    ptx_choice choice;
    int64_t trips;
    bool loads_values;
    int ring_start, slab;
    ring ring;

    reg shared;
    result_tile tile;
    fragment_runs rows;
    softmax softmax;
} attender;

/* ---- Operands ---- */

static index_id depth_as_column(index_pool *to, const index_expr *variable, void *depth)
{
    const bool renamed = variable->variable == *(const uint32_t *)depth;
    return index_variable(to, renamed ? VAR_COLUMN : variable->variable, variable->high + 1);
}

/* As in the queries' gradient and the contrastive losses. */
static bool is_twin(const emitter *e, const panel *keys)
{
    const kernel *k = e->k;
    const value *x = &k->values.at[keys->value], *y = &k->values.at[k->contract.b];
    if (x->kind != VALUE_LOAD || y->kind != VALUE_LOAD || x->slot != y->slot || x->in[0] ||
        y->in[0] || keys->inner.extent != k->columns)
        return false;
    index_pool *pool = index_pool_new(e->memory);
    uint32_t depth = keys->inner.variable;
    return index_substitute(pool, k->indices, x->index, depth_as_column, &depth) ==
           index_substitute(pool, k->indices, y->index, depth_as_column, &depth);
}

/* How each operand is loaded, which no size changes. */
static attender start(emitter *e)
{
    const kernel *k = e->k;
    const stretch queries = {VAR_M, .extent = k->contract.m},
                  keys = {VAR_K, .extent = k->contract.k};
    attender a = {e, k->attention.count, k->stores.count > 0, cost_of_weight(e), .twin = -1};
    for (int i = 0; i < a.count; i++) {
        const score_product *s = &k->attention.scores[i];
        const stretch inner = {(uint32_t)(VAR_DEPTH + i), .extent = s->depth};
        a.queries[i].panel = (panel){e, s->left, .positions = queries, .inner = inner};
        a.keys[i].panel = (panel){e, s->right, .positions = keys, .inner = inner};
        panel_plan(&a.queries[i].panel);
        panel_plan(&a.keys[i].panel);
        a.twin = a.multiplies && is_twin(e, &a.keys[i].panel) ? i : a.twin;
    }
    a.values.panel = (panel){e, k->contract.b, .positions = {VAR_COLUMN, .extent = k->columns},
                             .inner = keys, .paired = true};
    if (a.multiplies)
        panel_plan(&a.values.panel);
    return a;
}

/* ---- Sizes ---- */

static int count_threads(const attender *a)
{
    return a->choice.warps * PTX_WARP;
}

/* A thread's. */
static int count_queries(const attender *a)
{
    return a->choice.rows * LANES_OF_ROW / count_threads(a);
}

/* Those of the tile that fragments cover. */
static int used_columns(const attender *a)
{
    const int64_t covered = round_up(a->e->k->columns, FRAGMENT_ROWS);
    return a->multiplies ? (int)min64(a->choice.columns, covered) : 0;
}

static int place(placed_panel *p, int64_t positions, int64_t depth, int offset)
{
    panel_resize(&p->panel, positions, depth);
    p->offset = offset;
    return offset + panel_bytes(&p->panel);
}

/* Lines of tf32 values must be whole rows of banks, or their fragments would conflict. */
static int64_t line_of_values(const attender *a)
{
    return a->values.panel.dtype == PLAIT_TF32 ? 2 * FRAGMENT_ROWS : FRAGMENT_ROWS;
}

static int ring_end(const attender *a)
{
    return a->ring_start + a->ring.stages * a->ring.stage_bytes;
}

static void resize(attender *a, const ptx_choice *choice)
{
    a->choice = *choice;
    a->trips = ceil_div(a->e->k->contract.k, choice->depth);
    int end = 0;
    for (placed_panel *p = a->queries; p < a->queries + a->count; p++)
        end = place(p, choice->rows, round_up(p->panel.inner.extent, step_depth(p->panel.dtype)),
                    end);
    a->ring_start = end;
    for (int i = 0; i < a->count; i++)
        end = place(&a->keys[i], choice->depth, a->queries[i].panel.inner.size, end);

    const int64_t columns = round_up(used_columns(a), line_of_values(a));
    a->loads_values = a->multiplies && (a->twin < 0 || a->keys[a->twin].panel.inner.size % columns);
    if (a->loads_values)
        end = place(&a->values, columns, choice->depth, end);
    a->ring = (ring){choice->stages, .stage_bytes = end - a->ring_start};
    a->slab = mma_slab(a->e, choice, FRAGMENT_ROWS, ring_end(a));
}

static int shared_bytes(const attender *a)
{
    const int epilogue = tile_bytes(a->e->k, a->choice.rows, a->slab, count_threads(a));
    return (int)max64(ring_end(a), a->multiplies ? epilogue : 0);
}

/* Lists those that pass through the ring. */
static int list_streamed(attender *a, placed_panel **out)
{
    for (int i = 0; i < a->count; i++)
        out[i] = &a->keys[i];
    out[a->count] = &a->values;
    return a->count + a->loads_values;
}

/* ---- Choices ---- */

static void add_product(const attender *a, const panel *right, int64_t size, mma_work *work)
{
    const double bytes = (double)size * (double)plait_dtype_size(right->dtype);
    work->products += a->choice.rows * a->choice.depth * bytes;
    work->read_bytes += a->choice.warps * a->choice.depth * bytes;
}

/* Beside its weights, a trip of a softmax finds each query's peak and decay, and scales the sums.
 */
static double count_instructions(const attender *a, int points, int sums)
{
    enum { FOR_TRIP = 32, FOR_QUERY = 16 };
    const int64_t rescaling = count_queries(a) * (FOR_QUERY + a->cost.instructions) + sums;
    return (double)(FOR_TRIP + points * a->cost.instructions +
                    (a->e->k->attention.logit ? rescaling : 0));
}

/* A bias or a mask takes registers for its addresses too. */
static int count_registers(const attender *a, int points, int sums)
{
    const int loaded = (int)a->cost.bytes / 4 - a->count;
    return sums + points * (a->cost.registers + loaded) + count_queries(a) * QUERY_REGISTERS +
           SPARE_REGISTERS;
}

static mma_work measure(attender *a)
{
    const ptx_choice *choice = &a->choice;
    const int threads = count_threads(a), points = choice->rows * choice->depth / threads;
    const int sums = choice->rows * used_columns(a) / threads;
    mma_work work = {a->trips, .instructions = count_instructions(a, points, sums),
                     .registers = count_registers(a, points, sums),
                     .shared_bytes = shared_bytes(a)};
    for (int i = 0; i < a->count; i++) {
        add_product(a, &a->keys[i].panel, a->keys[i].panel.inner.size, &work);
        work.read_bytes += panel_bytes(&a->queries[i].panel);
    }
    add_product(a, &a->values.panel, used_columns(a), &work);

    placed_panel *streamed[KERNEL_MAX_SCORES + 1];
    for (int i = list_streamed(a, streamed); i--;) {
        const panel_cost cost = panel_cost_of(&streamed[i]->panel, threads);
        work.loaded_bytes += panel_bytes(&streamed[i]->panel);
        work.instructions += cost.instructions;
        work.registers += (int)min64(cost.registers, PANEL_REGISTERS);
    }
    return work;
}

static void offer_stages(attender *a, ptx_choice choice, ptx_offers *offers)
{
    const int64_t points = choice.rows * choice.depth / (choice.warps * PTX_WARP);
    const int64_t most =
        min64(a->e->b->sm >= 80 ? 3 : 2, ceil_div(a->e->k->contract.k, choice.depth));
    if (choice.depth > FRAGMENT_ROWS && points * a->cost.instructions > MOST_INSTRUCTIONS)
        return;
    /* With one stage nothing is loaded ahead, so it is the last resort. */
    const uint32_t before = offers->count;
    for (choice.stages = (int)most; choice.stages > (offers->count > before); choice.stages--) {
        resize(a, &choice);
        const mma_work work = measure(a);
        if (mma_fits(a->e, work.registers, work.shared_bytes))
            ARRAY_PUSH(a->e->memory, *offers, (ptx_offer){choice, mma_time(a->e, &choice, &work)});
    }
}

static bool suits(const emitter *e)
{
    const kernel *k = e->k;
    bool all = !k->stores.count || fragments_take(e, k->values.at[k->contract.a].dtype);
    for (int i = 0; i < k->attention.count; i++)
        all &= fragments_take(e, k->values.at[k->attention.scores[i].left].dtype);
    return all && sum_type(k) == PLAIT_F32;
}

/* Each tile of columns computes the scores again, so there are few. */
void ptx_offer_mma_attention(emitter *e, ptx_offers *offers)
{
    static const struct {
        int rows, warps;
    } heights[] = {{128, 4}, {128, 8}, {64, 4}, {32, 2}, {16, 1}};
    if (!suits(e))
        return;
    attender a = start(e);
    const int64_t wanted = a.multiplies ? power_of_two_above(e->k->columns) : 0;
    const int widest = (int)min64(max64(wanted, FRAGMENT_ROWS), MOST_COLUMNS);
    for (size_t i = 0; i < COUNT_OF(heights); i++)
        for (int columns = widest; columns >= min64(widest, MOST_COLUMNS / 4); columns /= 2)
            for (int keys = MOST_KEYS; keys >= FRAGMENT_ROWS; keys /= 2)
                if (keys == FRAGMENT_ROWS || keys < 2 * e->k->contract.k)
                    offer_stages(
                        &a,
                        (ptx_choice){PTX_MMA, heights[i].rows, columns, keys, 0, heights[i].warps},
                        offers);
}

/* ---- Loading ---- */

static reg base_of(const attender *a, const placed_panel *p)
{
    return ptx_offset(a->e->b, a->shared, p->offset);
}

static void load_queries(attender *a)
{
    const crew all = {ptx_bind(a->e, a->e->b->thread, a->tile.threads), .count = a->tile.threads};
    for (placed_panel *p = a->queries; p < a->queries + a->count; p++) {
        p->panel.batch = a->tile.batch;
        p->panel.positions = a->tile.rows;
        panel_load(&p->panel, all, base_of(a, p), ptx_integer(PLAIT_I32, 0));
    }
}

static void load_keys(attender *a, index_id trip, reg stage)
{
    placed_panel *streamed[KERNEL_MAX_SCORES + 1];
    a->values.panel.positions.first = a->tile.columns.first;
    for (int i = 0, count = list_streamed(a, streamed); i < count; i++) {
        panel *p = &streamed[i]->panel;
        p->batch = a->tile.batch;
        const crew all = crew_for_trip(a->e, &a->choice, trip, a->trips,
                                       i < a->count ? &p->positions : &p->inner);
        panel_load(p, all, base_of(a, streamed[i]), stage);
    }
    ptx_commit_copies(a->e->b);
}

/* Waits for the trip's stage. The barrier also shows that the last one is free for new keys. */
static void take_stage(attender *a, index_id trip)
{
    emitter *e = a->e;
    const int ahead = a->ring.stages - 1;
    if (!ahead) {
        ptx_barrier(e->b);
        load_keys(a, trip, a->ring.now);
    }
    ptx_await_copies(e->b, (int)max64(ahead - 1, 0));
    ptx_barrier(e->b);
    if (ahead)
        load_keys(a, index_offset(e->indices, trip, ahead), a->ring.last);
}

/* ---- Multiplying ---- */

static fragment_runs adjacent_runs(index_id first, int positions)
{
    return (fragment_runs){first, positions / FRAGMENT_ROWS, FRAGMENT_ROWS};
}

static part *score(const attender *a, int i)
{
    emitter *e = a->e;
    const panel *keys = &a->keys[i].panel;
    const fragment_source sources[] = {
        {&a->queries[i].panel, false, a->rows, base_of(a, &a->queries[i]),
         ptx_integer(PLAIT_I32, 0)},
        {keys, true, adjacent_runs(0, a->choice.depth), base_of(a, &a->keys[i]), a->ring.now}};
    part *scores = part_of_fragments(e, a->rows, sources[1].runs);
    part_clear(e, scores, PLAIT_F32);
    for (int step = 0; step < keys->inner.size / step_depth(keys->dtype); step++) {
        fragments read[2];
        for (int side = 0; side < 2; side++)
            fragments_read(&sources[side], step, &read[side]);
        fragments_multiply(e, keys->dtype, &read[0], &read[1], scores);
    }
    return scores;
}

static void add_values(const attender *a, const part *weights)
{
    const placed_panel *from = a->loads_values ? &a->values : &a->keys[a->twin];
    const panel values = a->loads_values ? from->panel : panel_turned(&from->panel);
    const index_id first = a->loads_values ? 0 : a->tile.columns.first;
    const fragment_source source = {&values, true, adjacent_runs(first, used_columns(a)),
                                    base_of(a, from), a->ring.now};
    for (int step = 0; step < a->choice.depth / step_depth(values.dtype); step++) {
        fragments left = {.count = a->rows.count}, right;
        for (int i = 0; i < left.count; i++)
            fragment_from_part(a->e, weights, i, step, left.words[i]);
        fragments_read(&source, step, &right);
        fragments_multiply(a->e, values.dtype, &left, &right, a->softmax.result);
    }
}

static void attend_to(attender *a, index_id trip)
{
    emitter *e = a->e;
    const int depth = a->choice.depth;
    part *scores[KERNEL_MAX_SCORES];
    for (int i = 0; i < a->count; i++)
        scores[i] = score(a, i);
    part *weights = part_of_fragments(e, a->rows, adjacent_runs(0, depth));
    const stretch keys = {VAR_K, e->k->contract.k, depth, ptx_join(e, trip, depth, 0)};
    softmax_weigh(&a->softmax, &keys, scores, weights);
    softmax_decay(&a->softmax);
    if (a->multiplies)
        add_values(a, weights);
}

static void stream_keys(attender *a)
{
    emitter *e = a->e;
    load_queries(a);
    for (int i = 0; i < a->ring.stages - 1; i++)
        load_keys(a, index_constant(e->indices, i),
                  ptx_integer(PLAIT_I32, i * a->ring.stage_bytes));
    part_clear(e, a->softmax.result, PLAIT_F32);
    softmax_start(&a->softmax);

    const index_id trip = ring_open(e, &a->ring, a->trips);
    take_stage(a, trip);
    attend_to(a, trip);
    ring_close(e, &a->ring);
    softmax_finish(&a->softmax);
}

ptx_grid ptx_mma_attention(emitter *e, const ptx_choice *choice)
{
    attender a = start(e);
    resize(&a, choice);
    ptx_note(e->b, "mma on tiles of %d queries and %d columns, in %d stages of %d keys",
             choice->rows, choice->columns, choice->stages, choice->depth);
    a.shared = ptx_dynamic_shared(e->b, shared_bytes(&a));
    a.tile = tile_of_block(e, choice->rows, choice->columns, count_threads(&a));
    index_id warp = ptx_bind(e, e->b->thread, a.tile.threads);
    ptx_take_digit(e, &warp, PTX_WARP);
    const int queries = choice->rows / choice->warps;
    a.rows = adjacent_runs(ptx_join(e, warp, queries, 0), queries);
    a.softmax = (softmax){&a.tile, part_of_fragments(e, a.rows, adjacent_runs(0, used_columns(&a))),
                          .lanes = LANES_OF_ROW};

    stream_keys(&a);
    if (a.multiplies) {
        ptx_barrier(e->b);
        tile_epilogue(&a.tile, a.softmax.result, a.shared, a.slab);
    }
    return (ptx_grid){tile_count(e->k, choice->rows, choice->columns), a.tile.threads};
}
