#include "ops/text/characters.h"

#include <string.h>
#include <utf8proc.h>

enum { FIRST_CAPACITY = 128 };

static bool grow(characters *text)
{
    const size_t capacity = text->capacity ? 2 * text->capacity : FIRST_CAPACITY;
    int32_t *at = text->failed ? NULL : plait_allocate(text->allocator, capacity * sizeof *at, 0);
    text->failed = !at;
    if (!at)
        return false;
    if (text->at)
        memcpy(at, text->at, text->count * sizeof *at);
    characters_free(text);
    text->at = at;
    text->capacity = capacity;
    return true;
}

void characters_add(characters *text, int32_t c)
{
    if (text->count < text->capacity || grow(text))
        text->at[text->count++] = c;
}

characters characters_decode(const plait_allocator *allocator, const char *utf8, size_t bytes)
{
    characters text = {.allocator = allocator};
    for (size_t done = 0; done < bytes;) {
        int32_t c;
        const utf8proc_ssize_t used =
            utf8proc_iterate((const uint8_t *)utf8 + done, (utf8proc_ssize_t)(bytes - done), &c);
        characters_add(&text, used > 0 ? c : REPLACEMENT_CHARACTER);
        done += used > 0 ? (size_t)used : 1;
    }
    return text;
}

void characters_free(characters *text)
{
    plait_release(text->allocator, text->at, text->capacity * sizeof *text->at);
}
