#include "runtime/process.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/file.h"

static bool is_program(const char *path)
{
    struct stat about;
    return !stat(path, &about) && S_ISREG(about.st_mode) && !access(path, X_OK);
}

const char *process_find(arena *memory, const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? name : NULL;
    const char *folders = secure_getenv("PATH");
    for (const char *at = folders ? folders : "/usr/bin:/bin"; *at; at += *at == ':') {
        const int length = (int)strcspn(at, ":");
        const char *path = arena_printf(memory, "%.*s/%s", length, at, name);
        if (length && is_program(path))
            return path;
        at += length;
    }
    return NULL;
}

typedef struct {
    const char *log;
    pid_t id;
    int error;  /* why it did not start */
    int ending; /* as waitpid gives it */
} process;

static int start(process *p, command words)
{
    posix_spawn_file_actions_t files;
    int error = posix_spawn_file_actions_init(&files);
    if (error)
        return error;
    if (!(error = posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0)) &&
        !(error = posix_spawn_file_actions_addopen(&files, 1, p->log, O_WRONLY | O_CREAT | O_TRUNC,
                                                   0600)) &&
        !(error = posix_spawn_file_actions_adddup2(&files, 1, 2)))
        error = posix_spawn(&p->id, words[0], &files, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

/* If the program ignores SIGCHLD the ending is lost, and a failure shows as a missing result. */
static void finish(process *p)
{
    while (waitpid(p->id, &p->ending, 0) < 0 && errno == EINTR)
        continue;
}

static plait_status report(arena *memory, const process *p, const char *name, plait_status status)
{
    file_piece log;
    const char *printed = file_read(memory, p->log, &log) ? "" : log.data;
    const bool exited = WIFEXITED(p->ending);
    return plait_fail(
        status, "%s %s %d%s%s", name, exited ? "exited with status" : "was ended by signal",
        exited ? WEXITSTATUS(p->ending) : WTERMSIG(p->ending), *printed ? ":\n" : "", printed);
}

plait_status process_run(arena *memory, const char *folder, const command *commands, int count,
                         plait_status unstartable, plait_status failed)
{
    /* Nothing is allocated while they run, so an escape cannot leave one behind. */
    process *all = ARENA_NEW(memory, process, (size_t)count);
    for (int i = 0; i < count; i++)
        all[i].log = arena_printf(memory, "%s/%d.log", folder, i);
    for (int i = 0; i < count; i++)
        all[i].error = start(&all[i], commands[i]);
    for (int i = 0; i < count; i++)
        if (!all[i].error)
            finish(&all[i]);

    for (int i = 0; i < count; i++) {
        if (all[i].error)
            return plait_fail(unstartable, "cannot start %s: %s", commands[i][0],
                              strerror(all[i].error));
        if (all[i].ending)
            return report(memory, &all[i], commands[i][0], failed);
    }
    return PLAIT_OK;
}
