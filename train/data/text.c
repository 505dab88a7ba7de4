#include "train/data/text.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "train/support.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { CHUNK = 64 << 10 };

/* ---- Passages ---- */

passage passage_of(const char *string)
{
    return (passage){string, string + strlen(string)};
}

static size_t leading_space(const char *at, const char *end)
{
    if (end - at >= 2 && memcmp(at, NO_BREAK_SPACE, 2) == 0)
        return 2;
    return at < end && (*at == ' ' || *at == '\t');
}

static size_t trailing_space(const char *at, const char *end)
{
    if (end - at >= 2 && leading_space(end - 2, end) == 2)
        return 2;
    return at < end ? leading_space(end - 1, end) : 0;
}

passage passage_trim(passage p)
{
    for (size_t size; (size = leading_space(p.at, p.end));)
        p.at += size;
    for (size_t size; (size = trailing_space(p.at, p.end));)
        p.end -= size;
    return p;
}

bool passage_next_line(passage *rest, passage *line)
{
    if (rest->at == rest->end)
        return false;
    line->at = rest->at;
    while (rest->at < rest->end && *rest->at != '\n' && *rest->at != '\r')
        rest->at++;
    line->end = rest->at;
    rest->at += rest->at < rest->end && *rest->at == '\r';
    rest->at += rest->at < rest->end && *rest->at == '\n';
    return true;
}

/* ---- Files ---- */

bool starts_utf16(const void *text, size_t bytes)
{
    return bytes >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0);
}

static plait_status convert_utf16(buffer *memory, size_t *bytes)
{
    buffer utf8 = {0};
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return plait_fail(PLAIT_E_FORMAT, "the file is in UTF-16; save it as UTF-8");
    plait_status status = buffer_reserve(&utf8, 2 * *bytes);
    char *from = (char *)memory->bytes, *to = (char *)utf8.bytes;
    size_t room = utf8.capacity;
    if (status == PLAIT_OK && iconv(converter, &from, bytes, &to, &room) == (size_t)-1)
        status = plait_fail(PLAIT_E_FORMAT, "the file's UTF-16 is damaged");
    iconv_close(converter);
    free(memory->bytes);
    *memory = utf8;
    *bytes = utf8.capacity - room;
    return status;
}

static plait_status refuse_length(size_t most)
{
    const bool large = most >> 20;
    return plait_fail(PLAIT_E_LIMIT, "the file has over %zu %s", most >> (large ? 20 : 10),
                      large ? "MiB" : "KiB");
}

plait_status text_read(const stream *in, size_t most, text_file *file)
{
    size_t bytes = 0;
    if (in->plain && (size_t)in->most > most)
        return refuse_length(most);
    for (size_t count = CHUNK; count == CHUNK;) {
        TRY(buffer_reserve(&file->memory, bytes + CHUNK));
        TRY(in->read(in, file->memory.bytes + bytes, CHUNK, &count));
        if ((bytes += count) > most)
            return refuse_length(most);
    }
    if (starts_utf16(file->memory.bytes, bytes))
        TRY(convert_utf16(&file->memory, &bytes));
    const char *start = (const char *)file->memory.bytes;
    const size_t mark = strlen(BYTE_ORDER_MARK);
    const bool marked = bytes >= mark && memcmp(start, BYTE_ORDER_MARK, mark) == 0;
    file->content = (passage){start + (marked ? mark : 0), start + bytes};
    return PLAIT_OK;
}

typedef struct {
    size_t most;
    text_file *file;
} request;

static plait_status read_requested(const stream *in, void *context)
{
    const request *r = context;
    return text_read(in, r->most, r->file);
}

plait_status text_load(const char *path, size_t most, text_file *file)
{
    return stream_file(path, read_requested, &(request){most, file});
}
