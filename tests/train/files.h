/* Small files for the command to read. */
#ifndef TESTS_TRAIN_FILES_H
#define TESTS_TRAIN_FILES_H

#include "tests/support/check.h"

file_path put_bytes(const char *folder, const char *name, const void *bytes, size_t count);
file_path put_text(const char *folder, const char *name, const char *text);

/* These two are gzipped if the name ends in ".gz". */
file_path put_idx(const char *folder, const char *name, plait_shape shape, const uint8_t *bytes);
file_path put_npy(const char *folder, const char *name, const char *header, const uint8_t *bytes,
                  size_t count);

/* The whole file and a NUL, for free(). `count` may be NULL. */
char *get_file(const char *folder, const char *name, size_t *count);
void move_file(const char *folder, const char *name, const char *new_name);
bool file_exists(const char *folder, const char *name);
bool same_file(const char *folder, const char *other_folder, const char *name);

/* Writes IDX files of noisy images, whose label says which quarter is bright. */
enum { TOY_TRAIN = 96, TOY_TEST = 40, TOY_SIDE = 12 };
void put_toy_set(const char *folder);

#endif
