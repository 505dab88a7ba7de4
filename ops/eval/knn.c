/* kNN. A plan gives the cosines between a tile of queries and a tile of the bank, and the host
 * keeps each query's k best in a heap. */
#include "ops/eval/labelled.h"

enum { QUERY_TILE = 1024, BANK_TILE = 1024, MOST_NEIGHBOURS_HELD = 1 << 22 };

typedef struct {
    float cosine;
    int32_t label;
} neighbour;

typedef struct {
    job job;
    plait_knn_options o;
    plait_labelled bank, queries;
    bool same_rows;
    int32_t classes;
    int64_t query_rows, bank_rows; /* in a tile */
    float *cosines;                /* [query_rows, bank_rows] */
    neighbour *heaps;              /* [query_rows, k], each with its farthest first */
    double *votes;                 /* [classes], zero between queries */
} search;

static void replace_farthest(neighbour *heap, int64_t k, neighbour nearer)
{
    int64_t at = 0;
    for (int64_t child = 1; child < k; child = 2 * at + 1) {
        child += child + 1 < k && heap[child + 1].cosine < heap[child].cosine;
        if (heap[child].cosine >= nearer.cosine)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = nearer;
}

/* Offers the bank's rows from `first` to the end of the tile to each query of the tile. */
static void keep_nearest(const search *s, int64_t query_start, int64_t bank_start, int64_t first)
{
    for (int64_t q = 0; q < s->query_rows; q++) {
        const float *cosines = s->cosines + q * s->bank_rows;
        const int64_t itself = s->same_rows ? query_start + q - bank_start : -1;
        neighbour *heap = s->heaps + q * s->o.k;
        for (int64_t b = first - bank_start; b < s->bank_rows; b++)
            if (cosines[b] > heap[0].cosine && b != itself)
                replace_farthest(heap, s->o.k,
                                 (neighbour){cosines[b], s->bank.labels[bank_start + b]});
    }
}

static int32_t vote(const search *s, const neighbour *heap)
{
    /* Weights are relative to the nearest's, so that a low temperature cannot overflow. */
    float nearest = heap[0].cosine;
    for (int i = 1; i < s->o.k; i++)
        nearest = fmaxf(nearest, heap[i].cosine);
    for (int i = 0; i < s->o.k; i++)
        s->votes[heap[i].label] +=
            s->o.equal_votes ? 1 : exp(((double)heap[i].cosine - nearest) / s->o.temperature);

    int32_t winner = heap[0].label;
    for (int i = 1; i < s->o.k; i++) {
        const int32_t rival = heap[i].label;
        if (s->votes[rival] > s->votes[winner] ||
            (s->votes[rival] == s->votes[winner] && rival < winner))
            winner = rival;
    }
    for (int i = 0; i < s->o.k; i++)
        s->votes[heap[i].label] = 0;
    return winner;
}

/* `done` queries have their votes already. */
static void search_bank(search *s, int64_t query_start, int64_t done)
{
    job *j = &s->job;
    for (int64_t i = 0; i < s->query_rows * s->o.k; i++)
        s->heaps[i] = (neighbour){-INFINITY, 0};
    bind_tile(j, "queries", s->queries, query_start, s->query_rows);
    const size_t bytes = (size_t)(s->query_rows * s->bank_rows) * sizeof *s->cosines;
    for (int64_t first = 0; first < s->bank.count; first += s->bank_rows) {
        const int64_t start = tile_start(first, s->bank_rows, s->bank.count);
        if (!job_progress(j, "knn", done, s->queries.count) ||
            !bind_tile(j, "bank", s->bank, start, s->bank_rows) || !job_step(j) ||
            !job_read(j, "cosines", s->cosines, bytes))
            return;
        keep_nearest(s, query_start, start, first);
    }
}

static bool prepare(search *s)
{
    job *j = &s->job;
    const int64_t held = MOST_NEIGHBOURS_HELD / s->o.k + 1;
    s->query_rows = tile_rows(s->queries.count, held < QUERY_TILE ? held : QUERY_TILE);
    s->bank_rows = tile_rows(s->bank.count, BANK_TILE);
    s->cosines = job_alloc(j, s->query_rows * s->bank_rows, sizeof *s->cosines);
    s->heaps = job_alloc(j, s->query_rows * s->o.k, sizeof *s->heaps);
    s->votes = job_alloc(j, s->classes, sizeof *s->votes);

    const plait_tensor queries = plait_l2_normalize(
        plait_input(j->graph, "queries", PLAIT_F32, PLAIT_SHAPE(s->query_rows, s->bank.width)));
    const plait_tensor bank = plait_l2_normalize(
        plait_input(j->graph, "bank", PLAIT_F32, PLAIT_SHAPE(s->bank_rows, s->bank.width)));
    plait_output(plait_matmul(queries, plait_transpose(bank)), "cosines");
    return job_compile(j, NULL, s->o.compile);
}

static void score(search *s, double *accuracy)
{
    int64_t correct = 0;
    for (int64_t first = 0; first < s->queries.count; first += s->query_rows) {
        const int64_t start = tile_start(first, s->query_rows, s->queries.count);
        search_bank(s, start, first);
        if (!job_ok(&s->job))
            return;
        for (int64_t q = first; q < start + s->query_rows; q++)
            correct += vote(s, s->heaps + (q - start) * s->o.k) == s->queries.labels[q];
    }
    if (job_progress(&s->job, "knn", s->queries.count, s->queries.count))
        *accuracy = 100 * (double)correct / (double)s->queries.count;
}

plait_status plait_knn(plait_labelled train, plait_labelled test, const plait_knn_options *options,
                       double *accuracy)
{
    search s = {.o = *PLAIT_KNN(), .bank = train, .queries = test};
    const plait_status status = plait_read_options(&s.o, options);
    if (status)
        return status;
    s.job = job_start(s.o.allocator);
    const plait_scope scope = plait_scope_new(s.job.graph, "knn");
    s.same_rows = train.features == test.features;
    s.classes = accept_labelled(&s.job, train, test, accuracy);
    if (s.classes &&
        accept_range(scope, PLAIT_E_ARGUMENT, "k", s.o.k, 1, (double)(train.count - s.same_rows)) &&
        accept_positive(scope, PLAIT_E_TEMPERATURE, "temperature", s.o.temperature) && prepare(&s))
        score(&s, accuracy);
    return job_finish(&s.job);
}
