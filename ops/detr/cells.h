/* Where the cells of a feature map lie in their images. */
#ifndef OPS_DETR_CELLS_H
#define OPS_DETR_CELLS_H

#include "ops/support.h"

/* T counts the map's cells, row by row. */
typedef struct {
    plait_tensor sizes;     /* i64 [N, 2]: the images' heights and widths */
    plait_tensor present;   /* bool [N, T]: in the image; "none" if all cells are */
    plait_tensor positions; /* [N or 1, T, width], in the map's type */
} cell_places;

/* The arguments are plait_detr's, already checked. */
cell_places place_cells(plait_tensor images, plait_tensor map, plait_tensor sizes, int64_t width);

#endif
