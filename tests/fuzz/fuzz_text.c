/* An input is the merges, a null byte, and a text. Without that byte it is only a text. */
#include <stdlib.h>
#include <string.h>

#include "plait/text.h"
#include "tests/fuzz/target.h"

enum { CONTEXT = 24, MOST_BYTES = 1 << 14 };

#define TEXT                                                                                       \
    "Low&amp;amp;er &#x1F600; &EACUTE;\n<end_of_text> it\xE2\x80\x99s e\xCC\x87\xCC\xA3 "          \
    "\xCE\xA3\xCE\xA3 \xEF\xAC\x81\xEF\xBC\xA1\x1B[1m \xE1\x84\x80\xE1\x85\xA1"

void fuzz_write_seeds(const char *folder)
{
    static const char both[] = "#version: 0.2\r\nl o\nlo w</w>\no o\noo oo\ne r</w>\n\0" TEXT;
    put_text(folder, "text", TEXT);
    put_bytes(folder, "both", both, sizeof both - 1);
}

/* Counting all the tokens changes none, and the last is the end. */
static void check_ids(const plait_tokenizer *t, const char *text, size_t bytes)
{
    const int64_t vocabulary = plait_tokenizer_vocabulary(t);
    int32_t ids[CONTEXT], again[CONTEXT];
    int64_t length;
    if (plait_tokenize(t, text, bytes, ids, CONTEXT, &length) ||
        plait_tokenize(t, text, bytes, again, CONTEXT, NULL) ||
        memcmp(ids, again, sizeof ids) != 0 ||
        ids[(length < CONTEXT ? length : CONTEXT) - 1] != vocabulary - 1)
        abort();
    for (int i = 0; i < CONTEXT; i++)
        if (ids[i] < 0 || ids[i] >= (i < length ? vocabulary : 1))
            abort();
}

static plait_status read_input(const char *input, size_t bytes)
{
    const char *end = memchr(input, '\0', bytes), *text = end ? end + 1 : input;
    plait_tokenizer *t;
    TRY(plait_tokenizer_new(
        end ? PLAIT_TOKENIZER(.merges = input, .merges_bytes = (size_t)(end - input)) : NULL, &t));
    check_ids(t, text, bytes - (size_t)(text - input));
    plait_tokenizer_free(t);
    return PLAIT_OK;
}

/* The input is moved to the end of its buffer, where reading past it shows. */
plait_status fuzz_read(const char *path)
{
    char buffer[MOST_BYTES];
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    const size_t bytes = fread(buffer, 1, sizeof buffer, file);
    (void)fclose(file);
    return read_input(memmove(buffer + sizeof buffer - bytes, buffer, bytes), bytes);
}
