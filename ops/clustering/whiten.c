/* PCA whitening. The products run as plans, in f64: a covariance squares the range of the data. */
#include "ops/clustering/points.h"
#include "ops/eigen.h"

enum { TILE = 2048 };
/* A smaller share of the largest variance is the rounding of f32 points. */
static const double LEAST_VARIANCE = 1e-12;

typedef struct {
    plait_whiten_options o;
    point_set points;
    int64_t tile;
    double *mean; /* [width] */
    double *axes; /* [width, width]: first the covariance, then its scaled eigenvectors */
} analysis;

static void find_mean(const analysis *a)
{
    for (int64_t row = 0; row < a->points.count; row++)
        for (int64_t i = 0; i < a->points.width; i++)
            a->mean[i] += point_at(a->points, row)[i];
    for (int64_t i = 0; i < a->points.width; i++)
        a->mean[i] /= (double)a->points.count;
}

static plait_tensor deviations(const analysis *a, job *j)
{
    return plait_sub(plait_cast(points_input(j, a->points, a->tile), PLAIT_F64),
                     plait_constant(j->graph, PLAIT_F64, PLAIT_SHAPE(a->points.width), a->mean));
}

static plait_status find_covariance(const analysis *a)
{
    job j = job_start(a->o.allocator);
    const int64_t width = a->points.width, count = a->points.count;
    int64_t seen = 0; /* the last tile starts with rows of the one before */
    const plait_tensor row =
        plait_reshape(plait_iota(j.graph, PLAIT_I64, a->tile), PLAIT_SHAPE(-1, 1));
    const plait_tensor old = plait_less(row, plait_input(j.graph, "seen", PLAIT_I64, PLAIT_SCALAR));
    const plait_tensor all = deviations(a, &j), x = plait_where(old, plait_like(all, 0), all);
    const plait_tensor sum = plait_state(j.root, "sum", PLAIT_F64, PLAIT_SHAPE(width, width), NULL);
    plait_assign(sum, plait_add(sum, plait_matmul(plait_transpose(x), x)));
    plait_output(plait_scale(plait_next(sum), 1 / (double)(count - 1)), "covariance");

    job_compile(&j, NULL, a->o.compile);
    job_bind(&j, "seen", &seen, sizeof seen);
    for (int64_t first = 0; first < count && job_progress(&j, "whiten", first, count);
         first += a->tile) {
        seen = first - tile_start(first, a->tile, count);
        bind_points(&j, a->points, first - seen, a->tile);
        job_step(&j);
    }
    job_read(&j, "covariance", a->axes, (size_t)(width * width) * sizeof *a->axes);
    return job_finish(&j);
}

/* Its largest element becomes positive, which settles the sign. */
static void scale_axis(double *axis, int64_t width, double factor)
{
    double largest = 0;
    for (int64_t i = 0; i < width; i++)
        largest = fabs(axis[i]) > fabs(largest) ? axis[i] : largest;
    for (int64_t i = 0; i < width; i++)
        axis[i] *= copysign(factor, largest);
}

static bool find_axes(const analysis *a, job *j)
{
    const int64_t width = a->points.width;
    double *variances = job_alloc(j, width, sizeof *variances);
    double *scratch = job_alloc(j, width, sizeof *scratch);
    if (!job_ok(j) || !accept_status(j->root, find_covariance(a)))
        return false;
    if (!symmetric_eigen(a->axes, width, true, variances, scratch))
        return REFUSE(j->root, PLAIT_E_NON_FINITE, "the covariance has no eigenvalues");
    for (int64_t k = 0; k < width; k++)
        scale_axis(a->axes + k * width, width,
                   variances[k] > LEAST_VARIANCE * variances[0] ? 1 / sqrt(variances[k]) : 0);
    return true;
}

static void project(const analysis *a, job *j, int64_t components, float *whitened)
{
    const plait_tensor axes =
        plait_constant(j->graph, PLAIT_F64, PLAIT_SHAPE(components, a->points.width), a->axes);
    const plait_tensor y = plait_matmul(deviations(a, j), plait_transpose(axes));
    plait_output(plait_cast(a->o.unit ? plait_l2_normalize(y) : y, PLAIT_F32), "result");
    job_compile(j, NULL, a->o.compile);
    map_points(j, a->points, a->tile, whitened, (size_t)components * sizeof *whitened);
    job_progress(j, "whiten", a->points.count, a->points.count);
}

plait_status plait_whiten(const float *points, int64_t count, int64_t width, int64_t components,
                          const plait_whiten_options *options, float *whitened)
{
    analysis a = {.o = *PLAIT_WHITEN(), .points = {points, count, width}};
    const plait_status status = plait_read_options(&a.o, options);
    if (status)
        return status;
    job j = job_start(a.o.allocator);
    if (!accept_points(&j, "points", a.points) || !job_needs(&j, "whitened", whitened) ||
        !accept_at_least(j.root, PLAIT_E_BATCH, "count", (double)count, 2) ||
        !accept_range(j.root, PLAIT_E_FEATURE_DIM, "components", (double)components, 1,
                      (double)width))
        return job_finish(&j);

    a.tile = tile_rows(count, TILE);
    a.mean = job_alloc(&j, width, sizeof *a.mean);
    a.axes = job_alloc(&j, width, (size_t)width * sizeof *a.axes);
    if (job_ok(&j))
        find_mean(&a);
    if (find_axes(&a, &j))
        project(&a, &j, components, whitened);
    return job_finish(&j);
}
