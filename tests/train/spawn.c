#include "tests/train/spawn.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/train/files.h"

enum { MOST_WORDS = 40, NOT_STARTED = 127 };

static bool redirect(int descriptor, const char *path)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return file >= 0 && dup2(file, descriptor) == descriptor;
}

_Noreturn static void become_plait(char *program, const char *folder, char *words)
{
    char *arguments[MOST_WORDS + 1] = {program};
    int count = 1;
    for (char *word = strtok(words, " "); word && count < MOST_WORDS; word = strtok(NULL, " "))
        if (count == 1 && strchr(word, '='))
            putenv(word);
        else
            arguments[count++] = word;
    if (chdir(folder) == 0 && redirect(STDOUT_FILENO, "stdout") &&
        redirect(STDERR_FILENO, "stderr"))
        execv(program, arguments);
    _exit(NOT_STARTED);
}

pid_t plait_start(const char *folder, const char *words)
{
    file_path program = built_file("plait");
    char copy[1024];
    snprintf(copy, sizeof copy, "%s", words);

    const pid_t child = fork();
    if (child == 0)
        become_plait(program.text, folder, copy);
    assert_true(child > 0);
    return child;
}

ending plait_wait(const char *folder, const char *words, pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);

    static char *out, *err;
    free(out);
    free(err);
    out = get_file(folder, "stdout", NULL);
    err = get_file(folder, "stderr", NULL);
    /* A sanitizer exits with 1, as a named error does. */
    if (!WIFEXITED(status) || strstr(err, "Sanitizer") || strstr(err, "runtime error"))
        fail_with("plait %s crashed, with wait status %d:\n%s", words, status, err);
    return (ending){WEXITSTATUS(status), out, err};
}

ending plait(const char *folder, const char *words)
{
    return plait_wait(folder, words, plait_start(folder, words));
}

const char *plait_succeeds(const char *folder, const char *words)
{
    const ending end = plait(folder, words);
    if (end.code != 0 || *end.err)
        fail_with("plait %s exited with %d:\n%s", words, end.code, end.err);
    return end.out;
}

json_t *plait_json(const char *folder, const char *words)
{
    json_error_t error;
    json_t *parsed = json_loads(plait_succeeds(folder, words), 0, &error);
    if (!parsed)
        fail_with("plait %s printed no JSON: %s", words, error.text);
    return parsed;
}

void plait_fails(const char *folder, const char *words, int code, const char *message)
{
    const ending end = plait(folder, words);
    if (end.code != code || !strstr(end.err, message))
        fail_with("plait %s should exit with %d and say \"%s\", but exited with %d:\n%s", words,
                  code, message, end.code, end.err);
}

int use_simulator(void **state)
{
    (void)state;
    return setenv("LD_LIBRARY_PATH", built_file("sim").text, true);
}

double number_at(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    if (!json_is_number(member))
        fail_with("the JSON has no number \"%s\"", key);
    return json_number_value(member);
}
