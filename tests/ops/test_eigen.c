/* Symmetric eigenproblems, held against their definition. */
#include <math.h>
#include <string.h>

#include "ops/eigen.h"
#include "tests/ops/example.h"

enum { MOST = 40 };

/* Checks that the vectors are orthonormal and rebuild the matrix, and leaves the values. */
static void decompose(const double *matrix, int n, double *values)
{
    double v[MOST * MOST], scratch[MOST], alone[MOST];
    memcpy(v, matrix, sizeof *v * (size_t)(n * n));
    assert_true(symmetric_eigen(v, n, false, alone, scratch));
    memcpy(v, matrix, sizeof *v * (size_t)(n * n));
    assert_true(symmetric_eigen(v, n, true, values, scratch));
    assert_memory_equal(values, alone, sizeof *alone * (size_t)n);
    const double size = fmax(fabs(values[0]), fabs(values[n - 1]));
    for (int i = 0; i < n; i++) {
        assert_true(i == 0 || values[i] <= values[i - 1]);
        for (int j = 0; j < n; j++) {
            double overlap = 0, rebuilt = 0;
            for (int k = 0; k < n; k++) {
                overlap += v[i * n + k] * v[j * n + k];
                rebuilt += values[k] * v[k * n + i] * v[k * n + j];
            }
            assert_true(fabs(overlap - (i == j)) <= 1e-13);
            assert_true(fabs(rebuilt - matrix[i * n + j]) <= 1e-13 * size);
        }
    }
}

static double element(int kind, int i, int j)
{
    const double kinds[] = {
        sin((i + 1) * (j + 1)), 1.0 / (i + j + 1), 1e30, 0, i == j ? i % 3 : 0, i + j == 5,
    };
    return kinds[kind];
}

TEST(full_singular_and_repeated_spectra_decompose)
{
    double matrix[MOST * MOST], values[MOST];
    for (int kind = 0; kind < 6; kind++)
        for (int n = 1; n <= MOST; n += n < 4 ? 1 : 12) {
            for (int at = 0; at < n * n; at++)
                matrix[at] = element(kind, at / n, at % n);
            decompose(matrix, n, values);
        }
}

TEST(a_matrix_that_is_not_finite_fails)
{
    double values[2], scratch[2];
    assert_false(symmetric_eigen((double[]){1, NAN, NAN, 1}, 2, true, values, scratch));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(full_singular_and_repeated_spectra_decompose),
        cmocka_unit_test(a_matrix_that_is_not_finite_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
