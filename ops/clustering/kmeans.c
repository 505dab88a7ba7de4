/* k-means. A plan labels a tile of points with their nearest centres, and the host averages. */
#include <string.h>

#include "ops/clustering/points.h"
#include "ops/splitmix.h"

enum { TILE_SCORES = 1 << 22, SPLIT_TRIES = 64 };

typedef struct {
    job job;
    plait_kmeans_options o;
    point_set points;
    int64_t clusters, tile;
    uint64_t random;
    float *centres;             /* [clusters, width] */
    double *sums;               /* [clusters, width] */
    int64_t *sizes;             /* [clusters] */
    int32_t *labels, *previous; /* [count] */
} lloyd;

static float *centre_at(const lloyd *l, int64_t cluster)
{
    return l->centres + cluster * l->points.width;
}

/* Every set of distinct rows is equally likely (Knuth's selection sampling). */
static void draw_centres(lloyd *l)
{
    for (int64_t row = 0, drawn = 0; drawn < l->clusters; row++)
        if (random_below(&l->random, l->points.count - row) < l->clusters - drawn)
            memcpy(centre_at(l, drawn++), point_at(l->points, row), point_bytes(l->points, 1));
}

/* Moves an empty cluster's centre to a point of another, which the next labelling then splits.
 * Larger clusters are likelier. A point that lies on its own centre would split nothing. */
static void split_into(lloyd *l, int64_t empty)
{
    const size_t bytes = point_bytes(l->points, 1);
    for (int attempt = 0; attempt < SPLIT_TRIES; attempt++) {
        const int64_t row = random_below(&l->random, l->points.count);
        if (memcmp(point_at(l->points, row), centre_at(l, l->labels[row]), bytes) != 0) {
            memcpy(centre_at(l, empty), point_at(l->points, row), bytes);
            l->labels[row] = (int32_t)empty;
            return;
        }
    }
}

static void move_centres(lloyd *l)
{
    const int64_t width = l->points.width;
    memset(l->sums, 0, (size_t)(l->clusters * width) * sizeof *l->sums);
    memset(l->sizes, 0, (size_t)l->clusters * sizeof *l->sizes);
    for (int64_t row = 0; row < l->points.count; row++) {
        const float *point = point_at(l->points, row);
        double *sum = l->sums + l->labels[row] * width;
        for (int64_t i = 0; i < width; i++)
            sum[i] += point[i];
        l->sizes[l->labels[row]]++;
    }
    for (int64_t k = 0; k < l->clusters; k++)
        for (int64_t i = 0; i < width && l->sizes[k]; i++)
            centre_at(l, k)[i] = (float)(l->sums[k * width + i] / (double)l->sizes[k]);
    for (int64_t k = 0; k < l->clusters; k++)
        if (!l->sizes[k])
            split_into(l, k);
}

/* Points and centres, measured from the centres' mean so that a large offset costs no digits. */
typedef struct {
    plait_tensor points, centres;
} geometry;

static geometry read_geometry(const lloyd *l, job *j, int64_t rows)
{
    const plait_tensor centres =
        plait_input(j->graph, "centres", PLAIT_F32, PLAIT_SHAPE(l->clusters, l->points.width));
    const plait_tensor origin = plait_mean(centres, PLAIT_AXES(0));
    return (geometry){plait_sub(points_input(j, l->points, rows), origin),
                      plait_sub(centres, origin)};
}

/* The nearest centre has the largest x . c - |c|^2 / 2. */
static plait_tensor half_squares(plait_tensor centres)
{
    return plait_scale(plait_transpose(plait_sum(plait_mul(centres, centres), PLAIT_AXES(1))), 0.5);
}

static bool compile_with_centres(const lloyd *l, job *j, plait_tensor result)
{
    plait_output(result, "result");
    return job_compile(j, NULL, l->o.compile) &&
           job_bind(j, "centres", l->centres, point_bytes(l->points, l->clusters));
}

static plait_tensor best_scores(geometry g, plait_tensor handicaps)
{
    return plait_argmax(plait_sub(plait_matmul(g.points, plait_transpose(g.centres)), handicaps),
                        1);
}

static bool label_points(const lloyd *l, job *j)
{
    return map_points(j, l->points, l->tile, l->labels, sizeof *l->labels);
}

static void iterate(lloyd *l)
{
    job *j = &l->job;
    const geometry g = read_geometry(l, j, l->tile);
    const size_t bytes = (size_t)l->points.count * sizeof *l->labels;
    compile_with_centres(l, j, best_scores(g, half_squares(g.centres)));
    for (int round = 0; job_progress(j, "kmeans", round, l->o.rounds); round++) {
        if (!label_points(l, j) || round == l->o.rounds ||
            (round > 0 && memcmp(l->labels, l->previous, bytes) == 0))
            break;
        memcpy(l->previous, l->labels, bytes);
        move_centres(l);
    }
    job_progress(j, "kmeans", l->o.rounds, l->o.rounds);
}

/* ---- Balanced labels: Sinkhorn's centre takes the place of |c|^2 / 2 ---- */

static plait_status find_handicaps(const lloyd *l, float *handicaps)
{
    job j = job_start(l->o.allocator);
    const geometry g = read_geometry(l, &j, l->points.count);
    compile_with_centres(l, &j, plait_sinkhorn_centre(g.points, g.centres, l->o.balance));
    bind_points(&j, l->points, 0, l->points.count);
    job_step(&j);
    job_read(&j, "result", handicaps, (size_t)l->clusters * sizeof *handicaps);
    return job_finish(&j);
}

static plait_status balance_labels(const lloyd *l)
{
    job j = job_start(l->o.allocator);
    float *handicaps = job_alloc(&j, l->clusters, sizeof *handicaps);
    if (handicaps && accept_status(j.root, find_handicaps(l, handicaps))) {
        const plait_tensor input =
            plait_input(j.graph, "handicaps", PLAIT_F32, PLAIT_SHAPE(l->clusters));
        compile_with_centres(l, &j, best_scores(read_geometry(l, &j, l->tile), input));
        job_bind(&j, "handicaps", handicaps, (size_t)l->clusters * sizeof *handicaps);
        label_points(l, &j);
    }
    return job_finish(&j);
}

/* ---- The call ---- */

static bool prepare(lloyd *l, const float *centres)
{
    job *j = &l->job;
    const point_set p = l->points;
    if (!accept_points(j, "points", p) ||
        !accept_range(j->root, PLAIT_E_PROTOTYPES, "clusters", (double)l->clusters, 2,
                      fmin((double)p.count, INT32_MAX)) ||
        !accept_range(j->root, PLAIT_E_ARGUMENT, "rounds", l->o.rounds, 0, INT32_MAX - 1) ||
        (l->o.resume && !accept_points(j, "centres", (point_set){centres, l->clusters, p.width})))
        return false;
    l->tile = tile_rows(p.count, TILE_SCORES / (l->clusters + p.width) + 1);
    l->random = l->o.seed;
    l->centres = job_alloc(j, l->clusters * p.width, sizeof *l->centres);
    l->sums = job_alloc(j, l->clusters * p.width, sizeof *l->sums);
    l->sizes = job_alloc(j, l->clusters, sizeof *l->sizes);
    l->labels = job_alloc(j, p.count, sizeof *l->labels);
    l->previous = job_alloc(j, p.count, sizeof *l->previous);
    return job_ok(j);
}

plait_status plait_kmeans(const float *points, int64_t count, int64_t width, int64_t clusters,
                          const plait_kmeans_options *options, float *centres, int32_t *labels)
{
    lloyd l = {.o = *PLAIT_KMEANS(), .points = {points, count, width}, .clusters = clusters};
    const plait_status status = plait_read_options(&l.o, options);
    if (status)
        return status;
    l.job = job_start(l.o.allocator);
    if (!prepare(&l, centres))
        return job_finish(&l.job);

    if (l.o.resume)
        memcpy(l.centres, centres, point_bytes(l.points, clusters));
    else
        draw_centres(&l);
    iterate(&l);
    if (l.o.balance && job_ok(&l.job))
        accept_status(l.job.root, balance_labels(&l));
    if (centres && job_ok(&l.job))
        memcpy(centres, l.centres, point_bytes(l.points, clusters));
    if (labels && job_ok(&l.job))
        memcpy(labels, l.labels, (size_t)count * sizeof *labels);
    return job_finish(&l.job);
}
