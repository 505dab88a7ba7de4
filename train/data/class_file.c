#include "train/data/class_file.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "train/data/cells.h"
#include "train/data/source.h"
#include "train/support.h"

/* The likeliest first, since some could be either. */
#define TEXT_TITLES "prompt prompts text caption description name class_name classname class label"
#define CLASS_TITLES "class label category class_name classname folder name class_id wnid id index"
#define USE_ROWS "rows of class,prompt under that header"

enum { TITLED_WITHIN = 10, NONE = -1 };

static const int separators[] = {'\t', ';', ',', '|'};

/* A name or a text as its words, in lower case and each between spaces: " t shirt top ". */
typedef struct {
    char text[1024];
} wording;

typedef struct {
    known_classes known;
    int32_t count, used;
    json_t *by_wording; /* the number of each class whose name is more than a number */
    size_t longest_wording;

    row_cursor first; /* after any titles */
    int class_column, text_column;
    cell_row row;

    caption_store *texts;
    class_list *others;
} parser;

/* ---- Names ---- */

static wording wording_of(const char *text)
{
    wording w = {" "};
    char *end = w.text + 1;
    for (; *text && end < w.text + sizeof w.text - 2; text++) {
        const bool no_break = strncmp(text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0;
        if (!no_break && (isalnum((unsigned char)*text) || *text & 0x80))
            *end++ = (char)tolower((unsigned char)*text);
        else if (end[-1] != ' ')
            *end++ = ' ';
        text += no_break;
    }
    *end = end[-1] == ' ' ? '\0' : ' ';
    return w;
}

static plait_status index_names(parser *p)
{
    for (int32_t c = p->count; c--;) {
        const wording w = wording_of(classes_name(p->known.names, c));
        p->used += p->known.used[c];
        if (!w.text[strspn(w.text, " 0123456789")])
            continue;
        if (json_object_set_new_nocheck(p->by_wording, w.text, json_integer(c)))
            return plait_fail(PLAIT_E_MEMORY, "no room for the names of the classes");
        p->longest_wording =
            strlen(w.text) > p->longest_wording ? strlen(w.text) : p->longest_wording;
    }
    return PLAIT_OK;
}

static int32_t class_worded(const parser *p, const char *words)
{
    const json_t *number = json_object_get(p->by_wording, words);
    return number ? (int32_t)json_integer_value(number) : NONE;
}

static int32_t class_named(const parser *p, const char *name)
{
    const int32_t exact = classes_find(p->known.names, name);
    return exact != NONE ? exact : class_worded(p, wording_of(name).text);
}

/* The class with the longest name among a text's words: "hot dog", and not "dog". */
static int32_t class_mentioned(const parser *p, const char *text)
{
    wording w = wording_of(text);
    int32_t best = classes_find(p->known.names, text);
    size_t longest = 0;
    if (best != NONE)
        return best;
    for (char *from = w.text; from; from = strchr(from + 1, ' '))
        for (char *to = from;
             (to = strchr(to + 1, ' ')) && (size_t)(to - from) < p->longest_wording;) {
            const char next = to[1];
            to[1] = '\0';
            const int32_t c = class_worded(p, from);
            to[1] = next;
            if (c != NONE && (size_t)(to - from) >= longest) {
                best = c;
                longest = (size_t)(to - from);
            }
        }
    return best;
}

typedef struct {
    char text[80];
} excerpt;

static excerpt show(const char *name)
{
    excerpt e;
    snprintf(e.text, sizeof e.text, "%s", name);
    make_printable(e.text);
    return e;
}

static excerpt show_class(const parser *p, int32_t number)
{
    return show(classes_name(p->known.names, number));
}

/* ---- The file's shape ---- */

/* Skips blank lines and comments. After the last row, the row in hand has no cells. */
static plait_status next_row(parser *p, row_cursor *c)
{
    while (c->at < c->end) {
        TRY(row_read(c, &p->row));
        if (**p->row.cells != '#' && row_filled_cells(&p->row))
            return PLAIT_OK;
    }
    p->row.count = 0;
    return PLAIT_OK;
}

static bool has_next_row(parser *p, row_cursor *c)
{
    return next_row(p, c) == PLAIT_OK && p->row.count;
}

static bool find_titles(parser *p, row_cursor c)
{
    for (int tried = 0; tried < TITLED_WITHIN && has_next_row(p, &c); tried++) {
        const int text = row_find_title(&p->row, TEXT_TITLES, NO_COLUMN);
        const int name = row_find_title(&p->row, CLASS_TITLES, text);
        if (text != NO_COLUMN && name != NO_COLUMN) {
            p->first = c;
            p->first.prose = text == p->row.count - 1 ? text : 0;
            p->class_column = name;
            p->text_column = text;
            return true;
        }
    }
    return false;
}

/* Texts have commas too, so without titles it takes more than that. */
static bool find_columns(parser *p, row_cursor start, bool tabular)
{
    int64_t rows = 0, divided = 0, named = 0;
    for (row_cursor c = start; has_next_row(p, &c); rows++) {
        divided += p->row.count > 1;
        named += p->row.count > 1 && class_named(p, row_label(&p->row, 0)) != NONE;
    }
    if (2 * ((tabular || start.separator == '\t') ? divided : named) <= rows)
        return false;
    p->first = start;
    p->class_column = 0;
    p->first.prose = p->text_column = 1;
    return true;
}

static void find_shape(parser *p, passage text, bool tabular)
{
    for (size_t i = 0; i < COUNT_OF(separators); i++)
        if (find_titles(p, (row_cursor){text.at, text.end, .separator = separators[i]}))
            return;
    for (size_t i = 0; i < COUNT_OF(separators); i++)
        if (find_columns(p, (row_cursor){text.at, text.end, .separator = separators[i]}, tabular))
            return;
    row_cursor second = p->first = (row_cursor){text.at, text.end, .separator = WHOLE_LINE};
    p->class_column = NO_COLUMN;
    if (has_next_row(p, &second) && row_find_title(&p->row, TEXT_TITLES, NO_COLUMN) == 0 &&
        class_named(p, *p->row.cells) == NONE)
        p->first = second;
}

/* ---- Taking the texts ---- */

static plait_status take_text(parser *p, const row_cursor *c, int32_t number)
{
    const plait_status status =
        captions_add_usable(p->texts, number, passage_of(row_cell(&p->row, p->text_column)));
    return status == PLAIT_OK
               ? status
               : plait_fail(status, "line %" PRId64 ": %s", c->line, plait_last_error());
}

/* The next class in the order of the labels, if the file has `count` of them. Labels that no
 * image has, such as 0 where they start at 1, may be left out. */
static int32_t class_after(const parser *p, int32_t previous, int64_t count)
{
    int32_t c = previous + 1;
    while (count != p->count && !p->known.used[c])
        c++;
    return c;
}

static plait_status check_count(const parser *p, int64_t count, const char *what, const char *hint)
{
    if (count == p->count || count == p->used)
        return PLAIT_OK;
    return plait_fail(PLAIT_E_CLASSES,
                      "there are %" PRId64 " %s, but the data has %" PRId32 " classes, from \"%s\" "
                      "to \"%s\"; %s",
                      count, what, p->count, show_class(p, 0).text,
                      show_class(p, p->count - 1).text, hint);
}

static int32_t first_without_text(const parser *p)
{
    captions_finish(p->texts);
    for (int32_t c = 0; c < p->count; c++)
        if (p->known.used[c] && !captions_of(p->texts, c).count)
            return c;
    return NONE;
}

static plait_status take_other(parser *p, const row_cursor *c, const char *name)
{
    int32_t number;
    TRY(classes_add(p->others, name, &number));
    return take_text(p, c, p->count + number);
}

/* ---- One text a line ---- */

static plait_status take_in_order(parser *p, int64_t lines)
{
    TRY(check_count(p, lines, "lines",
                    "write one for each class, in the order of the labels, or " USE_ROWS));
    int32_t own = NONE;
    for (row_cursor c = p->first; has_next_row(p, &c);) {
        own = class_after(p, own, lines);
        const char *text = *p->row.cells;
        const int32_t other = json_object_size(p->by_wording) ? class_mentioned(p, text) : NONE;
        if (other != NONE &&
            !strstr(wording_of(text).text, wording_of(classes_name(p->known.names, own)).text))
            return plait_fail(
                PLAIT_E_CLASSES,
                "line %" PRId64 " names the class \"%s\", but is in the place of "
                "\"%s\"; put the lines in the order of the labels, or write " USE_ROWS,
                c.line, show_class(p, other).text, show_class(p, own).text);
        TRY(take_text(p, &c, own));
    }
    return PLAIT_OK;
}

/* By name, if every line has one and every class a line. */
static plait_status take_lines(parser *p, int64_t lines)
{
    bool named = json_object_size(p->by_wording) || !p->count;
    for (row_cursor c = p->first; named && has_next_row(p, &c);) {
        const int32_t number = class_mentioned(p, *p->row.cells);
        if (!p->count)
            TRY(take_other(p, &c, *p->row.cells));
        else if ((named = number != NONE))
            TRY(take_text(p, &c, number));
    }
    if (named && first_without_text(p) == NONE)
        return PLAIT_OK;
    captions_free(p->texts);
    return take_in_order(p, lines);
}

/* ---- Rows of a class and a text ---- */

/* The data has only numbers, and the file only names: those take the numbers in turn. */
static plait_status number_others(parser *p)
{
    const int32_t count = classes_count(p->others);
    TRY(check_count(p, count, "classes in the file",
                    "name each once, in the order of the labels, or by its number"));
    caption_store named = *p->texts;
    plait_status status = PLAIT_OK;
    *p->texts = (caption_store){0};
    for (int32_t i = 0, own = NONE; i < count; i++) {
        const caption_list list = captions_of(&named, p->count + i);
        own = class_after(p, own, count);
        for (int64_t t = 0; t < list.count && status == PLAIT_OK; t++)
            status = captions_add(p->texts, own, passage_of(caption_at(list, t)));
    }
    captions_free(&named);
    classes_free(p->others);
    return status;
}

static plait_status take_rows(parser *p)
{
    bool matched = false;
    for (row_cursor c = p->first; has_next_row(p, &c);) {
        const char *name = row_label(&p->row, p->class_column);
        const int32_t number = class_named(p, name);
        if (!*name)
            return plait_fail(PLAIT_E_FORMAT, "line %" PRId64 " has no class", c.line);
        TRY(number == NONE ? take_other(p, &c, name) : take_text(p, &c, number));
        matched |= number != NONE;
    }
    const int32_t lacking = first_without_text(p);
    if (lacking == NONE)
        return PLAIT_OK;
    if (!matched && !json_object_size(p->by_wording))
        return number_others(p);
    const bool strays = classes_count(p->others);
    return plait_fail(PLAIT_E_CLASSES, "no row is for the data's class \"%s\"%s%s%s",
                      show_class(p, lacking).text, strays ? ", and the data has no class \"" : "",
                      strays ? show(classes_name(p->others, 0)).text : "", strays ? "\"" : "");
}

/* ---- The file ---- */

static plait_status parse(parser *p, passage text, bool tabular)
{
    if (memchr(text.at, '\0', (size_t)(text.end - text.at)))
        return plait_fail(PLAIT_E_FORMAT, "the file is not text");
    TRY(index_names(p));
    find_shape(p, text, tabular);
    int64_t rows = 0;
    for (row_cursor c = p->first; c.at<c.end; rows += p->row.count> 0)
        TRY(next_row(p, &c)); /* so no later pass can fail to read one */
    if (!rows)
        return plait_fail(PLAIT_E_EMPTY, "the file has no texts");
    TRY(p->class_column == NO_COLUMN ? take_lines(p, rows) : take_rows(p));
    captions_finish(p->texts);
    return PLAIT_OK;
}

plait_status class_file_parse(passage text, bool tabular, known_classes known, caption_store *texts,
                              class_list *others)
{
    parser *p = calloc(1, sizeof *p);
    if (!p)
        return plait_fail(PLAIT_E_MEMORY, "out of memory");
    p->known = known;
    p->count = classes_count(known.names);
    p->by_wording = json_object();
    p->texts = texts;
    p->others = others;
    const plait_status status = parse(p, text, tabular);
    json_decref(p->by_wording);
    free(p);
    return status;
}
