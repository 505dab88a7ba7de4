#include "train/data/cells.h"

#include <inttypes.h>
#include <string.h>

#include "train/data/source.h"
#include "train/support.h"

/* ---- Reading ---- */

static char *trim(char *cell)
{
    const passage kept = passage_trim(passage_of(cell));
    cell[kept.end - cell] = '\0';
    return cell + (kept.at - cell);
}

static bool ends_line(const row_cursor *c)
{
    return c->at == c->end || *c->at == '\n' || *c->at == '\r';
}

static bool next_is(const row_cursor *c, int character)
{
    return c->at < c->end && (unsigned char)*c->at == character;
}

/* Whether only spaces are left of the cell or, if it is the last, only empty cells. */
static bool ends_cell(row_cursor c, bool last)
{
    for (; !ends_line(&c); c.at++)
        if (next_is(&c, c.separator) && !last)
            return true;
        else if (!next_is(&c, c.separator) && !strchr(" \t" NO_BREAK_SPACE, *c.at))
            return false;
    return true;
}

static plait_status put(const row_cursor *c, cell_row *r, char character)
{
    if (r->used == sizeof r->text)
        return plait_fail(PLAIT_E_LIMIT, "line %" PRId64 " has over %d bytes, or an open quote",
                          c->line, MOST_ROW_BYTES);
    r->text[r->used++] = character;
    return PLAIT_OK;
}

static plait_status read_quoted(row_cursor *c, cell_row *r)
{
    int64_t lines = 0;
    for (c->at++; c->at < c->end; c->at++) {
        const bool quote = *c->at == '"';
        c->at += quote;
        if (quote && !next_is(c, '"')) { /* two stand for one */
            c->line += lines;
            return PLAIT_OK;
        }
        lines += *c->at == '\n';
        TRY(put(c, r, *c->at));
    }
    return plait_fail(PLAIT_E_FORMAT, "line %" PRId64 " opens a quote that never closes", c->line);
}

/* A quote that does not enclose its whole cell is part of the text, as in a caption that nobody has
 * escaped. It must not swallow the lines up to the next one. */
static plait_status read_if_enclosed(row_cursor *c, cell_row *r, bool last)
{
    row_cursor after = *c;
    const size_t used = r->used;
    TRY(read_quoted(&after, r));
    if (c->separator > WHOLE_LINE || ends_cell(after, last))
        *c = after;
    else
        r->used = used;
    return PLAIT_OK;
}

static plait_status read_cell(row_cursor *c, cell_row *r)
{
    const bool last = c->prose && r->count == c->prose;
    char *cell = r->text + r->used;
    while (next_is(c, ' '))
        c->at++;
    if (next_is(c, '"'))
        TRY(read_if_enclosed(c, r, last));
    const size_t enclosed = r->used;
    for (; !ends_line(c) && (last || !next_is(c, c->separator)); c->at++)
        TRY(put(c, r, *c->at));
    while (r->used > enclosed &&
           (r->text[r->used - 1] == c->separator || r->text[r->used - 1] == ' '))
        r->used--; /* empty cells after the last */
    TRY(put(c, r, '\0'));
    if (r->count < MOST_COLUMNS)
        r->cells[r->count++] = trim(cell);
    return PLAIT_OK;
}

static void split_at_space(cell_row *r, int which)
{
    char *space = (which == FIRST_SPACE ? strchr : strrchr)(r->cells[0], ' ');
    if (!space)
        return;
    *space = '\0';
    r->cells[0] = trim(r->cells[0]);
    r->cells[r->count++] = trim(space + 1);
}

plait_status row_read(row_cursor *c, cell_row *r)
{
    r->used = 0;
    r->count = 0;
    c->line++;
    TRY(read_cell(c, r));
    while (next_is(c, c->separator)) {
        c->at++;
        TRY(read_cell(c, r));
    }
    c->at += next_is(c, '\r');
    c->at += next_is(c, '\n');
    if (c->separator > WHOLE_LINE)
        split_at_space(r, c->separator);
    return PLAIT_OK;
}

/* ---- Questions ---- */

const char *row_cell(const cell_row *r, int column)
{
    return column >= 0 && column < r->count ? r->cells[column] : "";
}

int row_filled_cells(const cell_row *r)
{
    int count = 0;
    for (int column = 0; column < r->count; column++)
        count += *r->cells[column] != '\0';
    return count;
}

int row_find_title(const cell_row *r, const char *titles, int taken)
{
    for (size_t size; (size = strcspn(titles, " ")); titles += size + (titles[size] == ' '))
        for (int column = 0; column < r->count; column++)
            if (column != taken && strlen(r->cells[column]) == size &&
                strncasecmp(r->cells[column], titles, size) == 0)
                return column;
    return NO_COLUMN;
}

/* Spreadsheets and pandas spell one label in several ways. */
const char *row_label(const cell_row *r, int column)
{
    const char *cell = row_cell(r, column);
    if (!*cell || is_one_of(cell, strlen(cell), "nan n/a #n/a"))
        return "";
    char *label = r->cells[column], *point = label + strspn(label, "0123456789");
    if (point > label && strcmp(point, ".0") == 0)
        *point = '\0';
    for (char *space = label; (space = strstr(space, NO_BREAK_SPACE));) {
        *space = ' ';
        memmove(space + 1, space + 2, strlen(space + 1));
    }
    return label;
}
