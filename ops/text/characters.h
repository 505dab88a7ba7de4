/* A growing string of code points. If memory runs out it is marked, and grows no more. */
#ifndef OPS_TEXT_CHARACTERS_H
#define OPS_TEXT_CHARACTERS_H

#include "ops/support.h"

enum { REPLACEMENT_CHARACTER = 0xFFFD };

typedef struct {
    const plait_allocator *allocator;
    int32_t *at;
    size_t count, capacity;
    bool failed;
} characters;

void characters_add(characters *text, int32_t c);
/* Each byte that is not part of valid UTF-8 becomes U+FFFD. */
characters characters_decode(const plait_allocator *allocator, const char *utf8, size_t bytes);
void characters_free(characters *text);

/* -1 past the end. */
static inline int32_t character_at(const characters *text, size_t position)
{
    return position < text->count ? text->at[position] : -1;
}

static inline bool within(int32_t c, int32_t first, int32_t last)
{
    return c >= first && c <= last;
}

static inline bool is_ascii_letter(int32_t c)
{
    return within(c, 'a', 'z') || within(c, 'A', 'Z');
}

#endif
