/* Plans, run by the interpreter, give the reference's results, whatever the target. */
#include "cpu/cpu.h"
#include "fusion/dump.h"
#include "ptx/ptx.h"
#include "tests/support/check.h"
#include "tests/support/interpreter.h"
#include "tests/support/random_graph.h"

/* What the plans of one test have had in them, as masks. */
typedef struct {
    unsigned skeletons, fusions, reasons;
} coverage;

typedef struct {
    const char *name;
    kernel_target target;
    bool fuse;
} setting;

typedef struct {
    const setting *settings;
    size_t count, stride; /* a trial takes one setting in `stride` */
    coverage *seen;
} survey;

static void cover(coverage *seen, const plan *p)
{
    for (const plan_call *call = p->calls.at; call < p->calls.at + p->calls.count; call++) {
        seen->skeletons |= 1U << p->kernels.at[call->kernel].skeleton;
        seen->fusions |= call->fusions;
        for (uint32_t i = 0; i < call->refusals.count; i++)
            seen->reasons |= 1U << call->refusals.at[i].reason;
    }
}

static void assert_covered(const coverage *seen)
{
    for (skeleton kind = 0; kind < SKELETON_COUNT; kind++)
        if (!(seen->skeletons >> kind & 1) && kind != SKELETON_COLLECTIVE) /* see tests/ranks */
            fail_with("no plan has a %s kernel", skeleton_name(kind));
    for (int rule = 0; rule < FUSION_COUNT; rule++)
        if (!(seen->fusions >> rule & 1))
            fail_with("the rule \"%s\" never fired", fusion_names[rule]);
    assert_false(seen->reasons >> APART_NONE & 1);
}

static bool plans_agree(trial *t, const void *context)
{
    const survey *s = context;
    const outcome expected = outcome_of_reference(t);
    bool agree = true;
    for (size_t i = t->seed % s->stride; agree && i < s->count; i += s->stride) {
        const setting *at = &s->settings[i];
        plan *p = trial_plan(t, &at->target, at->fuse);
        const outcome actual = outcome_of_interpreter(t, p);
        cover(s->seen, p);
        if (!(agree = outcomes_close(t, &actual, &expected)))
            print_error("%s: that was planned %s\n", t->name, at->name);
        if (!agree && trials_chosen_by_hand())
            print_plan(p);
        plan_free(p);
    }
    return agree;
}

/* Nothing is resident, and no arithmetic is repeated. */
static const kernel_target starved_target = {.workers = 1000,
                                             .tile_rows = 2,
                                             .resident_rows = 4,
                                             .chunk_rows = 2,
                                             .resident_row = 4,
                                             .parallel_work = INT32_MAX};

#define EVERY_SETTING                                                                              \
    {                                                                                              \
        {"for the CPU", cpu_target(), true}, {"for a GPU", ptx_target(90), true},                  \
            {"cramped", cramped_target, true}, {"starved", starved_target, true},                  \
            {"unfused", cpu_target(), false}, {"cramped and unfused", cramped_target, false},      \
    }

TEST(the_cases_give_the_references_results)
{
    const setting settings[] = EVERY_SETTING;
    const survey s = {settings, COUNT_OF(settings),
                      trials_chosen_by_hand() ? 1 : sample_or_soak(2, 1), &(coverage){0}};
    assert_cases_pass(plans_agree, &s, PLAIT_F32, 0, 1);
    assert_cases_pass(plans_agree, &s, PLAIT_F64, 0, sample_or_soak(4, 1));
    if (!trials_chosen_by_hand())
        assert_covered(s.seen);
}

TEST(random_graphs_give_the_references_results)
{
    const setting settings[] = EVERY_SETTING;
    const survey s = {settings, COUNT_OF(settings), 1, &(coverage){0}};
    if (assert_random_graphs_pass(plans_agree, &s, 0, sample_or_soak(120, 5000)))
        assert_covered(s.seen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cases_give_the_references_results),
        cmocka_unit_test(random_graphs_give_the_references_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
