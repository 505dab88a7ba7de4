/* The folder of `make gpu-bundle`, moved elsewhere, on the simulated driver and with stand-ins. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/train/files.h"
#include "train/workloads/workload.h"

/* Runs shell code in `folder`, with $build and $source set. Its output is then in "said". */
static bool shell(const char *folder, const char *code)
{
    const file_path build = built_file(".");
    const char *words[] = {
        "sh", "-c",       "source=$PWD build=$1; cd \"$2\" && eval \"$3\" >said 2>&1",
        "sh", build.text, folder,
        code, NULL};
    pid_t child;
    int status = 0;
    assert_int_equal(posix_spawn(&child, "/bin/sh", NULL, NULL, (char **)words, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    return status == 0;
}

/* It lasts until the next call. */
static const char *text_of(const char *folder, const char *name)
{
    static char *contents;
    free(contents);
    return contents = get_file(folder, name, NULL);
}

/* With single spaces between its columns. */
static const char *report_of(const char *folder, const char *code, bool succeeds)
{
    if (shell(folder, code) != succeeds)
        fail_with("%s should %s:\n%s", code, succeeds ? "succeed" : "fail",
                  text_of(folder, "said"));
    assert_true(shell(folder, "tr -s ' ' <plait-report.txt"));
    return text_of(folder, "said");
}

static int moved_setup(void **state)
{
    return folder_setup(state) || !shell(*state, "cp -R \"$build/gpu-bundle\" 'moved here'");
}

#define moved_test(name) cmocka_unit_test_setup_teardown(name, moved_setup, folder_teardown)
#define RUN " 'moved here/run.sh' "
#define SIMULATED "LD_LIBRARY_PATH=$build/sim PLAIT_CC=none PATH=/usr/bin:/bin"
#define STAND_INS "PATH=$PWD/bin:/usr/bin:/bin"

static void it_is_small_and_needs_only_glibc(void **state)
{
    assert_true(shell(*state, "du -sk 'moved here'"));
    assert_in_range(strtol(text_of(*state, "said"), NULL, 10), 1, 30 * 1024);
    assert_false(shell(*state, "grep -q jbg_dec_init 'moved here/plait'")); /* under the GPL */
    assert_true(shell(*state, "ldd 'moved here/plait'"));
    const char *libraries = text_of(*state, "said");
    assert_contains(libraries, "libc.so");
    if (strstr(libraries, "san.so"))
        skip(); /* a sanitizer's own library */
    if (shell(*state, "ldd 'moved here/plait' | grep -E -v 'vdso|ld-linux|lib(c|m|dl|pthread).so'"))
        fail_with("the bundle needs %s", text_of(*state, "said"));
}

static void the_simulator_is_checked_but_not_timed(void **state)
{
    const char *report =
        report_of(*state, SIMULATED RUN "-c contract-reduce/f64 -p no-python", true);
    assert_contains(report, "\ncard cuda:0 (simulated sm_90)\ndriver ");
    assert_contains(report, "\nok check 1 passed, 0 failed\n");
    assert_contains(report, "\nskip bench products refused: plait: NO_DEVICE: ");
    assert_contains(report, "\nskip torch compile steps no-python is not installed\n");
    assert_contains(report, "\nNothing was timed.\n");
    assert_contains(report, "\ncontract-reduce/f64 ");
}

static void without_a_gpu_everything_is_a_skip(void **state)
{
    const char *report = report_of(*state, SIMULATED " PLAIT_SIM_STUB=1" RUN, false);
    assert_contains(report, "\ncard none\n");
    assert_contains(report, "\nskip check plait: NO_DEVICE: ");
    assert_null(strstr(report, "\nok "));
    assert_null(strstr(report, "\nFAIL "));
    assert_false(shell(*state, RUN "-t soon"));
    assert_contains(text_of(*state, "said"), "Usage: run.sh");
    assert_false(shell(*state, RUN "-s steps,nothing"));
}

static void put_stand_ins(const char *folder)
{
    assert_true(shell(folder, "mkdir bin && for name in bin/python3 bin/nvidia-smi "
                              "bin/compute-sanitizer 'moved here/plait'; do "
                              "cp \"$source/tests/train/stand-in.sh\" \"$name\" || exit; done"));
}

static void times_become_one_table(void **state)
{
    put_stand_ins(*state);
    const char *report = report_of(*state, STAND_INS RUN, true);
    assert_contains(report, "\ncard cuda:0 (A card)\ndriver 555.44\n");
    assert_null(strstr(report, "\nskip "));
    for (size_t i = 0; workload_name(i); i++) {
        char title[64];
        (void)snprintf(title, sizeof title, "== plait bench %s", workload_name(i));
        assert_contains(report, title);
    }
    assert_contains(report, "\nceilings cuBLAS 526.3 TFLOP/s, a device copy 4000 GB/s\n");
    assert_contains(report, "\n 2.0000 - 1.9000 - 0.95 500.0 TFLOP/s 95.0% of cuBLAS, goal 90% met "
                            "agree mma matmul-nt,precision=bf16,batch=8192,");
    assert_contains(report,
                    "\n 2.0000 5.0000 - 2.5000 1.25 500.0 TFLOP/s 1.25x compiled, goal 1.3x "
                    "MISSED agree mma simclr-resnet50,precision=bf16\n");
    assert_contains(report,
                    " 2000 GB/s 50.0% of a copy, goal 90% MISSED agree mma pool,batch=512\n");
    assert_contains(report, "\n 2.0000 - - - - 500.0 TFLOP/s - - mma tiny\n");
}

/* A real command takes every line of the suites. The steps are planned elsewhere. */
static void every_spec_is_a_workload(void **state)
{
    if (!shell(*state, "cd 'moved here' && awk '/^(products|kernels) / { print $4 }' suites | "
                       "sed 's/,burst=[0-9]*//; s/+backward/ --backward/; s/,/ /g' | "
                       "xargs -L 1 ./plait plan --workload=true --target sm_90 >/dev/null"))
        fail_with("%s", text_of(*state, "said"));
}

static void trouble_is_reported_as_what_it_is(void **state)
{
    put_stand_ins(*state);
    assert_contains(report_of(*state, STAND_INS " TROUBLE=memory" RUN "-s sanitize", false),
                    "\nFAIL memcheck ");
    assert_contains(report_of(*state, STAND_INS " TROUBLE=value" RUN "-s steps", false),
                    "\nFAIL values ");
    assert_contains(report_of(*state, STAND_INS " TROUBLE=unsupported" RUN "-s sanitize", true),
                    "\nskip memcheck ");
    assert_contains(report_of(*state, STAND_INS " TROUBLE=form" RUN "-s steps", false),
                    "\nFAIL bench steps ");
    const char *report = report_of(*state, STAND_INS " TROUBLE=hang" RUN "-t 3", false);
    assert_contains(report, "\ncut check stopped after ");
    assert_contains(report, "\nskip torch eager steps no time was left\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        moved_test(it_is_small_and_needs_only_glibc),
        moved_test(the_simulator_is_checked_but_not_timed),
        moved_test(without_a_gpu_everything_is_a_skip),
        moved_test(times_become_one_table),
        moved_test(every_spec_is_a_workload),
        moved_test(trouble_is_reported_as_what_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
