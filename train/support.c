#include "train/support.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum { JSON_DIGITS = 9 }; /* enough to tell any two floats apart */

plait_status fail_on_file(const char *verb, const char *path)
{
    return plait_fail(PLAIT_E_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

plait_status join_path(char path[PATH_MAX], const char *folder, const char *name)
{
    const size_t length = strlen(folder);
    const char *slash = length == 0 || folder[length - 1] == '/' ? "" : "/";
    if (snprintf(path, PATH_MAX, "%s%s%s", folder, slash, name) >= PATH_MAX)
        return plait_fail(PLAIT_E_LIMIT, "the path %.60s... is too long", folder);
    return PLAIT_OK;
}

plait_status make_folder(const char *path)
{
    char prefix[PATH_MAX];
    TRY(join_path(prefix, path, ""));
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(prefix, 0777) != 0 && errno != EEXIST)
            return fail_on_file("create", prefix);
        *slash = '/';
    }
    return PLAIT_OK;
}

plait_status write_json_line(FILE *file, const char *path, json_t *object)
{
    if (!object)
        return plait_fail(PLAIT_E_MEMORY, "out of memory while writing %s", path);
    const bool written = json_dumpf(object, file, JSON_REAL_PRECISION(JSON_DIGITS)) == 0 &&
                         fputc('\n', file) != EOF && fflush(file) == 0;
    const plait_status status = written ? PLAIT_OK : fail_on_file("write", path);
    json_decref(object);
    return status;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
