/* From C text to loaded code, through the cache or the system's compiler. */
#ifndef RUNTIME_LIBRARY_H
#define RUNTIME_LIBRARY_H

#include "graph/text.h"
#include "runtime/hooks.h"

typedef struct {
    const char *const *flags; /* for the compiler; ends with NULL */
    const char *prelude;
    /* Each needs only the prelude, and any of them can share a translation unit. */
    const char **parts;
    uint32_t part_count;
    const plait_hooks *hooks; /* or NULL */
} library_source;

typedef struct {
    void *handle;        /* for dlsym and dlclose */
    const char *warning; /* in the arena: why the code could not be cached, or NULL */
} library;

/* The compiler is PLAIT_CC, or else the first of cc, gcc and clang. It is not needed, and nothing
 * is started, if the code is cached. The arena must have an escape. */
plait_status library_load(arena *memory, const library_source *source, library *result);

#endif
