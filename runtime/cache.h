/* A folder of compiled libraries, private to its owner. Every arena here must have an escape.
 *
 * A file is named after its content's key and its compiler's, is put in place in one step, and
 * ends with a checksum. So processes share the folder without locks, and damage is only a miss.
 */
#ifndef RUNTIME_CACHE_H
#define RUNTIME_CACHE_H

#include "runtime/file.h"

typedef struct {
    uint64_t content[2]; /* all that the compiler is given */
    uint64_t compiler;   /* 0 if there is none, which matches any */
} cache_key;

/* PLAIT_CACHE_DIR, or else "plait" in the user's cache folder; it is created if need be. Fails if
 * it cannot be, or if someone else could put code in it. */
plait_status cache_open(arena *memory, const char **folder);

/* The path of an intact library, or NULL. */
const char *cache_find(arena *memory, const char *folder, cache_key key);
/* Also removes the files that were used longest ago, if the folder has grown too large. */
plait_status cache_add(arena *memory, const char *folder, cache_key key, file_piece library,
                       const char **path);

enum { CACHE_MAX_BYTES = 256 << 20 };

#endif
