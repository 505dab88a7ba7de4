#include "runtime/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/guard.h"

plait_status file_fail(const char *action, const char *path)
{
    return plait_fail(PLAIT_E_IO, "cannot %s %s: %s", action, path, strerror(errno));
}

/* ---- Reading ---- */

plait_status file_open(const char *path, int *descriptor, size_t *bytes)
{
    /* Without O_NONBLOCK, a pipe would hang instead of being refused. */
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*descriptor < 0)
        return file_fail("open", path);
    struct stat about;
    if (fstat(*descriptor, &about) || !S_ISREG(about.st_mode)) {
        close(*descriptor);
        return plait_fail(PLAIT_E_IO, "cannot read %s: it is not a regular file", path);
    }
    *bytes = (size_t)about.st_size;
    return PLAIT_OK;
}

plait_status file_read_at(int descriptor, const char *path, size_t offset, void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t got =
            pread(descriptor, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return plait_fail(PLAIT_E_IO, "cannot read %s: it shrank meanwhile", path);
        else if (errno != EINTR)
            return file_fail("read", path);
    }
    return PLAIT_OK;
}

plait_status file_read(arena *memory, const char *path, file_piece *content)
{
    struct stat about;
    if (stat(path, &about))
        return file_fail("open", path);
    size_t bytes = (size_t)about.st_size;
    void *data = arena_alloc(memory, bytes + 1, 1); /* before there is a descriptor to leak */
    *content = (file_piece){data, bytes};
    int descriptor;
    plait_status status = file_open(path, &descriptor, &bytes);
    if (status)
        return status;
    status = file_read_at(descriptor, path, 0, data, content->bytes);
    close(descriptor);
    return status;
}

/* ---- Writing ---- */

/* A new file beside `path`. Unlike mkstemp, this leaves the permissions to the umask. */
static int create_beside(const char *path, mode_t mode, char name[static PATH_MAX])
{
    for (unsigned attempt = 0;; attempt++) {
        if (snprintf(name, PATH_MAX, "%s.%ld-%u.tmp", path, (long)getpid(), attempt) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        const int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

static bool write_pieces(int descriptor, const file_piece *pieces, size_t count)
{
    for (const file_piece *piece = pieces; piece < pieces + count; piece++) {
        for (size_t done = 0; done < piece->bytes;) {
            const ssize_t put =
                write(descriptor, (const char *)piece->data + done, piece->bytes - done);
            if (put < 0 && errno != EINTR)
                return false;
            done += put > 0 ? (size_t)put : 0;
        }
    }
    return true;
}

/* Makes a rename last, on the file systems that can. It overwrites `path`. */
static void sync_parent(char *path)
{
    const int descriptor = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        (void)fsync(descriptor);
        close(descriptor);
    }
}

plait_status file_write(const char *path, file_kind kind, const file_piece *pieces, size_t count)
{
    struct stat about;
    if (!stat(path, &about) && !S_ISREG(about.st_mode))
        return plait_fail(PLAIT_E_IO, "cannot write %s: it is not a regular file", path);
    char temporary[PATH_MAX];
    const int descriptor = create_beside(path, kind == FILE_PRIVATE ? 0600 : 0666, temporary);
    if (descriptor < 0)
        return file_fail("write", path);

    const bool written =
        write_pieces(descriptor, pieces, count) && (kind != FILE_DURABLE || !fsync(descriptor));
    if (close(descriptor) || !written || rename(temporary, path)) {
        const plait_status status = file_fail("write", path);
        (void)unlink(temporary);
        return status;
    }
    if (kind == FILE_DURABLE)
        sync_parent(temporary);
    return PLAIT_OK;
}

plait_status file_write_text(const char *path, const char *string)
{
    return file_write(path, FILE_PLAIN, &(file_piece){string, strlen(string)}, 1);
}

plait_status file_append_text(const char *path, const char *string)
{
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return file_fail("write", path);
    const bool written = write_pieces(descriptor, &(file_piece){string, strlen(string)}, 1);
    return close(descriptor) || !written ? file_fail("write", path) : PLAIT_OK;
}

/* ---- Folders ---- */

plait_status folder_create(arena *memory, const char *path, mode_t mode)
{
    char *prefix = arena_string(memory, path);
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(prefix, mode); /* if this matters, the last one fails too */
        *slash = '/';
    }
    if (mkdir(path, mode) && errno != EEXIST)
        return file_fail("create the folder", path);
    return PLAIT_OK;
}

static void remove_folder(const char *path)
{
    DIR *folder = opendir(path);
    if (folder) {
        for (const struct dirent *file; (file = readdir(folder));)
            (void)unlinkat(dirfd(folder), file->d_name, 0); /* refuses "." and ".." */
        closedir(folder);
    }
    (void)rmdir(path);
}

typedef struct {
    folder_work *work;
    const char *folder;
    void *context;
} borrowing;

static plait_status work_in_folder(arena *memory, void *context)
{
    const borrowing *b = context;
    return b->work(memory, b->folder, b->context);
}

plait_status folder_borrow(arena *memory, folder_work *work, void *context)
{
    const char *parent = secure_getenv("TMPDIR");
    if (!parent || *parent != '/' || access(parent, W_OK | X_OK))
        parent = "/tmp";
    char *folder = arena_string(memory, arena_printf(memory, "%s/plait-XXXXXX", parent));
    if (!mkdtemp(folder))
        return file_fail("create a temporary folder in", parent);
    const plait_status status = guard(memory, work_in_folder, &(borrowing){work, folder, context});
    remove_folder(folder);
    return status;
}
