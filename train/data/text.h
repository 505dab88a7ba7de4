/* Text files, as editors and spreadsheets save them: in UTF-8, or in UTF-16 with a byte order mark,
 * and with any line ending. */
#ifndef TRAIN_DATA_TEXT_H
#define TRAIN_DATA_TEXT_H

#include "train/data/stream.h"

#define NO_BREAK_SPACE "\xC2\xA0"

/* Some text, which no NUL need follow. */
typedef struct {
    const char *at, *end;
} passage;

passage passage_of(const char *string);
/* Without the spaces around it. */
passage passage_trim(passage p);
/* Takes what comes before the next line's end off `rest`; false if nothing is left. */
bool passage_next_line(passage *rest, passage *line);

/* A zeroed one is empty, and one that was read may be read into again. Free memory.bytes. */
typedef struct {
    buffer memory;
    passage content; /* without a byte order mark; in UTF-8, if the file was in either */
} text_file;

/* LIMIT if there are over `most` bytes. A failure gives the reason alone. */
plait_status text_read(const stream *in, size_t most, text_file *file);
/* The same for a file, plain or gzipped. A failure names it. */
plait_status text_load(const char *path, size_t most, text_file *file);

bool starts_utf16(const void *text, size_t bytes);

#endif
