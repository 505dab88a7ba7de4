#include "ops/text/entities.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { LONGEST_NAME = 32, LONGEST_OPEN_NAME = 6, LONGEST_CLOSED_NAME = 24 };
enum { SHARP_S = 0xDF, LAST_CHARACTER = 0x10FFFF };

typedef struct {
    const char *name;
    int32_t meaning[2]; /* 0 for nothing */
} entity;

#include "ops/text/entities.inc"

/* What follows an ampersand. */
typedef struct {
    size_t length; /* 0 if it is no reference */
    int32_t meaning[2];
} reference;

int32_t from_windows_1252(int32_t c)
{
    return within(c, 0x80, 0x9F) ? windows_1252[c - 0x80] : c;
}

/* ---- By number ---- */

/* -1 if it is none. */
static int digit_value(int32_t c, int base)
{
    if (within(c, '0', '9'))
        return c - '0';
    return base == 16 && within(c | ' ', 'a', 'f') ? (c | ' ') - 'a' + 10 : -1;
}

/* Controls and noncharacters stand for nothing. */
static int32_t meaning_of_number(int32_t n)
{
    if (n == 0 || n > LAST_CHARACTER || within(n, 0xD800, 0xDFFF))
        return REPLACEMENT_CHARACTER;
    const bool control = within(n, 1, 8) || n == '\v' || within(n, 14, 31) || n == 127;
    const bool reserved = within(n, 0xFDD0, 0xFDEF) || (n & 0xFFFE) == 0xFFFE;
    return control || reserved ? 0 : from_windows_1252(n);
}

static reference read_number(const characters *text, size_t start)
{
    const bool hexadecimal = (character_at(text, start + 1) | ' ') == 'x';
    const int base = hexadecimal ? 16 : 10;
    const size_t first = start + 1 + hexadecimal;
    size_t end = first;
    int32_t number = 0;
    for (int digit; (digit = digit_value(character_at(text, end), base)) >= 0; end++)
        number = number > LAST_CHARACTER ? number : number * base + digit;
    if (end == first)
        return (reference){0};
    end += character_at(text, end) == ';';
    return (reference){end - start, {meaning_of_number(number)}};
}

/* ---- By name ---- */

typedef struct {
    char text[LONGEST_NAME + sizeof ";"];
    size_t length;
} name;

/* Letters and digits, and the semicolon if one follows. */
static name read_name(const characters *text, size_t start)
{
    name n = {"", 0};
    int32_t c = character_at(text, start);
    while (n.length < LONGEST_NAME && (is_ascii_letter(c) || within(c, '0', '9'))) {
        n.text[n.length++] = (char)c;
        c = character_at(text, start + n.length);
    }
    if (c == ';')
        n.text[n.length++] = ';';
    return n;
}

static int compare_names(const void *key, const void *e)
{
    return strcmp(key, ((const entity *)e)->name);
}

static reference look_up(const name *n)
{
    const entity *e =
        bsearch(n->text, entities, LENGTH_OF(entities), sizeof *entities, compare_names);
    return e ? (reference){n->length, {e->meaning[0], e->meaning[1]}} : (reference){0};
}

static reference longest_known(name n)
{
    reference found = look_up(&n);
    while (!found.length && n.length) {
        n.length = n.length > LONGEST_OPEN_NAME ? LONGEST_OPEN_NAME : n.length - 1;
        n.text[n.length] = '\0';
        found = look_up(&n);
    }
    return found;
}

/* "&EACUTE;" is the capital of "&eacute;". */
static reference in_capitals(name n)
{
    for (size_t i = 0; i < n.length; i++) {
        if (within(n.text[i], 'a', 'z'))
            return (reference){0};
        n.text[i] = (char)utf8proc_tolower(n.text[i]);
    }
    const reference r = look_up(&n);
    if (r.meaning[0] == SHARP_S)
        return (reference){r.length, {'S', 'S'}};
    return (reference){r.length, {utf8proc_toupper(r.meaning[0]), utf8proc_toupper(r.meaning[1])}};
}

/* ---- Replacing ---- */

typedef reference reference_reader(const characters *text, size_t start);

static reference read_any(const characters *text, size_t start)
{
    return character_at(text, start) == '#' ? read_number(text, start)
                                            : longest_known(read_name(text, start));
}

static reference read_closed(const characters *text, size_t start)
{
    const bool number = character_at(text, start) == '#';
    reference r = read_any(text, start);
    if (!r.length && !number)
        r = in_capitals(read_name(text, start));
    const bool closed = r.length && text->at[start + r.length - 1] == ';' &&
                        r.length <= LONGEST_CLOSED_NAME + 1u + number;
    return closed && !(number && r.meaning[0] == ';') ? r : (reference){0};
}

static void unescape(const characters *text, reference_reader *read, characters *result)
{
    for (size_t i = 0; i < text->count; i++) {
        const reference r = text->at[i] == '&' ? read(text, i + 1) : (reference){0};
        if (!r.length)
            characters_add(result, text->at[i]);
        for (size_t k = 0; r.length && k < LENGTH_OF(r.meaning) && r.meaning[k]; k++)
            characters_add(result, r.meaning[k]);
        i += r.length;
    }
}

void unescape_html(const characters *text, characters *result)
{
    unescape(text, read_any, result);
}

void unescape_closed_html(const characters *text, characters *result)
{
    unescape(text, read_closed, result);
}
