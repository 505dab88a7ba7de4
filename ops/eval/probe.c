/* The linear probe: one plan fits the classifier, and another, on the same store, applies it. */
#include <string.h>

#include "ops/eval/labelled.h"
#include "ops/splitmix.h"

enum { TEST_TILE = 1000, MAX_EPOCHS = 1 << 20 };

static const double STD_FLOOR = 1e-5;

typedef struct {
    plait_probe_options o;
    plait_labelled train, test;
    int32_t classes;
    plait_store *store;
    double *mean, *inverse_std; /* of each of train's columns */
} probe;

static void measure_columns(const probe *p)
{
    const int64_t count = p->train.count, width = p->train.width;
    const float *end = p->train.features + count * width;
    double *squares = p->inverse_std;
    for (const float *row = p->train.features; row < end; row += width)
        for (int64_t i = 0; i < width; i++)
            p->mean[i] += row[i];
    for (int64_t i = 0; i < width; i++)
        p->mean[i] /= (double)count;
    for (const float *row = p->train.features; row < end; row += width)
        for (int64_t i = 0; i < width; i++)
            squares[i] += (row[i] - p->mean[i]) * (row[i] - p->mean[i]);
    for (int64_t i = 0; i < width; i++)
        p->inverse_std[i] = 1 / (sqrt(squares[i] / fmax((double)count - 1, 1)) + STD_FLOOR);
}

static plait_tensor column_values(const probe *p, plait_graph *graph, const double *values)
{
    return plait_cast(plait_constant(graph, PLAIT_F64, PLAIT_SHAPE(p->train.width), values),
                      PLAIT_F32);
}

/* The logits for the input "features". */
static plait_tensor classify(const probe *p, plait_graph *graph, int64_t rows)
{
    plait_tensor x = plait_input(graph, "features", PLAIT_F32, PLAIT_SHAPE(rows, p->train.width));
    x = plait_sub(x, column_values(p, graph, p->mean));
    x = plait_mul(x, column_values(p, graph, p->inverse_std));
    return plait_linear(plait_scope_new(graph, "probe"), x, p->classes, NULL);
}

static plait_tensor penalty(const probe *p, plait_graph *graph)
{
    const plait_tensor weights = plait_state(plait_scope_new(graph, "probe"), "weight", PLAIT_F32,
                                             PLAIT_SHAPE(p->classes, p->train.width), NULL);
    return plait_scale(plait_sum(plait_mul(weights, weights), PLAIT_ALL_AXES), p->o.l2 / 2);
}

/* Makes `order` a random permutation, whatever it held. */
static void shuffle(int64_t *order, int64_t count, uint64_t *state)
{
    for (int64_t i = 0; i < count; i++) {
        const int64_t other = random_below(state, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
}

/* Progress is counted in rows: those of every epoch, and then the test set's. */
static bool report(const probe *p, job *j, int epochs, int64_t rows)
{
    return job_progress(j, "probe", epochs * p->train.count + rows,
                        p->o.epochs * p->train.count + p->test.count);
}

static void run_epochs(const probe *p, job *j, int64_t batch)
{
    const plait_labelled set = p->train;
    int64_t *order = job_alloc(j, set.count, sizeof *order);
    int32_t *labels = job_alloc(j, batch, sizeof *labels);
    float *features = job_alloc(j, batch * set.width, sizeof *features);
    job_bind(j, "features", features, feature_bytes(set, batch));
    job_bind(j, "labels", labels, (size_t)batch * sizeof *labels);
    uint64_t state = p->o.seed;
    for (int epoch = 0; epoch < p->o.epochs && job_ok(j); epoch++) {
        shuffle(order, set.count, &state);
        for (int64_t first = 0; first + batch <= set.count && report(p, j, epoch, first);
             first += batch) {
            for (int64_t i = 0; i < batch; i++) {
                const int64_t row = order[first + i];
                labels[i] = set.labels[row];
                memcpy(features + i * set.width, set.features + row * set.width,
                       feature_bytes(set, 1));
            }
            job_step(j);
        }
    }
}

static plait_status fit(const probe *p)
{
    job j = job_start(p->o.allocator);
    const int64_t batch = p->o.batch < p->train.count ? p->o.batch : p->train.count;
    const int64_t steps = p->o.epochs * (p->train.count / batch);
    const plait_tensor logits = classify(p, j.graph, batch);
    const plait_tensor labels = plait_input(j.graph, "labels", PLAIT_I32, PLAIT_SHAPE(batch));
    const plait_tensor schedule = plait_schedule(j.graph, PLAIT_SCHEDULE(.steps = steps));
    plait_tensor loss = plait_cross_entropy(logits, labels);
    if (p->o.l2 > 0)
        loss = plait_add(loss, penalty(p, j.graph));
    plait_minimize(loss, PLAIT_ADAMW(.lr = p->o.lr, .schedule = schedule));
    if (job_compile(&j, p->store, p->o.compile))
        run_epochs(p, &j, batch);
    if (job_ok(&j))
        accept_status(j.root, plait_store_check(p->store));
    return job_finish(&j);
}

static void score(const probe *p, job *j, double *accuracy)
{
    const plait_labelled set = p->test;
    const int64_t rows = tile_rows(set.count, TEST_TILE);
    int32_t guesses[TEST_TILE];
    plait_output(plait_argmax(classify(p, j->graph, rows), 1), "guesses");
    job_compile(j, p->store, p->o.compile);
    int64_t correct = 0;
    for (int64_t first = 0; first < set.count; first += rows) {
        const int64_t start = tile_start(first, rows, set.count);
        if (!report(p, j, p->o.epochs, first) || !bind_tile(j, "features", set, start, rows) ||
            !job_step(j) || !job_read(j, "guesses", guesses, (size_t)rows * sizeof *guesses))
            return;
        for (int64_t row = first; row < start + rows; row++)
            correct += guesses[row - start] == set.labels[row];
    }
    if (report(p, j, p->o.epochs, set.count))
        *accuracy = 100 * (double)correct / (double)set.count;
}

static int usual_epochs(int64_t count, int64_t batch)
{
    enum { EPOCHS = 20, STEPS = 1200 };
    const int64_t batches = count > batch ? count / batch : 1;
    return batches * EPOCHS >= STEPS ? EPOCHS : (int)((STEPS + batches - 1) / batches);
}

plait_status plait_linear_probe(plait_labelled train, plait_labelled test,
                                const plait_probe_options *options, double *accuracy)
{
    probe p = {.o = *PLAIT_PROBE(), .train = train, .test = test};
    const plait_status status = plait_read_options(&p.o, options);
    if (status)
        return status;
    job j = job_start(p.o.allocator);
    const plait_scope scope = plait_scope_new(j.graph, "probe");
    p.classes = accept_labelled(&j, train, test, accuracy);
    if (!p.classes || !accept_range(scope, PLAIT_E_ARGUMENT, "epochs", p.o.epochs, 0, MAX_EPOCHS) ||
        !accept_at_least(scope, PLAIT_E_ARGUMENT, "batch", (double)p.o.batch, 1) ||
        !accept_at_least(scope, PLAIT_E_LOSS_WEIGHT, "l2", p.o.l2, 0))
        return job_finish(&j);

    p.o.epochs = p.o.epochs ? p.o.epochs : usual_epochs(train.count, p.o.batch);
    p.mean = job_alloc(&j, train.width, sizeof *p.mean);
    p.inverse_std = job_alloc(&j, train.width, sizeof *p.inverse_std);
    if (p.mean && p.inverse_std &&
        accept_status(j.root, plait_store_new_with(p.o.seed, p.o.allocator, &p.store))) {
        measure_columns(&p);
        if (accept_status(j.root, fit(&p)))
            score(&p, &j, accuracy);
    }
    plait_store_free(p.store);
    return job_finish(&j);
}
