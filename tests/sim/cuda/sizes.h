/* The matrix that kernels.cu works on: ragged, with whole numbers up to LARGEST either way. */
#ifndef SIM_SIZES_H
#define SIM_SIZES_H

enum { ROWS = 70, COLUMNS = 100, ELEMENTS = ROWS * COLUMNS, LARGEST = 8 };

#endif
