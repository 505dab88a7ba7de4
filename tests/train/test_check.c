/* plait check: what it covers, that it passes, and that it names the kernel of a planted fault. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/train/files.h"
#include "tests/train/spawn.h"
#include "train/check/cases.h"
#include "train/support.h"

/* ---- Coverage ---- */

/* Drop the result with json_decref. */
static json_t *plan_of_case(const char *name, const char *target)
{
    size_t position;
    assert_ok(names_find("case", name, check_case_name, &position));
    specimen s;
    specimen_init(&s, PLAIT_PRECISION_F32);
    check_case_at(position)->build(&s);
    plait_plan *drawn;
    const char *written;
    assert_ok(plait_compile(s.graph, NULL, PLAIT_COMPILE(.device = target), &drawn));
    assert_ok(plait_plan_dump(drawn, PLAIT_FORMAT_JSON, &written));
    json_t *dump = json_loads(written, 0, NULL);
    plait_plan_free(drawn);
    specimen_free(&s);
    return dump;
}

/* Whether a kernel has `word` as its skeleton or among its fusions. */
static bool uses(const char *name, const char *target, const char *word)
{
    json_t *dump = plan_of_case(name, target), *kernels = json_object_get(dump, "kernels");
    bool found = false;
    for (size_t k = 0; k < json_array_size(kernels); k++) {
        const json_t *entry = json_array_get(kernels, k),
                     *rules = json_object_get(entry, "fusions");
        found |= strcmp(json_string_value(json_object_get(entry, "skeleton")), word) == 0;
        for (size_t i = 0; i < json_array_size(rules); i++)
            found |= strcmp(json_string_value(json_array_get(rules, i)), word) == 0;
    }
    json_decref(dump);
    return found;
}

static void assert_some_case_uses(const char *target, const char *word)
{
    for (size_t i = 0; check_case_name(i); i++)
        if (uses(check_case_name(i), target, word))
            return;
    fail_with("no case has %s on %s", word, target);
}

TEST(the_cases_reach_every_skeleton_and_fusion)
{
    static const char *const words[] = {
        "map",      "row",    "column",   "contract", "scatter", "inline", "recompute", "epilogue",
        "partials", "update", "in_place", "sweeps",   "sibling", "batch",  "attention"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        assert_some_case_uses("cpu", words[i]);
        assert_some_case_uses("sm_90", words[i]);
    }
    assert_some_case_uses("sm_90", "prologue"); /* the CPU has none */
}

TEST(the_cases_do_what_their_names_say)
{
    static const char *const promises[][2] = {
        {"map-batched", "batch"},        {"row-short", "sweeps"},
        {"column-short", "column"},      {"contract-split", "column"},
        {"contract-reduce", "partials"}, {"contract-epilogue", "epilogue"},
        {"contract-update", "update"},   {"convolution", "contract"},
        {"attention-lse", "attention"},
    };
    for (size_t i = 0; i < COUNT_OF(promises); i++)
        if (!uses(promises[i][0], "cpu", promises[i][1]) ||
            !uses(promises[i][0], "sm_90", promises[i][1]))
            fail_with("%s has no %s", promises[i][0], promises[i][1]);
}

/* ---- Passing ---- */

static void the_cpu_passes(void **state)
{
    const char *out =
        plait_succeeds(*state, sample_or_soak(false, true) ? "check --device cpu --threads 2"
                                                           : "check map- --device cpu --threads 2");
    assert_contains(out, "device: cpu (2 threads)\n");
    assert_contains(out, "\nmap-functions/f64 ");
    assert_contains(out, "\n  on one thread ");
    assert_contains(out, " passed, 0 failed\n");
}

/* Under a sanitizer, simulating every case takes minutes. */
#ifdef __SANITIZE_ADDRESS__
#define SOME_CASES "map-"
#else
#define SOME_CASES ""
#endif

static const char *check_on_card(const char *folder, int sm, const char *which)
{
    char words[128];
    (void)snprintf(words, sizeof words,
                   "PLAIT_SIM_ARCH=%d check --device cuda --separate-buffers %s", sm, which);
    const char *out = plait_succeeds(folder, words);
    assert_contains(out, " passed, 0 failed\n");
    return out;
}

static void a_simulated_card_passes(void **state)
{
    static const int cards[] = {90, 75, 80, 86, 89, 100, 120};
    for (int i = 0; i < sample_or_soak(1, COUNT_OF(cards)); i++) {
        check_on_card(*state, cards[i], "precision=f64 " SOME_CASES);
        const char *out = check_on_card(*state, cards[i], "precision=f32 " SOME_CASES);
        for (size_t c = 0; check_case_name(c); c++)
            if (strstr(check_case_name(c), SOME_CASES))
                assert_contains(out, check_case_name(c));
        assert_contains(out, "\n  on streams ");
        assert_null(strstr(out, "/f64"));
    }
    assert_contains(plait_succeeds(*state, "check map-batched launch=streams"), "\n  as a graph ");
}

static void each_precision_is_checked_in_each_form(void **state)
{
    const char *out = check_on_card(*state, 90, "contract-epilogue");
    assert_contains(out, "contract (wgmma) ");
    assert_contains(out, "\ncontract-epilogue/tf32/portable ");
    assert_contains(out, "\ncontract-epilogue/bf16/mma ");
    assert_contains(out, "\ncontract-epilogue/f16/portable ");
    assert_contains(check_on_card(*state, 90, "contract-epilogue/f16 form=mma"), "\n2 passed");
    if (sample_or_soak(false, true)) {
        check_on_card(*state, 90, "/bf16");
        check_on_card(*state, 75, "/f16");
        check_on_card(*state, 80, "/tf32");
    }
}

static void bad_requests_are_refused(void **state)
{
    plait_fails(*state, "check matmul", 2,
                "no case has \"matmul\" in its name: choose a method, or map-");
    plait_fails(*state, "check --device reference", 2, "cannot be checked against itself");
    plait_fails(*state, "check gather precision=bf16", 2, "has products to check in bf16");
    plait_fails(*state, "check lr=1", 2, "lr is for checking a method");
    plait_fails(*state, "PLAIT_SIM_DEVICES=0 check --device cuda", 1, "NO_DEVICE");
    plait_fails(*state, "PLAIT_SIM_DEVICES=0 PLAIT_CC=none PLAIT_CACHE_DIR=empty check", 1,
                "cannot be checked against itself");
    plait_fails(*state, "check gather --emit stdout/code", 1, "IO: cannot create stdout/");
}

/* ---- Planted faults ---- */

/* Checks a case with a compiler that starts the function of one code with `statement`. */
static const char *with_fault(const char *folder, const char *name, int code, const char *statement)
{
    char script[512], words[160];
    (void)snprintf(script, sizeof script,
                   "#!/bin/sh\n"
                   "for word; do\n"
                   "    case $word in *.c) sed -i 's/^void code%d(.*{$/& %s/' \"$word\" ;; esac\n"
                   "done\n"
                   "exec cc \"$@\" -Og\n",
                   code, statement);
    assert_int_equal(chmod(put_text(folder, "cc", script).text, 0700), 0);
    (void)snprintf(words, sizeof words,
                   "PLAIT_CC=./cc PLAIT_CACHE_DIR=cache%d check %s --device cpu --emit code", code,
                   name);
    const ending end = plait(folder, words);
    assert_int_equal(end.code, 1);
    assert_contains(end.err, "checks failed on cpu");
    return end.out;
}

#define LAZY "if (task == 0) return;"

typedef struct {
    int code;
    char name[64]; /* as the check prints it */
} suspect;

/* The first kernel of this skeleton that computes something in the scope. */
static suspect find_kernel(const char *name, const char *kind, const char *scope)
{
    json_t *dump = plan_of_case(name, "cpu"), *kernels = json_object_get(dump, "kernels");
    suspect s = {.code = -1};
    for (size_t k = 0; s.code < 0 && k < json_array_size(kernels); k++) {
        const json_t *call =
            json_array_get(json_object_get(json_array_get(kernels, k), "calls"), 0);
        const json_t *groups = json_object_get(call, "nodes");
        for (size_t i = 0; i < json_array_size(groups); i++)
            if (!strcmp(json_string_value(json_object_get(call, "skeleton")), kind) &&
                !strcmp(json_string_value(json_object_get(json_array_get(groups, i), "scope")),
                        scope))
                s.code = (int)number_at(call, "code");
        (void)snprintf(s.name, sizeof s.name, " k%zu %s, code %d\n", k, kind, s.code);
    }
    json_decref(dump);
    assert_true(s.code >= 0);
    return s;
}

static void a_wrong_kernel_is_named_and_no_other(void **state)
{
    const suspect s = find_kernel("contract-ragged", "contract", "tn");
    const char *out = with_fault(*state, "contract-ragged/f32", s.code, LAZY);
    char expected[128];
    (void)snprintf(expected, sizeof expected, "      in%s           tn: matmul", s.name);
    assert_contains(out, "DIFFERS\n    tn.y differs in ");
    assert_contains(out, expected);
    assert_null(strstr(strstr(out, " in k") + 1, " in k"));
    assert_null(strstr(out, " or k"));
    assert_true(file_exists(*state, "code/contract-ragged/f32/plan.txt"));
}

static void a_kernel_behind_a_temporary_is_named(void **state)
{
    const suspect s = find_kernel("contract-split", "contract", "nt");
    const char *out = with_fault(*state, "contract-split/f32", s.code, LAZY);
    assert_contains(out, s.name);
    assert_null(strstr(out, "tn: "));
}

/* Nearly every state is wrong after this, but the layer's running statistics narrow it down. */
static void a_fault_in_a_whole_step_is_traced_to_its_layer(void **state)
{
    const suspect s = find_kernel("step-simclr-mlp-lars", "contract", "online.encoder.fc1");
    const char *out = with_fault(*state, "step-simclr-mlp-lars/f32", s.code, LAZY);
    assert_contains(out, "DIFFERS\n    online.encoder.bn1.running_");
    assert_contains(out, s.name);
}

/* The fault waits until the first plan has run its five steps. */
static void a_run_that_does_not_repeat_is_caught(void **state)
{
    const suspect s = find_kernel("map-batched", "map", "size1");
    const char *out =
        with_fault(*state, "map-batched/f32", s.code, "static int calls; if (++calls > 5) return;");
    assert_contains(out, "ok\n  again ");
    assert_contains(out, "another step\n    size1.average differs in 1 of 1 elements");
}

static void refused_code_fails_its_row_and_a_fault_stops_the_rest(void **state)
{
    ending end =
        plait(*state, "PLAIT_SIM_FAIL=cuModuleLoadDataEx:2:218 check gather --device cuda");
    assert_int_equal(end.code, 1);
    assert_contains(end.out, "FAILS\n    COMPILE: ");
    assert_contains(end.out, "\n1 passed, 1 failed\n");
    end = plait(*state, "PLAIT_SIM_FAIL=cuGraphLaunch:2:700 check row- --device cuda");
    assert_int_equal(end.code, 1);
    assert_contains(end.out, "FAILS\n    DEVICE: ");
    assert_contains(end.out, "\n1 passed, 1 failed, 2 not run after the fault\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cases_reach_every_skeleton_and_fusion),
        cmocka_unit_test(the_cases_do_what_their_names_say),
        folder_test(the_cpu_passes),
        folder_test(a_simulated_card_passes),
        folder_test(each_precision_is_checked_in_each_form),
        folder_test(bad_requests_are_refused),
        folder_test(a_wrong_kernel_is_named_and_no_other),
        folder_test(a_kernel_behind_a_temporary_is_named),
        folder_test(a_fault_in_a_whole_step_is_traced_to_its_layer),
        folder_test(a_run_that_does_not_repeat_is_caught),
        folder_test(refused_code_fails_its_row_and_a_fault_stops_the_rest),
    };
    return cmocka_run_group_tests(tests, use_simulator, NULL);
}
