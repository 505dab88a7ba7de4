#include "runtime/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "runtime/file.h"

enum { WATCH_NANOSECONDS = 5 * 1000 * 1000 };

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
    pid_t id;   /* 0 unless it is still to be waited for */
    int error;  /* why it did not start */
    int ending; /* as waitpid gives it */
} process;

static int spawn(process *p, command words, const posix_spawnattr_t *attributes)
{
    posix_spawn_file_actions_t files;
    int error = posix_spawn_file_actions_init(&files);
    if (error)
        return error;
    if (!(error = posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0)) &&
        !(error = posix_spawn_file_actions_addopen(&files, 1, p->log, O_WRONLY | O_CREAT | O_TRUNC,
                                                   0600)) &&
        !(error = posix_spawn_file_actions_adddup2(&files, 1, 2)))
        error = posix_spawn(&p->id, words[0], &files, attributes, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

/* A watched process leads a group, so that its children can be ended with it. Any other stays in
 * the caller's group, where the terminal's Ctrl-C reaches it. */
static int start(process *p, command words, bool watched)
{
    posix_spawnattr_t attributes;
    int error = posix_spawnattr_init(&attributes);
    if (error)
        return error;
    if (!(error = posix_spawnattr_setflags(&attributes, watched ? POSIX_SPAWN_SETPGROUP : 0)))
        error = spawn(p, words, &attributes);
    posix_spawnattr_destroy(&attributes);
    if (error)
        p->id = 0;
    return error;
}

/* If the program ignores SIGCHLD the ending is lost, and a failure shows as a missing result. */
static bool finish(process *p, int flags)
{
    while (p->id) {
        const pid_t ended = waitpid(p->id, &p->ending, flags);
        if (!ended)
            return false;
        if (ended > 0 || errno != EINTR)
            p->id = 0;
    }
    return true;
}

static void pause_briefly(void)
{
    (void)nanosleep(&(struct timespec){.tv_nsec = WATCH_NANOSECONDS}, NULL);
}

static void signal_groups(const process *all, int count, int number)
{
    for (int i = 0; i < count; i++)
        if (all[i].id)
            (void)kill(-all[i].id, number);
}

/* Returns once all have ended, or have been told to. */
static plait_status keep_watch(process *all, int count, const process_watch *watch)
{
    plait_status status;
    for (int ended = 0; !(status = watch->check(watch->context)); pause_briefly())
        while (finish(&all[ended], WNOHANG))
            if (++ended == count)
                return PLAIT_OK;
    signal_groups(all, count, SIGTERM); /* lets a compiler remove its temporary files */
    pause_briefly();
    signal_groups(all, count, SIGKILL);
    return status;
}

/* POSIX lets posix_spawn tell of a failed exec only by this status, and under qemu it does. */
static bool never_ran(const process *p)
{
    enum { EXEC_FAILED = 127 };
    struct stat log;
    return WIFEXITED(p->ending) && WEXITSTATUS(p->ending) == EXEC_FAILED && !stat(p->log, &log) &&
           !log.st_size;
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
                         const process_watch *watch, plait_status unstartable, plait_status failed)
{
    /* Nothing is allocated while they run, so an escape cannot leave one behind. */
    process *all = ARENA_NEW(memory, process, (size_t)count);
    for (int i = 0; i < count; i++)
        all[i].log = arena_printf(memory, "%s/%d.log", folder, i);
    for (int i = 0; i < count; i++)
        all[i].error = start(&all[i], commands[i], watch);
    const plait_status status = watch ? keep_watch(all, count, watch) : PLAIT_OK;
    for (int i = 0; i < count; i++)
        finish(&all[i], 0);
    if (status)
        return status;

    for (int i = 0; i < count; i++) {
        if (all[i].error)
            return plait_fail(unstartable, "cannot start %s: %s", commands[i][0],
                              strerror(all[i].error));
        if (never_ran(&all[i]))
            return plait_fail(unstartable, "cannot start %s", commands[i][0]);
        if (all[i].ending)
            return report(memory, &all[i], commands[i][0], failed);
    }
    return PLAIT_OK;
}
