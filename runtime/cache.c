#include "runtime/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "graph/table.h"
#include "runtime/guard.h"

/* A name is the content's key, a dash, the compiler's key and ".so". */
enum { CONTENT_DIGITS = 32, COMPILER_DIGITS = 16 };

/* ---- The folder ---- */

static const char *chosen_folder(arena *memory)
{
    const char *given = secure_getenv("PLAIT_CACHE_DIR"), *shared = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (given && *given)
        return given;
    if (shared && *shared == '/')
        return arena_printf(memory, "%s/plait", shared);
    return home && *home == '/' ? arena_printf(memory, "%s/.cache/plait", home) : NULL;
}

static bool is_private(const struct stat *about)
{
    return about->st_uid == geteuid() && !(about->st_mode & (S_IWGRP | S_IWOTH));
}

/* Whether anyone at all could swap a folder on the way to `path`, which this overwrites. */
static bool has_open_parent(char *path)
{
    while (strcmp(path, "/") != 0) {
        struct stat about;
        path = dirname(path);
        if (stat(path, &about) || (about.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH)
            return true;
    }
    return false;
}

plait_status cache_open(arena *memory, const char **folder)
{
    const char *chosen = chosen_folder(memory);
    if (!chosen)
        return plait_fail(PLAIT_E_IO, "neither PLAIT_CACHE_DIR nor HOME is set");
    const plait_status status = folder_create(memory, chosen, 0700);
    if (status)
        return status;
    char real[PATH_MAX];
    struct stat about;
    if (!realpath(chosen, real) || stat(real, &about))
        return file_fail("open", chosen);
    if (!S_ISDIR(about.st_mode))
        return plait_fail(PLAIT_E_IO, "%s is not a folder", chosen);
    if (!is_private(&about) || has_open_parent(arena_string(memory, real)))
        return plait_fail(PLAIT_E_IO, "other users can write to %s, or to a folder above it",
                          chosen);
    *folder = arena_string(memory, real);
    return PLAIT_OK;
}

typedef struct {
    const char *path;
    struct timespec used;
    int64_t bytes;
} cached_file;

typedef struct {
    const char *folder;
    DIR *stream;
    ARRAY(cached_file) files;
} listing;

/* The folder may hold its owner's other files too. */
static bool is_cache_name(const char *name)
{
    const char *const digits = "0123456789abcdef";
    return strspn(name, digits) == CONTENT_DIGITS && name[CONTENT_DIGITS] == '-' &&
           strspn(name + CONTENT_DIGITS + 1, digits) == COMPILER_DIGITS &&
           strncmp(name + CONTENT_DIGITS + 1 + COMPILER_DIGITS, ".so", 3) == 0;
}

static plait_status read_listing(arena *memory, void *context)
{
    listing *l = context;
    for (const struct dirent *file; (file = readdir(l->stream));) {
        struct stat about;
        if (!is_cache_name(file->d_name) || fstatat(dirfd(l->stream), file->d_name, &about, 0))
            continue;
        const char *path = arena_printf(memory, "%s/%s", l->folder, file->d_name);
        ARRAY_PUSH(memory, l->files, (cached_file){path, about.st_mtim, about.st_size});
    }
    return PLAIT_OK;
}

/* As many as could be read: a file that is left out is only a miss. */
static listing list_files(arena *memory, const char *folder)
{
    listing l = {.folder = folder, .stream = opendir(folder)};
    if (l.stream) {
        (void)guard(memory, read_listing, &l);
        closedir(l.stream);
    }
    return l;
}

/* ---- Finding ---- */

static const char *content_prefix(arena *memory, const char *folder, cache_key key)
{
    return arena_printf(memory, "%s/%016" PRIx64 "%016" PRIx64 "-", folder, key.content[0],
                        key.content[1]);
}

static const char *file_name(arena *memory, const char *folder, cache_key key)
{
    return arena_printf(memory, "%s%016" PRIx64 ".so", content_prefix(memory, folder, key),
                        key.compiler);
}

static uint64_t checksum(cache_key key, const void *library, size_t bytes)
{
    return hash_bytes(key.content[0], library, bytes);
}

static bool is_intact(arena *memory, const char *path, cache_key key)
{
    struct stat about;
    file_piece file;
    uint64_t recorded;
    if (lstat(path, &about) || !is_private(&about) || about.st_size > CACHE_MAX_BYTES ||
        file_read(memory, path, &file) || file.bytes < sizeof recorded)
        return false;
    const size_t bytes = file.bytes - sizeof recorded;
    memcpy(&recorded, (const char *)file.data + bytes, sizeof recorded);
    return recorded == checksum(key, file.data, bytes);
}

static const char *by_any_compiler(arena *memory, const char *folder, cache_key key)
{
    const char *prefix = content_prefix(memory, folder, key);
    const listing l = list_files(memory, folder);
    for (uint32_t i = 0; i < l.files.count; i++) {
        const char *path = l.files.at[i].path;
        if (strncmp(path, prefix, strlen(prefix)) == 0 && is_intact(memory, path, key))
            return path;
    }
    return NULL;
}

const char *cache_find(arena *memory, const char *folder, cache_key key)
{
    const char *path =
        key.compiler ? file_name(memory, folder, key) : by_any_compiler(memory, folder, key);
    if (!path || (key.compiler && !is_intact(memory, path, key)))
        return NULL;
    (void)utimensat(AT_FDCWD, path, NULL, 0); /* marks it as used */
    return path;
}

/* ---- Adding ---- */

static int latest_first(const void *left, const void *right)
{
    const struct timespec a = ((const cached_file *)left)->used;
    const struct timespec b = ((const cached_file *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec > b.tv_sec ? -1 : 1;
    return (a.tv_nsec < b.tv_nsec) - (a.tv_nsec > b.tv_nsec);
}

static void make_room(arena *memory, const char *folder, int64_t bytes)
{
    const listing l = list_files(memory, folder);
    if (l.files.count)
        qsort(l.files.at, l.files.count, sizeof(cached_file), latest_first);
    for (uint32_t i = 0; i < l.files.count; i++)
        if ((bytes += l.files.at[i].bytes) > CACHE_MAX_BYTES)
            (void)unlink(l.files.at[i].path);
}

plait_status cache_add(arena *memory, const char *folder, cache_key key, file_piece library,
                       const char **path)
{
    make_room(memory, folder, (int64_t)library.bytes);
    /* The dynamic loader ignores what follows a library. */
    const uint64_t sum = checksum(key, library.data, library.bytes);
    *path = file_name(memory, folder, key);
    return file_write(*path, FILE_PRIVATE, (file_piece[]){library, {&sum, sizeof sum}}, 2);
}
