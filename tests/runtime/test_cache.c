/* Compiling C text, and the cache of the results. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/cache.h"
#include "runtime/guard.h"
#include "runtime/host.h"
#include "runtime/library.h"
#include "tests/runtime/fixture.h"

/* A shell would make something else of these. */
#define CACHE "the 'cache' $HOME"
#define SCRATCH "scratch; `false` *"
#define COMPILER "c c&"

/* Moves the cache and temporary files into `folder`, with a compiler that logs its calls. */
static void settle_in(const char *folder)
{
    require_tool("cc");
    write_script(path_in(folder, COMPILER).text, "echo \"$@\" >>\"$0.calls\"\nexec cc \"$@\"");
    write_whole(path_in(folder, COMPILER ".calls").text, "", 0);
    assert_int_equal(mkdir(path_in(folder, SCRATCH).text, 0700), 0);
    set_variable("PLAIT_CC", path_in(folder, COMPILER).text);
    set_variable("PLAIT_CACHE_DIR", path_in(folder, CACHE).text);
    set_variable("TMPDIR", path_in(folder, SCRATCH).text);
}

static int logged(const char *folder, const char *word)
{
    const contents log = read_whole(path_in(folder, COMPILER ".calls").text);
    int count = 0;
    for (const char *at = log.data; (at = strstr(at, word)); at++)
        count++;
    free(log.data);
    return count;
}

static int builds(const char *folder)
{
    return logged(folder, "-shared ");
}

static file_path only_cached_file(const char *folder)
{
    file_path path;
    assert_int_equal(count_files(path_in(folder, CACHE).text, &path), 1);
    return path;
}

/* A library of two parts, whose function gives the value of an expression. */
typedef struct {
    const char *expression, *flag;
    int padding; /* spaces in each part */
    int answer;
    bool uncached;
} question;

static plait_status ask(arena *memory, void *context)
{
    question *q = context;
    const char *parts[] = {
        arena_printf(memory, "int inner(void) { return %s; }%*s\n", q->expression, q->padding, ""),
        arena_printf(memory, "int answer(void) { return inner(); }%*s\n", q->padding, "")};
    const library_source source = {(const char *[]){q->flag, NULL}, "int inner(void);\n", parts, 2,
                                   NULL};
    library loaded;
    const plait_status status = library_load(memory, &source, &loaded);
    if (status)
        return status;
    q->answer = ((int (*)(void))dlsym(loaded.handle, "answer"))();
    q->uncached = loaded.warning && strstr(loaded.warning, "not cached");
    dlclose(loaded.handle);
    return PLAIT_OK;
}

static question answered(question q)
{
    assert_ok(guard_scratch(NULL, ask, &q));
    return q;
}

static plait_status status_of(const char *expression)
{
    return guard_scratch(NULL, ask, &(question){.expression = expression});
}

static void assert_42(bool uncached)
{
    const question q = answered((question){.expression = "6 * 7"});
    assert_int_equal(q.answer, 42);
    assert_int_equal(q.uncached, uncached);
}

/* ---- Hits and misses ---- */

SANDBOXED(code_is_compiled_once_and_kept_private)
{
    settle_in(*state);
    assert_42(false);
    assert_42(false);
    assert_int_equal(builds(*state), 1);
    assert_int_equal(count_files(path_in(*state, SCRATCH).text, NULL), 0);
    struct stat folder, file;
    assert_int_equal(stat(path_in(*state, CACHE).text, &folder), 0);
    assert_int_equal(stat(only_cached_file(*state).text, &file), 0);
    assert_int_equal((folder.st_mode | file.st_mode) & 077, 0);
}

SANDBOXED(other_text_flags_or_compilers_miss)
{
    settle_in(*state);
    assert_int_equal(answered((question){.expression = "N", .flag = "-DN=1"}).answer, 1);
    assert_int_equal(answered((question){.expression = "N", .flag = "-DN=2"}).answer, 2);
    assert_int_equal(answered((question){.expression = "-N", .flag = "-DN=2"}).answer, -2);
    write_script(path_in(*state, COMPILER).text, "exec cc \"$@\" -UN -DN=3");
    assert_int_equal(answered((question){.expression = "N", .flag = "-DN=1"}).answer, 3);
}

SANDBOXED(long_text_is_split_over_the_cores)
{
    settle_in(*state);
    assert_int_equal(answered((question){.expression = "5", .padding = 20000}).answer, 5);
    assert_int_equal(logged(*state, " -c "), min64(host_cores(), 2));
}

SANDBOXED(a_damaged_file_is_rebuilt)
{
    settle_in(*state);
    assert_42(false);
    const file_path path = only_cached_file(*state);
    const contents good = read_whole(path.text);
    write_whole(path.text, good.data, 0);
    assert_42(false);
    write_whole(path.text, good.data, good.bytes / 2);
    assert_42(false);
    good.data[good.bytes / 2] ^= 1;
    write_whole(path.text, good.data, good.bytes);
    assert_42(false);
    assert_int_equal(chmod(path.text, 0666), 0);
    assert_42(false);
    assert_int_equal(builds(*state), 5);

    assert_42(false);
    assert_int_equal(builds(*state), 5);
    free(good.data);
}

SANDBOXED(processes_share_the_cache)
{
    enum { PROCESSES = 3 };
    settle_in(*state);
    pid_t children[PROCESSES];
    for (int i = 0; i < PROCESSES; i++) {
        children[i] = fork();
        assert_true(children[i] >= 0);
        question q = {.expression = "6 * 7"};
        if (!children[i])
            _exit(guard_scratch(NULL, ask, &q) || q.uncached ? 0 : q.answer);
    }
    for (int i = 0, ending; i < PROCESSES; i++) {
        assert_int_equal(waitpid(children[i], &ending, 0), children[i]);
        assert_true(WIFEXITED(ending) && WEXITSTATUS(ending) == 42);
    }
    only_cached_file(*state);
    const int before = builds(*state);
    assert_42(false);
    assert_int_equal(builds(*state), before);
}

/* ---- The folder ---- */

SANDBOXED(the_folder_defaults_to_the_users)
{
    settle_in(*state);
    set_variable("PLAIT_CACHE_DIR", NULL);
    set_variable("HOME", *state);
    set_variable("XDG_CACHE_HOME", path_in(*state, "xdg").text);
    assert_42(false);
    assert_int_equal(count_files(path_in(*state, "xdg/plait").text, NULL), 1);
    set_variable("XDG_CACHE_HOME", NULL);
    assert_42(false);
    assert_int_equal(count_files(path_in(*state, ".cache/plait").text, NULL), 1);
    set_variable("HOME", NULL);
    assert_42(true);
}

SANDBOXED(an_unsafe_folder_is_not_used)
{
    settle_in(*state);
    const file_path cache = path_in(*state, CACHE);
    assert_42(false);
    assert_int_equal(chmod(cache.text, 0777), 0);
    assert_42(true);
    assert_int_equal(builds(*state), 2);
    set_variable("PLAIT_CACHE_DIR", path_in(cache.text, "inner").text);
    assert_42(true);
    set_variable("PLAIT_CACHE_DIR", path_in(*state, COMPILER).text);
    assert_42(true);
}

/* Sparse, and last used `when` seconds into the epoch. */
static file_path large_file(const char *folder, const char *name, time_t when)
{
    const file_path path = path_in(path_in(folder, CACHE).text, name);
    write_whole(path.text, "", 0);
    assert_int_equal(truncate(path.text, CACHE_MAX_BYTES / 3 * 2), 0);
    assert_int_equal(utimensat(AT_FDCWD, path.text, (struct timespec[]){{when, 0}, {when, 0}}, 0),
                     0);
    return path;
}

SANDBOXED(a_full_cache_drops_its_oldest_files_and_no_others)
{
    settle_in(*state);
    assert_int_equal(mkdir(path_in(*state, CACHE).text, 0700), 0);
    const file_path foreign = large_file(*state, "notes.so", 1);
    const file_path older =
        large_file(*state, "0123456789abcdef0123456789abcdef-0000000000000002.so", 2);
    const file_path newer =
        large_file(*state, "0123456789abcdef0123456789abcdef-0000000000000001.so", 3);
    assert_42(false);
    assert_int_equal(access(foreign.text, F_OK), 0);
    assert_int_equal(access(older.text, F_OK), -1);
    assert_int_equal(access(newer.text, F_OK), 0);
}

/* ---- The compiler ---- */

SANDBOXED(cached_code_needs_no_compiler)
{
    settle_in(*state);
    assert_42(false);
    set_variable("PLAIT_CC", "cc; true");
    assert_42(false);
    assert_status(status_of("1"), PLAIT_E_NO_COMPILER, "PLAIT_CC is \"cc; true\"");
    set_variable("PLAIT_CC", NULL);
    set_variable("PATH", *state);
    assert_42(false);
    assert_status(status_of("1"), PLAIT_E_NO_COMPILER, "install gcc or clang");
}

SANDBOXED(a_failing_compiler_is_quoted_and_leaves_nothing)
{
    settle_in(*state);
    const file_path compiler = path_in(*state, COMPILER);
    assert_status(status_of("no_such_name"), PLAIT_E_COMPILE, "no_such_name");
    write_script(compiler.text, "echo out of order >&2; exit 3");
    assert_status(status_of("1"), PLAIT_E_COMPILE, "exited with status 3:\nout of order");
    write_script(compiler.text, "kill -KILL $$");
    assert_status(status_of("1"), PLAIT_E_COMPILE, "signal 9");
    write_script(compiler.text, "exit 0");
    assert_status(status_of("1"), PLAIT_E_COMPILE, "made no library");
    write_whole(compiler.text, "#!/no/such/shell\n", 17);
    assert_status(status_of("1"), PLAIT_E_NO_COMPILER, "cannot start");
    assert_int_equal(count_files(path_in(*state, CACHE).text, NULL), 0);
    assert_int_equal(count_files(path_in(*state, SCRATCH).text, NULL), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(code_is_compiled_once_and_kept_private),
        sandboxed_test(other_text_flags_or_compilers_miss),
        sandboxed_test(long_text_is_split_over_the_cores),
        sandboxed_test(a_damaged_file_is_rebuilt),
        sandboxed_test(processes_share_the_cache),
        sandboxed_test(the_folder_defaults_to_the_users),
        sandboxed_test(an_unsafe_folder_is_not_used),
        sandboxed_test(a_full_cache_drops_its_oldest_files_and_no_others),
        sandboxed_test(cached_code_needs_no_compiler),
        sandboxed_test(a_failing_compiler_is_quoted_and_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
