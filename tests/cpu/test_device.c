/* The CPU device, through the public API. */
#include "tests/support/check.h"
#include "tests/support/random_graph.h"

static bool same_on_any_threads(trial *t, const void *context)
{
    (void)context;
    const outcome expected = outcome_of_reference(t);
    const outcome one = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .threads = 1));
    const outcome two = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .threads = 2));
    const outcome five = outcome_of(t, PLAIT_COMPILE(.device = "cpu", .threads = 5));
    return outcomes_close(t, &one, &expected) && outcomes_identical(t, &two, &one) &&
           outcomes_identical(t, &five, &one);
}

TEST(the_number_of_threads_changes_no_bit)
{
    assert_cases_pass(same_on_any_threads, NULL, PLAIT_F32, 0, sample_or_soak(11, 1));
    assert_random_graphs_pass(same_on_any_threads, NULL, 0, sample_or_soak(4, 300));
}

TEST(unfused_plans_give_the_references_results)
{
    const plait_compile_options *unfused = PLAIT_COMPILE(.device = "cpu", .fuse = false);
    assert_cases_agree(unfused, PLAIT_F64, 5, sample_or_soak(19, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_number_of_threads_changes_no_bit),
        cmocka_unit_test(unfused_plans_give_the_references_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
