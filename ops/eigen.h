/* Eigenvalues and eigenvectors of a symmetric matrix, on the host. */
#ifndef OPS_EIGEN_H
#define OPS_EIGEN_H

#include <stdbool.h>
#include <stdint.h>

/* Reads the lower triangle of `matrix` [n, n], and writes `values` [n], largest first. Each is
 * right to about 1e-16 n of the largest. With `vectors`, row i of `matrix` becomes the unit
 * eigenvector of values[i]; without, it is left as rubbish. `scratch` has room for n numbers.
 * False if it does not converge, which takes an element that is not finite. */
bool symmetric_eigen(double *matrix, int64_t n, bool vectors, double *values, double *scratch);

#endif
