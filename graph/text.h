/* Text that grows inside an arena, which must have an escape. */
#ifndef GRAPH_TEXT_H
#define GRAPH_TEXT_H

#include <stdarg.h>

#include "graph/arena.h"

/* Start one as `text out = {.memory = memory}`. */
typedef struct {
    arena *memory;
    char *data;
    size_t length, capacity;
} text;

void text_append(text *out, const char *bytes, size_t length);
void text_put(text *out, const char *string);
void text_printf(text *out, const char *format, ...) PLAIT_PRINTF(2, 3);
void text_vprintf(text *out, const char *format, va_list arguments) PLAIT_PRINTF(2, 0);
/* Never NULL. */
const char *text_string(const text *out);

const char *arena_printf(arena *memory, const char *format, ...) PLAIT_PRINTF(2, 3);

/* A shape as "[256,512]", by value, so that it can stand in a printf call. */
typedef struct {
    char text[PLAIT_MAX_AXES * 21 + 3];
} shape_text;

shape_text shape_format(plait_shape shape);

bool is_utf8(const char *string);

#endif
