#include "train/quote.h"

#include <stdint.h>
#include <string.h>

typedef struct {
    uint32_t code;
    int length; /* in bytes; 1 if it is not valid */
    bool valid;
} character;

static character character_at(const char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    const character stray = {bytes[0], 1, bytes[0] < 0x80};
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8)
        return stray;
    const int length = 2 + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
    uint32_t code = bytes[0] & 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return stray;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < least[length] || code > 0x10FFFF || surrogate ? stray
                                                                : (character){code, length, true};
}

static void put_bytes(FILE *out, const char *bytes, int count, bool spelled)
{
    for (int i = 0; i < count; i++)
        fprintf(out, spelled ? "\\x%02x" : "%c", (uint8_t)bytes[i]);
}

/* A signed number, such as the class -1, is no formula. */
static bool needs_apostrophe(const char *text)
{
    const char *start = text + strspn(text, " \t\r\n");
    if (*text == '\'' || *start == '=' || *start == '@')
        return true;
    return (*start == '+' || *start == '-') && start[1 + strspn(start + 1, "0123456789.")];
}

void quote_csv(FILE *out, const char *text)
{
    fputs(needs_apostrophe(text) ? "\"'" : "\"", out);
    for (character c; *text; text += c.length) {
        c = character_at(text);
        if (c.code == '"')
            fputc('"', out);
        put_bytes(out, text, c.length, !c.valid);
    }
    fputc('"', out);
}

static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x202A && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

void quote_html(FILE *out, const char *text)
{
    for (character c; *text; text += c.length) {
        c = character_at(text);
        if (strchr("&<>\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            put_bytes(out, text, c.length, !c.valid || is_control(c.code));
    }
}

bool is_valid_utf8(const char *text)
{
    for (character c; *text; text += c.length)
        if (!(c = character_at(text)).valid)
            return false;
    return true;
}
