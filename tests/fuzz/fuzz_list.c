#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/target.h"
#include "train/data/table.h"

void fuzz_write_seeds(const char *folder)
{
    put_text(folder, "plain", "a.png\nb c.png\n");
    put_text(folder, "spaces", "# made by ls\na.png 1\nb c.png  2\n");
    put_text(folder, "saved",
             "\xEF\xBB\xBFTitle\r\n;path;label;split\r\n0; a.png\xC2\xA0;\"x\"\"\n;\";train\r\n");
    put_text(folder, "captions", "image,caption\na.png,\"A\" dog, running,,\na.png,\"b\nc\"\n");
    put_bytes(folder, "wide", "\xFF\xFEx\0\t\0.\0p\0n\0g\0\n\0", 16);
}

/* No cell reaches the file system. */
static bool is_png(const char *cell, void *context)
{
    (void)context;
    const char *dot = strrchr(cell, '.');
    return dot && strcmp(dot, ".png") == 0 && !strpbrk(cell, ",;\t");
}

static plait_status take(const table_row *row, void *context)
{
    (void)context;
    if (!*row->path ||
        strlen(row->path) + strlen(row->label) + strlen(row->part) >= 2 * MOST_ROW_BYTES ||
        (row->caption && strlen(row->caption) >= MOST_ROW_BYTES))
        abort();
    return PLAIT_OK;
}

/* From a copy with nothing after it, so that reading past the end is caught. */
plait_status fuzz_read(const char *path)
{
    text_file file = {0};
    plait_status status = text_load(path, SIZE_MAX, &file);
    if (status == PLAIT_OK) {
        const size_t bytes = (size_t)(file.content.end - file.content.at);
        char *text = memcpy(checked_calloc(bytes + !bytes, 1), file.content.at, bytes);
        status =
            table_parse((passage){text, text + bytes}, &(table_reader){is_png, take, NULL, true});
        free(text);
    }
    free(file.memory.bytes);
    return status;
}
