/* Lists of paths, labels and captions, as people and spreadsheets save them. */
#ifndef TRAIN_DATA_TABLE_H
#define TRAIN_DATA_TABLE_H

#include "train/data/cells.h"

enum { TABLE_TRIED_ROWS = 100 };

/* What a list lacks is "", but without a column of captions that one is NULL. */
typedef struct {
    const char *path, *label, *part, *caption;
} table_row;

typedef struct {
    bool (*is_file)(const char *cell, void *context);
    plait_status (*take)(const table_row *row, void *context);
    void *context;
    bool seeks_captions; /* without titles, labels of several words then count as captions too */
} table_reader;

/* The separator and the column of paths are those under which most of the first rows name a file.
 * If none does, it fails with EMPTY, having taken nothing. Failures give the reason alone. */
plait_status table_parse(passage text, const table_reader *reader);

#endif
