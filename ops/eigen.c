/* Householder reflections make the matrix tridiagonal, and shifted QR steps then make it diagonal.
 * Every inner loop runs along a row. */
#include "ops/eigen.h"

#include <float.h>
#include <math.h>

enum { MOST_STEPS_A_VALUE = 30 }; /* two or three are usual */

typedef struct {
    double *matrix;
    int64_t n;
    bool vectors;
    double *diagonal, *beside; /* beside[i] joins i and i + 1 */
} problem;

static double *row_of(const problem *p, int64_t i)
{
    return p->matrix + i * p->n;
}

static double dot(const double *a, const double *b, int64_t n)
{
    double sum = 0;
    for (int64_t i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_scaled(double *y, double factor, const double *x, int64_t n)
{
    for (int64_t i = 0; i < n; i++)
        y[i] += factor * x[i];
}

/* Turns x into the v for which I - v v' reflects x onto its last axis, and gives where it lands. */
static double make_reflector(double *x, int64_t n)
{
    const double image = -copysign(sqrt(dot(x, x, n)), x[n - 1]);
    x[n - 1] -= image;
    const double length = sqrt(dot(x, x, n) / 2);
    for (int64_t i = 0; i < n; i++)
        x[i] = length > sqrt(DBL_MIN) ? x[i] / length : 0;
    return image;
}

/* Reflects the leading block, of side n, from both sides. `w` is scratch. */
static void reflect_block(const problem *p, const double *v, int64_t n, double *w)
{
    for (int64_t i = 0; i < n; i++) {
        w[i] = dot(row_of(p, i), v, i + 1);
        add_scaled(w, v[i], row_of(p, i), i);
    }
    add_scaled(w, -dot(v, w, n) / 2, v, n);
    for (int64_t i = 0; i < n; i++) {
        double *row = row_of(p, i);
        for (int64_t j = 0; j <= i; j++)
            row[j] -= v[i] * w[j] + w[i] * v[j];
    }
}

/* Leaves each row's reflector in its place. */
static void make_tridiagonal(const problem *p)
{
    for (int64_t k = p->n - 1; k > 0; k--) {
        p->beside[k - 1] = make_reflector(row_of(p, k), k);
        reflect_block(p, row_of(p, k), k, p->diagonal);
    }
    for (int64_t k = 0; k < p->n; k++)
        p->diagonal[k] = row_of(p, k)[k];
}

/* Replaces the reflectors by their product, whose rows are the tridiagonal form's basis. */
static void multiply_reflectors(const problem *p)
{
    for (int64_t k = 0; k < p->n; k++) {
        double *v = row_of(p, k);
        for (int64_t i = 0; i < k; i++)
            add_scaled(row_of(p, i), -dot(row_of(p, i), v, k), v, k);
        for (int64_t i = 0; i < k; i++)
            v[i] = row_of(p, i)[k] = 0;
        v[k] = 1;
    }
}

static void rotate_rows(const problem *p, int64_t i, int64_t j, double c, double s)
{
    double *upper = row_of(p, i), *lower = row_of(p, j);
    for (int64_t k = 0; p->vectors && k < p->n; k++) {
        const double a = upper[k], b = lower[k];
        upper[k] = c * a + s * b;
        lower[k] = c * b - s * a;
    }
}

/* One QR step with Wilkinson's shift: rotations chase a bulge from `first` down to `last`. */
static void qr_step(const problem *p, int64_t first, int64_t last)
{
    double *d = p->diagonal, *e = p->beside;
    const double half = (d[last - 1] - d[last]) / 2, end = e[last - 1];
    const double shift = d[last] - end * (end / (half + copysign(hypot(half, end), half)));
    double lead = d[first] - shift, bulge = e[first];
    for (int64_t k = first; k < last; k++) {
        const double r = hypot(lead, bulge), c = r ? lead / r : 1, s = r ? bulge / r : 0;
        const double gap = d[k + 1] - d[k], moved = s * (s * gap + 2 * c * e[k]);
        if (k > first)
            e[k - 1] = r;
        d[k] += moved;
        d[k + 1] -= moved;
        lead = e[k] = c * s * gap + (c * c - s * s) * e[k];
        if (k + 1 < last) {
            bulge = s * e[k + 1];
            e[k + 1] *= c;
        }
        rotate_rows(p, k, k + 1, c, s);
    }
}

static bool make_diagonal(const problem *p)
{
    double negligible = 0;
    for (int64_t i = 0; i < p->n; i++) {
        const double size = fabs(p->diagonal[i]) + (i ? fabs(p->beside[i - 1]) : 0);
        if (!isfinite(size))
            return false;
        negligible = fmax(negligible, DBL_EPSILON * size);
    }
    int64_t steps_left = MOST_STEPS_A_VALUE * p->n;
    for (int64_t last = p->n - 1; last > 0;) {
        int64_t first = last;
        while (first > 0 && fabs(p->beside[first - 1]) > negligible)
            first--;
        if (first == last)
            last--;
        else if (steps_left-- > 0)
            qr_step(p, first, last);
        else
            return false;
    }
    return true;
}

static void sort_descending(const problem *p)
{
    double *d = p->diagonal;
    for (int64_t i = 0; i < p->n; i++) {
        int64_t largest = i;
        for (int64_t j = i + 1; j < p->n; j++)
            largest = d[j] > d[largest] ? j : largest;
        if (largest == i)
            continue;
        const double displaced = d[i];
        d[i] = d[largest];
        d[largest] = displaced;
        rotate_rows(p, i, largest, 0, 1); /* a swap, but for a sign */
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): they are written through `p` */
bool symmetric_eigen(double *matrix, int64_t n, bool vectors, double *values, double *scratch)
{
    const problem p = {matrix, n, vectors, values, scratch};
    make_tridiagonal(&p);
    if (vectors)
        multiply_reflectors(&p);
    if (!make_diagonal(&p))
        return false;
    sort_descending(&p);
    return true;
}
