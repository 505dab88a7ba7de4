#include "ops/text/clean.h"

#include <string.h>
#include <utf8proc.h>

#include "ops/text/entities.h"
#include "ops/text/unicode.h"

/* ftfy repeats its repairs until nothing changes, which takes quadratic time on "&amp;amp;...". */
enum { MOST_ROUNDS = 8 };

enum { ESCAPE = 0x1B, LONG_S = 0x17F, LONG_S_T = 0xFB05 };

typedef void text_pass(const characters *text, characters *result);

/* Gives whether it changed anything. */
static bool apply(characters *text, text_pass *pass)
{
    characters result = {.allocator = text->allocator, .failed = text->failed};
    pass(text, &result);
    const bool changed =
        result.count != text->count ||
        (text->count && memcmp(result.at, text->at, text->count * sizeof *text->at) != 0);
    characters_free(text);
    *text = result;
    return changed;
}

/* ---- Ligatures, widths and quotes ---- */

static bool is_ligature(int32_t c)
{
    return within(c, 0x132, 0x133) || c == 0x149 || within(c, 0x1C4, 0x1CC) ||
           within(c, 0x1F1, 0x1F3) || within(c, 0xFB00, 0xFB06);
}

static bool has_other_width(int32_t c)
{
    return within(c, 0xFF01, 0xFFEF) || c == 0x3000;
}

static int32_t uncurled(int32_t c)
{
    if (c == 0x2BC || within(c, 0x2018, 0x201B))
        return '\'';
    return within(c, 0x201C, 0x201F) ? '"' : c;
}

static void use_plain_forms(const characters *text, characters *result)
{
    for (size_t i = 0; i < text->count; i++) {
        const int32_t c = from_windows_1252(text->at[i]);
        if (c == LONG_S_T) { /* its decomposition would shorten the s too */
            characters_add(result, LONG_S);
            characters_add(result, 't');
        } else if (is_ligature(c) || has_other_width(c)) {
            add_decomposed(result, c, true);
        } else {
            characters_add(result, uncurled(c));
        }
    }
}

/* ---- Controls ---- */

static bool is_control(int32_t c)
{
    return within(c, 0, 8) || c == '\v' || within(c, 14, 31) || c == 127 ||
           within(c, 0x206A, 0x206F) || c == 0xFEFF || within(c, 0xFFF9, 0xFFFC);
}

/* The last position of the terminal's escape sequence at `start`, or else `start`. */
static size_t escape_end(const characters *text, size_t start)
{
    if (text->at[start] != ESCAPE || character_at(text, start + 1) != '[')
        return start;
    size_t end = start + 2;
    while (end < text->count &&
           (text->at[end] == ';' || utf8proc_category(text->at[end]) == UTF8PROC_CATEGORY_ND))
        end++;
    return is_ascii_letter(character_at(text, end)) ? end : start;
}

static void drop_controls(const characters *text, characters *result)
{
    for (size_t i = 0; i < text->count; i = escape_end(text, i) + 1)
        if (!is_control(text->at[i]))
            characters_add(result, text->at[i]);
}

/* ---- All together ---- */

static characters repaired(const plait_allocator *allocator, const char *utf8, size_t bytes,
                           bool unescape)
{
    characters text = characters_decode(allocator, utf8, bytes);
    bool changed = true;
    for (int round = 0; changed && round < MOST_ROUNDS; round++) {
        changed = unescape && apply(&text, unescape_closed_html);
        changed |= apply(&text, use_plain_forms);
        changed |= apply(&text, drop_controls);
        changed |= apply(&text, compose);
    }
    return text;
}

/* From the first line with a "<" on, ftfy takes the text for HTML and keeps its entities. */
static size_t bytes_before_markup(const char *utf8, size_t bytes)
{
    const char *tag = memchr(utf8, '<', bytes);
    if (!tag)
        return bytes;
    const char *newline = memrchr(utf8, '\n', (size_t)(tag - utf8));
    return newline ? (size_t)(newline + 1 - utf8) : 0;
}

characters clean_text(const plait_allocator *allocator, const char *utf8, size_t bytes)
{
    const size_t plain = bytes_before_markup(utf8, bytes);
    characters text = repaired(allocator, utf8, plain, true);
    characters markup = repaired(allocator, utf8 + plain, bytes - plain, false);
    for (size_t i = 0; i < markup.count; i++)
        characters_add(&text, markup.at[i]);
    text.failed |= markup.failed;
    characters_free(&markup);

    apply(&text, unescape_html);
    apply(&text, unescape_html);
    apply(&text, lower_case);
    return text;
}
