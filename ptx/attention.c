/* The portable attention. A block has a tile of queries, and takes the keys a tile at a time: it
 * computes their scores, turns those into weights, and multiplies the weights by the values. The
 * weights pass through shared memory. */
#include "ptx/product.h"
#include "ptx/softmax.h"

enum {
    QUERIES = 4,      /* of a thread */
    FEWEST_LANES = 8, /* that share a query */
    MOST_KEYS = 64,

    /* For each of a thread's queries. These also keep the weights and buffers in shared memory. */
    MOST_SUM_BYTES = 64,
    MOST_WEIGHT_BYTES = 32,
    MOST_POINT_BYTES = 64, /* of the scores, and of all that is loaded beside them */
    MOST_INSTRUCTIONS = 1024,

    TILE_LATENCY = 512, /* in instructions: the shuffles, and waiting for each first panel */
};

typedef struct {
    tiling scores, result; /* queries by keys, and queries by columns */
} attention_tiling;

typedef struct {
    emitter *e;
    const attention_form *form;
    attention_tiling tiling;
    int lanes;
    bool multiplies; /* by the values; not if only the log-sum-exp is wanted */
    result_tile tile;
    /* The first has the queries and keys of the tile, even if the kernel has no scores. */
    product scores[KERNEL_MAX_SCORES], result;
    softmax softmax;
} attender;

/* ---- Choosing the tiles ---- */

static tiling tiling_for(int lanes, int width)
{
    return (tiling){{TILE_THREADS / lanes * QUERIES, width}, {QUERIES, width / lanes}};
}

static bool fits_registers(const attention_tiling *t, weight_cost cost, int64_t bytes)
{
    const int keys = t->scores.part[1];
    return t->result.part[1] * bytes <= MOST_SUM_BYTES &&
           (keys == 1 ||
            (keys * bytes <= MOST_WEIGHT_BYTES && keys * cost.bytes <= MOST_POINT_BYTES &&
             keys * cost.instructions <= MOST_INSTRUCTIONS));
}

/* Each tile of columns computes the scores again. */
static double estimate(const emitter *e, const attention_tiling *t, weight_cost cost)
{
    const kernel *k = e->k;
    const int keys = t->scores.size[1];
    int64_t work = TILE_LATENCY + QUERIES * t->scores.part[1] * cost.instructions;
    for (int i = 0; i < k->attention.count; i++)
        work += k->attention.scores[i].depth * tiling_work(&t->scores);
    if (k->stores.count)
        work += min64(keys, k->contract.k) * tiling_work(&t->result);
    return (double)work * (double)ceil_div(k->contract.k, keys) *
           (double)grid_time(e, tile_count(k, t->result.size[0], t->result.size[1]));
}

void ptx_offer_attention(emitter *e, ptx_offers *offers)
{
    const int64_t bytes = (int64_t)plait_dtype_size(sum_type(e->k));
    const weight_cost cost = cost_of_weight(e);
    for (int lanes = FEWEST_LANES; lanes <= PTX_WARP; lanes *= 2) {
        const int narrowest = (int)max64(lanes, LEAST_TILE);
        for (int keys = narrowest; keys <= MOST_KEYS; keys *= 2) {
            for (int columns = narrowest; columns <= lanes * MOST_PART; columns *= 2) {
                const attention_tiling t = {tiling_for(lanes, keys), tiling_for(lanes, columns)};
                const ptx_choice c = {PTX_PORTABLE,           t.result.size[0], columns, keys, 2,
                                      TILE_THREADS / PTX_WARP};
                if (fits_registers(&t, cost, bytes))
                    ARRAY_PUSH(e->memory, *offers, (ptx_offer){c, estimate(e, &t, cost)});
            }
        }
    }
}

/* ---- Placing the products ---- */

/* The lanes of a query write their weights a run of keys apart, and the padding sends these to
 * different banks. */
static void place_result(attender *a)
{
    product *p = &a->result;
    *p = product_of_tile(&a->tile);
    p->inner.size = min64(a->tiling.scores.size[1], p->inner.extent);
    p->operands[0].resident = true;
    p->operands[0].pad_every = (int)min64(a->tiling.scores.part[1], vector_length(p->dtype));
    product_place(p, &a->tiling.result, a->lanes);
}

/* Its runs follow the result's, so that a thread has the same points in scores of any type. */
static void place_scores(attender *a, int i)
{
    const product *result = &a->result;
    const score_product *s = &a->form->scores[i];
    const bool absent = i >= a->form->count;
    product *p = &a->scores[i];
    *p = (product){a->e, absent ? result->dtype : widened(a->e->k->values.at[s->left].dtype),
                   result->batch, .inner = {(uint32_t)(VAR_DEPTH + i), s->depth, .size = s->depth}};
    p->operands[0] = (operand){s->left, result->operands[0].positions, .resident = absent};
    p->operands[1] = (operand){s->right, result->inner, .resident = absent};
    product_place(p, &a->tiling.scores, a->lanes);
    p->operands[0].run = result->operands[0].run;
    p->operands[1].run = result->operands[0].pad_every;
}

/* The weights come first, then the queries that stay, and then the buffers, which the products use
 * in turn. The finished tile replaces them all. Gives the bytes. */
static int lay_out(attender *a)
{
    product *result = &a->result;
    int start = 0, end = 0;
    if (a->multiplies)
        start = product_place_resident(result, result->operands, a->tiling.scores.size[1], 0);
    for (product *p = a->scores; p < a->scores + a->form->count; p++)
        if (p->operands[0].resident)
            start = product_place_resident(p, p->operands, p->inner.size, start);
    for (product *p = a->scores; p < a->scores + a->form->count; p++)
        end = (int)max64(end, product_place_buffers(p, start));
    if (!a->multiplies)
        return end;
    end = (int)max64(end, product_place_buffers(result, start));
    const int *size = a->tiling.result.size;
    return (int)max64(end, tile_bytes(a->e->k, size[0], size[1], TILE_THREADS));
}

/* Queries stay in shared memory if there is room, and are otherwise loaded again for each tile. */
static void place_shared(attender *a)
{
    for (product *p = a->scores; p < a->scores + a->form->count; p++) {
        p->operands[0].resident = true;
        if (lay_out(a) > PTX_USUAL_SHARED_BYTES)
            p->operands[0].resident = false;
    }
    const reg base = ptx_shared(a->e->b, max64(lay_out(a), PTX_VECTOR_BYTES));
    a->result.shared = (ptx_array){PTX_SHARED, a->result.dtype, .base = base};
    for (product *p = a->scores; p < a->scores + a->form->count; p++)
        p->shared = (ptx_array){PTX_SHARED, p->dtype, .base = base};
}

/* ---- The main loop ---- */

static void post_weights(const attender *a, const part *weights)
{
    const product *p = &a->result;
    ptx_element elements[PTX_MAX_POINTS];
    for (int i = 0; i < QUERIES * weights->columns; i++) {
        const int query = i % QUERIES, key = i / QUERIES;
        elements[i] = (ptx_element){
            product_element(p, &p->operands[0], weights->column[key], weights->row[query]),
            ptx_truth(true), ptx_cast(a->e->b, p->dtype, weights->sums[query][key])};
    }
    ptx_write(a->e, &p->shared, QUERIES * weights->columns, elements);
}

static void attend_to(attender *a, index_id first_key)
{
    part *scores[KERNEL_MAX_SCORES], *weights = product_part(&a->scores[0]);
    a->result.inner.first = first_key;
    for (int i = 0; i < a->form->count; i++) {
        a->scores[i].operands[1].positions.first = first_key;
        scores[i] = product_part(&a->scores[i]);
        part_clear(a->e, scores[i], a->scores[i].dtype);
        product_multiply(&a->scores[i], scores[i]);
    }
    softmax_weigh(&a->softmax, &a->result.inner, scores, weights);
    softmax_decay(&a->softmax);
    if (a->multiplies) {
        post_weights(a, weights);
        product_multiply(&a->result, a->softmax.result);
    }
}

static void stream_keys(attender *a)
{
    emitter *e = a->e;
    const int keys = a->tiling.scores.size[1];
    for (const product *p = a->scores; p < a->scores + a->form->count; p++)
        if (p->operands[0].resident)
            product_load_resident(p, &p->operands[0]);
    part *sums = product_part(&a->result);
    sums->columns = a->multiplies ? sums->columns : 0;
    part_clear(e, sums, a->result.dtype);
    a->softmax = (softmax){&a->tile, sums, .lanes = a->lanes};
    softmax_start(&a->softmax);
    attend_to(a, ptx_join(e, ptx_repeat(e, ceil_div(e->k->contract.k, keys)), keys, 0));
    ptx_end(e->b);
    softmax_finish(&a->softmax);
}

ptx_grid ptx_attention(emitter *e, const ptx_choice *choice)
{
    const int lanes = TILE_THREADS * QUERIES / choice->rows;
    const attention_tiling t = {tiling_for(lanes, choice->depth),
                                tiling_for(lanes, choice->columns)};
    attender *a = ARENA_NEW(e->memory, attender, 1);
    *a = (attender){e,
                    &e->k->attention,
                    t,
                    .lanes = lanes,
                    .multiplies = e->k->stores.count > 0,
                    .tile = tile_of_block(e, choice->rows, choice->columns, TILE_THREADS)};
    ptx_note(e->b, "tiles of %d queries, %d keys and %d columns", t.scores.size[0],
             t.scores.size[1], t.result.size[1]);
    place_result(a);
    for (int i = 0; i < max64(a->form->count, 1); i++)
        place_scores(a, i);
    place_shared(a);

    stream_keys(a);
    if (a->multiplies)
        tile_epilogue(&a->tile, a->softmax.result, a->result.shared.base, choice->columns);
    return (ptx_grid){tile_count(e->k, choice->rows, choice->columns), TILE_THREADS};
}
