/* Scores of how features lie, which need no labels. */
#include <float.h>
#include <inttypes.h>

#include "ops/eigen.h"
#include "ops/eval/labelled.h"

enum { TILE = 1024 };

/* Reads the options into `o`, and checks the arguments that all three take. */
static job start(plait_score_options *o, const plait_score_options *options, plait_labelled set,
                 const double *result)
{
    *o = *PLAIT_SCORE();
    const plait_status status = plait_read_options(o, options);
    job j = job_start(o->allocator);
    if (accept_status(j.root, status) && job_needs(&j, "the result", result))
        accept_features(&j, "set", set);
    return j;
}

/* ---- Alignment ---- */

static double length_of(const float *row, int64_t width)
{
    double squares = 0;
    for (int64_t i = 0; i < width; i++)
        squares += (double)row[i] * row[i];
    return fmax(sqrt(squares), 1e-12); /* as in plait_l2_normalize */
}

static double squared_distance(const float *a, const float *b, int64_t width)
{
    const double a_length = length_of(a, width), b_length = length_of(b, width);
    double squares = 0;
    for (int64_t i = 0; i < width; i++) {
        const double gap = a[i] / a_length - b[i] / b_length;
        squares += gap * gap;
    }
    return squares;
}

plait_status plait_alignment(plait_labelled first, plait_labelled second,
                             const plait_score_options *options, double *alignment)
{
    plait_score_options o;
    job j = start(&o, options, first, alignment);
    if (first.count != second.count)
        plait_refuse(j.root, PLAIT_E_SHAPE, "one set has %" PRId64 " rows, but the other %" PRId64,
                     first.count, second.count);
    if (job_ok(&j) && accept_same_width(&j, first, second) &&
        accept_features(&j, "second", second)) {
        double sum = 0;
        for (int64_t at = 0; at < first.count * first.width; at += first.width)
            sum += squared_distance(first.features + at, second.features + at, first.width);
        *alignment = sum / (double)first.count;
    }
    return job_finish(&j);
}

/* ---- Uniformity: a plan sums the potentials between two tiles ---- */

/* Where a tile starts, and its first row that no earlier tile has covered. */
typedef struct {
    int64_t start, first;
} tile;

typedef struct {
    plait_tensor units, squares; /* a square is 1, or 0 for a row of zeros */
    plait_tensor position, fresh;
} tile_tensors;

static tile_tensors declare_tile(job *j, const char *name, const char *place, int64_t rows,
                                 int64_t width)
{
    const plait_tensor units =
        plait_l2_normalize(plait_input(j->graph, name, PLAIT_F32, PLAIT_SHAPE(rows, width)));
    const plait_tensor where = plait_input(j->graph, place, PLAIT_I64, PLAIT_SHAPE(2, 1));
    const plait_tensor position =
        plait_add(plait_reshape(plait_iota(j->graph, PLAIT_I64, rows), PLAIT_SHAPE(rows, 1)),
                  plait_slice(where, 0, 0, 1, 1));
    return (tile_tensors){units, plait_sum(plait_mul(units, units), PLAIT_AXES(1)), position,
                          plait_less_equal(plait_slice(where, 0, 1, 2, 1), position)};
}

static void build_potentials(job *j, int64_t rows, int64_t width)
{
    const tile_tensors a = declare_tile(j, "left", "left_tile", rows, width);
    const tile_tensors b = declare_tile(j, "right", "right_tile", rows, width);
    const plait_tensor distances =
        plait_sub(plait_add(a.squares, plait_transpose(b.squares)),
                  plait_scale(plait_matmul(a.units, plait_transpose(b.units)), 2));
    const plait_tensor counted = plait_and(plait_less(a.position, plait_transpose(b.position)),
                                           plait_and(a.fresh, plait_transpose(b.fresh)));
    const plait_tensor potentials =
        plait_where(counted, plait_exp(plait_scale(distances, -2)), plait_like(distances, 0));
    const plait_tensor sums = plait_cast(plait_sum(potentials, PLAIT_AXES(0)), PLAIT_F64);
    plait_output(plait_sum(sums, PLAIT_ALL_AXES), "sum");
}

/* Over the pairs i < j. */
static double sum_potentials(job *j, plait_labelled set, int64_t rows)
{
    tile left, right;
    job_bind(j, "left_tile", &left, sizeof left);
    job_bind(j, "right_tile", &right, sizeof right);
    double total = 0, sum = 0;
    for (left.first = 0; left.first < set.count; left.first += rows) {
        left.start = tile_start(left.first, rows, set.count);
        for (right.first = left.first; right.first < set.count; right.first += rows) {
            right.start = tile_start(right.first, rows, set.count);
            if (!job_progress(j, "uniformity", left.first, set.count) ||
                !bind_tile(j, "left", set, left.start, rows) ||
                !bind_tile(j, "right", set, right.start, rows) || !job_step(j) ||
                !job_read(j, "sum", &sum, sizeof sum))
                return 0;
            total += sum;
        }
    }
    return total;
}

plait_status plait_uniformity(plait_labelled set, const plait_score_options *options,
                              double *uniformity)
{
    plait_score_options o;
    job j = start(&o, options, set, uniformity);
    if (!job_ok(&j) || !accept_at_least(j.root, PLAIT_E_BATCH, "count", (double)set.count, 2))
        return job_finish(&j);
    const int64_t rows = tile_rows(set.count, TILE);
    build_potentials(&j, rows, set.width);
    job_compile(&j, NULL, o.compile);
    const double total = sum_potentials(&j, set, rows);
    const double pairs = (double)set.count * (double)(set.count - 1) / 2;
    if (job_progress(&j, "uniformity", set.count, set.count))
        *uniformity = fmin(log(total / pairs), 0);
    return job_finish(&j);
}

/* ---- Effective rank: the singular values are the roots of a Gram matrix's eigenvalues ---- */

/* X'X, summed over tiles in f64; or for a set that is wider than it is long, the smaller XX'. */
static void measure_gram(job *j, plait_labelled set, const plait_compile_options *options,
                         double *gram, int64_t side)
{
    const bool wide = side < set.width;
    const int64_t rows = wide ? set.count : tile_rows(set.count, TILE);
    const plait_tensor fresh = plait_less_equal(
        plait_input(j->graph, "covered", PLAIT_I64, PLAIT_SCALAR),
        plait_reshape(plait_iota(j->graph, PLAIT_I64, rows), PLAIT_SHAPE(rows, 1)));
    plait_tensor x = plait_input(j->graph, "features", PLAIT_F32, PLAIT_SHAPE(rows, set.width));
    x = plait_cast(plait_where(fresh, x, plait_like(x, 0)), PLAIT_F64);
    x = wide ? plait_transpose(x) : x;
    const plait_tensor sum = plait_state(j->root, "gram", PLAIT_F64, PLAIT_SHAPE(side, side), NULL);
    plait_assign(sum, plait_add(sum, plait_matmul(plait_transpose(x), x)));
    plait_output(plait_next(sum), "gram");

    int64_t covered = 0;
    job_compile(j, NULL, options);
    job_bind(j, "covered", &covered, sizeof covered);
    for (int64_t first = 0; first < set.count && job_progress(j, "rank", first, set.count);
         first += rows) {
        covered = first - tile_start(first, rows, set.count);
        bind_tile(j, "features", set, first - covered, rows);
        job_step(j);
    }
    job_read(j, "gram", gram, (size_t)(side * side) * sizeof *gram);
}

static double rank_of_spectrum(const double *eigenvalues, int64_t count)
{
    /* Taking the root would turn rounding errors of 1e-16 into shares of 1e-8. */
    const double noise = eigenvalues[0] * DBL_EPSILON * (double)count;
    double sum = 0, weighted_logs = 0;
    for (int64_t i = 0; i < count && eigenvalues[i] > noise; i++) {
        const double singular = sqrt(eigenvalues[i] / eigenvalues[0]);
        sum += singular;
        weighted_logs += singular * log(singular);
    }
    return sum > 0 ? sum * exp(-weighted_logs / sum) : 0;
}

plait_status plait_effective_rank(plait_labelled set, const plait_score_options *options,
                                  double *rank)
{
    plait_score_options o;
    job j = start(&o, options, set, rank);
    if (!job_ok(&j))
        return job_finish(&j);
    const int64_t side = set.count < set.width ? set.count : set.width;
    double *gram = job_alloc(&j, side * side, sizeof *gram);
    double *values = job_alloc(&j, 2 * side, sizeof *values);
    measure_gram(&j, set, o.compile, gram, side);
    if (job_ok(&j) && !symmetric_eigen(gram, side, false, values, values + side))
        plait_refuse(j.root, PLAIT_E_INTERNAL, "the eigenvalues did not converge");
    if (job_progress(&j, "rank", set.count, set.count))
        *rank = rank_of_spectrum(values, side);
    return job_finish(&j);
}
