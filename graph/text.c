#include "graph/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void reserve(text *out, size_t more)
{
    if (out->capacity - out->length > more)
        return;
    const size_t capacity = 2 * out->length + more + 32;
    char *grown = arena_alloc(out->memory, capacity, 1);
    if (out->length)
        memcpy(grown, out->data, out->length);
    out->data = grown;
    out->capacity = capacity;
}

void text_append(text *out, const char *bytes, size_t length)
{
    reserve(out, length);
    memcpy(out->data + out->length, bytes, length);
    out->length += length;
    out->data[out->length] = '\0';
}

void text_put(text *out, const char *string)
{
    text_append(out, string, strlen(string));
}

void text_vprintf(text *out, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    reserve(out, 0);
    const size_t room = out->capacity - out->length;
    const size_t length = (size_t)max64(vsnprintf(out->data + out->length, room, format, again), 0);
    va_end(again);
    if (length >= room) {
        reserve(out, length);
        (void)vsnprintf(out->data + out->length, length + 1, format, arguments);
    }
    out->length += length;
}

void text_printf(text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(out, format, arguments);
    va_end(arguments);
}

const char *text_string(const text *out)
{
    return out->data ? out->data : "";
}

const char *arena_printf(arena *memory, const char *format, ...)
{
    text out = {.memory = memory};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&out, format, arguments);
    va_end(arguments);
    return text_string(&out);
}

shape_text shape_format(plait_shape shape)
{
    shape_text out = {"["};
    size_t length = 1;
    for (int axis = 0; axis < shape.rank && axis < PLAIT_MAX_AXES; axis++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64,
                                   axis ? "," : "", shape.dims[axis]);
    out.text[length] = ']';
    return out;
}

bool is_utf8(const char *string)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        const unsigned lead = *at++;
        if (lead < 0x80)
            continue;
        if (lead < 0xc0 || lead > 0xf4)
            return false;
        const int tail = 1 + (lead >= 0xe0) + (lead >= 0xf0);
        uint32_t point = lead & (0x3fU >> tail);
        for (int i = 0; i < tail; i++, at++) {
            if ((*at & 0xc0) != 0x80)
                return false;
            point = point << 6 | (*at & 0x3fU);
        }
        if (point < smallest[tail] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
            return false;
    }
    return true;
}
