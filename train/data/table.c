#include "train/data/table.h"

#include <stdlib.h>
#include <string.h>

#include "train/data/files.h"
#include "train/support.h"

#define LABEL_TITLES "label labels class classes category target y class_name classname class_id"
#define PART_TITLES "split part set subset partition"
#define CAPTION_TITLES                                                                             \
    "caption captions text txt title sentence description comment prompt alt_text"
#define OTHER_TITLES "id index comment_number " PART_TITLES " " CAPTION_TITLES

enum { SEVERAL = -2, BESIDE = -3 };

static const int separators[] = {WHOLE_LINE, '\t', ';', ',', '|', LAST_SPACE, FIRST_SPACE};

typedef struct {
    const table_reader *reader;
    row_cursor next;
    int path, label, part, caption;
    bool started; /* the titles are over */
    cell_row row;
} table;

/* ---- Columns ---- */

static bool read_tried_row(table *t, row_cursor *c, int tried)
{
    return tried < TABLE_TRIED_ROWS && c->at < c->end && row_read(c, &t->row) == PLAIT_OK;
}

/* Gives the number of files in the column that has most. */
static int count_files(table *t, row_cursor c, int *best)
{
    int files[MOST_COLUMNS] = {0};
    *best = 0;
    for (int i = 0; read_tried_row(t, &c, i); i++)
        for (int column = 0; column < t->row.count; column++) {
            const char *cell = t->row.cells[column];
            files[column] += *cell && t->reader->is_file(cell, t->reader->context);
        }
    for (int column = 0; column < MOST_COLUMNS; column++)
        *best = files[column] > files[*best] ? column : *best;
    return files[*best];
}

static plait_status find_paths(table *t)
{
    int most = 0;
    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        row_cursor c = t->next;
        c.separator = separators[i];
        int column;
        const int files = count_files(t, c, &column);
        if (files > most) {
            most = files;
            t->next = c;
            t->path = column;
        }
    }
    return most ? PLAIT_OK
                : plait_fail(PLAIT_E_EMPTY, "none of the first %d lines names a file that exists",
                             TABLE_TRIED_ROWS);
}

static bool is_among(const char *cell, const char *words)
{
    return is_one_of(cell, strlen(cell), words);
}

/* A column with an unknown title holds the labels if nothing else can. */
static void read_titles(table *t)
{
    int other = NO_COLUMN;
    t->label = t->part = NO_COLUMN;
    for (int column = t->row.count; column--;) {
        const char *title = t->row.cells[column];
        if (column == t->path || !*title)
            continue;
        if (is_among(title, LABEL_TITLES))
            t->label = column;
        if (is_among(title, PART_TITLES))
            t->part = column;
        if (!is_among(title, OTHER_TITLES))
            other = other == NO_COLUMN ? column : SEVERAL;
    }
    if (t->label == NO_COLUMN)
        t->label = other;
    t->caption = row_find_title(&t->row, CAPTION_TITLES, t->path);
    t->next.prose = t->caption == t->row.count - 1 ? t->caption : 0;
}

static bool holds_prose(table *t, row_cursor c, int column)
{
    int lead = 0;
    for (int i = 0; read_tried_row(t, &c, i); i++)
        if (*row_cell(&t->row, column))
            lead += strchr(row_cell(&t->row, column), ' ') ? 1 : -1;
    return lead > 0;
}

/* Without titles, the labels follow the paths, or else lead them. `first` is at the row in hand. */
static plait_status guess_columns(table *t, row_cursor first)
{
    t->label = t->path && !*row_cell(&t->row, t->path + 1) ? t->path - 1 : t->path + 1;
    if (t->reader->seeks_captions && holds_prose(t, first, t->label))
        t->caption = t->label;
    t->next = first;
    return row_read(&t->next, &t->row);
}

/* ---- Rows ---- */

/* As opposed to a comment, or to a title above the list. */
static bool is_entry(const table *t, const char *path)
{
    const bool comment = **t->row.cells == '#';
    if (!comment && (t->started || has_extension(path, IMAGE_EXTENSIONS)))
        return true;
    return t->reader->is_file(path, t->reader->context);
}

static plait_status take_row(table *t)
{
    const cell_row *r = &t->row;
    const row_cursor start = t->next;
    TRY(row_read(&t->next, &t->row));
    if (!*row_cell(r, t->path))
        return PLAIT_OK;
    if (!is_entry(t, row_cell(r, t->path))) {
        if (!t->started && row_filled_cells(r) > 1)
            read_titles(t);
        return PLAIT_OK;
    }
    t->started = true;
    if (t->label == BESIDE)
        TRY(guess_columns(t, start));
    const table_row row = {row_cell(r, t->path), row_label(r, t->label), row_cell(r, t->part),
                           t->caption == NO_COLUMN ? NULL : row_cell(r, t->caption)};
    return t->reader->take(&row, t->reader->context);
}

static plait_status read_table(table *t)
{
    TRY(find_paths(t));
    t->label = BESIDE;
    t->part = t->caption = NO_COLUMN;
    while (t->next.at < t->next.end)
        TRY(take_row(t));
    return PLAIT_OK;
}

plait_status table_parse(passage text, const table_reader *reader)
{
    table *t = calloc(1, sizeof *t);
    if (!t)
        return plait_fail(PLAIT_E_MEMORY, "out of memory");
    t->reader = reader;
    t->next = (row_cursor){.at = text.at, .end = text.end};
    const plait_status status = read_table(t);
    free(t);
    return status;
}
