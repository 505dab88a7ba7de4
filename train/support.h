/* Small things that every part of the command needs. */
#ifndef TRAIN_SUPPORT_H
#define TRAIN_SUPPORT_H

#include <jansson.h>
#include <limits.h>
#include <stdio.h>

#include "plait/base.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const plait_status failure = (call);                                                       \
        if (failure != PLAIT_OK)                                                                   \
            return failure;                                                                        \
    } while (0)

/* Nothing is fused or reordered, so the clones give the same bytes. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define ALSO_FOR_AVX2
#endif

/* Fails with IO: "cannot <verb> <path>: <what errno says>". */
plait_status fail_on_file(const char *verb, const char *path);

/* The last error, to outlast calls that may fail too. */
typedef struct {
    char text[PATH_MAX];
} error_text;

error_text last_error_copy(void);

/* Prints "plait: warning: ..." as one line on stderr, from any thread, unless warnings are muted.
 */
void warning(const char *format, ...) PLAIT_PRINTF(1, 2);
void warnings_mute(bool mute);

plait_status join_path(char path[PATH_MAX], const char *folder, const char *name);

bool is_same_file(const char *path, const char *other);

/* Creates a folder and any parents that it lacks. */
plait_status make_folder(const char *path);

/* Puts a file on the disk in one step: after any crash it is the old or the new, never a part. What
 * a crash leaves besides starts with the file's name and ends with ".tmp". */
plait_status replace_file(const char *path, const void *bytes, size_t count);

/* Writes `object` as one line, flushes it and drops the reference. NULL means memory ran out. */
plait_status write_json_line(FILE *file, const char *path, json_t *object);

/* Prints a flat object as one line of JSON, or as a table for people, and drops it likewise. */
plait_status print_report(bool as_json, json_t *object);

static inline int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

double round_to(double x, int decimals);

/* On a clock that never goes back. */
double seconds_now(void);

#endif
