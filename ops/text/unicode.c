#include "ops/text/unicode.h"

#include <utf8proc.h>

/* ---- Normal forms ---- */

enum { LONGEST_DECOMPOSITION = 18, COMBINING_CLASSES = 256 };

void add_decomposed(characters *text, int32_t c, bool compatibility)
{
    int32_t parts[LONGEST_DECOMPOSITION];
    const utf8proc_ssize_t count = utf8proc_decompose_char(
        c, parts, LONGEST_DECOMPOSITION,
        compatibility ? UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT : UTF8PROC_DECOMPOSE, NULL);
    for (utf8proc_ssize_t i = 0; i < count && i < LONGEST_DECOMPOSITION; i++)
        characters_add(text, parts[i]);
}

static int combining_class(int32_t c)
{
    return utf8proc_get_property(c)->combining_class;
}

/* A counting sort, since utf8proc's own takes quadratic time on a long run of marks. The end of
 * `text` serves as its second array. */
static void sort_marks(characters *text, size_t start, size_t stop)
{
    const size_t count = text->count;
    size_t before[COMBINING_CLASSES + 1] = {start};
    for (size_t i = start; i < stop; i++) {
        before[combining_class(text->at[i]) + 1]++;
        characters_add(text, text->at[i]);
    }
    for (int k = 1; k < COMBINING_CLASSES; k++)
        before[k] += before[k - 1];
    for (size_t i = count; i < text->count; i++)
        text->at[before[combining_class(text->at[i])]++] = text->at[i];
    text->count = count;
}

void compose(const characters *text, characters *result)
{
    for (size_t i = 0; i < text->count; i++)
        add_decomposed(result, text->at[i], false);
    for (size_t start = 0, stop = 0; start < result->count; start = ++stop) {
        while (stop < result->count && combining_class(result->at[stop]))
            stop++;
        if (stop - start > 1)
            sort_marks(result, start, stop);
    }
    result->count = (size_t)utf8proc_normalize_utf32(result->at, (utf8proc_ssize_t)result->count,
                                                     UTF8PROC_COMPOSE | UTF8PROC_STABLE);
}

/* ---- Case ---- */

enum { DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307, CAPITAL_SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };

/* Marks, modifiers, and the punctuation that may stand inside a word. */
static bool is_case_ignorable(int32_t c)
{
    static const int32_t inside_words[] = {'\'',   '.',    ':',    0xB7,   0x387,  0x55F,
                                           0x5F4,  0x2018, 0x2019, 0x2024, 0x2027, 0xFE13,
                                           0xFE52, 0xFE55, 0xFF07, 0xFF0E, 0xFF1A};
    for (size_t i = 0; i < LENGTH_OF(inside_words); i++)
        if (c == inside_words[i])
            return true;
    const utf8proc_category_t kind = utf8proc_category(c);
    return kind == UTF8PROC_CATEGORY_MN || kind == UTF8PROC_CATEGORY_ME ||
           kind == UTF8PROC_CATEGORY_CF || kind == UTF8PROC_CATEGORY_LM ||
           kind == UTF8PROC_CATEGORY_SK;
}

static bool is_cased(int32_t c)
{
    const utf8proc_category_t kind = utf8proc_category(c);
    return kind == UTF8PROC_CATEGORY_LU || kind == UTF8PROC_CATEGORY_LL || c == 0xAA || c == 0xBA ||
           utf8proc_tolower(c) != utf8proc_toupper(c);
}

static bool ends_word(const characters *text, size_t position)
{
    size_t before = position, after = position + 1;
    while (before && is_case_ignorable(text->at[before - 1]))
        before--;
    while (after < text->count && is_case_ignorable(text->at[after]))
        after++;
    return before && is_cased(text->at[before - 1]) &&
           (after == text->count || !is_cased(text->at[after]));
}

void lower_case(const characters *text, characters *result)
{
    for (size_t i = 0; i < text->count; i++) {
        const int32_t c = text->at[i];
        const bool final = c == CAPITAL_SIGMA && ends_word(text, i);
        characters_add(result, final ? FINAL_SIGMA : utf8proc_tolower(c));
        if (c == DOTTED_CAPITAL_I)
            characters_add(result, DOT_ABOVE);
    }
}
