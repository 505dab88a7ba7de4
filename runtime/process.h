/* Runs other programs, without a shell. Every arena here must have an escape. */
#ifndef RUNTIME_PROCESS_H
#define RUNTIME_PROCESS_H

#include "graph/text.h"

/* The executable file that `name` means, by the PATH if it has no slash; or NULL. */
const char *process_find(arena *memory, const char *name);

/* Starts with the program's path, and ends with NULL. */
typedef const char *const *command;

/* Asked every few milliseconds while commands run. If it fails, they are ended, with all that they
 * started. */
typedef struct {
    plait_status (*check)(const void *context);
    const void *context;
} process_watch;

/* Runs the commands side by side, keeping what they print in `folder`, and waits for them all.
 * Fails with `unstartable` if one cannot be started, or with `failed` and what it printed.
 * `watch` may be NULL. */
plait_status process_run(arena *memory, const char *folder, const command *commands, int count,
                         const process_watch *watch, plait_status unstartable, plait_status failed);

#endif
