/* Reading a table's rows, one at a time. */
#ifndef TRAIN_DATA_CELLS_H
#define TRAIN_DATA_CELLS_H

#include "train/data/text.h"

enum { MOST_ROW_BYTES = 64 << 10, MOST_COLUMNS = 256, NO_COLUMN = -1 };

/* Separators besides characters: a line is one cell, or is two that a space divides. */
enum { WHOLE_LINE = 256, LAST_SPACE, FIRST_SPACE };

typedef struct {
    const char *at, *end;
    int separator;
    int prose; /* if not 0, this column is the last, and may hold separators without quotes */
    int64_t line;
} row_cursor;

typedef struct {
    char text[MOST_ROW_BYTES];
    size_t used;
    char *cells[MOST_COLUMNS];
    int count;
} cell_row;

/* The cells lose their quotes, and the spaces around them. A failure gives the reason alone. */
plait_status row_read(row_cursor *c, cell_row *r);

/* "" if the row has no such column. */
const char *row_cell(const cell_row *r, int column);
int row_filled_cells(const cell_row *r);
/* The column, other than `taken`, that has the earliest of `titles`, which spaces divide. */
int row_find_title(const cell_row *r, const char *titles, int taken);
/* The cell as a class's name, or "" if it stands for none. */
const char *row_label(const cell_row *r, int column);

#endif
