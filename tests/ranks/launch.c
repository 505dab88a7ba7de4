#include "tests/ranks/launch.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

plait_group *launched_group(void)
{
    static plait_group *group;
    if (!group && getenv("OMPI_COMM_WORLD_SIZE"))
        assert_ok(plait_group_new(NULL, &group));
    return group;
}

int run_as_rank(const struct CMUnitTest *tests, size_t count)
{
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    for (const struct CMUnitTest *test = tests; test < tests + count; test++) {
        void *state = test->initial_state;
        (void)fprintf(stderr, "rank %d: %s\n", plait_group_rank(launched_group()), test->name);
        test->test_func(&state);
    }
    plait_group_free(launched_group());
    return 0;
}

/* Open MPI leaks at exit, so the leak checker is off. */
static void start_ranks(int ranks, const char *log)
{
    char program[1024] = "", count[16];
    (void)snprintf(count, sizeof count, "%d", ranks);
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0 && freopen(log, "w", stdout) &&
        dup2(STDOUT_FILENO, STDERR_FILENO) >= 0)
        execlp("mpirun", "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
               "--timeout", "3000", "--mca", "mpi_yield_when_idle", "1", "--mca", "pml", "ob1",
               "--mca", "btl", "self,vader", "-n", count, program, NULL);
    _exit(1);
}

void assert_passes_on(int ranks)
{
    require_tool("mpirun");
    const file_path folder = temporary_folder(), log = path_in(folder.text, "log");
    (void)fflush(NULL);
    const pid_t child = fork();
    if (!child)
        start_ranks(ranks, log.text);
    int status = 1;
    waitpid(child, &status, 0);
    FILE *said = status ? fopen(log.text, "re") : NULL;
    for (char line[1024]; said && fgets(line, sizeof line, said);)
        print_error("%s", line);
    if (said)
        (void)fclose(said);
    remove_folder(folder.text);
    assert_int_equal(status, 0);
}
