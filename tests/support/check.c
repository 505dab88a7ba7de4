#include "tests/support/check.h"

#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void check_status(plait_status actual, plait_status expected, const char *words, const char *file,
                  int line)
{
    if (actual != expected) {
        print_error("expected %s but got %s: %s\n", plait_status_name(expected),
                    plait_status_name(actual), actual == PLAIT_OK ? "" : plait_last_error());
        _fail(file, line);
    }
    if (words)
        check_contains(plait_last_error(), words, file, line);
}

void check_contains(const char *string, const char *words, const char *file, int line)
{
    if (string && strstr(string, words))
        return;
    print_error("\"%s\" is missing from: %s\n", words, string ? string : "(null)");
    _fail(file, line);
}

void check_near(double actual, double expected, double tolerance, const char *file, int line)
{
    if (actual == expected || fabs(actual - expected) <= tolerance)
        return;
    print_error("%.17g is not within %g of %.17g\n", actual, tolerance, expected);
    _fail(file, line);
}

int occurrences(const char *string, const char *words)
{
    int count = 0;
    for (; (string = strstr(string, words)); string++)
        count++;
    return count;
}

void fail_with(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    fail();
    abort();
}

void *checked_calloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        fail_with("out of memory");
    return memory;
}

static size_t whole_pages(size_t bytes)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (bytes + page - 1) / page * page;
}

void *fenced_alloc(size_t bytes)
{
    const size_t usable = whole_pages(bytes), fence = whole_pages(1);
    char *pages =
        mmap(NULL, usable + fence, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + usable, fence, PROT_NONE) != 0)
        fail_with("cannot map %zu bytes", bytes);
    return pages + usable - bytes;
}

void fenced_free(void *data, size_t bytes)
{
    const size_t usable = whole_pages(bytes);
    munmap((char *)data + bytes - usable, usable + whole_pages(1));
}

static double element(plait_dtype dtype, const void *data, int64_t position)
{
    switch (dtype) {
    case PLAIT_F32:
        return ((const float *)data)[position];
    case PLAIT_F64:
        return ((const double *)data)[position];
    case PLAIT_I32:
        return ((const int32_t *)data)[position];
    case PLAIT_I64:
        return (double)((const int64_t *)data)[position];
    default:
        return ((const uint8_t *)data)[position];
    }
}

double relative_l2(plait_dtype dtype, const void *actual, const void *expected, int64_t count)
{
    /* hypot, because squares would overflow for large values and vanish for small ones. */
    double error = 0, norm = 0;
    for (int64_t i = 0; i < count; i++) {
        const double a = element(dtype, actual, i), e = element(dtype, expected, i);
        if (isfinite(a) && isfinite(e)) {
            error = hypot(error, a - e);
            norm = hypot(norm, e);
        } else if (a != e && !(isnan(a) && isnan(e))) {
            return INFINITY;
        }
    }
    return norm > 0 ? error / norm : error;
}

static bool environment_is(const char *name, const char *value)
{
    const char *actual = getenv(name);
    return actual && strcmp(actual, value) == 0;
}

int sample_or_soak(int sample, int soak)
{
    return environment_is("PLAIT_SOAK", "1") ? soak : sample;
}

void compile_quickly(void)
{
    char path[PATH_MAX];
    if (sample_or_soak(true, false) && realpath("tests/support/quick-cc.sh", path))
        setenv("PLAIT_CC", path, false);
}

void skip_or_fail(const char *what)
{
    if (environment_is("CI", "true"))
        fail_with("%s is missing, and CI skips nothing", what);
    print_message("skipped: %s is missing\n", what);
    skip();
    abort();
}

void require_tool(const char *program)
{
    const char *rest = getenv("PATH");
    while (rest && *rest) {
        const int length = (int)strcspn(rest, ":");
        file_path candidate;
        snprintf(candidate.text, sizeof candidate.text, "%.*s/%s", length, rest, program);
        if (access(candidate.text, X_OK) == 0)
            return;
        rest += length + (rest[length] == ':');
    }
    skip_or_fail(program);
}

file_path path_in(const char *folder, const char *name)
{
    file_path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
        fail_with("the path of %s in %s is too long", name, folder);
    return path;
}

file_path built_file(const char *name)
{
    const char *given = getenv("PLAIT_BUILD");
    char folder[PATH_MAX];
    if (!realpath(given ? given : "build", folder))
        fail_with("nothing is built here, and PLAIT_BUILD names no folder");
    return path_in(folder, name);
}

file_path temporary_folder(void)
{
    const char *parent = getenv("TMPDIR");
    file_path folder = path_in(parent && *parent ? parent : "/tmp", "plait-test-XXXXXX");
    if (!mkdtemp(folder.text))
        fail_with("cannot create %s", folder.text);
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void remove_folder(const char *folder)
{
    enum { OPEN_FOLDERS = 16 };
    if (nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) != 0)
        fail_with("cannot remove %s", folder);
}

int folder_setup(void **state)
{
    *state = strdup(temporary_folder().text);
    return *state ? 0 : -1;
}

int folder_teardown(void **state)
{
    remove_folder(*state);
    free(*state);
    return 0;
}
