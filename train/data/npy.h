/* The text at the head of a .npy file. */
#ifndef TRAIN_DATA_NPY_H
#define TRAIN_DATA_NPY_H

#include "plait/base.h"

typedef struct {
    plait_shape shape;
    bool column_major;
} array_header;

/* Parses "{'descr': '|u1', 'fortran_order': False, 'shape': (60000, 28, 28), }". Elements other
 * than unsigned bytes fail with PRECISION. */
plait_status npy_parse_header(const char *text, array_header *header);

#endif
