/* Files and folders. A function that takes an arena needs it to have an escape. */
#ifndef RUNTIME_FILE_H
#define RUNTIME_FILE_H

#include <sys/types.h>

#include "graph/text.h"

typedef struct {
    const void *data;
    size_t bytes;
} file_piece;

typedef enum {
    FILE_PLAIN,
    FILE_PRIVATE, /* only its owner may read it */
    FILE_DURABLE, /* on the disk before the call returns */
} file_kind;

/* An IO error that says "cannot <action> <path>", and why by errno. */
plait_status file_fail(const char *action, const char *path);

/* Opens a regular file for reading. After a success the caller closes it. */
plait_status file_open(const char *path, int *descriptor, size_t *bytes);
plait_status file_read_at(int descriptor, const char *path, size_t offset, void *data,
                          size_t bytes);
/* The whole file, with a NUL after it. */
plait_status file_read(arena *memory, const char *path, file_piece *content);

/* Replaces `path` in one step: readers find the old file or the new one, never a part. */
plait_status file_write(const char *path, file_kind kind, const file_piece *pieces, size_t count);
plait_status file_write_text(const char *path, const char *string);
/* Adds to the end of a file of any kind, which is created if need be. */
plait_status file_append_text(const char *path, const char *string);

/* Creates the folder and its parents, where they are missing. */
plait_status folder_create(arena *memory, const char *path, mode_t mode);

typedef plait_status folder_work(arena *memory, const char *folder, void *context);

/* Does `work` in a new private folder, which is then removed with the files in it. */
plait_status folder_borrow(arena *memory, folder_work *work, void *context);

#endif
